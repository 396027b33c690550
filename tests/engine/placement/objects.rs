//! Short ways to write the objects that placement tests need.

use muster::sandbox::build;
pub use muster::sandbox::build::{HOSTNAME as HOST, ZONE};
use serde_json::{Value, json};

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
    build::node(name).zone(zone).cpu(&cpu.to_string()).into()
}

/// A pod with the label `app`, and with `rules` in its spec.
pub fn pod(name: &str, app: &str, cpu: u32, rules: Value) -> Value {
    let pod = build::pod(name).label("app", app).cpu(&cpu.to_string()).spec(rules);
    pod.merge(json!({"metadata": {"uid": name}})).into()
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
