//! Runs the plugins: finds nodes for pods, and keeps plugins and nodes in step as room is taken.

mod diagnosis;
mod planner;
mod plugin;
mod preferences;

use std::any::Any;
use std::sync::Arc;

use foldhash::HashMap;

pub use diagnosis::{Diagnosis, RefusedNodes};
pub use planner::Shortfall;
pub use plugin::{Advice, Basis, Candidate, Change, Effects, Plugin, PreBind};
pub use preferences::Preferences;

use super::estimates::Run;
use super::exclusion::ExclusionView;
use super::nodes::{NodeId, NodeSet, Nodes, Seat, SeatId, Sitter};
use crate::model::{Node, NodeRules, Occupant, Pod, Resources, Text, Time};

const MAX_CACHED_RULES: usize = 1024;

pub struct Framework {
    nodes: Nodes,
    plugins: Vec<Box<dyn Plugin>>,
    /// The verdict of the [`Basis::Node`] plugins, until any node changes.
    eligible: HashMap<NodeRules, NodeSet>,
}

impl Framework {
    pub fn new(plugins: Vec<Box<dyn Plugin>>) -> Self {
        Self { nodes: Nodes::default(), plugins, eligible: HashMap::default() }
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn plugin<P: Plugin>(&self) -> Option<&P> {
        self.plugins.iter().find_map(|plugin| (plugin.as_ref() as &dyn Any).downcast_ref())
    }

    pub fn complete_node(&self, node: &mut Node) {
        self.plugins.iter().for_each(|plugin| plugin.complete_node(node));
    }

    pub fn complete_pod(&self, pod: &mut Pod) {
        for plugin in &self.plugins {
            if let Some(shape) = plugin.complete_shape(&pod.occupant, Some(pod)) {
                Arc::make_mut(&mut pod.occupant).shape = shape.into();
            }
        }
    }

    pub(super) fn complete_absent(&self, member: &mut Arc<Occupant>) {
        for plugin in &self.plugins {
            if let Some(shape) = plugin.complete_shape(member, None) {
                Arc::make_mut(member).shape = shape.into();
            }
        }
    }

    /// The nodes that the pod's own rules allow, whatever runs there.
    pub fn eligible(&mut self, pod: &Candidate) -> NodeSet {
        let rules = &pod.occupant.shape.node_rules;
        if let Some(known) = self.eligible.get(rules) {
            return known.clone();
        }
        let mut allowed = self.nodes.all().clone();
        self.narrow(Basis::Node, pod, &mut allowed);
        if self.eligible.len() >= MAX_CACHED_RULES {
            self.eligible.clear();
        }
        self.eligible.insert(rules.clone(), allowed.clone());
        allowed
    }

    /// The eligible nodes that have every kind of resource that the pod requests.
    pub fn equipped(&mut self, pod: &Candidate) -> NodeSet {
        let mut equipped = self.eligible(pod);
        self.narrow(Basis::Room, pod, &mut equipped);
        equipped
    }

    /// The nodes that every filter allows, room aside.
    pub fn allowed(&mut self, pod: &Candidate) -> NodeSet {
        let mut allowed = self.eligible(pod);
        self.narrow(Basis::Surroundings, pod, &mut allowed);
        allowed
    }

    /// The best node for a pod.
    pub fn find(&mut self, pod: &Candidate) -> Option<NodeId> {
        let tiers = self.tiers(pod);
        self.fitting(pod, &tiers).next()
    }

    /// Whether every filter lets the pod onto this node.
    pub fn fits(&mut self, pod: &Candidate, node: NodeId) -> bool {
        let mut allowed = self.allowed(pod);
        self.narrow(Basis::Room, pod, &mut allowed);
        allowed.contains(node) && self.admitted(pod, node)
    }

    /// The nodes that could take the pod if enough other pods left them.
    pub(super) fn possible(&mut self, pod: &Candidate) -> NodeSet {
        let mut possible = self.equipped(pod);
        for plugin in &mut self.plugins {
            if plugin.basis() == Basis::Surroundings
                && !plugin.departures_matter(pod)
                && plugin.filter(pod, &self.nodes, &mut possible).is_err()
            {
                possible.clear();
            }
        }
        possible
    }

    /// Whether the plugins that no departure would move let the pod onto this possible node.
    pub(super) fn admitted_whoever_leaves(&self, pod: &Candidate, node: NodeId) -> bool {
        let mut unmoved = self.plugins.iter().filter(|plugin| !plugin.departures_matter(pod));
        unmoved.all(|plugin| plugin.admits(pod, node, &self.nodes))
    }

    pub(super) fn advice(&self, pod: &Candidate) -> Advice {
        let mut advice = Advice::default();
        self.plugins.iter().for_each(|plugin| plugin.advise(pod, &self.nodes, &mut advice));
        advice
    }

    pub(super) fn exclusions(&self, node: NodeId) -> Vec<ExclusionView> {
        self.plugins.iter().flat_map(|plugin| plugin.exclusions(node, &self.nodes)).collect()
    }

    /// Whether every filter but those on room lets the pod onto this node of [`Self::allowed`].
    pub fn admitted_room_aside(&self, pod: &Candidate, node: NodeId) -> bool {
        let mut others = self.plugins.iter().filter(|plugin| plugin.basis() != Basis::Room);
        others.all(|plugin| plugin.admits(pod, node, &self.nodes))
    }

    /// Takes room for all that an occupant requests.
    pub fn seat(&mut self, node: NodeId, occupant: &Arc<Occupant>, sitter: Sitter) -> SeatId {
        self.occupy(Seat::of(node, occupant, sitter))
    }

    pub fn occupy(&mut self, seat: Seat) -> SeatId {
        let id = self.nodes.insert_seat(seat);
        self.lower(id);
        id
    }

    /// Returns the seat, with which [`Self::occupy`] undoes this.
    pub fn vacate(&mut self, id: SeatId) -> Seat {
        self.lift(id);
        self.nodes.remove_seat(id)
    }

    /// Takes a seat off its node and keeps its id, until [`Self::lower`].
    pub(super) fn lift(&mut self, id: SeatId) {
        self.tell_plugins(id, false);
        self.nodes.lift_seat(id);
        self.rerank(self.nodes[id].node);
    }

    pub(super) fn lower(&mut self, id: SeatId) {
        self.nodes.lower_seat(id);
        self.rerank(self.nodes[id].node);
        self.tell_plugins(id, true);
    }

    /// Changes what a seat takes, and what placement rules see of it.
    pub(super) fn resize(&mut self, id: SeatId, room: Resources, occupant: Option<Arc<Occupant>>) {
        self.lift(id);
        let seat = self.nodes.seat_mut(id);
        (seat.room, seat.occupant) = (room, occupant);
        self.lower(id);
    }

    /// Takes back the seats of a plan.
    pub fn vacate_all(&mut self, seats: Vec<SeatId>) {
        seats.into_iter().for_each(|seat| drop(self.vacate(seat)));
    }

    /// Hands a tentative seat to the pod or slot that it was planned for.
    pub(super) fn confirm(&mut self, id: SeatId, sitter: Sitter, run: Run) {
        let seat = self.nodes.seat_mut(id);
        (seat.sitter, seat.run) = (sitter, Some(run));
    }

    pub fn node_id(&mut self, name: &Text) -> NodeId {
        self.nodes.intern(name)
    }

    pub fn forget_if_unused(&mut self, node: NodeId) {
        self.nodes.forget_if_unused(node);
    }

    /// Adds, changes or removes a node, and returns it as it was.
    pub fn replace_node(
        &mut self,
        id: NodeId,
        new: Option<Node>,
        effects: &mut Effects,
    ) -> Option<Node> {
        let relabelled =
            self.nodes.node(id).map(|old| &old.labels) != new.as_ref().map(|new| &new.labels);
        let moving = if relabelled { self.nodes[id].seats.clone() } else { Vec::new() };
        moving.iter().for_each(|seat| self.tell_plugins(*seat, false));
        let old = self.nodes.replace(id, new);
        self.eligible.clear();
        self.rerank(id);
        for plugin in &mut self.plugins {
            let change = Change::Node { id, old: old.as_ref(), new: self.nodes.node(id) };
            plugin.observe(change, &self.nodes, effects);
        }
        moving.iter().for_each(|seat| self.tell_plugins(*seat, true));
        old
    }

    pub fn observe(&mut self, change: Change, effects: &mut Effects) {
        for plugin in &mut self.plugins {
            plugin.observe(change, &self.nodes, effects);
        }
        if matches!(change, Change::Configured(_)) {
            self.eligible.clear();
            self.nodes.all().clone().iter().for_each(|node| self.rerank(node));
        }
    }

    pub fn pre_bind(&mut self, pod: &Pod, seat: SeatId, effects: &mut Effects) -> PreBind {
        let mut verdicts =
            self.plugins.iter_mut().map(|plugin| plugin.pre_bind(pod, seat, &self.nodes, effects));
        verdicts.find(|verdict| *verdict != PreBind::Ready).unwrap_or(PreBind::Ready)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.plugins.iter().filter_map(|plugin| plugin.next_deadline()).min()
    }

    pub fn pass_deadlines(&mut self, effects: &mut Effects) {
        for plugin in &mut self.plugins {
            if plugin.next_deadline().is_some_and(|deadline| deadline <= effects.now) {
                plugin.observe(Change::Deadline, &self.nodes, effects);
            }
        }
    }

    /// The nodes that the filters allow, in sets of equal preference, the most preferred first.
    fn tiers(&mut self, pod: &Candidate) -> Vec<NodeSet> {
        let mut allowed = self.allowed(pod);
        self.narrow(Basis::Room, pod, &mut allowed);
        self.preferences(pod, &allowed).into_tiers(allowed)
    }

    /// The nodes of `tiers` that the pod fits on, best first.
    fn fitting<'a>(
        &'a self,
        pod: &'a Candidate,
        tiers: &'a [NodeSet],
    ) -> impl Iterator<Item = NodeId> {
        let requests = &pod.occupant.shape.requests;
        let roomy = tiers.iter().flat_map(|tier| self.nodes.with_room(requests, tier));
        roomy.filter(|node| self.admitted(pod, *node))
    }

    fn admitted(&self, pod: &Candidate, node: NodeId) -> bool {
        self.plugins.iter().all(|plugin| plugin.admits(pod, node, &self.nodes))
    }

    fn narrow(&mut self, basis: Basis, pod: &Candidate, allowed: &mut NodeSet) {
        for plugin in self.plugins.iter_mut().filter(|plugin| plugin.basis() == basis) {
            if plugin.filter(pod, &self.nodes, allowed).is_err() {
                return allowed.clear();
            }
        }
    }

    fn tell_plugins(&mut self, id: SeatId, taken: bool) {
        let Seat { node, occupant: Some(occupant), .. } = &self.nodes[id] else { return };
        if self.nodes.node(*node).is_none() {
            return;
        }
        for plugin in &mut self.plugins {
            if taken {
                plugin.reserve(id, occupant, *node, &self.nodes);
            } else {
                plugin.unreserve(id, occupant, *node, &self.nodes);
            }
        }
    }

    fn rerank(&mut self, id: NodeId) {
        let state = &self.nodes[id];
        let rank = state.node.as_ref().map(|node| {
            let mut ranks =
                self.plugins.iter().rev().filter_map(|plugin| plugin.rank(node, &state.free));
            ranks.next().unwrap_or_default()
        });
        self.nodes.rerank(id, rank);
    }
}
