//! Patching a node's labels, annotations and taints.

use serde::Deserialize;
use serde_json::{Value, json};

use super::attempts::Write;
use crate::cluster::transport::Call;
use crate::engine::{NodePatch, Refusal};
use crate::model::{Text, wire};

/// The taints stay as JSON, so that other people's go back exactly as they came.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Value>,
}

pub(super) async fn patch(write: &mut Write, patch: &NodePatch) -> Result<(), Refusal> {
    let path = format!("/api/v1/nodes/{}", patch.node);
    let mut body = json!({"metadata": {
        "labels": as_map(&patch.labels),
        "annotations": as_map(&patch.annotations),
    }});
    let changes_taints = patch.add_taint.is_some() || patch.remove_taint.is_some();
    loop {
        // The list can only be replaced whole, so the patch must land on the version that was read.
        if changes_taints
            && let Some(node) =
                write.read::<wire::Object<Spec, serde::de::IgnoredAny>>(path.clone()).await?
        {
            body["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
            body["spec"] = json!({"taints": retainted(node.spec.taints, patch)});
        }
        match write.settle(&Call::merge_patch(path.clone(), &body)).await {
            Err(Refusal { status: 409, .. }) => {}
            outcome => return outcome,
        }
    }
}

fn as_map(entries: &[(Text, Option<Text>)]) -> Value {
    entries.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect()
}

fn retainted(mut taints: Vec<Value>, patch: &NodePatch) -> Vec<Value> {
    let replaced = [patch.remove_taint.as_ref(), patch.add_taint.as_ref().map(|taint| &taint.key)];
    taints.retain(|taint| !replaced.iter().flatten().any(|key| taint["key"] == key.as_str()));
    taints.extend(patch.add_taint.iter().map(|taint| json!(taint)));
    taints
}
