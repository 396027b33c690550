//! Where an unbound claim can get a volume: from those that exist, or from its provisioner.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::catalog::{Catalog, Update};
use super::shelf::Shelf;
use crate::engine::framework::Change;
use crate::engine::nodes::{NodeSet, Nodes};
use crate::engine::plugins::node_affinity::{keep_selected, selects};
use crate::model::storage::{
    Capacity, Claim, Class, Key, PersistentVolume, StorageKind, StorageObject,
};
use crate::model::{Labels, NodeSelector, Text};

#[derive(Debug, Default)]
pub struct Supply {
    pub catalog: Catalog,
    /// By class, the available volumes that are not promised.
    pools: HashMap<Text, Shelf<Text>>,
    promised: HashSet<Text>,
    /// The volumes whose `claimRef` names each claim.
    kept: HashMap<Key, Vec<Text>>,
    capacities: HashMap<Key, Arc<Capacity>>,
    /// By class.
    capacity_shelves: HashMap<Text, Shelf<Key>>,
}

pub fn reaches(reach: &Option<NodeSelector>, node: &Labels) -> bool {
    reach.as_ref().is_none_or(|selector| selects(selector, node))
}

pub fn keep_reaching(reach: &Option<NodeSelector>, nodes: &Nodes, allowed: &mut NodeSet) {
    if let Some(selector) = reach {
        keep_selected(selector, nodes, allowed);
    }
}

impl Supply {
    /// The nodes for which [`Self::existing`] or [`Self::can_provision`] may succeed.
    pub fn outlets(&mut self, claim: &Claim, nodes: &Nodes) -> NodeSet {
        let class = &claim.wants.class;
        let mut outlets = NodeSet::default();
        if let Some(provisioning) = self.provisioning_class(claim) {
            let (provisioning, limited) = (provisioning.clone(), self.is_limited(provisioning));
            outlets = if limited {
                let shelf = self.capacity_shelves.get_mut(class);
                shelf.map(|shelf| shelf.stocked(nodes)).unwrap_or_default()
            } else {
                nodes.all().clone()
            };
            keep_reaching(&provisioning.reach, nodes, &mut outlets);
        }
        if self.kept_for(claim).is_some() {
            outlets.add_all(nodes.all());
        } else if let Some(pool) = self.pools.get_mut(class) {
            outlets.add_all(&pool.stocked(nodes));
        }
        outlets
    }

    /// The volume that is kept for the claim, or else the smallest available one that suits it.
    pub fn existing(
        &self,
        claim: &Claim,
        node: &Labels,
        is_free: impl Fn(&Text) -> bool,
    ) -> Option<&Text> {
        if let Some(kept) = self.kept_for(claim) {
            return reaches(&kept.reach, node).then_some(&kept.name);
        }
        self.pools.get(&claim.wants.class)?.smallest(claim.wants.size, node, |name| {
            let volume = &self.catalog.volumes[name];
            is_free(name) && volume.suits(claim) && reaches(&volume.reach, node)
        })
    }

    /// Claims are checked singly against a capacity, with no running total, as in kube-scheduler.
    pub fn can_provision(&self, claim: &Claim, node: &Labels) -> bool {
        let Some(class) = self.provisioning_class(claim) else { return false };
        let has_space = |shelf: &Shelf<Key>| {
            let serves = |key: &Key| reaches(&self.capacities[key].reach, node);
            shelf.smallest(claim.wants.size, node, serves).is_some()
        };
        reaches(&class.reach, node)
            && (!self.is_limited(class)
                || self.capacity_shelves.get(&class.name).is_some_and(has_space))
    }

    /// Withholds an available volume from other claims, or offers it again.
    pub fn promise(&mut self, name: &Text, promised: bool, nodes: &Nodes) {
        if promised {
            self.promised.insert(name.clone());
        } else {
            self.promised.remove(name);
        }
        if let Some(volume) = self.catalog.volumes.get(name).cloned() {
            self.stock(&volume, !promised, nodes);
        }
    }

    pub fn observe(&mut self, change: Change, nodes: &Nodes) -> Option<Update> {
        match change {
            Change::Storage(StorageObject::Capacity(new)) => {
                self.replace_capacity(&new.key, Some(new), nodes);
            }
            Change::StorageGone(StorageKind::Capacity, key) => {
                self.replace_capacity(&Key::parse(key), None, nodes);
            }
            _ => {}
        }
        let update = self.catalog.observe(change)?;
        if let Update::Volume([old, new]) = &update {
            old.iter().for_each(|old| self.file(old, false, nodes));
            new.iter().for_each(|new| self.file(new, true, nodes));
        }
        Some(update)
    }

    fn provisioning_class(&self, claim: &Claim) -> Option<&Arc<Class>> {
        self.catalog.classes.get(&claim.wants.class).filter(|class| class.provisioner.is_some())
    }

    fn is_limited(&self, class: &Class) -> bool {
        let driver = class.provisioner.as_ref().and_then(|name| self.catalog.drivers.get(name));
        driver.is_some_and(|driver| driver.reports_capacity)
    }

    fn kept_for(&self, claim: &Claim) -> Option<&Arc<PersistentVolume>> {
        let mut volumes = self.kept.get(&claim.key)?.iter().map(|name| &self.catalog.volumes[name]);
        volumes.find(|volume| volume.is_kept_for(claim))
    }

    fn file(&mut self, volume: &PersistentVolume, present: bool, nodes: &Nodes) {
        self.stock(volume, present && !self.promised.contains(&volume.name), nodes);
        let Some((claim, _)) = &volume.claim else { return };
        let kept = self.kept.entry(claim.clone()).or_default();
        kept.retain(|name| *name != volume.name);
        kept.extend(present.then(|| volume.name.clone()));
        if kept.is_empty() {
            self.kept.remove(claim);
        }
    }

    fn stock(&mut self, volume: &PersistentVolume, present: bool, nodes: &Nodes) {
        if volume.available {
            let pool = self.pools.entry(volume.offers.class.clone()).or_default();
            let thing = (volume.offers.size, volume.name.clone());
            pool.set(thing, volume.reach.as_ref(), present, nodes);
            if pool.is_empty() {
                self.pools.remove(&volume.offers.class);
            }
        }
    }

    fn replace_capacity(&mut self, key: &Key, new: Option<&Arc<Capacity>>, nodes: &Nodes) {
        let old = match new {
            Some(new) => self.capacities.insert(key.clone(), new.clone()),
            None => self.capacities.remove(key),
        };
        for (capacity, present) in [(old.as_ref(), false), (new, true)] {
            let Some(capacity) = capacity else { continue };
            let shelf = self.capacity_shelves.entry(capacity.class.clone()).or_default();
            shelf.set((capacity.largest, key.clone()), capacity.reach.as_ref(), present, nodes);
            if shelf.is_empty() {
                self.capacity_shelves.remove(&capacity.class);
            }
        }
    }
}
