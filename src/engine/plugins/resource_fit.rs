//! A node must have everything that a pod requests.

use foldhash::HashMap;

use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin};
use crate::engine::nodes::{NodeId, NodeSet, Nodes};
use crate::model::Text;

#[derive(Default)]
pub struct ResourceFit {
    /// The nodes that have each extended resource at all. The room index covers CPU and memory.
    offering: HashMap<Text, NodeSet>,
}

impl Plugin for ResourceFit {
    fn basis(&self) -> Basis {
        Basis::Room
    }

    fn refusal(&self, _: &Candidate, _: &Nodes) -> Text {
        Text::new_static("had too little free room")
    }

    fn filter(&mut self, pod: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        for (name, _) in pod.occupant.shape.requests.extended() {
            match self.offering.get(name) {
                Some(offering) => allowed.keep_only(offering),
                None => allowed.clear(),
            }
        }
        Ok(())
    }

    fn admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        pod.occupant.shape.requests.fits_in(&nodes[node].free)
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        let Change::Node { id, old, new } = change else { return };
        for (name, _) in old.iter().flat_map(|node| node.allocatable.extended()) {
            self.offering.entry(name.clone()).or_default().remove(id);
        }
        for (name, _) in new.iter().flat_map(|node| node.allocatable.extended()) {
            self.offering.entry(name.clone()).or_default().insert(id);
        }
    }
}
