//! The taint that keeps another scheduler's waiting pod out of the gap in a swap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::engine::framework::Candidate;
use crate::engine::ids::{PodId, SlotId};
use crate::engine::nodes::{NodeId, Sitter};
use crate::engine::timers::Timer;
use crate::engine::{Action, Engine, NodePatch};
use crate::model::{AppKey, Node, Occupant, Pod, Shape, keys};

/// Other schedulers learn of nodes and of pods through separate watches, so the taint comes this
/// long before the swap and stays this long after it.
const MARGIN: Duration = Duration::from_millis(150);
/// A swap goes ahead without a fence that takes longer than this to appear.
const PATIENCE: Duration = Duration::from_secs(5);
/// With more kinds of waiting pod than this, one is taken to fit.
const MAX_RIVALS_CHECKED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Raising,
    Settling,
    Up,
    Lingering,
    Lowering,
}

#[derive(Debug)]
struct Fence {
    state: State,
    /// The pods that are being swapped in behind it.
    pods: BTreeSet<PodId>,
}

#[derive(Debug, Default)]
pub struct Fences {
    by_node: BTreeMap<NodeId, Fence>,
    by_pod: HashMap<PodId, NodeId>,
    /// Other schedulers' waiting pods: one of each shape, and how many there are.
    rivals: HashMap<Arc<Shape>, (Arc<Occupant>, usize)>,
}

impl Fences {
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
}

impl Engine {
    /// Whether the placeholder may go now. If not, the pod is advanced again once it may.
    pub(super) fn fence_is_ready(&mut self, slot: SlotId, pod: PodId) -> bool {
        let node = self.pods[pod].seat.map(|seat| self.framework.nodes()[seat].node);
        let Some(node) = node.filter(|node| self.node_of_slot(slot) == Some(*node)) else {
            return true;
        };
        if !self.fences.by_pod.contains_key(&pod) {
            if !self.is_contested(node, slot) {
                return true;
            }
            self.fences.by_pod.insert(pod, node);
            match self.fences.by_node.get_mut(&node) {
                Some(fence) => drop(fence.pods.insert(pod)),
                None => self.set_fence(node, State::Raising, [pod].into()),
            }
            self.sync_fence(node);
        }
        self.fences.by_node.get(&node).is_none_or(|fence| fence.state == State::Up)
    }

    pub(crate) fn leave_fence(&mut self, pod: PodId) {
        let Some(node) = self.fences.by_pod.remove(&pod) else { return };
        if let Some(fence) = self.fences.by_node.get_mut(&node) {
            fence.pods.remove(&pod);
            self.sync_fence(node);
        }
    }

    /// Moves a node's fence on by what the node shows. One that a crash left behind is removed.
    pub(crate) fn sync_fence(&mut self, node: NodeId) {
        let shown = self.framework.nodes().node(node).map(|node| node.fenced);
        let Some(Fence { state, pods }) = self.fences.by_node.remove(&node) else {
            if shown == Some(true) {
                self.set_fence(node, State::Lingering, BTreeSet::new());
            }
            return;
        };
        let next = match (state, shown, pods.is_empty()) {
            (_, None, _) | (State::Lowering, Some(false), true) => {
                return self.timers.cancel(Timer::Fence(node));
            }
            (State::Raising, Some(true), _) => State::Settling,
            (State::Up, _, true) => State::Lingering,
            (State::Lingering, _, false) => State::Up,
            (State::Lowering, Some(false), false) => State::Raising,
            _ => state,
        };
        if next == state {
            self.fences.by_node.insert(node, Fence { state, pods });
        } else {
            self.set_fence(node, next, pods);
        }
    }

    pub(crate) fn fence_timer_fired(&mut self, node: NodeId) {
        let Some(Fence { state, pods }) = self.fences.by_node.remove(&node) else { return };
        let next = match state {
            State::Lingering | State::Lowering if pods.is_empty() => State::Lowering,
            _ => State::Up,
        };
        self.set_fence(node, next, pods.clone());
        self.sync_fence(node);
        pods.into_iter().for_each(|pod| self.advance(pod));
    }

    fn set_fence(&mut self, node: NodeId, state: State, pods: BTreeSet<PodId>) {
        self.fences.by_node.insert(node, Fence { state, pods });
        let patch =
            NodePatch { node: self.framework.nodes()[node].name.clone(), ..NodePatch::default() };
        let (patch, wait) = match state {
            State::Raising => {
                (Some(NodePatch { add_taint: Some(Node::swap_fence()), ..patch }), PATIENCE)
            }
            State::Lowering => (
                Some(NodePatch { remove_taint: Some(keys::SWAP_FENCE.into()), ..patch }),
                PATIENCE * 12,
            ),
            State::Settling | State::Lingering => (None, MARGIN),
            State::Up => return self.timers.cancel(Timer::Fence(node)),
        };
        patch.into_iter().for_each(|patch| self.effects.act(Action::PatchNode(patch)));
        self.timers.set(Timer::Fence(node), self.now() + wait);
    }

    /// Whether another scheduler's waiting pod could fit on the node once the placeholder is gone.
    fn is_contested(&mut self, node: NodeId, slot: SlotId) -> bool {
        let rivals = &self.fences.rivals;
        if rivals.is_empty() || self.framework.nodes().node(node).is_none() {
            return false;
        }
        // It sees pods, not seats: whatever is promised but not bound looks free to it.
        let nodes = self.framework.nodes();
        let mut room = nodes[node].free.clone();
        room += &self.slots[slot].size;
        for seat in nodes.seats_on(node).filter(|seat| !self.is_visible(seat.sitter)) {
            room += &seat.room;
        }
        let (app, now) = (AppKey::default(), self.effects.now);
        rivals.len() > MAX_RIVALS_CHECKED
            || rivals.values().any(|(occupant, _)| {
                let rival = Candidate { occupant, app: &app, waiting_since: now, now };
                occupant.shape.requests.fits_in(&room)
                    && self.framework.eligible(&rival).contains(node)
            })
    }

    fn is_visible(&self, sitter: Sitter) -> bool {
        match sitter {
            Sitter::Foreign => true,
            Sitter::Pod(pod) => self.pods[pod].pod.node.is_some(),
            Sitter::Slot(slot) => self.slots[slot]
                .placeholder
                .as_ref()
                .is_some_and(|shown| shown.pod.is_some() && !shown.deleting),
            Sitter::Tentative => false,
        }
    }
}
