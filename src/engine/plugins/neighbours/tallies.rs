//! Counts by domain, found by what they count or by a pod that they concern.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::matcher::{Anchor, Matcher, NamespaceLabels, anchors_of};
use crate::engine::nodes::NodeSet;
use crate::engine::plugins::domains::Domains;
use crate::model::{Occupant, Text};

/// What a tally is about. `Detail` is whatever else tells two of them apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query<Detail> {
    /// It concerns the pods that match all of these. There is at least one.
    pub pods: Vec<Matcher>,
    pub topology_key: Text,
    pub detail: Detail,
}

impl<Detail> Query<Detail> {
    pub fn concerns(&self, pod: &Occupant, namespaces: &NamespaceLabels) -> bool {
        self.pods.iter().all(|matcher| matcher.matches(pod, namespaces))
    }

    pub(super) fn ways(&self) -> impl Iterator<Item = (&Text, SmallVec<[Anchor; 2]>)> {
        self.pods.iter().flat_map(Matcher::ways)
    }
}

#[derive(Debug)]
pub struct Tally<Detail> {
    pub query: Query<Detail>,
    pub domains: Domains,
    /// The nodes whose pods count. `None` is all.
    pub among: Option<NodeSet>,
    anchors: SmallVec<[Anchor; 2]>,
}

#[derive(Debug)]
pub struct Tallies<Detail> {
    all: Slab<Tally<Detail>>,
    by_query: HashMap<Query<Detail>, usize>,
    by_anchor: HashMap<Anchor, Vec<usize>>,
}

impl<Detail> Default for Tallies<Detail> {
    fn default() -> Self {
        Self { all: Slab::new(), by_query: HashMap::default(), by_anchor: HashMap::default() }
    }
}

impl<Detail: Clone + Eq + Hash> Tallies<Detail> {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The tally for a query, and whether it has only now been started.
    pub fn entry(&mut self, query: &Query<Detail>) -> (&mut Tally<Detail>, bool) {
        if let Some(id) = self.by_query.get(query) {
            return (&mut self.all[*id], false);
        }
        // The least crowded way is the application's own label rather than `role=executor`.
        let sharing = |anchor| self.by_anchor.get(anchor).map_or(0, Vec::len);
        let ways: Vec<_> = query.ways().map(|(_, anchors)| anchors).collect();
        let best = ways.iter().min_by_key(|anchors| anchors.iter().map(sharing).sum::<usize>());
        let anchors = best.cloned().unwrap_or_default();
        let id = self.all.vacant_key();
        anchors.iter().for_each(|anchor| self.by_anchor.entry(*anchor).or_default().push(id));
        self.by_query.insert(query.clone(), id);
        let domains = Domains::new(query.topology_key.clone());
        self.all.insert(Tally { query: query.clone(), domains, among: None, anchors });
        (&mut self.all[id], true)
    }

    pub fn remove(&mut self, query: &Query<Detail>) {
        let Some(id) = self.by_query.remove(query) else { return };
        for anchor in self.all.remove(id).anchors {
            if let Entry::Occupied(mut ids) = self.by_anchor.entry(anchor) {
                ids.get_mut().retain(|other| *other != id);
                if ids.get().is_empty() {
                    ids.remove();
                }
            }
        }
    }

    /// Visits the tallies that concern a pod, in no fixed order.
    pub fn visit(
        &mut self,
        pod: &Occupant,
        namespaces: &NamespaceLabels,
        mut visitor: impl FnMut(&mut Tally<Detail>),
    ) {
        if self.all.is_empty() {
            return;
        }
        let anchored = anchors_of(pod, |_| true).filter_map(|anchor| self.by_anchor.get(&anchor));
        let mut ids: SmallVec<[usize; 8]> = anchored.flatten().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        for id in ids {
            if self.all[id].query.concerns(pod, namespaces) {
                visitor(&mut self.all[id]);
            }
        }
    }
}
