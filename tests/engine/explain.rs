//! For each reason to wait: `explain` names the cause, and removing that cause starts the pod.

mod expected_start;
mod simulate;
mod views;

use muster::engine::views::Explanation;
use muster::engine::{Event, Inference, Object, Wait};
use muster::model::{GangSpec, Resource, ResourceQuota};
use serde_json::json;

use crate::world::*;

fn explain(world: &mut World, name: &str) -> Explanation {
    world.engine.explain(world.now, "default", &name.parse().unwrap()).unwrap()
}

/// Checks that the explanation has this state, and says each of these things somewhere.
#[track_caller]
fn says(world: &mut World, name: &str, state: &str, phrases: &[&str]) -> Explanation {
    world.settle();
    let it = explain(world, name);
    let facts = it.facts.iter().flat_map(|fact| &fact.lines);
    let lines: Vec<_> =
        [&it.summary].into_iter().chain(facts).chain(&it.remedies).cloned().collect();
    let text = lines.join("\n");
    assert_eq!(it.state, state, "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
    it
}

#[track_caller]
fn starts(world: &mut World, name: &str) {
    world.settle();
    let node = world.node_of(name).map(String::from);
    let summary = explain(world, name).summary;
    assert!(node.is_some_and(|node| summary.contains(&format!("on node {node}"))), "{summary}");
}

fn capped(cpus: usize) -> String {
    queues(&format!("{{name: a, resources: {{max: {{vcore: {cpus}}}}}}}"))
}

/// Of 4 CPUs each.
fn cluster(queues: &str, nodes: usize) -> World {
    let mut world = World::new(queues);
    world.add_nodes(node("n"), nodes);
    world
}

fn job(name: &str, cpus: usize) -> PodBuilder {
    pod(name).app(name).queue("root.a").cpu(&cpus.to_string())
}

#[test]
fn over_a_max() {
    let mut world = cluster(&capped(4), 2);
    world.create_all(gang(job("big", 2), 3));
    let advice = "Raise the max of queue root.a to 6 cpu.";
    says(
        &mut world,
        "big-1",
        "Rejected",
        &["2 more than the max of 4", "root.a, by the default rule", advice],
    );
    world.configure(&capped(6));
    starts(&mut world, "big-1");
}

#[test]
fn no_such_queue_and_no_access() {
    let with = |children| queues(children).replace("submitacl: '*', ", "");
    let mut world = cluster(&with("{name: b}"), 1);
    world.create(job("lost", 1));
    says(&mut world, "lost", "Rejected", &["root.a", "is not in queues.yaml"]);
    world.configure(&with("{name: a, submitacl: sue}"));
    says(&mut world, "lost", "Rejected", &["nobody", "ACLs"]);
    world.configure(&with("{name: a, submitacl: nobody}"));
    starts(&mut world, "lost");
}

#[test]
fn a_constraint_that_cannot_be_evaluated() {
    let mut world = cluster("", 1);
    world.create(pod("odd").spec(json!({"schedulingGroup": {"podGroupName": "team"}})));
    says(&mut world, "odd", "Rejected", &["schedulingGroup", "without that field"]);
    world.delete("odd");
    world.settle();
    world.create(pod("odd"));
    starts(&mut world, "odd");
}

#[test]
fn quota_and_then_its_turn() {
    let mut world = cluster(&capped(4), 4);
    world.create_all([job("runs", 3), job("first", 2), job("second", 1)]);
    let first = says(
        &mut world,
        "first",
        "Queued",
        &[
            "waiting for quota",
            "queue root.a: 3 cpu taken of 4 cpu; it needs 2 cpu; short by 1 cpu",
            "default/runs (3 cpu)",
            "number 1 of 2",
        ],
    );
    assert!(first.summary.contains(world.waits("first", WaitReason::Queued)));
    let second = says(
        &mut world,
        "app/second",
        "Queued",
        &["waiting for its turn", "Wait for default/first to start, or delete it."],
    );
    assert_eq!(second.place.unwrap().ahead, ["default/first"]);
    world.delete("first");
    starts(&mut world, "second");

    world.create(job("third", 2));
    says(&mut world, "third", "Queued", &["Wait for 2 cpu to be freed in queue root.a."]);
    world.finish("runs", 0);
    starts(&mut world, "third");
}

#[test]
fn every_level_that_is_short_is_named() {
    let tree = |parent, leaf| {
        let max = |cpus| format!("resources: {{max: {{vcore: {cpus}}}}}");
        queues(&format!(
            "{{name: p, {}, queues: [{{name: a, {}}}, {{name: b}}]}}",
            max(parent),
            max(leaf)
        ))
    };
    let mut world = cluster(&tree(4, 3), 4);
    let jobs = [("x", "root.p.a"), ("y", "root.p.b"), ("late", "root.p.a")];
    world.create_all(jobs.map(|(name, queue)| job(name, 2).queue(queue)));
    let advice = "the max of queue root.p.a to 4 cpu, and the max of queue root.p to 6 cpu";
    says(&mut world, "late", "Queued", &[advice]);
    world.configure(&tree(4, 4));
    says(&mut world, "late", "Queued", &["queue root.p has 0 cpu free"]);
    world.configure(&tree(6, 4));
    starts(&mut world, "late");
}

#[test]
fn a_users_limit_and_maxapplications() {
    let with = |cpus, apps| {
        let limits = format!("[{{limit: each, users: ['*'], maxresources: {{vcore: {cpus}}}}}]");
        queues(&format!("{{name: a, maxapplications: {apps}, limits: {limits}}}"))
    };
    let mut world = cluster(&with(1, 5), 1);
    world.create_all([job("runs", 1), job("late", 1)]);
    says(&mut world, "late", "Queued", &["maxresources of user nobody in queue root.a to 2 cpu"]);
    world.configure(&with(2, 1));
    says(&mut world, "late", "Queued", &["maxapplications of queue root.a to 2"]);
    world.configure(&with(2, 2));
    starts(&mut world, "late");
}

#[test]
fn the_max_that_is_advised_is_the_least_that_starts_it() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = cluster(&capped(6), 30);
        let count = random.usize(7..12);
        for index in 0..count {
            let member = job(&format!("j{index}"), random.usize(1..3));
            world.create_all(gang(member, random.usize(1..4)));
            world.run_for("50ms");
        }
        let names = (0..count).map(|index| format!("j{index}-0"));
        let waiting: Vec<_> = names.filter(|name| world.node_of(name).is_none()).collect();
        let name = random.choice(&waiting).unwrap();
        let advice = explain(&mut world, name).remedies.join(" ");
        let advised = advice.split("root.a to ").nth(1).and_then(|rest| rest.split(' ').next());
        let advised: usize =
            advised.unwrap_or_else(|| panic!("seed {seed}: {advice}")).parse().unwrap();
        world.configure(&capped(advised - 1));
        world.settle();
        assert_eq!(world.node_of(name), None, "seed {seed}: {advice}");
        world.configure(&capped(advised));
        starts(&mut world, name);
    }
}

#[test]
fn a_resource_quota() {
    let mut world = cluster("", 2);
    let allow = |world: &mut World, millicores| {
        let headroom = [(Resource::Cpu, millicores)].into_iter().collect();
        let quota = ResourceQuota { namespace: "default".into(), name: "q".into(), headroom };
        world.set("quota", Object::ResourceQuota(quota));
    };
    allow(&mut world, 1000);
    world.submit(spark("etl", 3));
    says(&mut world, "etl-driver", "Queued", &["ResourceQuota of namespace default by 2 cpu"]);
    allow(&mut world, 3000);
    starts(&mut world, "etl-driver");
}

#[test]
fn room_that_running_work_takes_and_room_that_is_held() {
    let mut world = cluster(&capped(100), 1);
    world.create(job("runs", 3));
    world.settle();
    world.create(job("large", 4));
    says(
        &mut world,
        "large",
        "Unschedulable",
        &["1 had too little free room", "short by 3 cpu", "reserved for it"],
    );
    world.create(job("small", 1));
    says(&mut world, "small", "Unschedulable", &["some room is reserved for default/large"]);
    world.finish("runs", 0);
    starts(&mut world, "large");
    world.finish("large", 0);
    starts(&mut world, "small");
}

#[test]
fn nodes_that_do_not_exist() {
    let mut world = cluster("", 1);
    world.create_all(gang(pod("wide").cpu("3"), 3));
    let advice = "Add nodes with room for 2 pods of 3 cpu.";
    says(&mut world, "wide-0", "Unschedulable", &["1 of its 3 members would fit", advice]);
    world.run_for("6m");
    says(&mut world, "app/wide", "Unschedulable", &["stepped aside", advice]);
    world.add_nodes(node("new"), 2);
    starts(&mut world, "wide-0");
}

#[test]
fn each_rule_counts_the_nodes_that_it_refuses() {
    let mut world = cluster("", 3);
    let fast = |name| node(name).label("disk", "fast");
    world.add_nodes(fast("tainted").taint("team", "ml", "NoSchedule"), 2);
    world.add_node(fast("tiny").cpu("1"));
    world.create(pod("picky").cpu("2").node_selector("disk", "fast"));
    says(
        &mut world,
        "picky",
        "Unschedulable",
        &[
            "of 6 nodes",
            "3 did not match its node selector",
            "2 had a taint that it does not tolerate (team)",
            "1 had too little free room",
            "the rules above",
        ],
    );
    world.add_node(fast("tainted-0"));
    starts(&mut world, "picky");
}

#[test]
fn an_exclusion_with_its_evidence() {
    let mut world = World::new("");
    world.add_node(node("bad").fails_pods("1s", 7));
    for name in ["try-1", "try-2"] {
        world.create(pod(name).app("etl"));
        world.create(pod(&format!("{name}-anchor")).app("etl").cpu("100"));
        world.run_for("3s");
        world.delete(&format!("{name}-anchor"));
    }
    world.create(pod("next").app("etl"));
    let phrases = [
        "1 had been excluded",
        "bad, for application default/etl",
        "default/try-2 (",
        "readmit bad",
    ];
    let it = says(&mut world, "next", "Unschedulable", &phrases);
    assert_eq!(it.exclusions[0].exclusion.evidence.len(), 2);
    world.add_node(node("bad").annotation(muster::engine::health::READMIT, "2027-01-15T09:00:00Z"));
    starts(&mut world, "next");
}

#[test]
fn preemption_from_its_delay_to_its_victims() {
    let mut world =
        cluster(&queues("{name: a, resources: {guaranteed: {vcore: 4}}}, {name: b}"), 1);
    world.create(job("borrower", 4).queue("root.b"));
    world.settle();
    world.create(job("owner", 4));
    says(&mut world, "owner", "Unschedulable", &["it may preempt"]);
    let is_preempting = |world: &World| !world.preempted.is_empty();
    assert!(world.run_until("1m", is_preempting));
    assert_eq!(explain(&mut world, "owner").wait, Some(Wait::Preempting { victims: 1 }));
    assert_eq!(explain(&mut world, "borrower").state, "Preempted");
    world.run_for("1m");
    starts(&mut world, "owner");
}

#[test]
fn a_gang_that_is_being_sized_and_a_pod_beyond_its_gang() {
    let mut world = cluster(&capped(4), 2);
    world.answers_inference = false;
    world.submit(spark("etl", 0).plain_submit("").queue("root.a"));
    says(&mut world, "etl-driver", "Queued", &["the settings that its gang is sized from"]);
    let driver = &world.pod("etl-driver").pod;
    let gang = GangSpec::like(&driver.occupant, Some(&"spark-driver".into()), 1);
    let sized =
        Event::Inferred(driver.uid().clone(), Ok(Inference { gang, ..Inference::default() }));
    world.engine.handle(world.now, sized);
    starts(&mut world, "etl-driver");

    world.create_all(pods(job("pair", 2).gang("2"), 3));
    says(
        &mut world,
        "pair-2",
        "Queued",
        &["is beyond minMember, and its gang is waiting for quota"],
    );
    world.configure(&capped(7));
    starts(&mut world, "pair-2");
}

#[test]
fn pods_that_are_in_no_line() {
    let mut world = cluster("", 1);
    world.create(pod("theirs").scheduler("default-scheduler"));
    world.create(pod("gated").spec(json!({"schedulingGates": [{"name": "later"}]})));
    world.create(pod("elsewhere").namespace("team"));
    says(&mut world, "theirs", "Pending", &["not one of Muster's pods", "muster.dev/schedule"]);
    says(&mut world, "gated", "Gated", &["spec.schedulingGates"]);
    world.edit("gated", |stored| stored.pod.gated = false);
    starts(&mut world, "gated");
    world.finish("gated", 0);
    says(&mut world, "gated", "Succeeded", &["has ended"]);
    let unknown = world.engine.explain(world.now, "default", &"elsewhere".parse().unwrap());
    assert!(unknown.unwrap_err().to_string().ends_with("there is one in team"));
}
