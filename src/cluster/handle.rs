//! How the rest of the process reaches the engine.

use std::sync::{Arc, Weak};

use prometheus::proto::MetricFamily;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot, watch};

use super::lease::Contact;
use super::metrics::METRICS;
use super::writes::Writer;
use crate::config::Config;
use crate::engine::Engine;
use crate::history::Archive;
use crate::model::Time;

const MAX_WAITING_QUESTIONS: usize = 64;

pub(super) type Question = Box<dyn FnOnce(&mut Engine, Time) + Send>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Reading the cluster, or without a usable configuration.
    #[default]
    Starting,
    /// Up to date, and deciding nothing.
    Standby,
    Leader,
    /// It led or stood by, but cannot use the Lease now. Another replica may be about to lead.
    CutOff,
}

impl Role {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Standby | Self::Leader)
    }
}

/// The configuration in force.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    /// The text of `queues.yaml`.
    pub queues: Option<String>,
    /// The text of `settings.yaml`.
    pub settings: Option<String>,
    /// `None` until a usable one has been read.
    pub parsed: Option<Arc<Config>>,
    /// Why the ConfigMap as it stands is not what is in force.
    pub error: Option<String>,
}

/// How history stands.
#[derive(Clone, Default)]
pub struct StoreState {
    /// `None` until this replica leads and has read the store.
    pub archive: Option<Arc<Archive>>,
    /// What was last lost, or could not be read or written.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the scheduler is stopping")]
pub struct Stopping;

#[derive(Clone)]
pub struct EngineHandle {
    questions: mpsc::Sender<Question>,
    pub(super) role: watch::Sender<Role>,
    pub(super) contact: Contact,
    pub(super) writer: watch::Sender<Weak<Writer>>,
    pub(super) configuration: watch::Sender<Arc<Configuration>>,
    pub(super) store: watch::Sender<StoreState>,
}

impl EngineHandle {
    pub(super) fn new() -> (Self, mpsc::Receiver<Question>) {
        let (questions, receiver) = mpsc::channel(MAX_WAITING_QUESTIONS);
        let handle = Self {
            questions,
            role: Default::default(),
            contact: Default::default(),
            writer: Default::default(),
            configuration: Default::default(),
            store: Default::default(),
        };
        (handle, receiver)
    }

    /// Calls `question` between two of the engine's steps. Nothing is scheduled meanwhile.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Engine, Time) -> T + Send + 'static,
    ) -> Result<T, Stopping> {
        let (reply, answer) = oneshot::channel();
        let question = Box::new(move |engine: &mut Engine, now| {
            if !reply.is_closed() {
                drop(reply.send(question(engine, now)));
            }
        });
        self.questions.send(question).await.map_err(|_| Stopping)?;
        answer.await.map_err(|_| Stopping)
    }

    pub fn role(&self) -> Role {
        match *self.role.borrow() {
            Role::Standby | Role::Leader if !self.contact.is_recent() => Role::CutOff,
            role => role,
        }
    }

    /// Whether some bind, placeholder or eviction is under way.
    pub fn is_writing(&self) -> bool {
        self.writer.borrow().upgrade().is_some_and(|writer| writer.is_busy())
    }

    /// The process's own metrics: of the lease, the watches and the writes.
    pub fn metrics(&self) -> Vec<MetricFamily> {
        if let Some(writer) = self.writer.borrow().upgrade() {
            writer.update_gauges();
        }
        METRICS.leader.set((self.role() == Role::Leader).into());
        METRICS.gather()
    }

    pub fn store_error(&self) -> Option<String> {
        self.store.borrow().error.clone()
    }

    /// Waits until the store has been read, and brings its usage up to date.
    pub async fn archive(&self) -> Result<Arc<Archive>, Stopping> {
        let mut store = self.store.subscribe();
        let archive =
            store.wait_for(|it| it.archive.is_some()).await.ok().and_then(|it| it.archive.clone());
        let archive = archive.ok_or(Stopping)?;
        let own = archive.clone();
        self.ask(move |engine, now| super::store::take_usage(engine, &own, now)).await?;
        Ok(archive)
    }

    pub fn configuration(&self) -> Arc<Configuration> {
        self.configuration.borrow().clone()
    }
}
