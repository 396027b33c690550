//! An entry for which victims are going: what they free is kept for it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entry::{EntryState, Need};
use super::turns::Grant;
use super::{Line, Timer};
use crate::engine::audit::{Discrepancy, agree};
use crate::engine::estimates::Run;
use crate::engine::ids::{EntryId, QueueId};
use crate::engine::machine::State;
use crate::engine::nodes::{NodeId, Seat, SeatId, Sitter};
use crate::engine::placement::Placement;
use crate::engine::quota::Quotas;
use crate::model::{Resources, Time};

/// A search is costly, so only this many of a leaf's entries in one list make one.
const SEARCHING_PER_LEAF: usize = 8;
/// How often a queue that falls below its guarantee has its entries reconsidered.
const RECONSIDER_AFTER: Duration = Duration::from_secs(1);

/// Who goes for an entry.
#[derive(Clone, Debug)]
pub struct Eviction {
    /// Each with whether the entry needs its very room. If not, another may count on that.
    pub victims: Vec<(Sitter, bool)>,
    /// What the entry will take on each node.
    pub room: BTreeMap<NodeId, Resources>,
    /// Running work is ended, as opposed to slots and pods that are going anyway.
    pub ends_work: bool,
    /// After this, victims that have not gone are given up on.
    pub patience: Duration,
}

#[derive(Debug, Default)]
pub struct Preemption {
    /// The victims that have yet to go.
    outstanding: Vec<Sitter>,
    is_waiting: bool,
    /// They are others' victims, and it is attempted as soon as any of them has gone.
    needs_any: bool,
    /// What it will take on each node.
    room: BTreeMap<NodeId, Resources>,
    gives_up_at: Time,
    /// The room that it still expects from victims, by node, and the room that it has so far.
    expected: BTreeMap<NodeId, Resources>,
    pub(super) seats: Vec<SeatId>,
    pub(super) incoming: Resources,
    /// Work was ended, and every victim so far has gone as planned.
    is_as_planned: bool,
}

impl Preemption {
    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub(super) fn stop_waiting(&mut self) {
        self.is_waiting = false;
    }

    /// Whether work was ended for it and it got all that it planned on.
    pub fn is_complete(&self) -> bool {
        self.is_as_planned && self.outstanding.is_empty()
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.room.keys().copied()
    }

    /// Keeps as much of `free` on a node as it expects there, and returns the rest.
    fn keep(
        &mut self,
        node: NodeId,
        free: &Resources,
        now: Time,
        placement: &mut Placement,
    ) -> Resources {
        let Some(expected) = self.expected.get_mut(&node) else { return free.clone() };
        let room = std::mem::replace(expected, expected.beyond(free)).beyond(expected);
        let (rest, run) = (free.beyond(&room), Some(Run { since: now, ..Run::default() }));
        let seat = Seat { node, occupant: None, room, sitter: Sitter::Tentative, run };
        self.seats.push(placement.occupy(seat));
        rest
    }
}

impl Line {
    /// Whether an entry that has just failed is near enough the front to look for victims, and has
    /// not just done so.
    pub fn may_search(&self, id: EntryId) -> bool {
        !self.will_search(id) && self.place_in_leaf(id, SEARCHING_PER_LEAF).is_some()
    }

    pub fn will_search(&self, id: EntryId) -> bool {
        self.timers.is_pending(Timer::Preempt(id))
    }

    pub fn search_at(&mut self, id: EntryId, at: Time) {
        self.set_timer(Timer::Preempt, id, at);
    }

    /// Whether some entry needs the room of this pod or slot, which is on its way out.
    pub fn is_counted_on(&self, sitter: Sitter) -> bool {
        self.awaited.get(&sitter).is_some_and(|entries| entries.iter().any(|(_, needs)| *needs))
    }

    /// A queue uses less of its guarantee, so what waits below it may be entitled to preempt.
    pub fn below_guarantee(&mut self, queue: QueueId) {
        if self.lists.len() > 0 {
            self.timers.set_unless_pending(Timer::Guarantee(queue), self.now + RECONSIDER_AFTER);
        }
    }

    pub(super) fn wake_preemptors(&mut self, queue: QueueId, quotas: &Quotas) {
        let tree = quotas.tree();
        let Some(found) = tree.get(queue) else { return };
        if quotas[found.account].settled().dominant_share(&found.guaranteed) >= 1.0 {
            return;
        }
        let mut entries = Vec::new();
        for order in self.lists.iter().map(|list| &list.order) {
            let is_below = |leaf: &QueueId| tree.path(*leaf).any(|above| above == queue);
            let leaves: Vec<_> = match found.children {
                0 => vec![queue],
                _ => order.leaves().flatten().filter(is_below).collect(),
            };
            let fronts =
                leaves.into_iter().flat_map(|it| order.of(Some(it)).take(SEARCHING_PER_LEAF));
            entries.extend(fronts.map(|key| key.entry).filter(|id| !self.will_search(*id)));
        }
        entries.into_iter().for_each(|id| self.make_due(id));
    }

    /// Sets its quota aside, keeps the room that is free already, and waits for the victims.
    pub fn begin_preemption(
        &mut self,
        id: EntryId,
        need: &Need,
        eviction: Eviction,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) {
        self.give_up_reservations(id, quotas, placement);
        self.entries[id].outlook = None;
        self.timers.cancel(Timer::StepAside(id));
        self.set_aside(id, &need.demand, Grant::default(), quotas);
        quotas.add_incoming(self.entries[id].app, &need.demand);
        self.holds.lift_all(placement);
        self.await_victims(id, eviction, need.demand.clone(), placement);
        self.revoke_quota_in_the_way(self.entries[id].app, quotas, placement);
    }

    /// Waits for the victims, with `incoming` quota counted as its own already.
    pub fn await_victims(
        &mut self,
        id: EntryId,
        eviction: Eviction,
        incoming: Resources,
        placement: &mut Placement,
    ) {
        let Eviction { victims, room, ends_work, patience } = eviction;
        let gives_up_at = self.now + patience;
        let preemption = Preemption {
            room,
            gives_up_at,
            incoming,
            is_as_planned: ends_work,
            ..Preemption::default()
        };
        self.leave_list(id, EntryState::Preempting(preemption.into()));
        self.await_sitters(id, victims, placement);
    }

    /// Its own victims have gone, but its plan also counted on these, which are going for others.
    /// False if it has waited long enough.
    pub fn await_others(
        &mut self,
        id: EntryId,
        others: Vec<Sitter>,
        placement: &mut Placement,
    ) -> bool {
        let EntryState::Preempting(preemption) = &mut self.entries[id].state else { return false };
        if others.is_empty() || self.now >= preemption.gives_up_at {
            return false;
        }
        preemption.needs_any = true;
        self.release_kept_room(id, placement);
        self.holds.lift_all(placement);
        self.await_sitters(id, others.into_iter().map(|it| (it, false)).collect(), placement);
        true
    }

    fn await_sitters(
        &mut self,
        id: EntryId,
        victims: Vec<(Sitter, bool)>,
        placement: &mut Placement,
    ) {
        let EntryState::Preempting(preemption) = &mut self.entries[id].state else { return };
        preemption.outstanding = victims.iter().map(|(sitter, _)| *sitter).collect();
        (preemption.is_waiting, preemption.expected) =
            (!victims.is_empty(), preemption.room.clone());
        for node in preemption.nodes().collect::<Vec<_>>() {
            // A node may have gone since the plan was made.
            if placement.nodes().all().contains(node) {
                let free = placement.nodes()[node].free.clone();
                preemption.keep(node, &free, self.now, placement);
            }
        }
        let gives_up_at = preemption.gives_up_at;
        for (sitter, needs_room) in &victims {
            self.awaited.entry(*sitter).or_default().push((id, *needs_room));
        }
        self.agenda.remove(&mut self.entries[id]);
        self.set_timer(Timer::Resume, id, gives_up_at);
        if victims.is_empty() {
            self.resume(id);
        }
    }

    /// A pod or a slot has left the seat `freed`; or, with none, it is not going after all.
    pub fn departed(&mut self, sitter: Sitter, freed: Option<&Seat>, placement: &mut Placement) {
        let Some(mut entries) = self.awaited.remove(&sitter) else { return };
        // The others get all that they need from other victims.
        entries.sort_by_key(|(_, needs_room)| !needs_room);
        let freed = freed.filter(|seat| placement.nodes().node(seat.node).is_some());
        let mut room = freed.map(|seat| (seat.node, seat.room.clone()));
        for (id, _) in entries {
            let EntryState::Preempting(preemption) = &mut self.entries[id].state else { continue };
            match &mut room {
                Some((node, room)) => *room = preemption.keep(*node, room, self.now, placement),
                None => preemption.is_as_planned = false,
            }
            if let Some(at) = preemption.outstanding.iter().position(|other| *other == sitter) {
                preemption.outstanding.swap_remove(at);
            }
            if preemption.outstanding.is_empty() || preemption.needs_any {
                let rest = std::mem::take(&mut preemption.outstanding);
                self.stop_awaiting(id, rest);
                self.resume(id);
            }
        }
    }

    /// A victim slot was itself waiting for another to go, which now has to go in its place.
    pub fn await_instead(&mut self, old: Sitter, new: Sitter) {
        for (id, needs_room) in self.awaited.remove(&old).into_iter().flatten() {
            if let EntryState::Preempting(preemption) = &mut self.entries[id].state {
                preemption.outstanding.retain(|sitter| *sitter != old);
                preemption.outstanding.push(new);
                self.awaited.entry(new).or_default().push((id, needs_room));
            }
        }
    }

    /// Frees the room that an entry has been keeping, for it to plan on.
    pub fn release_kept_room(&mut self, id: EntryId, placement: &mut Placement) {
        if let EntryState::Preempting(preemption) = &mut self.entries[id].state {
            preemption.seats.drain(..).for_each(|seat| drop(placement.free(seat)));
        }
    }

    pub(super) fn end_preemption(
        &mut self,
        id: EntryId,
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) {
        if self.entries[id].preemption().is_none() {
            return;
        }
        self.release_kept_room(id, placement);
        self.agenda.remove(&mut self.entries[id]);
        let entry = &mut self.entries[id];
        let EntryState::Preempting(preemption) = entry.state.go(EntryState::New) else { return };
        entry.has_preempted |= preemption.is_complete();
        quotas.remove_incoming(entry.app, &preemption.incoming);
        self.timers.cancel(Timer::Resume(id));
        self.stop_awaiting(id, preemption.outstanding);
    }

    fn stop_awaiting(&mut self, id: EntryId, sitters: Vec<Sitter>) {
        for sitter in sitters {
            let others = self.awaited.entry(sitter).or_default();
            others.retain(|(other, _)| *other != id);
            if others.is_empty() {
                self.awaited.remove(&sitter);
            }
        }
    }

    pub(super) fn audit_awaited(&self) -> Result<(), Discrepancy> {
        let kept =
            self.awaited.iter().flat_map(|(sitter, all)| all.iter().map(|it| (it.0, *sitter)));
        let preempting =
            self.entries.iter().filter_map(|(id, entry)| Some((id, entry.preemption()?)));
        let counted =
            preempting.flat_map(|(id, it)| it.outstanding.iter().map(move |at| (id, *at)));
        let [mut kept, mut counted]: [Vec<_>; 2] = [kept.collect(), counted.collect()];
        kept.sort_unstable();
        counted.sort_unstable();
        agree(|| "the victims that are awaited".into(), kept, counted)
    }
}
