//! `fair` fills the emptiest node first, and `binpacking` the fullest.

use crate::config::NodePolicy;
use crate::engine::framework::{Basis, Change, Effects, Plugin};
use crate::engine::nodes::Nodes;
use crate::model::{Node, Resource, Resources};

/// The pod count only settles ties, such as those between pods that request nothing.
const POD_COUNT_WEIGHT: f64 = 1e-6;

#[derive(Default)]
pub struct NodeOrder {
    fullest_first: bool,
    weights: Vec<(Resource, f64)>,
}

impl Plugin for NodeOrder {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn rank(&self, node: &Node, free: &Resources) -> Option<i64> {
        let used_share = |resource: &Resource| {
            let all = node.allocatable.get(resource) as i64;
            (all > 0).then(|| 1.0 - free.get(resource).max(0) as i64 as f64 / all as f64)
        };
        let (mut used, mut weights) = (0.0, f64::MIN_POSITIVE);
        for (resource, weight) in &self.weights {
            if let Some(share) = used_share(resource) {
                used += share * weight;
                weights += weight;
            }
        }
        let pods = used_share(&Resource::Pods).unwrap_or_default() * POD_COUNT_WEIGHT;
        let fullness = ((used / weights + pods) * 1e12) as i64;
        Some(if self.fullest_first { -fullness } else { fullness })
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        if let Change::Configured(config) = change {
            self.fullest_first = matches!(config.queues.node_sort.policy, NodePolicy::BinPacking);
            self.weights.clone_from(&config.queues.node_sort.weights);
        }
    }
}
