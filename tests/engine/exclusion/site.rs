//! An engine whose writes all succeed at once, and whose pods do only what a test says.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use muster::config::Config;
use muster::engine::health::{Counters, EXCLUSIONS, Exclusion, Health, Stored};
use muster::engine::{Action, Engine, Event, Notice, Object};
use muster::model::{Namespace, Node, Pod, Status, Text, Time, keys, wire};
pub use muster::sandbox::build::{PodBuilder, node, pod};
pub use muster::simulate::server::patched as merged;
use muster::simulate::server::{ApiServer, Outcome};
use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The first node, which tests make the bad one.
pub const BAD: &str = "n0";
pub const GOOD: &str = "n1";

pub struct Site {
    engine: Engine,
    config: Arc<Config>,
    pub now: Time,
    namespaces: BTreeSet<Text>,
    server: ApiServer,
    /// The pods that were bound, and the events that were recorded, until a test takes them.
    pub bound: Vec<Text>,
    pub notices: Vec<Notice>,
    pub node_patches: usize,
    /// How many nodes have the label.
    pub labelled: usize,
    pub drops_node_patches: bool,
    serial: u64,
}

pub fn model(pod: PodBuilder) -> Pod {
    Pod::new(serde_json::from_value(pod.into()).unwrap(), &["muster".into()])
}

pub fn status(json: Value) -> Status {
    Status::from(&serde_json::from_value::<wire::PodStatus>(json).unwrap())
}

pub fn with_state(phase: &str, state: Value) -> Value {
    json!({"phase": phase, "containerStatuses": [{"name": "main", "state": state}]})
}

pub fn running() -> Value {
    with_state("Running", json!({"running": {}}))
}

pub fn exited(code: i32) -> Value {
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    with_state(phase, json!({"terminated": {"exitCode": code, "reason": "Error"}}))
}

/// A pod of the application `namespace/id`.
pub fn member(app: &str) -> PodBuilder {
    let (namespace, id) = app.split_once('/').unwrap();
    pod(id).namespace(namespace).app(id)
}

/// The first pod of a gang whose other two members, of the group `workers`, come later.
pub fn leader_of_two_workers(app: &str) -> PodBuilder {
    let group =
        |name, count| json!({"name": name, "minMember": count, "minResource": {"cpu": "1"}});
    let groups = json!([group("lead", 1), group("workers", 2)]).to_string();
    member(app).annotation(keys::TASK_GROUPS, &groups).annotation(keys::TASK_GROUP_NAME, "lead")
}

/// Tests read the server's `pods` and `nodes`, and change them only through the site.
impl std::ops::Deref for Site {
    type Target = ApiServer;
    fn deref(&self) -> &ApiServer {
        &self.server
    }
}

impl Site {
    /// Nodes `n0`, `n1` and so on, of 16 CPUs.
    pub fn new(nodes: usize) -> Self {
        let mut site = Self {
            engine: Engine::new(1),
            config: Arc::default(),
            now: Time(1_800_000_000_000),
            namespaces: BTreeSet::new(),
            server: ApiServer::default(),
            bound: Vec::new(),
            notices: Vec::new(),
            node_patches: 0,
            labelled: 0,
            drops_node_patches: false,
            serial: 0,
        };
        site.restart();
        (0..nodes).for_each(|index| site.add_node(&format!("n{index}")));
        site
    }

    /// A new process takes over, with nothing but the cluster's objects.
    pub fn restart(&mut self) {
        self.stand_by();
        self.lead();
    }

    pub fn lead(&mut self) {
        self.send(Event::Lead);
    }

    /// A new process watches, and does not lead yet.
    pub fn stand_by(&mut self) {
        self.engine = Engine::new(self.serial);
        let pods = self.server.pods.values().cloned().map(Object::Pod);
        let objects = pods.chain(self.server.nodes.values().cloned().map(Object::Node));
        let objects = objects.chain(self.namespaces.iter().map(namespace));
        let rest = [Event::Configured(self.config.clone())];
        for event in objects.map(Event::Changed).chain(rest) {
            self.engine.handle(self.now, event);
        }
        self.settle();
    }

    pub fn configure(&mut self, exclusion: &str) {
        let settings = format!("exclusion: {{{exclusion}}}");
        self.config = Arc::new(Config::parse(None, Some(&settings)).unwrap());
        self.send(Event::Configured(self.config.clone()));
    }

    pub fn add_node(&mut self, name: &str) {
        self.serial += 1;
        let wire: wire::Node = serde_json::from_value(node(name).cpu("16").into()).unwrap();
        self.put_node(Node { uid: format!("node-{}", self.serial).into(), ..wire.into() });
        self.settle();
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let mut node = self.nodes[name].clone();
        edit(&mut node);
        self.put_node(node);
        self.settle();
    }

    pub fn annotate(&mut self, node: &str, key: &str, value: &str) {
        let change = [(key.into(), Some(value.into()))];
        self.edit_node(node, |node| node.annotations = merged(&node.annotations, &change));
    }

    pub fn remove_node(&mut self, name: &str) {
        self.change_node(name, |server| server.remove_node(name));
        self.settle();
    }

    /// Returns the pod's uid, by which it is known from then on.
    pub fn add(&mut self, pod: PodBuilder) -> Text {
        self.add_model(model(pod))
    }

    pub fn add_model(&mut self, mut pod: Pod) -> Text {
        if self.namespaces.insert(pod.namespace().clone()) {
            self.send(Event::Changed(namespace(pod.namespace())));
        }
        pod.name = format!("{}-{}", pod.name, self.serial).into();
        let uid = self.create(pod);
        self.settle();
        uid
    }

    pub fn edit(&mut self, pod: &Text, edit: impl FnOnce(&mut Pod)) {
        self.server.update(pod, edit);
        self.settle();
    }

    pub fn report(&mut self, pod: &Text, json: Value) {
        self.edit(pod, |pod| pod.status = status(json));
    }

    pub fn begin_deleting(&mut self, pod: &Text) {
        self.edit(pod, |pod| Arc::make_mut(&mut pod.occupant).terminating = true);
    }

    pub fn remove(&mut self, pod: &Text) {
        self.server.remove(pod);
        self.settle();
    }

    pub fn start_on(&mut self, node: &str, pod: PodBuilder) -> Text {
        let pod = self.add(pod.on_node(node));
        self.report(&pod, running());
        pod
    }

    /// A pod of `app` runs on `node` and exits with `code`.
    pub fn run(&mut self, app: &str, node: &str, code: i32) {
        let pod = self.start_on(node, member(app));
        self.report(&pod, exited(code));
    }

    /// `count` new applications of the namespace each fail on `node` and then succeed on [`GOOD`].
    pub fn testify(&mut self, namespace: &str, node: &str, count: usize) {
        for _ in 0..count {
            let app = format!("{namespace}/witness-{}", self.serial);
            self.run(&app, node, 1);
            self.run(&app, GOOD, 0);
        }
    }

    pub fn node_of(&self, pod: &Text) -> Option<&str> {
        self.pods[pod].node.as_deref()
    }

    /// Whether a pod of `app` that would much like [`BAD`] gets it.
    pub fn offers_bad(&mut self, app: &str) -> bool {
        let term =
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [BAD]}]});
        let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution":
            [{"weight": 100, "preference": term}]});
        self.gets_bad(member(app).spec(json!({"affinity": {"nodeAffinity": preferred}})))
    }

    /// Whether a pod of `app` that can go only to [`BAD`] gets it at once.
    pub fn allows_bad(&mut self, app: &str) -> bool {
        self.gets_bad(member(app).node_selector(HOSTNAME, BAD))
    }

    fn gets_bad(&mut self, pod: PodBuilder) -> bool {
        let pod = self.add(pod);
        let got = self.node_of(&pod) == Some(BAD);
        self.remove(&pod);
        got
    }

    pub fn is_labelled(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.labels.has(keys::EXCLUDED, "true"))
    }

    pub fn stored(&self, node: &str) -> Vec<Exclusion> {
        let json = self.nodes[node].annotations.get(EXCLUSIONS);
        json.map_or(Vec::new(), |json| serde_json::from_str::<Stored>(json).unwrap().exclusions)
    }

    /// The scopes that are stored on the node and have not run out.
    pub fn scopes(&self, node: &str) -> Vec<String> {
        let in_force = self.stored(node).into_iter().filter(|it| self.now < it.until);
        in_force.map(|exclusion| exclusion.scope.to_string()).collect()
    }

    pub fn counters(&self) -> Counters {
        self.engine.plugin::<Health>().unwrap().counters()
    }

    pub fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while self.step_towards(end) {}
    }

    /// Moves on to the engine's next deadline, or to `end`. Returns false at `end`.
    pub fn step_towards(&mut self, end: Time) -> bool {
        let due = self.engine.next_deadline().filter(|due| *due <= end);
        self.now = due.unwrap_or(end).max(self.now);
        if due.is_some() {
            self.settle();
        }
        due.is_some()
    }

    pub fn send(&mut self, event: Event) {
        self.engine.handle(self.now, event);
        self.settle();
    }

    fn settle(&mut self) {
        loop {
            for event in self.server.take_events() {
                self.engine.handle(self.now, event);
            }
            self.engine.run(self.now);
            let actions = self.engine.take_actions();
            if actions.is_empty() {
                return;
            }
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn carry_out(&mut self, action: Action) {
        let now = self.now;
        if let Action::PatchNode(patch) = &action {
            self.node_patches += 1;
            if !self.drops_node_patches {
                self.change_node(&patch.node.clone(), |server| drop(server.carry_out(now, action)));
            }
            return;
        }
        let is_replacement = matches!(action, Action::Replace { .. });
        match self.server.carry_out(now, action) {
            Outcome::Bound(pod) => self.bound.push(pod),
            Outcome::Unhandled(Action::Notify(notice)) => self.notices.push(notice),
            Outcome::Unhandled(Action::ReadWorkload(app, _)) => {
                self.engine.handle(now, Event::WorkloadRead(app, Some(Default::default())));
            }
            Outcome::Unhandled(Action::Archive(_)) => {}
            Outcome::Unhandled(other) => panic!("unexpected {other:?}"),
            Outcome::Preempted { .. } if is_replacement => {}
            Outcome::Preempted { message, .. } | Outcome::Failed { message, .. } => {
                panic!("unexpected: {message}")
            }
            _ => {}
        }
    }

    fn create(&mut self, mut pod: Pod) -> Text {
        self.serial += 1;
        let uid = self.server.new_uid();
        Arc::make_mut(&mut pod.occupant).uid = uid.clone();
        self.server.create(self.now, pod);
        uid
    }

    fn put_node(&mut self, node: Node) {
        self.change_node(&node.name.clone(), |server| server.load(Object::Node(node)));
    }

    fn change_node(&mut self, name: &str, change: impl FnOnce(&mut ApiServer)) {
        self.labelled -= usize::from(self.is_labelled(name));
        change(&mut self.server);
        self.labelled += usize::from(self.is_labelled(name));
    }
}

fn namespace(name: &Text) -> Object {
    Object::Namespace(Namespace { name: name.clone(), ..Namespace::default() })
}
