//! Which endings count.

use std::time::Duration;

use muster::model::{Effect, Taint, Text, keys};
use serde_json::{Value, json};

use super::site::*;

const SECOND: Duration = Duration::from_secs(1);
const START_TIMEOUT: Duration = Duration::from_mins(10);

fn waiting(reason: &str) -> Value {
    with_state("Pending", json!({"waiting": {"reason": reason}}))
}

fn killed(phase: &str, code: i32, reason: &str) -> Value {
    with_state(phase, json!({"terminated": {"exitCode": code, "reason": reason}}))
}

fn disrupted(mut status: Value, reason: &str) -> Value {
    status["conditions"] =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": reason}]);
    status
}

fn refused(reason: &str) -> Value {
    json!({"phase": "Failed", "reason": reason})
}

fn crash_looping(code: i32, reason: &str) -> Value {
    let mut status = with_state("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    status["containerStatuses"][0]["lastState"] =
        json!({"terminated": {"exitCode": code, "reason": reason}});
    status
}

fn with_init(mut status: Value, code: i32) -> Value {
    status["initContainerStatuses"] = json!([{"state": {"terminated": {"exitCode": code}}}]);
    status
}

fn failures_from(status: &Value, prepare: impl FnOnce(&mut Site, &Text)) -> u64 {
    let mut site = Site::new(2);
    let pod = site.add(member("a/app").on_node(BAD));
    prepare(&mut site, &pod);
    site.report(&pod, status.clone());
    site.wait(START_TIMEOUT);
    site.counters().failures
}

#[test]
fn endings_that_a_node_can_cause_count() {
    for status in [
        exited(1),
        exited(53),
        exited(137),
        killed("Running", 1, "Error"),
        crash_looping(1, "Error"),
        with_init(waiting("PodInitializing"), 1),
        refused("UnexpectedAdmissionError"),
        disrupted(refused("Evicted"), "TerminationByKubelet"),
        waiting("ContainerCreating"),
        json!({"phase": "Pending"}),
    ] {
        assert_eq!(failures_from(&status, |_, _| {}), 1, "{status}");
    }
}

#[test]
fn endings_that_any_node_would_have_seen_never_count() {
    let own_faults = [2, 11, 52, 101, 127, 143].map(exited);
    let kubelet = ["OutOfcpu", "NodeAffinity", "Evicted", "DeadlineExceeded", "NodeShutdown"];
    let waits = ["InvalidImageName", "ErrImagePull", "CreateContainerConfigError"];
    let others = [
        exited(0),
        running(),
        killed("Failed", 137, "OOMKilled"),
        crash_looping(137, "OOMKilled"),
        disrupted(exited(137), "PreemptionByScheduler"),
        disrupted(exited(1), "EvictionByEvictionAPI"),
        disrupted(refused("Terminated"), "TerminationByKubelet"),
        with_init(killed("Running", 0, "Completed"), 137),
    ];
    let all = [&own_faults[..], &kubelet.map(refused), &waits.map(waiting), &others];
    for status in all.concat() {
        assert_eq!(failures_from(&status, |_, _| {}), 0, "{status}");
    }
}

#[test]
fn after_a_deletion_only_a_disk_fault_counts() {
    for (status, failures) in
        [(exited(1), 0), (exited(137), 0), (waiting("ContainerCreating"), 0), (exited(53), 1)]
    {
        assert_eq!(failures_from(&status, Site::begin_deleting), failures, "{status}");
    }
}

#[test]
fn nothing_counts_on_a_node_that_is_going_or_down() {
    let key = "node.kubernetes.io/unreachable".into();
    let down = Taint { key, value: Text::default(), effect: Effect::NoSchedule };
    let ending = exited(137);
    assert_eq!(failures_from(&ending, |site, _| site.edit_node(BAD, |it| it.leaving = true)), 0);
    assert_eq!(failures_from(&ending, |site, _| site.edit_node(BAD, |it| it.taints.push(down))), 0);
    assert_eq!(failures_from(&ending, |site, _| site.remove_node(BAD)), 0);
}

#[test]
fn a_pod_counts_once_however_often_it_fails_or_is_seen() {
    let mut site = Site::new(2);
    let pod = site.start_on(BAD, member("a/app"));
    for status in [crash_looping(1, "Error"), running(), crash_looping(1, "Error"), exited(1)] {
        site.report(&pod, status.clone());
        site.report(&pod, status);
    }
    site.begin_deleting(&pod);
    assert_eq!((site.counters().failures, site.counters().successes), (1, 0));
    site.restart();
    site.remove(&pod);
    assert_eq!(site.counters().failures, 0);
}

#[test]
fn other_schedulers_pods_do_not_count() {
    let mut site = Site::new(2);
    let pod = site.start_on(BAD, member("a/app").scheduler("default-scheduler"));
    site.report(&pod, exited(1));
    assert_eq!(site.counters().failures, 0);
}

#[test]
fn a_failed_pull_counts_once_the_image_has_run_elsewhere() {
    let mut site = Site::new(2);
    for _ in 0..2 {
        let pod = site.add(member("a/app").on_node(BAD));
        site.report(&pod, waiting("ImagePullBackOff"));
    }
    site.wait(START_TIMEOUT);
    assert!(site.offers_bad("a/app"));
    site.run("a/app", GOOD, 0);
    assert_eq!(site.scopes(BAD), ["application a/app"]);
}

#[test]
fn evictions_under_pressure_cost_only_the_application_its_node() {
    let mut site = Site::new(2);
    for app in ["a/one", "a/one", "a/two", "a/two"] {
        let pod = site.start_on(BAD, member(app));
        site.report(&pod, disrupted(refused("Evicted"), "TerminationByKubelet"));
        site.run(app, GOOD, 0);
    }
    assert_eq!(site.scopes(BAD), ["application a/one", "application a/two"]);
    assert!(site.offers_bad("a/three"));
}

fn spark_pod(role: &str) -> PodBuilder {
    member("a/etl").label(keys::SPARK_ROLE, role).label(keys::SPARK_APP_ID, "etl").gang("off")
}

/// Two executors fail and are deleted as Spark does it, while their phase is still Running.
fn lose_two_executors(driver: PodBuilder) -> (Site, Text) {
    let mut site = Site::new(2);
    let driver = site.start_on(GOOD, driver);
    for executor in [(); 2].map(|()| site.start_on(BAD, spark_pod("executor"))) {
        site.report(&executor, killed("Running", 1, "Error"));
        site.begin_deleting(&executor);
        site.remove(&executor);
    }
    (site, driver)
}

#[test]
fn an_executors_failure_steers_its_replacement_at_once_and_stands_when_that_appears() {
    let (mut site, _) = lose_two_executors(spark_pod("driver"));
    assert!(!site.allows_bad("a/etl"));
    assert!(site.scopes(BAD).is_empty());
    site.add(spark_pod("executor"));
    assert_eq!(site.scopes(BAD), ["application a/etl"]);
}

#[test]
fn an_executors_failure_stands_if_its_driver_lives_on_or_gives_up() {
    let (mut site, _) = lose_two_executors(spark_pod("driver"));
    site.wait(29 * SECOND);
    assert_eq!(site.counters().failures, 0);
    site.wait(SECOND);
    assert_eq!(site.counters().failures, 2);

    let (mut site, driver) = lose_two_executors(spark_pod("driver"));
    site.report(&driver, exited(11));
    assert_eq!(site.scopes(BAD), ["application a/etl"]);
}

#[test]
fn executors_that_die_with_their_driver_never_count() {
    for scheduler in ["muster", "default-scheduler"] {
        let mut site = Site::new(2);
        let driver = site.start_on(GOOD, spark_pod("driver").scheduler(scheduler));
        let executor = site.start_on(BAD, spark_pod("executor"));
        site.report(&driver, killed("Running", 137, "OOMKilled"));
        site.report(&executor, exited(1));
        site.wait(60 * SECOND);
        assert_eq!(site.counters().failures, 0);

        let (mut site, driver) = lose_two_executors(spark_pod("driver").scheduler(scheduler));
        site.wait(20 * SECOND);
        site.remove(&driver);
        site.wait(60 * SECOND);
        assert_eq!(site.counters().failures, 0);
        assert!(site.offers_bad("a/etl"));
    }
}
