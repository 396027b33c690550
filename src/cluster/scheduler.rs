//! The scheduler's life: stand by, lead, and start afresh if the lease is lost.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::barrier::Barrier;
use super::clock::Clock;
use super::config_map::ConfigFollower;
use super::connect::ConnectError;
use super::drivers::Drivers;
use super::engine_loop::{INBOX_BATCHES, drive};
use super::feeds::{Feeds, Inbox};
use super::handle::{EngineHandle, Question, Role};
use super::lease::{self, Candidate, Elector};
use super::scale_ups;
use super::store::Store;
use super::takeover::Takeover;
use super::tasks::Tasks;
use super::transport::Transport;
use super::writes::Writer;
use crate::engine::{Engine, Event};
use crate::history::Archive;
use crate::model::{Controls, Text};

/// The longest that a shutdown waits, first for writes in flight and then to release the lease.
const SHUTDOWN_STEP: Duration = Duration::from_secs(5);

pub struct Options {
    pub namespace: String,
    /// The name of the Lease too.
    pub config_map: String,
    pub scheduler_names: Vec<Text>,
    /// Where this process already listens. The Lease tells the commands of it.
    pub api_addr: SocketAddr,
    pub lease_duration: Duration,
}

/// One replica of the scheduler.
pub struct Scheduler {
    replica: Replica,
    questions: mpsc::Receiver<Question>,
}

impl Scheduler {
    pub fn new(cluster: kube::Config, options: Options) -> Result<Self, ConnectError> {
        let (handle, questions) = EngineHandle::new();
        let replica = Replica {
            candidate: Candidate {
                namespace: options.namespace,
                name: options.config_map,
                identity: lease::identity(options.api_addr),
                api_addr: options.api_addr,
                duration: options.lease_duration,
            },
            scheduler_names: options.scheduler_names,
            reader: Transport::multiplexed(&cluster, None).map_err(ConnectError::Client)?,
            cluster,
            handle,
            clock: Clock::start(),
        };
        Ok(Self { replica, questions })
    }

    pub fn handle(&self) -> EngineHandle {
        self.replica.handle.clone()
    }

    /// Schedules until `stop` is cancelled. `new_engine` is given a seed, and is called again each
    /// time that the lease is lost: an engine that has led believes in writes that never happened.
    pub async fn run(
        self,
        new_engine: impl Fn(u64) -> Engine,
        stop: CancellationToken,
    ) -> Result<(), ConnectError> {
        let Self { replica, mut questions } = self;
        let Candidate { identity, api_addr, .. } = &replica.candidate;
        info!("starting as {identity}, with the API on {api_addr}");
        while !stop.is_cancelled() {
            replica.serve_term(new_engine(fastrand::u64(..)), &mut questions, &stop).await?;
        }
        Ok(())
    }
}

struct Replica {
    candidate: Candidate,
    scheduler_names: Vec<Text>,
    cluster: kube::Config,
    reader: Transport,
    handle: EngineHandle,
    clock: Clock,
}

impl Replica {
    /// Runs one engine until the lease is lost or the process is to stop.
    async fn serve_term(
        &self,
        mut engine: Engine,
        questions: &mut mpsc::Receiver<Question>,
        stop: &CancellationToken,
    ) -> Result<(), ConnectError> {
        let (tasks, _end_tasks) = Tasks::new();
        let (inbox, mut events) = mpsc::channel(INBOX_BATCHES);
        let barrier = Barrier::default();
        let archive = Arc::new(Archive::default());
        let (cluster, clock) = (&self.cluster, self.clock);
        let writer =
            Writer::start(cluster, &barrier, inbox.clone(), tasks.clone(), archive.clone(), clock)?;
        self.handle.writer.send_replace(Arc::downgrade(&writer));
        let mut drivers = Drivers::new(&self.cluster, inbox.clone(), tasks.clone())?;
        self.handle.configuration.send_replace(Arc::default());
        let (transport, contact) = (Transport::pooled(&self.cluster)?, self.handle.contact.clone());
        let mut elector = Elector::new(&self.candidate, transport, barrier, contact);
        let client = super::client(cluster)?;
        let store = Store::new(&self.candidate, client, &writer, archive, &self.handle, clock);

        tokio::select! {
            never = drive(&mut engine, &mut events, questions, &writer, &mut drivers, self.clock) => match never {},
            () = self.campaign(&mut elector, &inbox, &tasks, &writer, &store) => {
                warn!("lost the lease; reading the cluster afresh to stand by");
            }
            () = stop.cancelled() => {}
        }
        self.assume(Role::Starting);
        events.close();
        if stop.is_cancelled() {
            // What is stored is replaced below, so the engine must have heard of it.
            while let Ok(batch) = events.try_recv() {
                batch.into_iter().for_each(|event| engine.handle(self.clock.now(), event));
            }
            hand_over(&writer, store.close(&mut engine), &mut elector).await;
            // Freeing every pod one by one would only delay the exit.
            std::mem::forget(engine);
        }
        Ok(())
    }

    /// Returns when the lease has been won and lost.
    async fn campaign(
        &self,
        elector: &mut Elector<'_>,
        inbox: &Inbox,
        tasks: &Tasks,
        writer: &Arc<Writer>,
        store: &Store,
    ) {
        // Lists that are taken under the lease already hold all that earlier leaders wrote.
        let lists_under_lease = elector.take_if_free().await;
        let feeds = Feeds::new(&self.reader, inbox, tasks);
        let pods = feeds.start(self.scheduler_names.clone(), writer);
        let Candidate { namespace, name, .. } = &self.candidate;
        feeds.watch_controls(namespace, &Controls::name(name));
        let follower = ConfigFollower {
            namespace: namespace.clone(),
            name: name.clone(),
            transport: self.reader.clone(),
            inbox: inbox.clone(),
            writer: writer.clone(),
            in_force: self.handle.configuration.clone(),
            clock: self.clock,
        };
        tasks.spawn(follower.run());
        let synced = async || {
            feeds.synced().await;
            let mut in_force = self.handle.configuration.subscribe();
            let in_force = in_force.wait_for(|in_force| in_force.parsed.is_some()).await;
            in_force.ok().and_then(|it| it.parsed.clone()).expect("the sender is in the handle")
        };

        if !lists_under_lease {
            // Without a configuration it still takes the lease, so that it can say what is wrong.
            feeds.synced().await;
            let stand_by = async {
                synced().await;
                self.assume(Role::Standby);
                pending::<Infallible>().await
            };
            tokio::select! {
                biased;
                never = stand_by => match never {},
                () = elector.acquire() => {}
            }
        }
        let lead = async {
            let config = synced().await;
            scale_ups::follow(&self.reader, inbox, tasks, self.clock);
            if !lists_under_lease {
                let (transport, image) = (&self.reader, &config.settings.placeholders.image);
                Takeover { transport, pods: &pods, namespace, lease: name, image }.catch_up().await;
            }
            store.settled().await;
            inbox.send(vec![Event::Lead]).await.expect("the engine outlives its campaign");
            self.assume(Role::Leader);
            pending::<Infallible>().await
        };
        tokio::select! {
            never = lead => match never {},
            never = store.keep(&self.reader, inbox) => match never {},
            () = elector.keep() => {}
        }
    }

    fn assume(&self, role: Role) {
        match role {
            Role::Starting | Role::CutOff => {}
            Role::Standby => info!("standing by"),
            Role::Leader => info!("leading"),
        }
        self.handle.role.send_replace(role);
    }
}

async fn hand_over(writer: &Writer, saving: impl Future, elector: &mut Elector<'_>) {
    let (drained, saved) =
        tokio::join!(timeout(SHUTDOWN_STEP, writer.drain()), timeout(SHUTDOWN_STEP, saving));
    if saved.is_err() {
        warn!("could not save the latest history and run times");
    }
    if drained.is_err() {
        warn!("some writes may still land, so the lease is left to run out");
    } else if timeout(SHUTDOWN_STEP, elector.release()).await.is_err() {
        warn!("could not release the lease; it will run out");
    }
}
