//! Making sure that a new leader has seen every pod that the last one bound, made or deleted.
//!
//! A watch does not say how far behind it is, and listing a large cluster again takes seconds. But
//! it keeps order: once it has shown a pod that was created after the lease changed hands, it has
//! shown everything before.

use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::feeds::Progress;
use super::placeholder::pause_spec;
use super::transport::{Backoff, Call, Failure, Transport, core_path};
use crate::model::{Shape, wire};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const WATCH_PATIENCE: Duration = Duration::from_secs(3);

/// The name of the marker pod, and of the scheduler that it waits for in vain.
pub(super) fn marker_name(lease: &str) -> String {
    format!("{lease}-takeover")
}

pub(super) struct Takeover<'a> {
    pub transport: &'a Transport,
    pub pods: &'a Progress,
    pub namespace: &'a str,
    pub lease: &'a str,
    pub image: &'a str,
}

impl Takeover<'_> {
    pub async fn catch_up(&self) {
        let Err(failure) = self.by_marker().await else { return };
        warn!("listing all pods before leading, because the marker pod failed: {failure}");
        let mut backoff = Backoff::default();
        let any_list = Call::get(core_path(self.namespace, "pods") + "?limit=1");
        let present = loop {
            match self.version_of(&any_list).await {
                Ok(version) => break version,
                Err(failure) => sleep(backoff.after(&failure)).await,
            }
        };
        self.pods.relist();
        self.pods.reach(present).await;
    }

    async fn by_marker(&self) -> Result<(), Failure> {
        let (name, pods) = (marker_name(self.lease), core_path(self.namespace, "pods"));
        let spec = pause_spec(self.image, &name, &Shape::default());
        let marker =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        let created = self.version_of(&Call::post(pods.clone(), &marker)).await;
        // Also after a failure, which may be a lost reply or a marker left by a crash. One that
        // stays does no harm, and the next takeover removes it.
        let deletion = Call::delete(format!("{pods}/{name}"), &json!({"gracePeriodSeconds": 0}));
        let _ = self.transport.fetch(&deletion, REQUEST_TIMEOUT).await;
        timeout(WATCH_PATIENCE, self.pods.reach(created?)).await.map_err(Failure::no_reply)
    }

    async fn version_of(&self, call: &Call) -> Result<u64, Failure> {
        let reply: wire::Named = self.transport.decode(call, REQUEST_TIMEOUT).await?;
        reply.metadata.resource_version.parse().map_err(Failure::no_reply)
    }
}
