//! `explain` names what protects the victims, and the setting that would change it.

use super::{borrowed, leaf, owned};
use crate::world::*;

pub fn explanation(world: &mut World, name: &str) -> String {
    let it = world.engine.explain(world.now, "default", &name.parse().unwrap()).unwrap();
    it.facts
        .into_iter()
        .flat_map(|fact| fact.lines)
        .chain(it.remedies)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Four pods like `victim` fill the node. `lift` removes their protection.
#[track_caller]
fn protects(
    borrower: String,
    victim: PodBuilder,
    budget: u32,
    phrases: [&str; 2],
    lift: fn(&mut World),
) {
    let mut world = World::with_queues(&[borrower, leaf("owner", 4, "")].join(","), 1);
    world.set_budget(budget);
    world.create_all(pods(victim, 4));
    world.settle();
    world.create(owned("o"));
    world.run_for("5m");
    let text = explanation(&mut world, "o");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
    assert_eq!((text.matches("protected:").count(), world.preempted.len()), (1, 0), "{text}");
    lift(&mut world);
    world.run_for("1m");
    world.assert_running("o", 1);
}

fn configure(world: &mut World, owner: &str) {
    world.configure(&queues(&[leaf("borrower", 0, ""), leaf("owner", 4, owner)].join(",")));
}

#[test]
fn priority() {
    let (victim, phrases) = (
        with_priority(borrowed("b"), 1),
        ["4 pods whose priority is not lower", "priority.offset"],
    );
    protects(leaf("borrower", 0, ""), victim, 9, phrases, |world| {
        configure(world, "properties: {priority.offset: 1}");
    });
}

#[test]
fn a_guarantee() {
    let phrases = ["4 pods within their queues' guarantees", "lower those queues' guarantees"];
    protects(leaf("borrower", 4, ""), borrowed("b"), 9, phrases, |world| configure(world, ""));
}

#[test]
fn a_queue_that_is_never_preempted() {
    let borrower = leaf("borrower", 0, "properties: {preemption.policy: disabled}");
    let phrases = ["4 pods in queues that are never preempted", "preemption.policy: disabled"];
    protects(borrower, borrowed("b"), 9, phrases, |world| configure(world, ""));
}

#[test]
fn a_disruption_budget() {
    let phrases = ["4 pods by PodDisruptionBudgets", "loosen those"];
    protects(leaf("borrower", 0, ""), borrowed("b"), 0, phrases, |world| world.set_budget(1));
}

#[test]
fn a_fence_on_the_leaf_or_above_it() {
    let fence = "properties: {preemption.policy: fence}";
    for (on_parent, on_leaf) in [(fence, ""), ("", fence)] {
        let parent = leaf("p", 4, &format!("queues: [{}], {on_parent}", leaf("owner", 4, on_leaf)));
        let mut world = World::with_queues(&[leaf("borrower", 0, ""), parent].join(","), 1);
        world.create_all(pods(borrowed("b"), 4));
        world.settle();
        world.create(pod("o").queue("root.p.owner"));
        world.run_for("5m");
        let text = explanation(&mut world, "o");
        assert!(text.contains("outside its preemption fence"), "{text}");
        assert!(text.contains("remove preemption.policy: fence"), "{text}");
    }
}

#[test]
fn a_victim_takes_nothing_from_its_preemptor_for_half_an_hour() {
    let leaf = |name| {
        format!(
            "{{name: {name}, resources: {{guaranteed: {{vcore: 2}}}}, properties: {{preemption.delay: 1s}}}}"
        )
    };
    let mut world = World::with_queues(&[leaf("a"), leaf("b")].join(","), 1);
    let of = |queue: &str, name: &str, count| {
        pods(pod(name).app(queue).queue(&format!("root.{queue}")), count)
    };
    world.create_all(of("a", "first", 4));
    world.settle();
    world.create_all(of("b", "second", 4));
    world.run_for("10s");
    let left: Vec<_> = world.named("first").map(|it| it.pod.name.clone()).collect();
    world.finish(&left[0], 0);
    world.settle();
    world.create_all(of("a", "again", 1));
    world.run_for("29m");
    assert_eq!((world.running("second"), world.running("again")), (3, 0));
    world.run_for("2m");
    assert_eq!((world.running("second"), world.running("again")), (2, 1));
}
