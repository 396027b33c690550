//! Nodes that hold an application's blocks.

use std::collections::BTreeSet;

use muster::engine::Action;
use muster::engine::block_service::{BLOCKS, USES_SERVICE, release};

use crate::world::*;

const ALL: [&str; 3] = [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT, BLOCKS];

fn member(app: &str, role: &str, name: &str) -> PodBuilder {
    pod(name).label(keys::SPARK_APP_ID, app).label(keys::SPARK_ROLE, role).gang("off")
}

fn start_driver(world: &mut World, app: &str) {
    world.create(member(app, "driver", app).cpu("0"));
}

/// Runs an executor that uses the service on this node, and lets it go idle.
fn leave_blocks(world: &mut World, app: &str, node: &str) {
    let name = format!("{app}-exec-{}", world.now.0);
    let executor = member(app, "executor", &name).label(USES_SERVICE, "true");
    world.create(executor.node_selector(HOSTNAME, node).run_for("1s"));
    world.run_for("3s");
}

fn annotations<'a>(world: &'a World, node: &str) -> Vec<&'a str> {
    world.nodes[node].annotations.iter().map(|(key, _)| key.as_str()).collect()
}

fn with_blocks_on_a(app: &str) -> World {
    let mut world = World::new("");
    world.add_node(node("a"));
    start_driver(&mut world, app);
    leave_blocks(&mut world, app, "a");
    world
}

#[test]
fn a_node_is_kept_until_the_last_application_with_blocks_there_ends() {
    let mut world = with_blocks_on_a("first");
    start_driver(&mut world, "second");
    leave_blocks(&mut world, "second", "a");
    world.finish("first", 0);
    world.settle();
    assert_eq!(annotations(&world, "a"), ALL);
    world.delete("second");
    world.run_for("1m");
    assert_eq!(annotations(&world, "a"), [""; 0]);
}

#[test]
fn drivers_and_other_applications_keep_no_node() {
    let mut world = World::new("");
    world.add_node(node("a"));
    world.submit(spark("plain", 1));
    world.create(member("etl", "driver", "etl").label(USES_SERVICE, "true"));
    world.settle();
    assert_eq!((world.running(""), annotations(&world, "a").len()), (3, 0));
}

#[test]
fn executors_go_back_to_their_blocks_while_there_is_room() {
    let mut world = with_blocks_on_a("etl");
    world.add_node(node("emptier").cpu("64"));
    world.restart();
    world.create(member("other", "executor", "other"));
    world.create_all(pods(member("etl", "executor", "next").cpu("3"), 2));
    world.settle();
    let nodes = ["next-0", "next-1", "other"].map(|name| world.node_of(name).unwrap());
    assert_eq!(nodes, ["a", "emptier", "emptier"]);
    assert_eq!(annotations(&world, "emptier"), ALL);
}

#[test]
fn an_application_that_ends_while_no_scheduler_runs_is_released() {
    let mut world = with_blocks_on_a("etl");
    world.finish("etl", 0);
    world.collect_garbage();
    world.restart();
    world.settle();
    assert_eq!(annotations(&world, "a"), [""; 0]);
}

#[test]
fn a_new_node_of_the_same_name_has_no_blocks() {
    let mut world = with_blocks_on_a("etl");
    world.add_node(node("b"));
    world.create(member("etl", "executor", "survivor").node_selector(HOSTNAME, "b"));
    world.settle();
    world.remove_node("a");
    world.settle();
    world.add_node(node("a"));
    world.settle();
    assert_eq!((annotations(&world, "a").len(), annotations(&world, "b").len()), (0, 3));
}

#[test]
fn a_refused_write_is_tried_again() {
    let refuses_patches = |action: &Action| matches!(action, Action::PatchNode(_)).then_some(403);
    let mut world = with_blocks_on_a("etl");
    world.add_node(node("b"));
    world.refuses = refuses_patches;
    leave_blocks(&mut world, "etl", "b");
    world.refuses = |_| None;
    world.run_for("1m");
    assert_eq!(annotations(&world, "b"), ALL);

    world.refuses = refuses_patches;
    world.finish("etl", 0);
    world.run_for("2m");
    world.refuses = |_| None;
    world.run_for("1m");
    assert_eq!((annotations(&world, "a").len(), annotations(&world, "b").len()), (0, 0));
}

#[test]
fn cleanup_removes_only_what_was_added() {
    let mut world = World::new("");
    world.add_node(node("a").annotation(keys::DO_NOT_DISRUPT, "true"));
    assert_eq!(release(&world.nodes["a"]), None);
    start_driver(&mut world, "etl");
    leave_blocks(&mut world, "etl", "a");
    assert_eq!(
        release(&world.nodes["a"]).unwrap().annotations,
        [(BLOCKS.into(), None), (keys::SCALE_DOWN_DISABLED.into(), None)]
    );
}

#[test]
fn through_faults_and_restarts_exactly_the_nodes_with_blocks_are_kept() {
    let nodes = ["plain", "pinned", "opted-out"];
    for seed in 0..60 {
        let mut world = World::new("");
        world.random.seed(seed);
        world.add_node(node("plain"));
        world.add_node(node("pinned").annotation(keys::DO_NOT_DISRUPT, "true"));
        world.add_node(node("opted-out").annotation(keys::SCALE_DOWN_DISABLED, "false"));
        let before = world.nodes.clone();
        world.faults = Faults { delay: 200, refusals: 0.0, repeats: 0.2 };
        let mut blocks = BTreeSet::new();
        for step in 0..12 {
            let (app, node) = (format!("app-{step}"), nodes[world.random.usize(..3)]);
            start_driver(&mut world, &app);
            leave_blocks(&mut world, &app, node);
            blocks.insert((app, node));
            for (app, _) in blocks.clone() {
                if world.random.f64() < 0.4 {
                    world.finish(&app, 0);
                    blocks.retain(|(other, _)| *other != app);
                }
            }
            let pause = world.random.u64(..400);
            world.run(std::time::Duration::from_millis(pause));
            if world.random.bool() {
                world.restart();
            }
            world.run_for("2s");
            for node in nodes {
                if blocks.iter().any(|(_, holder)| *holder == node) {
                    assert_eq!(annotations(&world, node), ALL, "seed {seed}");
                } else {
                    assert_eq!(world.nodes[node], before[node], "seed {seed}");
                }
            }
        }
    }
}
