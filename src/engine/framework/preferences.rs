//! Soft preferences, added up over sets of nodes.

use std::collections::BTreeMap;

use super::{Candidate, Framework};
use crate::engine::nodes::NodeSet;

/// With more tiers than this, adding up node by node is quicker than splitting each tier.
const FEW_TIERS: usize = 32;
/// A point of score is worth this many that only break ties.
const TIE_BREAKERS: i64 = 10_000;

#[derive(Debug, Default)]
pub struct Preferences(Vec<(i64, NodeSet)>);

impl Preferences {
    /// Adds `weight` to the score of these nodes. Kubernetes' own weights run from 1 to 100.
    /// Any difference in score outweighs the `fair` or `binpacking` order.
    pub fn add(&mut self, weight: i64, nodes: NodeSet) {
        self.break_ties(weight.saturating_mul(TIE_BREAKERS), nodes);
    }

    /// Adds a `weight` from 1 to 100 that counts only between nodes of equal score.
    pub fn break_ties(&mut self, weight: i64, nodes: NodeSet) {
        if weight != 0 && !nodes.is_empty() {
            self.0.push((weight, nodes));
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Splits `allowed` into sets of equal score, the highest first.
    pub(super) fn into_tiers(self, allowed: NodeSet) -> Vec<NodeSet> {
        if self.0.is_empty() {
            return vec![allowed];
        }
        let mut tiers = BTreeMap::from([(0, allowed)]);
        for (at, (weight, preferred)) in self.0.iter().enumerate() {
            if tiers.len() > FEW_TIERS {
                tiers = node_by_node(&tiers, &self.0[at..]);
                break;
            }
            for (score, mut without) in std::mem::take(&mut tiers) {
                let mut with = without.clone();
                with.keep_only(preferred);
                without.remove_all(preferred);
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

fn node_by_node(tiers: &BTreeMap<i64, NodeSet>, rest: &[(i64, NodeSet)]) -> BTreeMap<i64, NodeSet> {
    let nodes = || tiers.iter().flat_map(|(score, tier)| tier.iter().map(|node| (node, *score)));
    let mut gains = vec![0; nodes().map(|(node, _)| node.index() + 1).max().unwrap_or_default()];
    for (weight, preferred) in rest {
        for node in preferred.iter() {
            let Some(gain) = gains.get_mut(node.index()) else { break };
            *gain += weight;
        }
    }
    let mut tiers = BTreeMap::<_, NodeSet>::new();
    for (node, score) in nodes() {
        tiers.entry(score + gains[node.index()]).or_default().insert(node);
    }
    tiers
}

impl Framework {
    /// What the plugins prefer among the `allowed` nodes.
    pub(super) fn preferences(&mut self, pod: &Candidate, allowed: &NodeSet) -> Preferences {
        let mut preferences = Preferences::default();
        if !allowed.is_empty() {
            for plugin in &mut self.plugins {
                plugin.score(pod, &self.nodes, allowed, &mut preferences);
            }
        }
        preferences
    }
}
