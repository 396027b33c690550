//! A pod goes where its claims have or can get a volume, and is bound once they all have one.

use std::sync::Arc;

use super::catalog::Update;
use super::decisions::{Decisions, Need};
use super::supply::{keep_reaching, reaches};
use super::waits::Waits;
use super::{claims_of, is_ephemeral};
use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin, PreBind, Preferences};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId, Sitter};
use crate::engine::plugins::domains::{labelled, with_key};
use crate::engine::plugins::some_of;
use crate::engine::protocol::Action;
use crate::model::storage::{PersistentVolume, TOPOLOGY_LABELS};
use crate::model::{Labels, Node, Occupant, Pod, Text, Time};

const ZONE: &str = TOPOLOGY_LABELS[0].0;
/// After a failure, other nodes come first, and those of other zones before them.
const FAILED_NODE_WEIGHT: i64 = -400;
const FAILED_ZONE_WEIGHT: i64 = -200;
const CONFLICT: u16 = 409;

#[derive(Default)]
pub struct VolumeBinding {
    decisions: Decisions,
    waits: Waits,
}

/// A volume's zone and region labels bind the nodes that have any such label.
fn keep_in_zone(volume: &Labels, nodes: &Nodes, allowed: &mut NodeSet) {
    for (key, today) in TOPOLOGY_LABELS {
        let Some(list) = volume.get(key) else { continue };
        let values = || list.split("__").map(str::trim);
        if values().any(str::is_empty) {
            continue;
        }
        let mut inside = labelled(today, values(), nodes);
        inside.remove_all(&with_key(key, nodes));
        inside.add_all(&labelled(key, values(), nodes));
        for (any, _) in TOPOLOGY_LABELS {
            let mut outside = with_key(any, nodes);
            outside.remove_all(&inside);
            allowed.remove_all(&outside);
        }
    }
}

/// kube-scheduler reads no zone labels on ephemeral volumes, which are newer than those labels.
fn keep_near(volume: &PersistentVolume, is_ephemeral: bool, nodes: &Nodes, allowed: &mut NodeSet) {
    keep_reaching(&volume.reach, nodes, allowed);
    if !is_ephemeral {
        keep_in_zone(&volume.labels, nodes, allowed);
    }
}

impl VolumeBinding {
    /// Sends what writes the pod's claims need, and says whether all are bound.
    fn bind_claims(
        &mut self,
        pod: &Occupant,
        seat: SeatId,
        node: &Node,
        nodes: &Nodes,
        effects: &mut Effects,
    ) -> Result<bool, Text> {
        let unreachable = |claim: &Text| -> Text {
            format!("its claim {claim} has no volume that node {} can reach", node.name).into()
        };
        let (mut all_bound, mut undecided) = (true, false);
        for key in claims_of(pod) {
            if self.decisions.supply.catalog.is_being_bound(&key) {
                all_bound = false;
                continue;
            }
            let (claim, need) = self.decisions.need(&key, pod)?;
            all_bound &= matches!(need, Need::Bound(_));
            let served = match need {
                Need::Bound(volume) => {
                    let mut here = NodeSet::from_iter([nodes[seat].node]);
                    keep_near(volume, is_ephemeral(&key, pod), nodes, &mut here);
                    !here.is_empty()
                }
                Need::Promised(volume) => reaches(&volume.reach, &node.labels),
                Need::Pinned(name) => *name == node.name || claim.is_for_many_nodes(),
                Need::Shared => true,
                Need::Open => {
                    undecided = true;
                    true
                }
            };
            if !served {
                return Err(unreachable(&key.name));
            }
        }
        if all_bound {
            return Ok(true);
        }
        self.waits.wait(pod, &node.name, effects.now())?;
        if undecided {
            self.decisions.decide(seat, pod, nodes).map_err(|claim| unreachable(&claim.name))?;
        }
        let writes = claims_of(pod).filter_map(|claim| self.decisions.write(&claim, &node.name));
        writes.for_each(|write| effects.act(Action::Storage(write)));
        Ok(false)
    }

    fn follow(&mut self, update: Update, nodes: &Nodes, effects: &mut Effects) {
        match update {
            Update::Claim(key, [old, new]) => {
                self.decisions.review(&key, nodes);
                match (old.as_ref().and_then(|old| old.selected_node.as_ref()), new) {
                    (_, None) => self.waits.forget_setbacks(&key),
                    (_, Some(new)) if new.volume.is_some() => self.waits.forget_setbacks(&key),
                    // This is how a provisioner gives up.
                    (Some(node), Some(new)) if new.selected_node.is_none() => {
                        let claim = &key.name;
                        let why =
                            format!("no volume could be made for its claim {claim} on node {node}");
                        self.waits.fail(&key, &why.into(), effects);
                    }
                    _ => {}
                }
                self.waits.wake(&key, effects);
            }
            Update::Volume(versions) => {
                for volume in versions.iter().flatten() {
                    let promised = self.decisions.claim_of(&volume.name).cloned();
                    for key in promised.iter().chain(volume.claim.iter().map(|(key, _)| key)) {
                        self.decisions.review(key, nodes);
                        self.waits.wake(key, effects);
                    }
                }
            }
            Update::Class => {}
        }
    }
}

impl Plugin for VolumeBinding {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn departures_matter(&self, _: &Candidate) -> bool {
        false
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let claims = some_of(claims_of(pod.occupant).map(|claim| claim.name));
        format!("could not reach or get a volume for one of its claims ({claims})").into()
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        for key in claims_of(pod.occupant) {
            match self.decisions.need(&key, pod.occupant)? {
                (_, Need::Bound(volume)) => {
                    keep_near(volume, is_ephemeral(&key, pod.occupant), nodes, allowed)
                }
                (_, Need::Promised(volume)) => keep_reaching(&volume.reach, nodes, allowed),
                (_, Need::Pinned(node)) => {
                    allowed.keep_only(&nodes.named(node).into_iter().collect())
                }
                (claim, Need::Shared | Need::Open) => {
                    let claim = claim.clone();
                    allowed.keep_only(&self.decisions.supply.outlets(&claim, nodes));
                }
            }
        }
        Ok(())
    }

    fn admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        pod.occupant.volumes.is_none()
            || nodes
                .node(node)
                .is_some_and(|node| self.decisions.choose(pod.occupant, node).is_ok())
    }

    fn score(&mut self, pod: &Candidate, nodes: &Nodes, _: &NodeSet, into: &mut Preferences) {
        for setbacks in claims_of(pod.occupant).filter_map(|claim| self.waits.setbacks(&claim)) {
            let failed: NodeSet = setbacks.iter().filter_map(|name| nodes.named(name)).collect();
            let zones = failed.iter().filter_map(|node| nodes.node(node)?.labels.get(ZONE));
            into.add(FAILED_ZONE_WEIGHT, labelled(ZONE, zones.map(Text::as_str), nodes));
            into.add(FAILED_NODE_WEIGHT, failed);
        }
    }

    fn reserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, _: NodeId, nodes: &Nodes) {
        if occupant.volumes.is_some() && nodes[seat].sitter != Sitter::Foreign {
            // If its claims cannot be served here, `pre_bind` says so.
            self.decisions.decide(seat, occupant, nodes).ok();
        }
    }

    fn unreserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, _: NodeId, nodes: &Nodes) {
        self.decisions.release(seat, occupant, nodes);
    }

    fn pre_bind(
        &mut self,
        pod: &Pod,
        seat: SeatId,
        nodes: &Nodes,
        effects: &mut Effects,
    ) -> PreBind {
        let (Some(_), Some(node)) = (&pod.occupant.volumes, nodes.node(nodes[seat].node)) else {
            return PreBind::Ready;
        };
        let verdict = match self.bind_claims(&pod.occupant, seat, node, nodes, effects) {
            Ok(false) => return PreBind::Waiting,
            Ok(true) => PreBind::Ready,
            Err(reason) => PreBind::Failed(reason),
        };
        self.waits.end(pod.uid());
        verdict
    }

    fn observe(&mut self, change: Change, nodes: &Nodes, effects: &mut Effects) {
        match change {
            Change::Deadline => self.waits.pass_deadlines(effects),
            Change::Pod { old: Some(old), new } if old.occupant.volumes.is_some() => {
                if !new.is_some_and(Pod::awaits_node) {
                    self.waits.end(old.uid());
                }
            }
            // After a conflict the watch shows a later version, and the write is decided again.
            Change::Refused(Action::Storage(write), refusal) if refusal.status != CONFLICT => {
                let (claim, answer) = (write.claim(), &refusal.message);
                let why = format!("binding its claim {} was refused: {answer}", claim.name);
                self.decisions.withdraw(claim, nodes);
                self.waits.fail(claim, &why.into(), effects);
            }
            _ => {
                if let Some(update) = self.decisions.supply.observe(change, nodes) {
                    self.follow(update, nodes, effects);
                }
            }
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        self.waits.next_deadline()
    }
}
