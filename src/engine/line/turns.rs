//! Waiting for quota. The first entry that is short at a limit has the turn there, and others get
//! only what it will not need by its date.

use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::entry::{Allotment, Entry, Need};
use super::lists::{Cause, Trigger};
use super::precedence::Verdict;
use super::set_aside::Released;
use super::{Line, Timer};
use crate::config::Passing;
use crate::engine::audit::{Discrepancy, agree};
use crate::engine::estimates::{Reservation, Run};
use crate::engine::ids::{AccountId, EntryId, Table};
use crate::engine::placement::Placement;
use crate::engine::quota::{Account, Quotas, Scarce};
use crate::model::{Amount, Resources, Time};

/// Work of unknown length is expected to end ever later, so a date goes stale by itself.
pub(super) const DATE_LASTS: Duration = Duration::from_secs(1);
/// Awaited work may grow old enough to count as endless, and no event says so.
pub(super) const LONGEST_UNREVIEWED: Duration = Duration::from_hours(1);
/// A date is worked out at most once in a millisecond for this many runs under the limit.
const RUNS_PER_MILLISECOND: usize = 500;

#[derive(Debug)]
struct Turn {
    entry: EntryId,
    scarce: Scarce,
    demand: Resources,
    opens: bool,
    /// What is expected to be freed by its date, and when that was worked out.
    dated: Option<(Resources, Time)>,
    next_dating: Time,
}

/// At most one for each scarce thing of an account. A turn binds only the turns after it.
#[derive(Debug, Default)]
pub struct Turns(HashMap<AccountId, SmallVec<[Turn; 1]>>);

/// Leave to use quota now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grant {
    /// It is quota that the first in line waits for, so it holds only for a start at once.
    pub(super) is_backfill: bool,
}

#[derive(Clone, Debug)]
pub struct Shortage {
    pub account: AccountId,
    pub scarce: Scarce,
    /// What the limit has left, and how much of that those ahead in line need.
    pub free: Amount,
    pub claimed: Amount,
    pub behind: Option<EntryId>,
}

impl Turns {
    pub fn entries(&self) -> impl Iterator<Item = EntryId> {
        self.0.values().flatten().map(|turn| turn.entry)
    }

    /// Something has ended under this account, so its turns need new dates.
    pub fn outdate(&mut self, account: AccountId) {
        self.0.get_mut(&account).into_iter().flatten().for_each(|turn| turn.dated = None);
    }

    fn at(&self, account: AccountId) -> &[Turn] {
        self.0.get(&account).map_or(&[], |turns| turns)
    }

    pub fn audit(&self, entries: &Table<EntryId, Entry>) -> Result<(), Discrepancy> {
        let turns = self.0.iter().flat_map(|(at, turns)| turns.iter().map(|it| (it.entry, *at)));
        let mut kept: Vec<_> = turns.collect();
        kept.sort_unstable();
        let counted = entries.iter().filter_map(|(id, entry)| match entry.allotment {
            Allotment::Turn(account) => Some((id, account)),
            _ => None,
        });
        agree(|| "who has a turn".into(), kept, counted.collect())
    }
}

impl Turn {
    /// What it needs of a limit. A wait for a place among the applications keeps no resource,
    /// since those that have the places may need it to end.
    fn needs(&self, scarce: &Scarce) -> Amount {
        let is_kept = self.scarce != Scarce::Applications || *scarce == Scarce::Applications;
        if is_kept { scarce.in_demand(&self.demand, self.opens) } else { 0 }
    }

    /// `idle` stands for the quota that is set aside at the limit.
    fn date(
        &mut self,
        account: &Account,
        idle: Option<Run>,
        reservation: &mut Reservation,
        now: Time,
    ) {
        let ends =
            account.finite.iter().filter_map(|(run, it)| Some((run.expected_end(now)?, *run, it)));
        let mut ends: Vec<(Time, Run, _)> = ends.collect();
        ends.sort_unstable_by_key(|(end, run, _)| (*end, *run));
        let mut after = self.demand.clone();
        after += &account.used;
        after += &account.set_aside;
        let is_short = |after: &Resources| {
            let mut bounds = account.max.iter().filter(|(it, _)| self.demand.get(it) > 0);
            bounds.any(|(resource, max)| after.get(resource) > max)
        };
        let mut awaited = Vec::new();
        for (_, run, amount) in &ends {
            if !is_short(&after) {
                break;
            }
            after -= amount;
            awaited.push(*run);
        }
        awaited.extend(idle.filter(|_| is_short(&after)));
        reservation.redate(now, awaited);
        let mut freed = Resources::default();
        let in_time = ends.iter().take_while(|(end, ..)| reservation.counts_as_ended(*end));
        in_time.for_each(|(.., amount)| freed += amount);
        self.dated = Some((freed, now));
        self.next_dating = now + Duration::from_millis((ends.len() / RUNS_PER_MILLISECOND) as u64);
    }
}

impl Line {
    /// Succeeds if the entry may use its demand now. Nothing is set aside for it yet.
    pub fn secure_quota(
        &mut self,
        id: EntryId,
        need: &Need,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) -> Result<Grant, Shortage> {
        let entry = &mut self.entries[id];
        entry.progress = need.progress;
        entry.length =
            if entry.has_waited { entry.length.refreshed(need.length) } else { need.length };
        if entry.has_stepped_aside() || (need.had_stepped_aside && entry.outlook.is_none()) {
            self.update_outlook(id, need, quotas, placement);
        }
        if self.has_quota_set_aside(id, &need.demand, quotas)
            || self.can_do_without_quota(id, need, placement)
        {
            return Ok(Grant::default());
        }
        let mut released = Released::default();
        let grant = loop {
            let shortage = match self.shortage_without(&released, id, &need.demand, quotas) {
                Ok(grant) => break grant,
                Err(shortage) => shortage,
            };
            let needed = shortage.scarce.in_demand(&need.demand, true);
            let only_lacks_turn = shortage.claimed > 0 && needed <= shortage.free;
            let has_changed = (only_lacks_turn && self.date_turns(id, shortage.account, quotas))
                || self.find_weaker(id, &need.demand, &shortage, &mut released, quotas);
            if !has_changed {
                let without_any =
                    (!released.entries.is_empty()).then(|| self.shortage(id, &need.demand, quotas));
                return without_any.unwrap_or(Err(shortage));
            }
        };
        released.entries.into_iter().for_each(|other| self.revoke(other, quotas, placement));
        Ok(grant)
    }

    /// The lowest limit at which the entry must wait.
    pub fn shortage(
        &self,
        id: EntryId,
        demand: &Resources,
        quotas: &Quotas,
    ) -> Result<Grant, Shortage> {
        self.shortage_without(&Released::default(), id, demand, quotas)
    }

    pub(super) fn shortage_without(
        &self,
        released: &Released,
        id: EntryId,
        demand: &Resources,
        quotas: &Quotas,
    ) -> Result<Grant, Shortage> {
        let (entry, mut grant) = (&self.entries[id], Grant::default());
        let opens = !quotas[entry.app].is_open();
        for (account, books) in quotas.accounts_of(entry.app) {
            for (scarce, max, taken) in books.limits() {
                let need = scarce.in_demand(demand, opens);
                if need == 0 {
                    continue;
                }
                let own = entry.set_aside().map_or(0, |own| scarce.in_demand(own, false));
                let free = (max - taken + own + released.at(account, &scarce)).max(0);
                let (mut wanted, mut claimed, mut behind) = (0, 0, None);
                for turn in self.turns.at(account).iter().take_while(|turn| turn.entry != id) {
                    let (wants, keeps) = self.kept_by(turn, id, &scarce, quotas);
                    (wanted, claimed) = (wanted + wants, claimed + keeps);
                    behind = behind.or((keeps > 0).then_some(turn.entry));
                }
                let first = self.strict_first_of_leaf(id, account, &scarce, quotas);
                if need > free - claimed || first.is_some() {
                    return Err(Shortage {
                        account,
                        scarce,
                        free,
                        claimed,
                        behind: first.or(behind),
                    });
                }
                grant.is_backfill |= need > free - wanted;
            }
        }
        Ok(grant)
    }

    pub fn wait_for_quota(
        &mut self,
        id: EntryId,
        need: &Need,
        shortage: Shortage,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) {
        self.end_preemption(id, quotas, placement);
        self.release_quota(id, quotas);
        self.drop_hold(id, placement);
        let might_borrow = self.might_borrow(need, &shortage, quotas);
        let Shortage { account, scarce, .. } = shortage;
        let needed = scarce.in_demand(&need.demand, true);
        let can_start =
            self.entries[id].may_reserve() && self.could_get_quota(id, &need.demand, quotas);
        self.doubt_turns_ahead(id, account, quotas);
        if let Some(first) = shortage.behind.filter(|_| needed <= shortage.free) {
            self.timers.bring_forward(Timer::Review(first), self.now + LONGEST_UNREVIEWED);
        }
        self.wait(id, Cause::Limit { account, scarce: scarce.clone(), can_start }, need);
        if can_start {
            self.take_turn(id, account, scarce, &need.demand, quotas);
            self.watch_for_overtaking(id);
        } else {
            self.drop_turn(id);
        }
        self.look_behind(id, needed > shortage.free && !might_borrow, quotas, placement);
    }

    /// Whether every limit above the entry would leave it room once all finite work had ended.
    fn could_get_quota(&self, id: EntryId, demand: &Resources, quotas: &Quotas) -> bool {
        let app = self.entries[id].app;
        quotas.accounts_of(app).all(|(_, books)| {
            books.limits().all(|(scarce, ..)| {
                let need = scarce.in_demand(demand, !quotas[app].is_open());
                need == 0 || books.could_free(&scarce, need, self.now)
            })
        })
    }

    /// Gives a new attempt to each turn ahead that awaits work which has turned out not to end.
    fn doubt_turns_ahead(&mut self, id: EntryId, account: AccountId, quotas: &Quotas) {
        let ahead = self.turns.at(account).iter().take_while(|turn| turn.entry != id);
        let in_vain = ahead.filter(|turn| !self.could_get_quota(turn.entry, &turn.demand, quotas));
        let in_vain: SmallVec<[_; 1]> = in_vain.map(|turn| turn.entry).collect();
        in_vain.into_iter().for_each(|first| self.make_due(first));
    }

    pub(super) fn drop_turn(&mut self, id: EntryId) {
        let Allotment::Turn(account) = self.entries[id].allotment else { return };
        self.entries[id].allotment = Allotment::Nothing;
        let turns = self.turns.0.entry(account).or_default();
        turns.retain(|turn| turn.entry != id);
        if turns.is_empty() {
            self.turns.0.remove(&account);
        }
        self.lists.wake(Trigger::Account(account));
    }

    /// Time alone may have changed who can pass this entry.
    pub(super) fn review(&mut self, id: EntryId) {
        if let Allotment::Turn(account) = self.entries[id].allotment {
            self.wake(Trigger::Account(account));
        } else if self.holds.has(id) {
            [Trigger::Room, Trigger::Surroundings].into_iter().for_each(|it| self.lists.wake(it));
            self.wake_borrowers();
        }
    }

    /// The reservation of an entry that has just come to the front, or that is there already.
    pub(super) fn reserve(&mut self, id: EntryId) -> &mut Reservation {
        let entry = &mut self.entries[id];
        entry
            .reservation
            .get_or_insert_with(|| Reservation::new(entry.since, entry.length, self.now).into())
    }

    /// Whether the first's reservation lets another entry take what it waits for.
    pub(super) fn lets_pass(
        &self,
        first: EntryId,
        other: EntryId,
        has_lower_priority: bool,
    ) -> bool {
        let length = self.entries[other].length;
        let reservation = self.entries[first].reservation.as_ref();
        reservation.is_some_and(|it| it.lets_pass(self.now, length, has_lower_priority))
    }

    /// The first's reservation has kept another entry from what is free.
    pub(super) fn review_later(&mut self, first: EntryId, not_after: Option<Time>) {
        let now = self.now;
        let due = self.reserve(first).next_review(now);
        self.timers.bring_forward(Timer::Review(first), not_after.map_or(due, |it| it.min(due)));
    }

    /// How much of a limit a turn waits for ahead of this entry, and how much of that it keeps.
    fn kept_by(
        &self,
        turn: &Turn,
        id: EntryId,
        scarce: &Scarce,
        quotas: &Quotas,
    ) -> (Amount, Amount) {
        let needs = turn.needs(scarce);
        let dated = turn.dated.as_ref().filter(|(_, at)| self.now.since(*at) < DATE_LASTS);
        match (self.precedence(turn.entry, id, quotas), dated) {
            (Verdict::Replaces | Verdict::Overrides | Verdict::Passes, _) => (0, 0),
            (Verdict::Backfills { has_lower_priority }, Some(_))
                if self.lets_pass(turn.entry, id, has_lower_priority) =>
            {
                (needs, 0)
            }
            (verdict, Some((freed, _))) if verdict.gets_what_is_spare() => {
                (needs, (needs - scarce.in_demand(freed, false)).max(0))
            }
            _ => (needs, needs),
        }
    }

    /// Dates the turns that this entry may backfill. True if any had no date.
    pub(super) fn date_turns(&mut self, id: EntryId, account: AccountId, quotas: &Quotas) -> bool {
        let (now, mut has_dated) = (self.now, false);
        let idle = self.idle_quota_at(account);
        self.doubt_turns_ahead(id, account, quotas);
        for at in 0..self.turns.at(account).len() {
            let first = self.turns.at(account)[at].entry;
            if first == id
                || !matches!(self.precedence(first, id, quotas), Verdict::Backfills { .. })
            {
                continue;
            }
            let turn = &mut self.turns.0.entry(account).or_default()[at];
            let is_stale = turn.dated.as_ref().is_none_or(|(_, at)| now.since(*at) >= DATE_LASTS);
            let put_off = (is_stale && now < turn.next_dating).then_some(turn.next_dating);
            if let Some(reservation) = &mut self.entries[first].reservation
                && is_stale
                && put_off.is_none()
            {
                turn.date(&quotas[account], idle, reservation, now);
                has_dated = true;
            } else {
                self.review_later(first, put_off);
            }
        }
        has_dated
    }

    /// In a `strict` leaf nobody passes the first, even while a sibling's entry has the turn.
    fn strict_first_of_leaf(
        &self,
        id: EntryId,
        account: AccountId,
        scarce: &Scarce,
        quotas: &Quotas,
    ) -> Option<EntryId> {
        let entry = &self.entries[id];
        let is_strict = |leaf: &_| quotas.tree()[*leaf].spec.passing == Passing::Strict;
        let cause = Cause::Limit { account, scarce: scarce.clone(), can_start: true };
        let first = self.lists.first_of_leaf(entry.filed_under().filter(is_strict)?, cause)?.entry;
        (first != id && self.precedence(first, id, quotas) == Verdict::Waits).then_some(first)
    }

    /// Makes the entry first in line for what is scarce at this limit, unless another is.
    fn take_turn(
        &mut self,
        id: EntryId,
        account: AccountId,
        scarce: Scarce,
        demand: &Resources,
        quotas: &Quotas,
    ) {
        if !matches!(self.entries[id].allotment, Allotment::Turn(at) if at == account) {
            self.drop_turn(id);
        }
        let rival = self.turns.at(account).iter().find(|it| it.scarce == scarce && it.entry != id);
        let rival = rival.map(|turn| turn.entry);
        let own = self.turns.at(account).iter().position(|turn| turn.entry == id);
        match (own, rival) {
            (None, Some(rival)) if self.replaces(id, rival, quotas) => self.drop_turn(rival),
            (None, Some(_)) => return,
            _ => {}
        }
        let (demand, opens) = (demand.clone(), !quotas[self.entries[id].app].is_open());
        let turns = self.turns.0.entry(account).or_default();
        match own.map(|own| &mut turns[own]) {
            // It keeps its place, under the name of what it was short of before.
            Some(turn) if rival.is_some() => (turn.demand, turn.opens) = (demand, opens),
            Some(turn) => (turn.scarce, turn.demand, turn.opens) = (scarce, demand, opens),
            None => {
                let (dated, next_dating) = Default::default();
                turns.push(Turn { entry: id, scarce, demand, opens, dated, next_dating });
            }
        }
        self.entries[id].allotment = Allotment::Turn(account);
        self.reserve(id);
    }
}
