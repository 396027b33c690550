//! Gangs that stay within one zone or rack.

use std::collections::BTreeSet;

use crate::world::*;

const WITHIN: &str = keys::WITHIN[0];

/// Rack `a` has the first number of nodes, and so on. Each has 4 CPUs and is named after its rack.
fn with_racks(mut world: World, sizes: &[usize]) -> World {
    for (rack, size) in ["a", "b", "c", "d"].into_iter().zip(sizes) {
        world.add_nodes(node(rack).cpu("4").label(RACK, rack), *size);
    }
    world
}

fn racks_of(world: &World, prefix: &str) -> String {
    let pods = world.named(prefix).filter(|it| it.takes_room());
    let racks: BTreeSet<_> = pods.filter_map(|it| it.pod.node.as_ref()?.chars().next()).collect();
    racks.into_iter().collect()
}

#[test]
fn a_gang_takes_the_tightest_domain_or_waits_and_says_why() {
    for key in keys::WITHIN {
        let mut world = with_racks(World::new(""), &[5, 2, 3]);
        world.add_nodes(node("unlabelled").cpu("4"), 3);
        world.create_all(gang(pod("three").cpu("4").annotation(key, RACK), 3));
        world.create_all(gang(pod("six").cpu("4").annotation(key, RACK), 6));
        world.create(pod("typo").annotation(key, "rack"));
        world.settle();
        assert_eq!((racks_of(&world, "three"), world.running("six")), ("c".into(), 0));
        for (name, phrase) in
            [("six-0", "were outside sandbox.muster.dev/rack=a"), ("typo", "had no label rack")]
        {
            let message = world.waits(name, WaitReason::Unschedulable);
            assert!(message.contains(phrase), "{message}");
        }
    }
}

#[test]
fn a_preference_takes_one_domain_or_else_as_few_as_it_can() {
    for key in keys::PREFER_WITHIN {
        for (size, racks) in [(2, "c"), (6, "bd"), (13, "abcdu")] {
            let mut world = with_racks(World::new(""), &[1, 4, 2, 3]);
            world.add_nodes(node("unlabelled").cpu("4"), 3);
            world.create_all(gang(pod("team").cpu("4").annotation(key, RACK), size));
            world.settle();
            assert_eq!((world.running("team"), racks_of(&world, "team")), (size, racks.into()));
        }
    }
}

#[test]
fn a_preferred_rack_lies_within_the_required_zone() {
    let mut world = World::new("");
    for (name, zone, rack, count) in
        [("a", "east", "1", 2), ("b", "east", "2", 1), ("c", "west", "1", 1), ("d", "west", "2", 3)]
    {
        world.add_nodes(node(name).cpu("4").zone(zone).label(RACK, rack), count);
    }
    world.create_all(gang(
        pod("team").cpu("4").annotation(WITHIN, ZONE).annotation(keys::PREFER_WITHIN[0], RACK),
        3,
    ));
    world.settle();
    assert_eq!(racks_of(&world, "team"), "d");
}

#[test]
fn later_executors_and_replacements_follow_the_driver_across_a_restart() {
    let mut world = with_racks(World::new(""), &[4, 8]);
    world.submit(spark("etl", 2).pods(|it| it.cpu("4")).driver(|it| it.annotation(WITHIN, RACK)));
    world.run_for("10s");
    world.restart();
    world.scale_executors("etl-driver", 5);
    world.run_for("30s");
    assert_eq!((world.running("etl"), racks_of(&world, "etl")), (4, "a".into()));
    // An autoscaler sees stand-ins that name the rack, and not the executors themselves.
    let asks_for_rack = |it: &&Stored| it.pod.occupant.shape.node_rules.selector.has(RACK, "a");
    assert_eq!(world.beacons().into_iter().filter(asks_for_rack).count(), 2);
    let node = world.named("etl-exec").find_map(|it| it.pod.node.clone()).unwrap();
    world.remove_node(&node);
    world.add_nodes(crate::world::node("anew").cpu("4").label(RACK, "a"), 3);
    world.run_for("2m");
    assert_eq!((world.running("etl"), racks_of(&world, "etl")), (6, "a".into()));
}

#[test]
fn only_the_groups_that_state_a_topology_are_tied() {
    let mut world = with_racks(World::new(""), &[2, 1]);
    world.add_node(node("head").cpu("1").label("pool", "cpu"));
    let groups = format!(
        r#"[{{"name": "head", "minMember": 1, "minResource": {{"cpu": 1}}, "nodeSelector": {{"pool": "cpu"}}}},
            {{"name": "work", "minMember": 2, "minResource": {{"cpu": 4}}, "annotations": {{"{WITHIN}": "{RACK}"}}}}]"#
    );
    let member = |name: &str| {
        pod(name)
            .app("ray")
            .annotation(keys::TASK_GROUPS, &groups)
            .annotation(keys::TASK_GROUP_NAME, name)
    };
    world.create(member("head").cpu("1").node_selector("pool", "cpu"));
    world.run_for("10s");
    world.create_all(pods(member("work").cpu("4").annotation(WITHIN, RACK), 2));
    world.settle();
    assert_eq!((world.running(""), racks_of(&world, "work")), (3, "a".into()));
}

#[test]
fn a_rack_sized_gang_behind_a_stream_of_small_jobs_starts_and_the_other_racks_work_on() {
    crate::faults::for_each_seed(3, |seed| {
        let (mut world, mut random) =
            (with_racks(World::new(""), &[3, 3, 3]), fastrand::Rng::with_seed(seed));
        world.audits = false;
        for round in 0..360 {
            world.create(
                pod(&format!("small-{round}"))
                    .cpu("2")
                    .run_for(&format!("{}s", random.u32(60..300))),
            );
            if round == 60 {
                world.create_all(gang(pod("rack").cpu("4").annotation(WITHIN, RACK), 3));
            }
            world.run_for("10s");
            let busy = world.running("small");
            assert!(round < 60 || busy >= 10, "{busy} run in round {round}");
        }
        assert_eq!((world.running("rack"), racks_of(&world, "rack").len()), (3, 1));
    });
}

#[test]
fn a_preemption_evicts_only_in_the_rack_that_loses_least() {
    let queues = "{name: low}, {name: high, resources: {guaranteed: {vcore: 12}}}";
    let mut world = with_racks(World::with_queues(queues, 0), &[3, 3, 3]);
    // The youngest pods are scattered, and b's are the youngest in sum.
    for name in ["a-0", "c-0", "a-1", "c-1", "b-0", "b-1", "b-2", "a-2", "c-2"] {
        world.create(
            pod(&format!("on-{name}")).cpu("4").queue("root.low").node_selector(HOSTNAME, name),
        );
        world.run_for("10m");
    }
    world.create_all(gang(pod("rack").cpu("4").queue("root.high").annotation(WITHIN, RACK), 3));
    world.run_for("2m");
    world.preempted.sort();
    assert_eq!(world.preempted, ["on-b-0", "on-b-1", "on-b-2"]);
    assert_eq!((world.running("rack"), racks_of(&world, "rack")), (3, "b".into()));
}

#[test]
fn autoscalers_are_shown_placeholders_that_draw_each_other_into_one_zone() {
    let mut world = World::new("");
    world.create_all(gang(pod("team").cpu("4").annotation(WITHIN, ZONE), 3));
    world.run_for("20s");
    assert_eq!(world.beacons().len(), 1);
    world.add_node(node("first").cpu("4").zone("east"));
    world.run_for("20s");
    let is_drawn = |it: &&Stored| {
        it.pod.occupant.shape.pod_affinity.required.iter().any(|it| it.topology_key == ZONE)
    };
    assert_eq!(
        (world.beacons().into_iter().filter(is_drawn).count(), world.staked()),
        (2, vec!["first"])
    );
}

#[test]
fn a_drivers_preference_does_not_undo_its_executors_requirement() {
    let mut world = with_racks(World::new(""), &[3, 2]);
    let application =
        spark("etl", 1).pods(|it| it.cpu("4")).executors(|it| it.annotation(WITHIN, RACK));
    world.submit(application.driver(|it| it.annotation(keys::PREFER_WITHIN[0], RACK)));
    world.run_for("10s");
    world.scale_executors("etl-driver", 3);
    world.run_for("10s");
    assert_eq!((world.running("etl"), racks_of(&world, "etl")), (2, "b".into()));
}
