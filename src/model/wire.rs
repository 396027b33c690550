//! The fields of Kubernetes objects that Muster decodes. The rest is skipped without allocating.
//! A field of a pod or a node also needs its tag in `cluster/protobuf/fields.rs`.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::devices::PodClaim;
pub use super::status::{ContainerStatus, PodCondition, PodStatus};
pub use super::volumes::Volume;
use super::{
    Affinity, HostPort, Labels, Outcome, Owner, Quantity, Resource, Resources, Spread, Taint, Text,
    Time, Toleration, Uid,
};

/// Go writes an empty list as null, unless the field is marked to be left out.
pub(super) fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(list).map(Option::unwrap_or_default)
}

/// The layout that most kinds share.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default, Status: Default> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

pub type Pod = Object<PodSpec, PodStatus>;
pub type Node = Object<NodeSpec, NodeStatus>;
pub type Job = Object<JobSpec, JobStatus>;
/// Any object, for its metadata alone.
pub type Named = Object<IgnoredAny, IgnoredAny>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Text,
    pub generate_name: Text,
    pub namespace: Text,
    pub uid: Uid,
    pub resource_version: Text,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct JobSpec {
    pub parallelism: Option<i32>,
    pub completions: Option<i32>,
    pub suspend: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    pub succeeded: i32,
    pub uncounted_terminated_pods: UncountedPods,
    pub failed_indexes: Text,
    pub conditions: Vec<PodCondition>,
}

impl Job {
    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    /// Whether its outcome is settled, though its pods may still be stopping.
    pub fn is_ending(&self) -> bool {
        self.outcome().is_some()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        let mut conditions = self.status.conditions.iter().filter(|it| it.status == "True");
        conditions.find_map(|it| match it.kind.as_str() {
            "FailureTarget" | "Failed" => Some(Outcome::Failed),
            "SuccessCriteriaMet" | "Complete" => Some(Outcome::Succeeded),
            _ => None,
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct UncountedPods {
    pub succeeded: Vec<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub scheduler_name: Text,
    pub node_name: Text,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: ResourceList,
    pub runtime_class_name: Text,
    pub node_selector: Labels,
    pub affinity: Option<Affinity>,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<Spread>,
    pub volumes: Vec<Volume>,
    pub active_deadline_seconds: Option<i64>,
    pub priority: i32,
    pub priority_class_name: Text,
    pub preemption_policy: Text,
    pub image_pull_secrets: Vec<Name>,
    pub os: Option<Name>,
    pub host_network: bool,
    pub host_users: Option<bool>,
    pub security_context: SecurityContext,
    pub scheduling_gates: Vec<Name>,
    pub resource_claims: Vec<PodClaim>,
    pub scheduling_group: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Name {
    pub name: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub supplemental_groups_policy: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub resources: Requirements,
    pub ports: Vec<Port>,
    pub restart_policy: Text,
    pub restart_policy_rules: Vec<RestartRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Text,
    pub container_port: i32,
    pub host_port: i32,
    pub protocol: Text,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
}

impl Port {
    pub fn on_host(&self) -> Option<HostPort> {
        let Self { host_port: port, protocol, host_ip, .. } = self;
        (*port > 0).then(|| HostPort {
            port: *port,
            protocol: protocol.clone(),
            address: host_ip.clone(),
        })
    }
}

impl Container {
    /// Whether this init container keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RestartRule {
    pub action: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

impl Requirements {
    /// The requests as the API server would default them, which templates and files still need.
    pub fn effective(&self) -> ResourceList {
        let mut requests = self.requests.clone();
        for (resource, limit) in &self.limits.0 {
            requests.combine(resource.clone(), *limit, |request, _| request);
        }
        requests
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub allocatable: ResourceList,
    pub declared_features: Vec<Text>,
    pub features: NodeFeatures,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeFeatures {
    pub supplemental_groups_policy: bool,
}

/// Quantities by resource, before rounding.
#[derive(Clone, Debug, Default)]
pub struct ResourceList(pub BTreeMap<Resource, Quantity>);

impl ResourceList {
    pub fn get(&self, resource: &Resource) -> Option<Quantity> {
        self.0.get(resource).copied()
    }

    pub fn add(&mut self, other: &Self) {
        for (resource, quantity) in &other.0 {
            self.combine(resource.clone(), *quantity, |mine, theirs| mine + theirs);
        }
    }

    pub fn raise_to(&mut self, other: &Self) {
        for (resource, quantity) in &other.0 {
            self.combine(resource.clone(), *quantity, Quantity::max);
        }
    }

    /// Adds a resource, or settles between the quantity here and the new one.
    pub fn combine(
        &mut self,
        resource: Resource,
        quantity: Quantity,
        settle: impl FnOnce(Quantity, Quantity) -> Quantity,
    ) {
        self.0
            .entry(resource)
            .and_modify(|mine| *mine = settle(*mine, quantity))
            .or_insert(quantity);
    }

    pub fn amounts(&self) -> Resources {
        self.0
            .iter()
            .map(|(resource, quantity)| (resource.clone(), resource.amount(*quantity)))
            .collect()
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ResourceListVisitor)
    }
}

struct ResourceListVisitor;

impl<'de> Visitor<'de> for ResourceListVisitor {
    type Value = ResourceList;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map from resource names to quantities")
    }
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ResourceList, A::Error> {
        let mut list = BTreeMap::new();
        while let Some((name, quantity)) = map.next_entry::<Text, Quantity>()? {
            list.insert(Resource::named(&name), quantity);
        }
        Ok(ResourceList(list))
    }
}
