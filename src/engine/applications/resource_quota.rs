//! Kubernetes' ResourceQuota. It counts pending pods, and a placeholder and its pod both, so gangs
//! that each fit it can share it out until none can start. They take turns at it instead.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use super::pods::PodEntry;
use super::slots::SlotState;
use super::wait::is_for_queue_or_nodes;
use super::waiters::Want;
use super::{Applications, Context, Scene, Wait};
use crate::engine::ids::{AppId, EntryId};
use crate::engine::line::{Age, Cause, Trigger};
use crate::engine::placement::Request;
use crate::engine::protocol::Action;
use crate::model::{Owner, Quota, Resources, SuspendedJob, Text, Time, Uid};

/// How long a Job gets to show that it has been suspended, or to make its pods once resumed.
const SHOWS_WITHIN: Duration = Duration::from_mins(1);
/// A ResourceQuota's status lags, so a deadlock has to last this long before it is believed.
const DEADLOCK_AFTER: Duration = Duration::from_secs(15);

/// A Job that Muster holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Held {
    Suspending {
        until: Time,
    },
    Suspended,
    Resuming {
        until: Time,
    },
    /// It could not be suspended, and is left alone for a while.
    Refused {
        until: Time,
    },
}

#[derive(Debug, Default)]
struct Turns {
    /// The oldest first.
    jobs: BTreeMap<(Time, Uid), (SuspendedJob, Held)>,
    deadlocked_since: Option<Time>,
    /// Since when the oldest Job has not fitted, with no gang running that would make room.
    stuck_since: Option<Time>,
}

#[derive(Debug, Default)]
pub struct NamespaceTurns {
    by_namespace: HashMap<Text, Turns>,
    reviews: BTreeSet<(Time, Text)>,
}

impl NamespaceTurns {
    pub fn next_deadline(&self) -> Option<Time> {
        self.reviews.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Time) -> Option<Text> {
        self.next_deadline().filter(|at| *at <= now)?;
        self.reviews.pop_first().map(|(_, namespace)| namespace)
    }

    pub fn review_all(&mut self, now: Time) {
        self.reviews.extend(self.by_namespace.keys().map(|namespace| (now, namespace.clone())));
    }

    pub fn refused(&mut self, job: &SuspendedJob, now: Time) {
        self.set(job.clone(), Held::Refused { until: now + SHOWS_WITHIN });
        self.reviews.extend([now, now + SHOWS_WITHIN].map(|at| (at, job.namespace.clone())));
    }

    /// The age of a resumed Job whose first pod this is. It goes before those still held back.
    pub fn came_back(&mut self, pod: &PodEntry) -> Option<Age> {
        let jobs = &mut self.by_namespace.get_mut(pod.pod.namespace())?.jobs;
        let uid = &pod.membership().controller.as_ref()?.uid;
        let is_resumed = |key: &(Time, Uid), (_, held): &mut (_, Held)| {
            key.1 == *uid && matches!(held, Held::Resuming { .. })
        };
        jobs.extract_if(.., is_resumed)
            .next()
            .map(|((submitted, _), _)| (submitted, pod.pod.version))
    }

    pub fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }

    fn set(&mut self, job: SuspendedJob, held: Held) {
        let turns = self.by_namespace.entry(job.namespace.clone()).or_default();
        // Kubernetes keeps whole seconds.
        let submitted = Time(job.submitted.0 - job.submitted.0.rem_euclid(1000));
        turns.jobs.insert((submitted, job.uid.clone()), (job, held));
    }

    fn jobs(&self, namespace: &str) -> impl Iterator<Item = &(SuspendedJob, Held)> + use<'_> {
        self.by_namespace.get(namespace).into_iter().flat_map(|turns| turns.jobs.values())
    }
}

/// What a namespace's gangs will still ask of its ResourceQuotas.
#[derive(Default)]
struct Outlook {
    headroom: Quota,
    /// What the members that have slots will take when they come.
    to_come: Resources,
    /// What placeholders take now.
    placeholders: Resources,
}

impl Outlook {
    fn shortage(&self, need: &Resources) -> Resources {
        let short = self.headroom.iter().filter(|(resource, _)| need.get(resource) > 0);
        short
            .map(|(resource, left)| (resource.clone(), (need.get(resource) - left).max(0)))
            .collect()
    }

    /// By how much more pods would be refused, even with every placeholder out of the way.
    fn shortage_for(&self, more: &Resources) -> Resources {
        let mut need = more.clone();
        need += &self.to_come;
        self.shortage(&need.beyond(&self.placeholders))
    }
}

impl Applications {
    pub fn resource_quota_changed(&mut self, namespace: &Text, cx: &mut Context) {
        cx.line.wake(Trigger::ResourceQuota(namespace.clone()));
        let is_concerned = self.apps.gangs_in(namespace).next().is_some()
            || self.namespace_turns.by_namespace.contains_key(namespace);
        if cx.effects.leading() && is_concerned {
            self.namespace_turns.reviews.insert((cx.now(), namespace.clone()));
        }
    }

    pub fn job_suspended(&mut self, job: SuspendedJob, cx: &mut Context) {
        let namespace = job.namespace.clone();
        let is_resuming = |(it, held): &(SuspendedJob, Held)| {
            it.uid == job.uid && matches!(held, Held::Resuming { .. })
        };
        if !self.namespace_turns.jobs(&namespace).any(is_resuming) {
            self.namespace_turns.set(job, Held::Suspended);
        }
        self.resource_quota_changed(&namespace, cx);
    }

    /// The Job is gone, or is no longer suspended.
    pub fn job_released(&mut self, namespace: &Text, name: &str, cx: &mut Context) {
        let Some(turns) = self.namespace_turns.by_namespace.get_mut(namespace) else { return };
        turns
            .jobs
            .retain(|_, (job, held)| job.name != name || matches!(held, Held::Resuming { .. }));
        if turns.jobs.is_empty() {
            self.namespace_turns.by_namespace.remove(namespace);
        }
        self.resource_quota_changed(namespace, cx);
    }

    /// Why a gang has to wait for the ResourceQuotas of its namespace, if it has to.
    pub fn resource_quota_wait(
        &self,
        id: EntryId,
        request: &Request,
        scene: Scene,
    ) -> Option<Wait> {
        let app = Some(self.waiters[id].app).filter(|_| self.waiters[id].want == Want::Gang)?;
        let (outlook, absent) =
            (self.outlook(&request.app.namespace, scene)?, self.absent_requests(app));
        let short_by =
            if absent.is_zero() { absent.clone() } else { outlook.shortage_for(&absent) };
        // Pods that exist have their share already. Only a Job can be made to give it back.
        let shown =
            request.pods().next().and_then(|it| self.pods[it].pod.status.unscheduled.as_deref());
        let has_had_turn = shown.is_some_and(is_for_queue_or_nodes);
        let can_wait = !absent.is_zero() || (self.job_of(app).is_some() && !has_had_turn);
        let is_behind = || can_wait && self.is_behind_in_namespace(app, &outlook, scene);
        (!short_by.is_zero() || is_behind()).then_some(Wait::NamespaceQuota { short_by })
    }

    pub(super) fn lacks_headroom_for_placeholders(
        &self,
        app: AppId,
        request: &Request,
        scene: Scene,
    ) -> bool {
        self.outlook(&request.app.namespace, scene).is_some_and(|outlook| {
            let mut need = self.absent_requests(app).times(2);
            let has_absent_members = !need.is_zero();
            need += &outlook.to_come;
            has_absent_members && !outlook.shortage(&need).is_zero()
        })
    }

    /// The gang keeps its slots, and holds them in memory alone.
    pub(super) fn do_without_placeholders(&mut self, app: AppId, cause: &str, cx: &mut Context) {
        let has_slots = !self.apps[app].slots.is_empty();
        let gang = self.apps[app].gang.as_mut().filter(|gang| gang.is_admitted() && has_slots);
        let Some(gang) = gang.filter(|gang| !gang.without_placeholders) else { return };
        gang.without_placeholders = true;
        gang.awaited_slots.clear();
        let message = format!("its gang's slots are held without placeholders: {cause}");
        self.notify_app(app, "NoPlaceholders", message, cx);
        self.apps[app].slots.clone().into_iter().for_each(|slot| self.sync_placeholder(slot, cx));
        self.open_if_reserved(app, cx);
    }

    pub(super) fn review_namespace_soon(&mut self, app: AppId, cx: &mut Context) {
        let namespace = &self.apps[app].key.namespace;
        if cx.quotas.namespaces().has_resource_quota(namespace) {
            self.namespace_turns.reviews.insert((cx.now(), namespace.clone()));
        }
    }

    /// Makes room for whoever is first: started gangs' members, then the oldest waiting gang, then
    /// the oldest Job that is held back.
    pub(super) fn review_namespace(&mut self, namespace: &Text, cx: &mut Context) {
        let now = cx.now();
        self.shrink_unbound_to_share(namespace, cx);
        let outlook = self.outlook(namespace, cx.scene()).unwrap_or_default();
        if !outlook.shortage(&outlook.to_come).is_zero() {
            let cause = "the namespace's ResourceQuota has no room for both them and the pods";
            let gangs: Vec<_> = self.apps.gangs_in(namespace).collect();
            gangs.into_iter().for_each(|app| self.do_without_placeholders(app, cause, cx));
        }
        if let Some(turns) = self.namespace_turns.by_namespace.get_mut(namespace) {
            let before = turns.jobs.len();
            turns.jobs.retain(|_, (_, held)| match *held {
                Held::Suspended => true,
                Held::Suspending { until } | Held::Refused { until } | Held::Resuming { until } => {
                    now < until
                }
            });
            if turns.jobs.len() < before {
                cx.line.wake(Trigger::ResourceQuota(namespace.clone()));
            }
        }
        let waiting = self.waiting_in_namespace(namespace, &outlook, cx.scene());
        let is_first = |app: &AppId| !self.is_behind_in_namespace(*app, &outlook, cx.scene());
        let started_lack = outlook.shortage_for(&Resources::default());
        let first = waiting.first().copied().filter(|app| started_lack.is_zero() && is_first(app));
        let lack =
            first.map_or(started_lack, |app| outlook.shortage_for(&self.absent_requests(app)));
        let behind: Vec<_> = waiting.into_iter().filter(|app| Some(*app) != first).collect();
        behind.iter().for_each(|app| self.suspend(*app, cx));
        let turns = self.namespace_turns.by_namespace.get_mut(namespace);
        let stuck_since = turns.and_then(|turns| turns.stuck_since.take());
        if first.is_none() && lack.is_zero() {
            self.resume_oldest(namespace, &outlook, stuck_since, cx);
        }
        self.break_deadlock(namespace, lack, behind, cx);
        let turns = &mut self.namespace_turns.by_namespace;
        if turns
            .get(namespace)
            .is_some_and(|it| it.jobs.is_empty() && it.deadlocked_since.is_none())
        {
            turns.remove(namespace);
        }
    }

    /// The gangs that wait for the ResourceQuota and could get it from the others, oldest first.
    fn waiting_in_namespace(&self, namespace: &str, outlook: &Outlook, scene: Scene) -> Vec<AppId> {
        let waits = |app: &AppId| {
            let cause = self.apps[*app].gang_entry().and_then(|entry| scene.line.cause(entry));
            matches!(cause, Some(Cause::ResourceQuota(_)))
        };
        let mut waiting: Vec<_> = self.apps.gangs_in(namespace).filter(waits).collect();
        if !waiting.is_empty() {
            let mut all = outlook.to_come.clone();
            let finite =
                self.apps.gangs_in(namespace).filter(|app| !self.apps[*app].stated.is_service);
            finite.for_each(|app| all += &self.present_requests(app));
            waiting.retain(|app| {
                let lack = outlook.shortage_for(&self.absent_requests(*app));
                lack.fits_in(&all.beyond(&self.present_requests(*app)))
            });
        }
        waiting.sort_by_key(|app| self.apps[*app].age);
        waiting
    }

    fn is_behind_in_namespace(&self, id: AppId, outlook: &Outlook, scene: Scene) -> bool {
        let (app, own) = (&self.apps[id], self.job_of(id).map(|job| &job.uid));
        let mut jobs = self.namespace_turns.jobs(&app.key.namespace);
        let is_older = |(job, held): &(SuspendedJob, Held)| {
            Some(&job.uid) != own
                && job.submitted < app.age.0
                && !matches!(held, Held::Refused { .. })
        };
        let waiting = || self.waiting_in_namespace(&app.key.namespace, outlook, scene);
        jobs.any(is_older) || waiting().first().is_some_and(|first| self.apps[*first].age < app.age)
    }

    fn suspend(&mut self, id: AppId, cx: &mut Context) {
        let (app, Some(Owner { name, uid, .. })) = (&self.apps[id], self.job_of(id).cloned())
        else {
            return;
        };
        if self.namespace_turns.jobs(&app.key.namespace).all(|(job, _)| job.uid != uid) {
            let (namespace, needs) = (app.key.namespace.clone(), self.apps.gang(id).size());
            let until = cx.now() + SHOWS_WITHIN;
            self.namespace_turns.reviews.insert((until, namespace.clone()));
            let job = SuspendedJob { namespace, name, uid, needs, submitted: app.age.0 };
            cx.effects.act(Action::SuspendJob(job.clone().into()));
            self.namespace_turns.set(job, Held::Suspending { until });
        }
    }

    /// With nothing of Muster's left to wait for, a Job is soon resumed whether or not it fits.
    fn resume_oldest(
        &mut self,
        namespace: &Text,
        outlook: &Outlook,
        stuck_since: Option<Time>,
        cx: &mut Context,
    ) {
        let turns = &self.namespace_turns;
        let is_busy = turns.jobs(namespace).any(|(_, held)| matches!(held, Held::Resuming { .. }));
        let oldest = turns.jobs(namespace).find(|(_, held)| !matches!(held, Held::Refused { .. }));
        let Some((job, Held::Suspended)) = oldest.filter(|_| !is_busy).cloned() else { return };
        let mut gangs = self.apps.gangs_in(namespace);
        let still_has_pods = self
            .apps
            .gangs_in(namespace)
            .any(|app| self.job_of(app).is_some_and(|it| it.uid == job.uid));
        let is_alone =
            gangs.all(|app| self.apps[app].started().is_none() || self.apps[app].stated.is_service);
        let fits = outlook.shortage_for(&job.needs).is_zero();
        if still_has_pods || !(fits || is_alone) {
            return;
        }
        let since = stuck_since.unwrap_or(cx.now());
        if !fits && cx.now() < since + DEADLOCK_AFTER {
            self.namespace_turns.by_namespace.entry(namespace.clone()).or_default().stuck_since =
                Some(since);
            self.namespace_turns.reviews.insert((since + DEADLOCK_AFTER, namespace.clone()));
        } else {
            let until = cx.now() + SHOWS_WITHIN;
            cx.effects.act(Action::ResumeJob(job.clone().into()));
            self.namespace_turns.set(job, Held::Resuming { until });
            self.namespace_turns.reviews.insert((until, namespace.clone()));
        }
    }

    /// Where nothing that runs will free what is lacking, and only pods that cannot be held back
    /// have it, the youngest of those gangs are failed. The ResourceQuota would have refused them,
    /// had the members of the older ones been there.
    fn break_deadlock(
        &mut self,
        namespace: &Text,
        mut lack: Resources,
        mut behind: Vec<AppId>,
        cx: &mut Context,
    ) {
        behind.retain(|app| self.apps[*app].coordinator.is_some());
        if behind.is_empty() || lack.is_zero() {
            self.namespace_turns
                .by_namespace
                .get_mut(namespace)
                .into_iter()
                .for_each(|it| it.deadlocked_since = None);
            return;
        }
        let turns = self.namespace_turns.by_namespace.entry(namespace.clone()).or_default();
        if turns.deadlocked_since.is_some_and(|since| cx.now() < since + DEADLOCK_AFTER) {
            return;
        }
        self.namespace_turns.reviews.insert((cx.now() + DEADLOCK_AFTER, namespace.clone()));
        let will_free = |app: &super::App| {
            let lacks_members =
                app.slots.iter().any(|slot| self.slots[*slot].state() == SlotState::Unused);
            let waits_for_this = app
                .gang_entry()
                .is_some_and(|it| matches!(cx.line.cause(it), Some(Cause::ResourceQuota(_))));
            let is_stuck = app
                .entries
                .iter()
                .any(|it| cx.line[*it].is_rejected() || cx.line[*it].has_stepped_aside());
            app.key.namespace == *namespace
                && !app.pods.is_empty()
                && !(app.stated.is_service || lacks_members || waits_for_this || is_stuck)
        };
        if turns.deadlocked_since.replace(cx.now()).is_none()
            || self.apps.iter().any(|(_, app)| will_free(app))
        {
            return;
        }
        while let Some(app) = behind.pop().filter(|_| !lack.is_zero()) {
            lack = lack.beyond(&self.present_requests(app));
            let message = "waiting pods fill the namespace's ResourceQuota, so that no gang there can start, \
                and this one is the youngest. Submit it again, or raise the ResourceQuota";
            self.dissolve_failing(app, "ResourceQuotaDeadlock", message, cx);
        }
    }

    /// Not one that an operator has made, which would resume it.
    fn job_of(&self, app: AppId) -> Option<&Owner> {
        self.apps[app].stated.owner().filter(|owner| owner.is_job())
    }

    /// Of a waiting gang's members that are yet to come.
    fn absent_requests(&self, app: AppId) -> Resources {
        let mut total = Resources::default();
        for group in &self.apps.gang(app).groups {
            total += &group
                .template
                .shape
                .requests
                .times((group.min as usize).saturating_sub(group.waiting.len()));
        }
        total
    }

    fn present_requests(&self, app: AppId) -> Resources {
        let mut total = Resources::default();
        self.apps[app]
            .pods
            .iter()
            .for_each(|pod| total += &self.pods[*pod].pod.occupant.shape.requests);
        total
    }

    fn outlook(&self, namespace: &str, scene: Scene) -> Option<Outlook> {
        let mut outlook = Outlook {
            headroom: scene.quotas.namespaces().headroom(namespace)?,
            ..Outlook::default()
        };
        let slots = self.apps.gangs_in(namespace).flat_map(|app| &self.apps[app].slots);
        for slot in slots.map(|slot| &self.slots[*slot]) {
            let is_for_absent = match slot.state() {
                SlotState::Unused => true,
                SlotState::Offered(entry) => matches!(self.waiters[entry].want, Want::Slot(_)),
                _ => false,
            };
            if is_for_absent {
                outlook.to_come += &slot.member.shape.requests;
            }
            if slot
                .placeholder
                .as_ref()
                .is_some_and(|it| it.pod.is_some() || slot.state() == SlotState::Unbound)
            {
                outlook.placeholders += &slot.size;
            }
        }
        Some(outlook)
    }
}
