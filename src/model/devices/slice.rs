//! Devices as their drivers publish them, and the classes and taints that administrators add.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::format_smolstr;

use super::Selector;
use crate::model::{Effect, NodeSelector, Quantity, Taint, Text, Time, wire};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceId {
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    String(Text),
    Version(Text),
    /// A list, or what a later Kubernetes adds.
    #[serde(untagged)]
    Other(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub id: DeviceId,
    /// These two go by `DOMAIN/NAME`.
    pub attributes: BTreeMap<Text, Attribute>,
    pub capacity: BTreeMap<Text, Quantity>,
    /// Those that need a toleration.
    pub taints: Vec<Taint>,
    /// The feature that keeps Muster from allocating it.
    pub unsupported: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "wire::Object<WireSlice, IgnoredAny>")]
pub struct Slice {
    pub name: Text,
    /// With its driver first.
    pub pool: (Text, Text),
    pub generation: i64,
    pub slices_in_pool: usize,
    /// With neither of these two, every node reaches it.
    pub node: Option<Text>,
    pub node_selector: Option<NodeSelector>,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "wire::Object<WireClass, IgnoredAny>")]
pub struct Class {
    pub name: Text,
    pub created: Time,
    pub selectors: Vec<Selector>,
    pub config: Vec<Value>,
    pub extended_resource: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "wire::Object<WireRule, IgnoredAny>")]
pub struct TaintRule {
    pub name: Text,
    /// Empty parts match anything. With none, no device matches.
    devices: Option<WireRuleSelector>,
    taint: Option<Taint>,
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

impl TaintRule {
    pub fn taint_of(&self, device: &DeviceId) -> Option<&Taint> {
        let id = &self.devices.as_ref()?.id;
        let parts =
            [(&id.driver, &device.driver), (&id.pool, &device.pool), (&id.device, &device.device)];
        self.taint.as_ref().filter(|_| parts.iter().all(|(it, own)| it.is_empty() || it == own))
    }

    /// Kubernetes 1.34 lets a rule narrow its devices to a class and by selectors as well.
    pub fn narrowing(&self) -> Option<(Option<&Text>, &[Selector])> {
        self.devices.as_ref().map(|it| (it.device_class_name.as_ref(), &it.selectors[..]))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSlice {
    driver: Text,
    pool: WirePool,
    node_name: Option<Text>,
    node_selector: Option<NodeSelector>,
    per_device_node_selection: bool,
    #[serde(deserialize_with = "wire::null_as_empty")]
    devices: Vec<WireDevice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePool {
    name: Text,
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireDevice {
    name: Text,
    attributes: BTreeMap<Text, Attribute>,
    capacity: BTreeMap<Text, WireCapacity>,
    taints: Vec<WireTaint>,
    consumes_counters: Vec<IgnoredAny>,
    allow_multiple_allocations: bool,
    binds_to_node: bool,
    binding_conditions: Vec<IgnoredAny>,
    node_allocatable_resource_mappings: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct WireCapacity {
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireTaint {
    key: Text,
    value: Text,
    effect: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    selectors: Vec<Selector>,
    config: Vec<Value>,
    extended_resource_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRule {
    device_selector: Option<WireRuleSelector>,
    taint: WireTaint,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRuleSelector {
    #[serde(flatten)]
    id: DeviceId,
    device_class_name: Option<Text>,
    selectors: Vec<Selector>,
}

impl WireTaint {
    fn in_force(self) -> Option<Taint> {
        let effect = match self.effect.as_str() {
            "NoSchedule" => Effect::NoSchedule,
            "NoExecute" => Effect::NoExecute,
            _ => return None,
        };
        Some(Taint { key: self.key, value: self.value, effect })
    }
}

impl WireDevice {
    fn into_device(self, slice: &WireSlice) -> Device {
        let in_full = |name: Text| match name.contains('/') {
            true => name,
            false => format_smolstr!("{}/{name}", slice.driver),
        };
        let features = [
            (!self.consumes_counters.is_empty() || slice.per_device_node_selection, "partitions"),
            (self.allow_multiple_allocations, "consumable capacity"),
            (self.binds_to_node || !self.binding_conditions.is_empty(), "binding conditions"),
            (self.node_allocatable_resource_mappings.is_some(), "node allocatable resources"),
        ];
        let (driver, pool) = (slice.driver.clone(), slice.pool.name.clone());
        Device {
            id: DeviceId { driver, pool, device: self.name },
            attributes: self.attributes.into_iter().map(|(name, it)| (in_full(name), it)).collect(),
            capacity: self
                .capacity
                .into_iter()
                .map(|(name, it)| (in_full(name), it.value))
                .collect(),
            taints: self.taints.into_iter().filter_map(WireTaint::in_force).collect(),
            unsupported: features.into_iter().find_map(|(is_used, name)| is_used.then_some(name)),
        }
    }
}

impl From<wire::Object<WireSlice, IgnoredAny>> for Slice {
    fn from(wire::Object { metadata, mut spec, .. }: wire::Object<WireSlice, IgnoredAny>) -> Self {
        let devices = std::mem::take(&mut spec.devices);
        Self {
            name: metadata.name,
            devices: devices.into_iter().map(|it| it.into_device(&spec)).collect(),
            pool: (spec.driver, spec.pool.name),
            generation: spec.pool.generation,
            slices_in_pool: spec.pool.resource_slice_count,
            node: spec.node_name.filter(|name| !name.is_empty()),
            // No node has the whole of a slice whose devices each name their own.
            node_selector: (spec.node_selector)
                .or(spec.per_device_node_selection.then(NodeSelector::default)),
        }
    }
}

impl From<wire::Object<WireClass, IgnoredAny>> for Class {
    fn from(wire::Object { metadata, spec, .. }: wire::Object<WireClass, IgnoredAny>) -> Self {
        Self {
            name: metadata.name,
            created: metadata.creation_timestamp.unwrap_or_default(),
            selectors: spec.selectors,
            config: spec.config,
            extended_resource: spec.extended_resource_name,
        }
    }
}

impl From<wire::Object<WireRule, IgnoredAny>> for TaintRule {
    fn from(wire::Object { metadata, spec, .. }: wire::Object<WireRule, IgnoredAny>) -> Self {
        Self { name: metadata.name, devices: spec.device_selector, taint: spec.taint.in_force() }
    }
}
