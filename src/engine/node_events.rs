//! What a change of node means for the room that is promised on it.

use super::Engine;
use super::framework::Candidate;
use super::gang::{Phase, Role};
use super::ids::AppId;
use super::nodes::{NodeId, SeatId, Sitter};
use super::pods::Stage;
use crate::model::{Node, Text};

impl Engine {
    pub(super) fn node_changed(&mut self, name: &Text, new: Option<Node>) {
        let id = self.framework.node_id(name);
        if self.framework.nodes().node(id) != new.as_ref() {
            let old = self.framework.replace_node(id, new, &mut self.effects);
            let new = self.framework.nodes().node(id);
            self.line.nodes_added += u64::from(old.is_none());
            let same_to_pods = old.zip(new).is_some_and(|(old, new)| {
                Node { fenced: new.fenced, annotations: new.annotations.clone(), ..old } == *new
            });
            if !same_to_pods {
                self.stir_nodes();
                self.revalidate(id);
            }
            if self.effects.leading {
                self.sync_fence(id);
            }
        }
        self.framework.forget_if_unused(id);
    }

    /// Another scheduler may have taken room that was promised but not yet bound.
    pub(super) fn settle_overdraft(&mut self, node: NodeId) {
        let state = &self.framework.nodes()[node];
        let overdrawn = state.node.is_some() && state.free.iter().any(|(_, free)| free < 0);
        if overdrawn {
            self.effects.evacuate.push(node);
        }
    }

    /// Moves the slots and the unbound pods that this node can no longer take.
    pub(super) fn revalidate(&mut self, node: NodeId) {
        if !self.effects.leading {
            return;
        }
        let nodes = self.framework.nodes();
        let promised = |sitter: &Sitter| match *sitter {
            Sitter::Pod(pod) => matches!(self.pods[pod].stage, Stage::Seated { .. }),
            Sitter::Slot(slot) => self.slots[slot].role == Role::Unused,
            Sitter::Foreign | Sitter::Tentative => false,
        };
        let sitters: Vec<_> =
            nodes.seats_on(node).map(|seat| seat.sitter).filter(promised).collect();
        if !sitters.is_empty() || nodes.node(node).is_none() {
            self.lift_holds();
        }
        for sitter in sitters {
            // Moving one may have undone its whole gang.
            match sitter {
                Sitter::Pod(pod) => {
                    let entry = &self.pods[pod];
                    let (Some(app), Some(seat)) = (entry.app, entry.seat) else { continue };
                    if !self.still_fits(app, seat, true) && !self.undo_if_reserving(app) {
                        self.reseat(pod);
                    }
                }
                Sitter::Slot(slot) => self.revalidate_slot(slot),
                Sitter::Foreign | Sitter::Tentative => {}
            }
        }
    }

    /// Runs the filters for a seat's occupant as if it were not there yet.
    pub(super) fn still_fits(&mut self, app: AppId, seat: SeatId, check_room: bool) -> bool {
        let seat = self.framework.vacate(seat);
        let fits = seat.occupant.as_ref().is_some_and(|occupant| {
            let app = &self.apps[app];
            let pod = Candidate {
                occupant,
                app: &app.key,
                waiting_since: self.effects.now,
                now: self.effects.now,
            };
            if check_room {
                return self.framework.fits(&pod, seat.node);
            }
            self.framework.allowed(&pod).contains(seat.node)
                && self.framework.admitted_room_aside(&pod, seat.node)
        });
        self.put_back(seat);
        fits
    }

    /// Until its first member is bound, a gang that loses any of its room starts again whole.
    pub(super) fn undo_if_reserving(&mut self, app: AppId) -> bool {
        let reserving =
            self.apps[app].gang.as_ref().is_some_and(|gang| gang.phase == Phase::Reserving);
        if reserving {
            self.undo_admission(app);
        }
        reserving
    }
}
