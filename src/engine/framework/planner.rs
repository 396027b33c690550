//! Finds nodes for all the members of a gang together, or for none.

use std::cmp::Reverse;

use super::{Candidate, Framework};
use crate::engine::nodes::{NodeId, SeatId, Sitter};

/// The best that a failed plan achieved. Nothing of it is left in place.
#[derive(Clone, Debug)]
pub struct Shortfall {
    /// The members that found room, by index.
    pub placed: Vec<(usize, NodeId)>,
    /// A member that found none once those were in place.
    pub stuck: usize,
}

impl Framework {
    /// Seats every member tentatively, and returns their seats in the members' order.
    /// Members that are alike are next to each other.
    pub fn plan(&mut self, members: &[Candidate]) -> Result<Vec<SeatId>, Shortfall> {
        let mut seated = Vec::with_capacity(members.len());
        let mut stuck: Option<usize> = None;
        for index in self.hardest_first(members) {
            let member = &members[index];
            if stuck.is_some_and(|stuck| members[stuck].occupant.shape == member.occupant.shape) {
                continue;
            }
            match self.find(member) {
                Some(node) => {
                    seated.push((index, self.seat(node, member.occupant, Sitter::Tentative)))
                }
                None => stuck = Some(index),
            }
        }
        if let Some(stuck) = stuck {
            let placed = seated.into_iter().map(|(index, seat)| (index, self.vacate(seat).node));
            return Err(Shortfall { placed: placed.collect(), stuck });
        }
        seated.sort_unstable();
        Ok(seated.into_iter().map(|(_, seat)| seat).collect())
    }

    /// Members with few nodes to choose from go first, then large ones, so that an easy driver
    /// does not take the only node that an executor can use.
    fn hardest_first(&mut self, members: &[Candidate]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..members.len()).collect();
        let alike = |a: &Candidate, b: &Candidate| a.occupant.shape == b.occupant.shape;
        if members.windows(2).all(|pair| alike(&pair[0], &pair[1])) {
            return order;
        }
        let mut difficulty = Vec::with_capacity(members.len());
        for run in members.chunk_by(alike) {
            let size = run[0].occupant.shape.requests.dominant_share(self.nodes.capacity());
            let key = (self.eligible(&run[0]).len(), Reverse(size.to_bits()));
            difficulty.extend(std::iter::repeat_n(key, run.len()));
        }
        order.sort_by_key(|index| difficulty[*index]);
        order
    }
}
