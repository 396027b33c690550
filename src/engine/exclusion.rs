//! Exclusions as they are stored on nodes. Later releases must go on reading these annotations:
//! add fields, never change one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{AppKey, Node, Text, Time, Uid};

/// The annotation in which the scheduler keeps what it has decided.
pub const EXCLUSIONS: &str = "muster.dev/exclusions";
/// The annotation that `muster nodes exclude` writes. It is apart so that neither writer can
/// overwrite the other.
pub const MANUAL_EXCLUSION: &str = "muster.dev/manual-exclusion";
/// The annotation that asks the scheduler to forget all that it has against a node.
pub const READMIT: &str = "muster.dev/readmit";
/// The optional taint. Its prefix keeps Cluster Autoscaler from copying it to new nodes.
pub const TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/muster-excluded";

const MOST_EVIDENCE: usize = 8;

/// Whose pods are kept off the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "scope", rename_all = "camelCase")]
pub enum Scope {
    Everyone,
    Namespace { namespace: Text },
    Application { namespace: Text, application: Text },
}

impl Scope {
    /// The values of [`Self::kind`].
    pub const KINDS: [&str; 3] = ["application", "namespace", "everyone"];

    pub fn kind(&self) -> &'static str {
        Self::KINDS[self.breadth()]
    }

    /// For a node's events, which the tenants of `default` can read.
    pub(crate) fn unnamed(&self) -> &'static str {
        ["an application", "a namespace", "everyone"][self.breadth()]
    }

    pub(crate) fn of(app: &AppKey) -> Self {
        Self::Application { namespace: app.namespace.clone(), application: app.id.clone() }
    }

    pub(crate) fn breadth(&self) -> usize {
        match self {
            Self::Application { .. } => 0,
            Self::Namespace { .. } => 1,
            Self::Everyone => 2,
        }
    }

    pub(crate) fn is_application(&self) -> bool {
        matches!(self, Self::Application { .. })
    }

    /// Whether all the pods of a namespace fall under it.
    pub(crate) fn covers(&self, name: &Text) -> bool {
        match self {
            Self::Everyone => true,
            Self::Namespace { namespace } => namespace == name,
            Self::Application { .. } => false,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everyone => f.write_str("everyone"),
            Self::Namespace { namespace } => write!(f, "namespace {namespace}"),
            Self::Application { namespace, application } => {
                write!(f, "application {namespace}/{application}")
            }
        }
    }
}

/// A pod that failed on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// `namespace/name`.
    pub pod: Text,
    pub cause: Text,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exclusion {
    #[serde(flatten)]
    pub scope: Scope,
    pub since: Time,
    pub until: Time,
    #[serde(default)]
    pub reason: Text,
    /// How many trials in a row the node has failed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed_trials: u8,
    /// An estimate of the share of pods that fail there, which ranks nodes under the cap.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failure_percent: u8,
    /// The latest failures, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

impl Exclusion {
    pub fn new(
        scope: Scope,
        since: Time,
        until: Time,
        reason: Text,
        mut evidence: Vec<Evidence>,
    ) -> Self {
        evidence.sort_by(|a, b| (a.at, &a.pod).cmp(&(b.at, &b.pod)));
        evidence.dedup();
        evidence.drain(..evidence.len().saturating_sub(MOST_EVIDENCE));
        Self { scope, since, until, reason, failed_trials: 0, failure_percent: 0, evidence }
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "excluded for {} until {}: {}", self.scope, self.until, self.reason)?;
        match self.evidence.last() {
            Some(Evidence { pod, cause, .. }) => write!(f, " (the latest is {pod}: {cause})"),
            None => Ok(()),
        }
    }
}

/// The JSON of [`EXCLUSIONS`] and of [`MANUAL_EXCLUSION`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    /// Annotations can be copied to a new node, which must start clean.
    pub node_uid: Uid,
    pub exclusions: Vec<Exclusion>,
}

impl Stored {
    pub fn to_annotation(&self) -> Text {
        serde_json::to_string(self).expect("exclusions are plain data").into()
    }

    pub(crate) fn read(node: &Node, key: &str) -> serde_json::Result<Vec<Exclusion>> {
        let Some(json) = node.annotations.get(key) else { return Ok(Vec::new()) };
        let stored: Self = serde_json::from_str(json)?;
        Ok(if stored.node_uid == node.uid { stored.exclusions } else { Vec::new() })
    }
}

/// An exclusion as the REST API, the dashboard and `explain` show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExclusionView {
    pub node: Text,
    #[serde(flatten)]
    pub exclusion: Exclusion,
    /// Made by `muster nodes exclude`.
    pub manual: bool,
    /// It has run out, and the node takes a few pods at a time.
    pub on_trial: bool,
}

/// Totals since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    /// Pods that did well.
    pub successes: u64,
    /// Pods whose failure counted.
    pub failures: u64,
    /// Those of `failures` for which a like pod has vouched.
    pub vouched_failures: u64,
    /// Pods that failed for a reason that never counts.
    pub excused: u64,
    /// Automatic exclusions, in the order of [`Scope::KINDS`].
    pub exclusions: [u64; Scope::KINDS.len()],
    pub failed_trials: u64,
    pub readmissions: u64,
    /// Times that only the cap kept a node from being excluded.
    pub over_cap: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable_and_unknown_fields_are_skipped() {
        let json = concat!(
            r#"{"nodeUid":"u","exclusions":[{"scope":"namespace","namespace":"etl","#,
            r#""since":"2027-01-01T00:00:00Z","until":"2027-01-01T02:00:00Z","reason":"r","#,
            r#""failedTrials":1,"failurePercent":83,"#,
            r#""evidence":[{"pod":"etl/a","cause":"exit code 1","at":"2027-01-01T00:00:00Z"}]}]}"#,
        );
        let stored: Stored = serde_json::from_str(json).unwrap();
        assert_eq!(stored.exclusions[0].scope, Scope::Namespace { namespace: "etl".into() });
        assert_eq!(stored.to_annotation(), json);
        let later = json.replace('{', r#"{"later":1,"#);
        assert_eq!(serde_json::from_str::<Stored>(&later).unwrap(), stored);
    }
}
