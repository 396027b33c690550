//! Which nodes have something that only one pod may have.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;

use crate::engine::nodes::{NodeId, NodeSet, Posting};

/// It counts, because pods that were never scheduled can break the rule.
#[derive(Debug)]
pub struct NodeCounts<K> {
    counts: HashMap<(K, NodeId), u32>,
    nodes: HashMap<K, Posting>,
}

impl<K> Default for NodeCounts<K> {
    fn default() -> Self {
        Self { counts: HashMap::default(), nodes: HashMap::default() }
    }
}

impl<K: Clone + Eq + Hash> NodeCounts<K> {
    pub fn add(&mut self, key: K, node: NodeId) {
        let count = self.counts.entry((key.clone(), node)).or_default();
        *count += 1;
        if *count == 1 {
            self.nodes.entry(key).or_default().insert(node);
        }
    }

    pub fn remove(&mut self, key: K, node: NodeId) {
        let Entry::Occupied(mut count) = self.counts.entry((key.clone(), node)) else { return };
        *count.get_mut() -= 1;
        if *count.get() > 0 {
            return;
        }
        count.remove();
        if let Entry::Occupied(mut having) = self.nodes.entry(key) {
            having.get_mut().remove(node);
            if having.get().is_empty() {
                having.remove();
            }
        }
    }

    /// Takes the nodes that have `key` out of `allowed`.
    pub fn refuse(&self, key: &K, allowed: &mut NodeSet) {
        if let Some(having) = self.nodes.get(key) {
            having.remove_from(allowed);
        }
    }
}
