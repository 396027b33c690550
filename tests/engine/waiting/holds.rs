//! Room that is kept for a large application as running work ends.

use std::time::Duration;

use muster::engine::{Action, Event, Kind, Object};
use serde_json::json;

use crate::world::WaitReason::*;
use crate::world::*;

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
        world.waits("g-0", Unschedulable).ends_with("room is reserved for it as running work ends")
    );
    assert!(world.waits("small-5", Unschedulable).contains("reserved for an earlier application"));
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
fn a_waiting_pod_that_a_hold_stops_does_not_hide_a_first_worker_behind_it() {
    let mut world =
        World::with_queues("{name: a, properties: {application.sort.policy: fair}}, {name: b}", 1);
    let of_app = |name: &str| pod(name).app("x").queue("root.a");
    world.create_all([of_app("x-head"), of_app("x-w0").cpu("3")]);
    world.settle();
    world.create(pod("big").cpu("4").queue("root.b"));
    world.settle();
    world.create_all([of_app("x-w1"), pod("newcomer").queue("root.a")]);
    world.settle();
    world.finish("x-w0", 1);
    world.run_for("1h");
    world.assert_running("x-w1", 1);
}

#[test]
fn a_hold_survives_an_unrelated_edit() {
    let config = "{name: a, properties: {muster.dev/fifo: strict}}, {name: b, resources: {guaranteed: {vcore: 100}}}";
    let mut world = World::with_queues(config, 1);
    world.create_all(
        (0..4)
            .map(|i| pod(&format!("r-{i}")).queue("root.a").run_for(&format!("{}s", 10 * i + 10))),
    );
    world.settle();
    world.create(pod("big").cpu("4").queue("root.a"));
    world.settle();
    world.create_all(pods(
        pod("s").queue("root.b").spec(json!({"preemptionPolicy": "Never"})).run_for("10m"),
        3,
    ));
    world.run_for("33s");
    assert_eq!(world.running("s"), 0);
    world.configure(&queues(&format!("{config}, {{name: unrelated}}")));
    world.run_for("20s");
    world.assert_running("big", 1);
}

#[test]
fn a_large_waiting_gang_leaves_the_engine_time_for_other_pods() {
    let mut world = World::with_nodes(1);
    world.audits = false;
    world.add_node(node("side").label("pool", "side").taint("side", "", "NoSchedule"));
    world.refuses = |action| matches!(action, Action::CreatePlaceholder(_)).then_some(403);
    world.create(first_of("g", 1000));
    world.run_for("100ms");
    let small = pod("small")
        .node_selector("pool", "side")
        .spec(json!({"tolerations": [{"operator": "Exists"}]}));
    world.create(small);
    // The engine is driven directly, so that a pod ends before each of its runs.
    let small = world.pod("small").pod.clone();
    let mut now = world.now;
    world.engine.handle(now, Event::Changed(Object::Pod(small)));
    world.create(pod("foreign").scheduler("other").on_node("n-0"));
    let foreign = world.pod("foreign").pod.clone();
    let mut bound = false;
    for _ in 0..50 {
        now = now + Duration::from_millis(50);
        world.engine.handle(now, Event::Changed(Object::Pod(foreign.clone())));
        world.engine.handle(now, Event::Gone(Kind::Pod, foreign.uid().clone()));
        world.engine.run(now);
        bound |= world.engine.take_actions().iter().any(|action| matches!(action, Action::Bind(_)));
    }
    assert!(bound, "50 runs, each after one pod ended, bound nothing");
}

#[test]
fn a_hold_yields_to_a_member_that_a_started_gang_is_short_of() {
    let mut world = World::with_nodes(1);
    let member = pod("g").app("g").gang("3");
    world.create_all(pods(member.clone(), 3));
    world.settle();
    world.create(pod("large").cpu("4"));
    world.finish("g-0", 1);
    world.settle();
    world.create(member.renamed("g-3"));
    world.settle();
    assert_eq!(world.running("g"), 3);
}
