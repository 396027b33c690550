//! What is noted of an application while it lives, to become its line of history.

use std::collections::BTreeSet;
use std::time::Duration;

use smallvec::SmallVec;
use smol_str::format_smolstr;

use super::meter::Gauge;
use crate::model::{
    AppKey, Ended, Membership, Outcome, Payer, Phase, Pod, Text, Time, Trouble, WaitedFor,
    resource_seconds,
};

/// A service on an autoscaled cluster meets new nodes for ever.
const COUNTED_NODES: usize = 10_000;
/// That of a Kubernetes name. Ids and causes can be longer, and are cut.
const LONGEST_TEXT: usize = 253;

#[derive(Debug)]
pub struct Story {
    submitted: Time,
    first_pod: Text,
    /// What it has waited for since `counted_until`.
    waiting_for: Option<WaitedFor>,
    counted_until: Time,
    wait_seconds: [f32; WaitedFor::ALL.len()],
    /// Of its outcome so far, or what it was last told if it has not started.
    pub cause: Text,
    /// When a pod last left it.
    pub last_departure: Time,
    /// Whether that pod was preempted.
    pub last_was_victim: bool,
    /// Whether someone deleted it before its end.
    pub last_was_deleted: bool,
    /// The one that ended its last run.
    pub earlier_preemption: Option<Box<Preemption>>,
    pub run: Option<Box<RunStory>>,
}

#[derive(Clone, Debug)]
pub struct Preemption {
    pub at: Time,
    /// What the victim was told.
    pub message: Text,
}

/// From its first seat on.
#[derive(Debug, Default)]
pub struct RunStory {
    pub payer: Payer,
    pub gauge: Gauge,
    /// Set once a Binding has been sent.
    pub has_bound: bool,
    /// Set once a pod has been seen on a node.
    started: Option<Time>,
    pods: u32,
    preempted_pods: u32,
    /// The latest.
    preemption: Option<Box<Preemption>>,
    /// The first pod that the cluster took away since one last started.
    loss: Text,
    nodes: SmallVec<[Text; 1]>,
    more_nodes: BTreeSet<Text>,
}

impl Story {
    pub fn new(first: &Pod, submitted: Time) -> Self {
        Self {
            submitted,
            first_pod: first.name.clone(),
            waiting_for: None,
            counted_until: submitted,
            wait_seconds: Default::default(),
            cause: Text::default(),
            last_departure: submitted,
            last_was_victim: false,
            last_was_deleted: false,
            earlier_preemption: None,
            run: None,
        }
    }

    /// The time before its first report counts under that report's reason.
    pub fn wait_for(&mut self, what: WaitedFor, message: &Text, now: Time) {
        if self.started().is_none() {
            self.count_wait(self.waiting_for.unwrap_or(what), now);
            (self.waiting_for, self.cause) = (Some(what), message.clone());
        }
    }

    pub fn waited(&self, now: Time) -> Duration {
        now.since(self.submitted)
    }

    /// A pod has been seen on a node, in an application that was admitted at `started`.
    pub fn count_pod(&mut self, node: &Text, started: Time) {
        if self.started().is_none() {
            self.count_wait(self.waiting_for.unwrap_or(WaitedFor::Other), started);
            (self.submitted, self.cause) = (self.submitted.min(started), Text::default());
        }
        let run = self.run.get_or_insert_default();
        (run.started, run.has_bound) = (run.started.or(Some(started)), true);
        (run.pods, run.loss) = (run.pods.saturating_add(1), Text::default());
        if run.nodes.contains(node) {
        } else if run.nodes.len() < Ended::MOST_NODES {
            run.nodes.push(node.clone());
        } else if run.more_nodes.len() + Ended::MOST_NODES < COUNTED_NODES {
            run.more_nodes.insert(node.clone());
        }
    }

    pub fn count_preemption(&mut self, message: &Text, now: Time) {
        if let Some(run) = &mut self.run {
            run.preempted_pods += 1;
            run.preemption = Some(Preemption { at: now, message: message.clone() }.into());
        }
    }

    /// The API server has refused to evict a pod that was counted.
    pub fn take_back_preemption(&mut self) {
        if let Some(run) = &mut self.run {
            run.preempted_pods = run.preempted_pods.saturating_sub(1);
            run.preemption.take_if(|_| run.preempted_pods == 0);
        }
    }

    pub fn last_preemption(&self) -> Option<&Preemption> {
        let own = self.run.as_ref().and_then(|run| run.preemption.as_deref());
        own.or(self.earlier_preemption.as_deref())
    }

    pub fn note_loss(&mut self, pod: &Pod) {
        if let Some(run) = self.run.as_mut().filter(|run| run.loss.is_empty()) {
            run.loss = cause_of_end(pod);
        }
    }

    /// It has failed, though no pod did so by itself.
    pub fn workload_failed(&mut self, kind: &str) {
        self.cause = match self.run.as_deref().filter(|run| run.started.is_some()) {
            None if self.waiting_for.is_some() => {
                format_smolstr!("its {kind} failed before it started; {}", self.cause)
            }
            Some(RunStory { loss, .. }) if !loss.is_empty() => {
                format_smolstr!("its {kind} failed after {loss}")
            }
            _ => format_smolstr!("its {kind} failed, and its conditions say why"),
        };
    }

    pub fn workload_deleted(&mut self, kind: &str) {
        if self.started().is_some() {
            self.cause = format_smolstr!("its {kind} was deleted while its pods ran");
        }
    }

    pub fn finish(
        mut self,
        key: &AppKey,
        stated: &Membership,
        queue: Text,
        outcome: Outcome,
    ) -> Ended {
        let ended = self.last_departure.max(self.started().unwrap_or(self.submitted));
        if self.started().is_none() {
            self.count_wait(self.waiting_for.unwrap_or(WaitedFor::Other), ended);
        }
        let is_victim = self.last_was_victim && outcome <= Outcome::Succeeded;
        let victim = self.last_preemption().filter(|_| is_victim).map(|it| it.message.clone());
        let outcome = victim.map_or(outcome, |message| {
            self.cause = message;
            Outcome::Preempted
        });
        let cause = match (outcome, self.started()) {
            (Outcome::Succeeded, _) => Text::default(),
            (Outcome::Deleted, None) if self.waiting_for.is_some() => {
                let again = if self.earlier_preemption.is_some() { " again" } else { "" };
                format_smolstr!("it was deleted before it started{again}; {}", self.cause)
            }
            _ => self.cause,
        };
        let waits = WaitedFor::ALL.into_iter().zip(self.wait_seconds);
        let waits = waits.map(|(what, seconds)| (what, f64::from(seconds).floor()));
        let mut run = self.run.unwrap_or_default();
        Ended {
            namespace: key.namespace.clone(),
            id: cut(&key.id),
            name: cut(&stated.name),
            pod: self.first_pod,
            user: cut(&stated.user.name),
            queue,
            kind: stated.owner().map(|it| cut(&it.kind)).unwrap_or_default(),
            job: cut(&stated.job),
            outcome,
            cause: cut(&cause),
            submitted: self.submitted,
            started: run.started,
            ended,
            wait_seconds: waits.filter(|(_, seconds)| *seconds > 0.0).collect(),
            pods: run.pods,
            preempted_pods: run.preempted_pods,
            node_count: (run.nodes.len() + run.more_nodes.len()) as u32,
            resource_seconds: resource_seconds(&run.gauge.take(ended)),
            nodes: run.nodes.into_vec(),
        }
    }

    fn started(&self) -> Option<Time> {
        self.run.as_ref()?.started
    }

    fn count_wait(&mut self, what: WaitedFor, until: Time) {
        self.wait_seconds[what as usize] += until.since(self.counted_until).as_secs_f32();
        self.counted_until = self.counted_until.max(until);
    }
}

/// What a pod's status says of its end, unless that was a success.
pub fn cause_of_end(pod: &Pod) -> Text {
    let (name, status) = (&pod.name, &pod.status);
    match (status.phase, &status.disruption, status.trouble.as_deref()) {
        (Phase::Succeeded, ..) if !pod.occupant.terminating => Text::default(),
        (_, Some(reason), _) => format_smolstr!("pod {name} was evicted ({reason})"),
        _ if pod.occupant.terminating => format_smolstr!("pod {name} was deleted"),
        (Phase::Failed, ..) if !status.reason.is_empty() => {
            format_smolstr!("pod {name} failed ({})", status.reason)
        }
        (Phase::Failed, _, Some(Trouble::Exited { code, reason })) => {
            format_smolstr!("pod {name} exited with code {code} ({reason})")
        }
        (Phase::Failed, ..) => format_smolstr!("pod {name} failed"),
        _ => format_smolstr!("pod {name} was deleted"),
    }
}

fn cut(text: &Text) -> Text {
    match text.len() {
        ..=LONGEST_TEXT => text.clone(),
        _ => text[..text.floor_char_boundary(LONGEST_TEXT)].into(),
    }
}
