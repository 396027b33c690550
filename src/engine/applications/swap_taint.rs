//! The taint that keeps another scheduler's waiting pod out of the gap in a swap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::engine::audit::Discrepancy;
use crate::engine::framework::{Candidate, Effects};
use crate::engine::ids::PodId;
use crate::engine::nodes::{NodeId, Nodes};
use crate::engine::placement::Placement;
use crate::engine::protocol::{Action, NodePatch};
use crate::engine::timers::Timers;
use crate::model::{AppKey, Node, Occupant, Pod, Resources, Shape, Time, keys};

/// Other schedulers learn of nodes and of pods through separate watches, so the taint comes this
/// long before the swap and stays this long after it.
const MARGIN: Duration = Duration::from_millis(150);
/// A swap goes ahead without a taint that takes longer than this to appear.
const PATIENCE: Duration = Duration::from_secs(5);
/// With more kinds of waiting pod than this, one is taken to fit.
const MAX_RIVALS_CHECKED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Adding,
    Settling,
    InPlace,
    Lingering,
    Removing,
}

#[derive(Debug)]
struct SwapTaint {
    state: State,
    /// The pods that are being swapped in behind it.
    pods: BTreeSet<PodId>,
}

#[derive(Debug, Default)]
pub struct SwapTaints {
    by_node: BTreeMap<NodeId, SwapTaint>,
    by_pod: HashMap<PodId, NodeId>,
    /// Other schedulers' waiting pods: one of each shape, and how many there are.
    rivals: HashMap<Arc<Shape>, (Arc<Occupant>, usize)>,
    timers: Timers<NodeId>,
}

impl SwapTaints {
    pub fn count_rivals(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let is_rival = |pod: &&Pod| pod.membership.is_none() && pod.awaits_node();
        if let Some(Pod { occupant, .. }) = new.filter(is_rival) {
            self.rivals.entry(occupant.shape.clone()).or_insert_with(|| (occupant.clone(), 0)).1 +=
                1;
        }
        if let Some(Pod { occupant, .. }) = old.filter(is_rival)
            && let Some((_, count)) = self.rivals.get_mut(&occupant.shape)
        {
            *count -= 1;
            if *count == 0 {
                self.rivals.remove(&occupant.shape);
            }
        }
    }

    pub fn has_rivals(&self) -> bool {
        !self.rivals.is_empty()
    }

    pub fn has_rival_for(
        &self,
        room: &Resources,
        node: NodeId,
        now: Time,
        placement: &mut Placement,
    ) -> bool {
        self.rivals.len() > MAX_RIVALS_CHECKED
            || self.rivals.values().any(|(occupant, _)| {
                let app = AppKey::default();
                let rival = Candidate::new(occupant, &app, now);
                occupant.shape.requests.fits_in(room) && placement.eligible(&rival).contains(node)
            })
    }

    pub fn covers(&self, pod: PodId) -> bool {
        self.by_pod.contains_key(&pod)
    }

    /// Whether the pod's placeholder may go now. If not, [`Self::pass_deadline`] says when it may.
    pub fn is_ready_for(&self, pod: PodId) -> bool {
        let taint = self.by_pod.get(&pod).and_then(|node| self.by_node.get(node));
        taint.is_none_or(|taint| taint.state == State::InPlace)
    }

    pub fn cover(&mut self, pod: PodId, node: NodeId, nodes: &Nodes, effects: &mut Effects) {
        self.by_pod.insert(pod, node);
        match self.by_node.get_mut(&node) {
            Some(taint) => drop(taint.pods.insert(pod)),
            None => self.set(node, State::Adding, [pod].into(), nodes, effects),
        }
        self.sync(node, nodes, effects);
    }

    pub fn leave(&mut self, pod: PodId, nodes: &Nodes, effects: &mut Effects) {
        let Some(node) = self.by_pod.remove(&pod) else { return };
        if let Some(taint) = self.by_node.get_mut(&node) {
            taint.pods.remove(&pod);
            self.sync(node, nodes, effects);
        }
    }

    /// Moves a node's taint on by what the node shows. One that a crash left behind is removed.
    pub fn sync(&mut self, node: NodeId, nodes: &Nodes, effects: &mut Effects) {
        let is_shown = nodes.node(node).map(|node| node.has_swap_taint);
        let Some(SwapTaint { state, pods }) = self.by_node.remove(&node) else {
            if is_shown == Some(true) {
                self.set(node, State::Lingering, BTreeSet::new(), nodes, effects);
            }
            return;
        };
        let next = match (state, is_shown, pods.is_empty()) {
            (_, None, _) | (State::Removing, Some(false), true) => return self.timers.cancel(node),
            (State::Adding, Some(true), _) => State::Settling,
            (State::InPlace, _, true) => State::Lingering,
            (State::Lingering, _, false) => State::InPlace,
            (State::Removing, Some(false), false) => State::Adding,
            _ => state,
        };
        if next == state {
            self.by_node.insert(node, SwapTaint { state, pods });
        } else {
            self.set(node, next, pods, nodes, effects);
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    /// Moves on one taint whose time has come, and returns the pods that waited for it.
    pub fn pass_deadline(
        &mut self,
        nodes: &Nodes,
        effects: &mut Effects,
    ) -> Option<BTreeSet<PodId>> {
        let node = self.timers.pop_due(effects.now())?;
        let SwapTaint { state, pods } = self.by_node.remove(&node)?;
        let next = match state {
            State::Lingering | State::Removing if pods.is_empty() => State::Removing,
            _ => State::InPlace,
        };
        self.set(node, next, pods.clone(), nodes, effects);
        self.sync(node, nodes, effects);
        Some(pods)
    }

    pub fn audit(&self) -> Result<(), Discrepancy> {
        self.timers.audit(|node| self.by_node.contains_key(&node))
    }

    fn set(
        &mut self,
        node: NodeId,
        state: State,
        pods: BTreeSet<PodId>,
        nodes: &Nodes,
        effects: &mut Effects,
    ) {
        self.by_node.insert(node, SwapTaint { state, pods });
        let patch = NodePatch { node: nodes[node].name.clone(), ..NodePatch::default() };
        let (patch, wait) = match state {
            State::Adding => {
                (Some(NodePatch { add_taint: Some(Node::swap_taint()), ..patch }), PATIENCE)
            }
            State::Removing => (
                Some(NodePatch { remove_taint: Some(keys::SWAP_TAINT.into()), ..patch }),
                PATIENCE * 12,
            ),
            State::Settling | State::Lingering => (None, MARGIN),
            State::InPlace => return self.timers.cancel(node),
        };
        patch.into_iter().for_each(|patch| effects.act(Action::PatchNode(patch)));
        self.timers.set(node, effects.now() + wait);
    }
}
