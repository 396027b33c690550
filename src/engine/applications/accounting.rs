//! Counting what pods use, and writing ended applications into the history.
//!
//! A leader counts by its own clock. The time between what the last leader stored and the takeover
//! is counted from the times in the pods that still exist.

use std::collections::BTreeMap;
use std::time::Duration;

use super::story::{Story, cause_of_end};
use super::{Applications, Context, PodEntry};
use crate::engine::ids::{AppId, PodId};
use crate::engine::protocol::{Action, Recorded};
use crate::model::{AppKey, Outcome, Payer, Phase, Record, Resources, Time, Used};

/// A leader may hear of a pod's end this long after the kubelet's clock says that it came.
const LATE_NEWS: Duration = Duration::from_mins(2);

/// The gap is made up for once both of its ends are known.
#[derive(Debug, Default)]
pub struct Gap {
    recorded: Option<Box<Recorded>>,
    led_since: Option<Time>,
}

/// A pod that some leader has bound, with its own times.
struct Bound<'a> {
    entry: &'a PodEntry,
    record: &'a Record,
    from: Time,
    /// `None` while it runs.
    until: Option<Time>,
}

impl<'a> Bound<'a> {
    fn of(entry: &'a PodEntry) -> Option<Self> {
        let pod = &entry.pod;
        let record = pod.membership.as_ref()?.record.as_ref();
        let record = record.filter(|_| pod.node.is_some() && !pod.is_placeholder())?;
        let from = pod.status.started.unwrap_or(pod.created.max(record.started));
        let until = pod.status.has_ended().then(|| pod.status.finished.unwrap_or(from));
        Some(Self { entry, record, from, until })
    }

    fn requests(&self) -> &Resources {
        &self.entry.pod.occupant.shape.requests
    }

    /// Adds its time before `now` to a story. A live pod has been counted there already.
    fn add_to(&self, story: &mut Story, now: Time) {
        if let Some(node) = self.until.and(self.entry.pod.node.as_ref()) {
            story.count_pod(node, self.record.started);
        }
        let gauge = &mut story.run.get_or_insert_default().gauge;
        gauge.add(self.requests(), self.from, self.until.unwrap_or(now).min(now));
    }
}

impl Applications {
    pub fn take_usage(&mut self, now: Time) -> Option<Used> {
        self.meter.read(now)
    }

    pub fn recorded(&mut self, recorded: Box<Recorded>, cx: &mut Context) {
        self.gap.recorded = Some(recorded);
        self.fill_gap(cx);
    }

    /// For a pod that is about to be counted among its application's seated ones.
    pub(super) fn start_counting(&mut self, id: AppId, requests: &Resources, cx: &Context) {
        let app = &mut self.apps[id];
        let Some(story) = &mut app.story else { return };
        let run = story.run.get_or_insert_default();
        if app.seated == 0 {
            run.payer = Payer {
                namespace: app.key.namespace.clone(),
                queue: cx.quotas.queue_path(id).cloned().unwrap_or_default(),
                user: app.stated.user.name.clone(),
            };
        }
        run.gauge.start(requests, cx.now());
        self.meter.of(&run.payer).start(requests, cx.now());
    }

    pub(super) fn stop_counting(&mut self, id: AppId, requests: &Resources, now: Time) {
        if let Some(run) = self.apps[id].story.as_mut().and_then(|story| story.run.as_mut()) {
            run.gauge.stop(requests, now);
            self.meter.stop(&run.payer, requests, now);
        }
    }

    /// For an application that has ended and has no pod left.
    pub(super) fn archive(&mut self, id: AppId, cx: &mut Context) {
        let app = &mut self.apps[id];
        let Some(story) = app.story.take() else { return };
        let queue = cx.quotas.queue_path(id).cloned().unwrap_or_default();
        let ended = story.finish(&app.key, &app.stated, queue, app.outcome);
        cx.effects.act(Action::Archive(ended.into()));
    }

    /// For a new leader that has formed its applications.
    pub(super) fn take_over_counting(&mut self, bound: &[PodId], cx: &mut Context) {
        for pod in bound.iter().filter_map(|pod| Bound::of(&self.pods[*pod])) {
            let app = pod.entry.app.or_else(|| self.apps.find(&pod.entry.app_key()));
            let app = app.filter(|app| {
                pod.until.is_none() || self.apps[*app].started() == Some(pod.record.started)
            });
            if let Some(story) = app.and_then(|app| self.apps[app].story.as_mut()) {
                pod.add_to(story, cx.now());
            }
        }
        self.meter.cover(cx.now());
        self.gap.led_since = Some(cx.now());
        self.fill_gap(cx);
    }

    fn fill_gap(&mut self, cx: &mut Context) {
        let Some(led_since) = self.gap.led_since else { return };
        let Some(recorded) = self.gap.recorded.take() else { return };
        self.meter.cover(recorded.until);
        let mut runs = BTreeMap::<(AppKey, Time), Vec<Bound>>::new();
        for pod in self.pods.iter().filter_map(|(_, entry)| Bound::of(entry)) {
            let key = pod.entry.app_key();
            let payer = Payer {
                namespace: key.namespace.clone(),
                queue: pod.record.queue.clone(),
                user: pod.entry.membership().user.name.clone(),
            };
            let until = pod.until.unwrap_or(led_since).min(led_since);
            self.meter.of(&payer).add(pod.requests(), pod.from.max(recorded.until), until);
            if pod.entry.app.is_none() && self.apps.find(&key).is_none() {
                runs.entry((key, pod.record.started)).or_default().push(pod);
            }
        }
        for (run, pods) in runs {
            let ended = pods.iter().map(|pod| pod.until.unwrap_or(led_since)).max();
            let is_missed = |ended: &Time| (recorded.until - LATE_NEWS..=led_since).contains(ended);
            if let Some(ended) = ended.filter(is_missed).filter(|_| !recorded.ended.contains(&run))
            {
                cx.effects.act(missed(&run.0, pods, ended));
            }
        }
    }
}

/// For an application that ended while nobody led. Its coordinator's end is its own, or else its
/// last pod's.
fn missed(key: &AppKey, mut pods: Vec<Bound>, ended: Time) -> Action {
    pods.sort_by_key(|pod| pod.entry.age());
    let (first, record) = (pods[0].entry, pods[0].record);
    let mut story = Story::new(&first.pod, first.pod.created);
    pods.iter().for_each(|pod| pod.add_to(&mut story, ended));
    let deciding = pods.iter().max_by_key(|pod| (pod.entry.is_coordinator(), pod.until));
    let deciding = &deciding.map_or(first, |pod| pod.entry).pod;
    let outcome = match deciding.status.phase {
        Phase::Succeeded => Outcome::Succeeded,
        Phase::Failed => Outcome::Failed,
        _ => Outcome::Deleted,
    };
    (story.cause, story.last_departure) = (cause_of_end(deciding), ended);
    Action::Archive(story.finish(key, first.membership(), record.queue.clone(), outcome).into())
}
