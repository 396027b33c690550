//! Which pods a term means.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use smallvec::{SmallVec, smallvec};

use crate::model::{LabelSelector, Labels, Occupant, Operator, PodAffinityTerm, Text};

pub type NamespaceLabels = HashMap<Text, Labels>;

/// The hash of a label and a namespace. A collision only costs a comparison.
pub type Anchor = u64;

/// Stands for every namespace, and for the key and value of a label that every pod has.
static ANY: Text = Text::new_static("");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matcher {
    selector: LabelSelector,
    namespaces: SmallVec<[Text; 1]>,
    namespace_selector: Option<LabelSelector>,
}

impl Matcher {
    pub fn in_namespace(selector: LabelSelector, namespace: &Text) -> Self {
        Self { selector, namespaces: smallvec![namespace.clone()], namespace_selector: None }
    }

    /// `None` for a term with no selector, which matches no pod.
    pub fn of_term(term: &PodAffinityTerm, owner: &Occupant) -> Option<Self> {
        let selector = term.label_selector.clone()?;
        if term.namespaces.is_empty() && term.namespace_selector.is_none() {
            return Some(Self::in_namespace(selector, &owner.namespace));
        }
        Some(Self {
            selector,
            namespaces: term.namespaces.iter().cloned().collect(),
            namespace_selector: term.namespace_selector.clone(),
        })
    }

    pub fn matches(&self, pod: &Occupant, namespaces: &NamespaceLabels) -> bool {
        let selects = |selector: &LabelSelector| match namespaces.get(&pod.namespace) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&Labels::default()),
        };
        (self.namespaces.contains(&pod.namespace)
            || self.namespace_selector.as_ref().is_some_and(selects))
            && self.selector.matches(&pod.labels)
    }

    /// The ways to find its pods, each by one label key. Every pod that it matches has one of
    /// the anchors of each way.
    pub(super) fn ways(&self) -> Vec<(&Text, SmallVec<[Anchor; 2]>)> {
        let namespace = match (self.namespaces.as_slice(), &self.namespace_selector) {
            ([only], None) => only,
            _ => &ANY,
        };
        let labels = self.selector.match_labels.iter();
        let lists = self.selector.match_expressions.iter().filter(|r| r.operator == Operator::In);
        let mut required: Vec<_> = labels
            .map(|(key, value)| (key, std::slice::from_ref(value)))
            .chain(lists.map(|rule| (&rule.key, rule.values.as_slice())))
            .collect();
        if required.is_empty() {
            required.push((&ANY, std::slice::from_ref(&ANY)));
        }
        let ways = required.into_iter().map(|(key, values)| {
            let mut anchors: SmallVec<_> =
                values.iter().map(|value| anchor(namespace, key, value)).collect();
            anchors.sort_unstable();
            anchors.dedup();
            (key, anchors)
        });
        ways.collect()
    }
}

/// A pod's anchors for the label keys that pass `wanted`.
pub(super) fn anchors_of(
    pod: &Occupant,
    wanted: impl Fn(&Text) -> bool,
) -> impl Iterator<Item = Anchor> {
    let labels = pod.labels.iter().chain([(&ANY, &ANY)]).filter(move |(key, _)| wanted(key));
    labels.flat_map(|(key, value)| [&pod.namespace, &ANY].map(|scope| anchor(scope, key, value)))
}

fn anchor(namespace: &str, key: &str, value: &str) -> Anchor {
    FixedState::default().hash_one((namespace, key, value))
}
