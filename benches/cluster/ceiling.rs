//! The least that any scheduler has to ask of the API server for each shape, with no decisions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::future::try_join_all;
use http::Method;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use muster::model::keys;
use muster::sandbox::build::pod;
use muster::sandbox::{Entry, Error, Journal, Result, SeenPod, Step};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::workload::{SPARK_APP_SIZE, Shape, node_name};

const CONNECTIONS: usize = 32;
const PODS: &str = "/api/v1/namespaces/default/pods";

pub async fn run(client: Client, journal: Arc<Journal>, shape: Shape, nodes: usize) {
    let requests = Requests { client, connections: Arc::new(Semaphore::new(CONNECTIONS)) };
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
struct Requests {
    client: Client,
    connections: Arc<Semaphore>,
}

impl Requests {
    async fn bind(&self, pod: &SeenPod, node: &str) -> Result<()> {
        let binding =
            json!({"metadata": {"name": pod.name(), "uid": pod.uid()}, "target": {"name": node}});
        self.send(Method::POST, format!("{PODS}/{}/binding", pod.name()), binding).await
    }

    async fn delete(&self, name: &str, grace_seconds: Option<u32>) -> Result<()> {
        let options = json!({"gracePeriodSeconds": grace_seconds});
        self.send(Method::DELETE, format!("{PODS}/{name}"), options).await
    }

    async fn send(&self, method: Method, path: String, body: Value) -> Result<()> {
        let _connection = self.connections.acquire().await;
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", "application/json");
        let request = request.body(body.to_string().into()).map_err(kube::Error::HttpError)?;
        Ok(self.client.request_text(request).await.map(drop)?)
    }

    /// Reads a whole collection in one request, and decodes none of it.
    async fn list(&self, path: &str) -> Result<()> {
        let request = http::Request::get(path).body(Body::empty());
        let reply = self.client.send(request.map_err(kube::Error::HttpError)?).await?;
        if !reply.status().is_success() {
            return Err(Error::Unexpected(format!("GET {path}: {}", reply.status())));
        }
        let mut body = reply.into_body();
        while body.frame().await.transpose()?.is_some() {}
        Ok(())
    }
}
