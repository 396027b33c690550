//! A gang that cannot have one of its members is rejected whole, and holds nothing.

use crate::world::WaitReason::*;
use crate::world::*;

const QUEUES: &str = "{name: default, resources: {max: {vcore: 4}}}, {name: other}";

#[test]
fn a_member_that_is_rejected_while_its_gang_is_being_reserved_rejects_it_whole() {
    let flaws: [(fn(_) -> _, _); 4] = [
        (unsupported, "spec.schedulingGroup"),
        (|it| it.cpu("5"), "more than the max"),
        (|it| it.queue("root.other"), "root.other"),
        (|it| it.annotation(keys::TASK_GROUPS, r#"[{"name": "w"}]"#), "minMember is missing"),
    ];
    for (flaw, cause) in flaws {
        for is_last in [true, false] {
            let mut world = World::with_queues(QUEUES, 2);
            let [a, b, c]: [_; 3] = gang(made_by_job(pod("g")), 3).try_into().unwrap();
            let members = if is_last { [a, b, flaw(c.clone())] } else { [a, flaw(c.clone()), b] };
            for member in members {
                world.create(member);
                world.run_for("500ms");
            }
            world.create(pod("rival").cpu("4").run_for("1m"));
            world.run_for("10s");
            assert_eq!((world.waiting("g", Rejected), world.running("rival")), (3, 1), "{cause}");
            assert!(world.waits("g-0", Rejected).contains(cause), "{cause}");
            assert_eq!(world.placeholders().len() + world.beacons().len(), 0);
            world.delete("g-2");
            world.create(c);
            world.run_for("2m");
            world.assert_running("g", 3);
        }
    }
}

#[test]
fn a_waiting_gang_moves_whole_once_each_pod_has_been_relabelled() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let mut world = World::with_queues(QUEUES, 2);
        world.create(pod("first").cpu("4"));
        world.settle();
        world.create_all(gang(pod("g").queue("root.default"), 3));
        world.settle();
        for index in order {
            assert_eq!((world.running("g"), world.placeholders_made), (0, 0), "{order:?}");
            world.edit(&format!("g-{index}"), |it| {
                it.pod.membership_mut().unwrap().queue = Some("root.other".into());
            });
            world.run_for("10s");
        }
        world.assert_running("g", 3);
        assert!(world.named("g").all(|it| it.queue().unwrap() == "root.other"));
    }
}

#[test]
fn a_gang_that_is_relabelled_in_part_does_not_start_in_part() {
    let mut world = World::with_queues(QUEUES, 2);
    world.create(pod("first").cpu("4").run_for("1m"));
    world.settle();
    world.create_all(gang(pod("g").queue("root.default"), 3));
    world.settle();
    world.edit("g-1", |it| it.pod.membership_mut().unwrap().queue = Some("root.other".into()));
    world.run_for("1h");
    assert_eq!((world.waiting("g", Rejected), world.placeholders_made), (3, 0));
}
