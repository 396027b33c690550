//! Looking behind a list's head, once that has failed, for entries that could start.
//!
//! Only kinds that fit what is free are looked at. Of a leaf's entries of one kind only the one
//! that is likeliest to pass is attempted, and each success offers the room to the next.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::entry::{Entry, EntryState, Key, Need};
use super::lists::{Cause, KindId};
use super::{Line, Timer};
use crate::config::Passing;
use crate::engine::ids::{EntryId, ListId};
use crate::engine::nodes::Extent;
use crate::engine::placement::Placement;
use crate::engine::quota::Quotas;
use crate::model::{Resources, Time};

/// After a sweep the list is left alone for a millisecond for this many entries that were looked
/// at, and for this many attempts. That bounds the CPU that a deep backlog can take.
const LOOKS_PER_MILLISECOND: usize = 400;
const ATTEMPTS_PER_MILLISECOND: usize = 20;

#[derive(Debug)]
pub struct Kind {
    pub count: usize,
    demand: Resources,
    opens: bool,
    /// What its largest member needs on one node, and what all need together.
    extents: (Extent, Extent),
}

#[derive(Debug, Default)]
pub struct Sweep {
    /// The list has been woken since it was last swept.
    pub is_wanted: bool,
    not_before: Time,
    /// For each entry that is due, the others like it, the next one last.
    alike: HashMap<EntryId, Vec<(u64, EntryId)>>,
}

impl Sweep {
    pub fn give_up_on(&mut self, failed: EntryId) {
        self.alike.remove(&failed);
    }
}

impl Kind {
    pub fn id(entry: &Entry, cause: &Cause, need: &Need) -> KindId {
        // Its labels, its volumes or its slot may be what decides.
        let is_unlike_others = *cause == Cause::Surroundings || entry.is_replacement;
        let own = is_unlike_others.then_some(entry.key.arrival);
        let members = &need.request.members;
        let shapes = [members.first(), members.last()]
            .map(|member| member.map(|member| Arc::as_ptr(&member.occupant.shape)));
        let standing = (entry.key.priority, need.progress, entry.has_stepped_aside());
        let is_open = matches!(cause, Cause::Limit { .. }) && need.is_open;
        let size = (shapes, members.len(), &need.demand, &need.request.within);
        KindId(FixedState::default().hash_one((own, size, standing, is_open)))
    }

    pub fn of(need: &Need) -> Self {
        let largest = need.request.alike().map(|alike| Extent::of(alike[0].requests()));
        let extents = match need.request.slot {
            Some(_) => Default::default(),
            None => {
                (largest.fold(Extent::default(), Extent::max), Extent::of(&need.request.total()))
            }
        };
        Self { count: 0, demand: need.demand.clone(), opens: !need.is_open, extents }
    }
}

/// A quick test of whether a kind could get past its cause. It errs towards yes.
fn may_fit<'a>(
    cause: &'a Cause,
    quotas: &'a Quotas,
    placement: &Placement,
) -> impl Fn(&Kind) -> bool + use<'a> {
    let free_room = matches!(cause, Cause::Room(_)).then(|| placement.nodes().free_extents());
    move |kind| match (cause, free_room) {
        (Cause::Limit { account, scarce, can_start: true }, _) => {
            scarce.in_demand(&kind.demand, kind.opens) <= quotas[*account].obtainable(scarce)
        }
        (_, Some((most, total))) => most.covers(kind.extents.0) && total.covers(kind.extents.1),
        _ => true,
    }
}

impl Line {
    /// For an entry that has just failed. With `is_unfit`, none of its kind would do better.
    pub(super) fn look_behind(
        &mut self,
        id: EntryId,
        is_unfit: bool,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        if let EntryState::Waiting { list, kind } = self.entries[id].state {
            self.sweep(list, Some((id, is_unfit.then_some(kind))), quotas, placement);
        }
    }

    /// `failed` is an entry that has just been attempted, with its kind if that need not be.
    pub(super) fn sweep(
        &mut self,
        id: ListId,
        failed: Option<(EntryId, Option<KindId>)>,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        let list = &mut self.lists[id];
        let (failed, unfit) = (failed.map(|it| it.0), failed.and_then(|it| it.1));
        if list.kinds.len() == 1 && unfit.is_some() {
            list.sweep.is_wanted = false;
        }
        if !list.sweep.is_wanted {
            return;
        }
        if self.now < list.sweep.not_before {
            return self.timers.set_unless_pending(Timer::Sweep(id), list.sweep.not_before);
        }
        list.sweep.is_wanted = false;
        if matches!(list.cause, Cause::Room(_)) {
            self.holds.lift_all(placement);
        }
        let list = &self.lists[id];
        let fits = may_fit(&list.cause, quotas, placement);
        let kinds = list.kinds.iter().filter(|(id, kind)| Some(**id) != unfit && fits(kind));
        let kinds: HashSet<_> = kinds.map(|(id, _)| *id).collect();
        drop(fits);
        let (mut groups, mut looks) = (Vec::new(), list.kinds.len());
        for leaf in list.order.leaves().filter(|_| !kinds.is_empty()) {
            let is_by_length =
                leaf.is_some_and(|leaf| quotas.tree()[leaf].spec.passing == Passing::Backfill);
            let mut by_kind = HashMap::<(KindId, Option<u32>), Vec<Key>>::default();
            for key in list.order.of(leaf).filter(|key| Some(key.entry) != failed) {
                let entry = &self.entries[key.entry];
                if let EntryState::Waiting { kind, .. } = entry.state
                    && kinds.contains(&kind)
                {
                    let order = if is_by_length { entry.length.passing_key().into() } else { 0 };
                    let passing: u64 = order + 1;
                    // In the order of the line, long work that may not pass would hide short work.
                    let magnitude =
                        (!is_by_length).then(|| entry.length.passing_key().max(1).ilog2());
                    by_kind.entry((kind, magnitude)).or_default().push(Key { passing, ..*key });
                }
                looks += 1;
            }
            groups.extend(by_kind.into_values());
        }
        let pause = looks / LOOKS_PER_MILLISECOND + groups.len() / ATTEMPTS_PER_MILLISECOND;
        let sweep = &mut self.lists[id].sweep;
        sweep.not_before = self.now + Duration::from_millis(pause as u64);
        sweep.alike.clear();
        for mut keys in groups {
            keys.sort_unstable();
            self.offer(keys.iter().rev().map(|key| (key.passing, key.entry)).collect(), id);
        }
    }

    /// For an entry that has just left this list.
    pub(super) fn offer_to_next_alike(&mut self, id: EntryId, list: ListId) {
        if let Some(alike) = self.lists[list].sweep.alike.remove(&id) {
            self.offer(alike, list);
        }
    }

    /// Whether those before a passer have left it anything.
    pub(super) fn is_still_worth_trying(
        &mut self,
        id: EntryId,
        quotas: &Quotas,
        placement: &Placement,
    ) -> bool {
        let EntryState::Waiting { list, kind } = self.entries[id].state else { return true };
        let list = &mut self.lists[list];
        // Room under a hold looks taken, and may yet be this one's.
        let is_worth_it = self.holds.seats().next().is_some()
            || may_fit(&list.cause, quotas, placement)(&list.kinds[&kind]);
        if !is_worth_it {
            list.sweep.give_up_on(id);
        }
        is_worth_it
    }

    fn offer(&mut self, mut alike: Vec<(u64, EntryId)>, list: ListId) {
        while let Some((passing, id)) = alike.pop() {
            if self.entries.get(id).is_some_and(|entry| entry.list() == Some(list)) {
                self.make_due_as(id, passing);
                self.lists[list].sweep.alike.insert(id, alike);
                return;
            }
        }
    }
}
