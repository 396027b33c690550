//! What a change of node means for the room that is promised on it, and for pods that are stuck there.

use super::pods::PodState;
use super::slots::SlotState;
use super::{Applications, Context};
use crate::engine::framework::Candidate;
use crate::engine::ids::{AppId, PodId, SlotId};
use crate::engine::nodes::{NodeId, SeatId, Sitter};

impl Applications {
    /// `matters` is false where only its annotations or the swap taint have changed.
    pub fn node_changed(&mut self, node: NodeId, matters: bool, cx: &mut Context) {
        if !cx.effects.leading() {
            return;
        }
        self.swap_taints.sync(node, cx.placement.nodes(), cx.effects);
        if matters {
            let sitters = cx.placement.nodes().seats_on(node).map(|seat| seat.sitter);
            for sitter in sitters.collect::<Vec<_>>() {
                if let Sitter::Pod(pod) = sitter {
                    self.abandon_if_stuck(pod, cx);
                }
            }
            self.revalidate(node, cx);
        }
    }

    /// A deleted pod on a dead node stays until someone removes it or the node. Once its grace
    /// period is over it no longer counts as its application's.
    pub(super) fn abandon_if_stuck(&mut self, id: PodId, cx: &mut Context) {
        let entry = &self.pods[id];
        let is_overdue = entry.pod.deleted_by.is_some_and(|deadline| deadline <= cx.now());
        let seat = entry.seat.filter(|_| is_overdue && entry.state() == PodState::Bound);
        let node = seat.map(|seat| cx.placement.nodes().node(cx.placement.node_of(seat)));
        if node.is_some_and(|node| node.is_none_or(|node| node.is_dead())) {
            cx.line.departed(Sitter::Pod(id), None, cx.placement);
            self.withdraw(id, cx);
            self.pods[id].go(PodState::Abandoned);
            self.follow_node_name(id, cx);
        }
    }

    /// Moves the slots and the unbound pods that this node can no longer take.
    pub(super) fn revalidate(&mut self, node: NodeId, cx: &mut Context) {
        let sitters = cx.placement.nodes().seats_on(node).map(|seat| seat.sitter);
        let is_promised = |sitter: &Sitter| match *sitter {
            Sitter::Pod(pod) => matches!(self.pods[pod].state(), PodState::Seated { .. }),
            Sitter::Slot(slot) => self.slots[slot].state() == SlotState::Unused,
            Sitter::Foreign | Sitter::Tentative => false,
        };
        let mut promised: Vec<_> = sitters.filter(is_promised).collect();
        promised.sort_unstable();
        for sitter in promised {
            match sitter {
                Sitter::Pod(pod) => self.revalidate_pod(pod, cx),
                Sitter::Slot(slot) => self.revalidate_slot(slot, cx),
                Sitter::Foreign | Sitter::Tentative => {}
            }
        }
    }

    /// Moves an unused slot whose node no longer takes its member.
    pub(super) fn revalidate_slot(&mut self, id: SlotId, cx: &mut Context) {
        let slot = self.slots.get(id).filter(|slot| slot.state() == SlotState::Unused);
        let Some((slot, seat)) = slot.and_then(|slot| Some((slot, slot.seat?))) else { return };
        if !self.still_fits(slot.app, seat, slot.placeholder.is_none() && slot.after.is_none(), cx)
        {
            self.relocate(id, cx);
        }
    }

    fn revalidate_pod(&mut self, id: PodId, cx: &mut Context) {
        let entry = &self.pods[id];
        if let (PodState::Seated { after }, Some(app), Some(seat)) =
            (entry.state(), entry.app, entry.seat)
            && !self.still_fits(app, seat, after.is_none(), cx)
            && !self.undo_if_reserving(app, cx)
        {
            self.reseat(app, id, cx);
        }
    }

    /// Holds are lifted first: they never take room that has been given.
    fn still_fits(&self, app: AppId, seat: SeatId, check_room: bool, cx: &mut Context) -> bool {
        cx.line.lift_holds(cx.placement);
        cx.placement.nodes()[seat].occupant.clone().is_some_and(|occupant| {
            let (app, now) = (&self.apps[app].key, cx.now());
            cx.placement.still_fits(seat, &Candidate::new(&occupant, app, now), check_room)
        })
    }
}
