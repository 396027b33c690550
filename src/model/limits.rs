//! Bounds on the fields of a pod whose cost multiplies with a gang's members or with nodes.

use super::wire::{self, PodSpec};
use super::{
    LabelSelector, Labels, Membership, NodeSelectorTerm, PodAffinityTerm, Requirement, Shape, User,
};

/// What a pod or a task group has too much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Muster cannot evaluate {0}")]
pub struct Excess(pub &'static str);

/// Returns an [`Excess`] if the count is past the limit.
macro_rules! at_most {
    ($limit:literal, $what:literal, $count:expr) => {
        if $count > $limit {
            return Err(Excess(concat!("more than ", $limit, " ", $what)));
        }
    };
}

/// Checks a pod, or a template, as the scheduler will.
pub fn check_pod(pod: &wire::Pod) -> Result<(), Excess> {
    let labels = &pod.metadata.labels;
    check_spec(&Shape::as_written(labels, &pod.spec, &pod.status), labels, &pod.spec)?;
    check_user(&Membership::user_of(&pod.metadata))
}

pub(super) fn check_user(user: &User) -> Result<(), Excess> {
    at_most!(2000, "groups in yunikorn.apache.org/user.info", user.groups.len());
    Ok(())
}

pub(super) fn check_spec(shape: &Shape, labels: &Labels, spec: &PodSpec) -> Result<(), Excess> {
    let disks: usize = spec.volumes.iter().map(|volume| volume.claims_and_disks()).sum();
    at_most!(128, "claims and disks in volumes", disks);
    check_member(shape, labels)
}

pub(super) fn check_group(shape: &Shape, labels: &Labels, notes: &Labels) -> Result<(), Excess> {
    let bytes: usize = notes.iter().map(|(key, value)| key.len() + value.len()).sum();
    at_most!(32768, "bytes in annotations", bytes);
    check_member(shape, labels)
}

fn check_member(shape: &Shape, labels: &Labels) -> Result<(), Excess> {
    let rules = &shape.node_rules;
    at_most!(
        32,
        "extended resources in requests or minResource",
        shape.requests.extended().count()
    );
    at_most!(256, "labels", entries(pairs(labels)) / 2);
    at_most!(100, "labels in nodeSelector", entries(pairs(&rules.selector)) / 2);
    let tolerations = rules.tolerations.iter().flat_map(|it| [it.key.len(), it.value.len()]);
    at_most!(100, "tolerations", entries(tolerations) / 2);
    at_most!(32, "claims in resourceClaims", shape.claims.len());
    at_most!(256, "host ports in ports", shape.host_ports.len());
    check_node_affinity(shape)?;
    check_pod_selectors(shape)
}

fn check_node_affinity(shape: &Shape) -> Result<(), Excess> {
    let affinity = &shape.node_rules.affinity;
    at_most!(100, "preferred terms in nodeAffinity", affinity.preferred.len());
    let required = affinity.required.iter().flat_map(|selector| &selector.terms);
    let terms = required.chain(affinity.preferred.iter().map(|term| &term.preference));
    let size = |term: &NodeSelectorTerm| {
        1 + entries(term.match_expressions.iter().chain(&term.match_fields).flat_map(texts))
    };
    at_most!(2000, "terms, keys and values in nodeAffinity", terms.map(size).sum::<usize>());
    Ok(())
}

pub(super) fn check_pod_selectors(shape: &Shape) -> Result<(), Excess> {
    let terms = [&shape.pod_affinity, &shape.pod_anti_affinity].into_iter().flat_map(|rules| {
        rules.required.iter().chain(rules.preferred.iter().map(|rule| &rule.term))
    });
    at_most!(32, "terms in podAffinity and podAntiAffinity", terms.clone().count());
    // A pod must match all of these at once, so each is evaluated with every other.
    at_most!(8, "required terms in podAffinity", shape.pod_affinity.required.len());
    at_most!(16, "topologySpreadConstraints", shape.spread.len());
    let of_term = |term: &PodAffinityTerm| {
        let names = term.namespaces.iter().chain([&term.topology_key]).map(|name| name.len());
        entries(names)
            + selector_size(&term.label_selector)
            + selector_size(&term.namespace_selector)
    };
    let spread = shape.spread.iter().map(|rule| {
        let keys = rule.match_label_keys.iter().chain([&rule.topology_key]).map(|key| key.len());
        entries(keys) + selector_size(&rule.label_selector)
    });
    at_most!(
        256,
        "keys, values and namespaces in podAffinity, podAntiAffinity and topologySpreadConstraints",
        terms.map(of_term).chain(spread).sum::<usize>()
    );
    Ok(())
}

/// Counts texts, given their lengths. One longer than any key or value that Kubernetes allows
/// counts as several.
fn entries(lengths: impl Iterator<Item = usize>) -> usize {
    const LONGEST_KEY: usize = 317;
    lengths.map(|length| length.div_ceil(LONGEST_KEY).max(1)).sum()
}

fn pairs(labels: &Labels) -> impl Iterator<Item = usize> {
    labels.iter().flat_map(|(key, value)| [key.len(), value.len()])
}

fn texts(rule: &Requirement) -> impl Iterator<Item = usize> {
    rule.values.iter().chain([&rule.key]).map(|text| text.len())
}

fn selector_size(selector: &Option<LabelSelector>) -> usize {
    let Some(selector) = selector else { return 0 };
    entries(pairs(&selector.match_labels).chain(selector.match_expressions.iter().flat_map(texts)))
}
