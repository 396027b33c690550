//! Pretend GPUs, as a driver and its users would describe them.

use serde_json::{Value, json};

/// The name of both the driver and its class.
pub const GPU: &str = "gpu.sandbox.muster.dev";
pub const RACK: &str = "sandbox.muster.dev/rack";

/// An object of `resource.k8s.io/v1`. Claims and templates are in the namespace `default`.
pub fn device_object(kind: &str, name: &str, spec: Value) -> Value {
    let mut metadata = json!({"name": name});
    if kind.starts_with("ResourceClaim") {
        metadata["namespace"] = json!("default");
    }
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn gpu_class() -> Value {
    let selector = json!({"cel": {"expression": format!("device.driver == '{GPU}'")}});
    device_object("DeviceClass", GPU, json!({"selectors": [selector]}))
}

/// A node's GPUs, each with the attributes `model` and `index` and the capacity `memory`.
pub fn gpus(node: &str, count: usize, model: &str, memory: &str) -> Value {
    let devices = (0..count).map(|index| {
        let attributes = json!({"model": {"string": model}, "index": {"int": index}});
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}})
    });
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": GPU, "nodeName": node, "pool": pool, "devices": Value::from_iter(devices)});
    device_object("ResourceSlice", &format!("{node}-gpus"), spec)
}

/// The spec of a claim for GPUs that pass these CEL expressions.
pub fn gpu_claim(count: usize, selectors: &[&str]) -> Value {
    let selectors: Value = selectors.iter().map(|it| json!({"cel": {"expression": it}})).collect();
    let exactly = json!({"deviceClassName": GPU, "count": count, "selectors": selectors});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

pub fn claim_template(name: &str, claim: Value) -> Value {
    device_object("ResourceClaimTemplate", name, json!({"spec": claim}))
}
