//! One entry in line, and the states that it goes through.

use std::cmp::Reverse;
use std::time::Duration;

use super::agenda::Due;
use super::lists::KindId;
use super::outlook::{Outlook, Prospect};
use super::precedence::{Progress, Standing};
use super::preempting::Preemption;
use super::set_aside::SetAside;
use crate::engine::estimates::{Length, Reservation};
use crate::engine::ids::{AccountId, AppId, EntryId, ListId, QueueId};
use crate::engine::machine::State;
use crate::engine::placement::Request;
use crate::model::{Resources, Time};

/// Quota may be lost this often in quick succession. Then rests begin, and double up to a minute.
const FREE_REVOCATIONS: u8 = 4;
const QUICK_SUCCESSION: Duration = Duration::from_secs(1);
const FIRST_REST: Duration = Duration::from_millis(125);
const MOST_DOUBLINGS: u8 = 9;

/// Who came first: the creation time and resource version of an application's first pod.
pub type Age = (Time, u64);

#[derive(Debug)]
pub enum EntryState {
    /// It is due an attempt, and no earlier one says anything about it.
    New,
    /// It stays in its list while it is due, until an attempt moves it.
    Waiting { list: ListId, kind: KindId },
    /// It is backing off.
    Paused,
    /// It waits for victims to go, and then for its attempt on their room.
    Preempting(Box<Preemption>),
    /// It cannot run under this configuration.
    Rejected,
}

impl State for EntryState {
    fn leads_to(&self, next: &Self) -> bool {
        match (self, next) {
            (_, Self::New) => true,
            (Self::Paused | Self::Preempting(_), _) => false,
            (Self::Waiting { .. }, Self::Preempting(_)) => true,
            (_, Self::Preempting(_)) => false,
            (Self::New | Self::Waiting { .. } | Self::Rejected, _) => true,
        }
    }
}

/// What an entry has of its queue's quota while it waits.
#[derive(Debug, Default)]
pub(super) enum Allotment {
    #[default]
    Nothing,
    /// It is short at this account, and first in line there.
    Turn(AccountId),
    /// It has its quota and lacks nodes.
    SetAside(Box<SetAside>),
}

/// An entry's place within its leaf. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Zero where the queue does not sort by priority.
    pub(super) sorted_priority: Reverse<i32>,
    /// In a fair leaf, the bits of the share that its application would have by its turn.
    pub(super) share: u64,
    /// Zero, except while it is due as one of those that may pass the first in line.
    pub(super) passing: u64,
    pub age: Age,
    /// Pods that exist go before members that are yet to come.
    pub(super) is_absent: bool,
    pub arrival: u64,
    pub priority: i32,
    pub(super) entry: EntryId,
}

impl Key {
    /// Who came first, whatever the queue.
    pub fn seniority(&self) -> impl Ord + use<> {
        (self.age, self.is_absent, self.arrival)
    }
}

/// What an entry that was put at the front of its leaf counts as having.
#[derive(Clone, Copy, Debug)]
pub struct Promotion {
    pub priority: i32,
    pub age: Age,
}

/// What the line has to know of something that joins it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub app: AppId,
    pub age: Age,
    pub since: Time,
    pub priority: i32,
    pub promotion: Option<Promotion>,
    /// Zero outside a fair leaf.
    pub share: f64,
    pub is_absent: bool,
    pub is_replacement: bool,
}

/// What an entry needs, as of one attempt.
#[derive(Clone, Debug)]
pub struct Need {
    pub request: Request,
    /// The quota that it needs beyond a slot of its own.
    pub demand: Resources,
    /// Its application already counts towards `maxapplications`.
    pub is_open: bool,
    pub progress: Progress,
    pub length: Length,
    /// Since when its pods have shown `Unschedulable`, under an earlier leader too.
    pub unschedulable_since: Option<Time>,
    /// Its pods say so, perhaps in the words of an earlier leader.
    pub had_stepped_aside: bool,
    /// When an autoscaler last said that it was adding a node for one of its pods.
    pub scale_up: Option<Time>,
}

#[derive(Debug)]
pub struct Entry {
    pub app: AppId,
    pub leaf: Option<QueueId>,
    pub key: Key,
    /// These two are its own. Its key differs if it has been promoted.
    pub priority: i32,
    pub(super) age: Age,
    pub since: Time,
    /// It replaces something that an admitted gang had, so it goes before any queue.
    pub is_replacement: bool,
    /// It was a replacement for too long, so nothing is reserved for it any more.
    pub(super) has_lapsed: bool,
    /// Work was ended for it, so it goes first even if the room has been taken meanwhile.
    pub(super) has_preempted: bool,
    pub state: EntryState,
    pub(super) allotment: Allotment,
    /// These two are as of its last attempt.
    pub(super) progress: Progress,
    pub length: Length,
    /// Set once it has lacked nodes.
    pub(super) outlook: Option<Box<Outlook>>,
    /// Set once it has had a turn or a hold.
    pub reservation: Option<Box<Reservation>>,
    pub(super) due: Due,
    /// It is left alone until then: a large entry is costly to attempt, and see `count_revocation`.
    pub(super) not_before: Time,
    /// How often it has lost its quota in quick succession, and when it last did.
    revocations: (u8, Time),
    /// Only an entry that has waited has timers.
    pub(super) has_waited: bool,
}

impl Entry {
    /// Precedence across several limits can run in a circle. An entry that keeps losing its quota
    /// rests ever longer, so that the others come to a decision.
    pub(super) fn count_revocation(&mut self, now: Time) {
        let rest = |count: u8| match count.checked_sub(FREE_REVOCATIONS) {
            Some(doublings) => FIRST_REST * (1 << doublings.min(MOST_DOUBLINGS)),
            None => Duration::ZERO,
        };
        let (count, last) = self.revocations;
        let is_quick = now.since(last) <= rest(count) + QUICK_SUCCESSION;
        let count = if is_quick { count.saturating_add(1) } else { 0 };
        self.revocations = (count, now);
        self.not_before = self.not_before.max(now + rest(count));
    }

    pub(super) fn new(id: EntryId, number: u64, arrival: &Arrival, now: Time) -> Self {
        let Arrival { app, age, since, priority, is_absent, is_replacement, .. } = *arrival;
        let sorted_priority = Reverse(priority);
        let (share, passing) = (0, 0);
        let key = Key {
            sorted_priority,
            share,
            passing,
            age,
            is_absent,
            arrival: number,
            priority,
            entry: id,
        };
        Self {
            app,
            leaf: None,
            key,
            priority,
            age,
            since: since.min(now),
            is_replacement,
            has_lapsed: false,
            has_preempted: false,
            state: EntryState::New,
            allotment: Allotment::Nothing,
            progress: Progress::None,
            length: Length::default(),
            outlook: None,
            reservation: None,
            due: Due::No,
            not_before: Time::default(),
            revocations: Default::default(),
            has_waited: false,
        }
    }

    pub fn set_aside(&self) -> Option<&Resources> {
        match &self.allotment {
            Allotment::SetAside(set_aside) => Some(&set_aside.amount),
            _ => None,
        }
    }

    pub fn prospect(&self) -> Prospect {
        self.outlook.as_ref().map_or(Prospect::CanStart, |outlook| outlook.prospect())
    }

    pub fn has_stepped_aside(&self) -> bool {
        self.prospect() == Prospect::SteppedAside
    }

    /// Whether it may have a turn or a hold, and keep its quota from others.
    pub(super) fn may_reserve(&self) -> bool {
        !self.has_lapsed && !self.has_stepped_aside()
    }

    pub fn is_rejected(&self) -> bool {
        matches!(self.state, EntryState::Rejected)
    }

    pub fn is_backing_off(&self) -> bool {
        matches!(self.state, EntryState::Paused)
    }

    /// Whether it is not to be attempted for now.
    pub fn is_paused(&self) -> bool {
        self.is_backing_off() || self.preemption().is_some_and(Preemption::is_waiting)
    }

    pub(super) fn list(&self) -> Option<ListId> {
        match self.state {
            EntryState::Waiting { list, .. } => Some(list),
            _ => None,
        }
    }

    pub fn preemption(&self) -> Option<&Preemption> {
        match &self.state {
            EntryState::Preempting(preemption) => Some(preemption),
            _ => None,
        }
    }

    pub(super) fn standing(&self) -> Standing {
        match () {
            _ if self.preemption().is_some() => Standing::Preempting,
            _ if self.has_stepped_aside() => Standing::SteppedAside,
            _ if self.has_lapsed => Standing::Lapsed,
            _ if self.is_replacement || self.has_preempted => Standing::Replacement,
            _ => Standing::Ordinary,
        }
    }

    /// Where it is filed in a list. Replacements go before any queue, so they are filed in none.
    pub(super) fn filed_under(&self) -> Option<QueueId> {
        self.leaf.filter(|_| !self.is_replacement)
    }
}
