//! Applications: their place in the queues, and what they are charged.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Engine;
use super::framework::Change;
use super::gang::{Gang, Group};
use super::ids::{AccountId, AppId, AskId, PodId, QueueId, SlotId, Table};
use super::timers::Timer;
use super::waiting::{Cause, Trigger};
use crate::config::{Order, Rejection, Submission};
use crate::model::{AppKey, GangRequest, Labels, Pod, Resources, Text, Time, User};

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

    /// Finds the application a queue, and enters it in the books with all that it uses.
    pub(super) fn place(&mut self, id: AppId, stays_in: Option<Text>) {
        self.apps[id].placed = self.choose_queue(id, stays_in);
        self.open_accounts(id);
    }

    /// An application that has started stays in its queue, whatever the rules have become.
    fn choose_queue(&mut self, id: AppId, stays_in: Option<Text>) -> Result<Placed, Unplaced> {
        let app = &self.apps[id];
        let namespace = self.namespaces.get(&app.key.namespace);
        let by_rules = namespace.ok_or(Unplaced::NamespaceUnseen).and_then(|namespace| {
            let queue = app.requested_queue.as_deref();
            let submission = Submission { namespace, user: &app.user, queue, labels: &app.labels };
            let placement = self.config.queues.place(&submission, &|path| self.tree.dynamic(path));
            placement.map_err(Unplaced::from)
        });
        let stays_in = stays_in.filter(|path| path == "root" || path.starts_with("root."));
        let (path, rule, draining) = match (by_rules, stays_in) {
            (Ok(placement), None) => (placement.path, placement.rule, false),
            (Ok(placement), Some(path)) if placement.path == path => (path, placement.rule, false),
            (_, Some(path)) => (path, Text::new_static("the queue that it started in"), true),
            (Err(unplaced), None) => return Err(unplaced),
        };
        let mut open = |namespace| {
            self.tree.open(&path, namespace, draining, &self.config.queues, &mut self.ledger)
        };
        let queue = match open(namespace) {
            // A bad annotation must not drop running pods from the books.
            Err(_) if app.started.is_some() => open(None),
            opened => opened,
        };
        Ok(Placed { queue: queue.map_err(Unplaced::from)?, rule })
    }

    /// Why a pod may not run as part of this application. Anyone can state any application id, so
    /// a pod of another user or queue must get into the application's queue by its own right.
    pub(super) fn bars(&self, id: AppId, pod: PodId) -> Option<String> {
        let (app, entry) = (&self.apps[id], &self.pods[pod]);
        let own = entry.membership();
        if let GangRequest::Malformed(error) = &own.gang {
            return Some(error.to_string());
        }
        let made_by_member = || {
            let parent = own
                .controller
                .as_ref()
                .filter(|owner| owner.kind == "Pod")
                .and_then(|owner| self.pods.find(&owner.uid));
            own.user == User::default()
                && parent.is_some_and(|parent| self.pods[parent].app == Some(id))
        };
        let same_user = own.user.name == app.user.name || made_by_member();
        let queue = own.queue.as_ref().or(app.requested_queue.as_ref());
        if same_user && queue == app.requested_queue.as_ref() {
            return None;
        }
        let path = &self.tree.queues[app.queue()?].spec.path;
        let submission = Submission {
            namespace: self.namespaces.get(&app.key.namespace)?,
            user: if same_user { &app.user } else { &own.user },
            queue: queue.map(Text::as_str),
            labels: &app.labels,
        };
        match self.config.queues.place(&submission, &|path| self.tree.dynamic(path)) {
            Ok(placement) if placement.path == *path => None,
            Ok(placement) => Some(format!(
                "its application is in queue {path}, but this pod's user and queue lead to {}; give it another application id",
                placement.path
            )),
            Err(rejection) => Some(rejection.to_string()),
        }
    }

    fn open_accounts(&mut self, id: AppId) {
        let app = &mut self.apps.table[id];
        app.accounts.clear();
        let Some(leaf) = app.queue() else {
            self.apps.unplaced.insert(id);
            return;
        };
        self.tree.queues[leaf].apps += 1;
        for queue in self.tree.path(leaf) {
            let queue = &self.tree.queues[queue];
            app.accounts.push(queue.account);
            for limit in queue.spec.limits_for(&app.user) {
                app.accounts.push(self.ledger.join_limit(queue.account, limit));
            }
        }
        for account in &app.accounts {
            self.ledger[*account].used += &app.used;
            self.ledger[*account].outgoing += &app.outgoing;
            self.ledger[*account].applications += u64::from(app.is_open());
        }
    }

    pub(super) fn charge(&mut self, id: AppId, amount: &Resources) {
        let app = &mut self.apps[id];
        app.used += amount;
        app.accounts.iter().for_each(|account| self.ledger[*account].used += amount);
        if let Some(queue) = app.queue() {
            self.tree.touch(queue);
        }
    }

    pub(super) fn discharge(&mut self, id: AppId, amount: &Resources) {
        if amount.is_zero() {
            return;
        }
        let app = &mut self.apps[id];
        app.used -= amount;
        for account in &app.accounts {
            self.ledger[*account].used -= amount;
            self.line.stir(Trigger::Account(*account));
        }
        let Some(queue) = app.queue() else { return };
        self.tree.touch(queue);
        if self.tree.queues[queue].spec.order == Order::Fair && !app.asks.is_empty() {
            let pause = Duration::from_millis(app.asks.len() as u64 / 100);
            self.timers.set_unless_pending(Timer::Rerank(id), self.effects.now + pause);
        }
    }

    pub(super) fn adjust_outgoing(&mut self, id: AppId, adjust: impl Fn(&mut Resources)) {
        adjust(&mut self.apps[id].outgoing);
        self.apps[id]
            .accounts
            .iter()
            .for_each(|account| adjust(&mut self.ledger[*account].outgoing));
    }

    /// Makes a change that may open or close the application, and keeps the counts in step.
    pub(super) fn update_app(&mut self, id: AppId, change: impl FnOnce(&mut App)) {
        let app = &mut self.apps[id];
        let (was_open, had_started) = (app.is_open(), app.started.is_some());
        change(app);
        // Its other pods no longer need a place among the applications, nor wait their turn.
        if app.asks.len() > 1
            && ((app.is_open() && !was_open) || (app.started.is_some() && !had_started))
        {
            for ask in app.asks.clone() {
                if matches!(self.line.cause(ask), Some(Cause::Quota { .. })) {
                    self.make_ready(ask);
                }
            }
        }
        let app = &self.apps[id];
        if app.is_open() == was_open {
            return;
        }
        for account in &app.accounts {
            if was_open {
                self.ledger[*account].applications -= 1;
                self.line.stir(Trigger::Account(*account));
            } else {
                self.ledger[*account].applications += 1;
            }
        }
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
