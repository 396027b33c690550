//! Admission, placeholders, swaps and timeouts.

use muster::engine::{Action, Object};
use muster::model::{Resource, ResourceQuota};
use serde_json::json;

use crate::world::WaitReason::*;
use crate::world::*;

fn cluster(nodes: usize) -> World {
    let mut world = World::new("");
    world.add_nodes(node("n"), nodes);
    world
}

/// A gang whose absent members never come, so that its placeholders can be looked at.
fn first_of(name: &str, size: u32) -> PodBuilder {
    pod(&format!("{name}-0")).app(name).gang(&size.to_string())
}

fn made_by_job(member: PodBuilder) -> PodBuilder {
    member.merge(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "job", "uid": "j", "controller": true}]}}))
}

fn timing_out(member: PodBuilder, parameters: &str) -> Vec<PodBuilder> {
    gang(member.cpu("4").annotation(keys::POLICY_PARAMETERS, parameters), 2)
}

fn set_headroom(world: &mut World, millicores: i128) {
    let headroom = [(Resource::Cpu, millicores)].into_iter().collect();
    let quota = ResourceQuota { namespace: "default".into(), name: "quota".into(), headroom };
    world.set("quota", Object::ResourceQuota(quota));
}

#[test]
fn a_driver_is_bound_after_its_placeholders_and_its_executors_are_swapped_in() {
    let mut world = cluster(1);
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
    let mut world = cluster(2);
    world.create_all(gang(pod("mpi").cpu("2"), 4));
    world.settle();
    assert_eq!((world.running("mpi"), world.placeholders_made), (4, 0));
}

#[test]
fn a_controller_is_given_a_moment_and_its_gang_keeps_its_room_meanwhile() {
    let mut world = cluster(1);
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
    let mut world = cluster(1);
    world.create(made_by_job(first_of("set", 3)));
    world.run_for("3s");
    assert_eq!((world.running("set"), world.placeholders().len()), (1, 2));
}

#[test]
fn two_gangs_never_split_the_cluster() {
    let mut world = cluster(4);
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
        let mut world = cluster(3);
        (0..20).for_each(|index| world.submit(application(&format!("app{index}")).run_for("5s")));
        world.run_for("1m");
        assert_eq!(world.in_phase("app", Phase::Succeeded), 20);
        world.assert_at_rest();
    }
}

#[test]
fn members_beyond_the_minimum_are_scheduled_singly() {
    let mut world = cluster(1);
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
    let mut world = cluster(0);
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
fn a_lost_placeholder_is_replaced_and_one_on_a_leaving_node_moves() {
    let mut world = cluster(1);
    world.create(first_of("g", 3));
    world.settle();
    let lost = world.placeholders()[0].pod.name.clone();
    world.delete(&lost);
    world.run_for("2s");
    assert_eq!(world.placeholders().len(), 2);
    world.add_node(node("other"));
    world.add_node(node("n-0").taint("karpenter.sh/disrupted", "", "NoSchedule"));
    world.settle();
    let nodes: Vec<_> =
        world.placeholders().iter().map(|placeholder| placeholder.pod.node.as_deref()).collect();
    assert_eq!(nodes, [Some("other"); 2]);
}

#[test]
fn unused_slots_go_with_the_application_or_after_one_timeout() {
    let mut world = cluster(2);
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
fn a_timeout_fails_a_hard_gang_splits_a_soft_one_and_leaves_others_whole() {
    let outcome = |parameters: &str| {
        let mut world = cluster(1);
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
fn a_low_estimate_grows_ahead_of_a_rival_and_an_event_gives_both_sizes() {
    let mut world = cluster(2);
    let low = json!({"minResource": {"cpu": "1"}});
    world.create(pod("blocker").cpu("4").run_for("5s"));
    world.submit(spark("etl", 3).executors(|executor| executor.cpu("2")).estimate(low));
    world.create(pod("rival").cpu("4"));
    world.run_for("10s");
    assert_eq!((world.running("etl"), world.running("rival")), (4, 0));
    assert!(
        world.events("SlotsResized")[0]
            .contains("sized at 1 cpu, 1408Mi memory, but this pod requests 2 cpu")
    );
}

#[test]
fn the_first_member_corrects_the_remaining_placeholders() {
    for (cpu, millicores) in [("2", 2000), ("500m", 500)] {
        let mut world = cluster(2);
        let groups = json!([{"name": "w", "minMember": 3, "minResource": {"cpu": 1}}]).to_string();
        world.create(pod("head").app("g").annotation(keys::TASK_GROUPS, &groups));
        world.settle();
        world.create(pod("worker").app("g").annotation(keys::TASK_GROUP_NAME, "w").cpu(cpu));
        world.settle();
        let size =
            |placeholder: &Stored| placeholder.pod.occupant.shape.requests.get(&Resource::Cpu);
        assert_eq!(world.placeholders().into_iter().map(size).collect::<Vec<_>>(), [millicores; 2]);
        assert_eq!(world.running("worker"), 1);
    }
}

#[test]
fn a_member_that_needs_another_node_takes_its_slot_there() {
    let mut world = World::new(&queues("{name: q, resources: {max: {vcore: 3}}}"));
    world.add_node(node("spot").cpu("64"));
    world.add_node(node("steady").cpu("2").label("kind", "steady"));
    let steady = |executor: PodBuilder| executor.node_selector("kind", "steady");
    world.submit(
        spark("etl", 2).queue("root.q").executors(steady).estimate(json!({"nodeSelector": null})),
    );
    world.settle();
    assert!(world.named("etl-exec").all(|executor| executor.pod.node.as_deref() == Some("steady")));
    assert_eq!((world.running("etl"), world.placeholders().len()), (3, 0));
}

#[test]
fn gangs_that_all_need_to_grow_finish_oldest_first() {
    let mut world = World::new(&queues("{name: q, resources: {max: {vcore: 8}}}"));
    world.add_node(node("n").cpu("64"));
    for name in ["old", "young"] {
        let low = json!({"minResource": {"cpu": "1"}});
        world.submit(
            spark(name, 3)
                .queue("root.q")
                .executors(|it| it.cpu("1500m"))
                .estimate(low)
                .run_for("5s"),
        );
    }
    world.run_for("1m");
    assert!(world.pod("old-driver").ended_at < world.pod("young-driver").ended_at);
    world.assert_at_rest();
}

#[test]
fn a_lost_members_quota_is_held_for_its_replacement_but_not_for_ever() {
    let mut world = World::new(&queues("{name: q, resources: {max: {vcore: 3}}}"));
    world.add_nodes(node("n"), 1);
    let member = pod("g").app("g").gang("3").queue("root.q");
    world.create_all(pods(member.clone(), 3));
    world.create(pod("rival").queue("root.q"));
    world.settle();
    world.evict("g-0");
    world.run_for("10s");
    world.create(member.renamed("g-3"));
    world.settle();
    assert_eq!((world.running("g"), world.running("rival")), (3, 0));
    world.evict("g-1");
    world.run_for("31s");
    assert_eq!(world.running("rival"), 1);
}

#[test]
fn a_refused_placeholder_leaves_the_gang_whole() {
    let mut world = cluster(1);
    world.refuses = |action| matches!(action, Action::CreatePlaceholder(_)).then_some(403);
    world.create_all([first_of("g", 4), pod("rival")]);
    world.run_for("1m");
    assert_eq!((world.running("g"), world.running("rival")), (1, 0));
    assert!(world.events("NoPlaceholders")[0].contains("the model says no"));
}

#[test]
fn a_tight_resource_quota_means_no_placeholders_and_a_tighter_one_means_waiting() {
    let mut world = cluster(1);
    set_headroom(&mut world, 2000);
    world.submit(spark("etl", 3));
    world.settle();
    assert!(world.waits("etl-driver", Queued).ends_with("short by 1 cpu"));
    set_headroom(&mut world, 3000);
    world.settle();
    assert_eq!((world.running("etl"), world.placeholders_made), (4, 0));
}

#[test]
fn a_placeholder_that_a_finalizer_holds_is_not_bound_over() {
    let mut world = World::new("");
    world.add_node(node("tight").cpu("2"));
    world.create(first_of("g", 2));
    world.settle();
    let held = world.placeholders()[0].pod.name.clone();
    world.edit(&held, |placeholder| placeholder.finalizer = true);
    world.create(first_of("g", 2).renamed("g-1"));
    world.run_for("10s");
    assert_eq!(world.node_of("g-1"), None);
    world.add_node(node("spare"));
    world.settle();
    assert_eq!(world.node_of("g-1"), Some("spare"));
}

#[test]
fn a_node_is_fenced_for_a_swap_only_if_another_schedulers_pod_would_fit() {
    for (rival_cpu, is_fenced) in [("1", true), ("3", false)] {
        let mut world = World::new("");
        world.add_node(node("tight").cpu("2"));
        world.create_all([first_of("g", 2), pod("rival").scheduler("other").cpu(rival_cpu)]);
        world.settle();
        world.create(first_of("g", 2).renamed("g-1"));
        assert!(world.run_until("1s", |world| world.placeholders().is_empty()));
        assert_eq!(world.nodes["tight"].fenced, is_fenced);
        assert!(world.run_until("1s", |world| world.running("g") == 2));
        assert_eq!(world.nodes["tight"].fenced, is_fenced);
        world.settle();
        assert!(!world.nodes["tight"].fenced);
    }
}

#[test]
fn room_that_another_scheduler_takes_before_the_first_bind_undoes_the_admission() {
    let mut world = cluster(1);
    let members = gang(made_by_job(pod("job")), 4);
    world.create(members[0].clone());
    world.settle();
    world.create(pod("foreign").scheduler("other").on_node("n-0"));
    world.create_all(members[1..].to_vec());
    world.run_for("10s");
    assert_eq!((world.running("job"), world.waiting("job", Unschedulable)), (0, 4));
}

#[test]
fn a_driver_whose_settings_never_come_runs_alone_after_thirty_seconds() {
    let mut world = cluster(1);
    world.answers_inference = false;
    world.submit(spark("etl", 2).plain_submit(""));
    world.run_for("29s");
    assert_eq!(world.running("etl"), 0);
    world.run_for("2s");
    assert_eq!((world.running("etl"), world.events("GangNotInferred").len()), (3, 1));
}

#[test]
fn a_malformed_or_unsupported_pod_is_rejected_and_stops_nobody() {
    let mut world = cluster(1);
    world.create(pod("bad").annotation(keys::TASK_GROUPS, r#"[{"name": "w"}]"#));
    world.create(pod("devices").spec(json!({"resourceClaims": [{"name": "gpu"}]})));
    world.create(pod("gated").spec(json!({"schedulingGates": [{"name": "later"}]})));
    world.create(pod("good"));
    world.settle();
    assert!(world.waits("bad", Rejected).contains("[0].minMember is missing"));
    assert!(world.waits("devices", Rejected).contains("spec.resourceClaims"));
    assert_eq!(world.running(""), 1);
    world.edit("gated", |gated| gated.pod.gated = false);
    world.settle();
    assert_eq!(world.running(""), 2);
}

#[test]
fn a_refused_binding_is_tried_again_and_charged_once() {
    let mut world = cluster(1);
    world.refuses = |action| matches!(action, Action::Bind(_)).then_some(403);
    world.create(pod("p").run_for("1s"));
    world.run_for("10s");
    assert!(world.waits("p", Queued).contains("its Binding was refused"));
    world.refuses = |_| None;
    world.run_for("1m");
    world.assert_at_rest();
}
