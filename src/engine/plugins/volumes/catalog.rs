//! The storage objects that more than one rule looks up.

use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::framework::Change;
use crate::model::Text;
use crate::model::storage::{
    Claim, Class, Driver, Key, PersistentVolume, StorageKind, StorageObject,
};

#[derive(Debug, Default)]
pub struct Catalog {
    pub claims: HashMap<Key, Arc<Claim>>,
    pub volumes: HashMap<Text, Arc<PersistentVolume>>,
    pub classes: HashMap<Text, Arc<Class>>,
    pub drivers: HashMap<Text, Arc<Driver>>,
}

/// An object as it was and as it is.
pub type Versions<T> = [Option<Arc<T>>; 2];

pub enum Update {
    Claim(Key, Versions<Claim>),
    Volume(Versions<PersistentVolume>),
    Class,
}

impl Catalog {
    /// Whether a claim names its volume, but the binder or the watch of volumes has yet to catch up.
    pub fn is_being_bound(&self, claim: &Key) -> bool {
        self.claims.get(claim).is_some_and(|claim| {
            let is_behind = |volume| !claim.bound || !self.volumes.contains_key(volume);
            !claim.lost && !claim.deleting && claim.volume.as_ref().is_some_and(is_behind)
        })
    }

    pub fn observe(&mut self, change: Change) -> Option<Update> {
        match change {
            Change::Storage(StorageObject::Claim(new)) => {
                let old = self.claims.insert(new.key.clone(), new.clone());
                return Some(Update::Claim(new.key.clone(), [old, Some(new.clone())]));
            }
            Change::StorageGone(StorageKind::Claim, key) => {
                let key = Key::parse(key);
                let old = self.claims.remove(&key);
                return Some(Update::Claim(key, [old, None]));
            }
            Change::Storage(StorageObject::Volume(new)) => {
                let old = self.volumes.insert(new.name.clone(), new.clone());
                return Some(Update::Volume([old, Some(new.clone())]));
            }
            Change::StorageGone(StorageKind::Volume, name) => {
                return Some(Update::Volume([self.volumes.remove(name), None]));
            }
            Change::Storage(StorageObject::Class(new)) => {
                self.classes.insert(new.name.clone(), new.clone());
                return Some(Update::Class);
            }
            Change::StorageGone(StorageKind::Class, name) => {
                return self.classes.remove(name).map(|_| Update::Class);
            }
            Change::Storage(StorageObject::Driver(new)) => {
                self.drivers.insert(new.name.clone(), new.clone());
            }
            Change::StorageGone(StorageKind::Driver, name) => drop(self.drivers.remove(name)),
            _ => {}
        }
        None
    }
}
