//! What is used, promised and waited for under each limit.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::config::{Holder, Limit, QueueSpec};
use crate::engine::ids::{AccountId, AskId, Table};
use crate::model::{Amount, Quota, Resource, Resources, Text};

/// What a limit can run out of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scarce {
    Resource(Resource),
    Applications,
}

impl Scarce {
    /// How much of this a demand takes. `opens` is true if it would open an application.
    pub(crate) fn in_demand(&self, demand: &Resources, opens: bool) -> Amount {
        match self {
            Self::Resource(resource) => demand.get(resource),
            Self::Applications => opens.into(),
        }
    }

    /// An amount with its unit: `2 cpu`, `1 application`.
    pub fn show(&self, amount: Amount) -> String {
        match self {
            Self::Resource(resource) => format!("{} {resource}", resource.show(amount)),
            Self::Applications if amount == 1 => "1 application".into(),
            Self::Applications => format!("{amount} applications"),
        }
    }
}

impl fmt::Display for Scarce {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Resource(resource) => resource.fmt(f),
            Self::Applications => f.write_str("applications"),
        }
    }
}

impl Serialize for Scarce {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The turn of an ask that is first in line at a limit. Others get only what it does not need.
#[derive(Clone, Debug)]
pub struct Claim {
    pub ask: AskId,
    pub scarce: Scarce,
    pub demand: Resources,
    pub opens: bool,
}

/// The books of a queue, or of one user or group within it.
#[derive(Debug, Default)]
pub struct Account {
    pub queue: Text,
    pub holder: Option<Holder>,
    pub max: Quota,
    pub max_applications: Option<u64>,
    /// By pods and slots.
    pub used: Resources,
    /// By asks that have their quota and lack nodes.
    pub reserved: Resources,
    /// The part of `used` that is on its way out: preempted, or being deleted.
    pub outgoing: Resources,
    /// The part of `reserved` that waits for its victims to go.
    pub incoming: Resources,
    pub applications: u64,
    /// At most one for each scarce thing. A claim binds only the claims after it.
    pub claims: Vec<Claim>,
    /// The asks behind `reserved`, those that give way soonest first. Empty if there is no limit.
    pub funded: BTreeSet<(i64, std::cmp::Reverse<u64>, AskId)>,
    /// For a user's or group's account: the queue's own, and how many applications use this one.
    within: Option<(AccountId, usize)>,
}

impl Account {
    pub fn take_limits(&mut self, spec: &QueueSpec) {
        (self.max, self.max_applications) = (spec.max.clone(), spec.max_applications);
    }

    pub fn is_limited(&self) -> bool {
        !self.max.is_empty() || self.max_applications.is_some()
    }

    /// What will be used once the preemptions under way are done.
    pub fn settled(&self) -> Resources {
        let mut settled = self.used.clone();
        settled -= &self.outgoing;
        settled += &self.incoming;
        settled
    }

    /// Each limit, with how much of it is used or reserved.
    pub fn limits(&self) -> impl Iterator<Item = (Scarce, Amount, Amount)> + '_ {
        let resources = self.max.iter().map(|(resource, max)| {
            let taken = self.used.get(resource) + self.reserved.get(resource);
            (Scarce::Resource(resource.clone()), max, taken)
        });
        let applications = self
            .max_applications
            .map(|max| (Scarce::Applications, max.into(), self.applications.into()));
        resources.chain(applications)
    }

    /// `queue root.a`, or `user sue in queue root.a`.
    pub fn name(&self) -> String {
        match &self.holder {
            Some(holder) => format!("{holder} in queue {}", self.queue),
            None => format!("queue {}", self.queue),
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub accounts: Table<AccountId, Account>,
    by_holder: HashMap<(AccountId, Holder), AccountId>,
}

impl Index<AccountId> for Ledger {
    type Output = Account;
    fn index(&self, account: AccountId) -> &Account {
        &self.accounts[account]
    }
}

impl IndexMut<AccountId> for Ledger {
    fn index_mut(&mut self, account: AccountId) -> &mut Account {
        &mut self.accounts[account]
    }
}

impl Ledger {
    pub fn open_queue(&mut self, spec: &QueueSpec) -> AccountId {
        let mut account = Account { queue: spec.path.clone(), ..Account::default() };
        account.take_limits(spec);
        self.accounts.insert(account)
    }

    /// The account of a user's or group's limit in a queue, for one more application.
    pub fn join_limit(&mut self, queue: AccountId, limit: Limit) -> AccountId {
        let id = *self.by_holder.entry((queue, limit.holder.clone())).or_insert_with(|| {
            self.accounts.insert(Account {
                queue: self.accounts[queue].queue.clone(),
                holder: Some(limit.holder),
                max: limit.max,
                max_applications: limit.max_applications,
                within: Some((queue, 0)),
                ..Account::default()
            })
        });
        if let Some((_, users)) = &mut self.accounts[id].within {
            *users += 1;
        }
        id
    }

    /// Closes a user's or group's account with its last application. A queue's own is left alone.
    pub fn leave_limit(&mut self, id: AccountId) {
        let Some((queue, users)) = &mut self.accounts[id].within else { return };
        *users -= 1;
        if *users == 0 {
            let queue = *queue;
            if let Some(holder) = self.accounts.remove(id).holder {
                self.by_holder.remove(&(queue, holder));
            }
        }
    }
}
