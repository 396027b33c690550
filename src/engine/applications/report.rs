//! Telling pods why they wait, without a write for every small change.

use std::time::Duration;

use super::pods::PodState;
use super::showing::Form;
use super::waiters::Want;
use super::{Applications, Context, NodeWait, QuotaWait, Scene, Timer, Wait};
use crate::engine::ids::{EntryId, PodId};
use crate::engine::line::{Cause, Line, Need, NodeShortage, Prospect};
use crate::engine::placement::Placement;
use crate::engine::protocol::Action;
use crate::engine::quota::Quotas;
use crate::model::{AppKey, Time, Unscheduled, WaitedFor};

/// How often the figures in a message are brought up to date while its cause stays the same.
const REFRESH: Duration = Duration::from_secs(10);
/// Only a gang's first pods get those figures, so that a large one causes no storm of writes.
const REFRESHED_PODS: usize = 4;
/// Under churn an entry is first for only a moment, which is not worth a write.
const NEW_FIRST_PAUSE: Duration = Duration::from_secs(1);
/// With many queues under churn, the new firsts of all of them share this rate.
const BETWEEN_NEW_FIRSTS: Duration = Duration::from_millis(20);

/// What an entry's pods were last told.
#[derive(Debug)]
pub struct Reported {
    pub(super) condition: Unscheduled,
    pub(super) waited_for: WaitedFor,
    /// The cause, and whether it had stepped aside. `None` if the next report must be made anyway.
    of: Option<(Cause, bool)>,
    /// Only the first of a leaf has its figures refreshed.
    refresh_at: Option<Time>,
}

impl Applications {
    pub fn reported(&self, id: EntryId) -> Option<&Unscheduled> {
        self.waiters[id].reported.as_ref().map(|reported| &reported.condition)
    }

    /// Why an entry waits, worked out afresh by the code that decides. It changes nothing.
    pub fn wait_of(
        &self,
        id: EntryId,
        line: &Line,
        quotas: &Quotas,
        placement: &mut Placement,
    ) -> Wait {
        let why = self.waiters[id].why.as_deref();
        if let Some(why) = why.filter(|_| line[id].is_paused() || line[id].is_rejected()) {
            return why.clone();
        }
        let scene = Scene { placement, quotas, line };
        let need = self.need(id, scene);
        let wait = match line.cause(id) {
            Some(Cause::Limit { .. }) => self.quota_wait(id, &need, scene).map(Wait::Quota),
            Some(Cause::ResourceQuota(_)) => self.resource_quota_wait(id, &need.request, scene),
            Some(_) => {
                let shortage = line.node_shortage(id, &need.request, quotas, placement);
                shortage.map(|shortage| Wait::Nodes(self.node_wait(id, &need, shortage, line)))
            }
            None => None,
        };
        wait.unwrap_or(Wait::InLine)
    }

    pub(super) fn report(&mut self, id: EntryId, cx: &mut Context) {
        let (now, is_first) = (cx.now(), cx.line.is_first_of_leaf(id));
        let of = cx.line.cause(id).map(|cause| (cause.clone(), cx.line[id].has_stepped_aside()));
        let mut to_tell = usize::MAX;
        if let Some(reported) =
            self.waiters[id].reported.as_mut().filter(|it| of.is_some() && it.of == of)
        {
            if !is_first {
                return;
            }
            if reported.refresh_at.is_none() {
                let due = self.next_refresh.max(now + NEW_FIRST_PAUSE);
                if due > now + REFRESH {
                    return;
                }
                (reported.refresh_at, self.next_refresh) = (Some(due), due + BETWEEN_NEW_FIRSTS);
            }
            let due = reported.refresh_at.unwrap_or(now);
            if now < due {
                return cx.line.retry_by(id, due);
            }
            to_tell = REFRESHED_PODS;
        }
        let mut wait = self.wait_of(id, cx.line, cx.quotas, cx.placement);
        // Its own placeholders from before are on their way out, which is no cause to buy nodes.
        if matches!(wait, Wait::Nodes(_)) && self.awaits_own_placeholders(id) {
            wait = Wait::InLine;
            cx.line.retry_by(id, now + REFRESH);
        }
        let pods: Vec<_> = self.members(id).iter().filter_map(|member| member.pod).collect();
        let shown = pods.first().and_then(|pod| self.pods[*pod].pod.status.unscheduled.as_deref());
        let previous = self.reported(id).or(shown);
        let mut condition = condition_for(&wait, previous, now);
        condition.is_hidden = matches!(wait, Wait::Nodes(_))
            && self.showing(id).is_some_and(|it| it.form != Form::Plain);
        let has_changed = self.reported(id).is_some_and(|reported| *reported != condition);
        if previous.map(Unscheduled::stated_reason) != Some(condition.stated_reason()) {
            to_tell = usize::MAX;
        }
        if self.reported(id).is_none() && self.waiters[id].want == Want::Gang {
            let groups = self.apps.gang(self.waiters[id].app).groups.iter();
            let extras = groups.flat_map(|group| group.waiting.iter().skip(group.min as usize));
            for pod in extras.map(|(_, pod)| *pod).collect::<Vec<_>>() {
                self.tell_pod(pod, &Wait::BehindGang, cx);
            }
        }
        pods.into_iter()
            .take(to_tell)
            .for_each(|pod| self.send_condition(pod, &condition, has_changed, cx));
        let (of, refresh_at) =
            (of.filter(|_| wait != Wait::InLine), is_first.then(|| now + REFRESH));
        let (app, waited_for) = (self.waiters[id].app, wait.waited_for());
        if let Some(story) = &mut self.apps[app].story {
            story.wait_for(waited_for, &condition.message, now);
        }
        self.tell_workload_soon(app, waited_for, now);
        self.waiters[id].reported = Some(Reported { condition, waited_for, of, refresh_at }.into());
    }

    /// An entry's members have changed, so it is attempted and reported on afresh.
    pub(super) fn members_changed(&mut self, id: EntryId, cx: &mut Context) {
        self.report_afresh(id);
        self.waiters[id].showing.iter_mut().for_each(|it| it.next_update = cx.now());
        cx.line.members_changed(id);
    }

    pub(super) fn report_afresh(&mut self, id: EntryId) {
        self.waiters[id].reported.iter_mut().for_each(|reported| reported.of = None);
    }

    /// The pod is told again after a while.
    pub(super) fn condition_refused(&mut self, uid: &str, cx: &mut Context) {
        let Some(pod) = self.pods.find(uid) else { return };
        self.pods[pod].pod.status.unscheduled = None;
        if let PodState::Placeholder(slot) = self.pods[pod].state() {
            self.timers.set_unless_pending(Timer::Slot(slot), cx.now() + REFRESH);
        } else if let Some(entry) = self.entry_for(pod) {
            self.report_afresh(entry);
            cx.line.retry_by(entry, cx.now() + REFRESH);
        }
    }

    /// For a pod that has no entry of its own.
    pub(super) fn tell_pod(&mut self, pod: PodId, wait: &Wait, cx: &mut Context) {
        let condition =
            condition_for(wait, self.pods[pod].pod.status.unscheduled.as_deref(), cx.now());
        self.send_condition(pod, &condition, false, cx);
    }

    /// Unless `always`, nothing is sent to a pod that is seen to have this condition.
    pub(super) fn send_condition(
        &mut self,
        pod: PodId,
        condition: &Unscheduled,
        always: bool,
        cx: &mut Context,
    ) {
        let pod = &mut self.pods[pod].pod;
        if always || pod.status.unscheduled.as_deref() != Some(condition) {
            pod.status.unscheduled = Some(condition.clone().into());
            cx.effects.act(Action::SetUnscheduled(pod.reference(), condition.clone()));
        }
    }

    fn awaits_own_placeholders(&self, id: EntryId) -> bool {
        let mut slots = self.apps[self.waiters[id].app].slots.iter().map(|slot| &self.slots[*slot]);
        self.waiters[id].want == Want::Gang
            && slots.any(|slot| slot.is_leaving() && slot.seat.is_some() && !slot.is_stake())
    }

    fn key_of(&self, entry: EntryId) -> AppKey {
        self.apps[self.waiters[entry].app].key.clone()
    }

    fn quota_wait(&self, id: EntryId, need: &Need, scene: Scene) -> Option<QuotaWait> {
        let shortage = scene.line.shortage(id, &need.demand, scene.quotas).err()?;
        let account = &scene.quotas[shortage.account];
        let (_, max, _) = account.limits().find(|(scarce, ..)| *scarce == shortage.scarce)?;
        Some(QuotaWait {
            queue: account.queue.clone(),
            limit: account.name().into(),
            max,
            need: shortage.scarce.in_demand(&need.demand, true),
            scarce: shortage.scarce,
            free: shortage.free,
            claimed: shortage.claimed,
            aside: scene.line[id].has_stepped_aside(),
            behind: shortage.behind.map(|entry| self.key_of(entry)),
        })
    }

    fn node_wait(&self, id: EntryId, need: &Need, shortage: NodeShortage, line: &Line) -> NodeWait {
        let NodeShortage { shortfall, diagnosis, held_for } = shortage;
        NodeWait {
            members: need.request.members.len(),
            placed: shortfall.placed.len(),
            requests: need.request.members[shortfall.stuck].requests().clone(),
            diagnosis,
            drains: line[id].prospect() == Prospect::CanStart,
            holds: line.has_hold(id),
            aside: line[id].has_stepped_aside(),
            held_for: held_for.map(|entry| self.key_of(entry)),
        }
    }
}

fn condition_for(wait: &Wait, previous: Option<&Unscheduled>, now: Time) -> Unscheduled {
    let reason = wait.reason();
    let since = previous.filter(|it| it.reason == reason).map_or(now, |previous| previous.since);
    // Kubernetes keeps whole seconds, and the condition has to compare equal when it comes back.
    Unscheduled {
        reason,
        message: wait.to_string().into(),
        since: Time(since.0 - since.0.rem_euclid(1000)),
        is_hidden: false,
    }
}
