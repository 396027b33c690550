//! The line layer: what waits, in what order, and what is reserved for it.
//!
//! An *entry* is a lone pod, a whole gang, or a slot to replace another. One that fails an attempt
//! joins the *wait list* of its cause. The first in line at a limit has the *turn* there, and the
//! first on a set of nodes has a *hold* on them. [`precedence`] says who may get past either.

mod agenda;
mod entry;
mod holds;
mod lists;
mod loans;
mod order;
mod outlook;
mod precedence;
mod preempting;
mod room;
mod set_aside;
mod sweep;
#[cfg(test)]
mod tests;
mod turns;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

pub use entry::{Age, Arrival, Entry, EntryState, Key, Need, Promotion};
pub use lists::{Cause, Trigger};
pub use outlook::Prospect;
pub use precedence::Progress;
pub use preempting::Eviction;
pub use room::NodeShortage;

use super::audit::{Discrepancy, agree};
use super::ids::{AppId, EntryId, ListId, QueueId, SideTable, Table};
use super::machine::State;
use super::nodes::{SeatId, Sitter};
use super::placement::{Opening, Placement};
use super::quota::Quotas;
use super::timers::Timers;
use crate::model::{Resources, Time};
use agenda::Agenda;
use holds::Holds;
use lists::Lists;
use set_aside::SetAsides;
use turns::Turns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Timer {
    /// Attempt an entry again.
    Retry(EntryId),
    /// The end of a back-off, or of the wait for victims.
    Resume(EntryId),
    /// Its wait for new nodes runs out.
    StepAside(EntryId),
    /// It may look for victims.
    Preempt(EntryId),
    /// Those that its reservation keeps waiting may be allowed to pass by now.
    Review(EntryId),
    /// It has been the first of its leaf for long, with no reservation.
    Overdue(EntryId),
    Sweep(ListId),
    /// The queue may be entitled to preempt again.
    Guarantee(QueueId),
}

impl Timer {
    const OF_ENTRY: [fn(EntryId) -> Self; 6] =
        [Self::Retry, Self::Resume, Self::StepAside, Self::Preempt, Self::Review, Self::Overdue];
}

#[derive(Default)]
pub struct Line {
    now: Time,
    entries: Table<EntryId, Entry>,
    arrivals: u64,
    agenda: Agenda,
    lists: Lists,
    turns: Turns,
    set_asides: SetAsides,
    holds: Holds,
    /// The entries that wait for each victim to go, in the order in which they get its room.
    awaited: HashMap<Sitter, SmallVec<[(EntryId, bool); 1]>>,
    /// When each leaf last started something.
    last_start: SideTable<QueueId, Time>,
    /// The entries that had a turn when the queues were taken apart.
    had_turn: BTreeSet<EntryId>,
    timers: Timers<Timer>,
}

impl std::ops::Index<EntryId> for Line {
    type Output = Entry;
    fn index(&self, entry: EntryId) -> &Entry {
        &self.entries[entry]
    }
}

impl Line {
    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn entries(&self) -> impl Iterator<Item = (EntryId, &Entry)> {
        self.entries.iter()
    }

    /// Enters something that is due its first attempt.
    pub fn join(&mut self, arrival: Arrival, quotas: &Quotas) -> EntryId {
        self.arrivals += 1;
        let id = self.entries.next_id();
        self.entries.insert(Entry::new(id, self.arrivals, &arrival, self.now));
        self.refile(id, arrival.share, arrival.promotion, quotas);
        self.make_due(id);
        id
    }

    /// Removes an entry that has got its room.
    pub fn start(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        if let Some(leaf) = self.entries[id].leaf {
            self.last_start.insert(leaf, self.now);
        }
        self.leave(id, quotas, placement);
    }

    /// Removes an entry with all that is reserved for it.
    pub fn leave(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        self.give_up_reservations(id, quotas, placement);
        self.leave_list(id, EntryState::New);
        self.agenda.remove(&mut self.entries[id]);
        if self.entries.remove(id).has_waited {
            Timer::OF_ENTRY.into_iter().for_each(|timer| self.timers.cancel(timer(id)));
        }
    }

    /// Files an entry again, after its application's queue or share has changed.
    pub fn refile(
        &mut self,
        id: EntryId,
        share: f64,
        promotion: Option<Promotion>,
        quotas: &Quotas,
    ) {
        let entry = &self.entries[id];
        let leaf = quotas[entry.app].queue();
        let is_sorted = leaf.is_none_or(|leaf| quotas.tree()[leaf].spec.sort_by_priority);
        let (priority, age, share) = match promotion {
            Some(Promotion { priority, age }) => (priority.max(entry.priority), age, 0),
            None => (entry.priority, entry.age, share.to_bits()),
        };
        let sorted_priority = Reverse(if is_sorted { priority } else { 0 });
        let key = Key { sorted_priority, share, priority, age, ..entry.key };
        if (leaf, key) == (entry.leaf, entry.key) {
            return;
        }
        let was_due = self.agenda.remove(&mut self.entries[id]);
        let entry = &mut self.entries[id];
        if let EntryState::Waiting { list, .. } = entry.state {
            self.lists.change_key(list, entry, key);
        }
        (entry.leaf, entry.key) = (leaf, key);
        if was_due || self.is_first_of_leaf(id) {
            self.make_due(id);
        }
    }

    /// From here on the entry replaces something that an admitted gang had, and goes first.
    pub fn make_replacement(&mut self, id: EntryId) {
        self.set_replacement(id, true);
    }

    /// From here on a replacement waits its turn like any other entry.
    pub fn make_ordinary(&mut self, id: EntryId) {
        self.set_replacement(id, false);
    }

    /// From here on nothing is reserved for the entry.
    pub fn lapse(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        self.give_up_reservations(id, quotas, placement);
        self.set_replacement(id, false);
        self.entries[id].has_lapsed = true;
    }

    /// What the entry needs nodes for has changed.
    pub fn members_changed(&mut self, id: EntryId) {
        if let Some(outlook) = &mut self.entries[id].outlook {
            outlook.forget_fit();
        }
        self.make_due(id);
    }

    /// The entry cannot run under this configuration, so it keeps nothing.
    pub fn reject(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        self.give_up_reservations(id, quotas, placement);
        self.leave_list(id, EntryState::Rejected);
        self.entries[id].has_waited = true;
    }

    /// Leaves an entry alone for a time, whatever happens meanwhile.
    pub fn pause(&mut self, id: EntryId, length: Duration) {
        self.leave_list(id, EntryState::Paused);
        self.agenda.remove(&mut self.entries[id]);
        self.set_timer(Timer::Resume, id, self.now + length);
    }

    /// Attempts an entry again no later than this.
    pub fn retry_by(&mut self, id: EntryId, at: Time) {
        self.entries[id].has_waited = true;
        self.timers.bring_forward(Timer::Retry(id), at);
    }

    /// Takes its quota and its room from an entry that was waiting for nodes.
    pub fn revoke(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        self.give_up_reservations(id, quotas, placement);
        self.entries[id].count_revocation(self.now);
        self.make_due(id);
    }

    /// Wakes whoever an opening on the nodes could help.
    pub fn opened(&mut self, opening: Opening, placement: &mut Placement) {
        if opening == Opening::Neighbour {
            return self.lists.wake_next_pass(Trigger::Surroundings);
        }
        self.lists.wake(Trigger::Surroundings);
        if opening >= Opening::Room {
            self.lists.wake(Trigger::Room);
            self.wake_holds(placement);
            self.wake_borrowers();
        }
        if opening == Opening::Nodes {
            self.lists.wake(Trigger::Nodes);
        }
    }

    /// Wakes the lists that wait for this.
    pub fn wake(&mut self, trigger: Trigger) {
        if let Trigger::Account(account) = trigger {
            self.turns.outdate(account);
        }
        self.lists.wake(trigger);
    }

    /// Takes every entry out of the queues, which are about to be built afresh. Holds name no
    /// queue, so they stay.
    pub fn leave_queues(&mut self, quotas: &mut Quotas, placement: &mut Placement) {
        let ids = self.entries.ids();
        self.had_turn = self.turns.entries().collect();
        for id in &ids {
            self.give_up_quota(*id, quotas, placement);
            if matches!(self.entries[*id].state, EntryState::Waiting { .. }) {
                self.leave_list(*id, EntryState::New);
            }
        }
        for id in ids {
            self.agenda.remove(&mut self.entries[id]);
            (self.entries[id].not_before, self.entries[id].leaf) = (Time::default(), None);
        }
        quotas.tree().iter().for_each(|(queue, _)| self.timers.cancel(Timer::Guarantee(queue)));
        self.last_start = SideTable::default();
    }

    /// Once every entry has been filed again. Those that had a turn go first, to take it again.
    pub fn return_to_queues(&mut self) {
        self.entries.ids().into_iter().for_each(|id| self.make_due(id));
        self.had_turn.clear();
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let decisions = self.has_decisions().then(|| self.agenda.resume_at.max(self.now));
        decisions.into_iter().chain(self.timers.next()).min()
    }

    pub fn pass_deadlines(&mut self, quotas: &mut Quotas, placement: &mut Placement) {
        while let Some(timer) = self.timers.pop_due(self.now) {
            match timer {
                Timer::Retry(id) | Timer::StepAside(id) | Timer::Preempt(id) => self.make_due(id),
                Timer::Resume(id) => self.resume(id),
                Timer::Review(id) => self.review(id),
                Timer::Overdue(id) => self.note_overdue(id),
                Timer::Sweep(list) => self.sweep(list, None, quotas, placement),
                Timer::Guarantee(queue) => self.wake_preemptors(queue, quotas),
            }
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.entries.len() + self.lists.len() + self.awaited.len() == 0
            && self.timers.next().is_none()
    }

    /// The seats that are kept for entries.
    pub fn seats(&self) -> impl Iterator<Item = SeatId> {
        let preempting = self.entries.iter().filter_map(|(_, entry)| entry.preemption());
        self.holds.seats().chain(preempting.flat_map(|it| it.seats.iter().copied()))
    }

    /// Each amount that is set aside, with the part that waits for victims.
    pub fn set_asides(&self) -> impl Iterator<Item = (AppId, &Resources, Option<&Resources>)> {
        self.entries.iter().filter_map(|(_, entry)| {
            Some((entry.app, entry.set_aside()?, entry.preemption().map(|it| &it.incoming)))
        })
    }

    pub fn audit(&self, quotas: &Quotas) -> Result<(), Discrepancy> {
        for (id, entry) in self.entries.iter() {
            agree(|| format!("the leaf of {id:?}"), entry.leaf, quotas[entry.app].queue())?;
            let is_timed = self.timers.is_pending(Timer::Resume(id));
            agree(|| format!("the pause of {id:?}"), is_timed, entry.is_paused())?;
        }
        self.agenda.audit(&self.entries)?;
        self.lists.audit(&self.entries)?;
        self.turns.audit(&self.entries)?;
        self.set_asides.audit(&self.entries, quotas)?;
        self.audit_awaited()?;
        let orphan = self.holds.entries().find(|id| self.entries.get(*id).is_none());
        agree(|| "a hold for what is gone".into(), orphan, None)?;
        self.timers.audit(|timer| match timer {
            Timer::Sweep(list) => self.lists.contains(list),
            // It wakes whoever waits below the queue by then, if there is such a queue.
            Timer::Guarantee(_) => true,
            Timer::Retry(id)
            | Timer::Resume(id)
            | Timer::StepAside(id)
            | Timer::Preempt(id)
            | Timer::Review(id)
            | Timer::Overdue(id) => self.entries.get(id).is_some_and(|entry| entry.has_waited),
        })
    }

    fn set_replacement(&mut self, id: EntryId, is_replacement: bool) {
        if matches!(self.entries[id].state, EntryState::Waiting { .. }) {
            self.leave_list(id, EntryState::New);
        }
        let entry = &mut self.entries[id];
        self.agenda.remove(entry);
        (entry.is_replacement, entry.has_lapsed) = (is_replacement, false);
        self.make_due(id);
    }

    fn set_timer(&mut self, timer: fn(EntryId) -> Timer, id: EntryId, at: Time) {
        self.entries[id].has_waited = true;
        self.timers.set(timer(id), at);
    }

    fn resume(&mut self, id: EntryId) {
        self.timers.cancel(Timer::Resume(id));
        let entry = &mut self.entries[id];
        entry.not_before = Time::default();
        match &mut entry.state {
            EntryState::Preempting(preemption) => preemption.stop_waiting(),
            state => drop(state.go(EntryState::New)),
        }
        self.make_due(id);
    }

    fn give_up_reservations(
        &mut self,
        id: EntryId,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) {
        self.give_up_quota(id, quotas, placement);
        self.drop_hold(id, placement);
    }

    fn give_up_quota(&mut self, id: EntryId, quotas: &mut Quotas, placement: &mut Placement) {
        self.end_preemption(id, quotas, placement);
        self.release_quota(id, quotas);
        self.drop_turn(id);
    }
}
