//! The lanes that give way: conditions, and behind them events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::attempts::{Write, allowing, lane};
use super::conditions::Patch;
use super::{Queues, Report, Writer};
use crate::cluster::metrics::METRICS;
use crate::engine::{Action, Refusal};

const WIDTH: usize = 16;
/// A lane that is giving way still sends one write this often, so that a cluster that is never
/// quiet still tells its autoscaler what it lacks.
const TRICKLE: Duration = Duration::from_millis(100);
/// Room for two events for each of 100,000 pods.
const MAX_EVENTS: usize = 250_000;

impl Writer {
    pub fn report(&self, report: Report) {
        let events = &mut self.queues().events;
        if events.len() == MAX_EVENTS {
            events.pop_front();
            METRICS.dropped_events.inc();
        }
        events.push_back(report);
        self.new_event.notify_one();
    }

    pub(super) async fn send_conditions(self: Arc<Self>) {
        let lane = lane(WIDTH);
        loop {
            let mut write = Write::new(&self.background_outlet, "condition", &lane);
            write.take_turn().await;
            self.wait_for(&self.new_condition, |queues| queues.conditions.queued() > 0).await;
            self.give_way().await;
            if let Some(patch) = self.queues().conditions.next() {
                self.tasks.spawn(self.clone().send_condition(write, patch));
            }
        }
    }

    async fn send_condition(self: Arc<Self>, mut write: Write, patch: Patch) {
        let outcome = write.settle(&patch.call()).await;
        let conflict = matches!(outcome, Err(Refusal { status: 409, .. }));
        self.queues().conditions.finish(&patch, conflict);
        self.new_condition.notify_one();
        let Patch { pod, condition, .. } = patch;
        if outcome.is_ok() {
            self.report(Report::unscheduled(pod.clone(), condition.clone(), self.clock.now()));
        }
        let outcome = allowing(&[404, 409], outcome);
        write.finish(&outcome);
        self.tell_if_refused(Action::SetUnscheduled(pod, condition), outcome).await;
    }

    pub(super) async fn send_events(self: Arc<Self>) {
        let lane = lane(WIDTH);
        loop {
            let mut write = Write::new(&self.background_outlet, "event", &lane);
            write.take_turn().await;
            self.wait_for(&self.new_event, |queues| !queues.events.is_empty()).await;
            if self.queues().conditions.queued() > WIDTH {
                sleep(TRICKLE).await;
            } else {
                self.give_way().await;
            }
            let Some(report) = self.next_event() else { continue };
            self.tasks.spawn(async move {
                let outcome = report.send(&mut write).await;
                write.finish(&outcome);
                if let Err(refusal) = outcome {
                    debug!("an event was refused: {:?}", refusal.message);
                }
            });
        }
    }

    fn next_event(&self) -> Option<Report> {
        let events = &mut self.queues().events;
        // A burst's memory goes back once it has been sent.
        if events.capacity() > 4 * events.len().max(1024) {
            events.shrink_to(2 * events.len());
        }
        events.pop_front()
    }

    async fn wait_for(&self, news: &Notify, is_due: impl Fn(&Queues) -> bool) {
        while !is_due(&self.queues()) {
            news.notified().await;
        }
    }

    async fn give_way(&self) {
        if self.urgent.is_high() {
            let _ = timeout(TRICKLE, self.urgent.eased()).await;
        }
    }
}
