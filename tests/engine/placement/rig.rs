//! The built-in plugins on their own, fed with objects as JSON.

use std::collections::{BTreeSet, HashMap};

use muster::config::Config;
use muster::engine::framework::{Candidate, Change, Effects, Framework};
use muster::engine::nodes::{SeatId, Sitter};
use muster::engine::plugins::built_in;
use muster::engine::{Kind, Object};
use muster::model::devices::DeviceKind;
use muster::model::storage::StorageKind;
use muster::model::{AppKey, Pod, Text, Time, wire};
use serde::Deserialize;
use serde_json::Value;

pub struct Rig {
    pub framework: Framework,
    seats: HashMap<Text, SeatId>,
}

pub fn parse_pod(pod: &Value) -> Pod {
    Pod::new(wire::Pod::deserialize(pod).unwrap(), &["muster".into()])
}

pub fn decode(object: &Value) -> (Kind, Object) {
    match object["kind"].as_str().unwrap() {
        "Pod" => (Kind::Pod, Object::Pod(parse_pod(object))),
        "Node" => (Kind::Node, Object::Node(wire::Node::deserialize(object).unwrap().into())),
        "Namespace" => {
            (Kind::Namespace, Object::Namespace(wire::Named::deserialize(object).unwrap().into()))
        }
        name if let Some(kind) = DeviceKind::ALL.into_iter().find(|kind| kind.name() == name) => {
            (Kind::Devices(kind), Object::Devices(kind.decode(object).unwrap()))
        }
        name => {
            let kind = StorageKind::ALL.into_iter().find(|kind| kind.name() == name).unwrap();
            (Kind::Storage(kind), Object::Storage(kind.decode(object).unwrap()))
        }
    }
}

pub fn candidate(pod: &Pod) -> Candidate<'_> {
    static APP: std::sync::LazyLock<AppKey> = std::sync::LazyLock::new(AppKey::default);
    Candidate::new(&pod.occupant, &APP, Time(0))
}

impl Rig {
    pub fn with<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut framework = Framework::new(built_in());
        framework.observe(Change::Configured(&Config::default()), &mut Effects::default());
        let mut rig = Self { framework, seats: HashMap::new() };
        objects.into_iter().for_each(|object| rig.set(object, true));
        rig
    }

    /// Adds, changes or removes an object. Pods count as another scheduler's. A node must come after
    /// its devices.
    pub fn set(&mut self, object: &Value, present: bool) {
        let (framework, effects) = (&mut self.framework, &mut Effects::default());
        let metadata = wire::Metadata::deserialize(&object["metadata"]).unwrap();
        match decode(object) {
            (_, Object::Devices(new)) => framework.observe(Change::Devices(&new), effects),
            (_, Object::Node(mut node)) => {
                framework.complete_node(&mut node);
                let id = framework.node_id(&node.name);
                framework.replace_node(id, present.then_some(node), effects);
                framework.forget_if_unused(id);
            }
            (_, Object::Pod(pod)) => {
                if let Some(seat) = self.seats.remove(pod.uid()) {
                    let node = framework.vacate(seat).node;
                    framework.forget_if_unused(node);
                }
                if let Some(node) = pod.node.as_ref().filter(|_| present) {
                    let node = framework.node_id(node);
                    let seat = framework.seat(node, &pod.occupant, Sitter::Foreign);
                    self.seats.insert(metadata.uid, seat);
                }
            }
            (_, Object::Namespace(namespace)) => {
                let new = present.then_some(&namespace);
                framework.observe(Change::Namespace { name: &metadata.name, new }, effects);
            }
            (_, Object::Storage(new)) if present => {
                framework.observe(Change::Storage(&new), effects)
            }
            (Kind::Storage(kind), _) => {
                let key = format!("{}/{}", metadata.namespace, metadata.name);
                let key = key.trim_start_matches('/').into();
                framework.observe(Change::StorageGone(kind, &key), effects);
            }
            (kind, _) => unreachable!("no rule reads a {kind:?}"),
        }
    }

    /// The names of the nodes that a pod fits on.
    pub fn verdict(&mut self, pod: &Value) -> BTreeSet<String> {
        let mut pod = parse_pod(pod);
        self.framework.complete_pod(&mut pod);
        let mut fitting = self.framework.nodes().all().clone();
        fitting.retain(|node| self.framework.fits(&candidate(&pod), node));
        fitting.iter().map(|node| self.framework.nodes()[node].name.to_string()).collect()
    }
}
