//! Reclaiming a queue's guarantee from queues that are above theirs.
//!
//! An ask preempts only if its queues stay within their guarantees, and only from queues that are
//! above theirs. No queue can be both, so preemption cannot go round in a circle.

mod over_max;
mod protections;
mod reclaim;
mod search;
mod victims;

use std::time::Duration;

pub use protections::Protections;
pub use reclaim::{Reclaim, VICTIMS_GO_WITHIN};

use super::Engine;
use super::ids::{AskId, QueueId};
use super::queues::Scarce;
use super::timers::Timer;
use super::waiting::{Cause, Member};
use crate::config::PreemptionPolicy;
use crate::model::Resources;

/// How often an ask that found too few victims looks again.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// A search is costly, so only this many asks at the front of a lane make one.
const SEARCHING_PER_LANE: usize = 8;

impl Engine {
    /// For an ask that has just failed.
    pub(super) fn consider_preemption(
        &mut self,
        id: AskId,
        members: &[Member],
        demand: &Resources,
    ) {
        let ask = &self.line.asks[id];
        let (Some(leaf), Some(lane)) = (self.queue_of(id), ask.lane) else { return };
        let is_guaranteed =
            self.tree.path(leaf).any(|queue| !self.tree.queues[queue].guaranteed.is_zero());
        if !self.config.queues.preemption
            || !is_guaranteed
            || self.timers.is_pending(Timer::Preempt(id))
        {
            return;
        }
        let mut pods = members.iter().filter_map(|member| member.pod).peekable();
        let may_preempt =
            pods.peek().is_some() && pods.all(|pod| self.pods[pod].membership().may_preempt);
        let at_front =
            self.line.lanes[lane].asks.iter().take(SEARCHING_PER_LANE).any(|key| key.ask == id);
        let curable = match self.line.cause(id) {
            Some(Cause::Quota { account, scarce, .. }) => {
                *scarce != Scarce::Applications && self.ledger[*account].holder.is_none()
            }
            Some(Cause::Room { .. } | Cause::Surroundings) => true,
            _ => false,
        };
        if !(may_preempt && at_front && curable) {
            return;
        }
        let due = ask.since + self.tree.queues[leaf].spec.preemption_delay;
        if self.now() < due {
            return self.timers.set(Timer::Preempt(id), due);
        }
        let scope = self.preemption_scope(leaf, demand);
        if scope.is_empty() {
            return;
        }
        self.timers.set(Timer::Preempt(id), self.now() + LOOK_AGAIN_AFTER);
        // A gang that is going whole frees more than it was taken for, which may be enough.
        if demand.fits_in(&self.protections.surplus) {
            return;
        }
        if let Some(plan) = self.search_for_victims(id, members, demand, scope) {
            self.reclaim(id, members, demand, plan);
        }
    }

    /// The ancestors in whose other branches a leaf may look for victims: above a guarantee that
    /// the demand is within, and up to a fence, a full max or a guarantee that it would pass.
    fn preemption_scope(&self, leaf: QueueId, demand: &Resources) -> Vec<QueueId> {
        let mut scope = Vec::new();
        let mut is_owed = false;
        for id in self.tree.path(leaf) {
            if is_owed {
                scope.push(id);
            }
            let queue = &self.tree.queues[id];
            let mut after = self.ledger[queue.account].settled();
            after += demand;
            if queue.spec.preemption == PreemptionPolicy::Fence
                || queue.spec.max.exceeded_by(&after).is_some()
                || after.dominant_share(&queue.guaranteed) > 1.0
            {
                break;
            }
            is_owed |= demand.dominant_share(&queue.guaranteed) > 0.0;
        }
        scope
    }
}
