//! The claims, and which devices they and the plans so far have taken.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::Uid;
use crate::model::devices::{Allocation, Claim, DeviceId};
use crate::model::storage::Key;

#[derive(Default)]
pub struct Ledger {
    claims: HashMap<Key, Account>,
    devices: HashMap<DeviceId, Takers>,
}

#[derive(Default, PartialEq)]
struct Takers {
    /// The claims whose status lists it.
    allocations: i32,
    /// The claims and seats that it is not to be planned away from.
    keepers: i32,
}

pub struct Account {
    pub claim: Arc<Claim>,
    /// Its allocation until the watch shows one. It lasts while a seat or a write needs it.
    pub decided: Option<Arc<Allocation>>,
    /// The write under way: the pod that it is about, and whether it reserves or releases.
    pub sent: Option<(Uid, bool)>,
    /// Those of its pods that have a seat.
    pub seated: Vec<Uid>,
    /// Those that it is reserved for and that have given up their seats: they have ended, or a
    /// plan assumes so.
    pub left: Vec<Uid>,
}

impl Account {
    pub fn allocation(&self) -> Option<&Arc<Allocation>> {
        self.claim.allocation.as_ref().or(self.decided.as_ref())
    }

    pub fn decided_devices(&self) -> impl Iterator<Item = &DeviceId> {
        self.decided.iter().flat_map(|it| it.taken()).map(|it| &it.id)
    }

    /// Once all its pods have left, its devices can be planned for, though not yet written.
    fn keeps_devices(&self) -> bool {
        !self.seated.is_empty()
            || self.left.is_empty()
            || self.sent.as_ref().is_some_and(|(_, reserves)| *reserves)
            || self.claim.reserved_for.len() > self.left.len()
    }

    fn tidy(&mut self) {
        let claim = &self.claim;
        self.sent.take_if(|(pod, reserves)| claim.is_reserved_for(pod) == *reserves);
        self.left.retain(|pod| claim.is_reserved_for(pod) && !self.seated.contains(pod));
        if claim.allocation.is_some() || (self.seated.is_empty() && self.sent.is_none()) {
            self.decided = None;
        }
    }
}

impl Ledger {
    pub fn get(&self, key: &Key) -> Option<&Account> {
        self.claims.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Account> {
        self.claims.values()
    }

    pub fn is_kept(&self, device: &DeviceId) -> bool {
        self.keepers_of(device) > 0
    }

    pub fn keepers_of(&self, device: &DeviceId) -> i32 {
        self.devices.get(device).map_or(0, |it| it.keepers)
    }

    pub fn allocations_of(&self, device: &DeviceId) -> i32 {
        self.devices.get(device).map_or(0, |it| it.allocations)
    }

    /// A device of the claim that another claim has been given too.
    pub fn given_twice<'a>(&self, claim: &'a Claim) -> Option<&'a DeviceId> {
        let mut devices = claim.allocation.as_ref()?.taken().map(|it| &it.id);
        devices.find(|device| self.allocations_of(device) > 1)
    }

    /// Keeps devices for a member that has no claim yet, or with a `sign` of -1 lets go of them.
    pub fn keep(&mut self, allocation: &Allocation, sign: i32) {
        self.count(allocation, 0, sign);
    }

    /// Returns the claim as it was, and whether it kept devices.
    pub fn set(&mut self, key: &Key, claim: Option<&Arc<Claim>>) -> Option<(Arc<Claim>, bool)> {
        let old = self.take(key);
        let before = old
            .as_ref()
            .map(|it| (it.claim.clone(), it.allocation().is_some() && it.keeps_devices()));
        if let Some(claim) = claim.cloned() {
            let account = match old.filter(|it| it.claim.uid == claim.uid) {
                Some(old) => Account { claim, ..old },
                None => Account {
                    claim,
                    decided: None,
                    sent: None,
                    seated: Vec::new(),
                    left: Vec::new(),
                },
            };
            self.put(account);
        }
        before
    }

    pub fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Account)) {
        if let Some(mut account) = self.take(key) {
            change(&mut account);
            self.put(account);
        }
    }

    fn take(&mut self, key: &Key) -> Option<Account> {
        self.claims.remove(key).inspect(|account| self.enter(account, -1))
    }

    fn put(&mut self, mut account: Account) {
        account.tidy();
        self.enter(&account, 1);
        self.claims.insert(account.claim.key.clone(), account);
    }

    fn enter(&mut self, account: &Account, sign: i32) {
        if let Some(allocation) = account.allocation() {
            let [is_allocated, is_kept] =
                [account.claim.allocation.is_some(), account.keeps_devices()];
            self.count(allocation, sign * i32::from(is_allocated), sign * i32::from(is_kept));
        }
    }

    fn count(&mut self, allocation: &Allocation, allocations: i32, keepers: i32) {
        for device in allocation.taken().map(|it| &it.id) {
            let takers = self.devices.entry(device.clone()).or_default();
            takers.allocations += allocations;
            takers.keepers += keepers;
            if *takers == Takers::default() {
                self.devices.remove(device);
            }
        }
    }
}
