//! Why something waits, as data and as the sentence that its pods show.

use std::fmt;

use serde::Serialize;

use crate::engine::framework::Diagnosis;
use crate::engine::quota::Scarce;
use crate::model::{Amount, AppKey, Resources, Text, Unscheduled, WaitReason, WaitedFor};

/// Ends a pod's message. A new leader reads it there, so it must not be reworded.
pub const STEPPED_ASIDE: &str = "; it has stepped aside until a useful node appears";
const FOR_QUOTA: &str = "waiting for quota";
const FOR_ITS_TURN: &str = "waiting for its turn";

/// Whether a pod was told, perhaps by an earlier leader, that it waits for its queue or for nodes.
pub fn is_for_queue_or_nodes(shown: &Unscheduled) -> bool {
    shown.reason == WaitReason::Unschedulable
        || [FOR_QUOTA, FOR_ITS_TURN].iter().any(|it| shown.message.starts_with(it))
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Wait {
    Rejected {
        cause: Text,
    },
    NamespaceUnseen,
    Paused {
        queue: Text,
    },
    /// Its gang is being sized.
    Inferring,
    /// The owner or the PodGroup that its gang is sized from cannot be read.
    Unsized {
        cause: Text,
    },
    /// It is beyond `minMember`, and its gang has not been admitted.
    BehindGang,
    Quota(QuotaWait),
    /// A ResourceQuota would refuse the members that are yet to come, or it is not their turn there.
    NamespaceQuota {
        short_by: Resources,
    },
    Nodes(NodeWait),
    Preempting {
        victims: usize,
    },
    /// A younger gang's placeholder is making way for it.
    Growing,
    Retrying {
        cause: Text,
    },
    /// It has its node.
    Seated,
    /// It is due an attempt.
    InLine,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuotaWait {
    pub queue: Text,
    /// `queue root.a`, or `user sue in queue root.a`.
    pub limit: Text,
    pub scarce: Scarce,
    pub max: Amount,
    pub need: Amount,
    pub free: Amount,
    /// What applications ahead of it need of `free`.
    pub claimed: Amount,
    /// The application whose turn it is.
    pub behind: Option<AppKey>,
    pub aside: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeWait {
    pub members: usize,
    /// How many of them found room.
    pub placed: usize,
    /// What one of the others requests, and why no node takes it.
    pub requests: Resources,
    pub diagnosis: Diagnosis,
    /// Whether today's nodes will do once running batch work ends.
    pub drains: bool,
    /// Whether nodes are kept for it as they drain.
    pub holds: bool,
    pub aside: bool,
    /// The application for which some of the room is kept.
    pub held_for: Option<AppKey>,
}

impl Wait {
    pub fn waited_for(&self) -> WaitedFor {
        match self {
            Self::Rejected { .. } => WaitedFor::Rejection,
            Self::Paused { .. } => WaitedFor::Pause,
            Self::Quota(QuotaWait { behind: Some(_), .. }) => WaitedFor::Turn,
            Self::Quota(_) => WaitedFor::Quota,
            Self::NamespaceQuota { .. } => WaitedFor::ResourceQuota,
            Self::Nodes(_) | Self::Preempting { .. } => WaitedFor::Nodes,
            _ => WaitedFor::Other,
        }
    }

    pub fn reason(&self) -> WaitReason {
        match self {
            Self::Rejected { .. } => WaitReason::Rejected,
            Self::Nodes(_) => WaitReason::Unschedulable,
            _ => WaitReason::Queued,
        }
    }
}

/// Other tenants' applications are not named: anyone who can read the pod reads this.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rejected { cause } => write!(f, "cannot run: {cause}"),
            Self::NamespaceUnseen => {
                f.write_str("waiting until the scheduler has seen its namespace")
            }
            Self::Paused { queue } => write!(f, "waiting because queue {queue} is paused"),
            Self::Inferring => f.write_str("waiting for the settings that its gang is sized from"),
            Self::Unsized { cause } => write!(f, "waiting until its gang can be sized: {cause}"),
            Self::BehindGang => {
                f.write_str("waiting for its gang to be admitted; it is beyond minMember")
            }
            Self::Quota(wait) => wait.fmt(f),
            Self::NamespaceQuota { short_by } if short_by.is_zero() => {
                f.write_str("an earlier application is waiting for the namespace's ResourceQuota")
            }
            Self::NamespaceQuota { short_by } => write!(
                f,
                "the namespace's ResourceQuota would refuse the gang's remaining members: short by {short_by}"
            ),
            Self::Nodes(wait) => wait.fmt(f),
            Self::Preempting { victims } => {
                write!(f, "waiting for {victims} preempted pods or slots to go")
            }
            Self::Growing => f.write_str("waiting for an unused slot to make way"),
            Self::Retrying { cause } => write!(f, "will be tried again: {cause}"),
            Self::Seated => {
                f.write_str("has a node, and is waiting for its placeholders, volumes or devices")
            }
            Self::InLine => f.write_str("is about to be tried"),
        }
    }
}

impl QuotaWait {
    /// Zero if only its turn is lacking.
    pub fn short_by(&self) -> Amount {
        (self.need + self.claimed - self.free).max(0)
    }
}

impl fmt::Display for QuotaWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let show = |amount| self.scarce.show(amount);
        let (need, free, max) = (show(self.need), show(self.free), show(self.max));
        let what = if self.behind.is_some() { FOR_ITS_TURN } else { FOR_QUOTA };
        write!(f, "{what}: it needs {need}, and {} has {free} free of {max}", self.limit)?;
        match (self.claimed, &self.behind) {
            (0, None) => {}
            (0, Some(_)) => f.write_str("; an earlier application is waiting for it")?,
            (claimed, _) => write!(f, "; an earlier application needs {}", show(claimed))?,
        }
        if self.short_by() > 0 {
            write!(f, " (short by {})", show(self.short_by()))?;
        }
        f.write_str(if self.aside { STEPPED_ASIDE } else { "" })
    }
}

impl fmt::Display for NodeWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { members, placed, requests, diagnosis, .. } = self;
        if *members == 1 {
            write!(f, "no node fits {requests}: {diagnosis}")?;
        } else {
            let missing = members - placed;
            write!(
                f,
                "no node for {missing} of the gang's {members} members; for one of {requests}: {diagnosis}"
            )?;
        }
        if self.held_for.is_some() {
            f.write_str("; some room is reserved for an earlier application")?;
        }
        f.write_str(match (self.aside, self.drains, self.holds) {
            _ if diagnosis.blocked.is_some() => "",
            (true, ..) => STEPPED_ASIDE,
            (_, true, true) => "; room is reserved for it as running work ends",
            (_, true, false) => "; it fits once running work ends",
            (_, false, _) => "; it needs nodes that the cluster does not have",
        })
    }
}
