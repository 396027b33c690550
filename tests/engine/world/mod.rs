//! A model cluster in virtual time: watches, faults, kubelets and Spark drivers around the model API server.
//!
//! It takes the sandbox's builders and `sandbox.muster.dev/` annotations. Every write of the
//! engine's is checked against the limits of nodes and queues, and against gangs starting in part.
//! With `MUSTER_TRACE=1`, a failing test prints all that happened.

mod claims;
mod controllers;
mod invariants;
mod kubelets;
mod questions;
mod setups;
mod store;
mod writes;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use controllers::QuotaNamespace;
use muster::config::Config;
use muster::engine::framework::Plugin;
use muster::engine::plugins::built_in;
use muster::engine::views::Target;
use muster::engine::{Action, Engine, Event, Notice, Object};
use muster::history::History;
use muster::model::{Labels, Namespace, Resources, Shape, Text, Time, Uid, Wanted};
pub use muster::model::{Phase, WaitReason, keys};
pub use muster::sandbox::build::*;
use muster::simulate::server::ApiServer;
use serde_json::Value;
pub use setups::*;
pub use store::Stored;
use store::Usage;

const START: Time = Time(1_800_000_000_000);

/// How badly the API server behaves. The default is prompt and reliable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Each write and each watch event is late by up to this many milliseconds.
    pub delay: u64,
    /// The share of writes that are refused.
    pub refusals: f64,
    /// The share of writes that are made twice, as after a lost reply.
    pub repeats: f64,
}

enum Due {
    Deliver(Event),
    Write(Action),
    Start(Uid),
    MakeDo(Uid),
    Exit(Uid),
    Remove(Uid),
}

pub struct World {
    pub engine: Engine,
    pub now: Time,
    pub faults: Faults,
    pub random: fastrand::Rng,
    /// A pod that is preempted or lost with its node is made again, as by its controller.
    pub recreates_pods: bool,
    /// Counts the engine's books afresh after every step. Too slow for large clusters.
    pub audits: bool,
    /// Off where members and nodes are removed at random, which can break a gang at any moment.
    pub checks_gangs: bool,
    /// Like Spark, a driver goes on with the executors that it has, though only after 10 minutes.
    pub drivers_make_do: bool,
    pub answers_inference: bool,
    /// As under a ResourceQuota, no more claims are made from templates.
    pub most_claims: usize,
    /// How many pods any Job wants at once. With `None`, no Job can be read.
    pub jobs_want: Option<u32>,
    /// What each workload wants, by its name. `None` for one that cannot be read.
    pub workloads: HashMap<Text, Option<Wanted>>,
    /// Asks `explain` about every pod after every step.
    pub explains: bool,
    /// Those of the engine, from the next restart on.
    pub plugins: fn() -> Vec<Box<dyn Plugin>>,
    /// Once this is set, it gets all that the engine asks for.
    pub actions: Option<Vec<(Time, Action)>>,
    /// Actions for which this gives a status are refused with it.
    pub refuses: fn(&Action) -> Option<u16>,
    /// What a dry run adds to an absent member.
    pub admission: fn(&mut Shape),
    pub notices: Vec<Notice>,
    /// Once this is set, it gets the applications that end.
    pub history: Option<History>,
    pub preempted: Vec<Text>,
    pub placeholders_made: usize,
    pub conditions_written: usize,
    pub inferences_asked: usize,
    /// What the model has no part for, such as storage writes.
    pub unhandled: Vec<Action>,
    server: ApiServer<Stored>,
    /// The annotations that script a node's kubelet.
    node_scripts: HashMap<Text, Labels>,
    by_name: HashMap<Text, Uid>,
    others: BTreeMap<String, Object>,
    /// By kind and name.
    device_objects: BTreeMap<String, Value>,
    config: Arc<Config>,
    /// What each pod has added to the two totals below.
    usage: HashMap<Uid, Usage>,
    node_usage: HashMap<Text, Resources>,
    queue_usage: HashMap<Text, Resources>,
    agenda: BTreeMap<(Time, u64), Due>,
    /// Nothing overtakes an earlier item of the same stream.
    streams: HashMap<&'static str, Time>,
    serial: u64,
    steps_at: (Time, u32),
}

/// Tests read the server's `pods` and `nodes`, and change them only through the world.
impl std::ops::Deref for World {
    type Target = ApiServer<Stored>;
    fn deref(&self) -> &Self::Target {
        &self.server
    }
}

impl World {
    /// With this `queues.yaml`, or none for `""`.
    pub fn new(queues: &str) -> Self {
        Self::with_settings(queues, "")
    }

    pub fn with_settings(queues: &str, settings: &str) -> Self {
        let mut world = Self {
            engine: Engine::new(0),
            now: START,
            faults: Faults::default(),
            random: fastrand::Rng::with_seed(0),
            recreates_pods: false,
            audits: true,
            checks_gangs: true,
            drivers_make_do: false,
            answers_inference: true,
            most_claims: usize::MAX,
            jobs_want: None,
            workloads: HashMap::new(),
            explains: false,
            plugins: built_in,
            actions: None,
            refuses: |_| None,
            admission: |_| {},
            notices: Vec::new(),
            history: None,
            preempted: Vec::new(),
            placeholders_made: 0,
            conditions_written: 0,
            inferences_asked: 0,
            unhandled: Vec::new(),
            server: ApiServer::default(),
            node_scripts: HashMap::new(),
            by_name: HashMap::new(),
            others: BTreeMap::new(),
            device_objects: BTreeMap::new(),
            config: Arc::new(parse(queues, settings)),
            usage: HashMap::new(),
            node_usage: HashMap::new(),
            queue_usage: HashMap::new(),
            agenda: BTreeMap::new(),
            streams: HashMap::new(),
            serial: 0,
            steps_at: (START, 0),
        };
        world.restart();
        world
    }

    /// Takes effect at once, so that writes are checked against what the engine knew.
    pub fn configure(&mut self, queues: &str) {
        self.run_for("0s");
        let settings = self.config.settings.clone();
        self.config = Arc::new(Config { settings, ..parse(queues, "") });
        self.engine.handle(self.now, Event::Configured(self.config.clone()));
    }

    /// Adds or replaces a node.
    pub fn add_node(&mut self, node: impl Into<Value>) {
        let mut wire: muster::model::wire::Node = serde_json::from_value(node.into()).unwrap();
        let name = wire.metadata.name.clone();
        let known = self.nodes.get(&name).map(|known| (known.uid.clone(), known.created));
        let (uid, created) = known.unwrap_or_else(|| (self.server.new_uid(), self.now));
        (wire.metadata.uid, wire.metadata.creation_timestamp) = (uid, Some(created));
        self.node_scripts.insert(name.clone(), wire.metadata.annotations.clone());
        self.server.load(Object::Node(wire.into()));
        self.publish();
    }

    /// Adds `count` nodes like `template`, named after it with `-0`, `-1` and so on.
    pub fn add_nodes(&mut self, template: NodeBuilder, count: usize) {
        (0..count).for_each(|index| {
            self.add_node(template.renamed(&format!("{}-{index}", template.name())))
        });
    }

    pub fn set_namespace(&mut self, name: &str, annotations: &[(&str, &str)]) {
        let annotations =
            annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        self.set(
            name,
            Object::Namespace(Namespace { name: name.into(), annotations, ..Namespace::default() }),
        );
    }

    /// Adds or replaces an object that is neither a pod nor a node, under any key that is its own.
    pub fn set(&mut self, key: &str, object: Object) {
        self.others.insert(key.into(), object.clone());
        self.deliver("others", Event::Changed(object));
    }

    pub fn submit(&mut self, application: SparkBuilder) {
        self.create(application.driver_pod());
    }

    pub fn create_all(&mut self, pods: impl IntoIterator<Item = impl Into<Value>>) {
        pods.into_iter().for_each(|pod| self.create(pod));
    }

    /// Lets a second pass.
    pub fn settle(&mut self) {
        self.run_for("1s");
    }

    /// For example `500ms` or `5m`.
    pub fn run_for(&mut self, span: &str) {
        self.run(humantime::parse_duration(span).unwrap());
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.now + span;
        while self.step(end) {}
        self.now = end;
    }

    /// Stops at the very step after which `holds` is true. False if it never is within the span.
    pub fn run_until(&mut self, span: &str, holds: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + humantime::parse_duration(span).unwrap();
        while !holds(self) {
            if !self.step(end) {
                self.now = end;
                return false;
            }
        }
        true
    }

    /// The scheduler is killed and another takes over. Each write under way lands or is lost.
    pub fn restart(&mut self) {
        self.restart_with(None);
    }

    pub fn restart_with(&mut self, remembered: Option<Event>) {
        self.trace(|| "restart".into());
        for (key, due) in std::mem::take(&mut self.agenda) {
            match due {
                Due::Write(action) if self.random.bool() => self.apply(action),
                Due::Write(_) | Due::Deliver(_) => {}
                other => drop(self.agenda.insert(key, other)),
            }
        }
        self.agenda.retain(|_, due| !matches!(due, Due::Deliver(_)));
        let pods = self.pods.values().map(|stored| Object::Pod(stored.pod.clone()));
        let objects = pods
            .chain(self.nodes.values().cloned().map(Object::Node))
            .chain(self.others.values().cloned());
        let mut events: Vec<_> =
            objects.map(Event::Changed).chain([Event::Configured(self.config.clone())]).collect();
        self.random.shuffle(&mut events);
        self.engine = Engine::with_plugins(self.random.u64(..), (self.plugins)());
        events
            .into_iter()
            .chain(remembered)
            .chain([Event::Lead])
            .for_each(|event| self.engine.handle(self.now, event));
    }

    /// Does all that is due at the next moment before `end`. False if there is none.
    fn step(&mut self, end: Time) -> bool {
        self.control_claims();
        self.send_actions();
        let next = self
            .agenda
            .keys()
            .next()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(self.engine.next_deadline())
            .min();
        let Some(next) = next.filter(|next| *next <= end) else { return false };
        self.now = self.now.max(next);
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= self.now)
        {
            match entry.remove() {
                Due::Deliver(event) => self.engine.handle(self.now, event),
                Due::Write(action) => self.write(action),
                Due::Start(pod) => self.start(&pod),
                Due::MakeDo(driver) => self.make_do(&driver),
                Due::Exit(pod) => self.exit(&pod),
                Due::Remove(pod) => self.remove(&pod),
            }
        }
        self.engine.run(self.now);
        if self.audits {
            self.engine.audit().unwrap();
        }
        if self.explains {
            self.explain_all();
        }
        self.count_step();
        self.send_actions();
        true
    }

    /// The engine may not have heard of a pod yet.
    fn explain_all(&mut self) {
        for Stored { pod, .. } in self.server.pods.values() {
            drop(self.engine.explain(self.now, pod.namespace(), &Target::Pod(pod.name.clone())));
        }
    }

    /// An engine that is never done with one moment would otherwise hang the test.
    fn count_step(&mut self) {
        let (moment, steps) = &mut self.steps_at;
        *steps = if std::mem::replace(moment, self.now) == self.now { *steps + 1 } else { 0 };
        assert!(*steps < 2000, "the engine is busy for ever at one moment");
    }

    fn trace(&self, line: impl FnOnce() -> String) {
        static TRACES: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("MUSTER_TRACE").is_some());
        if *TRACES {
            println!("{:>8} {}", self.now.0 - START.0, line());
        }
    }

    fn schedule(&mut self, at: Time, due: Due) {
        self.serial += 1;
        self.agenda.insert((at, self.serial), due);
    }

    /// A moment soon, and not before anything already in `stream`.
    fn soon(&mut self, stream: Option<&'static str>) -> Time {
        let at = self.now + Duration::from_millis(1 + self.random.u64(..=self.faults.delay));
        let Some(stream) = stream else { return at };
        let last = self.streams.entry(stream).or_default();
        *last = at.max(*last);
        *last
    }

    fn deliver(&mut self, stream: &'static str, event: Event) {
        let at = self.soon(Some(stream));
        self.schedule(at, Due::Deliver(event));
    }
}

fn parse(queues: &str, settings: &str) -> Config {
    let given = |text| Some(text).filter(|text: &&str| !text.is_empty());
    Config::parse(given(queues), given(settings)).unwrap_or_else(|error| panic!("{error}"))
}
