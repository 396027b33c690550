//! Soft preferences, added up over sets of nodes rather than node by node.

use std::collections::BTreeMap;

use crate::engine::nodes::NodeSet;

#[derive(Debug, Default)]
pub struct Preferences(Vec<(i64, NodeSet)>);

impl Preferences {
    /// Adds `weight` to the score of these nodes. Kubernetes' own weights run from 1 to 100.
    /// Any difference in score outweighs the `fair` or `binpacking` order.
    pub fn add(&mut self, weight: i64, nodes: NodeSet) {
        if weight != 0 && !nodes.is_empty() {
            self.0.push((weight, nodes));
        }
    }

    /// Splits `allowed` into sets of equal score, the highest first.
    pub(super) fn into_tiers(self, allowed: NodeSet) -> Vec<NodeSet> {
        if self.0.is_empty() {
            return vec![allowed];
        }
        let mut tiers = BTreeMap::from([(0, allowed)]);
        for (weight, preferred) in self.0 {
            for (score, mut without) in std::mem::take(&mut tiers) {
                let mut with = without.clone();
                with.keep_only(&preferred);
                without.remove_all(&preferred);
                for (score, nodes) in [(score + weight, with), (score, without)] {
                    if !nodes.is_empty() {
                        tiers.entry(score).or_insert_with(NodeSet::default).add_all(&nodes);
                    }
                }
            }
        }
        tiers.into_values().rev().collect()
    }
}
