//! The applications layer: pods, applications, gangs and slots.
//!
//! It follows what the API server shows, puts in line whatever needs a node, and turns a plan into
//! Bindings and placeholders. [`pods`], [`apps`], [`gang`], [`slots`] and [`swap_taint`] each own
//! one kind of state and list its transitions. The other files are the steps between them.

mod accounting;
mod admission;
mod apps;
mod audit;
mod binding;
mod controls;
mod elsewhere;
mod eviction;
mod formation;
mod gang;
mod identity;
mod members;
mod meter;
mod needs;
mod node_changes;
mod placeholders;
mod pods;
mod previews;
mod protections;
mod queueing;
mod recovery;
mod replacements;
mod report;
mod resource_quota;
mod run_times;
mod seats;
mod showing;
mod slot_changes;
mod slots;
mod stakes;
mod story;
mod swap;
mod swap_taint;
#[cfg(test)]
pub(super) mod testing;
#[cfg(test)]
mod tests;
mod ties;
mod timeouts;
mod unbound;
mod vacancies;
mod wait;
mod waiters;
mod workload_events;

use std::collections::VecDeque;

use foldhash::HashMap;

pub use apps::App;
pub use eviction::VICTIMS_GO_WITHIN;
pub use gang::{Gang, GangState, Group};
pub use pods::{Ending, PodEntry, PodState};
pub use protections::{Party, Protections};
pub use showing::Lack;
pub use slots::{Slot, SlotState};
pub use wait::{NodeWait, QuotaWait, Wait};
pub use waiters::{Waiter, Want};

use super::estimates::Estimates;
use super::framework::Effects;
use super::ids::{AppId, EntryId, PodId, SideTable, SlotId};
use super::line::Line;
use super::nodes::{SeatId, Sitter};
use super::placement::Placement;
use super::protocol::{Action, Notice, Refusal, Subject};
use super::quota::Quotas;
use super::timers::Timers;
use crate::config::GangSettings;
use crate::model::{AppKey, Outcome, Text, Time};
use apps::Apps;
use pods::Pods;
use resource_quota::NamespaceTurns;
use showing::Shown;
use slots::Slots;
use swap_taint::SwapTaints;
use timeouts::GangTimer;

/// The layers below, for one step of this one.
pub struct Context<'a> {
    /// The time, whether this process leads, and the actions so far.
    pub effects: &'a mut Effects,
    pub placement: &'a mut Placement,
    pub quotas: &'a mut Quotas,
    pub line: &'a mut Line,
}

/// The layers below, to read.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub placement: &'a Placement,
    pub quotas: &'a Quotas,
    pub line: &'a Line,
}

impl Context<'_> {
    pub fn now(&self) -> Time {
        self.effects.now()
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { placement: self.placement, quotas: self.quotas, line: self.line }
    }

    fn settings(&self) -> &GangSettings {
        &self.quotas.config().settings.gangs
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Timer {
    Gang(AppId, GangTimer),
    /// File an application's entries again under its present share.
    Refile(AppId),
    /// Its `max-runtime` is near, or has been reached.
    Runtime(AppId),
    /// It has run for longer than was expected.
    Overrun(AppId),
    /// Its workload is read again.
    Workload(AppId),
    /// Its workload may be due an event that says why it waits.
    TellWorkload(AppId),
    /// A pod that took the place of another has gone first for long enough.
    NextPod(EntryId),
    Slot(SlotId),
    Rebind(PodId),
    /// A pod that was to go has not, or one that was spared may be preempted again.
    Ending(PodId),
    /// A deleted pod's grace period is over.
    Grace(PodId),
}

/// Work that one step leaves for after it, so that no step has to call one that leads back to it.
#[derive(Clone, Copy, Debug)]
enum FollowUp {
    /// A pending pod's application has been dissolved.
    Rejoin(PodId),
    /// A group's first real member has come, and its slots may not be like it.
    CorrectSlots(AppId, usize),
}

pub struct Applications {
    pods: Pods,
    apps: Apps,
    slots: Slots,
    waiters: SideTable<EntryId, Waiter>,
    /// The slots that stand for executors under another scheduler.
    elsewhere: HashMap<PodId, SlotId>,
    /// What autoscalers are shown, by namespace.
    shown: HashMap<Text, Shown>,
    swap_taints: SwapTaints,
    namespace_turns: NamespaceTurns,
    protections: Protections,
    estimates: Estimates,
    meter: meter::Meter,
    gap: accounting::Gap,
    controls: controls::InForce,
    /// Something has been learnt since the estimates were last stored.
    has_learnt: bool,
    /// No entry that has become the first of its leaf gets fresh figures before this.
    next_refresh: Time,
    timers: Timers<Timer>,
    follow_ups: VecDeque<FollowUp>,
}

macro_rules! readable {
    ($($id:ty => $value:ty, in $field:ident;)*) => {$(
        impl std::ops::Index<$id> for Applications {
            type Output = $value;
            fn index(&self, id: $id) -> &$value {
                &self.$field[id]
            }
        }
    )*};
}

readable! {
    PodId => PodEntry, in pods;
    AppId => App, in apps;
    SlotId => Slot, in slots;
    EntryId => Waiter, in waiters;
}

impl Applications {
    /// The seed only makes placeholders' names.
    pub fn new(seed: u64) -> Self {
        Self {
            pods: Pods::default(),
            apps: Apps::default(),
            slots: Slots::new(seed),
            waiters: SideTable::default(),
            elsewhere: HashMap::default(),
            shown: HashMap::default(),
            swap_taints: SwapTaints::default(),
            namespace_turns: NamespaceTurns::default(),
            protections: Protections::default(),
            estimates: Estimates::default(),
            meter: Default::default(),
            gap: Default::default(),
            controls: Default::default(),
            has_learnt: false,
            next_refresh: Time::default(),
            timers: Timers::default(),
            follow_ups: VecDeque::new(),
        }
    }

    pub fn apps(&self) -> impl Iterator<Item = (AppId, &App)> {
        self.apps.iter()
    }

    /// Every scheduler's.
    pub fn pods(&self) -> impl Iterator<Item = (PodId, &PodEntry)> {
        self.pods.iter()
    }

    pub fn slots(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.slots.iter()
    }

    pub fn find_app(&self, key: &AppKey) -> Option<AppId> {
        self.apps.find(key)
    }

    pub fn find_pod(&self, uid: &str) -> Option<PodId> {
        self.pods.find(uid)
    }

    /// The seat of a pod or a slot, if that still exists and has one.
    pub fn seat_of(&self, sitter: Sitter) -> Option<SeatId> {
        match sitter {
            Sitter::Pod(pod) if self.pods.contains(pod) => self.pods[pod].seat,
            Sitter::Slot(slot) => self.slots.get(slot)?.seat,
            _ => None,
        }
    }

    pub fn sitters_of(&self, app: AppId) -> impl Iterator<Item = Sitter> {
        let pods = self.apps[app].pods.iter().map(|pod| Sitter::Pod(*pod));
        pods.chain(self.apps[app].slots.iter().map(|slot| Sitter::Slot(*slot)))
    }

    pub fn protections(&self) -> &Protections {
        &self.protections
    }

    pub fn protections_mut(&mut self) -> &mut Protections {
        &mut self.protections
    }

    pub fn refused(&mut self, action: &Action, refusal: &Refusal, cx: &mut Context) {
        match action {
            Action::Bind(binding) => self.bind_refused(&binding.pod.uid, refusal, cx),
            Action::CreatePlaceholder(it) => self.placeholder_refused(it, refusal, cx),
            Action::Preview(asked) => self.previewed(asked, None, cx),
            Action::DeletePlaceholder(pod) => self.placeholder_delete_refused(pod, cx),
            Action::Preempt { pod, .. } => self.preemption_refused(&pod.uid, cx),
            Action::Fail { pod, .. } => self.failure_refused(&pod.uid, cx),
            Action::SetUnscheduled(pod, _) => self.condition_refused(&pod.uid, cx),
            Action::SuspendJob(job) => self.namespace_turns.refused(job, cx.now()),
            // These are asked for again until the watch shows them, or can be done without.
            Action::ResumeJob(_)
            | Action::Expire(_)
            | Action::Replace { .. }
            | Action::PatchNode(_)
            | Action::Storage(_)
            | Action::Devices(_)
            | Action::Infer(_)
            | Action::ReadWorkload(..)
            | Action::Archive(_)
            | Action::Notify(_) => {}
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let taints = self.swap_taints.next_deadline();
        [self.timers.next(), taints, self.namespace_turns.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Does one thing that is due. False if there is none.
    pub fn pass_deadline(&mut self, cx: &mut Context) -> bool {
        if let Some(pods) = self.swap_taints.pass_deadline(cx.placement.nodes(), cx.effects) {
            pods.into_iter().for_each(|pod| self.advance(pod, cx));
            return true;
        }
        if let Some(namespace) = self.namespace_turns.take_due(cx.now()) {
            self.review_namespace(&namespace, cx);
            return true;
        }
        let Some(timer) = self.timers.pop_due(cx.now()) else { return false };
        match timer {
            Timer::Gang(app, timer) => self.gang_timer_fired(app, timer, cx),
            Timer::Refile(app) => self.refile(app, cx),
            Timer::Runtime(app) => self.check_runtime(app, cx),
            Timer::Overrun(app) => self.note_overrun(app, cx),
            Timer::Workload(app) => self.read_workload(app, cx),
            Timer::TellWorkload(app) => self.tell_workload(app, cx),
            Timer::NextPod(entry) => cx.line.make_ordinary(entry),
            Timer::Slot(slot) => self.slot_timer_fired(slot, cx),
            Timer::Rebind(pod) => self.send_binding(pod, cx),
            Timer::Ending(pod) => self.ending_lapsed(pod, cx),
            Timer::Grace(pod) => self.abandon_if_stuck(pod, cx),
        }
        true
    }

    /// Does one thing that an earlier step or a plugin has left. False if there is none.
    pub fn follow_up(&mut self, cx: &mut Context) -> bool {
        if let Some(follow_up) = self.follow_ups.pop_front() {
            match follow_up {
                FollowUp::Rejoin(pod) => self.rejoin(pod, cx),
                FollowUp::CorrectSlots(app, group) => self.correct_slots(app, group, cx),
            }
        } else if let Some(node) = cx.effects.evacuate.pop() {
            self.revalidate(node, cx);
        } else if let Some(uid) = cx.effects.incomplete_pods.pop_first() {
            let pod = self.pods.find(&uid).map(|id| self.pods[id].pod.clone());
            pod.into_iter().for_each(|pod| self.pod_changed(pod, cx));
        } else if let Some(uid) = cx.effects.recheck.pop() {
            self.pods.find(&uid).into_iter().for_each(|pod| self.advance(pod, cx));
        } else {
            return false;
        }
        true
    }

    /// A warning event on a pod.
    fn notify(&self, pod: PodId, reason: &'static str, message: String, cx: &mut Context) {
        let subject = Subject::Pod(self.pods[pod].pod.reference());
        let notice = Notice { subject, warning: true, reason, message: message.into() };
        cx.effects.act(Action::Notify(notice));
    }

    /// A warning event on the pod that speaks for an application.
    fn notify_app(&self, app: AppId, reason: &'static str, message: String, cx: &mut Context) {
        let app = &self.apps[app];
        if let Some(pod) = app.coordinator.or(app.pods.first().copied()) {
            self.notify(pod, reason, message, cx);
        }
    }
}
