//! The list of applications.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::View;
use super::amounts::keep_least;
use super::expected_start::Forecasts;
use super::{Amounts, AppState, ExpectedStart};
use crate::config::{full_queue_path, is_within_queue};
use crate::engine::applications::Gang;
use crate::engine::ids::AppId;
use crate::model::{Search, Text, Time};

/// Which applications to list. The default is all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppFilter {
    pub namespace: Option<Text>,
    /// A queue and those below it.
    pub queue: Option<Text>,
    pub state: Option<AppState>,
    pub id: Option<Text>,
    /// Only those that have a pod in line, whether or not others run.
    pub waiting: bool,
    /// See [`Search`].
    pub search: Option<String>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppPage {
    pub now: Time,
    /// How many match the filter.
    pub total: usize,
    /// How many would match if the filter asked for each state.
    pub states: BTreeMap<AppState, usize>,
    /// Those that wait, the oldest first; then the others, the newest first.
    pub applications: Vec<AppRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppRow {
    pub namespace: Text,
    pub id: Text,
    /// That of its workload, or Spark's name for it.
    #[serde(default)]
    pub name: Text,
    pub queue: Option<Text>,
    pub user: Text,
    pub groups: Vec<Text>,
    pub state: AppState,
    pub submitted: Time,
    pub started: Option<Time>,
    /// Its pods that have a node.
    pub placed_pods: usize,
    pub waiting_pods: usize,
    pub gang: Option<GangRow>,
    /// By its pods and its slots.
    pub used: Amounts,
    pub pending: Amounts,
    /// What its first waiting pod has been told.
    pub message: Option<Text>,
    /// Given for the first waiting applications of a page, where there is a basis for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<ExpectedStart>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GangRow {
    pub min_member: usize,
    /// The members, up to `minMember`, that have a node.
    pub placed: usize,
    /// Slots kept for members that are yet to come.
    pub reserved: usize,
}

impl From<&Gang> for GangRow {
    fn from(gang: &Gang) -> Self {
        gang.groups.iter().fold(Self::default(), |row, group| Self {
            min_member: row.min_member + group.min as usize,
            placed: row.placed + group.seated.min(group.min) as usize,
            reserved: row.reserved + group.unused.len(),
        })
    }
}

impl View<'_> {
    pub fn applications(&self, filter: &AppFilter) -> AppPage {
        let ((ids, total, states), mut forecasts) = (self.select(filter), Forecasts::new(*self));
        let applications = ids.into_iter().map(|id| self.app_row(id, &mut forecasts)).collect();
        AppPage { now: self.now, total, states, applications }
    }

    pub(super) fn select(
        &self,
        filter: &AppFilter,
    ) -> (Vec<AppId>, usize, BTreeMap<AppState, usize>) {
        let search = Search::new(filter.search.as_deref().unwrap_or_default());
        let ancestor = filter.queue.as_deref().map(full_queue_path);
        let (mut found, mut states) = (Vec::new(), BTreeMap::new());
        for (id, app) in self.applications.apps() {
            let queue = self.quotas.queue_path(id).map_or("", Text::as_str);
            let pod = app.coordinator.or(app.founder);
            let pod = || pod.map_or("", |pod| &self.applications[pod].pod.name);
            let (key, stated) = (&app.key, &app.stated);
            let matches = self.sees(&key.namespace)
                && filter.namespace.as_ref().is_none_or(|it| *it == key.namespace)
                && filter.id.as_ref().is_none_or(|it| *it == key.id)
                && ancestor.as_ref().is_none_or(|ancestor| is_within_queue(queue, ancestor))
                && search.as_ref().is_none_or(|it| {
                    it.finds([
                        &key.namespace,
                        &key.id,
                        &stated.name,
                        pod(),
                        &stated.user.name,
                        queue,
                    ])
                });
            if !matches {
                continue;
            }
            let state = self.state_of(app);
            let waits = self.waits(app, state);
            if filter.waiting && !waits {
                continue;
            }
            *states.entry(state).or_default() += 1;
            if filter.state.is_none_or(|wanted| wanted == state) {
                let (Time(at), version) = app.age;
                let turn = if waits { (at, version) } else { (!at, !version) };
                found.push((!waits, state, turn, id));
            }
        }
        let total = found.len();
        keep_least(&mut found, filter.limit.unwrap_or(total).saturating_add(filter.offset));
        (found.into_iter().skip(filter.offset).map(|(.., id)| id).collect(), total, states)
    }

    pub(super) fn app_row(&self, id: AppId, forecasts: &mut Forecasts) -> AppRow {
        let app = &self.applications[id];
        let pending = self.pending_of(app);
        let reported = self.first_entry(app).and_then(|entry| self.applications.reported(entry));
        AppRow {
            namespace: app.key.namespace.clone(),
            id: app.key.id.clone(),
            name: app.stated.name.clone(),
            queue: self.quotas.queue_path(id).cloned(),
            user: app.stated.user.name.clone(),
            groups: app.stated.user.groups.clone(),
            state: self.state_of(app),
            submitted: app.age.0,
            started: app.started(),
            placed_pods: app.seated as usize,
            waiting_pods: pending.pods.iter().sum(),
            gang: app.gang.as_deref().map(GangRow::from).filter(|gang| gang.min_member > 0),
            used: (&self.quotas[id].used).into(),
            pending: (&pending.resources).into(),
            message: reported.map(|reported| reported.message.clone()),
            expected_start: self
                .first_entry(app)
                .filter(|_| app.seated == 0)
                .and_then(|it| forecasts.of(it)),
        }
    }
}
