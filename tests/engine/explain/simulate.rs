//! `simulate`, from text to forecast.

use std::time::Duration;

use muster::config::Config;
use muster::model::User;
use muster::simulate::{Fate, Forecast, Scenario};
use serde_json::{Value, json};

use crate::world::*;

fn scenario(objects: Vec<Value>) -> Scenario {
    let mut scenario = Scenario::new(vec!["muster".into()]);
    scenario.add_dump(&json!({"kind": "List", "items": objects}).to_string()).unwrap();
    scenario
}

fn submit(scenario: &mut Scenario, manifest: impl Into<Value>) {
    scenario.submit(&manifest.into().to_string(), "default", &User::default()).unwrap();
}

fn run(scenario: &Scenario, children: &str) -> Forecast {
    let config = Config::parse(Some(&queues(children)), None).unwrap();
    scenario.run(config.into(), Duration::from_mins(1))
}

fn fates(forecast: &Forecast) -> Vec<(&str, Fate)> {
    forecast.applications.iter().map(|it| (it.id.as_str(), it.fate)).collect()
}

#[test]
fn an_edit_that_gives_a_guarantee_preempts() {
    let borrower = pod("borrower").app("borrower").queue("root.b").cpu("3").on_node("n");
    let mut scenario = scenario(vec![node("n").into(), borrower.into()]);
    submit(&mut scenario, job(pod("train").queue("root.a").gang("auto"), 3));
    let now = run(&scenario, "{name: a}, {name: b}");
    assert_eq!(fates(&now), [("train-new", Fate::Unschedulable), ("borrower", Fate::Runs)]);
    assert!(
        now.applications[0].explanation.as_ref().unwrap().summary.contains("1 of its 3 members")
    );

    let edited = run(&scenario, "{name: a, resources: {guaranteed: {vcore: 3}}}, {name: b}");
    assert_eq!(fates(&edited), [("train-new", Fate::Starts), ("borrower", Fate::Preempted)]);
    assert_eq!(edited.applications[0].why, "room for 3 pods on n, after 30s");
    assert_eq!(now.differences(&edited).len(), 2);
    assert!(now.differences(&now).is_empty());
}

#[test]
fn a_driver_takes_room_for_its_executors() {
    let mut scenario = scenario(vec![node("n").into()]);
    submit(&mut scenario, spark("etl", 3).queue("root.a").driver_pod());
    submit(&mut scenario, pod("late").app("late").queue("root.a"));
    let forecast = run(&scenario, "{name: a}");
    assert_eq!(fates(&forecast), [("etl", Fate::Starts), ("late", Fate::Unschedulable)]);
    assert_eq!(forecast.applications[0].why, "room for 1 pod on n, and for 3 members to come");
}

#[test]
fn files_are_read_as_people_save_them() {
    let yaml = "---\n# mine\nkind: Job\nmetadata: {name: j}\nspec:\n  parallelism: 2\n  template:\n    metadata:\n      creationTimestamp: null\n      labels: {queue: root.a, y: n}\n    spec:\n      containers:\n      - resources: {limits: {cpu: 1.5}}\n---\n";
    for text in [yaml.into(), format!("\u{feff}{}", yaml.replace('\n', "\r\n"))] {
        let mut scenario = scenario(vec![node("n").cpu("2").into()]);
        scenario.submit(&text, "team", &User::default()).unwrap();
        let forecast = run(&scenario, "{name: a}");
        let job = &forecast.applications[0];
        assert_eq!((job.namespace.as_str(), job.placed_pods, job.waiting_pods), ("team", 1, 1));
    }
}

#[test]
fn wrong_files_are_named_for_what_is_wrong() {
    let bad_amount = Value::from(pod("p").cpu("lots")).to_string();
    let no_class = Value::from(pod("p").spec(json!({"priorityClassName": "high"}))).to_string();
    let huge = job(pod("j"), 1_000_000).to_string();
    for (text, phrase) in [
        ("", "each with a kind"),
        ("partitions: []", "each with a kind"),
        ("NAME READY\nweb 1/1", "not Kubernetes objects"),
        ("kind: [", "line 1"),
        ("{kind: ConfigMap, metadata: {name: c}}", "no Pod and no Job"),
        ("{kind: Deployment, metadata: {name: web}}", "Deployment web: only Pods and Jobs"),
        ("{kind: Pod, metadata: 3}", "metadata"),
        ("{kind: Job, metadata: {name: j}, spec: 3}", "spec.template is missing"),
        (&bad_amount, "Pod p: spec.containers[0].resources.requests.cpu"),
        (&no_class, "PriorityClass high is not in the files"),
        (&huge, "1000000 pods at once"),
    ] {
        let error =
            scenario(Vec::new()).submit(text, "default", &User::default()).unwrap_err().to_string();
        assert!(error.contains(phrase) && !error.contains('\n'), "{text:?} gave {error:?}");
    }
    assert!(scenario(Vec::new()).check_cluster().is_err());
}
