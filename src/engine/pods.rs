//! Every scheduler's pods, and the room that they take.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Engine;
use super::framework::Change;
use super::ids::{AppId, AskId, PodId, SlotId, Table};
use super::nodes::{Seat, SeatId, Sitter};
use super::preemption::VICTIMS_GO_WITHIN;
use super::timers::Timer;
use super::waiting::Trigger;
use crate::model::{Membership, Pod, Shape, Uid};

#[derive(Debug)]
pub struct PodEntry {
    pub pod: Pod,
    pub seat: Option<SeatId>,
    /// Set while it is one of Muster's live pods.
    pub app: Option<AppId>,
    /// Its place among its gang's groups.
    pub group: Option<usize>,
    pub stage: Stage,
    /// How often it has been seated and has had to give the node up again.
    pub setbacks: u8,
    pub doom: Option<Doom>,
    /// Its seat is counted as on its way out.
    pub outgoing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Not Muster's, ended, gated, or seen by a standby.
    Outside,
    /// Waits for its gang to be admitted.
    WithGang,
    Asking(AskId),
    /// Has its room. It waits for its gang's placeholders, for pre-bind, or for the placeholder
    /// that it comes `after` to go.
    Seated {
        after: Option<SlotId>,
    },
    Binding,
    Bound,
    Placeholder(SlotId),
}

impl Stage {
    pub fn is_mid_swap(self) -> bool {
        matches!(self, Self::Seated { after: Some(_) })
    }
}

/// An end that the engine has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doom {
    Preempted {
        by: Option<AskId>,
    },
    /// The API server has just refused to let it be preempted.
    Spared,
    /// It should have gone long ago, so nothing waits for it any more.
    Overdue,
    TimedOut,
}

impl PodEntry {
    /// For Muster's own pods only.
    pub fn membership(&self) -> &Membership {
        self.pod.membership.as_deref().expect("only Muster's pods join applications")
    }
}

#[derive(Debug, Default)]
pub struct Pods {
    pub table: Table<PodId, PodEntry>,
    by_uid: HashMap<Uid, PodId>,
    shapes: HashSet<Arc<Shape>>,
    /// The number of shapes at which the unused ones are dropped.
    purge_at: usize,
    /// The pod that was stored last.
    latest: Option<PodId>,
}

impl Index<PodId> for Pods {
    type Output = PodEntry;
    fn index(&self, pod: PodId) -> &PodEntry {
        &self.table[pod]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, pod: PodId) -> &mut PodEntry {
        &mut self.table[pod]
    }
}

impl Pods {
    pub fn find(&self, uid: &str) -> Option<PodId> {
        self.by_uid.get(uid).copied()
    }

    /// Stores a pod's new state and returns the old one. An unchanged occupant keeps its address.
    fn store(&mut self, mut pod: Pod) -> (PodId, Option<Pod>) {
        let known = self.find(pod.uid());
        // An application's pods mostly come together, and then one copy of what they say serves all.
        let latest = self.latest.replace(known.unwrap_or(self.table.next_id()));
        let [before, latest] = [known, latest].map(|id| Some(&self.table.get(id?)?.pod));
        let mut others = before.into_iter().chain(latest);
        if let Some(like) = others.find(|other| other.membership == pod.membership) {
            pod.membership.clone_from(&like.membership);
        }
        match before.map(|before| &before.occupant) {
            Some(same) if *same == pod.occupant => pod.occupant = same.clone(),
            _ => {
                let occupant = Arc::make_mut(&mut pod.occupant);
                let labels = latest.map(|latest| &latest.occupant.labels);
                if let Some(like) = labels.filter(|like| **like == occupant.labels) {
                    occupant.labels = like.clone();
                }
                self.intern(&mut occupant.shape);
            }
        }
        if let Some(id) = known {
            return (id, Some(std::mem::replace(&mut self.table[id].pod, pod)));
        }
        self.by_uid.insert(pod.uid().clone(), self.table.next_id());
        let stage = Stage::Outside;
        let entry = PodEntry {
            pod,
            seat: None,
            app: None,
            group: None,
            stage,
            setbacks: 0,
            doom: None,
            outgoing: false,
        };
        (self.table.insert(entry), None)
    }

    fn intern(&mut self, shape: &mut Arc<Shape>) {
        if let Some(known) = self.shapes.get(shape) {
            *shape = known.clone();
            return;
        }
        if self.shapes.len() >= self.purge_at {
            self.shapes.retain(|shape| Arc::strong_count(shape) > 1);
            self.purge_at = 2 * self.shapes.len() + 64;
        }
        self.shapes.insert(shape.clone());
    }
}

impl Engine {
    pub(super) fn pod_changed(&mut self, pod: Pod) {
        let (id, old) = self.pods.store(pod);
        let pod = &self.pods[id].pod;
        self.framework
            .observe(Change::Pod { old: old.as_ref(), new: Some(pod) }, &mut self.effects);
        self.fences.count_rivals(old.as_ref(), Some(pod));
        if !self.effects.leading || pod.membership.is_none() {
            return self.follow_node_name(id);
        }
        // What a pod is, is settled when it is first seen, whatever is done to its labels later.
        match self.pods[id].stage {
            Stage::Placeholder(slot) => self.placeholder_changed(slot, id),
            Stage::Outside if pod.is_placeholder() => self.placeholder_appeared(id),
            _ => self.member_changed(id, old.as_ref()),
        }
    }

    pub(super) fn pod_gone(&mut self, uid: &Uid) {
        let Some(id) = self.pods.find(uid) else { return };
        match self.pods[id].stage {
            Stage::Placeholder(slot) => self.placeholder_gone(slot),
            Stage::Outside => self.unseat(id),
            _ => self.withdraw(id),
        }
        self.timers.cancel(Timer::Doom(id));
        self.pods.by_uid.remove(uid);
        let pod = self.pods.table.remove(id).pod;
        self.framework.observe(Change::Pod { old: Some(&pod), new: None }, &mut self.effects);
        self.fences.count_rivals(Some(&pod), None);
    }

    /// Makes a pod's seat agree with what the API server says of it.
    pub(super) fn follow_node_name(&mut self, id: PodId) {
        let PodEntry { pod, seat, .. } = &self.pods[id];
        let Some(name) = pod.node.as_ref().filter(|_| !pod.status.has_ended()) else {
            return self.unseat(id);
        };
        let nodes = self.framework.nodes();
        let is_current = |seat: &Seat| {
            nodes[seat.node].name == *name
                && seat.occupant.as_ref().is_some_and(|seated| Arc::ptr_eq(seated, &pod.occupant))
        };
        if seat.is_some_and(|seat| is_current(&nodes[seat])) {
            return;
        }
        let (name, occupant) = (name.clone(), pod.occupant.clone());
        let sitter = if pod.membership.is_some() { Sitter::Pod(id) } else { Sitter::Foreign };
        self.unseat(id);
        let node = self.framework.node_id(&name);
        let seat = self.framework.seat(node, &occupant, sitter);
        self.take_seat(id, seat);
        if self.effects.leading && !occupant.shape.requests.is_zero() {
            self.settle_overdraft(node);
        }
    }

    /// Gives a pod a seat, and charges its application for it.
    pub(super) fn take_seat(&mut self, id: PodId, seat: SeatId) {
        let entry = &mut self.pods[id];
        entry.seat = Some(seat);
        self.line.stir_after_this_pass(Trigger::Surroundings);
        let Some(app) = entry.app else { return };
        self.apps[app].seated += 1;
        if let Some(group) = self.apps[app].group_mut(entry.group) {
            group.seated += 1;
        }
        let room = self.framework.nodes()[seat].room.clone();
        self.charge(app, &room);
        self.count_outgoing(id);
    }

    /// Keeps the books' `outgoing` in step with whether a seated pod is about to go.
    pub(super) fn count_outgoing(&mut self, id: PodId) {
        let entry = &self.pods[id];
        let preempted = matches!(entry.doom, Some(Doom::Preempted { .. }));
        let is_going =
            preempted || (entry.pod.occupant.terminating && entry.doom != Some(Doom::Overdue));
        self.set_outgoing(id, is_going);
        if is_going {
            self.timers.set_unless_pending(Timer::Doom(id), self.now() + VICTIMS_GO_WITHIN);
        }
    }

    fn set_outgoing(&mut self, id: PodId, outgoing: bool) {
        let entry = &mut self.pods[id];
        let (Some(app), Some(seat)) = (entry.app, entry.seat) else { return };
        if std::mem::replace(&mut entry.outgoing, outgoing) == outgoing {
            return;
        }
        let room = self.framework.nodes()[seat].room.clone();
        self.adjust_outgoing(app, |total| if outgoing { *total += &room } else { *total -= &room });
    }

    pub(super) fn unseat(&mut self, id: PodId) {
        self.set_outgoing(id, false);
        let entry = &mut self.pods[id];
        let Some(seat) = entry.seat.take() else { return };
        let (app, group) = (entry.app, entry.group);
        let seat = self.free_seat(seat);
        let Some(app) = app else { return };
        self.apps[app].seated -= 1;
        if let Some(group) = self.apps[app].group_mut(group) {
            group.seated -= 1;
        }
        self.discharge(app, &seat.room);
        // A pod that waits behind others may now be one that its application cannot do without.
        let is_short = self.apps[app].seated == 1
            || self.apps[app].group(group).is_some_and(|group| group.seated < group.min);
        if let Some(ask) = self.apps[app].asks.first().filter(|_| is_short) {
            self.make_ready(*ask);
        }
    }

    /// Gives up room for good, and wakes whoever might want it.
    pub(super) fn free_seat(&mut self, seat: SeatId) -> Seat {
        let seat = self.framework.vacate(seat);
        self.framework.forget_if_unused(seat.node);
        if seat.sitter == Sitter::Foreign {
            self.stir_nodes();
        } else if !seat.room.is_zero() {
            self.stir_room();
        }
        seat
    }

    /// Undoes the vacating of a pod's or a slot's seat for a trial.
    pub(super) fn put_back(&mut self, seat: Seat) {
        let sitter = seat.sitter;
        let id = self.framework.occupy(seat);
        match sitter {
            Sitter::Pod(pod) => self.pods[pod].seat = Some(id),
            Sitter::Slot(slot) => self.slots[slot].seat = Some(id),
            Sitter::Foreign | Sitter::Tentative => {}
        }
    }
}
