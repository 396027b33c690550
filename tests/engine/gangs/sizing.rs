//! Learning the size of a gang, and correcting a wrong estimate.

use muster::model::Resource;
use serde_json::json;

use crate::world::*;

#[test]
fn a_driver_whose_settings_never_come_runs_alone_after_thirty_seconds() {
    let mut world = World::with_nodes(1);
    world.answers_inference = false;
    world.submit(spark("etl", 2).plain_submit(""));
    world.run_for("29s");
    assert_eq!(world.running("etl"), 0);
    world.run_for("2s");
    assert_eq!((world.running("etl"), world.events("GangNotInferred").len()), (3, 1));
}

#[test]
fn a_gang_is_still_sized_when_its_first_pod_goes_during_inference() {
    let mut world = World::with_nodes(1);
    world.answers_inference = false;
    world.create_all(pods(pod("j").app("j").gang("auto").cpu("2"), 4));
    world.run_for("10ms");
    world.delete("j-0");
    world.run_for("20s");
    assert_eq!(world.inferences_asked, 2, "the answer for j-0 is of no use once it has gone");
}

#[test]
fn a_waiting_gang_whose_first_pod_was_replaced_is_sized_by_the_new_one() {
    let mut world = World::with_nodes(2);
    world.create(first_of("g", 3).cpu("40"));
    world.settle();
    world.create(first_of("g", 3).renamed("g-1"));
    world.settle();
    world.delete("g-0");
    world.run_for("1h");
    world.assert_running("g", 1);
}

#[test]
fn a_low_estimate_grows_ahead_of_a_rival_and_an_event_gives_both_sizes() {
    let mut world = World::with_nodes(2);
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
        let mut world = World::with_nodes(2);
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
fn an_executor_that_only_its_own_driver_is_in_the_way_of_holds_no_node_for_good() {
    let mut world = World::with_nodes(1);
    world.submit(
        spark("etl", 1).executors(|it| it.cpu("4")).estimate(json!({"minResource": {"cpu": "1"}})),
    );
    world.settle();
    world.create(pod("small").namespace("other"));
    world.run_for("1h");
    world.assert_running("small", 1);
}

#[test]
fn growth_that_can_never_fit_the_max_says_so_and_holds_no_turn() {
    let mut world = World::with_queues("{name: q, resources: {max: {vcore: 4}}}", 4);
    world.submit(
        spark("etl", 1)
            .queue("root.q")
            .executors(|it| it.cpu("4"))
            .estimate(json!({"minResource": {"cpu": "1"}})),
    );
    world.settle();
    world.create(pod("small").queue("root.q"));
    world.run_for("1h");
    world.assert_running("small", 1);
}
