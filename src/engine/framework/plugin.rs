//! The one trait that placement rules implement. The built-in ones have no other way in.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Preferences;
use crate::config::Config;
use crate::engine::exclusion::ExclusionView;
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::engine::protocol::{Action, Inference, Refusal};
use crate::model::devices::{DeviceKind, DeviceObject};
use crate::model::storage::{StorageKind, StorageObject};
use crate::model::{
    AppKey, Domain, Namespace, Node, Occupant, Pod, Resources, Shape, TaskReport, Text, Time, Uid,
};

/// A pod, or a member that is yet to come, for which a node is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub occupant: &'a Arc<Occupant>,
    pub app: &'a AppKey,
    /// It must be in each of these, to be close to the rest of its application.
    pub domains: &'a [Domain],
    pub waiting_since: Time,
    pub now: Time,
}

impl<'a> Candidate<'a> {
    /// One that has only just come, and may be in any domain.
    pub fn new(occupant: &'a Arc<Occupant>, app: &'a AppKey, now: Time) -> Self {
        Self { occupant, app, domains: &[], waiting_since: now, now }
    }
}

/// What a plugin's verdict depends on, which tells the engine when to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The node object and the pod's `NodeRules` alone. The verdict is cached.
    Node,
    /// The node's free room.
    Room,
    /// Anything else: other pods, other objects, time.
    Surroundings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PreBind {
    Ready,
    /// The pod keeps its room. It is asked about again after [`Effects::recheck`].
    Waiting,
    /// The pod gives up this node and is scheduled again.
    Failed(Text),
}

/// Something that has happened. `old` is `None` for an addition, and `new` for a removal.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Configured(&'a Config),
    /// Every object has been seen, and this process now schedules.
    Lead,
    /// The time that [`Plugin::next_deadline`] named has come.
    Deadline,
    Node {
        id: NodeId,
        old: Option<&'a Node>,
        new: Option<&'a Node>,
    },
    /// Any scheduler's pod, ended ones included.
    Pod {
        old: Option<&'a Pod>,
        new: Option<&'a Pod>,
    },
    Namespace {
        name: &'a Text,
        new: Option<&'a Namespace>,
    },
    Storage(&'a StorageObject),
    StorageGone(StorageKind, &'a Text),
    Devices(&'a DeviceObject),
    DevicesGone(DeviceKind, &'a Text),
    Inferred {
        app: &'a AppKey,
        inference: &'a Inference,
    },
    /// The last of an application's pods has ended. It may yet come back under the same key.
    AppEnded(&'a AppKey),
    Tasks(&'a TaskReport),
    Refused(&'a Action, &'a Refusal),
}

/// What plugins add to an explanation.
#[derive(Debug, Default)]
pub struct Advice {
    pub(in crate::engine) facts: Vec<(&'static str, String)>,
    pub(in crate::engine) remedies: Vec<String>,
    pub(in crate::engine) exclusions: Vec<ExclusionView>,
}

impl Advice {
    /// A line of fact, under a heading of a word or two.
    pub fn note(&mut self, topic: &'static str, line: impl Into<String>) {
        self.facts.push((topic, line.into()));
    }

    /// What would let the pod start, as a clause to follow "Or": "buy another licence".
    pub fn remedy(&mut self, clause: impl Into<String>) {
        self.remedies.push(clause.into());
    }
}

/// What a plugin asks of the engine.
#[derive(Debug, Default)]
pub struct Effects {
    pub(in crate::engine) now: Time,
    pub(in crate::engine) leading: bool,
    pub(in crate::engine) actions: Vec<Action>,
    pub(in crate::engine) retry_waiting: bool,
    pub(in crate::engine) evacuate: Vec<NodeId>,
    pub(in crate::engine) recheck: Vec<Uid>,
    pub(in crate::engine) incomplete_pods: BTreeSet<Uid>,
    pub(in crate::engine) incomplete_nodes: BTreeSet<Text>,
}

impl Effects {
    pub fn now(&self) -> Time {
        self.now
    }

    /// False before [`Change::Lead`].
    pub fn leading(&self) -> bool {
        self.leading
    }

    /// A standby must not write, so its actions are dropped.
    pub fn act(&mut self, action: Action) {
        if self.leading {
            self.actions.push(action);
        }
    }

    /// A pod that this plugin refused may now be accepted. The engine itself sees to that when a
    /// node, a namespace or a storage object changes, and when a pod takes or gives up room.
    pub fn retry_waiting(&mut self) {
        self.retry_waiting = true;
    }

    /// Filter the unused slots on this node again, and move those that are now refused.
    pub fn evacuate(&mut self, node: NodeId) {
        self.evacuate.push(node);
    }

    /// Call [`Plugin::pre_bind`] for this pod again.
    pub fn recheck(&mut self, pod: Uid) {
        self.recheck.push(pod);
    }

    /// Call [`Plugin::complete_shape`] for this pod again.
    pub fn complete_pod(&mut self, pod: Uid) {
        self.incomplete_pods.insert(pod);
    }

    /// Call [`Plugin::complete_node`] for this node again.
    pub fn complete_node(&mut self, name: Text) {
        self.incomplete_nodes.insert(name);
    }
}

/// A placement rule. The stages run in the order of the methods here, and all are optional.
///
/// The members of a gang are reserved one by one while it is planned, and unreserved if the plan
/// fails. So `filter`, `admits`, `score` and `reserve` must change nothing outside the plugin.
pub trait Plugin: Any + Send {
    fn basis(&self) -> Basis;

    /// Why this plugin refuses nodes for this pod, to follow a count: "had a taint that ...".
    fn refusal(&self, _pod: &Candidate, _nodes: &Nodes) -> Text {
        Text::new_static("were refused by a plugin")
    }

    /// Adds to what `muster explain` says of a pod that finds no node.
    fn advise(&self, _pod: &Candidate, _nodes: &Nodes, _advice: &mut Advice) {}

    /// The exclusions that this plugin has put on a node, for `muster nodes` and the dashboard.
    fn exclusions(&self, _node: NodeId, _nodes: &Nodes) -> Vec<ExclusionView> {
        Vec::new()
    }

    /// Whether other pods' going can turn this plugin's refusal of the pod into a yes. If so, the
    /// nodes that it refuses are candidates for a hold and for preemption.
    fn departures_matter(&self, _pod: &Candidate) -> bool {
        self.basis() != Basis::Node
    }

    /// Whether autoscalers would wrongly count on the nodes that this plugin refuses.
    fn is_hidden_from_autoscalers(&self) -> bool {
        false
    }

    /// Whether an autoscaler should add a node in place of one that this plugin refuses unseen.
    fn is_worth_a_node(&self, _pod: &Candidate, _refused: NodeId) -> bool {
        true
    }

    /// Adds to a node's resources what other objects say that it has. It may be called again on its
    /// own result.
    fn complete_node(&self, _node: &mut Node) {}

    /// Likewise for what a member requests, which queues then count. `None` leaves it as it is.
    /// There is no pod for a member that is yet to come.
    fn complete_shape(&self, _member: &Occupant, _pod: Option<&Pod>) -> Option<Shape> {
        None
    }

    /// Pre-filter and filter in one: removes nodes from `allowed`, by whole sets where it can.
    /// An error means that no node will do for now, and says why.
    fn filter(
        &mut self,
        _pod: &Candidate,
        _nodes: &Nodes,
        _allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        Ok(())
    }

    /// A filter that has to look at single nodes. It is asked about the best ones only, until one
    /// passes, and always after `filter` for the same pod.
    fn admits(&self, _pod: &Candidate, _node: NodeId, _nodes: &Nodes) -> bool {
        true
    }

    /// States soft preferences among the `allowed` nodes.
    fn score(
        &mut self,
        _pod: &Candidate,
        _nodes: &Nodes,
        _allowed: &NodeSet,
        _into: &mut Preferences,
    ) {
    }

    /// Orders nodes that are equally preferred, lowest first. The last plugin that answers decides.
    fn rank(&self, _node: &Node, _free: &Resources) -> Option<i64> {
        None
    }

    /// Something has taken room: any scheduler's pod, a slot, or a step of a plan.
    ///
    /// The node exists. Before its labels change or it goes, all that is on it is unreserved;
    /// after the change, it is reserved again.
    fn reserve(&mut self, _seat: SeatId, _occupant: &Arc<Occupant>, _node: NodeId, _nodes: &Nodes) {
    }

    fn unreserve(
        &mut self,
        _seat: SeatId,
        _occupant: &Arc<Occupant>,
        _node: NodeId,
        _nodes: &Nodes,
    ) {
    }

    /// Permit and pre-bind in one: may hold a seated pod back, without holding up any other.
    fn pre_bind(
        &mut self,
        _pod: &Pod,
        _seat: SeatId,
        _nodes: &Nodes,
        _effects: &mut Effects,
    ) -> PreBind {
        PreBind::Ready
    }

    /// `nodes` already shows the change.
    fn observe(&mut self, _change: Change, _nodes: &Nodes, _effects: &mut Effects) {}

    fn next_deadline(&self) -> Option<Time> {
        None
    }
}
