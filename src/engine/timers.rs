//! Deadlines, at most one for each purpose and object.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::gang::GangTimer;
use super::ids::{AppId, AskId, LaneId, PodId, QueueId, SlotId};
use super::nodes::NodeId;
use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    Gang(AppId, GangTimer),
    /// File an application's asks again under its present share.
    Rerank(AppId),
    /// Attempt an ask again, to bring its message up to date.
    Retry(AskId),
    /// The end of a back-off, or of the wait for victims.
    Rest(AskId),
    StepAside(AskId),
    Preempt(AskId),
    /// Attempt everything behind a lane's head.
    Sweep(LaneId),
    Slot(SlotId),
    Rebind(PodId),
    /// A pod that was to go has not, or one that was spared may be preempted again.
    Doom(PodId),
    Fence(NodeId),
    OverMax(QueueId),
}

/// Ids are reused, so whoever removes an object cancels its timers.
#[derive(Debug, Default)]
pub struct Timers {
    by_time: BTreeSet<(Time, Timer)>,
    by_timer: HashMap<Timer, Time>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Time) {
        if let Some(old) = self.by_timer.insert(timer, at) {
            self.by_time.remove(&(old, timer));
        }
        self.by_time.insert((at, timer));
    }

    pub fn set_unless_pending(&mut self, timer: Timer, at: Time) {
        if !self.is_pending(timer) {
            self.set(timer, at);
        }
    }

    pub fn bring_forward(&mut self, timer: Timer, at: Time) {
        self.set(timer, self.by_timer.get(&timer).map_or(at, |pending| at.min(*pending)));
    }

    pub fn is_pending(&self, timer: Timer) -> bool {
        self.by_timer.contains_key(&timer)
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(at) = self.by_timer.remove(&timer) {
            self.by_time.remove(&(at, timer));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let (_, timer) = *self.by_time.first().filter(|(at, _)| *at <= now)?;
        self.cancel(timer);
        Some(timer)
    }
}
