//! A Job's gang is the pods that it runs at once.

use serde::Deserialize;
use serde_json::Value;

use super::kind::Kind;
use super::{SizingError, within_limit};
use crate::model::{Wanted, Workload, wire};

pub(super) const JOB: Kind = Kind {
    pods_at_once: Some(|job| Ok(pods_of(&wire::Job::deserialize(job)?).now(0).into())),
    wanted: Some(wanted),
    labels: Some("batch.kubernetes.io/"),
    ..Kind::new("batch", "Job", "jobs")
};

/// The size of the gang of a Job that is already decoded.
pub fn job_gang_size(job: &wire::Job) -> Result<u32, SizingError> {
    within_limit(pods_of(job).now(0).into())
}

fn wanted(job: &Value, _: &Workload) -> Result<Wanted, SizingError> {
    let job = wire::Job::deserialize(job)?;
    if job.is_suspended() || job.is_ending() {
        return Ok(Wanted { outcome: job.outcome(), ..Wanted::default() });
    }
    // A Job with no `completions` makes no pod once one has succeeded.
    let pods = pods_of(&job);
    Ok(Wanted { completions: pods.completions.or(Some(1)), ..pods })
}

fn pods_of(wire::Job { spec, status, .. }: &wire::Job) -> Wanted {
    let count = |pods: i64| pods.max(0).try_into().unwrap_or(u32::MAX);
    let uncounted = status.uncounted_terminated_pods.succeeded.len() as i64;
    let given_up = count_indexes(&status.failed_indexes);
    Wanted {
        at_once: count(spec.parallelism.unwrap_or(1).into()),
        completions: spec.completions.map(|all| count(i64::from(all) - given_up)),
        succeeded: count(i64::from(status.succeeded) + uncounted),
        outcome: None,
    }
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> i64 {
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(i64::from(last.parse::<u32>().ok()?) - i64::from(first.parse::<u32>().ok()?) + 1)
    };
    list.split(',').filter_map(length).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn size(spec: Value, status: Value) -> Option<u32> {
        let job = serde_json::from_value(json!({"spec": spec, "status": status})).unwrap();
        job_gang_size(&job).ok()
    }

    #[test]
    fn a_job_is_no_larger_than_the_work_that_it_has_left() {
        let spec = || json!({"parallelism": 4, "completions": 10});
        assert_eq!(size(spec(), json!({})), Some(4));
        assert_eq!(size(spec(), json!({"succeeded": 8})), Some(2));
        let settling = json!({"succeeded": 6, "uncountedTerminatedPods": {"succeeded": ["a"]}});
        assert_eq!(size(spec(), settling), Some(3));
        assert_eq!(size(spec(), json!({"succeeded": 4, "failedIndexes": "1,3-5"})), Some(2));
        assert_eq!(size(spec(), json!({"succeeded": 10})), Some(1));
        assert_eq!(size(json!({"parallelism": 7}), json!({"succeeded": 3})), Some(7));
        assert_eq!(size(json!({"parallelism": 20_001}), json!({})), None);
    }
}
