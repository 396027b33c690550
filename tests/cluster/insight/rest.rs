//! YuniKorn's paths, the host guard and the metrics, in the scene.

use std::collections::BTreeSet;

use muster::sandbox::{Service, http_get};
use serde_json::json;

use super::{assert_has, request, scene, send};
use crate::harness::*;

pub async fn check(scheduler: &Service) {
    yunikorn_paths(scheduler).await;
    refusals(scheduler).await;
    metrics(scheduler).await;
}

async fn yunikorn_paths(scheduler: &Service) {
    let etl = "partition/default/queue/root.data.etl";
    for (path, pointer, expected) in [
        ("partitions", "/0/capacity/capacity/vcore", json!(120_000)),
        (
            "partitions",
            "/0/applications",
            json!({"Accepted": 3, "Rejected": 1, "Running": 3, "total": 7}),
        ),
        ("clusters", "/0/partition", json!("default")),
        ("partition/default/queues", "/children/0/children/1/queuename", json!("root.data.etl")),
        (etl, "/allocatedResource/memory", json!(96_i64 << 30)),
        (etl, "/headroom/vcore", json!(8000)),
        (etl, "/absUsedCapacity/vcore", json!(80)),
        (&format!("{etl}/applications"), "/0/applicationState", json!("Accepted")),
        (
            &format!("{etl}/applications/active?status=Running"),
            "/0/applicationID",
            json!("nightly-rollup"),
        ),
        (&format!("{etl}/application/backfill"), "/requests/0/resource/vcore", json!(4000)),
        (&format!("{etl}/application/backfill"), "/requests/0/originator", json!(true)),
        ("partition/default/application/embeddings", "/allocations/5/placeholder", json!(true)),
        ("partition/default/applications/rejected", "/0/applicationID", json!("full-scan")),
        ("partition/default/applications/completed", "", json!([])),
        ("partition/default/nodes", "/0/occupied/vcore", json!(3000)),
        ("partition/default/node/node-c-4", "/schedulable", json!(false)),
        ("partition/default/usage/users", "/0/userName", json!("ana")),
        ("partition/default/usage/user/sue", "/queues/resourceUsage/vcore", json!(38_000)),
        (
            "partition/default/usage/user/sue",
            "/queues/children/0/children/0/maxResources/vcore",
            json!(12_000),
        ),
        ("partition/default/usage/group/analysts", "/applications", json!(["notebook"])),
        ("scheduler/healthcheck", "/Healthy", json!(true)),
        ("config", "", json!(scene::queues(40))),
    ] {
        let (status, body) =
            send(request("GET", scheduler.address(), &format!("/ws/v1/{path}")), "").await;
        assert_eq!((status, body.pointer(pointer)), (200, Some(&expected)), "{path}: {body}");
    }
    let as_json =
        request("GET", scheduler.address(), "/ws/v1/config").header("accept", "application/json");
    let config = send(as_json, "").await.1;
    assert_eq!(
        config["Partitions"][0]["Queues"][0]["Queues"][0]["Resources"]["Max"]["vcore"],
        "72"
    );
    let validate = async |text| {
        send(request("POST", scheduler.address(), "/ws/v1/validate-conf"), text).await.1
    };
    let good = scene::queues(40);
    assert_eq!(validate(&good).await["allowed"], true);
    assert_has(validate("partitions: 3").await["reason"].as_str().unwrap(), &["line 1"]);
}

async fn refusals(scheduler: &Service) {
    for (method, path, expected) in [
        ("GET", "/ws/v1/partition/other/queues", 404),
        ("GET", "/ws/v1/partition/default/queue/root.none/applications", 404),
        ("GET", "/ws/v1/partition/default/applications/active?status=odd", 400),
        ("GET", "/ws/v1/partition/default/usage/user/none", 404),
        ("GET", "/api/v1/applications?limit=-1", 400),
        ("GET", "/api/v1/explain?name=pod/", 400),
        ("GET", "/api/v1/nodes/none", 404),
        ("DELETE", "/api/v1/queues", 405),
    ] {
        assert_eq!(
            send(request(method, scheduler.address(), path), "").await.0,
            expected,
            "{path}"
        );
    }
    for (host, expected) in [("rebound.example:9080", 403), ("localhost:1234", 200)] {
        let named = request("GET", scheduler.address(), "/api/v1/queues").header("host", host);
        assert_eq!(send(named, "").await.0, expected, "{host}");
    }
}

async fn metrics(scheduler: &Service) {
    let metrics = http_get(scheduler.metrics_address(), "/metrics").await.must();
    assert_has(
        &metrics,
        &[
            r#"muster_queue_used{queue="root.data.etl",leaf="true",resource="cpu"} 32"#,
            r#"muster_queue_max{queue="root.data.etl",leaf="true",resource="cpu"} 40"#,
            r#"muster_waiting_pods{reason="Unschedulable"} 2"#,
            r#"muster_excluded_nodes{scope="everyone"} 1"#,
            "muster_placeholders 2",
        ],
    );
    assert!(
        !metrics.contains("backfill") && !metrics.contains("node-c"),
        "a label names a job or a node"
    );

    // What the shipped panels and alerts ask for has to exist.
    let sources = [
        include_str!("../../../src/api/metrics.rs"),
        include_str!("../../../src/cluster/metrics.rs"),
        include_str!("../../../src/webhook/metrics.rs"),
    ];
    let exported: BTreeSet<_> = sources.into_iter().flat_map(names_in).collect();
    for file in ["grafana.json", "alerts.yaml"] {
        let text = std::fs::read_to_string(format!("manifests/monitoring/{file}")).must();
        let used: BTreeSet<_> =
            names_in(&text).map(|name| name.trim_end_matches("_bucket")).collect();
        assert!(used.len() > 5 && used.is_subset(&exported), "{file}: {:?}", &used - &exported);
    }
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        .filter(|it| it.starts_with("muster_"))
}
