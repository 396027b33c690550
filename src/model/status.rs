//! What a pod's status says about how it is doing.

use std::net::IpAddr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::devices::PodClaim;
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

/// Stands for `Unschedulable` on a pod that autoscalers must not count.
const AWAITING_NODES: &str = "AwaitingNodes";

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

    /// Whether its event is a warning, and the reason of that.
    pub fn event(self) -> (bool, &'static str) {
        if self == Self::Queued { (false, "Queued") } else { (true, "FailedScheduling") }
    }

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
    /// It lacks nodes, but autoscalers are shown placeholders in its place, or nothing.
    #[serde(skip)]
    pub is_hidden: bool,
}

impl Unscheduled {
    /// The reason as the condition has it.
    pub fn stated_reason(&self) -> &'static str {
        if self.is_hidden { AWAITING_NODES } else { self.reason.as_str() }
    }
}

/// The most telling thing that is wrong with a pod's containers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// One exited with a code other than 0. It may have been restarted since.
    Exited { code: i32, reason: Text },
    /// One cannot start, for this reason.
    Waiting(Text),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub phase: Phase,
    /// When the kubelet took the pod on, before it pulled images.
    pub started: Option<Time>,
    /// When its last container stopped, once it has ended.
    pub finished: Option<Time>,
    /// Set by the kubelet when it refuses or evicts the pod.
    pub reason: Text,
    /// The reason of a true `DisruptionTarget` condition.
    pub disruption: Option<Text>,
    pub unscheduled: Option<Box<Unscheduled>>,
    pub trouble: Option<Box<Trouble>>,
    /// Kept only for a Spark driver.
    pub address: Option<Box<IpAddr>>,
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
            let is_hidden = condition.reason == AWAITING_NODES;
            let stated = WaitReason::ALL.into_iter().find(|r| r.as_str() == condition.reason);
            Some(Box::new(Unscheduled {
                reason: stated.or(is_hidden.then_some(WaitReason::Unschedulable))?,
                is_hidden,
                message: condition.message.clone(),
                since: condition.last_transition_time?,
            }))
        });
        Self {
            phase: status.phase,
            started: status.start_time,
            finished: (status.containers())
                .filter_map(|it| it.state.terminated.as_ref()?.finished_at)
                .max()
                .filter(|_| matches!(status.phase, Phase::Succeeded | Phase::Failed)),
            reason: status.reason.clone(),
            disruption: disruption.map(|condition| condition.reason.clone()),
            unscheduled,
            trouble: status.trouble().map(Box::new),
            address: None,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub start_time: Option<Time>,
    pub reason: Text,
    #[serde(rename = "podIP")]
    pub pod_ip: Text,
    pub conditions: Vec<PodCondition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub resources: Option<Requirements>,
    pub allocated_resources: ResourceList,
    pub resource_claim_statuses: Vec<PodClaim>,
    pub extended_resource_claim_status: PodClaim,
}

impl PodStatus {
    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }

    fn trouble(&self) -> Option<Trouble> {
        // Sidecars are listed as init containers, and are killed when the others finish.
        let initialised = self.container_statuses.iter().any(|container| {
            container.state.running.is_some() || container.state.terminated.is_some()
        });
        let inits = if initialised { &[][..] } else { &self.init_container_statuses };
        let containers = || self.container_statuses.iter().chain(inits);
        // A container that runs out of memory often takes the others with it.
        let exit = containers()
            .filter_map(|it| it.state.terminated.as_ref().or(it.last_state.terminated.as_ref()))
            .filter(|exit| exit.exit_code != 0)
            .min_by_key(|exit| exit.reason != "OOMKilled");
        if let Some(exit) = exit {
            return Some(Trouble::Exited { code: exit.exit_code, reason: exit.reason.clone() });
        }
        let mut reasons = containers().filter_map(|it| Some(&it.state.waiting.as_ref()?.reason));
        let ordinary = ["", "ContainerCreating", "PodInitializing"];
        reasons.find(|reason| !ordinary.contains(&reason.as_str())).cloned().map(Trouble::Waiting)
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
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<StateDetail>,
    running: Option<IgnoredAny>,
    terminated: Option<StateDetail>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateDetail {
    reason: Text,
    exit_code: i32,
    finished_at: Option<Time>,
}
