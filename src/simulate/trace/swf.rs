//! The Standard Workload Format: a job a line, in 18 fields, with -1 for what is not known.

use std::time::Duration;

use foldhash::HashMap;

use super::{Job, MAX_CPUS, MAX_JOBS, Skipped, Trace, TraceError};
use crate::model::{Text, User};

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "average CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];
/// The fields from the user to the partition may be names.
const NAMES: std::ops::RangeInclusive<usize> = 12..=16;
/// Enough for Unix times.
const MAX_SECONDS: f64 = u32::MAX as f64;
const MAX_USER_BYTES: usize = 253;

impl Trace {
    /// Reads a log for a machine of `cpus`, or else of the size that its header gives.
    pub fn from_swf(text: &str, cpus: Option<u32>) -> Result<Self, TraceError> {
        let (mut jobs, mut lines_by_id, mut max_procs) = (Vec::new(), HashMap::default(), None);
        // Jobs between bare carriage returns would otherwise pass for one job's extra columns.
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, text) in (1..).zip(lines.map(str::trim)) {
            let fault = |problem| TraceError::Line { line, problem };
            if let Some(comment) = text.strip_prefix(';') {
                if cpus.is_none() && max_procs.is_none() {
                    max_procs = read_max_procs(comment).map_err(fault)?;
                }
            } else if !text.is_empty() {
                let job = Fields::of(text).and_then(|fields| fields.job()).map_err(fault)?;
                if let Some(first) = lines_by_id.insert(job.id.clone(), line) {
                    return Err(fault(format!("job {} is on line {first} already", job.id)));
                }
                if jobs.len() == MAX_JOBS {
                    return Err(TraceError::TooManyJobs);
                }
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            return Err(TraceError::NoJobs);
        }
        Self::runnable(jobs, cpus.or(max_procs).ok_or(TraceError::NoCpus)?)
    }

    pub(super) fn runnable(mut jobs: Vec<Job>, cpus: u32) -> Result<Self, TraceError> {
        let mut skipped = Skipped::default();
        jobs.retain(|job| {
            let count = match job.cpus {
                _ if job.runs_for.is_zero() => &mut skipped.no_length,
                0 => &mut skipped.no_size,
                size if size > cpus => &mut skipped.too_large,
                _ => return true,
            };
            *count += 1;
            false
        });
        if jobs.is_empty() {
            return Err(TraceError::AllSkipped { skipped, cpus });
        }
        jobs.sort_by_key(|job| job.submitted);
        Ok(Self { cpus, jobs, skipped })
    }
}

fn read_max_procs(comment: &str) -> Result<Option<u32>, String> {
    let header = comment.split_once(':');
    let Some((_, value)) = header.filter(|(key, _)| key.trim().eq_ignore_ascii_case("MaxProcs"))
    else {
        return Ok(None);
    };
    // The sizes of partitions may follow, in brackets.
    let value = value.split('(').next().unwrap_or_default().trim();
    let cpus = value.parse().ok().filter(|cpus| (1..=MAX_CPUS).contains(cpus));
    cpus.map(Some).ok_or_else(|| {
        let value = shortened(value);
        format!("MaxProcs is {value:?}, not a number from 1 to {MAX_CPUS}; give one with --cpus")
    })
}

/// One line. Fields are numbered from 1, as the format has them.
struct Fields<'a>(Vec<&'a str>);

impl<'a> Fields<'a> {
    fn of(line: &'a str) -> Result<Self, String> {
        let fields = Self(line.split_whitespace().take(FIELDS.len()).collect());
        if fields.0.len() < FIELDS.len() {
            return Err(format!(
                "a job has {} fields between spaces, and {:?} has {}; a comment starts with \";\"",
                FIELDS.len(),
                shortened(line),
                fields.0.len()
            ));
        }
        let mut numbers = (1..=FIELDS.len()).filter(|field| !NAMES.contains(field));
        numbers.try_for_each(|field| fields.number(field).map(drop))?;
        Ok(fields)
    }

    fn job(&self) -> Result<Job, String> {
        let limit = self.seconds(9)?.filter(|limit| !limit.is_zero());
        let ran_for = self.seconds(4)?.unwrap_or_default();
        let id: u64 = self.0[0].parse().map_err(|_| self.fault(1, "a whole number from 0 up"))?;
        Ok(Job {
            id: id.to_string().into(),
            origin: None,
            submitted: self.seconds(2)?.ok_or_else(|| self.fault(2, "0 or more"))?,
            runs_for: limit.map_or(ran_for, |limit| limit.min(ran_for)),
            limit,
            cpus: match self.processors(8)? {
                0 => self.processors(5)?,
                requested => requested,
            },
            user: self.user()?,
        })
    }

    fn number(&self, field: usize) -> Result<f64, String> {
        let number = self.0[field - 1].parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| self.fault(field, "a number"))
    }

    /// To the millisecond. `None` if it is not known.
    fn seconds(&self, field: usize) -> Result<Option<Duration>, String> {
        let seconds = self.number(field)?;
        if seconds > MAX_SECONDS {
            return Err(self.fault(field, &format!("at most {MAX_SECONDS} seconds")));
        }
        Ok((seconds >= 0.0).then(|| Duration::from_millis((seconds * 1000.0).round() as u64)))
    }

    /// 0 if it is not known.
    fn processors(&self, field: usize) -> Result<u32, String> {
        let count = self.number(field)?;
        (count.fract() == 0.0).then_some(count as u32).ok_or_else(|| self.fault(field, "whole"))
    }

    fn user(&self) -> Result<Text, String> {
        match self.0[11] {
            "-1" => Ok(User::default().name),
            name if name.len() <= MAX_USER_BYTES => Ok(name.into()),
            _ => Err(self.fault(12, &format!("at most {MAX_USER_BYTES} bytes"))),
        }
    }

    fn fault(&self, field: usize, expected: &str) -> String {
        let (name, value) = (FIELDS[field - 1], shortened(self.0[field - 1]));
        format!("field {field} ({name}) is {value:?}, and must be {expected}")
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(60).collect()
}
