//! A gang's way from waiting to running, and back if its room is lost before anything is bound.

use super::{GangTimer, Phase};
use crate::engine::Engine;
use crate::engine::ids::{AppId, PodId};
use crate::engine::pods::Stage;
use crate::engine::timers::Timer;
use crate::engine::waiting::{Member, Wait, Want};

impl Engine {
    /// Puts the gang in line. `founder` is the pod that asked for it, which is always a member.
    pub(super) fn await_admission(&mut self, app: AppId, founder: PodId, urgent: bool) {
        if let Some(group) = self.group_for(app, founder) {
            let group = &mut self.gang_mut(app).groups[group];
            group.min = group.min.max(1);
        }
        let ask = self.new_ask(app, Want::Gang, None, urgent);
        self.gang_mut(app).phase = Phase::Waiting(ask);
    }

    pub(crate) fn wait_with_gang(&mut self, pod: PodId) {
        let entry = &mut self.pods[pod];
        let (Some(app), Some(index)) = (entry.app, entry.group) else { return };
        entry.stage = Stage::WithGang;
        let key = (entry.pod.created, pod);
        let corrected = self.correct_estimate(app, index, pod);
        self.keep_gathering(app);
        let gang = self.gang_mut(app);
        let group = &mut gang.groups[index];
        group.waiting.insert(key);
        let is_extra = group.waiting.len() > group.min as usize;
        let template = group.template.clone();
        let Phase::Waiting(ask) = gang.phase else { return };
        let occupant = &self.pods[pod].pod.occupant;
        if is_extra {
            if self.line.asks[ask].told.is_some() {
                self.tell_pod(pod, &Wait::BehindGang);
            }
        } else if corrected || occupant.shape != template.shape || occupant.volumes.is_some() {
            self.members_changed(ask);
        } else if let Some(told) = &self.line.asks[ask].told {
            // Nothing has changed for the gang, but the pod now speaks for itself.
            let condition = told.condition.clone();
            self.send_condition(pod, &condition, false);
            self.drop_one_beacon(ask, index);
        }
    }

    pub(crate) fn stop_waiting_with_gang(&mut self, pod: PodId) {
        let entry = &self.pods[pod];
        if let (Stage::WithGang, Some(app)) = (entry.stage, entry.app)
            && let Some(group) = self.apps[app].group_mut(entry.group)
        {
            group.waiting.remove(&(entry.pod.created, pod));
        }
    }

    /// Each group's `min` oldest pods, and absent members for what is missing.
    pub(crate) fn gang_members(&self, app: AppId) -> Vec<Member> {
        let mut members = Vec::new();
        for (index, group) in self.gang(app).groups.iter().enumerate() {
            let present = group.waiting.iter().map(|(_, pod)| self.member(*pod));
            let absent = std::iter::repeat_with(|| self.absent_member(app, index));
            members.extend(present.chain(absent).take(group.min as usize));
        }
        members
    }

    /// Tells the pods beyond `minMember` why they wait.
    pub(crate) fn tell_extras(&mut self, app: AppId) {
        let groups = self.gang(app).groups.iter();
        let extras: Vec<_> = groups
            .flat_map(|group| group.waiting.iter().skip(group.min as usize))
            .copied()
            .collect();
        extras.into_iter().for_each(|(_, pod)| self.tell_pod(pod, &Wait::BehindGang));
    }

    pub(crate) fn begin_reserving(&mut self, app: AppId, members: &[Member]) {
        self.timers.cancel(Timer::Gang(app, GangTimer::Timeout));
        let bare = self.lacks_headroom_for_placeholders(app, members);
        let gang = self.gang_mut(app);
        (gang.phase, gang.bare) = (Phase::Reserving, gang.bare || bare);
    }

    /// The pods beyond `minMember` are scheduled singly.
    pub(crate) fn ask_for_the_rest(&mut self, app: AppId) {
        let pending = self.set_pending_pods_aside(app);
        self.regroup(app, pending);
    }

    pub(crate) fn open_if_reserved(&mut self, app: AppId) {
        let gang = self.apps[app].gang.as_ref();
        if gang.is_some_and(|gang| gang.phase == Phase::Reserving && gang.unshown.is_empty()) {
            self.open_gang(app);
        }
    }

    /// Lets the members be bound. A gang that is still waiting is opened only when one of its
    /// members turns out to be bound already; the others then go first.
    pub(crate) fn open_gang(&mut self, app: AppId) {
        let phase = std::mem::replace(&mut self.gang_mut(app).phase, Phase::Running);
        GangTimer::ALL.into_iter().for_each(|timer| self.timers.cancel(Timer::Gang(app, timer)));
        self.gang_mut(app).gathering = false;
        if let Phase::Waiting(ask) = phase {
            self.cancel_ask(ask);
        }
        if phase != Phase::Reserving {
            for group in &mut self.gang_mut(app).groups {
                group.owed = group.min.saturating_sub(group.seated);
            }
            self.ask_for_the_rest(app);
        }
        if !self.apps[app].slots.is_empty() {
            self.expire_slots_later(app);
        }
        self.apps[app].pods.clone().into_iter().for_each(|pod| self.advance(pod));
    }

    pub(crate) fn undo_admission(&mut self, app: AppId) {
        for pod in self.apps[app].pods.clone() {
            if matches!(self.pods[pod].stage, Stage::Seated { .. }) {
                self.stop_waiting(pod);
                self.unseat(pod);
                self.pods[pod].stage = Stage::WithGang;
            }
        }
        let pending = self.set_pending_pods_aside(app);
        self.give_up_unused_slots(app, true);
        if self.apps[app].seated == 0 {
            self.update_app(app, |app| app.started = None);
        }
        // Its room comes free one placeholder at a time, and must not be picked off meanwhile.
        let urgent = !self.apps[app].slots.is_empty();
        let ask = self.new_ask(app, Want::Gang, None, urgent);
        self.gang_mut(app).phase = Phase::Waiting(ask);
        self.regroup(app, pending);
    }

    /// The application gives up its name at once, as when it is preempted whole. Its pending pods and
    /// later ones then form a new gang, and do not trickle in one by one.
    pub(crate) fn dissolve(&mut self, app: AppId) {
        let pending = self.set_pending_pods_aside(app);
        self.give_up_unused_slots(app, true);
        self.give_up_name(app);
        for pod in pending {
            self.withdraw(pod);
            self.join(pod);
        }
    }

    /// `stage` is where the pod stood when it left.
    pub(crate) fn member_left(
        &mut self,
        app: AppId,
        pod: PodId,
        group: Option<usize>,
        stage: Stage,
        was_lost: bool,
    ) {
        let is_driver = self.apps[app].driver == Some(pod);
        let is_last = self.apps[app].pods.is_empty();
        match self.gang(app).phase {
            Phase::Inferring => {}
            Phase::Waiting(ask) => self.members_changed(ask),
            Phase::Reserving if is_last => {}
            Phase::Reserving if matches!(stage, Stage::Seated { .. }) => self.undo_admission(app),
            Phase::Reserving => {}
            Phase::Running if is_driver => self.give_up_unused_slots(app, true),
            Phase::Running => {
                if let Some(group) = group.filter(|_| was_lost) {
                    self.hold_for_replacement(app, group, pod);
                }
            }
        }
    }
}
