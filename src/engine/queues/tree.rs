//! The queues that exist now: the declared ones, and dynamic ones while they have applications.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::Ledger;
use super::order::{AskKey, QueueKey};
use crate::config::{QueueSpec, Queues, Rejection};
use crate::engine::ids::{AccountId, QueueId, Table};
use crate::model::{Namespace, Resources, Text};

#[derive(Debug)]
pub struct Queue {
    pub spec: Arc<QueueSpec>,
    pub guaranteed: Resources,
    pub parent: Option<QueueId>,
    pub children: usize,
    pub account: AccountId,
    pub apps: usize,
    /// It has left the configuration, and is only kept for what still runs in it.
    pub draining: bool,
    /// Its asks that are due an attempt. A parent has some only if it was a leaf when they started.
    pub(super) ready: BTreeSet<AskKey>,
    /// Its children that have such asks, in the order of service.
    pub(super) active: BTreeSet<(QueueKey, QueueId)>,
    /// Its key among its parent's active children.
    pub(super) filed: Option<QueueKey>,
    pub(super) touched: bool,
}

#[derive(Debug, Default)]
pub struct Tree {
    pub queues: Table<QueueId, Queue>,
    by_path: HashMap<Text, QueueId>,
    pub(super) root: Option<QueueId>,
    /// The queues whose keys may be out of date.
    pub(super) touched: Vec<QueueId>,
}

impl Tree {
    pub fn new(config: &Queues, ledger: &mut Ledger) -> Self {
        let mut tree = Self::default();
        for spec in config.declared() {
            let parent = parent_path(&spec.path).and_then(|path| tree.find(path));
            tree.insert(spec.clone(), parent, false, ledger);
        }
        tree.root = tree.find("root");
        tree
    }

    pub fn find(&self, path: &str) -> Option<QueueId> {
        self.by_path.get(path).copied()
    }

    /// Whether an undeclared queue that takes new applications is a leaf, if there is one.
    pub fn dynamic(&self, path: &str) -> Option<bool> {
        let queue = &self.queues[self.find(path)?];
        (!queue.spec.declared && !queue.draining).then_some(queue.spec.leaf)
    }

    /// A queue and its ancestors, up to the root.
    pub fn path(&self, queue: QueueId) -> impl Iterator<Item = QueueId> + Clone + '_ {
        std::iter::successors(Some(queue), |queue| self.queues[*queue].parent)
    }

    /// The leaf at `path`, made with its ancestors if it is dynamic and new.
    pub fn open(
        &mut self,
        path: &str,
        namespace: Option<&Namespace>,
        draining: bool,
        config: &Queues,
        ledger: &mut Ledger,
    ) -> Result<QueueId, Rejection> {
        let mut missing = Vec::new();
        let mut nearest = None;
        for ancestor in std::iter::successors(Some(path), |path| parent_path(path)) {
            nearest = self.find(ancestor);
            if nearest.is_some() {
                break;
            }
            missing.push(config.spec(ancestor, missing.is_empty(), namespace)?);
        }
        let mut queue = nearest.expect("every path starts at the root");
        let mut revived = Some(queue).filter(|_| !draining);
        while let Some(id) = revived.filter(|id| self.queues[*id].draining) {
            // What was kept as a parent may now be wanted as a leaf, or the reverse.
            let leaf = id == queue && missing.is_empty();
            let spec = config.spec(&self.queues[id].spec.path, leaf, namespace)?;
            let kept = &mut self.queues[id];
            ledger[kept.account].take_limits(&spec);
            (kept.guaranteed, kept.spec, kept.draining) = (guarantee_of(&spec), spec, false);
            revived = self.queues[id].parent;
        }
        for spec in missing.into_iter().rev() {
            queue = self.insert(spec, Some(queue), draining, ledger);
        }
        Ok(queue)
    }

    /// One application fewer. A dynamic queue goes with its last.
    pub fn leave(&mut self, leaf: QueueId, ledger: &mut Ledger) {
        self.queues[leaf].apps -= 1;
        let mut id = leaf;
        while let Queue { apps: 0, children: 0, parent: Some(parent), spec, .. } = &self.queues[id]
            && !spec.declared
        {
            let (parent, queue) = (*parent, self.queues.remove(id));
            if let Some(key) = queue.filed {
                self.queues[parent].active.remove(&(key, id));
                self.touch(parent);
            }
            self.by_path.remove(&queue.spec.path);
            ledger.accounts.remove(queue.account);
            self.queues[parent].children -= 1;
            id = parent;
        }
    }

    fn insert(
        &mut self,
        spec: Arc<QueueSpec>,
        parent: Option<QueueId>,
        draining: bool,
        ledger: &mut Ledger,
    ) -> QueueId {
        if let Some(parent) = parent {
            self.queues[parent].children += 1;
        }
        self.by_path.insert(spec.path.clone(), self.queues.next_id());
        self.queues.insert(Queue {
            account: ledger.open_queue(&spec),
            guaranteed: guarantee_of(&spec),
            spec,
            parent,
            children: 0,
            apps: 0,
            draining,
            ready: BTreeSet::new(),
            active: BTreeSet::new(),
            filed: None,
            touched: false,
        })
    }
}

fn guarantee_of(spec: &QueueSpec) -> Resources {
    spec.guaranteed.iter().map(|(resource, amount)| (resource.clone(), amount)).collect()
}

fn parent_path(path: &str) -> Option<&str> {
    path.rsplit_once('.').map(|(parent, _)| parent)
}
