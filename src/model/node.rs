//! Nodes and namespaces.

use super::{Effect, Labels, Resource, Resources, Taint, Text, Time, Uid, keys, wire};

pub(super) const SUPPLEMENTAL_GROUPS_POLICY: &str = "SupplementalGroupsPolicy";

const NOT_READY_TAINTS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// Taints by which autoscalers and clouds announce that a node is about to go.
const LEAVING_TAINTS: [&str; 12] = [
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "ToBeDeletedByClusterAutoscaler",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/rebalance-recommendation",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
    "remediator.aks.microsoft.com/unschedulable",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: Text,
    pub uid: Uid,
    pub created: Time,
    pub labels: Labels,
    /// Only Muster's own, and those that keep autoscalers from removing the node.
    pub annotations: Labels,
    /// Without the swap taint, which is meant for other schedulers.
    pub taints: Vec<Taint>,
    pub has_swap_taint: bool,
    pub cordoned: bool,
    /// Marked for interruption or removal.
    pub leaving: bool,
    pub allocatable: Resources,
    /// Set by the engine, for a node that reaches devices of ResourceSlices.
    pub devices: Option<Box<NodeDevices>>,
    /// What its kubelet says that it supports.
    pub features: Box<[Text]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeDevices {
    /// What has been added to its `allocatable`.
    pub counts: Resources,
    /// For each extended resource among those, its name by class. A kubelet may still list the
    /// resource itself at zero, from a device plugin that has gone, and refuse a pod with no claim.
    pub names_by_class: Vec<(Resource, Resource)>,
}

impl Node {
    /// Whether its kubelet has stopped answering, or cannot run pods.
    pub fn is_dead(&self) -> bool {
        self.taints.iter().any(|taint| NOT_READY_TAINTS.contains(&taint.key.as_str()))
    }

    pub fn swap_taint() -> Taint {
        Taint { key: keys::SWAP_TAINT.into(), value: Text::default(), effect: Effect::NoSchedule }
    }
}

impl From<wire::Node> for Node {
    fn from(wire::Object { metadata, spec, status }: wire::Node) -> Self {
        let (swap, taints): (Vec<_>, Vec<_>) =
            spec.taints.into_iter().partition(|taint| taint.key == keys::SWAP_TAINT);
        let mut features = status.declared_features;
        if status.features.supplemental_groups_policy {
            features.push(SUPPLEMENTAL_GROUPS_POLICY.into());
        }
        Self {
            name: metadata.name,
            uid: metadata.uid,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels,
            annotations: metadata.annotations.filtered(|key| {
                key.starts_with("muster.dev/")
                    || [keys::DO_NOT_DISRUPT, keys::SCALE_DOWN_DISABLED].contains(&key)
            }),
            has_swap_taint: !swap.is_empty(),
            cordoned: spec.unschedulable,
            leaving: metadata.deletion_timestamp.is_some()
                || taints.iter().any(|taint| LEAVING_TAINTS.contains(&taint.key.as_str())),
            taints,
            allocatable: status.allocatable.amounts(),
            devices: None,
            features: features.into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub name: Text,
    pub labels: Labels,
    pub annotations: Labels,
}

impl Namespace {
    /// As the API server makes one of which nothing but the name is given.
    pub fn named(name: &Text) -> Self {
        let labels = [("kubernetes.io/metadata.name".into(), name.clone())].into_iter().collect();
        Self { name: name.clone(), labels, ..Self::default() }
    }
}

impl From<wire::Named> for Namespace {
    fn from(wire::Object { metadata, .. }: wire::Named) -> Self {
        Self { name: metadata.name, labels: metadata.labels, annotations: metadata.annotations }
    }
}
