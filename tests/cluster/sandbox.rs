//! The sandbox, and whole applications run in it.

mod command;
mod library;

use crate::harness::*;

#[tokio::test]
async fn the_examples_run_as_gangs_through_the_job_controller_and_the_webhook() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(node("small").cpu("6")).await;

    cluster.kubectl(&["apply", "-f", "examples/job.yaml"]).await;
    let members = cluster.count_reaches("job-name=sweep", 4, Phase::Pending).await;
    assert!(members.iter().all(|pod| pod.spec.scheduler_name == "muster"));
    cluster.waits(members[0].name(), "Unschedulable").await;
    cluster.stay_unbound("job-name=sweep").await;

    cluster.create(node("large").cpu("32")).await;
    cluster
        .kubectl(&["apply", "-f", "examples/task-groups.yaml", "-f", "examples/spark.yaml"])
        .await;
    let jobs = ["job/sweep", "job/training-workers"];
    cluster
        .kubectl(&[&["wait", "--for=condition=Complete", "--timeout=3m"], &jobs[..]].concat())
        .await;
    cluster.reaches("training-coordinator", Phase::Succeeded).await;
    cluster.reaches("pi-driver", Phase::Succeeded).await;
    cluster.none_left("muster.dev/placeholder").await;
    assert_eq!(cluster.refusals(), [""; 0]);
}

#[tokio::test]
async fn twenty_spark_applications_on_room_for_three_all_finish() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.add_nodes(node("node").cpu("4"), 3).await;

    let applications = (0..20).map(|index| spark(&format!("app-{index}"), 3).run_for("200ms"));
    futures::future::join_all(applications.map(|application| cluster.submit(application))).await;

    cluster.count_reaches("spark-role=driver", 20, Phase::Succeeded).await;
    cluster.none_left("spark-role!=driver").await;
    assert_eq!(cluster.refusals(), [""; 0]);
}
