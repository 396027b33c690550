//! Room that is kept for an entry while it waits, so that a large one is not starved by small ones.
//!
//! Of the entries that compete for the same nodes, one has the hold. It is only laid on nodes when
//! another is about to take room there, so a backlog that is served in order pays nothing for it.

use foldhash::HashMap;

use super::Line;
use super::lists::{Cause, Trigger};
use super::outlook::Prospect;
use super::precedence::Verdict;
use super::turns::DATE_LASTS;
use crate::engine::estimates::{Reservation, Run};
use crate::engine::ids::AppId;
use crate::engine::ids::EntryId;
use crate::engine::nodes::{NodeId, NodeSet, Nodes, Seat, SeatId, Sitter};
use crate::engine::placement::{Assuming, Drain, Placement, Pool, Request, Trial};
use crate::engine::quota::Quotas;
use crate::model::{Resources, Time};

/// Bounds the work for each placement. Only entries that share no node hold at once.
const MAX_HOLDS: usize = 32;

#[derive(Debug)]
pub struct Hold {
    pub entry: EntryId,
    pool: Pool,
    request: Request,
    /// The nodes that it could use.
    reach: NodeSet,
    /// The nodes of its last plan.
    nodes: Vec<NodeId>,
    plan: Option<Plan>,
    /// `None` while it is not laid on nodes.
    pub laid: Option<Vec<SeatId>>,
    /// As it is laid, it leaves what will be spare at its date.
    pub leaves_spare: bool,
}

#[derive(Debug)]
struct Plan {
    seats: Vec<Seat>,
    /// The part of them that work ending by the date will not make up for, while it has a date.
    needed: Vec<Seat>,
    /// When the reservation's date was worked out from it. `None` once room has been freed since,
    /// and for an entry that lets nobody pass.
    dated_at: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Holds(Vec<Hold>);

impl Plan {
    fn seats(&self, leaves_spare: bool) -> &[Seat] {
        if leaves_spare && self.dated_at.is_some() { &self.needed } else { &self.seats }
    }
}

impl Hold {
    pub fn touches(&self, nodes: impl IntoIterator<Item = NodeId>) -> bool {
        nodes.into_iter().any(|node| self.reach.contains(node))
    }

    pub fn lift(&mut self, placement: &mut Placement) {
        placement.give_back(self.laid.take().unwrap_or_default());
    }

    /// What it would lay, without changing anything.
    pub fn seats_to_lay(
        &self,
        trial: &mut Trial,
        prospect: Prospect,
        leaves_spare: bool,
    ) -> Vec<Seat> {
        match &self.plan {
            Some(plan) => plan.seats(leaves_spare).to_vec(),
            None => self.draw_up(trial.nested(), prospect).0,
        }
    }

    fn forget_plan(&mut self, placement: &mut Placement) {
        self.lift(placement);
        self.plan = None;
    }

    /// A seat for each member that has a node in sight, and the drain that gives them all one.
    fn draw_up(&self, mut trial: Trial, prospect: Prospect) -> (Vec<Seat>, Option<Drain>) {
        let run = Some(Run { since: trial.now(), ..Run::default() });
        let seat = |(member, node): (usize, NodeId)| Seat {
            run,
            ..Seat::of(node, &self.request.members[member].occupant, Sitter::Tentative)
        };
        if prospect == Prospect::CanStart {
            let drain = trial.drain(&self.request, &self.nodes);
            let nodes = drain.iter().flat_map(|drain| drain.nodes.iter().copied());
            return (nodes.enumerate().map(seat).collect(), drain);
        }
        // Draining would be for nothing, so only the free room is kept.
        let placed = match trial.plan(&self.request, Assuming::Now) {
            Ok(nodes) => nodes.into_iter().enumerate().collect(),
            Err(shortfall) => shortfall.placed,
        };
        (placed.into_iter().map(seat).collect(), None)
    }

    /// Leaves to others the room that work ending by the date will make up for.
    fn keep_only_what_is_needed(
        &self,
        seats: &mut [Seat],
        date: &Reservation,
        nodes: &Nodes,
        now: Time,
    ) {
        let mut freed = HashMap::<NodeId, Resources>::default();
        for seat in seats {
            let freed = freed.entry(seat.node).or_insert_with(|| {
                let mut freed = Resources::default();
                for other in &nodes[seat.node].seats {
                    let end = self.request.expected_end(nodes, *other, now);
                    if end.is_some_and(|end| date.counts_as_ended(end)) {
                        freed += &nodes[*other].room;
                    }
                }
                freed
            });
            (seat.room, *freed) = (seat.room.beyond(freed), freed.beyond(&seat.room));
        }
    }
}

impl Holds {
    pub fn has(&self, entry: EntryId) -> bool {
        self.position(entry).is_some()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Hold> {
        self.0.iter()
    }

    pub fn entries(&self) -> impl Iterator<Item = EntryId> {
        self.0.iter().map(|hold| hold.entry)
    }

    pub fn seats(&self) -> impl Iterator<Item = SeatId> {
        self.0.iter().flat_map(|hold| hold.laid.iter().flatten().copied())
    }

    /// True if any was laid. Each is laid again when it is needed.
    pub fn lift_all(&mut self, placement: &mut Placement) -> bool {
        let any = self.seats().next().is_some();
        self.0.iter_mut().for_each(|hold| hold.lift(placement));
        any
    }

    fn position(&self, entry: EntryId) -> Option<usize> {
        self.0.iter().position(|hold| hold.entry == entry)
    }
}

impl Line {
    pub fn has_hold(&self, id: EntryId) -> bool {
        self.holds.has(id)
    }

    /// The nodes that an entry competes for, if the first in line for them has a hold.
    pub fn reach_of(&self, id: EntryId) -> Option<&NodeSet> {
        let is_for =
            |hold: &&Hold| hold.entry == id || self.cause(id) == Some(&Cause::Room(hold.pool));
        self.holds.iter().find(is_for).map(|hold| &hold.reach)
    }

    /// Takes every hold off the nodes. True if any was laid.
    pub fn lift_holds(&mut self, placement: &mut Placement) -> bool {
        self.holds.lift_all(placement)
    }

    /// The seats of the holds that are laid, for a trial that disregards them.
    pub fn held_seats(&self) -> impl Iterator<Item = SeatId> {
        self.holds.seats()
    }

    /// The seats that are kept for entries, each with its entry's application.
    pub fn holders(&self) -> impl Iterator<Item = (SeatId, AppId)> {
        let held = self
            .holds
            .0
            .iter()
            .filter_map(|it| Some((it.laid.as_deref()?, &self.entries[it.entry])));
        let preempting =
            self.entries.iter().filter_map(|(_, it)| Some((&it.preemption()?.seats[..], it)));
        held.chain(preempting)
            .flat_map(|(seats, entry)| seats.iter().map(|seat| (*seat, entry.app)))
    }

    /// For when a node is about to change, since a plan names nodes.
    pub fn forget_hold_plans(&mut self, placement: &mut Placement) {
        self.holds.0.iter_mut().for_each(|hold| hold.forget_plan(placement));
    }

    /// Gives the entry a hold, unless one that it does not replace wants the same nodes.
    pub(super) fn try_to_hold(
        &mut self,
        id: EntryId,
        request: &Request,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        let (pool, own) = (Pool::of(&request.members[0]), self.holds.position(id));
        let others = self.holds.iter().enumerate().filter(|(_, hold)| hold.entry != id);
        let replaces = |hold: &Hold| self.replaces(id, hold.entry, quotas);
        if own.is_none() && others.clone().any(|(_, other)| other.pool == pool && !replaces(other))
        {
            return;
        }
        let reach = placement.reach(request);
        let rivals =
            others.filter(|(_, other)| other.pool == pool || other.reach.intersects(&reach));
        // A hold whose reach has grown into another's stays if it came first.
        let prevails = |(at, rival): (usize, &Hold)| {
            replaces(rival)
                || (own.is_some_and(|own| own < at) && !self.replaces(rival.entry, id, quotas))
        };
        if !rivals.clone().all(prevails) {
            return self.drop_hold(id, placement);
        }
        let rivals: Vec<_> = rivals.map(|(_, rival)| rival.entry).collect();
        rivals.into_iter().for_each(|rival| self.drop_hold(rival, placement));
        let request = Request { slot: None, ..request.clone() };
        if let Some(own) = self.holds.position(id) {
            let hold = &mut self.holds.0[own];
            (hold.request, hold.reach) = (request, reach);
        } else if self.holds.0.len() < MAX_HOLDS {
            let (nodes, plan, laid, leaves_spare) = Default::default();
            self.holds.0.push(Hold {
                entry: id,
                pool,
                request,
                reach,
                nodes,
                plan,
                laid,
                leaves_spare,
            });
            self.reserve(id);
        }
    }

    pub(super) fn drop_hold(&mut self, id: EntryId, placement: &mut Placement) {
        let Some(at) = self.holds.position(id) else { return };
        self.holds.0.remove(at).lift(placement);
        // Another entry can have the hold now.
        for trigger in [Trigger::Room, Trigger::Surroundings, Trigger::Nodes] {
            self.lists.wake(trigger);
        }
    }

    /// Room has been freed. Until its entry has had its attempt, a hold keeps all that it needs.
    pub(super) fn wake_holds(&mut self, placement: &mut Placement) {
        for at in 0..self.holds.0.len() {
            let hold = &mut self.holds.0[at];
            if let Some(plan) = hold.plan.as_mut().filter(|plan| plan.dated_at.is_some()) {
                plan.dated_at = None;
                hold.lift(placement);
            }
            self.make_due(self.holds.0[at].entry);
        }
    }

    /// Whether a hold keeps its room from this entry. One with no date yet lets nobody pass.
    pub(super) fn binds(&self, hold: &Hold, id: EntryId, quotas: &Quotas) -> bool {
        let is_dated = hold.plan.as_ref().is_some_and(|plan| plan.dated_at.is_some());
        hold.entry != id
            && match self.precedence_on_nodes(hold.entry, id, quotas) {
                Verdict::Replaces | Verdict::Overrides | Verdict::Passes => false,
                Verdict::Backfills { has_lower_priority } => {
                    !(is_dated && self.lets_pass(hold.entry, id, has_lower_priority))
                }
                Verdict::Waits => true,
            }
    }

    /// Whether a hold that binds this entry leaves it what will be spare.
    pub(super) fn spares(&self, hold: &Hold, id: EntryId, quotas: &Quotas) -> bool {
        self.precedence_on_nodes(hold.entry, id, quotas).gets_what_is_spare()
    }

    /// Whether a hold lies on the nodes as it should for this entry's attempt.
    pub(super) fn is_laid_against(&self, hold: &Hold, id: EntryId, quotas: &Quotas) -> bool {
        hold.laid.is_some()
            && self.binds(hold, id, quotas)
            && hold.leaves_spare == self.spares(hold, id, quotas)
    }

    /// Before an entry's attempt: lifts the holds that do not bind it, and drops stale plans.
    pub(super) fn arrange_holds_for(
        &mut self,
        id: EntryId,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        for at in 0..self.holds.0.len() {
            let hold = &self.holds.0[at];
            let dated_at = hold.plan.as_ref().and_then(|plan| plan.dated_at);
            if hold.entry == id || dated_at.is_some_and(|at| self.now.since(at) >= DATE_LASTS) {
                self.holds.0[at].forget_plan(placement);
            } else if hold.laid.is_some() && !self.is_laid_against(hold, id, quotas) {
                self.holds.0[at].lift(placement);
            }
        }
    }

    /// Whether the date of the first's hold lets this entry pass, wherever that would run.
    pub(super) fn hold_lets_pass(
        &mut self,
        first: EntryId,
        id: EntryId,
        quotas: &Quotas,
        placement: &mut Placement,
    ) -> bool {
        self.holds.position(first).is_none_or(|at| {
            if self.holds.0[at].plan.is_none() {
                self.plan_hold(at, placement);
            }
            !self.binds(&self.holds.0[at], id, quotas)
        })
    }

    /// Plans a hold if need be, and lays it unless its date then lets this entry pass.
    pub(super) fn lay_hold(
        &mut self,
        at: usize,
        against: EntryId,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        if self.holds.0[at].plan.is_none() {
            self.plan_hold(at, placement);
        }
        if self.binds(&self.holds.0[at], against, quotas) {
            let leaves_spare = self.spares(&self.holds.0[at], against, quotas);
            let hold = &mut self.holds.0[at];
            hold.leaves_spare = leaves_spare;
            let seats = hold.plan.iter().flat_map(|plan| plan.seats(leaves_spare));
            hold.laid = Some(seats.map(|seat| placement.occupy(seat.clone())).collect());
        }
    }

    fn plan_hold(&mut self, at: usize, placement: &mut Placement) {
        let (now, hold) = (self.now, &mut self.holds.0[at]);
        let (id, entry) = (hold.entry, &mut self.entries[hold.entry]);
        let (seats, drain) = hold.draw_up(placement.trial(), entry.prospect());
        let is_strict = entry.is_replacement
            || entry.outlook.as_ref().is_some_and(|outlook| outlook.expects_nodes(now));
        let (nodes, mut needed, mut dated_at) = (placement.nodes(), Vec::new(), None);
        if let Some((drain, date)) =
            drain.as_ref().zip(entry.reservation.as_mut()).filter(|_| !is_strict)
        {
            date.redate(now, drain.awaited.iter().filter_map(|seat| nodes[*seat].run));
            needed.clone_from(&seats);
            hold.keep_only_what_is_needed(&mut needed, date, nodes, now);
            dated_at = Some(now);
        }
        hold.nodes = seats.iter().map(|seat| seat.node).collect();
        hold.nodes.dedup();
        hold.plan = Some(Plan { seats, needed, dated_at });
        // What it waits for may have turned out not to end.
        if drain.is_none() && entry.prospect() == Prospect::CanStart {
            entry.outlook.iter_mut().for_each(|outlook| outlook.doubt(now));
            self.make_due(id);
        }
    }
}
