//! Cluster policy objects that bear on admission and preemption.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::wire::{Named, Object, ResourceList};
use super::{LabelSelector, Quota, Resource, Text, keys};

/// What a Kubernetes ResourceQuota still allows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<QuotaSpec, QuotaStatus>")]
pub struct ResourceQuota {
    pub namespace: Text,
    pub name: Text,
    /// Empty for a quota with scopes: those are only met through the API server's refusals.
    pub headroom: Quota,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    scopes: Vec<Text>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    hard: ResourceList,
    used: ResourceList,
}

impl From<Object<QuotaSpec, QuotaStatus>> for ResourceQuota {
    fn from(Object { metadata, spec, status }: Object<QuotaSpec, QuotaStatus>) -> Self {
        let unscoped = spec.scopes.is_empty() && spec.scope_selector.is_none();
        let headroom = status.hard.0.iter().filter(|_| unscoped).filter_map(|(key, hard)| {
            let resource = limited_by(key.name())?;
            let used = status.used.get(key).unwrap_or_default();
            let left = resource.amount(*hard) - resource.amount(used);
            Some((resource, left))
        });
        Self { namespace: metadata.namespace, name: metadata.name, headroom: headroom.collect() }
    }
}

/// The pod resource that a ResourceQuota key bounds. A limit is at least its request, so both do.
fn limited_by(key: &str) -> Option<Resource> {
    let prefixed = key.strip_prefix("requests.").or_else(|| key.strip_prefix("limits."));
    match Resource::named(prefixed.unwrap_or(key)) {
        Resource::Extended(name) if name == "count/pods" => Some(Resource::Pods),
        Resource::Extended(name) if name == "storage" => None,
        Resource::Extended(name) if prefixed.is_none() && !name.starts_with("hugepages-") => None,
        resource => Some(resource),
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<BudgetSpec, BudgetStatus>")]
pub struct DisruptionBudget {
    pub namespace: Text,
    pub name: Text,
    /// `None` matches no pod.
    pub selector: Option<LabelSelector>,
    pub disruptions_allowed: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BudgetSpec {
    selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: u32,
}

impl From<Object<BudgetSpec, BudgetStatus>> for DisruptionBudget {
    fn from(Object { metadata, spec, status }: Object<BudgetSpec, BudgetStatus>) -> Self {
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            selector: spec.selector,
            disruptions_allowed: status.disruptions_allowed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Named")]
pub struct PriorityClass {
    pub name: Text,
    /// False if its pods ask not to be preempted.
    pub allow_preemption: bool,
}

impl From<Named> for PriorityClass {
    fn from(Object { metadata, .. }: Named) -> Self {
        let allow_preemption = !metadata.annotations.has(keys::ALLOW_PREEMPTION, "false");
        Self { name: metadata.name, allow_preemption }
    }
}
