//! A started gang that has lost a member is made whole, or gives its room back.

use muster::engine::Action;

use super::{owned, two_queues};
use crate::world::*;

/// `old` and `young` each lose one of their two nodes, and make the lost pod again.
fn two_short_gangs(style: fn(PodBuilder) -> PodBuilder, losing: [&str; 2]) -> World {
    let mut world = World::with_nodes(4);
    let member = |name: &str| style(pod(name).cpu("4").app(name).gang("2"));
    for name in ["old", "young"] {
        world.create_all(pods(member(name), 2));
        world.settle();
    }
    for name in losing {
        let node = world.node_of(&format!("{name}-0")).unwrap().to_owned();
        world.remove_node(&node);
        world.create(member(name).renamed(&format!("{name}-2")));
        world.run_for("5s");
    }
    world
}

#[test]
fn the_youngest_hard_gang_fails_and_the_other_is_made_whole() {
    for losing in [["old", "young"], ["young", "old"]] {
        for restarts in [false, true] {
            let mut world = two_short_gangs(|member| styled(member, "Hard"), losing);
            if restarts {
                world.restart();
            }
            world.run_for("45s");
            assert_eq!((world.running("old"), world.running("young")), (1, 1));
            world.run_for("10m");
            assert_eq!((world.running("old"), world.running("young")), (2, 0));
            assert_eq!(world.preempted, ["young-1"]);
            assert_eq!(world.pod("young-2").pod.status.reason, "GangTimedOut");
        }
    }
}

#[test]
fn a_hard_gang_also_fails_when_a_worker_that_crashed_cannot_be_replaced() {
    let mut world = World::with_nodes(3);
    world.submit(spark("etl", 2).pods(|it| it.cpu("4")).driver(|it| styled(it, "Hard")));
    world.settle();
    let crashes = world.named("etl-exec").next().unwrap().pod.clone();
    world.add_node(node(&crashes.node.unwrap()).taint("broken", "", "NoSchedule"));
    world.finish(&crashes.name, 1);
    world.run_for("59s");
    world.assert_running("etl", 2);
    world.run_for("2s");
    world.assert_running("etl", 0);
}

#[test]
fn any_other_keeps_its_survivors_and_after_its_timeout_blocks_nobody() {
    for style in [|member| styled(member, "Soft"), |member| member] {
        let mut world = two_short_gangs(style, ["old", "young"]);
        world.create(pod("filler").cpu("2").node_selector(HOSTNAME, "new"));
        world.run_for("16m");
        world.add_node(node("new").cpu("2"));
        world.settle();
        assert_eq!(["old", "young", "filler"].map(|name| world.running(name)), [1, 1, 1]);
        world.finish("old-1", 0);
        world.settle();
        assert_eq!((world.running("old") + world.running("young"), world.preempted.len()), (2, 0));
    }
}

#[test]
fn the_quota_of_a_member_that_finds_no_node_is_held_only_until_the_timeout() {
    let mut world = World::with_queues("{name: default, resources: {max: {vcore: 8}}}", 2);
    world.recreates_pods = true;
    world.create_all(gang(styled(pod("g").cpu("4"), "Soft"), 2));
    world.settle();
    world.remove_node("n-0");
    world.add_node(node("small").cpu("2"));
    world.create(pod("rival"));
    world.run_for("20s");
    world.assert_running("rival", 0);
    world.run_for("45s");
    assert_eq!((world.running("g"), world.running("rival")), (1, 1));
}

#[test]
fn so_is_the_quota_and_the_place_of_a_member_whose_binding_is_refused() {
    let queue = "{name: default, maxapplications: 1, resources: {max: {vcore: 2}}}";
    let mut world = World::with_queues(queue, 1);
    world.refuses =
        |action| matches!(action, Action::Bind(it) if it.pod.name == "g-1").then_some(403);
    world.create_all(gang(pod("g").run_for("1m"), 2));
    world.settle();
    world.create(pod("rival").cpu("2"));
    world.run_for("16m");
    world.assert_running("rival", 1);
}

fn of_job(name: &str) -> PodBuilder {
    made_by_job(pod(name)).gang("auto")
}

/// A Job of 6 has lost 3 pods to a drain, and a rival waits for their quota.
fn drained_job() -> World {
    let mut world = World::with_queues("{name: default, resources: {max: {vcore: 6}}}", 3);
    world.jobs_want = Some(6);
    world.create_all(pods(of_job("job"), 6));
    world.run_for("5s");
    world.create(pod("rival").cpu("3"));
    ["job-0", "job-1", "job-2"].into_iter().for_each(|name| world.evict(name));
    world
}

#[test]
fn quota_is_held_through_a_back_off_that_outlasts_the_replacement_hold() {
    for back_off in ["40s", "6m"] {
        let mut world = drained_job();
        world.run_for(back_off);
        assert!(world.inferences_asked > 1);
        world.create_all(pods(of_job("job-again"), 3));
        world.settle();
        assert_eq!((world.running("job"), world.running("rival")), (6, 0));
    }
}

#[test]
fn but_not_once_the_job_wants_no_more_or_is_gone_or_the_timeout_has_passed() {
    for (wants, held_for) in [(Some(3), "29s"), (None, "29s"), (Some(6), "899s")] {
        let mut world = drained_job();
        world.jobs_want = wants;
        world.run_for(held_for);
        world.assert_running("rival", 0);
        world.run_for("32s");
        assert_eq!((world.running("job"), world.running("rival")), (3, 1), "{wants:?}");
    }
}

#[test]
fn a_failed_gangs_eviction_is_tried_again_once_it_has_been_refused() {
    let mut world = two_short_gangs(|member| styled(member, "Hard"), ["old", "young"]);
    world.refuses = |action| matches!(action, Action::Preempt { .. }).then_some(429);
    world.run_for("3m");
    assert_eq!(world.running("young"), 1);
    world.refuses = |_| None;
    world.run_for("2m");
    assert_eq!(world.running("young"), 0);
}

#[test]
fn a_driver_whose_preemption_was_refused_follows_its_executors() {
    let mut world = two_queues(0, 4, 1);
    world.submit(spark("s", 3).queue("root.borrower"));
    world.settle();
    world.refuses = |action| {
        matches!(action, Action::Preempt { pod, .. } if pod.name == "s-driver").then_some(429)
    };
    world.create(owned("o").cpu("3"));
    world.run_for("35s");
    world.refuses = |_| None;
    assert_eq!((world.running("o"), world.running("s-driver")), (1, 1));
    world.run_for("2m");
    world.assert_running("s-driver", 0);
}
