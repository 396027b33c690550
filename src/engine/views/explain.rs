//! `muster explain`: finding what was asked about, and saying how it stands.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::amounts::listed;
use super::{AppState, counted, span};
use crate::engine::health::ExclusionView;
use crate::engine::ids::{AppId, PodId};
use crate::engine::pods::{Doom, PodEntry, Stage};
use crate::engine::{Engine, Wait};
use crate::model::{AppKey, Pod, Text, Time, keys};

const OTHER_NAMESPACES: usize = 3;

/// What to explain: `NAME`, `pod/NAME`, `app/ID`, or a controller such as `job/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A pod; failing that an application, or a controller of any kind.
    Any(Text),
    Pod(Text),
    Application(Text),
    Controller {
        kind: Text,
        name: Text,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: Text,
    pub pod: Option<Text>,
    pub application: Option<Text>,
    pub queue: Option<Text>,
    pub state: Text,
    /// The answer, in a sentence.
    pub summary: String,
    pub facts: Vec<Fact>,
    /// What would let it start.
    pub remedies: Vec<String>,
    /// The cause as data.
    #[serde(skip_deserializing)]
    pub wait: Option<Wait>,
    pub place: Option<Place>,
    /// The first of the exclusions that bind it.
    pub exclusions: Vec<ExclusionView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub topic: Text,
    pub lines: Vec<String>,
}

/// Among the applications that wait in one queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// From 1.
    pub position: usize,
    pub of: usize,
    /// The first few, as `namespace/id`.
    pub ahead: Vec<String>,
}

impl Explanation {
    pub(super) fn note(&mut self, topic: &'static str, line: impl Into<String>) {
        match self.facts.iter_mut().find(|fact| fact.topic == topic) {
            Some(fact) => fact.lines.push(line.into()),
            None => self.facts.push(Fact { topic: topic.into(), lines: vec![line.into()] }),
        }
    }

    pub(super) fn advise(&mut self, remedy: impl Into<String>) {
        self.remedies.push(remedy.into());
    }
}

impl FromStr for Target {
    type Err = Unknown;

    fn from_str(text: &str) -> Result<Self, Unknown> {
        let (kind, name) = text.trim().split_once('/').unwrap_or(("", text.trim()));
        if name.is_empty() {
            return Err(Unknown("name a pod, or app/ID, or job/NAME".into()));
        }
        // kubectl prints job.batch/NAME, and takes plurals.
        let kind = kind.split('.').next().unwrap_or_default().to_ascii_lowercase();
        Ok(match kind.strip_suffix('s').unwrap_or(&kind) {
            "" => Self::Any(name.into()),
            "pod" | "po" => Self::Pod(name.into()),
            "app" | "application" => Self::Application(name.into()),
            "st" => Self::Controller { kind: "statefulset".into(), name: name.into() },
            kind => Self::Controller { kind: kind.into(), name: name.into() },
        })
    }
}

impl Target {
    fn names_pod(&self, pod: &Pod) -> bool {
        matches!(self, Self::Any(name) | Self::Pod(name) if *name == pod.name)
    }

    fn names_application_of(&self, pod: &Pod) -> bool {
        let Some(membership) = &pod.membership else { return false };
        let owner = membership.controller.as_ref();
        match self {
            Self::Pod(_) => false,
            Self::Application(id) => *id == membership.app_id,
            Self::Any(name) => {
                *name == membership.app_id || owner.is_some_and(|it| it.name == *name)
            }
            Self::Controller { kind, name } => {
                owner.is_some_and(|it| it.name == *name && it.kind.eq_ignore_ascii_case(kind))
            }
        }
    }

    fn unknown(&self, namespace: &str, mut elsewhere: Vec<&Text>) -> Unknown {
        let what = match self {
            Self::Any(name) => format!("no pod or application called {name:?}"),
            Self::Pod(name) => format!("no pod called {name:?}"),
            Self::Application(id) => format!("no application called {id:?}"),
            Self::Controller { kind, name } => format!("no pod of {kind} {name:?} for Muster"),
        };
        elsewhere.sort_unstable();
        elsewhere.dedup();
        let first = elsewhere.iter().take(OTHER_NAMESPACES).map(|it| it.to_string());
        let hint = match elsewhere.len() {
            0 => String::new(),
            count => format!("; there is one in {}", listed(first, count)),
        };
        Unknown(format!("namespace {namespace:?} has {what}{hint}"))
    }
}

impl Engine {
    /// Causes are worked out afresh by the code that decides, which is why this needs `&mut`.
    pub fn explain(
        &mut self,
        now: Time,
        namespace: &str,
        target: &Target,
    ) -> Result<Explanation, Unknown> {
        self.effects.now = self.effects.now.max(now);
        if let Target::Application(id) = target
            && let Some(app) =
                self.apps.by_key.get(&AppKey { namespace: namespace.into(), id: id.clone() })
        {
            return Ok(self.explain_application(*app));
        }
        let mut elsewhere = Vec::new();
        let mut best = None;
        for (id, PodEntry { pod, app, .. }) in self.pods.table.iter() {
            let by_name = target.names_pod(pod);
            if !by_name && !target.names_application_of(pod) {
                continue;
            }
            if pod.namespace() == namespace {
                best = best.max(Some((by_name, app.is_some(), pod.created, id, *app)));
            } else {
                elsewhere.push(pod.namespace());
            }
        }
        match best.ok_or_else(|| target.unknown(namespace, elsewhere))? {
            (false, .., Some(app)) => Ok(self.explain_application(app)),
            (.., pod, _) => Ok(self.explain_pod(pod)),
        }
    }

    fn explain_application(&mut self, id: AppId) -> Explanation {
        let row = self.app_row(id);
        let subject = format!("Application {}/{}", row.namespace, row.id);
        let state = row.state.to_string().into();
        let mut out = Explanation { namespace: row.namespace, state, ..Explanation::default() };
        self.describe_application(id, &mut out);
        let placed = counted(row.placed_pods, "pod");
        match (self.first_ask(&self.apps[id]), row.state) {
            (Some(ask), state) if state.is_waiting() => self.explain_ask(ask, &subject, &mut out),
            (Some(ask), _) => {
                self.explain_ask(
                    ask,
                    &format!("{subject} has {placed} on nodes. The next"),
                    &mut out,
                );
            }
            (None, AppState::Running) => {
                out.summary = format!("{subject} is running, with {placed} on nodes.");
            }
            (None, AppState::Ending) => {
                out.summary =
                    format!("{subject} has no live pod. Its slots are about to be released.");
            }
            (None, AppState::Starting) => out.waits(&subject, Wait::Seated),
            (None, _) => out.waits(&subject, Wait::Inferring),
        }
        if row.state.is_waiting() {
            out.state = out.wait.as_ref().map_or(out.state, |it| it.reason().as_str().into());
        }
        out
    }

    fn explain_pod(&mut self, id: PodId) -> Explanation {
        let entry = &self.pods[id];
        let subject = format!("Pod {}", entry.pod.reference());
        let mut out = Explanation {
            namespace: entry.pod.namespace().clone(),
            pod: Some(entry.pod.name.clone()),
            state: self.pod_state(id).into(),
            ..Explanation::default()
        };
        let app = match entry.stage {
            Stage::Placeholder(slot) => Some(self.slots[slot].app),
            _ => entry.app,
        };
        app.into_iter().for_each(|app| self.describe_application(app, &mut out));
        let app = app.map(|app| &self.apps[app]);
        let ask = match entry.stage {
            Stage::Asking(ask) => Some(ask),
            Stage::WithGang => app.and_then(|app| self.gang_ask(app)),
            Stage::Placeholder(_) if entry.pod.node.is_none() => {
                app.and_then(|it| self.first_ask(it))
            }
            _ => None,
        };
        let group = app.and_then(|app| app.group(entry.group));
        let is_extra = group.is_some_and(|group| {
            group.waiting.iter().skip(group.min as usize).any(|(_, pod)| *pod == id)
        });
        match (entry.stage, ask) {
            (Stage::Placeholder(_), Some(ask)) => {
                let subject = format!("{subject} only shows autoscalers a missing member. That");
                self.explain_ask(ask, &subject, &mut out);
            }
            (Stage::WithGang, Some(ask)) if is_extra => {
                self.explain_ask(
                    ask,
                    &format!("{subject} is beyond minMember, and its gang"),
                    &mut out,
                );
                out.wait = Some(Wait::BehindGang);
            }
            (_, Some(ask)) => {
                self.explain_ask(ask, &subject, &mut out);
                out.state = out.wait.as_ref().map_or(out.state, |it| it.reason().as_str().into());
            }
            (Stage::WithGang, None) => out.waits(&subject, Wait::Inferring),
            (Stage::Seated { .. }, None) => out.waits(&subject, Wait::Seated),
            _ => out.summary = format!("{subject} {}.", out_of_line(entry, &mut out)),
        }
        out
    }

    fn describe_application(&self, id: AppId, out: &mut Explanation) {
        let app = &self.apps[id];
        out.application = Some(app.key.id.clone());
        out.queue = self.queue_path(app).cloned();
        let age = span(self.now().since(app.turn.0));
        out.note(
            "Application",
            format!("{}, submitted {age} ago by {}", app.key.id, app.user.name),
        );
        if let (Some(path), Ok(placed)) = (self.queue_path(app), &app.placed) {
            out.note("Queue", format!("{path}, by {}", placed.rule));
        }
        let Some(gang) = &app.gang else { return };
        for group in gang.groups.iter().filter(|group| group.min > 0) {
            let progress = match gang.is_admitted() {
                true => format!("{} on nodes, {} reserved", group.seated, group.unused.len()),
                false => format!("{} created so far", group.waiting.len()),
            };
            let (min, name, requests) = (group.min, &group.name, &group.template.shape.requests);
            out.note("Gang", format!("{min} x {name} ({requests}): {progress}"));
        }
        if let Some((at, outcome)) = self.timeout_ahead(app) {
            out.note(
                "Gang",
                format!("times out in {}; then {outcome}", span(at.since(self.now()))),
            );
        }
    }
}

/// What there is to say of a pod that is not in any line.
fn out_of_line(entry: &PodEntry, out: &mut Explanation) -> String {
    let pod = &entry.pod;
    match (&pod.node, entry.doom) {
        (_, Some(Doom::TimedOut)) => "was failed because its gang timed out".into(),
        _ if pod.status.has_ended() => format!("has ended: {:?}", pod.status.phase),
        (_, Some(Doom::Preempted { .. })) => "has been preempted, and is stopping".into(),
        _ if pod.occupant.terminating => "is being deleted".into(),
        (Some(node), _) if pod.is_placeholder() => {
            format!(
                "is a placeholder. It keeps room on node {node} for a member that is yet to come"
            )
        }
        (Some(node), _) if pod.membership.is_some() => {
            format!("is not waiting: it is on node {node}")
        }
        (Some(node), _) => format!("is on node {node}. It is not one of Muster's pods"),
        _ if pod.membership.is_none() => {
            out.advise(format!(
                "To send it to Muster, create it again with the annotation {}: \"true\".",
                keys::SCHEDULE
            ));
            out.advise("For its own scheduler's reasons, see `kubectl describe pod`.");
            "is not one of Muster's pods: its schedulerName names another scheduler".into()
        }
        _ if pod.gated => {
            out.advise("Remove its spec.schedulingGates, or wait for whatever set them to do so.");
            "has scheduling gates, so no scheduler may place it".into()
        }
        _ if pod.is_placeholder() => "is a placeholder that is about to be deleted".into(),
        _ => "has a node, and is being bound to it".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_as_kubectl_prints_them() {
        let job = Target::Controller { kind: "job".into(), name: "a".into() };
        for (text, target) in [
            (" a ", Target::Any("a".into())),
            ("pods/a", Target::Pod("a".into())),
            ("app/a/b", Target::Application("a/b".into())),
            ("job.batch/a", job.clone()),
            ("Jobs/a", job),
        ] {
            assert_eq!(text.parse(), Ok(target));
        }
        assert!("pod/".parse::<Target>().is_err());
    }
}
