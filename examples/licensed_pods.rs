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
    let app = AppKey::default();
    let pod = Candidate::new(occupant, &app, Time(0));

    let seats = [(); LICENCES_PER_NODE].map(|()| framework.seat(node, occupant, Sitter::Tentative));
    assert_eq!(framework.diagnose(&pod).to_string(), "of 1 node, 1 had no licence left");
    framework.vacate(seats[0]);
    assert_eq!(framework.find(&pod), Some(node));
}

/// The whole engine with the plugin, against the model API server.
#[cfg(test)]
mod with_the_engine {
    use std::time::Duration;

    use muster::config::Config;
    use muster::engine::{Event, Object};
    use muster::model::{Namespace, Node, Pod, Time, wire};
    use muster::simulate::server::{ApiServer, Outcome};
    use serde_json::{from_value, json};

    use super::*;

    const QUEUES: &str = "
partitions:
  - name: default
    queues:
      - name: root
        submitacl: '*'
        queues: [{name: batch}, {name: owner, resources: {guaranteed: {vcore: 1}}}]";

    struct Cluster {
        engine: Engine,
        server: ApiServer,
        now: Time,
        preempted: Vec<Text>,
    }

    impl Cluster {
        /// One node of 4 CPUs. Two licensed pods run there, and a younger one that needs no licence.
        fn out_of_licences() -> Self {
            let mut plugins = built_in();
            plugins.insert(0, Box::<Licences>::default());
            let (mut engine, mut server) = (Engine::with_plugins(0, plugins), ApiServer::default());
            let now = Time(0);
            engine
                .handle(now, Event::Configured(Config::parse(Some(QUEUES), None).unwrap().into()));
            engine.handle(now, Event::Lead);
            let node = json!({"metadata": {"name": "only"}, "status": {"allocatable": {"cpu": "4", "pods": "110"}}});
            server.load(Object::Node(Node::from(from_value::<wire::Node>(node).unwrap())));
            server.load(Object::Namespace(Namespace::named(&"default".into())));
            let mut cluster = Self { engine, server, now, preempted: Vec::new() };
            for (name, is_licensed) in [("older", true), ("younger", true), ("plain", false)] {
                cluster.submit(name, "root.batch", is_licensed, 1);
            }
            assert_eq!(cluster.running(), ["older", "plain", "younger"]);
            cluster
        }

        fn submit(&mut self, name: &str, queue: &str, is_licensed: bool, cpus: u32) {
            let labels = json!({"queue": queue, "example.com/licensed": is_licensed.to_string()});
            let container = json!({"resources": {"requests": {"cpu": cpus.to_string()}}});
            let pod = json!({
                "metadata": {"name": name, "uid": name, "namespace": "default", "labels": labels},
                "spec": {"schedulerName": "muster", "containers": [container]},
            });
            self.server.create(self.now, Pod::new(from_value(pod).unwrap(), &["muster".into()]));
            self.run_for(1);
        }

        fn remove(&mut self, name: &str) {
            self.server.remove(&name.into());
            self.run_for(1);
        }

        fn run_for(&mut self, seconds: u32) {
            for _ in 0..10 * seconds {
                self.server
                    .take_events()
                    .into_iter()
                    .for_each(|it| self.engine.handle(self.now, it));
                self.engine.run(self.now);
                self.engine.audit().unwrap();
                for action in self.engine.take_actions() {
                    if let Outcome::Preempted { pod, .. } = self.server.carry_out(self.now, action)
                    {
                        self.server.remove(&pod.uid);
                        self.preempted.push(pod.name);
                    }
                }
                self.now = self.now + Duration::from_millis(100);
            }
        }

        fn running(&self) -> Vec<&str> {
            self.server
                .pods
                .values()
                .filter(|it| it.node.is_some())
                .map(|it| it.name.as_str())
                .collect()
        }
    }

    #[test]
    fn a_pod_that_waits_for_a_licence_is_told_so_and_not_that_nodes_are_lacking() {
        let mut cluster = Cluster::out_of_licences();
        cluster.submit("waits", "root.batch", true, 1);
        let it = cluster.engine.explain(cluster.now, "default", &"waits".parse().unwrap()).unwrap();
        let condition = cluster.server.pods["waits"].status.unscheduled.as_ref().unwrap();
        for text in [it.wait.unwrap().to_string(), condition.message.to_string()] {
            assert!(text.contains("1 had no licence left"), "{text}");
            assert!(text.ends_with("room is reserved for it as running work ends"), "{text}");
        }
        assert!(it.remedies[0].starts_with("Wait for running work to end"), "{:?}", it.remedies);
    }

    #[test]
    fn the_node_drains_for_it_and_later_pods_take_neither_its_room_nor_its_licence() {
        let mut cluster = Cluster::out_of_licences();
        cluster.submit("waits", "root.batch", true, 3);
        cluster.submit("later", "root.batch", true, 1);
        cluster.submit("later-plain", "root.batch", false, 1);
        cluster.remove("older");
        assert_eq!(cluster.running(), ["plain", "younger"]);
        cluster.remove("plain");
        assert_eq!(cluster.running(), ["waits", "younger"]);
    }

    #[test]
    fn it_preempts_a_pod_that_has_a_licence_and_not_the_youngest() {
        let mut cluster = Cluster::out_of_licences();
        cluster.submit("owed", "root.owner", true, 1);
        cluster.run_for(35);
        assert_eq!(cluster.preempted, ["younger"]);
        assert_eq!(cluster.running(), ["older", "owed", "plain"]);
    }
}
