//! Muster's own pods, as they join and leave their applications.

use super::Engine;
use super::gang::Phase;
use super::ids::PodId;
use super::pods::Stage;
use super::timers::Timer;
use super::waiting::Want;
use crate::model::{Pod, SparkRole};

impl Engine {
    pub(super) fn member_changed(&mut self, id: PodId, old: Option<&Pod>) {
        let entry = &self.pods[id];
        let pod = &entry.pod;
        if pod.node.is_some() && !pod.status.has_ended() {
            return self.seen_bound(id);
        }
        if !pod.awaits_node() {
            return self.withdraw(id);
        }
        let edited = || {
            old.is_some_and(|old| old.occupant != pod.occupant || old.membership != pod.membership)
        };
        match entry.stage {
            Stage::Outside if entry.doom.is_none() => self.join(id),
            Stage::WithGang | Stage::Asking(_) if edited() => {
                self.withdraw(id);
                self.join(id);
            }
            _ => {}
        }
    }

    /// Enters a pod that awaits a node.
    pub(super) fn join(&mut self, id: PodId) {
        self.enrol(id);
        self.ask_for(id);
    }

    /// Puts an enrolled pod in line, alone or with its gang.
    pub(super) fn ask_for(&mut self, id: PodId) {
        let entry = &self.pods[id];
        let Some(app) = entry.app else { return };
        let is_barred = || self.bars(app, id).is_some();
        match self.apps[app].gang.as_ref().filter(|_| !is_barred()).map(|gang| gang.phase) {
            Some(Phase::Inferring | Phase::Waiting(_)) => self.wait_with_gang(id),
            Some(Phase::Reserving | Phase::Running) => self.ask_as_member(id),
            None => drop(self.new_ask(app, Want::Pod(id), None, false)),
        }
    }

    fn enrol(&mut self, id: PodId) {
        let app = self.app_for(id);
        self.form_gang(app, id);
        self.apps[app].pods.insert(id);
        self.pods[id].app = Some(app);
        self.pods[id].group = self.group_for(app, id);
    }

    fn seen_bound(&mut self, id: PodId) {
        let stage = self.pods[id].stage;
        if stage == Stage::Outside {
            // A standby's seat carries no charge.
            self.unseat(id);
            self.enrol(id);
        }
        self.stop_waiting(id);
        self.pods[id].stage = Stage::Bound;
        self.follow_node_name(id);
        let Some(app) = self.pods[id].app else { return };
        self.start(app);
        if stage == Stage::WithGang {
            self.open_gang(app);
        }
        let entry = &self.pods[id];
        if entry.pod.occupant.terminating
            && entry.membership().spark_role == Some(SparkRole::Driver)
        {
            self.give_up_unused_slots(app, true);
        }
    }

    /// Takes a pod out of its application: it has ended, or it no longer wants a node.
    pub(super) fn withdraw(&mut self, id: PodId) {
        let Some(app) = self.pods[id].app else { return self.unseat(id) };
        let stage = self.pods[id].stage;
        let was_lost = self.was_lost(id);
        self.stop_waiting(id);
        self.bequeath(id);
        self.apps[app].pods.remove(&id);
        let entry = &mut self.pods[id];
        (entry.app, entry.stage) = (None, Stage::Outside);
        let group = entry.group.take();
        if self.apps[app].gang.is_some() {
            self.member_left(app, id, group, stage, was_lost);
        }
        self.end_if_idle(app);
    }

    /// Undoes whatever a pod has under way, short of its seat.
    pub(super) fn stop_waiting(&mut self, id: PodId) {
        match self.pods[id].stage {
            Stage::WithGang => self.stop_waiting_with_gang(id),
            Stage::Asking(ask) => self.cancel_ask(ask),
            Stage::Seated { after: Some(slot) } => self.disinherit(slot),
            Stage::Binding => self.timers.cancel(Timer::Rebind(id)),
            Stage::Outside
            | Stage::Seated { after: None }
            | Stage::Bound
            | Stage::Placeholder(_) => {}
        }
        self.leave_fence(id);
    }

    /// Whether the cluster took a seated pod away, through no choice of the pod's or the engine's.
    fn was_lost(&self, id: PodId) -> bool {
        let entry = &self.pods[id];
        let nodes = self.framework.nodes();
        let Some(seat) = entry.seat.filter(|_| entry.doom.is_none()) else { return false };
        let succeeded = entry.pod.status.phase == crate::model::Phase::Succeeded;
        let node_is_going = nodes.node(nodes[seat].node).is_none_or(|node| node.leaving);
        entry.pod.status.was_lost() || (node_is_going && !succeeded)
    }
}
