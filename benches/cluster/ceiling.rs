//! The least that a scheduler with placeholders has to ask of the API server, with no decisions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::future::try_join_all;
use http::Method;
use http_body_util::BodyExt;
use kube::Client;
use muster::cluster::protobuf;
use muster::model::keys;
use muster::sandbox::build::pod;
use muster::sandbox::{Entry, Error, Journal, Result, SeenPod, Step};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::workload::{SPARK_APP_SIZE, Shape, node_name};

const CONNECTIONS: usize = 32;
const JSON: &str = "application/json";
const PODS: &str = "/api/v1/namespaces/default/pods";

pub async fn run(requests: Requests, journal: Arc<Journal>, shape: Shape, nodes: usize) {
    if shape == Shape::ColdStart {
        let lists = ["/api/v1/nodes", "/api/v1/pods"].map(|path| requests.list(path));
        complain(try_join_all(lists).await.map(drop));
    }
    let mut ceiling = Ceiling {
        requests,
        shape,
        nodes,
        taken: 0,
        waiting: VecDeque::new(),
        free: (0..nodes).map(node_name).filter(|_| shape == Shape::Churn).collect(),
        victims: journal.pods(Step::Bound, |_| true).into_iter().map(|(_, pod)| pod).collect(),
        placeholders: HashMap::new(),
        tasks: JoinSet::new(),
    };
    let mut read = 0;
    loop {
        for entry in journal.next_entries(read).await {
            read += 1;
            ceiling.note(entry);
        }
    }
}

struct Ceiling {
    requests: Requests,
    shape: Shape,
    nodes: usize,
    /// How many nodes have been handed out, in turn.
    taken: usize,
    /// On a full cluster, pods and the nodes that come free are paired in order.
    waiting: VecDeque<Arc<SeenPod>>,
    free: VecDeque<String>,
    victims: Vec<Arc<SeenPod>>,
    /// For each Spark application, the names and nodes of those that are left.
    placeholders: HashMap<String, Vec<(String, String)>>,
    tasks: JoinSet<()>,
}

impl Ceiling {
    fn note(&mut self, Entry { step, pod, .. }: Entry) {
        match (self.shape, step, pod.node()) {
            (Shape::SparkGangs, Step::Created, None) => self.start_spark_pod(pod),
            (Shape::Churn, Step::Created, None) => self.waiting.push_back(pod),
            (Shape::Preemption, Step::Created, None) => {
                self.waiting.push_back(pod);
                if let Some(victim) = self.victims.pop() {
                    self.spawn(async move |requests| requests.delete(victim.name(), None).await);
                }
            }
            (Shape::Churn, Step::Succeeded, Some(node))
            | (Shape::Preemption, Step::Gone, Some(node)) => self.free.push_back(node.into()),
            (_, Step::Created, None) => {
                let node = self.next_node();
                self.spawn(async move |requests| requests.bind(&pod, &node).await);
            }
            _ => {}
        }
        if let Some(node) = self.free.pop_front_if(|_| !self.waiting.is_empty())
            && let Some(pod) = self.waiting.pop_front()
        {
            self.spawn(async move |requests| requests.bind(&pod, &node).await);
        }
    }

    /// A driver is bound once its executors have placeholders, and an executor once its own is gone.
    fn start_spark_pod(&mut self, member: Arc<SeenPod>) {
        let app = member.label(keys::SPARK_APP_ID).unwrap_or_default().to_owned();
        if let Some((placeholder, node)) = self.placeholders.get_mut(&app).and_then(Vec::pop) {
            return self.spawn(async move |requests| {
                requests.delete(&placeholder, Some(0)).await?;
                requests.bind(&member, &node).await
            });
        }
        let places: Vec<_> = (1..SPARK_APP_SIZE)
            .map(|index| (format!("{app}-placeholder-{index}"), self.next_node()))
            .collect();
        self.placeholders.insert(app, places.clone());
        let node = self.next_node();
        self.spawn(async move |requests| {
            try_join_all(places.iter().map(|(name, node)| {
                let bare = pod(name).label(keys::PLACEHOLDER, "true").on_node(node);
                requests.send(Method::POST, PODS.into(), bare.scheduler("ceiling").into())
            }))
            .await?;
            requests.bind(&member, &node).await
        });
    }

    fn next_node(&mut self) -> String {
        self.taken += 1;
        node_name(self.taken % self.nodes)
    }

    fn spawn<Work>(&mut self, work: impl FnOnce(Requests) -> Work)
    where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        let work = work(self.requests.clone());
        self.tasks.spawn(async move { complain(work.await) });
    }
}

fn complain(outcome: Result<()>) {
    if let Err(error) = outcome {
        eprintln!("a request of the ceiling failed: {error}");
    }
}

#[derive(Clone)]
pub struct Requests {
    client: Client,
    binds_in_protobuf: bool,
    connections: Arc<Semaphore>,
}

impl Requests {
    pub fn new(client: Client, binds_in_protobuf: bool) -> Self {
        Self { client, binds_in_protobuf, connections: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    async fn bind(&self, pod: &SeenPod, node: &str) -> Result<()> {
        let path = format!("{PODS}/{}/binding", pod.name());
        if self.binds_in_protobuf {
            let binding = protobuf::binding(pod.name(), pod.uid(), node, []);
            return self.exchange(Method::POST, path, protobuf::MEDIA_TYPE, binding).await;
        }
        let binding =
            json!({"metadata": {"name": pod.name(), "uid": pod.uid()}, "target": {"name": node}});
        self.send(Method::POST, path, binding).await
    }

    async fn delete(&self, name: &str, grace_seconds: Option<u32>) -> Result<()> {
        let options = json!({"gracePeriodSeconds": grace_seconds});
        self.send(Method::DELETE, format!("{PODS}/{name}"), options).await
    }

    async fn send(&self, method: Method, path: String, body: Value) -> Result<()> {
        self.exchange(method, path, JSON, body.to_string().into()).await
    }

    /// A whole collection in one request.
    async fn list(&self, path: &str) -> Result<()> {
        self.exchange(Method::GET, path.into(), JSON, Vec::new()).await
    }

    /// Reads the reply to its end, and decodes none of it.
    async fn exchange(
        &self,
        method: Method,
        path: String,
        encoding: &str,
        body: Vec<u8>,
    ) -> Result<()> {
        let _connection = self.connections.acquire().await;
        let request = http::Request::builder().method(&method).uri(&path);
        let request = request.header("content-type", encoding).header("accept", encoding);
        let request = request.body(body.into()).map_err(kube::Error::HttpError)?;
        let reply = self.client.send(request).await?;
        if !reply.status().is_success() {
            return Err(Error::Unexpected(format!("{method} {path}: {}", reply.status())));
        }
        let mut body = reply.into_body();
        while body.frame().await.transpose()?.is_some() {}
        Ok(())
    }
}
