//! The decision cycle: whose turn it is, and one attempt at it.

use super::applications::{Lack, Wait};
use super::ids::{EntryId, QueueId};
use super::line::Need;
use super::preemption::{self, Decision, Victim};
use super::{Engine, parts};
use crate::model::Text;

/// Members tried in one call, so that events and questions never wait long.
const MEMBERS_PER_RUN: usize = 1000;

impl Engine {
    pub(super) fn decide(&mut self) {
        if !self.line.begin_pass() {
            return;
        }
        let (mut tried, mut wasted) = (0, 0);
        while let Some(id) = self.line.next(&self.quotas, &mut self.placement) {
            let had_failed = self.line.cause(id).is_some();
            let need = self.applications.need(id, parts!(self).scene());
            let members = need.request.members.len();
            wasted += if !self.attempt(id, &need) && had_failed { members } else { 0 };
            self.pass_on_signals();
            // One large entry must not use up every run.
            tried += members.clamp(1, MEMBERS_PER_RUN / 10);
            if tried >= MEMBERS_PER_RUN && self.line.has_decisions() {
                return;
            }
        }
        self.line.end_pass(wasted);
    }

    /// True if the entry starts.
    fn attempt(&mut self, id: EntryId, need: &Need) -> bool {
        let (applications, cx, request) =
            (&mut self.applications, &mut parts!(self), &need.request);
        if cx.line[id].preemption().is_some_and(|preemption| preemption.is_complete()) {
            applications.note_preempted(request);
        }

        // 1. Can it run at all under this configuration?
        let objection = applications.objection(id, request, cx.scene());
        if let Some(why) = objection.or_else(|| applications.pause_for(id, need, cx.scene())) {
            applications.reject(id, why, cx);
            return false;
        }

        // 2. Will its namespace take the members that are yet to come?
        if let Some(Wait::NamespaceQuota { .. }) =
            applications.resource_quota_wait(id, request, cx.scene())
        {
            cx.line.wait_for_resource_quota(id, need, cx.quotas, cx.placement);
            applications.keep_waiting(id, None, cx);
            return false;
        }

        // 3. Is there quota, and is it its turn?
        let quota = cx.line.secure_quota(id, need, cx.quotas, cx.placement);

        // 4. Is there a node for every member: its own slot's, or one that is not held against it?
        let room = quota.map(|grant| {
            cx.line.release_kept_room(id, cx.placement);
            let in_slot = applications.seat_in_slot(id, request, cx).map(|seat| Ok(vec![seat]));
            (
                grant,
                in_slot.unwrap_or_else(|| cx.line.find_room(id, request, cx.quotas, cx.placement)),
            )
        });

        // 5. It starts whole, or it waits and is told why.
        let granted =
            || room.as_ref().ok().map(|(_, seats)| seats.iter().flatten().next().copied());
        if applications.settle_vacancy(id, granted(), cx) {
            return false;
        }
        match room {
            Ok((_, Ok(seats))) => {
                applications.admit(id, request, seats, cx);
                return true;
            }
            Ok(_) if applications.await_others(id, None, cx) => return false,
            Err(ref it) if applications.await_others(id, Some(it.account), cx) => return false,
            _ if applications.undo_for_member(id, cx) => return false,
            Ok((grant, Err(shortfall))) => {
                let misleading =
                    &cx.line.wait_for_nodes(id, need, (grant, &shortfall), cx.quotas, cx.placement);
                applications.keep_waiting(
                    id,
                    Some(Lack { request, shortfall: &shortfall, misleading }),
                    cx,
                );
            }
            Err(shortage) => {
                if let Some(seats) =
                    cx.line.start_on_loan(id, need, &shortage, cx.quotas, cx.placement)
                {
                    applications.admit(id, request, seats, cx);
                    return true;
                }
                cx.line.wait_for_quota(id, need, shortage, cx.quotas, cx.placement);
                applications.keep_waiting(id, None, cx);
            }
        }

        // 6. May it take the place of something else?
        self.make_way(id, need);
        false
    }

    fn make_way(&mut self, id: EntryId, need: &Need) {
        let layers = super::layers!(self);
        if let Some((other, slot)) =
            preemption::slot_to_take(id, &need.request, layers, &mut self.placement)
        {
            return self.applications.take_slot(id, other, slot, &mut parts!(self));
        }
        let older = preemption::older_replacements(id, layers);
        match preemption::consider(
            id,
            need,
            layers,
            &mut self.placement,
            &mut self.preemption_cache,
        ) {
            Decision::No => {}
            Decision::LookAgainAt(at) => self.line.search_at(id, at),
            Decision::Evict(plan) => {
                self.line.search_at(id, self.effects.now() + preemption::LOOK_AGAIN_AFTER);
                let (app, awaited) = (self.line[id].app, plan.eviction.victims.len());
                self.line.begin_preemption(
                    id,
                    need,
                    plan.eviction,
                    &mut self.quotas,
                    &mut self.placement,
                );
                self.applications.note_preempting(id, awaited, &mut parts!(self));
                let queue = self.quotas.queue_path(app).cloned().unwrap_or_default();
                for victim in plan.victims {
                    let [by, of] =
                        [app, victim.app].map(|it| self.applications.party(it, &self.quotas));
                    // Within a queue, priority alone decides, and that cannot go both ways.
                    if victim.ends_work() && self.quotas.queue_path(victim.app) != Some(&queue) {
                        self.applications.protections_mut().note_preemption(
                            by,
                            of,
                            self.effects.now(),
                        );
                    }
                    let message = match self.quotas.queue_path(victim.app) == Some(&queue) {
                        true => format!("preempted for work of higher priority in queue {queue}"),
                        false => {
                            format!("preempted so that queue {queue} gets its guaranteed share")
                        }
                    };
                    self.evict(&victim, &message.into());
                }
            }
        }
        // A victim's entries have gone with it.
        for entry in older.into_iter().filter(|entry| self.applications.is_in_line(*entry)) {
            self.line.make_due(entry);
        }
    }

    pub(super) fn preempt_down_to_max(&mut self, queue: QueueId) {
        let spec = &self.quotas.tree()[queue].spec;
        let message =
            format!("preempted because queue {} is above its max of {}", spec.path, spec.max)
                .into();
        for victim in
            preemption::victims_over_max(queue, super::layers!(self), self.placement.nodes())
        {
            self.evict(&victim, &message);
        }
    }

    fn evict(&mut self, victim: &Victim, message: &Text) {
        let sitters: Vec<_> = victim.seats.iter().map(|(sitter, _)| *sitter).collect();
        self.applications.evict(
            victim.app,
            &sitters,
            victim.is_whole(),
            message,
            &mut parts!(self),
        );
    }
}
