//! Single writes that go wrong.

use serde_json::json;

use super::proxy::{Fault, Proxy};
use super::{ENDLESS_LEASE, install, metric, metric_reaches, replica};
use crate::harness::*;

/// Gives the requests that contain `part` these faults in turn, and then none.
fn in_turn(part: &'static str, faults: Vec<Fault>) -> impl FnMut(&str) -> Fault + Send {
    let mut faults = faults.into_iter();
    move |request| request.contains(part).then(|| faults.next()).flatten().unwrap_or(Fault::None)
}

#[tokio::test]
async fn each_write_is_settled_whatever_becomes_of_its_requests() {
    let cluster = Cluster::start().await;
    install(&cluster, "").await;
    cluster.create(node("main").cpu("100")).await;
    let proxy = Proxy::start(&cluster, |_| Fault::None).await;
    let scheduler = replica(&cluster, &[&proxy.flag, ENDLESS_LEASE]).await;
    let refused_binds = r#"muster_writes_total{kind="bind",outcome="refused"}"#;

    proxy.set_rule(in_turn("/binding", [500, 429, 503].map(Fault::Refuse).into()));
    cluster.create(pod("retried")).await;
    cluster.event("retried", "Scheduled").await;
    assert_eq!(metric(&scheduler, r#"muster_write_retries_total{kind="bind"}"#).await, 3.0);

    // The refusal is of a repeat, and the first request has landed.
    proxy.set_rule(in_turn("/binding", vec![Fault::LoseReply, Fault::Refuse(403)]));
    cluster.create(pod("landed")).await;
    cluster.event("landed", "Scheduled").await;
    assert_eq!(metric(&scheduler, refused_binds).await, 0.0);

    proxy.set_rule(in_turn("/binding", vec![Fault::Refuse(403)]));
    cluster.create(pod("refused-once")).await;
    cluster.event("refused-once", "Scheduled").await;
    assert_eq!(metric(&scheduler, refused_binds).await, 1.0);

    // A condition that is overtaken by the pod's bind must not land.
    proxy.set_rule(in_turn("/status", vec![Fault::HoldRequest]));
    proxy.hold(true);
    cluster.create(pod("overtaken").node_selector("pool", "late")).await;
    proxy.holds(1).await;
    cluster.create(node("late").label("pool", "late")).await;
    cluster.bound("overtaken").await;
    let conditions = r#"muster_writes_total{kind="condition""#;
    let before = metric(&scheduler, conditions).await;
    proxy.hold(false);
    metric_reaches(&scheduler, conditions, before + 1.0).await;
    assert_eq!(cluster.pod("overtaken").await.waiting(), None);

    // One namespace's creates fail as they do when its admission webhook is down.
    cluster.create_namespace("broken", &[]).await.must();
    let mut lost_reply = in_turn("POST /api/v1/namespaces/default/pods?", vec![Fault::LoseReply]);
    proxy.set_rule(move |request| {
        match request.starts_with("POST /api/v1/namespaces/broken/pods?") {
            true => Fault::Refuse(500),
            false => lost_reply(request),
        }
    });
    cluster.submit(spark("stuck", 3).pods(|pod| pod.namespace("broken"))).await;
    cluster.submit(spark("fine", 3).estimate(json!({"labels": {"of": "fine"}}))).await;
    cluster.bound("fine-driver").await;
    assert_eq!(cluster.pods("of=fine").await.len(), 3);
    let refusal = cluster.event("broken/stuck-driver", "NoPlaceholders").await;
    assert!(refusal.contains("a fault from the proxy"), "{refusal}");

    // A good edit is saved even if a bad one follows before the copy has been written.
    proxy.set_rule(
        |request| if request.contains("last-good") { Fault::Refuse(503) } else { Fault::None },
    );
    cluster.configure("settings.yaml", "# good").await;
    eventually("a failed save", async || {
        let retries =
            metric(&scheduler, r#"muster_write_retries_total{kind="configuration"}"#).await;
        ensure(retries > 0.0, "there is none")
    })
    .await;
    cluster.configure("settings.yaml", "bad").await;
    metric_reaches(&scheduler, "muster_config_valid", 0.0).await;
    proxy.set_rule(|_| Fault::None);
    eventually("the copy", async || {
        let copy = cluster.kubectl(&["get", "cm/muster-last-good", "-n=muster", "-o=yaml"]).await;
        ensure(copy.contains("# good"), copy)
    })
    .await;

    // A burst's conditions and events give way to its binds, and then all arrive.
    let burst = pod("burst").namespace("broken").node_selector("pool", "burst").cpu("1");
    cluster.create_all((0..300).map(|index| burst.renamed(&format!("burst-{index}")))).await;
    cluster.create(node("burst").cpu("100").label("pool", "burst")).await;
    eventually("an event for each bind and a reason for each wait", async || {
        let selector = "--field-selector=reason=Scheduled";
        let events = cluster.kubectl(&["get", "events", "-n=broken", selector, "-o=name"]).await;
        let pods = cluster.pods("").await;
        let waiting = pods.iter().filter(|pod| pod.waiting().is_some()).count();
        let counts = (events.matches("/burst-").count(), waiting);
        ensure(counts == (100, 200), format!("{counts:?}"))
    })
    .await;
}
