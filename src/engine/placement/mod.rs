//! The placement layer: the nodes, the room that is taken on them, and the plugins.
//!
//! Every question about where something could go is answered by [`Trial::plan`], under one
//! assumption or another.

mod domains;
mod drain;
mod ranking;
mod request;
#[cfg(test)]
pub(super) mod testing;
#[cfg(test)]
mod tests;
mod trial;

use std::sync::Arc;

pub use drain::{Drain, Fit, Obstacle};
pub use ranking::Ranking;
pub use request::{Member, Pool, Request};
pub use trial::{Assuming, Departures, Trial};

use super::audit::{Discrepancy, agree};
use super::estimates::Run;
use super::exclusion::ExclusionView;
use super::framework::{Advice, Candidate, Change, Effects, Framework, Plugin, PreBind, Shortfall};
use super::nodes::{NodeId, NodeSet, Nodes, Seat, SeatId, Sitter};
use crate::model::{Node, Occupant, Pod, Resources, Text, Time};

/// What has happened that could help something that waits. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opening {
    /// A pod has taken room, which can meet another's affinity.
    Neighbour,
    /// A namespace or a storage object has changed.
    Surroundings,
    Room,
    /// What the nodes could ever take has changed.
    Nodes,
}

pub struct Placement {
    framework: Framework,
    now: Time,
    opening: Option<Opening>,
    /// Counts the changes to what the nodes could take once all finite work had ended.
    generation: u64,
}

impl Placement {
    pub fn new(plugins: Vec<Box<dyn Plugin>>) -> Self {
        let framework = Framework::new(plugins);
        Self { framework, now: Time::default(), opening: None, generation: 0 }
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn take_opening(&mut self) -> Option<Opening> {
        self.opening.take()
    }

    pub fn open(&mut self, opening: Opening) {
        self.opening = self.opening.max(Some(opening));
        self.generation += u64::from(opening == Opening::Nodes);
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn nodes(&self) -> &Nodes {
        self.framework.nodes()
    }

    pub fn node_of(&self, seat: SeatId) -> NodeId {
        self.nodes()[seat].node
    }

    pub fn plugin<P: Plugin>(&self) -> Option<&P> {
        self.framework.plugin()
    }

    pub fn observe(&mut self, change: Change, effects: &mut Effects) {
        self.framework.observe(change, effects);
    }

    pub fn complete_node(&self, node: &mut Node) {
        self.framework.complete_node(node);
    }

    pub fn complete_pod(&self, pod: &mut Pod) {
        self.framework.complete_pod(pod);
    }

    pub fn complete_absent(&self, member: &mut Arc<Occupant>) {
        self.framework.complete_absent(member);
    }

    pub fn pass_deadlines(&mut self, effects: &mut Effects) {
        self.framework.pass_deadlines(effects);
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.framework.next_deadline()
    }

    pub fn pre_bind(&mut self, pod: &Pod, seat: SeatId, effects: &mut Effects) -> PreBind {
        self.framework.pre_bind(pod, seat, effects)
    }

    pub fn advice(&self, pod: &Candidate) -> Advice {
        self.framework.advice(pod)
    }

    pub fn exclusions(&self, node: NodeId) -> Vec<ExclusionView> {
        self.framework.exclusions(node)
    }

    /// The id for a node's name, whether or not the node exists, until [`Self::forget_if_unused`].
    pub fn node_id(&mut self, name: &Text) -> NodeId {
        self.framework.node_id(name)
    }

    pub fn forget_if_unused(&mut self, node: NodeId) {
        self.framework.forget_if_unused(node);
    }

    /// Adds, changes or removes a node. True if that can change which pods it takes.
    pub fn replace_node(&mut self, id: NodeId, new: Option<Node>, effects: &mut Effects) -> bool {
        let old = self.framework.replace_node(id, new, effects);
        let is_same_to_pods = old.zip(self.nodes().node(id)).is_some_and(|(old, new)| {
            Node { has_swap_taint: new.has_swap_taint, annotations: new.annotations.clone(), ..old }
                == *new
        });
        if !is_same_to_pods {
            self.open(Opening::Nodes);
        }
        !is_same_to_pods
    }

    /// Takes room that the API server shows as taken, or that is kept for something that waits.
    pub fn occupy(&mut self, seat: Seat) -> SeatId {
        self.note_taken(&seat.sitter, seat.expected_end(self.now));
        self.framework.occupy(seat)
    }

    /// Seats every member tentatively, as the nodes are now. Seats are in the members' order.
    pub fn take_room(&mut self, request: &Request) -> Result<Vec<SeatId>, Shortfall> {
        let mut trial = self.trial();
        request.slot.into_iter().for_each(|slot| trial.lift(slot));
        trial.seat_now(request)
    }

    /// Seats one member tentatively on the node of a slot, if it fits there in the slot's place.
    pub fn take_room_of(&mut self, slot: SeatId, request: &Request) -> Option<SeatId> {
        let (node, pod) = (self.node_of(slot), request.candidate(&request.members[0], self.now));
        self.framework.lift(slot);
        let fits = self.framework.fits(&pod, node);
        let seat = fits.then(|| self.framework.seat(node, pod.occupant, Sitter::Tentative));
        self.framework.lower(slot);
        seat
    }

    /// Hands a seat to the pod or slot that it was planned for.
    pub fn confirm(&mut self, seat: SeatId, sitter: Sitter, run: Run) {
        self.note_taken(&sitter, run.expected_end(self.now));
        self.framework.confirm(seat, sitter, run);
    }

    /// Takes back tentative seats, which opens nothing.
    pub fn give_back(&mut self, seats: Vec<SeatId>) {
        self.framework.vacate_all(seats);
    }

    /// Gives up room for good.
    pub fn free(&mut self, id: SeatId) -> Seat {
        let seat = self.framework.vacate(id);
        self.framework.forget_if_unused(seat.node);
        if seat.expected_end(self.now).is_none() {
            self.open(Opening::Nodes);
        } else if !seat.room.is_zero() {
            self.open(Opening::Room);
        }
        seat
    }

    pub fn resize(&mut self, seat: SeatId, room: Resources, occupant: Option<Arc<Occupant>>) {
        self.framework.resize(seat, room, occupant);
    }

    /// Runs the filters for a seat's occupant as if it were not there yet.
    pub fn still_fits(&mut self, seat: SeatId, pod: &Candidate, check_room: bool) -> bool {
        let node = self.node_of(seat);
        self.framework.lift(seat);
        let fits = if check_room {
            self.framework.fits(pod, node)
        } else {
            self.framework.allowed(pod).contains(node)
                && self.framework.admitted_room_aside(pod, node)
        };
        self.framework.lower(seat);
        fits
    }

    /// The nodes that the pod's own rules allow, whatever runs there.
    pub fn eligible(&mut self, pod: &Candidate) -> NodeSet {
        self.framework.eligible(pod)
    }

    /// The nodes that every filter allows, room aside.
    pub fn allowed(&mut self, pod: &Candidate) -> NodeSet {
        self.framework.allowed(pod)
    }

    /// The nodes that any member could ever use.
    pub fn reach(&mut self, request: &Request) -> NodeSet {
        let mut reach = NodeSet::default();
        for alike in request.alike() {
            reach.add_all(&self.framework.equipped(&request.candidate(&alike[0], self.now)));
        }
        reach
    }

    /// Whether a failed plan left room on an eligible node, so that some other rule was the cause.
    pub fn refuses_room(&mut self, request: &Request, shortfall: &Shortfall) -> bool {
        let stuck = &request.members[shortfall.stuck];
        let mut eligible = self.framework.eligible(&request.candidate(stuck, self.now));
        // Room outside its domain is no more use to it than room on a node that it does not select.
        if stuck.is_tied && !request.within.is_empty() {
            let request = request.as_planned(shortfall, self.nodes());
            eligible.keep_only(&self.framework.possible(&request.candidate(stuck, self.now)));
        }
        let nodes = self.framework.nodes();
        let mut planned = foldhash::HashMap::<NodeId, Resources>::default();
        for (member, node) in &shortfall.placed {
            *planned.entry(*node).or_default() += request.members[*member].requests();
        }
        nodes.with_room(stuck.requests(), &eligible).any(|node| {
            let mut need = planned.remove(&node).unwrap_or_default();
            need += stuck.requests();
            need.fits_in(&nodes[node].free)
        })
    }

    /// The nodes where a failed plan left room that is refused for a cause that autoscalers cannot see.
    pub fn misleading_nodes(&mut self, request: &Request, shortfall: &Shortfall) -> Vec<NodeId> {
        let stuck = request.candidate(&request.members[shortfall.stuck], self.now);
        self.framework.diagnose(&stuck).misleading
    }

    pub fn trial(&mut self) -> Trial<'_> {
        Trial::new(&mut self.framework, self.now)
    }

    /// `seats` are all that the layers above have taken.
    pub fn audit(&self, seats: &[(SeatId, Sitter)]) -> Result<(), Discrepancy> {
        let nodes = self.nodes();
        for (seat, sitter) in seats {
            agree(|| "who has a seat".into(), nodes[*seat].sitter, *sitter)?;
        }
        agree(|| "the number of seats".into(), nodes.seat_count(), seats.len())?;
        nodes.all().iter().try_for_each(|id| {
            let mut free = nodes.node(id).map(|node| node.allocatable.clone()).unwrap_or_default();
            let mut free_of_batch = free.clone();
            for seat in nodes.seats_on(id) {
                free -= &seat.room;
                if seat.sitter == Sitter::Foreign {
                    free_of_batch -= &seat.room;
                }
            }
            let kept = (&nodes[id].free, &nodes[id].free_of_batch);
            agree(|| format!("the room on node {}", nodes[id].name), kept, (&free, &free_of_batch))
        })
    }

    fn note_taken(&mut self, sitter: &Sitter, expected_end: Option<Time>) {
        if *sitter != Sitter::Tentative {
            self.open(Opening::Neighbour);
            self.generation += u64::from(expected_end.is_none());
        }
    }
}
