//! Hearing of failed tasks from a driver's UI, for which small servers on loopback stand in.
//! tests/real-node does the same with Spark itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect, Response};
use futures::{StreamExt, stream};
use muster::model::keys;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::harness::*;

/// A UI's port, and how many requests it has had.
struct Ui(u16, Arc<AtomicUsize>);

impl Ui {
    async fn serving<F>(answer: impl Fn(Uri) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.must();
        let ui = Self(listener.local_addr().must().port(), Arc::default());
        let requests = ui.1.clone();
        let routes = axum::Router::new().fallback(move |uri: Uri| {
            requests.fetch_add(1, Ordering::Relaxed);
            answer(uri)
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        ui
    }

    /// Executor 1 has failed this many tasks, and its nine peers have completed theirs.
    async fn of_spark(failed: usize) -> Self {
        Self::serving(move |uri| async move {
            let executor = |id: usize| {
                let (completed, failed) = if id == 1 { (0, failed) } else { (5, 0) };
                let counts = json!({"id": id.to_string(), "completedTasks": completed, "failedTasks": failed});
                // Spark's summary of an executor is about this long.
                let mut summary = counts;
                (0..60).for_each(|at| summary[format!("anotherMetric{at}")] = json!(1 << 20));
                summary
            };
            let task = |index| json!({"index": index, "executorId": "1", "errorMessage": "java.io.IOException: No space left on device"});
            let body: Value = match uri.path().rsplit('/').next() {
                Some("applications") => json!([{"id": "spark-1"}]),
                Some("allexecutors") => (1..=10).map(executor).collect(),
                Some("stages") => json!([{"stageId": 0, "attemptId": 0, "numFailedTasks": failed}]),
                _ => (0..failed).map(task).collect(),
            };
            Json(body).into_response()
        })
        .await
    }

    async fn silent() -> Self {
        Self::serving(|_| std::future::pending()).await
    }

    /// It sends a byte a second, for ever.
    async fn slow() -> Self {
        let byte = async |_| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            std::io::Result::Ok(" ")
        };
        let body = move || axum::body::Body::from_stream(stream::repeat(()).then(byte));
        Self::serving(move |_| async move { body().into_response() }).await
    }

    async fn sending_junk(bytes: usize) -> Self {
        Self::serving(move |_| async move { "[".repeat(bytes).into_response() }).await
    }

    fn requests(&self) -> usize {
        self.1.load(Ordering::Relaxed)
    }
}

fn member(app: &str, name: &str, role: &str) -> PodBuilder {
    pod(name)
        .cpu("1m")
        .memory("1Mi")
        .label(keys::SPARK_APP_ID, app)
        .label(keys::SPARK_ROLE, role)
        .gang("off")
}

async fn start(cluster: &Cluster, pod: PodBuilder) {
    let name = pod.name().to_owned();
    cluster.create(pod).await;
    let running = json!({"status": {"phase": "Running", "podIP": "127.0.0.1"}});
    cluster.bound(&name).await;
    let pods =
        kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "default");
    pods.patch_status(&name, &Default::default(), &kube::api::Patch::Merge(running)).await.must();
}

async fn start_driver(cluster: &Cluster, app: &str, ui: &Ui) {
    let ports = json!({"ports": [{"name": "spark-ui", "containerPort": ui.0}]});
    start(cluster, member(app, app, "driver").container(ports)).await;
}

fn executor(app: &str, id: usize) -> PodBuilder {
    member(app, &format!("{app}-{id}"), "executor").label(keys::SPARK_EXECUTOR_ID, &id.to_string())
}

#[tokio::test]
async fn an_executor_that_fails_its_tasks_is_replaced_on_another_node() {
    let cluster = Cluster::start().await;
    let _muster = cluster.start_muster("").await;
    cluster.create_all([node("bad").cpu("64"), node("good")]).await;
    start_driver(&cluster, "etl", &Ui::of_spark(3).await).await;
    for (id, node) in [(2, "good"), (1, "bad")] {
        start(&cluster, executor("etl", id).node_selector("kubernetes.io/hostname", node)).await;
    }
    let said = cluster.event("etl-1", "FailedTasks").await;
    assert!(said.contains("3 failed tasks (java.io.IOException) on node bad"), "{said}");
    assert!(cluster.pod("etl-1").await.is_deleting() && !cluster.pod("etl-2").await.is_deleting());
    cluster.create(executor("etl", 3)).await;
    assert_eq!(cluster.bound("etl-3").await, "good");
}

#[tokio::test]
async fn explain_says_why_a_driver_cannot_be_heard_and_no_redirect_is_followed() {
    let cluster = Cluster::start().await;
    let muster = cluster.start_muster("").await;
    cluster.create(node("a")).await;
    let elsewhere = Ui::of_spark(0).await;
    let there = format!("http://127.0.0.1:{}/api/v1/applications", elsewhere.0);
    let redirect = move |_| std::future::ready(Redirect::temporary(&there).into_response());
    let drivers = [
        ("redirect", Ui::serving(redirect).await, "answered 307"),
        ("silent", Ui::silent().await, "did not answer within 3 seconds"),
        ("slow", Ui::slow().await, "did not answer within 3 seconds"),
        ("junk", Ui::sending_junk(1000).await, "does not answer as Spark's does"),
        ("flood", Ui::sending_junk(5 << 20).await, "larger than 4 MiB"),
    ];
    for (app, ui, _) in &drivers {
        start_driver(&cluster, app, ui).await;
    }
    start(&cluster, member("off", "off", "driver")).await;
    let reasons = drivers.iter().map(|(app, _, why)| (*app, *why));
    for (app, why) in reasons.chain([("off", "no container port called spark-ui")]) {
        let is_said = |it: &Value| it.to_string().contains(why);
        answer(&muster.scheduler, &format!("explain?name={app}"), is_said).await;
    }
    assert_eq!(elsewhere.requests(), 0);
}

#[tokio::test]
async fn a_pod_can_report_its_node() {
    let cluster = Cluster::start().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(node("bad").cpu("64")).await;
    start(&cluster, pod("worker-0").app("train")).await;
    cluster.create(node("good")).await;
    cluster.kubectl(&["annotate", "pod", "worker-0", "muster.dev/node-fault=GPU 3 is lost"]).await;
    assert!(cluster.event("worker-0", "NodeExcluded").await.contains("bad"));
    cluster.create(pod("worker-1").app("train")).await;
    assert_eq!(cluster.bound("worker-1").await, "good");
}

/// Prints what the reading costs. `MUSTER_FULL_SIZE` makes it 2,000 drivers.
#[tokio::test(flavor = "multi_thread")]
async fn drivers_that_misbehave_keep_neither_the_others_from_being_heard_nor_pods_from_binding() {
    let is_full = std::env::var_os("MUSTER_FULL_SIZE").is_some();
    let (count, span) = if is_full { (2000, 60) } else { (30, 1) };
    let cluster = &Cluster::start().await;
    let muster = cluster.start_muster("").await;
    cluster.add_nodes(node("n"), count / 80 + 2).await;
    let bind_time = async |round: &str| {
        let mut times = Vec::new();
        for at in 0..41 {
            let (name, began) = (format!("{round}-{at}"), Instant::now());
            cluster.create(pod(&name).cpu("1m").memory("1Mi")).await;
            while cluster.pod(&name).await.node().is_none() {
                assert!(began.elapsed() < Duration::from_mins(3), "{name} is not bound");
            }
            times.push(began.elapsed());
        }
        times.sort();
        times[20]
    };
    let before = bind_time("before").await;
    let honest = Ui::of_spark(0).await;
    let faulty = [Ui::silent().await, Ui::slow().await, Ui::sending_junk(1 << 20).await];
    let ui_of = |at: usize| if at.is_multiple_of(10) { &faulty[at / 10 % 3] } else { &honest };
    let starts =
        (0..count).map(async |at| start_driver(cluster, &format!("app-{at}"), ui_of(at)).await);
    stream::iter(starts).buffer_unordered(16).count().await;

    let cpu_time = || {
        let stat =
            std::fs::read_to_string(format!("/proc/{}/stat", muster.scheduler.process.pid()))
                .must();
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().must() / 100.0)
            .sum::<f64>()
    };
    let (cpu, requests) = (cpu_time(), honest.requests());
    tokio::time::sleep(Duration::from_secs(span)).await;
    let (share, requests) = ((cpu_time() - cpu) / span as f64, honest.requests() - requests);
    let during = bind_time("during").await;
    println!(
        "{count} drivers: {:.1}% of a core, {requests} sound answers in {span} s; median bind {during:?}, and {before:?} with none",
        share * 100.0
    );
    start_driver(cluster, "last", &Ui::of_spark(2).await).await;
    for (id, node) in [(2, "n-1"), (1, "n-0")] {
        start(cluster, executor("last", id).node_selector("kubernetes.io/hostname", node)).await;
    }
    cluster.event("last-1", "FailedTasks").await;
    assert!(faulty.iter().all(|ui| ui.requests() > 0));
}
