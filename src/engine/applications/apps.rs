//! Applications, from their first pod until their workload wants no more, and the states that they go through.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::gang::{Gang, GangState, Group};
use super::pods::PodEntry;
use super::story::{Preemption, Story};
use super::vacancies::Vacancies;
use super::workload_events::Told;
use crate::engine::estimates::Run;
use crate::engine::ids::{AppId, EntryId, PodId, SlotId, Table};
use crate::engine::line::Age;
use crate::engine::machine::State;
use crate::engine::quota::Applicant;
use crate::model::{AppKey, Labels, Membership, Outcome, Text, Time, Uid};

/// How long an application that comes back under its id finds what is remembered of it.
const REMEMBERED_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Waiting,
    Started(Time),
    /// It has given up its id, so later pods found a new application. It lasts while its pods
    /// and placeholders go.
    Ended {
        started: Option<Time>,
    },
}

impl State for Lifecycle {
    fn leads_to(&self, next: &Self) -> bool {
        use Lifecycle::*;
        // A start is taken back if its room is lost before anything runs.
        matches!((self, next), (Waiting, Started(_)) | (Started(_), Waiting) | (_, Ended { .. }))
    }
}

#[derive(Debug)]
pub struct App {
    pub key: AppKey,
    pub age: Age,
    /// The age of its further pods: time in which it had all that it wanted does not count.
    pub(super) growth_age: Age,
    /// When it last had something in line.
    pub(super) last_waited: Time,
    /// What its first pod said: its user, the queue that it asked for, its limits.
    pub stated: Arc<Membership>,
    /// That pod's, which placement rules read.
    labels: Labels,
    lifecycle: Lifecycle,
    pub outcome: Outcome,
    /// `None` once it is in the history, or if it is not to be.
    pub(super) story: Option<Story>,
    pub(super) told: Option<Told>,
    /// The `max-runtime` that was in force when it started.
    pub max_runtime: Option<Duration>,
    /// Set once it has started, if its pods run as one.
    pub run: Option<Run>,
    /// Its live pods, placeholders aside.
    pub pods: BTreeSet<PodId>,
    /// The pod that speaks for it now.
    pub founder: Option<PodId>,
    pub coordinator: Option<PodId>,
    /// A coordinator has left it.
    pub(super) had_coordinator: bool,
    pub seated: u32,
    pub entries: BTreeSet<EntryId>,
    pub slots: BTreeSet<SlotId>,
    pub gang: Option<Box<Gang>>,
    /// Its gang was given up, so later pods must not form it again.
    pub(super) is_disbanded: bool,
    /// Set once a pod of its workload has gone.
    pub(super) vacancies: Option<Box<Vacancies>>,
    /// How many of its pods this leader has seen succeed.
    pub(super) succeeded: u32,
    /// Its pods have more than one workload, so none of those speaks for all of it.
    pub(super) is_shared: bool,
    /// Its workload's next pods are of a revision that is another application.
    pub(super) is_superseded: bool,
}

impl App {
    pub fn started(&self) -> Option<Time> {
        match self.lifecycle {
            Lifecycle::Waiting => None,
            Lifecycle::Started(at) => Some(at),
            Lifecycle::Ended { started } => started,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Ended { .. })
    }

    /// Its workers have outlived their coordinator, so nothing replaces them or depends on them.
    pub(super) fn is_orphaned(&self) -> bool {
        self.had_coordinator && self.coordinator.is_none()
    }

    /// When its present gang was admitted, or else when it started.
    pub fn running_since(&self) -> Option<Time> {
        self.started().max(self.gang.as_ref().and_then(|gang| gang.admitted))
    }

    /// It has no pod, and its workload may make another.
    pub fn is_between_pods(&self) -> bool {
        self.pods.is_empty() && self.vacancies.is_some()
    }

    /// In this run, or else the one that ended its last run.
    pub fn last_preemption(&self) -> Option<&Preemption> {
        self.story.as_ref()?.last_preemption()
    }

    pub fn gang_state(&self) -> Option<GangState> {
        self.gang.as_ref().map(|gang| gang.state())
    }

    pub fn group(&self, group: Option<usize>) -> Option<&Group> {
        self.gang.as_ref()?.groups.get(group?)
    }

    /// The entry of its gang, while that waits.
    pub fn gang_entry(&self) -> Option<EntryId> {
        match self.gang_state()? {
            GangState::Waiting(entry) => self.entries.contains(&entry).then_some(entry),
            _ => None,
        }
    }

    pub fn applicant(&self) -> Applicant<'_> {
        let (user, queue) = (&self.stated.user, self.stated.queue.as_deref());
        Applicant { namespace: &self.key.namespace, user, queue, labels: &self.labels }
    }

    /// The uid of its service, unless that runs several gangs side by side.
    fn service(&self) -> Option<Uid> {
        let workload = self.stated.is_service.then(|| self.stated.workload())??;
        workload.gang.is_none().then_some(workload.object.uid)
    }

    pub(super) fn group_mut(&mut self, group: Option<usize>) -> Option<&mut Group> {
        self.gang.as_mut()?.groups.get_mut(group?)
    }

    /// Muster is ending it.
    pub(super) fn end_as(&mut self, outcome: Outcome, cause: impl Into<Text>) {
        self.outcome = outcome;
        if let Some(story) = &mut self.story {
            story.cause = cause.into();
        }
    }

    pub(super) fn set_started(&mut self, started: Option<Time>) {
        self.run = None;
        self.lifecycle.go(match (self.has_ended(), started) {
            (true, _) => Lifecycle::Ended { started },
            (false, Some(at)) => Lifecycle::Started(at),
            (false, None) => Lifecycle::Waiting,
        });
    }
}

/// What outlives an application, for one that comes back under its id.
#[derive(Clone, Debug, Default)]
pub struct Remembered {
    /// It was preempted, so it goes back in line in its old place.
    pub age: Option<Age>,
    pub preemption: Option<Box<Preemption>>,
    /// Work was ended for it, and then it failed to start.
    pub has_preempted_in_vain: bool,
    until: Time,
}

#[derive(Debug, Default)]
pub struct Apps {
    table: Table<AppId, App>,
    /// Those that have not ended.
    by_key: HashMap<AppKey, AppId>,
    /// Those that wait for their namespace to be seen.
    pub unplaced: BTreeSet<AppId>,
    /// Those that have a gang, by namespace.
    gangs: HashMap<Text, BTreeSet<AppId>>,
    /// The latest application of each service, by the uid of that.
    services: HashMap<Uid, AppId>,
    remembered: HashMap<AppKey, Remembered>,
    to_forget: VecDeque<(Time, AppKey)>,
}

impl Index<AppId> for Apps {
    type Output = App;
    fn index(&self, app: AppId) -> &App {
        &self.table[app]
    }
}

impl IndexMut<AppId> for Apps {
    fn index_mut(&mut self, app: AppId) -> &mut App {
        &mut self.table[app]
    }
}

impl Apps {
    pub fn find(&self, key: &AppKey) -> Option<AppId> {
        self.by_key.get(key).copied()
    }

    pub fn get(&self, app: AppId) -> Option<&App> {
        self.table.get(app)
    }

    pub fn iter(&self) -> impl Iterator<Item = (AppId, &App)> {
        self.table.iter()
    }

    pub fn ids(&self) -> Vec<AppId> {
        self.table.ids()
    }

    pub fn found(&mut self, key: AppKey, age: Age, submitted: Time, first: &PodEntry) -> AppId {
        self.by_key.insert(key.clone(), self.table.next_id());
        self.table.insert(App {
            key,
            age,
            growth_age: age,
            last_waited: first.pod.created,
            stated: first.pod.membership.clone().unwrap_or_default(),
            labels: first.pod.occupant.labels.clone(),
            lifecycle: Lifecycle::Waiting,
            outcome: Outcome::default(),
            story: Some(Story::new(&first.pod, submitted)),
            told: None,
            max_runtime: None,
            run: None,
            pods: BTreeSet::new(),
            founder: None,
            coordinator: None,
            had_coordinator: false,
            seated: 0,
            entries: BTreeSet::new(),
            slots: BTreeSet::new(),
            gang: None,
            is_disbanded: false,
            vacancies: None,
            succeeded: 0,
            is_shared: false,
            is_superseded: false,
        })
    }

    /// For one that has just been founded. Returns its service's earlier one, which now gets no
    /// more pods.
    pub fn supersede(&mut self, id: AppId) -> Option<AppId> {
        let earlier = self.services.insert(self.table[id].service()?, id)?;
        self.table[earlier].is_superseded = true;
        Some(earlier)
    }

    /// False if it had ended already.
    pub fn end(&mut self, id: AppId) -> bool {
        let app = &mut self.table[id];
        let ended = Lifecycle::Ended { started: app.started() };
        !matches!(app.lifecycle.go(ended), Lifecycle::Ended { .. })
            && self.by_key.remove(&app.key).is_some()
    }

    pub fn remove(&mut self, id: AppId) {
        self.unplaced.remove(&id);
        if let Some(service) = self.table.remove(id).service()
            && self.services.get(&service) == Some(&id)
        {
            self.services.remove(&service);
        }
    }

    pub fn gang(&self, app: AppId) -> &Gang {
        self.table[app].gang.as_deref().expect("the application has a gang")
    }

    pub fn gang_mut(&mut self, app: AppId) -> &mut Gang {
        self.table[app].gang.as_deref_mut().expect("the application has a gang")
    }

    pub fn set_gang(&mut self, id: AppId, gang: Option<Gang>) {
        let app = &mut self.table[id];
        let gangs = self.gangs.entry(app.key.namespace.clone()).or_default();
        app.gang = gang.map(Box::new);
        if app.gang.is_some() {
            gangs.insert(id);
        } else if gangs.remove(&id) && gangs.is_empty() {
            self.gangs.remove(&app.key.namespace);
        }
    }

    pub fn gangs_in(&self, namespace: &str) -> impl Iterator<Item = AppId> + use<'_> {
        self.gangs.get(namespace).into_iter().flatten().copied()
    }

    pub fn gang_count(&self) -> usize {
        self.gangs.values().map(BTreeSet::len).sum()
    }

    pub fn recall(&self, key: &AppKey, now: Time) -> Remembered {
        self.remembered.get(key).filter(|it| now < it.until).cloned().unwrap_or_default()
    }

    pub(super) fn remember_as_victim(&mut self, id: AppId, now: Time) {
        let app = &self.table[id];
        let (age, preemption) = (app.age, app.last_preemption().cloned().map(Box::new));
        self.remember(id, now, |it| (it.age, it.preemption) = (Some(age), preemption));
    }

    pub fn remember(&mut self, id: AppId, now: Time, change: impl FnOnce(&mut Remembered)) {
        while let Some((_, key)) = self.to_forget.pop_front_if(|(until, _)| *until <= now) {
            if self.remembered.get(&key).is_some_and(|it| it.until <= now) {
                self.remembered.remove(&key);
            }
        }
        let key = &self.table[id].key;
        let remembered = self.remembered.entry(key.clone()).or_default();
        remembered.until = now + REMEMBERED_FOR;
        self.to_forget.push_back((remembered.until, key.clone()));
        change(remembered);
    }
}
