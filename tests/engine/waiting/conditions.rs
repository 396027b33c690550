//! What waiting pods are marked with, and how seldom that is written.

use super::one_queue;
use crate::world::WaitReason::*;
use crate::world::*;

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

#[test]
fn a_waiting_gangs_pods_are_not_all_rewritten_every_ten_seconds() {
    let mut world = World::with_queues("{name: q, resources: {max: {vcore: 200}}}", 50);
    world.audits = false;
    world.create_all(
        (0..60)
            .map(|i| pod(&format!("r-{i}")).queue("root.q").run_for(&format!("{}s", 10 * i + 10))),
    );
    world.settle();
    let before = world.conditions_written;
    world.create_all(gang(pod("g").queue("root.q"), 200));
    world.run_for("9m");
    let writes = world.conditions_written - before;
    assert!(writes < 1000, "{writes} condition writes for 200 pods");
}
