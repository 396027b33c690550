//! Takes what pods report up the ladder, as far as step 3's vouching.

use std::sync::Arc;

use super::drivers::{Held, Ruling};
use super::failure::Failure;
use super::pods::{Report, Witness};
use super::verdict::{Verdict, Weight, is_known_to_be_down};
use super::vouching::Doubt;
use super::{Context, Health};
use crate::engine::nodes::NodeId;
use crate::model::{AppKey, Pod, Time, keys};

impl Health {
    pub(super) fn see_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>, cx: &mut Context) {
        let Some(pod) = new.or(old) else { return };
        if let Some(ruling) = self.drivers.see(pod, old, new.is_none()) {
            self.apply_ruling(ruling, cx);
        }
        let Some(membership) = &pod.membership else { return };
        let app = || AppKey { namespace: pod.namespace().clone(), id: membership.app_id.clone() };
        if old.is_none()
            && let Some(job) = self.pods.job_of(pod, membership)
            && let Some(node) = self.runs.suspect(job, self.settings.avoid_after_failures)
        {
            let until = cx.now() + self.settings.application_duration;
            self.strikes.avoid(app(), node, self.pods.next_stamp(), until);
        }
        if pod.node.is_none() || pod.is_stake() || old.is_some_and(|old| old.status.has_ended()) {
            return;
        }
        let mut report = if new.is_some() {
            let may_be_old = old.is_none() && !cx.effects.leading();
            self.pods.see(pod, membership, may_be_old, cx.now(), &self.settings)
        } else {
            self.pods.see_gone(pod, membership)
        };
        let executor =
            membership.role.and_then(|_| pod.occupant.labels.get(keys::SPARK_EXECUTOR_ID));
        match executor {
            Some(id) if new.is_none() || pod.status.has_ended() => {
                report = self.executors.end(&app(), id, report);
            }
            Some(id) => {
                self.executors.add(id, || self.pods.witness_of(pod, membership), &app(), pod.uid())
            }
            None => {}
        }
        if let Some(report) = report {
            self.hear(report, cx);
        }
    }

    pub(super) fn pass_pod_deadlines(&mut self, cx: &mut Context) {
        while let Some(report) = self.pods.pop_due(cx.now()) {
            self.hear(report, cx);
        }
        while let Some(held) = self.drivers.pop_due(cx.now()) {
            self.confirm(held, cx);
        }
    }

    pub(super) fn hear(&mut self, report: Report, cx: &mut Context) {
        let (Report::RunsWell(pod) | Report::Ended { pod, .. }) = &report;
        let Some(node) = cx.nodes.named(&pod.node).filter(|node| self.counts(*node, pod)) else {
            return;
        };
        let (pod, verdict, ran_well, driver) = match report {
            Report::RunsWell(pod) => {
                self.credit_trial(node, &pod, cx);
                return self.spread_good_news(node, &pod, false, cx);
            }
            Report::Ended { pod, verdict, ran_well, driver } => (pod, verdict, ran_well, driver),
        };
        match verdict {
            Verdict::Succeeded if !pod.placeholder => {
                self.count_success(node, &pod);
                if !ran_well {
                    self.credit_trial(node, &pod, cx);
                }
                self.spread_good_news(node, &pod, true, cx);
                // An executor exits well whatever became of its work.
                if let Some(like) = pod.job.zip(pod.kind).filter(|_| driver.is_none()) {
                    self.vouch_for_other_runs(like, [node].into_iter().collect(), cx);
                }
            }
            Verdict::Stopped if ran_well => self.count_success(node, &pod),
            Verdict::Succeeded | Verdict::Stopped => {}
            Verdict::Excused => self.counters.excused += 1,
            Verdict::Failed(weight, cause) => {
                let (at, place) = (cx.now(), self.histories.place(node, &pod.app.namespace));
                let failure = Failure { pod, node, cause, weight, at, place, late: ran_well };
                self.hear_failure(Arc::new(failure), driver, cx);
            }
        }
    }

    pub(super) fn counts(&self, node: NodeId, pod: &Witness) -> bool {
        self.settings.enabled && self.histories.counts(node, pod.stamp)
    }

    fn count_success(&mut self, node: NodeId, pod: &Witness) {
        self.counters.successes += 1;
        self.strikes.note_success(&pod.app, node);
        self.histories.add_success(node, &pod.app.namespace, self.settings.window);
    }

    fn hear_failure(&mut self, failure: Arc<Failure>, driver: Option<AppKey>, cx: &mut Context) {
        if cx.nodes.node(failure.node).is_none_or(is_known_to_be_down)
            || driver.as_ref().is_some_and(|driver| self.drivers.is_dead(driver))
        {
            self.counters.excused += 1;
        } else if failure.weight == Weight::OnceVouched {
            self.seek_voucher(&failure, cx);
        } else if failure.weight == Weight::Decisive {
            let held = self.strike(failure.clone(), cx);
            self.confirm(held, cx);
            self.accept_vouched(&failure, cx);
        } else {
            // Spark replaces an executor at once, so steps 1 and 2 cannot wait for the driver.
            let held = self.strike(failure, cx);
            match driver {
                Some(it) => self.drivers.hold(it, held, cx.now() + self.settings.driver_wait),
                None => self.confirm(held, cx),
            }
        }
    }

    pub(super) fn strike(&mut self, failure: Arc<Failure>, cx: &mut Context) -> Held {
        let exclusion = self.strikes.add(&failure, &self.histories, cx.now(), &self.settings);
        if exclusion.is_some() {
            cx.effects.evacuate(failure.node);
        }
        Held { failure, exclusion }
    }

    fn apply_ruling(&mut self, ruling: Ruling, cx: &mut Context) {
        match ruling {
            Ruling::Stand(held) => held.into_iter().for_each(|held| self.confirm(held, cx)),
            Ruling::Dismissed(held) => {
                for Held { failure, exclusion } in held {
                    self.counters.excused += 1;
                    self.strikes.withdraw(&failure);
                    if exclusion.is_some() {
                        cx.effects.retry_waiting();
                    }
                }
            }
        }
    }

    /// The failure stands: nothing but the node or the application itself explains it.
    pub(super) fn confirm(&mut self, Held { failure, exclusion }: Held, cx: &mut Context) {
        if !self.counts(failure.node, &failure.pod) {
            return;
        }
        self.counters.failures += 1;
        if let Some(exclusion) = exclusion {
            self.publish_for_application(&failure, exclusion, cx);
        }
        if failure.weight == Weight::ApplicationOnly {
            return;
        }
        let in_a_row = self.histories.add_failure(&failure);
        if in_a_row >= self.settings.avoid_after_failures {
            let until = cx.now() + self.settings.avoid_for;
            self.tenants.avoid(failure.namespace(), failure.node, until);
        }
        self.restart_trial(failure.node, failure.namespace());
        self.tenants.note_failure(&failure, cx.nodes.all().len());
        if failure.weight == Weight::Full {
            self.runs.note_unvouched(&failure);
            self.seek_voucher(&failure, cx);
        }
    }

    fn seek_voucher(&mut self, failure: &Arc<Failure>, cx: &mut Context) {
        let oldest = Time(cx.now().0.saturating_sub((Time(0) + self.settings.evidence_for).0));
        let trusted_since =
            (!self.tenants.is_failing_widely(failure.namespace())).then_some(oldest);
        if self.vouching.submit(failure, trusted_since) {
            self.accept_vouched(failure, cx);
        }
    }

    fn spread_good_news(&mut self, node: NodeId, pod: &Witness, succeeded: bool, cx: &mut Context) {
        if !pod.placeholder {
            self.tenants.note_good_news(&pod.app.namespace);
        }
        let vouched = self.vouching.vouch(pod.likeness, node, succeeded, cx.now());
        for Doubt { failure, scattered } in &vouched {
            // Pods that work again after an outage say nothing of the nodes that they failed on.
            if !(*scattered && self.tenants.was_in_outage(failure)) {
                self.accept_vouched(failure, cx);
            }
        }
    }

    pub(super) fn accept_vouched(&mut self, failure: &Arc<Failure>, cx: &mut Context) {
        if !self.counts(failure.node, &failure.pod) {
            return;
        }
        if failure.weight == Weight::OnceVouched {
            let held = self.strike(failure.clone(), cx);
            self.confirm(held, cx);
        }
        self.runs.note_vouched(failure);
        self.counters.vouched_failures += 1;
        if self.histories.add_vouched(failure, self.settings.window) {
            self.judge(failure.node, failure.namespace(), cx);
        }
    }
}
