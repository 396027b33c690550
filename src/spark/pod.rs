//! Builds a driver or executor pod from its template and the settings, as Spark does.

use super::settings::{MIB, Settings};
use super::{MAX_CUSTOM_RESOURCES, SparkError};
use crate::model::wire::{self, Container, ResourceList};
use crate::model::{Labels, Quantity, Resource, Shape, SparkRole, TaskGroup, Text, keys};

const DEFAULT_HEAP_MIB: u64 = 1024;
const MIN_OVERHEAD_MIB: u64 = 384;
const JVM_OVERHEAD_FACTOR: f64 = 0.1;
const NON_JVM_OVERHEAD_FACTOR: f64 = 0.4;
const BLOCK_MANAGER_PORT: u32 = 7079;

pub struct SparkPod {
    role: SparkRole,
    pub labels: Labels,
    /// Spark's own container comes first.
    pub spec: wire::PodSpec,
}

impl SparkPod {
    pub fn new(
        role: SparkRole,
        settings: &Settings,
        template: wire::Pod,
    ) -> Result<Self, SparkError> {
        let (name, mut spec) = (role_name(role), template.spec);
        let main = settings.text(&format!("spark.kubernetes.{name}.podTemplateContainerName"));
        let named = spec.containers.iter().position(|other| Some(other.name.as_str()) == main);
        match named {
            Some(at) => spec.containers.swap(0, at),
            None if spec.containers.is_empty() => spec.containers.push(Container::default()),
            None => {}
        }
        size(&mut spec.containers[0], role, settings)?;

        for prefix in ["spark.kubernetes".into(), format!("spark.kubernetes.{name}")] {
            let prefix = prefix + ".node.selector.";
            spec.node_selector = overlay(&spec.node_selector, settings.under(&prefix));
        }
        let prefix = format!("spark.kubernetes.{name}.label.");
        let labels = overlay(&template.metadata.labels, settings.under(&prefix));
        let labels = overlay(&labels, [(keys::SPARK_ROLE.into(), name.into())]);
        Ok(Self { role, labels, spec })
    }

    pub fn into_group(mut self, settings: &Settings) -> Result<TaskGroup, SparkError> {
        let is_executor = self.role == SparkRole::Executor;
        // On the host's network Spark's port is a host port, so executors cannot share a node.
        if is_executor && self.spec.host_network {
            let port = settings.count("spark.blockManager.port")?.unwrap_or(BLOCK_MANAGER_PORT);
            self.spec.containers[0].ports.push(wire::Port {
                host_port: port.try_into().unwrap_or_default(),
                protocol: "TCP".into(),
                ..wire::Port::default()
            });
        }
        Ok(TaskGroup {
            name: self.role.task_group(),
            min_member: if is_executor { settings.executors()? } else { 1 },
            shape: Shape::of(&self.labels, &self.spec, &wire::PodStatus::default()).into(),
            labels: self.labels,
            annotations: Labels::default(),
        })
    }
}

/// As in Spark's settings and its role label.
pub fn role_name(role: SparkRole) -> &'static str {
    match role {
        SparkRole::Driver => "driver",
        SparkRole::Executor => "executor",
    }
}

/// `base`, with these entries added or replaced.
pub fn overlay(base: &Labels, entries: impl IntoIterator<Item = (Text, Text)>) -> Labels {
    entries.into_iter().chain(entries_of(base)).collect()
}

pub fn entries_of(labels: &Labels) -> impl Iterator<Item = (Text, Text)> {
    labels.iter().map(|(key, value)| (key.clone(), value.clone()))
}

/// Sets an amount whatever the template had there.
pub fn replace(list: &mut ResourceList, resource: Resource, amount: &str) {
    let amount = Quantity::parse(amount).expect("a whole number is a quantity");
    list.combine(resource, amount, |_, new| new);
}

fn size(container: &mut Container, role: SparkRole, settings: &Settings) -> Result<(), SparkError> {
    let (name, resources) = (role_name(role), &mut container.resources);
    let memory = memory_mib(role, settings)?;
    replace(&mut resources.requests, Resource::Memory, &format!("{memory}Mi"));
    let requested = settings.quantity(&format!("spark.kubernetes.{name}.request.cores"))?;
    match requested.or(settings.quantity(&format!("spark.{name}.cores"))?) {
        Some(cores) => resources.requests.combine(Resource::Cpu, cores, |_, new| new),
        None => replace(&mut resources.requests, Resource::Cpu, "1"),
    }

    let prefix = format!("spark.{name}.resource.");
    let kinds: Vec<Text> = (settings.under(&prefix))
        .filter_map(|(key, _)| key.strip_suffix(".amount").map(Text::from))
        .collect();
    if kinds.len() > MAX_CUSTOM_RESOURCES {
        return Err(SparkError::TooManyResources);
    }
    for kind in kinds {
        let amount = settings.count(&format!("{prefix}{kind}.amount"))?.unwrap_or(0);
        if amount > 0 {
            let vendor_key = format!("{prefix}{kind}.vendor");
            let vendor = settings.text(&vendor_key).ok_or(SparkError::Missing(vendor_key))?;
            let resource = Resource::named(&format!("{vendor}/{kind}"));
            replace(&mut resources.limits, resource, &amount.to_string());
        }
    }
    Ok(())
}

fn memory_mib(role: SparkRole, settings: &Settings) -> Result<u64, SparkError> {
    let key = |setting| format!("spark.{}.{setting}", role_name(role));
    let size = |setting| settings.mebibytes(&key(setting), MIB);
    let language = settings.text("spark.kubernetes.resource.type");
    let heap = size("memory")?.unwrap_or(DEFAULT_HEAP_MIB);
    let factor = (settings.factor(&key("memoryOverheadFactor"))?)
        .or(settings.factor("spark.kubernetes.memoryOverheadFactor")?)
        .unwrap_or(match language {
            Some("python" | "r") => NON_JVM_OVERHEAD_FACTOR,
            _ => JVM_OVERHEAD_FACTOR,
        });
    // Spark truncates the product to a 32-bit integer.
    let by_factor = (factor * heap as f64) as i32 as u64;
    let least = size("minMemoryOverhead")?.unwrap_or(MIN_OVERHEAD_MIB);
    let mut total = heap + size("memoryOverhead")?.unwrap_or(by_factor.max(least));
    if role == SparkRole::Executor {
        if settings.flag("spark.memory.offHeap.enabled")? {
            total += settings.mebibytes("spark.memory.offHeap.size", 1)?.unwrap_or(0);
        }
        if language == Some("python") {
            total += size("pyspark.memory")?.unwrap_or(0);
        }
    }
    Ok(total)
}
