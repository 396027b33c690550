//! What became of each application, and how two runs differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::Scenario;
use super::stage::{Deeds, Stage};
use crate::engine::views::{AppRow, AppState, Explanation, Target, counted, span};
use crate::model::{AppKey, Text};

/// A full explanation costs a pass over all applications.
const MOST_EXPLAINED: usize = 5;
const NAMED_NODES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    Starts,
    /// It runs, and more of its pods get nodes.
    Grows,
    /// Some or all of its pods are.
    Preempted,
    /// Its gang times out.
    Fails,
    Unschedulable,
    Queued,
    Rejected,
    /// It runs, and some of its pods go on waiting.
    Short,
    /// It runs, and nothing changes.
    Runs,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prediction {
    pub namespace: Text,
    pub id: Text,
    pub queue: Option<Text>,
    #[serde(rename = "outcome")]
    pub fate: Fate,
    pub why: String,
    /// It came from a manifest, and not from the dump.
    pub submitted: bool,
    pub placed_pods: usize,
    pub waiting_pods: usize,
    pub preempted_pods: usize,
    /// For the first few that were submitted and still wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub nodes: usize,
    /// By fate, and then oldest first.
    pub applications: Vec<Prediction>,
    /// What the files lack for a sound answer.
    pub warnings: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference<'a> {
    pub before: &'a Prediction,
    pub after: &'a Prediction,
}

impl Forecast {
    /// The applications that fare otherwise in `other`, a run of the same scenario.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<Difference<'a>> {
        let before: BTreeMap<_, _> =
            self.applications.iter().map(|it| ((&it.namespace, &it.id), it)).collect();
        let gist = |it: &'a Prediction| (it.fate, &it.queue, it.placed_pods, it.preempted_pods);
        let pairs = other.applications.iter().filter_map(|after| {
            Some(Difference { before: before.get(&(&after.namespace, &after.id))?, after })
        });
        pairs.filter(|pair| gist(pair.before) != gist(pair.after)).collect()
    }
}

pub(super) fn forecast(
    scenario: &Scenario,
    mut stage: Stage,
    before: BTreeMap<AppKey, AppRow>,
) -> Forecast {
    let (after, mut explained) = (stage.applications(), 0);
    let mut before: Vec<_> = before.into_iter().collect();
    before.sort_by_key(|(_, row)| row.submitted);
    let mut applications = Vec::new();
    for (key, was) in before {
        let (deeds, now) = (stage.deeds.remove(&key).unwrap_or_default(), after.get(&key));
        let (fate, why) = fate_of(&was, now, &deeds);
        let submitted = scenario.submitted.contains(&key);
        let waits = now.is_some_and(|row| row.state.is_waiting());
        let explains = submitted && waits && explained < MOST_EXPLAINED;
        explained += usize::from(explains);
        let target = Target::Application(key.id.clone());
        let explanation =
            explains.then(|| stage.engine.explain(stage.now, &key.namespace, &target));
        applications.push(Prediction {
            queue: now.unwrap_or(&was).queue.clone(),
            namespace: key.namespace,
            id: key.id,
            fate,
            why,
            submitted,
            placed_pods: now.map_or(0, |row| row.placed_pods),
            waiting_pods: now.map_or(0, |row| row.waiting_pods),
            preempted_pods: deeds.preempted,
            explanation: explanation.and_then(Result::ok),
        });
    }
    applications.sort_by_key(|prediction| prediction.fate);
    Forecast {
        nodes: stage.engine.overview(stage.now).nodes,
        applications,
        warnings: stage.warnings,
    }
}

fn fate_of(was: &AppRow, now: Option<&AppRow>, deeds: &Deeds) -> (Fate, String) {
    let cause = deeds.cause.as_deref().unwrap_or_default();
    if deeds.preempted > 0 {
        let all = counted(deeds.preempted + now.map_or(0, |row| row.placed_pods), "pod");
        return (Fate::Preempted, format!("{} of {all} {cause}", deeds.preempted));
    }
    let Some(now) = now.filter(|_| deeds.failed == 0) else { return (Fate::Fails, cause.into()) };
    let message = now.message.as_deref().unwrap_or("it has not been tried yet");
    let rest = match now.waiting_pods {
        0 => String::new(),
        pods => format!("; {} not: {message}", counted(pods, "more pod")),
    };
    let placed = now.placed_pods.saturating_sub(was.placed_pods);
    match now.state {
        AppState::Unschedulable => (Fate::Unschedulable, message.into()),
        AppState::Queued => (Fate::Queued, message.into()),
        AppState::Rejected => (Fate::Rejected, message.into()),
        _ if placed > 0 => {
            let fate = if was.placed_pods == 0 { Fate::Starts } else { Fate::Grows };
            (fate, placement(placed, now, deeds) + &rest)
        }
        _ if now.waiting_pods > 0 => {
            (Fate::Short, format!("{} on nodes{rest}", counted(now.placed_pods, "pod")))
        }
        _ => (Fate::Runs, String::new()),
    }
}

fn placement(pods: usize, now: &AppRow, deeds: &Deeds) -> String {
    let nodes = match deeds.nodes.len() {
        1..=NAMED_NODES => deeds.nodes.iter().map(Text::as_str).collect::<Vec<_>>().join(", "),
        0 => "nodes, once its claims are ready".into(),
        count => counted(count, "node"),
    };
    let mut text = format!("room for {} on {nodes}", counted(pods, "pod"));
    if let Some(reserved) = now.gang.map(|gang| gang.reserved).filter(|reserved| *reserved > 0) {
        text += &format!(", and for {} to come", counted(reserved, "member"));
    }
    if let Some(wait) = deeds.first_bound_after.filter(|wait| wait.as_secs() > 0) {
        text += &format!(", after {}", span(wait));
    }
    text
}
