//! Finding ended applications.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::History;
use super::applications::{KEPT_FOR, Row};
use crate::config::{full_queue_path, is_within_queue};
use crate::model::{Ended, Outcome, Search, Text, Time};

/// In one answer.
pub const MOST_LISTED: usize = 5000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndedFilter {
    /// It is what says that the question is about history.
    pub state: Option<Text>,
    pub namespace: Option<Text>,
    /// A queue and those below it.
    pub queue: Option<Text>,
    pub id: Option<Text>,
    pub search: Option<String>,
    /// These two bound when it ended.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EndedPage {
    pub now: Time,
    /// How many match the filter.
    pub total: usize,
    /// The latest to end first.
    pub applications: Vec<Ended>,
}

impl History {
    pub fn find(&self, filter: &EndedFilter, now: Time) -> EndedPage {
        let search = Search::new(filter.search.as_deref().unwrap_or_default());
        let ancestor = filter.queue.as_deref().map(full_queue_path);
        let since = filter.since.unwrap_or_default().max(now - KEPT_FOR);
        let matches = |row: &&Row| {
            let names @ [_, id, .., queue] = row.names();
            filter.id.as_ref().is_none_or(|it| it == id)
                && ancestor.as_ref().is_none_or(|it| is_within_queue(queue, it))
                && search.as_ref().is_none_or(|it| it.finds(names))
        };
        let rows = self.applications.rows(filter.namespace.as_deref());
        let rows = rows
            .filter(|row| (since..=filter.until.unwrap_or(Time(i64::MAX))).contains(&row.ended));
        let mut found: Vec<_> = rows.filter(matches).collect();
        // Each namespace's are in order already, which this sort makes use of.
        found.sort_by_key(|row| Reverse(row.key()));
        let limit = filter.limit.unwrap_or(MOST_LISTED).min(MOST_LISTED);
        let page = found.iter().skip(filter.offset).take(limit);
        EndedPage { now, total: found.len(), applications: page.map(|row| row.unpack()).collect() }
    }

    /// The latest with this id, name or first pod, or whose cause names this pod. It is of this kind
    /// of workload if one is given.
    pub fn latest(&self, namespace: &str, name: &str, kind: Option<&str>) -> Option<Ended> {
        let as_cause = format!("pod {name} ");
        let is_named = |row: &&Row| {
            let [_, id, own, pod, ..] = row.names();
            [id, own, pod].contains(&name)
                || name.starts_with(own) && row.unpack().cause.contains(&as_cause)
        };
        let mut named =
            self.applications.rows(Some(namespace)).rev().filter(is_named).map(Row::unpack);
        named.find(|app| kind.is_none_or(|kind| app.kind.eq_ignore_ascii_case(kind)))
    }

    /// The run before this one, if that was preempted.
    pub fn preempted_run(&self, app: &Ended) -> Option<Ended> {
        let rows = self.applications.rows(Some(&app.namespace)).rev();
        let mut runs = rows.filter(|row| row.names()[1] == app.id).map(Row::unpack);
        runs.find(|run| run.submitted < app.submitted)
            .filter(|run| run.outcome == Outcome::Preempted)
    }
}
