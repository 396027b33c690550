//! The webhook alone, sent reviews over TLS at a fixed rate.

use std::path::Path;
use std::time::{Duration, Instant};

use kube::Client;
use muster::model::keys;
use muster::sandbox::build::{pod, spark};
use muster::sandbox::{ControlPlane, Error, Muster, Options, Result, Service, objects};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::meters;
use crate::report::{Figure, figure, quantile};
use crate::trial::SETTLE;

/// Of each of the four kinds of pod. The webhook has to read a driver once for this many executors.
const REVIEWS_PER_APP: usize = 10;

pub async fn run(count: u32, rate: u32) -> Result<Vec<Figure>> {
    let plane = ControlPlane::start(&Options::default()).await?;
    Muster::install(&plane, None, &[]).await?;
    let (certificate, key) = plane.certificate();
    let tls =
        [format!("--tls-cert={}", certificate.display()), format!("--tls-key={}", key.display())];
    let account = plane.service_account("muster", "muster-webhook").await?;
    let binary = Path::new(env!("CARGO_BIN_EXE_muster"));
    let mut webhook = Service::webhook(&plane, binary, &account, &[&tls[0], &tls[1]])?;
    webhook.ready().await?;
    let mut config = plane.admin().config();
    config.cluster_url = format!("https://{}", webhook.address()).parse().expect("it is a URL");
    let client = Client::try_from(config)?;

    let reviews = reviews(&plane.client(), count as usize).await?;
    tokio::time::sleep(SETTLE).await;
    let pid = webhook.process.pid();
    let (began, cpu_before) = (Instant::now(), meters::cpu_seconds(pid));
    let mut calls = JoinSet::new();
    for (index, review) in (0..count).zip(reviews) {
        // Calls do not wait for each other, so a slow answer cannot hide the ones behind it.
        tokio::time::sleep_until((began + Duration::from_secs(index.into()) / rate).into()).await;
        calls.spawn(call(client.clone(), review, Instant::now()));
    }
    let waits = calls.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    let latency = |share| quantile(waits.iter().map(|wait| wait.as_secs_f64() * 1e3), share);
    let cpu = meters::cpu_seconds(pid).zip(cpu_before).map(|(now, then)| now - then);
    Ok(vec![
        figure("reviews/s", 0, f64::from(count) / began.elapsed().as_secs_f64()),
        figure("latency p50, ms", 2, latency(0.5)),
        figure("latency p99, ms", 2, latency(0.99)),
        figure("slowest, ms", 2, latency(1.0)),
        figure("CPU per review, ms", 3, cpu.map(|seconds| seconds * 1e3 / f64::from(count))),
        figure("peak memory, MiB", 0, meters::peak_mebibytes(pid)),
    ])
}

/// Lone pods, gang members, drivers and executors in turn, as the API server fills them in.
async fn reviews(client: &Client, count: usize) -> Result<Vec<Vec<u8>>> {
    let mut reviews = Vec::new();
    for index in 0..count.div_ceil(4 * REVIEWS_PER_APP) {
        let name = format!("app-{index}");
        let asking = pod(&name).scheduler("default-scheduler").annotation(keys::SCHEDULE, "true");
        let driver = objects::create(client, &spark(&name, 9).driver_pod().into()).await?;
        let owner = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "name": driver["metadata"]["name"],
            "uid": driver["metadata"]["uid"],
            "controller": true,
        });
        let executor = pod(&name)
            .scheduler("default-scheduler")
            .label(keys::SPARK_ROLE, "executor")
            .merge(json!({"metadata": {"ownerReferences": [owner]}}));
        let mut pods = vec![driver];
        for pod in [asking.clone(), asking.app(&name).gang("50"), executor] {
            pods.push(objects::dry_run(client, &pod.into()).await?);
        }
        reviews.extend(pods.iter().map(review).cycle().take(pods.len() * REVIEWS_PER_APP));
    }
    Ok(reviews)
}

fn review(pod: &Value) -> Vec<u8> {
    let request = json!({
        "uid": pod["metadata"]["uid"],
        "kind": {"kind": "Pod"},
        "namespace": "default",
        "userInfo": {"username": "alice", "groups": ["system:authenticated"]},
        "object": pod,
    });
    json!({"request": request}).to_string().into()
}

async fn call(client: Client, review: Vec<u8>, sent: Instant) -> Result<Duration> {
    let request = http::Request::post("/mutate").body(review).map_err(kube::Error::HttpError)?;
    let answer: Value = client.request(request).await?;
    if answer["response"]["patch"].is_null() {
        return Err(Error::Unexpected(format!("the webhook did not change a pod: {answer}")));
    }
    Ok(sent.elapsed())
}
