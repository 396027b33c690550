//! Each namespace's latest outcomes on each node, and the cases that they make (steps 3 and 4).
//!
//! Only successes and vouched failures move the window on. A broken node in a full cluster fails
//! pods faster than they can be vouched for, and would otherwise push out all the evidence.

use std::sync::Arc;

use super::failure::Failure;
use super::pods::Stamp;
use crate::config::ExclusionSettings;
use crate::engine::exclusion::Evidence;
use crate::engine::nodes::NodeId;
use crate::model::{Text, Time};

/// The most namespaces that are remembered for a node. The one that is longest absent goes first.
const MOST_NAMESPACES: usize = 64;

/// Where a failure falls among a node's successes.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// Which `Outcomes` it belongs to. Those may be forgotten and begun again.
    edition: u64,
    own_successes: u64,
    all_successes: u64,
}

#[derive(Default)]
struct Outcomes {
    namespace: Text,
    edition: u64,
    successes: u64,
    count: u64,
    /// One bit for each of the last 32, set for a failure. The lowest is the latest.
    failed: u32,
    in_a_row: u32,
    /// Those within the window, oldest first.
    vouched: Vec<Arc<Failure>>,
}

#[derive(Default)]
struct History {
    /// What came to the node before this is not held against it.
    wiped: Stamp,
    successes: u64,
    editions: u64,
    namespaces: Vec<Outcomes>,
}

/// What one namespace has against a node.
pub struct Case<'a> {
    pub namespace: &'a Text,
    /// The vouched failures within the window.
    failures: Vec<&'a Failure>,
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
        let outcomes = history.of(namespace);
        outcomes.add(false);
        outcomes.keep_within(window);
    }

    /// The place of a failure that happens now.
    pub fn place(&mut self, node: NodeId, namespace: &Text) -> Place {
        let history = self.of(node);
        let all_successes = history.successes;
        let Outcomes { edition, successes, .. } = *history.of(namespace);
        Place { edition, own_successes: successes, all_successes }
    }

    /// Returns how many of the namespace's pods in a row have now failed there.
    pub fn add_failure(&mut self, failure: &Failure) -> u32 {
        let outcomes = self.of(failure.node).of(failure.namespace());
        outcomes.add(true);
        outcomes.in_a_row
    }

    /// Returns whether the failure is still within its window.
    pub fn add_vouched(&mut self, failure: &Arc<Failure>, window: u32) -> bool {
        let outcomes = self.of(failure.node).of(failure.namespace());
        let is_known = outcomes.vouched.iter().any(|it| Arc::ptr_eq(it, failure));
        if outcomes.edition != failure.place.edition || is_known {
            return false;
        }
        let order = |failure: &Failure| (failure.place.own_successes, failure.at);
        let at = outcomes.vouched.partition_point(|other| order(other) <= order(failure));
        outcomes.vouched.insert(at, failure.clone());
        outcomes.keep_within(window) <= at
    }

    pub fn cases(&self, node: NodeId, now: Time, settings: &ExclusionSettings) -> Vec<Case<'_>> {
        let Some(history) = self.0.get(node.index()) else { return Vec::new() };
        let counts = |it: &&Failure| now.since(it.at) <= settings.evidence_for;
        let cases = history.namespaces.iter().map(|outcomes| Case {
            namespace: &outcomes.namespace,
            failures: outcomes.vouched.iter().map(Arc::as_ref).filter(counts).collect(),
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
    fn of(&mut self, namespace: &Text) -> &mut Outcomes {
        match self.namespaces.iter().position(|outcomes| outcomes.namespace == *namespace) {
            Some(at) => self.namespaces[..=at].rotate_right(1),
            None => {
                self.namespaces.truncate(MOST_NAMESPACES - 1);
                self.namespaces.reserve_exact(1);
                self.editions += 1;
                let (namespace, edition) = (namespace.clone(), self.editions);
                self.namespaces.insert(0, Outcomes { namespace, edition, ..Outcomes::default() });
            }
        }
        &mut self.namespaces[0]
    }
}

impl Outcomes {
    fn add(&mut self, failed: bool) {
        self.count += 1;
        self.successes += u64::from(!failed);
        self.failed = self.failed << 1 | u32::from(failed);
        self.in_a_row = if failed { self.in_a_row.saturating_add(1) } else { 0 };
    }

    /// Drops the failures that the window has left behind, and returns how many those were.
    fn keep_within(&mut self, window: u32) -> usize {
        let newest_first = self.vouched.iter().rev().zip(0..);
        let within = newest_first.take_while(|(failure, later_failures)| {
            self.successes - failure.place.own_successes + later_failures < u64::from(window)
        });
        let dropped = self.vouched.len() - within.count();
        self.vouched.drain(..dropped);
        dropped
    }
}

impl Case<'_> {
    /// Step 3.
    pub fn is_proven(&self, settings: &ExclusionSettings) -> bool {
        suffice(&self.failures, settings)
    }

    /// Whether it has never seen the node work, and is one failure short of step 3. Fewer happen by
    /// chance, on one of the many nodes that a rogue namespace can accuse.
    pub fn is_unanswered(&self, settings: &ExclusionSettings) -> bool {
        let share = settings.failures.saturating_sub(1).max(2);
        self.outcomes.successes == 0 && self.since_last_success().count() >= share as usize
    }

    pub fn evidence(&self) -> impl Iterator<Item = Evidence> {
        self.failures.iter().map(|failure| failure.evidence())
    }

    fn since_last_success(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().copied().filter(|it| it.place.all_successes == self.successes)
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

/// The share of these namespaces' last 32 pods that failed on the node. One more pod of each kind is
/// assumed, so that a long run of failures ranks above a short one.
pub fn failure_percent<'a>(cases: impl IntoIterator<Item = &'a Case<'a>>) -> u8 {
    let (mut failed, mut all) = (1, 2);
    for Case { outcomes, .. } in cases {
        failed += u64::from(outcomes.failed.count_ones());
        all += outcomes.count.min(u32::BITS.into());
    }
    (100 * failed / all) as u8
}

fn suffice(failures: &[&Failure], settings: &ExclusionSettings) -> bool {
    let mut applications: Vec<_> = failures.iter().map(|failure| &failure.pod.app).collect();
    applications.sort_unstable();
    applications.dedup();
    failures.len() >= settings.failures as usize
        && applications.len() >= settings.applications as usize
}
