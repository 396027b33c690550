//! A pod that wants devices goes where it leaves the fewest free, so that whole nodes stay free.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin, Preferences};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::model::{Amount, Occupant, Resources, Text};

/// Nodes that have more free than those of this many levels are not told apart.
const MOST_LEVELS: usize = 16;

#[derive(Default)]
pub struct DevicePacking {
    /// A `nodesortpolicy` has the last word.
    is_overruled: bool,
    by_resource: HashMap<Text, Levels>,
}

#[derive(Default)]
struct Levels {
    free: HashMap<NodeId, Amount>,
    /// Only the nodes that have some free.
    nodes: BTreeMap<Amount, NodeSet>,
}

fn devices(amounts: &Resources) -> impl Iterator<Item = (&Text, Amount)> {
    amounts.extended().filter(|(name, _)| name.contains('/'))
}

impl DevicePacking {
    fn add(&mut self, node: NodeId, amounts: &Resources, sign: Amount) {
        for (name, amount) in devices(amounts) {
            let Levels { free, nodes } = self.by_resource.entry(name.clone()).or_default();
            let old = free.remove(&node).unwrap_or_default();
            if let Some(level) = nodes.get_mut(&old) {
                level.remove(node);
                if level.is_empty() {
                    nodes.remove(&old);
                }
            }
            let new = old + sign * amount;
            free.extend((new != 0).then_some((node, new)));
            if new > 0 {
                nodes.entry(new).or_default().insert(node);
            }
            if free.is_empty() {
                self.by_resource.remove(name);
            }
        }
    }
}

impl Plugin for DevicePacking {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn score(&mut self, pod: &Candidate, _: &Nodes, _: &NodeSet, into: &mut Preferences) {
        let wanted = devices(&pod.occupant.shape.requests).filter(|_| !self.is_overruled);
        for (levels, amount) in wanted.filter_map(|(it, n)| Some((self.by_resource.get(it)?, n))) {
            for (weight, (_, nodes)) in (1..=MOST_LEVELS).rev().zip(levels.nodes.range(amount..)) {
                into.break_ties(weight as i64, nodes.clone());
            }
        }
    }

    fn reserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.add(node, &occupant.shape.requests, -1);
    }

    fn unreserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.add(node, &occupant.shape.requests, 1);
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        match change {
            Change::Configured(config) => self.is_overruled = config.queues.node_sort.is_stated,
            Change::Node { id, old, new } => {
                old.into_iter().for_each(|node| self.add(id, &node.allocatable, -1));
                new.into_iter().for_each(|node| self.add(id, &node.allocatable, 1));
            }
            _ => {}
        }
    }
}
