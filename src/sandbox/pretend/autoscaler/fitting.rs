//! Where an autoscaler thinks that a pod can go. It shares no rule with the engine.

use k8s_openapi::api::core::v1::{
    Node, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, Taint,
};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::model::Resources;
use crate::sandbox::SeenPod;
use crate::sandbox::build::HOSTNAME;
use crate::sandbox::pretend::kubelet::allocatable;

/// Cluster Autoscaler buys nothing for pods of lower priority.
const LOWEST_PRIORITY: i32 = -10;

/// A node, present or on order, with the pods that are there or are imagined there.
#[derive(Clone)]
pub struct Room<'a> {
    pub node: Node,
    free: Resources,
    pub pods: Vec<&'a SeenPod>,
}

impl<'a> Room<'a> {
    pub fn of(node: Node, pods: &'a [SeenPod]) -> Self {
        let name = node.name_any();
        let mut room = Self { free: allocatable(&node), node, pods: Vec::new() };
        let residents = pods.iter().filter(|pod| pod.node() == Some(&name) && !pod.has_ended());
        residents.for_each(|pod| room.add(pod));
        room
    }

    pub fn add(&mut self, pod: &'a SeenPod) {
        self.free -= &pod.request();
        self.pods.push(pod);
    }

    /// As in Karpenter, only a pod that is bound settles the domain of those that it attracts.
    pub fn takes(&self, pod: &SeenPod, all: &[Room]) -> bool {
        let is_near = |term: &PodAffinityTerm, other: &Room| {
            let [own, theirs] = [self, other].map(|it| it.node.labels().get(&term.topology_key));
            own.is_some() && own == theirs
        };
        let repels = |term: &PodAffinityTerm| {
            let mut near = all.iter().filter(|other| is_near(term, other)).flat_map(|it| &it.pods);
            near.any(|other| selects(term, pod, other))
        };
        let attracts = |term: &PodAffinityTerm| {
            let is_anchor = |it: &&SeenPod| it.node().is_some() && selects(term, pod, it);
            let mut anchors = all.iter().filter(|it| it.pods.iter().any(is_anchor)).peekable();
            (anchors.peek().is_none() && selects(term, pod, pod))
                || anchors.any(|other| is_near(term, other))
        };
        let affinity = pod.spec.affinity.clone().unwrap_or_default();
        let attracting = affinity
            .pod_affinity
            .and_then(|it| it.required_during_scheduling_ignored_during_execution);
        let repelling = affinity
            .pod_anti_affinity
            .and_then(|it| it.required_during_scheduling_ignored_during_execution);
        pod.request().fits_in(&self.free)
            && allows(&self.node, pod)
            && attracting.iter().flatten().all(attracts)
            && !repelling.iter().flatten().any(repels)
    }
}

fn selects(term: &PodAffinityTerm, owner: &SeenPod, other: &SeenPod) -> bool {
    let selector = term.label_selector.clone().and_then(|it| Selector::try_from(it).ok());
    owner.namespace() == other.namespace() && selector.is_some_and(|it| it.matches(other.labels()))
}

pub fn asks_for_a_node(pod: &SeenPod) -> bool {
    // Karpenter ignores a pod whose required affinity names nodes.
    let names_nodes = |term: &NodeSelectorTerm| {
        term.match_fields.is_some()
            || term.match_expressions.iter().flatten().any(|rule| rule.key == HOSTNAME)
    };
    pod.waiting().is_some_and(|(reason, _)| reason == "Unschedulable")
        && pod.node().is_none()
        && pod.status.nominated_node_name.is_none()
        && !pod.is_deleting()
        && !pod.has_ended()
        && pod.spec.priority >= LOWEST_PRIORITY
        && !required_terms(pod).is_some_and(|terms| terms.iter().any(names_nodes))
}

fn required_terms(pod: &SeenPod) -> Option<&[NodeSelectorTerm]> {
    let affinity = pod.spec.affinity.as_ref()?.node_affinity.as_ref()?;
    Some(
        &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms,
    )
}

fn allows(node: &Node, pod: &SeenPod) -> bool {
    let labels = node.labels();
    let holds = |rule: &NodeSelectorRequirement| {
        let (value, values) = (labels.get(&rule.key), rule.values.as_deref().unwrap_or_default());
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(values.first()));
        match rule.operator.as_str() {
            "In" => value.is_some_and(|value| values.contains(value)),
            "NotIn" => !value.is_some_and(|value| values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            _ => numbers.is_some_and(|(value, bound)| value < bound),
        }
    };
    let matches = |term: &NodeSelectorTerm| term.match_expressions.iter().flatten().all(holds);
    let tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule"
            || pod.spec.tolerations.iter().any(|it| {
                it.key.as_ref().is_none_or(|key| *key == taint.key)
                    && it.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
                    && (it.operator.as_deref() == Some("Exists") || it.value == taint.value)
            })
    };
    let spec = node.spec.clone().unwrap_or_default();
    spec.unschedulable != Some(true)
        && spec.taints.iter().flatten().all(tolerated)
        && pod.spec.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        && required_terms(pod).is_none_or(|terms| terms.iter().any(matches))
}
