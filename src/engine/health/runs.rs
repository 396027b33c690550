//! Where nothing in its own run can vouch for a failure, other runs of the same recurring job may.
//!
//! Runs differ in their input, so this asks for more: the job must fail on no other node.

use std::sync::Arc;

use super::failure::Failure;
use super::pods::Likeness;
use super::recent::Recent;
use super::{Context, Health};
use crate::engine::nodes::{NodeId, NodeSet};
use crate::model::{AppKey, Time};

const MOST_WAITING: usize = 8;

/// What is known of one kind of a job's pods.
#[derive(Default)]
struct Record {
    /// Where one last did well.
    good_news: Option<(Vec<NodeId>, Time)>,
    last_failure: Option<(NodeId, Time)>,
    waiting: Vec<Arc<Failure>>,
}

#[derive(Default)]
pub struct Runs {
    records: Recent<Likeness, Record>,
    /// For each job, the node on which its last runs failed, and how many those are.
    failing: Recent<Likeness, Option<(NodeId, u32)>>,
    /// The failures of running applications that have no voucher yet. `None` once one has failed
    /// on two nodes.
    unvouched: Recent<AppKey, Option<Vec<Arc<Failure>>>>,
}

impl Runs {
    pub fn note_unvouched(&mut self, failure: &Arc<Failure>) {
        if failure.pod.job.is_none() {
            return;
        }
        let is_first = self.unvouched.get(&failure.pod.app).is_none();
        let known = self.unvouched.renew(failure.pod.app.clone());
        match known {
            _ if is_first => *known = Some(vec![failure.clone()]),
            Some(all) if all.iter().any(|it| it.node != failure.node) => *known = None,
            Some(all) if all.len() < MOST_WAITING => all.push(failure.clone()),
            _ => {}
        }
    }

    pub fn note_vouched(&mut self, failure: &Arc<Failure>) {
        if let Some(Some(all)) = self.unvouched.get_mut(&failure.pod.app) {
            all.retain(|it| !Arc::ptr_eq(it, failure));
        }
    }

    pub fn take_unvouched(&mut self, app: &AppKey) -> Vec<Arc<Failure>> {
        let all = self.unvouched.get_mut(app).and_then(Option::take).unwrap_or_default();
        self.unvouched.remove(app);
        all
    }

    /// The node that a job's next run should stay away from, to show whose fault it is.
    pub fn suspect(&self, job: Likeness, after_failures: u32) -> Option<NodeId> {
        self.failing.get(&job)?.filter(|(_, count)| *count >= after_failures).map(|(node, _)| node)
    }
}

impl Health {
    pub(super) fn conclude_run(&mut self, app: &AppKey, cx: &mut Context) {
        for failure in self.runs.take_unvouched(app) {
            self.ask_other_runs(&failure, cx);
        }
    }

    pub(super) fn ask_other_runs(&mut self, failure: &Arc<Failure>, cx: &mut Context) {
        let Some((job, kind)) = failure.pod.job.zip(failure.pod.kind) else { return };
        let is_recent = |at: Time| failure.at.since(at) <= self.settings.evidence_for;
        let failing = self.runs.failing.renew(job);
        let before =
            failing.filter(|(node, _)| *node == failure.node).map_or(0, |(_, count)| count);
        *failing = Some((failure.node, before + 1));
        let record = self.runs.records.renew(kind);
        let last = record.last_failure.replace((failure.node, failure.at));
        if last.is_some_and(|(node, at)| node != failure.node && is_recent(at)) {
            return record.waiting.clear();
        }
        // The job itself may have gone bad since, so earlier news vouches for only so many.
        let mut earlier =
            record.good_news.iter().filter(|_| before < self.settings.avoid_after_failures);
        if earlier.any(|(nodes, at)| is_recent(*at) && !nodes.contains(&failure.node)) {
            self.accept_vouched(failure, cx);
        } else if record.waiting.len() < MOST_WAITING {
            record.waiting.push(failure.clone());
        }
    }

    /// A pod of this kind, or all of a run's executors, did well on these nodes.
    pub(super) fn vouch_for_other_runs(
        &mut self,
        (job, kind): (Likeness, Likeness),
        nodes: NodeSet,
        cx: &mut Context,
    ) {
        let record = self.runs.records.renew(kind);
        record.good_news = Some((nodes.iter().collect(), cx.now()));
        let waiting = std::mem::take(&mut record.waiting);
        if record.last_failure.is_some() {
            self.runs.failing.remove(&job);
        }
        for failure in waiting.iter().filter(|it| !nodes.contains(it.node)) {
            self.accept_vouched(failure, cx);
        }
    }
}
