//! A gang's deadlines.

use std::time::Duration;

use super::Phase;
use crate::engine::ids::AppId;
use crate::engine::pods::{Doom, Stage};
use crate::engine::timers::Timer;
use crate::engine::{Action, Engine};
use crate::model::{GangStyle, Uid, WaitReason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GangTimer {
    Inference,
    /// Its controller has stopped creating members.
    Gathered,
    /// It has had its quota, but not its nodes, for too long.
    Timeout,
    /// Its slots have stayed unused for too long.
    Expiry,
}

impl GangTimer {
    pub const ALL: [Self; 4] = [Self::Inference, Self::Gathered, Self::Timeout, Self::Expiry];
}

impl Engine {
    pub(crate) fn gang_timer_fired(&mut self, app: AppId, timer: GangTimer) {
        match timer {
            // An owner can always be read in the end, and no API error may split its gang.
            GangTimer::Inference if self.apps[app].driver.is_none() => {
                self.apps[app].founder.into_iter().for_each(|pod| self.infer(app, pod));
            }
            GangTimer::Inference => {
                let waited =
                    humantime::format_duration(self.config.settings.gangs.inference_timeout);
                self.give_up_inference(
                    app,
                    &format!("its settings did not appear within {waited}"),
                );
            }
            GangTimer::Gathered => {
                self.gang_mut(app).gathering = false;
                if let Phase::Waiting(ask) = self.gang(app).phase {
                    self.make_ready(ask);
                }
                self.apps[app]
                    .slots
                    .clone()
                    .into_iter()
                    .for_each(|slot| self.sync_placeholder(slot));
            }
            GangTimer::Timeout => self.time_out(app),
            GangTimer::Expiry => {
                let unused: usize = self
                    .gang(app)
                    .groups
                    .iter()
                    .map(|group| group.unused.len() + group.wanted.len())
                    .sum();
                if let Some(pod) = self.apps[app].pods.first().filter(|_| unused > 0) {
                    let message =
                        format!("{unused} members never came, so their slots are released");
                    self.notify(*pod, "SlotsExpired", message);
                }
                self.give_up_unused_slots(app, false);
            }
        }
    }

    pub(super) fn keep_gathering(&mut self, app: AppId) {
        if self.gang(app).gathering {
            let until = self.now() + self.config.settings.gangs.gather_for;
            self.timers.set(Timer::Gang(app, GangTimer::Gathered), until);
        }
    }

    /// The clock starts when the gang first has its quota and lacks nodes, before a restart too.
    pub(crate) fn start_gang_timeout(&mut self, app: AppId) {
        let gang = self.gang(app);
        let since = gang.lacks_nodes_since.unwrap_or_else(|| {
            let waiting = gang.groups.iter().flat_map(|group| group.waiting.first());
            let conditions =
                waiting.filter_map(|(_, pod)| self.pods[*pod].pod.status.unscheduled.as_deref());
            let earlier =
                conditions.filter(|condition| condition.reason == WaitReason::Unschedulable);
            earlier.map(|condition| condition.since).min().unwrap_or(self.now())
        });
        self.gang_mut(app).lacks_nodes_since = Some(since);
        if self.gang(app).policy.style.is_some() {
            self.timers.set_unless_pending(
                Timer::Gang(app, GangTimer::Timeout),
                since + self.timeout_of(app),
            );
        }
    }

    pub(crate) fn expire_slots_later(&mut self, app: AppId) {
        if self.gang(app).phase != Phase::Running {
            return;
        }
        let started = self.apps[app].started.unwrap_or(self.now());
        self.timers.set(Timer::Gang(app, GangTimer::Expiry), started + self.timeout_of(app));
    }

    /// The pod stays pending, so it asks again.
    pub(crate) fn failure_refused(&mut self, uid: &Uid) {
        if let Some(pod) = self.pods.find(uid) {
            self.pods[pod].doom = None;
            self.pods[pod].pod.status.unscheduled = None;
            self.member_changed(pod, None);
        }
    }

    fn timeout_of(&self, app: AppId) -> Duration {
        self.gang(app).policy.timeout.unwrap_or(self.config.settings.gangs.timeout)
    }

    fn time_out(&mut self, app: AppId) {
        let Phase::Waiting(ask) = self.gang(app).phase else { return };
        let ask = &self.line.asks[ask];
        if ask.funding.is_none() || ask.reclaim.is_some() {
            // It is not nodes that it lacks now. The clock starts again when it is.
            self.gang_mut(app).lacks_nodes_since = None;
            return;
        }
        let waited = humantime::format_duration(self.timeout_of(app));
        let waiting =
            self.apps[app].pods.iter().filter(|pod| self.pods[**pod].stage == Stage::WithGang);
        let waiting: Vec<_> = waiting.copied().collect();
        if self.gang(app).policy.style == Some(GangStyle::Soft) {
            if let Some(pod) = waiting.first() {
                let message = format!(
                    "its gang found no room in {waited}, so its pods are scheduled singly (Soft)"
                );
                self.notify(*pod, "GangTimedOut", message);
            }
            return self.disband(app);
        }
        let pending = self.set_pending_pods_aside(app);
        self.forget_gang(app);
        let message = format!("its gang found no room in {waited} (gangSchedulingStyle=Hard)");
        for pod in pending {
            self.pods[pod].doom = Some(Doom::TimedOut);
            let reference = self.pods[pod].pod.reference();
            self.effects.act(Action::Fail {
                pod: reference,
                reason: "GangTimedOut",
                message: message.as_str().into(),
            });
            self.withdraw(pod);
        }
    }
}
