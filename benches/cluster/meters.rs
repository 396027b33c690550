//! Measurements of a scheduler from the outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::client::{Body, ClientBuilder};
use kube::{Api, Client};
use muster::sandbox::{ControlPlane, Result};
use tower::util::MapRequestLayer;

/// No new event for this long means that the last has landed.
const QUIET: Duration = Duration::from_secs(2);

/// User and system time so far. Linux only.
pub fn cpu_seconds(pid: u32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: f64 = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
    Some(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// The most that has been resident. Linux only.
pub fn peak_mebibytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// Counts the writes to pods, nodes and events that the API server gets from anyone but `client`.
pub struct WriteMeter {
    /// For the benchmark's own writes.
    pub client: Client,
    own: Arc<AtomicU64>,
}

impl WriteMeter {
    pub fn new(plane: &ControlPlane) -> Result<Self> {
        let own = Arc::<AtomicU64>::default();
        let counter = own.clone();
        let count = MapRequestLayer::new(move |request: http::Request<Body>| {
            counter.fetch_add((request.method() != http::Method::GET).into(), Ordering::Relaxed);
            request
        });
        let client = ClientBuilder::try_from(plane.admin().config())?.with_layer(&count).build();
        Ok(Self { client, own })
    }

    pub async fn read(&self) -> Result<f64> {
        let request = http::Request::get("/metrics").body(Vec::new());
        let own = self.own.load(Ordering::Relaxed);
        let metrics = self.client.request_text(request.map_err(kube::Error::HttpError)?).await?;
        let has = |line: &str, label: &str, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")))
        };
        let writes = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
                && has(line, "resource", &["pods", "nodes", "events"])
        });
        let all: f64 = writes.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
        Ok(all - own as f64)
    }
}

/// Waits until events stop coming, but no longer than `limit`. Returns how many there are, and when
/// their number last grew. Polling, unlike a watch, costs the API server nothing during the run.
pub async fn last_event(client: Client, limit: Duration) -> Result<(f64, Instant)> {
    let events = Api::<Event>::all(client);
    let count = async || -> Result<f64> {
        let page = events.list(&ListParams::default().limit(1)).await?;
        Ok(page.items.len() as f64 + page.metadata.remaining_item_count.unwrap_or(0) as f64)
    };
    let began = Instant::now();
    let mut last = (count().await?, began);
    while last.1.elapsed() < QUIET && began.elapsed() < limit {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let now = count().await?;
        if now > last.0 {
            last = (now, Instant::now());
        }
    }
    Ok(last)
}
