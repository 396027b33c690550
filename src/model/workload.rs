//! The object that an application's author created, and what it says about pods to come.

use serde::{Deserialize, Serialize};

use super::wire::Metadata;
use super::{Outcome, Owner, Text, keys};

/// The JSON in the `muster.dev/workload` annotation. The webhook writes it where a pod's controller
/// does not tell the whole story. Add fields, and never change one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    #[serde(flatten)]
    pub object: Owner,
    /// The object below it that has the pod templates, if it has none itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sized_by: Option<Owner>,
    /// Which of its gangs the pod is in, if the gang was read from it. Empty for its only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<Text>,
}

impl Workload {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        serde_json::from_str(metadata.annotations.get(keys::WORKLOAD)?).ok()
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).expect("a workload is plain data")
    }
}

impl From<Owner> for Workload {
    fn from(object: Owner) -> Self {
        Self { object: Owner { controller: false, ..object }, sized_by: None, gang: None }
    }
}

/// The pods that a workload still wants. The default is none: it has ended, or is suspended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub at_once: u32,
    /// How many pods have to succeed in all. `None` if any that ends is replaced.
    pub completions: Option<u32>,
    /// How many of those its status has counted.
    pub succeeded: u32,
    /// How it ended, by its status. It is `Deleted` if its object is gone, or going.
    pub outcome: Option<Outcome>,
}

impl Wanted {
    /// For a workload that replaces every pod that ends.
    pub fn always(at_once: u32) -> Self {
        Self { at_once, ..Self::default() }
    }

    /// For a workload whose pods each run to their end once.
    pub fn once(pods: u32) -> Self {
        Self { at_once: pods, completions: Some(pods), ..Self::default() }
    }

    pub fn ended(outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..Self::default() }
    }

    /// A status lags behind the pods, of which `seen` are known to have succeeded.
    pub fn now(self, seen: u32) -> u32 {
        let left = self.completions.map(|all| all.saturating_sub(self.succeeded.max(seen)));
        self.at_once.min(left.unwrap_or(u32::MAX))
    }
}

/// The PodGroup that a pod names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodGroup {
    Coscheduling(Text),
    Volcano(Text),
}

impl PodGroup {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let stated = |name: Option<&Text>| name.filter(|name| !name.is_empty()).cloned();
        let volcano = || stated(metadata.annotations.get(keys::VOLCANO_POD_GROUP));
        let coscheduling = stated(metadata.labels.get(keys::POD_GROUP));
        coscheduling.map(Self::Coscheduling).or_else(|| volcano().map(Self::Volcano))
    }

    pub fn name(&self) -> &Text {
        let (Self::Coscheduling(name) | Self::Volcano(name)) = self;
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable_and_unknown_fields_are_skipped() {
        let stored = r#"{"apiVersion":"ray.io/v1","kind":"RayJob","name":"a","uid":"u","gang":""}"#;
        let workload: Workload = serde_json::from_str(stored).unwrap();
        assert_eq!(workload.to_annotation(), stored);
        let later = serde_json::from_str::<Workload>(&stored.replace('}', r#","later":1}"#));
        assert_eq!(later.unwrap(), workload);
    }
}
