//! The quota layer: the queue tree, its limits, and what each application uses and has set aside.

mod books;
mod changes;
mod ledger;
mod namespaces;
mod over_max;
mod past_use;
mod rules;
#[cfg(test)]
pub(super) mod testing;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use books::Books;
pub use ledger::{Account, Charge, Scarce};
pub use namespaces::{NamespaceChange, Namespaces};
pub use rules::{Applicant, Choice, Placed, Unplaced};
pub use tree::Tree;

use super::ids::{AccountId, AppId, QueueId, SideTable};
use crate::config::Config;
use crate::model::{Resources, Text, Time};
use changes::Changes;
use ledger::Ledger;
use over_max::OverMax;
use past_use::PastUse;

/// What a change to the books means for the layers above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// There is more room under this account's limits.
    Freed(AccountId),
    /// A queue that has a guarantee uses less of it.
    BelowGuarantee(QueueId),
    /// An application has started, or has taken a place under `maxapplications`.
    Opened(AppId),
    /// Users may stand in another order in fair leaves.
    PastUseChanged,
}

pub struct Quotas {
    config: Arc<Config>,
    now: Time,
    tree: Tree,
    ledger: Ledger,
    books: SideTable<AppId, Books>,
    namespaces: Namespaces,
    over_max: OverMax,
    past_use: PastUse,
    /// The queues that a control has paused.
    paused: BTreeSet<Text>,
    changes: Changes,
    signals: Vec<Signal>,
}

impl std::ops::Index<AccountId> for Quotas {
    type Output = Account;
    fn index(&self, account: AccountId) -> &Account {
        &self.ledger[account]
    }
}

impl std::ops::Index<AppId> for Quotas {
    type Output = Books;
    fn index(&self, app: AppId) -> &Books {
        &self.books[app]
    }
}

impl Quotas {
    pub fn new(config: Arc<Config>) -> Self {
        let mut ledger = Ledger::default();
        let tree = Tree::new(&config.queues, &mut ledger);
        let (now, books, namespaces, over_max, past_use, paused, changes, signals) =
            Default::default();
        Self {
            config,
            now,
            tree,
            ledger,
            books,
            namespaces,
            over_max,
            past_use,
            paused,
            changes,
            signals,
        }
    }

    /// Builds the queues afresh, with empty books. Every application must then be opened and
    /// charged again, so no edit can lose usage.
    pub fn reset(&mut self, config: Arc<Config>) {
        self.ledger = Ledger::default();
        self.tree = Tree::new(&config.queues, &mut self.ledger);
        (self.config, self.books) = (config, SideTable::default());
        self.past_use.stop_all(self.now);
        self.signals.clear();
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn set_paused(&mut self, paused: BTreeSet<Text>) {
        self.paused = paused;
    }

    pub fn is_paused_by_control(&self, path: &str) -> bool {
        self.paused.contains(path)
    }

    /// The highest paused queue at or above this one.
    pub fn paused_by(&self, queue: QueueId) -> Option<&Text> {
        let specs = self.tree.path(queue).map(|queue| &self.tree[queue].spec);
        specs.filter(|it| it.paused || self.paused.contains(&it.path)).last().map(|it| &it.path)
    }

    pub fn take_signal(&mut self) -> Option<Signal> {
        self.signals.pop()
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub fn namespaces_mut(&mut self) -> &mut Namespaces {
        &mut self.namespaces
    }

    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        self.ledger.accounts.iter()
    }

    /// The accounts that an application is charged to, its leaf's first.
    pub fn accounts_of(&self, app: AppId) -> impl Iterator<Item = (AccountId, &Account)> {
        self.books[app].accounts.iter().map(|id| (*id, &self.ledger[*id]))
    }

    /// What siblings are served by, the least first. It is below 1 within the guarantee, and a
    /// queue with none counts as having just reached it.
    pub fn share(&self, id: QueueId, capacity: &Resources) -> f64 {
        let queue = &self.tree[id];
        let (base, whole) =
            if queue.guaranteed.is_zero() { (1.0, capacity) } else { (0.0, &queue.guaranteed) };
        let present = base + self.ledger[queue.account].used.dominant_share(whole);
        match self.past_share_of_queue(id, whole) {
            // However much it has used, a queue within its guarantee comes before one that is not.
            Some(past) if present < 1.0 => 1.0 - 1.0 / (1.0 + present + past),
            past => present + past.unwrap_or_default(),
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.over_max.next().into_iter().chain(self.past_use.next_update()).min()
    }

    /// The queues whose shares have changed since `seen`, which is moved on. `None` if that is
    /// too long ago to say.
    pub fn changed_since(&self, seen: &mut u64) -> Option<&[QueueId]> {
        self.changes.since(seen)
    }

    /// Whether nothing is charged or remembered for any application.
    pub fn is_at_rest(&self) -> bool {
        let is_empty = |account: &Account| account.holder.is_none() && account.settled().is_zero();
        self.accounts().all(|(_, account)| is_empty(account))
            && self.tree.iter().all(|(_, queue)| queue.spec.declared)
    }
}
