//! An engine whose writes all succeed at once, with a stopwatch on the engine alone.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster::config::Config;
use muster::engine::{Action, Engine, Event, Kind, Object, Placeholder};
use muster::model::{Membership, Namespace, Occupant, Pod, Time, Uid, wire};
use muster::sandbox::build::{PodBuilder, node};
use serde_json::Value;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// As many events as a busy watch hands over at once.
const BATCH: usize = 1000;
/// Deadlines further off than this are for work that the benchmarks do not time.
const HORIZON: i64 = 25;

pub struct Rig {
    pub engine: Engine,
    now: Time,
    inbox: VecDeque<Event>,
    pending: HashMap<Uid, Pod>,
    pub bound: VecDeque<Uid>,
    pub preempted: usize,
    pub spent: Duration,
    created: u64,
}

impl Rig {
    /// Nodes of 16 CPUs in 10 zones. Pods are an hour old, so no delay is waited out.
    pub fn new(nodes: usize, queues: Option<String>) -> Self {
        let mut engine = Engine::new(0);
        let now = Time(3_600_000);
        let namespace = Namespace { name: "default".into(), ..Namespace::default() };
        engine.handle(
            now,
            Event::Configured(Arc::new(Config::parse(queues.as_deref(), None).unwrap())),
        );
        engine.handle(now, Event::Changed(Object::Namespace(namespace)));
        for index in 0..nodes {
            let machine =
                node(&format!("node-{index}")).cpu("16").zone(&format!("zone-{}", index % 10));
            let machine: wire::Node = serde_json::from_value(machine.into()).unwrap();
            engine.handle(now, Event::Changed(Object::Node(machine.into())));
        }
        engine.handle(now, Event::Lead);
        let (inbox, pending, bound) = Default::default();
        Self { engine, now, inbox, pending, bound, preempted: 0, spent: Duration::ZERO, created: 0 }
    }

    pub fn create(&mut self, pods: impl Iterator<Item = PodBuilder>) -> usize {
        let before = self.created;
        for pod in pods {
            let mut manifest = Value::from(pod);
            self.created += 1;
            manifest["metadata"]["uid"] =
                format!("{:08x}-0000-4000-8000-000000000000", self.created).into();
            manifest["metadata"]["resourceVersion"] = self.created.to_string().into();
            // Decoded twice, as a watch would: the two share no memory.
            let decode = || {
                Pod::new(serde::Deserialize::deserialize(&manifest).unwrap(), &["muster".into()])
            };
            let later = decode();
            self.pending.insert(later.uid().clone(), later);
            self.inbox.push_back(Event::Changed(Object::Pod(decode())));
        }
        (self.created - before) as usize
    }

    pub fn end_oldest(&mut self) {
        self.now.0 += 1;
        self.inbox.extend(self.bound.pop_front().map(|uid| Event::Gone(Kind::Pod, uid)));
    }

    pub fn settle(&mut self) {
        loop {
            let soon =
                self.engine.next_deadline().filter(|deadline| deadline.0 <= self.now.0 + HORIZON);
            match soon {
                None if self.inbox.is_empty() => return,
                Some(deadline) if self.inbox.is_empty() => self.now = self.now.max(deadline),
                _ => {}
            }
            let start = Instant::now();
            for event in self.inbox.drain(..BATCH.min(self.inbox.len())) {
                self.engine.handle(self.now, event);
            }
            self.engine.run(self.now);
            let actions = self.engine.take_actions();
            self.spent += start.elapsed();
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn carry_out(&mut self, action: Action) {
        let event = match action {
            Action::Bind(binding) => {
                let mut pod = self.pending.remove(&binding.pod.uid).unwrap();
                pod.node = Some(binding.node);
                pod.membership_mut().unwrap().record = Some(binding.record);
                self.bound.push_back(binding.pod.uid);
                Event::Changed(Object::Pod(pod))
            }
            Action::CreatePlaceholder(placeholder) => {
                Event::Changed(Object::Pod(stored(*placeholder)))
            }
            Action::DeletePlaceholder(pod) => Event::Gone(Kind::Pod, pod.uid),
            Action::Preempt { pod, .. } => {
                self.preempted += 1;
                Event::Gone(Kind::Pod, pod.uid)
            }
            _ => return,
        };
        self.inbox.push_back(event);
    }
}

fn stored(placeholder: Placeholder) -> Pod {
    let membership =
        Membership { app_id: placeholder.app.id, placeholder: true, ..Membership::default() };
    Pod {
        occupant: Arc::new(Occupant {
            uid: placeholder.name.clone(),
            ..Occupant::clone(&placeholder.member)
        }),
        name: placeholder.name,
        node: placeholder.node,
        membership: Some(membership.into()),
        ..Pod::default()
    }
}
