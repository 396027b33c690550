//! An application lives as long as its workload does, so a pod's going need not cost it its turn.
//!
//! A pod that goes leaves a *vacancy*. Its quota, and its room where that is still good, are kept
//! for the next pod for `replacementHold`. The workload is read only while there is a vacancy or no
//! pod, and whatever it turns out not to want is given up at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::gang::template_of;
use super::slots::SlotState;
use super::waiters::{Entering, Want};
use super::{Applications, Context, Timer};
use crate::engine::ids::{AppId, EntryId, PodId, SlotId};
use crate::engine::nodes::SeatId;
use crate::engine::protocol::Action;
use crate::model::{AppKey, Occupant, Outcome, Time, Wanted, Workload};

/// A workload is read at once, and then ever less often between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Bounds the search for a pod that waits already, or for what is kept for one.
const MOST_LOOKED_AT: usize = 64;

#[derive(Debug)]
pub struct Vacancies {
    workload: Workload,
    /// What it said when it was last read.
    wanted: Option<Wanted>,
    /// How many pods are still to come in the place of ones that have gone.
    open: u32,
    /// The entries that ask to keep a pod's room, with that pod. Each gets one attempt.
    asking: BTreeMap<EntryId, Gone>,
    kept: BTreeSet<SlotId>,
    last_opened: Time,
    last_read: Time,
}

/// A pod that has gone, and its task group.
#[derive(Debug)]
struct Gone {
    occupant: Arc<Occupant>,
    group: Option<usize>,
}

impl Vacancies {
    pub(super) fn member(&self, entry: EntryId) -> &Arc<Occupant> {
        &self.asking[&entry].occupant
    }

    pub(super) fn kept(&self) -> usize {
        self.kept.len()
    }

    pub(super) fn forget_slot(&mut self, slot: SlotId) {
        self.kept.remove(&slot);
    }
}

impl Applications {
    /// The answer to [`Action::ReadWorkload`]. With none, only the application's place is kept.
    pub fn workload_read(&mut self, key: &AppKey, wanted: Option<Wanted>, cx: &mut Context) {
        let Some(app) = self.apps.find(key) else { return };
        let Some(vacancies) = &mut self.apps[app].vacancies else { return };
        vacancies.wanted = Some(wanted.unwrap_or_default());
        if wanted.is_none() {
            let age = Some(self.apps[app].age);
            self.apps.remember(app, cx.now(), |it| it.age = age);
        }
        if wanted.is_some_and(|it| it.outcome.is_some()) && !self.apps[app].is_shared {
            self.give_up_replacements(app, cx);
        }
        self.keep_replacements_if_wanted(app, self.lacking(app), cx);
        self.trim_vacancies(app, self.lacking(app), cx);
        self.end_if_idle(app, cx);
    }

    /// For an application with no pod. Its workload knows better than its pods how it ended, since
    /// an operator deletes those that are left.
    pub(super) fn take_workload_outcome(&mut self, app: AppId) {
        let app = &mut self.apps[app];
        let Some((vacancies, story)) = app.vacancies.as_ref().zip(app.story.as_mut()) else {
            return;
        };
        let (stated, kind) =
            (vacancies.wanted.and_then(|it| it.outcome), &vacancies.workload.object.kind);
        match (stated, app.outcome) {
            _ if story.last_was_victim => {}
            (Some(Outcome::Succeeded), Outcome::Deleted | Outcome::Failed) if !app.is_shared => {
                app.outcome = Outcome::Succeeded;
            }
            (Some(Outcome::Failed), Outcome::Deleted | Outcome::Succeeded) => {
                app.outcome = Outcome::Failed;
                story.workload_failed(kind);
            }
            (Some(Outcome::Deleted), Outcome::Deleted | Outcome::Succeeded)
                if story.last_was_deleted =>
            {
                app.outcome = Outcome::Deleted;
                story.workload_deleted(kind);
            }
            _ => {}
        }
    }

    /// For a pod that has just left its application.
    pub(super) fn vacate(
        &mut self,
        app: AppId,
        (id, group): (PodId, Option<usize>),
        departure: Departure,
        cx: &mut Context,
    ) {
        let entry = &self.pods[id];
        let Some(workload) = entry.membership().workload() else { return };
        let (member, now) = (Gone { occupant: template_of(&entry.pod.occupant), group }, cx.now());
        let known = &mut self.apps[app];
        if known.has_ended() || known.is_superseded {
            return;
        }
        if known.vacancies.as_ref().is_none_or(|it| it.workload != workload) {
            self.close_vacancies(app, cx);
            let (wanted, open, asking, kept, last_read) = Default::default();
            let new =
                Vacancies { workload, wanted, open, asking, kept, last_opened: now, last_read };
            self.apps[app].vacancies = Some(new.into());
        }
        let vacancies = self.vacancies(app);
        vacancies.last_opened = now;
        vacancies.wanted.take_if(|_| now.since(vacancies.last_read) > SHORTEST_PAUSE);
        if departure != Departure::KeepsNothing {
            self.open_vacancy(app, member, departure, cx);
        }
        if self.has_reason_to_read(app) {
            self.read_workload_soon(app, cx);
        }
    }

    /// How a pod that has just joined enters the line. One that fills a vacancy is no growth.
    pub(super) fn fill_vacancy(&mut self, app: AppId, pod: PodId, cx: &mut Context) -> Entering {
        // The pod may have come before its vacancy's attempt, and must go first all the same.
        let asking = self.apps[app].vacancies.iter().flat_map(|it| &it.asking);
        let first = asking.take(MOST_LOOKED_AT).find(|(entry, gone)| {
            gone.group == self.pods[pod].group && cx.line[**entry].is_replacement
        });
        if let Some((&entry, _)) = first {
            self.settle_vacancy(entry, Some(None), cx);
        }
        let vacancies = self.apps[app].vacancies.as_deref().filter(|it| it.open > 0);
        let Some(vacancies) = vacancies else { return Entering::Growth };
        let group = self.pods[pod].group.unwrap_or_default();
        let mut kept = vacancies.kept.iter().copied().take(MOST_LOOKED_AT);
        let (open, kept) = (vacancies.open - 1, kept.find(|it| self.slots[*it].group == group));
        if kept.is_none() && vacancies.kept.len() > open as usize {
            return Entering::Growth;
        }
        let requests = &self.pods[pod].pod.occupant.shape.requests;
        let fits = kept.is_some_and(|slot| requests.fits_in(&self.slots[slot].charged));
        kept.into_iter().for_each(|slot| self.retire(slot, None, cx));
        self.trim_vacancies(app, open, cx);
        if fits { Entering::NextPod } else { Entering::Ordinary }
    }

    /// For an entry that has been attempted. True if it was a vacancy's, and then it is gone.
    /// With quota and no seat, the quota alone is kept.
    pub fn settle_vacancy(
        &mut self,
        id: EntryId,
        granted: Option<Option<SeatId>>,
        cx: &mut Context,
    ) -> bool {
        let app = self.waiters[id].app;
        if self.waiters[id].want != Want::Vacancy {
            return false;
        }
        let member = self.vacancies(app).asking.remove(&id);
        self.remove_entry(id, cx);
        if let Some((member, seat)) = member.zip(granted) {
            self.keep(app, &member, seat, cx);
        }
        true
    }

    /// Whether an application with no pod can expect another.
    pub(super) fn expects_pods(&mut self, app: AppId, cx: &Context) -> bool {
        let Some(vacancies) = &self.apps[app].vacancies else { return false };
        // A service replaces a pod at once. If none has come, its pods are no longer this one's.
        let waited = cx.now().since(vacancies.last_opened);
        if self.apps[app].stated.is_service && waited >= cx.settings().replacement_hold {
            let age = Some(self.apps[app].age);
            self.apps.remember(app, cx.now(), |it| it.age = age);
            return false;
        }
        self.lacking(app) > 0
    }

    /// Gives up all that is kept, and stops reading the workload.
    pub(super) fn close_vacancies(&mut self, app: AppId, cx: &mut Context) {
        self.trim_vacancies(app, 0, cx);
        self.apps[app].vacancies = None;
        self.timers.cancel(Timer::Workload(app));
    }

    pub(super) fn read_workload_soon(&mut self, app: AppId, cx: &Context) {
        if let Some(vacancies) = &self.apps[app].vacancies {
            let due = cx.now().max(vacancies.last_read + SHORTEST_PAUSE);
            self.timers.bring_forward(Timer::Workload(app), due);
        }
    }

    pub(super) fn read_workload(&mut self, app: AppId, cx: &mut Context) {
        let (key, now) = (self.apps[app].key.clone(), cx.now());
        let (is_needed, vacancies) = (self.has_reason_to_read(app), self.vacancies(app));
        vacancies.last_read = now;
        cx.effects.act(Action::ReadWorkload(key, vacancies.workload.clone().into()));
        let pause = (now.since(vacancies.last_opened) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if is_needed {
            self.timers.set(Timer::Workload(app), now + pause);
        }
    }

    fn open_vacancy(&mut self, app: AppId, member: Gone, departure: Departure, cx: &mut Context) {
        // A ReplicaSet makes the next pod while the last is still stopping.
        let is_next = |entry: &&EntryId| match self.waiters[**entry].want {
            Want::Pod(pod) => {
                let next = &self.pods[pod];
                !cx.line[**entry].is_replacement
                    && next.group == member.group
                    && next.pod.occupant.shape.requests.fits_in(&member.occupant.shape.requests)
            }
            _ => false,
        };
        if let Some(next) = self.apps[app].entries.iter().take(MOST_LOOKED_AT).find(is_next) {
            if departure != Departure::Ended {
                self.put_first_for_now(*next, cx);
            }
            return;
        }
        if self.apps[app].vacancies.as_ref().is_none_or(|it| it.open >= self.lacking(app)) {
            return;
        }
        self.vacancies(app).open += 1;
        if departure == Departure::Lost {
            return self.keep(app, &member, None, cx);
        }
        // It may keep the room only as its next pod could have it now, so more urgent work gets in
        // between two steps.
        let entering =
            if departure == Departure::Ended { Entering::Ordinary } else { Entering::NextPod };
        let entry = self.enter(app, Want::Vacancy, entering, cx);
        self.vacancies(app).asking.insert(entry, member);
    }

    fn keep(&mut self, app: AppId, gone: &Gone, seat: Option<SeatId>, cx: &mut Context) {
        let (member, group) = (&gone.occupant, gone.group.unwrap_or_default());
        let slot = self.insert_slot((app, group), member, seat, SlotState::Kept, cx);
        self.set_charge(slot, member.shape.requests.clone(), cx);
        self.timers.set(Timer::Slot(slot), cx.now() + cx.settings().replacement_hold);
        self.vacancies(app).kept.insert(slot);
    }

    fn trim_vacancies(&mut self, app: AppId, most: u32, cx: &mut Context) {
        while let Some(vacancies) = &mut self.apps[app].vacancies {
            vacancies.open = vacancies.open.min(most);
            if vacancies.asking.len() + vacancies.kept.len() <= vacancies.open as usize {
                return;
            }
            match vacancies.asking.pop_last() {
                Some((entry, _)) => drop(self.remove_entry(entry, cx)),
                None => {
                    vacancies.kept.pop_last().into_iter().for_each(|it| self.retire(it, None, cx))
                }
            }
        }
    }

    /// How many pods the workload wants beyond those that it has. Any number, until it has been read.
    fn lacking(&self, app: AppId) -> u32 {
        let app = &self.apps[app];
        let wanted = app.vacancies.as_ref().and_then(|it| it.wanted);
        let wanted = wanted.map_or(u32::MAX, |wanted| wanted.now(app.succeeded));
        wanted.saturating_sub(app.pods.len() as u32)
    }

    fn has_reason_to_read(&self, app: AppId) -> bool {
        let app = &self.apps[app];
        let keeps = |it: &Vacancies| !(it.asking.is_empty() && it.kept.is_empty());
        app.pods.is_empty() || app.vacancies.as_deref().is_some_and(keeps)
    }

    fn vacancies(&mut self, app: AppId) -> &mut Vacancies {
        self.apps[app].vacancies.as_mut().expect("a pod of its workload has gone")
    }
}

/// What a pod's going leaves to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It had no room, Muster ended it, or its gang keeps its quota.
    KeepsNothing,
    /// It finished, failed or was deleted.
    Ended,
    /// It failed or was deleted, and its gang needs it.
    LeftGangShort,
    /// The cluster took it away.
    Lost,
}
