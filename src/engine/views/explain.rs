//! `muster explain`: finding what was asked about, and saying how it stands.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::expected_start::Forecasts;
use super::{AppState, ExpectedStart, View, counted, span};
use crate::engine::applications::{App, Ending, PodEntry, PodState, Wait};
use crate::engine::exclusion::ExclusionView;
use crate::engine::health::Health;
use crate::engine::ids::{AppId, EntryId, PodId};
use crate::engine::wording::listed;
use crate::model::{AppKey, Ended, Membership, Pod, Text, keys};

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
    /// `None` where there is no basis for one.
    pub expected_start: Option<ExpectedStart>,
    /// The first of the exclusions that bind it.
    pub exclusions: Vec<ExclusionView>,
    /// The applications that the text names, by what it calls them.
    #[serde(default)]
    pub mentions: BTreeMap<String, AppKey>,
    /// Its line of history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Box<Ended>>,
    /// The id of an ended pod's application, if that has ended too.
    #[serde(skip)]
    pub past_application: Option<Text>,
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
    /// The name, and the kind of workload if it says one.
    pub fn parts(&self) -> (&Text, Option<&Text>) {
        match self {
            Self::Any(name) | Self::Pod(name) | Self::Application(name) => (name, None),
            Self::Controller { kind, name } => (name, Some(kind)),
        }
    }

    fn names_pod(&self, pod: &Pod) -> bool {
        matches!(self, Self::Any(name) | Self::Pod(name) if *name == pod.name)
    }

    fn names_application_of(&self, pod: &Membership) -> bool {
        let mut owners = pod.owner().into_iter().chain(&pod.controller);
        match self {
            Self::Pod(_) => false,
            Self::Application(name) => [&pod.app_id, &pod.name].contains(&name),
            Self::Any(name) => {
                [&pod.app_id, &pod.name].contains(&name) || owners.any(|it| it.name == *name)
            }
            Self::Controller { kind, name } => {
                owners.any(|it| it.name == *name && it.kind.eq_ignore_ascii_case(kind))
            }
        }
    }

    fn unknown(&self, namespace: &str, mut elsewhere: Vec<&Text>) -> Unknown {
        let what = match self {
            Self::Any(name) => format!("no pod or application called {name:?}"),
            Self::Pod(name) => format!("no pod called {name:?}"),
            Self::Application(id) => format!("no application called {id:?}"),
            Self::Controller { kind, name } => {
                format!("no {kind} called {name:?} with pods that Muster schedules")
            }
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

/// What trials show of the subject's entry.
pub(in crate::engine) struct Waiting {
    pub entry: EntryId,
    pub wait: Wait,
    /// There are lawful victims that would let it start.
    pub has_victims: bool,
}

/// What a target turns out to be.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) enum Subject {
    Application(AppId),
    Pod(PodId),
}

impl View<'_> {
    pub fn find(&self, namespace: &str, target: &Target) -> Result<Subject, Unknown> {
        if let Target::Application(id) = target
            && let Some(app) =
                self.applications.find_app(&AppKey { namespace: namespace.into(), id: id.clone() })
        {
            return Ok(Subject::Application(app));
        }
        let mut elsewhere = Vec::new();
        let mut best = None;
        for (id, PodEntry { pod, app, .. }) in self.applications.pods() {
            let by_name = target.names_pod(pod);
            if !by_name
                && !pod.membership.as_ref().is_some_and(|it| target.names_application_of(it))
            {
                continue;
            }
            if pod.namespace() == namespace {
                best = best.max(Some((by_name, app.is_some(), pod.created, id, *app)));
            } else if self.sees(pod.namespace()) {
                elsewhere.push(pod.namespace());
            }
        }
        // One that is between pods has only ended ones, or none.
        if best.is_none_or(|(by_name, is_live, ..)| !by_name && !is_live) {
            let mut apps =
                self.applications.apps().filter(|(_, app)| app.key.namespace == namespace);
            let is_named = |app: &App| {
                app.pods.is_empty() && !app.has_ended() && target.names_application_of(&app.stated)
            };
            if let Some((app, _)) = apps.find(|(_, app)| is_named(app)) {
                return Ok(Subject::Application(app));
            }
        }
        match best.ok_or_else(|| target.unknown(namespace, elsewhere))? {
            (false, .., Some(app)) => Ok(Subject::Application(app)),
            (.., pod, _) => Ok(Subject::Pod(pod)),
        }
    }

    /// The entry whose wait is the subject's.
    pub fn entry_of(&self, subject: Subject) -> Option<EntryId> {
        match subject {
            Subject::Application(app) => self.first_entry(&self.applications[app]),
            Subject::Pod(pod) => self.applications.entry_for(pod),
        }
    }

    pub fn explain(&self, subject: Subject, waiting: Option<Waiting>) -> Explanation {
        match subject {
            Subject::Application(app) => self.explain_application(app, waiting),
            Subject::Pod(pod) => self.explain_pod(pod, waiting),
        }
    }

    fn explain_application(&self, id: AppId, waiting: Option<Waiting>) -> Explanation {
        let row = self.app_row(id, &mut Forecasts::none(*self));
        let subject = format!("Application {}", self.label(id));
        let state = row.state.to_string().into();
        let mut out = Explanation { namespace: row.namespace, state, ..Explanation::default() };
        self.describe_application(id, &mut out);
        let placed = counted(row.placed_pods, "pod");
        match (waiting, row.state) {
            (Some(waiting), state) if state.is_waiting() => {
                self.explain_entry(waiting, &subject, &mut out)
            }
            (Some(waiting), _) => {
                self.explain_entry(
                    waiting,
                    &format!("{subject} has {placed} on nodes. The next"),
                    &mut out,
                );
            }
            (None, AppState::Running) => {
                out.summary = format!("{subject} is running, with {placed} on nodes.");
            }
            (None, AppState::Idle) => {
                out.summary =
                    format!("{subject} has no pod now. It keeps its place for the next one.");
            }
            (None, AppState::Ending) => {
                out.summary =
                    format!("{subject} has no live pod. Its slots are about to be released.");
            }
            (None, AppState::Starting) => out.waits(&subject, Wait::Seated),
            (None, _) => out.waits(&subject, sizing(Some(&self.applications[id]))),
        }
        if row.state.is_waiting() {
            out.state = out.wait.as_ref().map_or(out.state, |it| it.reason().as_str().into());
        }
        out
    }

    fn explain_pod(&self, id: PodId, waiting: Option<Waiting>) -> Explanation {
        let entry = &self.applications[id];
        let subject = format!("Pod {}", entry.pod.reference());
        let mut out = Explanation {
            namespace: entry.pod.namespace().clone(),
            pod: Some(entry.pod.name.clone()),
            state: self.pod_state(id).into(),
            ..Explanation::default()
        };
        let app = match entry.state() {
            PodState::Placeholder(slot) => Some(self.applications[slot].app),
            _ => entry.app,
        };
        app.into_iter().for_each(|app| self.describe_application(app, &mut out));
        if let Some(own) = entry.pod.membership.as_ref().filter(|_| entry.pod.status.has_ended()) {
            let key = AppKey { namespace: out.namespace.clone(), id: own.app_id.clone() };
            out.past_application = self.applications.find_app(&key).is_none().then_some(key.id);
        }
        let app = app.map(|app| &self.applications[app]);
        let group = app.and_then(|app| app.group(entry.group));
        let is_extra = group.is_some_and(|group| {
            group.waiting.iter().skip(group.min as usize).any(|(_, pod)| *pod == id)
        });
        match (entry.state(), waiting) {
            (PodState::Placeholder(_), Some(waiting)) => {
                let subject = format!("{subject} only shows autoscalers a missing member. That");
                self.explain_entry(waiting, &subject, &mut out);
            }
            (PodState::WithGang, Some(waiting)) if is_extra => {
                self.explain_entry(
                    waiting,
                    &format!("{subject} is beyond minMember, and its gang"),
                    &mut out,
                );
                out.wait = Some(Wait::BehindGang);
            }
            (_, Some(waiting)) => {
                self.explain_entry(waiting, &subject, &mut out);
                out.state = out.wait.as_ref().map_or(out.state, |it| it.reason().as_str().into());
            }
            (PodState::WithGang, None) => out.waits(&subject, sizing(app)),
            (PodState::Seated { .. }, None) => out.waits(&subject, Wait::Seated),
            _ => out.summary = format!("{subject} {}.", out_of_line(entry, &mut out)),
        }
        out
    }

    /// What the text calls an application that the asker may see.
    pub(super) fn mention(&self, app: AppId, out: &mut Explanation) -> String {
        out.mentions.insert(self.label(app), self.applications[app].key.clone());
        self.label(app)
    }

    fn describe_application(&self, id: AppId, out: &mut Explanation) {
        let app = &self.applications[id];
        out.application = Some(app.key.id.clone());
        out.queue = self.quotas.queue_path(id).cloned();
        if let Some(why) = self.placement.plugin::<Health>().and_then(|it| it.blindness(&app.key)) {
            out.note("Tasks", format!("Muster is blind to its driver's failed tasks: {why}"));
        }
        let age = span(self.now.since(app.age.0));
        let (key, name, user) = (&app.key.id, &app.stated.name, &app.stated.user.name);
        let called =
            if key.starts_with(name.as_str()) { String::new() } else { format!(" ({name})") };
        out.note("Application", format!("{key}{called}, submitted {age} ago by {user}"));
        if let (Some(path), Ok(placed)) = (self.quotas.queue_path(id), &self.quotas[id].placed) {
            out.note("Queue", format!("{path}, by {}", placed.rule));
        }
        self.applications
            .queue_not_given(id, self.scene())
            .into_iter()
            .for_each(|it| out.note("Queue", it));
        self.applications.controls_of(id).for_each(|it| out.note("Queue", it.to_string()));
        if let Some((started, limit)) = app.started().zip(app.max_runtime) {
            let left = span((started + limit).since(self.now));
            out.note(
                "Application",
                format!("ends in {left} at the latest, at its max-runtime of {}", span(limit)),
            );
        }
        if let Some(last) = app.last_preemption() {
            let ago = span(self.now.since(last.at));
            out.note("Earlier", format!("{ago} ago: {}", last.message));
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
            out.note("Gang", format!("times out in {}; then {outcome}", span(at.since(self.now))));
        }
    }
}

fn sizing(app: Option<&App>) -> Wait {
    let cause = app.and_then(|app| app.gang.as_ref()?.unsized_because.clone());
    cause.map_or(Wait::Inferring, |cause| Wait::Unsized { cause })
}

/// What there is to say of a pod that is not in any line.
fn out_of_line(entry: &PodEntry, out: &mut Explanation) -> String {
    let pod = &entry.pod;
    match (&pod.node, entry.ending) {
        (_, Some(Ending::Failed)) => {
            format!("was failed before it had a node ({})", pod.status.reason)
        }
        (_, Some(Ending::Expired)) => "was ended because it passed its max-runtime".into(),
        _ if pod.status.has_ended() => format!("has ended: {:?}", pod.status.phase),
        (_, Some(Ending::Preempted)) => "has been preempted, and is stopping".into(),
        _ if entry.state() == PodState::Abandoned => {
            "was deleted on a node that has stopped answering. Its queue is no longer charged"
                .into()
        }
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
