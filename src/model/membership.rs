//! Which application, queue, user and task group one of Muster's pods belongs to.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job_name::job_name;
use super::wire::{Metadata, PodSpec, null_as_empty};
use super::{GangRequest, Owner, PodGroup, Record, Text, Workload, keys, max_runtime};

const LONGEST_FAULT: usize = 100;
/// The labels that carry a Spark application's name, the most telling first.
const SPARK_NAMES: [&str; 3] =
    ["sparkoperator.k8s.io/app-name", "spark.operator/spark-app-name", "spark-app-name"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AppKey {
    pub namespace: Text,
    pub id: Text,
}

impl fmt::Display for AppKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.id)
    }
}

/// A submitter, in the JSON of the `yunikorn.apache.org/user.info` annotation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct User {
    #[serde(rename = "user")]
    pub name: Text,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub groups: Vec<Text>,
}

/// The user of a pod that no webhook has seen.
impl Default for User {
    fn default() -> Self {
        Self { name: Text::new_static("nobody"), groups: Vec::new() }
    }
}

/// A pod's part in an application whose pods are not all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It makes or directs the workers, and the application ends with it: a Spark driver.
    Coordinator,
    Worker,
}

impl From<SparkRole> for Role {
    fn from(role: SparkRole) -> Self {
        match role {
            SparkRole::Driver => Self::Coordinator,
            SparkRole::Executor => Self::Worker,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SparkRole {
    Driver,
    Executor,
}

impl SparkRole {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        match metadata.labels.get(keys::SPARK_ROLE)?.as_str() {
            "driver" => Some(Self::Driver),
            "executor" => Some(Self::Executor),
            _ => None,
        }
    }

    /// The task group of a Spark pod that names none. Spark Operator uses the same names.
    pub fn task_group(self) -> Text {
        Text::new_static(match self {
            Self::Driver => "spark-driver",
            Self::Executor => "spark-executor",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership {
    pub app_id: Text,
    /// What people call its application.
    pub name: Text,
    /// What all runs of one recurring job have in common. Empty if nothing tells.
    pub job: Text,
    /// Its `max-runtime` annotation. A malformed one makes `gang` malformed.
    pub max_runtime: Option<Duration>,
    /// Its `activeDeadlineSeconds`, which the kubelet counts from [`Status::started`](super::Status).
    pub active_deadline: Option<Duration>,
    pub is_service: bool,
    /// The queue that the pod asks for. Placement rules have the last word.
    pub queue: Option<Text>,
    pub user: User,
    pub task_group: Option<Text>,
    pub gang: GangRequest,
    /// Pods of one application that differ in this ask for different gangs.
    pub gang_name: Text,
    pub role: Option<Role>,
    pub controller: Option<Owner>,
    /// What its annotation says. See also [`Self::workload`].
    pub stated_workload: Option<Box<Workload>>,
    pub pod_group: Option<PodGroup>,
    pub placeholder: bool,
    pub record: Option<Record>,
    pub scheduler_name: Text,
    pub priority: i32,
    pub priority_class: Text,
    pub pull_secrets: Vec<Text>,
    /// False under `preemptionPolicy: Never`.
    pub may_preempt: bool,
    /// The pod's own `allow-preemption`, which overrides that of its priority class.
    pub allow_preemption: Option<bool>,
    /// Which of [`keys::EVICTION_KEYS`] its author has set.
    pub states_eviction: [bool; 2],
    /// What it says is wrong with its node.
    pub node_fault: Option<Box<Text>>,
    /// Set for a Spark driver.
    pub driver: Option<Box<Driver>>,
}

/// Where a Spark driver tells of its tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Driver {
    pub container: Text,
    pub ui_port: Option<u16>,
    pub is_on_host_network: bool,
}

impl Driver {
    fn of(spec: &PodSpec) -> Self {
        let ui = spec.containers.iter().find_map(|container| {
            Some((container, container.ports.iter().find(|port| port.name == "spark-ui")?))
        });
        let container = ui.map(|(container, _)| container).or(spec.containers.first());
        Self {
            container: container.map(|it| it.name.clone()).unwrap_or_default(),
            ui_port: ui.and_then(|(_, port)| port.container_port.try_into().ok()),
            is_on_host_network: spec.host_network,
        }
    }
}

impl Membership {
    pub fn of(metadata: &Metadata, spec: &PodSpec) -> Self {
        let annotation = |key| metadata.annotations.get(key);
        let spark_role = SparkRole::of(metadata);
        let gang = GangRequest::of(metadata);
        let named_group = annotation(keys::TASK_GROUP_NAME).filter(|name| !name.is_empty());
        let (workload, pod_group) = (Workload::of(metadata), PodGroup::of(metadata));
        let stated_id = Self::stated_app_id(metadata).or(pod_group.as_ref().map(PodGroup::name));
        Self {
            app_id: stated_id.cloned().unwrap_or_else(|| implied_app_id(metadata)),
            name: name(metadata, workload.as_ref(), pod_group.as_ref()),
            job: job_name(metadata),
            max_runtime: max_runtime(metadata).ok().flatten(),
            active_deadline: (spec.active_deadline_seconds)
                .and_then(|seconds| seconds.try_into().ok())
                .map(Duration::from_secs),
            is_service: metadata.controller().is_some_and(Owner::is_service),
            queue: Self::stated_queue(metadata).cloned(),
            user: Self::user_of(metadata),
            task_group: (named_group.cloned())
                .or_else(|| spark_role.map(SparkRole::task_group))
                .or_else(|| gang.implied_task_group()),
            gang,
            gang_name: gang_name(metadata, workload.as_ref(), pod_group.as_ref()),
            role: spark_role.map(Role::from),
            // Apache's operator owns its drivers without being their controller.
            controller: (metadata.controller())
                .or(metadata.owner_references.iter().find(|it| it.kind == "SparkApplication"))
                .cloned(),
            stated_workload: workload.map(Box::new),
            pod_group,
            placeholder: metadata.labels.has(keys::PLACEHOLDER, "true"),
            record: annotation(keys::RECORD).and_then(|json| Record::parse(json)),
            scheduler_name: spec.scheduler_name.clone(),
            priority: spec.priority,
            priority_class: spec.priority_class_name.clone(),
            pull_secrets: spec
                .image_pull_secrets
                .iter()
                .map(|secret| secret.name.clone())
                .collect(),
            may_preempt: spec.preemption_policy != "Never",
            allow_preemption: annotation(keys::ALLOW_PREEMPTION).and_then(|text| text.parse().ok()),
            states_eviction: keys::EVICTION_KEYS.map(|key| annotation(key).is_some()),
            node_fault: annotation(keys::NODE_FAULT).filter(|it| !it.trim().is_empty()).map(
                |text| {
                    let words =
                        text.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
                    Box::new(words.take(LONGEST_FAULT).collect())
                },
            ),
            driver: (spark_role == Some(SparkRole::Driver)).then(|| Driver::of(spec).into()),
        }
    }

    /// The object that would make another pod when this one has gone. A coordinator's application
    /// ends with it, so it has none.
    pub fn workload(&self) -> Option<Workload> {
        let is_known = |it: &&Owner| it.is_job() || (it.is_service() && it.kind != "DaemonSet");
        let controller = || self.controller.as_ref().filter(is_known).cloned().map(Workload::from);
        self.stated_workload.as_deref().cloned().or_else(controller).filter(|_| self.role.is_none())
    }

    /// Its workload's object, or else its controller.
    pub fn owner(&self) -> Option<&Owner> {
        self.stated_workload.as_ref().map(|it| &it.object).or(self.controller.as_ref())
    }

    /// The object whose events its author looks at.
    pub fn described_by(&self) -> Option<&Owner> {
        let workload = self.stated_workload.as_ref().map(|it| &it.object);
        workload.filter(|it| !it.api_version.is_empty()).or(self.controller.as_ref())
    }

    pub(super) fn user_of(metadata: &Metadata) -> User {
        let json = metadata.annotations.get(keys::USER_INFO);
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The application id that the pod's labels or annotations give, with YuniKorn's precedence.
    pub fn stated_app_id(metadata: &Metadata) -> Option<&Text> {
        first_stated(metadata, keys::APP_ID, &[keys::LEGACY_APP_ID, keys::SPARK_APP_ID])
    }

    /// The queue that the labels or annotations ask for.
    pub fn stated_queue(metadata: &Metadata) -> Option<&Text> {
        first_stated(metadata, keys::QUEUE, &[keys::LEGACY_QUEUE])
    }

    /// The application id of the pods that a controller makes, where they state none. The uid
    /// keeps a Job apart from an earlier one of the same name.
    pub fn app_id_of_controller(owner: &Owner) -> Text {
        unique_name(&owner.name, &owner.uid)
    }
}

/// The label, then the annotation, then the older labels.
fn first_stated<'a>(metadata: &'a Metadata, key: &str, older: &[&str]) -> Option<&'a Text> {
    let older = older.iter().map(|key| metadata.labels.get(key));
    let places = [metadata.labels.get(key), metadata.annotations.get(key)].into_iter().chain(older);
    places.flatten().find(|value| !value.is_empty())
}

fn name(metadata: &Metadata, workload: Option<&Workload>, group: Option<&PodGroup>) -> Text {
    let of_spark = || SPARK_NAMES.iter().find_map(|key| metadata.labels.get(key));
    let controller = metadata.controller().filter(|owner| owner.kind != "Pod");
    let name = (workload.map(|it| &it.object.name).or_else(of_spark))
        .or(group.map(PodGroup::name))
        .or(controller.map(|owner| &owner.name))
        .or_else(|| Membership::stated_app_id(metadata));
    name.unwrap_or(&metadata.name).clone()
}

/// What the gang is sized from. Empty for task groups that someone has written out.
fn gang_name(metadata: &Metadata, workload: Option<&Workload>, group: Option<&PodGroup>) -> Text {
    let asked = metadata.annotations.get(keys::GANG).map(|text| text.trim());
    match (workload.and_then(|it| Some((&it.object.name, it.gang.as_ref()?))), asked) {
        (Some((name, gang)), _) if gang.is_empty() => name.clone(),
        (Some((name, gang)), _) => smol_str::format_smolstr!("{name}.{gang}"),
        (None, Some(count)) if count.parse::<u32>().is_ok() => count.into(),
        _ => {
            let controller = asked.and(metadata.controller()).map(|owner| &owner.name);
            group.map(PodGroup::name).or(controller).cloned().unwrap_or_default()
        }
    }
}

fn implied_app_id(metadata: &Metadata) -> Text {
    metadata.controller().map_or_else(
        || unique_name(&metadata.name, &metadata.uid),
        Membership::app_id_of_controller,
    )
}

fn unique_name(name: &str, uid: &str) -> Text {
    smol_str::format_smolstr!("{name}-{}", uid.split('-').next().unwrap_or_default())
}
