//! Plays kubelet for every node: admits each pod bound to it, and starts that pod's life.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::life::{Life, News};
use super::writer::Writer;
use crate::model::{Resource, Resources};
use crate::sandbox::changes::{Change, changes};
use crate::sandbox::seen::{Strings, amounts};
use crate::sandbox::{Result, SeenPod};

/// The pretend kubelets of all nodes. They stop when this is dropped.
pub struct Kubelets {
    refusals: watch::Receiver<Vec<String>>,
    _task: AbortOnDropHandle<()>,
}

impl Kubelets {
    pub fn start(client: Client) -> Self {
        let (refused, refusals) = watch::channel(Vec::new());
        let fleet = Fleet {
            writer: Writer::new(client.clone()),
            nodes: HashMap::new(),
            residents: HashMap::new(),
            homeless: Vec::new(),
            lives: JoinSet::new(),
            refusals: refused,
        };
        Self { refusals, _task: AbortOnDropHandle::new(tokio::spawn(fleet.run(client))) }
    }

    /// A line for each pod that was bound to a node with no room for it.
    pub fn refusals(&self) -> Vec<String> {
        self.refusals.borrow().clone()
    }
}

/// Takes a node away as a cloud does, and then its pods as the pod garbage collector does.
pub async fn remove_node(client: &Client, name: &str) -> Result<()> {
    Api::<Node>::all(client.clone()).delete(name, &DeleteParams::default()).await?;
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let writer = Writer::new(client.clone());
    for pod in Api::<SeenPod>::all(client.clone()).list(&on_node).await? {
        if !pod.has_ended() {
            let lost = json!({
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "DeletionByPodGC",
                "message": "PodGC: node no longer exists",
            });
            writer.set_status(&pod, json!({"phase": "Failed", "conditions": [lost]})).await;
        }
        writer.remove(&pod).await;
    }
    Ok(())
}

pub(super) fn allocatable(node: &Node) -> Resources {
    let listed = node.status.as_ref().and_then(|status| status.allocatable.as_ref());
    listed.map(amounts).unwrap_or_default()
}

#[derive(Default)]
struct Machine {
    allocatable: Resources,
    used: Resources,
    annotations: Arc<Strings>,
}

struct Resident {
    node: String,
    holds: Resources,
    news: UnboundedSender<News>,
}

struct Fleet {
    writer: Writer,
    nodes: HashMap<String, Machine>,
    /// By UID.
    residents: HashMap<String, Resident>,
    /// Pods bound to nodes that the node watch has not shown yet, in the order of their binding.
    homeless: Vec<Arc<SeenPod>>,
    lives: JoinSet<()>,
    refusals: watch::Sender<Vec<String>>,
}

impl Fleet {
    async fn run(mut self, client: Client) {
        let mut nodes = changes::<Node>(client.clone(), |_| false);
        while let Some(change @ Change::Put(..)) = nodes.next().await {
            self.node_changed(change);
        }
        // Room that was freed during a gap in the watch must be free before newcomers are judged.
        let mut pods = changes(client, SeenPod::has_ended);
        loop {
            tokio::select! {
                biased;
                Some(_) = self.lives.join_next() => {}
                Some(change) = nodes.next() => self.node_changed(change),
                Some(change) = pods.next() => match change {
                    Change::Put(_, pod) => self.pod_changed(pod, false),
                    Change::Gone(pod) => self.pod_changed(pod, true),
                    Change::Synced => {}
                },
            }
        }
    }

    fn node_changed(&mut self, change: Change<Node>) {
        match change {
            Change::Put(_, node) => {
                let name = node.name_any();
                let machine = self.nodes.entry(name.clone()).or_default();
                machine.allocatable = allocatable(&node);
                machine.annotations = Arc::new(node.annotations().clone());
                let homed = self.homeless.extract_if(.., |pod| pod.node() == Some(&name));
                for pod in homed.collect::<Vec<_>>() {
                    self.admit(pod);
                }
            }
            Change::Gone(node) => {
                let name = node.name_any();
                self.nodes.remove(&name);
                self.residents.retain(|_, resident| resident.node != name);
            }
            Change::Synced => {}
        }
    }

    fn pod_changed(&mut self, pod: Arc<SeenPod>, gone: bool) {
        let controller = pod.owner_references().iter().find(|it| it.controller == Some(true));
        if let Some(owner) = controller.and_then(|owner| self.residents.get(&owner.uid)) {
            let _ = owner.news.send(News::Dependent { pod: pod.clone(), gone });
        }
        let Some(resident) = self.residents.get_mut(pod.uid()) else {
            self.homeless.retain(|other| other.uid() != pod.uid());
            if !gone {
                self.admit(pod);
            }
            return;
        };
        if (gone || pod.has_ended())
            && let Some(machine) = self.nodes.get_mut(&resident.node)
        {
            machine.used -= &std::mem::take(&mut resident.holds);
        }
        if gone {
            self.residents.remove(pod.uid());
        } else {
            let _ = resident.news.send(News::Changed(pod));
        }
    }

    fn admit(&mut self, pod: Arc<SeenPod>) {
        let Some(node) = pod.node().map(str::to_owned) else { return };
        let Some(machine) = self.nodes.get_mut(&node) else { return self.homeless.push(pod) };
        let mut holds = if pod.has_ended() { Resources::default() } else { pod.request() };
        let refusal = machine.refusal(&holds);
        if let Some((reason, message)) = &refusal {
            let (namespace, name) = (pod.namespace(), pod.name());
            let line = format!("{namespace}/{name} on {node}: {reason}: {message}");
            self.refusals.send_modify(|refusals| refusals.push(line));
            holds = Resources::default();
        }
        machine.used += &holds;
        let (news, inbox) = unbounded_channel();
        self.residents.insert(pod.uid().into(), Resident { node, holds, news });
        let life = Life::new(pod, machine.annotations.clone(), inbox, self.writer.clone());
        self.lives.spawn(life.run(refusal));
    }
}

impl Machine {
    /// The reason and message with which a kubelet turns away a pod that does not fit.
    fn refusal(&self, request: &Resources) -> Option<(String, String)> {
        let short = |(resource, amount): &(Resource, _)| {
            // It ignores an extended resource that it does not have.
            let is_ignored = resource.name().contains('/') && self.allocatable.get(resource) == 0;
            !is_ignored && self.used.get(resource) + amount > self.allocatable.get(resource)
        };
        let (resource, requested) = request.iter().find(short)?;
        let (used, capacity) = (self.used.get(&resource), self.allocatable.get(&resource));
        let message = format!(
            "Pod was rejected: Node didn't have enough resource: {resource}, \
             requested: {requested}, used: {used}, capacity: {capacity}"
        );
        Some((format!("OutOf{resource}"), message))
    }
}
