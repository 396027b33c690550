//! Counting each executor's tasks, from a driver's REST API and from its log.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{ExecutorTasks, Task, Text};

const MOST_EXECUTORS: usize = 20_000;
const MOST_FAILED_TASKS: usize = 32;
const LONGEST_ID: usize = 20;
const LONGEST_CAUSE: usize = 80;
/// How Spark's reasons begin where the fault is another node's, the driver's or nobody's.
const NOT_THIS_NODE: [&str; 7] = [
    "FetchFailed",
    "ExecutorLostFailure",
    "TaskKilled",
    "TaskCommitDenied",
    "TaskResultLost",
    "Resubmitted",
    "UnknownReason",
];

/// An item of `/allexecutors`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecutorSummary {
    id: Text,
    completed_tasks: u64,
    pub failed_tasks: u64,
}

/// An item of a stage's `/taskList`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedTask {
    index: u32,
    executor_id: Text,
    #[serde(default)]
    error_message: String,
}

#[derive(Debug, Default)]
pub struct TaskCounts(BTreeMap<Text, ExecutorTasks>);

impl TaskCounts {
    pub fn executors(&self) -> Vec<ExecutorTasks> {
        self.0.values().cloned().collect()
    }

    pub fn add_summaries(&mut self, summaries: &[ExecutorSummary]) {
        summaries.iter().for_each(|it| self.count_completed(&it.id, it.completed_tasks));
    }

    pub fn add_failures(&mut self, stage: u32, tasks: &[FailedTask]) {
        for task in tasks {
            self.count_failed(&task.executor_id, (stage, task.index), &task.error_message);
        }
    }

    /// Reads the lines that `TaskSetManager` logs, plain or as JSON.
    pub fn add_log(&mut self, log: &str) {
        let mut completed = BTreeMap::<&str, u64>::new();
        for line in log.lines() {
            if let Some((_, executor, _)) = task_line(line, "Finished task ") {
                *completed.entry(executor).or_default() += 1;
            } else if let Some((task, executor, rest)) = task_line(line, "Lost task ") {
                self.count_failed(executor, task, rest);
            }
        }
        completed.into_iter().for_each(|(executor, count)| self.count_completed(executor, count));
    }

    fn count_completed(&mut self, executor: &str, count: u64) {
        self.of(executor).into_iter().for_each(|it| it.completed = it.completed.max(count));
    }

    fn count_failed(&mut self, executor: &str, task: Task, reason: &str) {
        let is_name = |letter: &char| letter.is_ascii_alphanumeric() || "._$".contains(*letter);
        let cause: Text =
            reason.trim_start().chars().take_while(is_name).take(LONGEST_CAUSE).collect();
        if NOT_THIS_NODE.contains(&cause.as_str()) || cause.ends_with("OutOfMemoryError") {
            return;
        }
        if let Some(executor) = self.of(executor).filter(|it| !it.failed.contains(&task)) {
            executor.failed.drain(..executor.failed.len().saturating_sub(MOST_FAILED_TASKS - 1));
            executor.failed.push(task);
            executor.cause = cause;
        }
    }

    fn of(&mut self, id: &str) -> Option<&mut ExecutorTasks> {
        let has_place = self.0.len() < MOST_EXECUTORS || self.0.contains_key(id);
        let new = || ExecutorTasks { id: id.into(), ..ExecutorTasks::default() };
        (has_place && id.len() <= LONGEST_ID).then(|| self.0.entry(id.into()).or_insert_with(new))
    }
}

/// The task, the executor and the reason in one of these, after its `opening`:
///
/// ```text
/// 3.0 in stage 1.0 (TID 7) (10.0.0.2 executor 2): java.io.IOException: ...
/// 3.1 in stage 1.0 (TID 8) on 10.0.0.2, executor 2: java.io.IOException (...) [duplicate 1]
/// 4.0 in stage 1.0 (TID 9) in 80 ms on 10.0.0.3 (executor 1) (5/10)
/// ```
fn task_line<'a>(line: &'a str, opening: &str) -> Option<(Task, &'a str, &'a str)> {
    let (index, rest) = line.split_once(opening)?.1.split_once(" in stage ")?;
    let (stage, rest) = rest.split_once(" (TID ")?;
    let (_, rest) = rest.split_once("executor ")?;
    let (executor, rest) = rest.split_at(rest.find([')', ':'])?);
    let number = |text: &str| text.split('.').next()?.parse().ok();
    Some(((number(stage)?, number(index)?), executor, rest.trim_start_matches([')', ':'])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_each_executors_tasks_without_those_that_others_failed() {
        let log = "\
WARN TaskSetManager: Lost task 3.0 in stage 1.0 (TID 7) (10.0.0.2 executor 2): java.io.IOException: secret
INFO TaskSetManager: Lost task 3.1 in stage 1.0 (TID 8) on 10.0.0.2, executor 2: java.io.IOException (secret) [duplicate 1]
{\"msg\":\"Lost task 5.0 in stage 1.0 (TID 9) (fd00::2 executor 2): java.io.EOFException\\n\\tat x\"}
WARN TaskSetManager: Lost task 0.0 in stage 2.0 (TID 10) (10.0.0.3 executor 1): FetchFailed(BlockManagerId(3, x))
WARN TaskSetManager: Lost task 1.0 in stage 2.0 (TID 11) (10.0.0.3 executor 1): java.lang.OutOfMemoryError: heap
WARN TaskSetManager: Lost task 2.0 in stage 2.0 (TID 12) (10.0.0.4 executor 3): ExecutorLostFailure (executor 3 exited)
INFO TaskSetManager: Finished task 4.0 in stage 1.0 (TID 6) in 80 ms on 10.0.0.3 (executor 1) (5/10)
Lost task x in stage y (TID executor ";
        let mut counts = TaskCounts::default();
        counts.add_log(log);
        let read =
            counts.executors().into_iter().map(|it| (it.id, it.completed, it.failed, it.cause));
        let expected = [
            ("1".into(), 1, vec![], "".into()),
            ("2".into(), 0, vec![(1, 3), (1, 5)], "java.io.EOFException".into()),
        ];
        assert_eq!(read.collect::<Vec<_>>(), expected);
    }
}
