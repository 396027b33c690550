//! Quota that is set aside for entries that lack nodes, and who may take it from them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Line;
use super::entry::{Allotment, Entry};
use super::lists::Trigger;
use super::precedence::Verdict;
use super::turns::{Grant, Shortage};
use crate::engine::audit::{Discrepancy, agree};
use crate::engine::estimates::Run;
use crate::engine::ids::{AccountId, AppId, EntryId, Table};
use crate::engine::placement::Placement;
use crate::engine::quota::{Quotas, Scarce};
use crate::model::{Amount, Resources, Time};

/// The least gives way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Firmness {
    SteppedAside,
    Backfill,
    /// With the offsets of all its queues.
    Priority(i64),
}

type Rank = (Firmness, Reverse<u64>, EntryId);

#[derive(Debug)]
pub struct SetAside {
    pub amount: Resources,
    since: Time,
    rank: Rank,
}

/// For each account that has a limit.
#[derive(Debug, Default)]
pub struct SetAsides(HashMap<AccountId, BTreeSet<Rank>>);

/// Set-aside quota that an entry would take from others. None is taken unless it then has all
/// that it needs, or the others would take it back for ever.
#[derive(Debug, Default)]
pub struct Released {
    pub entries: BTreeSet<EntryId>,
    of_app: HashMap<AppId, u32>,
    /// With the number of applications that would close.
    by_account: HashMap<AccountId, (Resources, Amount)>,
}

impl Released {
    pub fn at(&self, account: AccountId, scarce: &Scarce) -> Amount {
        self.by_account.get(&account).map_or(0, |(amount, closing)| match scarce {
            Scarce::Resource(resource) => amount.get(resource),
            Scarce::Applications => *closing,
        })
    }

    pub fn add(&mut self, entry: EntryId, app: AppId, amount: &Resources, quotas: &Quotas) {
        if !self.entries.insert(entry) {
            return;
        }
        let (count, books) = (self.of_app.entry(app).or_default(), &quotas[app]);
        *count += 1;
        // An application that has not started closes with the last of its set-aside quota.
        let closes = !books.has_started && *count == books.set_asides;
        for account in &books.accounts {
            let (total, closing) = self.by_account.entry(*account).or_default();
            *total += amount;
            *closing += Amount::from(closes);
        }
    }
}

impl SetAsides {
    pub fn at(&self, account: AccountId) -> impl Iterator<Item = &Rank> {
        self.0.get(&account).into_iter().flatten()
    }

    pub fn audit(
        &self,
        entries: &Table<EntryId, Entry>,
        quotas: &Quotas,
    ) -> Result<(), Discrepancy> {
        let mut counted = HashMap::<_, BTreeSet<_>>::default();
        for (_, entry) in entries.iter() {
            let Allotment::SetAside(set_aside) = &entry.allotment else { continue };
            for (account, _) in quotas.accounts_of(entry.app).filter(|(_, it)| it.is_limited()) {
                counted.entry(account).or_default().insert(set_aside.rank);
            }
        }
        agree(|| "who has quota set aside".into(), &self.0, &counted)
    }
}

impl Line {
    /// Those who are short of quota that is only set aside may be able to start on a loan.
    pub(super) fn wake_borrowers(&mut self) {
        let lenders = &self.set_asides.0;
        if lenders.len() <= self.lists.len() {
            lenders.keys().for_each(|account| self.lists.wake(Trigger::Account(*account)));
        } else {
            self.lists.wake_accounts(|account| lenders.contains_key(account));
        }
    }

    /// The firmest quota that is set aside at a limit, as work of unknown length: what has been idle
    /// for a time is expected to stay so as long again.
    pub(super) fn idle_quota_at(&self, account: AccountId) -> Option<Run> {
        let (.., firmest) = self.set_asides.0.get(&account)?.last()?;
        let Allotment::SetAside(it) = &self.entries[*firmest].allotment else { return None };
        matches!(it.rank.0, Firmness::Priority(_))
            .then(|| Run { since: it.since, ..Run::default() })
    }

    /// Usage can grow behind set-aside quota: pods are resized, victims may outstay it, and it is
    /// lent. What it then lacks does not come out of a preemptor's.
    pub(super) fn has_quota_set_aside(
        &self,
        id: EntryId,
        demand: &Resources,
        quotas: &Quotas,
    ) -> bool {
        let entry = &self.entries[id];
        let Allotment::SetAside(set_aside) = &entry.allotment else { return false };
        let is_preemptor = entry.preemption().is_some() || entry.has_preempted;
        set_aside.amount == *demand
            && set_aside.rank.0 != Firmness::Backfill
            && quotas.accounts_of(entry.app).all(|(_, account)| {
                let mut bounds = account.max.iter().filter(|(it, _)| demand.get(it) > 0);
                bounds.all(|(it, max)| {
                    let awaited = account.incoming.get(it) - account.leaving.get(it);
                    let awaited = if is_preemptor { 0 } else { awaited.max(0) };
                    account.used.get(it) + awaited + demand.get(it) <= max
                })
            })
    }

    pub(super) fn set_aside(
        &mut self,
        id: EntryId,
        amount: &Resources,
        grant: Grant,
        quotas: &mut Quotas,
    ) {
        self.drop_turn(id);
        let (entry, tree) = (&self.entries[id], quotas.tree());
        let queues = entry.leaf.into_iter().flat_map(|leaf| tree.path(leaf));
        let offsets: i64 = queues.map(|queue| i64::from(tree[queue].spec.priority_offset)).sum();
        let firmness = match () {
            _ if !entry.may_reserve() => Firmness::SteppedAside,
            _ if grant.is_backfill => Firmness::Backfill,
            _ => Firmness::Priority(offsets + i64::from(entry.key.priority)),
        };
        let (app, rank) = (entry.app, (firmness, Reverse(entry.key.arrival), id));
        if matches!(&entry.allotment, Allotment::SetAside(it) if (&it.amount, it.rank) == (amount, rank))
        {
            return;
        }
        let since = match &entry.allotment {
            Allotment::SetAside(earlier) => earlier.since,
            _ => self.now,
        };
        quotas.set_aside(app, amount);
        self.release_quota(id, quotas);
        for (account, _) in quotas.accounts_of(app).filter(|(_, it)| it.is_limited()) {
            self.set_asides.0.entry(account).or_default().insert(rank);
        }
        let set_aside = SetAside { amount: amount.clone(), since, rank };
        self.entries[id].allotment = Allotment::SetAside(set_aside.into());
    }

    pub(super) fn release_quota(&mut self, id: EntryId, quotas: &mut Quotas) {
        let entry = &mut self.entries[id];
        let Allotment::SetAside(set_aside) = &entry.allotment else { return };
        for (account, _) in quotas.accounts_of(entry.app) {
            let ranks = self.set_asides.0.get_mut(&account);
            if ranks.is_some_and(|ranks| ranks.remove(&set_aside.rank) && ranks.is_empty()) {
                self.set_asides.0.remove(&account);
            }
        }
        quotas.release(entry.app, &set_aside.amount);
        entry.allotment = Allotment::Nothing;
    }

    /// Adds to `released` the quota of entries that give way, until that ends the shortage. False
    /// if it does not.
    pub(super) fn find_weaker(
        &self,
        id: EntryId,
        demand: &Resources,
        shortage: &Shortage,
        released: &mut Released,
        quotas: &Quotas,
    ) -> bool {
        let Shortage { account, scarce, free, claimed, .. } = shortage;
        let missing = scarce.in_demand(demand, true) - (free - claimed);
        let enough = released.at(*account, scarce) + missing;
        let has_turn = matches!(self.entries[id].allotment, Allotment::Turn(_));
        let gives_way = |first, other| {
            matches!(self.precedence(first, other, quotas), Verdict::Replaces | Verdict::Overrides)
        };
        for (firmness, _, other) in self.set_asides.at(*account).filter(|(.., it)| *it != id) {
            let is_due_back = has_turn && *firmness == Firmness::Backfill;
            if released.at(*account, scarce) >= enough || !(is_due_back || gives_way(*other, id)) {
                break;
            }
            let entry = &self.entries[*other];
            let is_of_use =
                |amount: &&Resources| scarce.in_demand(amount, !quotas[entry.app].has_started) > 0;
            // Two that give way to each other would take the same quota back and forth for ever.
            let is_weaker =
                (self.entries[id].may_reserve() && !entry.may_reserve()) || !gives_way(id, *other);
            if let Some(amount) = entry.set_aside().filter(is_of_use).filter(|_| is_weaker) {
                released.add(*other, entry.app, amount, quotas);
            }
        }
        missing > 0 && released.at(*account, scarce) >= enough
    }

    /// A preemption comes before quota that is only set aside.
    pub(super) fn revoke_quota_in_the_way(
        &mut self,
        app: AppId,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) {
        for id in quotas[app].accounts.clone() {
            loop {
                let account = &quotas[id];
                let mut promised = account.used.clone();
                promised += &account.set_aside;
                promised -= &account.leaving;
                let Some((resource, _)) = account.max.exceeded_by(&promised) else { break };
                let weakest = self.set_asides.at(id).map(|(.., entry)| *entry).find(|entry| {
                    let entry = &self.entries[*entry];
                    entry.preemption().is_none()
                        && entry.set_aside().is_some_and(|it| it.get(resource) > 0)
                });
                let Some(weakest) = weakest else { break };
                self.revoke(weakest, quotas, placement);
            }
        }
    }
}
