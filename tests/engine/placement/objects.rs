//! Short ways to write the objects that placement tests need.

use serde_json::{Value, json};

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub trait With {
    /// With a JSON merge patch applied.
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

pub fn node(name: &str, zone: &str, cpu: u32) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, ZONE: zone}},
        "status": {"allocatable": {"cpu": cpu.to_string(), "memory": "64Gi", "pods": "110"}},
    })
}

/// A pod with the label `app`, and with `rules` in its spec.
pub fn pod(name: &str, app: &str, cpu: u32, rules: Value) -> Value {
    let main = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu.to_string()}}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "uid": name, "namespace": "default", "labels": {"app": app}},
        "spec": json!({"containers": [main]}).with(rules),
    })
}

pub fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

pub fn near(app: &str, key: &str) -> Value {
    required("podAffinity", app, key)
}

pub fn apart(app: &str, key: &str) -> Value {
    required("podAntiAffinity", app, key)
}

fn required(field: &str, app: &str, key: &str) -> Value {
    json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": [term(app, key)]}}})
}

pub fn spread(app: &str, key: &str, otherwise: &str) -> Value {
    let constraint = term(app, key).with(json!({"maxSkew": 1, "whenUnsatisfiable": otherwise}));
    json!({"topologySpreadConstraints": [constraint]})
}
