//! Sending one write's requests: in its lane, through the barrier, until the outcome is known.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::warn;

use crate::cluster::barrier::Barrier;
use crate::cluster::metrics::METRICS;
use crate::cluster::runtime;
use crate::cluster::transport::{Backoff, Call, Failure, Status, Transport};
use crate::engine::Refusal;

/// With the pauses between them, about 10 s.
const MAX_DENIALS: u32 = 8;

/// What all writes go through.
pub(super) struct Outlet {
    pub transport: Transport,
    pub barrier: Barrier,
    /// Has a token for each request that may yet land. Once closed, no other write is begun.
    pub in_doubt: TaskTracker,
}

/// A count of writes, with a level from which others should hold back.
pub(super) struct Backlog {
    count: AtomicUsize,
    high: usize,
    eased: Notify,
}

impl Backlog {
    pub fn new(high: usize) -> Arc<Self> {
        Arc::new(Self { count: AtomicUsize::new(0), high, eased: Notify::new() })
    }

    pub fn count(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    pub fn is_high(&self) -> bool {
        self.count() >= self.high
    }

    pub async fn eased(&self) {
        loop {
            let eased = self.eased.notified();
            if !self.is_high() {
                return;
            }
            eased.await;
        }
    }

    pub fn join(self: &Arc<Self>) -> Ticket {
        self.count.fetch_add(1, Ordering::Relaxed);
        Ticket(self.clone())
    }
}

pub(super) struct Ticket(Arc<Backlog>);

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, Ordering::Relaxed) == self.0.high {
            self.0.eased.notify_waiters();
        }
    }
}

/// A bound on requests in flight. Writes enter in the order in which they came.
pub(super) type Lane = Arc<Semaphore>;

pub(super) fn lane(width: usize) -> Lane {
    Arc::new(Semaphore::new(width))
}

pub(super) async fn enter(lane: &Lane) -> OwnedSemaphorePermit {
    lane.clone().acquire_owned().await.expect("lanes are never closed")
}

/// One write, which may take several requests.
pub(in crate::cluster) struct Write {
    outlet: Arc<Outlet>,
    kind: &'static str,
    lane: Lane,
    place: Option<OwnedSemaphorePermit>,
    tickets: [Option<Ticket>; 2],
    backoff: Backoff,
    doubt: Option<TaskTrackerToken>,
}

impl Write {
    pub(super) fn new(outlet: &Arc<Outlet>, kind: &'static str, lane: &Lane) -> Self {
        Self {
            outlet: outlet.clone(),
            kind,
            lane: lane.clone(),
            place: None,
            tickets: [None, None],
            backoff: Backoff::default(),
            doubt: None,
        }
    }

    pub(super) fn counted_in(self, tickets: [Option<Ticket>; 2]) -> Self {
        Self { tickets, ..self }
    }

    pub(super) async fn take_turn(&mut self) {
        if self.place.is_none() {
            self.place = Some(enter(&self.lane).await);
        }
    }

    /// How many of its requests have had to be repeated.
    pub(super) fn retries(&self) -> u32 {
        self.backoff.failures
    }

    /// Repeats a call until it succeeds or is refused.
    pub async fn settle(&mut self, call: &Call) -> Result<(), Refusal> {
        loop {
            match self.once(call).await {
                Ok(()) => return Ok(()),
                Err(failure) => self.pause_unless_refused(&failure).await?,
            }
        }
    }

    /// The object at `path` as it is now, if there is one.
    pub async fn read<T: DeserializeOwned>(&mut self, path: String) -> Result<Option<T>, Refusal> {
        match self.exchange(&Call::get(path)).await {
            Err(Refusal { status: 404, .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Repeats a call until it is answered with an object or refused.
    pub async fn exchange<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T, Refusal> {
        loop {
            let (limit, token) = self.begin().await;
            let (sent, outcome) = (Instant::now(), self.outlet.transport.decode(call, limit).await);
            match self.end(sent, token, outcome) {
                Ok(object) => return Ok(object),
                Err(failure) => self.pause_unless_refused(&failure).await?,
            }
        }
    }

    pub(super) async fn once(&mut self, call: &Call) -> Result<(), Failure> {
        let (limit, token) = self.begin().await;
        let (sent, outcome) = (Instant::now(), self.outlet.transport.perform(call, limit).await);
        self.end(sent, token, outcome)
    }

    /// Waits until a request may be sent, and returns how long it may take.
    async fn begin(&mut self) -> (Duration, TaskTrackerToken) {
        self.take_turn().await;
        let limit = self.outlet.barrier.passage().await;
        if self.doubt.is_none() && self.outlet.in_doubt.is_closed() {
            self.place = None;
            std::future::pending::<()>().await;
        }
        (limit, self.outlet.in_doubt.token())
    }

    fn end<T>(
        &mut self,
        sent: Instant,
        token: TaskTrackerToken,
        outcome: Result<T, Failure>,
    ) -> Result<T, Failure> {
        let latency = sent.elapsed();
        METRICS.request_seconds.with_label_values(&[self.kind]).observe(latency.as_secs_f64());
        runtime::note_reply(latency);
        // After a timeout, its own or a proxy's, the API server may still be at work on it.
        if matches!(&outcome, Err(failure) if matches!(failure.code(), None | Some(502 | 504))) {
            self.doubt = Some(token);
        }
        outcome
    }

    pub(super) async fn pause_unless_refused(&mut self, failure: &Failure) -> Result<(), Refusal> {
        // An API server that has just started denies everything until it has read the roles.
        let may_pass = |status: &Status| status.is_denial() && self.retries() < MAX_DENIALS;
        if let Some(status) = failure.refusal().filter(|status| !may_pass(status)) {
            return Err(status.into());
        }
        self.pause(failure).await;
        Ok(())
    }

    pub(super) async fn pause(&mut self, failure: &Failure) {
        METRICS.retries.with_label_values(&[self.kind]).inc();
        let pause = self.backoff.after(failure);
        if self.retries() >= 4 && self.retries().is_power_of_two() {
            warn!("a {} write has failed {} times: {failure}", self.kind, self.retries());
        }
        // These can be one object's own trouble, such as an admission webhook that is down, and
        // must not hold up the rest. Other failures are the server's, and slow the whole lane.
        if matches!(failure.code(), Some(403 | 500 | 504)) {
            self.place = None;
            self.tickets = [None, None];
        }
        sleep(pause).await;
    }

    pub(super) fn finish<T>(self, outcome: &Result<T, Refusal>) {
        let outcome = if outcome.is_ok() { "done" } else { "refused" };
        METRICS.writes.with_label_values(&[self.kind, outcome]).inc();
    }
}

impl From<&Status> for Refusal {
    fn from(status: &Status) -> Self {
        Self { status: status.code, message: status.message.clone() }
    }
}

/// Takes a refusal with one of these statuses for success.
pub fn allowing<T>(statuses: &[u16], outcome: Result<T, Refusal>) -> Result<(), Refusal> {
    match outcome {
        Err(refusal) if !statuses.contains(&refusal.status) => Err(refusal),
        _ => Ok(()),
    }
}
