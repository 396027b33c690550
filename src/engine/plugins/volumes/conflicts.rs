//! Volumes that two pods cannot use at once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::claims_of;
use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::engine::plugins::node_counts::NodeCounts;
use crate::engine::plugins::some_of;
use crate::model::storage::{Key, StorageKind, StorageObject};
use crate::model::{Mount, Occupant, Text};

#[derive(Default)]
pub struct VolumeConflicts {
    for_one_pod: HashSet<Key>,
    /// Of every claim, since a pod may be seen before its claim is.
    users: HashMap<Key, HashSet<SeatId>>,
    mounts: NodeCounts<Mount>,
}

fn mounts_of(pod: &Occupant) -> impl Iterator<Item = &Mount> {
    pod.volumes.iter().flat_map(|volumes| &volumes.mounts)
}

impl Plugin for VolumeConflicts {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let disks = some_of(mounts_of(pod.occupant).map(|mount| &mount.disk));
        format!("already had one of its disks in use ({disks})").into()
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        for claim in claims_of(pod.occupant).filter(|claim| self.for_one_pod.contains(claim)) {
            let seats = self.users.get(&claim).into_iter().flatten();
            let mut users = seats.filter_map(|seat| nodes[*seat].occupant.as_ref());
            if users.any(|user| user.uid != pod.occupant.uid) {
                let name = claim.name;
                return Err(format!("its claim {name} is ReadWriteOncePod, and in use").into());
            }
        }
        for mount in mounts_of(pod.occupant) {
            self.mounts.refuse(&Mount { read_only: false, ..mount.clone() }, allowed);
            if !mount.read_only {
                self.mounts.refuse(&Mount { read_only: true, ..mount.clone() }, allowed);
            }
        }
        Ok(())
    }

    fn reserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        for claim in claims_of(occupant) {
            self.users.entry(claim).or_default().insert(seat);
        }
        mounts_of(occupant).for_each(|mount| self.mounts.add(mount.clone(), node));
    }

    fn unreserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        for claim in claims_of(occupant) {
            if self.users.get_mut(&claim).is_some_and(|all| all.remove(&seat) && all.is_empty()) {
                self.users.remove(&claim);
            }
        }
        mounts_of(occupant).for_each(|mount| self.mounts.remove(mount.clone(), node));
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        match change {
            Change::Storage(StorageObject::Claim(claim)) if claim.is_for_one_pod() => {
                self.for_one_pod.insert(claim.key.clone())
            }
            Change::Storage(StorageObject::Claim(claim)) => self.for_one_pod.remove(&claim.key),
            Change::StorageGone(StorageKind::Claim, key) => {
                self.for_one_pod.remove(&Key::parse(key))
            }
            _ => return,
        };
    }
}
