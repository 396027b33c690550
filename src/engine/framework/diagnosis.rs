//! Why a pod fits on no node, from the same plugins that refused it.

use std::fmt;

use serde::Serialize;
use smallvec::SmallVec;

use super::{Basis, Candidate, Framework};
use crate::engine::nodes::{NodeId, NodeSet};
use crate::model::{Resources, Text};

/// How many nodes from each end of the order are compared to find the one that lacks least.
const SAMPLED_NODES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub nodes: usize,
    /// Each node is counted under the first rule that refused it.
    pub refused: Vec<RefusedNodes>,
    /// A cause that no node can cure, such as a claim that does not exist.
    pub blocked: Option<Text>,
    /// What one of the roomiest nodes lacks.
    pub short_by: Option<Resources>,
    /// The nodes with room that autoscalers do not know to be refused.
    #[serde(skip)]
    pub misleading: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RefusedNodes {
    pub count: usize,
    pub reason: Text,
}

impl Framework {
    pub fn diagnose(&mut self, pod: &Candidate) -> Diagnosis {
        let mut allowed = self.nodes.all().clone();
        let mut diagnosis = Diagnosis { nodes: allowed.len(), ..Diagnosis::default() };
        let requests = &pod.occupant.shape.requests;
        let (mut counts, mut before) = (vec![0; self.plugins.len()], allowed.clone());

        for basis in [Basis::Node, Basis::Surroundings] {
            let plugins = self.plugins.iter_mut().zip(&mut counts);
            for (plugin, count) in plugins.filter(|(plugin, _)| plugin.basis() == basis) {
                if let Err(cause) = plugin.filter(pod, &self.nodes, &mut allowed) {
                    return Diagnosis { blocked: Some(cause), ..diagnosis };
                }
                if allowed.is_stored_like(&before) {
                    continue;
                }
                let mut removed = std::mem::replace(&mut before, allowed.clone());
                removed.remove_all(&allowed);
                *count = removed.len();
                if plugin.is_hidden_from_autoscalers() {
                    let roomy = self.nodes.with_room(requests, &removed);
                    diagnosis
                        .misleading
                        .extend(roomy.filter(|it| plugin.is_worth_a_node(pod, *it)));
                }
            }
        }

        let mut lacking_room = diagnosis.nodes - counts.iter().sum::<usize>();
        for node in self.nodes.with_room(requests, &allowed) {
            let refuser =
                self.plugins.iter().position(|plugin| !plugin.admits(pod, node, &self.nodes));
            lacking_room -= 1;
            if let Some(index) = refuser {
                counts[index] += 1;
                let plugin = &self.plugins[index];
                let misleads =
                    plugin.is_hidden_from_autoscalers() && plugin.is_worth_a_node(pod, node);
                diagnosis.misleading.extend(misleads.then_some(node));
            }
        }
        if let Some(index) = self.plugins.iter().position(|plugin| plugin.basis() == Basis::Room) {
            counts[index] += lacking_room;
        }
        diagnosis.short_by = self.least_shortage(requests, &allowed);
        let refusers = self.plugins.iter().zip(counts).filter(|(_, count)| *count > 0);
        diagnosis.refused = refusers
            .map(|(plugin, count)| RefusedNodes { count, reason: plugin.refusal(pod, &self.nodes) })
            .collect();
        diagnosis
    }

    fn least_shortage(&self, requests: &Resources, among: &NodeSet) -> Option<Resources> {
        let listed = |node: &NodeId| among.contains(*node);
        let first = self.nodes.in_order().filter(listed).take(SAMPLED_NODES);
        let last = self.nodes.in_order().rev().filter(listed).take(SAMPLED_NODES);
        let mut rooms: SmallVec<[_; 2 * SAMPLED_NODES]> =
            first.chain(last).map(|node| &self.nodes[node].free).collect();
        rooms.dedup();
        let shortages = rooms.into_iter().map(|free| requests.beyond(free));
        let real = shortages.filter(|shortage| !shortage.is_zero());
        real.min_by_key(|shortage| shortage.dominant_share(requests).to_bits())
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(cause) = &self.blocked {
            return f.write_str(cause);
        }
        match self.nodes {
            0 => return f.write_str("the cluster has no nodes"),
            1 => f.write_str("of 1 node")?,
            nodes => write!(f, "of {nodes} nodes")?,
        }
        for RefusedNodes { count, reason } in &self.refused {
            write!(f, ", {count} {reason}")?;
        }
        match &self.short_by {
            Some(shortage) => write!(f, " (the roomiest is short by {shortage})"),
            None => Ok(()),
        }
    }
}
