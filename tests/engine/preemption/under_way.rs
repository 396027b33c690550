//! What may happen between choosing victims and getting their room.

use muster::engine::Action;
use muster::sandbox::pretend::script;

use super::{borrowed, borrower_and_owner, owned, two_queues};
use crate::world::WaitReason::*;
use crate::world::*;

#[test]
fn two_small_preemptors_evict_one_gang_not_two() {
    let mut world = two_queues(0, 4, 2);
    for name in ["x", "y"] {
        world.create_all(gang(borrowed(name).annotation(script::STOP_TAKES, "20s"), 4));
        world.settle();
    }
    world.create_all(pods(owned("o"), 2));
    world.run_for("2m");
    assert_eq!((world.running("o"), world.preempted.len()), (2, 4), "{:?}", world.preempted);
}

#[test]
fn an_edit_during_a_preemption_evicts_nobody_more() {
    let mut world = two_queues(0, 4, 2);
    world.create_all(pods(borrowed("b").annotation(script::STOP_TAKES, "30s"), 8));
    world.settle();
    world.create(owned("o").cpu("3"));
    world.run_for("40s");
    assert_eq!(world.preempted.len(), 3);
    world.configure(&queues(&format!("{}, {{name: unrelated}}", borrower_and_owner(0, 4))));
    world.run_for("2m");
    assert_eq!(world.preempted.len(), 3);
}

#[test]
fn a_refused_preemption_is_tried_again() {
    let mut world = two_queues(0, 4, 1);
    world.create(borrowed("b").cpu("4"));
    world.settle();
    world.refuses = |action| matches!(action, Action::Preempt { .. }).then_some(403);
    world.create(owned("o"));
    world.run_for("40s");
    world.refuses = |_| None;
    world.run_for("1h");
    world.assert_running("o", 1);
}

#[test]
fn a_pod_stuck_terminating_does_not_block_a_guarantee_under_a_parents_max() {
    let children = borrower_and_owner(0, 4);
    let parent = format!("{{name: p, resources: {{max: {{vcore: 4}}}}, queues: [{children}]}}");
    let mut world = World::with_queues(&parent, 4);
    world.create_all(pods(pod("b").queue("root.p.borrower"), 3));
    world.create(pod("stuck").queue("root.p.borrower").annotation(script::STOP_TAKES, "10h"));
    world.settle();
    world.delete("stuck");
    world.create(pod("o").queue("root.p.owner"));
    world.run_for("1h");
    world.assert_running("o", 1);
}

#[test]
fn a_preemptor_may_leave_while_a_finalizer_holds_a_placeholder_of_its_victim() {
    let mut world = two_queues(0, 4, 1);
    world.create(first_of("g", 2).cpu("2").queue("root.borrower"));
    world.settle();
    world.create(owned("o").cpu("2"));
    world.run_for("28s");
    let held = world.placeholders()[0].pod.name.clone();
    world.edit(&held, |placeholder| placeholder.finalizer = true);
    world.delete(&held);
    world.run_for("3s");
    assert!(world.waits("o", Queued).contains("preempted"));
    world.delete("o");
    world.run_for("20s");
    world.assert_running("g", 1);
}

#[test]
fn what_one_preemptor_leaves_of_a_gang_is_kept_for_the_next_that_counts_on_it() {
    for seed in 0..20 {
        let mut world = two_queues(0, 4, 1);
        world.random.seed(seed);
        world.faults.delay = 50;
        world.create_all(gang(borrowed("b").annotation(script::STOP_TAKES, "10s"), 4));
        world.settle();
        world.create_all([owned("first"), owned("second").cpu("3")]);
        world.create_all(pods(borrowed("late"), 3));
        world.run_for("50s");
        assert_eq!((world.running("first"), world.running("second")), (1, 1), "seed {seed}");
        assert_eq!(world.preempted.len(), 4, "seed {seed}");
    }
}
