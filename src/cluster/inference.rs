//! Sizing a gang whose pods do not state its size.

use kube::Client;

use super::transport::pod_path;
use crate::engine::Inference;
use crate::model::{GangSpec, Pod, PodRef, Text, wire};
use crate::webhook::{SizingError, owner_gang_size};

/// The pod's gang, or why it has none. The caller sets the time limit.
pub(super) async fn infer(client: &Client, pod: &PodRef) -> Result<Inference, Text> {
    loop {
        match from_owner(client, pod).await {
            Ok(gang) => return Ok(Inference { gang, ..Inference::default() }),
            Err(error) if error.is_permanent() => return Err(error.to_string().into()),
            Err(error) => tracing::warn!("cannot size the gang of {pod} yet: {error}"),
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}

async fn from_owner(client: &Client, pod: &PodRef) -> Result<GangSpec, SizingError> {
    let request = http::Request::get(pod_path(pod, "")).body(Vec::new());
    let found: wire::Pod = client.request(request.map_err(kube::Error::HttpError)?).await?;
    let owner = found.metadata.controller().ok_or(SizingError::Unsizable)?;
    let size = owner_gang_size(client, &pod.namespace, owner).await?;
    let scheduler_name = found.spec.scheduler_name.clone();
    let Pod { occupant, membership, .. } = Pod::new(found, &[scheduler_name]);
    let group = membership.and_then(|membership| membership.task_group);
    Ok(GangSpec::like(&occupant, group.as_ref(), size))
}
