//! What each claim still needs from a node, given what has been decided for it so far.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::supply::{Supply, reaches};
use super::{claims_of, is_ephemeral};
use crate::engine::nodes::{Nodes, SeatId};
use crate::model::storage::{Claim, Key, PersistentVolume, StorageWrite};
use crate::model::{Node, Occupant, Text};

pub enum Need<'a> {
    Bound(&'a Arc<PersistentVolume>),
    /// It is to be bound to this volume.
    Promised(&'a Arc<PersistentVolume>),
    /// A volume is to be made for this node.
    Pinned(&'a Text),
    /// A volume is to be made that many nodes can share, so a gang need not crowd onto one.
    Shared,
    Open,
}

/// A volume that exists, or with `None` one that is to be made.
pub type Choice = Option<Text>;

/// It lasts while a pod that uses the claim is seated, or a write for it is under way. So a pod
/// can be unreserved and reserved again, and nothing that was written is decided twice.
#[derive(Debug)]
struct Decision {
    choice: Choice,
    node: Text,
    seats: SmallVec<[SeatId; 1]>,
    /// The version of the object that a write was sent for, until the watch shows a later one.
    sent: Option<Text>,
}

#[derive(Debug, Default)]
pub struct Decisions {
    pub supply: Supply,
    by_claim: HashMap<Key, Decision>,
    by_volume: HashMap<Text, Key>,
}

impl Decisions {
    /// An error says why no node will do.
    pub fn need(&self, key: &Key, pod: &Occupant) -> Result<(&Arc<Claim>, Need<'_>), Text> {
        let catalog = &self.supply.catalog;
        let problem = |what: &str| Text::from(format!("its claim {} {what}", key.name));
        let claim = catalog.claims.get(key).ok_or_else(|| problem("does not exist yet"))?;
        if claim.lost {
            return Err(problem("has lost its volume"));
        } else if claim.deleting {
            return Err(problem("is being deleted"));
        } else if is_ephemeral(key, pod) && claim.controller.as_ref() != Some(&pod.uid) {
            return Err(problem("is for an ephemeral volume, but was not made for this pod"));
        }
        let volume = |name: &Text| {
            let missing = || problem(&format!("is bound to volume {name}, which does not exist"));
            catalog.volumes.get(name).ok_or_else(missing)
        };
        let class = &claim.wants.class;
        let need = match (&claim.volume, catalog.classes.get(class)) {
            (Some(name), _) if claim.bound => Need::Bound(volume(name)?),
            (None, Some(class)) if class.waits_for_node => {
                match (&claim.selected_node, self.by_claim.get(key)) {
                    (Some(node), _) => Need::Pinned(node),
                    (None, None) => Need::Open,
                    (None, Some(Decision { choice: Some(name), .. })) => {
                        Need::Promised(volume(name)?)
                    }
                    (None, Some(_)) if claim.is_for_many_nodes() => Need::Shared,
                    (None, Some(decision)) => Need::Pinned(&decision.node),
                }
            }
            (None, None) if !class.is_empty() => {
                return Err(problem(&format!(
                    "is not bound, and there is no storage class {class}"
                )));
            }
            _ => return Err(problem("is not bound to a volume yet")),
        };
        Ok((claim, need))
    }

    /// What the pod's open claims would get on a node. An error names a claim that rules it out.
    pub fn choose(&self, pod: &Occupant, node: &Node) -> Result<Vec<(Key, Choice)>, Key> {
        let mut open = Vec::new();
        for key in claims_of(pod) {
            let can_provision = |claim| self.supply.can_provision(claim, &node.labels);
            let served = match self.need(&key, pod) {
                Ok((_, Need::Bound(volume) | Need::Promised(volume))) => {
                    reaches(&volume.reach, &node.labels)
                }
                Ok((claim, Need::Pinned(name))) => *name == node.name && can_provision(claim),
                Ok((claim, Need::Shared)) => can_provision(claim),
                Ok((claim, Need::Open)) => {
                    open.push(claim);
                    true
                }
                Err(_) => false,
            };
            if !served {
                return Err(key);
            }
        }
        open.sort_by_key(|claim| claim.wants.size);
        let mut chosen: Vec<(Key, Choice)> = Vec::new();
        for claim in open {
            let is_free =
                |name: &Text| chosen.iter().all(|(_, taken)| taken.as_ref() != Some(name));
            let choice = self.supply.existing(claim, &node.labels, is_free).cloned();
            if choice.is_none() && !self.supply.can_provision(claim, &node.labels) {
                return Err(claim.key.clone());
            }
            chosen.push((claim.key.clone(), choice));
        }
        Ok(chosen)
    }

    /// Decides a seated pod's open claims. Doing it again is harmless.
    pub fn decide(&mut self, seat: SeatId, pod: &Occupant, nodes: &Nodes) -> Result<(), Key> {
        let Some(node) = nodes.node(nodes[seat].node) else { return Ok(()) };
        let chosen = self.choose(pod, node);
        for (key, choice) in chosen.iter().flatten().cloned() {
            if let Some(volume) = &choice {
                self.supply.promise(volume, true, nodes);
                self.by_volume.insert(volume.clone(), key.clone());
            }
            let decision =
                Decision { choice, node: node.name.clone(), seats: SmallVec::new(), sent: None };
            self.by_claim.insert(key, decision);
        }
        for key in claims_of(pod) {
            if let Some(decision) = self.by_claim.get_mut(&key)
                && !decision.seats.contains(&seat)
            {
                decision.seats.push(seat);
            }
        }
        chosen.map(drop)
    }

    pub fn release(&mut self, seat: SeatId, pod: &Occupant, nodes: &Nodes) {
        for key in claims_of(pod) {
            if let Some(decision) = self.by_claim.get_mut(&key) {
                decision.seats.retain(|other| *other != seat);
                self.drop_if_unused(&key, nodes);
            }
        }
    }

    /// The write that carries out a claim's decision, unless it is under way or done.
    pub fn write(&mut self, key: &Key, node: &Text) -> Option<StorageWrite> {
        let catalog = &self.supply.catalog;
        let decision = self.by_claim.get_mut(key).filter(|decision| decision.sent.is_none())?;
        let claim = catalog.claims.get(key).filter(|claim| claim.selected_node.is_none())?;
        let Some(name) = &decision.choice else {
            let version = decision.sent.insert(claim.version.clone()).clone();
            return Some(StorageWrite::SelectNode {
                claim: key.clone(),
                version,
                node: node.clone(),
            });
        };
        let volume = catalog.volumes.get(name)?;
        let is_done = volume.claim.as_ref().is_some_and(|(_, uid)| *uid == claim.uid);
        (!is_done).then(|| StorageWrite::ClaimVolume {
            volume: name.clone(),
            version: decision.sent.insert(volume.version.clone()).clone(),
            claim: key.clone(),
            claim_uid: claim.uid.clone(),
        })
    }

    /// The claim that a volume is promised to.
    pub fn claim_of(&self, volume: &Text) -> Option<&Key> {
        self.by_volume.get(volume)
    }

    /// Brings a claim's decision into line with the claim or its volume, which has changed.
    pub fn review(&mut self, key: &Key, nodes: &Nodes) {
        let Some(decision) = self.by_claim.get_mut(key) else { return };
        let catalog = &self.supply.catalog;
        let unsettled =
            |claim: &&Arc<Claim>| claim.volume.is_none() && claim.selected_node.is_none();
        let claim = catalog.claims.get(key).filter(unsettled);
        let version = claim.and_then(|claim| match &decision.choice {
            None => Some(&claim.version),
            Some(name) => {
                let volume = catalog.volumes.get(name)?;
                (volume.suits(claim) || volume.is_kept_for(claim)).then_some(&volume.version)
            }
        });
        match version {
            // A later version either shows the write or has made it fail.
            Some(version) => drop(decision.sent.take_if(|sent| sent != version)),
            None => return self.withdraw(key, nodes),
        }
        self.drop_if_unused(key, nodes);
    }

    pub fn withdraw(&mut self, key: &Key, nodes: &Nodes) {
        if let Some(Decision { choice: Some(volume), .. }) = self.by_claim.remove(key) {
            self.by_volume.remove(&volume);
            self.supply.promise(&volume, false, nodes);
        }
    }

    fn drop_if_unused(&mut self, key: &Key, nodes: &Nodes) {
        let is_unused = |decision: &Decision| decision.seats.is_empty() && decision.sent.is_none();
        if self.by_claim.get(key).is_some_and(is_unused) {
            self.withdraw(key, nodes);
        }
    }
}
