//! What a kubelet checks before it runs a pod. Its refusal would fail the pod for good.

use foldhash::HashMap;

use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin};
use crate::engine::nodes::{NodeSet, Nodes};
use crate::model::Text;

const OS_LABEL: &str = "kubernetes.io/os";

#[derive(Default)]
pub struct Kubelet {
    supporting: HashMap<Text, NodeSet>,
}

impl Plugin for Kubelet {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let rules = &pod.occupant.shape.node_rules;
        let needs = super::some_of(rules.os.iter().chain(&rules.features));
        format!("lacked the operating system or a kubelet feature that it needs ({needs})").into()
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        let rules = &pod.occupant.shape.node_rules;
        for wanted in &rules.os {
            let others = nodes.labels().values(OS_LABEL).filter(|(os, _)| *os != wanted);
            others.for_each(|(_, running_it)| running_it.remove_from(allowed));
        }
        for feature in &rules.features {
            allowed.keep_only(self.supporting.get(feature).unwrap_or(&NodeSet::default()));
        }
        Ok(())
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        let Change::Node { id, old, new } = change else { return };
        for (node, supports) in [(old, false), (new, true)] {
            for feature in node.iter().flat_map(|node| &node.features) {
                self.supporting.entry(feature.clone()).or_default().set(id, supports);
            }
        }
    }
}
