//! What the nodes could take once the batch work on them has ended.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::Member;
use super::room::candidate;
use crate::engine::Engine;
use crate::engine::framework::{Candidate, Framework};
use crate::engine::ids::AskId;
use crate::engine::nodes::{NodeId, NodeSet, SeatId, Sitter};
use crate::model::Resources;

/// The nodes that a member could use once they had drained. Where nothing but ports and
/// anti-affinity rules all out, the pods in the way may be batch work too, if `hopeful`.
fn usable(framework: &mut Framework, pod: &Candidate, hopeful: bool) -> NodeSet {
    let mut allowed = framework.allowed(pod);
    let shape = &pod.occupant.shape;
    let only_repelled = (!shape.host_ports.is_empty()
        || !shape.pod_anti_affinity.required.is_empty())
        && shape.pod_affinity.required.is_empty()
        && pod.occupant.volumes.is_none();
    if hopeful && only_repelled && allowed.is_empty() {
        allowed = framework.eligible(pod);
    }
    allowed
}

/// How far a node is from having room, in multiples of the request.
fn distance(requests: &Resources, free: &Resources) -> u64 {
    let mut missing = requests.clone();
    missing -= free;
    missing.dominant_share(requests).to_bits()
}

impl Engine {
    /// An executor's own driver is batch work that will not end before it has run.
    pub(super) fn seat_of_driver(&self, id: AskId) -> Option<(NodeId, Resources)> {
        let driver = self.apps[self.line.asks[id].app].driver?;
        let seat = &self.framework.nodes()[self.pods[driver].seat?];
        Some((seat.node, seat.room.clone()))
    }

    /// A quick count, in which unlike members do not compete with each other.
    pub(super) fn placeable_once_drained(&mut self, id: AskId, members: &[Member]) -> usize {
        let ask = &self.line.asks[id];
        let (driver, mut placeable) = (self.seat_of_driver(id), 0);
        for alike in Member::runs(members) {
            let pod = candidate(&alike[0], ask, &self.apps[ask.app], self.effects.now);
            let mut usable = usable(&mut self.framework, &pod, true);
            usable.keep_only(&self.framework.equipped(&pod));
            let (nodes, requests) = (self.framework.nodes(), &pod.occupant.shape.requests);
            let mut left = alike.len();
            for node in usable.iter() {
                if self.framework.admitted_room_aside(&pod, node) {
                    let mut room = nodes[node].free_of_batch.clone();
                    driver
                        .iter()
                        .filter(|(at, _)| *at == node)
                        .for_each(|(_, taken)| room -= taken);
                    left = left.saturating_sub(requests.times_in(&room));
                }
                if left == 0 {
                    break;
                }
            }
            placeable += alike.len() - left;
        }
        placeable
    }

    pub(crate) fn fits_once_drained(&mut self, id: AskId, members: &[Member]) -> bool {
        if self.placeable_once_drained(id, members) < members.len() {
            return false;
        }
        if members.len() == 1 && !members[0].occupant.shape.depends_on_neighbours() {
            return true;
        }
        self.lift_holds();
        let (seats, is_whole) = self.plan_drain(id, members, false);
        self.framework.vacate_all(seats);
        is_whole
    }

    /// Seats the members on free room, and the rest on the nodes that are nearest to having room.
    /// If even that leaves some out, only the free room is kept: draining would be for nothing.
    pub(super) fn plan_drain(
        &mut self,
        id: AskId,
        members: &[Member],
        hopeful: bool,
    ) -> (Vec<SeatId>, bool) {
        let mut held: HashMap<NodeId, Resources> = self.seat_of_driver(id).into_iter().collect();
        let ask = &self.line.asks[id];
        let framework = &mut self.framework;
        let mut runs: Vec<_> = Member::runs(members).collect();
        runs.sort_by_cached_key(|alike| {
            let pod = candidate(&alike[0], ask, &self.apps[ask.app], self.effects.now);
            let size = pod.occupant.shape.requests.dominant_share(framework.nodes().capacity());
            (framework.equipped(&pod).len(), Reverse(size.to_bits()))
        });

        let (mut on_free_room, mut draining, mut is_whole) = (Vec::new(), Vec::new(), true);
        for alike in runs {
            let mut nearest: Option<BinaryHeap<Reverse<(u64, NodeId)>>> = None;
            for member in alike {
                let pod = candidate(member, ask, &self.apps[ask.app], self.effects.now);
                let shape = &member.occupant.shape;
                let free = nearest.is_none().then(|| framework.find(&pod)).flatten();
                let node = free.or_else(|| {
                    let usable = usable(framework, &pod, hopeful);
                    let nodes = framework.nodes();
                    let entry = |node: NodeId| {
                        Reverse((distance(&shape.requests, &nodes[node].free), node))
                    };
                    let nearest = nearest.get_or_insert_with(|| usable.iter().map(entry).collect());
                    std::iter::from_fn(|| nearest.pop()).map(|Reverse((_, node))| node).find(
                        |node: &NodeId| {
                            let mut room = nodes[*node].free_of_batch.clone();
                            held.get(node).into_iter().for_each(|held| room -= held);
                            usable.contains(*node)
                                && shape.requests.fits_in(&room)
                                && framework.admitted_room_aside(&pod, *node)
                        },
                    )
                });
                let Some(node) = node else {
                    is_whole = false;
                    break;
                };
                let seat = framework.seat(node, &member.occupant, Sitter::Tentative);
                *held.entry(node).or_default() += &shape.requests;
                if free.is_some() { &mut on_free_room } else { &mut draining }.push(seat);
                let stacks =
                    shape.host_ports.is_empty() && shape.pod_anti_affinity.required.is_empty();
                if let Some(nearest) = nearest.as_mut().filter(|_| stacks) {
                    nearest.push(Reverse((
                        distance(&shape.requests, &framework.nodes()[node].free),
                        node,
                    )));
                }
            }
        }
        if is_whole {
            on_free_room.append(&mut draining);
        }
        framework.vacate_all(draining);
        (on_free_room, is_whole)
    }
}
