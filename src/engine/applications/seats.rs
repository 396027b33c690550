//! The room that pods take, and what their applications are charged for it.

use std::sync::Arc;

use super::eviction::VICTIMS_GO_WITHIN;
use super::pods::{Ending, PodEntry, PodState};
use super::{Applications, Context, Timer};
use crate::engine::ids::PodId;
use crate::engine::nodes::{Seat, SeatId, Sitter};
use crate::engine::placement::Placement;
use crate::engine::quota::Charge;

impl Applications {
    /// Makes a pod's seat agree with what the API server says of it.
    pub(super) fn follow_node_name(&mut self, id: PodId, cx: &mut Context) {
        let entry = &self.pods[id];
        let PodEntry { pod, seat, .. } = entry;
        let Some(name) = pod.node.clone().filter(|_| !pod.status.has_ended()) else {
            return drop(self.unseat(id, cx));
        };
        let nodes = cx.placement.nodes();
        let is_current = |seat: &Seat| {
            nodes[seat.node].name == name
                && seat.occupant.as_ref().is_some_and(|seated| Arc::ptr_eq(seated, &pod.occupant))
        };
        if seat.is_some_and(|seat| is_current(&nodes[seat])) {
            return;
        }
        let (occupant, sitter) = (pod.occupant.clone(), entry.sitter(id));
        self.unseat(id, cx);
        let node = cx.placement.node_id(&name);
        // Muster's own have their seats confirmed, with their runs.
        let first = if self.pods[id].app.is_some() { Sitter::Tentative } else { sitter };
        let seat = cx.placement.occupy(Seat::of(node, &occupant, first));
        self.take_seat(id, seat, cx);
        // Another scheduler may have taken room that was promised but not yet bound.
        let state = &cx.placement.nodes()[node];
        if cx.effects.leading()
            && state.node.is_some()
            && state.free.iter().any(|(_, free)| free < 0)
        {
            cx.effects.evacuate(node);
        }
    }

    /// Gives a pod a seat, and charges its application for it.
    pub(super) fn take_seat(&mut self, id: PodId, seat: SeatId, cx: &mut Context) {
        self.pods[id].seat = Some(seat);
        let Some(app) = self.pods[id].app else { return };
        let run = self.pods[id].run.unwrap_or_else(|| self.new_run(app, Some(id), cx));
        self.pods[id].run = Some(run);
        cx.placement.confirm(seat, Sitter::Pod(id), run);
        self.start_counting(app, &cx.placement.nodes()[seat].room, cx);
        self.apps[app].seated += 1;
        if let Some(group) = self.apps[app].group_mut(self.pods[id].group) {
            group.seated += 1;
        }
        cx.quotas.recharge(app, None, self.charge_of(id, cx.placement));
        self.count_leaving(id, cx);
    }

    /// Keeps the books in step with whether a seated pod is about to go.
    pub(super) fn count_leaving(&mut self, id: PodId, cx: &mut Context) {
        let entry = &self.pods[id];
        let (Some(app), Some(old)) = (entry.app, self.charge_of(id, cx.placement)) else { return };
        let is_leaving = match entry.ending {
            Some(Ending::Preempted) => true,
            Some(Ending::Overdue) => false,
            _ => entry.pod.occupant.terminating,
        };
        if is_leaving != old.is_leaving {
            cx.quotas.recharge(app, Some(old), Some(Charge { is_leaving, ..old }));
            self.pods[id].is_leaving = is_leaving;
        }
        if is_leaving {
            self.timers.set_unless_pending(Timer::Ending(id), cx.now() + VICTIMS_GO_WITHIN);
        }
    }

    /// Returns the seat that it had.
    pub(super) fn unseat(&mut self, id: PodId, cx: &mut Context) -> Option<Seat> {
        let (app, group, seat) = (self.pods[id].app, self.pods[id].group, self.pods[id].seat?);
        app.into_iter()
            .for_each(|app| cx.quotas.recharge(app, self.charge_of(id, cx.placement), None));
        (self.pods[id].seat, self.pods[id].is_leaving) = (None, false);
        if let Some(id) = app {
            self.stop_counting(id, &cx.placement.nodes()[seat].room, cx.now());
            self.refile_later(id, cx);
            let app = &mut self.apps[id];
            app.seated -= 1;
            app.group_mut(group).into_iter().for_each(|group| group.seated -= 1);
            // A pod that waits behind others may now be one that its application cannot do without.
            let is_short =
                app.seated == 1 || app.group(group).is_some_and(|group| group.is_short());
            app.entries
                .first()
                .filter(|_| is_short)
                .into_iter()
                .for_each(|it| cx.line.make_due(*it));
        }
        Some(cx.placement.free(seat))
    }

    pub(super) fn charge_of<'a>(&self, pod: PodId, placement: &'a Placement) -> Option<Charge<'a>> {
        let PodEntry { seat, run, is_leaving, .. } = self.pods[pod];
        Some(Charge { amount: &placement.nodes()[seat?].room, run: run?, is_leaving })
    }
}

impl PodEntry {
    pub(super) fn sitter(&self, id: PodId) -> Sitter {
        let is_ours = self.pod.membership.is_some() && self.state() != PodState::Abandoned;
        if is_ours { Sitter::Pod(id) } else { Sitter::Foreign }
    }
}
