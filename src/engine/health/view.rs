//! What the REST API, the dashboard and the metrics show.

use serde::{Deserialize, Serialize};

use super::Health;
use super::exclusion::{Exclusion, Scope};
use super::roster::{Entry, Standing};
use crate::engine::nodes::{NodeId, Nodes};
use crate::model::Text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExclusionView {
    pub node: Text,
    #[serde(flatten)]
    pub exclusion: Exclusion,
    /// Made by `muster nodes exclude`.
    pub manual: bool,
    /// It has run out, and the node takes a few pods at a time.
    pub on_trial: bool,
}

/// Totals since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    /// Pods that did well.
    pub successes: u64,
    /// Pods whose failure counted.
    pub failures: u64,
    /// Those of `failures` for which a like pod has vouched.
    pub vouched_failures: u64,
    /// Pods that failed for a reason that never counts.
    pub excused: u64,
    /// Automatic exclusions, in the order of [`Scope::KINDS`].
    pub exclusions: [u64; Scope::KINDS.len()],
    pub failed_trials: u64,
    pub readmissions: u64,
    /// Times that only the cap kept a node from being excluded.
    pub over_cap: u64,
}

impl Health {
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Every exclusion and trial, by node name.
    pub fn exclusions(&self, nodes: &Nodes) -> Vec<ExclusionView> {
        let mut views: Vec<_> =
            self.roster.nodes().flat_map(|node| self.exclusions_of(node, nodes)).collect();
        views.sort_by(|a, b| a.node.cmp(&b.node));
        views
    }

    pub fn exclusions_of(&self, node: NodeId, nodes: &Nodes) -> Vec<ExclusionView> {
        let view = |entry: &Entry| ExclusionView {
            node: nodes[node].name.clone(),
            exclusion: entry.exclusion.clone(),
            manual: entry.standing == Standing::Manual,
            on_trial: entry.is_on_trial(),
        };
        self.roster.of(node).iter().map(view).collect()
    }
}
