//! The pause pods that show slots to other schedulers, to autoscalers, and to Muster's next leader.
//!
//! A placeholder counts as created, and as gone, only once the watch has shown it so.

use std::time::Duration;

use super::formation::template_of;
use super::{Heir, Phase, Role};
use crate::engine::binding::back_off_pause;
use crate::engine::ids::{PodId, SlotId};
use crate::engine::nodes::Sitter;
use crate::engine::pods::Stage;
use crate::engine::timers::Timer;
use crate::engine::waiting::{Wait, Want};
use crate::engine::{Action, Engine, Placeholder, Refusal};
use crate::model::{PodRef, Resources, Text};

/// How long the watch gets to show a write before it is made again.
const REPEAT_AFTER: Duration = Duration::from_mins(1);
/// How long a placeholder that a finalizer holds may keep its heir waiting.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const DELETE_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// After this many refusals to delete a placeholder, its heir stops waiting for it.
const MAX_REFUSED_DELETES: u8 = 10;

#[derive(Debug)]
pub struct Shown {
    pub name: Text,
    /// Set once the watch has shown it.
    pub pod: Option<PodId>,
    pub deleting: bool,
    refused_deletes: u8,
}

impl Engine {
    /// Creates or deletes a slot's placeholder, if it is time to.
    pub(crate) fn sync_placeholder(&mut self, id: SlotId) {
        let slot = &self.slots[id];
        let gang = self.apps[slot.app].gang.as_deref();
        let wanted = match slot.role {
            Role::Beacon => true,
            Role::Unused | Role::Credit(_) => {
                slot.seat.is_some() && gang.is_some_and(|gang| !gang.bare)
            }
            // A pod says itself when it is ready to swap.
            Role::Leaving(Heir::Pod(_)) => return,
            Role::Leaving(_) => false,
        };
        let may_create = !matches!(slot.role, Role::Credit(_))
            && slot.after.is_none()
            && !gang.is_some_and(|gang| gang.gathering);
        match (&slot.placeholder, wanted) {
            (None, true) if may_create => {
                let name = self.placeholder_name(id);
                self.slots
                    .by_name
                    .insert((self.slots[id].member.namespace.clone(), name.clone()), id);
                self.slots[id].placeholder =
                    Some(Shown { name, pod: None, deleting: false, refused_deletes: 0 });
                self.create_placeholder(id);
            }
            (Some(_), false) => self.delete_placeholder(id),
            _ => {}
        }
    }

    pub(super) fn delete_placeholder(&mut self, id: SlotId) {
        if let Some(Shown { pod: Some(pod), deleting: deleting @ false, .. }) =
            &mut self.slots[id].placeholder
        {
            *deleting = true;
            let pod = &self.pods[*pod].pod;
            let patience = if pod.occupant.terminating { STUCK_AFTER } else { REPEAT_AFTER };
            self.effects.act(Action::DeletePlaceholder(pod.reference()));
            self.timers.set(Timer::Slot(id), self.effects.now + patience);
        }
    }

    /// One that no slot is waiting for is left from an earlier leader, and is removed.
    pub(crate) fn placeholder_appeared(&mut self, pod: PodId) {
        let reference = self.pods[pod].pod.reference();
        let expected = self.slot_named(&reference.namespace, &reference.name);
        let expected = expected.filter(|slot| {
            self.slots[*slot].placeholder.as_ref().is_some_and(|shown| shown.pod.is_none())
        });
        let id = expected.unwrap_or_else(|| self.slot_for_stray(pod));
        self.timers.cancel(Timer::Slot(id));
        self.attach(id, pod);
        let app = self.slots[id].app;
        if let Some(gang) = self.apps[app].gang.as_mut() {
            gang.unshown.remove(&id);
        }
        self.placeholder_changed(id, pod);
        self.open_if_reserved(app);
        self.end_if_idle(app);
    }

    pub(crate) fn placeholder_changed(&mut self, id: SlotId, pod: PodId) {
        let stored = &self.pods[pod].pod;
        let (has_ended, terminating) = (stored.status.has_ended(), stored.occupant.terminating);
        let slot = &self.slots[id];
        // Admission may have added to it: a sidecar, a LimitRange's defaults, overhead.
        let added = stored.occupant.shape.requests.beyond(&slot.size);
        if !added.is_zero() && matches!(slot.role, Role::Unused | Role::Credit(_)) {
            self.slots[id].size += &added;
            self.set_room(id, self.slots[id].size.clone(), true);
            self.set_charge(id, self.slots[id].size.clone());
        }
        match self.slots[id].role {
            Role::Unused if has_ended || terminating => {
                let (app, group, pause) =
                    (self.slots[id].app, self.slots[id].group, self.note_loss(id));
                let ask = self.new_ask(app, Want::Absent(group), Some(id), true);
                self.rest(ask, pause, Wait::Retrying { cause: "its placeholder ended".into() });
            }
            Role::Beacon => self.mark_beacon(id),
            Role::Leaving(_)
                if terminating
                    && self.slots[id].placeholder.as_ref().is_some_and(|shown| shown.deleting) =>
            {
                self.timers.bring_forward(Timer::Slot(id), self.now() + STUCK_AFTER);
            }
            Role::Leaving(Heir::Pod(heir)) => self.advance(heir),
            _ => self.sync_placeholder(id),
        }
    }

    pub(crate) fn placeholder_gone(&mut self, id: SlotId) {
        self.detach(id);
        let app = self.slots[id].app;
        if !matches!(self.slots[id].role, Role::Leaving(_)) {
            let pause = self.note_loss(id);
            return self.timers.set(Timer::Slot(id), self.now() + pause);
        }
        match self.remove_slot(id) {
            Heir::Pod(pod) => self.advance(pod),
            Heir::Slot(next) => self.sync_placeholder(next),
            Heir::Nobody | Heir::Ask(_) => {}
        }
        self.end_if_idle(app);
    }

    /// No refusal turns a gang into single pods: it keeps its slots and does without placeholders.
    pub(crate) fn placeholder_refused(&mut self, placeholder: &Placeholder, refusal: &Refusal) {
        let Some(id) = self.slot_named(&placeholder.app.namespace, &placeholder.name) else {
            return;
        };
        if self.slots[id].placeholder.as_ref().is_some_and(|shown| shown.pod.is_some()) {
            return;
        }
        let (role, app) = (self.slots[id].role, self.slots[id].app);
        self.placeholder_gone(id);
        match role {
            Role::Beacon => self.timers.set(Timer::Slot(id), self.now() + REPEAT_AFTER),
            Role::Unused | Role::Credit(_) => {
                self.do_without_placeholders(
                    app,
                    &format!("a placeholder was refused: {}", refusal.message),
                );
            }
            _ => {}
        }
    }

    pub(crate) fn placeholder_delete_refused(&mut self, pod: &PodRef) {
        let Some(id) = self.slot_named(&pod.namespace, &pod.name) else { return };
        let Some(shown) = &mut self.slots[id].placeholder else { return };
        shown.refused_deletes = shown.refused_deletes.saturating_add(1);
        if shown.refused_deletes < MAX_REFUSED_DELETES {
            self.timers.set(Timer::Slot(id), self.now() + DELETE_AGAIN_AFTER);
        } else {
            self.stop_waiting_for(id);
        }
    }

    pub(crate) fn slot_timer_fired(&mut self, id: SlotId) {
        let slot = &mut self.slots[id];
        let (app, is_leaving) = (slot.app, matches!(slot.role, Role::Leaving(_)));
        match &mut slot.placeholder {
            None if slot.role == Role::Unused && slot.seat.is_none() => {
                self.retire(id, Heir::Nobody);
                self.end_if_idle(app);
            }
            None => self.sync_placeholder(id),
            // If it turns up after all, it is a stray.
            Some(Shown { pod: None, .. }) if is_leaving => self.placeholder_gone(id),
            Some(Shown { pod: None, .. }) => self.create_placeholder(id),
            Some(Shown { pod: Some(pod), deleting, .. }) => {
                if self.pods[*pod].pod.occupant.terminating {
                    self.stop_waiting_for(id);
                } else if std::mem::take(deleting) {
                    self.delete_placeholder(id);
                } else if slot.role == Role::Beacon {
                    self.mark_beacon(id);
                }
            }
        }
    }

    /// Makes a running gang's placeholder a slot again after a restart, if it is fit to be one.
    pub(crate) fn adopt_placeholder(&mut self, pod: PodId) -> bool {
        let stored = &self.pods[pod].pod;
        let is_usable = !stored.occupant.terminating && self.pods[pod].seat.is_some();
        let Some(app) = self.running_gang_of(pod).filter(|_| is_usable) else { return false };
        let Some(group) = self.group_for(app, pod) else { return false };
        let (member, seat) =
            (template_of(&self.pods[pod].pod.occupant), self.pods[pod].seat.take());
        let id = self.new_slot(app, group, &member, seat);
        self.attach(id, pod);
        true
    }

    /// A gang that was cut off while it made its placeholders starts again whole, and goes first.
    fn slot_for_stray(&mut self, pod: PodId) -> SlotId {
        self.follow_node_name(pod);
        // Even with its application gone, it is charged to its queue until it goes.
        let app = self.app_for(pod);
        let entry = &mut self.pods[pod];
        let (member, seat) = (entry.pod.occupant.clone(), entry.seat.take());
        let id = self.insert_slot(app, 0, &member, seat, Role::Leaving(Heir::Nobody));
        if seat.is_some() {
            self.set_charge(id, member.shape.requests.clone());
            if let Some(Phase::Waiting(ask)) = self.apps[app].gang.as_ref().map(|gang| gang.phase) {
                self.make_urgent(ask, None);
            }
        }
        id
    }

    /// A placeholder that will not go keeps its room, but neither its quota nor its heir.
    fn stop_waiting_for(&mut self, id: SlotId) {
        let Role::Leaving(heir) = self.slots[id].role else { return };
        self.disinherit(id);
        self.set_charge(id, Resources::default());
        if let Some(node) = self.node_of_slot(id) {
            self.revalidate(node);
        }
        match heir {
            Heir::Pod(pod) => self.advance(pod),
            Heir::Slot(next) if self.slots.table.get(next).is_some() => self.sync_placeholder(next),
            Heir::Ask(ask) => self.victim_gone(ask, None),
            Heir::Slot(_) | Heir::Nobody => {}
        }
    }

    /// A slot has lost its placeholder. Returns how long to wait for the next, which grows.
    fn note_loss(&mut self, id: SlotId) -> Duration {
        let slot = &mut self.slots[id];
        let reserving =
            self.apps[slot.app].gang.as_mut().filter(|gang| gang.phase == Phase::Reserving);
        if let Some(gang) = reserving.filter(|gang| !gang.bare && slot.seat.is_some()) {
            gang.unshown.insert(id);
        }
        back_off_pause(&mut slot.setbacks)
    }

    fn attach(&mut self, id: SlotId, pod: PodId) {
        let PodRef { namespace, name, .. } = self.pods[pod].pod.reference();
        self.pods[pod].stage = Stage::Placeholder(id);
        self.slots.by_name.insert((namespace, name.clone()), id);
        self.slots[id].placeholder =
            Some(Shown { name, pod: Some(pod), deleting: false, refused_deletes: 0 });
        if let Some(seat) = self.slots[id].seat {
            self.framework.confirm(seat, Sitter::Slot(id));
        }
    }

    fn detach(&mut self, id: SlotId) {
        let slot = &mut self.slots[id];
        let Some(shown) = slot.placeholder.take() else { return };
        let key = (slot.member.namespace.clone(), shown.name);
        if self.slots.by_name.get(&key) == Some(&id) {
            self.slots.by_name.remove(&key);
        }
    }

    fn slot_named(&self, namespace: &Text, name: &Text) -> Option<SlotId> {
        self.slots.by_name.get(&(namespace.clone(), name.clone())).copied()
    }

    /// `ph-<application>-<random>`, a valid host name whatever the application is called.
    fn placeholder_name(&mut self, id: SlotId) -> Text {
        let app = &self.apps[self.slots[id].app].key.id;
        let tidy = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let app: String = app.chars().take(40).map(tidy).collect();
        smol_str::format_smolstr!("ph-{app}-{:010x}", self.slots.names.u64(..1 << 40))
    }

    fn create_placeholder(&mut self, id: SlotId) {
        self.timers.set(Timer::Slot(id), self.now() + REPEAT_AFTER);
        let slot = &self.slots[id];
        let (app_id, Some(shown)) = (slot.app, &slot.placeholder) else { return };
        let app = &self.apps[app_id];
        let Some(owner) = app.driver.or(app.founder).map(|pod| &self.pods[pod]) else { return };
        let (membership, group) = (owner.membership(), app.group(Some(slot.group)));
        self.effects.act(Action::CreatePlaceholder(Box::new(Placeholder {
            name: shown.name.clone(),
            app: app.key.clone(),
            task_group: group.map(|group| group.name.clone()).unwrap_or_default(),
            node: self.node_of_slot(id).map(|node| self.framework.nodes()[node].name.clone()),
            member: slot.member.clone(),
            annotations: group.map(|group| group.annotations.clone()).unwrap_or_default(),
            owner: owner.pod.reference(),
            scheduler_name: membership.scheduler_name.clone(),
            priority_class: membership.priority_class.clone(),
            pull_secrets: membership.pull_secrets.clone(),
            record: self.record(app_id, Some(slot.group)),
            image: self.config.settings.placeholders.image.as_str().into(),
        })));
    }
}
