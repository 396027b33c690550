//! Each namespace's latest outcomes on each node, and the cases that they make (steps 3 and 4).

use std::sync::Arc;

use super::exclusion::Evidence;
use super::failure::Failure;
use super::pods::Stamp;
use crate::config::ExclusionSettings;
use crate::engine::nodes::NodeId;
use crate::model::{Text, Time};

/// The most namespaces that are remembered for a node. The one that is longest absent goes first.
const MOST_NAMESPACES: usize = 64;

struct Entry {
    failure: Arc<Failure>,
    /// How many outcomes the namespace had here before this one.
    position: u64,
    vouched: bool,
    /// How many successes anyone had here before it.
    successes_before: u64,
}

#[derive(Default)]
struct Outcomes {
    namespace: Text,
    count: u64,
    /// One bit for each of the last 32, set for a failure. The lowest is the latest.
    failed: u32,
    in_a_row: u32,
    /// The failures within the window.
    entries: Vec<Entry>,
}

#[derive(Default)]
struct History {
    /// What came to the node before this is not held against it.
    wiped: Stamp,
    successes: u64,
    namespaces: Vec<Outcomes>,
}

/// What one namespace has against a node.
pub struct Case<'a> {
    pub namespace: &'a Text,
    /// The vouched failures within the window.
    failures: Vec<&'a Entry>,
    outcomes: &'a Outcomes,
    successes: u64,
}

#[derive(Default)]
pub struct Histories(Vec<History>);

impl Histories {
    /// Whether something with this stamp concerns the node as it is now.
    pub fn counts(&self, node: NodeId, stamp: Stamp) -> bool {
        self.0.get(node.index()).is_none_or(|history| history.wiped <= stamp)
    }

    pub fn wipe(&mut self, node: NodeId, stamp: Stamp) {
        *self.of(node) = History { wiped: stamp, ..History::default() };
    }

    /// Forgets the failures of the namespaces that `covers` picks, for a fresh start.
    pub fn pardon(&mut self, node: NodeId, covers: impl Fn(&Text) -> bool) {
        self.of(node).namespaces.retain(|outcomes| !covers(&outcomes.namespace));
    }

    pub fn add_success(&mut self, node: NodeId, namespace: &Text, window: u32) {
        let history = self.of(node);
        history.successes += 1;
        history.advance(namespace, window).in_a_row = 0;
    }

    /// Returns how many of the namespace's pods in a row have now failed there.
    pub fn add_failure(&mut self, failure: &Arc<Failure>, window: u32) -> u32 {
        let history = self.of(failure.node);
        let successes_before = history.successes;
        let outcomes = history.advance(failure.namespace(), window);
        let (failure, position) = (failure.clone(), outcomes.count - 1);
        outcomes.entries.reserve_exact(1);
        outcomes.entries.push(Entry { failure, position, vouched: false, successes_before });
        outcomes.failed |= 1;
        outcomes.in_a_row = outcomes.in_a_row.saturating_add(1);
        outcomes.in_a_row
    }

    /// Returns whether the failure is still within its window.
    pub fn mark_vouched(&mut self, failure: &Arc<Failure>) -> bool {
        let namespaces = &mut self.of(failure.node).namespaces;
        let mut entries = namespaces.iter_mut().flat_map(|outcomes| &mut outcomes.entries);
        let entry = entries.find(|entry| Arc::ptr_eq(&entry.failure, failure));
        entry.map(|entry| entry.vouched = true).is_some()
    }

    pub fn cases(&self, node: NodeId, now: Time, settings: &ExclusionSettings) -> Vec<Case<'_>> {
        let Some(history) = self.0.get(node.index()) else { return Vec::new() };
        let counts = |it: &&Entry| it.vouched && now.since(it.failure.at) <= settings.evidence_for;
        let cases = history.namespaces.iter().map(|outcomes| Case {
            namespace: &outcomes.namespace,
            failures: outcomes.entries.iter().filter(counts).collect(),
            outcomes,
            successes: history.successes,
        });
        cases.filter(|case| !case.failures.is_empty()).collect()
    }

    fn of(&mut self, node: NodeId) -> &mut History {
        if self.0.len() <= node.index() {
            self.0.resize_with(node.index() + 1, History::default);
        }
        &mut self.0[node.index()]
    }
}

impl History {
    /// Moves the namespace's window on by one outcome.
    fn advance(&mut self, namespace: &Text, window: u32) -> &mut Outcomes {
        match self.namespaces.iter().position(|outcomes| outcomes.namespace == *namespace) {
            Some(at) => self.namespaces[..=at].rotate_right(1),
            None => {
                self.namespaces.truncate(MOST_NAMESPACES - 1);
                self.namespaces.reserve_exact(1);
                let fresh = Outcomes { namespace: namespace.clone(), ..Outcomes::default() };
                self.namespaces.insert(0, fresh);
            }
        }
        let outcomes = &mut self.namespaces[0];
        outcomes.count += 1;
        outcomes.failed <<= 1;
        let first = outcomes.count.saturating_sub(window.into());
        outcomes.entries.retain(|entry| entry.position >= first);
        outcomes
    }
}

impl Case<'_> {
    /// Step 3.
    pub fn is_proven(&self, settings: &ExclusionSettings) -> bool {
        suffice(&self.failures, settings)
    }

    /// Whether it has its share of step 4's failures, and has never seen the node work.
    pub fn is_unanswered(&self, settings: &ExclusionSettings) -> bool {
        let share = settings.failures.div_ceil(settings.namespaces).max(2);
        u64::from(self.outcomes.in_a_row) == self.outcomes.count
            && self.since_last_success().count() >= share as usize
    }

    pub fn evidence(&self) -> impl Iterator<Item = Evidence> {
        self.failures.iter().map(|entry| entry.failure.evidence())
    }

    fn since_last_success(&self) -> impl Iterator<Item = &Entry> {
        self.failures.iter().copied().filter(|entry| entry.successes_before == self.successes)
    }
}

/// Whether the failures since anyone last succeeded on the node would prove a case even without
/// the namespace that has most of them. So no one namespace can tip it.
pub fn are_proven_together(cases: &[Case], settings: &ExclusionSettings) -> bool {
    let mut runs: Vec<Vec<_>> = cases.iter().map(|it| it.since_last_success().collect()).collect();
    runs.retain(|run| !run.is_empty());
    runs.sort_by_key(Vec::len);
    let namespaces = runs.len();
    runs.pop();
    namespaces >= settings.namespaces as usize && suffice(&runs.concat(), settings)
}

/// The share of these namespaces' pods that fail on the node. One more pod of each kind is
/// assumed, so that a long run of failures ranks above a short one.
pub fn failure_percent<'a>(cases: impl IntoIterator<Item = &'a Case<'a>>) -> u8 {
    let (mut failed, mut all) = (1, 2);
    for Case { outcomes, .. } in cases {
        failed += u64::from(outcomes.failed.count_ones());
        all += outcomes.count.min(u32::BITS.into());
    }
    (100 * failed / all) as u8
}

fn suffice(entries: &[&Entry], settings: &ExclusionSettings) -> bool {
    let mut applications: Vec<_> = entries.iter().map(|entry| &entry.failure.pod.app).collect();
    applications.sort_unstable();
    applications.dedup();
    entries.len() >= settings.failures as usize
        && applications.len() >= settings.applications as usize
}
