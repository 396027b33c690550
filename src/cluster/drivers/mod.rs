//! Following each running Spark driver, to hear which executors fail their tasks.
//!
//! A driver is asked while it runs, and its log is read once it has ended, since it may die within
//! seconds of its first failure. Only the leader does either.

mod pace;
mod ui;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::feeds::Inbox;
use super::proxy::is_loopback;
use super::tasks::Tasks;
use super::transport::{Call, Transport, pod_path};
use crate::engine::{Event, Kind, Object};
use crate::model::{AppKey, DriverEnd, Phase, Pod, Role, TaskReport, Uid};
use crate::spark::TaskCounts;
use pace::Pace;
use ui::{Blindness, LARGEST_ANSWER, Ui};

const READ_AFTER: Duration = Duration::from_secs(3);
/// A driver that sends more waits that much longer, so that it cannot use up the others' turns.
const BYTES_PER_SECOND: usize = 16 << 10;
/// Once a UI has had time to start, each failure doubles the pause, up to the longest.
const UI_STARTS_WITHIN: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// A driver that succeeds within this long may not have been asked in time.
const BRIEF: Duration = Duration::from_mins(2);
const LOG_LINES: usize = 5000;
const LOGS_AT_ONCE: usize = 4;
const LOG_WITHIN: Duration = Duration::from_secs(20);

/// How a driver's pod was last seen.
#[derive(Clone, Copy)]
enum Ending {
    Exited(DriverEnd),
    Gone,
}

pub(super) struct Drivers {
    reader: Arc<Reader>,
    tasks: Tasks,
    running: HashMap<Uid, oneshot::Sender<Ending>>,
    /// Whether this process leads, and whether the settings let it read.
    may_read: watch::Sender<(bool, bool)>,
}

struct Reader {
    transport: Transport,
    inbox: Inbox,
    is_local_cluster: bool,
    pace: Pace,
    logs: Semaphore,
}

impl Drivers {
    pub fn new(cluster: &kube::Config, inbox: Inbox, tasks: Tasks) -> Result<Self, kube::Error> {
        let reader = Arc::new(Reader {
            transport: Transport::multiplexed(cluster, None)?,
            inbox,
            is_local_cluster: is_loopback(&cluster.cluster_url),
            pace: Pace::default(),
            logs: Semaphore::new(LOGS_AT_ONCE),
        });
        Ok(Self {
            reader,
            tasks,
            running: HashMap::default(),
            may_read: watch::Sender::new((false, true)),
        })
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Changed(Object::Pod(pod)) => self.see(pod),
            Event::Gone(Kind::Pod, uid) => self.end(uid, Ending::Gone),
            Event::Lead => self.may_read.send_modify(|it| it.0 = true),
            Event::Configured(config) => {
                let settings = &config.settings.exclusion;
                self.may_read.send_modify(|it| it.1 = settings.enabled && settings.read_tasks);
            }
            _ => {}
        }
    }

    fn see(&mut self, pod: &Pod) {
        let Some(own) = pod.membership.as_ref().filter(|it| it.role == Some(Role::Coordinator))
        else {
            return;
        };
        match pod.status.phase {
            Phase::Succeeded => self.end(pod.uid(), Ending::Exited(DriverEnd::Succeeded)),
            Phase::Failed => self.end(pod.uid(), Ending::Exited(DriverEnd::Otherwise)),
            Phase::Running
                if pod.status.address.is_some() && !self.running.contains_key(pod.uid()) =>
            {
                let (end, ended) = oneshot::channel();
                self.running.insert(pod.uid().clone(), end);
                let app = AppKey { namespace: pod.namespace().clone(), id: own.app_id.clone() };
                let (reader, may_read) = (self.reader.clone(), self.may_read.subscribe());
                self.tasks.spawn(reader.follow(app, pod.clone(), may_read, ended));
            }
            _ => {}
        }
    }

    fn end(&mut self, pod: &Uid, ending: Ending) {
        if let Some(end) = self.running.remove(pod) {
            let _ = end.send(ending);
        }
    }
}

impl Reader {
    async fn follow(
        self: Arc<Self>,
        app: AppKey,
        pod: Pod,
        mut may_read: watch::Receiver<(bool, bool)>,
        ended: oneshot::Receiver<Ending>,
    ) {
        let (began, mut counts, is_on) = (Instant::now(), TaskCounts::default(), may_read.clone());
        let asking = async {
            let (mut ui, mut pause) = (Ui::of(&pod, self.is_local_cluster), READ_AFTER);
            let mut blindness = ui.as_ref().err().cloned();
            while may_read.wait_for(|it| it.0).await.is_ok() {
                let (app, executors) = (app.clone(), counts.executors());
                let said = blindness.map(|it| it.to_string().into());
                self.tell(TaskReport { app, executors, blindness: said, end: None }).await;
                let sent = ui.as_mut().map_or(0, |ui| std::mem::take(&mut ui.bytes));
                sleep(pause + Duration::from_secs((sent / BYTES_PER_SECOND) as u64)).await;
                let is_on = may_read.borrow().1;
                blindness = match &mut ui {
                    _ if !is_on => Some(Blindness::TurnedOff),
                    Ok(ui) => ui.read(&mut counts, &self.pace).await.err(),
                    Err(it) => Some(it.clone()),
                };
                let backs_off = blindness.is_some() && began.elapsed() > UI_STARTS_WITHIN;
                pause = if backs_off { (pause * 2).min(LONGEST_PAUSE) } else { READ_AFTER };
            }
        };
        let ending = tokio::select! {
            ending = ended => ending.unwrap_or(Ending::Gone),
            () = asking => Ending::Gone,
        };
        let (leads, is_on) = *is_on.borrow();
        let end = if let Ending::Exited(end) = ending { end } else { DriverEnd::Otherwise };
        let may_have_news = end == DriverEnd::Otherwise || began.elapsed() < BRIEF;
        if leads && is_on && may_have_news && matches!(ending, Ending::Exited(_)) {
            counts = self.add_log(&pod, counts).await;
        }
        self.tell(TaskReport {
            app,
            executors: counts.executors(),
            blindness: None,
            end: Some(end),
        })
        .await;
    }

    /// A log that cannot be had in time adds nothing.
    async fn add_log(&self, pod: &Pod, mut counts: TaskCounts) -> TaskCounts {
        let container = pod
            .membership
            .as_ref()
            .and_then(|it| Some(it.driver.as_ref()?.container.clone()))
            .unwrap_or_default();
        let query =
            format!("/log?container={container}&tailLines={LOG_LINES}&limitBytes={LARGEST_ANSWER}");
        let reading = async {
            let _place = self.logs.acquire().await;
            self.transport.fetch(&Call::get(pod_path(&pod.reference(), &query)), LOG_WITHIN).await
        };
        let Ok(Ok(log)) = timeout(LOG_WITHIN, reading).await else { return counts };
        self.pace.charge(log.len());
        let parse = move || {
            counts.add_log(&String::from_utf8_lossy(&log));
            counts
        };
        tokio::task::spawn_blocking(parse).await.unwrap_or_default()
    }

    async fn tell(&self, report: TaskReport) {
        // The inbox closes only when the engine is gone.
        let _ = self.inbox.send(vec![Event::Tasks(report.into())]).await;
    }
}
