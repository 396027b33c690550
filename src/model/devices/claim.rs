//! ResourceClaims and their templates.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::DeviceId;
use crate::model::storage::Key;
use crate::model::{NodeSelector, Text, Toleration, Uid, wire};

/// The API server's limits for one claim.
pub const MOST_DEVICES: usize = 32;
pub const MOST_CONSUMERS: usize = 256;
/// The finalizer of an allocated claim. With it, the controller manager frees the claim in the end.
pub const PROTECTION: &str = "resource.kubernetes.io/delete-protection";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    #[serde(deserialize_with = "wire::null_as_empty")]
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<Constraint>,
    pub config: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub name: Text,
    pub exactly: Option<Ask>,
    pub first_available: Vec<Ask>,
}

/// One way to meet a request.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ask {
    /// Only an alternative has one.
    pub name: Text,
    #[serde(rename = "deviceClassName")]
    pub class: Text,
    pub selectors: Vec<Selector>,
    pub allocation_mode: Text,
    pub count: Option<usize>,
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    pub capacity: Option<Value>,
}

/// A CEL expression.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireSelector")]
pub struct Selector(pub Text);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraint {
    pub requests: Vec<Text>,
    pub match_attribute: Option<Text>,
    pub distinct_attribute: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    devices: AllocatedDevices,
    /// With none, every node can use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<Allotted>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    config: Vec<Value>,
}

/// One device of an allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allotted {
    pub request: Text,
    #[serde(flatten)]
    pub id: DeviceId,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub admin_access: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireClaim")]
pub struct Claim {
    pub key: Key,
    pub uid: Uid,
    pub version: Text,
    pub is_deleting: bool,
    pub finalizers: Vec<Text>,
    pub controller: Option<Uid>,
    pub spec: Arc<ClaimSpec>,
    pub allocation: Option<Arc<Allocation>>,
    /// As the API server has them, since the list is written back whole.
    pub reserved_for: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "wire::Object<WireTemplateSpec, IgnoredAny>")]
pub struct Template {
    pub key: Key,
    pub spec: Arc<ClaimSpec>,
}

impl DeviceRequest {
    /// In order of preference.
    pub fn asks(&self) -> impl Iterator<Item = &Ask> {
        self.exactly.iter().chain(&self.first_available)
    }

    /// What an allocation calls this way of meeting it.
    pub fn name_of(&self, ask: &Ask) -> Text {
        match ask.name.as_str() {
            "" => self.name.clone(),
            alternative => smol_str::format_smolstr!("{}/{alternative}", self.name),
        }
    }
}

impl Ask {
    /// `None` for all that match.
    pub fn wanted(&self) -> Option<usize> {
        (self.allocation_mode != "All").then(|| self.count.unwrap_or(1).max(1))
    }
}

impl Allocation {
    pub fn new(results: Vec<Allotted>, config: Vec<Value>, nodes: Option<NodeSelector>) -> Self {
        Self { devices: AllocatedDevices { results, config }, node_selector: nodes }
    }

    /// Administrative access takes nothing.
    pub fn taken(&self) -> impl Iterator<Item = &Allotted> {
        self.devices.results.iter().filter(|it| !it.admin_access)
    }
}

impl Claim {
    pub fn consumers(&self) -> impl Iterator<Item = &str> {
        self.reserved_for.iter().map(|it| it["uid"].as_str().unwrap_or_default())
    }

    /// For those who play the API server's part.
    pub fn patched(&self, status: &Value) -> Self {
        let mut merged =
            serde_json::json!({"allocation": self.allocation, "reservedFor": self.reserved_for});
        json_patch::merge(&mut merged, status);
        let WireStatus { allocation, reserved_for } =
            WireStatus::deserialize(merged).unwrap_or_default();
        Self { allocation, reserved_for, ..self.clone() }
    }

    pub fn is_reserved_for(&self, pod: &str) -> bool {
        self.consumers().any(|it| it == pod)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSelector {
    cel: WireCel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCel {
    expression: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    devices: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireTemplateSpec {
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    allocation: Option<Arc<Allocation>>,
    reserved_for: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireMetadata {
    #[serde(flatten)]
    common: wire::Metadata,
    finalizers: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClaim {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

impl From<WireSelector> for Selector {
    fn from(selector: WireSelector) -> Self {
        Self(selector.cel.expression)
    }
}

impl From<WireClaim> for Claim {
    fn from(WireClaim { metadata, spec, status }: WireClaim) -> Self {
        let WireMetadata { common, finalizers } = metadata;
        Self {
            key: Key::new(&common.namespace, &common.name),
            controller: common.controller().map(|owner| owner.uid.clone()),
            uid: common.uid,
            version: common.resource_version,
            is_deleting: common.deletion_timestamp.is_some(),
            finalizers,
            spec: spec.devices.into(),
            allocation: status.allocation,
            reserved_for: status.reserved_for,
        }
    }
}

impl From<wire::Object<WireTemplateSpec, IgnoredAny>> for Template {
    fn from(
        wire::Object { metadata, spec, .. }: wire::Object<WireTemplateSpec, IgnoredAny>,
    ) -> Self {
        Self { key: Key::new(&metadata.namespace, &metadata.name), spec: spec.spec.devices.into() }
    }
}
