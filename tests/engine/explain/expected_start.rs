//! When a wait will end, what it waits for, and remedies that are true.

use super::{capped, cluster, job, says};
use crate::waiting::{run_twice, service, within};
use crate::world::*;

/// With 4 CPUs of quota and of nodes, and the state of a pod that waits there.
fn places() -> [(World, &'static str); 2] {
    [(cluster(&capped(4), 2), "Queued"), (cluster(&capped(100), 1), "Unschedulable")]
}

#[test]
fn the_range_holds_the_start_and_names_what_is_waited_for() {
    for (mut world, state) in places() {
        run_twice(&mut world, &job("rollup", 3), "1h");
        world.create_all([job("rollup", 3).run_for("1h"), within(job("long", 1), "9h")]);
        world.run_for("10m");
        world.create(job("next", 3));
        let phrases = ["expected in", "by earlier runs", "waits for the end of default/rollup"];
        let start = says(&mut world, "next", state, &phrases).expected_start.unwrap();
        assert_eq!(start.waits_for, ["default/rollup"]);
        world.run_for("2h");
        let started = world.pod("next").bound_at.unwrap();
        assert!((start.earliest..=start.latest).contains(&started), "{start:?}");
        assert!(start.likely.0.abs_diff(started.0) < 60_000, "{start:?}");
    }
}

#[test]
fn those_ahead_in_line_put_the_start_off() {
    for (mut world, state) in places() {
        world.create_all(["a", "b", "c"].map(|name| within(job(name, 4), "1h")));
        let [second, third] = ["b", "c"]
            .map(|name| says(&mut world, name, state, &["by time limits"]).expected_start.unwrap());
        assert_eq!(third.likely.since(second.likely).as_secs(), 3600);
    }
}

#[test]
fn with_no_basis_it_says_so() {
    for (mut world, state) in places() {
        world.create_all([job("new", 4), job("next", 4)]);
        let it = says(&mut world, "next", state, &["unknown: nothing that it waits for has"]);
        assert_eq!(it.expected_start, None);
    }
}

#[test]
fn nobody_is_told_to_wait_for_a_service() {
    for (mut world, state) in places() {
        world.create_all([service(job("web", 1)), within(job("batch", 1), "1h")]);
        world.settle();
        world.create(job("next", 4));
        let it = says(&mut world, "next", state, &["services", "unknown: it would not fit"]);
        assert_eq!(it.expected_start, None);
        assert!(it.remedies.iter().all(|it| !it.to_lowercase().contains("wait")), "{it:#?}");
    }
}

#[test]
fn nobody_is_told_that_it_may_preempt_where_that_would_not_start_it() {
    let guaranteed = "{name: a, resources: {guaranteed: {vcore: 16}, max: {vcore: 16}}}, {name: b}";
    let victim = || pod("victim").cpu("4").queue("root.b");
    for (running, next) in [
        (victim(), job("next", 5)),
        (victim(), job("next", 1).node_selector("pool", "sopt")),
        (with_priority(victim(), 9), job("next", 1)),
        (victim().queue("root.a"), job("next", 1)),
    ] {
        let mut world = cluster(&queues(guaranteed), 1);
        world.create(running);
        world.settle();
        world.create(next);
        let it = says(&mut world, "next", "Unschedulable", &[]);
        assert!(!format!("{it:?}").contains("may preempt"), "{it:#?}");
        world.run_for("10m");
        assert!(world.preempted.is_empty());
    }
}

#[test]
fn room_that_is_scattered_over_nodes_is_no_reason_to_expect_a_start_now() {
    let mut world = cluster(&capped(100), 2);
    world.create_all(gang(within(job("train", 3), "30m"), 2));
    world.settle();
    world.create(job("next", 2));
    says(&mut world, "next", "Unschedulable", &["most likely in 29m", "the end of default/train"]);
}

#[test]
fn no_remedy_is_given_that_could_not_help() {
    let by_priority =
        "{name: a, properties: {muster.dev/preempt-lower-priority: 'true'}}, {name: b}";
    let mut world = cluster(&queues(by_priority), 1);
    world.create_all([job("own", 2), job("other", 2).queue("root.b")]);
    world.settle();
    world.create_all([job("huge", 12), job("next", 2)]);
    let huge = says(&mut world, "huge", "Unschedulable", &["none is large enough"]);
    assert!(!format!("{huge:?}").contains("PriorityClass"), "{huge:#?}");
    let next = says(&mut world, "next", "Unschedulable", &["PriorityClass", "in other queues"]);
    assert!(!format!("{next:?}").contains("fence"), "{next:#?}");
}

#[test]
fn one_that_is_about_to_preempt_is_not_told_to_wait_for_its_victims_to_finish() {
    let guaranteed = "{name: a, resources: {guaranteed: {vcore: 4}}}, {name: b}";
    let mut world = cluster(&queues(guaranteed), 1);
    world.create(within(job("victim", 4).queue("root.b"), "9h"));
    world.settle();
    world.create(job("next", 4));
    let it = says(&mut world, "next", "Unschedulable", &["as soon as the work that it preempts"]);
    assert_eq!(it.expected_start, None);
}
