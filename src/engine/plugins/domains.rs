//! Counts by topology domain, and the nodes of those domains as sets.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::engine::nodes::{NodeId, NodeSet, Nodes};
use crate::model::Text;

/// The nodes of the domains with each count. Those with none are left out.
pub type Levels = BTreeMap<u32, NodeSet>;

/// A domain is the nodes that have one value for a label.
#[derive(Debug)]
pub struct Domains {
    key: Text,
    counts: HashMap<Text, u32>,
    /// Built when first asked for, and then kept up while the nodes stay at this generation.
    levels: Option<(u64, Levels)>,
}

impl Domains {
    pub fn new(key: Text) -> Self {
        Self { key, counts: HashMap::default(), levels: None }
    }

    /// How many domains have a count.
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// Changes the count of a node's domain, if it has one.
    pub fn count_node(&mut self, node: NodeId, change: i32, nodes: &Nodes) {
        if let Some(value) = nodes.node(node).and_then(|node| node.labels.get(&self.key)) {
            self.count(value, change, nodes);
        }
    }

    pub fn count(&mut self, value: &Text, change: i32, nodes: &Nodes) {
        let count = self.counts.entry(value.clone()).or_default();
        let (old, new) = (*count, count.saturating_add_signed(change));
        *count = new;
        if new == 0 {
            self.counts.remove(value);
        }
        self.levels.take_if(|(generation, _)| *generation != nodes.generation());
        let Some((_, levels)) = &mut self.levels else { return };
        let Some(members) = nodes.labels().with_label(&self.key, value) else { return };
        if let Some(level) = levels.get_mut(&old) {
            members.remove_from(level);
            if level.is_empty() {
                levels.remove(&old);
            }
        }
        if new > 0 {
            members.add_to(levels.entry(new).or_default());
        }
    }

    pub fn levels(&mut self, nodes: &Nodes) -> &Levels {
        self.levels.take_if(|(generation, _)| *generation != nodes.generation());
        let build = || {
            let mut levels = Levels::new();
            for (value, count) in &self.counts {
                if let Some(members) = nodes.labels().with_label(&self.key, value) {
                    members.add_to(levels.entry(*count).or_default());
                }
            }
            (nodes.generation(), levels)
        };
        &self.levels.get_or_insert_with(build).1
    }

    /// The nodes of the domains that have a count.
    pub fn occupied(&mut self, nodes: &Nodes) -> NodeSet {
        let mut all = NodeSet::default();
        self.levels(nodes).values().for_each(|level| all.add_all(level));
        all
    }

    /// Takes out of `allowed` the domains whose count is above `most`.
    pub fn remove_above(&mut self, most: u32, nodes: &Nodes, allowed: &mut NodeSet) {
        let above = self.levels(nodes).range(most.saturating_add(1)..);
        above.for_each(|(_, level)| allowed.remove_all(level));
    }
}

/// The nodes that have a value for this label.
pub fn with_key(key: &str, nodes: &Nodes) -> NodeSet {
    let mut all = NodeSet::default();
    nodes.labels().with_key(key).into_iter().for_each(|members| members.add_to(&mut all));
    all
}

pub fn labelled<'a>(key: &str, values: impl Iterator<Item = &'a str>, nodes: &Nodes) -> NodeSet {
    let mut all = NodeSet::default();
    let postings = values.filter_map(|value| nodes.labels().with_label(key, value));
    postings.for_each(|members| members.add_to(&mut all));
    all
}

/// How many different counts a score tells apart. Each one splits the nodes further.
pub const RANKS: usize = 5;

/// Numbers the levels that have an allowed node from 0. The last rank takes all that are left.
pub fn ranked<'a>(
    levels: impl Iterator<Item = &'a NodeSet>,
    allowed: &NodeSet,
) -> impl Iterator<Item = (i64, NodeSet)> {
    let mut ranks: Vec<NodeSet> = Vec::new();
    for level in levels.filter(|level| level.intersects(allowed)) {
        match ranks.get_mut(RANKS - 1) {
            Some(last) => last.add_all(level),
            None => ranks.push(level.clone()),
        }
    }
    (0..).zip(ranks)
}
