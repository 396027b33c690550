//! Carrying out the engine's actions.
//!
//! Binds, placeholders and deletions are sent at once, each kind in its own lane. Conditions wait
//! while those are backed up, and events and labels wait for the conditions too.

mod attempts;
mod background;
mod conditions;
mod creations;
mod events;
mod expiries;
mod jobs;
mod nodes;
mod pods;
mod preemptions;
mod unlabelled;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use attempts::{Backlog, Lane, Outlet, enter, lane};
pub(super) use attempts::{Write, allowing};
use conditions::Conditions;
use creations::Creations;
pub(super) use events::Report;
use events::Reports;
use preemptions::Notified;
use unlabelled::Unlabelled;

use super::barrier::Barrier;
use super::clock::Clock;
use super::feeds::Inbox;
use super::metrics::METRICS;
use super::previews::Previews;
use super::tasks::Tasks;
use super::transport::{Call, Transport};
use super::{inference, storage};
use crate::config::GangSettings;
use crate::engine::{Action, Event, Kind, Object, Placeholder, Refusal};
use crate::history::{Archive, export};
use crate::model::{AppKey, Ended, PodRef, Text, Workload};

const BIND_WIDTH: usize = 64;
const CREATE_WIDTH: usize = 96;
const WORKLOAD_READ_WITHIN: Duration = Duration::from_secs(2);
/// For deletions and patches, which a swap waits on and so must not queue behind binds.
const OTHER_WIDTH: usize = 32;

/// The engine decides no more while this many binds are unsent, so an urgent pod waits behind few.
const BIND_BACKLOG: usize = 256;
/// Conditions and events hold back while this many other writes are pending.
const URGENT_BACKLOG: usize = 8;

#[derive(Default)]
struct Queues {
    conditions: Conditions,
    events: Reports,
    unlabelled: Unlabelled,
    notified: Notified,
    creations: Creations,
    /// For each node or Job that is being patched, the patches that come next.
    patches: HashMap<(Kind, Text), VecDeque<Action>>,
}

pub(super) struct Writer {
    /// Three connections, so that no kind of write can take all the streams that another needs.
    outlet: Arc<Outlet>,
    create_outlet: Arc<Outlet>,
    background_outlet: Arc<Outlet>,
    reader: kube::Client,
    previews: Previews,
    archive: Arc<Archive>,
    inbox: Inbox,
    tasks: Tasks,
    clock: Clock,
    queues: Mutex<Queues>,
    bind_lane: Lane,
    create_lane: Lane,
    other_lane: Lane,
    inference_timeout: Mutex<Duration>,
    binds: Arc<Backlog>,
    urgent: Arc<Backlog>,
    new_condition: Notify,
    new_event: Notify,
    new_unlabelled: Notify,
}

impl Writer {
    pub fn start(
        cluster: &kube::Config,
        barrier: &Barrier,
        inbox: Inbox,
        tasks: Tasks,
        archive: Arc<Archive>,
        clock: Clock,
    ) -> Result<Arc<Self>, kube::Error> {
        let in_doubt = TaskTracker::new();
        let outlet = |in_doubt| {
            let transport = Transport::multiplexed(cluster, Some(barrier))?;
            let barrier = barrier.clone();
            Ok::<_, kube::Error>(Arc::new(Outlet { transport, barrier, in_doubt }))
        };
        let writer = Arc::new(Self {
            outlet: outlet(in_doubt.clone())?,
            create_outlet: outlet(in_doubt)?,
            // These take no room, so a hand-over need not wait for them.
            background_outlet: outlet(TaskTracker::new())?,
            reader: super::client(cluster)?,
            previews: Previews::default(),
            archive,
            inbox,
            tasks,
            clock,
            queues: Mutex::default(),
            bind_lane: lane(BIND_WIDTH),
            create_lane: lane(CREATE_WIDTH),
            other_lane: lane(OTHER_WIDTH),
            inference_timeout: Mutex::new(GangSettings::default().inference_timeout),
            binds: Backlog::new(BIND_BACKLOG),
            urgent: Backlog::new(URGENT_BACKLOG),
            new_condition: Notify::new(),
            new_event: Notify::new(),
            new_unlabelled: Notify::new(),
        });
        writer.tasks.spawn(writer.clone().send_conditions());
        writer.tasks.spawn(writer.clone().send_events());
        writer.tasks.spawn(writer.clone().send_labels());
        Ok(writer)
    }

    /// Whether more decisions would be carried out soon.
    pub fn has_room(&self) -> bool {
        !self.binds.is_high() && self.outlet.barrier.is_open()
    }

    pub fn is_busy(&self) -> bool {
        self.urgent.count() > 0
    }

    pub async fn room(&self) {
        self.outlet.barrier.passage().await;
        self.binds.eased().await;
    }

    /// Begins no more writes, and waits until none can land any more.
    pub async fn drain(&self) {
        self.outlet.in_doubt.close();
        self.outlet.in_doubt.wait().await;
    }

    /// A write of the daemon's own.
    pub async fn settle(&self, kind: &'static str, call: &Call) -> Result<(), Refusal> {
        let mut write = self.urgent_write(kind);
        let outcome = write.settle(call).await;
        write.finish(&outcome);
        outcome
    }

    pub fn update_gauges(&self) {
        let queues = self.queues();
        let pending = [
            ("urgent", self.urgent.count()),
            ("condition", queues.conditions.queued()),
            ("event", queues.events.queued()),
        ];
        for (lane, count) in pending {
            METRICS.pending_writes.with_label_values(&[lane]).set(count as i64);
        }
    }

    /// Must see each event before the engine does.
    pub fn observe(&self, event: &Event) {
        match event {
            Event::Changed(Object::Pod(pod)) => {
                let mut queues = self.queues();
                queues.conditions.observe(pod);
                if queues.conditions.queued() > 0 {
                    self.new_condition.notify_one();
                }
                queues.unlabelled.observe(pod);
                if !queues.unlabelled.is_empty() {
                    self.new_unlabelled.notify_one();
                }
                if let Some(creation) = queues.creations.get(pod.namespace(), &pod.name) {
                    creation.seen.cancel();
                }
            }
            Event::Configured(config) => {
                *lock(&self.inference_timeout) = config.settings.gangs.inference_timeout;
            }
            Event::Gone(Kind::Pod, uid) => {
                let mut queues = self.queues();
                queues.conditions.forget(uid);
                queues.unlabelled.forget(uid);
            }
            _ => {}
        }
    }

    pub fn submit(self: &Arc<Self>, action: Action) {
        debug!(?action);
        match action {
            Action::Bind(ref binding) => {
                self.queues().conditions.cancel(&binding.pod.uid);
                let tickets = [Some(self.urgent.join()), Some(self.binds.join())];
                let write = Write::new(&self.outlet, "bind", &self.bind_lane).counted_in(tickets);
                self.tasks.spawn(self.clone().in_turn(write, action));
            }
            Action::CreatePlaceholder(placeholder) => self.create(placeholder),
            Action::DeletePlaceholder(ref pod) => {
                let creation = self.queues().creations.get(&pod.namespace, &pod.name).cloned();
                let deletion =
                    self.clone().in_turn(self.urgent_write("delete_placeholder"), action);
                self.tasks.spawn(async move {
                    if let Some(creation) = creation {
                        creation.finished.cancelled().await;
                    }
                    deletion.await;
                });
            }
            Action::Preempt { .. } => self.spawn("preempt", action),
            Action::Replace { .. } => self.spawn("replace", action),
            Action::Fail { .. } => self.spawn("fail", action),
            Action::Storage(_) => self.spawn("storage", action),
            Action::Devices(_) => self.spawn("devices", action),
            Action::Expire(expiry) => self.tasks.spawn(self.clone().expire(expiry)),
            Action::PatchNode(ref patch) => {
                self.in_order((Kind::Node, patch.node.clone()), "patch_node", action);
            }
            Action::SuspendJob(ref job) | Action::ResumeJob(ref job) => {
                self.in_order((Kind::SuspendedJob, job.uid.clone()), "patch_job", action);
            }
            Action::SetUnscheduled(pod, condition) => {
                self.queues().conditions.set(pod, condition);
                self.new_condition.notify_one();
            }
            Action::Notify(notice) => self.report(Report::notice(notice, self.clock.now())),
            Action::Archive(ended) => self.archive(*ended),
            Action::Preview(asked) => self.tasks.spawn(self.clone().preview(asked)),
            Action::Infer(pod) => self.tasks.spawn(self.clone().infer(pod)),
            Action::ReadWorkload(app, it) => self.tasks.spawn(self.clone().read_workload(app, it)),
        }
    }

    /// The line is the same under either log format, and is one that `simulate --trace` reads.
    pub fn archive(&self, ended: Ended) {
        if tracing::enabled!(target: "muster::history", tracing::Level::INFO) {
            let line = export::json_line(&ended) + "\n";
            // A log that cannot be written must not stop scheduling.
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        }
        self.archive.add(ended);
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        lock(&self.queues)
    }

    fn urgent_write(&self, kind: &'static str) -> Write {
        Write::new(&self.outlet, kind, &self.other_lane)
            .counted_in([Some(self.urgent.join()), None])
    }

    fn spawn(self: &Arc<Self>, kind: &'static str, action: Action) {
        self.tasks.spawn(self.clone().in_turn(self.urgent_write(kind), action));
    }

    async fn in_turn(self: Arc<Self>, mut write: Write, action: Action) {
        write.take_turn().await;
        // Boxed only now, so that a write that waits for its turn is small.
        let outcome = Box::pin(self.carry_out(&mut write, &action)).await;
        write.finish(&outcome);
        self.tell_if_refused(action, outcome).await;
    }

    async fn carry_out(&self, write: &mut Write, action: &Action) -> Result<(), Refusal> {
        match action {
            Action::Bind(binding) => {
                if pods::bind(write, binding).await? {
                    let (pod, node) = (binding.pod.clone(), binding.node.clone());
                    self.report(Report::scheduled(pod, node, self.clock.now()));
                    binding
                        .waited
                        .into_iter()
                        .for_each(|it| METRICS.count_wait(&binding.record.queue, it));
                }
                Ok(())
            }
            Action::DeletePlaceholder(pod) => pods::delete(write, pod, Some(0)).await,
            Action::Preempt { pod, message, queue, controller, workload } => {
                self.preempt(write, pod, message, queue, (controller.as_ref(), workload.as_deref()))
                    .await
            }
            Action::Replace { pod, message } => self.replace(write, pod, message).await,
            Action::SuspendJob(job) => self.suspend(write, job).await,
            Action::ResumeJob(job) => jobs::resume(write, job).await,
            Action::Fail { pod, reason, message } => pods::fail(write, pod, reason, message).await,
            Action::PatchNode(patch) => nodes::patch(write, patch).await,
            Action::Storage(change) => storage::carry_out(write, change).await,
            Action::Devices(change) => super::devices::carry_out(write, change).await,
            Action::CreatePlaceholder(_)
            | Action::Expire(_)
            | Action::SetUnscheduled(..)
            | Action::Notify(_)
            | Action::Archive(_)
            | Action::Preview(_)
            | Action::ReadWorkload(..)
            | Action::Infer(_) => unreachable!("`submit` sends these another way"),
        }
    }

    async fn tell_if_refused(&self, action: Action, outcome: Result<(), Refusal>) {
        let Err(refusal) = outcome else { return };
        warn!(
            "the API server refused a write with status {}: {:?}",
            refusal.status, refusal.message
        );
        self.tell(Event::Refused(Box::new(action), refusal)).await;
    }

    async fn tell(&self, event: Event) {
        // The inbox closes only when the engine that asked is gone.
        let _ = self.inbox.send(vec![event]).await;
    }

    fn create(self: &Arc<Self>, placeholder: Box<Placeholder>) {
        let Some((creation, lane)) = self.queues().creations.begin(&placeholder) else { return };
        let write = Write::new(&self.create_outlet, "create_placeholder", &self.create_lane)
            .counted_in([Some(self.urgent.join()), None]);
        self.tasks.spawn(self.clone().create_in_turn(write, lane, placeholder, creation.seen));
    }

    async fn create_in_turn(
        self: Arc<Self>,
        mut write: Write,
        namespace_lane: Lane,
        placeholder: Box<Placeholder>,
        seen: CancellationToken,
    ) {
        let _place = enter(&namespace_lane).await;
        write.take_turn().await;
        let outcome = Box::pin(creations::create(&mut write, &placeholder, &seen)).await;
        write.finish(&outcome);
        self.queues().creations.finish(&placeholder);
        self.tell_if_refused(Action::CreatePlaceholder(placeholder), outcome).await;
    }

    /// Carries out the patches of one object one after another.
    fn in_order(self: &Arc<Self>, object: (Kind, Text), kind: &'static str, patch: Action) {
        let mut queues = self.queues();
        if let Some(later) = queues.patches.get_mut(&object) {
            if later.back() != Some(&patch) {
                later.push_back(patch);
            }
            return;
        }
        let writer = self.clone();
        queues.patches.insert(object.clone(), VecDeque::new());
        self.tasks.spawn(async move {
            let mut next = Some(patch);
            while let Some(patch) = next {
                writer.clone().in_turn(writer.urgent_write(kind), patch).await;
                let mut queues = writer.queues();
                next = queues.patches.get_mut(&object).and_then(VecDeque::pop_front);
                if next.is_none() {
                    queues.patches.remove(&object);
                }
            }
        });
    }

    async fn read_workload(self: Arc<Self>, app: AppKey, workload: Box<Workload>) {
        let wanted = inference::wanted(&self.reader, &app.namespace, &workload);
        // A failure that may pass gets no answer. The engine asks again.
        if let Ok(Ok(wanted)) = tokio::time::timeout(WORKLOAD_READ_WITHIN, wanted).await {
            self.tell(Event::WorkloadRead(app, wanted)).await;
        }
    }

    async fn preview(self: Arc<Self>, asked: Box<Placeholder>) {
        let admitted = self.previews.of(&self.create_outlet.transport, &asked).await;
        self.tell(Event::Previewed(asked, admitted)).await;
    }

    async fn infer(self: Arc<Self>, pod: PodRef) {
        let limit = *lock(&self.inference_timeout);
        // The engine has the same deadline, and knows what to do at it.
        if let Ok(answer) = tokio::time::timeout(limit, inference::infer(&self.reader, &pod)).await
        {
            self.tell(Event::Inferred(pod.uid, answer)).await;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
