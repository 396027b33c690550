//! The queue tree, with the totals of the cluster.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::View;
use super::{Amounts, AppState};
use crate::config::{Holder, Order, Passing, PreemptionPolicy};
use crate::engine::exclusion::Scope;
use crate::engine::ids::{Id, QueueId};
use crate::model::{Labels, Resources, Text, Time, WaitReason};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub now: Time,
    pub nodes: usize,
    /// The nodes that are excluded for each kind of scope.
    pub excluded_nodes: BTreeMap<Text, usize>,
    pub nodes_on_trial: usize,
    pub capacity: Amounts,
    /// By other schedulers' pods.
    pub foreign: Amounts,
    pub placeholders: usize,
    /// Of all applications, those that have no queue included.
    pub activity: Activity,
    /// The root first, and each queue before its children.
    pub queues: Vec<QueueRow>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub applications: BTreeMap<AppState, usize>,
    /// Those that have a pod in line, whether or not others run.
    #[serde(default)]
    pub waiting_applications: usize,
    pub placed_pods: usize,
    /// By the reason in their `PodScheduled` condition.
    pub waiting_pods: BTreeMap<Text, usize>,
    /// What waiting pods and absent members ask for, rejected ones aside.
    pub pending: Amounts,
    /// When the longest of those waits began.
    pub waiting_since: Option<Time>,
}

/// Amounts and counts include those of the queues below.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueRow {
    pub path: Text,
    pub leaf: bool,
    pub declared: bool,
    pub draining: bool,
    #[serde(default)]
    pub paused: bool,
    pub order: Text,
    pub guaranteed: Amounts,
    pub max: Amounts,
    pub max_applications: Option<u64>,
    /// By pods and slots.
    pub used: Amounts,
    /// The part of `pending` that has its quota and lacks nodes.
    pub reserved: Amounts,
    /// The part of `used` that is being preempted or deleted.
    pub leaving: Amounts,
    #[serde(flatten)]
    pub activity: Activity,
    pub sort_by_priority: bool,
    pub priority_offset: i32,
    pub priority_fence: bool,
    pub preemption: Text,
    pub preemption_delay_seconds: u64,
    pub properties: Labels,
    /// The user and group limits that some application is under now.
    pub limits: Vec<LimitRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LimitRow {
    /// `user sue`, or `group etl`.
    pub holder: String,
    pub max: Amounts,
    pub used: Amounts,
    pub max_applications: Option<u64>,
    pub applications: u64,
}

impl QueueRow {
    pub fn parent(&self) -> Option<&str> {
        self.path.rsplit_once('.').map(|(parent, _)| parent)
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}

impl Activity {
    pub fn count(&self, wanted: impl Fn(AppState) -> bool) -> usize {
        self.applications.iter().filter(|(state, _)| wanted(**state)).map(|(_, count)| count).sum()
    }
}

/// An [`Activity`] in a form that is quick to add to.
#[derive(Clone, Default)]
struct Tally {
    applications: [usize; AppState::ALL.len()],
    waiting_applications: usize,
    placed_pods: usize,
    waiting_pods: [usize; WaitReason::ALL.len()],
    pending: Resources,
    since: Option<Time>,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        let counts = self.applications.iter_mut().chain(&mut self.waiting_pods);
        counts.zip(other.applications.iter().chain(&other.waiting_pods)).for_each(|(a, b)| *a += b);
        self.waiting_applications += other.waiting_applications;
        self.placed_pods += other.placed_pods;
        self.pending += &other.pending;
        self.since = self.since.into_iter().chain(other.since).min();
    }
}

impl From<&Tally> for Activity {
    fn from(tally: &Tally) -> Self {
        let reasons =
            WaitReason::ALL.map(|it| (it.as_str().into(), tally.waiting_pods[it as usize]));
        Self {
            applications: AppState::ALL.into_iter().zip(tally.applications).collect(),
            waiting_applications: tally.waiting_applications,
            placed_pods: tally.placed_pods,
            waiting_pods: reasons.into(),
            pending: (&tally.pending).into(),
            waiting_since: tally.since,
        }
    }
}

impl View<'_> {
    pub fn overview(&self) -> Overview {
        let (all, tallies) = self.tallies();
        let mut limits = self.limit_rows();
        let row = |(id, _)| self.queue_row(id, &tallies[Id::index(id)], &mut limits);
        let visible = self.visible_queues();
        let is_visible = |(id, _): &(QueueId, _)| visible.as_ref().is_none_or(|it| it.contains(id));
        let mut queues: Vec<_> = self.quotas.tree().iter().filter(is_visible).map(row).collect();
        queues.sort_by(|a, b| a.path.split('.').cmp(b.path.split('.')));

        let nodes = self.placement.nodes();
        let mut foreign = nodes.capacity().clone();
        nodes.all().iter().for_each(|node| foreign -= &nodes[node].free_of_batch);
        let exclusions =
            nodes.all().iter().flat_map(|node| self.placement.exclusions(node)).collect::<Vec<_>>();
        let count_nodes = |kind: Option<&str>| {
            let by_node = exclusions.chunk_by(|a, b| a.node == b.node);
            let counted = by_node.filter(|views| {
                views.iter().any(|it| (!it.on_trial).then(|| it.exclusion.scope.kind()) == kind)
            });
            counted.count()
        };
        Overview {
            now: self.now,
            nodes: nodes.all().len(),
            excluded_nodes: Scope::KINDS.map(|kind| (kind.into(), count_nodes(Some(kind)))).into(),
            nodes_on_trial: count_nodes(None),
            capacity: nodes.capacity().into(),
            foreign: (&foreign).into(),
            placeholders: self
                .applications
                .slots()
                .filter(|(_, it)| it.placeholder.is_some())
                .count(),
            activity: (&all).into(),
            queues,
        }
    }

    /// That of everything, and those of the queues by index.
    fn tallies(&self) -> (Tally, Vec<Tally>) {
        let size = self.quotas.tree().iter().last().map_or(0, |(id, _)| id.index() + 1);
        let (mut all, mut own) = (Tally::default(), vec![Tally::default(); size]);
        for (id, app) in self.applications.apps() {
            let pending = self.pending_of(app);
            let state = self.state_of(app);
            let mut tally = Tally {
                waiting_applications: self.waits(app, state).into(),
                placed_pods: app.seated as usize,
                waiting_pods: pending.pods,
                pending: pending.resources,
                since: pending.since,
                ..Tally::default()
            };
            tally.applications[state as usize] = 1;
            self.quotas[id].queue().map_or(&mut all, |queue| &mut own[queue.index()]).add(&tally);
        }
        let mut tallies = vec![Tally::default(); size];
        for (id, _) in self.quotas.tree().iter() {
            all.add(&own[id.index()]);
            self.quotas
                .tree()
                .path(id)
                .for_each(|above| tallies[above.index()].add(&own[id.index()]));
        }
        (all, tallies)
    }

    fn limit_rows(&self) -> HashMap<Text, Vec<LimitRow>> {
        let mut rows = HashMap::<Text, Vec<LimitRow>>::default();
        for (_, account) in self.quotas.accounts() {
            let is_own =
                |holder: &&Holder| self.tenant().is_none_or(|it| holder.includes(&it.user));
            let Some(holder) = account.holder.as_ref().filter(is_own) else { continue };
            rows.entry(account.queue.clone()).or_default().push(LimitRow {
                holder: holder.to_string(),
                max: (&account.max).into(),
                used: (&account.used).into(),
                max_applications: account.max_applications,
                applications: account.applications,
            });
        }
        rows.values_mut().for_each(|rows| rows.sort_by(|a, b| a.holder.cmp(&b.holder)));
        rows
    }

    fn queue_row(
        &self,
        id: QueueId,
        tally: &Tally,
        limits: &mut HashMap<Text, Vec<LimitRow>>,
    ) -> QueueRow {
        let queue = &self.quotas.tree()[id];
        let (spec, account) = (&queue.spec, &self.quotas[queue.account]);
        QueueRow {
            path: spec.path.clone(),
            leaf: spec.leaf,
            declared: spec.declared,
            draining: queue.draining,
            paused: self.quotas.paused_by(id).is_some(),
            order: Text::new_static(match (spec.order, spec.passing) {
                (Order::Fifo, Passing::Backfill) => "fifo",
                (Order::Fifo, Passing::Strict) => "strict fifo",
                (Order::Fifo, Passing::BestEffort) => "best-effort fifo",
                (Order::Fair, _) => "fair",
            }),
            guaranteed: (&spec.guaranteed).into(),
            max: (&spec.max).into(),
            max_applications: spec.max_applications,
            used: (&account.used).into(),
            reserved: (&account.set_aside).into(),
            leaving: (&account.leaving).into(),
            activity: tally.into(),
            sort_by_priority: spec.sort_by_priority,
            priority_offset: spec.priority_offset,
            priority_fence: spec.priority_fence,
            preemption: Text::new_static(match spec.preemption {
                PreemptionPolicy::Default => "default",
                PreemptionPolicy::Fence => "fence",
                PreemptionPolicy::Disabled => "disabled",
            }),
            preemption_delay_seconds: spec.preemption_delay.as_secs(),
            properties: spec.properties.clone(),
            limits: limits.remove(&spec.path).unwrap_or_default(),
        }
    }
}
