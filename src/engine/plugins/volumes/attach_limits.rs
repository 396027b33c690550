//! A CSI driver can attach only so many disks to a node.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::catalog::{Catalog, Update};
use super::claims_of;
use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin};
use crate::engine::nodes::{NodeId, Nodes, SeatId};
use crate::engine::plugins::some_of;
use crate::model::storage::{Attachment, Disk, Key, NodeDrivers, StorageKind, StorageObject};
use crate::model::{Occupant, Text};

#[derive(Default)]
pub struct AttachLimits {
    catalog: Catalog,
    /// By node name, as are `attached`.
    installed: HashMap<Text, Arc<NodeDrivers>>,
    attached: HashMap<Text, Vec<Arc<Attachment>>>,
    attachments: HashMap<Text, Arc<Attachment>>,
    uses: HashMap<Key, Use>,
    /// For each node and driver, how many seated pods use each disk.
    in_use: HashMap<(NodeId, Text), HashMap<Text, i32>>,
}

/// A claim of seated pods, and what it is counted as.
struct Use {
    disk: Option<Disk>,
    nodes: HashMap<NodeId, i32>,
}

impl AttachLimits {
    /// Until a claim has a volume, it counts as a disk of its class's driver.
    fn disk_of(&self, key: &Key) -> Option<Disk> {
        let claim = self.catalog.claims.get(key)?;
        if let Some(volume) = claim.volume.as_ref().and_then(|name| self.catalog.volumes.get(name))
        {
            return volume.disk.clone();
        }
        let driver = self.catalog.classes.get(&claim.wants.class)?.driver.clone();
        Some(Disk { driver, handle: format!("claim {key}").into() })
    }

    fn disks_of(&self, pod: &Occupant) -> SmallVec<[Disk; 2]> {
        let inline = pod.volumes.iter().flat_map(|volumes| &volumes.disks).cloned();
        let mut disks = SmallVec::new();
        for disk in claims_of(pod).filter_map(|claim| self.disk_of(&claim)).chain(inline) {
            if !disks.contains(&disk) {
                disks.push(disk);
            }
        }
        disks
    }

    /// Whether a driver can attach those of `disks` that are its own to a node.
    fn can_attach(&self, driver: &Text, disks: &[Disk], node: NodeId, name: &Text) -> bool {
        let mut limits = self.installed.get(name).into_iter().flat_map(|node| &node.limits);
        let Some((_, limit)) = limits.find(|(installed, _)| installed == driver) else {
            return !self.catalog.drivers.get(driver).is_some_and(|it| it.must_be_installed);
        };
        let in_use = self.in_use.get(&(node, driver.clone()));
        let is_extra = |disk: &&Disk| !in_use.is_some_and(|all| all.contains_key(&disk.handle));
        let new = disks.iter().filter(|disk| disk.driver == *driver).filter(is_extra).count();
        let needed = new + in_use.map_or(0, HashMap::len);
        let attached = self.attached.get(name).map_or(&[][..], Vec::as_slice);
        let lingering = || {
            let own = attached.iter().filter(|attachment| attachment.driver == *driver);
            let volumes = own.filter_map(|attachment| self.catalog.volumes.get(&attachment.volume));
            let disks = volumes.filter(|volume| volume.is_csi).flat_map(|volume| &volume.disk);
            disks.filter(is_extra).collect::<HashSet<_>>().len()
        };
        new == 0
            || needed + attached.len() <= *limit
            || (needed <= *limit && needed + lingering() <= *limit)
    }

    fn count_disk(&mut self, disk: &Disk, node: NodeId, change: i32) {
        let key = (node, disk.driver.clone());
        let disks = self.in_use.entry(key.clone()).or_default();
        add(disks, disk.handle.clone(), change);
        if disks.is_empty() {
            self.in_use.remove(&key);
        }
    }

    fn count_pod(&mut self, pod: &Occupant, node: NodeId, change: i32) {
        for disk in pod.volumes.iter().flat_map(|volumes| &volumes.disks) {
            self.count_disk(disk, node, change);
        }
        for claim in claims_of(pod) {
            let known = self.uses.remove(&claim);
            let mut used = known
                .unwrap_or_else(|| Use { disk: self.disk_of(&claim), nodes: HashMap::default() });
            add(&mut used.nodes, node, change);
            used.disk.iter().for_each(|disk| self.count_disk(disk, node, change));
            if !used.nodes.is_empty() {
                self.uses.insert(claim, used);
            }
        }
    }

    /// Counts a claim as what it is now.
    fn recount(&mut self, claim: &Key) {
        let Some(Use { disk: old, nodes }) = self.uses.remove(claim) else { return };
        let disk = self.disk_of(claim);
        if disk != old {
            for (node, pods) in &nodes {
                old.iter().for_each(|old| self.count_disk(old, *node, -pods));
                disk.iter().for_each(|new| self.count_disk(new, *node, *pods));
            }
        }
        self.uses.insert(claim.clone(), Use { disk, nodes });
    }

    fn replace_attachment(&mut self, name: &Text, new: Option<&Arc<Attachment>>) {
        if let Some(old) = self.attachments.remove(name)
            && let Some(all) = self.attached.get_mut(&old.node)
        {
            all.retain(|other| other.name != *name);
            if all.is_empty() {
                self.attached.remove(&old.node);
            }
        }
        if let Some(new) = new {
            self.attachments.insert(name.clone(), new.clone());
            self.attached.entry(new.node.clone()).or_default().push(new.clone());
        }
    }
}

fn add<K: Eq + std::hash::Hash + Clone>(counts: &mut HashMap<K, i32>, key: K, change: i32) {
    let count = counts.entry(key.clone()).or_default();
    *count += change;
    if *count == 0 {
        counts.remove(&key);
    }
}

impl Plugin for AttachLimits {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let drivers = some_of(self.disks_of(pod.occupant).into_iter().map(|disk| disk.driver));
        format!("could attach no more volumes ({drivers})").into()
    }

    fn admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        if pod.occupant.volumes.is_none() {
            return true;
        }
        let disks = self.disks_of(pod.occupant);
        disks.iter().all(|disk| self.can_attach(&disk.driver, &disks, node, &nodes[node].name))
    }

    fn reserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.count_pod(occupant, node, 1);
    }

    fn unreserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.count_pod(occupant, node, -1);
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        match change {
            Change::Storage(StorageObject::NodeDrivers(new)) => {
                self.installed.insert(new.node.clone(), new.clone());
            }
            Change::StorageGone(StorageKind::NodeDrivers, name) => {
                drop(self.installed.remove(name))
            }
            Change::Storage(StorageObject::Attachment(new)) => {
                self.replace_attachment(&new.name, Some(new));
            }
            Change::StorageGone(StorageKind::Attachment, name) => {
                self.replace_attachment(name, None)
            }
            _ => {}
        }
        let affected = match self.catalog.observe(change) {
            None => return,
            Some(Update::Claim(key, _)) => vec![key],
            Some(Update::Volume(versions)) => {
                versions.iter().flatten().filter_map(|it| Some(it.claim.clone()?.0)).collect()
            }
            Some(Update::Class) => self.uses.keys().cloned().collect(),
        };
        affected.iter().for_each(|claim| self.recount(claim));
    }
}
