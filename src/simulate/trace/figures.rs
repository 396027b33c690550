//! Waits, slowdown and utilisation, from when each job started and ended.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{Job, Skipped, Trace, TraceError};
use crate::model::Text;

/// Slowdown takes a shorter job to be this long, or the shortest would decide the mean.
const SHORTEST_RUN: Duration = Duration::from_secs(10);

/// What became of one job. Times count from the start of the log.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub id: Text,
    pub user: Text,
    pub cpus: u32,
    #[serde(serialize_with = "seconds")]
    pub submitted: Duration,
    /// Of its last attempt.
    #[serde(serialize_with = "seconds_or_null")]
    pub started: Option<Duration>,
    #[serde(serialize_with = "seconds_or_null")]
    pub ended: Option<Duration>,
    /// The range that `explain` gave when it was submitted, if it was asked and had a basis.
    #[serde(rename = "expectedStart", skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<[u64; 2]>,
    pub preemptions: u32,
    /// Why it never ran to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Text>,
}

/// Of the jobs that ran to their end.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub jobs: usize,
    #[serde(serialize_with = "seconds")]
    pub mean_wait: Duration,
    #[serde(serialize_with = "seconds")]
    pub median_wait: Duration,
    #[serde(serialize_with = "seconds")]
    pub p95_wait: Duration,
    #[serde(serialize_with = "seconds")]
    pub longest_wait: Duration,
    pub mean_slowdown: f64,
    /// Their share of all CPU time from the first submission to the last end.
    pub utilisation: f64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SizeClass {
    pub min_cpus: u32,
    pub max_cpus: u32,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cpus: u32,
    pub skipped: Skipped,
    pub overall: Figures,
    /// For 1 CPU, 2 to 4, 5 to 16 and so on, where there are such jobs.
    pub by_size: Vec<SizeClass>,
    /// In the order of their submission.
    pub applications: Vec<Run>,
}

/// How well `explain` foretold the starts of the jobs that waited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    pub waited: usize,
    /// Those that started within their range. One that was given none did not.
    pub within: usize,
    pub median_range: Duration,
    pub median_wait: Duration,
}

/// A job that ran to its end.
#[derive(Clone, Copy)]
struct Sample {
    wait: Duration,
    length: Duration,
    cpus: u32,
}

impl Run {
    pub(super) fn of(job: &Job) -> Self {
        Self {
            id: job.id.clone(),
            user: job.user.clone(),
            cpus: job.cpus,
            submitted: job.submitted,
            started: None,
            ended: None,
            expected_start: None,
            preemptions: 0,
            why: None,
        }
    }

    fn sample(&self) -> Option<Sample> {
        let (started, ended) = self.started.zip(self.ended)?;
        Some(Sample { wait: started - self.submitted, length: ended - started, cpus: self.cpus })
    }
}

impl Report {
    pub(super) fn of(trace: &Trace, runs: Vec<Run>) -> Result<Self, TraceError> {
        let Some(last_end) = runs.iter().filter_map(|run| run.ended).max() else {
            return Err(TraceError::NothingRan(runs[0].why.clone().unwrap_or_default()));
        };
        let capacity = f64::from(trace.cpus) * (last_end - runs[0].submitted).as_secs_f64();
        let samples: Vec<_> = runs.iter().filter_map(Run::sample).collect();
        let mut classes = BTreeMap::<u32, Vec<_>>::new();
        for sample in &samples {
            let power_of_four = 1 << sample.cpus.next_power_of_two().ilog2().next_multiple_of(2);
            classes.entry(power_of_four).or_default().push(*sample);
        }
        let by_size = classes.into_iter().map(|(largest, samples)| SizeClass {
            min_cpus: largest / 4 + 1,
            max_cpus: largest.min(trace.cpus),
            figures: Figures::of(samples, capacity),
        });
        Ok(Self {
            cpus: trace.cpus,
            skipped: trace.skipped,
            by_size: by_size.collect(),
            overall: Figures::of(samples, capacity),
            applications: runs,
        })
    }

    /// `None` if no job that waited was given a range.
    pub fn accuracy(&self) -> Option<Accuracy> {
        let starts = self.applications.iter().filter_map(|run| Some((run, run.started?)));
        let waited: Vec<_> =
            starts.filter(|(run, start)| start.as_secs() > run.submitted.as_secs()).collect();
        let ranges = || {
            waited.iter().filter_map(|(run, start)| Some((run.expected_start?, start.as_secs())))
        };
        let median = |mut spans: Vec<Duration>| {
            spans.sort_unstable();
            spans.get(spans.len() / 2).copied()
        };
        Some(Accuracy {
            waited: waited.len(),
            within: ranges().filter(|([from, to], start)| (from..=to).contains(&start)).count(),
            median_range: median(
                ranges().map(|([from, to], _)| Duration::from_secs(to - from)).collect(),
            )?,
            median_wait: median(
                waited.iter().map(|(run, start)| *start - run.submitted).collect(),
            )?,
        })
    }

    /// The jobs that never ran to their end.
    pub fn unfinished(&self) -> impl Iterator<Item = &Run> {
        self.applications.iter().filter(|run| run.ended.is_none())
    }
}

impl SizeClass {
    /// `1`, `5-16`.
    pub fn name(&self) -> String {
        match self.min_cpus == self.max_cpus {
            true => self.min_cpus.to_string(),
            false => format!("{}-{}", self.min_cpus, self.max_cpus),
        }
    }
}

impl Figures {
    /// There is at least one sample. `capacity` is in CPU-seconds.
    fn of(mut samples: Vec<Sample>, capacity: f64) -> Self {
        samples.sort_unstable_by_key(|sample| sample.wait);
        let jobs = samples.len();
        let percentile = |percent: usize| samples[(jobs * percent).div_ceil(100) - 1].wait;
        let sum = |of: fn(&Sample) -> f64| samples.iter().map(of).sum::<f64>();
        let slowdowns =
            sum(|it| (it.wait + it.length).div_duration_f64(it.length.max(SHORTEST_RUN)).max(1.0));
        Self {
            jobs,
            mean_wait: samples.iter().map(|it| it.wait).sum::<Duration>() / jobs as u32,
            median_wait: percentile(50),
            p95_wait: percentile(95),
            longest_wait: percentile(100),
            mean_slowdown: slowdowns / jobs as f64,
            utilisation: sum(|it| f64::from(it.cpus) * it.length.as_secs_f64()) / capacity,
        }
    }
}

/// To the millisecond, and with no fraction where there is none.
fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    match span.subsec_millis() {
        0 => serializer.serialize_u64(span.as_secs()),
        _ => serializer.serialize_f64(span.as_millis() as f64 / 1000.0),
    }
}

fn seconds_or_null<S: Serializer>(
    span: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match span {
        Some(span) => seconds(span, serializer),
        None => serializer.serialize_none(),
    }
}
