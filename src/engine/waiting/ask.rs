//! The unit of scheduling: a lone pod, an absent member, or a whole gang.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use super::Wait;
use super::aside::Progress;
use super::quota::Funding;
use super::report::Told;
use crate::config::Order;
use crate::engine::Engine;
use crate::engine::gang::Role;
use crate::engine::ids::{AccountId, AppId, AskId, LaneId, PodId, SlotId};
use crate::engine::pods::Stage;
use crate::engine::preemption::Reclaim;
use crate::engine::queues::AskKey;
use crate::engine::timers::Timer;
use crate::model::{Occupant, Resources, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Pod(PodId),
    /// A slot of this group of an admitted gang, to replace one that is lost or of the wrong size.
    Absent(usize),
    Gang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ready {
    No,
    /// Before any queue is served.
    First,
    InLeaf,
}

#[derive(Debug)]
pub struct Ask {
    pub app: AppId,
    pub want: Want,
    /// A slot whose quota and room it may use.
    pub credit: Option<SlotId>,
    /// It is owed to a gang that was admitted before, so it goes first.
    pub urgent: bool,
    pub key: AskKey,
    pub since: Time,
    pub ready: Ready,
    /// A large ask is costly to attempt, so after a failure it is left alone until then.
    pub not_before: Time,
    /// It had the turn at a limit when the queues were rebuilt, and goes first to take it again.
    pub had_turn: bool,
    /// It stays in its lane while it is ready, until an attempt moves it.
    pub lane: Option<LaneId>,
    pub funding: Option<Box<Funding>>,
    pub claim: Option<AccountId>,
    /// It has waited too long for new nodes: it holds no room, and anyone may take its quota.
    pub aside: bool,
    pub progress: Progress,
    /// Why it is not to be attempted for now.
    pub resting: Option<Box<Wait>>,
    /// Why it cannot run under this configuration.
    pub rejected: Option<Box<Wait>>,
    pub reclaim: Option<Box<Reclaim>>,
    pub told: Option<Box<Told>>,
    /// The unbound placeholders that show it to autoscalers.
    pub beacons: Vec<SlotId>,
}

/// One of the things that an ask needs a node for.
#[derive(Clone, Debug)]
pub struct Member {
    pub occupant: Arc<Occupant>,
    /// `None` for a member that is yet to come.
    pub pod: Option<PodId>,
    pub group: Option<usize>,
}

impl Member {
    /// The stretches of members that have one shape.
    pub fn runs(members: &[Self]) -> impl Iterator<Item = &[Self]> {
        members.chunk_by(|a, b| a.occupant.shape == b.occupant.shape)
    }
}

pub type Members = SmallVec<[Member; 1]>;

impl Engine {
    pub(crate) fn new_ask(
        &mut self,
        app: AppId,
        want: Want,
        credit: Option<SlotId>,
        urgent: bool,
    ) -> AskId {
        let id = self.line.asks.next_id();
        let (priority, since) = match want {
            Want::Pod(pod) => {
                self.pods[pod].stage = Stage::Asking(id);
                (self.pods[pod].membership().priority, self.pods[pod].pod.created)
            }
            Want::Absent(_) => (self.gang(app).priority, self.now()),
            Want::Gang => (self.gang(app).priority, self.apps[app].turn.0),
        };
        self.line.arrivals += 1;
        let key = AskKey {
            sorted_priority: Reverse(priority),
            share: 0,
            turn: self.apps[app].turn,
            absent: matches!(want, Want::Absent(_)),
            arrival: self.line.arrivals,
            priority,
            ask: id,
        };
        self.line.asks.insert(Ask {
            app,
            want,
            credit,
            urgent,
            key,
            since: since.min(self.now()),
            ready: Ready::No,
            not_before: Time::default(),
            had_turn: false,
            lane: None,
            funding: None,
            claim: None,
            aside: false,
            progress: Progress::default(),
            resting: None,
            rejected: None,
            reclaim: None,
            told: None,
            beacons: Vec::new(),
        });
        self.line.asks[id].key = self.key_for(id, self.apps[app].asks.len());
        self.apps[app].asks.insert(id);
        if let Some(slot) = credit {
            self.set_role(slot, Role::Credit(id));
        }
        if let Want::Absent(group) = want {
            self.gang_mut(app).groups[group].wanted.insert(id);
        }
        self.make_ready(id);
        id
    }

    /// Removes an ask with all that it holds, and returns its credit to the caller.
    pub(crate) fn remove_ask(&mut self, id: AskId) -> Option<SlotId> {
        self.give_up_standing(id);
        self.show_beacons(id, &[]);
        self.leave_line(id);
        self.unready(id);
        if self.line.asks[id].told.is_some() {
            for timer in [Timer::Retry, Timer::Rest, Timer::StepAside, Timer::Preempt] {
                self.timers.cancel(timer(id));
            }
        }
        let ask = self.line.asks.remove(id);
        self.apps[ask.app].asks.remove(&id);
        if let Want::Absent(group) = ask.want {
            self.gang_mut(ask.app).groups[group].wanted.remove(&id);
        }
        ask.credit
    }

    /// Removes an ask that is no longer wanted. Its credit goes back to its group.
    pub(crate) fn cancel_ask(&mut self, id: AskId) {
        let app = self.line.asks[id].app;
        if let Some(slot) = self.remove_ask(id) {
            self.set_role(slot, Role::Unused);
            self.expire_slots_later(app);
        }
    }

    /// Gives up its quota, its turn at a limit and its room.
    pub(crate) fn give_up_standing(&mut self, id: AskId) {
        self.give_up_quota(id);
        self.drop_hold(id);
    }

    pub(crate) fn give_up_quota(&mut self, id: AskId) {
        self.end_reclaim(id);
        self.unfund(id);
        self.drop_claim(id);
    }

    /// Sets an ask aside for a time, whatever happens meanwhile.
    pub(crate) fn rest(&mut self, id: AskId, pause: Duration, why: Wait) {
        self.line.asks[id].resting = Some(why.into());
        self.leave_line(id);
        self.unready(id);
        self.timers.set(Timer::Rest(id), self.now() + pause);
        self.report(id);
    }

    pub(crate) fn stop_resting(&mut self, id: AskId) {
        self.timers.cancel(Timer::Rest(id));
        let ask = &mut self.line.asks[id];
        (ask.resting, ask.not_before) = (None, Time::default());
        self.make_ready(id);
    }

    pub(crate) fn members(&self, id: AskId) -> Members {
        let ask = &self.line.asks[id];
        match ask.want {
            Want::Pod(pod) => smallvec![self.member(pod)],
            Want::Absent(group) => smallvec![self.absent_member(ask.app, group)],
            Want::Gang => self.gang_members(ask.app).into(),
        }
    }

    pub(crate) fn member(&self, pod: PodId) -> Member {
        let entry = &self.pods[pod];
        Member { occupant: entry.pod.occupant.clone(), pod: Some(pod), group: entry.group }
    }

    pub(crate) fn absent_member(&self, app: AppId, group: usize) -> Member {
        let occupant = self.gang(app).groups[group].template.clone();
        Member { occupant, pod: None, group: Some(group) }
    }

    /// The quota that an ask needs beyond its credit.
    pub(crate) fn demand(&self, id: AskId, members: &[Member]) -> Resources {
        let total = total_requests(members);
        match self.line.asks[id].credit {
            Some(slot) => total.beyond(&self.slots[slot].charged),
            None => total,
        }
    }

    /// Files an application's asks again, after its share or its queue's order has changed.
    pub(crate) fn rerank(&mut self, app: AppId) {
        let mut asks: Vec<_> = self.apps[app].asks.iter().copied().collect();
        asks.sort_by_key(|ask| self.line.asks[*ask].key.arrival);
        for (earlier, ask) in asks.into_iter().enumerate() {
            let key = self.key_for(ask, earlier);
            self.change_key(ask, key);
        }
    }

    /// In a fair leaf, an ask ranks by the share that its application has once the `earlier` asks
    /// are served. So serving one leaves the keys of the others right.
    fn key_for(&self, id: AskId, earlier: usize) -> AskKey {
        let ask = &self.line.asks[id];
        let app = &self.apps[ask.app];
        let Some(spec) = app.queue().map(|queue| &self.tree.queues[queue].spec) else {
            return ask.key;
        };
        let mut share = 0.0;
        if spec.order == Order::Fair {
            let mut used = app.used.clone();
            if let Want::Pod(pod) = ask.want {
                used += &self.pods[pod].pod.occupant.shape.requests.times(earlier);
            }
            share = used.dominant_share(self.framework.nodes().capacity());
        }
        let priority = if spec.sort_by_priority { ask.key.priority } else { 0 };
        AskKey { sorted_priority: Reverse(priority), share: share.to_bits(), ..ask.key }
    }
}

pub fn total_requests(members: &[Member]) -> Resources {
    let mut total = Resources::default();
    members.iter().for_each(|member| total += &member.occupant.shape.requests);
    total
}
