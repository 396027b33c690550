//! Kubeflow's PyTorchJob and its siblings, and MPIJob. The gang is the replicas of every type.

use serde_json::{Map, Value};

use super::SizingError;
use super::kind::{Kind, Operator, count, label, stopped};
use super::plan::Plan;
use crate::model::wire::Metadata;
use crate::model::{Wanted, Workload};

pub(super) const fn kind(name: &'static str, resource: &'static str) -> Kind {
    Kind {
        // An MPIJob's launcher is a Job.
        makes: &["Job"],
        operator: Some(Operator::with_controls(&["runPolicy"])),
        gang: Some(gang),
        wanted: Some(wanted),
        suspend: &["spec", "runPolicy", "suspend"],
        labels: Some("training.kubeflow.org/"),
        ..Kind::new("kubeflow.org", name, resource)
    }
}

/// Each kind has its own name for them, such as `pytorchReplicaSpecs`.
fn replica_specs(job: &Value) -> Result<&Map<String, Value>, SizingError> {
    let mut fields = job["spec"].as_object().into_iter().flatten();
    let specs = fields.find(|(name, _)| name.ends_with("ReplicaSpecs"));
    specs.and_then(|(_, specs)| specs.as_object()).ok_or(SizingError::Field("replicaSpecs"))
}

fn gang(job: &Value, pod: &Metadata) -> Result<Option<Plan>, SizingError> {
    let own = label(pod, "training.kubeflow.org/replica-type")
        .or_else(|error| label(pod, "training.kubeflow.org/job-role").or(Err(error)))?;
    let (spec, mut plan) = (&job["spec"], Plan::for_member_of(&own.to_lowercase()));
    let specs = replica_specs(job)?;
    let mut spare = total(specs)?;
    spare -= count(&spec["runPolicy"]["schedulingPolicy"], "minAvailable", spare)?.min(spare);
    for (name, replicas) in specs {
        let mut pods = count(replicas, "replicas", 1)?;
        // Only workers can be done without.
        if name == "Worker" {
            pods =
                count(&spec["elasticPolicy"], "minReplicas", pods)?.min(pods.saturating_sub(spare));
        }
        plan.add(&name.to_lowercase(), pods, &replicas["template"])?;
    }
    Ok(Some(plan))
}

fn total(specs: &Map<String, Value>) -> Result<u32, SizingError> {
    specs.values().try_fold(0_u32, |sum, it| Ok(sum.saturating_add(count(it, "replicas", 1)?)))
}

fn wanted(job: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    if let Some(nothing) = stopped(job, "Succeeded", job["spec"]["runPolicy"]["suspend"] == true) {
        return Ok(nothing);
    }
    total(replica_specs(job)?).map(Wanted::once)
}
