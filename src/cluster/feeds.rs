//! The watches that feed the engine.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::TaskTracker;

use super::tasks::Tasks;
use super::transport::{Transport, core_path};
use super::watch::{Change, Decodable, Keyed, Watch};
use super::writes::Writer;
use super::{protobuf, suspended_jobs};
use crate::engine::{Event, Kind, Object};
use crate::model::{Controls, Node, Pod, Text, wire};

/// The way into the engine. Events of one batch are all handled before anything is decided.
pub(super) type Inbox = mpsc::Sender<Vec<Event>>;

/// How far one watch has got, and a way to hurry it.
#[derive(Clone, Default)]
pub(super) struct Progress {
    position: watch::Sender<u64>,
    relist: Arc<Notify>,
}

impl Progress {
    /// Waits until every change up to this resource version is in the engine's inbox.
    pub async fn reach(&self, version: u64) {
        let mut position = self.position.subscribe();
        position.wait_for(|position| *position >= version).await.expect("the sender is in self");
    }

    pub fn relist(&self) {
        self.relist.notify_one();
    }
}

pub(super) struct Feeds {
    transport: Transport,
    inbox: Inbox,
    tasks: Tasks,
    first_lists: TaskTracker,
}

impl Feeds {
    pub fn new(transport: &Transport, inbox: &Inbox, tasks: &Tasks) -> Self {
        let first_lists = TaskTracker::new();
        first_lists.close();
        Self {
            transport: transport.clone(),
            inbox: inbox.clone(),
            tasks: tasks.clone(),
            first_lists,
        }
    }

    /// Starts every watch, and returns the progress of the one on pods.
    pub fn start(&self, scheduler_names: Vec<Text>, writer: &Arc<Writer>) -> Progress {
        let (transport, inbox) = (self.transport.clone(), self.inbox.clone());
        let first_list = self.first_lists.token();
        self.tasks.spawn(suspended_jobs::follow(transport, inbox, writer.clone(), first_list));
        self.watch("/api/v1/resourcequotas", Kind::ResourceQuota, Object::ResourceQuota);
        let budgets = "/apis/policy/v1/poddisruptionbudgets";
        self.watch(budgets, Kind::DisruptionBudget, Object::DisruptionBudget);
        let classes = "/apis/scheduling.k8s.io/v1/priorityclasses";
        self.watch(classes, Kind::PriorityClass, Object::PriorityClass);
        super::storage::watch(self);
        super::devices::watch(self);
        self.feed("/api/v1/namespaces", Kind::Namespace, |namespace: wire::Named, _| {
            Object::Namespace(namespace.into())
        });
        let nodes = Watch::in_protobuf(&self.transport, "/api/v1/nodes", protobuf::NODE);
        self.follow(nodes, Kind::Node, |node: wire::Node, damaged| {
            let node = Node::from(node);
            // What was lost may have been a taint.
            Object::Node(Node { cordoned: node.cordoned || damaged, ..node })
        });
        // Pods that have ended are watched too: how they ended says which nodes are bad.
        let pods = Watch::in_protobuf(&self.transport, "/api/v1/pods", protobuf::POD);
        self.follow(pods, Kind::Pod, move |pod, damaged| {
            let mut pod = Pod::new(pod, &scheduler_names);
            if damaged {
                Arc::make_mut(&mut Arc::make_mut(&mut pod.occupant).shape).unsupported =
                    Some("a field with an unreadable value (the scheduler's log names it)");
            }
            Object::Pod(pod)
        })
    }

    /// Follows the collection at `path`. An object that does not decode is reported and skipped.
    pub fn watch<T>(&self, path: &str, kind: Kind, wrap: impl Fn(T) -> Object + Send + 'static)
    where
        T: DeserializeOwned + Send + 'static,
    {
        self.feed(path, kind, move |keyed: Keyed<T>, _| wrap(keyed.value));
    }

    /// Likewise, for a kind that some clusters do not have.
    pub fn watch_if_served<T>(
        &self,
        path: &str,
        kind: Kind,
        wrap: impl Fn(T) -> Object + Send + 'static,
    ) where
        T: DeserializeOwned + Send + 'static,
    {
        let watch = Watch::if_served(&self.transport, path);
        self.follow(watch, kind, move |keyed: Keyed<T>, _| wrap(keyed.value));
    }

    pub fn watch_controls(&self, namespace: &str, name: &str) {
        let watch = Watch::named(&self.transport, &core_path(namespace, "configmaps"), name);
        self.follow(watch, Kind::Controls, |keyed: Keyed<Controls>, _| {
            Object::Controls(keyed.value)
        });
    }

    /// Waits until every watch's first list is in the engine's inbox.
    pub async fn synced(&self) {
        self.first_lists.wait().await;
    }

    /// `convert` is also told whether the object is [`Change::Damaged`].
    fn feed<T: Decodable>(
        &self,
        path: &str,
        kind: Kind,
        convert: impl Fn(T, bool) -> Object + Send + 'static,
    ) -> Progress {
        self.follow(Watch::all(&self.transport, path), kind, convert)
    }

    fn follow<T: Decodable>(
        &self,
        mut watch: Watch,
        kind: Kind,
        convert: impl Fn(T, bool) -> Object + Send + 'static,
    ) -> Progress {
        let (inbox, mut first_list) = (self.inbox.clone(), Some(self.first_lists.token()));
        let progress = Progress::default();
        let Progress { position, relist } = progress.clone();
        self.tasks.spawn(async move {
            loop {
                let changes = tokio::select! {
                    changes = watch.next() => changes,
                    () = relist.notified() => {
                        watch.relist();
                        continue;
                    }
                };
                let listed = matches!(changes.last(), Some(Change::Listed));
                let mut events = Vec::with_capacity(changes.len());
                events.extend(changes.into_iter().filter_map(|change| match change {
                    Change::Set(object) => Some(Event::Changed(convert(object, false))),
                    Change::Damaged(object) => Some(Event::Changed(convert(object, true))),
                    Change::Gone(key) => Some(Event::Gone(kind, key)),
                    Change::Listed => None,
                }));
                if !events.is_empty() && inbox.send(events).await.is_err() {
                    return;
                }
                position.send_replace(watch.position());
                first_list.take_if(|_| listed);
            }
        });
        progress
    }
}
