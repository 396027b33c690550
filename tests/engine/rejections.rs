//! Pods that Muster or the API server turns down, and what becomes of the rest.

use muster::engine::Action;
use serde_json::json;

use crate::world::WaitReason::*;
use crate::world::*;

#[test]
fn a_malformed_or_unsupported_pod_is_rejected_and_stops_nobody() {
    let mut world = World::with_nodes(1);
    world.create(pod("bad").annotation(keys::TASK_GROUPS, r#"[{"name": "w"}]"#));
    world.create(pod("devices").spec(json!({"schedulingGroup": {"podGroupName": "team"}})));
    world.create(pod("gated").spec(json!({"schedulingGates": [{"name": "later"}]})));
    world.create(pod("good"));
    world.settle();
    assert!(world.waits("bad", Rejected).contains("[0].minMember is missing"));
    assert!(world.waits("devices", Rejected).contains("spec.schedulingGroup"));
    assert_eq!(world.running(""), 1);
    world.edit("gated", |gated| gated.pod.gated = false);
    world.settle();
    assert_eq!(world.running(""), 2);
}

#[test]
fn a_corrected_pod_runs_once_the_mistyped_one_has_gone() {
    let mut world = World::with_queues("{name: q}", 1);
    world.create(pod("typo").app("a").queue("root.nope"));
    world.settle();
    world.create(pod("fixed").app("a").queue("root.q"));
    world.settle();
    world.delete("typo");
    world.run_for("1h");
    world.assert_running("fixed", 1);
}

#[test]
fn a_barred_pod_forms_no_gang_in_anothers_application() {
    let mut world = World::with_queues("{name: a}, {name: b}", 2);
    world.create(pod("mine").app("x").queue("root.a"));
    world.settle();
    world.create(pod("theirs").app("x").queue("root.b").gang("7"));
    world.run_for("10s");
    world.waits("theirs", Rejected);
    assert_eq!(world.placeholders().len(), 0);
}

#[test]
fn a_refused_binding_is_tried_again_and_charged_once() {
    let mut world = World::with_nodes(1);
    world.refuses = |action| matches!(action, Action::Bind(_)).then_some(403);
    world.create(pod("p").run_for("1s"));
    world.run_for("10s");
    assert!(world.waits("p", Queued).contains("its Binding was refused"));
    world.refuses = |_| None;
    world.run_for("1m");
    world.assert_at_rest();
}
