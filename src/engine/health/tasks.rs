//! An executor that stays up and fails its tasks, while its peers do not, speaks against its node.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smol_str::format_smolstr;

use super::failure::Failure;
use super::pods::{Report, Witness};
use super::verdict::{Weight, is_known_to_be_down};
use super::{Context, Health};
use crate::engine::exclusion::Scope;
use crate::engine::nodes::{NodeId, NodeSet};
use crate::engine::protocol::Action;
use crate::model::{AppKey, DriverEnd, ExecutorTasks, Task, TaskReport, Text};

/// The tasks of one application's executors are alike in all its runs.
const TASKS: u64 = 1;

struct Executor {
    pod: Witness,
    has_ended: bool,
    /// The good news of its end, which waits for the driver's next word.
    ending: Option<Report>,
    /// How many tasks it had completed before its unanswered failures.
    completed_before: u64,
    /// Failures that it has since made up for.
    answered: Vec<Task>,
    accusation: Option<(Arc<Failure>, bool)>,
}

#[derive(Default)]
struct Application {
    /// By Spark's id.
    executors: BTreeMap<Text, Executor>,
    /// Its driver is being followed, so a last report will come.
    is_followed: bool,
    blindness: Option<Text>,
    /// Where its executors that have ended completed tasks.
    served: NodeSet,
}

#[derive(Default)]
pub struct Executors(HashMap<AppKey, Application>);

/// One executor in one report.
struct Reading<'a> {
    tasks: &'a ExecutorTasks,
    node: NodeId,
    /// Its failures that it has not made up for, and how many of those failed on no other node.
    unanswered: usize,
    own: usize,
}

impl Executors {
    pub fn add(&mut self, id: &Text, pod: impl FnOnce() -> Witness, app: &AppKey, uid: &Text) {
        if self.0.get(app).and_then(|it| it.executors.get(id)).is_none_or(|it| it.pod.uid != *uid) {
            let (has_ended, ending, completed_before, answered, accusation) = Default::default();
            let executor =
                Executor { pod: pod(), has_ended, ending, completed_before, answered, accusation };
            self.0.entry(app.clone()).or_default().executors.insert(id.clone(), executor);
        }
    }

    /// Its pod has ended or gone. `ending` is what that says of its node, if anything, and is
    /// handed back unless it has to wait for the driver.
    pub fn end(&mut self, app: &AppKey, id: &Text, ending: Option<Report>) -> Option<Report> {
        let Some(known) = self.0.get_mut(app) else { return ending };
        if let Some(executor) = known.executors.get_mut(id).filter(|_| known.is_followed) {
            executor.has_ended = true;
            let (good, other) = if ending.as_ref().is_some_and(Report::is_good_news) {
                (ending, None)
            } else {
                (None, ending)
            };
            executor.ending = executor.ending.take().or(good);
            return other;
        }
        known.executors.remove(id);
        if known.executors.is_empty() && !known.is_followed {
            self.0.remove(app);
        }
        ending
    }

    pub fn is_followed(&self, app: &AppKey) -> bool {
        self.0.get(app).is_some_and(|it| it.is_followed)
    }

    pub fn blindness(&self, app: &AppKey) -> Option<&Text> {
        self.0.get(app)?.blindness.as_ref()
    }
}

impl Application {
    fn read<'a>(&mut self, report: &'a TaskReport, cx: &Context) -> Vec<Reading<'a>> {
        let placed = |tasks: &'a ExecutorTasks| {
            Some((tasks, cx.nodes.named(&self.executors.get(&tasks.id)?.pod.node)?))
        };
        let placed: Vec<_> = report.executors.iter().filter_map(placed).collect();
        let (mut first_seen, mut shared) = (HashMap::default(), HashSet::default());
        for (task, node) in
            placed.iter().flat_map(|(it, node)| it.failed.iter().map(move |task| (task, node)))
        {
            if first_seen.entry(task).or_insert(node) != &node {
                shared.insert(*task);
            }
        }
        let mut readings = Vec::with_capacity(placed.len());
        for (tasks, node) in placed {
            let Some(executor) = self.executors.get_mut(&tasks.id) else { continue };
            let mut unanswered = tasks.failed.clone();
            unanswered.retain(|task| !executor.answered.contains(task));
            let completed_since = tasks.completed.saturating_sub(executor.completed_before);
            if completed_since >= unanswered.len() as u64 {
                (executor.completed_before, executor.answered) =
                    (tasks.completed, tasks.failed.clone());
                unanswered.clear();
            }
            let own = unanswered.iter().filter(|task| !shared.contains(*task)).count();
            readings.push(Reading { tasks, node, unanswered: unanswered.len(), own });
        }
        readings
    }
}

impl Health {
    pub(super) fn hear_tasks(&mut self, report: &TaskReport, cx: &mut Context) {
        let mut app = self.executors.0.remove(&report.app).unwrap_or_default();
        (app.is_followed, app.blindness) = (report.end.is_none(), report.blindness.clone());
        let readings = app.read(report, cx);
        let nodes_of = |holds: fn(&Reading) -> bool| -> NodeSet {
            readings.iter().filter(|it| holds(it)).map(|it| it.node).collect()
        };
        let (all, failing) = (nodes_of(|_| true), nodes_of(|it| it.unanswered > 0));
        let mut working = nodes_of(|it| it.tasks.completed > 0);
        working.remove_all(&failing);
        // Several nodes can be bad at once, but then most of the others must be seen to work.
        let is_few = (failing.len() == 1 && all.len() > 1) || failing.len() < working.len();
        for reading in &readings {
            let Some(executor) = app.executors.get_mut(&reading.tasks.id) else { continue };
            let is_at_fault = is_few && reading.own >= self.settings.failed_tasks as usize;
            match (executor.accusation.take(), is_at_fault) {
                (None, true) => {
                    executor.accusation =
                        self.accuse(executor, reading, report, cx).map(|it| (it, false))
                }
                (Some((failure, false)), false) if failing.len() > 1 => self.retract(&failure, cx),
                (standing, _) => executor.accusation = standing,
            }
            if let Some((failure, is_vouched @ false)) = &mut executor.accusation
                && !working.is_empty()
            {
                *is_vouched = true;
                self.accept_vouched(failure, cx);
            }
            if reading.unanswered > 0 {
                executor.ending = None;
            } else if reading.tasks.completed > 0 {
                app.served.insert(reading.node);
            }
        }
        for executor in app.executors.values_mut() {
            let ending = executor.ending.take().filter(|_| executor.accusation.is_none());
            ending.into_iter().for_each(|ending| self.hear(ending, cx));
        }
        if let Some(end) = report.end {
            self.conclude_tasks(&app, report, end, cx);
        }
        // One that has failed tasks is still a witness for or against its peers.
        let has_failed: HashSet<_> =
            readings.iter().filter(|it| it.unanswered > 0).map(|it| &it.tasks.id).collect();
        let is_awaited =
            |id: &Text| app.is_followed && (has_failed.contains(id) || report.blindness.is_some());
        let gone: Vec<_> = app
            .executors
            .iter()
            .filter(|(id, it)| it.has_ended && !is_awaited(id))
            .map(|it| it.0.clone())
            .collect();
        gone.iter().for_each(|id| drop(app.executors.remove(id)));
        if app.is_followed || !app.executors.is_empty() {
            self.executors.0.insert(report.app.clone(), app);
        }
    }

    /// Step 2, at once. The executor is replaced, and can no longer be a success.
    fn accuse(
        &mut self,
        executor: &Executor,
        reading: &Reading,
        report: &TaskReport,
        cx: &mut Context,
    ) -> Option<Arc<Failure>> {
        let (Reading { node, own, tasks, .. }, pod) = (reading, &executor.pod);
        cx.nodes.node(*node).filter(|it| !is_known_to_be_down(it) && self.counts(*node, pod))?;
        self.pods.close(&pod.uid);
        let cause = format_smolstr!("{own} failed tasks ({})", tasks.cause);
        let (at, place) = (cx.now(), self.histories.place(*node, &pod.app.namespace));
        let mut pod = pod.clone();
        pod.kind = pod.job.map(|job| job ^ TASKS);
        let failure = Arc::new(Failure {
            pod,
            node: *node,
            cause,
            weight: Weight::Decisive,
            at,
            place,
            late: false,
        });
        let mut held = self.strike(failure.clone(), cx);
        // Once the driver has ended there is nothing left to keep off the node.
        held.exclusion.take_if(|_| report.end.is_some());
        self.confirm(held, cx);
        if !executor.has_ended && report.end.is_none() {
            let message =
                format!("{} on node {}, and its peers have none", failure.cause, failure.pod.node);
            cx.effects
                .act(Action::Replace { pod: failure.pod.reference(), message: message.into() });
        }
        Some(failure)
    }

    /// Its peers have turned out to fail too.
    fn retract(&mut self, failure: &Arc<Failure>, cx: &mut Context) {
        self.strikes.withdraw(failure);
        let scope = Scope::of(&failure.pod.app);
        self.roster.edit(failure.node, |entries| entries.retain(|it| it.exclusion.scope != scope));
        cx.effects.retry_waiting();
    }

    /// What no peer has vouched for is left to the job's other runs.
    fn conclude_tasks(
        &mut self,
        app: &Application,
        report: &TaskReport,
        end: DriverEnd,
        cx: &mut Context,
    ) {
        for executor in app.executors.values() {
            if let Some((failure, false)) = &executor.accusation {
                self.ask_other_runs(failure, cx);
            }
        }
        let job = app.executors.values().find_map(|it| it.pod.job);
        if let Some(job) = job.filter(|_| end == DriverEnd::Succeeded) {
            let clear = app.executors.values().filter(|it| it.accusation.is_none());
            let mut nodes: NodeSet = clear.filter_map(|it| cx.nodes.named(&it.pod.node)).collect();
            nodes.add_all(&app.served);
            self.vouch_for_other_runs((job, job ^ TASKS), nodes, cx);
        }
        // A driver that its tasks brought down says nothing of its own node.
        if report.executors.iter().any(|it| !it.failed.is_empty()) {
            self.runs.take_unvouched(&report.app);
        }
        self.conclude_run(&report.app, cx);
    }
}
