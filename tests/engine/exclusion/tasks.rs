//! Failed tasks, a pod's own report, and other runs of the same job.

use std::time::Duration;

use muster::engine::Event;
use muster::model::{AppKey, DriverEnd, ExecutorTasks, TaskReport, Text, keys};
use serde_json::json;

use super::site::*;

/// For each executor, how many tasks it has completed and which have failed on it.
type Tasks<'a> = &'a [(u64, &'a [u32])];

const ABORTED: Tasks = &[(0, &[0, 1, 2]), (0, &[]), (0, &[])];

/// A run of the job `etl`, with its driver on `n3` and an executor on each of these nodes.
struct Run {
    app: AppKey,
    driver: Text,
    executors: Vec<Text>,
}

impl Run {
    fn start(site: &mut Site, id: &str, nodes: &[&str]) -> Self {
        let pod = |role| {
            member(&format!("team/{id}"))
                .label(keys::JOB, "etl")
                .label(keys::SPARK_ROLE, role)
                .gang("off")
        };
        let app = AppKey { namespace: "team".into(), id: id.into() };
        let mut run =
            Self { app, driver: site.start_on("n3", pod("driver")), executors: Vec::new() };
        run.tell(site, &[], None);
        for (at, node) in nodes.iter().enumerate() {
            run.executors.push(
                site.start_on(
                    node,
                    pod("executor").label(keys::SPARK_EXECUTOR_ID, &at.to_string()),
                ),
            );
        }
        run
    }

    fn tell(&self, site: &mut Site, tasks: Tasks, end: Option<DriverEnd>) {
        let executor = |(at, (completed, failed)): (usize, &(u64, &[u32]))| ExecutorTasks {
            id: at.to_string().into(),
            completed: *completed,
            failed: failed.iter().map(|index| (0, *index)).collect(),
            cause: "java.io.IOException".into(),
        };
        let executors = tasks.iter().enumerate().map(executor).collect();
        site.send(Event::Tasks(
            TaskReport { app: self.app.clone(), executors, blindness: None, end }.into(),
        ));
    }

    /// Spark stops its executors well, however the job went. Only then is the driver's log read.
    fn end(self, site: &mut Site, tasks: Tasks, code: i32) {
        self.executors.iter().for_each(|executor| site.report(executor, exited(0)));
        site.report(&self.driver, exited(code));
        self.tell(
            site,
            tasks,
            Some(if code == 0 { DriverEnd::Succeeded } else { DriverEnd::Otherwise }),
        );
    }

    fn is_replaced(&self, site: &Site, executor: usize) -> bool {
        site.pods[&self.executors[executor]].occupant.terminating
    }
}

const THREE: &[&str] = &[BAD, GOOD, "n2"];

#[test]
fn an_executor_that_fails_its_tasks_is_replaced_elsewhere_and_is_never_a_success() {
    let mut site = Site::new(10);
    let run = Run::start(&mut site, "a", THREE);
    run.tell(&mut site, ABORTED, None);
    assert_eq!(site.scopes(BAD), ["application team/a"]);
    assert!(run.is_replaced(&site, 0) && !site.allows_bad("team/a"));
    assert_eq!(site.counters().vouched_failures, 0);
    let tasks: Tasks = &[(0, &[0, 1, 2]), (5, &[]), (5, &[])];
    run.tell(&mut site, tasks, None);
    site.wait(Duration::from_mins(2));
    run.end(&mut site, tasks, 0);
    let counters = site.counters();
    assert_eq!((counters.vouched_failures, counters.failures, counters.successes), (1, 1, 3));
}

#[test]
fn runs_that_die_at_once_are_vouched_for_by_the_jobs_success_elsewhere() {
    let mut site = Site::new(10);
    for id in ["a", "b"] {
        Run::start(&mut site, id, THREE).end(&mut site, ABORTED, 1);
    }
    assert_eq!(site.counters().vouched_failures, 0);
    Run::start(&mut site, "c", &[GOOD, "n2"]).end(&mut site, &[(5, &[]), (5, &[])], 0);
    assert_eq!(site.counters().vouched_failures, 2);
    for id in ["d", "e"] {
        Run::start(&mut site, id, THREE).end(&mut site, ABORTED, 1);
    }
    assert_eq!(site.scopes(BAD), ["namespace team"]);
    assert_eq!(site.stored(BAD)[0].evidence[0].cause, "3 failed tasks (java.io.IOException)");
    assert_eq!(site.labelled, 1, "the drivers' node is not blamed");
}

#[test]
fn tasks_that_fail_everywhere_a_poisoned_partition_and_chance_count_against_nobody() {
    let cases: [(&[&str], Tasks); 5] = [
        (THREE, &[(0, &[0, 3]), (0, &[1, 4]), (0, &[2])]),
        (THREE, &[(0, &[7]), (4, &[]), (4, &[])]),
        (THREE, &[(0, &[7, 8]), (9, &[7, 8]), (4, &[])]),
        (THREE, &[(90, &[1, 50, 70]), (90, &[]), (90, &[])]),
        (&[BAD, BAD], &[(0, &[0, 1]), (0, &[2, 3])]),
    ];
    for (nodes, tasks) in cases {
        let mut site = Site::new(10);
        let run = Run::start(&mut site, "a", nodes);
        run.tell(&mut site, tasks, None);
        assert!(!run.is_replaced(&site, 0), "{tasks:?}");
        run.end(&mut site, tasks, 1);
        assert_eq!((site.node_patches, site.counters().vouched_failures), (0, 0), "{tasks:?}");
    }
}

#[test]
fn an_accusation_is_taken_back_when_the_peers_fail_too_and_a_disk_may_go_bad_late() {
    let mut site = Site::new(10);
    let run = Run::start(&mut site, "a", THREE);
    run.tell(&mut site, ABORTED, None);
    run.tell(&mut site, &[(0, &[0, 1, 2]), (0, &[3]), (0, &[4])], None);
    assert!(site.scopes(BAD).is_empty() && site.allows_bad("team/a"));

    let run = Run::start(&mut site, "b", THREE);
    run.tell(&mut site, &[(500, &[]), (500, &[]), (500, &[])], None);
    run.tell(&mut site, &[(501, &[1, 2, 3]), (510, &[]), (510, &[])], None);
    assert_eq!(site.scopes(BAD), ["application team/b"]);
}

#[test]
fn a_pods_own_report_binds_its_tenant_alone() {
    let mut site = Site::new(10);
    let fault = || Some(Box::new("GPU 3 fell off the bus".into()));
    site.start_on(BAD, member("team/early").annotation(keys::NODE_FAULT, "in its template"));
    assert_eq!(site.counters().failures, 0);
    for at in 0..8 {
        let pod = site.start_on(BAD, member(&format!("team/run-{at}")));
        site.edit(&pod, |pod| pod.membership_mut().unwrap().node_fault = fault());
        site.report(&pod, exited(0));
    }
    assert!(site.scopes(BAD).contains(&"namespace team".into()) && site.allows_bad("other/app"));
    assert_eq!(site.counters().successes, 0);
}

#[test]
fn a_node_that_fails_only_pods_that_are_never_retried_is_found_by_their_other_runs() {
    let run = |site: &mut Site, at: usize, node: &str, code: i32| {
        let pod =
            site.start_on(node, member(&format!("team/run-{at}")).label(keys::JOB, "nightly"));
        site.report(&pod, exited(code));
        site.wait(Duration::from_mins(2));
    };
    let mut site = Site::new(10);
    for (at, node) in [BAD, BAD, GOOD, BAD, BAD].into_iter().enumerate() {
        run(&mut site, at, node, i32::from(node == BAD));
        if at == 1 {
            let next = site.add(member("team/next").label(keys::JOB, "nightly"));
            assert_ne!(site.node_of(&next), Some(BAD));
        }
    }
    assert_eq!(site.scopes(BAD), ["namespace team"]);

    // One job goes bad and stays on its node, and another fails half its runs, anywhere.
    let mut site = Site::new(10);
    run(&mut site, 0, GOOD, 0);
    (1..9).for_each(|at| run(&mut site, at, BAD, 1));
    assert_eq!(site.labelled, 0);
    let mut site = Site::new(10);
    for at in 0..24 {
        run(&mut site, at, [BAD, "n2", GOOD, "n3"][at % 4], i32::from(at % 4 < 2));
    }
    assert_eq!(site.labelled, 0);
}

#[test]
fn a_wrong_command_counts_against_no_node_and_two_chance_failures_are_no_second_accuser() {
    let mut site = Site::new(10);
    let unstarted =
        with_state("Failed", json!({"terminated": {"exitCode": 128, "reason": "StartError"}}));
    for _ in 0..3 {
        let pod = site.add(member("team/typo").on_node(BAD));
        site.report(&pod, unstarted.clone());
    }
    assert!(site.counters().failures == 0 && site.offers_bad("team/typo"));
    let pod = site.add(member("team/sound").on_node(BAD));
    site.report(&pod, unstarted);
    site.run("team/sound", GOOD, 0);
    assert_eq!(site.counters().vouched_failures, 1, "a command that starts elsewhere is not wrong");

    site.testify("rogue", BAD, 4);
    site.testify("bystander", BAD, 2);
    assert_eq!(site.scopes(BAD), ["namespace rogue"]);
}
