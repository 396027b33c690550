//! Limits, shares and priorities across the tree, and edits while work runs.

use serde_json::json;

use crate::world::WaitReason::*;
use crate::world::*;

fn with_cpus(cpus: usize, children: &str) -> World {
    let mut world = World::new(&queues(children));
    world.add_node(node("n").cpu(&cpus.to_string()));
    world
}

fn of_user(pod: PodBuilder, user: &str, group: &str) -> PodBuilder {
    pod.annotation(keys::USER_INFO, &json!({"user": user, "groups": [group]}).to_string())
}

#[test]
fn max_binds_at_every_level() {
    let mut world = with_cpus(
        64,
        "{name: p, resources: {max: {vcore: 5}}, queues: [{name: a, resources: {max: {vcore: 2}}}, {name: b}]}",
    );
    world.create_all(pods(pod("a").queue("root.p.a"), 9));
    world.create_all(pods(pod("b").queue("root.p.b"), 9));
    world.settle();
    assert_eq!((world.running("a"), world.running("b")), (2, 3));
    assert!(world.waits("b-3", Queued).contains("queue root.p has 0 cpu free of 5 cpu"));
}

#[test]
fn siblings_converge_on_their_shares_of_nodes_and_of_a_parents_max() {
    let children = "queues: [{name: a, resources: {guaranteed: {vcore: 1}}}, {name: b, resources: {guaranteed: {vcore: 3}}}]";
    for (cpus, max) in [(16, ""), (64, "resources: {max: {vcore: 16}},")] {
        let mut world = with_cpus(
            cpus,
            &format!("{{name: p, {max} {children}, properties: {{preemption.policy: disabled}}}}"),
        );
        let staggered = |name: &str, index: usize| {
            pod(&format!("{name}-{index}")).run_for(&format!("{}ms", 9000 + 137 * (index % 16)))
        };
        world.create_all((0..80).map(|index| staggered("a", index).queue("root.p.a")));
        world.settle();
        world.create_all((0..80).map(|index| staggered("b", index).queue("root.p.b")));
        world.run_for("35s");
        assert!((3..=5).contains(&world.running("a")), "{} of 16", world.running("a"));
        assert_eq!(world.running(""), 16);
    }
}

#[test]
fn maxapplications_counts_applications_and_not_pods() {
    let mut world = with_cpus(64, "{name: default, maxapplications: 2}");
    for name in ["a", "b", "c"] {
        world.create_all(pods(pod(name).app(name), 2));
    }
    world.settle();
    assert_eq!(["a", "b", "c"].map(|name| world.running(name)), [2, 2, 0]);
    assert!(world.waits("c-0", Queued).contains("0 applications free of 2 applications"));
    world.finish("a-0", 0);
    world.finish("a-1", 0);
    world.settle();
    assert_eq!(world.running("c"), 2);
}

#[test]
fn an_application_of_two_unplaceable_pods_gives_up_its_place() {
    let mut world = World::with_queues("{name: q, maxapplications: 1}", 1);
    world.create_all(pods(pod("bad").app("bad").queue("root.q").node_selector("no", "such"), 2));
    world.settle();
    world.create(pod("good").queue("root.q"));
    world.run_for("1h");
    world.assert_running("good", 1);
}

#[test]
fn an_application_with_only_a_rejected_pod_left_gives_up_its_place() {
    let mut world =
        World::with_queues("{name: q, maxapplications: 1, resources: {max: {vcore: 4}}}", 1);
    world.create(pod("a-0").app("a").queue("root.q").run_for("5s"));
    world.create(pod("a-1").app("a").queue("root.q").cpu("9"));
    world.settle();
    world.create(pod("good").queue("root.q"));
    world.run_for("1h");
    world.assert_running("good", 1);
}

#[test]
fn a_user_at_a_limit_holds_up_nobody_else() {
    let limits = "limits: [{users: [sue], maxresources: {vcore: 2}}, {groups: [dev], maxresources: {vcore: 3}}]";
    let mut world = with_cpus(64, &format!("{{name: default, {limits}}}"));
    for (user, group) in [("sue", "ops"), ("bob", "dev"), ("eve", "dev"), ("ann", "ops")] {
        world.create_all(pods(of_user(pod(user).run_for("5s"), user, group), 4));
    }
    world.settle();
    assert_eq!(["sue", "bob", "eve", "ann"].map(|user| world.running(user)), [2, 3, 0, 4]);
    assert!(world.waits("sue-2", Queued).contains("user sue in queue root.default"));
    world.run_for("1m");
    world.assert_at_rest();
}

#[test]
fn an_application_id_is_no_way_past_an_acl() {
    let file = "partitions: [{name: default, queues: [{name: root, queues: [{name: gold, submitacl: sue}]}]}]";
    let mut world = World::new(file);
    world.add_node(node("n"));
    world.create(of_user(pod("own").app("etl").queue("root.gold"), "sue", "ops"));
    world.create(of_user(pod("intruder").app("etl"), "bob", "dev"));
    world.settle();
    assert_eq!(world.running("own"), 1);
    assert!(world.waits("intruder", Rejected).contains("bob"));
}

#[test]
fn a_namespaces_quota_applies_at_once_and_follows_its_annotation() {
    let quota = "yunikorn.apache.org/namespace.quota";
    let mut world = World::new("");
    world.add_node(node("n"));
    world.set_namespace("team", &[(quota, r#"{"cpu": "1"}"#)]);
    world.create_all(pods(pod("p").namespace("team").queue("root.elsewhere"), 4));
    world.settle();
    assert_eq!(world.running("p"), 1);
    world.set_namespace("team", &[(quota, r#"{"cpu": "3"}"#)]);
    world.settle();
    assert_eq!(world.running("p"), 3);
}

#[test]
fn a_rejected_application_starts_when_its_queue_appears() {
    let mut world = with_cpus(4, "{name: other}");
    world.create_all(gang(pod("g").queue("root.new"), 2));
    world.settle();
    assert!(world.waits("g-1", Rejected).contains("root.new"));
    world.configure(&queues("{name: new}"));
    world.settle();
    assert_eq!(world.running("g"), 2);
}

#[test]
fn running_pods_stay_on_the_books_through_any_edit() {
    let tree = |max: u32, children: &str| {
        queues(&format!("{{name: p, resources: {{max: {{vcore: {max}}}}}, queues: [{children}]}}"))
    };
    let mut world = World::new(&tree(4, "{name: old}"));
    world.add_node(node("n").cpu("64"));
    world.create_all(pods(pod("old").queue("root.p.old"), 3));
    world.settle();
    world.configure(&tree(4, "{name: new}"));
    world.create_all(pods(pod("new").queue("root.p.new"), 3));
    world.create(pod("late").queue("root.p.old"));
    world.settle();
    world.restart();
    world.settle();
    assert_eq!(
        (world.running("old"), world.running("new"), world.waiting("late", Rejected)),
        (3, 1, 1)
    );

    world.configure(&tree(2, "{name: new}, {name: old, queues: [{name: child}]}"));
    world.finish("old-0", 0);
    world.finish("old-1", 0);
    world.settle();
    assert_eq!((world.running("old"), world.running("new")), (1, 1));
    world.finish("old-2", 0);
    world.settle();
    assert_eq!(world.running("new"), 2);
}

#[test]
fn offsets_and_fences_give_the_order_of_yunikorns_priority_guide() {
    let fence =
        |offset: i32| format!("properties: {{priority.policy: fence, priority.offset: {offset}}}");
    let mut world = with_cpus(1, &format!(
        "{{name: system, queues: [{{name: normal}}, {{name: high, properties: {{priority.offset: 1000}}}},
            {{name: low, properties: {{priority.offset: -1000}}}}]}},
         {{name: tenants, {}, queues: [{{name: a, {}, queues: [{{name: a1}}, {{name: a2}}]}},
            {{name: b, {}, queues: [{{name: b1}}, {{name: b2}}]}}]}}",
        fence(0), fence(10), fence(0)
    ));
    let expected = [
        ("system.high", 1),
        ("system.normal", 10),
        ("system.normal", 2),
        ("tenants.a.a1", 8),
        ("tenants.a.a2", 6),
        ("tenants.a.a1", 5),
        ("tenants.a.a2", 4),
        ("tenants.b.b1", 9),
        ("tenants.b.b2", 8),
        ("tenants.b.b1", 7),
        ("system.low", 3),
    ];
    for (place, (queue, priority)) in expected.iter().enumerate().rev() {
        let one = pod(&format!("p{place}")).queue(&format!("root.{queue}")).run_for("1s");
        world.create(with_priority(one, *priority));
    }
    world.run_for("20s");
    assert!(
        (0..expected.len())
            .map(|place| world.pod(&format!("p{place}")).bound_at.unwrap())
            .is_sorted()
    );
}

#[test]
fn a_queues_offset_decides_who_gets_scarce_room() {
    let offset =
        |name: &str, by: i32| format!("{{name: {name}, properties: {{priority.offset: {by}}}}}");
    let mut world =
        with_cpus(13, &[offset("low", -1000), offset("normal", 0), offset("high", 1000)].join(","));
    for name in ["low", "normal", "high"] {
        world.create_all(pods(pod(name).queue(&format!("root.{name}")), 8));
    }
    world.settle();
    assert_eq!(["high", "normal", "low"].map(|name| world.running(name)), [8, 5, 0]);
}

#[test]
fn fair_spreads_pods_and_binpacking_stacks_them() {
    for (policy, nodes_used) in [("fair", 4), ("binpacking", 1)] {
        let file = queues("{name: default}").replace(
            "name: default, queues",
            &format!("name: default, nodesortpolicy: {{type: {policy}}}, queues"),
        );
        let mut world = World::new(&file);
        world.add_nodes(node("n"), 4);
        world.create_all(pods(pod("p"), 4));
        world.settle();
        let nodes: std::collections::HashSet<_> =
            world.named("p").map(|stored| stored.pod.node.clone().unwrap()).collect();
        assert_eq!(nodes.len(), nodes_used);
    }
}

#[test]
fn a_parent_that_is_kept_for_running_pods_can_become_a_leaf() {
    let mut world = World::new(&queues("{name: data, queues: [{name: etl}]}"));
    world.add_node(node("n"));
    world.set_namespace("data", &[("yunikorn.apache.org/namespace.quota", r#"{"cpu": "3"}"#)]);
    world.create(pod("old").namespace("data").queue("root.data.etl"));
    world.settle();
    world.configure("");
    world.create_all(pods(pod("new").namespace("data"), 3));
    world.settle();
    assert_eq!((world.running("new"), world.waiting("new", Queued)), (2, 1));
}
