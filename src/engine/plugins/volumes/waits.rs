//! The pods that wait on a node for their claims, and the claims that have failed them.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::claims_of;
use crate::engine::framework::Effects;
use crate::model::storage::Key;
use crate::model::{Occupant, Text, Time, Uid};

/// As long as kube-scheduler waits.
const PATIENCE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REMEMBERED_NODES: usize = 32;

#[derive(Debug)]
struct Wait {
    node: Text,
    claims: Vec<Key>,
    until: Time,
    failure: Option<Text>,
}

/// How binding a claim has gone wrong so far.
#[derive(Debug, Default)]
pub struct Setbacks {
    /// The nodes that it was tried for, the latest last.
    pub nodes: Vec<Text>,
    /// Why the claim is left alone for the moment, so that a refusal is not repeated at full speed.
    pub paused: Option<Text>,
    pause: Duration,
}

#[derive(Debug, Default)]
pub struct Waits {
    by_pod: HashMap<Uid, Wait>,
    by_claim: BTreeSet<(Key, Uid)>,
    timeouts: BTreeSet<(Time, Uid)>,
    setbacks: HashMap<Key, Setbacks>,
    resumptions: BTreeSet<(Time, Key)>,
}

impl Waits {
    /// Starts or continues a pod's wait. An error says why it is over.
    pub fn wait(&mut self, pod: &Occupant, node: &Text, now: Time) -> Result<(), Text> {
        if let Some(wait) = self.by_pod.get(&pod.uid).filter(|wait| wait.node == *node) {
            return wait.failure.clone().map_or(Ok(()), Err);
        }
        self.end(&pod.uid);
        let (claims, until): (Vec<_>, _) = (claims_of(pod).collect(), now + PATIENCE);
        self.by_claim.extend(claims.iter().map(|claim| (claim.clone(), pod.uid.clone())));
        self.timeouts.insert((until, pod.uid.clone()));
        self.by_pod
            .insert(pod.uid.clone(), Wait { node: node.clone(), claims, until, failure: None });
        Ok(())
    }

    pub fn end(&mut self, pod: &Uid) {
        let Some(wait) = self.by_pod.remove(pod) else { return };
        self.timeouts.remove(&(wait.until, pod.clone()));
        for claim in wait.claims {
            self.by_claim.remove(&(claim, pod.clone()));
        }
    }

    pub fn wake(&self, claim: &Key, effects: &mut Effects) {
        self.waiting_for(claim).for_each(|pod| effects.recheck(pod.clone()));
    }

    /// Sends the pods that wait for a claim back to be scheduled, after a pause.
    pub fn fail(&mut self, claim: &Key, reason: Text, effects: &mut Effects) {
        let pods: Vec<_> = self.waiting_for(claim).cloned().collect();
        if pods.is_empty() {
            return;
        }
        let setbacks = self.setbacks.entry(claim.clone()).or_default();
        for pod in pods {
            let Some(wait) = self.by_pod.get_mut(&pod) else { continue };
            wait.failure = Some(reason.clone());
            setbacks.nodes.retain(|node| *node != wait.node);
            setbacks.nodes.push(wait.node.clone());
            effects.recheck(pod);
        }
        setbacks.nodes.drain(..setbacks.nodes.len().saturating_sub(REMEMBERED_NODES));
        setbacks.pause = (setbacks.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        setbacks.paused = Some(reason);
        self.resumptions.insert((effects.now() + setbacks.pause, claim.clone()));
    }

    pub fn setbacks(&self, claim: &Key) -> Option<&Setbacks> {
        self.setbacks.get(claim)
    }

    /// For a claim that is bound or gone.
    pub fn forget_setbacks(&mut self, claim: &Key) {
        self.setbacks.remove(claim);
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let timeout = self.timeouts.first().map(|(time, _)| *time);
        timeout.into_iter().chain(self.resumptions.first().map(|(time, _)| *time)).min()
    }

    pub fn pass_deadlines(&mut self, effects: &mut Effects) {
        while let Some(pod) = pop_due(&mut self.timeouts, effects.now()) {
            if let Some(wait) = self.by_pod.get_mut(&pod) {
                let patience = humantime::format_duration(PATIENCE);
                wait.failure = Some(format!("its claims were not bound within {patience}").into());
                effects.recheck(pod);
            }
        }
        while let Some(claim) = pop_due(&mut self.resumptions, effects.now()) {
            if let Some(setbacks) = self.setbacks.get_mut(&claim) {
                setbacks.paused = None;
                effects.retry_waiting();
            }
        }
    }

    fn waiting_for(&self, claim: &Key) -> impl Iterator<Item = &Uid> {
        let from = self.by_claim.range((claim.clone(), Uid::default())..);
        from.take_while(move |(other, _)| other == claim).map(|(_, pod)| pod)
    }
}

fn pop_due<T: Ord>(deadlines: &mut BTreeSet<(Time, T)>, now: Time) -> Option<T> {
    deadlines.first().filter(|(time, _)| *time <= now)?;
    deadlines.pop_first().map(|(_, due)| due)
}
