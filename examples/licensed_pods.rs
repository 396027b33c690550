//! Muster's scheduler with one more rule: a node runs at most two pods that need a licence.
//!
//! ```sh
//! cargo run --example licensed_pods -- --kubeconfig FILE
//! ```

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::Arc;

use muster::cli::scheduler_main;
use muster::engine::Engine;
use muster::engine::framework::{Basis, Candidate, Plugin};
use muster::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use muster::engine::plugins::built_in;
use muster::model::{Occupant, Text};

const LICENCES_PER_NODE: usize = 2;

#[derive(Default)]
struct Licences {
    in_use: HashMap<NodeId, usize>,
    /// Kept up as pods come and go, so that filtering is one operation on a set.
    exhausted: NodeSet,
}

fn needs_licence(pod: &Occupant) -> bool {
    pod.labels.has("example.com/licensed", "true")
}

impl Licences {
    fn count(&mut self, pod: &Occupant, node: NodeId, change: isize) {
        if needs_licence(pod) {
            let in_use = self.in_use.entry(node).or_default();
            *in_use = in_use.saturating_add_signed(change);
            self.exhausted.set(node, *in_use >= LICENCES_PER_NODE);
        }
    }
}

impl Plugin for Licences {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, _: &Candidate, _: &Nodes) -> Text {
        "had no licence left".into()
    }

    fn filter(&mut self, pod: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        if needs_licence(pod.occupant) {
            allowed.remove_all(&self.exhausted);
        }
        Ok(())
    }

    fn reserve(&mut self, _: SeatId, pod: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.count(pod, node, 1);
    }

    fn unreserve(&mut self, _: SeatId, pod: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        self.count(pod, node, -1);
    }
}

fn main() -> ExitCode {
    scheduler_main(|seed| {
        let mut plugins = built_in();
        plugins.insert(0, Box::<Licences>::default());
        Engine::with_plugins(seed, plugins)
    })
}

#[test]
fn a_third_licensed_pod_is_refused_until_one_leaves() {
    use muster::engine::framework::{Effects, Framework};
    use muster::engine::nodes::Sitter;
    use muster::model::{AppKey, Node, Resource, Time};

    let mut framework = Framework::new(vec![Box::<Licences>::default()]);
    let node = framework.node_id(&"only".into());
    let allocatable = [(Resource::Pods, 110)].into_iter().collect();
    framework.replace_node(
        node,
        Some(Node { allocatable, ..Node::default() }),
        &mut Effects::default(),
    );
    let labels = [("example.com/licensed".into(), "true".into())].into_iter().collect();
    let occupant = &Arc::new(Occupant { labels, ..Occupant::default() });
    let pod = Candidate { occupant, app: &AppKey::default(), waiting_since: Time(0), now: Time(0) };

    let seats = [(); LICENCES_PER_NODE].map(|()| framework.seat(node, occupant, Sitter::Tentative));
    assert_eq!(framework.diagnose(&pod).to_string(), "of 1 node, 1 had no licence left");
    framework.vacate(seats[0]);
    assert_eq!(framework.find(&pod), Some(node));
}
