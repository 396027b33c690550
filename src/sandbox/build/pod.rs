//! Pods, gangs of them, and Jobs.

use serde_json::{Value, json};

use crate::model::keys;
use crate::sandbox::pretend::script;

#[derive(Clone, Debug)]
pub struct PodBuilder(pub(super) Value);

/// A pod in `default` that names Muster as its scheduler, asks for 1 CPU and runs until deleted.
pub fn pod(name: &str) -> PodBuilder {
    let blank = PodBuilder(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "registry.k8s.io/pause:3.10"}],
        },
    }));
    blank.scheduler("muster").cpu("1")
}

/// `size` pods like `member` that must start together, named after it with `-0`, `-1` and so on.
/// Its name is their application's id.
pub fn gang(member: PodBuilder, size: usize) -> Vec<PodBuilder> {
    let name = member.name().to_owned();
    let member = member.app(&name).gang(&size.to_string());
    (0..size).map(|index| member.renamed(&format!("{name}-{index}"))).collect()
}

/// A Job of `size` pods at once, with the name and namespace of `template`.
pub fn job(template: PodBuilder, size: usize) -> Value {
    let Value::Object(pod) = template.0 else { return Value::Null };
    let metadata = &pod["metadata"];
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "spec": {
            "parallelism": size,
            "completions": size,
            "template": {
                "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
                "spec": pod["spec"],
            },
        },
    })
}

impl PodBuilder {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// A like pod with another name.
    pub fn renamed(&self, name: &str) -> Self {
        self.clone().merge(json!({"metadata": {"name": name}}))
    }

    /// Applies a JSON merge patch.
    pub fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    /// Applies a JSON merge patch to the spec.
    pub fn spec(self, patch: Value) -> Self {
        self.merge(json!({"spec": patch}))
    }

    /// Applies a JSON merge patch to the first container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0["spec"]["containers"][0], &patch);
        self
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.merge(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn scheduler(self, name: &str) -> Self {
        self.spec(json!({"schedulerName": name}))
    }

    /// Created already bound.
    pub fn on_node(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    pub fn node_selector(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeSelector": {key: value}}))
    }

    pub fn cpu(self, amount: &str) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": amount}}}))
    }

    pub fn memory(self, amount: &str) -> Self {
        self.container(json!({"resources": {"requests": {"memory": amount}}}))
    }

    /// Both a request and a limit, as extended resources must be.
    pub fn resource(self, name: &str, amount: &str) -> Self {
        self.container(json!({"resources": {"requests": {name: amount}, "limits": {name: amount}}}))
    }

    /// Gives it a claim of its own, made from this template.
    pub fn claims(self, template: &str) -> Self {
        self.spec(
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}),
        )
    }

    pub fn app(self, id: &str) -> Self {
        self.label(keys::LEGACY_APP_ID, id)
    }

    pub fn queue(self, queue: &str) -> Self {
        self.label(keys::LEGACY_QUEUE, queue)
    }

    /// A number, `auto` or `off`.
    pub fn gang(self, size: &str) -> Self {
        self.annotation(keys::GANG, size)
    }

    /// Ends this long after it starts, for example `500ms`.
    pub fn run_for(self, duration: &str) -> Self {
        self.annotation(script::RUN_FOR, duration)
    }

    pub fn fails(self, after: &str, code: i32) -> Self {
        self.run_for(after).annotation(script::EXIT_CODE, &code.to_string())
    }

    pub(super) fn requests(&self) -> &Value {
        &self.0["spec"]["containers"][0]["resources"]["requests"]
    }
}

impl From<PodBuilder> for Value {
    fn from(pod: PodBuilder) -> Self {
        pod.0
    }
}
