//! Telling pods why they wait, without a write for every small change.

use std::time::Duration;

use super::room::candidate;
use super::{Cause, Member, NodeWait, QuotaWait, Wait, Want};
use crate::engine::gang::Phase;
use crate::engine::ids::{AskId, PodId};
use crate::engine::nodes::Sitter;
use crate::engine::pods::Stage;
use crate::engine::timers::Timer;
use crate::engine::{Action, Engine};
use crate::model::{Time, Unscheduled};

/// How often the figures in a message are brought up to date while its cause stays the same.
const REFRESH: Duration = Duration::from_secs(10);
/// Only a gang's first pods get those figures, so that a large one causes no storm of writes.
const REFRESHED_PODS: usize = 4;
/// Under churn a new head lasts only a moment, which is not worth a write.
const NEW_HEAD_PAUSE: Duration = Duration::from_secs(1);

/// What an ask's pods were last told.
#[derive(Debug)]
pub struct Told {
    pub condition: Unscheduled,
    /// The cause, and whether it stood aside.
    standing: (Option<Cause>, bool),
    /// Only the head of a lane has its figures refreshed.
    refresh_at: Option<Time>,
}

impl Engine {
    /// Why an ask waits, worked out afresh by the code that decides.
    pub(crate) fn wait_of(&mut self, id: AskId) -> Wait {
        let ask = &self.line.asks[id];
        if let Some(wait) = ask.resting.as_ref().or(ask.rejected.as_ref()) {
            return (**wait).clone();
        }
        let members = self.members(id);
        let wait = match self.line.cause(id) {
            Some(Cause::Quota { .. }) => self.quota_wait(id, &members).map(Wait::Quota),
            Some(Cause::NamespaceQuota(_)) => self
                .namespace_shortage(id, &members)
                .map(|short_by| Wait::NamespaceQuota { short_by }),
            Some(_) => self.node_wait(id, &members).map(Wait::Nodes),
            None => None,
        };
        wait.unwrap_or(Wait::InLine)
    }

    pub(crate) fn report(&mut self, id: AskId) {
        let now = self.now();
        let standing = (self.line.cause(id).cloned(), self.line.asks[id].aside);
        let is_head = self.line.is_head(id);
        let mut to_tell = usize::MAX;
        let told = self.line.asks[id].told.as_mut();
        if let Some(told) = told.filter(|told| standing.0.is_some() && told.standing == standing) {
            if !is_head {
                return;
            }
            let due = *told.refresh_at.get_or_insert(now + NEW_HEAD_PAUSE);
            if now < due {
                return self.timers.set_unless_pending(Timer::Retry(id), due);
            }
            to_tell = REFRESHED_PODS;
        }
        let mut wait = self.wait_of(id);
        // Its own placeholders from before are on their way out, which is no cause to buy nodes.
        if matches!(wait, Wait::Nodes(_)) && self.awaits_own_placeholders(id) {
            wait = Wait::InLine;
            self.timers.set_unless_pending(Timer::Retry(id), now + REFRESH);
        }
        let pods: Vec<_> = self.members(id).iter().filter_map(|member| member.pod).collect();
        let ask = &self.line.asks[id];
        let observed =
            pods.first().and_then(|pod| self.pods[*pod].pod.status.unscheduled.as_deref());
        let previous = ask.told.as_ref().map(|told| &told.condition).or(observed);
        let condition = condition_for(&wait, previous, now);
        let previous_reason = previous.map(|previous| previous.reason);
        let (app, is_first) = (ask.app, ask.told.is_none());
        let has_changed = !is_first && previous != Some(&condition);
        if is_first && ask.want == Want::Gang {
            self.tell_extras(app);
        }
        let to_tell = if previous_reason == Some(condition.reason) { to_tell } else { usize::MAX };
        pods.into_iter()
            .take(to_tell)
            .for_each(|pod| self.send_condition(pod, &condition, has_changed));
        let standing = if wait == Wait::InLine { (None, false) } else { standing };
        self.line.asks[id].told = Some(Box::new(Told {
            condition,
            standing,
            refresh_at: is_head.then(|| now + REFRESH),
        }));
    }

    /// An ask's members have changed, so it is attempted and reported on afresh.
    pub(crate) fn members_changed(&mut self, id: AskId) {
        if let Some(told) = &mut self.line.asks[id].told {
            told.standing.0 = None;
        }
        self.make_ready(id);
    }

    /// The pod is told again after a while.
    pub(crate) fn condition_refused(&mut self, uid: &str) {
        let Some(pod) = self.pods.find(uid) else { return };
        let entry = &mut self.pods[pod];
        entry.pod.status.unscheduled = None;
        let gang = entry.app.and_then(|app| self.apps[app].gang.as_ref());
        let again = self.effects.now + REFRESH;
        match (entry.stage, gang.map(|gang| gang.phase)) {
            (Stage::Asking(ask), _) | (Stage::WithGang, Some(Phase::Waiting(ask))) => {
                if let Some(told) = &mut self.line.asks[ask].told {
                    told.standing.0 = None;
                    self.timers.set_unless_pending(Timer::Retry(ask), again);
                }
            }
            (Stage::Placeholder(slot), _) => {
                self.timers.set_unless_pending(Timer::Slot(slot), again)
            }
            _ => {}
        }
    }

    /// For a pod that has no ask of its own.
    pub(crate) fn tell_pod(&mut self, pod: PodId, wait: &Wait) {
        let condition =
            condition_for(wait, self.pods[pod].pod.status.unscheduled.as_deref(), self.now());
        self.send_condition(pod, &condition, false);
    }

    /// Unless `always`, nothing is sent to a pod that is seen to have this condition.
    pub(crate) fn send_condition(&mut self, pod: PodId, condition: &Unscheduled, always: bool) {
        let pod = &mut self.pods[pod].pod;
        if always || pod.status.unscheduled.as_deref() != Some(condition) {
            pod.status.unscheduled = Some(condition.clone().into());
            self.effects.act(Action::SetUnscheduled(pod.reference(), condition.clone()));
        }
    }

    pub(crate) fn awaits_own_placeholders(&self, id: AskId) -> bool {
        let ask = &self.line.asks[id];
        ask.want == Want::Gang
            && self.apps[ask.app].slots.iter().any(|slot| self.slots[*slot].is_leaving_a_node())
    }

    fn quota_wait(&self, id: AskId, members: &[Member]) -> Option<QuotaWait> {
        let demand = self.demand(id, members);
        let shortage = self.shortage(id, &demand)?;
        let account = &self.ledger[shortage.account];
        let (_, max, _) = account.limits().find(|(scarce, ..)| *scarce == shortage.scarce)?;
        Some(QuotaWait {
            queue: account.queue.clone(),
            limit: account.name().into(),
            max,
            need: shortage.scarce.in_demand(&demand, true),
            scarce: shortage.scarce,
            free: shortage.free,
            claimed: shortage.claimed,
            behind: shortage.behind.map(|ask| self.apps[self.line.asks[ask].app].key.clone()),
        })
    }

    fn node_wait(&mut self, id: AskId, members: &[Member]) -> Option<NodeWait> {
        let drains = self.fits_once_drained(id, members);
        let shortfall = match self.plan_around_holds(id, members) {
            Ok(seats) => {
                self.framework.vacate_all(seats);
                return None;
            }
            Err(shortfall) => shortfall,
        };
        let placed = shortfall.placed.iter();
        let seats: Vec<_> = placed
            .map(|(index, node)| {
                self.framework.seat(*node, &members[*index].occupant, Sitter::Tentative)
            })
            .collect();
        let ask = &self.line.asks[id];
        let stuck = &members[shortfall.stuck];
        let diagnosis =
            self.framework.diagnose(&candidate(stuck, ask, &self.apps[ask.app], self.effects.now));
        self.framework.vacate_all(seats);
        let mut laid = self
            .holds
            .holders
            .iter()
            .filter(|holder| holder.seats.as_ref().is_some_and(|seats| !seats.is_empty()));
        let held_for = laid.find(|holder| self.hold_binds(holder.ask, id));
        Some(NodeWait {
            members: members.len(),
            placed: shortfall.placed.len(),
            requests: stuck.occupant.shape.requests.clone(),
            diagnosis,
            drains,
            holds: self.holds.is_holder(id),
            aside: ask.aside,
            held_for: held_for.map(|holder| self.apps[self.line.asks[holder.ask].app].key.clone()),
        })
    }
}

fn condition_for(wait: &Wait, previous: Option<&Unscheduled>, now: Time) -> Unscheduled {
    let reason = wait.reason();
    let since = previous
        .filter(|previous| previous.reason == reason)
        .map_or(now, |previous| previous.since);
    // Kubernetes keeps whole seconds, and the condition has to compare equal when it comes back.
    Unscheduled {
        reason,
        message: wait.to_string().into(),
        since: Time(since.0 - since.0.rem_euclid(1000)),
    }
}
