//! Kubeflow Trainer makes a JobSet of each TrainJob, and that has the gang.

use serde_json::Value;

use super::SizingError;
use super::kind::{Kind, Operator, count, stopped};
use crate::model::{Wanted, Workload};

pub(super) const TRAIN_JOB: Kind = Kind {
    makes: &["JobSet"],
    operator: Some(Operator::with_controls(&["suspend"])),
    wanted: Some(wanted),
    suspend: &["spec", "suspend"],
    ..Kind::new("trainer.kubeflow.org", "TrainJob", "trainjobs")
};

fn wanted(job: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    if let Some(nothing) = stopped(job, "Complete", job["spec"]["suspend"] == true) {
        return Ok(nothing);
    }
    count(&job["spec"]["trainer"], "numNodes", 1).map(Wanted::always)
}
