//! PersistentVolumes.

use serde::Deserialize;

use super::claim::{CommonSpec, Status};
use super::{Claim, Disk, InTreeSource, Key, Traits};
use crate::model::wire::{Object, ResourceList};
use crate::model::{Labels, NodeSelector, NodeSelectorTerm, Text, Uid};

/// The labels that tie a volume to zones or regions, each with its name of today.
pub const TOPOLOGY_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<Spec, Status>")]
pub struct PersistentVolume {
    pub name: Text,
    pub version: Text,
    pub labels: Labels,
    pub deleting: bool,
    /// Any claim may take it.
    pub available: bool,
    pub offers: Traits,
    /// The claim that it is bound to or set aside for. The uid may be empty.
    pub claim: Option<(Key, Uid)>,
    /// The nodes that can reach it, by their labels alone. `None` is all.
    pub reach: Option<NodeSelector>,
    /// What a node attaches for it.
    pub disk: Option<Disk>,
    /// False for a volume from before CSI, even if a CSI driver now attaches it.
    pub is_csi: bool,
}

impl PersistentVolume {
    /// Whether it is set aside for this claim, and could serve it.
    pub fn is_kept_for(&self, claim: &Claim) -> bool {
        let names_it =
            |(key, uid): &(Key, Uid)| *key == claim.key && (uid.is_empty() || *uid == claim.uid);
        self.claim.as_ref().is_some_and(names_it) && self.is_of_the_kind(&claim.wants)
    }

    /// Whether the claim may take it from the pool of available volumes.
    pub fn suits(&self, claim: &Claim) -> bool {
        self.available
            && self.is_of_the_kind(&claim.wants)
            && claim.wants.access_modes.iter().all(|mode| self.offers.access_modes.contains(mode))
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
    }

    fn is_of_the_kind(&self, wants: &Traits) -> bool {
        !self.deleting
            && self.offers.class == wants.class
            && self.offers.size >= wants.size
            && self.offers.raw_block == wants.raw_block
            && self.offers.attributes_class == wants.attributes_class
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(flatten)]
    common: CommonSpec,
    capacity: ResourceList,
    claim_ref: Option<ClaimRef>,
    node_affinity: Affinity,
    csi: Option<Disk>,
    aws_elastic_block_store: InTreeSource,
    gce_persistent_disk: InTreeSource,
    azure_disk: InTreeSource,
    cinder: InTreeSource,
    portworx_volume: InTreeSource,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: Text,
    name: Text,
    uid: Uid,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affinity {
    required: Option<NodeSelector>,
}

impl From<Object<Spec, Status>> for PersistentVolume {
    fn from(Object { metadata, spec, status }: Object<Spec, Status>) -> Self {
        let migrated = Disk::in_tree([
            &spec.aws_elastic_block_store,
            &spec.gce_persistent_disk,
            &spec.azure_disk,
            &spec.cinder,
            &spec.portworx_volume,
        ]);
        let mut reach = spec.node_affinity.required.and_then(without_fields);
        if let (Some(reach), Some(_)) = (&mut reach, &migrated) {
            let renamed: Vec<_> = reach.terms.iter().filter_map(with_labels_of_today).collect();
            reach.terms.extend(renamed);
        }
        let claim = spec.claim_ref.map(|to| (Key::new(&to.namespace, &to.name), to.uid));
        let deleting = metadata.deletion_timestamp.is_some();
        Self {
            offers: spec.common.into_traits(&metadata, &spec.capacity),
            available: status.phase == "Available" && claim.is_none() && !deleting,
            name: metadata.name,
            version: metadata.resource_version,
            labels: metadata.labels,
            deleting,
            claim,
            reach,
            is_csi: spec.csi.is_some(),
            disk: spec.csi.or(migrated),
        }
    }
}

/// Kubernetes ignores `matchFields` on a volume, so a term that has nothing else matches any node.
fn without_fields(mut selector: NodeSelector) -> Option<NodeSelector> {
    for term in &mut selector.terms {
        if !std::mem::take(&mut term.match_fields).is_empty() && term.match_expressions.is_empty() {
            return None;
        }
    }
    Some(selector)
}

/// A volume from before CSI may name zones by labels that today's nodes no longer have.
fn with_labels_of_today(term: &NodeSelectorTerm) -> Option<NodeSelectorTerm> {
    let mut renamed = term.clone();
    for rule in &mut renamed.match_expressions {
        if let Some((_, today)) = TOPOLOGY_LABELS.iter().find(|(label, _)| rule.key == *label) {
            rule.key = Text::new_static(today);
        }
    }
    (renamed != *term).then_some(renamed)
}
