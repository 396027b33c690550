//! Finding nodes for an entry that has its quota, and waiting for them.

use super::entry::Need;
use super::lists::Cause;
use super::outlook::Prospect;
use super::precedence::Verdict;
use super::turns::Grant;
use super::turns::LONGEST_UNREVIEWED;
use super::{Line, Timer};
use crate::engine::framework::{Diagnosis, Shortfall};
use crate::engine::ids::EntryId;
use crate::engine::nodes::{NodeId, SeatId};
use crate::engine::placement::{Assuming, Member, Obstacle, Placement, Pool, Request};
use crate::engine::quota::Quotas;

/// Why an entry finds no nodes.
#[derive(Clone, Debug)]
pub struct NodeShortage {
    pub shortfall: Shortfall,
    pub diagnosis: Diagnosis,
    /// The entry for which some of the room is kept.
    pub held_for: Option<EntryId>,
}

impl Line {
    /// Seats every member tentatively, without touching room that is held against this entry.
    pub fn find_room(
        &mut self,
        id: EntryId,
        request: &Request,
        quotas: &Quotas,
        placement: &mut Placement,
    ) -> Result<Vec<SeatId>, Shortfall> {
        self.arrange_holds_for(id, quotas, placement);
        loop {
            let seats = placement.take_room(request)?;
            let nodes = || seats.iter().map(|seat| placement.node_of(*seat));
            let overlooked = self.holds.iter().position(|hold| {
                hold.laid.is_none() && hold.touches(nodes()) && self.binds(hold, id, quotas)
            });
            let Some(hold) = overlooked else { return Ok(seats) };
            placement.give_back(seats);
            self.lay_hold(hold, id, quotas, placement);
        }
    }

    /// Returns the nodes whose room autoscalers would wrongly count on.
    pub fn wait_for_nodes(
        &mut self,
        id: EntryId,
        need: &Need,
        (grant, shortfall): (Grant, &Shortfall),
        quotas: &mut Quotas,
        placement: &mut Placement,
    ) -> Vec<NodeId> {
        self.end_preemption(id, quotas, placement);
        let request = &need.request;
        let is_room_refused = placement.refuses_room(request, shortfall);
        let laid = self.holds.iter().filter(|hold| hold.laid.is_some());
        let held_by: Vec<_> = laid.map(|hold| hold.entry).collect();
        for first in &held_by {
            if matches!(self.precedence_on_nodes(*first, id, quotas), Verdict::Backfills { .. }) {
                self.review_later(*first, None);
            } else {
                let latest = self.now + LONGEST_UNREVIEWED;
                let at = self.relents_at(*first, id, quotas).map_or(latest, |at| at.min(latest));
                self.timers.bring_forward(Timer::Review(*first), at);
            }
        }
        self.update_outlook(id, need, quotas, placement);

        let pool = Pool::of(&request.members[shortfall.stuck]);
        let is_particular = request.members.len() > 1 && request.members.iter().any(is_particular);
        let cause = match self.entries[id].outlook.as_ref().and_then(|outlook| outlook.obstacle()) {
            _ if is_room_refused => Cause::Surroundings,
            Some(Obstacle::TooFewNodes) => Cause::Nodes(pool),
            None if !is_particular => Cause::Room(pool),
            None | Some(Obstacle::Rules) => Cause::Surroundings,
        };
        self.follow_those_alike(id, &cause);
        self.set_aside(id, &need.demand, grant, quotas);
        self.wait(id, cause, need);
        match self.entries[id].prospect() {
            Prospect::CanStart | Prospect::Answered { .. }
                if !grant.is_backfill && self.entries[id].may_reserve() =>
            {
                self.try_to_hold(id, request, quotas, placement);
                self.watch_for_overtaking(id);
            }
            _ => self.drop_hold(id, placement),
        }
        self.look_behind(id, held_by.is_empty(), quotas, placement);
        if is_room_refused { placement.misleading_nodes(request, shortfall) } else { Vec::new() }
    }

    /// Works out afresh why an entry finds no nodes, and changes nothing. `None` if it does.
    pub fn node_shortage(
        &self,
        id: EntryId,
        request: &Request,
        quotas: &Quotas,
        placement: &mut Placement,
    ) -> Option<NodeShortage> {
        let mut trial = placement.trial();
        let (mut held_for, mut overlooked) = (None, Vec::new());
        for hold in self.holds.iter() {
            let laid = hold.laid.iter().flatten();
            if self.is_laid_against(hold, id, quotas) {
                held_for = held_for.or(laid.map(|_| hold.entry).next());
            } else {
                laid.for_each(|seat| trial.lift(*seat));
                overlooked.extend(self.binds(hold, id, quotas).then_some(hold));
            }
        }
        loop {
            let nodes = match trial.plan(request, Assuming::Now) {
                Ok(nodes) => nodes,
                Err(shortfall) => {
                    let diagnosis = trial.diagnose(request, &shortfall);
                    return Some(NodeShortage { shortfall, diagnosis, held_for });
                }
            };
            let at = overlooked.iter().position(|hold| hold.touches(nodes.iter().copied()))?;
            let hold = overlooked.swap_remove(at);
            let prospect = self.entries[hold.entry].prospect();
            let seats = hold.seats_to_lay(&mut trial, prospect, self.spares(hold, id, quotas));
            held_for = held_for.or(seats.first().map(|_| hold.entry));
            seats.into_iter().for_each(|seat| trial.add(seat));
        }
    }

    /// Like entries would otherwise each take their own turn at keeping the queue's quota.
    fn follow_those_alike(&mut self, id: EntryId, cause: &Cause) {
        let is_new_here = matches!(cause, Cause::Nodes(_)) && self.cause(id) != Some(cause);
        let leaf = self.entries[id].leaf.filter(|_| is_new_here);
        let first = leaf.and_then(|leaf| self.lists.first_of_leaf(leaf, cause.clone()));
        if first.is_some_and(|first| self.entries[first.entry].has_stepped_aside()) {
            self.entries[id].outlook.iter_mut().for_each(|outlook| outlook.give_up_asking());
        }
    }
}

/// Whether more than room and the nodes themselves decides where a member can go.
fn is_particular(member: &Member) -> bool {
    member.occupant.shape.depends_on_neighbours() || member.occupant.volumes.is_some()
}
