//! The writes of pretend kubelets and drivers: bounded, and repeated until the server answers.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{Request, request};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::sandbox::SeenPod;

const IN_FLIGHT: usize = 32;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Writer {
    client: Client,
    permits: Arc<Semaphore>,
}

impl Writer {
    pub fn new(client: Client) -> Self {
        Self { client, permits: Arc::new(Semaphore::new(IN_FLIGHT)) }
    }

    pub async fn set_status(&self, pod: &SeenPod, status: Value) {
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        let (pods, params) = (pods(pod.namespace()), PatchParams::default());
        self.send(|| pods.patch_subresource("status", pod.name(), &params, &patch)).await;
    }

    pub async fn patch(&self, namespace: &str, name: &str, patch: Patch<Value>) {
        self.send(|| pods(namespace).patch(name, &PatchParams::default(), &patch)).await;
    }

    /// Whether the pod now exists.
    pub async fn create(&self, namespace: &str, pod: &Value) -> bool {
        self.send(|| pods(namespace).create(&PostParams::default(), pod.to_string().into())).await
    }

    pub async fn delete(&self, namespace: &str, name: &str) {
        self.send(|| pods(namespace).delete(name, &DeleteParams::default())).await;
    }

    /// Deletes with no grace, as a kubelet does once the containers have stopped.
    pub async fn remove(&self, pod: &SeenPod) {
        let same_pod = Preconditions { uid: Some(pod.uid().into()), resource_version: None };
        let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
        self.send(|| pods(pod.namespace()).delete(pod.name(), &params)).await;
    }

    /// False if the server refused, as it does when the pod has gone meanwhile.
    async fn send(
        &self,
        request: impl Fn() -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> bool {
        let _permit = self.permits.acquire().await;
        while let Ok(request) = request() {
            match self.client.request_text(request).await {
                Ok(_) => return true,
                // An earlier attempt worked, and its reply was lost.
                Err(kube::Error::Api(status)) if status.is_already_exists() => return true,
                Err(kube::Error::Api(status)) => {
                    if !status.is_not_found() && !status.is_conflict() {
                        tracing::warn!("a pretend pod's write was refused: {}", status.message);
                    }
                    if status.code < 500 {
                        break;
                    }
                }
                Err(error) => tracing::debug!(%error, "a pretend pod's write failed"),
            }
            tokio::time::sleep(RETRY).await;
        }
        false
    }
}

fn pods(namespace: &str) -> Request {
    Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
}
