//! Who is on record for pods and templates.

use kube::config::Kubeconfig;
use kube::{Client, Config};

use super::*;

pub const ALICE: &str = r#"{"user":"alice","groups":["finance","system:authenticated"]}"#;
pub const KINDS: [&str; 7] = [
    "Job",
    "CronJob",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
];
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";

/// A client with the token that the kubelet would give to `pod`, and the right to create pods.
pub async fn as_pod(cluster: &Cluster, pod: &Value) -> Client {
    let account = "system:serviceaccount:default:default";
    cluster.create_namespace("default", &[]).await.must();
    let identity = cluster.tenant(account, &[], "default").await;
    let bound = json!({"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"]});
    let path = "/api/v1/namespaces/default/serviceaccounts/default/token";
    let request = json!({"spec": {"boundObjectRef": bound}});
    let issued = send(cluster.admin(), "POST", path, &request).await.must();
    let mut file = Kubeconfig::read_from(identity.kubeconfig()).must();
    let token = json!({"token": issued["status"]["token"]});
    file.auth_infos[0].auth_info = serde_json::from_value(token).must();
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.must();
    config.proxy_url = None;
    Client::try_from(config).must()
}

#[tokio::test]
async fn pods_and_templates_record_their_submitter_and_executors_their_drivers() {
    let cluster = Cluster::start().await;
    let _webhook = start_webhook(&cluster).await;
    let alice = cluster.tenant("alice", &["finance"], "default").await;
    let bob = cluster.tenant("bob", &[], "default").await;

    assert_eq!(note(&create(&alice, pod("own")).await.must(), keys::USER_INFO), Some(ALICE));
    let promoted =
        pod("promoted").annotation(keys::USER_INFO, r#"{"user":"bob","groups":["finance"]}"#);
    assert!(
        !note(&create(&bob, promoted).await.must(), keys::USER_INFO).unwrap().contains("finance")
    );
    let unlisted = pod("unlisted").annotation(keys::SCHEDULE, "false");
    assert_eq!(user(&create(&bob, unlisted).await.must()).unwrap(), "bob");
    for kind in KINDS {
        let stored = create(&alice, workload(kind, pod(&kind.to_lowercase()))).await.must();
        assert_eq!(note(&stored, keys::USER_INFO), Some(ALICE), "{kind}");
    }

    // A controller passes on what the template says, and lends its own name to nobody.
    let controller =
        cluster.user("system:serviceaccount:kube-system:job-controller", &[]).await.must();
    let for_alice = |name| asking(name).annotation(keys::USER_INFO, ALICE);
    assert_eq!(user(&create(&controller, for_alice("passed-on")).await.must()).unwrap(), "alice");
    assert_eq!(user(&create(&controller, asking("unrecorded")).await.must()), None);

    let airflow = cluster.tenant("airflow", &[], "default").await;
    assert_refused(create(&airflow, for_alice("task")).await, "admission.trustedUsers");
    let settings = [("settings.yaml", "admission:\n  trustedUsers: [airflow]\n")];
    Muster::configure(&cluster.client(), &settings).await.must();
    let task = eventually("the setting", async || create(&airflow, for_alice("task")).await).await;
    assert_eq!(user(&task).unwrap(), "alice");
    assert_eq!(user(&create(&airflow, job(for_alice("tasks"), 1)).await.must()).unwrap(), "alice");

    let driver = asking("driver").label(keys::SPARK_ROLE, "driver").label(keys::APP_ID, "etl");
    let driver = driver.queue("root.finance").spec(json!({"serviceAccountName": "default"}));
    let driver = create(&alice, driver).await.must();
    let first = executor("first", &driver)
        .label(keys::SPARK_APP_ID, "spark-1")
        .label(keys::QUEUE, "root.b");
    let first = objects::create(&as_pod(&cluster, &driver).await, &first.into()).await.must();
    assert_eq!(first["spec"]["schedulerName"], "muster");
    let followed = [keys::APP_ID, keys::QUEUE, keys::USER_INFO].map(|key| note(&first, key));
    assert_eq!(followed, [Some("etl"), Some("root.finance"), Some(ALICE)]);
    assert!(first["metadata"]["labels"][keys::QUEUE].is_null());

    // Neither Bob nor a pod of his, on the same service account, can pass for Alice's driver.
    let his =
        create(&bob, plain("his").spec(json!({"serviceAccountName": "default"}))).await.must();
    for (who, name) in [(bob.client(), "by-bob"), (as_pod(&cluster, &his).await, "by-his-pod")] {
        let honest = objects::create(&who, &executor(name, &driver).into()).await.must();
        assert_ne!(user(&honest).unwrap(), "alice");
        let forged = executor("forged", &driver).annotation(keys::USER_INFO, ALICE);
        assert_refused(objects::create(&who, &forged.into()).await, "may not submit as \"alice\"");
    }
}

#[tokio::test]
async fn a_template_keeps_its_submitter_until_someone_changes_what_it_runs() {
    let cluster = Cluster::with_controllers().await;
    // This one is older than Muster, so its template names nobody.
    let older = cluster.create(workload("Deployment", pod("older"))).await;
    let _webhook = start_webhook(&cluster).await;
    let alice = cluster.tenant("alice", &["finance"], "default").await;
    let bob = cluster.tenant("bob", &[], "default").await;
    let kubectl = async |args: &[&str]| cluster.tool(Tool::Kubectl, &bob, args).await.must().1;
    let revisions = async |app: &str, expected: &[Option<&str>]| {
        let path = format!("/apis/apps/v1/replicasets?labelSelector=app={app}");
        let check = async || {
            let sets = get(&cluster, &path).await;
            let mut users: Vec<_> = sets["items"].as_array().unwrap().iter().map(user).collect();
            users.sort();
            ensure(
                users.iter().map(Option::as_deref).eq(expected.iter().copied()),
                format!("{users:?}"),
            )
        };
        eventually("one ReplicaSet for each change", check).await;
    };

    let web = workload("Deployment", asking("web"));
    create(&alice, web.clone()).await.must();
    revisions("web", &[Some("alice")]).await;
    let scaled = send(&bob, "PATCH", DEPLOYMENT, &json!({"spec": {"replicas": 2}})).await.must();
    let replaced = send(&bob, "PUT", DEPLOYMENT, &web).await.must();
    assert_eq!(replaced["spec"]["template"], scaled["spec"]["template"]);
    assert_eq!(user(&replaced).unwrap(), "alice");
    kubectl(&["rollout", "restart", "deployment/web"]).await;
    revisions("web", &[Some("alice"); 2]).await;

    let said = kubectl(&["set", "image", "deployment/web", "main=other"]).await;
    assert_says(&said, r#"as "bob", not "alice""#);
    revisions("web", &[Some("alice"), Some("alice"), Some("bob")]).await;
    kubectl(&["rollout", "undo", "deployment/web"]).await;
    let all = [Some("alice"), Some("alice"), Some("bob"), Some("bob")];
    revisions("web", &all).await;

    let path = DEPLOYMENT.replace("web", "older");
    let scaled = send(&bob, "PATCH", &path, &json!({"spec": {"replicas": 2}})).await.must();
    assert_eq!(scaled["spec"]["template"], older["spec"]["template"]);
    kubectl(&["delete", "replicasets", "--selector=app=older", "--wait=false"]).await;
    revisions("older", &[None]).await;

    create(&alice, workload("CronJob", asking("nightly"))).await.must();
    kubectl(&["create", "job", "now", "--from=cronjob/nightly"]).await;
    let path = "/apis/batch/v1/namespaces/default/jobs/now";
    let labelled = json!({"metadata": {"labels": {"seen": "yes"}}});
    assert_eq!(user(&send(&alice, "PATCH", path, &labelled).await.must()).unwrap(), "bob");

    consistently("no further rollout", async || {
        let sets = get(&cluster, "/apis/apps/v1/namespaces/default/replicasets").await;
        let count = sets["items"].as_array().unwrap().len();
        ensure(count <= all.len() + 1, format!("{count} ReplicaSets"))
    })
    .await;
}
