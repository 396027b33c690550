//! What autoscalers are shown: each missing member once, within budgets.

use muster::engine::Action;
use muster::engine::health::{Exclusion, MANUAL_EXCLUSION, Scope, Stored};
use muster::model::{Resource, Toleration};
use serde_json::{Value, json};

use crate::world::WaitReason::*;
use crate::world::*;

fn exclude(world: &mut World, machine: NodeBuilder) {
    world.add_node(machine.clone());
    let until = world.now + std::time::Duration::from_hours(10);
    let exclusion = Exclusion::new(Scope::Everyone, world.now, until, "test".into(), Vec::new());
    let stored =
        Stored { node_uid: world.nodes[machine.name()].uid.clone(), exclusions: vec![exclusion] };
    world.add_node(machine.annotation(MANUAL_EXCLUSION, &stored.to_annotation()));
    world.settle();
}

fn led_by_one(name: &str, groups: &[(u32, &str, &str)]) -> PodBuilder {
    let group = |(at, (count, cpu, memory)): (usize, &(u32, &str, &str))| json!({"name": format!("g{at}"), "minMember": count, "minResource": {"cpu": cpu, "memory": memory}});
    let stated = Value::from_iter(groups.iter().enumerate().map(group)).to_string();
    let lead = pod(name).cpu(groups[0].1).memory(groups[0].2);
    lead.annotation(keys::TASK_GROUPS, &stated).annotation(keys::TASK_GROUP_NAME, "g0")
}

fn protections(world: &World) -> Vec<(String, [bool; 2])> {
    let binds = world.actions.iter().flatten().filter_map(|(_, action)| match action {
        Action::Bind(it) => Some((it.pod.name.to_string(), it.protect)),
        _ => None,
    });
    let mut all: Vec<_> = binds.collect();
    all.sort();
    all
}

#[test]
fn beside_an_excluded_node_only_the_members_without_room_are_shown() {
    let mut world = World::with_nodes(1);
    exclude(&mut world, node("bad").cpu("8"));
    world.create_all(gang(pod("g").cpu("3"), 3));
    world.run_for("5s");
    assert_eq!((world.shown(), world.beacons().len(), world.staked()), (2, 2, vec!["bad", "n-0"]));
    world.restart();
    world.run_for("5s");
    assert_eq!((world.shown(), world.beacons().len(), world.staked()), (2, 2, vec!["bad", "n-0"]));
    world.add_nodes(node("new"), 2);
    world.settle();
    assert_eq!((world.running("g"), world.shown(), world.staked().len()), (3, 0, 0));
}

#[test]
fn the_pods_of_a_namespace_share_a_stake_that_outlasts_the_first() {
    let mut world = World::with_nodes(1);
    world.actions = Some(Vec::new());
    exclude(&mut world, node("bad"));
    world.create_all(pods(pod("p").cpu("4"), 4));
    world.run_for("5s");
    assert_eq!((world.shown(), world.beacons().len(), world.staked()), (3, 3, vec!["bad"]));
    world.add_node(node("new"));
    world.run_for("5s");
    assert_eq!((world.shown(), world.staked()), (2, vec!["bad"]));
    // Consolidation would move the second back towards the excluded node.
    assert_eq!(protections(&world), [("p-0".into(), [false; 2]), ("p-1".into(), [true; 2])]);
}

#[test]
fn a_job_that_fails_everywhere_buys_no_node() {
    let mut world = World::new("");
    world.add_node(node("only"));
    for attempt in 0..2 {
        world.create(pod(&format!("try-{attempt}")).app("job").fails("1s", 1));
        world.run_for("5s");
    }
    world.create(pod("last").app("job"));
    world.run_for("1m");
    assert!(world.waits("last", Unschedulable).contains("failing this application"));
    assert_eq!((world.beacons().len(), world.staked().len()), (0, 0));
}

#[test]
fn gang_members_are_kept_from_consolidation_unless_they_say_otherwise() {
    let mut world = World::with_nodes(4);
    world.actions = Some(Vec::new());
    world.create_all(gang(pod("a"), 1));
    world.create_all(gang(pod("b").annotation(keys::DO_NOT_DISRUPT, "false"), 1));
    world.create(pod("c"));
    world.submit(spark("d", 1).driver(|it| it.annotation(keys::SAFE_TO_EVICT, "true")));
    world.settle();
    let protected: Vec<_> = protections(&world).into_iter().map(|it| it.1).collect();
    assert_eq!(protected, [[true, true], [false, true], [false; 2], [true, false], [false; 2]]);
}

#[test]
fn a_large_gang_is_shown_in_batches_until_it_starts() {
    let mut world = World::new("");
    world.audits = false;
    world.create(first_of("g", 1200));
    for (round, shown) in [500, 500, 200].into_iter().enumerate() {
        world.run_for("20s");
        assert_eq!((world.shown(), world.staked().len()), (shown, round * 5));
        world.add_nodes(node(&format!("batch-{round}")).cpu("100"), 5);
    }
    world.run_for("5s");
    assert_eq!((world.running("g"), world.shown(), world.staked().len()), (1, 0, 0));
}

#[test]
fn bytes_and_namespaces_have_budgets() {
    let mut world = World::new("");
    world.audits = false;
    let note = json!({"note": "x".repeat(30_000)});
    let groups =
        json!([{"name": "g", "minMember": 300, "minResource": {"cpu": 1}, "annotations": note}]);
    let fat = pod("fat").annotation(keys::TASK_GROUPS, &groups.to_string()).namespace("fat");
    world.create(fat.annotation(keys::TASK_GROUP_NAME, "g"));
    world.settle();
    assert_eq!(world.beacons().len(), 500 / 8);
    world.create_all((0..6).map(|at| first_of(&format!("g{at}"), 1000)));
    world.run_for("5s");
    assert_eq!(world.beacons().len(), 500 / 8 + 2000 + 2 * 10);
}

#[test]
fn what_an_autoscaler_thinks_fits_is_packed_or_asked_for_again() {
    let mut world = World::new("");
    for (at, (cpu, memory)) in
        [(8, 16), (8, 16), (32, 64), (16, 128), (16, 128)].into_iter().enumerate()
    {
        let machine = node(&format!("n-{at}")).cpu(&format!("{}m", cpu * 1000 - 100));
        world.add_node(machine.memory(&format!("{}Mi", memory * 1024 - 10)));
    }
    world.create(led_by_one("tight", &[(1, "2", "16Gi"), (19, "2", "2Gi"), (19, "1", "14Gi")]));
    world.settle();
    world.assert_running("tight", 1);

    // The room adds up, and no plan has it all.
    let mut world = World::with_nodes(2);
    world.create(led_by_one("odd", &[(1, "2", "1Gi"), (2, "3", "1Gi")]));
    world.settle();
    assert_eq!((world.shown(), world.staked().len()), (3, 0));
    world.run_for("20s");
    assert_eq!((world.shown(), world.staked().len()), (1, 2));
}

#[test]
fn nodes_that_do_not_complete_a_gang_are_given_back_and_asked_for_later() {
    let mut world = World::new("");
    world.create_all(gang(pod("g").cpu("3"), 4));
    world.run_for("10s");
    world.add_nodes(node("n"), 3);
    world.run_for("4m");
    assert_eq!(world.shown(), 4);
    world.run_for("2m");
    assert_eq!((world.shown(), world.events("NodesGivenBack").len()), (0, 1));
    (0..3).for_each(|at| world.remove_node(&format!("n-{at}")));
    world.run_for("15m");
    assert_eq!(world.shown(), 4);
    world.add_nodes(node("again"), 3);
    world.settle();
    world.create(pod("small").cpu("2"));
    world.settle();
    world.assert_running("small", 0);
    world.add_node(node("last"));
    world.settle();
    world.assert_running("g", 4);
}

#[test]
fn small_jobs_that_borrow_a_waiting_gangs_quota_cost_few_writes() {
    let mut world = World::with_queues("{name: default, resources: {max: {vcore: 101}}}", 1);
    world.submit(spark("big", 100));
    world.run_for("1m");
    let before = (world.placeholders_made, world.conditions_written);
    for at in 0..20 {
        world.create(pod(&format!("small-{at}")).run_for("3s"));
        world.run_for("10s");
    }
    assert_eq!(world.in_phase("small", Phase::Succeeded), 20);
    assert!(world.placeholders_made == before.0 && world.conditions_written < before.1 + 40);

    world.create(pod("long"));
    world.run_for("2m");
    assert_eq!(world.shown(), 0);
    world.delete("long");
    world.run_for("6m");
    assert_eq!(world.shown(), 101);
}

#[test]
fn refused_placeholders_are_told_of_once_and_tried_one_at_a_time() {
    let mut world = World::new("");
    world.actions = Some(Vec::new());
    world.refuses = |action| matches!(action, Action::CreatePlaceholder(_)).then_some(403);
    world.submit(spark("big", 100));
    world.run_for("1h");
    let tries =
        world.actions.iter().flatten().filter(|it| matches!(it.1, Action::CreatePlaceholder(_)));
    assert_eq!(
        (tries.count(), world.events("PlaceholderRefused").len(), world.shown()),
        (105, 1, 1)
    );
    world.refuses = |_| None;
    world.run_for("31m");
    assert_eq!(world.shown(), 101);
}

#[test]
fn absent_members_are_planned_with_what_admission_adds() {
    let mut world = World::new("");
    world.add_node(node("tainted").cpu("5").taint("gpu", "", "NoSchedule"));
    world.add_node(node("plain").cpu("1"));
    world.admission = |shape| {
        let any = Toleration { operator: "Exists".into(), ..Toleration::default() };
        shape.node_rules.tolerations.push(any);
        shape.requests.set(&Resource::Cpu, 2000);
    };
    world.create(led_by_one("fits", &[(1, "1", "1Gi"), (2, "1", "1Gi")]));
    world.settle();
    assert_eq!(
        (world.running("fits"), world.placeholders().len(), world.placeholders_made),
        (1, 2, 2)
    );
    // By its estimate this one would start, and never be whole.
    world.add_node(node("small").cpu("2"));
    world.create(led_by_one("short", &[(1, "1", "1Gi"), (1, "1", "1Gi")]));
    world.settle();
    world.assert_running("short", 0);
}
