//! Binding claims, one watch event at a time, for the races and delays that a real binder hides.

use std::sync::Arc;
use std::time::Duration;

use muster::config::Config;
use muster::engine::{Action, Engine, Event, Refusal};
use muster::model::Time;
use muster::model::storage::StorageWrite;
use serde_json::{Value, json};

use super::disks::{SELECTED_NODE, claim, class, mounting, volume};
use super::objects::{With, node, pod};
use super::rig::decode;

/// An engine whose actions nobody carries out.
struct Script {
    engine: Engine,
    now: Time,
    version: u32,
    last_write: Option<StorageWrite>,
    last_message: String,
}

impl Script {
    /// The node `east` is the roomier one.
    fn new() -> Self {
        let engine = Engine::new(1);
        let mut script = Self {
            engine,
            now: Time(0),
            version: 0,
            last_write: None,
            last_message: String::new(),
        };
        script.send(Event::Configured(Arc::new(Config::default())));
        script.show([json!({"kind": "Namespace", "metadata": {"name": "default"}})]);
        script.show([node("east", "east", 4), node("west", "west", 4)]);
        script.show([pod("other", "x", 1, json!({"nodeName": "west", "schedulerName": "other"}))]);
        script.show([class("static", None), class("dynamic", Some("disks.example.com"))]);
        script.send(Event::Lead);
        script
    }

    /// Shows new versions of objects, and returns the Bindings and storage writes that follow.
    fn show(&mut self, objects: impl IntoIterator<Item = Value>) -> Vec<String> {
        for object in objects {
            self.version += 1;
            let object =
                object.with(json!({"metadata": {"resourceVersion": self.version.to_string()}}));
            self.engine.handle(self.now, Event::Changed(decode(&object).1));
        }
        self.run()
    }

    fn send(&mut self, event: Event) -> Vec<String> {
        self.engine.handle(self.now, event);
        self.run()
    }

    fn refuse(&mut self, status: u16) -> Vec<String> {
        let write = Box::new(Action::Storage(self.last_write.take().unwrap()));
        self.send(Event::Refused(write, Refusal { status, message: "no".into() }))
    }

    fn wait(&mut self, seconds: u64) -> Vec<String> {
        let (end, mut done) = (self.now + Duration::from_secs(seconds), Vec::new());
        while self.now < end {
            self.now = self.engine.next_deadline().map_or(end, |next| next.clamp(self.now, end));
            done.extend(self.run());
        }
        done
    }

    fn run(&mut self) -> Vec<String> {
        self.engine.run(self.now);
        let describe = |action| match action {
            Action::Bind(binding) => Some(format!("bind {} to {}", binding.pod.name, binding.node)),
            Action::Storage(write) => Some(match self.last_write.insert(write) {
                StorageWrite::SelectNode { claim, node, .. } => {
                    format!("make {} for {node}", claim.name)
                }
                StorageWrite::ClaimVolume { claim, volume, .. } => {
                    format!("give {} {volume}", claim.name)
                }
            }),
            Action::SetUnscheduled(_, why) => {
                self.last_message = why.message.to_string();
                None
            }
            _ => None,
        };
        self.engine.take_actions().into_iter().filter_map(describe).collect()
    }
}

const NOTHING: [&str; 0] = [];

fn user(name: &str, claim: &str) -> Value {
    pod(name, "x", 1, mounting(claim))
}

fn member(name: &str, claim: &str, cpu: u32) -> Value {
    let metadata =
        json!({"labels": {"applicationId": "pair"}, "annotations": {"muster.dev/gang": "2"}});
    pod(name, "x", cpu, mounting(claim)).with(json!({"metadata": metadata}))
}

fn selected(claim: Value, node: &str) -> Value {
    claim.with(json!({"metadata": {"annotations": {SELECTED_NODE: node}}}))
}

fn bound(claim: Value, volume: &str) -> Value {
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes"});
    claim.with(json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume}}))
}

fn kept(volume: Value, claim: &str) -> Value {
    volume.with(json!({"spec": {"claimRef": {"namespace": "default", "name": claim}}}))
}

#[test]
fn a_pod_is_bound_once_both_watches_show_its_volume() {
    let (mut script, data) = (Script::new(), claim("data", "dynamic"));
    assert_eq!(script.show([user("p", "data")]), NOTHING);
    assert_eq!(script.show([data.clone()]), ["make data for east"]);
    assert_eq!(script.show([selected(data.clone(), "east")]), NOTHING);
    assert_eq!(script.show([bound(data, "made")]), NOTHING);
    assert_eq!(script.show([kept(volume("made", "dynamic", "east"), "data")]), ["bind p to east"]);
}

#[test]
fn a_volume_that_is_made_out_of_reach_moves_the_pod() {
    let (mut script, data) = (Script::new(), claim("data", "dynamic"));
    script.show([data.clone(), user("p", "data")]);
    script.show([kept(volume("made", "dynamic", "west"), "data"), bound(data, "made")]);
    assert_eq!(script.wait(5), ["bind p to west"]);
}

#[test]
fn a_write_is_sent_once_however_often_its_pod_is_reserved() {
    let mut script = Script::new();
    let volumes = [volume("a", "static", "east"), volume("b", "static", "east")];
    script.show(volumes.into_iter().chain([claim("one", "static"), claim("two", "static")]));
    assert_eq!(script.show([user("p", "one")]), ["give one a"]);
    let relabelled =
        node("east", "east", 4).with(json!({"metadata": {"labels": {"new": "label"}}}));
    assert_eq!(script.show([relabelled, user("q", "two")]), ["give two b"]);
    assert_eq!(script.wait(60), NOTHING);
}

#[test]
fn a_volume_that_another_claim_takes_first_is_replaced() {
    let mut script = Script::new();
    script.show([
        volume("a", "static", "east"),
        volume("b", "static", "east"),
        claim("data", "static"),
    ]);
    assert_eq!(script.show([user("p", "data")]), ["give data a"]);
    assert_eq!(script.refuse(409), NOTHING);
    assert_eq!(script.show([kept(volume("a", "static", "east"), "theirs")]), ["give data b"]);
}

#[test]
fn a_write_that_met_an_edit_is_repeated_and_a_forbidden_one_is_explained() {
    let (mut script, data) = (Script::new(), claim("data", "dynamic"));
    assert_eq!(script.show([data.clone(), user("p", "data")]), ["make data for east"]);
    assert_eq!(script.show([data]), ["make data for east"]);
    assert_eq!(script.refuse(403), NOTHING);
    assert!(script.last_message.contains("data was refused: no"), "{}", script.last_message);
    assert_eq!(script.wait(5), ["make data for west"]);
}

#[test]
fn a_claim_that_never_binds_gives_up_its_room_after_ten_minutes() {
    let (mut script, data) = (Script::new(), claim("data", "dynamic"));
    script.show([data.clone(), pod("p", "x", 4, mounting("data"))]);
    script.show([selected(data, "east"), pod("large", "x", 4, json!({}))]);
    assert_eq!(script.show([pod("small", "x", 1, json!({}))]), ["bind small to west"]);
    assert_eq!(script.wait(590), NOTHING);
    assert_eq!(script.wait(20), ["bind large to east"]);
}

#[test]
fn nothing_is_written_for_a_gang_until_all_its_members_have_a_volume() {
    let mut script = Script::new();
    script.show([volume("a", "static", "east"), claim("one", "static"), claim("two", "static")]);
    script.show([member("p", "one", 1), member("q", "two", 1)]);
    assert_eq!(script.wait(60), NOTHING);
    assert_eq!(script.show([volume("b", "static", "west")]), ["give one a", "give two b"]);
}

#[test]
fn a_gang_that_shares_a_new_claim_need_not_fit_on_one_node() {
    let mut script = Script::new();
    let data = claim("data", "dynamic").with(json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    let mut writes = script.show([data.clone(), member("p", "data", 3), member("q", "data", 3)]);
    writes.extend(script.wait(60));
    assert_eq!(writes, ["make data for east"]);
    assert_eq!(script.show([selected(data.clone(), "east")]), NOTHING);
    let anywhere = volume("made", "dynamic", "").with(json!({"spec": {"nodeAffinity": null}}));
    let mut bindings = script.show([kept(anywhere, "data"), bound(data, "made")]);
    bindings.sort();
    assert_eq!(bindings, ["bind p to east", "bind q to west"]);
}

#[test]
fn a_driver_that_must_be_installed_rules_out_the_other_nodes() {
    let mut script = Script::new();
    let name = "disks.example.com";
    script.show([
        json!({"kind": "CSIDriver", "metadata": {"name": name}, "spec": {"preventPodSchedulingIfMissing": true}}),
        json!({"kind": "CSINode", "metadata": {"name": "west"}, "spec": {"drivers": [{"name": name}]}}),
    ]);
    assert_eq!(script.show([claim("data", "dynamic"), user("p", "data")]), ["make data for west"]);
}
