//! A member comes for its slot, which may turn out to be of the wrong size or in the wrong place.

use std::sync::Arc;

use super::formation::template_of;
use super::{Phase, Role};
use crate::engine::Engine;
use crate::engine::ids::{AppId, AskId, PodId, SlotId};
use crate::engine::nodes::{SeatId, Sitter};
use crate::engine::waiting::{Ask, Member, Want, candidate};

/// How many of a group's other slots are tried before the member looks elsewhere.
const OTHER_SLOTS_TRIED: usize = 16;

impl Engine {
    /// Puts a pod of an admitted gang in line, on the credit of a slot if its group has one.
    pub(crate) fn ask_as_member(&mut self, pod: PodId) {
        let (Some(app), Some(index)) = (self.pods[pod].app, self.pods[pod].group) else { return };
        self.keep_gathering(app);
        let group = &mut self.gang_mut(app).groups[index];
        let (credit, urgent) = if let Some(slot) = group.unused.first() {
            (Some(*slot), true)
        } else if let Some(ask) = group.wanted.first().copied() {
            (self.remove_ask(ask), true)
        } else {
            let owed = group.owed > 0;
            group.owed -= u32::from(owed);
            (None, owed)
        };
        self.new_ask(app, Want::Pod(pod), credit, urgent);
        if self.correct_estimate(app, index, pod) {
            self.correct_slots(app, index);
        }
    }

    /// Takes a group's first real member as its template. True if that changed anything.
    pub(super) fn correct_estimate(&mut self, app: AppId, index: usize, pod: PodId) -> bool {
        let real = self.pods[pod].pod.occupant.clone();
        let group = &mut self.gang_mut(app).groups[index];
        if std::mem::replace(&mut group.corrected, true) {
            return false;
        }
        let estimate = std::mem::replace(&mut group.template, template_of(&real));
        let (expected, found) = (&estimate.shape.requests, &real.shape.requests);
        if expected != found && group.min > 0 {
            let message = format!(
                "task group {:?} was sized at {expected}, but this pod requests {found}; its slots now follow the pod",
                group.name
            );
            self.notify(pod, "SlotsResized", message);
        }
        true
    }

    /// Seats the one member of an ask where one of its group's slots is.
    pub(crate) fn seat_in_slot(&mut self, id: AskId, members: &[Member]) -> Option<SeatId> {
        let ask = &self.line.asks[id];
        let (credit, app) = (ask.credit?, ask.app);
        // A slot that is moved must not settle back where its placeholder failed.
        let failed_here = self.slots[credit].placeholder.as_ref().and_then(|shown| shown.pod);
        if members[0].pod.is_none()
            && failed_here.is_some_and(|pod| self.pods[pod].pod.status.has_ended())
        {
            return None;
        }
        if let Some(seat) = self.seat_in(credit, id, &members[0]) {
            return Some(seat);
        }
        let others = self.apps[app].group(members[0].group)?.unused.iter().copied();
        let alike = |slot: &SlotId| self.slots[*slot].charged == self.slots[credit].charged;
        let others: Vec<_> = others
            .take(OTHER_SLOTS_TRIED)
            .filter(alike)
            .filter(|_| members[0].pod.is_some())
            .collect();
        others.into_iter().find_map(|other| {
            let seat = self.seat_in(other, id, &members[0])?;
            self.set_role(credit, Role::Unused);
            self.set_role(other, Role::Credit(id));
            self.line.asks[id].credit = Some(other);
            self.effects.evacuate.extend(self.node_of_slot(credit));
            Some(seat)
        })
    }

    /// The pod is ready, so the placeholder goes: behind a fence, if another scheduler is waiting.
    pub(crate) fn begin_swap(&mut self, slot: SlotId, pod: PodId) {
        if self.fence_is_ready(slot, pod) {
            self.delete_placeholder(slot);
        }
    }

    /// A member is being taken away. Its replacement goes first, and may be waiting already.
    pub(crate) fn expect_replacement(&mut self, app: AppId, index: usize) {
        if self.gang(app).groups[index].min == 0 {
            return;
        }
        match self.waiting_member(app, index, |ask| !ask.urgent) {
            Some(ask) => self.make_urgent(ask, None),
            None => self.gang_mut(app).groups[index].owed += 1,
        }
    }

    /// A lost member has gone, and its quota is kept for its replacement.
    pub(super) fn hold_for_replacement(&mut self, app: AppId, index: usize, lost: PodId) {
        let has_its_name = self.has_its_name(app);
        let group = &mut self.gang_mut(app).groups[index];
        group.owed = group.owed.saturating_sub(1);
        let held = group.seated as usize + group.unused.len() + group.wanted.len();
        if held >= group.min as usize || !has_its_name {
            return;
        }
        let member = template_of(&self.pods[lost].pod.occupant);
        let slot = self.new_slot(app, index, &member, None);
        if let Some(ask) = self.waiting_member(app, index, |ask| ask.credit.is_none()) {
            self.make_urgent(ask, Some(slot));
        }
    }

    fn waiting_member(&self, app: AppId, group: usize, wanted: fn(&Ask) -> bool) -> Option<AskId> {
        self.apps[app].asks.iter().copied().find(|ask| {
            let ask = &self.line.asks[*ask];
            wanted(ask) && matches!(ask.want, Want::Pod(pod) if self.pods[pod].group == Some(group))
        })
    }

    pub(super) fn make_urgent(&mut self, id: AskId, credit: Option<SlotId>) {
        self.leave_line(id);
        self.unready(id);
        self.line.asks[id].urgent = true;
        if let Some(slot) = credit {
            self.line.asks[id].credit = credit;
            self.set_role(slot, Role::Credit(id));
        }
        self.make_ready(id);
    }

    /// After a restart, takes again the slots of a gang that had no placeholders to show for them.
    pub(crate) fn reserve_owed_slots(&mut self, app: AppId) {
        for index in 0..self.gang(app).groups.len() {
            let group = &mut self.gang_mut(app).groups[index];
            let owed = if group.corrected {
                std::mem::take(&mut group.owed) as usize
            } else {
                group.min as usize
            };
            let held = if group.corrected { 0 } else { group.unused.len() + group.wanted.len() };
            group.owed = 0;
            for _ in held..owed {
                self.new_ask(app, Want::Absent(index), None, true);
            }
        }
    }

    fn seat_in(&mut self, slot: SlotId, id: AskId, member: &Member) -> Option<SeatId> {
        let lifted = self.framework.vacate(self.slots[slot].seat?);
        let node = lifted.node;
        let fits = |engine: &mut Self| {
            let ask = &engine.line.asks[id];
            let pod = candidate(member, ask, &engine.apps[ask.app], engine.effects.now);
            engine.framework.fits(&pod, node)
        };
        // A slot's own room is never held against its member; room beyond it may be.
        let within_slot = member.occupant.shape.requests.fits_in(&lifted.room);
        let fits = fits(self) || (within_slot && self.lift_holds() && fits(self));
        let seat = fits.then(|| self.framework.seat(node, &member.occupant, Sitter::Tentative));
        self.put_back(lifted);
        seat
    }

    /// Makes a group's unused slots like its corrected template, in place where that needs no write.
    fn correct_slots(&mut self, app: AppId, index: usize) {
        let group = &self.gang(app).groups[index];
        let template = group.template.clone();
        for id in group.unused.clone() {
            if !matches!(self.gang(app).phase, Phase::Reserving | Phase::Running) {
                return;
            }
            let slot = &mut self.slots[id];
            if slot.seat.is_none() {
                continue;
            }
            if slot.member.shape.requests == template.shape.requests {
                slot.member = Arc::clone(&template);
                let size = slot.size.clone();
                self.set_room(id, size, true);
                self.revalidate_slot(id);
            } else {
                self.relocate(id);
            }
        }
    }
}
