//! How an application stands, from what the engine last decided. Nothing is planned here.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::engine::apps::App;
use crate::engine::gang::{Gang, Phase};
use crate::engine::ids::AskId;
use crate::engine::waiting::Want;
use crate::model::{Resources, Time, Unscheduled, WaitReason};

/// In the order that lists show them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AppState {
    Unschedulable,
    Queued,
    Rejected,
    /// Admitted. Its placeholders are being made.
    Starting,
    Running,
    /// It has no live pod, and still holds slots.
    Ending,
}

impl AppState {
    pub const ALL: [Self; 6] = [
        Self::Unschedulable,
        Self::Queued,
        Self::Rejected,
        Self::Starting,
        Self::Running,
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

impl Gang {
    pub(super) fn is_admitted(&self) -> bool {
        matches!(self.phase, Phase::Reserving | Phase::Running)
    }
}

impl Engine {
    pub(super) fn state_of(&self, app: &App) -> AppState {
        match app.gang.as_ref().map(|gang| gang.phase) {
            _ if app.pods.is_empty() => AppState::Ending,
            Some(Phase::Reserving) => AppState::Starting,
            _ if app.seated > 0 => AppState::Running,
            _ => self.first_ask(app).map_or(AppState::Queued, |ask| self.reason_of(ask).into()),
        }
    }

    /// The ask that speaks for the application: its gang's, or else the one that is served first.
    pub(super) fn first_ask(&self, app: &App) -> Option<AskId> {
        app.asks.iter().copied().min_by_key(|id| {
            let ask = &self.line.asks[*id];
            (ask.want != Want::Gang, ask.rejected.is_some(), ask.key)
        })
    }

    pub(super) fn gang_ask(&self, app: &App) -> Option<AskId> {
        match app.gang.as_ref()?.phase {
            Phase::Waiting(ask) => app.asks.contains(&ask).then_some(ask),
            _ => None,
        }
    }

    pub(super) fn told(&self, ask: AskId) -> Option<&Unscheduled> {
        self.line.asks[ask].told.as_ref().map(|told| &told.condition)
    }

    pub(super) fn reason_of(&self, ask: AskId) -> WaitReason {
        self.told(ask).map_or(WaitReason::Queued, |told| told.reason)
    }

    pub(super) fn pending_of(&self, app: &App) -> Pending {
        let mut pending = Pending::default();
        for id in &app.asks {
            let (ask, reason) = (&self.line.asks[*id], self.reason_of(*id));
            match ask.want {
                Want::Pod(pod) => {
                    pending.pods[reason as usize] += 1;
                    pending.add(reason, &self.pods[pod].pod.occupant.shape.requests, ask.since);
                }
                Want::Absent(group) => {
                    let Some(group) = app.group(Some(group)) else { continue };
                    pending.add(reason, &group.template.shape.requests, ask.since);
                }
                Want::Gang => {}
            }
        }
        let reason = self.gang_ask(app).map_or(WaitReason::Queued, |ask| self.reason_of(ask));
        for group in app.gang.iter().filter(|gang| !gang.is_admitted()).flat_map(|it| &it.groups) {
            let (present, min) = (group.waiting.len(), group.min as usize);
            pending.pods[reason as usize] += present.min(min);
            pending.pods[WaitReason::Queued as usize] += present.saturating_sub(min);
            let mut requests = group.template.shape.requests.times(min.saturating_sub(present));
            for (_, pod) in &group.waiting {
                requests += &self.pods[*pod].pod.occupant.shape.requests;
            }
            pending.add(reason, &requests, app.turn.0);
        }
        pending
    }
}
