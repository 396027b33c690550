//! Pods as the API server keeps them.

use std::sync::Arc;
use std::time::Duration;

use muster::engine::{Event, Kind, Object};
use muster::model::{Labels, Pod, Resources, Text, Time, Uid, wire};
use muster::sandbox::pretend::script;
use serde_json::Value;

use super::{Due, World};

#[derive(Clone)]
pub struct Stored {
    pub pod: Pod,
    pub annotations: Labels,
    pub bound_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// It outlives its deletion until this is cleared.
    pub finalizer: bool,
    pub(super) manifest: Option<Arc<Value>>,
    pub(super) owner: Option<Uid>,
    pub(super) children: Vec<Uid>,
    /// It is set to exit.
    pub(super) is_timed: bool,
}

impl Stored {
    pub(super) fn new(pod: Pod) -> Self {
        Self {
            pod,
            annotations: Labels::default(),
            bound_at: None,
            ended_at: None,
            finalizer: false,
            manifest: None,
            owner: None,
            children: Vec::new(),
            is_timed: false,
        }
    }

    pub fn takes_room(&self) -> bool {
        self.pod.node.is_some() && !self.pod.status.has_ended()
    }

    pub fn queue(&self) -> Option<&Text> {
        Some(&self.pod.membership.as_ref()?.record.as_ref()?.queue)
    }

    pub(super) fn duration(&self, key: &str) -> Option<Duration> {
        self.annotations.get(key).map(|text| humantime::parse_duration(text).unwrap())
    }
}

impl World {
    pub fn create(&mut self, pod: impl Into<Value>) {
        let manifest = pod.into();
        let mut wire = <wire::Pod as serde::Deserialize>::deserialize(&manifest).unwrap();
        wire.metadata.uid = self.new_uid();
        let namespace = wire.metadata.namespace.clone();
        if !self.others.contains_key(namespace.as_str()) {
            self.set_namespace(&namespace, &[]);
        }
        let annotations = wire.metadata.annotations.clone();
        let owner = wire.metadata.controller().map(|owner| owner.uid.clone());
        let stored = Stored::new(Pod::new(wire, &["muster".into()]));
        self.insert(Stored { annotations, owner, manifest: Some(manifest.into()), ..stored });
    }

    /// With the pod's own grace, and then what it owns.
    pub fn delete(&mut self, name: &str) {
        self.delete_gracefully(&self.uid(name));
    }

    /// As by a drain.
    pub fn evict(&mut self, name: &str) {
        self.disrupt(&self.uid(name), "EvictionByEvictionAPI");
    }

    /// Its pods go a moment after it does.
    pub fn remove_node(&mut self, name: &str) {
        self.nodes.remove(name);
        self.publish_node(&name.into());
        let on_node = self
            .pods
            .iter()
            .filter(|(_, stored)| stored.takes_room() && stored.pod.node.as_deref() == Some(name));
        let on_node: Vec<_> = on_node.map(|(uid, _)| uid.clone()).collect();
        on_node.iter().for_each(|uid| self.disrupt(uid, "DeletionByPodGC"));
    }

    /// Changes a pod and tells the engine.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Stored)) {
        self.update(&self.uid(name), change);
    }

    /// Deletes the pods that have ended, which keeps long runs small.
    pub fn collect_garbage(&mut self) {
        let ended = self.pods.iter().filter(|(_, stored)| stored.pod.status.has_ended());
        ended
            .map(|(uid, _)| uid.clone())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|uid| self.remove(uid));
    }

    pub(super) fn uid(&self, name: &str) -> Uid {
        self.by_name.get(name).unwrap_or_else(|| panic!("there is no pod {name}")).clone()
    }

    pub(super) fn insert(&mut self, mut stored: Stored) {
        let uid = stored.pod.uid().clone();
        stored.pod.created = Time(self.now.0 - self.now.0 % 1000);
        assert!(
            self.by_name.insert(stored.pod.name.clone(), uid.clone()).is_none(),
            "{} exists",
            stored.pod.name
        );
        if let Some(owner) = stored.owner.as_ref().and_then(|owner| self.pods.get_mut(owner)) {
            owner.children.push(uid.clone());
        }
        let node = stored.pod.node.take();
        self.pods.insert(uid.clone(), stored);
        match node {
            Some(node) => self.place(&uid, node, |_| {}),
            None => self.update(&uid, |_| {}),
        }
    }

    pub(super) fn update(&mut self, uid: &Uid, change: impl FnOnce(&mut Stored)) {
        if !self.pods.contains_key(uid) {
            return;
        }
        self.count(uid, |total, requests| *total -= requests);
        self.serial += 1;
        let stored = self.pods.get_mut(uid).unwrap();
        change(stored);
        stored.pod.version = self.serial;
        stored.ended_at = stored.ended_at.or(stored.pod.status.has_ended().then_some(self.now));
        let pod = stored.pod.clone();
        let going = if pod.occupant.terminating { ", terminating" } else { "" };
        self.trace(|| format!("  {} is {:?} on {:?}{going}", pod.name, pod.status.phase, pod.node));
        let event = Event::Changed(Object::Pod(pod));
        self.count(uid, |total, requests| *total += requests);
        self.deliver("pods", event);
    }

    pub(super) fn disrupt(&mut self, uid: &Uid, reason: &str) {
        let Some(stored) = self.pods.get(uid).filter(|stored| !stored.pod.occupant.terminating)
        else {
            return;
        };
        let again = stored
            .manifest
            .clone()
            .filter(|_| self.recreates_pods && stored.takes_room() && stored.owner.is_none());
        self.update(uid, |stored| stored.pod.status.disruption = Some(reason.into()));
        self.delete_gracefully(uid);
        if let Some(manifest) = again {
            let mut manifest = Value::clone(&manifest);
            let name = format!("{}+", manifest["metadata"]["name"].as_str().unwrap());
            manifest["metadata"]["name"] = name.as_str().into();
            // Submitted again, a Spark application has a new id.
            if let Some(id) = manifest["metadata"]["labels"].get_mut(super::keys::SPARK_APP_ID) {
                *id = name.as_str().into();
            }
            self.create(manifest);
        }
    }

    pub(super) fn delete_gracefully(&mut self, uid: &Uid) {
        let Some(stored) = self.pods.get(uid) else { return };
        if !stored.takes_room() {
            return self.remove(uid);
        }
        let gone_at =
            self.now + stored.duration(script::STOP_TAKES).unwrap_or(Duration::from_millis(10));
        self.update(uid, |stored| Arc::make_mut(&mut stored.pod.occupant).terminating = true);
        self.schedule(gone_at, Due::Remove(uid.clone()));
    }

    pub(super) fn remove(&mut self, uid: &Uid) {
        let Some(stored) = self.pods.get(uid) else { return };
        if stored.finalizer {
            self.schedule(self.now + Duration::from_secs(1), Due::Remove(uid.clone()));
            return self
                .update(uid, |stored| Arc::make_mut(&mut stored.pod.occupant).terminating = true);
        }
        self.count(uid, |total, requests| *total -= requests);
        let stored = self.pods.remove(uid).unwrap();
        self.by_name.remove(&stored.pod.name);
        self.trace(|| format!("  {} is gone", stored.pod.name));
        self.deliver("pods", Event::Gone(Kind::Pod, uid.clone()));
        stored.children.iter().for_each(|child| self.delete_gracefully(child));
        stored.owner.into_iter().for_each(|owner| self.tend_executors(&owner));
    }

    fn count(&mut self, uid: &Uid, change: fn(&mut Resources, &Resources)) {
        let stored = &self.pods[uid];
        let Some(node) = stored.pod.node.as_ref().filter(|_| stored.takes_room()) else { return };
        let requests = &stored.pod.occupant.shape.requests;
        change(self.node_usage.entry(node.clone()).or_default(), requests);
        for queue in stored
            .queue()
            .into_iter()
            .flat_map(|queue| ancestry(queue))
            .filter(|_| !stored.finalizer)
        {
            change(self.queue_usage.entry(queue.into()).or_default(), requests);
        }
    }
}

pub(super) fn ancestry(queue: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(queue), |queue| queue.rsplit_once('.').map(|(parent, _)| parent))
}
