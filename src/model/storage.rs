//! Claims, volumes and the other objects that decide where a pod's disks can be.

mod claim;
mod class;
mod csi;
mod volume;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub use claim::{Claim, Traits};
pub use class::{Capacity, Class};
pub(super) use csi::InTreeSource;
pub use csi::{Attachment, Disk, Driver, NodeDrivers};
pub use volume::{PersistentVolume, TOPOLOGY_LABELS};

use super::{Text, Uid};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StorageKind {
    Claim,
    Volume,
    Class,
    Capacity,
    Driver,
    NodeDrivers,
    Attachment,
}

impl StorageKind {
    pub const ALL: [Self; 7] = [
        Self::Claim,
        Self::Volume,
        Self::Class,
        Self::Capacity,
        Self::Driver,
        Self::NodeDrivers,
        Self::Attachment,
    ];

    /// Its `kind` in Kubernetes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claim => "PersistentVolumeClaim",
            Self::Volume => "PersistentVolume",
            Self::Class => "StorageClass",
            Self::Capacity => "CSIStorageCapacity",
            Self::Driver => "CSIDriver",
            Self::NodeDrivers => "CSINode",
            Self::Attachment => "VolumeAttachment",
        }
    }

    /// Where the API server lists all of this kind.
    pub fn path(self) -> &'static str {
        match self {
            Self::Claim => "/api/v1/persistentvolumeclaims",
            Self::Volume => "/api/v1/persistentvolumes",
            Self::Class => "/apis/storage.k8s.io/v1/storageclasses",
            Self::Capacity => "/apis/storage.k8s.io/v1/csistoragecapacities",
            Self::Driver => "/apis/storage.k8s.io/v1/csidrivers",
            Self::NodeDrivers => "/apis/storage.k8s.io/v1/csinodes",
            Self::Attachment => "/apis/storage.k8s.io/v1/volumeattachments",
        }
    }

    pub fn decode<'de, D: Deserializer<'de>>(self, object: D) -> Result<StorageObject, D::Error> {
        match self {
            Self::Claim => Deserialize::deserialize(object).map(StorageObject::Claim),
            Self::Volume => Deserialize::deserialize(object).map(StorageObject::Volume),
            Self::Class => Deserialize::deserialize(object).map(StorageObject::Class),
            Self::Capacity => Deserialize::deserialize(object).map(StorageObject::Capacity),
            Self::Driver => Deserialize::deserialize(object).map(StorageObject::Driver),
            Self::NodeDrivers => Deserialize::deserialize(object).map(StorageObject::NodeDrivers),
            Self::Attachment => Deserialize::deserialize(object).map(StorageObject::Attachment),
        }
    }
}

/// Each is shared, since several plugins keep it.
#[derive(Clone, Debug, PartialEq)]
pub enum StorageObject {
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    Class(Arc<Class>),
    Capacity(Arc<Capacity>),
    Driver(Arc<Driver>),
    NodeDrivers(Arc<NodeDrivers>),
    Attachment(Arc<Attachment>),
}

/// The name of an object that lives in a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn new(namespace: &Text, name: &Text) -> Self {
        Self { namespace: namespace.clone(), name: name.clone() }
    }

    /// The reverse of `to_string`.
    pub fn parse(key: &str) -> Self {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A write that starts binding a claim. It takes effect only on the `version` of the object that
/// it was decided for, so it never overwrites another scheduler's decision.
#[derive(Clone, Debug, PartialEq)]
pub enum StorageWrite {
    /// Asks the claim's provisioner for a volume that this node can reach.
    SelectNode { claim: Key, version: Text, node: Text },
    /// Sets an existing volume aside for the claim.
    ClaimVolume { volume: Text, version: Text, claim: Key, claim_uid: Uid },
}

impl StorageWrite {
    pub fn claim(&self) -> &Key {
        let (Self::SelectNode { claim, .. } | Self::ClaimVolume { claim, .. }) = self;
        claim
    }

    /// The path of the object to patch.
    pub fn path(&self) -> String {
        match self {
            Self::SelectNode { claim: Key { namespace, name }, .. } => {
                format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
            }
            Self::ClaimVolume { volume, .. } => format!("/api/v1/persistentvolumes/{volume}"),
        }
    }

    /// The write as a JSON merge patch.
    pub fn merge_patch(&self) -> Value {
        match self {
            Self::SelectNode { version, node, .. } => json!({
                "metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: node}},
            }),
            Self::ClaimVolume { version, claim, claim_uid, .. } => json!({
                "metadata": {
                    "resourceVersion": version,
                    "annotations": {BOUND_BY_CONTROLLER: "yes"},
                },
                "spec": {"claimRef": {
                    "apiVersion": "v1",
                    "kind": StorageKind::Claim.name(),
                    "namespace": claim.namespace,
                    "name": claim.name,
                    "uid": claim_uid,
                }},
            }),
        }
    }
}
