//! Nodes.

use serde_json::{Value, json};

use crate::sandbox::pretend::script;

pub use crate::model::keys::HOSTNAME;
pub const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug)]
pub struct NodeBuilder(Value);

/// A ready Linux node with 4 CPUs, 64Gi of memory and room for 110 pods.
pub fn node(name: &str) -> NodeBuilder {
    let blank = NodeBuilder(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"labels": {"kubernetes.io/os": "linux"}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "nodeInfo": {"operatingSystem": "linux", "kubeletVersion": "pretend"},
        },
    }));
    blank.renamed(name).cpu("4").memory("64Gi").resource("pods", "110")
}

impl NodeBuilder {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// A like node with another name.
    pub fn renamed(&self, name: &str) -> Self {
        self.clone().merge(json!({"metadata": {"name": name}})).label(HOSTNAME, name)
    }

    /// Applies a JSON merge patch.
    pub fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn resource(self, name: &str, amount: &str) -> Self {
        self.merge(json!({"status": {"capacity": {name: amount}, "allocatable": {name: amount}}}))
    }

    pub fn cpu(self, amount: &str) -> Self {
        self.resource("cpu", amount)
    }

    pub fn memory(self, amount: &str) -> Self {
        self.resource("memory", amount)
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn zone(self, zone: &str) -> Self {
        self.label(ZONE, zone)
    }

    pub fn taint(self, key: &str, value: &str, effect: &str) -> Self {
        let mut taints = self.0["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": key, "value": value, "effect": effect}));
        self.merge(json!({"spec": {"taints": taints}}))
    }

    /// Every pod but a placeholder exits with `code` this long after it starts here.
    pub fn fails_pods(self, after: &str, code: i32) -> Self {
        self.annotation(script::RUN_FOR, after).annotation(script::EXIT_CODE, &code.to_string())
    }
}

impl From<NodeBuilder> for Value {
    fn from(node: NodeBuilder) -> Self {
        node.0
    }
}
