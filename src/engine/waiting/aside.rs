//! Stepping aside: an ask that the nodes could not take, even drained, stops holding anything.

use super::{Member, Trigger};
use crate::engine::Engine;
use crate::engine::ids::AskId;
use crate::engine::timers::Timer;

/// The nearest that an ask has come to fitting. Nodes that come and go are no progress.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The members that found room.
    placed: usize,
    /// The members that the nodes would have room for once batch work ended.
    placeable: usize,
    nodes_added: u64,
    /// [`Line::node_changes`](super::Line::node_changes) when it last looked whether it may return.
    node_changes: u64,
}

impl Engine {
    pub(super) fn step_aside_later(&mut self, id: AskId) {
        let due = self.now() + self.config.settings.gangs.step_aside_after;
        self.timers.set_unless_pending(Timer::StepAside(id), due);
    }

    pub(crate) fn consider_stepping_aside(&mut self, id: AskId) {
        if self.line.asks[id].funding.is_none() {
            return;
        }
        let members = self.members(id);
        if self.line.asks[id].resting.is_some() || self.fits_once_drained(id, &members) {
            return self.step_aside_later(id);
        }
        self.step_aside(id);
        self.line.stir(Trigger::Nodes);
        self.make_ready(id);
    }

    /// It keeps its quota, and so its claim on autoscalers, until someone else wants it.
    pub(super) fn step_aside(&mut self, id: AskId) {
        let amount = self.line.asks[id].funding.as_ref().map(|funding| funding.amount.clone());
        self.give_up_standing(id);
        let ask = &mut self.line.asks[id];
        (ask.aside, ask.progress.node_changes) = (true, self.line.node_changes);
        let app = ask.app;
        amount.into_iter().for_each(|amount| self.fund(id, &amount));
        self.close_if_stalled(app);
    }

    /// An ask returns once the nodes would do, whether it waits for them or by now for quota.
    pub(super) fn return_if_nodes_would_do(&mut self, id: AskId, members: &[Member]) {
        let (changes, ask) = (self.line.node_changes, &mut self.line.asks[id]);
        if ask.aside
            && std::mem::replace(&mut ask.progress.node_changes, changes) != changes
            && self.fits_once_drained(id, members)
        {
            self.stop_standing_aside(id);
        }
    }

    /// A useful new node ends standing aside too, and starts that wait again.
    pub(super) fn note_progress(&mut self, id: AskId, placed: usize, placeable: usize) {
        let best = &mut self.line.asks[id].progress;
        let has_new_nodes = std::mem::replace(&mut best.nodes_added, self.line.nodes_added)
            != self.line.nodes_added;
        let is_nearer = placeable > best.placeable || (placed > best.placed && has_new_nodes);
        (best.placed, best.placeable) = (best.placed.max(placed), best.placeable.max(placeable));
        if is_nearer {
            self.stop_standing_aside(id);
        }
    }

    fn stop_standing_aside(&mut self, id: AskId) {
        self.timers.cancel(Timer::StepAside(id));
        if std::mem::take(&mut self.line.asks[id].aside) {
            self.unfund(id);
        }
    }
}
