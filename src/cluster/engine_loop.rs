//! The loop that owns the engine.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc::Receiver;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::clock::Clock;
use super::drivers::Drivers;
use super::handle::Question;
use super::writes::Writer;
use crate::engine::{Engine, Event};

/// How many batches of events may wait for the engine before watches have to.
pub(super) const INBOX_BATCHES: usize = 64;

pub(super) async fn drive(
    engine: &mut Engine,
    inbox: &mut Receiver<Vec<Event>>,
    questions: &mut Receiver<Question>,
    writer: &Arc<Writer>,
    drivers: &mut Drivers,
    clock: Clock,
) -> Infallible {
    let mut batches = Vec::new();
    let mut timer = pin!(sleep_until(Instant::now()));
    let mut leads = false;
    loop {
        let may_run = !leads || writer.has_room();
        if may_run {
            engine.run(clock.now());
        }
        for action in engine.take_actions() {
            writer.submit(action);
        }

        let deadline = engine.next_deadline().filter(|_| may_run);
        let is_due = deadline.is_some_and(|deadline| deadline <= clock.now());
        let wake = deadline.filter(|_| !is_due).and_then(|deadline| clock.instant(deadline));
        if let Some(wake) = wake.filter(|wake| *wake != timer.deadline()) {
            timer.as_mut().reset(wake);
        }
        tokio::select! {
            biased;
            Some(question) = questions.recv() => question(engine, clock.now()),
            _ = inbox.recv_many(&mut batches, INBOX_BATCHES) => {}
            () = yield_now(), if is_due => {}
            () = &mut timer, if wake.is_some() => {}
            () = writer.room(), if !may_run => {}
        }

        let now = clock.now();
        for event in batches.drain(..).flatten() {
            leads |= matches!(event, Event::Lead);
            writer.observe(&event);
            drivers.observe(&event);
            engine.handle(now, event);
        }
    }
}
