//! Finds nodes for all the members of a gang together, or for none.
//!
//! One greedy pass places nearly every gang. When it fails, and the room is not plainly missing,
//! the pass is repeated in other domains, in other orders and with tighter packing. A small gang
//! then gets a search with backtracking. Every stage is bounded.

mod bounds;
mod kinds;
mod mixes;
mod ranking;
mod retry;
mod search;

use std::cmp::Reverse;

use ranking::Ranking;

use super::{Candidate, Framework};
use crate::engine::nodes::{NodeId, NodeSet, SeatId, Sitter};
use crate::model::{Shape, Spread};

/// Keeps a pass linear, even if each member can only follow the one after it.
const SETBACKS_PER_MEMBER: usize = 8;

/// The best that a failed plan achieved. Nothing of it is left in place.
#[derive(Clone, Debug)]
pub struct Shortfall {
    /// The members that found room, by index.
    pub placed: Vec<(usize, NodeId)>,
    /// A member that found none once those were in place.
    pub stuck: usize,
    /// The free room adds up to enough, so an autoscaler may think that the members fit.
    pub is_close: bool,
}

type Plan = Result<Vec<SeatId>, Shortfall>;

/// Members that a greedy pass places one after the other, until one of them finds no node.
#[derive(Clone, Copy)]
struct Run<'a> {
    members: &'a [usize],
    /// The nodes that they are confined to, on top of their own rules.
    within: Option<&'a NodeSet>,
    /// Fill each node before the next is taken, whatever the scores say.
    packed: bool,
}

impl<'a> Run<'a> {
    fn of(members: &'a [usize]) -> Self {
        Self { members, within: None, packed: false }
    }
}

/// Whether placing other pods can open up a node for this one.
fn can_be_helped(shape: &Shape) -> bool {
    !shape.pod_affinity.required.is_empty() || shape.spread.iter().any(Spread::is_hard)
}

fn in_members_order(mut seated: Vec<(usize, SeatId)>) -> Vec<SeatId> {
    seated.sort_unstable();
    seated.into_iter().map(|(_, seat)| seat).collect()
}

impl Framework {
    /// Seats every member tentatively, and returns their seats in the members' order.
    /// Members that are alike are next to each other.
    pub fn plan(&mut self, members: &[Candidate]) -> Result<Vec<SeatId>, Shortfall> {
        if let [only] = members {
            let node = self.find(only).ok_or(Shortfall {
                placed: Vec::new(),
                stuck: 0,
                is_close: false,
            })?;
            return Ok(vec![self.seat(node, only.occupant, Sitter::Tentative)]);
        }
        let order = self.hardest_first(members);
        let alike = |a: &usize, b: &usize| members[*a].occupant.shape == members[*b].occupant.shape;
        let runs: Vec<_> = order.chunk_by(alike).map(Run::of).collect();
        self.pass(members, runs).or_else(|shortfall| self.retry(members, &order, shortfall))
    }

    /// Members with few nodes to choose from go first, then large ones, so that an easy driver
    /// does not take the only node that an executor can use.
    fn hardest_first(&mut self, members: &[Candidate]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..members.len()).collect();
        let alike = |a: &Candidate, b: &Candidate| {
            a.occupant.shape == b.occupant.shape && a.occupant.volumes == b.occupant.volumes
        };
        if members.windows(2).all(|pair| alike(&pair[0], &pair[1])) {
            return order;
        }
        let mut difficulty = Vec::with_capacity(members.len());
        for run in members.chunk_by(alike) {
            let first = &run[0];
            let choices = match first.occupant.volumes {
                Some(_) if !can_be_helped(&first.occupant.shape) => self.allowed(first),
                _ if !first.domains.is_empty() => self.possible(first),
                _ => self.eligible(first),
            };
            let size = first.occupant.shape.requests.dominant_share(self.nodes.capacity());
            difficulty
                .extend(std::iter::repeat_n((choices.len(), Reverse(size.to_bits())), run.len()));
        }
        order.sort_by_key(|index| difficulty[*index]);
        order
    }

    /// Gives each member its best node. Runs that others can help are tried again after those.
    fn pass(&mut self, members: &[Candidate], mut runs: Vec<Run>) -> Plan {
        let mut seated = Vec::with_capacity(members.len());
        let shape = |run: &Run| &members[run.members[0]].occupant.shape;
        let (mut is_first_round, mut setbacks) = (true, 0);
        loop {
            let before = seated.len();
            for run in runs.iter_mut().filter(|run| !run.members.is_empty()) {
                if is_first_round || can_be_helped(shape(run)) {
                    self.place_run(members, run, &mut seated);
                }
            }
            runs.retain(|run| !run.members.is_empty());
            // One that only lacks its partners is not the cause.
            let cause = runs.iter().min_by_key(|run| !shape(run).pod_affinity.required.is_empty());
            let Some(cause) = cause else { return Ok(in_members_order(seated)) };
            setbacks += runs.len();
            if seated.len() == before || setbacks > SETBACKS_PER_MEMBER * members.len() {
                let placed =
                    seated.into_iter().map(|(index, seat)| (index, self.vacate(seat).node));
                return Err(Shortfall {
                    placed: placed.collect(),
                    stuck: cause.members[0],
                    is_close: false,
                });
            }
            is_first_round = false;
        }
    }

    /// Leaves in the run the members that are not placed.
    fn place_run(
        &mut self,
        members: &[Candidate],
        run: &mut Run,
        seated: &mut Vec<(usize, SeatId)>,
    ) {
        let (mut last, mut ranking) = (None, Ranking::new(members.len(), run.within));
        while let [index, rest @ ..] = run.members {
            let member = &members[*index];
            let again = last.filter(|node| run.packed && self.fits(member, *node));
            last = again.or_else(|| ranking.best_node(self, member));
            let Some(node) = last else { return };
            seated.push((*index, self.seat(node, member.occupant, Sitter::Tentative)));
            run.members = rest;
        }
    }
}
