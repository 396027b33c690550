//! Exported history as a job log. Each application is a gang that takes its mean CPUs for as long
//! as it ran.

use std::time::Duration;

use smol_str::format_smolstr;

use super::{Job, MAX_CPUS, MAX_JOBS, Origin, Trace, TraceError};
use crate::model::{Ended, Time};

impl Trace {
    /// With no `cpus`, the machine is as large as the most that was in use at once.
    pub(super) fn from_history(
        mut apps: Vec<Ended>,
        cpus: Option<u32>,
    ) -> Result<Self, TraceError> {
        if apps.len() > MAX_JOBS {
            return Err(TraceError::TooManyJobs);
        }
        // Exports that overlap may have been joined.
        let key = |app: &Ended| (app.submitted, app.ended, app.namespace.clone(), app.id.clone());
        apps.sort_by_key(key);
        apps.dedup_by_key(|app| key(app));
        let origin = apps.first().ok_or(TraceError::NoJobs)?.submitted;
        let cpus = cpus.unwrap_or_else(|| peak_cpus(&apps));
        Self::runnable(apps.into_iter().map(|app| job(app, origin)).collect(), cpus)
    }
}

fn ran_for(app: &Ended) -> Duration {
    app.ended.since(app.started.unwrap_or(app.ended))
}

fn mean_millicores(app: &Ended) -> u32 {
    let seconds = app.resource_seconds.get("cpu").copied().unwrap_or_default();
    let mean = 1000.0 * seconds / ran_for(app).as_secs_f64();
    if mean.is_finite() { mean.round() as u32 } else { 0 }
}

fn job(app: Ended, origin: Time) -> Job {
    let cpus = mean_millicores(&app).div_ceil(1000);
    let millicores = mean_millicores(&app) / cpus.max(1);
    Job {
        id: format_smolstr!("{}/{}", app.namespace, app.id),
        submitted: app.submitted.since(origin),
        runs_for: ran_for(&app),
        limit: None,
        cpus,
        user: app.user,
        origin: Some(
            Origin { namespace: app.namespace, queue: app.queue, job: app.job, millicores }.into(),
        ),
    }
}

fn peak_cpus(apps: &[Ended]) -> u32 {
    let steps = |app: &Ended| {
        let size = i64::from(mean_millicores(app));
        Some([(app.started?, size), (app.ended, -size)])
    };
    let mut steps: Vec<_> = apps.iter().filter_map(steps).flatten().collect();
    steps.sort_unstable();
    let in_use = steps.iter().scan(0, |sum, (_, step)| {
        *sum += step;
        Some(*sum)
    });
    in_use.max().unwrap_or_default().unsigned_abs().div_ceil(1000).clamp(1, MAX_CPUS.into()) as u32
}
