//! PersistentVolumeClaims.

use serde::Deserialize;

use super::{Key, SELECTED_NODE};
use crate::model::wire::{Metadata, Object, Requirements, ResourceList};
use crate::model::{Amount, LabelSelector, Resource, Text, Uid};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<Spec, Status>")]
pub struct Claim {
    pub key: Key,
    pub uid: Uid,
    pub version: Text,
    pub controller: Option<Uid>,
    pub deleting: bool,
    /// Its volume has gone.
    pub lost: bool,
    pub wants: Traits,
    pub selector: Option<LabelSelector>,
    /// The volume that it names, which it may not be bound to yet.
    pub volume: Option<Text>,
    pub bound: bool,
    /// The node for which a volume is being made.
    pub selected_node: Option<Text>,
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    pub class: Text,
    pub size: Amount,
    pub access_modes: Vec<Text>,
    pub raw_block: bool,
    pub attributes_class: Text,
}

impl Claim {
    pub fn is_for_one_pod(&self) -> bool {
        self.wants.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }

    pub fn is_for_many_nodes(&self) -> bool {
        self.wants.access_modes.iter().any(|mode| mode.ends_with("Many"))
    }
}

/// The fields that the specs of claims and volumes have in common.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CommonSpec {
    storage_class_name: Option<Text>,
    access_modes: Vec<Text>,
    volume_mode: Text,
    volume_attributes_class_name: Option<Text>,
}

impl CommonSpec {
    pub(super) fn into_traits(self, metadata: &Metadata, sizes: &ResourceList) -> Traits {
        let class = metadata.annotations.get(BETA_CLASS).cloned().or(self.storage_class_name);
        Traits {
            class: class.unwrap_or_default(),
            size: sizes.get(&Resource::named("storage")).unwrap_or_default().units(),
            access_modes: self.access_modes,
            raw_block: self.volume_mode == "Block",
            attributes_class: self.volume_attributes_class_name.unwrap_or_default(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(flatten)]
    common: CommonSpec,
    resources: Requirements,
    selector: Option<LabelSelector>,
    volume_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) phase: Text,
}

impl From<Object<Spec, Status>> for Claim {
    fn from(Object { metadata, spec, status }: Object<Spec, Status>) -> Self {
        let volume = Some(spec.volume_name).filter(|name| !name.is_empty());
        Self {
            key: Key::new(&metadata.namespace, &metadata.name),
            controller: metadata.controller().map(|owner| owner.uid.clone()),
            deleting: metadata.deletion_timestamp.is_some(),
            lost: status.phase == "Lost",
            wants: spec.common.into_traits(&metadata, &spec.resources.requests),
            selector: spec.selector,
            bound: volume.is_some() && metadata.annotations.get(BIND_COMPLETED).is_some(),
            volume,
            selected_node: metadata.annotations.get(SELECTED_NODE).cloned(),
            uid: metadata.uid,
            version: metadata.resource_version,
        }
    }
}
