//! An Argo workflow is one application, and no gang: its steps come one after another.

use serde_json::Value;

use super::SizingError;
use super::kind::{Kind, Operator};
use crate::model::{Outcome, Wanted, Workload};

const OPERATOR: Operator =
    Operator { has_status: false, ..Operator::with_controls(&["suspend", "shutdown"]) };

pub(super) const WORKFLOW: Kind = Kind {
    operator: Some(OPERATOR),
    wanted: Some(wanted),
    suspend: &["spec", "suspend"],
    labels: Some("workflows.argoproj.io/"),
    ..Kind::new("argoproj.io", "Workflow", "workflows")
};

pub(super) const CRON_WORKFLOW: Kind =
    Kind { operator: Some(OPERATOR), ..Kind::new("argoproj.io", "CronWorkflow", "cronworkflows") };

fn wanted(workflow: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    Ok(match workflow["status"]["phase"].as_str() {
        Some("Succeeded") => Wanted::ended(Outcome::Succeeded),
        Some("Failed" | "Error") => Wanted::ended(Outcome::Failed),
        _ => Wanted::always((workflow["spec"]["suspend"] != true).into()),
    })
}
