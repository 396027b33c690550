//! Applications, from their first pod to their last.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Engine;
use super::framework::Change;
use super::gang::{Gang, Group};
use super::ids::{AccountId, AppId, AskId, PodId, QueueId, SlotId, Table};
use super::timers::Timer;
use crate::config::Rejection;
use crate::model::{AppKey, Labels, Pod, Resources, Text, Time, User};

/// Who came first: the creation time and resource version of the application's first pod.
pub type Turn = (Time, u64);

#[derive(Debug)]
pub struct App {
    pub key: AppKey,
    pub turn: Turn,
    pub user: User,
    /// The queue that its first pod asked for, and that pod's labels: what placement rules read.
    pub requested_queue: Option<Text>,
    pub labels: Labels,
    pub placed: Result<Placed, Unplaced>,
    /// The queue's own account, its ancestors', and those of the user's limits; the leaf's first.
    pub accounts: SmallVec<[AccountId; 4]>,
    pub started: Option<Time>,
    /// Its live pods, placeholders aside.
    pub pods: BTreeSet<PodId>,
    /// The pod whose queue, user and gang it has.
    pub founder: Option<PodId>,
    pub driver: Option<PodId>,
    pub seated: u32,
    pub asks: BTreeSet<AskId>,
    pub funded_asks: u32,
    pub slots: BTreeSet<SlotId>,
    pub used: Resources,
    /// The part of `used` that is about to go.
    pub outgoing: Resources,
    pub gang: Option<Box<Gang>>,
    /// Its gang was given up, so later pods must not form it again.
    pub disbanded: bool,
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub queue: QueueId,
    /// How it got there.
    pub rule: Text,
}

#[derive(Clone, Debug)]
pub enum Unplaced {
    /// The namespace may set a quota, so nothing is placed before it has been seen.
    NamespaceUnseen,
    Rejected(Text),
}

impl From<Rejection> for Unplaced {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection.to_string().into())
    }
}

impl App {
    pub fn queue(&self) -> Option<QueueId> {
        self.placed.as_ref().ok().map(|placed| placed.queue)
    }

    /// Whether it counts towards `maxapplications`.
    pub fn is_open(&self) -> bool {
        self.started.is_some() || self.funded_asks > 0
    }

    pub fn group(&self, group: Option<usize>) -> Option<&Group> {
        self.gang.as_ref()?.groups.get(group?)
    }

    pub fn group_mut(&mut self, group: Option<usize>) -> Option<&mut Group> {
        self.gang.as_mut()?.groups.get_mut(group?)
    }
}

#[derive(Debug, Default)]
pub struct Apps {
    pub table: Table<AppId, App>,
    /// An application that has ended leaves this at once, and the table once its placeholders go.
    pub by_key: HashMap<AppKey, AppId>,
    /// Those that have no queue.
    pub unplaced: BTreeSet<AppId>,
}

impl Index<AppId> for Apps {
    type Output = App;
    fn index(&self, app: AppId) -> &App {
        &self.table[app]
    }
}

impl IndexMut<AppId> for Apps {
    fn index_mut(&mut self, app: AppId) -> &mut App {
        &mut self.table[app]
    }
}

pub fn app_key(pod: &Pod) -> Option<AppKey> {
    Some(AppKey { namespace: pod.namespace().clone(), id: pod.membership.as_ref()?.app_id.clone() })
}

impl Engine {
    /// The pod's application, which it founds if it is the first.
    pub(super) fn app_for(&mut self, pod: PodId) -> AppId {
        let entry = &self.pods[pod];
        let membership = entry.membership();
        let key =
            AppKey { namespace: entry.pod.namespace().clone(), id: membership.app_id.clone() };
        let id = *self.apps.by_key.entry(key.clone()).or_insert(self.apps.table.next_id());
        if id != self.apps.table.next_id() {
            return id;
        }
        // Only a Binding writes a record, so one on an unbound pod was copied from elsewhere.
        let record = membership.record.as_ref().filter(|_| entry.pod.node.is_some());
        let app = App {
            key,
            turn: (entry.pod.created, entry.pod.version),
            user: membership.user.clone(),
            requested_queue: membership.queue.clone(),
            labels: entry.pod.occupant.labels.clone(),
            placed: Err(Unplaced::NamespaceUnseen),
            accounts: SmallVec::new(),
            started: record.map(|record| record.started),
            pods: BTreeSet::new(),
            founder: None,
            driver: None,
            seated: 0,
            asks: BTreeSet::new(),
            funded_asks: 0,
            slots: BTreeSet::new(),
            used: Resources::default(),
            outgoing: Resources::default(),
            gang: None,
            disbanded: false,
        };
        let recorded_queue = record.map(|record| record.queue.clone());
        self.apps.table.insert(app);
        self.place(id, recorded_queue);
        id
    }

    pub(super) fn start(&mut self, id: AppId) {
        let now = self.now();
        self.update_app(id, |app| app.started = app.started.or(Some(now)));
    }

    /// An application that runs nothing and can start nothing gives up its place under `maxapplications`.
    pub(super) fn close_if_stalled(&mut self, id: AppId) {
        let app = &self.apps[id];
        let mut asks = app.asks.iter().map(|ask| &self.line.asks[*ask]);
        if app.started.is_some()
            && app.used.is_zero()
            && asks.all(|ask| ask.aside || ask.rejected.is_some())
        {
            self.update_app(id, |app| app.started = None);
        }
    }

    pub(super) fn has_its_name(&self, id: AppId) -> bool {
        self.apps.by_key.get(&self.apps[id].key) == Some(&id)
    }

    /// Later pods with this application's id found a new one.
    pub(super) fn give_up_name(&mut self, id: AppId) {
        if self.has_its_name(id) {
            let key = &self.apps.table[id].key;
            self.apps.by_key.remove(key);
            self.framework.observe(Change::AppEnded(key), &mut self.effects);
        }
    }

    /// Winds up an application that has no live pod, unless it is holding quota for replacements.
    pub(super) fn end_if_idle(&mut self, id: AppId) {
        if !self.apps[id].pods.is_empty() {
            return;
        }
        self.give_up_unused_slots(id, false);
        let groups = self.apps[id].gang.iter().flat_map(|gang| &gang.groups);
        if groups.into_iter().any(|group| !group.unused.is_empty()) {
            return;
        }
        self.forget_gang(id);
        self.update_app(id, |app| app.started = None);
        self.give_up_name(id);
        if !self.apps[id].slots.is_empty() {
            return;
        }
        self.timers.cancel(Timer::Rerank(id));
        self.apps.unplaced.remove(&id);
        let app = self.apps.table.remove(id);
        app.accounts.iter().for_each(|account| self.ledger.leave_limit(*account));
        if let Some(queue) = app.queue() {
            self.tree.leave(queue, &mut self.ledger);
        }
    }
}
