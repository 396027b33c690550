//! Taints, and the cordon that acts as one.

use foldhash::HashMap;

use crate::engine::framework::{Advice, Basis, Candidate, Change, Effects, Plugin, Preferences};
use crate::engine::health;
use crate::engine::nodes::{NodeSet, Nodes, Posting};
use crate::model::{Effect, Node, NodeRules, Taint, Text};

/// kube-scheduler weighs this rule above preferred affinity, whose terms reach 100.
const PREFER_NO_SCHEDULE_WEIGHT: i64 = -150;

#[derive(Default)]
pub struct Taints {
    hard: HashMap<Taint, Posting>,
    soft: HashMap<Taint, Posting>,
}

impl Taints {
    pub fn keep_tolerated(&self, rules: &NodeRules, allowed: &mut NodeSet) {
        untolerated(&self.hard, rules).for_each(|(_, tainted)| tainted.remove_from(allowed));
    }

    fn index_for(&mut self, taint: &Taint) -> &mut HashMap<Taint, Posting> {
        if taint.effect == Effect::PreferNoSchedule { &mut self.soft } else { &mut self.hard }
    }
}

/// The exclusion taint is meant for other schedulers. For Muster's pods, its own plugin decides.
fn binding_taints(node: Option<&Node>) -> impl Iterator<Item = &Taint> {
    node.into_iter().flat_map(|node| &node.taints).filter(|taint| taint.key != health::TAINT)
}

fn untolerated<'a>(
    taints: &'a HashMap<Taint, Posting>,
    rules: &'a NodeRules,
) -> impl Iterator<Item = (&'a Taint, &'a Posting)> {
    taints.iter().filter(|(taint, _)| !rules.tolerate(taint))
}

impl Plugin for Taints {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let taints = untolerated(&self.hard, &pod.occupant.shape.node_rules);
        let keys = super::some_of(taints.map(|(taint, _)| &taint.key));
        format!("had a taint that it does not tolerate ({keys})").into()
    }

    fn filter(&mut self, pod: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        self.keep_tolerated(&pod.occupant.shape.node_rules, allowed);
        Ok(())
    }

    fn score(&mut self, pod: &Candidate, _: &Nodes, _: &NodeSet, into: &mut Preferences) {
        let mut avoided = NodeSet::default();
        let taints = untolerated(&self.soft, &pod.occupant.shape.node_rules);
        taints.for_each(|(_, tainted)| tainted.add_to(&mut avoided));
        into.add(PREFER_NO_SCHEDULE_WEIGHT, avoided);
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        let Change::Node { id, old, new } = change else { return };
        for taint in binding_taints(old) {
            let index = self.index_for(taint);
            if let Some(tainted) = index.get_mut(taint) {
                tainted.remove(id);
                if tainted.is_empty() {
                    index.remove(taint);
                }
            }
        }
        for taint in binding_taints(new) {
            self.index_for(taint).entry(taint.clone()).or_default().insert(id);
        }
    }
}

#[derive(Default)]
pub struct Cordon {
    cordoned: NodeSet,
}

fn heeds_cordon(pod: &Candidate) -> bool {
    let key = Text::new_static("node.kubernetes.io/unschedulable");
    let taint = Taint { key, value: Text::default(), effect: Effect::NoSchedule };
    !pod.occupant.shape.node_rules.tolerate(&taint)
}

impl Plugin for Cordon {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn refusal(&self, _: &Candidate, _: &Nodes) -> Text {
        Text::new_static("had been cordoned")
    }

    fn filter(&mut self, pod: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        if heeds_cordon(pod) {
            allowed.remove_all(&self.cordoned);
        }
        Ok(())
    }

    fn advise(&self, pod: &Candidate, nodes: &Nodes, advice: &mut Advice) {
        let requests = &pod.occupant.shape.requests;
        let has_room = self.cordoned.iter().any(|node| requests.fits_in(&nodes[node].free));
        if has_room && heeds_cordon(pod) {
            advice.remedy("uncordon a node, with `kubectl uncordon`");
        }
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        if let Change::Node { id, new, .. } = change {
            self.cordoned.set(id, new.is_some_and(|node| node.cordoned));
        }
    }
}
