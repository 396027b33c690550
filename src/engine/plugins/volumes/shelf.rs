//! Things of some size that only some nodes can reach, found from a node without a scan.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::engine::nodes::{NodeSet, Nodes};
use crate::engine::plugins::domains::Domains;
use crate::model::{Amount, Labels, NodeSelector, Operator, Requirement, Text};

type BySize<Name> = BTreeSet<(Amount, Name)>;

/// Each thing is filed under a label that the nodes which reach it must have, such as a host name.
#[derive(Debug, Default)]
pub struct Shelf<Name> {
    by_key: HashMap<Text, Section<Name>>,
    /// Those whose reach requires no particular label.
    unfiled: BySize<Name>,
}

#[derive(Debug)]
struct Section<Name> {
    by_value: HashMap<Text, BySize<Name>>,
    stocked: Domains,
}

/// For each term of the selector, a rule that lists values. `None` if a term has none.
fn filing(reach: Option<&NodeSelector>) -> Option<Vec<&Requirement>> {
    let lists = reach?.terms.iter().map(|term| {
        let lists = term.match_expressions.iter().filter(|rule| rule.operator == Operator::In);
        // A host name narrows more than the zone that may stand beside it.
        lists.min_by_key(|rule| !rule.key.ends_with("hostname"))
    });
    lists.collect()
}

impl<Name: Clone + Default + Ord> Shelf<Name> {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.unfiled.is_empty()
    }

    /// Adds or removes a thing.
    pub fn set(
        &mut self,
        thing: (Amount, Name),
        reach: Option<&NodeSelector>,
        present: bool,
        nodes: &Nodes,
    ) {
        let set = |things: &mut BySize<Name>| {
            if present {
                things.insert(thing.clone())
            } else {
                things.remove(&thing)
            };
        };
        let Some(rules) = filing(reach) else { return set(&mut self.unfiled) };
        for Requirement { key, values, .. } in rules {
            let section = self.by_key.entry(key.clone()).or_insert_with(|| Section {
                by_value: HashMap::default(),
                stocked: Domains::new(key.clone()),
            });
            for value in values {
                let things = section.by_value.entry(value.clone()).or_default();
                let had_any = !things.is_empty();
                set(things);
                if things.is_empty() == had_any {
                    section.stocked.count(value, if had_any { -1 } else { 1 }, nodes);
                }
                if things.is_empty() {
                    section.by_value.remove(value);
                }
            }
            if section.by_value.is_empty() {
                self.by_key.remove(key);
            }
        }
    }

    /// The nodes that may reach something. The others surely do not.
    pub fn stocked(&mut self, nodes: &Nodes) -> NodeSet {
        if !self.unfiled.is_empty() {
            return nodes.all().clone();
        }
        let mut all = NodeSet::default();
        self.by_key.values_mut().for_each(|section| all.add_all(&section.stocked.occupied(nodes)));
        all
    }

    /// The smallest thing of at least this size that a node with these labels may reach and that
    /// passes `accept`, which has to check its reach in full.
    pub fn smallest(
        &self,
        size: Amount,
        labels: &Labels,
        accept: impl Fn(&Name) -> bool,
    ) -> Option<&Name> {
        let sections = self.by_key.iter();
        let filed = sections.filter_map(|(key, section)| section.by_value.get(labels.get(key)?));
        let firsts = filed.chain([&self.unfiled]).filter_map(|things| {
            things.range((size, Name::default())..).find(|(_, name)| accept(name))
        });
        firsts.min().map(|(_, name)| name)
    }
}
