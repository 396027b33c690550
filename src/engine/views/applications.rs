//! The list of applications.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::amounts::keep_least;
use super::{Amounts, AppState};
use crate::engine::Engine;
use crate::engine::apps::App;
use crate::engine::gang::Gang;
use crate::engine::ids::AppId;
use crate::model::{Text, Time};

/// Which applications to list. The default is all of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppFilter {
    pub namespace: Option<Text>,
    /// A queue and those below it.
    pub queue: Option<Text>,
    pub state: Option<AppState>,
    pub id: Option<Text>,
    /// Part of the id, namespace, queue or user, in any case.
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

impl Engine {
    pub fn applications(&self, now: Time, filter: &AppFilter) -> AppPage {
        let (ids, total, states) = self.select(filter);
        let applications = ids.into_iter().map(|id| self.app_row(id)).collect();
        AppPage { now, total, states, applications }
    }

    pub(super) fn select(
        &self,
        filter: &AppFilter,
    ) -> (Vec<AppId>, usize, BTreeMap<AppState, usize>) {
        let search = filter.search.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let (mut found, mut states) = (Vec::new(), BTreeMap::new());
        for (id, app) in self.apps.table.iter() {
            let queue = self.queue_path(app).map_or("", Text::as_str);
            let names = [&app.key.id, &app.key.namespace, queue, &app.user.name];
            let matches = filter.namespace.as_ref().is_none_or(|it| *it == app.key.namespace)
                && filter.id.as_ref().is_none_or(|it| *it == app.key.id)
                && filter.queue.as_ref().is_none_or(|ancestor| is_within(queue, ancestor))
                && search.is_none_or(|part| names.iter().any(|name| contains(name, part)));
            if !matches {
                continue;
            }
            let state = self.state_of(app);
            *states.entry(state).or_default() += 1;
            if filter.state.is_none_or(|wanted| wanted == state) {
                let (Time(at), version) = app.turn;
                let turn = if state.is_waiting() { (at, version) } else { (!at, !version) };
                found.push((state, turn, id));
            }
        }
        let total = found.len();
        keep_least(&mut found, filter.limit.unwrap_or(total).saturating_add(filter.offset));
        (found.into_iter().skip(filter.offset).map(|(.., id)| id).collect(), total, states)
    }

    pub(super) fn app_row(&self, id: AppId) -> AppRow {
        let app = &self.apps[id];
        let pending = self.pending_of(app);
        let told = self.first_ask(app).and_then(|ask| self.told(ask));
        AppRow {
            namespace: app.key.namespace.clone(),
            id: app.key.id.clone(),
            queue: self.queue_path(app).cloned(),
            user: app.user.name.clone(),
            groups: app.user.groups.clone(),
            state: self.state_of(app),
            submitted: app.turn.0,
            started: app.started,
            placed_pods: app.seated as usize,
            waiting_pods: pending.pods.iter().sum(),
            gang: app.gang.as_deref().map(GangRow::from).filter(|gang| gang.min_member > 0),
            used: (&app.used).into(),
            pending: (&pending.resources).into(),
            message: told.map(|told| told.message.clone()),
        }
    }

    pub(super) fn queue_path(&self, app: &App) -> Option<&Text> {
        app.queue().map(|queue| &self.tree.queues[queue].spec.path)
    }
}

fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn contains(text: &str, part: &str) -> bool {
    text.as_bytes().windows(part.len()).any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}
