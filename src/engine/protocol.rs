//! What goes into the engine and what comes out.

use std::sync::Arc;
use std::time::Duration;

use super::memory::Memory;
use crate::config::Config;
use crate::model::devices::{DeviceKind, DeviceObject, DeviceWrite};
use crate::model::storage::{StorageKind, StorageObject, StorageWrite};
use crate::model::{
    AppKey, Controls, DisruptionBudget, Ended, Labels, Namespace, Node, Occupant, Owner, Pod,
    PodRef, PriorityClass, Record, ResourceQuota, Shape, SuspendedJob, Taint, TaskReport, Text,
    Time, Uid, Unscheduled, Wanted, Workload,
};
pub use crate::workloads::Inference;

#[derive(Clone, Debug)]
pub enum Event {
    /// An object was added or changed. Repeating one is harmless.
    Changed(Object),
    /// An object no longer exists. The key is a pod's uid, else `namespace/name` or the bare name.
    /// Where its last state is known, a `Changed` with that state comes first.
    Gone(Kind, Text),
    /// A configuration that has passed validation.
    Configured(Arc<Config>),
    /// What the last leader stored. It comes before [`Event::Lead`], unless the API server is slow
    /// to give it, and not at all if nothing usable is stored.
    Remembered(Box<Memory>),
    /// How far the last leader stored history and usage. It comes as [`Event::Remembered`] does.
    Recorded(Box<Recorded>),
    /// An autoscaler has said that it is adding a node for this pod or unbound placeholder. The pod
    /// may be unknown, and its own tenant can say this too. `at` is never in the future.
    ScaleUp { pod: Uid, at: Time },
    /// What a Spark driver has told so far.
    Tasks(Box<TaskReport>),
    /// Every watch has caught up and this process holds the lease. Nothing is decided before.
    Lead,
    /// The answer to [`Action::Infer`] for this pod, or why there is none.
    Inferred(Uid, Result<Inference, Text>),
    /// The answer to [`Action::Preview`]. `None` if the dry run failed.
    Previewed(Box<Placeholder>, Option<Arc<Shape>>),
    /// The answer to [`Action::ReadWorkload`]. `None` if the workload cannot be read.
    WorkloadRead(AppKey, Option<Wanted>),
    /// The API server has definitely not carried out an action, and trying again at once would not
    /// help. Success needs no event: the watch shows it.
    Refused(Box<Action>, Refusal),
}

#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub until: Time,
    /// The applications that ended in the last minutes of that, with when each had started.
    pub ended: foldhash::HashSet<(AppKey, Time)>,
}

#[derive(Clone, Debug)]
pub enum Object {
    Pod(Pod),
    Node(Node),
    Namespace(Namespace),
    ResourceQuota(ResourceQuota),
    DisruptionBudget(DisruptionBudget),
    PriorityClass(PriorityClass),
    Storage(StorageObject),
    Devices(DeviceObject),
    SuspendedJob(SuspendedJob),
    Controls(Controls),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Pod,
    Node,
    Namespace,
    ResourceQuota,
    DisruptionBudget,
    PriorityClass,
    Storage(StorageKind),
    Devices(DeviceKind),
    SuspendedJob,
    Controls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub message: Text,
}

/// Every action can be repeated safely. Whoever carries one out retries until the outcome is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Bind(Binding),
    CreatePlaceholder(Box<Placeholder>),
    /// Delete with no grace period.
    DeletePlaceholder(PodRef),
    /// Set `DisruptionTarget`, then delete with the pod's own grace period. A Job does not count it
    /// as failed.
    Preempt {
        pod: PodRef,
        message: Text,
        /// The victim's.
        queue: Text,
        controller: Option<Owner>,
        /// The object whose events its author looks at.
        workload: Option<Box<Owner>>,
    },
    /// Set `DisruptionTarget` and delete an executor, so that its driver makes another.
    Replace {
        pod: PodRef,
        message: Text,
    },
    /// End a workload that has passed its `max-runtime`.
    Expire(Box<Expiry>),
    /// Suspend a Job and mark it. Refused if it is gone, is ending, or someone else suspended it.
    SuspendJob(Box<SuspendedJob>),
    /// Resume a Job, if it still has the mark.
    ResumeJob(Box<SuspendedJob>),
    /// Set the phase of an unbound pod to `Failed`.
    Fail {
        pod: PodRef,
        reason: &'static str,
        message: Text,
    },
    /// Set `PodScheduled=False` and record an event. A later one for the same pod replaces it, and
    /// a `Bind` cancels it.
    SetUnscheduled(PodRef, Unscheduled),
    /// Patches of one node are carried out in order.
    PatchNode(NodePatch),
    Storage(StorageWrite),
    Devices(Box<DeviceWrite>),
    /// Size this pod's gang from its owner or from Spark's settings.
    Infer(PodRef),
    /// Find out by a dry run what admission makes of the member that this placeholder is for.
    Preview(Box<Placeholder>),
    /// Find out which pods this application's workload still wants.
    ReadWorkload(AppKey, Box<Workload>),
    /// Record a Kubernetes event. Under load these may be dropped.
    Notify(Notice),
    /// Add an application to the history.
    Archive(Box<Ended>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub pod: PodRef,
    pub node: Text,
    pub record: Record,
    /// Which of [`keys::EVICTION_KEYS`](crate::model::keys::EVICTION_KEYS) to set, so that
    /// autoscalers do not evict it.
    pub protect: [bool; 2],
    /// For an application's first pod, how long the application has waited.
    pub waited: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expiry {
    pub namespace: Text,
    /// Its workload, or else its controller.
    pub owner: Option<Owner>,
    /// Its live pods, the coordinator first.
    pub pods: Vec<PodRef>,
    pub message: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placeholder {
    pub name: Text,
    pub app: AppKey,
    pub task_group: Text,
    /// `None` for one that only shows autoscalers what is missing.
    pub node: Option<Text>,
    /// The member that it stands for.
    pub member: Arc<Occupant>,
    pub annotations: Labels,
    /// Labels of the engine's own, by which placeholders attract and repel each other.
    pub marks: Labels,
    /// Ask autoscalers not to evict it.
    pub protect: bool,
    pub owner: PodRef,
    /// A disruption budget selects it, and could not count a pod whose controller is a pod.
    pub is_budgeted: bool,
    /// Its namespace gives each pod its user, as on OpenShift.
    pub is_given_user: bool,
    pub scheduler_name: Text,
    pub priority_class: Text,
    pub pull_secrets: Vec<Text>,
    pub record: Record,
    pub image: Text,
}

/// A value of `None` removes the key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub node: Text,
    pub labels: Vec<(Text, Option<Text>)>,
    pub annotations: Vec<(Text, Option<Text>)>,
    pub add_taint: Option<Taint>,
    /// The key of a taint.
    pub remove_taint: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub subject: Subject,
    pub warning: bool,
    pub reason: &'static str,
    pub message: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Pod(PodRef),
    Node { name: Text, uid: Uid },
    Workload { namespace: Text, object: Box<Owner> },
    ConfigMap(PodRef),
}
