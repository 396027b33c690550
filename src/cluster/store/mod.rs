//! History, usage and the engine's memory, in ConfigMaps. Losing them costs history and estimates,
//! so no fault here stops anything.

mod format;

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};
use tracing::warn;

pub(super) use format::names;
use format::{Files, JOURNAL, MEMORY, PART};

use super::clock::Clock;
use super::feeds::Inbox;
use super::handle::{EngineHandle, StoreState};
use super::lease::Candidate;
use super::metrics::METRICS;
use super::transport::{Backoff, Call, Transport, core_path};
use super::writes::Writer;
use crate::engine::{Action, Engine, Event, Memory};
use crate::history::{Archive, History, Part, gunzip};
use crate::model::Time;

const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a new leader waits for the store before it schedules without.
const READ_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Store {
    namespace: String,
    config_map: String,
    config_maps: Api<ConfigMap>,
    writer: Arc<Writer>,
    archive: Arc<Archive>,
    engine: EngineHandle,
    clock: Clock,
    is_memory_read: watch::Sender<bool>,
    /// What the engine has learnt since the last write.
    fresh_memory: watch::Sender<Option<Memory>>,
    /// As it was last read or packed. It is written again with every journal.
    packed_memory: watch::Sender<Option<Vec<u8>>>,
    has_journal: watch::Sender<bool>,
}

impl Store {
    pub fn new(
        candidate: &Candidate,
        client: kube::Client,
        writer: &Arc<Writer>,
        archive: Arc<Archive>,
        engine: &EngineHandle,
        clock: Clock,
    ) -> Self {
        engine.store.send_replace(StoreState::default());
        Self {
            namespace: candidate.namespace.clone(),
            config_map: candidate.name.clone(),
            config_maps: Api::namespaced(client, &candidate.namespace),
            writer: writer.clone(),
            archive,
            engine: engine.clone(),
            clock,
            is_memory_read: Default::default(),
            fresh_memory: Default::default(),
            packed_memory: Default::default(),
            has_journal: Default::default(),
        }
    }

    /// Gives the engine what is stored, and from then on saves its changes.
    pub async fn keep(&self, reader: &Transport, inbox: &Inbox) -> Infallible {
        self.restore(reader, inbox).await;
        self.engine.store.send_modify(|it| it.archive = Some(self.archive.clone()));
        let mut ticks = interval_at(Instant::now() + SAVE_INTERVAL, SAVE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut round = 0;
        loop {
            ticks.tick().await;
            self.look_for_losses(round).await;
            // Not through the answer, which a stop could drop on its way.
            let (memory, archive) = (self.fresh_memory.clone(), self.archive.clone());
            let _ = self
                .engine
                .ask(move |engine, now| take_changes(engine, &memory, &archive, now))
                .await;
            self.save(false).await;
            round += 1;
        }
    }

    /// Waits until [`Self::keep`] has read the engine's memory, but not for long.
    pub async fn settled(&self) {
        let _ = timeout(READ_PATIENCE, self.is_memory_read.subscribe().wait_for(|it| *it)).await;
    }

    /// Saves the last changes. Nothing is written over what this replica has yet to read.
    pub async fn close(&self, engine: &mut Engine) {
        if self.engine.store.borrow().archive.is_none() {
            return;
        }
        for action in engine.take_actions() {
            if let Action::Archive(ended) = action {
                self.writer.archive(*ended);
            }
        }
        take_changes(engine, &self.fresh_memory, &self.archive, self.clock.now());
        self.save(true).await;
    }

    async fn restore(&self, reader: &Transport, inbox: &Inbox) {
        // The inbox closes only when this is about to end too.
        let tell = async |event| drop(inbox.send(vec![event]).await);
        let mut files = self.read(reader, None).await;
        let [memory, journal] = [MEMORY, JOURNAL].map(|key| files.as_mut()?.take(key));
        self.has_journal.send_replace(files.is_some());
        if files.is_some() && memory.is_none() && journal.is_none() {
            self.report("read", None, format_args!("it has no key {JOURNAL} under binaryData"));
        }
        if let Some(packed) = memory {
            match off_thread(move || gunzip::<Memory>(&packed).map(|it| (it, packed))).await {
                Ok((mut memory, packed)) => {
                    self.packed_memory.send_replace(Some(packed));
                    tell(Event::Remembered(memory.pop().unwrap_or_default().into())).await;
                }
                Err(error) => self.report("read", None, error),
            }
        }
        self.is_memory_read.send_replace(true);

        let listed = self.with_history(|it| journal.map(|bytes| it.restore_journal(&bytes))).await;
        let listed =
            listed.and_then(|it| it.map_err(|error| self.report("read", None, error)).ok());
        for part in Part::all() {
            match self.read(reader, Some(part)).await {
                Some(mut found) => {
                    let bytes = found.take(PART).unwrap_or_default();
                    if let Err(error) = self.with_history(move |it| it.restore(part, &bytes)).await
                    {
                        self.report("read", Some(part), error);
                    } else if files.is_none() {
                        self.report("read", None, "it has been deleted");
                    }
                }
                None if listed.as_ref().is_some_and(|it| it.contains(&part)) => {
                    self.report("read", Some(part), "it has been deleted");
                }
                None => {}
            }
        }
        if let Some(recorded) = self.with_history(|history| history.recorded()).await {
            tell(Event::Recorded(recorded.into())).await;
        }
    }

    async fn read(&self, reader: &Transport, part: Option<Part>) -> Option<Files> {
        let (call, mut backoff) = (Call::get(self.path(part)), Backoff::default());
        loop {
            let failure = match reader.fetch(&call, REQUEST_TIMEOUT).await {
                Ok(body) => {
                    let files = off_thread(move || serde_json::from_slice(&body)).await;
                    return files.map_err(|error| self.report("read", part, error)).ok();
                }
                Err(failure) if failure.code() == Some(404) => return None,
                Err(failure) => failure,
            };
            self.report("read", part, &failure);
            if failure.refusal().is_some() {
                return None;
            }
            sleep(backoff.after(&failure)).await;
        }
    }

    /// Looks at the journal and at one part. What has been deleted is written again from memory.
    async fn look_for_losses(&self, round: usize) {
        let stored = self.with_history(|history| history.stored_parts()).await;
        let part = round.checked_rem(stored.len()).map(|at| Some(stored[at]));
        let journal = self.has_journal.borrow().then_some(None);
        for part in journal.into_iter().chain(part) {
            let name = format::name(&self.config_map, part);
            if let Ok(Ok(None)) =
                timeout(READ_PATIENCE, self.config_maps.get_metadata_opt(&name)).await
            {
                self.report("read", part, "it has been deleted, and is written again");
                // Whoever deletes the journal has likely deleted the rest.
                let lost = if part.is_none() { stored.clone() } else { part.into_iter().collect() };
                let lost = lost.into_iter().map(Some).chain([None]);
                return self.with_history(|history| lost.for_each(|it| history.lost(it))).await;
            }
        }
    }

    /// What cannot be saved is tried again the next time.
    async fn save(&self, is_last: bool) {
        let now = self.clock.now();
        for part in self.with_history(move |history| history.tidy(now)).await {
            let packed = self.with_history(move |history| history.pack(part, now)).await;
            if self.write(Some(part), &[(PART, &packed)]).await {
                self.with_history(move |history| history.saved(part, now)).await;
            }
        }
        let fresh = self.fresh_memory.borrow().clone();
        let anyway = fresh.is_some() || (is_last && *self.has_journal.borrow());
        if let Some(memory) = fresh {
            self.packed_memory.send_replace(Some(off_thread(|| format::pack_memory(memory)).await));
        }
        let journal = self.with_history(move |history| history.pack_journal(now, anyway)).await;
        let (Some(journal), memory) = (journal, self.packed_memory.borrow().clone()) else {
            return;
        };
        let memory = memory.as_deref().map(|bytes| (MEMORY, bytes));
        let files: Vec<_> = memory.into_iter().chain([(JOURNAL, &*journal)]).collect();
        if self.write(None, &files).await {
            self.fresh_memory.send_replace(None);
            self.has_journal.send_replace(true);
        } else {
            self.with_history(|history| history.lost(None)).await;
        }
    }

    async fn write(&self, part: Option<Part>, files: &[(&str, &[u8])]) -> bool {
        let object = format::config_map(&format::name(&self.config_map, part), files);
        let call = Call::apply(self.path(part), &object);
        match timeout(REQUEST_TIMEOUT, self.writer.settle_aside("memory", &call)).await {
            Ok(Ok(())) => return true,
            Ok(Err(refusal)) => self.report("write", part, refusal.message),
            Err(_) => self.report("write", part, "the API server did not take it in time"),
        }
        false
    }

    fn path(&self, part: Option<Part>) -> String {
        format!(
            "{}/{}",
            core_path(&self.namespace, "configmaps"),
            format::name(&self.config_map, part)
        )
    }

    async fn with_history<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut History) -> T + Send + 'static,
    ) -> T {
        let archive = self.archive.clone();
        off_thread(move || work(&mut archive.open())).await
    }

    fn report(&self, operation: &str, part: Option<Part>, error: impl Display) {
        METRICS.store_errors.with_label_values(&[operation]).inc();
        let (namespace, name) = (&self.namespace, format::name(&self.config_map, part));
        let message = format!(
            "cannot {operation} history and run times in ConfigMap {namespace}/{name}: {error}"
        );
        warn!("{message}");
        self.engine
            .store
            .send_modify(|it| it.error = Some(format!("{}: {message}", self.clock.now())));
    }
}

pub(super) fn take_usage(engine: &mut Engine, archive: &Archive, now: Time) {
    if let Some(used) = engine.take_usage(now) {
        METRICS.count_usage(&used);
        archive.add_usage(used);
    }
}

fn take_changes(
    engine: &mut Engine,
    fresh: &watch::Sender<Option<Memory>>,
    archive: &Archive,
    now: Time,
) {
    take_usage(engine, archive, now);
    if let Some(memory) = engine.take_memory() {
        fresh.send_replace(Some(memory));
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("a panic ends the process")
}
