//! What a pod's status says about how it is doing.

use serde::{Deserialize, Serialize};

use super::wire::{Requirements, ResourceList};
use super::{Text, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

/// The reason in a `PodScheduled=False` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WaitReason {
    /// It cannot run under this configuration.
    Rejected,
    /// It waits for quota or for its turn.
    Queued,
    /// It has quota and lacks nodes. Autoscalers act on this one.
    Unschedulable,
}

impl WaitReason {
    pub const ALL: [Self; 3] = [Self::Rejected, Self::Queued, Self::Unschedulable];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rejected => "Rejected",
            Self::Queued => "Queued",
            Self::Unschedulable => "Unschedulable",
        }
    }
}

/// A `PodScheduled=False` condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unscheduled {
    pub reason: WaitReason,
    pub message: Text,
    /// When this reason began. It is stored as `lastTransitionTime`, so timeouts survive a restart.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub phase: Phase,
    /// Set by the kubelet when it refuses or evicts the pod.
    pub reason: Text,
    /// The reason of a true `DisruptionTarget` condition.
    pub disruption: Option<Text>,
    pub unscheduled: Option<Box<Unscheduled>>,
}

impl Status {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether the cluster took the pod away or never let it start, as opposed to its own ending.
    pub fn was_lost(&self) -> bool {
        self.disruption.is_some() || (self.phase == Phase::Failed && !self.reason.is_empty())
    }
}

impl From<&PodStatus> for Status {
    fn from(status: &PodStatus) -> Self {
        let disruption = status.condition("DisruptionTarget").filter(|c| c.status == "True");
        let unscheduled = status.condition("PodScheduled").and_then(|condition| {
            Some(Box::new(Unscheduled {
                reason: WaitReason::ALL.into_iter().find(|r| r.as_str() == condition.reason)?,
                message: condition.message.clone(),
                since: condition.last_transition_time?,
            }))
        });
        Self {
            phase: status.phase,
            reason: status.reason.clone(),
            disruption: disruption.map(|condition| condition.reason.clone()),
            unscheduled,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub reason: Text,
    pub conditions: Vec<PodCondition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub resources: Option<Requirements>,
    pub allocated_resources: ResourceList,
}

impl PodStatus {
    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    #[serde(rename = "type")]
    pub kind: Text,
    pub status: Text,
    pub reason: Text,
    pub message: Text,
    pub last_transition_time: Option<Time>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Text,
    pub resources: Option<Requirements>,
    pub allocated_resources: ResourceList,
}
