//! The counts that waiting pods ask for: taken once from the index, then kept up pod by pod.

use std::hash::Hash;
use std::time::Duration;

use super::seat_index::SeatIndex;
use super::{NamespaceLabels, Query, Tallies, Tally};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::model::{Labels, Occupant, Text, Time};

/// Counts are dropped this often, and those still in use are taken afresh.
const LIFETIME: Duration = Duration::from_secs(300);
const MOST_TALLIES: usize = 8192;

/// The part of a query that is particular to one rule.
pub trait Counting: Clone + Eq + Hash {
    fn counts(pod: &Occupant) -> bool;
}

#[derive(Debug)]
pub struct Census<Detail> {
    tallies: Tallies<Detail>,
    seats: SeatIndex,
    namespaces: NamespaceLabels,
    expiry: Option<Time>,
    /// Whether anything was counted in this lifetime.
    in_use: bool,
}

impl<Detail> Default for Census<Detail> {
    fn default() -> Self {
        Self {
            tallies: Tallies::default(),
            seats: SeatIndex::default(),
            namespaces: NamespaceLabels::default(),
            expiry: None,
            in_use: false,
        }
    }
}

impl<Detail: Counting> Census<Detail> {
    /// Counts the pods that a query concerns, on the nodes that `among` gives or on all.
    pub fn tally(
        &mut self,
        query: &Query<Detail>,
        nodes: &Nodes,
        now: Time,
        among: impl FnOnce() -> Option<NodeSet>,
    ) -> &mut Tally<Detail> {
        if self.tallies.len() >= MOST_TALLIES {
            self.forget_counts();
        }
        let (tally, is_new) = self.tallies.entry(query);
        if is_new {
            self.in_use = true;
            self.expiry.get_or_insert(now + LIFETIME);
            tally.among = among();
            for seat in self.seats.find(query, nodes) {
                let occupant = nodes[seat].occupant.as_deref();
                if occupant
                    .is_some_and(|pod| Detail::counts(pod) && query.concerns(pod, &self.namespaces))
                {
                    count_in(tally, nodes[seat].node, 1, nodes);
                }
            }
        }
        tally
    }

    /// Notes that a seat was taken (1) or given up (-1).
    pub fn count(&mut self, seat: SeatId, occupant: &Occupant, change: i32, nodes: &Nodes) {
        if change > 0 {
            self.seats.insert(seat, occupant);
        } else {
            self.seats.remove(seat, occupant);
        }
        if Detail::counts(occupant) {
            let count = |tally: &mut _| count_in(tally, nodes[seat].node, change, nodes);
            self.tallies.visit(occupant, &self.namespaces, count);
        }
    }

    pub fn namespaces(&self) -> &NamespaceLabels {
        &self.namespaces
    }

    pub fn label_namespace(&mut self, name: &Text, labels: Option<&Labels>) {
        if self.namespaces.get(name) == labels {
            return;
        }
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), labels.clone()),
            None => self.namespaces.remove(name),
        };
        self.forget_counts();
    }

    pub fn forget_counts(&mut self) {
        self.tallies = Tallies::default();
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.tallies.len() == 0 && self.seats.is_unused()
    }

    pub fn expiry(&self) -> Option<Time> {
        self.expiry
    }

    /// Drops the counts, and the index too if a whole lifetime has passed without any.
    pub fn expire(&mut self, now: Time) {
        self.forget_counts();
        self.expiry = std::mem::take(&mut self.in_use).then(|| now + LIFETIME);
        if self.expiry.is_none() {
            self.seats = SeatIndex::default();
        }
    }
}

fn count_in<Detail>(tally: &mut Tally<Detail>, node: NodeId, change: i32, nodes: &Nodes) {
    if tally.among.as_ref().is_none_or(|among| among.contains(node)) {
        tally.domains.count_node(node, change, nodes);
    }
}
