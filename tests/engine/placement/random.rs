//! Seeded random clusters and pods that the API server accepts. They draw on few names and values,
//! so that rules often apply. An object's uid is its name.

#[path = "random/pods.rs"]
mod pods;
#[path = "random/storage.rs"]
mod storage;

use muster::sandbox::build::{HOSTNAME as HOST, ZONE};
use serde_json::{Value, json};

const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
pub const ZONES: [&str; 3] = ["a", "b", "c"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

pub struct Random {
    pub rng: fastrand::Rng,
    pub nodes: usize,
}

fn object(kind: &str, namespace: Option<&str>, name: &str, mut rest: Value) -> Value {
    let is_core = ["Name", "Node", "Pod", "Persistent"].iter().any(|start| kind.starts_with(start));
    rest["apiVersion"] = json!(if is_core { "v1" } else { "storage.k8s.io/v1" });
    rest["kind"] = json!(kind);
    rest["metadata"]["name"] = json!(name);
    rest["metadata"]["uid"] = json!(name);
    if let Some(namespace) = namespace {
        rest["metadata"]["namespace"] = json!(namespace);
    }
    without_nulls(rest)
}

pub fn without_nulls(object: Value) -> Value {
    let mut clean = json!({});
    json_patch::merge(&mut clean, &object);
    clean
}

impl Random {
    pub fn new(seed: u64, most_nodes: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self { nodes: rng.usize(3..=most_nodes), rng }
    }

    /// Namespaces, nodes, storage and running pods. Every call gives new objects of the same names.
    pub fn cluster(&mut self, pods_per_node: usize) -> Vec<Value> {
        let mut objects: Vec<_> = NAMESPACES.iter().map(|name| self.namespace(name)).collect();
        objects.extend((0..self.nodes).map(|index| self.node(&format!("n{index}"))));
        objects.extend(self.storage());
        objects.extend(
            (0..self.nodes * pods_per_node).map(|index| self.running(&format!("r{index}"))),
        );
        objects
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    /// From one to `most` different options.
    pub fn some<T: Clone>(&mut self, options: &[T], most: usize) -> Vec<T> {
        let mut options = options.to_vec();
        self.rng.shuffle(&mut options);
        options.truncate(self.rng.usize(1..=most));
        options
    }

    fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let count = if self.chance(60) { 1 } else { self.rng.usize(1..=most) };
        (0..count).map(|_| make(self)).collect()
    }

    /// Sets a field, some of the time.
    fn maybe<T: Into<Value>>(
        &mut self,
        percent: u8,
        object: &mut Value,
        field: &str,
        make: impl FnOnce(&mut Self) -> T,
    ) {
        if self.chance(percent) {
            object[field] = make(self).into();
        }
    }

    fn node_name(&mut self) -> String {
        format!("n{}", self.rng.usize(..self.nodes))
    }

    /// Mostly the same one, so that pods meet.
    fn namespace_name(&mut self) -> &'static str {
        if self.chance(65) { NAMESPACES[0] } else { self.pick(&NAMESPACES) }
    }

    fn namespace(&mut self, name: &str) -> Value {
        let labels = json!({"team": self.pick(&["x", "y"])});
        object("Namespace", None, name, json!({"metadata": {"labels": labels}}))
    }

    fn node(&mut self, name: &str) -> Value {
        let mut labels = json!({HOST: name});
        self.maybe(90, &mut labels, ZONE, |it| it.pick(&ZONES));
        self.maybe(15, &mut labels, OLD_ZONE, |it| it.pick(&ZONES));
        self.maybe(80, &mut labels, "rack", |it| it.pick(&["r1", "r2", ""]));
        self.maybe(70, &mut labels, "cores", |it| it.pick(&["2", "8", "16", "many"]));
        let mut allocatable = json!({
            "cpu": self.pick(&["2", "3", "4", "6500m"]),
            "memory": self.pick(&["4Gi", "6Gi", "8G"]),
            "pods": self.pick(&["4", "110", "110", "110", "110"]),
        });
        self.maybe(60, &mut allocatable, "ephemeral-storage", |_| "4Gi");
        self.maybe(50, &mut allocatable, "example.com/gpu", |it| it.pick(&["1", "2"]));
        let mut spec = json!({"unschedulable": self.chance(5)});
        self.maybe(22, &mut spec, "taints", |it| -> Vec<_> {
            let taint = |key| json!({"key": key, "value": it.pick(&["", "x"]), "effect": it.pick(&EFFECTS)});
            ["spot", "gpu"].map(taint).into_iter().take(it.rng.usize(1..=2)).collect()
        });
        let status = json!({"allocatable": allocatable, "capacity": allocatable});
        object(
            "Node",
            None,
            name,
            json!({"metadata": {"labels": labels}, "spec": spec, "status": status}),
        )
    }

    /// A requirement on one of these keys, each given with its values.
    fn requirement(&mut self, keys: &[(&str, &[&str])]) -> Value {
        let (key, values) = self.pick(keys);
        match self.pick(&["In", "In", "In", "NotIn", "Exists", "DoesNotExist"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": key, "operator": operator, "values": self.some(values, 2)})
            }
            operator => json!({"key": key, "operator": operator}),
        }
    }

    fn node_term(&mut self) -> Value {
        let mut term = json!({});
        let rule = |it: &mut Self| match it.rng.u8(..5) {
            0 => json!({"key": "cores", "operator": it.pick(&["Gt", "Lt"]), "values": ["8"]}),
            1 => json!({"key": HOST, "operator": "In", "values": [it.node_name(), it.node_name()]}),
            _ => it.requirement(&[(ZONE, &ZONES), ("rack", &["r1", "r2", ""])]),
        };
        self.maybe(88, &mut term, "matchExpressions", |it| it.several(2, rule));
        self.maybe(15, &mut term, "matchFields", |it| {
            let operator = it.pick(&["In", "NotIn"]);
            json!([{"key": "metadata.name", "operator": operator, "values": [it.node_name()]}])
        });
        term
    }
}
