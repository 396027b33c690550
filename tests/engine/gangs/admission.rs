//! A gang starts whole or not at all.

use muster::sandbox::pretend::script;

use crate::world::WaitReason::*;
use crate::world::*;

#[test]
fn a_driver_is_bound_after_its_placeholders_and_its_executors_are_swapped_in() {
    let mut world = World::with_nodes(1);
    world.submit(spark("etl", 3).run_for("10s"));
    assert!(world.run_until("1s", |world| world.running("etl-driver") == 1));
    assert_eq!(world.placeholders().len(), 3);
    world.settle();
    assert_eq!((world.running("etl-exec"), world.placeholders().len()), (3, 0));
    assert_eq!(world.placeholders_made, 3);
    world.run_for("15s");
    world.assert_at_rest();
}

#[test]
fn members_that_exist_need_no_placeholders() {
    let mut world = World::with_nodes(2);
    world.create_all(gang(pod("mpi").cpu("2"), 4));
    world.settle();
    assert_eq!((world.running("mpi"), world.placeholders_made), (4, 0));
}

#[test]
fn a_controller_is_given_a_moment_and_its_gang_keeps_its_room_meanwhile() {
    let mut world = World::with_nodes(1);
    for member in gang(made_by_job(pod("job")), 4) {
        assert_eq!(world.running("job"), 0);
        world.create(member);
        world.create(pod(&format!("late-{}", world.now.0)));
        world.settle();
    }
    assert_eq!((world.running("job"), world.running("late"), world.placeholders_made), (4, 0, 0));
}

#[test]
fn a_controller_that_makes_one_pod_at_a_time_gets_placeholders() {
    let mut world = World::with_nodes(1);
    world.create(made_by_job(first_of("set", 3)));
    world.run_for("3s");
    assert_eq!((world.running("set"), world.placeholders().len()), (1, 2));
}

#[test]
fn two_gangs_never_split_the_cluster() {
    let mut world = World::with_nodes(4);
    let (first, second) =
        (gang(pod("a").cpu("4").run_for("5s"), 4), gang(pod("b").cpu("4").run_for("5s"), 4));
    world.create_all(first.into_iter().zip(second).flat_map(|(a, b)| [a, b]));
    world.settle();
    assert_eq!(
        (world.running("a"), world.running("b"), world.waiting("b", Unschedulable)),
        (4, 0, 4)
    );
    world.run_for("5s");
    assert_eq!(world.running("b"), 4);
}

#[test]
fn twenty_applications_on_room_for_three_all_finish() {
    for application in [|name: &str| spark(name, 3), |name: &str| spark(name, 3).plain_submit("")] {
        let mut world = World::with_nodes(3);
        (0..20).for_each(|index| world.submit(application(&format!("app{index}")).run_for("5s")));
        world.run_for("1m");
        assert_eq!(world.in_phase("app", Phase::Succeeded), 20);
        world.assert_at_rest();
    }
}

#[test]
fn members_beyond_the_minimum_are_scheduled_singly() {
    let mut world = World::with_nodes(1);
    world.create(pod("blocker").cpu("3"));
    world.create_all(pods(pod("w").app("w").gang("2"), 6));
    world.settle();
    assert_eq!((world.waiting("w", Unschedulable), world.waiting("w", Queued)), (2, 4));
    world.finish("blocker", 0);
    world.settle();
    assert_eq!((world.running("w"), world.waiting("w", Unschedulable)), (4, 2));
}

#[test]
fn autoscalers_see_every_member_of_a_gang_that_lacks_nodes() {
    let mut world = World::with_nodes(0);
    world.submit(spark("etl", 3));
    world.settle();
    assert!(world.waits("etl-driver", Unschedulable).contains("the cluster has no nodes"));
    let marked = |beacon: &&Stored| {
        beacon.pod.status.unscheduled.as_ref().is_some_and(|it| it.reason == Unschedulable)
    };
    assert_eq!(world.beacons().into_iter().filter(marked).count(), 3);
    world.add_node(node("new"));
    world.settle();
    assert_eq!((world.running("etl"), world.beacons().len()), (4, 0));
}

#[test]
fn room_that_another_scheduler_takes_before_the_first_bind_undoes_the_admission() {
    let mut world = World::with_nodes(1);
    let members = gang(made_by_job(pod("job")), 4);
    world.create(members[0].clone());
    world.settle();
    world.create(pod("foreign").scheduler("other").on_node("n-0"));
    world.create_all(members[1..].to_vec());
    world.run_for("10s");
    assert_eq!((world.running("job"), world.waiting("job", Unschedulable)), (0, 4));
}

#[test]
fn a_gang_submitted_again_while_the_old_one_terminates_starts_whole() {
    let mut world = World::with_nodes(2);
    let member = pod("old").app("train").gang("3").cpu("2").annotation(script::STOP_TAKES, "30s");
    world.create_all(pods(member.clone(), 3));
    world.settle();
    (0..3).for_each(|index| world.delete(&format!("old-{index}")));
    world.settle();
    world.create_all(pods(member.renamed("new"), 3));
    world.run_for("5s");
    assert!([0, 3].contains(&world.running("new")), "{} of 3 are bound", world.running("new"));
}

#[test]
fn a_tight_resource_quota_means_no_placeholders_and_a_tighter_one_means_waiting() {
    let mut world = World::with_nodes(1);
    world.set_headroom(2000);
    world.submit(spark("etl", 3));
    world.settle();
    assert!(world.waits("etl-driver", Queued).ends_with("short by 1 cpu"));
    world.set_headroom(3000);
    world.settle();
    assert_eq!((world.running("etl"), world.placeholders_made), (4, 0));
}

#[test]
fn a_gang_short_of_resource_quota_wakes_when_anothers_slots_go() {
    let mut world = World::with_nodes(4);
    world.set_headroom(3000);
    world.create(first_of("a", 4));
    world.settle();
    world.create(first_of("b", 3));
    world.run_for("1h");
    assert!(!world.events("SlotsExpired").is_empty());
    world.assert_running("b", 1);
}
