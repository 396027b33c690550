//! A bounded search with backtracking, over both the nodes and the order of a small gang.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::in_members_order;
use super::kinds::Kind;
use crate::engine::framework::{Candidate, Framework};
use crate::engine::nodes::{NodeId, SeatId, Sitter};
use crate::model::Text;
use crate::model::keys::HOSTNAME;

const MOST_MEMBERS: usize = 32;
/// How many of its best nodes a member tries, in one round after another. Narrow rounds get to
/// revise their first choices before the steps run out.
const WIDTHS: [usize; 2] = [2, 32];
/// A narrow round picks its nodes from this many.
const SAMPLED_NODES: usize = 8;
/// For each round. A step runs the filters once, or takes one seat.
const STEPS: usize = 1000;

struct Search<'a> {
    framework: &'a mut Framework,
    members: &'a [Candidate<'a>],
    kinds: &'a [Kind<'a>],
    /// The labels by which the gang's rules tell nodes apart, host names aside.
    keys: Vec<&'a Text>,
    /// How many of each kind are seated.
    done: Vec<usize>,
    seated: Vec<(usize, SeatId)>,
    /// Hashes of the arrangements that led nowhere, however they were reached.
    dead_ends: HashSet<u64>,
    width: usize,
    steps: usize,
}

impl Framework {
    pub(super) fn search(&mut self, members: &[Candidate], kinds: &[Kind]) -> Option<Vec<SeatId>> {
        if members.len() > MOST_MEMBERS {
            return None;
        }
        let mut keys: Vec<_> = kinds.iter().flat_map(Kind::keys).flatten().collect();
        keys.retain(|key| *key != HOSTNAME);
        let mut search = Search {
            framework: self,
            members,
            kinds,
            keys,
            done: vec![0; kinds.len()],
            seated: Vec::new(),
            dead_ends: HashSet::default(),
            width: 0,
            steps: 0,
        };
        let found = WIDTHS.into_iter().any(|width| {
            (search.width, search.steps) = (width, STEPS);
            search.dead_ends.clear();
            search.extend(0)
        });
        found.then(|| in_members_order(search.seated))
    }
}

impl Search<'_> {
    /// Seats all the members that are left, or none.
    fn extend(&mut self, arrangement: u64) -> bool {
        if self.seated.len() == self.members.len() {
            return true;
        }
        for (kind, nodes) in self.moves() {
            let member = self.kinds[kind].members[self.done[kind]];
            for node in nodes {
                let next = arrangement.wrapping_add(FixedState::default().hash_one((kind, node)));
                if self.steps == 0 || !self.dead_ends.insert(next) {
                    continue;
                }
                self.steps -= 1;
                let seat =
                    self.framework.seat(node, self.members[member].occupant, Sitter::Tentative);
                self.seated.push((member, seat));
                self.done[kind] += 1;
                if self.extend(next) {
                    return true;
                }
                self.done[kind] -= 1;
                self.seated.pop();
                self.framework.vacate(seat);
            }
        }
        false
    }

    /// The kinds worth placing next, each with its nodes. The one with the fewest goes first.
    fn moves(&mut self) -> Vec<(usize, Vec<NodeId>)> {
        let mut moves = Vec::new();
        for (at, kind) in self.kinds.iter().enumerate() {
            let Some(member) = kind.members.get(self.done[at]) else { continue };
            let nodes = self.nodes_for(&self.members[*member]);
            if nodes.is_empty() && !kind.is_helped {
                return Vec::new();
            }
            moves.push((at, nodes));
        }
        moves.sort_by_key(|(_, nodes)| if nodes.is_empty() { usize::MAX } else { nodes.len() });
        if self.kinds[moves[0].0].is_entangled {
            moves.retain(|(kind, _)| self.kinds[*kind].is_entangled);
        } else {
            moves.truncate(1);
        }
        moves.iter_mut().for_each(|(_, nodes)| nodes.truncate(self.width));
        moves
    }

    /// The best nodes, with those that are just like an earlier one last.
    fn nodes_for(&mut self, member: &Candidate) -> Vec<NodeId> {
        self.steps = self.steps.saturating_sub(1);
        let tiers = self.framework.tiers(member);
        let nodes = &self.framework.nodes;
        let domain = |node: NodeId, key: &Text| nodes.node(node)?.labels.get(key);
        let alike = |a: NodeId, b: NodeId| {
            nodes[a].free == nodes[b].free
                && self.keys.iter().all(|key| domain(a, key) == domain(b, key))
        };
        let (mut distinct, mut repeats) = (Vec::new(), Vec::new());
        for node in self.framework.fitting(member, &tiers).take(self.width.max(SAMPLED_NODES)) {
            let is_repeat = distinct.iter().any(|other| alike(node, *other));
            if is_repeat { &mut repeats } else { &mut distinct }.push(node);
        }
        distinct.append(&mut repeats);
        distinct
    }
}
