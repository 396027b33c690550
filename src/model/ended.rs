//! What is kept of an application that has ended, and of the resources that pods have used.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Resource, Resources, Text, Time};

/// How an application ended. Where its pods differ, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    /// Its pods were deleted, or it has not ended yet.
    #[default]
    Deleted,
    Succeeded,
    Failed,
    TimedOut,
    Preempted,
    RuntimeExceeded,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What kept an application from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitedFor {
    Quota,
    Turn,
    Nodes,
    ResourceQuota,
    Pause,
    Rejection,
    Other,
}

impl WaitedFor {
    pub const ALL: [Self; 7] = [
        Self::Quota,
        Self::Turn,
        Self::Nodes,
        Self::ResourceQuota,
        Self::Pause,
        Self::Rejection,
        Self::Other,
    ];
}

/// Follows a length of time: "3m for quota".
impl fmt::Display for WaitedFor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Quota => "for quota",
            Self::Turn => "for its turn",
            Self::Nodes => "for nodes",
            Self::ResourceQuota => "for its namespace's ResourceQuota",
            Self::Pause => "in a paused queue",
            Self::Rejection => "as rejected",
            Self::Other => "to be sized, tried or bound",
        })
    }
}

/// By the resource's name, in cores, bytes or units, times seconds.
pub type ResourceSeconds = BTreeMap<Text, f64>;

/// From amounts times milliseconds.
pub fn resource_seconds(used: &Resources) -> ResourceSeconds {
    let in_seconds = |(resource, amount): (Resource, i128)| {
        let thousandths = if resource == Resource::Cpu { amount / 1000 } else { amount };
        (resource.name().into(), thousandths as f64 / 1000.0)
    };
    used.iter().map(in_seconds).collect()
}

/// One line of history, as it is stored, logged and exported. Add fields at the end, and never
/// change one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ended {
    pub namespace: Text,
    pub id: Text,
    pub name: Text,
    /// Its first pod, such as a Spark driver.
    pub pod: Text,
    pub user: Text,
    /// Empty if it never had one.
    pub queue: Text,
    /// That of its workload or controller.
    pub kind: Text,
    /// What all runs of one recurring job have in common.
    pub job: Text,
    pub outcome: Outcome,
    pub cause: Text,
    pub submitted: Time,
    pub started: Option<Time>,
    pub ended: Time,
    /// Before it started.
    pub wait_seconds: BTreeMap<WaitedFor, f64>,
    /// Those that had a node.
    pub pods: u32,
    pub preempted_pods: u32,
    /// The first few of `node_count`.
    pub nodes: Vec<Text>,
    pub node_count: u32,
    pub resource_seconds: ResourceSeconds,
}

impl Ended {
    pub const MOST_NODES: usize = 4;

    pub fn waited(&self) -> std::time::Duration {
        self.started.unwrap_or(self.ended).since(self.submitted)
    }
}

/// Whom use is counted for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Payer {
    pub namespace: Text,
    pub queue: Text,
    pub user: Text,
}

/// What pods have used in a stretch of time. Each stretch begins where the last one ended.
#[derive(Clone, Debug, Default)]
pub struct Used {
    pub from: Time,
    pub until: Time,
    pub amounts: Vec<(Payer, ResourceSeconds)>,
    /// Some pod has gone, so the pods that exist no longer tell all of this.
    pub has_departures: bool,
}
