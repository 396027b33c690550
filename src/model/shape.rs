//! The part of a pod's spec that decides where it may run.

use super::devices::{Counted, PodClaim};
use super::{
    Affinity, HostPort, Labels, NodeAffinity, PodAffinity, Resource, Resources, Spread, Taint,
    Text, Toleration, Topology, limits, requests, wire,
};

/// Pods that are alike to a scheduler share one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Includes the one pod that it counts as.
    pub requests: Resources,
    pub node_rules: NodeRules,
    pub host_ports: Vec<HostPort>,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
    pub spread: Vec<Spread>,
    pub topology: Topology,
    pub claims: Vec<PodClaim>,
    /// Set by the engine, which knows what the claims ask for.
    pub devices: Option<Box<Counted>>,
    /// Admission turns it into overhead and node rules, so it matters only for an absent member.
    pub runtime_class: Text,
    /// What Muster cannot evaluate: a field with a hard constraint, or too much of something.
    pub unsupported: Option<&'static str>,
}

/// The rules that depend on a node alone, not on what runs there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    pub selector: Labels,
    pub affinity: NodeAffinity,
    pub tolerations: Vec<Toleration>,
    /// The operating systems that the pod names, in its spec and in its own label.
    pub os: Vec<Text>,
    /// What the node must list in [`Node::features`](super::Node::features).
    pub features: Vec<Text>,
}

impl NodeRules {
    pub fn tolerate(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }
}

impl Shape {
    /// The shape of a pod. Its status matters once it has been resized in place.
    ///
    /// A pod past one of the [`limits`] is never given a node. If it has one already, it keeps
    /// what bears on other pods: its requests, its ports, and pod affinities that are within theirs.
    pub fn of(labels: &Labels, spec: &wire::PodSpec, status: &wire::PodStatus) -> Self {
        let shape = Self::as_written(labels, spec, status);
        let Err(limits::Excess(excess)) = limits::check_spec(&shape, labels, spec) else {
            return shape;
        };
        let refused = Self { unsupported: Some(excess), ..Self::default() };
        if spec.node_name.is_empty() {
            let core = shape.requests.iter().filter(|(it, _)| !matches!(it, Resource::Extended(_)));
            return Self { requests: core.collect(), ..refused };
        }
        let (pod_affinity, pod_anti_affinity) = match limits::check_pod_selectors(&shape) {
            Ok(()) => (shape.pod_affinity, shape.pod_anti_affinity),
            Err(_) => Default::default(),
        };
        let Self { requests, host_ports, claims, .. } = shape;
        Self { requests, host_ports, claims, pod_affinity, pod_anti_affinity, ..refused }
    }

    pub(super) fn as_written(
        labels: &Labels,
        spec: &wire::PodSpec,
        status: &wire::PodStatus,
    ) -> Self {
        let long_running = spec.init_containers.iter().filter(|init| init.is_sidecar());
        let ports = long_running.chain(&spec.containers).flat_map(|container| &container.ports);
        let os = spec.os.iter().map(|os| &os.name).chain(labels.get("kubernetes.io/os"));
        let mut shape = Self::new(
            requests::of_pod(spec, status),
            spec.node_selector.clone(),
            spec.tolerations.clone(),
            spec.affinity.clone().unwrap_or_default(),
            spec.topology_spread_constraints.clone(),
        );
        shape.host_ports = ports.filter_map(wire::Port::on_host).collect();
        shape.runtime_class = spec.runtime_class_name.clone();
        shape.node_rules.os = os.cloned().collect();
        shape.node_rules.features = needed_features(spec);
        shape.claims = spec.resource_claims.clone();
        shape.unsupported =
            spec.scheduling_group.map(|_| "spec.schedulingGroup (native pod groups)");
        shape
    }

    /// The shape that a task group can describe.
    pub fn new(
        mut requests: Resources,
        selector: Labels,
        tolerations: Vec<Toleration>,
        affinity: Affinity,
        spread: Vec<Spread>,
    ) -> Self {
        requests.set(&Resource::Pods, 1);
        Self {
            requests,
            node_rules: NodeRules {
                selector,
                affinity: affinity.node_affinity.unwrap_or_default(),
                tolerations,
                ..NodeRules::default()
            },
            pod_affinity: affinity.pod_affinity.unwrap_or_default(),
            pod_anti_affinity: affinity.pod_anti_affinity.unwrap_or_default(),
            spread,
            ..Self::default()
        }
    }

    /// The requests without what has been counted for devices.
    pub fn written_requests(&self) -> Resources {
        let mut requests = self.requests.clone();
        self.devices.iter().flat_map(|it| [&it.own, &it.shared]).for_each(|it| requests -= it);
        requests
    }

    /// The same with this counted for its devices, in place of what was.
    pub fn counting(&self, devices: Option<Box<Counted>>) -> Self {
        let mut requests = self.written_requests();
        devices.iter().flat_map(|it| [&it.own, &it.shared]).for_each(|it| requests += it);
        Self { requests, devices, ..self.clone() }
    }

    /// The node and pod affinities, as a pod's spec has them.
    pub fn affinity(&self) -> Affinity {
        fn unless_empty<T: Clone + Default + PartialEq>(rules: &T) -> Option<T> {
            (*rules != T::default()).then(|| rules.clone())
        }
        Affinity {
            node_affinity: unless_empty(&self.node_rules.affinity),
            pod_affinity: unless_empty(&self.pod_affinity),
            pod_anti_affinity: unless_empty(&self.pod_anti_affinity),
        }
    }

    /// About how many bytes its rules take in a pod.
    pub fn written_size(&self) -> usize {
        let NodeRules { selector, tolerations, .. } = &self.node_rules;
        let rules = (selector, tolerations, self.affinity(), &self.spread, &self.host_ports);
        serde_json::to_vec(&rules).map_or(0, |json| json.len())
    }

    /// Whether other pods can rule out a node that has room.
    pub fn depends_on_neighbours(&self) -> bool {
        !self.host_ports.is_empty()
            || !self.pod_affinity.required.is_empty()
            || !self.pod_anti_affinity.required.is_empty()
            || self.spread.iter().any(Spread::is_hard)
    }
}

fn needed_features(spec: &wire::PodSpec) -> Vec<Text> {
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let mut rules = containers.flat_map(|container| &container.restart_policy_rules);
    let needs = [
        (
            rules.any(|rule| rule.action == "RestartAllContainers"),
            "RestartAllContainersOnContainerExits",
        ),
        (spec.host_network && spec.host_users == Some(false), "UserNamespacesHostNetworkSupport"),
        (
            spec.security_context.supplemental_groups_policy == "Strict",
            super::node::SUPPLEMENTAL_GROUPS_POLICY,
        ),
    ];
    needs.into_iter().filter(|(needed, _)| *needed).map(|(_, feature)| feature.into()).collect()
}
