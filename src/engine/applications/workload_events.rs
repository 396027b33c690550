//! Telling a workload why its pods wait, so that `kubectl describe` on it is enough.

use std::time::Duration;

use super::{Applications, Context, Timer};
use crate::engine::ids::AppId;
use crate::engine::protocol::{Action, Notice, Subject};
use crate::model::{Time, WaitedFor};

/// A shorter wait is not worth a write.
const FIRST_AFTER: Duration = Duration::from_secs(1);
const LEAST_BETWEEN: Duration = Duration::from_secs(10);
/// The API server forgets an event after an hour.
const AGAIN_AFTER: Duration = Duration::from_mins(50);
/// Bounds the search for an entry that has been told why it waits.
const MOST_LOOKED_AT: usize = 64;

/// What a workload was last told, and when.
#[derive(Clone, Copy, Debug)]
pub struct Told(WaitedFor, Time);

impl Applications {
    pub(super) fn workload_subject(&self, id: AppId) -> Option<Subject> {
        let app = &self.apps[id];
        let object = app.stated.described_by().filter(|it| it.kind != "Pod")?;
        Some(Subject::Workload {
            namespace: app.key.namespace.clone(),
            object: object.clone().into(),
        })
    }

    /// One of the application's entries has just been told that it waits for this.
    pub(super) fn tell_workload_soon(&mut self, id: AppId, what: WaitedFor, now: Time) {
        let app = &self.apps[id];
        let due = match app.told {
            _ if app.stated.described_by().is_none() => return,
            Some(Told(told, at)) if told == what => at + AGAIN_AFTER,
            Some(Told(_, at)) => at + LEAST_BETWEEN,
            None => now,
        };
        self.timers.bring_forward(Timer::TellWorkload(id), due.max(now + FIRST_AFTER));
    }

    pub(super) fn tell_workload(&mut self, id: AppId, cx: &mut Context) {
        let entries = self.apps[id].entries.iter().take(MOST_LOOKED_AT);
        let reports =
            entries.filter_map(|it| Some((cx.line[*it].key, self.waiters[*it].reported.as_ref()?)));
        let Some(((_, report), subject)) =
            reports.min_by_key(|it| it.0).zip(self.workload_subject(id))
        else {
            return;
        };
        let due = match self.apps[id].told {
            Some(Told(told, at)) if told == report.waited_for => at + AGAIN_AFTER,
            _ => cx.now(),
        };
        if due <= cx.now() {
            let (warning, reason) = report.condition.reason.event();
            let message = report.condition.message.clone();
            cx.effects.act(Action::Notify(Notice { subject, warning, reason, message }));
            self.apps[id].told = Some(Told(report.waited_for, cx.now()));
        }
        let next = if due <= cx.now() { cx.now() + AGAIN_AFTER } else { due };
        self.timers.set(Timer::TellWorkload(id), next);
    }
}
