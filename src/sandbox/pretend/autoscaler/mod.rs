//! Adds and removes nodes with the habits of both Cluster Autoscaler and Karpenter, so that what
//! misleads either misleads it.

mod fitting;

use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::remove_node;
use crate::model::keys;
use crate::sandbox::build::{HOSTNAME, NodeBuilder};
use crate::sandbox::{Result, SeenPod, objects};
use fitting::{Room, asks_for_a_node};

const SCAN: Duration = Duration::from_millis(300);
/// A node is removed once it has been needless for this many scans in a row.
const SCANS_BEFORE_REMOVAL: u32 = 3;

/// Nodes that may be bought, named after the template's name with `-1`, `-2` and so on.
pub struct NodeGroup {
    pub template: NodeBuilder,
    pub max_nodes: usize,
    /// How long a node takes to arrive after it was ordered, or after the one before it arrived.
    pub delivery: Duration,
    /// New nodes go to these in turn, unless a pod's affinity asks for one.
    pub zones: &'static [&'static str],
    /// Remove a node whose pods all seem to fit on the others.
    pub consolidates: bool,
}

impl NodeGroup {
    /// Up to 20 nodes, which arrive at once and stay.
    pub fn of(template: NodeBuilder) -> Self {
        Self { template, max_nodes: 20, delivery: Duration::ZERO, zones: &[], consolidates: false }
    }

    fn has(&self, node: &Node) -> bool {
        node.name_any().starts_with(&format!("{}-", self.template.name()))
    }
}

/// Stops when dropped.
pub struct Autoscaler {
    ordered: watch::Receiver<usize>,
    _task: AbortOnDropHandle<()>,
}

impl Autoscaler {
    pub fn start(client: Client, group: NodeGroup) -> Self {
        let (orders, ordered) = watch::channel(0);
        let (coming, example, needless) = Default::default();
        let mut buyer = Buyer { client, group, ordered: orders, coming, example, needless };
        let task = tokio::spawn(async move {
            loop {
                if let Err(error) = buyer.scan().await {
                    tracing::warn!(%error, "the pretend autoscaler will try again");
                }
                sleep(SCAN).await;
            }
        });
        Self { ordered, _task: AbortOnDropHandle::new(task) }
    }

    /// How many nodes it has bought, whether or not they have arrived.
    pub fn ordered(&self) -> usize {
        *self.ordered.borrow()
    }
}

struct Buyer {
    client: Client,
    group: NodeGroup,
    ordered: watch::Sender<usize>,
    coming: VecDeque<(Instant, Node)>,
    /// A live node of the group, whose labels a new one is taken to have. It outlasts that node.
    example: Option<Node>,
    needless: Option<(String, u32)>,
}

impl Buyer {
    async fn scan(&mut self) -> Result<()> {
        let nodes = Api::<Node>::all(self.client.clone());
        while let Some((_, node)) = self.coming.front().filter(|(due, _)| *due <= Instant::now()) {
            nodes.create(&PostParams::default(), node).await?;
            self.coming.pop_front();
        }
        let pods = Api::<SeenPod>::all(self.client.clone()).list(&ListParams::default()).await?;
        let present = nodes.list(&ListParams::default()).await?.items;
        if let Some(live) = present.iter().find(|node| self.group.has(node)) {
            self.example = Some(live.clone());
        }
        let coming = self.coming.iter().map(|(_, node)| node.clone());
        let all = present.into_iter().chain(coming);
        let mut rooms: Vec<_> = all.map(|node| Room::of(node, &pods.items)).collect();

        let mut waiting: Vec<_> = pods.iter().filter(|pod| asks_for_a_node(pod)).collect();
        waiting.sort_by_cached_key(|pod| {
            std::cmp::Reverse(pod.request().iter().map(|(_, amount)| amount).collect::<Vec<_>>())
        });
        let known_nodes = rooms.len();
        for pod in waiting {
            let mut chosen = rooms.iter().position(|room| room.takes(pod, &rooms));
            if chosen.is_none()
                && let Some(new) = self.order_for(pod, &rooms)?
            {
                chosen = Some(rooms.len());
                rooms.push(Room::of(new, &[]));
            }
            chosen.into_iter().for_each(|chosen| rooms[chosen].add(pod));
        }
        for pod in rooms[known_nodes..].iter().flat_map(|room| &room.pods) {
            objects::post(&self.client, &triggered_scale_up(pod)).await?;
        }
        if self.group.consolidates && self.coming.is_empty() {
            self.consolidate(&rooms).await?;
        }
        Ok(())
    }

    fn order_for(&mut self, pod: &SeenPod, rooms: &[Room]) -> Result<Option<Node>> {
        let (ordered, NodeGroup { template, zones, .. }) = (*self.ordered.borrow(), &self.group);
        let held = self.coming.len() + rooms.iter().filter(|it| self.is_present(it)).count();
        let name = format!("{}-{}", template.name(), ordered + 1);
        let mut choices = vec![template.renamed(&name)];
        if !zones.is_empty() {
            let in_turn = zones.iter().cycle().skip(ordered).take(zones.len());
            choices = in_turn.map(|zone| template.renamed(&name).zone(zone)).collect();
        }
        for choice in choices.into_iter().filter(|_| held < self.group.max_nodes) {
            let new: Node = serde_json::from_value(choice.into())?;
            let mut imagined = new.clone();
            for (key, value) in
                self.example.iter().flat_map(|it| it.labels()).filter(|it| it.0 != HOSTNAME)
            {
                imagined.labels_mut().entry(key.clone()).or_insert(value.clone());
            }
            if Room::of(imagined, &[]).takes(pod, rooms) {
                self.ordered.send_replace(ordered + 1);
                let after = self.coming.back().map_or_else(Instant::now, |(due, _)| *due);
                self.coming.push_back((after + self.group.delivery, new.clone()));
                return Ok(Some(new));
            }
        }
        Ok(None)
    }

    fn is_present(&self, room: &Room) -> bool {
        self.group.has(&room.node) && room.node.uid().is_some()
    }

    async fn consolidate(&mut self, rooms: &[Room<'_>]) -> Result<()> {
        let is_needless = |at: &usize| {
            let mut others = rooms.to_vec();
            let room = others.remove(*at);
            self.is_present(&room)
                && room.pods.iter().all(|pod| {
                    let new = others.iter().position(|other| other.takes(pod, &others));
                    new.into_iter().for_each(|new| others[new].add(pod));
                    new.is_some()
                        && (pod.node().is_none()
                            || pod.annotation(keys::DO_NOT_DISRUPT) != Some("true"))
                })
        };
        let found = (0..rooms.len()).find(is_needless).map(|at| rooms[at].node.name_any());
        let before = self.needless.take().filter(|(name, _)| Some(name) == found.as_ref());
        self.needless = found.map(|name| (name, before.map_or(1, |(_, scans)| scans + 1)));
        match self.needless.take_if(|(_, scans)| *scans >= SCANS_BEFORE_REMOVAL) {
            Some((name, _)) => remove_node(&self.client, &name).await,
            None => Ok(()),
        }
    }
}

/// What Cluster Autoscaler records on each pod that it has just ordered a node for.
fn triggered_scale_up(pod: &SeenPod) -> Value {
    let (namespace, name) = (pod.namespace(), pod.name());
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": namespace, "generateName": "scale-up-"},
        "involvedObject": {"kind": "Pod", "namespace": namespace, "name": name, "uid": pod.uid()},
        "type": "Normal",
        "reason": "TriggeredScaleUp",
        "message": "pod triggered scale-up",
        "source": {"component": "cluster-autoscaler"},
        "firstTimestamp": now,
        "lastTimestamp": now,
    })
}
