//! Carrying out a preemption.

use std::time::Duration;

use super::pods::{Ending, PodState};
use super::story::Story;
use super::{App, Applications, Context, Outcome, Party, Timer, Wait};
use crate::engine::ids::{AccountId, AppId, EntryId, PodId, SlotId};
use crate::engine::line::Eviction;
use crate::engine::nodes::Sitter;
use crate::engine::placement::Request;
use crate::engine::protocol::Action;
use crate::engine::quota::Quotas;
use crate::model::{Resources, Text, Uid};

/// After this, victims that have not gone are given up on.
pub const VICTIMS_GO_WITHIN: Duration = Duration::from_mins(10);
/// How long a pod is left alone after the API server has refused its preemption.
const SPARED_FOR: Duration = Duration::from_mins(1);
/// How long an entry waits for a slot that it has taken to go.
const MAKE_WAY_WITHIN: Duration = Duration::from_secs(10);

impl Applications {
    pub fn party(&self, id: AppId, quotas: &Quotas) -> Party {
        let App { key, stated, .. } = &self.apps[id];
        let job = if stated.job.is_empty() { key.id.clone() } else { stated.job.clone() };
        Party { queue: quotas.queue_path(id).cloned(), namespace: key.namespace.clone(), job }
    }

    /// For an entry that has just begun to wait for this many victims.
    pub fn note_preempting(&mut self, id: EntryId, victims: usize, cx: &mut Context) {
        if victims > 0 {
            self.waiters[id].why = Some(Wait::Preempting { victims }.into());
            self.keep_waiting(id, None, cx);
        }
    }

    /// The entry has had all that its victims freed. Whatever stops it now is no cause to end more.
    pub fn note_preempted(&mut self, request: &Request) {
        request.pods().for_each(|pod| self.pods[pod].has_preempted = true);
    }

    /// For an entry that has failed at this limit, or else for nodes. If work has been ended for it,
    /// it keeps what it has while other pods are still leaving there. True if it does.
    pub fn await_others(&self, id: EntryId, limit: Option<AccountId>, cx: &mut Context) -> bool {
        let Some(preemption) = cx.line[id].preemption().filter(|it| it.is_complete()) else {
            return false;
        };
        let nodes = cx.placement.nodes();
        let sitters: Vec<_> = match limit {
            Some(account) => {
                let books = &cx.quotas[account];
                let will_fit = books.max.exceeded_by(&books.settled()).is_none();
                let apps = self
                    .apps
                    .iter()
                    .filter(|(app, _)| will_fit && cx.quotas[*app].accounts.contains(&account));
                apps.flat_map(|(app, _)| self.sitters_of(app)).collect()
            }
            None => {
                let planned = preemption.nodes().filter(|node| nodes.all().contains(*node));
                planned.flat_map(|node| nodes.seats_on(node)).map(|seat| seat.sitter).collect()
            }
        };
        let is_leaving = |sitter: &Sitter| match *sitter {
            Sitter::Pod(pod) => self.pods[pod].is_leaving,
            Sitter::Slot(slot) => {
                self.slots[slot].is_leaving() && !self.slots[slot].charged.is_zero()
            }
            Sitter::Foreign | Sitter::Tentative => false,
        };
        cx.line.await_others(id, sitters.into_iter().filter(is_leaving).collect(), cx.placement)
    }

    /// Under a new configuration, what made a preemption fail may be gone.
    pub fn forgive_preemptions(&mut self) {
        let marked: Vec<_> =
            self.pods.iter().filter(|(_, it)| it.has_preempted).map(|(id, _)| id).collect();
        marked.into_iter().for_each(|pod| self.pods[pod].has_preempted = false);
    }

    /// Evicts pods and slots of one application. With `is_whole` the application ends, and goes
    /// back in line in its old place if its pods are made again.
    pub fn evict(
        &mut self,
        app: AppId,
        sitters: &[Sitter],
        is_whole: bool,
        message: &Text,
        cx: &mut Context,
    ) {
        for sitter in sitters {
            match *sitter {
                Sitter::Slot(slot) if self.slots.get(slot).is_some_and(|it| !it.is_leaving()) => {
                    self.retire(slot, None, cx)
                }
                Sitter::Pod(pod) => self.evict_pod(app, pod, message, cx),
                _ => {}
            }
        }
        if is_whole {
            self.apps[app].end_as(Outcome::Preempted, message.clone());
            self.apps.remember_as_victim(app, cx.now());
            self.dissolve(app, cx);
        }
    }

    /// Gives an entry of an older gang the slot that `other` was offered.
    pub fn take_slot(&mut self, id: EntryId, other: EntryId, slot: SlotId, cx: &mut Context) {
        self.waiters[other].slot = None;
        cx.line.revoke(other, cx.quotas, cx.placement);
        let node = self.node_of_slot(slot, cx.placement);
        let eviction = Eviction {
            victims: vec![(Sitter::Slot(slot), true)],
            room: node.map(|node| (node, self.slots[slot].size.clone())).into_iter().collect(),
            ends_work: false,
            patience: MAKE_WAY_WITHIN,
        };
        cx.line.await_victims(id, eviction, Resources::default(), cx.placement);
        self.waiters[id].why = Some(Wait::Growing.into());
        self.report(id, cx);
        self.retire(slot, None, cx);
    }

    pub(super) fn evict_all(&mut self, app: AppId, message: &Text, cx: &mut Context) {
        for pod in self.apps[app].pods.clone() {
            if self.pods[pod].state() == PodState::Bound {
                self.evict_pod(app, pod, message, cx);
            }
        }
    }

    /// The pod stays, and whoever waited for it looks for other victims.
    pub(super) fn preemption_refused(&mut self, uid: &Uid, cx: &mut Context) {
        if let Some(pod) =
            self.pods.find(uid).filter(|it| self.pods[*it].ending == Some(Ending::Preempted))
            && let Some(app) = self.pods[pod].app
        {
            self.apps[app].story.iter_mut().for_each(Story::take_back_preemption);
            self.pods[pod].ending = Some(Ending::Spared);
            self.timers.set(Timer::Ending(pod), cx.now() + SPARED_FOR);
            self.count_leaving(pod, cx);
            cx.line.departed(Sitter::Pod(pod), None, cx.placement);
        }
    }

    pub(super) fn ending_lapsed(&mut self, pod: PodId, cx: &mut Context) {
        let entry = &mut self.pods[pod];
        // Nothing else would end what is left of a gang that was to go whole.
        if let Some(app) = entry.app
            && let Some(message) = why_it_must_go(&self.apps[app])
            && entry.ending == Some(Ending::Spared)
            && !entry.is_leaving
        {
            return self.evict_pod(app, pod, &message.into(), cx);
        }
        entry.ending = entry.is_leaving.then_some(Ending::Overdue);
        self.count_leaving(pod, cx);
        cx.line.departed(Sitter::Pod(pod), None, cx.placement);
    }

    /// A pod that is going anyway is only waited for.
    fn evict_pod(&mut self, app: AppId, id: PodId, message: &Text, cx: &mut Context) {
        let entry = &mut self.pods[id];
        if entry.is_leaving {
            return;
        }
        let known = &mut self.apps[app];
        if let (Some(story), None | Some(Ending::Spared)) = (&mut known.story, entry.ending) {
            story.count_preemption(message, cx.now());
        }
        entry.ending = Some(Ending::Preempted);
        self.protections.spend(&entry.pod);
        cx.effects.act(Action::Preempt {
            pod: entry.pod.reference(),
            message: message.clone(),
            queue: cx.quotas.queue_path(app).cloned().unwrap_or_default(),
            controller: entry.membership().controller.clone(),
            workload: entry.membership().described_by().cloned().map(Box::new),
        });
        self.timers.cancel(Timer::Ending(id));
        self.count_leaving(id, cx);
    }
}

fn why_it_must_go(app: &App) -> Option<&'static str> {
    let is_short = app.gang.iter().flat_map(|gang| &gang.groups).any(|group| group.is_short());
    match app.outcome {
        Outcome::TimedOut => Some("its gang has failed (gangSchedulingStyle=Hard)"),
        Outcome::Preempted if is_short => Some("the rest of its gang has been preempted"),
        _ => None,
    }
}
