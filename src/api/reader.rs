//! Questions to the engine, paced so that no number of readers can slow scheduling much.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::reply::{Failure, Reply};
use crate::cluster::{EngineHandle, Role};
use crate::engine::Engine;
use crate::history::History;
use crate::model::{Asker, Sight, Text, Time};
use crate::remote::asker_of;

/// A question that held the engine for 1 ms is paid off after this many.
const PRICE: u32 = 50;
/// The same, if there was nothing to decide or to send meanwhile.
const PRICE_AT_REST: u32 = 5;
/// Debt that causes no wait, so that the first questions are answered at once.
const CREDIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const STORE_PATIENCE: Duration = Duration::from_secs(5);

/// What all requests share.
#[derive(Clone)]
pub struct Shared {
    handle: EngineHandle,
    started: Time,
    lists: Arc<Pace>,
    /// Apart, so that open dashboards do not delay `muster explain`.
    lookups: Arc<Pace>,
    /// History is searched on another thread, by one request at a time.
    searches: Arc<Mutex<()>>,
}

impl Shared {
    pub fn new(handle: EngineHandle) -> Self {
        let started = jiff::Timestamp::now().into();
        Self { handle, started, lists: Pace::new(), lookups: Pace::new(), searches: Arc::default() }
    }
}

/// One request's way to the engine. Every answer holds only what its asker may see.
#[derive(Clone)]
pub struct Reader {
    shared: Shared,
    /// `None` for whoever has reached the port by themselves.
    asker: Option<Arc<Asker>>,
}

impl FromRequestParts<Shared> for Reader {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, shared: &Shared) -> Result<Self, Infallible> {
        Ok(Self { shared: shared.clone(), asker: parts.extensions.get().cloned() })
    }
}

/// For the paths on which the webhook says who asks. That can only narrow an answer.
pub async fn take_asker(mut request: Request, next: Next) -> Reply {
    let asker =
        asker_of(request.headers()).ok_or(Failure::bad_request("it does not say who asks"))?;
    request.extensions_mut().insert(Arc::new(asker));
    Ok(next.run(request).await)
}

/// When the questions so far are paid off.
struct Pace(Mutex<Instant>);

impl Pace {
    fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Instant::now())))
    }

    /// The question gives its answer and what it cost.
    async fn run<T>(&self, question: impl Future<Output = (T, Duration)>) -> T {
        let mut paid_off = self.0.lock().await;
        let wait = paid_off.saturating_duration_since(Instant::now() + CREDIT);
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let (answer, cost) = question.await;
        let now = Instant::now();
        *paid_off = (paid_off.max(now) + cost).min(now + CREDIT + LONGEST_WAIT);
        answer
    }
}

impl Reader {
    pub fn new(shared: Shared) -> Self {
        Self { shared, asker: None }
    }

    pub fn handle(&self) -> &EngineHandle {
        &self.shared.handle
    }

    pub fn started(&self) -> Time {
        self.shared.started
    }

    /// The namespace to look in, or `None` for all: the one that is asked for, or a tenant's own.
    pub fn namespace(&self, asked: Option<Text>) -> Result<Option<Text>, Failure> {
        match (self.asker.as_ref().map_or(&Sight::Everywhere, |it| &it.sight), asked) {
            (Sight::Everywhere, asked) => Ok(asked),
            (Sight::Namespace(own), asked) if asked.as_ref().is_none_or(|it| it == own) => {
                Ok(Some(own.clone()))
            }
            _ => Err(Failure::new(
                StatusCode::FORBIDDEN,
                "you may not list the pods of that namespace",
            )),
        }
    }

    /// For a question about ended applications or usage.
    pub async fn history<T: Send + 'static>(
        &self,
        question: impl FnOnce(&History, Time) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.check_leading()?;
        let turn = self.shared.searches.clone().lock_owned().await;
        let archive = timeout(STORE_PATIENCE, self.handle().archive()).await;
        let archive = archive
            .map_err(|_| Failure::unavailable("the scheduler is still reading its history"))?;
        let archive = archive.map_err(Failure::unavailable)?;
        let answer = move || {
            let _turn = turn;
            question(&archive.open(), jiff::Timestamp::now().into())
        };
        tokio::task::spawn_blocking(answer).await.map_err(Failure::unavailable)
    }

    /// For a question about many things.
    pub async fn list<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Engine, Time) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask(&self.shared.lists, question).await
    }

    /// For a question about one thing.
    pub async fn look_up<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Engine, Time) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask(&self.shared.lookups, question).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        pace: &Pace,
        question: impl FnOnce(&mut Engine, Time) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.check_leading()?;
        let (asker, handle) = (self.asker.clone(), self.handle().clone());
        let timed = self.handle().ask(move |engine, now| {
            let is_busy = handle.is_writing() || engine.next_deadline().is_some_and(|it| it <= now);
            let start = Instant::now();
            let answer = engine.asked_by(asker, |engine| question(engine, now));
            (answer, start.elapsed() * if is_busy { PRICE } else { PRICE_AT_REST })
        });
        let outcome = async {
            match timed.await {
                Ok((answer, cost)) => (Ok(answer), cost),
                Err(stopping) => (Err(Failure::unavailable(stopping)), Duration::ZERO),
            }
        };
        let answer = pace.run(outcome).await?;
        self.check_leading().map(|()| answer)
    }

    /// It may quote any line of the file, so a tenant is told only that there is one.
    pub fn configuration_error(&self) -> Option<String> {
        let error = self.handle().configuration().error.clone()?;
        Some(if self.namespace(None).is_ok_and(|it| it.is_none()) {
            error
        } else {
            "it has an error".into()
        })
    }

    /// Only the leader forms applications, so any other replica would show an empty cluster.
    pub fn check_leading(&self) -> Result<(), Failure> {
        Err(Failure::unavailable(match (self.handle().role(), &self.configuration_error()) {
            (Role::Leader, _) => return Ok(()),
            (Role::Standby, _) => "this replica is standing by; ask the leader".into(),
            (Role::CutOff, _) => "this replica is cut off from the API server".into(),
            (Role::Starting, None) => "the scheduler is still reading the cluster".into(),
            (Role::Starting, Some(error)) => {
                format!("the scheduler has no usable configuration: {error}")
            }
        }))
    }
}
