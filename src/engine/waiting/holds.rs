//! Room that is kept for an ask while it waits, so that a large one is not starved by small ones.
//!
//! Of the asks that compete for the same nodes, one is the *holder*. It is tried before any queue.
//! Its hold is only laid on nodes when someone else is about to take room there, so a backlog that
//! is served in order pays nothing for it.

use super::room::{candidate, pool};
use super::{Member, Trigger};
use crate::engine::Engine;
use crate::engine::ids::AskId;
use crate::engine::nodes::{NodeSet, SeatId};

/// Bounds the work for each placement. Only asks that share no node with each other hold at once.
const MAX_HOLDERS: usize = 32;

#[derive(Debug)]
pub struct Holder {
    pub ask: AskId,
    pool: u64,
    /// The nodes that it could use.
    reach: NodeSet,
    /// `None` while the hold is not laid on nodes.
    pub seats: Option<Vec<SeatId>>,
}

#[derive(Debug, Default)]
pub struct Holds {
    pub holders: Vec<Holder>,
}

impl Holds {
    pub fn is_holder(&self, ask: AskId) -> bool {
        self.position(ask).is_some()
    }

    fn position(&self, ask: AskId) -> Option<usize> {
        self.holders.iter().position(|holder| holder.ask == ask)
    }
}

impl Engine {
    /// Makes the ask a holder, unless one that it does not displace wants the same nodes.
    pub(super) fn try_to_hold(&mut self, id: AskId, members: &[Member]) {
        let pool = pool(&members[0].occupant.shape);
        let others = self.holds.holders.iter().filter(|holder| holder.ask != id);
        if others.clone().any(|other| other.pool == pool && !self.displaces(id, other.ask)) {
            return;
        }
        let reach = self.reach(id, members);
        let others = self.holds.holders.iter().filter(|holder| holder.ask != id);
        let rivals = others.filter(|other| other.pool == pool || other.reach.intersects(&reach));
        let rivals: Vec<_> = rivals.map(|rival| rival.ask).collect();
        // A holder whose reach has grown into another's keeps its turn if it had it first.
        let own = self.holds.position(id);
        let is_later = |rival: &AskId| {
            own.is_some() && self.holds.position(*rival) > own && !self.displaces(*rival, id)
        };
        if !rivals.iter().all(|rival| self.displaces(id, *rival) || is_later(rival)) {
            return self.drop_hold(id);
        }
        rivals.into_iter().for_each(|rival| self.drop_hold(rival));
        if let Some(own) = self.holds.position(id) {
            self.holds.holders[own].reach = reach;
        } else if self.holds.holders.len() < MAX_HOLDERS {
            self.holds.holders.push(Holder { ask: id, pool, reach, seats: None });
        }
    }

    pub(crate) fn drop_hold(&mut self, id: AskId) {
        let Some(at) = self.holds.position(id) else { return };
        self.lift_hold(at);
        self.holds.holders.remove(at);
        // Someone else can now be the holder.
        for trigger in [Trigger::Room, Trigger::Surroundings, Trigger::Nodes] {
            self.line.stir(trigger);
        }
    }

    pub(super) fn wake_holders(&mut self) {
        for at in 0..self.holds.holders.len() {
            self.make_ready(self.holds.holders[at].ask);
        }
    }

    /// Takes every hold off the nodes. Each is laid again when it is needed.
    pub(crate) fn lift_holds(&mut self) -> bool {
        (0..self.holds.holders.len()).fold(false, |any, at| self.lift_hold(at) | any)
    }

    pub(super) fn lift_holds_that_yield(&mut self, id: AskId) {
        for at in 0..self.holds.holders.len() {
            if !self.hold_binds(self.holds.holders[at].ask, id) {
                self.lift_hold(at);
            }
        }
    }

    /// The holders whose holds are not laid, and who could use a node that these seats are on.
    pub(super) fn overlooked_holders(&self, id: AskId, seats: &[SeatId]) -> Vec<AskId> {
        let nodes = self.framework.nodes();
        let overlooked = self.holds.holders.iter().filter(|holder| {
            holder.seats.is_none()
                && seats.iter().any(|seat| holder.reach.contains(nodes[*seat].node))
                && self.hold_binds(holder.ask, id)
        });
        overlooked.map(|holder| holder.ask).collect()
    }

    pub(super) fn take_hold(&mut self, holder: AskId) {
        let members = self.members(holder);
        let (seats, _) = self.plan_drain(holder, &members, true);
        if let Some(at) = self.holds.position(holder) {
            self.holds.holders[at].seats = Some(seats);
        }
    }

    pub(super) fn hold_binds(&self, holder: AskId, other: AskId) -> bool {
        holder != other
            && self.line.asks[other].reclaim.is_none()
            && !self.yields(holder, other)
            && !self.passes_in_leaf(holder, other)
    }

    fn lift_hold(&mut self, at: usize) -> bool {
        let seats = self.holds.holders[at].seats.take().unwrap_or_default();
        for seat in &seats {
            let node = self.framework.vacate(*seat).node;
            self.framework.forget_if_unused(node);
        }
        !seats.is_empty()
    }

    fn reach(&mut self, id: AskId, members: &[Member]) -> NodeSet {
        let ask = &self.line.asks[id];
        let mut reach = NodeSet::default();
        for alike in Member::runs(members) {
            let pod = candidate(&alike[0], ask, &self.apps[ask.app], self.effects.now);
            reach.add_all(&self.framework.equipped(&pod));
        }
        reach
    }
}
