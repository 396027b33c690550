//! Who is preempted, who is not, and what that does to a Job under the real Job controller.

use serde_json::{Value, json};

use crate::harness::*;
use crate::insight::{assert_has, muster};
use crate::operations::{install, metric_reaches, replica};
use crate::queues::queues;

async fn is_preempted_and_completes_later(spec: Value) {
    let owner =
        "{name: owner, resources: {guaranteed: {vcore: 8}}, properties: {preemption.delay: 1s}}";
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let muster = cluster.start_muster(&queues(&format!("{owner}, {{name: borrower}}"))).await;
    cluster.create(node("only").cpu("8")).await;
    let mut sweep = job(pod("sweep").gang("auto").queue("root.borrower"), 8);
    json_patch::merge(&mut sweep["spec"], &spec);
    cluster.create(sweep).await;
    let victims = cluster.count_reaches("job-name=sweep", 8, Phase::Running).await;

    cluster.create(pod("urgent").cpu("8").queue("root.owner")).await;
    cluster.reaches("urgent", Phase::Running).await;
    cluster.count_reaches("job-name=sweep", 8, Phase::Pending).await;
    let message = cluster.event("sweep", "Preempted").await;
    assert!(message.contains("root.owner"), "{message}");
    for victim in &victims {
        assert_eq!(cluster.event(victim.name(), "Preempted").await, message);
    }
    let described = cluster.kubectl(&["describe", "job", "sweep"]).await;
    assert_eq!(described.matches(&message).count(), 1, "{described}");
    let counter = r#"muster_preempted_pods_total{queue="root.borrower"}"#;
    metric_reaches(&muster.scheduler, counter, 8.0).await;
    assert!(muster.scheduler.process.log().contains(&message));

    cluster.finish("urgent", 0).await;
    for pod in cluster.count_reaches("job-name=sweep", 8, Phase::Running).await {
        cluster.finish(pod.name(), 0).await;
    }
    cluster.job_becomes("sweep", "Complete").await;
    let status = &cluster.job("sweep").await["status"];
    assert_eq!((&status["succeeded"], &status["failed"]), (&json!(8), &Value::Null));
}

#[tokio::test]
async fn a_preempted_job_with_default_settings_completes_later() {
    is_preempted_and_completes_later(json!({})).await;
}

#[tokio::test]
async fn a_preempted_indexed_job_that_allows_no_failure_completes_later() {
    is_preempted_and_completes_later(json!({"completionMode": "Indexed", "backoffLimit": 0})).await;
}

#[tokio::test]
async fn explain_names_what_protects_victims_and_priority_preempts_where_the_queue_allows() {
    let tree = |allows: bool| {
        let properties =
            format!("{{preemption.delay: 1s, muster.dev/preempt-lower-priority: '{allows}'}}");
        queues(&format!(
            "{{name: own, resources: {{guaranteed: {{vcore: 2}}}}, properties: {properties}}},
             {{name: lender, resources: {{guaranteed: {{vcore: 1}}}}}},
             {{name: safe, properties: {{preemption.policy: disabled}}}},
             {{name: other}}"
        ))
    };
    let cluster = Cluster::start().await.with_kubelets().await;
    install(&cluster, &tree(false)).await;
    let _scheduler = replica(&cluster, &[]).await;
    cluster.create(node("only").cpu("4")).await;
    cluster.kubectl(&["create", "priorityclass", "high", "--value=100"]).await;
    cluster.kubectl(&["create", "priorityclass", "top", "--value=1000"]).await;
    let of_class = |pod: PodBuilder, class: &str| pod.spec(json!({"priorityClassName": class}));
    let running = ["own", "lender", "safe"].map(|name| pod(name).queue(&format!("root.{name}")));
    cluster.create_all(running).await;
    cluster.create(of_class(pod("other").queue("root.other"), "top")).await;
    cluster.count_reaches("queue", 4, Phase::Running).await;

    cluster.create(of_class(pod("urgent").app("urgent").queue("root.own"), "high")).await;
    cluster.waits("urgent", "Unschedulable").await;
    assert_has(
        &muster(&cluster, &["explain", "urgent"]).await,
        &[
            "nothing that runs can be preempted for it",
            "protected: 1 pod in its own queue",
            "protected: 1 pod whose priority is not lower",
            "protected: 1 pod in queues that are never preempted",
            "protected: 1 pod within their queues' guarantees",
            "set muster.dev/preempt-lower-priority on its queue",
        ],
    );
    cluster.stay_unbound("applicationId=urgent").await;

    cluster.configure("queues.yaml", &tree(true)).await;
    cluster.count_reaches("applicationId=urgent", 1, Phase::Running).await;
    assert_has(&cluster.event("own", "Preempted").await, &["higher priority in queue root.own"]);
    cluster.count_reaches("queue!=root.own", 3, Phase::Running).await;
}

const NO_BINDING: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-binding}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
  validations: [{expression: \"object.metadata.name != 'refused'\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-binding}
spec: {policyName: no-binding, validationActions: [Deny]}
";

#[tokio::test]
async fn a_pod_whose_binding_is_refused_preempts_only_once() {
    let owner =
        "{name: owner, resources: {guaranteed: {vcore: 1}}, properties: {preemption.delay: 1s}}";
    let cluster = Cluster::start().await.with_kubelets().await;
    cluster.apply_yaml(NO_BINDING).await;
    eventually("the policy to be in force", async || {
        let binding = json!({"metadata": {"name": "refused"}, "target": {"name": "only"}});
        let path = "/api/v1/namespaces/default/pods/refused/binding";
        let request = http::Request::post(path).body(binding.to_string().into_bytes()).must();
        let refusal = cluster.client().request_text(request).await.unwrap_err().to_string();
        ensure(refusal.contains("no-binding"), refusal)
    })
    .await;
    install(&cluster, &queues(&format!("{owner}, {{name: borrower}}"))).await;
    let scheduler = replica(&cluster, &[]).await;
    cluster.create(node("only").cpu("1")).await;
    cluster.create(pod("first").queue("root.borrower")).await;
    cluster.reaches("first", Phase::Running).await;

    cluster.create(pod("refused").queue("root.owner")).await;
    cluster.none_left("queue=root.borrower").await;
    cluster.create(pod("second").queue("root.borrower")).await;
    cluster.reaches("second", Phase::Running).await;
    let has_given_up = |it: &Value| it["facts"].to_string().contains("it has preempted once");
    answer(&scheduler, "explain?name=refused", has_given_up).await;
    consistently("the second pod to be left alone", async || {
        ensure(cluster.pod("second").await.condition("DisruptionTarget").is_none(), "it is not")
    })
    .await;
}
