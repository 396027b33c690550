//! Follows each bound pod to one verdict.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::drivers::Drivers;
use super::verdict::Verdict;
use crate::config::ExclusionSettings;
use crate::model::{AppKey, Membership, Phase, Pod, PodRef, Role, Text, Time, Trouble, Uid};

/// Orders pods, failures and the wiping of nodes' records. It grows with each pod and each wipe.
pub type Stamp = u64;

/// Stands for the pods of one application that have the same task group and requests.
pub type Likeness = u64;

/// A pod, as evidence.
#[derive(Clone, Debug)]
pub struct Witness {
    pub name: Text,
    pub uid: Uid,
    pub app: AppKey,
    pub node: Text,
    pub likeness: Likeness,
    /// Its recurring job, and what stands for its like in all the runs of that.
    pub job: Option<Likeness>,
    pub kind: Option<Likeness>,
    pub placeholder: bool,
    /// When it was first seen on its node.
    pub stamp: Stamp,
}

impl Witness {
    pub fn reference(&self) -> PodRef {
        let namespace = self.app.namespace.clone();
        PodRef { namespace, name: self.name.clone(), uid: self.uid.clone() }
    }
}

pub enum Report {
    /// It has run for `vouchAfter`, or is a placeholder and has started.
    RunsWell(Witness),
    Ended {
        pod: Witness,
        verdict: Verdict,
        /// It was reported to run well before.
        ran_well: bool,
        /// Set for a Spark executor.
        driver: Option<AppKey>,
    },
}

impl Report {
    pub fn is_good_news(&self) -> bool {
        matches!(self, Self::Ended { verdict: Verdict::Succeeded | Verdict::Stopped, .. })
    }
}

enum Stage {
    Starting(Time),
    Running(Time),
    RunsWell,
    Judged,
}

struct Timer {
    pod: Witness,
    /// What it would be if its time to start ran out now.
    unstarted: Verdict,
}

#[derive(Default)]
pub struct Pods {
    stages: HashMap<Uid, (Stamp, Stage)>,
    timers: BTreeMap<(Time, Stamp), Box<Timer>>,
    hasher: RandomState,
    stamp: Stamp,
}

impl Pods {
    pub fn next_stamp(&mut self) -> Stamp {
        self.stamp += 1;
        self.stamp
    }

    /// True also of a pod whose binding has not been seen yet.
    pub fn is_unproven(&self, pod: &Uid) -> bool {
        !matches!(self.stages.get(pod), Some((_, Stage::RunsWell)))
    }

    /// Takes in the latest state of one of Muster's bound pods. Of one that `may_be_old`, a failure
    /// that is there at first sight may have been counted by an earlier process.
    pub fn see(
        &mut self,
        pod: &Pod,
        membership: &Membership,
        may_be_old: bool,
        now: Time,
        settings: &ExclusionSettings,
    ) -> Option<Report> {
        let verdict = Verdict::of(pod);
        let is_early = membership.node_fault.is_some();
        let (stamp, stage) = match self.stages.remove(pod.uid()) {
            Some(known) => known,
            // A fault that a pod names before it has a node is not that node's.
            None if (may_be_old && verdict.is_some()) || is_early => {
                (self.next_stamp(), Stage::Judged)
            }
            None => (self.next_stamp(), Stage::Starting(now + settings.start_timeout)),
        };
        let running = pod.status.phase == Phase::Running;
        let mut report = None;
        let stage = match (stage, verdict) {
            (Stage::Judged, _) => Stage::Judged,
            (stage, Some(verdict)) => {
                report = Some(self.end(pod, membership, stamp, &stage, verdict));
                Stage::Judged
            }
            (Stage::Starting(due), None) if running => {
                self.timers.remove(&(due, stamp));
                if membership.placeholder {
                    report = Some(Report::RunsWell(self.witness(pod, membership, stamp)));
                    Stage::Judged
                } else {
                    self.set_timer(now + settings.vouch_after, pod, membership, stamp);
                    Stage::Running(now + settings.vouch_after)
                }
            }
            (Stage::Starting(due), None) => {
                self.set_timer(due, pod, membership, stamp);
                Stage::Starting(due)
            }
            (stage, None) => stage,
        };
        if !pod.status.has_ended() {
            self.stages.insert(pod.uid().clone(), (stamp, stage));
        }
        report
    }

    pub fn see_gone(&mut self, pod: &Pod, membership: &Membership) -> Option<Report> {
        let (stamp, stage) = self.stages.remove(pod.uid())?;
        let open = !matches!(stage, Stage::Judged);
        open.then(|| self.end(pod, membership, stamp, &stage, Verdict::Stopped))
    }

    /// The pod has had its verdict by other means.
    pub fn close(&mut self, pod: &Uid) {
        if let Some((stamp, stage)) = self.stages.get_mut(pod)
            && let Stage::Starting(due) | Stage::Running(due) =
                std::mem::replace(stage, Stage::Judged)
        {
            self.timers.remove(&(due, *stamp));
        }
    }

    pub fn job_of(&self, pod: &Pod, membership: &Membership) -> Option<Likeness> {
        (!membership.job.is_empty())
            .then(|| self.hasher.hash_one((pod.namespace(), &membership.job)))
    }

    /// For a pod that has been seen.
    pub fn witness_of(&self, pod: &Pod, membership: &Membership) -> Witness {
        self.witness(pod, membership, self.stages.get(pod.uid()).map_or(self.stamp, |it| it.0))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Report> {
        let first = self.timers.first_entry().filter(|first| first.key().0 <= now)?;
        let Timer { pod, unstarted } = *first.remove();
        let (_, stage) = self.stages.get_mut(&pod.uid)?;
        if matches!(stage, Stage::Running(_)) {
            *stage = Stage::RunsWell;
            return Some(Report::RunsWell(pod));
        }
        *stage = Stage::Judged;
        Some(Report::Ended { pod, verdict: unstarted, ran_well: false, driver: None })
    }

    fn set_timer(&mut self, due: Time, pod: &Pod, membership: &Membership, stamp: Stamp) {
        let unstarted = match pod.status.trouble.as_deref() {
            _ if pod.occupant.terminating => Verdict::Stopped,
            Some(Trouble::Waiting(reason)) => Verdict::of_unstarted(Some(reason)),
            _ => Verdict::of_unstarted(None),
        };
        let pod = self.witness(pod, membership, stamp);
        self.timers.insert((due, stamp), Box::new(Timer { pod, unstarted }));
    }

    fn end(
        &mut self,
        pod: &Pod,
        membership: &Membership,
        stamp: Stamp,
        stage: &Stage,
        verdict: Verdict,
    ) -> Report {
        if let Stage::Starting(due) | Stage::Running(due) = stage {
            self.timers.remove(&(*due, stamp));
        }
        let is_executor = membership.role == Some(Role::Worker);
        Report::Ended {
            pod: self.witness(pod, membership, stamp),
            verdict,
            ran_well: matches!(stage, Stage::RunsWell),
            driver: is_executor.then(|| Drivers::key(pod)).flatten(),
        }
    }

    fn witness(&self, pod: &Pod, membership: &Membership, stamp: Stamp) -> Witness {
        let app = AppKey { namespace: pod.namespace().clone(), id: membership.app_id.clone() };
        let Membership { task_group, placeholder, .. } = membership;
        let requests = &pod.occupant.shape.requests;
        let job = self.job_of(pod, membership).filter(|_| !placeholder);
        Witness {
            job,
            kind: job.map(|job| self.hasher.hash_one((job, task_group, requests))),
            name: pod.name.clone(),
            uid: pod.uid().clone(),
            node: pod.node.clone().unwrap_or_default(),
            likeness: self.hasher.hash_one((&app, task_group, placeholder, requests)),
            placeholder: *placeholder,
            app,
            stamp,
        }
    }
}
