//! Binding, failing and deleting pods.

use serde::Deserialize;
use serde_json::{Value, json};

use super::attempts::{Write, allowing};
use crate::cluster::placeholder::PROTECTION;
use crate::cluster::protobuf;
use crate::cluster::transport::{Call, Failure, Status, pod_path};
use crate::engine::{Binding, Refusal};
use crate::model::{PodRef, Text, Time, Uid, keys};

/// Whether the pod was bound. It is `false` if the pod is gone, which the watch will show.
pub(super) async fn bind(write: &mut Write, binding: &Binding) -> Result<bool, Refusal> {
    let Binding { pod, node, record, protect, .. } = binding;
    let protection = PROTECTION.into_iter().zip(protect).filter(|it| *it.1).map(|it| it.0);
    let record = record.to_annotation();
    let annotations = protection.chain([(keys::RECORD, record.as_str())]);
    let body = protobuf::binding(&pod.name, &pod.uid, node, annotations);
    let call = Call::post_protobuf(pod_path(pod, "/binding"), body);
    loop {
        let Err(failure) = write.once(&call).await else { return Ok(true) };
        let refusal = failure.refusal().map(Refusal::from);
        let may_have_landed = write.retries() > 0 || failure.code() == Some(409);
        if may_have_landed && (refusal.is_some() || failure.code() == Some(500)) {
            match node_of(write, pod).await {
                None => return Ok(false),
                Some(found) if found == *node => return Ok(true),
                Some(_) => {}
            }
        }
        match refusal {
            Some(refusal) => return Err(refusal),
            None => write.pause(&failure).await,
        }
    }
}

/// The pod's node as it is now, empty if it has none; `None` if the pod is gone.
async fn node_of(write: &mut Write, pod: &PodRef) -> Option<Text> {
    #[derive(Deserialize)]
    struct Placed {
        metadata: Metadata,
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Metadata {
        uid: Uid,
    }
    #[derive(Deserialize)]
    struct Spec {
        #[serde(default, rename = "nodeName")]
        node: Text,
    }
    loop {
        match write.read::<Placed>(pod_path(pod, "")).await {
            Ok(found) => {
                return found.filter(|it| it.metadata.uid == pod.uid).map(|it| it.spec.node);
            }
            // Without an answer the room cannot be given to anyone else.
            Err(Refusal { status: code, message }) => {
                write.pause(&Failure::Status(Status { code, message, ..Status::default() })).await;
            }
        }
    }
}

/// With no grace period given, the pod has its own.
pub(super) async fn delete(
    write: &mut Write,
    pod: &PodRef,
    grace_seconds: Option<u32>,
) -> Result<(), Refusal> {
    let options = json!({"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": pod.uid}});
    allowing(&[404, 409], write.settle(&Call::delete(pod_path(pod, ""), &options)).await)
}

/// The status patch that says why a pod is about to be ended.
pub(super) fn disruption(pod: &PodRef, reason: &str, message: &str, now: Time) -> Value {
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": now.to_string(),
    });
    json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}})
}

/// Whether the pod was there to be patched.
pub(super) async fn patch_status(
    write: &mut Write,
    pod: &PodRef,
    patch: &Value,
) -> Result<bool, Refusal> {
    match write.settle(&Call::strategic_patch(pod_path(pod, "/status"), patch)).await {
        // A 422 is another pod of the same name.
        Err(Refusal { status: 404 | 422, .. }) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

pub(super) async fn fail(
    write: &mut Write,
    pod: &PodRef,
    reason: &str,
    message: &str,
) -> Result<(), Refusal> {
    let status = json!({"phase": "Failed", "reason": reason, "message": message});
    allowing(&[404], write.settle(&status_patch(pod, None, status)).await)
}

/// A patch that lands only on this very pod and, if one is given, only on this version of it.
pub(super) fn status_patch(pod: &PodRef, version: Option<u64>, status: Value) -> Call {
    let mut patch = json!({"metadata": {"uid": pod.uid}, "status": status});
    if let Some(version) = version {
        patch["metadata"]["resourceVersion"] = version.to_string().into();
    }
    Call::strategic_patch(pod_path(pod, "/status"), &patch)
}
