//! The Spark settings that bear on scheduling, read by Spark's rules.

use std::collections::BTreeMap;

use java_properties::{LineContent, PropertiesIter};

use super::{MAX_INPUT_BYTES, SparkError};
use crate::model::{MAX_GANG_MEMBERS, Quantity, Text};

pub const MIB: u64 = 1 << 20;
/// Longer than any key that ends in a valid label or resource name.
const MAX_KEY_BYTES: usize = 400;

const KEYS: [&str; 14] = [
    "spark.blockManager.port",
    "spark.dynamicAllocation.enabled",
    "spark.dynamicAllocation.initialExecutors",
    "spark.dynamicAllocation.minExecutors",
    "spark.executor.instances",
    "spark.executor.pyspark.memory",
    "spark.kubernetes.driver.master",
    "spark.kubernetes.driver.podTemplateContainerName",
    "spark.kubernetes.executor.podTemplateContainerName",
    "spark.kubernetes.memoryOverheadFactor",
    "spark.kubernetes.resource.type",
    "spark.memory.offHeap.enabled",
    "spark.memory.offHeap.size",
    "spark.shuffle.service.enabled",
];

fn is_kept(key: &str) -> bool {
    let for_a_role = |prefix: &str| {
        let rest = key.strip_prefix(prefix)?;
        rest.strip_prefix("driver.").or_else(|| rest.strip_prefix("executor."))
    };
    let is_size = |name: &str| {
        let is_custom = name.ends_with(".amount") || name.ends_with(".vendor");
        ["cores", "memory", "memoryOverhead", "memoryOverheadFactor", "minMemoryOverhead"]
            .contains(&name)
            || (name.starts_with("resource.") && is_custom)
    };
    let is_for_pod = |name: &str| {
        name == "request.cores" || name.starts_with("label.") || name.starts_with("node.selector.")
    };
    KEYS.contains(&key)
        || key.starts_with("spark.kubernetes.node.selector.")
        || for_a_role("spark.").is_some_and(is_size)
        || for_a_role("spark.kubernetes.").is_some_and(is_for_pod)
}

#[derive(Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn from_properties(text: &str) -> Result<Self, SparkError> {
        if text.len() > MAX_INPUT_BYTES {
            return Err(SparkError::TooLarge("spark.properties"));
        }
        let mut settings = Self::default();
        // The parser refuses lines with escaped emoji, which no kept setting can hold.
        for line in PropertiesIter::new(text.as_bytes()).flatten() {
            if let LineContent::KVPair(key, value) = line.consume_content() {
                settings.set(&key, value);
            }
        }
        Ok(settings)
    }

    /// Drops the setting unless it bears on scheduling.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        if key.len() <= MAX_KEY_BYTES && is_kept(key) {
            self.0.insert(key.into(), value.to_string());
        }
    }

    /// Drops the settings that this version of Spark does not know yet.
    pub fn known_to(mut self, version: &str) -> Self {
        if version.starts_with("2.") || version.starts_with("3.") {
            self.0.retain(|key, _| !key.ends_with(".minMemoryOverhead"));
        }
        self
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        debug_assert!(is_kept(key), "{key} is never kept");
        self.0.get(key).map(|value| value.trim())
    }

    /// The settings whose keys begin with `prefix`, without it.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (Text, Text)> + 'a {
        let from_there = self.0.range(prefix.to_owned()..);
        from_there
            .map_while(move |(key, value)| Some((key.strip_prefix(prefix)?.into(), value.into())))
    }

    pub fn flag(&self, key: &str) -> Result<bool, SparkError> {
        let flag = self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok());
        flag.map(Option::unwrap_or_default)
    }

    pub fn count(&self, key: &str) -> Result<Option<u32>, SparkError> {
        self.read(key, "a whole number", |text| text.parse().ok())
    }

    pub fn factor(&self, key: &str) -> Result<Option<f64>, SparkError> {
        self.read(key, "a fraction such as 0.1", |text| {
            let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
            number.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 0.0)
        })
    }

    pub fn quantity(&self, key: &str) -> Result<Option<Quantity>, SparkError> {
        self.read(key, "a quantity such as 2 or 500m", |text| Quantity::parse(text).ok())
    }

    /// A size in MiB, rounded down. A bare number counts units of `bare_unit` bytes.
    pub fn mebibytes(&self, key: &str, bare_unit: u64) -> Result<Option<u64>, SparkError> {
        self.read(key, "a whole size such as 512m or 4g", |text| {
            let text = text.to_ascii_lowercase();
            let number_ends = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
            let (number, suffix) = text.split_at(number_ends);
            let unit = match suffix {
                "" => bare_unit,
                "b" => 1,
                "k" | "kb" | "ki" | "kib" => 1 << 10,
                "m" | "mb" | "mi" | "mib" => 1 << 20,
                "g" | "gb" | "gi" | "gib" => 1 << 30,
                "t" | "tb" | "ti" | "tib" => 1 << 40,
                "p" | "pb" | "pi" | "pib" => 1 << 50,
                _ => return None,
            };
            Some(number.parse::<u64>().ok()?.checked_mul(unit)? / MIB)
        })
    }

    /// How many executors the gang has: those that Spark asks for at once, and at least one, so
    /// that drivers cannot fill a queue. Only a driver that runs its own tasks has none.
    pub fn executors(&self) -> Result<u32, SparkError> {
        let master = self.text("spark.kubernetes.driver.master");
        if master.is_some_and(|master| master.starts_with("local")) {
            return Ok(0);
        }
        let instances = self.count("spark.executor.instances")?;
        let count = if self.flag("spark.dynamicAllocation.enabled")? {
            let least = self.count("spark.dynamicAllocation.minExecutors")?;
            let initial = self.count("spark.dynamicAllocation.initialExecutors")?;
            instances.max(least).max(initial).unwrap_or(0)
        } else {
            instances.unwrap_or(2)
        };
        if count >= MAX_GANG_MEMBERS {
            return Err(SparkError::TooManyExecutors(count));
        }
        Ok(count.max(1))
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SparkError> {
        let malformed = || SparkError::Setting { key: key.into(), expected };
        self.text(key).map(|text| parse(text).ok_or_else(malformed)).transpose()
    }
}
