//! The inverted index from pods' labels to their seats.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::Query;
use super::matcher::{Anchor, anchors_of};
use crate::engine::nodes::{Nodes, SeatId};
use crate::model::{Occupant, Text};

/// Each new key costs a pass over all pods. After this many, all keys are indexed.
const MOST_KEYS: usize = 16;

/// Covers only the label keys that selectors have used, so it is free until one does.
#[derive(Debug, Default)]
pub struct SeatIndex {
    keys: HashSet<Text>,
    seats: HashMap<Anchor, HashSet<SeatId>>,
}

impl SeatIndex {
    pub fn is_unused(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn insert(&mut self, seat: SeatId, occupant: &Occupant) {
        if !self.is_unused() {
            for anchor in anchors_of(occupant, |key| covers(&self.keys, key)) {
                self.seats.entry(anchor).or_default().insert(seat);
            }
        }
    }

    pub fn remove(&mut self, seat: SeatId, occupant: &Occupant) {
        if self.is_unused() {
            return;
        }
        for anchor in anchors_of(occupant, |key| covers(&self.keys, key)) {
            if let Entry::Occupied(mut seats) = self.seats.entry(anchor) {
                seats.get_mut().remove(&seat);
                if seats.get().is_empty() {
                    seats.remove();
                }
            }
        }
    }

    /// The seats of all the pods that a query concerns, and of few others.
    pub fn find<Detail>(&mut self, query: &Query<Detail>, nodes: &Nodes) -> HashSet<SeatId> {
        let known = self.keys.len();
        for (key, _) in query.ways() {
            if !covers(&self.keys, key) {
                self.keys.insert(key.clone());
            }
        }
        if self.keys.len() > known {
            let all = nodes.all().iter().flat_map(|node| nodes.occupants(node));
            all.for_each(|(seat, occupant)| self.insert(seat, occupant));
        }
        let ways = query.ways().map(|(_, anchors)| -> Vec<_> {
            anchors.iter().filter_map(|anchor| self.seats.get(anchor)).collect()
        });
        let fewest = ways.min_by_key(|sets| sets.iter().map(|seats| seats.len()).sum::<usize>());
        fewest.into_iter().flatten().flatten().copied().collect()
    }
}

fn covers(keys: &HashSet<Text>, key: &Text) -> bool {
    keys.len() > MOST_KEYS || keys.contains(key)
}
