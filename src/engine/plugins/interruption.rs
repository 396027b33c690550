//! Keeps pods off nodes that are about to go, even pods that tolerate every taint.

use crate::engine::framework::{Basis, Candidate, Change, Effects, Plugin};
use crate::engine::nodes::{NodeSet, Nodes};
use crate::model::Text;

#[derive(Default)]
pub struct Interruption {
    leaving: NodeSet,
}

impl Plugin for Interruption {
    fn basis(&self) -> Basis {
        Basis::Node
    }

    fn refusal(&self, _: &Candidate, _: &Nodes) -> Text {
        Text::new_static("had been marked for interruption or removal")
    }

    fn filter(&mut self, _: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        allowed.remove_all(&self.leaving);
        Ok(())
    }

    fn observe(&mut self, change: Change, _: &Nodes, _: &mut Effects) {
        if let Change::Node { id, new, .. } = change {
            self.leaving.set(id, new.is_some_and(|node| node.leaving));
        }
    }
}
