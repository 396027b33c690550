//! Pods as the API server shows them: joining their applications, and leaving them.

use std::time::Duration;

use super::gang::GangState;
use super::pods::{Ending, PodState};
use super::story::cause_of_end;
use super::vacancies::Departure;
use super::waiters::{Entering, Want};
use super::{App, Applications, Context, FollowUp, Outcome, Timer};
use crate::engine::framework::Change;
use crate::engine::ids::{AppId, PodId};
use crate::engine::nodes::Sitter;
use crate::model::{GangRequest, Phase, Pod, Resources, Time, Uid, User, keys};
use crate::workloads;

impl Applications {
    pub fn pod_changed(&mut self, mut pod: Pod, cx: &mut Context) {
        cx.placement.complete_pod(&mut pod);
        let (id, old) = self.pods.store(pod);
        let entry = &self.pods[id];
        cx.placement.observe(Change::Pod { old: old.as_ref(), new: Some(&entry.pod) }, cx.effects);
        self.swap_taints.count_rivals(old.as_ref(), Some(&entry.pod));
        // What a pod is, is settled when it is first seen, whatever is done to its labels later.
        match entry.state() {
            _ if !cx.effects.leading() => self.follow_node_name(id, cx),
            _ if entry.sitter(id) == Sitter::Foreign => {
                self.follow_node_name(id, cx);
                self.follow_executor(id, cx);
            }
            PodState::Placeholder(slot) => self.placeholder_changed(slot, id, cx),
            PodState::Outside if entry.pod.is_placeholder() => self.placeholder_appeared(id, cx),
            _ => self.member_changed(id, old.as_ref(), cx),
        }
    }

    pub fn pod_gone(&mut self, uid: &Uid, cx: &mut Context) {
        let Some(id) = self.pods.find(uid) else { return };
        match self.pods[id].state() {
            PodState::Placeholder(slot) => self.placeholder_gone(slot, cx),
            _ => self.withdraw(id, cx),
        }
        self.forget_executor(id, cx);
        let pod = self.pods.remove(id);
        cx.placement.observe(Change::Pod { old: Some(&pod), new: None }, cx.effects);
        self.swap_taints.count_rivals(Some(&pod), None);
    }

    pub(super) fn member_changed(&mut self, id: PodId, old: Option<&Pod>, cx: &mut Context) {
        let entry = &self.pods[id];
        let pod = &entry.pod;
        if pod.node.is_some() && !pod.status.has_ended() {
            return self.seen_bound(id, old, cx);
        }
        if !pod.awaits_node() {
            return self.withdraw(id, cx);
        }
        let is_edited = || {
            old.is_some_and(|old| {
                !old.occupant.is_like(&pod.occupant) || old.membership != pod.membership
            })
        };
        if entry.state() == PodState::Outside && entry.ending.is_none() {
            self.join(id, cx);
        } else if entry.is_pending() && is_edited() {
            self.pods[id].has_preempted = false;
            self.withdraw(id, cx);
            self.join(id, cx);
        }
    }

    pub(super) fn rejoin(&mut self, id: PodId, cx: &mut Context) {
        if self.pods.contains(id) && self.pods[id].state() == PodState::Joined {
            self.withdraw(id, cx);
            self.join(id, cx);
        }
    }

    /// Puts a pod that has joined its application in line, alone or with its gang.
    pub(super) fn queue_up(&mut self, id: PodId, cx: &mut Context) {
        let Some(app) = self.pods[id].app else { return };
        let state =
            self.apps[app].gang_state().filter(|_| self.bars(app, id, cx.scene()).is_none());
        let Some(state) = state else {
            self.pods[id].group = None;
            let entering = match self.bars(app, id, cx.scene()) {
                None => self.fill_vacancy(app, id, cx),
                Some(_) => Entering::Ordinary,
            };
            self.enter(app, Want::Pod(id), entering, cx);
            if self.fills_unused_slot(app, id) && self.undo_if_reserving(app, cx) {
                return;
            }
            return self.apps[app]
                .gang_entry()
                .into_iter()
                .for_each(|it| self.members_changed(it, cx));
        };
        let group = self.apps.gang_mut(app).group_for(&self.pods[id].pod);
        self.pods[id].group = Some(group);
        match state {
            GangState::Sizing | GangState::Waiting(_) => self.wait_with_gang(app, group, id, cx),
            GangState::Reserving | GangState::Running => self.come_for_slot(app, group, id, cx),
        }
    }

    /// Takes a pod out of its application: it has ended, or it no longer wants a node.
    pub(super) fn withdraw(&mut self, id: PodId, cx: &mut Context) {
        let Some(app) = self.pods[id].app else { return drop(self.unseat(id, cx)) };
        let was_lost = self.was_lost(id, cx) && !self.pods[id].is_mid_swap();
        self.note_end(app, id, was_lost, cx);
        let state = self.stop_waiting(id, cx);
        let freed = self.unseat(id, cx);
        cx.line.departed(Sitter::Pod(id), freed.as_ref(), cx.placement);
        [Timer::Ending, Timer::Grace].into_iter().for_each(|timer| self.timers.cancel(timer(id)));
        self.apps[app].pods.remove(&id);
        let entry = &mut self.pods[id];
        entry.go(PodState::Outside);
        (entry.app, entry.run) = (None, None);
        let group = entry.group.take();
        let is_member = self.apps[app].group(group).is_some_and(|group| group.is_short());
        let departure = match (state, self.pods[id].ending) {
            (PodState::Bound, None | Some(Ending::Spared)) => match (was_lost, is_member) {
                (true, true) => Departure::KeepsNothing,
                (false, true) if self.pods[id].pod.status.phase != Phase::Succeeded => {
                    Departure::LeftGangShort
                }
                (true, false) => Departure::Lost,
                (false, _) => Departure::Ended,
            },
            _ => Departure::KeepsNothing,
        };
        if self.apps[app].started().is_some() {
            self.vacate(app, (id, group), departure, cx);
        }
        if self.apps[app].gang.is_some() {
            self.member_left(app, id, group.filter(|_| was_lost), state, cx);
        }
        let known = &mut self.apps[app];
        known.had_coordinator |= known.coordinator.take_if(|it| *it == id).is_some();
        self.close_if_stalled(app, cx);
        if self.apps[app].pods.is_empty() {
            self.apps[app].founder = None;
            self.end_if_idle(app, cx);
        } else if self.apps[app].founder == Some(id) {
            self.replace_founder(app, id, cx);
        }
    }

    /// Undoes whatever a pod has under way, short of its seat, and returns the state it was in.
    pub(super) fn stop_waiting(&mut self, id: PodId, cx: &mut Context) -> PodState {
        let entry = &self.pods[id];
        let state = entry.state();
        match (state, entry.app) {
            (PodState::WithGang, Some(app)) => {
                let group = self.apps[app].group_mut(entry.group);
                if let Some(group) = group {
                    group.waiting.remove(&(entry.pod.created, id));
                }
            }
            (PodState::InLine(entry), _) => self.cancel_entry(entry, cx),
            (PodState::Seated { after: Some(slot) }, _) => self.drop_successor(slot, cx),
            (PodState::Binding, _) => self.timers.cancel(Timer::Rebind(id)),
            _ => {}
        }
        self.pods[id].go(PodState::Joined);
        self.swap_taints.leave(id, cx.placement.nodes(), cx.effects);
        state
    }

    /// The pod's application, which it founds if it is the first.
    pub(super) fn app_for(&mut self, pod: PodId, cx: &mut Context) -> AppId {
        let key = self.key_for(pod);
        if let Some(app) = self.apps.find(&key) {
            return app;
        }
        let entry = &self.pods[pod];
        let beside = Some(entry.app_key()).filter(|own| *own != key);
        let beside = beside.and_then(|own| self.apps.find(&own));
        let remembered = self.apps.recall(&key, cx.now());
        let earlier = remembered.age.or(beside.map(|it| self.apps[it].age));
        let age = earlier.or_else(|| self.namespace_turns.came_back(entry)).unwrap_or(entry.age());
        // Only a Binding writes a record, so one on an unbound pod was copied from elsewhere.
        let record = entry.membership().record.clone().filter(|_| entry.pod.node.is_some());
        // Each run has its own line of history.
        let submitted = if earlier.is_some() { entry.pod.created } else { age.0 };
        let app = self.apps.found(key, age, submitted, entry);
        if let Some(story) = &mut self.apps[app].story {
            story.earlier_preemption = remembered.preemption;
        }
        self.place(app, record.as_ref().map(|record| record.queue.clone()), cx);
        if let Some(record) = record {
            let limit = record
                .max_runtime_seconds
                .map(Duration::from_secs)
                .or(self.apps[app].stated.max_runtime);
            self.set_started(app, Some(record.started), limit, cx);
            // Its first pods may have come and gone under an earlier leader.
            self.apps[app].age.0 = age.0.min(record.started);
        }
        if let Some(earlier) = self.apps.supersede(app) {
            self.close_vacancies(earlier, cx);
            self.end_if_idle(earlier, cx);
        } else if let Some(first) = beside {
            self.founded_beside(first, pod, cx);
        }
        app
    }

    /// The pod has founded an application beside the one whose id it has.
    fn founded_beside(&self, first: AppId, pod: PodId, cx: &mut Context) {
        let (app, own) = (&self.apps[first], self.pods[pod].membership());
        if app.stated.owner() != own.owner() && self.pods[pod].pod.node.is_none() {
            let message = format!(
                "application {} has another gang already, so this one starts by itself; to start \
                 them together, give both the same {}",
                app.key.id,
                keys::TASK_GROUPS
            );
            self.notify(pod, "SeparateGang", message, cx);
        }
    }

    pub(super) fn start(&mut self, app: AppId, cx: &mut Context) {
        if self.apps[app].started().is_none() {
            self.set_started(app, Some(cx.now()), self.max_runtime_for(app, cx.scene()), cx);
        } else if !cx.quotas[app].has_started {
            cx.quotas.set_started(app, true);
        }
    }

    pub(super) fn unstart(&mut self, app: AppId, cx: &mut Context) {
        if self.apps[app].started().is_some() {
            self.set_started(app, None, None, cx);
        }
    }

    /// An application that runs nothing and can start nothing gives up its place under `maxapplications`.
    pub(super) fn close_if_stalled(&mut self, app: AppId, cx: &mut Context) {
        let mut entries = self.apps[app].entries.iter().map(|entry| &cx.line[*entry]);
        if self.apps[app].started().is_some()
            && !self.apps[app].pods.is_empty()
            && cx.quotas[app].used.is_zero()
            && entries.all(|entry| {
                entry.has_stepped_aside() || entry.is_rejected() || entry.is_backing_off()
            })
        {
            self.unstart(app, cx);
        }
    }

    /// Ends the application at once, as when it is preempted whole. Its pending pods and later ones
    /// then form a new one, and do not trickle in one by one.
    pub(super) fn dissolve(&mut self, app: AppId, cx: &mut Context) {
        let pending = self.take_pending_pods(app, cx);
        self.follow_ups.extend(pending.into_iter().map(FollowUp::Rejoin));
        self.give_up_unused_slots(app, true, cx);
        self.end(app, cx);
    }

    /// Winds up an application that has no live pod, unless it is holding quota for replacements or
    /// its workload wants more.
    pub(super) fn end_if_idle(&mut self, app: AppId, cx: &mut Context) {
        if !self.apps[app].pods.is_empty() {
            return;
        }
        self.give_up_unused_slots(app, false, cx);
        if self.apps[app].gang.iter().flat_map(|gang| &gang.groups).any(|it| !it.unused.is_empty())
        {
            return;
        }
        if self.expects_pods(app, cx) {
            return self.wait_for_next_pod(app, cx);
        }
        self.take_workload_outcome(app);
        self.end(app, cx);
        self.archive(app, cx);
        self.forget_gang(app, cx);
        self.unstart(app, cx);
        if self.apps[app].slots.is_empty() {
            [Timer::Refile, Timer::Overrun, Timer::TellWorkload]
                .into_iter()
                .for_each(|timer| self.timers.cancel(timer(app)));
            self.apps.remove(app);
            cx.quotas.close(app);
        }
    }

    /// Takes the application's pending pods out of line, oldest first. Each must be queued again.
    pub(super) fn take_pending_pods(&mut self, app: AppId, cx: &mut Context) -> Vec<PodId> {
        let pods = self.apps[app].pods.iter().copied();
        let mut pending: Vec<_> = pods.filter(|pod| self.pods[*pod].is_pending()).collect();
        pending.sort_by_key(|pod| self.pods[*pod].age());
        for pod in &pending {
            self.stop_waiting(*pod, cx);
        }
        pending
    }

    /// Its next pods form a gang afresh. With no quota left, it does not count as running.
    fn wait_for_next_pod(&mut self, app: AppId, cx: &mut Context) {
        self.learn_from_app(app, cx.now());
        self.forget_gang(app, cx);
        self.apps[app].is_disbanded = false;
        if !self.timers.is_pending(Timer::Workload(app)) {
            self.read_workload_soon(app, cx);
        }
        if self.apps[app].slots.is_empty() && self.apps[app].entries.is_empty() {
            cx.quotas.set_started(app, false);
        }
    }

    fn end(&mut self, app: AppId, cx: &mut Context) {
        self.close_vacancies(app, cx);
        if self.apps.end(app) {
            cx.placement.observe(Change::AppEnded(&self.apps[app].key), cx.effects);
            self.learn_from_app(app, cx.now());
        }
    }

    fn set_started(
        &mut self,
        id: AppId,
        at: Option<Time>,
        limit: Option<Duration>,
        cx: &mut Context,
    ) {
        let app = &mut self.apps[id];
        app.set_started(at);
        app.max_runtime = limit;
        cx.quotas.set_started(id, at.is_some());
        self.watch_runtime(id);
    }

    /// Whether the gang keeps a slot that this pod, of its own user, may have been meant for.
    fn fills_unused_slot(&self, app: AppId, pod: PodId) -> bool {
        let app = &self.apps[app];
        self.pods[pod].membership().user == app.stated.user
            && app.gang.iter().flat_map(|gang| &gang.groups).any(|it| !it.unused.is_empty())
    }

    /// Enters a pod that awaits a node.
    fn join(&mut self, id: PodId, cx: &mut Context) {
        self.enrol(id, cx);
        self.queue_up(id, cx);
    }

    fn enrol(&mut self, id: PodId, cx: &mut Context) {
        let mut app = self.app_for(id, cx);
        let is_pending = self.pods[id].pod.node.is_none();
        let is_barred = is_pending
            && self.apps[app].founder.is_some()
            && self.bars(app, id, cx.scene()).is_some();
        let mut entering = Entering::Ordinary;
        if is_pending && !is_barred && self.is_gang_made_again(app, id) {
            if self.apps[app].pods.first().is_none_or(|old| self.was_lost(*old, cx)) {
                entering = Entering::Replacement(None);
            }
            let App { age, stated, .. } = &self.apps[app];
            let workload =
                self.pods[id].membership().owner().filter(|it| Some(*it) == stated.owner());
            if let Some(age) = workload.and(Some(*age)) {
                self.apps.remember(app, cx.now(), |it| it.age = Some(age));
            }
            self.dissolve(app, cx);
            self.end_if_idle(app, cx);
            app = self.app_for(id, cx);
        } else if !is_barred && self.apps[app].is_between_pods() {
            entering = self.resume(app, id, cx);
        }
        if !is_barred {
            self.form_gang(app, id, entering, cx);
        }
        let has_preempted = self.apps.recall(&self.apps[app].key, cx.now()).has_preempted_in_vain;
        let (joined, entry) = (&mut self.apps[app], &mut self.pods[id]);
        joined.pods.insert(id);
        joined.is_shared |= entry.membership().owner() != joined.stated.owner();
        // A workload that makes another pod has got over how the earlier ones ended.
        if is_pending && joined.vacancies.is_some() && joined.outcome <= Outcome::Failed {
            joined.outcome = Outcome::default();
        }
        if !is_pending {
            joined.last_waited = joined.last_waited.max(entry.pod.created);
        }
        joined.founder = joined.founder.or(Some(id));
        joined.coordinator =
            joined.coordinator.or((!is_barred && entry.is_coordinator()).then_some(id));
        entry.go(PodState::Joined);
        entry.app = Some(app);
        entry.has_preempted |= has_preempted;
        entry.group =
            joined.gang.as_mut().filter(|_| !is_barred).map(|gang| gang.group_for(&entry.pod));
        if joined.pods.len() == 1 {
            self.warn_if_queue_not_given(app, cx);
        }
    }

    /// The first pod has come after a time with none. A gang needs all the room that was kept at
    /// once, and goes first if that is enough for it.
    fn resume(&mut self, app: AppId, pod: PodId, cx: &mut Context) -> Entering {
        self.apps[app].outcome = Outcome::default();
        if !matches!(self.pods[pod].membership().gang, GangRequest::Gang(..)) {
            return Entering::Ordinary;
        }
        let mut size = Resources::default();
        for group in
            workloads::stated_gang(&self.pods[pod].pod).iter().flat_map(|gang| &gang.groups)
        {
            size += &group.shape.requests.times(group.min_member as usize);
        }
        let was_kept = !size.is_zero() && size.fits_in(&cx.quotas[app].used);
        self.close_vacancies(app, cx);
        if was_kept { Entering::NextPod } else { Entering::Ordinary }
    }

    /// Whether a pod asks for a gang under the id of one whose members are all gone or going. It
    /// then starts again whole, and goes first if they were lost.
    fn is_gang_made_again(&self, app: AppId, pod: PodId) -> bool {
        let app = &self.apps[app];
        matches!(self.pods[pod].membership().gang, GangRequest::Gang(..))
            && app.gang_state() == Some(GangState::Running)
            && app.pods.iter().all(|old| self.pods[*old].is_leaving)
    }

    /// What the first pod said must not outlive it in an application that has not started.
    fn replace_founder(&mut self, id: AppId, gone: PodId, cx: &mut Context) {
        let app = &self.apps[id];
        let is_free_to_change = app.started().is_none() && !app.has_ended();
        let mut pods = app.pods.iter().copied();
        let belongs = |pod: &PodId| !is_free_to_change || self.bars(id, *pod, cx.scene()).is_none();
        let next = pods.clone().find(belongs).or(pods.next());
        self.apps[id].founder = next;
        let Some(next) = next.filter(|_| is_free_to_change) else { return };
        let (said, says) = (&self.apps[id].stated, self.pods[next].membership());
        let asks_for_gang = matches!(says.gang, GangRequest::Gang(..));
        let is_being_sized = self.apps[id].gang_state() == Some(GangState::Sizing);
        let other_queue = says.queue.is_some() && says.queue != said.queue;
        let other_user = says.user != said.user && says.user != User::default();
        let gone = &self.pods[gone];
        let other_size = self.pods[next].pod.occupant.shape != gone.pod.occupant.shape
            && says.task_group == gone.membership().task_group;
        let other_gang = is_being_sized || says.gang != gone.membership().gang || other_size;
        if other_queue || other_user || (asks_for_gang && other_gang) {
            // Its other pods go on as a new application, so nothing has ended.
            self.apps[id].story = None;
            self.dissolve(id, cx);
        }
    }

    fn seen_bound(&mut self, id: PodId, old: Option<&Pod>, cx: &mut Context) {
        let state = self.pods[id].state();
        if state == PodState::Outside {
            // A standby's seat carries no charge.
            self.unseat(id, cx);
            self.enrol(id, cx);
        }
        let Some(app) = self.pods[id].app else { return };
        if state != PodState::Bound {
            self.stop_waiting(id, cx);
            self.pods[id].go(PodState::Bound);
        }
        self.start(app, cx);
        self.follow_node_name(id, cx);
        let started = self.apps[app].started().filter(|_| state != PodState::Bound);
        if let Some(((story, node), started)) =
            self.apps[app].story.as_mut().zip(self.pods[id].pod.node.as_ref()).zip(started)
        {
            story.count_pod(node, started);
        }
        if state == PodState::WithGang {
            self.open_gang(app, cx);
        } else if state != PodState::Bound {
            self.stop_short_timeout_if_whole(app);
        }
        let entry = &mut self.pods[id];
        entry.has_preempted &= entry.pod.status.phase != Phase::Running;
        if let Some(deadline) = entry.pod.deleted_by {
            self.timers.set(Timer::Grace(id), deadline);
        }
        if !entry.pod.occupant.terminating || old.is_some_and(|old| old.occupant.terminating) {
            return;
        }
        if self.apps[app].coordinator == Some(id) {
            self.give_up_unused_slots(app, true, cx);
        } else if let Some(group) = self.pods[id].group.filter(|_| self.was_lost(id, cx)) {
            self.expect_replacement(app, group, cx);
        }
    }

    /// Counts a pod's end towards its application's outcome, and towards what is known of run times.
    fn note_end(&mut self, app: AppId, id: PodId, was_lost: bool, cx: &Context) {
        let entry = &self.pods[id];
        // A kubelet gives a deleted pod the phase of its exit code, which says nothing of its work.
        let was_deleted = entry.pod.occupant.terminating && entry.ending.is_none() && !was_lost;
        let outcome = match (entry.ending, entry.pod.status.phase) {
            _ if was_deleted => Outcome::Deleted,
            (Some(Ending::Preempted | Ending::Overdue), _) => Outcome::Deleted,
            (_, Phase::Succeeded) => Outcome::Succeeded,
            (_, Phase::Failed) if !was_lost => Outcome::Failed,
            _ => Outcome::Deleted,
        };
        // An application whose last pod is preempted goes back in line in its old place.
        let known = &self.apps[app];
        if entry.ending == Some(Ending::Preempted) && known.pods.len() == 1 && !known.has_ended() {
            self.apps.remember_as_victim(app, cx.now());
        }
        // Its replacement would be refused in the same way.
        if entry.has_preempted && entry.pod.status.phase == Phase::Failed {
            self.apps.remember(app, cx.now(), |it| it.has_preempted_in_vain = true);
        }
        let known = &mut self.apps[app];
        let decides = !known.is_orphaned() && known.coordinator.is_none_or(|it| it == id);
        if let Some(story) = &mut known.story {
            story.last_departure = cx.now();
            story.last_was_victim = entry.ending == Some(Ending::Preempted);
            story.last_was_deleted = was_deleted && decides;
            if was_lost {
                story.note_loss(&entry.pod);
            }
            // The first failure is the cause. A loss that it got over gives way to its deletion.
            let is_cause = outcome > known.outcome
                || story.cause.is_empty()
                || (was_deleted && known.outcome < Outcome::Failed);
            if decides && is_cause && entry.ending.is_none() && entry.seat.is_some() {
                story.cause = cause_of_end(&entry.pod);
            }
        }
        if decides {
            known.outcome = known.outcome.max(outcome);
        }
        self.apps[app].succeeded += u32::from(outcome == Outcome::Succeeded);
        self.learn_from_pod(app, id, outcome, cx.now());
    }

    /// Whether the cluster took a seated pod away, through no choice of the pod's or the engine's.
    fn was_lost(&self, id: PodId, cx: &Context) -> bool {
        let entry = &self.pods[id];
        let is_chosen = entry.ending.is_some_and(|ending| ending != Ending::Spared);
        let Some(seat) = entry.seat.filter(|_| !is_chosen) else { return false };
        let node = cx.placement.nodes().node(cx.placement.node_of(seat));
        let is_node_going = node.is_none_or(|node| node.leaving || node.is_dead());
        entry.pod.status.was_lost() || (is_node_going && entry.pod.status.phase != Phase::Succeeded)
    }
}
