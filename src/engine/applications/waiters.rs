//! What each entry in line is for: a pod, a whole gang, a slot to replace another, or a vacancy.

use std::time::Duration;

use super::pods::PodState;
use super::report::Reported;
use super::showing::Showing;
use super::slots::SlotState;
use super::{Applications, Context, Timer, Wait};
use crate::engine::ids::{AppId, EntryId, PodId, SlotId};
use crate::engine::line::Age;
use crate::engine::line::{Arrival, Cause};
use crate::model::Time;

/// Pods that follow each other within this long were asked for together.
const SAME_BURST: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Pod(PodId),
    /// A slot of this group of an admitted gang, to replace one that is lost or of the wrong size.
    Slot(usize),
    Gang,
    /// The room that a pod has left, for its workload's next one.
    Vacancy,
}

#[derive(Debug)]
pub struct Waiter {
    pub app: AppId,
    pub want: Want,
    /// A slot whose quota and room it may use.
    pub slot: Option<SlotId>,
    /// Why it is paused, rejected or waiting for victims.
    pub(super) why: Option<Box<Wait>>,
    pub(super) reported: Option<Box<Reported>>,
    /// What autoscalers are shown of it, if that has ever been more than one pod of its own.
    pub(super) showing: Option<Box<Showing>>,
    /// When an autoscaler last said that it was adding a node for it.
    pub(super) scale_up: Option<Time>,
}

/// Whether an entry replaces something that an admitted gang had.
#[derive(Clone, Copy, Debug)]
pub enum Entering {
    Ordinary,
    /// A pod beyond what its application has had.
    Growth,
    /// A pod for which room or quota was kept, or the vacancy of a gang's member. It goes first for
    /// `replacementHold`.
    NextPod,
    /// With the slot whose quota and room it may use, if there is one.
    Replacement(Option<SlotId>),
}

impl Applications {
    pub(super) fn enter(
        &mut self,
        app: AppId,
        want: Want,
        entering: Entering,
        cx: &mut Context,
    ) -> EntryId {
        let (priority, since) = match want {
            Want::Pod(pod) => (self.pods[pod].membership().priority, self.pods[pod].pod.created),
            Want::Slot(_) => (self.apps.gang(app).priority, cx.now()),
            Want::Gang => (self.apps.gang(app).priority, self.apps[app].age.0),
            Want::Vacancy => (self.apps[app].stated.priority, cx.now()),
        };
        let arrival = Arrival {
            app,
            age: match entering {
                Entering::Growth => self.growth_age(app, since),
                _ => self.apps[app].age,
            },
            since,
            priority,
            promotion: self.promotion(app, since, cx.scene()),
            share: self.share(app, want, self.apps[app].entries.len(), cx.scene()),
            is_absent: matches!(want, Want::Slot(_)),
            is_replacement: matches!(entering, Entering::Replacement(_)),
        };
        let id = cx.line.join(arrival, cx.quotas);
        let (slot, why, reported, showing, scale_up) = Default::default();
        self.waiters.insert(id, Waiter { app, want, slot, why, reported, showing, scale_up });
        self.apps[app].entries.insert(id);
        if let Entering::Replacement(Some(slot)) = entering {
            self.offer(slot, id, cx);
        } else if let Entering::NextPod = entering {
            self.put_first_for_now(id, cx);
        }
        match want {
            Want::Pod(pod) => drop(self.pods[pod].go(PodState::InLine(id))),
            Want::Slot(group) => drop(self.apps.gang_mut(app).groups[group].wanted.insert(id)),
            Want::Gang | Want::Vacancy => {}
        }
        id
    }

    pub(super) fn put_first_for_now(&mut self, id: EntryId, cx: &mut Context) {
        cx.line.make_replacement(id);
        self.timers.set(Timer::NextPod(id), cx.now() + cx.settings().replacement_hold);
    }

    /// For a further pod that was created at this time.
    fn growth_age(&mut self, id: AppId, created: Time) -> Age {
        let app = &mut self.apps[id];
        let content_for = created.since(app.last_waited);
        if app.seated > 0 && app.entries.is_empty() && content_for > SAME_BURST {
            (app.growth_age.0, app.last_waited) = (app.growth_age.0 + content_for, created);
        }
        if app.seated > 0 { app.growth_age } else { app.age }
    }

    pub fn is_in_line(&self, id: EntryId) -> bool {
        self.waiters.get(id).is_some()
    }

    pub(super) fn offer(&mut self, slot: SlotId, to: EntryId, cx: &mut Context) {
        self.waiters[to].slot = Some(slot);
        self.set_slot_state(slot, SlotState::Offered(to), cx);
    }

    /// Takes an entry out of line, and returns its slot to the caller.
    pub(super) fn remove_entry(&mut self, id: EntryId, cx: &mut Context) -> Option<SlotId> {
        cx.line.leave(id, cx.quotas, cx.placement);
        self.forget_entry(id, cx)
    }

    /// For an entry that has left the line.
    pub(super) fn forget_entry(&mut self, id: EntryId, cx: &mut Context) -> Option<SlotId> {
        self.hide(id, cx);
        let Waiter { app, want, slot, .. } = self.waiters.remove(id);
        self.apps[app].entries.remove(&id);
        self.apps[app].last_waited = cx.now();
        self.timers.cancel(Timer::NextPod(id));
        if let Want::Slot(group) = want {
            self.apps.gang_mut(app).groups[group].wanted.remove(&id);
        }
        slot
    }

    /// Removes an entry that is no longer wanted. Its slot goes back to its group.
    pub(super) fn cancel_entry(&mut self, id: EntryId, cx: &mut Context) {
        let app = self.waiters[id].app;
        if let Some(slot) = self.remove_entry(id, cx) {
            self.set_slot_state(slot, SlotState::Unused, cx);
            self.expire_slots_later(app, cx);
        }
    }

    pub(super) fn pause(&mut self, id: EntryId, length: Duration, why: Wait, cx: &mut Context) {
        cx.line.pause(id, length);
        self.waiters[id].why = Some(why.into());
        self.report(id, cx);
    }

    /// The application's other entries no longer need a place under `maxapplications`, and one of
    /// them may be what it needs to make progress.
    pub fn app_opened(&self, app: AppId, cx: &mut Context) {
        for entry in self.apps.get(app).into_iter().flat_map(|app| &app.entries) {
            if matches!(cx.line.cause(*entry), Some(Cause::Limit { .. })) {
                cx.line.make_due(*entry);
            }
        }
    }

    /// An autoscaler has said that it is adding a node for a pod or an unbound placeholder.
    pub fn scale_up(&mut self, uid: &str, at: Time, cx: &mut Context) {
        let Some(entry) = self.pods.find(uid).and_then(|pod| self.entry_for(pod)) else { return };
        let known = &mut self.waiters[entry].scale_up;
        if known.replace(at.min(cx.now()).max(known.unwrap_or_default())).is_none() {
            cx.line.make_due(entry);
        }
    }

    /// The entry that a pod waits in, or that an unbound placeholder shows.
    pub fn entry_for(&self, pod: PodId) -> Option<EntryId> {
        let entry = &self.pods[pod];
        match entry.state() {
            PodState::InLine(entry) => Some(entry),
            PodState::WithGang => self.apps[entry.app?].gang_entry(),
            PodState::Placeholder(slot) if self.slots[slot].state() == SlotState::Unbound => {
                self.entry_shown_by(slot)
            }
            _ => None,
        }
    }
}
