//! Compact types, parsed once from Kubernetes objects.
//!
//! [`wire`] holds the few fields of each kind that are decoded at all.

mod constraints;
mod controls;
pub mod devices;
mod ended;
mod gang;
mod job_name;
pub mod keys;
mod labels;
pub mod limits;
mod max_runtime;
mod membership;
mod node;
mod pod;
mod policy;
mod printable;
mod quantity;
mod record;
mod requests;
mod resources;
mod search;
mod shape;
mod status;
pub mod storage;
mod suspended_job;
mod tasks;
mod time;
mod topology;
mod volumes;
pub mod wire;
mod workload;

pub use constraints::{
    Affinity, Effect, HostPort, NodeAffinity, NodeSelector, NodeSelectorTerm, PodAffinity,
    PodAffinityTerm, PreferredNodes, PreferredPods, Spread, Taint, Toleration,
};
pub use controls::{Asker, Command, Control, ControlEdit, ControlKind, Controls, Sight};
pub use ended::{Ended, Outcome, Payer, ResourceSeconds, Used, WaitedFor, resource_seconds};
pub use gang::{
    GangError, GangRequest, GangSize, GangSpec, GangStyle, MAX_GANG_MEMBERS, MAX_TASK_GROUPS,
    TaskGroup, TimeoutPolicy,
};
pub use labels::{LabelSelector, Labels, Operator, Requirement};
pub use max_runtime::{RUNTIME_EXCEEDED, max_runtime};
pub use membership::{AppKey, Membership, Role, SparkRole, User};
pub use node::{Namespace, Node, NodeDevices};
pub use pod::{Occupant, Owner, Pod, PodRef};
pub use policy::{DisruptionBudget, PriorityClass, ResourceQuota};
pub use printable::printable;
pub use quantity::{Quantity, QuantityError};
pub use record::Record;
pub use resources::{Amount, Quota, Resource, Resources};
pub use search::Search;
pub use shape::{NodeRules, Shape};
pub use status::{Phase, Status, Trouble, Unscheduled, WaitReason};
pub use suspended_job::SuspendedJob;
pub use tasks::{DriverEnd, ExecutorTasks, Task, TaskReport};
pub use time::{Time, parse_duration};
pub use topology::{Domain, Topology};
pub use volumes::{Mount, Volumes};
pub use workload::{PodGroup, Wanted, Workload};

/// A string that is cheap to clone.
pub type Text = smol_str::SmolStr;
/// An object's `metadata.uid`. Names are reused; these are not.
pub type Uid = Text;
