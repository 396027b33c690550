//! How an application stands, from what the engine last decided. Nothing is planned here.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::View;
use crate::engine::applications::{App, GangState, Want};
use crate::engine::ids::EntryId;
use crate::model::{Resources, Time, WaitReason};

/// In the order that lists show them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AppState {
    Unschedulable,
    Queued,
    Rejected,
    /// Admitted. Its placeholders are being made.
    Starting,
    Running,
    /// It has no pod, and its workload is expected to make another.
    Idle,
    /// It has no live pod, and still holds slots.
    Ending,
}

impl AppState {
    pub const ALL: [Self; 7] = [
        Self::Unschedulable,
        Self::Queued,
        Self::Rejected,
        Self::Starting,
        Self::Running,
        Self::Idle,
        Self::Ending,
    ];

    pub fn is_waiting(self) -> bool {
        self < Self::Starting
    }
}

impl From<WaitReason> for AppState {
    fn from(reason: WaitReason) -> Self {
        match reason {
            WaitReason::Rejected => Self::Rejected,
            WaitReason::Queued => Self::Queued,
            WaitReason::Unschedulable => Self::Unschedulable,
        }
    }
}

impl fmt::Display for AppState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What an application still waits for.
#[derive(Default)]
pub(super) struct Pending {
    /// By [`WaitReason`], in the order of its variants.
    pub pods: [usize; WaitReason::ALL.len()],
    /// Without what is rejected, which no amount of room would start.
    pub resources: Resources,
    pub since: Option<Time>,
}

impl Pending {
    fn add(&mut self, reason: WaitReason, requests: &Resources, since: Time) {
        if reason != WaitReason::Rejected {
            self.resources += requests;
            self.since = Some(self.since.map_or(since, |earlier| earlier.min(since)));
        }
    }
}

impl View<'_> {
    pub(super) fn state_of(&self, app: &App) -> AppState {
        match app.gang_state() {
            _ if app.is_between_pods() => AppState::Idle,
            _ if app.pods.is_empty() => AppState::Ending,
            Some(GangState::Reserving) => AppState::Starting,
            _ if app.seated > 0 => AppState::Running,
            _ => {
                self.first_entry(app).map_or(AppState::Queued, |entry| self.reason_of(entry).into())
            }
        }
    }

    /// Whether it has a pod in line. One that runs in part does too.
    pub(super) fn waits(&self, app: &App, state: AppState) -> bool {
        state.is_waiting()
            || app.entries.iter().any(|id| matches!(self.applications[*id].want, Want::Pod(_)))
    }

    /// The entry that speaks for the application: its gang's, or else the one that is served first.
    pub(super) fn first_entry(&self, app: &App) -> Option<EntryId> {
        let entries = app.entries.iter().filter(|id| self.applications[**id].want != Want::Vacancy);
        entries.copied().min_by_key(|id| {
            let entry = &self.line[*id];
            (self.applications[*id].want != Want::Gang, entry.is_rejected(), entry.key)
        })
    }

    pub(super) fn reason_of(&self, entry: EntryId) -> WaitReason {
        self.applications.reported(entry).map_or(WaitReason::Queued, |told| told.reason)
    }

    pub(super) fn pending_of(&self, app: &App) -> Pending {
        let mut pending = Pending::default();
        for id in &app.entries {
            let (entry, reason) = (&self.line[*id], self.reason_of(*id));
            match self.applications[*id].want {
                Want::Pod(pod) => {
                    pending.pods[reason as usize] += 1;
                    pending.add(
                        reason,
                        &self.applications[pod].pod.occupant.shape.requests,
                        entry.since,
                    );
                }
                Want::Slot(group) => {
                    let Some(group) = app.group(Some(group)) else { continue };
                    pending.add(reason, &group.template.shape.requests, entry.since);
                }
                Want::Gang | Want::Vacancy => {}
            }
        }
        let reason = app.gang_entry().map_or(WaitReason::Queued, |entry| self.reason_of(entry));
        for group in app.gang.iter().filter(|gang| !gang.is_admitted()).flat_map(|it| &it.groups) {
            let (present, min) = (group.waiting.len(), group.min as usize);
            pending.pods[reason as usize] += present.min(min);
            pending.pods[WaitReason::Queued as usize] += present.saturating_sub(min);
            let mut requests = group.template.shape.requests.times(min.saturating_sub(present));
            for (_, pod) in &group.waiting {
                requests += &self.applications[*pod].pod.occupant.shape.requests;
            }
            pending.add(reason, &requests, app.age.0);
        }
        pending
    }
}
