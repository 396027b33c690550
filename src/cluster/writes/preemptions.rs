//! Preempting or replacing a pod, and the trace that this leaves.

use std::time::Duration;

use foldhash::HashMap;
use serde_json::json;
use tracing::info;

use super::attempts::Write;
use super::{Report, Writer, pods};
use crate::cluster::metrics::METRICS;
use crate::engine::Refusal;
use crate::model::{Owner, PodRef, Text, Time, Uid};

const REASON: &str = "Preempted";
const FAILED_TASKS: &str = "FailedTasks";
/// The Job controller counts a pod's end only while the pod has this finalizer.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// A controller's victims share one event while each follows the last within this long.
const SAME_PREEMPTION: Duration = Duration::from_secs(5);

/// The controllers that have lately been told of a preemption.
#[derive(Default)]
pub(super) struct Notified {
    last_victim: HashMap<(Uid, Text), Time>,
    swept: Time,
}

impl Notified {
    fn is_news(&mut self, controller: &Uid, message: &Text, now: Time) -> bool {
        let is_recent = |time: Time| now.since(time) < SAME_PREEMPTION;
        if !is_recent(self.swept) {
            self.last_victim.retain(|_, time| is_recent(*time));
            self.swept = now;
        }
        !self.last_victim.insert((controller.clone(), message.clone()), now).is_some_and(is_recent)
    }
}

impl Writer {
    pub(super) async fn replace(
        &self,
        write: &mut Write,
        pod: &PodRef,
        message: &Text,
    ) -> Result<(), Refusal> {
        let mark = pods::disruption(pod, FAILED_TASKS, message, self.clock.now());
        if pods::patch_status(write, pod, &mark).await? {
            pods::delete(write, pod, None).await?;
            info!(%pod, "replacing an executor: {message}");
            self.report(Report::ended(pod, FAILED_TASKS, message, self.clock.now()));
        }
        Ok(())
    }

    pub(super) async fn preempt(
        &self,
        write: &mut Write,
        pod: &PodRef,
        message: &Text,
        queue: &Text,
        (controller, workload): (Option<&Owner>, Option<&Owner>),
    ) -> Result<(), Refusal> {
        let mut mark = pods::disruption(pod, "PreemptionByScheduler", message, self.clock.now());
        if controller.is_some_and(Owner::is_job) {
            mark["metadata"]["$deleteFromPrimitiveList/finalizers"] = json!([JOB_TRACKING]);
        }
        let was_there = pods::patch_status(write, pod, &mark).await?;
        pods::delete(write, pod, None).await?;
        if !was_there {
            return Ok(());
        }

        info!(%pod, %queue, "{message}");
        METRICS.count_preempted(queue);
        let now = self.clock.now();
        let is_news = |owner: &&Owner| self.queues().notified.is_news(&owner.uid, message, now);
        if let Some(owner) = workload.filter(is_news) {
            self.report(Report::on_owner(&pod.namespace, owner, REASON, message, now));
        }
        self.report(Report::ended(pod, REASON, message, now));
        Ok(())
    }
}
