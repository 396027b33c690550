//! Finding nodes for an ask that has its quota, and waiting for them.

use std::hash::BuildHasher;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ask::Ask;
use super::{Cause, Member, Want};
use crate::engine::Engine;
use crate::engine::apps::App;
use crate::engine::framework::{Candidate, Shortfall};
use crate::engine::ids::AskId;
use crate::engine::nodes::SeatId;
use crate::model::{Resources, Shape, Time};

pub fn candidate<'a>(member: &'a Member, ask: &Ask, app: &'a App, now: Time) -> Candidate<'a> {
    Candidate { occupant: &member.occupant, app: &app.key, waiting_since: ask.since, now }
}

impl Engine {
    /// Seats every member tentatively, without touching room that is held against this ask.
    pub(super) fn find_room(
        &mut self,
        id: AskId,
        members: &[Member],
    ) -> Result<Vec<SeatId>, Shortfall> {
        self.release_inherited_room(id);
        if let Some(seat) = self.seat_in_slot(id, members) {
            return Ok(vec![seat]);
        }
        self.plan_around_holds(id, members)
    }

    pub(super) fn plan_around_holds(
        &mut self,
        id: AskId,
        members: &[Member],
    ) -> Result<Vec<SeatId>, Shortfall> {
        self.lift_holds_that_yield(id);
        loop {
            let seats = self.plan(id, members)?;
            let overlooked = self.overlooked_holders(id, &seats);
            if overlooked.is_empty() {
                return Ok(seats);
            }
            self.framework.vacate_all(seats);
            overlooked.into_iter().for_each(|holder| self.take_hold(holder));
        }
    }

    /// Plans the members as the nodes are, with the room of the ask's credit free.
    pub(crate) fn plan(&mut self, id: AskId, members: &[Member]) -> Result<Vec<SeatId>, Shortfall> {
        let ask = &self.line.asks[id];
        let credit = ask
            .credit
            .and_then(|slot| self.slots[slot].seat)
            .map(|seat| self.framework.vacate(seat));
        let candidates: SmallVec<[_; 1]> = members
            .iter()
            .map(|member| candidate(member, ask, &self.apps[ask.app], self.effects.now))
            .collect();
        let plan = self.framework.plan(&candidates);
        drop(candidates);
        if let Some(seat) = credit {
            self.put_back(seat);
        }
        plan
    }

    pub(super) fn wait_for_nodes(
        &mut self,
        id: AskId,
        members: &[Member],
        demand: &Resources,
        shortfall: &Shortfall,
    ) {
        let placeable = self.placeable_once_drained(id, members);
        self.note_progress(id, shortfall.placed.len(), placeable);
        self.fund(id, demand);

        let stuck = &members[shortfall.stuck];
        let ask = &self.line.asks[id];
        let (app, want) = (ask.app, ask.want);
        let pod = candidate(stuck, ask, &self.apps[app], self.effects.now);
        let shape = &stuck.occupant.shape;
        let eligible = self.framework.eligible(&pod);
        let nodes = self.framework.nodes();
        let mut roomy = nodes.with_room(&shape.requests, &eligible);
        let room_is_refused = shortfall.placed.is_empty()
            && roomy.any(|node| shape.requests.fits_in(&nodes[node].free));
        drop(roomy);
        let cause = if room_is_refused || (members.len() > 1 && members.iter().any(is_particular)) {
            Cause::Surroundings
        } else if placeable == members.len() {
            Cause::Room { pool: pool(shape) }
        } else if self.line.asks[id].aside || !members.iter().any(is_particular) {
            Cause::Growth { pool: pool(shape) }
        } else {
            Cause::Surroundings
        };
        let misleads = room_is_refused && self.framework.diagnose(&pod).misleads_autoscalers;
        // Like asks would each take their own turn at holding everything up.
        let like = self.queue_of(id).filter(|_| {
            matches!(cause, Cause::Growth { .. }) && self.line.cause(id) != Some(&cause)
        });
        let earlier = like.and_then(|queue| self.line.head(queue, cause.clone()));
        if earlier.is_some_and(|earlier| self.line.asks[earlier.ask].aside) {
            self.step_aside(id);
        }
        let plain = self.plain_shape(id, members).filter(|_| cause != Cause::Surroundings);
        self.park(id, cause, plain);

        if !self.line.asks[id].aside {
            self.step_aside_later(id);
            if members.len() > 1 || placeable > 0 {
                self.try_to_hold(id, members);
            }
        }
        if want == Want::Gang {
            self.start_gang_timeout(app);
        }
        let unseen: Vec<_> =
            members.iter().filter(|member| misleads || member.pod.is_none()).cloned().collect();
        self.wait_on(id, &unseen);
    }

    /// The shape of a lone pod about which nothing else bears on whether it fits.
    pub(super) fn plain_shape<'a>(
        &self,
        id: AskId,
        members: &'a [Member],
    ) -> Option<&'a Arc<Shape>> {
        let ask = &self.line.asks[id];
        let [member] = members else { return None };
        let is_plain = ask.credit.is_none()
            && !ask.aside
            && !self.lacks_worker(id)
            && !self.completes_gang(id);
        is_plain.then_some(&member.occupant.shape)
    }
}

/// Whether more than room and the nodes themselves decides where a member can go.
fn is_particular(member: &Member) -> bool {
    member.occupant.shape.depends_on_neighbours() || member.occupant.volumes.is_some()
}

/// The same for shapes that compete for the same nodes.
pub fn pool(shape: &Shape) -> u64 {
    let extended: SmallVec<[_; 2]> = shape.requests.extended().map(|(name, _)| name).collect();
    let rules = &shape.node_rules;
    let rules = (&rules.selector, &rules.affinity.required, &rules.tolerations);
    foldhash::fast::FixedState::default().hash_one((rules, extended))
}
