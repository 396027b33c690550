//! The pod that shows a slot.

use std::hash::BuildHasher;

use serde_json::{Value, json};

use crate::engine::Placeholder;
use crate::model::{LabelSelector, Labels, Operator, Requirement, Resource, Shape, Text, keys};
use crate::workloads::KINDS;

/// Asks Karpenter and Cluster Autoscaler not to evict a pod. It is in the order of
/// [`keys::EVICTION_KEYS`].
pub(super) const PROTECTION: [(&str, &str); 2] =
    [(keys::DO_NOT_DISRUPT, "true"), (keys::SAFE_TO_EVICT, "false")];
/// Cluster Autoscaler would otherwise keep the node of a pod whose controller it does not know.
const NO_PROTECTION: [(&str, &str); 1] = [(keys::SAFE_TO_EVICT, "true")];

/// A label that the unbound placeholders of one task group share.
const SIBLINGS: &str = "muster.dev/siblings";
/// Nothing ever sets this condition, so no Service sends a placeholder traffic and no disruption
/// budget counts it as healthy.
const NEVER_READY: &str = "muster.dev/never-ready";
/// The user of the upstream pause image.
const PAUSE_USER: u32 = 65535;

const NO_SIDECAR_LABELS: [(&str, &str); 3] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "none"),
    ("kuma.io/sidecar-injection", "disabled"),
];
const NO_SIDECAR_ANNOTATIONS: [(&str, &str); 3] = [
    ("linkerd.io/inject", "disabled"),
    ("consul.hashicorp.com/connect-inject", "false"),
    ("appmesh.k8s.aws/sidecarInjectorWebhook", "disabled"),
];
/// Leaving these out is enough, and each key that is written costs the API server time.
const SIDECAR_REQUESTS: [&str; 3] =
    ["sidecar.istio.io/inject", "vault.hashicorp.com/agent-inject", "dapr.io/enabled"];

/// Labels by which Spark, controllers and operators know their own pods.
const IDENTITY_LABELS: [&str; 8] = [
    keys::SPARK_APP_ID,
    keys::SPARK_ROLE,
    "spark-app-name",
    "spark-version",
    "job-name",
    "controller-uid",
    "controller-revision-hash",
    "pod-template-hash",
];
/// Beside those of each kind of workload.
const IDENTITY_PREFIXES: [&str; 3] = ["spark-exec-", "apps.kubernetes.io/", "kueue.x-k8s.io/"];

pub(super) fn pod(placeholder: &Placeholder) -> Value {
    let Placeholder { name, app, task_group, node, member, owner, .. } = placeholder;
    let mut labels = labels(placeholder);
    let mut shape = Shape::clone(&member.shape);
    merge_spread_keys(&mut shape, &member.labels);
    if node.is_none() {
        let hash = foldhash::quality::FixedState::default().hash_one((app, task_group));
        let siblings: Labels =
            [(SIBLINGS.into(), format!("{hash:x}").into())].into_iter().collect();
        labels = owned(&siblings).chain(owned(&labels)).collect();
        redirect_to_siblings(&mut shape, &member.labels, &labels, siblings);
        shape = shape.counting(None);
    }

    let record = placeholder.record.to_annotation();
    let identity = [
        (keys::APP_ID, app.id.as_str()),
        (keys::TASK_GROUP_NAME, task_group),
        (keys::RECORD, &record),
    ];
    let protection = if placeholder.protect { &PROTECTION[..] } else { &NO_PROTECTION };
    let ours = identity.into_iter().chain(protection.iter().copied()).chain(NO_SIDECAR_ANNOTATIONS);
    let theirs = owned(&placeholder.annotations)
        .filter(|(key, _)| !is_trusted(key) && !SIDECAR_REQUESTS.contains(&key.as_str()));
    let annotations: Labels = ours.map(entry).chain(theirs).collect();

    let mut spec = spec(placeholder, &shape);
    spec["nodeName"] = json!(node);
    // An autoscaler needs the claims. A bound placeholder only requests their count, which a kubelet
    // ignores, so that no device is prepared for it.
    if node.is_none() && !shape.claims.is_empty() {
        spec["resourceClaims"] = json!(shape.claims);
    }
    // A LimitRange would fill in what is left out, and a ResourceQuota would insist on it.
    if placeholder.marks.get(keys::STAKE).is_some() {
        let nothing = json!({"cpu": "0", "memory": "0"});
        spec["containers"][0]["resources"] = json!({"requests": nothing, "limits": nothing});
    }
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": app.namespace,
            "labels": labels,
            "annotations": annotations,
            // With a controller of its own, no ReplicaSet that selects its labels adopts it.
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": owner.name, "uid": owner.uid, "controller": !placeholder.is_budgeted},
            ],
        },
        "spec": spec,
    })
}

/// A pod like the member itself, for a dry run. It does not opt out of sidecars.
pub(super) fn preview(placeholder: &Placeholder) -> Value {
    let Placeholder { member, annotations, .. } = placeholder;
    let labels = owned(&member.labels).filter(|(key, value)| !is_trusted(key) && is_label(value));
    // The label keeps Muster's own webhook out of it.
    let labels: Labels = labels.chain([entry((keys::PLACEHOLDER, "true"))]).collect();
    let annotations = annotations.filtered(|key| !is_trusted(key));
    let mut spec = spec(placeholder, &member.shape);
    spec["runtimeClassName"] = json!(Some(&member.shape.runtime_class).filter(|it| !it.is_empty()));
    let metadata =
        json!({"generateName": "preview-", "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// A placeholder with nothing that only the scheduler may set, so that anyone can try one.
pub fn trial_pod(image: &str, is_given_user: bool) -> Value {
    let mut shape = Shape::default();
    shape.requests.set(&Resource::Cpu, 1000);
    shape.requests.set(&Resource::Memory, 1 << 30);
    let (image, scheduler_name) = (image.into(), "muster-doctor".into());
    let spec = spec(
        &Placeholder { image, scheduler_name, is_given_user, ..Placeholder::default() },
        &shape,
    );
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "doctor-"}, "spec": spec})
}

fn spec(placeholder: &Placeholder, shape: &Shape) -> Value {
    let mut spec = pause_spec(&placeholder.image, &placeholder.scheduler_name, shape);
    if !placeholder.is_given_user && spec["os"]["name"] != "windows" {
        spec["securityContext"]["runAsUser"] = json!(PAUSE_USER);
    }
    spec["priorityClassName"] = json!(placeholder.priority_class);
    spec["imagePullSecrets"] =
        placeholder.pull_secrets.iter().map(|it| json!({"name": it})).collect();
    spec
}

/// A pod of this shape that does nothing, may do nothing and passes the `restricted` level.
pub(super) fn pause_spec(image: &str, scheduler_name: &str, shape: &Shape) -> Value {
    let mut size = shape.requests.clone();
    size.set(&Resource::Pods, 0);
    let ports = shape.host_ports.iter().map(|it| {
        json!({"containerPort": it.port, "hostPort": it.port, "protocol": it.protocol, "hostIP": it.address})
    });
    let mut spec = json!({
        "schedulerName": scheduler_name,
        "containers": [{
            "name": "pause",
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "resources": {"requests": size, "limits": size},
            "ports": Value::from_iter(ports),
        }],
        "securityContext": {"runAsNonRoot": true},
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 0,
        "readinessGates": [{"conditionType": NEVER_READY}],
        "nodeSelector": shape.node_rules.selector,
        "tolerations": shape.node_rules.tolerations,
        "topologySpreadConstraints": shape.spread,
    });
    let affinity = shape.affinity();
    if affinity != Default::default() {
        spec["affinity"] = json!(affinity);
    }
    // A Windows pod may not have Linux's settings, and is `restricted` without them.
    if shape.node_rules.os.iter().any(|os| os == "windows") {
        spec["os"] = json!({"name": "windows"});
        return spec;
    }
    if !shape.node_rules.os.is_empty() {
        spec["os"] = json!({"name": "linux"});
    }
    spec["securityContext"]["seccompProfile"] = json!({"type": "RuntimeDefault"});
    spec["containers"][0]["securityContext"] = json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    spec
}

fn entry((key, value): (&str, &str)) -> (Text, Text) {
    (key.into(), value.into())
}

fn owned(labels: &Labels) -> impl Iterator<Item = (Text, Text)> {
    labels.iter().map(|(key, value)| (key.clone(), value.clone()))
}

/// A task group's labels and annotations are a tenant's text, written with the scheduler's rights.
fn is_trusted(key: &str) -> bool {
    key.starts_with("muster.dev/") || key.starts_with("yunikorn.apache.org/")
}

/// Spark fills in `{{APP_ID}}` and `{{EXECUTOR_ID}}` only as it makes each executor.
fn is_label(value: &str) -> bool {
    !value.contains("{{")
}

pub(super) fn labels(placeholder: &Placeholder) -> Labels {
    let is_kept = |(key, value): &(Text, Text)| {
        let is_own_app = key == keys::APP_ID && *value == placeholder.app.id;
        (is_own_app || !is_trusted(key))
            && is_label(value)
            && !IDENTITY_LABELS.contains(&key.as_str())
            && !KINDS
                .iter()
                .filter_map(|kind| kind.labels)
                .chain(IDENTITY_PREFIXES)
                .any(|prefix| key.starts_with(prefix))
    };
    let ours = [(keys::PLACEHOLDER, "true")].into_iter().chain(NO_SIDECAR_LABELS);
    let theirs = owned(&placeholder.member.labels).filter(is_kept);
    ours.map(entry).chain(owned(&placeholder.marks)).chain(theirs).collect()
}

/// `matchLabelKeys` takes its values from labels that the placeholder may not have.
fn merge_spread_keys(shape: &mut Shape, member: &Labels) {
    for spread in &mut shape.spread {
        let Some(selector) = &mut spread.label_selector else { continue };
        for key in std::mem::take(&mut spread.match_label_keys) {
            let Some(value) = member.get(&key) else { continue };
            let rule = Requirement { key, operator: Operator::In, values: vec![value.clone()] };
            if !selector.match_expressions.contains(&rule) {
                selector.match_expressions.push(rule);
            }
        }
    }
}

/// Members may repel or spread among each other by labels that placeholders drop. An
/// autoscaler buys the right nodes only if the placeholders do the same.
fn redirect_to_siblings(shape: &mut Shape, member: &Labels, own: &Labels, siblings: Labels) {
    let siblings = Some(LabelSelector { match_labels: siblings, ..LabelSelector::default() });
    let is_lost = |selector: &Option<LabelSelector>| {
        selector.as_ref().is_some_and(|selector| selector.matches(member) && !selector.matches(own))
    };
    let repelling = &mut shape.pod_anti_affinity.required;
    let for_members = repelling.len();
    repelling.extend(
        repelling.iter().filter(|term| is_lost(&term.label_selector)).cloned().collect::<Vec<_>>(),
    );
    let terms = repelling[for_members..].iter_mut();
    let spreads = shape.spread.iter_mut().map(|spread| &mut spread.label_selector);
    for selector in terms.map(|term| &mut term.label_selector).chain(spreads) {
        if is_lost(selector) {
            selector.clone_from(&siblings);
        }
    }
}

#[cfg(test)]
mod tests;
