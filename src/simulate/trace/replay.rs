//! A log's jobs come and go on one node, and the engine decides when each starts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use smol_str::{ToSmolStr, format_smolstr};

use super::{Job, MAX_LIVE_PODS, Report, Run, Submission, Trace, TraceError};
use crate::config::Config;
use crate::engine::views::Target;
use crate::engine::{Action, Engine, Event, Object};
use crate::model::{
    MAX_GANG_MEMBERS, Namespace, Node, Occupant, Phase, Pod, Quantity, Resource, Text, Time, Uid,
    User, keys, wire,
};
use crate::simulate::server::{ApiServer, Outcome};

/// When every log begins. The engine is never asked about times near 1970.
const ORIGIN: Time = Time(1_000_000_000_000);
const SCHEDULER: Text = Text::new_static("muster");
/// A log that would have more pods than this has its largest jobs as one pod each.
const MOST_PODS: u64 = 20_000_000;
/// With nothing running and nothing to come, what still waits after this long never starts.
const PATIENCE: Duration = Duration::from_hours(24);
/// A job that is preempted this often is given up, so that a replay always ends.
const MOST_PREEMPTIONS: u32 = 100;

/// A job whose pods exist.
struct LiveJob {
    pods: Vec<Uid>,
    unbound: usize,
    /// Set once all its pods have the node.
    ends: Option<Time>,
}

struct Replay<'a> {
    trace: &'a Trace,
    submission: &'a Submission,
    /// Jobs of more CPUs than this are one pod.
    largest_gang: u32,
    engine: Engine,
    server: ApiServer,
    now: Time,
    /// How many jobs have been submitted, and how many of those are over.
    submitted: usize,
    over: usize,
    /// Jobs are known by their place in the trace.
    live: HashMap<usize, LiveJob>,
    job_of: HashMap<Uid, usize>,
    /// An entry is stale if its job has been preempted since.
    ends: BinaryHeap<Reverse<(Time, usize)>>,
    runs: Vec<Run>,
}

impl Trace {
    /// Runs every job. `progress` is told how many are over, whenever that changes.
    pub fn replay(
        &self,
        config: Arc<Config>,
        submission: &Submission,
        mut progress: impl FnMut(usize),
    ) -> Result<Report, TraceError> {
        let mut replay = Replay::new(self, config, submission);
        let mut last_change = replay.now;
        loop {
            let change = replay.next_change();
            let horizon = change.unwrap_or(last_change + PATIENCE);
            let deadline = replay.engine.next_deadline().filter(|deadline| *deadline < horizon);
            let Some(next) = deadline.or(change) else { break };
            replay.now = replay.now.max(next);
            if deadline.is_none() {
                last_change = replay.now;
            }
            let over = replay.over;
            replay.step()?;
            if replay.over != over {
                progress(replay.over);
            }
        }
        Report::of(self, replay.into_runs())
    }

    /// The size up to which a job is a gang of 1-CPU pods.
    pub fn largest_gang(&self) -> u32 {
        let pods = |largest: u32| -> u64 {
            self.jobs
                .iter()
                .map(|job| if job.cpus <= largest { job.cpus.into() } else { 1u64 })
                .sum()
        };
        let mut sizes = std::iter::successors(Some(MAX_GANG_MEMBERS), |size| Some(size / 2));
        sizes.find(|size| pods(*size) <= MOST_PODS).unwrap_or_default()
    }
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace, config: Arc<Config>, submission: &'a Submission) -> Self {
        let mut replay = Self {
            trace,
            submission,
            largest_gang: trace.largest_gang(),
            engine: Engine::new(0),
            server: ApiServer::default(),
            now: ORIGIN + trace.jobs[0].submitted,
            submitted: 0,
            over: 0,
            live: HashMap::default(),
            job_of: HashMap::default(),
            ends: BinaryHeap::new(),
            runs: trace.jobs.iter().map(Run::of).collect(),
        };
        let cpus = i128::from(trace.cpus);
        let allocatable = [(Resource::Cpu, 1000 * cpus), (Resource::Pods, MAX_LIVE_PODS as i128)];
        let (name, uid) = (Text::new_static("machine"), replay.server.new_uid());
        let node =
            Node { name, uid, allocatable: allocatable.into_iter().collect(), ..Node::default() };
        replay.server.load(Object::Node(node));
        for namespace in
            trace.jobs.iter().map(|job| namespace(job, submission)).collect::<BTreeSet<_>>()
        {
            replay.server.load(Object::Namespace(Namespace::named(namespace)));
        }
        replay.engine.handle(replay.now, Event::Configured(config));
        replay.deliver();
        replay.engine.handle(replay.now, Event::Lead);
        replay
    }

    fn next_submission(&self) -> Option<Time> {
        self.trace.jobs.get(self.submitted).map(|job| ORIGIN + job.submitted)
    }

    /// When a job next comes or ends.
    fn next_change(&self) -> Option<Time> {
        let end = self.ends.peek().map(|Reverse((end, _))| *end);
        end.into_iter().chain(self.next_submission()).min()
    }

    /// Does all that is due now, until the engine has seen the result of its every action.
    fn step(&mut self) -> Result<(), TraceError> {
        while let Some(&Reverse((end, job))) = self.ends.peek().filter(|it| it.0.0 <= self.now) {
            self.ends.pop();
            if self.live.get(&job).is_some_and(|live| live.ends == Some(end)) {
                self.succeed(job);
            }
        }
        let first_new = self.submitted;
        while self.next_submission().is_some_and(|time| time <= self.now) {
            self.create_pods(self.submitted);
            self.submitted += 1;
            if self.job_of.len() > MAX_LIVE_PODS {
                return Err(TraceError::TooManyPods);
            }
        }
        loop {
            self.deliver();
            self.engine.run(self.now);
            let actions = self.engine.take_actions();
            if actions.is_empty() {
                break;
            }
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
        if self.submission.asks_for_forecasts {
            (first_new..self.submitted).for_each(|job| self.ask_for_forecast(job));
        }
        Ok(())
    }

    fn ask_for_forecast(&mut self, job: usize) {
        let run = &mut self.runs[job];
        if run.started.is_none() {
            let target = Target::Application(app_id(job));
            let answer = self.engine.explain(
                self.now,
                namespace(&self.trace.jobs[job], self.submission),
                &target,
            );
            let start = answer.ok().and_then(|answer| answer.expected_start);
            run.expected_start =
                start.map(|it| [it.earliest, it.latest].map(|at| at.since(ORIGIN).as_secs()));
        }
    }

    fn deliver(&mut self) {
        for event in self.server.take_events() {
            self.engine.handle(self.now, event);
        }
    }

    fn carry_out(&mut self, action: Action) {
        match self.server.carry_out(self.now, action) {
            Outcome::Bound(pod) => self.start(&pod),
            Outcome::Preempted { pod, message, .. } => match self.job_of.get(&pod.uid) {
                Some(job) => self.start_again(*job, message),
                None => drop(self.server.remove(&pod.uid)),
            },
            Outcome::Failed { pod, message } => {
                if let Some(&job) = self.job_of.get(&pod) {
                    self.remove_pods(job);
                    self.give_up(job, message);
                }
            }
            _ => {}
        }
    }

    fn create_pods(&mut self, index: usize) {
        let job = &self.trace.jobs[index];
        let count = if job.cpus <= self.largest_gang { job.cpus } else { 1 };
        let template = template(job, app_id(index), count, self.submission);
        let pods = (0..count).map(|member| {
            let uid = self.server.new_uid();
            let occupant = Occupant { uid: uid.clone(), ..Occupant::clone(&template.occupant) };
            let name = format_smolstr!("{index}-{member}");
            self.server
                .create(self.now, Pod { name, occupant: occupant.into(), ..template.clone() });
            self.job_of.insert(uid.clone(), index);
            uid
        });
        let pods: Vec<_> = pods.collect();
        self.live.insert(index, LiveJob { unbound: pods.len(), pods, ends: None });
    }

    /// A job starts with its last pod.
    fn start(&mut self, pod: &Uid) {
        self.server.update(pod, |pod| pod.status.phase = Phase::Running);
        let Some(&job) = self.job_of.get(pod) else { return };
        let Some(live) = self.live.get_mut(&job) else { return };
        live.unbound -= 1;
        if live.unbound == 0 {
            let end = self.now + self.trace.jobs[job].runs_for;
            live.ends = Some(end);
            self.ends.push(Reverse((end, job)));
            self.runs[job].started = Some(self.now.since(ORIGIN));
        }
    }

    fn succeed(&mut self, job: usize) {
        for pod in self.live[&job].pods.iter().rev() {
            self.server.update(pod, |pod| pod.status.phase = Phase::Succeeded);
        }
        self.remove_pods(job);
        self.runs[job].ended = Some(self.now.since(ORIGIN));
        self.over += 1;
    }

    /// A job that loses a pod loses its work, and is submitted again.
    fn start_again(&mut self, job: usize, cause: Text) {
        self.remove_pods(job);
        let run = &mut self.runs[job];
        (run.started, run.preemptions) = (None, run.preemptions + 1);
        if run.preemptions < MOST_PREEMPTIONS {
            self.create_pods(job);
        } else {
            self.give_up(job, cause);
        }
    }

    fn give_up(&mut self, job: usize, cause: Text) {
        self.runs[job].why = Some(cause);
        self.over += 1;
    }

    fn remove_pods(&mut self, job: usize) {
        for pod in self.live.remove(&job).into_iter().flat_map(|live| live.pods) {
            self.job_of.remove(&pod);
            self.server.remove(&pod);
        }
    }

    /// The jobs that still wait keep what their pods were last told.
    fn into_runs(mut self) -> Vec<Run> {
        for (job, live) in &self.live {
            let mut pods = live.pods.iter().filter_map(|pod| self.server.pods.get(pod));
            let told = pods.find_map(|pod| Some(pod.status.unscheduled.as_ref()?.message.clone()));
            self.runs[*job].why = Some(told.unwrap_or("it was never given a node".into()));
        }
        self.runs
    }
}

/// Its place in the trace, since history can have an id twice.
fn app_id(job: usize) -> Text {
    job.to_smolstr()
}

fn namespace<'a>(job: &'a Job, submission: &'a Submission) -> &'a Text {
    job.origin.as_ref().map_or(&submission.namespace, |origin| &origin.namespace)
}

/// What a job's pods share. They have no owner and no name but a number, so nothing but what the
/// log says links it to another job.
fn template(job: &Job, id: Text, pods: u32, submission: &Submission) -> Pod {
    let metadata = metadata(job, id, pods, submission);
    let millicores =
        u64::from(job.cpus / pods) * job.origin.as_ref().map_or(1000, |it| it.millicores.into());
    let cpus = Quantity::parse(&format!("{millicores}m")).expect("a number is a quantity");
    let mut container = wire::Container::default();
    container.resources.requests.0.insert(Resource::Cpu, cpus);
    let spec = wire::PodSpec {
        scheduler_name: SCHEDULER,
        containers: vec![container],
        ..wire::PodSpec::default()
    };
    Pod::new(wire::Object { metadata, spec, status: Default::default() }, &[SCHEDULER])
}

fn metadata(job: &Job, id: Text, pods: u32, submission: &Submission) -> wire::Metadata {
    let user = User { name: job.user.clone(), groups: Vec::new() };
    let limit = job.limit.filter(|_| submission.states_limits);
    let origin = job.origin.as_deref();
    let recurring =
        origin.map(|it| (keys::JOB.into(), it.job.clone())).filter(|it| !it.1.is_empty());
    let annotations = [
        (keys::APP_ID, Some(id.clone())),
        (keys::GANG, Some(pods.to_smolstr())),
        (keys::USER_INFO, Some(serde_json::to_string(&user).expect("a user is plain data").into())),
        (keys::QUEUE, submission.queue.clone().or(origin.map(|it| it.queue.clone()))),
        (keys::MAX_RUNTIME, limit.map(|limit| format_smolstr!("{}s", limit.as_secs_f64().ceil()))),
    ];
    let annotations =
        annotations.into_iter().filter_map(|(key, value)| Some((Text::new_static(key), value?)));
    wire::Metadata {
        name: id,
        namespace: namespace(job, submission).clone(),
        labels: recurring.into_iter().collect(),
        annotations: annotations.collect(),
        ..wire::Metadata::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_states_its_limit_unless_limits_are_ignored() {
        let line = "7 0 -1 50 2 -1 -1 2 3600 -1 1 ann 1 -1 -1 -1 -1 -1";
        let trace = Trace::from_swf(line, Some(2)).unwrap();
        let stated = |states_limits| {
            let submission = Submission {
                namespace: "default".into(),
                queue: None,
                states_limits,
                asks_for_forecasts: false,
            };
            metadata(&trace.jobs[0], app_id(0), 2, &submission)
                .annotations
                .get(keys::MAX_RUNTIME)
                .cloned()
        };
        assert_eq!([stated(true), stated(false)], [Some("3600s".into()), None]);
    }
}
