//! The store's ConfigMaps. A key holds its format's version; a field that has a default needs no
//! new one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::Memory;
use crate::history::{JOURNAL_BYTES, Part, gzip};

/// These two share the ConfigMap that is written often.
pub const MEMORY: &str = "memory.v1.json.gz";
pub const JOURNAL: &str = "journal.v1.json.gz";
/// The one key of each other ConfigMap.
pub const PART: &str = "part.v1.jsonl.gz";
const MEMORY_BYTES: usize = (1 << 20) - JOURNAL_BYTES - 1024;

/// That of a part, or with `None` that of the journal and the engine's memory.
pub fn name(config_map: &str, part: Option<Part>) -> String {
    part.map_or(format!("{config_map}-memory"), |part| format!("{config_map}-{part}"))
}

pub fn names(config_map: &str) -> impl Iterator<Item = String> {
    Part::all().map(Some).chain([None]).map(|part| name(config_map, part))
}

pub fn config_map(name: &str, files: &[(&str, &[u8])]) -> Value {
    let files: Value =
        files.iter().map(|(key, bytes)| (*key, BASE64_STANDARD.encode(bytes))).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "binaryData": files})
}

#[derive(Deserialize)]
pub struct Files {
    #[serde(default, rename = "binaryData")]
    encoded: BTreeMap<String, k8s_openapi::ByteString>,
}

impl Files {
    pub fn take(&mut self, key: &str) -> Option<Vec<u8>> {
        self.encoded.remove(key).map(|it| it.0)
    }
}

pub fn pack_memory(mut memory: Memory) -> Vec<u8> {
    loop {
        let gzipped = gzip([&memory]);
        if gzipped.len() <= MEMORY_BYTES || !memory.shrink() {
            return gzipped;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::gunzip;

    #[test]
    fn a_full_memory_is_cut_to_fit_at_the_cost_of_whoever_has_most() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut tenant = |name: &str, count: usize| {
            let history = |_| {
                let runs: Vec<_> = (0..16).map(|_| random.u32(1..10_000)).collect();
                json!([random.u64(..), {"runs": runs, "used": "2027-01-01T00:00:00Z"}])
            };
            json!([[name, "sue"], (0..count).map(history).collect::<Vec<_>>()])
        };
        let full = json!({"runTimes": [tenant("large", 16_000), tenant("small", 100)]});
        let packed = pack_memory(serde_json::from_value(full).unwrap());
        let kept: Value = gunzip(&packed).unwrap().remove(0);
        let counts = [0, 1].map(|at| kept["runTimes"][at][1].as_array().unwrap().len());
        assert_eq!(counts, [7950, 100]);
    }
}
