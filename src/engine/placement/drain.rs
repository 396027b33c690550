//! What the nodes can take as the work on them ends, and how soon.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;

use super::{Assuming, Departures, Placement, Ranking, Request, Trial};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId, Sitter};
use crate::model::{Resources, Time};

/// The soonest start is looked for among this many of the roomiest nodes, and two more a member.
const NODES_COMPARED: usize = 64;
/// Up to this many seats, a request that clearing node by node cannot place is also tried with
/// all finite work gone.
const MOST_SEATS_LIFTED: usize = 5000;

/// Whether a request would fit today's nodes once all finite work had ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    pub obstacle: Option<Obstacle>,
    /// The members that there would be room for, each kind counted by itself.
    pub placeable: usize,
    /// When the youngest of the nodes that have that room was created.
    pub newest_node: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    TooFewNodes,
    /// There is room for each kind of member, but no plan has them all.
    Rules,
}

/// Where a request would go as running work ends.
#[derive(Clone, Debug, Default)]
pub struct Drain {
    /// In the members' order.
    pub nodes: Vec<NodeId>,
    /// What has to end first.
    pub awaited: Vec<SeatId>,
}

/// Work leaves in the order of its expected ends.
struct Endings<'a> {
    request: &'a Request,
    now: Time,
    /// Compared as well as the roomiest, so that a hold stays where it has been draining.
    favourites: &'a [NodeId],
    ranking: Ranking<(Time, u64)>,
    /// What has yet to leave each node that was looked at, the soonest last.
    staying: HashMap<NodeId, Vec<(Time, SeatId)>>,
    left: Vec<(NodeId, Time, SeatId)>,
    /// The shortest wait of the domains that have been compared.
    shortest: Option<Duration>,
}

impl Request {
    /// When a seat is expected to come free for this request.
    pub fn expected_end(&self, nodes: &Nodes, seat: SeatId, now: Time) -> Option<Time> {
        nodes[seat].expected_end(now).filter(|_| Some(seat) != self.coordinator)
    }
}

impl Endings<'_> {
    fn on(&mut self, nodes: &Nodes, node: NodeId) -> &mut Vec<(Time, SeatId)> {
        self.staying.entry(node).or_insert_with(|| {
            let end =
                |seat: &SeatId| Some((self.request.expected_end(nodes, *seat, self.now)?, *seat));
            let mut ends: Vec<_> = nodes[node].seats.iter().filter_map(end).collect();
            ends.sort_unstable_by_key(|(end, seat)| Reverse((*end, nodes[*seat].sitter)));
            ends
        })
    }

    /// When the node has the room; among equals, the one that lacks least is better.
    fn cost(&mut self, nodes: &Nodes, node: NodeId, requests: &Resources) -> Option<(Time, u64)> {
        let mut free = nodes[node].free.clone();
        let lacking = requests.beyond(&free).dominant_share(requests).to_bits();
        let (end, _) = self.on(nodes, node).iter().rev().find(|(_, seat)| {
            free += &nodes[*seat].room;
            requests.fits_in(&free)
        })?;
        Some((*end, lacking))
    }
}

impl Departures for Endings<'_> {
    fn begin(&mut self, nodes: &Nodes, possible: &NodeSet, requests: &Resources, count: usize) {
        let favourites = self.favourites;
        let is_possible = |node: &NodeId| {
            possible.contains(*node) && requests.fits_in(&nodes[*node].free_of_batch)
        };
        let mut priced = |node| Some((self.cost(nodes, node, requests)?, node));
        let roomiest = nodes.roomiest_first().filter(is_possible).filter_map(&mut priced);
        let mut costs: Vec<_> = roomiest.take(NODES_COMPARED + 2 * count).collect();
        costs.extend(favourites.iter().copied().filter(is_possible).filter_map(priced));
        self.ranking = costs.into_iter().collect();
    }

    fn best_node(
        &mut self,
        nodes: &Nodes,
        among: &NodeSet,
        requests: &Resources,
    ) -> Option<NodeId> {
        let mut ranking = std::mem::take(&mut self.ranking);
        let best = ranking
            .cheapest(|node| among.contains(node).then(|| self.cost(nodes, node, requests))?);
        self.ranking = ranking;
        best
    }

    fn next(&mut self, nodes: &Nodes, node: NodeId, _: &Resources) -> Option<Vec<SeatId>> {
        let (end, seat) = self.on(nodes, node).pop()?;
        self.left.push((node, end, seat));
        Some(vec![seat])
    }

    fn retract(&mut self) {
        if let Some((node, end, seat)) = self.left.pop() {
            self.staying.entry(node).or_default().push((end, seat));
        }
    }

    fn count(&self) -> usize {
        self.left.len()
    }

    /// A hold leaves the domain that it has been draining only for one that takes half as long.
    fn is_cheapest_yet(&mut self, is_favourite: bool) -> bool {
        let wait =
            self.left.iter().map(|(_, end, _)| end.since(self.now)).max().unwrap_or_default();
        let wait = if is_favourite { wait / 2 } else { wait };
        let is_shortest = self.shortest.is_none_or(|it| wait < it);
        self.shortest = self.shortest.filter(|_| !is_shortest).or(Some(wait));
        is_shortest
    }

    fn favourite(&self) -> Option<NodeId> {
        self.favourites.last().copied()
    }
}

impl Trial<'_> {
    /// The plan that is expected to start soonest. `None` if no ending of finite work gives one.
    pub fn drain(mut self, request: &Request, favourites: &[NodeId]) -> Option<Drain> {
        let now = self.now();
        let (ranking, staying, left, shortest) = Default::default();
        let mut endings = Endings { request, now, favourites, ranking, staying, left, shortest };
        if let Ok(nodes) = self.plan(request, Assuming::Leaving(&mut endings)) {
            let awaited = endings.left.into_iter().map(|(.., seat)| seat).collect();
            return Some(Drain { nodes, awaited });
        }
        // What is in the way may be on another node of the zone.
        let nodes = Some(self.nodes()).filter(|nodes| nodes.seat_count() <= MOST_SEATS_LIFTED)?;
        let seats = nodes.all().iter().flat_map(|node| &nodes[node].seats).copied();
        let ends = |seat: &SeatId| request.expected_end(nodes, *seat, now).is_some();
        let mut awaited: Vec<_> = seats.filter(ends).collect();
        awaited.iter().for_each(|seat| self.lift(*seat));
        let nodes = self.plan(request, Assuming::Now).ok()?;
        awaited.extend(endings.left.into_iter().map(|(.., seat)| seat));
        let used: NodeSet = nodes.iter().copied().collect();
        awaited.retain(|seat| used.contains(self.nodes()[*seat].node));
        Some(Drain { nodes, awaited })
    }
}

impl Placement {
    pub fn fit_once_drained(&mut self, request: &Request) -> Fit {
        let (mut fit, mut is_certain) = (Fit::default(), request.members.len() == 1);
        for alike in request.alike() {
            let pod = request.candidate(&alike[0], self.now);
            let possible = self.framework.possible(&pod);
            let (nodes, requests) = (self.framework.nodes(), alike[0].requests());
            let (mut left, mut last) = (alike.len(), None);
            for node in possible.iter().filter(|node| requests.fits_in(&nodes[*node].free_of_batch))
            {
                let count = requests.times_in(&self.room_once_drained(node, request));
                if count > 0 && self.framework.admitted_whoever_leaves(&pod, node) {
                    let created = nodes.node(node).map(|node| node.created).unwrap_or_default();
                    (left, last) = (left.saturating_sub(count), Some(node));
                    fit.newest_node = fit.newest_node.max(created);
                }
                if left == 0 {
                    break;
                }
            }
            fit.placeable += alike.len() - left;
            // A lone pod that only lacks room on such a node needs no plan.
            is_certain = is_certain
                && last.is_some_and(|node| {
                    self.framework.allowed(&pod).contains(node)
                        && self.framework.admitted_room_aside(&pod, node)
                });
        }
        if fit.placeable < request.members.len() {
            fit.obstacle = Some(Obstacle::TooFewNodes);
        } else if !is_certain && self.trial().drain(request, &[]).is_none() {
            fit.obstacle = Some(Obstacle::Rules);
        }
        fit
    }

    fn room_once_drained(&self, node: NodeId, request: &Request) -> Resources {
        let nodes = self.nodes();
        let mut room = nodes[node].free_of_batch.clone();
        for seat in nodes[node].seats.iter().filter(|seat| Some(**seat) != request.slot) {
            if nodes[*seat].sitter != Sitter::Foreign
                && request.expected_end(nodes, *seat, self.now).is_none()
            {
                room -= &nodes[*seat].room;
            }
        }
        room
    }
}
