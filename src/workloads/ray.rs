//! A Ray cluster's gang is its head and its workers. A RayJob's also has its submitter.

use serde_json::{Value, json};

use super::SizingError;
use super::kind::{Kind, Operator, count, label, list, text};
use super::plan::Plan;
use crate::model::wire::Metadata;
use crate::model::{Outcome, Wanted, Workload};

const GROUP: &str = "ray.io/group";
const HEAD: &str = "headgroup";
const SUBMITTER: &str = "submitter";
/// Ray's autoscaler edits the last two, with the head's service account.
const OPERATOR: Operator = Operator::with_controls(&["suspend", "replicas", "scaleStrategy"]);

pub(super) const CLUSTER: Kind = Kind {
    operator: Some(OPERATOR),
    gang: Some(|cluster, pod| {
        let spec = &cluster["spec"];
        cluster_gang(spec, pod, spec["enableInTreeAutoscaling"] == true).map(Some)
    }),
    wanted: Some(|cluster, _| cluster_wants(&cluster["spec"])),
    suspend: &["spec", "suspend"],
    labels: Some("ray.io/"),
    ..Kind::new("ray.io", "RayCluster", "rayclusters")
};

/// It has no `suspend` here: KubeRay honours that only with `shutdownAfterJobFinishes`.
pub(super) const JOB: Kind = Kind {
    makes: &["RayCluster", "Job"],
    operator: Some(Operator::with_controls(&["suspend", "jobId", "ttlSecondsAfterFinished"])),
    gang: Some(job_gang),
    wanted: Some(job_wants),
    ..Kind::new("ray.io", "RayJob", "rayjobs")
};

pub(super) const SERVICE: Kind =
    Kind { operator: Some(OPERATOR), ..Kind::new("ray.io", "RayService", "rayservices") };

pub(super) const CRON_JOB: Kind =
    Kind { operator: Some(OPERATOR), ..Kind::new("ray.io", "RayCronJob", "raycronjobs") };

fn cluster_gang(spec: &Value, pod: &Metadata, is_elastic: bool) -> Result<Plan, SizingError> {
    let mut plan = Plan::for_member_of(label(pod, GROUP)?);
    plan.add(HEAD, 1, &spec["headGroupSpec"]["template"])?;
    for group in list(spec, "workerGroupSpecs")? {
        let worker = with_wait_for_head(group["template"].clone());
        plan.add(text(group, "groupName")?, workers(group, is_elastic)?, &worker)?;
    }
    Ok(plan)
}

/// KubeRay adds this init container, which can be larger than the worker.
fn with_wait_for_head(mut worker: Value) -> Value {
    if let Some(spec) = worker.get_mut("spec").and_then(Value::as_object_mut)
        && let Value::Array(all) = spec.entry("initContainers").or_insert(json!([]))
    {
        all.push(json!({"resources": {"requests": {"cpu": "200m", "memory": "256Mi"}}}));
    }
    worker
}

fn workers(group: &Value, at_least: bool) -> Result<u32, SizingError> {
    let (least, most) = (count(group, "minReplicas", 0)?, count(group, "maxReplicas", u32::MAX)?);
    let replicas = match () {
        _ if group["suspend"] == true => 0,
        _ if at_least => least,
        _ => count(group, "replicas", 0)?.min(most).max(least),
    };
    Ok(replicas.saturating_mul(count(group, "numOfHosts", 1)?))
}

fn cluster_wants(spec: &Value) -> Result<Wanted, SizingError> {
    let mut groups = list(spec, "workerGroupSpecs")?.iter();
    let pods =
        groups.try_fold(1_u32, |sum, it| workers(it, false).map(|it| sum.saturating_add(it)))?;
    Ok(Wanted::always(if spec["suspend"] == true { 0 } else { pods }))
}

/// The job is submitted only once every replica is ready, so none can be done without.
fn job_gang(job: &Value, pod: &Metadata) -> Result<Option<Plan>, SizingError> {
    let spec = &job["spec"];
    if spec["rayClusterSpec"].is_null() || !spec["clusterSelector"].is_null() {
        return Ok(None);
    }
    // The cluster runs by the time that the submitter comes, so that never asks for it again.
    let mut plan = match pod.labels.get(GROUP) {
        Some(_) => cluster_gang(&spec["rayClusterSpec"], pod, false)?,
        None => Plan::for_member_of(SUBMITTER),
    };
    if spec["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode") {
        let requests = json!({"cpu": "500m", "memory": "200Mi"});
        let usual = json!({"spec": {"containers": [{"resources": {"requests": requests}}]}});
        plan.add(SUBMITTER, 1, spec.get("submitterPodTemplate").unwrap_or(&usual))?;
    }
    Ok(Some(plan))
}

fn job_wants(job: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    let status = |field| job["status"][field].as_str().unwrap_or_default();
    Ok(match (status("jobDeploymentStatus"), status("jobStatus")) {
        ("Complete", "SUCCEEDED") => Wanted::ended(Outcome::Succeeded),
        ("Failed" | "ValidationFailed", _) => Wanted::ended(Outcome::Failed),
        ("Complete", _) => Wanted::default(),
        _ if job["spec"]["suspend"] == true => Wanted::default(),
        _ => cluster_wants(&job["spec"]["rayClusterSpec"])?,
    })
}
