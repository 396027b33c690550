//! What pods and their owners have said against being preempted, and who has just preempted whom.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::model::{DisruptionBudget, Membership, Occupant, Pod, Text, Time};

/// For this long a victim takes nothing from its preemptor, or the two could take turns at it.
const TRUCE: Duration = Duration::from_mins(30);
const MOST_TRUCES: usize = 16;

/// An application, under a name that it still has when it is submitted again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    pub(super) queue: Option<Text>,
    pub(super) namespace: Text,
    pub(super) job: Text,
}

#[derive(Debug, Default)]
pub struct Protections {
    budgets: HashMap<Text, BTreeMap<Text, DisruptionBudget>>,
    /// The priority classes that opt out.
    classes: HashSet<Text>,
    /// For each victim, who has preempted it and until when that counts, the latest last.
    truces: HashMap<Party, VecDeque<(Party, Time)>>,
    swept: Time,
}

impl Protections {
    pub fn set_budget(&mut self, budget: DisruptionBudget) {
        self.budgets
            .entry(budget.namespace.clone())
            .or_default()
            .insert(budget.name.clone(), budget);
    }

    pub fn remove_budget(&mut self, namespace: &str, name: &str) {
        if let Some(budgets) = self.budgets.get_mut(namespace) {
            budgets.remove(name);
            if budgets.is_empty() {
                self.budgets.remove(namespace);
            }
        }
    }

    pub fn set_class(&mut self, name: Text, allow_preemption: bool) {
        if allow_preemption {
            self.classes.remove(&name);
        } else {
            self.classes.insert(name);
        }
    }

    pub fn opts_out(&self, pod: &Membership) -> bool {
        pod.allow_preemption
            .map_or_else(|| self.classes.contains(&pod.priority_class), |allow| !allow)
    }

    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a DisruptionBudget> {
        let budgets = self.budgets.get(pod.namespace()).into_iter().flat_map(BTreeMap::values);
        budgets.filter(|budget| covers(budget, &pod.occupant))
    }

    pub(super) fn has_budget_for(&self, member: &Occupant) -> bool {
        let mut budgets =
            self.budgets.get(&member.namespace).into_iter().flat_map(BTreeMap::values);
        budgets.any(|budget| covers(budget, member))
    }

    /// Those whom this one may not preempt.
    pub fn preemptors_of(&self, victim: &Party, now: Time) -> impl Iterator<Item = &Party> {
        let truces = self.truces.get(victim).into_iter().flatten();
        truces.filter(move |(_, until)| now < *until).map(|(by, _)| by)
    }

    pub fn note_preemption(&mut self, by: Party, victim: Party, now: Time) {
        if now.since(self.swept) > TRUCE {
            self.truces.retain(|_, all| all.back().is_some_and(|(_, until)| now < *until));
            self.swept = now;
        }
        let truces = self.truces.entry(victim).or_default();
        truces.retain(|(other, _)| *other != by);
        if truces.len() == MOST_TRUCES {
            truces.pop_front();
        }
        truces.push_back((by, now + TRUCE));
    }

    /// Counts a preemption before the budget's own controller has seen it.
    pub(super) fn spend(&mut self, pod: &Pod) {
        let budgets =
            self.budgets.get_mut(pod.namespace()).into_iter().flat_map(BTreeMap::values_mut);
        for budget in budgets.filter(|budget| covers(budget, &pod.occupant)) {
            budget.disruptions_allowed = budget.disruptions_allowed.saturating_sub(1);
        }
    }
}

fn covers(budget: &DisruptionBudget, pod: &Occupant) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}
