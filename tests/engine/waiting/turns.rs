//! The order in which a leaf serves its applications.

use super::one_queue;
use crate::world::WaitReason::*;
use crate::world::*;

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
fn a_higher_priority_takes_room_that_comes_free_all_at_once() {
    let mut world = World::with_nodes(1);
    world.create(pod("r").cpu("4"));
    world.settle();
    world.create(pod("low").cpu("4"));
    world.settle();
    world.finish("r", 0);
    world.create(with_priority(pod("vip").cpu("4"), 100));
    world.settle();
    assert_eq!(world.running("vip"), 1);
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
fn a_turn_behind_quota_that_stays_set_aside_does_not_idle_the_rest() {
    let mut world =
        World::with_queues("{name: default, resources: {max: {vcore: 9}}}, {name: b}", 2);
    world.create(pod("notebook").queue("root.b"));
    world.settle();
    world.create_all(gang(pod("wide").cpu("4"), 2));
    world.settle();
    world.create_all(gang(pod("next").cpu("3"), 3));
    world.run_for("5h");
    world.create(pod("small"));
    world.settle();
    world.assert_running("small", 1);
}
