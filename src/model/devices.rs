//! The objects of dynamic resource allocation (`resource.k8s.io`).

mod claim;
mod pod;
mod slice;

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use claim::{
    Allocation, Allotted, Ask, Claim, ClaimSpec, Constraint, DeviceRequest, MOST_CONSUMERS,
    MOST_DEVICES, PROTECTION, Selector, Template,
};
pub use pod::{ContainerRequest, Counted, PodClaim, PodDevices};
pub use slice::{Attribute, Class, Device, DeviceId, Slice, TaintRule};

use super::storage::Key;
use super::{PodRef, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceKind {
    Class,
    Slice,
    Claim,
    Template,
    TaintRule,
}

impl DeviceKind {
    pub const ALL: [Self; 5] =
        [Self::Class, Self::Slice, Self::Claim, Self::Template, Self::TaintRule];

    /// Its `kind` in Kubernetes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Class => "DeviceClass",
            Self::Slice => "ResourceSlice",
            Self::Claim => "ResourceClaim",
            Self::Template => "ResourceClaimTemplate",
            Self::TaintRule => "DeviceTaintRule",
        }
    }

    pub fn decode<'de, D: Deserializer<'de>>(self, object: D) -> Result<DeviceObject, D::Error> {
        match self {
            Self::Class => Deserialize::deserialize(object).map(DeviceObject::Class),
            Self::Slice => Deserialize::deserialize(object).map(DeviceObject::Slice),
            Self::Claim => Deserialize::deserialize(object).map(DeviceObject::Claim),
            Self::Template => Deserialize::deserialize(object).map(DeviceObject::Template),
            Self::TaintRule => Deserialize::deserialize(object).map(DeviceObject::TaintRule),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceObject {
    Class(Arc<Class>),
    Slice(Arc<Slice>),
    Claim(Arc<Claim>),
    Template(Arc<Template>),
    TaintRule(Arc<TaintRule>),
}

impl DeviceObject {
    /// Its kind, and its name as a watch gives it.
    pub fn identity(&self) -> (DeviceKind, Text) {
        match self {
            Self::Class(it) => (DeviceKind::Class, it.name.clone()),
            Self::Slice(it) => (DeviceKind::Slice, it.name.clone()),
            Self::Claim(it) => (DeviceKind::Claim, it.key.to_string().into()),
            Self::Template(it) => (DeviceKind::Template, it.key.to_string().into()),
            Self::TaintRule(it) => (DeviceKind::TaintRule, it.name.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceWrite {
    /// Patches a claim's status, but only on the version that this was decided for.
    Status {
        claim: Key,
        version: Text,
        /// What its finalizers must become first.
        finalizers: Option<Vec<Text>>,
        status: Value,
    },
    /// Makes the claim behind a pod's extended resources, and names it in the pod's status.
    ClaimFor { pod: PodRef, claim: Value, pod_status: Value },
}
