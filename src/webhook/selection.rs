//! Which pods are Muster's. The chart's `_cel.tpl` says the same to the API server.

use super::context::Context;
use super::review::Objection;
use crate::model::wire::{self, Metadata};
use crate::model::{Labels, keys};

pub const YUNIKORN_PREFIX: &str = "yunikorn.apache.org/";
const YUNIKORN: &str = "yunikorn";
const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// The schedulers that Muster may take a pod from. GKE puts its own in place of the default.
const MOVABLE: [&str; 4] =
    ["", DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler", YUNIKORN];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    Selected,
    /// It does not ask for Muster, but may follow a Spark driver there.
    Undecided,
    LeftAlone,
}

/// Whether a pod or a template is for Muster, in a namespace where it has a choice.
pub fn select(context: &Context, pod: &wire::Pod, namespace_selected: bool) -> Selection {
    let wire::Object { metadata, spec, .. } = pod;
    if !spec.node_name.is_empty() || metadata.labels.get(keys::PLACEHOLDER).is_some() {
        return Selection::LeftAlone;
    }
    // No opt-out here: the scheduler will take it, so its submitter must be on record.
    if context.scheduler_names.contains(&spec.scheduler_name) {
        return Selection::Selected;
    }
    let movable = MOVABLE.contains(&spec.scheduler_name.as_str())
        && !says(metadata, "false")
        && !metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet");
    let has_yunikorn_key =
        |map: &Labels| map.iter().any(|(key, _)| key.starts_with(YUNIKORN_PREFIX));
    let speaks_yunikorn = spec.scheduler_name == YUNIKORN
        || has_yunikorn_key(&metadata.annotations)
        || has_yunikorn_key(&metadata.labels);
    let asks =
        [keys::SCHEDULE, keys::GANG].iter().any(|key| metadata.annotations.get(key).is_some());
    if !movable {
        Selection::LeftAlone
    } else if asks || namespace_selected || (speaks_yunikorn && !context.yunikorn_installed()) {
        Selection::Selected
    } else {
        Selection::Undecided
    }
}

/// A warning for a pod or a template that opts out in a namespace where none can.
pub fn overruled(context: &Context, pod: &wire::Pod) -> Option<String> {
    let name = &pod.spec.scheduler_name;
    let ignored = if !MOVABLE.contains(&name.as_str()) && !context.scheduler_names.contains(name) {
        format!("schedulerName {name:?}")
    } else if says(&pod.metadata, "false") {
        format!("annotation {}", keys::SCHEDULE)
    } else {
        return None;
    };
    Some(format!("{ignored} is ignored: Muster schedules every pod in this namespace"))
}

/// For a pod that Muster leaves alone, such as a DaemonSet's. If it names YuniKorn, which is gone,
/// it would wait for ever, so it goes to the default scheduler. Returns the warning.
pub fn rescue_from_yunikorn(context: &Context, pod: &mut wire::Pod) -> Option<String> {
    let is_orphaned = names_yunikorn(context, pod)
        && pod.spec.node_name.is_empty()
        && !context.yunikorn_installed();
    is_orphaned.then(|| {
        pod.spec.scheduler_name = DEFAULT_SCHEDULER.into();
        format!("YuniKorn is not installed, so this pod goes to {DEFAULT_SCHEDULER}")
    })
}

/// Whether this is a placeholder that YuniKorn's webhook has taken for one of its own pods.
pub fn is_stray_placeholder(context: &Context, pod: &wire::Pod) -> bool {
    pod.metadata.labels.has(keys::PLACEHOLDER, "true") && names_yunikorn(context, pod)
}

/// Muster may answer to that name itself.
fn names_yunikorn(context: &Context, pod: &wire::Pod) -> bool {
    pod.spec.scheduler_name == YUNIKORN
        && !context.scheduler_names.contains(&pod.spec.scheduler_name)
}

/// Refuses a `muster.dev/schedule` that could be meant either way.
pub fn check(metadata: &Metadata) -> Result<(), Objection> {
    let stated = metadata.annotations.get(keys::SCHEDULE).is_some();
    if stated && !says(metadata, "true") && !says(metadata, "false") {
        let key = keys::SCHEDULE;
        return Err(Objection::Invalid(format!("annotation {key}: write \"true\" or \"false\"")));
    }
    Ok(())
}

fn says(metadata: &Metadata, word: &str) -> bool {
    let stated = metadata.annotations.get(keys::SCHEDULE);
    stated.is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}
