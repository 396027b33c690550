//! What is kept of applications that have ended, and the usage that is counted.

use std::collections::BTreeMap;
use std::time::Duration;

use muster::engine::{Action, Event, Subject};
use muster::history::{EndedFilter, History, Part, UsageBy};
use muster::model::{Ended, Outcome, Resource, Time, WaitedFor, Wanted};
use muster::sandbox::pretend::script;

use crate::world::*;

fn keeping_history(mut world: World) -> World {
    world.history = Some(History::default());
    world
}

#[track_caller]
fn ended(world: &World, name: &str) -> Ended {
    world.history.as_ref().unwrap().latest("default", name, None).unwrap()
}

#[test]
fn a_deleted_job_has_neither_failed_nor_succeeded() {
    for phase in [Phase::Failed, Phase::Succeeded] {
        let mut world = keeping_history(World::with_nodes(1));
        let member = made_by_job(pod("job").gang("2")).annotation(script::STOP_TAKES, "5s");
        world.workloads.insert("job".into(), Some(Wanted::once(2)));
        world.create_all([member.renamed("done").run_for("1m"), member.renamed("drained")]);
        world.run_for("10s");
        world.evict("drained");
        world.create(member.renamed("cut"));
        world.run_for("2m");
        world.workloads.insert("job".into(), Some(Wanted::ended(Outcome::Deleted)));
        world.delete("cut");
        world.edit("cut", |it| it.pod.status.phase = phase);
        world.run_for("1m");
        let job = ended(&world, "job");
        assert_eq!(
            (job.outcome, job.cause.as_str()),
            (Outcome::Deleted, "its Job was deleted while its pods ran")
        );
    }
}

#[test]
fn a_job_that_fails_for_an_evicted_pod_says_so_and_keeps_nothing() {
    let mut world = keeping_history(World::with_nodes(1));
    let member = made_by_job(pod("job").gang("2"));
    world.workloads.insert("job".into(), Some(Wanted::once(2)));
    world.create_all([member.renamed("job-drained"), member.renamed("job-cut")]);
    world.run_for("10s");
    world.evict("job-drained");
    world.workloads.insert("job".into(), Some(Wanted::ended(Outcome::Failed)));
    world.delete("job-cut");
    world.run_for("5s");
    let job = ended(&world, "job-drained");
    assert_eq!(job.outcome, Outcome::Failed);
    assert!(job.cause.starts_with("its Job failed after pod job-drained was evicted"), "{job:?}");
}

#[test]
fn a_workload_that_deletes_its_pods_when_it_is_done_has_succeeded() {
    let mut world = keeping_history(World::with_nodes(1));
    world.create(made_by_job(pod("head")));
    world.run_for("10m");
    world.workloads.insert("job".into(), Some(Wanted::ended(Outcome::Succeeded)));
    world.delete("head");
    world.run_for("5s");
    assert_eq!(ended(&world, "job").outcome, Outcome::Succeeded);
}

#[test]
fn one_job_of_an_application_does_not_make_a_success_of_another() {
    let mut world = keeping_history(World::with_nodes(1));
    let of = |job| made_by(pod(job).label("applicationId", "both"), "batch/v1", "Job", job);
    world.create_all([of("bad").fails("1m", 1), of("good").run_for("2m")]);
    world.workloads.insert("bad".into(), Some(Wanted::ended(Outcome::Failed)));
    world.workloads.insert("good".into(), Some(Wanted::ended(Outcome::Succeeded)));
    world.run_for("5m");
    assert_eq!(ended(&world, "both").outcome, Outcome::Failed);
}

#[test]
fn an_eviction_that_is_refused_is_no_preemption() {
    let children = "{name: a}, {name: b, resources: {guaranteed: {vcore: 4}}}";
    let mut world = keeping_history(World::with_queues(children, 1));
    world.refuses = |action| matches!(action, Action::Preempt { .. }).then_some(403);
    world.create(pod("spared").cpu("4").queue("root.a").run_for("10m"));
    world.settle();
    world.create(pod("urgent").cpu("4").queue("root.b"));
    world.run_for("20m");
    let spared = ended(&world, "spared");
    assert_eq!((spared.outcome, spared.preempted_pods), (Outcome::Succeeded, 0));
}

#[test]
fn a_job_that_waits_again_is_still_known_to_have_been_preempted() {
    let children = "{name: a}, {name: b, resources: {guaranteed: {vcore: 4}}}";
    let mut world = keeping_history(World::with_queues(children, 1));
    let member = made_by_job(pod("job").cpu("2").gang("2").queue("root.a"));
    world.create_all([member.renamed("first-0"), member.renamed("first-1")]);
    world.settle();
    world.create(pod("urgent").cpu("4").queue("root.b"));
    world.run_for("2m");
    world.create_all([member.renamed("again-0"), member.renamed("again-1")]);
    world.run_for("1m");
    let target = "job/job".parse().unwrap();
    let told = world.engine.explain(world.now, "default", &target).unwrap();
    let earlier = told.facts.iter().find(|fact| fact.topic == "Earlier").unwrap();
    assert!(earlier.lines[0].contains("ago: preempted"), "{earlier:?}");

    ["again-0", "again-1"].into_iter().for_each(|it| world.delete(it));
    world.run_for("1m");
    let last = ended(&world, "job");
    assert!(last.cause.starts_with("it was deleted before it started again"), "{last:?}");
    let before = world.history.as_ref().unwrap().preempted_run(&last).unwrap();
    assert_eq!((before.pods, before.preempted_pods), (2, 2));
}

#[test]
fn an_application_keeps_its_outcome_its_waits_its_nodes_and_its_use() {
    let mut world =
        keeping_history(World::with_queues("{name: default, resources: {max: {vcore: 4}}}", 2));
    world.create(pod("first").cpu("4").run_for("10m"));
    world.settle();
    world.create_all(gang(pod("second").cpu("2").fails("5m", 137), 2));
    world.create(pod("never").cpu("4"));
    world.run_for("3m");
    world.delete("never");
    world.run_for("20m");

    let second = ended(&world, "second");
    assert_eq!((second.outcome, second.pods, second.node_count), (Outcome::Failed, 2, 2));
    assert!(second.cause.contains("exited with code 137"), "{second:?}");
    assert_eq!(second.wait_seconds, [(WaitedFor::Quota, 599.0)].into());
    assert!((second.resource_seconds["cpu"] - 1200.0).abs() < 1.0, "{second:?}");
    let (first, never) = (ended(&world, "first"), ended(&world, "never"));
    assert_eq!((first.outcome, first.cause.as_str()), (Outcome::Succeeded, ""));
    assert_eq!(
        (never.outcome, never.started, never.waited().as_secs()),
        (Outcome::Deleted, None, 180)
    );
    assert!(never.cause.starts_with("it was deleted before it started; waiting for"), "{never:?}");
}

#[test]
fn what_muster_ends_says_why() {
    let children = "{name: a}, {name: b, resources: {guaranteed: {vcore: 4}}}";
    let mut world = keeping_history(World::with_queues(children, 1));
    world.create(pod("victim").cpu("4").queue("root.a"));
    world.settle();
    world.create(pod("slow").cpu("4").queue("root.b").run_for("1h"));
    world.create_all(gang(styled(pod("large").cpu("4").queue("root.a"), "Hard"), 2));
    world.run_for("10m");
    let victim = ended(&world, "victim");
    assert_eq!((victim.outcome, victim.preempted_pods), (Outcome::Preempted, 1));
    assert!(victim.cause.contains("queue root.b"), "{victim:?}");
    assert_eq!(ended(&world, "large").outcome, Outcome::TimedOut);
}

#[test]
fn a_job_that_gets_over_a_failure_has_succeeded() {
    let mut world = keeping_history(World::with_nodes(1));
    world.jobs_want = Some(2);
    world.create(made_by_job(pod("long").run_for("10m")));
    world.create(made_by_job(pod("flaky").fails("1m", 1)));
    world.run_for("70s");
    world.create(made_by_job(pod("again").run_for("1m")));
    world.run_for("8m");
    world.jobs_want = Some(0);
    world.run_for("5m");
    assert_eq!((ended(&world, "job").outcome, ended(&world, "job").pods), (Outcome::Succeeded, 3));
}

#[test]
fn a_workload_is_told_why_it_waits_and_again_before_that_event_expires() {
    let mut world = World::with_nodes(1);
    world.create_all(pods(made_by_job(pod("part").cpu("1")), 10));
    world.run_for("2h");
    let told = world.notices.iter().filter(|it| matches!(it.subject, Subject::Workload { .. }));
    let told: Vec<_> = told.map(|it| it.message.as_str()).collect();
    assert!(told.len() == 3 && told[0].starts_with("no node fits 1 cpu"), "{told:?}");
}

/// The journal is under `None`.
#[derive(Default)]
struct Store(BTreeMap<Option<Part>, Vec<u8>>);

impl Store {
    fn save(&mut self, world: &mut World) {
        let (history, now) = (world.history.as_mut().unwrap(), world.now);
        history.add_usage(&world.engine.take_usage(now).unwrap());
        for part in history.tidy(now) {
            self.0.insert(Some(part), history.pack(part, now));
            history.saved(part, now);
        }
        self.0.extend(history.pack_journal(now, false).map(|it| (None, it)));
    }

    /// The leader is killed, and nobody leads for a while.
    fn fail_over(&self, world: &mut World, gap: Duration) {
        let mut history = History::default();
        for (part, bytes) in &self.0 {
            match part {
                Some(part) => history.restore(*part, bytes).unwrap(),
                None => drop(history.restore_journal(bytes).unwrap()),
            }
        }
        world.engine = muster::engine::Engine::new(0);
        world.run(gap);
        let recorded = history.recorded().map(|it| Event::Recorded(it.into()));
        world.history = Some(history);
        world.restart_with(recorded);
    }
}

#[test]
fn over_a_week_with_failovers_usage_agrees_with_the_pods_and_nothing_counts_twice() {
    let mut world = keeping_history(World::with_nodes(8));
    let (mut store, mut random, start) = (Store::default(), fastrand::Rng::with_seed(1), world.now);
    world.audits = false;
    let (mut submitted, mut failovers) = (0, 0);
    while world.now.since(start) < Duration::from_hours(7 * 24) {
        let length =
            format!("{}s", [random.u32(5..60), random.u32(600..14_400)][random.usize(..2)]);
        let member = pod(&format!("job{submitted}")).cpu(["500m", "2"][random.usize(..2)]);
        world.create_all(gang(
            member.namespace(["a", "b", "c"][random.usize(..3)]).run_for(&length),
            random.usize(1..4),
        ));
        submitted += 1;
        if random.u8(..8) == 0 {
            world.run(Duration::from_secs(random.u64(1..10)));
            store.fail_over(&mut world, Duration::from_secs([15, 1800][random.usize(..2)]));
            failovers += 1;
        }
        for _ in 0..random.u32(1..10) {
            world.run_for("5m");
            store.save(&mut world);
        }
    }
    world.run_for("12h");
    store.save(&mut world);
    store.fail_over(&mut world, Duration::ZERO);
    world.settle();

    let history = world.history.as_ref().unwrap();
    assert!(failovers > 20);
    assert_eq!(history.find(&EndedFilter::default(), world.now).total, submitted);
    let report = history.usage(UsageBy::Namespace, Time::default(), None, world.now);
    assert_eq!(report.usage.len(), 3);
    for row in report.usage {
        let own_hours = |stored: &Stored| {
            let (status, cores) =
                (&stored.pod.status, stored.pod.occupant.shape.requests.get(&Resource::Cpu));
            status.finished.unwrap().since(status.started.unwrap()).as_secs_f64() / 3600.0
                * cores as f64
                / 1000.0
        };
        let own: f64 =
            world.named("").filter(|it| *it.pod.namespace() == row.name).map(own_hours).sum();
        let counted = row.resource_hours["cpu"];
        println!(
            "{}: {counted:.3} cpu-hours counted, {own:.3} by the pods; {failovers} failovers",
            row.name
        );
        assert!((counted / own - 1.0).abs() < 0.001, "{counted} against {own}");
    }
}

#[test]
fn executors_that_outlive_their_driver_decide_nothing_and_keep_no_quota() {
    let mut world = keeping_history(World::with_nodes(2));
    let lingering = |pod: PodBuilder| pod.annotation(script::STOP_TAKES, "10s");
    world.submit(spark("etl", 2).executors(lingering));
    world.run_for("1m");
    let executors: Vec<_> = world.named("etl-exec").map(|it| it.pod.name.clone()).collect();
    world.evict("etl-driver");
    world.run_for("1s");
    world.evict(&executors[0]);
    world.edit(&executors[1], |it| it.pod.status.phase = Phase::Failed);
    world.run_for("15s");
    let etl = ended(&world, "etl");
    assert_eq!(etl.outcome, Outcome::Deleted);
    assert!(etl.cause.starts_with("pod etl-driver was evicted"), "{etl:?}");
}
