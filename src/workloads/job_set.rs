//! A JobSet's gang is the pods of its replicated jobs. Those that wait for others to be `Ready` are
//! in it. Those that wait for others to be `Complete` are a later gang.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::SizingError;
use super::kind::{Kind, Operator, count, label, list, stopped, text};
use super::plan::Plan;
use crate::model::wire::Metadata;
use crate::model::{MAX_TASK_GROUPS, Wanted, Workload};

pub(super) const JOB_SET: Kind = Kind {
    makes: &["Job"],
    operator: Some(Operator::with_controls(&["suspend", "ttlSecondsAfterFinished"])),
    gang: Some(gang),
    wanted: Some(wanted),
    suspend: &["spec", "suspend"],
    labels: Some("jobset.sigs.k8s.io/"),
    ..Kind::new("jobset.x-k8s.io", "JobSet", "jobsets")
};

fn gang(set: &Value, pod: &Metadata) -> Result<Option<Plan>, SizingError> {
    let own = label(pod, "jobset.sigs.k8s.io/replicatedjob-name")?;
    let jobs = list(&set["spec"], "replicatedJobs")?;
    let stages = stages(jobs)?;
    let stage = stages.get(own).ok_or(SizingError::Field("replicatedJobs"))?;
    let mut plan = Plan::for_member_of(own);
    plan.name = Vec::from_iter(stage.iter().copied()).join(".").into();
    let statuses = list(&set["status"], "replicatedJobsStatus")?;
    for job in jobs {
        let name = text(job, "name")?;
        if stages[name] == *stage {
            let status = statuses.iter().find(|it| it["name"] == name).unwrap_or(&Value::Null);
            let left = count(job, "replicas", 1)?.saturating_sub(count(status, "succeeded", 0)?);
            let pods = left.saturating_mul(pods_of_one(job)?.now(0));
            plan.add(name, pods, &job["template"]["spec"]["template"])?;
        }
    }
    Ok(Some(plan))
}

/// For each replicated job, those that must be complete before it is made.
fn stages(jobs: &[Value]) -> Result<HashMap<&str, BTreeSet<&str>>, SizingError> {
    if jobs.len() > MAX_TASK_GROUPS {
        return Err(SizingError::TooManyGroups);
    }
    let mut stages = HashMap::<_, BTreeSet<_>>::new();
    for job in jobs {
        let mut stage = BTreeSet::new();
        // A job may depend only on earlier ones.
        for dependency in list(job, "dependsOn")? {
            let name = text(dependency, "name")?;
            stage.extend(stages.get(name).into_iter().flatten());
            stage.extend((dependency["status"] == "Complete").then_some(name));
        }
        stages.insert(text(job, "name")?, stage);
    }
    Ok(stages)
}

fn pods_of_one(job: &Value) -> Result<Wanted, SizingError> {
    let spec = &job["template"]["spec"];
    let at_once = count(spec, "parallelism", 1)?;
    Ok(Wanted {
        at_once,
        completions: Some(count(spec, "completions", at_once)?),
        ..Wanted::default()
    })
}

fn wanted(set: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    if let Some(nothing) = stopped(set, "Completed", set["spec"]["suspend"] == true) {
        return Ok(nothing);
    }
    let (mut at_once, mut completions) = (0_u32, 0_u32);
    for job in list(&set["spec"], "replicatedJobs")? {
        let (one, replicas) = (pods_of_one(job)?, count(job, "replicas", 1)?);
        at_once = at_once.saturating_add(replicas.saturating_mul(one.now(0)));
        completions =
            completions.saturating_add(replicas.saturating_mul(one.completions.unwrap_or(0)));
    }
    // After a restart, pods that have succeeded run again.
    let has_restarted = count(&set["status"], "restarts", 0)? > 0;
    Ok(Wanted {
        at_once,
        completions: Some(completions).filter(|_| !has_restarted),
        ..Wanted::default()
    })
}
