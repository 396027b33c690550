//! Replaying a job log through the engine.
//!
//! ```text
//! text --swf--> Trace --replay (the engine and the model server)--> runs --figures--> Report
//! ```

mod exported;
mod figures;
mod replay;
mod swf;

use std::time::Duration;

pub use figures::{Accuracy, Figures, Report, Run, SizeClass};

use crate::history::export::{self, BadLine};
use crate::model::Text;

/// The largest log that is read.
pub const MAX_TRACE_BYTES: usize = 512 << 20;
/// The most CPUs that a log is replayed on.
pub const MAX_CPUS: u32 = 100_000_000;
const MAX_JOBS: usize = 2_000_000;
/// The most pods that may exist at one moment.
const MAX_LIVE_PODS: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
    #[error("it holds more than {MAX_JOBS} jobs; replay it in parts")]
    TooManyJobs,
    #[error("it has no header such as \"; MaxProcs: 128\"; give the number of CPUs with --cpus")]
    NoCpus,
    #[error("it holds no job")]
    NoJobs,
    #[error(
        "none of its jobs can be replayed: {} of no length, {} of no size, {} larger than {cpus} CPUs",
        skipped.no_length, skipped.no_size, skipped.too_large
    )]
    AllSkipped { skipped: Skipped, cpus: u32 },
    #[error("more than {MAX_LIVE_PODS} pods exist at once; replay a part of it, or on more CPUs")]
    TooManyPods,
    #[error("no job ran to its end: {0}")]
    NothingRan(Text),
}

/// The jobs of a log that can run on so many CPUs.
#[derive(Debug)]
pub struct Trace {
    cpus: u32,
    /// In the order of their submission.
    jobs: Vec<Job>,
    skipped: Skipped,
}

#[derive(Debug)]
struct Job {
    id: Text,
    /// Since the log began.
    submitted: Duration,
    /// No longer than its limit.
    runs_for: Duration,
    limit: Option<Duration>,
    cpus: u32,
    user: Text,
    /// What only exported history says.
    origin: Option<Box<Origin>>,
}

#[derive(Debug)]
struct Origin {
    namespace: Text,
    queue: Text,
    job: Text,
    /// Of each of its pods.
    millicores: u32,
}

/// How many jobs were left out, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    pub no_length: usize,
    pub no_size: usize,
    pub too_large: usize,
}

/// Where a log's jobs are submitted, and what they declare.
pub struct Submission {
    pub namespace: Text,
    pub queue: Option<Text>,
    /// Whether the scheduler is told each job's limit. A job ends at its limit either way.
    pub states_limits: bool,
    /// Whether each job that has to wait asks `explain` when it will start.
    pub asks_for_forecasts: bool,
}

impl Trace {
    /// Reads exported history or an SWF log, for a machine of `cpus` or else of the size that it gives.
    pub fn read(text: &str, cpus: Option<u32>) -> Result<Self, TraceError> {
        match export::read(text.trim_start_matches('\u{feff}')) {
            Some(Ok(apps)) => Self::from_history(apps, cpus),
            Some(Err(BadLine { line, problem })) => Err(TraceError::Line { line, problem }),
            None => Self::from_swf(text, cpus),
        }
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }
}
