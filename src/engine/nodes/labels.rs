//! The inverted index from labels to nodes.

use foldhash::HashMap;

use super::{NodeId, NodeSet, Posting};
use crate::model::{Labels, Operator, Requirement, Text};

#[derive(Debug, Default)]
pub struct LabelIndex {
    keys: HashMap<Text, KeyIndex>,
}

#[derive(Debug, Default)]
struct KeyIndex {
    with_key: Posting,
    values: HashMap<Text, Posting>,
}

impl LabelIndex {
    pub(super) fn insert(&mut self, node: NodeId, labels: &Labels) {
        for (key, value) in labels.iter() {
            let index = self.keys.entry(key.clone()).or_default();
            index.with_key.insert(node);
            index.values.entry(value.clone()).or_default().insert(node);
        }
    }

    pub(super) fn remove(&mut self, node: NodeId, labels: &Labels) {
        for (key, value) in labels.iter() {
            let Some(index) = self.keys.get_mut(key) else { continue };
            index.with_key.remove(node);
            if let Some(posting) = index.values.get_mut(value) {
                posting.remove(node);
                if posting.is_empty() {
                    index.values.remove(value);
                }
            }
            if index.with_key.is_empty() {
                self.keys.remove(key);
            }
        }
    }

    pub fn with_key(&self, key: &str) -> Option<&Posting> {
        self.keys.get(key).map(|index| &index.with_key)
    }

    pub fn with_label(&self, key: &str, value: &str) -> Option<&Posting> {
        self.keys.get(key)?.values.get(value)
    }

    /// Each value of a key with its nodes, in no fixed order.
    pub fn values(&self, key: &str) -> impl Iterator<Item = (&Text, &Posting)> {
        self.keys.get(key).into_iter().flat_map(|index| &index.values)
    }

    /// Leaves in `nodes` those that have all of these labels.
    pub fn keep_labelled(&self, labels: &Labels, nodes: &mut NodeSet) {
        for (key, value) in labels.iter() {
            nodes.keep_only(&union(self.with_label(key, value)));
        }
    }

    /// Leaves in `nodes` those whose labels meet the requirement.
    pub fn keep_matching(&self, rule: &Requirement, nodes: &mut NodeSet) {
        let listed = || rule.values.iter().filter_map(|value| self.with_label(&rule.key, value));
        match rule.operator {
            Operator::In => nodes.keep_only(&union(listed())),
            Operator::NotIn => listed().for_each(|posting| posting.remove_from(nodes)),
            Operator::Exists => nodes.keep_only(&union(self.with_key(&rule.key))),
            Operator::DoesNotExist => nodes.remove_all(&union(self.with_key(&rule.key))),
            Operator::Gt | Operator::Lt | Operator::Unknown => {
                let accepted =
                    self.values(&rule.key).filter(|(value, _)| rule.accepts(Some(value)));
                nodes.keep_only(&union(accepted.map(|(_, posting)| posting)));
            }
        }
    }
}

fn union<'a>(postings: impl IntoIterator<Item = &'a Posting>) -> NodeSet {
    let mut all = NodeSet::default();
    postings.into_iter().for_each(|posting| posting.add_to(&mut all));
    all
}
