//! What exclusions mean for a pod that wants a node.

use super::Health;
use crate::engine::framework::{Candidate, Preferences};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, Sitter};
use crate::model::{Resources, Text, Time};

// A node that is likely to fail a pod is worse than one that misses any preference of the pod's.
const NAMESPACE_FAILED_THERE: i64 = -1_000;
const APPLICATION_FAILED_THERE: i64 = -2_000;
const EXCLUDED: i64 = -10_000;

/// Pods whose escapes fall within this many milliseconds share one retry.
const ESCAPE_GRAIN: i64 = 1000;

impl Health {
    pub(super) fn remove_excluded(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) {
        let mut could_escape = false;
        let namespace = &pod.app.namespace;
        if self.roster.excluded.sets(namespace).any(|set| set.intersects(allowed)) {
            let mut rest = allowed.clone();
            self.roster.excluded.sets(namespace).for_each(|set| rest.remove_all(set));
            could_escape = !self.any_could_hold(&pod.occupant.shape.requests, &rest, nodes);
            if !(could_escape && self.has_served_its_wait(pod)) {
                *allowed = rest;
            }
        }
        if self.is_overdue(pod) {
            return;
        }
        let struck = self.strikes.of(pod.app, &self.histories, pod.now).excluded;
        could_escape |= struck.intersects(allowed)
            || self.roster.on_trial.sets(namespace).any(|set| set.intersects(allowed));
        allowed.remove_all(&struck);
        if could_escape {
            let Time(due) = pod.waiting_since + self.settings.escape_after;
            self.escapes.insert(Time(due.saturating_add((-due).rem_euclid(ESCAPE_GRAIN))));
        }
    }

    fn is_overdue(&self, pod: &Candidate) -> bool {
        pod.now.since(pod.waiting_since) >= self.settings.escape_after
    }

    /// A member that is yet to come waits on behalf of the pods that will take its slot.
    fn has_served_its_wait(&mut self, pod: &Candidate) -> bool {
        let is_overdue = self.is_overdue(pod);
        if is_overdue && pod.occupant.uid.is_empty() {
            *self.escaped_until.renew(pod.app.clone()) = pod.now + self.settings.duration;
        }
        is_overdue || self.escaped_until.get(pod.app).is_some_and(|until| pod.now < *until)
    }

    /// Whether one of these nodes would be large enough if it were empty.
    fn any_could_hold(&mut self, requests: &Resources, among: &NodeSet, nodes: &Nodes) -> bool {
        let is_large_enough =
            |id: &NodeId| nodes.node(*id).is_some_and(|node| requests.fits_in(&node.allocatable));
        let likeliest = self.large_node.filter(|node| among.contains(*node));
        let found = likeliest.into_iter().chain(among.iter()).find(is_large_enough);
        self.large_node = found.or(self.large_node);
        found.is_some()
    }

    /// A node on trial takes a few unproven pods at a time. A gang that has waited long enough may
    /// bring more, or one that needs the whole node could never give it its trial.
    pub(super) fn trial_admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        if !self.roster.on_trial.contains(&pod.app.namespace, node) {
            return true;
        }
        let unproven = nodes.occupants(node).filter(|(seat, occupant)| {
            let counts = match nodes[*seat].sitter {
                Sitter::Foreign => false,
                Sitter::Tentative | Sitter::Slot(_) => !self.is_overdue(pod),
                Sitter::Pod(_) => self.pods.is_unproven(&occupant.uid),
            };
            counts && self.roster.on_trial.contains(&occupant.namespace, node)
        });
        unproven.count() < self.settings.trial_pods as usize
    }

    pub(super) fn add_preferences(&mut self, pod: &Candidate, into: &mut Preferences) {
        let namespace = &pod.app.namespace;
        if let Some(avoided) = self.tenants.avoided(namespace, pod.now) {
            into.add(NAMESPACE_FAILED_THERE, avoided.clone());
        }
        let struck = self.strikes.of(pod.app, &self.histories, pod.now);
        into.add(APPLICATION_FAILED_THERE, struck.avoided);
        if self.is_overdue(pod) {
            into.add(EXCLUDED, struck.excluded);
        }
    }

    pub(super) fn explain(&self, pod: &Candidate) -> Text {
        let namespace = &pod.app.namespace;
        let struck = self.strikes.of(pod.app, &self.histories, pod.now).excluded;
        let reasons = [
            (!struck.is_empty(), "had been excluded for failing this application's pods"),
            (self.roster.excluded.has_any(namespace), "had been excluded (muster.dev/excluded)"),
            (
                self.roster.on_trial.has_any(namespace),
                "had enough pods on trial after an exclusion",
            ),
        ];
        let reasons: Vec<_> = reasons.iter().filter(|(holds, _)| *holds).map(|it| it.1).collect();
        reasons.join(" or ").into()
    }
}
