//! What is tried once the first greedy pass has failed.

use super::kinds::{self, Kind, MOST_SELECTORS};
use super::{Plan, Run, Shortfall};
use crate::engine::framework::{Candidate, Framework};
use crate::engine::nodes::{NodeSet, SeatId};
use crate::model::keys::HOSTNAME;

const MOST_DOMAINS: usize = 8;
const MOST_REORDERINGS: usize = 3;

struct Retry<'a> {
    framework: &'a mut Framework,
    members: &'a [Candidate<'a>],
    best: Shortfall,
}

impl Framework {
    pub(super) fn retry(
        &mut self,
        members: &[Candidate],
        order: &[usize],
        first: Shortfall,
    ) -> Plan {
        let mut retry = Retry { framework: self, members, best: first };
        retry.run(kinds::of(members, order)).ok_or(retry.best)
    }
}

impl Retry<'_> {
    fn run(&mut self, mut kinds: Vec<Kind>) -> Option<Vec<SeatId>> {
        let all: Vec<_> = kinds.iter().collect();
        if is_final(&kinds, &self.best) || !self.framework.may_have_room(&all, None) {
            return None;
        }
        self.best.is_close = true;
        let mut stuck = self.best.stuck;
        if let Some(seats) = self.in_other_domains(&kinds) {
            return Some(seats);
        }
        // Whoever was left without a node gets the first pick.
        for _ in 0..MOST_REORDERINGS {
            let position = kinds.iter().position(|kind| kind.members.contains(&stuck));
            let Some(position @ 1..) = position else { break };
            kinds[..=position].rotate_right(1);
            match self.pass(kinds.iter().map(|kind| Run::of(&kind.members))) {
                Ok(seats) => return Some(seats),
                Err(shortfall) if is_final(&kinds, &shortfall) => return None,
                Err(shortfall) => stuck = shortfall.stuck,
            }
        }
        let packed = kinds.iter().map(|kind| Run { packed: true, ..Run::of(&kind.members) });
        let seats = if kinds.len() > 1 { self.pass(packed).ok() } else { None };
        let seats = seats.or_else(|| self.framework.pack_in_mixes(self.members, &kinds));
        seats.or_else(|| self.framework.search(self.members, &kinds))
    }

    /// The first member that pod affinity concerns settles where the others must go, so each
    /// domain with enough room gets its turn.
    fn in_other_domains(&mut self, kinds: &[Kind]) -> Option<Vec<SeatId>> {
        let mut terms: Vec<_> =
            kinds.iter().flat_map(|kind| &kind.shape().pod_affinity.required).collect();
        terms.dedup();
        // Of a host and its zone, the host settles both.
        let key = &terms.iter().max_by_key(|term| term.topology_key == HOSTNAME)?.topology_key;
        terms.retain(|term| term.topology_key == *key);
        terms.truncate(MOST_SELECTORS);
        let is_tied = |kind: &&Kind| {
            let mut selectors = terms.iter().filter_map(|term| term.label_selector.as_ref());
            kind.shape().pod_affinity.required.iter().any(|term| term.topology_key == *key)
                || selectors.any(|selector| selector.matches(&kind.sample.occupant.labels))
        };
        let (tied, free): (Vec<_>, Vec<_>) = kinds.iter().partition(is_tied);
        for value in self.framework.roomy_domains(key, &tied).iter().take(MOST_DOMAINS) {
            let mut domain = NodeSet::default();
            self.framework.nodes.labels().with_label(key, value)?.add_to(&mut domain);
            let inside =
                tied.iter().map(|kind| Run { within: Some(&domain), ..Run::of(&kind.members) });
            let runs = inside.chain(free.iter().map(|kind| Run::of(&kind.members)));
            if self.framework.may_have_room(&tied, Some(&domain))
                && let Ok(seats) = self.pass(runs)
            {
                return Some(seats);
            }
        }
        None
    }

    fn pass<'r>(&mut self, runs: impl Iterator<Item = Run<'r>>) -> Plan {
        let plan = self.framework.pass(self.members, runs.collect());
        plan.inspect_err(|shortfall| {
            if shortfall.placed.len() > self.best.placed.len() {
                self.best = Shortfall { is_close: true, ..shortfall.clone() };
            }
        })
    }
}

/// Whether a pass shows that nothing would do better: the kind that had the first pick fell
/// short, and no other can help it.
fn is_final(kinds: &[Kind], shortfall: &Shortfall) -> bool {
    let first = &kinds[0];
    let lacks_node =
        |member: Option<&usize>| shortfall.placed.iter().all(|(placed, _)| Some(placed) != member);
    !first.is_helped
        && (lacks_node(first.members.first())
            || first.is_simple() && lacks_node(first.members.last()))
}
