//! Making a started gang whole when it has lost a member, and giving up if that takes too long.

use std::time::Duration;

use super::gang::template_of;
use super::timeouts::GangTimer;
use super::waiters::{Entering, Want};
use super::{Applications, Context, Timer};
use crate::engine::ids::{AppId, EntryId, PodId, SlotId};
use crate::model::GangStyle;

/// How long the owner has to say whether it still wants a lost member.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// How long older short gangs get to use the room of one that has been failed.
const MAKE_WHOLE_WITHIN: Duration = Duration::from_mins(1);

impl Applications {
    /// A member is being taken away. Its replacement goes first, and may be waiting already.
    pub(super) fn expect_replacement(&mut self, app: AppId, index: usize, cx: &mut Context) {
        if self.apps.gang(app).groups[index].min == 0 {
            return;
        }
        let waiting =
            self.waiting_members(app, index).find(|entry| !cx.line[*entry].is_replacement);
        match waiting {
            Some(entry) => cx.line.make_replacement(entry),
            None => self.apps.gang_mut(app).groups[index].expected += 1,
        }
    }

    /// A lost member has gone, and its quota is kept for its replacement.
    pub(super) fn hold_for_replacement(
        &mut self,
        app: AppId,
        index: usize,
        lost: PodId,
        cx: &mut Context,
    ) {
        let has_ended = self.apps[app].has_ended() || self.apps[app].is_orphaned();
        let group = &mut self.apps.gang_mut(app).groups[index];
        group.expected = group.expected.saturating_sub(1);
        if group.seated as usize + group.unused.len() + group.wanted.len() >= group.min as usize
            || has_ended
        {
            return;
        }
        let slot = self.new_slot(app, index, &template_of(&self.pods[lost].pod.occupant), None, cx);
        let waiting = self.waiting_members(app, index).find(|it| self.waiters[*it].slot.is_none());
        if let Some(entry) = waiting {
            self.offer(slot, entry, cx);
            cx.line.make_replacement(entry);
        }
        self.start_short_timeout(app, cx);
    }

    /// `replacementHold` is over. An owner that backs off may still want the pod, so it is asked.
    pub(super) fn replacement_is_late(&mut self, app: AppId, slot: SlotId, cx: &mut Context) {
        let is_in_time = self.timers.is_pending(Timer::Gang(app, GangTimer::Short));
        let can_ask = is_in_time && self.apps[app].vacancies.is_some();
        if can_ask && !std::mem::replace(&mut self.slots[slot].is_in_doubt, true) {
            self.read_workload_soon(app, cx);
            return self.timers.set(Timer::Slot(slot), cx.now() + ANSWER_WITHIN);
        }
        self.retire(slot, None, cx);
        self.end_if_idle(app, cx);
    }

    /// The workload wants `lacking` more pods than it has.
    pub(super) fn keep_replacements_if_wanted(&mut self, app: AppId, lacking: u32, cx: &Context) {
        let slots =
            self.apps[app].slots.iter().filter(|slot| self.slots[**slot].awaits_replacement());
        for slot in slots.take(lacking as usize).copied().collect::<Vec<_>>() {
            if std::mem::take(&mut self.slots[slot].is_in_doubt) {
                let hold = cx.settings().replacement_hold.max(ANSWER_WITHIN);
                self.timers.set(Timer::Slot(slot), cx.now() + hold);
            }
        }
    }

    /// Its workload has ended.
    pub(super) fn give_up_replacements(&mut self, app: AppId, cx: &mut Context) {
        let slots = self.apps[app].slots.iter().copied();
        for slot in slots.filter(|it| self.slots[*it].awaits_replacement()).collect::<Vec<_>>() {
            self.retire(slot, None, cx);
        }
    }

    /// After a restart, takes again the slots of a gang that had no placeholders to show for them.
    pub(super) fn reserve_expected_slots(&mut self, app: AppId, cx: &mut Context) {
        for index in 0..self.apps.gang(app).groups.len() {
            let group = &mut self.apps.gang_mut(app).groups[index];
            let expected = std::mem::take(&mut group.expected) as usize;
            let missing = match group.is_corrected {
                true => expected,
                false => {
                    (group.min as usize).saturating_sub(group.unused.len() + group.wanted.len())
                }
            };
            for _ in 0..missing {
                self.enter(app, Want::Slot(index), Entering::Replacement(None), cx);
            }
        }
    }

    /// A started gang lacks a member. It goes first for at most its timeout.
    pub(super) fn start_short_timeout(&mut self, app: AppId, cx: &Context) {
        let due = cx.now() + self.apps.gang(app).timeout(cx.settings());
        self.timers.set_unless_pending(Timer::Gang(app, GangTimer::Short), due);
    }

    pub(super) fn stop_short_timeout_if_whole(&mut self, app: AppId) {
        if self.apps[app]
            .gang
            .as_ref()
            .is_some_and(|gang| gang.groups.iter().all(|it| !it.is_short()))
        {
            self.timers.cancel(Timer::Gang(app, GangTimer::Short));
        }
    }

    pub(super) fn short_gang_timed_out(&mut self, app: AppId, cx: &mut Context) {
        let entries = self.apps[app].entries.iter().copied();
        let late: Vec<_> = entries
            .filter(|entry| cx.line[*entry].is_replacement || cx.line[*entry].is_rejected())
            .collect();
        if !self.is_hard_and_short(app) {
            for entry in late {
                if let Want::Pod(pod) = self.waiters[entry].want {
                    self.pods[pod].has_lapsed = true;
                }
                self.waiters[entry]
                    .slot
                    .take()
                    .into_iter()
                    .for_each(|slot| self.retire(slot, None, cx));
                cx.line.lapse(entry, cx.quotas, cx.placement);
            }
            return;
        }
        // The youngest goes first, since its room may make the others whole.
        let age = self.apps[app].age;
        let others = cx.line.replacements().flatten().map(|entry| cx.line[entry].app);
        let others = others.filter(|other| *other != app && self.is_hard_and_short(*other));
        let others: Vec<_> = others
            .filter_map(|it| Some((it, self.timers.due(Timer::Gang(it, GangTimer::Short))?)))
            .collect();
        let soon = cx.now() + MAKE_WHOLE_WITHIN;
        let younger =
            others.iter().filter(|(other, due)| self.apps[*other].age > age && *due < soon);
        if let Some(due) = younger.map(|(_, due)| *due).max() {
            return self
                .timers
                .set(Timer::Gang(app, GangTimer::Short), due + Duration::from_millis(1));
        }
        for (other, due) in others {
            self.timers.set(Timer::Gang(other, GangTimer::Short), due.max(soon));
        }
        let waited = humantime::format_duration(self.apps.gang(app).timeout(cx.settings()));
        let message =
            format!("its gang was short of a member for {waited} (gangSchedulingStyle=Hard)");
        self.evict_all(app, &message.as_str().into(), cx);
        self.dissolve_failing(app, "GangTimedOut", &message, cx);
    }

    /// Whether the entry is a worker that a `Hard` gang's coordinator waits for, however the last
    /// one went. Without a coordinator, a member that ends may simply have done its work.
    pub(super) fn is_needed_worker(&self, id: EntryId) -> bool {
        let (app, want) = (&self.apps[self.waiters[id].app], self.waiters[id].want);
        let Want::Pod(pod) = want else { return false };
        app.coordinator.is_some()
            && app.gang.as_ref().is_some_and(|gang| gang.policy.style == Some(GangStyle::Hard))
            && app.group(self.pods[pod].group).is_some_and(|group| group.is_short())
    }

    /// Whether it is `Hard`, and a pod that it cannot do without has no node.
    fn is_hard_and_short(&self, app: AppId) -> bool {
        let app = &self.apps[app];
        let is_needed = |entry: &EntryId| match self.waiters[*entry].want {
            Want::Pod(pod) => app.group(self.pods[pod].group).is_some_and(|group| group.is_short()),
            Want::Slot(_) | Want::Gang | Want::Vacancy => false,
        };
        app.gang.as_ref().is_some_and(|gang| gang.policy.style == Some(GangStyle::Hard))
            && app.entries.iter().any(is_needed)
    }

    fn waiting_members(&self, app: AppId, group: usize) -> impl Iterator<Item = EntryId> {
        self.apps[app].entries.iter().copied().filter(move |entry| {
            matches!(self.waiters[*entry].want, Want::Pod(pod) if self.pods[pod].group == Some(group))
        })
    }
}
