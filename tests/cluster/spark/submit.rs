//! From submission to running executors.

use muster::model::keys;
use serde_json::{Value, json};

use super::{executor, executors_of, idle_driver, placeholders_made, queues};
use crate::harness::*;

const SECRET: &str = "hunter2";

fn config_map(name: &str, key: &str, text: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text}})
}

/// What `spark-submit` creates when it is given Muster's annotation and nothing else.
fn annotated(application: SparkBuilder) -> SparkBuilder {
    application
        .pods(|pod| pod.scheduler("default-scheduler"))
        .driver(|driver| driver.annotation("muster.dev/schedule", "true").queue("root.main"))
}

#[tokio::test]
async fn a_plain_submit_is_sized_from_the_config_maps_that_follow_its_driver() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let muster = cluster.start_muster(&queues(6)).await;
    cluster.create(node("plain").cpu("16")).await;
    cluster.create(node("spot").label("pool", "spot").taint("spot", "", "NoSchedule")).await;

    let on_spot = json!({
        "nodeSelector": {"pool": "spot"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    });
    let first = spark("first", 2)
        .plain_submit("")
        .executors(|executor| executor.cpu("2").memory("5734Mi").spec(on_spot.clone()));
    let mounted = |volume, name| json!({"name": volume, "configMap": {"name": name}});
    let volumes =
        [mounted("spark-conf-volume-driver", "conf"), mounted("pod-template-volume", "podspec")];
    let driver = annotated(first).driver_pod().spec(json!({"volumes": volumes}));
    cluster.create(driver).await;
    let properties = format!(
        "spark.executor.cores=2\nspark.executor.memory=4g\nspark.kubernetes.resource.type=python\n\
         spark.hadoop.fs.s3a.secret.key={SECRET}\n"
    );
    cluster.create(config_map("conf", "spark.properties", &properties)).await;
    cluster.stay_unbound("spark-app-selector=first").await;
    let template = json!({"spec": on_spot}).to_string();
    cluster.create(config_map("podspec", "podspec-configmap-key", &template)).await;

    let executors = cluster.count_reaches(&executors_of("first"), 2, Phase::Running).await;
    assert!(
        executors.iter().all(|it| it.node() == Some("spot") && it.spec.scheduler_name == "muster")
    );
    assert_eq!(placeholders_made(&cluster, "default").await, ["2 cpu, 5734Mi memory"; 2]);
    let driver = cluster.pod("first-driver").await;
    assert_eq!(driver.annotation("karpenter.sh/do-not-disrupt"), Some("true"));

    // The queue has room for this driver, but not for an executor beside it.
    let dynamic = "spark.dynamicAllocation.enabled=true\nspark.executor.instances=0";
    cluster.submit(annotated(spark("second", 1).plain_submit(dynamic).run_for("100ms"))).await;
    cluster.waits("second-driver", "Queued").await;
    cluster.finish("first-driver", 0).await;
    cluster.reaches("second-driver", Phase::Succeeded).await;

    let unreadable = format!("spark.executor.memory={SECRET}");
    cluster.submit(annotated(spark("third", 1).plain_submit(&unreadable).run_for("100ms"))).await;
    cluster.reaches("third-driver", Phase::Succeeded).await;
    let message = cluster.event("third-driver", "GangNotInferred").await;
    assert!(message.contains("spark.executor.memory"), "{message}");

    cluster.none_left("muster.dev/placeholder").await;
    assert_eq!(cluster.refusals(), [""; 0]);
    let said = cluster.kubectl(&["get", "events,pods", "-o", "json"]).await;
    assert!(!said.contains(SECRET) && !muster.scheduler.process.log().contains(SECRET));
}

#[tokio::test]
async fn a_driver_whose_settings_never_come_runs_alone() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let settings = [("settings.yaml", "gangs: {inferenceTimeout: 1s}")];
    let _muster = cluster.start_muster_with(&settings).await;
    cluster.create(node("a")).await;
    cluster.create(spark("lone", 2).plain_submit("").run_for("100ms").driver_pod()).await;
    cluster.reaches("lone-driver", Phase::Succeeded).await;
    cluster.event("lone-driver", "GangNotInferred").await;
    assert_eq!(cluster.journal().pods(Step::Created, SeenPod::is_placeholder).len(), 0);
}

/// With memory set only in `sparkConf`, the operator counts nothing but the least overhead.
#[tokio::test]
async fn the_operators_annotations_for_yunikorn_run_unchanged() {
    const GROUPS: &str = r#"[{"name":"spark-driver","minMember":1,"minResource":{"cpu":"1","memory":"384Mi"}},{"name":"spark-executor","minMember":2,"minResource":{"cpu":"1","memory":"384Mi"}}]"#;
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster(&queues(100)).await;
    // The estimate fits on one node. The real pods need one each.
    cluster.add_nodes(node("n").memory("2Gi"), 3).await;
    let application = spark("etl", 2).queue("root.main").pods(|pod| pod.scheduler("yunikorn"));
    cluster.create(idle_driver(application).annotation(keys::TASK_GROUPS, GROUPS)).await;
    let driver = cluster.reaches("etl-driver", Phase::Running).await;
    cluster.create_all(gang(pod("rival").memory("2Gi").queue("root.other"), 3)).await;
    cluster.waits("rival-0", "Unschedulable").await;

    for id in [1, 2] {
        let named = executor(&driver, id).annotation(keys::TASK_GROUP_NAME, "spark-executor");
        cluster.create(named.queue("root.main").scheduler("yunikorn")).await;
        cluster.reaches(&format!("etl-exec-{id}"), Phase::Running).await;
    }
    let message = cluster.event("etl-exec-1", "SlotsResized").await;
    assert!(message.contains("384Mi") && message.contains("1408Mi"), "{message}");
    cluster.none_left("muster.dev/placeholder").await;
    assert_eq!(cluster.refusals(), [""; 0]);
}
