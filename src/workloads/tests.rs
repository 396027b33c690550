use serde_json::{Value, json};

use super::*;
use crate::model::{Outcome, Wanted, Workload, wire};

const CHART_KINDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart/kinds.yaml");

#[test]
fn the_chart_has_every_kind() {
    let mut text =
        "# Written from src/workloads: MUSTER_WRITE=1 cargo test --lib the_chart\n".to_owned();
    for kind in KINDS {
        let mut line = json!({"group": kind.group, "kind": kind.name, "resource": kind.resource});
        if let Some(operator) = kind.operator {
            line["controls"] = json!(operator.controls);
            json_patch::merge(
                &mut line,
                &json!({
                    "copiesLabels": operator.copies_labels.then_some(true),
                    "label": operator.named_by.map(|(_, label)| label),
                    "suspend": (!kind.suspend.is_empty()).then_some(true),
                }),
            );
        }
        text += &format!("- {line}\n");
    }
    if std::env::var_os("MUSTER_WRITE").is_some() {
        std::fs::write(CHART_KINDS, &text).unwrap();
    }
    let stored = std::fs::read_to_string(CHART_KINDS).unwrap();
    assert!(stored == text, "run: MUSTER_WRITE=1 cargo test --lib the_chart");
}

fn template(cpu: &str) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn kind(name: &str) -> &'static Kind {
    KINDS.iter().find(|kind| kind.name == name).unwrap()
}

fn try_gang(name: &str, object: &Value, labels: Value) -> Result<(Text, GangSpec), SizingError> {
    let mut pod = template("7");
    pod["metadata"] = json!({"labels": labels});
    let pod: wire::Pod = serde_json::from_value(pod).unwrap();
    let plan = kind(name).gang.unwrap()(object, &pod.metadata)?.unwrap();
    Ok((plan.name.clone(), plan.into_gang(&pod)?))
}

/// The gang of a pod of 7 CPUs, as `NAME: COUNT x GROUP (CPU), ...`.
fn gang(name: &str, object: &Value, labels: Value) -> String {
    let (name, gang) = try_gang(name, object, labels).unwrap();
    let show = |it: &crate::model::TaskGroup| {
        format!("{} x {} ({})", it.min_member, it.name, it.shape.requests)
    };
    format!("{name}: {}", Vec::from_iter(gang.groups.iter().map(show)).join(", "))
}

fn wanted(name: &str, object: Value) -> Wanted {
    kind(name).wanted.unwrap()(&object, &Workload::default()).unwrap()
}

fn ray_cluster(group: Value) -> Value {
    let mut workers = json!({"groupName": "w", "template": template("2")});
    json_patch::merge(&mut workers, &group);
    json!({"headGroupSpec": {"template": template("1")}, "workerGroupSpecs": [workers]})
}

#[test]
fn a_ray_cluster_needs_its_replicas_or_with_an_autoscaler_their_minimum() {
    for (group, is_elastic, workers) in [
        (json!({"replicas": 3}), false, ", 3 x w (2 cpu, 256Mi memory)"),
        (
            json!({"replicas": 9, "maxReplicas": 2, "numOfHosts": 4}),
            false,
            ", 8 x w (2 cpu, 256Mi memory)",
        ),
        (json!({"replicas": 0, "minReplicas": 1}), false, ", 1 x w (2 cpu, 256Mi memory)"),
        (json!({"replicas": 3, "minReplicas": 1}), true, ", 1 x w (2 cpu, 256Mi memory)"),
        (json!({"replicas": 3, "suspend": true}), false, ""),
        (
            json!({"replicas": 3, "template": {"metadata": {"annotations": {"muster.dev/schedule": "false"}}}}),
            false,
            "",
        ),
    ] {
        let mut cluster = json!({"spec": ray_cluster(group)});
        cluster["spec"]["enableInTreeAutoscaling"] = is_elastic.into();
        let found = gang("RayCluster", &cluster, json!({"ray.io/group": "headgroup"}));
        assert_eq!(found, format!(": 1 x headgroup (7 cpu){workers}"));
    }
}

#[test]
fn a_ray_job_has_a_submitter_only_where_a_job_submits_it() {
    let of = |mode: Value| json!({"spec": {"rayClusterSpec": ray_cluster(json!({"replicas": 2})), "submissionMode": mode}});
    let (worker, cluster) =
        (json!({"ray.io/group": "w"}), ": 1 x headgroup (1 cpu), 2 x w (7 cpu)");
    let whole = format!("{cluster}, 1 x submitter (500m cpu, 200Mi memory)");
    assert_eq!(gang("RayJob", &of(Value::Null), worker.clone()), whole);
    assert_eq!(gang("RayJob", &of("HTTPMode".into()), worker), cluster);
    let guest = json!({"spec": {"clusterSelector": {"ray.io/cluster": "a"}}});
    assert!(kind("RayJob").gang.unwrap()(&guest, &Default::default()).unwrap().is_none());
}

#[test]
fn a_job_set_has_a_gang_for_each_stage() {
    let job = |name: &str, replicas: u32, after: &[(&str, &str)]| {
        let after = Value::from_iter(
            after.iter().map(|(name, status)| json!({"name": name, "status": status})),
        );
        let spec = json!({"parallelism": 3, "completions": 2, "template": template("1")});
        json!({"name": name, "replicas": replicas, "dependsOn": after, "template": {"spec": spec}})
    };
    let jobs = [
        job("init", 1, &[]),
        job("node", 2, &[("init", "Complete")]),
        job("launcher", 1, &[("node", "Ready")]),
    ];
    let mut set = json!({"spec": {"replicatedJobs": jobs}});
    let of = |name: &str| json!({"jobset.sigs.k8s.io/replicatedjob-name": name});
    assert_eq!(gang("JobSet", &set, of("init")), ": 2 x init (7 cpu)");
    assert_eq!(gang("JobSet", &set, of("node")), "init: 4 x node (7 cpu), 2 x launcher (1 cpu)");
    assert_eq!(wanted("JobSet", set.clone()), Wanted::once(8));
    set["status"] = json!({"replicatedJobsStatus": [{"name": "node", "succeeded": 1}]});
    assert_eq!(
        gang("JobSet", &set, of("launcher")),
        "init: 2 x node (1 cpu), 2 x launcher (7 cpu)"
    );
}

#[test]
fn only_a_training_jobs_workers_can_be_done_without() {
    let specs = json!({"Master": {"template": template("1")}, "Worker": {"replicas": 4, "template": template("2")}});
    for (rest, workers) in [
        (json!({}), 4),
        (json!({"elasticPolicy": {"minReplicas": 2}}), 2),
        (json!({"runPolicy": {"schedulingPolicy": {"minAvailable": 4}}}), 3),
        (json!({"runPolicy": {"schedulingPolicy": {"minAvailable": 99}}}), 4),
    ] {
        let mut job = json!({"spec": rest});
        job["spec"]["pytorchReplicaSpecs"] = specs.clone();
        let found =
            gang("PyTorchJob", &job, json!({"training.kubeflow.org/replica-type": "master"}));
        assert_eq!(found, format!(": 1 x master (7 cpu), {workers} x worker (2 cpu)"));
    }
}

#[test]
fn each_group_of_a_leader_worker_set_is_a_gang_until_it_is_scaled_away() {
    let set = json!({"spec": {"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template("2")}}});
    let labels = json!({"leaderworkerset.sigs.k8s.io/group-index": "1", "leaderworkerset.sigs.k8s.io/worker-index": "0"});
    assert_eq!(gang("LeaderWorkerSet", &set, labels), "1: 1 x leader (7 cpu), 2 x worker (2 cpu)");
    for (index, pods) in [("1", 3), ("2", 0)] {
        let workload = Workload { gang: Some(index.into()), ..Workload::default() };
        assert_eq!(kind("LeaderWorkerSet").wanted.unwrap()(&set, &workload).unwrap().at_once, pods);
    }
}

#[test]
fn ports_on_the_hosts_network_keep_absent_members_apart() {
    let spec = json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 6379}]}]});
    let cluster = json!({"spec": ray_cluster(json!({"replicas": 2, "template": {"spec": spec}}))});
    let (_, gang) = try_gang("RayCluster", &cluster, json!({"ray.io/group": "headgroup"})).unwrap();
    let stored = GangSpec::parse(&gang.to_annotation(), &mut Vec::new()).unwrap();
    assert_eq!(stored.groups[1].shape.host_ports[0].port, 6379);
}

#[test]
fn what_cannot_be_understood_is_an_error_that_names_it() {
    for (group, complaint) in [
        (json!({"replicas": "many"}), "field replicas"),
        (json!({"replicas": -1}), "field replicas"),
        (json!({"replicas": 4_000_000_000_u32, "numOfHosts": 8}), "at most 20000 members"),
        (json!({"replicas": 1, "template": {"spec": 7}}), "cannot read"),
    ] {
        let cluster = json!({"spec": ray_cluster(group)});
        let error =
            try_gang("RayCluster", &cluster, json!({"ray.io/group": "headgroup"})).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
    let unlabelled = try_gang("JobSet", &json!({}), json!({})).unwrap_err();
    assert!(unlabelled.to_string().contains("replicatedjob-name"));
}

#[test]
fn a_workload_that_has_ended_or_is_suspended_wants_nothing() {
    let condition =
        |name: &str| json!({"status": {"conditions": [{"type": name, "status": "True"}]}});
    let suspended = json!({"spec": {"suspend": true}});
    let ray_job =
        |own, its_job| json!({"status": {"jobDeploymentStatus": own, "jobStatus": its_job}});
    let (failed, succeeded) = (Some(Outcome::Failed), Some(Outcome::Succeeded));
    for (name, object, outcome) in [
        ("Job", condition("FailureTarget"), failed),
        ("Job", condition("SuccessCriteriaMet"), succeeded),
        ("Job", suspended.clone(), None),
        ("Job", json!({"status": {"succeeded": 1}}), None),
        ("Deployment", json!({"spec": {"replicas": 0}}), None),
        ("JobSet", condition("Completed"), succeeded),
        ("TrainJob", condition("Failed"), failed),
        ("MPIJob", condition("Succeeded"), succeeded),
        ("RayCluster", suspended, None),
        ("RayJob", ray_job("Complete", "SUCCEEDED"), succeeded),
        ("RayJob", ray_job("Complete", "STOPPED"), None),
        ("RayJob", ray_job("Failed", "FAILED"), failed),
        ("Workflow", json!({"status": {"phase": "Error"}}), failed),
    ] {
        let wanted = wanted(name, object);
        assert_eq!((wanted.now(0), wanted.outcome), (0, outcome), "{name}");
    }
    let steps = wanted("Job", json!({"spec": {"completions": 3}, "status": {"succeeded": 1}}));
    assert_eq!([steps.now(0), steps.now(2), steps.now(3)], [1, 1, 0]);
}

#[test]
fn a_pod_group_has_a_group_for_each_task_that_it_counts() {
    let pod = json!({"metadata": {"annotations": {"volcano.sh/task-spec": "ps"}}});
    let sizes = |spec: Value| {
        let (gang, own) =
            pod_group_gang(&json!({"spec": spec}), &serde_json::from_value(pod.clone()).unwrap())
                .unwrap();
        (own, Vec::from_iter(gang.groups.iter().map(|it| it.min_member)))
    };
    assert_eq!(sizes(json!({"minMember": 4})), ("members".into(), vec![4]));
    assert_eq!(
        sizes(json!({"minMember": 5, "minTaskMember": {"ps": 1, "w": 2}})),
        ("ps".into(), vec![1, 4])
    );
}

#[test]
fn a_client_mode_driver_is_sized_from_its_command() {
    let executors = |command: &[&str]| {
        let command: Vec<_> = command.iter().map(|word| word.to_string()).collect();
        let gang = client_driver_gang(&Occupant::default(), &command).unwrap()?;
        Some(format!("{} x {}", gang.groups[1].min_member, gang.groups[1].shape.requests))
    };
    let script = "spark-submit --master k8s://api --num-executors=3 --executor-memory 4g \\\n \
                  --conf 'spark.kubernetes.driver.pod.name=$HOSTNAME' -c spark.executor.cores=2 a.jar";
    let sized = Some("3 x 2 cpu, 4505Mi memory".into());
    assert_eq!(executors(&["sh", "-c", script]), sized);
    assert_eq!(
        executors(&Vec::from_iter(script.split_whitespace().map(|it| it.trim_matches('\'')))),
        sized
    );
    assert_eq!(
        executors(&["sh", "-c", &script.replace("a.jar", "--deploy-mode cluster a.jar")]),
        None
    );
    assert_eq!(executors(&["sh", "-c", &script.replace("driver.pod.name", "other")]), None);
}
