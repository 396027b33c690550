//! How long applications are expected to run, what their ends teach, and `max-runtime`.
//!
//! A gang, or an application with a coordinator, runs as one. Other pods each run by themselves.

use std::time::Duration;

use super::pods::Ending;
use super::{Applications, Context, Outcome, Scene, Timer};
use crate::engine::estimates::{Estimates, Length, Run, Stored, Work};
use crate::engine::ids::{AppId, PodId};
use crate::engine::protocol::{Action, Expiry};
use crate::engine::wording::span;
use crate::model::{Resources, Role, Time};

/// The warning comes a tenth of the limit before the end, and no earlier than this.
const LONGEST_WARNING: Duration = Duration::from_mins(10);
/// A workload that is still there is ended again after this.
const END_AGAIN_AFTER: Duration = Duration::from_mins(2);
/// A run is looked at for overrunning no sooner than this, so that short ones cost no timer's work.
const SHORTEST_OVERRUN: Duration = Duration::from_mins(1);

impl Applications {
    /// What has been learnt, if there is anything new or `anyway`.
    pub fn run_times(&mut self, anyway: bool) -> Option<Stored> {
        (std::mem::take(&mut self.has_learnt) || anyway).then(|| self.estimates.to_stored())
    }

    pub fn restore_run_times(&mut self, stored: Stored) {
        self.estimates.restore(stored);
    }

    /// How long a pod, or the application that it runs as one with, is expected to run.
    pub fn length(&self, id: AppId, pod: Option<PodId>, scene: Scene) -> Length {
        let app = &self.apps[id];
        let limit =
            if app.started().is_some() { app.max_runtime } else { self.max_runtime_for(id, scene) };
        self.with_work(id, pod, limit, |work| self.estimates.length(work))
    }

    /// The limit that an application would start under now. A queue's spares services.
    pub(super) fn max_runtime_for(&self, id: AppId, scene: Scene) -> Option<Duration> {
        let stated = &self.apps[id].stated;
        let leaf = scene.quotas[id].queue().filter(|_| !stated.is_service);
        let of_queue = leaf.and_then(|leaf| scene.quotas.tree()[leaf].spec.max_runtime);
        stated.max_runtime.into_iter().chain(of_queue).min()
    }

    /// For a pod or a slot that takes its room now, or that a new leader finds there.
    pub(super) fn new_run(&mut self, id: AppId, pod: Option<PodId>, cx: &Context) -> Run {
        let own = self.runs_alone(id, pod).map(|pod| self.pods[pod].pod.status.started);
        let since = own.unwrap_or(self.apps[id].running_since()).unwrap_or(cx.now()).min(cx.now());
        let known = self.apps[id].run.filter(|run| own.is_none() && run.since == since);
        let run = known.unwrap_or_else(|| Run { since, length: self.length(id, pod, cx.scene()) });
        if known.is_none() && self.apps[id].started().is_some() {
            self.apps[id].run = Some(run).filter(|_| own.is_none());
            if let Some(expected) =
                run.length.expected().filter(|it| Some(*it) != run.length.limit())
            {
                self.timers
                    .set_unless_pending(Timer::Overrun(id), since + expected.max(SHORTEST_OVERRUN));
            }
        }
        run
    }

    /// An overrun counts while it lasts, so that short runs buy no passing for long ones.
    pub(super) fn note_overrun(&mut self, id: AppId, cx: &Context) {
        let runs = self.apps[id].pods.iter().filter_map(|pod| Some((self.pods[*pod].run?, *pod)));
        let Some((run, pod)) = runs.filter(|(run, _)| run.has_overrun(cx.now())).min() else {
            return;
        };
        let ran = cx.now().since(run.since);
        self.teach(id, Some(pod), |estimates, work| estimates.overran(work, ran, cx.now()));
        self.timers.set(Timer::Overrun(id), cx.now() + ran);
    }

    pub(super) fn learn_from_pod(&mut self, id: AppId, pod: PodId, outcome: Outcome, now: Time) {
        if let Some(run) = self.runs_alone(id, Some(pod)).and_then(|pod| self.pods[pod].run) {
            self.learn(id, Some(pod), outcome, run.since, now);
        }
    }

    pub(super) fn learn_from_app(&mut self, id: AppId, now: Time) {
        if let Some(run) = self.apps[id].run.take() {
            self.learn(id, None, self.apps[id].outcome, run.since, now);
        }
    }

    /// Sets the warning of an application that has started under a limit.
    pub(super) fn watch_runtime(&mut self, id: AppId) {
        match self.apps[id].started().zip(self.apps[id].max_runtime) {
            Some((started, limit)) => {
                self.timers
                    .set(Timer::Runtime(id), started + (limit - (limit / 10).min(LONGEST_WARNING)));
            }
            None => self.timers.cancel(Timer::Runtime(id)),
        }
    }

    pub(super) fn check_runtime(&mut self, id: AppId, cx: &mut Context) {
        let app = &self.apps[id];
        let Some((started, limit)) = app.started().zip(app.max_runtime) else { return };
        if cx.now() < started + limit {
            let (left, limit_text) = (span((started + limit).since(cx.now())), span(limit));
            let message = format!("it will be ended in {left}, at its max-runtime of {limit_text}");
            self.notify_app(id, "RuntimeNearlyExceeded", message, cx);
            return self.timers.set(Timer::Runtime(id), started + limit);
        }
        let mut pods: Vec<_> = app.pods.iter().copied().collect();
        pods.sort_by_key(|pod| Some(*pod) != app.coordinator);
        let whose = if app.stated.max_runtime == Some(limit) { "its" } else { "its queue's" };
        let expiry = Expiry {
            namespace: app.key.namespace.clone(),
            owner: app.stated.owner().cloned(),
            pods: pods.iter().map(|pod| self.pods[*pod].pod.reference()).collect(),
            message: format!("it ran for longer than {whose} max-runtime of {}", span(limit))
                .into(),
        };
        let cause = expiry.message.clone();
        if !pods.is_empty() || app.is_between_pods() {
            cx.effects.act(Action::Expire(expiry.into()));
        }
        self.timers.set(Timer::Runtime(id), cx.now() + END_AGAIN_AFTER);
        self.apps[id].end_as(Outcome::RuntimeExceeded, cause);
        pods.iter().for_each(|pod| self.pods[*pod].ending = Some(Ending::Expired));
        let pending = self.take_pending_pods(id, cx);
        self.dissolve(id, cx);
        pending.into_iter().for_each(|pod| self.withdraw(pod, cx));
        if pods.is_empty() {
            self.end_if_idle(id, cx);
        }
    }

    fn runs_alone(&self, id: AppId, pod: Option<PodId>) -> Option<PodId> {
        pod.filter(|_| self.apps[id].gang.is_none() && self.apps[id].coordinator.is_none())
    }

    /// Only a run that came to its own end says how long such work takes.
    fn learn(&mut self, id: AppId, pod: Option<PodId>, outcome: Outcome, since: Time, now: Time) {
        if matches!(outcome, Outcome::Succeeded | Outcome::Failed | Outcome::RuntimeExceeded) {
            self.teach(id, pod, |estimates, work| estimates.learn(work, now.since(since), now));
        }
    }

    fn teach(&mut self, id: AppId, pod: Option<PodId>, lesson: impl FnOnce(&mut Estimates, &Work)) {
        let mut estimates = std::mem::take(&mut self.estimates);
        self.with_work(id, pod, self.apps[id].max_runtime, |work| lesson(&mut estimates, work));
        (self.estimates, self.has_learnt) = (estimates, true);
    }

    fn with_work<T>(
        &self,
        id: AppId,
        pod: Option<PodId>,
        limit: Option<Duration>,
        read: impl FnOnce(&Work) -> T,
    ) -> T {
        let app = &self.apps[id];
        let alone = self.runs_alone(id, pod).map(|pod| &self.pods[pod]);
        let size = app.gang.as_ref().map_or_else(Resources::default, |gang| gang.size());
        let stated = alone.map_or(&*app.stated, |pod| pod.membership());
        read(&Work {
            namespace: &app.key.namespace,
            user: &app.stated.user.name,
            job: &stated.job,
            requests: alone.map_or(&size, |pod| &pod.pod.occupant.shape.requests),
            limit: limit.into_iter().chain(stated.active_deadline).min(),
            is_service: stated.is_service && stated.role != Some(Role::Worker),
        })
    }
}
