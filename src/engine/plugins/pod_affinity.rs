//! Attraction and repulsion between pods, both a pod's own and that of the pods already there.

use std::sync::Arc;

use super::domains::{Domains, RANKS, ranked, with_key};
use super::neighbours::{Census, Counting, Matcher, Query, Tallies};
use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin, Preferences};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::model::{Occupant, PodAffinityTerm, Text, Time};

/// How much a seated pod's required affinity draws the pods that it matches, as in kube-scheduler.
const REQUIRED_AFFINITY_WEIGHT: i64 = 1;

/// Terminating pods count too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct AllPods;

impl Counting for AllPods {
    fn counts(_: &Occupant) -> bool {
        true
    }
}

#[derive(Default)]
pub struct PodAffinity {
    /// Where the pods are that waiting pods' terms match.
    census: Census<AllPods>,
    /// Seated pods' required anti-affinity. These count the pods that have the term.
    bans: Tallies<()>,
    /// Seated pods' other terms, by weight.
    leanings: Tallies<i64>,
}

fn query<Detail>(
    term: &PodAffinityTerm,
    owner: &Occupant,
    detail: Detail,
) -> Option<Query<Detail>> {
    let pods = vec![Matcher::of_term(term, owner)?];
    Some(Query { pods, topology_key: term.topology_key.clone(), detail })
}

/// The preferred terms, with negative weights for anti-affinity.
fn preferences(pod: &Occupant) -> impl Iterator<Item = (&PodAffinityTerm, i64)> {
    let signed = [(&pod.shape.pod_affinity, 1), (&pod.shape.pod_anti_affinity, -1)];
    signed.into_iter().flat_map(|(rules, sign)| {
        rules.preferred.iter().map(move |rule| (&rule.term, sign * i64::from(rule.weight)))
    })
}

/// A domain with any matching pod gets the whole weight, and more pods add a little.
fn lean(
    domains: &mut Domains,
    weight: i64,
    nodes: &Nodes,
    among: &NodeSet,
    into: &mut Preferences,
) {
    let levels = domains.levels(nodes).values();
    if weight > 0 {
        let best = weight + RANKS as i64 - 1;
        ranked(levels.rev(), among).for_each(|(rank, level)| into.add(best - rank, level));
    } else {
        ranked(levels, among).for_each(|(rank, level)| into.add(weight - rank, level));
    }
}

fn hold<Detail: Clone + Eq + std::hash::Hash>(
    held: &mut Tallies<Detail>,
    query: &Query<Detail>,
    (node, change): (NodeId, i32),
    nodes: &Nodes,
) {
    let domains = &mut held.entry(query).0.domains;
    domains.count_node(node, change, nodes);
    if domains.is_empty() {
        held.remove(query);
    }
}

impl PodAffinity {
    fn domains(&mut self, query: &Query<AllPods>, nodes: &Nodes, now: Time) -> &mut Domains {
        &mut self.census.tally(query, nodes, now, || None).domains
    }

    /// A pod counts only if it matches every term. If none does, the first may go anywhere.
    fn keep_attracting(&mut self, pod: &Candidate, nodes: &Nodes, allowed: &mut NodeSet) {
        let terms = &pod.occupant.shape.pod_affinity.required;
        let matchers = terms.iter().map(|term| Matcher::of_term(term, pod.occupant));
        let Some(pods) = matchers.collect() else { return allowed.clear() };
        let mut query = Query { pods, topology_key: Text::default(), detail: AllPods };
        let mut is_first = query.concerns(pod.occupant, self.census.namespaces());
        let mut near = allowed.clone();
        for term in terms {
            query.topology_key = term.topology_key.clone();
            let domains = self.domains(&query, nodes, pod.now);
            is_first &= domains.is_empty();
            near.keep_only(&domains.occupied(nodes));
        }
        if is_first {
            terms.iter().for_each(|term| allowed.keep_only(&with_key(&term.topology_key, nodes)));
        } else {
            *allowed = near;
        }
    }

    fn count(&mut self, seat: SeatId, occupant: &Occupant, change: i32, nodes: &Nodes) {
        self.census.count(seat, occupant, change, nodes);
        let step = (nodes[seat].node, change);
        let repelling = occupant.shape.pod_anti_affinity.required.iter();
        for ban in repelling.filter_map(|term| query(term, occupant, ())) {
            hold(&mut self.bans, &ban, step, nodes);
        }
        let required = occupant.shape.pod_affinity.required.iter();
        let terms =
            required.map(|term| (term, REQUIRED_AFFINITY_WEIGHT)).chain(preferences(occupant));
        for leaning in terms.filter_map(|(term, weight)| query(term, occupant, weight)) {
            hold(&mut self.leanings, &leaning, step, nodes);
        }
    }
}

impl Plugin for PodAffinity {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let shape = &pod.occupant.shape;
        let (attracting, repelling) =
            (&shape.pod_affinity.required, &shape.pod_anti_affinity.required);
        let keys =
            super::some_of(attracting.iter().chain(repelling).map(|term| &term.topology_key));
        let own = match (attracting.is_empty(), repelling.is_empty()) {
            (true, true) => {
                return Text::new_static("were ruled out by another pod's anti-affinity");
            }
            (true, false) => "anti-affinity",
            (false, true) => "affinity",
            (false, false) => "affinity and anti-affinity",
        };
        format!("did not meet its pod {own} ({keys}) or another pod's anti-affinity").into()
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        self.bans.visit(pod.occupant, self.census.namespaces(), |ban| {
            ban.domains.remove_above(0, nodes, allowed);
        });
        let repelling = pod.occupant.shape.pod_anti_affinity.required.iter();
        for query in repelling.filter_map(|term| query(term, pod.occupant, AllPods)) {
            self.domains(&query, nodes, pod.now).remove_above(0, nodes, allowed);
        }
        if !pod.occupant.shape.pod_affinity.required.is_empty() {
            self.keep_attracting(pod, nodes, allowed);
        }
        Ok(())
    }

    fn score(&mut self, pod: &Candidate, nodes: &Nodes, allowed: &NodeSet, into: &mut Preferences) {
        self.leanings.visit(pod.occupant, self.census.namespaces(), |leaning| {
            lean(&mut leaning.domains, leaning.query.detail, nodes, allowed, into);
        });
        for (term, weight) in preferences(pod.occupant) {
            if let Some(query) = query(term, pod.occupant, AllPods) {
                lean(self.domains(&query, nodes, pod.now), weight, nodes, allowed, into);
            }
        }
    }

    fn reserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, _: NodeId, nodes: &Nodes) {
        self.count(seat, occupant, 1, nodes);
    }

    fn unreserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, _: NodeId, nodes: &Nodes) {
        self.count(seat, occupant, -1, nodes);
    }

    fn observe(&mut self, change: Change, _: &Nodes, effects: &mut Effects) {
        match change {
            Change::Namespace { name, new } => {
                self.census.label_namespace(name, new.map(|namespace| &namespace.labels));
            }
            Change::Deadline => self.census.expire(effects.now()),
            _ => {}
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        self.census.expiry()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::framework::Framework;
    use crate::engine::nodes::Sitter;
    use crate::model::{AppKey, Node, Pod, wire};
    use crate::sandbox::build::{HOSTNAME, node, pod};

    #[test]
    fn nothing_is_kept_for_selectors_that_are_no_longer_used() {
        let mut framework = Framework::new(vec![Box::<PodAffinity>::default()]);
        let mut effects = Effects::default();
        let only = Node::from(
            serde_json::from_value::<wire::Node>(node("only").cpu("64").into()).unwrap(),
        );
        let id = framework.node_id(&only.name);
        framework.replace_node(id, Some(only), &mut effects);
        let mut seats = Vec::new();
        // Enough label keys that all of them come to be indexed.
        for key in (0..40).map(|app| format!("app-{app}")) {
            let term =
                json!({"labelSelector": {"matchLabels": {&key: "yes"}}, "topologyKey": HOSTNAME});
            let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
            let member = pod("member").label(&key, "yes");
            let shy = member.clone().spec(json!({"affinity": {"podAntiAffinity": rules}}));
            let [member, shy] =
                [member, shy].map(|pod| Pod::new(serde_json::from_value(pod.into()).unwrap(), &[]));
            let app = &AppKey::default();
            let asking = Candidate::new(&shy.occupant, app, Time(0));
            let seat = framework.seat(id, &member.occupant, Sitter::Foreign);
            assert_eq!(framework.find(&asking), None);
            framework.vacate(seat);
            assert_eq!(framework.find(&asking), Some(id));
            seats.push(framework.seat(id, &shy.occupant, Sitter::Foreign));
        }
        let held = |framework: &Framework| {
            let plugin = framework.plugin::<PodAffinity>().unwrap();
            (plugin.bans.len(), plugin.census.is_empty())
        };
        assert_eq!(held(&framework), (40, false));
        framework.vacate_all(seats);
        while let Some(deadline) = framework.next_deadline() {
            effects.now = deadline;
            framework.pass_deadlines(&mut effects);
        }
        assert_eq!(held(&framework), (0, true));
    }
}
