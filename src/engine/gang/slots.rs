//! Slots: room and quota for one member, and how they pass to whoever comes next.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;

use super::Phase;
use super::placeholders::Shown;
use crate::engine::Engine;
use crate::engine::ids::{AppId, AskId, PodId, SlotId, Table};
use crate::engine::nodes::{NodeId, Seat, SeatId, Sitter};
use crate::engine::pods::Stage;
use crate::engine::timers::Timer;
use crate::engine::waiting::{Trigger, Want};
use crate::model::{Occupant, Resources, Text};

#[derive(Debug)]
pub struct Slot {
    pub app: AppId,
    pub group: usize,
    pub member: Arc<Occupant>,
    /// What it takes when whole. A stored placeholder can be larger than its member.
    pub size: Resources,
    /// `None` for quota alone, and for a beacon.
    pub seat: Option<SeatId>,
    pub charged: Resources,
    pub role: Role,
    pub placeholder: Option<Shown>,
    /// The slot whose placeholder has to go before this one gets its own.
    pub after: Option<SlotId>,
    /// How many placeholders it, and the slots before it, have lost.
    pub setbacks: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Unused,
    /// An ask may use its room and quota.
    Credit(AskId),
    /// An unbound placeholder that shows autoscalers what is missing. It holds nothing.
    Beacon,
    /// It lasts until its placeholder is gone, and holds only what its heir does not.
    Leaving(Heir),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heir {
    Nobody,
    Pod(PodId),
    Slot(SlotId),
    /// An ask that took the slot from its gang, and rests until it is gone.
    Ask(AskId),
}

impl Slot {
    pub fn awaits_replacement(&self) -> bool {
        self.role == Role::Unused && self.seat.is_none()
    }

    pub fn is_leaving_a_node(&self) -> bool {
        matches!(self.role, Role::Leaving(_)) && self.seat.is_some()
    }
}

#[derive(Debug)]
pub struct Slots {
    pub table: Table<SlotId, Slot>,
    /// By the namespace and name of the placeholder.
    pub(super) by_name: HashMap<(Text, Text), SlotId>,
    pub(super) names: fastrand::Rng,
}

impl Slots {
    pub fn new(seed: u64) -> Self {
        Self {
            table: Table::default(),
            by_name: HashMap::default(),
            names: fastrand::Rng::with_seed(seed),
        }
    }
}

impl Index<SlotId> for Slots {
    type Output = Slot;
    fn index(&self, slot: SlotId) -> &Slot {
        &self.table[slot]
    }
}

impl IndexMut<SlotId> for Slots {
    fn index_mut(&mut self, slot: SlotId) -> &mut Slot {
        &mut self.table[slot]
    }
}

impl Engine {
    /// An unused slot, charged to the application. With no seat it holds quota alone.
    pub(crate) fn new_slot(
        &mut self,
        app: AppId,
        group: usize,
        member: &Arc<Occupant>,
        seat: Option<SeatId>,
    ) -> SlotId {
        let id = self.insert_slot(app, group, member, seat, Role::Beacon);
        self.set_charge(id, member.shape.requests.clone());
        self.set_role(id, Role::Unused);
        let gang = self.gang_mut(app);
        if gang.phase == Phase::Reserving && !gang.bare && seat.is_some() {
            gang.unshown.insert(id);
        }
        id
    }

    pub(super) fn insert_slot(
        &mut self,
        app: AppId,
        group: usize,
        member: &Arc<Occupant>,
        seat: Option<SeatId>,
        role: Role,
    ) -> SlotId {
        let id = self.slots.table.insert(Slot {
            app,
            group,
            member: member.clone(),
            size: member.shape.requests.clone(),
            seat,
            charged: Resources::default(),
            role,
            placeholder: None,
            after: None,
            setbacks: 0,
        });
        if let Some(seat) = seat {
            self.framework.confirm(seat, Sitter::Slot(id));
        }
        self.apps[app].slots.insert(id);
        id
    }

    pub(crate) fn set_role(&mut self, id: SlotId, role: Role) {
        let slot = &mut self.slots[id];
        let was = std::mem::replace(&mut slot.role, role);
        let app = slot.app;
        if matches!(role, Role::Leaving(_)) && !matches!(was, Role::Leaving(_)) {
            let charged = slot.charged.clone();
            self.adjust_outgoing(app, |total| *total += &charged);
        }
        let slot = &self.slots[id];
        if role == Role::Unused && slot.seat.is_none() {
            self.timers.set(
                Timer::Slot(id),
                self.effects.now + self.config.settings.gangs.replacement_hold,
            );
        }
        let Some(gang) = &mut self.apps[app].gang else { return };
        if role == Role::Unused {
            gang.groups[slot.group].unused.insert(id);
        } else if was == Role::Unused {
            gang.groups[slot.group].unused.remove(&id);
        }
        if matches!(role, Role::Leaving(_)) {
            gang.unshown.remove(&id);
        }
    }

    /// Passes a slot to an heir that has just been given `seat`. Until the placeholder is gone the
    /// two together hold the larger of their sizes, so nobody sees a gap or a double charge.
    pub(crate) fn hand_over(&mut self, id: SlotId, heir: Heir, seat: SeatId) {
        let Seat { node, room, .. } = self.framework.nodes()[seat].clone();
        let size = self.slots[id].size.clone();
        let excess = size.beyond(&room);
        let same_node = self.node_of_slot(id) == Some(node);
        self.set_room(id, if same_node { excess } else { size }, false);
        self.set_charge(id, self.slots[id].charged.beyond(&room));
        match heir {
            Heir::Pod(pod) => self.pods[pod].stage = Stage::Seated { after: Some(id) },
            Heir::Slot(slot) => {
                (self.slots[slot].after, self.slots[slot].setbacks) =
                    (Some(id), self.slots[id].setbacks);
            }
            Heir::Nobody | Heir::Ask(_) => {}
        }
        self.retire(id, heir);
    }

    /// Starts a slot on its way out.
    pub(crate) fn retire(&mut self, id: SlotId, heir: Heir) {
        self.set_role(id, Role::Leaving(heir));
        if let Some(earlier) = self.slots[id].after.take() {
            // The room that it was waiting for is still taken, so its heir has to wait too.
            self.slots[earlier].role = Role::Leaving(heir);
            self.count_whole(earlier);
            self.slots[id].role = Role::Leaving(Heir::Nobody);
            match heir {
                Heir::Pod(pod) => self.pods[pod].stage = Stage::Seated { after: Some(earlier) },
                Heir::Slot(slot) => self.slots[slot].after = Some(earlier),
                Heir::Ask(ask) => self.await_also(ask, earlier),
                Heir::Nobody => {}
            }
        }
        if self.slots[id].placeholder.is_some() {
            self.sync_placeholder(id);
        } else {
            self.remove_slot(id);
        }
    }

    /// The heir no longer comes, so the placeholder's whole room and quota count again.
    pub(crate) fn disinherit(&mut self, id: SlotId) {
        match std::mem::replace(&mut self.slots[id].role, Role::Leaving(Heir::Nobody)) {
            Role::Leaving(Heir::Pod(pod)) => self.pods[pod].stage = Stage::Seated { after: None },
            Role::Leaving(Heir::Slot(slot)) => self.slots[slot].after = None,
            _ => {}
        }
        self.count_whole(id);
        self.sync_placeholder(id);
    }

    fn count_whole(&mut self, id: SlotId) {
        let size = self.slots[id].size.clone();
        self.set_room(id, size.clone(), false);
        self.set_charge(id, size);
    }

    /// Removes a leaving slot that has no placeholder, and returns its heir, who may now go on.
    pub(super) fn remove_slot(&mut self, id: SlotId) -> Heir {
        let Role::Leaving(heir) = self.slots[id].role else { return Heir::Nobody };
        self.timers.cancel(Timer::Slot(id));
        self.set_charge(id, Resources::default());
        let slot = self.slots.table.remove(id);
        self.apps[slot.app].slots.remove(&id);
        if self.namespaces.headroom.contains_key(&slot.member.namespace) {
            self.line.stir(Trigger::NamespaceQuota(slot.member.namespace.clone()));
        }
        let freed = slot.seat.map(|seat| self.free_seat(seat));
        match heir {
            Heir::Pod(pod) => self.pods[pod].stage = Stage::Seated { after: None },
            Heir::Slot(next) => self.slots[next].after = None,
            Heir::Ask(ask) => self.victim_gone(ask, freed),
            Heir::Nobody => {}
        }
        heir
    }

    /// Releases the slots that no pod has come for. Quota that is held for a lost member's
    /// replacement has a deadline of its own, and stays unless `replacements_too`.
    pub(crate) fn give_up_unused_slots(&mut self, app: AppId, replacements_too: bool) {
        let Some(gang) = &mut self.apps[app].gang else { return };
        gang.groups.iter_mut().for_each(|group| group.owed = 0);
        let wanted: Vec<_> = gang.groups.iter().flat_map(|group| &group.wanted).copied().collect();
        for ask in wanted {
            if let Some(slot) = self.remove_ask(ask) {
                self.retire(slot, Heir::Nobody);
            }
        }
        let unused: Vec<_> =
            self.gang(app).groups.iter().flat_map(|group| &group.unused).copied().collect();
        for slot in unused {
            if replacements_too || !self.slots[slot].awaits_replacement() {
                self.retire(slot, Heir::Nobody);
            }
        }
    }

    /// Moves an unused slot whose node no longer takes its member.
    pub(crate) fn revalidate_slot(&mut self, id: SlotId) {
        let Some(Slot { app, seat: Some(seat), role: Role::Unused, placeholder, after, .. }) =
            self.slots.table.get(id)
        else {
            return;
        };
        let (app, check_room) = (*app, placeholder.is_none() && after.is_none());
        if !self.still_fits(app, *seat, check_room) {
            self.relocate(id);
        }
    }

    /// Asks for a slot like the group's template, on the credit of this one.
    pub(super) fn relocate(&mut self, id: SlotId) {
        let (app, group) = (self.slots[id].app, self.slots[id].group);
        if !self.undo_if_reserving(app) {
            self.new_ask(app, Want::Absent(group), Some(id), true);
        }
    }

    pub(crate) fn node_of_slot(&self, id: SlotId) -> Option<NodeId> {
        self.slots[id].seat.map(|seat| self.framework.nodes()[seat].node)
    }

    /// Changes what a slot takes on its node. Placement rules see its member only if `occupied`.
    pub(super) fn set_room(&mut self, id: SlotId, room: Resources, occupied: bool) {
        let Some(seat) = self.slots[id].seat else { return };
        let old = self.framework.vacate(seat);
        let occupant = occupied.then(|| self.slots[id].member.clone());
        self.put_back(Seat { room, occupant, ..old });
    }

    pub(super) fn set_charge(&mut self, id: SlotId, charge: Resources) {
        let app = self.slots[id].app;
        let old = std::mem::replace(&mut self.slots[id].charged, charge.clone());
        if matches!(self.slots[id].role, Role::Leaving(_)) {
            self.adjust_outgoing(app, |total| {
                *total += &charge;
                *total -= &old;
            });
        }
        self.charge(app, &charge.beyond(&old));
        self.discharge(app, &old.beyond(&charge));
    }
}
