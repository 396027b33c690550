//! Gangs that cannot start, and slots that nobody uses.

use crate::world::WaitReason::*;
use crate::world::*;

fn timing_out(member: PodBuilder, parameters: &str) -> Vec<PodBuilder> {
    gang(member.cpu("4").annotation(keys::POLICY_PARAMETERS, parameters), 2)
}

#[test]
fn unused_slots_go_with_the_application_or_after_one_timeout() {
    let mut world = World::with_nodes(2);
    world.create_all([first_of("ends", 3), first_of("stays", 3)]);
    world.settle();
    world.finish("ends-0", 0);
    world.settle();
    assert_eq!(world.placeholders().len(), 2);
    world.run_for("15m");
    assert_eq!((world.placeholders().len(), world.running("stays")), (0, 1));
    assert_eq!(world.events("SlotsExpired").len(), 1);
}

#[test]
fn a_slot_handed_back_after_the_expiry_is_released() {
    let mut world = World::with_nodes(1);
    world.create(first_of("g", 2));
    world.settle();
    world.create(first_of("g", 2).renamed("g-1").node_selector("no", "such"));
    world.run_for("20m");
    world.delete("g-1");
    world.run_for("2h");
    assert_eq!(world.placeholders().len(), 0);
}

#[test]
fn a_timeout_fails_a_hard_gang_splits_a_soft_one_and_leaves_others_whole() {
    let outcome = |parameters: &str| {
        let mut world = World::with_nodes(1);
        world.create_all(timing_out(pod("g"), parameters));
        world.run_for("59s");
        assert_eq!(world.waiting("g", Unschedulable), 2);
        world.run_for("2s");
        (world.in_phase("g", Phase::Failed), world.running("g"))
    };
    assert_eq!(outcome("placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard"), (2, 0));
    assert_eq!(outcome("placeholderTimeoutInSeconds=60 gangSchedulingStyle=Soft"), (0, 1));
    assert_eq!(outcome("placeholderTimeoutInSeconds=60"), (0, 0));
}

#[test]
fn waiting_for_quota_does_not_use_up_the_timeout() {
    let mut world = World::new(&queues("{name: q, resources: {max: {vcore: 8}}}"));
    world.add_nodes(node("n"), 2);
    world.create(pod("first").queue("root.q").run_for("5m"));
    world.create_all(timing_out(
        pod("g").queue("root.q"),
        "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard",
    ));
    world.run_for("6m");
    assert_eq!(world.running("g"), 2);
}

#[test]
fn a_hard_gang_that_loses_its_quota_to_a_higher_priority_does_not_time_out() {
    let mut world = World::with_queues("{name: q, resources: {max: {vcore: 8}}}", 2);
    world.create(pod("foreign").scheduler("other").on_node("n-0").run_for("10s"));
    world.settle();
    let hard = "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard";
    world.create_all(timing_out(pod("g").queue("root.q"), hard));
    world.settle();
    world.create(with_priority(pod("vip").queue("root.q").run_for("5m"), 10));
    world.run_for("6m");
    assert_eq!((world.running("g"), world.in_phase("g", Phase::Failed)), (2, 0));
}
