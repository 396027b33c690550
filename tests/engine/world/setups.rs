//! The clusters, queues and pods that many tests start from.

use muster::engine::{Event, Object};
use muster::model::{DisruptionBudget, LabelSelector, Resource, ResourceQuota};
use serde_json::json;

use super::{PodBuilder, World, keys, node, pod};

impl World {
    /// With no `queues.yaml`, on this many nodes of 4 CPUs.
    pub fn with_nodes(count: usize) -> Self {
        let mut world = Self::new("");
        world.add_nodes(node("n"), count);
        world
    }

    /// With these children of the root, on this many nodes of 4 CPUs.
    pub fn with_queues(children: &str, nodes: usize) -> Self {
        let mut world = Self::new(&queues(children));
        world.add_nodes(node("n"), nodes);
        world
    }

    /// An autoscaler says that it is adding a node for this pod.
    pub fn autoscaler_answers(&mut self, name: &str) {
        self.engine.handle(self.now, Event::ScaleUp { pod: self.uid(name), at: self.now });
    }

    /// Sets how many more pods of the default namespace may be disrupted.
    pub fn set_budget(&mut self, disruptions_allowed: u32) {
        let (namespace, name) = ("default".into(), "all".into());
        let selector = Some(LabelSelector::default());
        let budget = DisruptionBudget { namespace, name, selector, disruptions_allowed };
        self.set("budget", Object::DisruptionBudget(budget));
    }

    /// Sets what a ResourceQuota leaves free in the default namespace.
    pub fn set_headroom(&mut self, millicores: i128) {
        let headroom = [(Resource::Cpu, millicores)].into_iter().collect();
        let quota = ResourceQuota { namespace: "default".into(), name: "quota".into(), headroom };
        self.set("quota", Object::ResourceQuota(quota));
    }
}

/// A `queues.yaml` in which anyone may use these children of the root, given as flow YAML.
pub fn queues(children: &str) -> String {
    format!(
        "partitions: [{{name: default, queues: [{{name: root, submitacl: '*', queues: [{children}]}}]}}]"
    )
}

/// `count` pods like `template`, each its own application, named after it with `-0`, `-1` and so on.
pub fn pods(template: PodBuilder, count: usize) -> Vec<PodBuilder> {
    (0..count).map(|index| template.renamed(&format!("{}-{index}", template.name()))).collect()
}

pub fn with_priority(pod: PodBuilder, priority: i32) -> PodBuilder {
    pod.spec(json!({"priority": priority}))
}

/// A gang whose absent members never come, so that its placeholders can be looked at.
pub fn first_of(name: &str, size: u32) -> PodBuilder {
    pod(&format!("{name}-0")).app(name).gang(&size.to_string())
}

/// A pod that Muster cannot evaluate.
pub fn unsupported(pod: PodBuilder) -> PodBuilder {
    pod.spec(json!({"schedulingGroup": {"podGroupName": "team"}}))
}

/// With a gang timeout of a minute, and this `gangSchedulingStyle`.
pub fn styled(member: PodBuilder, style: &str) -> PodBuilder {
    let parameters = format!("placeholderTimeoutInSeconds=60 gangSchedulingStyle={style}");
    member.annotation(keys::POLICY_PARAMETERS, &parameters)
}

pub fn made_by_job(member: PodBuilder) -> PodBuilder {
    member.merge(json!({"metadata": {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "j", "controller": true}]}}))
}

/// With this controller, whose uid is its name.
pub fn made_by(member: PodBuilder, api_version: &str, kind: &str, name: &str) -> PodBuilder {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    member.merge(json!({"metadata": {"ownerReferences": [owner]}}))
}
