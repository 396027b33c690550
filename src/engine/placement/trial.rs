//! The one planner, and the trial in which it works.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::{Member, Request};
use crate::engine::framework::{Candidate, Diagnosis, Framework, Shortfall};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, Seat, SeatId, Sitter};
use crate::model::{Resources, Time};

/// What a plan may count on.
pub enum Assuming<'a> {
    /// The nodes as they are in the trial.
    Now,
    /// Some of what runs on them leaves: as it ends, or as it is preempted.
    Leaving(&'a mut dyn Departures),
}

/// Says who could leave, and in what order. The planner asks the plugins whether that is enough.
pub trait Departures {
    /// The nodes that `count` members with these requests could use if enough left them.
    fn begin(&mut self, nodes: &Nodes, possible: &NodeSet, requests: &Resources, count: usize);

    /// The node of `among` on which room for one such member comes cheapest.
    fn best_node(&mut self, nodes: &Nodes, among: &NodeSet, requests: &Resources)
    -> Option<NodeId>;

    /// Takes the next departure from a node, and returns the seats that it frees anywhere.
    fn next(&mut self, nodes: &Nodes, node: NodeId, requests: &Resources) -> Option<Vec<SeatId>>;

    /// Takes back the latest departure, which was of no use.
    fn retract(&mut self);

    /// How many departures there have been.
    fn count(&self) -> usize;

    /// Whether the departures so far cost less than those from each domain that was tried before.
    fn is_cheapest_yet(&mut self, is_favourite: bool) -> bool;

    /// A node whose domain is to be tried first.
    fn favourite(&self) -> Option<NodeId> {
        None
    }
}

/// Changes to the nodes that undo themselves when it is dropped.
pub struct Trial<'a> {
    framework: &'a mut Framework,
    now: Time,
    /// In order, with those that have been lowered again.
    lifts: SmallVec<[SeatId; 2]>,
    lifted: HashSet<SeatId>,
    added: Vec<SeatId>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(framework: &'a mut Framework, now: Time) -> Self {
        let (lifts, lifted, added) = Default::default();
        Self { framework, now, lifts, lifted, added }
    }

    pub fn nodes(&self) -> &Nodes {
        self.framework.nodes()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// A trial within this one, which undoes only its own changes.
    pub fn nested(&mut self) -> Trial<'_> {
        Trial::new(self.framework, self.now)
    }

    /// Takes a seat off its node.
    pub fn lift(&mut self, seat: SeatId) {
        if self.lifted.insert(seat) {
            self.framework.lift(seat);
            self.lifts.push(seat);
        }
    }

    /// Puts a lifted seat back.
    pub fn lower(&mut self, seat: SeatId) {
        if self.lifted.remove(&seat) {
            self.framework.lower(seat);
        }
    }

    pub fn add(&mut self, seat: Seat) {
        self.added.push(self.framework.occupy(seat));
    }

    /// A node for each member, in the members' order. What had to leave for that stays lifted.
    pub fn plan(
        &mut self,
        request: &Request,
        assuming: Assuming,
    ) -> Result<Vec<NodeId>, Shortfall> {
        request.slot.into_iter().for_each(|slot| self.lift(slot));
        let seats = match assuming {
            Assuming::Now => self.seat_now(request)?,
            Assuming::Leaving(departures) => {
                let seats = match request.open_domain() {
                    Some(key) => self
                        .cheapest_domain(request, key, departures)
                        .and_then(|it| self.seat_clearing(&it, departures)),
                    None => self.seat_clearing(request, departures),
                };
                // The greedy pass may have cleared enough for a better packing.
                seats.map_or_else(|| self.seat_now(request), Ok)?
            }
        };
        Ok(seats.into_iter().map(|seat| self.framework.vacate(seat).node).collect())
    }

    /// Why the member that a plan left out finds no node once the others have theirs.
    pub fn diagnose(mut self, request: &Request, shortfall: &Shortfall) -> Diagnosis {
        for (member, node) in &shortfall.placed {
            self.add(Seat::of(*node, &request.members[*member].occupant, Sitter::Tentative));
        }
        let request = request.as_planned(shortfall, self.nodes());
        self.framework.diagnose(&request.candidate(&request.members[shortfall.stuck], self.now))
    }

    /// The seats are the caller's, and outlive the trial.
    pub(super) fn seat_now(&mut self, request: &Request) -> Result<Vec<SeatId>, Shortfall> {
        match (&request.within[..], &request.prefer_within) {
            ([], None) => self.seat_anywhere(request),
            _ => self.seat_in_domain(request),
        }
    }

    /// The nodes that could take a member if enough other pods left them.
    pub(super) fn possible(&mut self, request: &Request, member: &Member) -> NodeSet {
        self.framework.possible(&request.candidate(member, self.now))
    }

    /// Chooses no domain.
    pub(super) fn seat_anywhere(&mut self, request: &Request) -> Result<Vec<SeatId>, Shortfall> {
        let members = request.members.iter().map(|member| request.candidate(member, self.now));
        self.framework.plan(&members.collect::<SmallVec<[_; 1]>>())
    }

    fn seat_clearing(
        &mut self,
        request: &Request,
        departures: &mut dyn Departures,
    ) -> Option<Vec<SeatId>> {
        let mut seated = Vec::with_capacity(request.members.len());
        let is_whole = self.hardest_first(request).into_iter().all(|alike| {
            let mut untried = None;
            alike.clone().all(|index| {
                let pod = request.candidate(&request.members[index], self.now);
                let node = self.framework.find(&pod).or_else(|| {
                    let untried = untried.get_or_insert_with(|| {
                        let (possible, left) = (self.framework.possible(&pod), alike.end - index);
                        let requests = &pod.occupant.shape.requests;
                        departures.begin(self.nodes(), &possible, requests, left);
                        possible
                    });
                    self.clear_a_node(&pod, untried, departures)
                });
                let seat = |node| self.framework.seat(node, pod.occupant, Sitter::Tentative);
                seated.extend(node.map(seat).map(|seat| (index, seat)));
                node.is_some()
            })
        });
        seated.sort_unstable();
        let seats = seated.into_iter().map(|(_, seat)| seat).collect();
        if is_whole {
            return Some(seats);
        }
        self.framework.vacate_all(seats);
        None
    }

    /// Members with few nodes to choose from go first, then large ones.
    fn hardest_first(&mut self, request: &Request) -> Vec<Range<usize>> {
        let mut end = 0;
        let ranges = request.alike().map(|alike| {
            end += alike.len();
            end - alike.len()..end
        });
        let mut ranges: Vec<_> = ranges.collect();
        if ranges.len() == 1 {
            return ranges;
        }
        ranges.sort_by_cached_key(|alike| {
            let member = &request.members[alike.start];
            let size = member.requests().dominant_share(self.framework.nodes().capacity());
            let choices = self.framework.equipped(&request.candidate(member, self.now));
            (choices.len(), Reverse(size.to_bits()))
        });
        ranges
    }

    /// Lifts departures from the best node until every plugin takes the pod there. A node on which
    /// that never happens is put back as it was, and leaves `untried`.
    fn clear_a_node(
        &mut self,
        pod: &Candidate,
        untried: &mut NodeSet,
        departures: &mut dyn Departures,
    ) -> Option<NodeId> {
        let requests = &pod.occupant.shape.requests;
        loop {
            let node = departures.best_node(self.nodes(), untried, requests)?;
            let mut gone = Vec::new();
            while let Some(seats) = departures.next(self.nodes(), node, requests) {
                seats.iter().for_each(|seat| self.lift(*seat));
                gone.push(seats);
                if requests.fits_in(&self.nodes()[node].free) && self.framework.fits(pod, node) {
                    return Some(node);
                }
            }
            for seats in gone.into_iter().rev() {
                seats.into_iter().for_each(|seat| self.lower(seat));
                departures.retract();
            }
            untried.remove(node);
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.framework.vacate_all(std::mem::take(&mut self.added));
        while let Some(seat) = self.lifts.pop() {
            self.lower(seat);
        }
    }
}
