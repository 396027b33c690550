//! StorageClasses, and the capacity that drivers report for them.

use serde::Deserialize;

use super::Key;
use super::csi::driver_of_provisioner;
use crate::model::wire::Metadata;
use crate::model::{
    Amount, LabelSelector, NodeSelector, NodeSelectorTerm, Operator, Quantity, Requirement, Text,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "WireClass")]
pub struct Class {
    pub name: Text,
    /// `None` if its volumes are all made beforehand.
    pub provisioner: Option<Text>,
    /// The CSI driver that attaches its volumes.
    pub driver: Text,
    /// `WaitForFirstConsumer`: its claims are bound once a node is chosen.
    pub waits_for_node: bool,
    /// The nodes for which volumes can be made. `None` is all.
    pub reach: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    metadata: Metadata,
    provisioner: Text,
    volume_binding_mode: Text,
    allowed_topologies: Vec<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<LabelValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LabelValues {
    key: Text,
    values: Vec<Text>,
}

impl From<WireClass> for Class {
    fn from(class: WireClass) -> Self {
        let rule =
            |LabelValues { key, values }| Requirement { key, operator: Operator::In, values };
        let topologies = class.allowed_topologies.into_iter();
        let terms: Vec<_> = topologies
            .map(|topology| term(topology.match_label_expressions.into_iter().map(rule)))
            .collect();
        Self {
            name: class.metadata.name,
            driver: driver_of_provisioner(&class.provisioner),
            provisioner: Some(class.provisioner)
                .filter(|name| !name.is_empty() && name != "kubernetes.io/no-provisioner"),
            waits_for_node: class.volume_binding_mode == "WaitForFirstConsumer",
            reach: (!terms.is_empty()).then_some(NodeSelector { terms }),
        }
    }
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "WireCapacity")]
pub struct Capacity {
    pub key: Key,
    pub class: Text,
    /// The largest volume that can be made.
    pub largest: Amount,
    /// The nodes that it is for. `None` is all.
    pub reach: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCapacity {
    metadata: Metadata,
    storage_class_name: Text,
    node_topology: Option<LabelSelector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

impl From<WireCapacity> for Capacity {
    fn from(wire: WireCapacity) -> Self {
        let reach = match wire.node_topology {
            None => Some(NodeSelector::default()),
            Some(all) if all == LabelSelector::default() => None,
            Some(LabelSelector { match_labels, match_expressions }) => {
                let labels = match_labels.iter().map(|(key, value)| Requirement {
                    key: key.clone(),
                    operator: Operator::In,
                    values: vec![value.clone()],
                });
                Some(NodeSelector { terms: vec![term(labels.chain(match_expressions))] })
            }
        };
        Self {
            key: Key::new(&wire.metadata.namespace, &wire.metadata.name),
            class: wire.storage_class_name,
            largest: wire.maximum_volume_size.or(wire.capacity).unwrap_or_default().units(),
            reach,
        }
    }
}

fn term(rules: impl Iterator<Item = Requirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions: rules.collect(), match_fields: Vec::new() }
}
