//! What pods do once they have a node.

use std::time::Duration;

use muster::model::{Phase, Role, Text, Trouble, Uid, keys};
use muster::sandbox::pretend::script;
use serde_json::{Value, json};

use super::{Due, Stored, World};

const STARTS_IN: Duration = Duration::from_millis(50);

impl World {
    /// Makes a running pod exit now.
    pub fn finish(&mut self, name: &str, code: i32) {
        self.end(&self.uid(name), code, "Error");
    }

    pub(super) fn placed(&mut self, uid: &Uid) {
        self.stored_mut(uid).bound_at = Some(self.now);
        self.check_placement(uid);
        self.schedule(self.now + STARTS_IN, Due::Start(uid.clone()));
    }

    pub(super) fn start(&mut self, uid: &Uid) {
        let Some(stored) = self.pods.get(uid).filter(|stored| stored.takes_room()) else { return };
        if !self.nodes.contains_key(stored.pod.node.as_ref().unwrap()) {
            return self.disrupt(uid, "DeletionByPodGC");
        }
        // A node's own annotations override those of the share of its pods that they strike.
        let node_script = self.node_scripts[stored.pod.node.as_ref().unwrap()].clone();
        let share = node_script.get(script::SHARE).map_or(1.0, |share| share.parse().unwrap());
        let is_struck = node_script.get(script::RUN_FOR).is_some()
            && !stored.pod.is_placeholder()
            && self.random.f64() < share;
        let now = self.now;
        self.update(uid, |stored| {
            (stored.pod.status.phase, stored.pod.status.started) = (Phase::Running, Some(now));
            if is_struck {
                let entries = node_script.iter().chain(stored.annotations.iter());
                stored.annotations =
                    entries.map(|(key, value)| (key.clone(), value.clone())).collect();
            }
        });
        if is_struck || self.pods[uid].annotations.get(script::EXECUTORS).is_none() {
            self.start_clock(uid);
        }
        self.tend_executors(uid);
        if let Some(driver) = self.pods[uid].owner.clone() {
            self.tend_executors(&driver);
            if self.drivers_make_do {
                self.schedule(self.now + Duration::from_mins(10), Due::MakeDo(driver));
            }
        }
    }

    pub(super) fn make_do(&mut self, driver: &Uid) {
        if self.pods.contains_key(driver) && self.executors(driver).any(Stored::takes_room) {
            self.start_clock(driver);
        }
    }

    pub(super) fn exit(&mut self, uid: &Uid) {
        let Some(script) = self.pods.get(uid).map(|stored| stored.annotations.clone()) else {
            return;
        };
        let code = script.get(script::EXIT_CODE).map_or(0, |code| code.parse().unwrap());
        self.end(uid, code, script.get(script::EXIT_REASON).map_or("Error", Text::as_str));
    }

    /// A driver keeps its executors at their number, and does its work once they all run.
    pub(super) fn tend_executors(&mut self, uid: &Uid) {
        let Some(driver) = self.pods.get(uid) else { return };
        let Some(wanted) = driver.annotations.get(script::EXECUTORS) else { return };
        if driver.pod.status.phase != Phase::Running || driver.pod.occupant.terminating {
            return;
        }
        let wanted: usize = wanted.parse().unwrap();
        let live: Vec<_> = self.executors(uid).map(|executor| executor.pod.status.phase).collect();
        let (name, first) = (driver.pod.name.clone(), driver.children.len());
        let mut executor: Value =
            serde_json::from_str(driver.annotations.get(script::EXECUTOR_TEMPLATE).unwrap())
                .unwrap();
        json_patch::merge(
            &mut executor,
            &json!({"metadata": {
                "namespace": driver.pod.namespace(),
                "labels": {keys::SPARK_APP_ID: driver.pod.occupant.labels.get(keys::SPARK_APP_ID)},
                "ownerReferences": [{"kind": "Pod", "name": name, "uid": uid, "controller": true}],
            }}),
        );
        for number in first..first + wanted.saturating_sub(live.len()) {
            executor["metadata"]["name"] =
                format!("{}-exec-{number}", name.replace("-driver", "")).into();
            self.create(executor.clone());
        }
        if live.iter().filter(|phase| **phase == Phase::Running).count() >= wanted {
            self.start_clock(uid);
        }
    }

    fn executors(&self, driver: &Uid) -> impl Iterator<Item = &Stored> {
        let children = self.pods[driver].children.iter().filter_map(|child| self.pods.get(child));
        children.filter(|child| {
            let role = child.pod.membership.as_ref().and_then(|membership| membership.role);
            role == Some(Role::Worker)
                && !child.pod.status.has_ended()
                && !child.pod.occupant.terminating
        })
    }

    fn start_clock(&mut self, uid: &Uid) {
        let stored = self.stored_mut(uid);
        if !std::mem::replace(&mut stored.is_timed, true)
            && let Some(span) = stored.duration(script::RUN_FOR)
        {
            self.schedule(self.now + span, Due::Exit(uid.clone()));
        }
    }

    fn end(&mut self, uid: &Uid, code: i32, reason: &str) {
        if !self.pods[uid].takes_room() {
            return;
        }
        let executors: Vec<_> =
            self.executors(uid).map(|executor| executor.pod.uid().clone()).collect();
        let now = self.now;
        self.update(uid, |stored| {
            stored.pod.status.finished = Some(now);
            stored.pod.status.phase = if code == 0 { Phase::Succeeded } else { Phase::Failed };
            stored.pod.status.trouble =
                (code != 0).then(|| Trouble::Exited { code, reason: reason.into() }.into());
        });
        executors.iter().for_each(|executor| self.delete_gracefully(executor));
        self.pods[uid].owner.clone().into_iter().for_each(|driver| self.tend_executors(&driver));
    }
}
