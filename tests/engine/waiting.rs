//! Turns and holds: who may pass whom, and that nobody starves.

use std::time::Duration;

use crate::world::WaitReason::*;
use crate::world::*;

fn one_queue(fields: &str) -> World {
    let mut world = World::new(&queues(&format!("{{name: default, {fields}}}")));
    world.add_node(node("big").cpu("64"));
    world
}

/// Adds a 1-CPU pod of 10 s every 500 ms for a minute, until `started` holds.
fn starts_despite_small_pods(
    world: &mut World,
    queue: &str,
    started: impl Fn(&World) -> bool,
) -> bool {
    (0..120).any(|_| {
        world.create(pod(&format!("small-{}", world.now.0)).queue(queue).run_for("10s"));
        world.run(Duration::from_millis(500));
        started(world)
    })
}

#[test]
fn a_small_application_does_not_cut_in_and_is_told_why() {
    let mut world = one_queue("resources: {max: {vcore: 5}}");
    world.submit(spark("first", 3));
    world.submit(spark("second", 3));
    world.create(pod("small"));
    world.settle();
    assert_eq!(
        world.waits("second-driver", Queued),
        "waiting for quota: it needs 4 cpu, and queue root.default has 1 cpu free of 5 cpu (short by 3 cpu)"
    );
    assert!(world.waits("small", Queued).starts_with("waiting for its turn"));
    assert_eq!((world.placeholders().len(), world.beacons().len()), (0, 0));
    world.configure(&queues("{name: default, resources: {max: {vcore: 9}}}"));
    world.settle();
    assert_eq!((world.running("second"), world.running("small")), (4, 1));
}

#[test]
fn a_best_effort_leaf_lets_what_fits_pass() {
    let mut world =
        one_queue("resources: {max: {vcore: 5}}, properties: {muster.dev/fifo: best-effort}");
    world.create_all([pod("first").cpu("4"), pod("second").cpu("4"), pod("small")]);
    world.settle();
    assert_eq!((world.running("second"), world.running("small")), (0, 1));
}

#[test]
fn a_turn_holds_only_the_quota_that_is_needed() {
    let mut world = one_queue("resources: {max: {vcore: 8, nvidia.com/gpu: 1}}");
    world.add_node(node("gpus").resource("nvidia.com/gpu", "8"));
    world.create_all(pods(pod("gpu").resource("nvidia.com/gpu", "1"), 2));
    world.create_all(pods(pod("cpu"), 8));
    world.settle();
    assert_eq!((world.running("gpu"), world.running("cpu")), (1, 6));
}

#[test]
fn a_leaf_serves_by_priority_and_then_by_age() {
    let mut world = one_queue("resources: {max: {vcore: 1}}");
    world.create(pod("running").run_for("5s"));
    world.settle();
    for (name, priority) in [("c", 0), ("d", 0), ("a", 9), ("b", 5)] {
        world.create(with_priority(pod(name).run_for("1s"), priority));
    }
    world.run_for("20s");
    assert!(["a", "b", "c", "d"].map(|name| world.pod(name).bound_at.unwrap()).is_sorted());
}

#[test]
fn a_fair_leaf_evens_out_its_applications() {
    let mut world =
        one_queue("resources: {max: {vcore: 8}}, properties: {application.sort.policy: fair}");
    world.create_all(pods(pod("old").app("old").run_for("10s"), 40));
    world.settle();
    world.create_all(pods(pod("new").app("new").run_for("10s"), 40));
    world.run_for("25s");
    assert_eq!((world.running("old"), world.running("new")), (4, 4));
}

#[test]
fn a_gang_as_large_as_the_cluster_starts_while_a_sibling_keeps_it_busy() {
    let mut world = World::new(&queues("{name: large}, {name: busy}"));
    world.add_nodes(node("n"), 4);
    starts_despite_small_pods(&mut world, "root.busy", |world| world.running("small") == 16);
    world.create_all(gang(pod("whole").cpu("4").queue("root.large"), 4));
    assert!(starts_despite_small_pods(&mut world, "root.busy", |world| world.running("whole") == 4));
}

#[test]
fn a_gang_that_needs_a_parents_whole_quota_starts_while_a_sibling_keeps_it_busy() {
    let mut world = World::new(&queues(
        "{name: p, resources: {max: {vcore: 16}}, queues: [{name: large}, {name: busy}]}",
    ));
    world.add_node(node("big").cpu("64"));
    starts_despite_small_pods(&mut world, "root.p.busy", |world| world.running("small") == 16);
    world.create_all(gang(pod("whole").cpu("4").queue("root.p.large"), 4));
    assert!(
        starts_despite_small_pods(&mut world, "root.p.busy", |world| world.running("whole") == 4)
    );
}

#[test]
fn others_use_what_a_hold_does_not_need() {
    let mut world = World::new("");
    world.add_nodes(node("n"), 3);
    world.create_all(pods(pod("old").cpu("2"), 3));
    world.settle();
    world.create_all(gang(pod("g").cpu("4"), 2));
    world.create_all(pods(pod("small"), 6));
    world.settle();
    assert_eq!((world.running("g"), world.running("small")), (0, 2));
    assert!(
        world.waits("g-0", Unschedulable).ends_with("nodes are held for it as running work ends")
    );
    assert!(world.waits("small-5", Unschedulable).contains("held for an earlier application"));
}

#[test]
fn what_can_never_fit_holds_up_nobody() {
    let mut world = World::new(&queues("{name: default, resources: {max: {vcore: 16}}}"));
    world.add_node(node("n"));
    world.create(pod("daemon").scheduler("other").on_node("n"));
    world.create_all(gang(pod("huge").cpu("10"), 2));
    world.create_all(gang(pod("nowhere").node_selector("no", "such"), 2));
    world.create_all([pod("wide").cpu("4"), pod("small")]);
    world.settle();
    assert!(world.waits("huge-0", Rejected).contains("20 cpu, which is 4 more than the max of 16"));
    assert!(world.waits("nowhere-0", Unschedulable).contains("1 did not match its node selector"));
    assert!(world.waits("wide", Unschedulable).contains("short by 1 cpu"));
    assert_eq!(world.running("small"), 1);
}

#[test]
fn a_gang_steps_aside_when_no_node_comes_and_returns_when_one_does() {
    let mut world = World::new(&queues("{name: default, resources: {max: {vcore: 12}}}"));
    world.add_node(node("n"));
    world.create_all(gang(pod("g").cpu("4"), 3));
    world.create(pod("small").run_for("1m"));
    world.run_for("4m");
    world.add_node(node("second"));
    world.run_for("4m");
    assert_eq!(world.running("small"), 0);
    world.run_for("90s");
    assert_eq!(world.running("small"), 1);
    world.run_for("1m");
    assert!(world.waits("g-0", Unschedulable).contains("stepped aside"));
    world.add_node(node("third"));
    world.settle();
    assert_eq!(world.running("g"), 3);
}

#[test]
fn a_hold_yields_to_higher_priority_and_to_a_driver_without_executors() {
    let mut world = World::new("");
    world.add_node(node("n"));
    world.create(pod("driver").app("etl").label(keys::SPARK_ROLE, "driver").gang("off"));
    world.settle();
    world.create_all([pod("large").cpu("4"), pod("ordinary"), with_priority(pod("urgent"), 1)]);
    world.create_all(pods(pod("executor").app("etl").label(keys::SPARK_ROLE, "executor"), 1));
    world.settle();
    assert_eq!(
        [world.running("ordinary"), world.running("urgent"), world.running("executor")],
        [0, 1, 1]
    );
}

#[test]
fn only_what_the_limits_allow_is_marked_unschedulable() {
    let mut world = World::new(&queues(
        "{name: p, resources: {max: {vcore: 8}}, queues: [{name: a}, {name: b}]}",
    ));
    world.create_all(pods(pod("a").queue("root.p.a"), 8));
    world.create_all(pods(pod("b").queue("root.p.b"), 8));
    world.settle();
    assert_eq!((world.waiting("", Unschedulable), world.waiting("", Queued)), (8, 8));
    world.create(with_priority(pod("first").cpu("2").queue("root.p.b"), 1));
    world.settle();
    assert_eq!((world.waiting("first", Unschedulable), world.waiting("", Unschedulable)), (1, 7));
    world.configure(&queues(
        "{name: p, resources: {max: {vcore: 4}}, queues: [{name: a}, {name: b}]}",
    ));
    world.settle();
    assert_eq!(world.waiting("", Unschedulable), 3);
}

#[test]
fn a_backlog_is_idle_until_something_changes() {
    let mut world = one_queue("resources: {max: {vcore: 1}}");
    world.create_all(pods(pod("p"), 200));
    world.run_for("2m");
    assert_eq!((world.waiting("p", Queued), world.engine.next_deadline()), (199, None));
}
