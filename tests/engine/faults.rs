//! Random work on a random cluster, with the API server and the scheduler misbehaving.
//!
//! The world checks every write. Each run must also end with all work done and nothing held.
//! `MUSTER_SEEDS=10000` runs more seeds, and `MUSTER_SEED=17` replays one.

use std::time::Duration;

use fastrand::Rng;
use muster::sandbox::pretend::script;
use serde_json::json;

use crate::world::*;

const LEAVES: [&str; 4] = ["root.p.a", "root.p.b", "root.c", "root.d"];

fn seeds(quick: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    number("MUSTER_SEED").map_or(0..number("MUSTER_SEEDS").unwrap_or(quick), |seed| seed..seed + 1)
}

fn for_each_seed(quick: u64, run: fn(u64)) {
    let fails = |seed: &u64| std::panic::catch_unwind(|| run(*seed)).is_err();
    let failed: Vec<_> = seeds(quick).filter(fails).take(8).collect();
    assert!(failed.is_empty(), "replay one of {failed:?} with MUSTER_SEED and MUSTER_TRACE");
}

/// Every max leaves room for the largest application.
fn random_queues(random: &mut Rng) -> String {
    let mut leaf = |name: &str| {
        let order = [
            "muster.dev/fifo: strict",
            "muster.dev/fifo: best-effort",
            "application.sort.policy: fair",
        ];
        format!(
            "{{name: {name}, maxapplications: {}, resources: {{guaranteed: {{vcore: {}}}, max: {{vcore: {}}}}},
              limits: [{{users: ['*'], maxapplications: 2}}], properties: {{{}, preemption.delay: 5s}}}}",
            random.u32(2..9),
            random.u32(0..6),
            random.u32(12..17),
            random.choice(order).unwrap(),
        )
    };
    let [a, b, c, d] = ["a", "b", "c", "d"].map(&mut leaf);
    queues(&format!("{{name: p, resources: {{max: {{vcore: 16}}}}, queues: [{a}, {b}]}}, {c}, {d}"))
}

fn random_cluster(seed: u64) -> (World, Rng) {
    let mut random = Rng::with_seed(seed);
    let mut world = World::new(&random_queues(&mut random));
    world.random.seed(seed);
    world.recreates_pods = true;
    world.add_nodes(node("n").cpu(random.choice(["4", "6"]).unwrap()), random.usize(4..7));
    (world, random)
}

fn submit_at_random(world: &mut World, random: &mut Rng, name: &str, with_wrong_estimates: bool) {
    let queue = random.choice(LEAVES).unwrap();
    let (priority, user) = (
        i32::from(random.u8(..8) == 0),
        json!({"user": format!("u{}", random.u8(..3))}).to_string(),
    );
    let common = |pod: PodBuilder| {
        with_priority(pod, priority).queue(queue).annotation(keys::USER_INFO, &user)
    };
    let (cpu, span) =
        (random.choice(["500m", "1", "2"]).unwrap(), format!("{}s", random.u8(1..20)));
    let member = common(pod(name))
        .cpu(cpu)
        .run_for(&span)
        .annotation(script::STOP_TAKES, &format!("{}s", random.u8(..3)));
    let size = random.usize(1..5);
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"labelSelector": {"matchLabels": {keys::LEGACY_APP_ID: name}}, "topologyKey": HOSTNAME},
    ]}}});
    match random.u8(..7) {
        0 => world.create(member.cpu("4")),
        6 => world.create_all(gang(member.spec(apart), size)),
        1 => world.create_all(pods(member.app(name), size)),
        2 => world.create_all(gang(member, size)),
        3 => world.create_all(pods(member.app(name).gang(&random.usize(1..5).to_string()), size)),
        kind => {
            let mut application = spark(name, size)
                .pods(common)
                .executors(|executor| executor.cpu(cpu))
                .run_for(&span);
            if kind == 4 {
                application = application.plain_submit("");
            } else if with_wrong_estimates && random.bool() {
                application = application
                    .estimate(json!({"minResource": {"cpu": random.choice(["1", "2"])}}));
            }
            world.submit(application);
        }
    }
}

fn drain(mut world: World) {
    world.faults.refusals = 0.0;
    world.run_for("3h");
    world.assert_at_rest();
}

#[test]
fn every_application_finishes_whole_and_within_its_limits() {
    for_each_seed(40, |seed| {
        let (mut world, mut random) = random_cluster(seed);
        world.faults.delay = random.u64(..50);
        for index in 0..30 {
            submit_at_random(&mut world, &mut random, &format!("app{index}"), false);
            world.run(Duration::from_millis(random.u64(..3000)));
        }
        world.run_for("1h");
        // Each preemption lets one application start, so there is no circle.
        assert!(
            world.preempted.iter().all(|name| name.matches('+').count() < 10),
            "{:?}",
            world.preempted
        );
        drain(world);
    });
}

#[test]
fn nothing_is_lost_or_overcommitted_under_faults_and_restarts() {
    for_each_seed(100, |seed| {
        let (mut world, mut random) = random_cluster(seed);
        world.checks_gangs = false;
        world.faults =
            Faults { delay: random.u64(..300), refusals: random.f64() / 10.0, repeats: 0.1 };
        world.create(pod("foreign").scheduler("other").cpu("1").run_for("1s"));
        for step in 0..50 {
            let victim = random.choice(
                world.pods.values().map(|stored| stored.pod.name.clone()).collect::<Vec<_>>(),
            );
            let victim = victim.filter(|name| name != "foreign");
            let machine = random.choice(world.nodes.keys().cloned().collect::<Vec<_>>()).unwrap();
            match (random.u8(..16), victim) {
                (0 | 1, _) => world.restart(),
                (2, Some(name)) => world.delete(&name),
                (3, Some(name)) => world.evict(&name),
                (4, Some(name)) => world.finish(&name, 1),
                (5, _) => {
                    world.remove_node(&machine);
                    world.add_node(node(&format!("new-{step}")));
                }
                (6, _) => world.change_order_and_guarantees(&mut random),
                _ => submit_at_random(&mut world, &mut random, &format!("app{step}"), true),
            }
            let longest = random.choice([20, 400, 4000]).unwrap();
            world.run(Duration::from_millis(random.u64(..longest)));
        }
        world.run_for("5m");
        world.delete("foreign");
        drain(world);
    });
}

impl World {
    /// A lowered max cannot bind the writes that are under way, so those stay as they are.
    fn change_order_and_guarantees(&mut self, random: &mut Rng) {
        let max = regex::Regex::new(r"max: \{vcore: \d+\}").unwrap();
        self.configure(&max.replace_all(&random_queues(random), "max: {vcore: 16}"));
    }
}
