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
const REMEMBERED_NODES: usize = 32;

#[derive(Debug)]
struct Wait {
    node: Text,
    claims: Vec<Key>,
    until: Time,
    failure: Option<Text>,
}

#[derive(Debug, Default)]
pub struct Waits {
    by_pod: HashMap<Uid, Wait>,
    by_claim: BTreeSet<(Key, Uid)>,
    timeouts: BTreeSet<(Time, Uid)>,
    /// The nodes on which binding each claim has failed, the latest last.
    setbacks: HashMap<Key, Vec<Text>>,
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

    /// Sends the pods that wait for a claim back to be scheduled.
    pub fn fail(&mut self, claim: &Key, reason: &Text, effects: &mut Effects) {
        for pod in self.waiting_for(claim).cloned().collect::<Vec<_>>() {
            let Some(wait) = self.by_pod.get_mut(&pod) else { continue };
            wait.failure = Some(reason.clone());
            let nodes = self.setbacks.entry(claim.clone()).or_default();
            nodes.retain(|node| *node != wait.node);
            nodes.push(wait.node.clone());
            if nodes.len() > REMEMBERED_NODES {
                nodes.remove(0);
            }
            effects.recheck(pod);
        }
    }

    pub fn setbacks(&self, claim: &Key) -> Option<&Vec<Text>> {
        self.setbacks.get(claim)
    }

    /// For a claim that is bound or gone.
    pub fn forget_setbacks(&mut self, claim: &Key) {
        self.setbacks.remove(claim);
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timeouts.first().map(|(time, _)| *time)
    }

    pub fn pass_deadlines(&mut self, effects: &mut Effects) {
        while self.next_deadline().is_some_and(|time| time <= effects.now())
            && let Some((_, pod)) = self.timeouts.pop_first()
            && let Some(wait) = self.by_pod.get_mut(&pod)
        {
            let patience = humantime::format_duration(PATIENCE);
            wait.failure = Some(format!("its claims were not bound within {patience}").into());
            effects.recheck(pod);
        }
    }

    fn waiting_for(&self, claim: &Key) -> impl Iterator<Item = &Uid> {
        let from = self.by_claim.range((claim.clone(), Uid::default())..);
        from.take_while(move |(other, _)| other == claim).map(|(_, pod)| pod)
    }
}
