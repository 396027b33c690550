//! Someone who may only list the pods of one namespace asks with their own credentials.

use muster::sandbox::{Identity, Tool, objects};
use serde_json::json;

use super::{assert_has, dashboard_as, muster, muster_as, request, send, until_shown};
use crate::harness::*;

const QUEUES: &str = "
partitions:
  - name: default
    placementrules: [{name: provided}, {name: tag, value: namespace, create: true}]
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: shared
            resources: {max: {vcore: 4}}
            limits: [{limit: each, users: ['*'], maxresources: {vcore: 4}}]
";

async fn lister(cluster: &Cluster) -> Identity {
    let yaml = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: list, namespace: team}, rules: [{apiGroups: [''], resources: [pods], verbs: [list]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: list, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: list}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tom}]";
    cluster.apply_yaml(yaml).await;
    cluster.user("tom", &[]).await.must()
}

/// Every name from the other namespace has "secret" in it.
async fn fill(cluster: &Cluster) {
    cluster.add_nodes(node("n"), 2).await;
    for namespace in ["team", "secret"] {
        cluster.create_namespace(namespace, &[]).await.must();
    }
    let theirs = |name: &str| {
        let pod = pod(name).namespace("secret").queue("root.shared").cpu("3");
        pod.annotation("yunikorn.apache.org/user.info", r#"{"user": "secret-user"}"#)
    };
    for (pod, name) in [
        (theirs("secret-done"), "secret/secret-done"),
        (pod("done").namespace("team").cpu("1"), "team/done"),
    ] {
        cluster.create(pod).await;
        cluster.finish(name, 3).await;
        cluster.reaches(name, Phase::Failed).await;
    }
    cluster.delete("team/done").await;
    cluster.create(pod("secret-own-queue").namespace("secret")).await;
    cluster.create(theirs("secret-running").annotation("muster.dev/max-runtime", "2h")).await;
    cluster.create(pod("running").namespace("team").queue("root.shared").cpu("1")).await;
    cluster.reaches("team/running", Phase::Running).await;
    cluster.create(theirs("secret-waiting")).await;
    cluster.waits("secret/secret-waiting", "Queued").await;
    cluster.apply_yaml("
apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: team, annotations: {muster.dev/schedule: 'true'}, labels: {queue: root.shared}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c, resources: {requests: {cpu: 2}}}]}}}").await;
}

#[tokio::test]
async fn a_tenant_explains_their_own_work_and_gets_no_name_from_another_namespace() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let mut running = cluster.start_muster(QUEUES).await;
    fill(&cluster).await;
    let tom = lister(&cluster).await;

    let mut told = String::new();
    for (args, phrases) in [
        (
            &["explain", "job/sweep"][..],
            &[
                "team/sweep is waiting",
                "behind 1 application of another namespace",
                "team/running (1 cpu) and 1 more",
            ][..],
        ),
        (&["explain", "running"], &["it is on node n-"]),
        (&["explain", "done"], &["team/done failed", "exited with code 3", "Nodes n-"]),
        (&["apps"], &["team sweep"]),
        (&["apps", "--ended"], &["team done root.team"]),
        (&["queues"], &["shared"]),
        (&["usage", "--by", "namespace"], &["team"]),
        (&["usage", "--by", "user"], &["CPU-HOURS"]),
    ] {
        told += &until_shown(&cluster, &tom, &[args, &["-n", "team"]].concat(), phrases).await;
        told += &muster_as(&cluster, &tom, &[args, &["-n", "team", "-o", "json"]].concat())
            .await
            .must();
    }
    assert_has(
        &muster(&cluster, &["explain", "job/sweep", "-n", "team"]).await,
        &["behind secret/secret-waiting"],
    );
    for (args, phrase) in [
        (
            &["explain", "secret-running", "-n", "team"][..],
            "no pod or application called \"secret-running\"\n",
        ),
        (&["apps", "-n", "secret"], "you may not list the pods of namespace"),
        (&["apps"], "name yours with --namespace"),
        (&["nodes", "-n", "team"], "you may not list nodes"),
        (
            &["apps", "promote", "secret-waiting", "-n", "secret"],
            "no application of that name waits in a queue that you administer",
        ),
        (&["apps", "promote", "sweep", "-n", "team"], "not in the adminacl of queue root.shared"),
    ] {
        let error = muster_as(&cluster, &tom, args).await.unwrap_err();
        assert!(format!("{error}\n").contains(phrase), "{error}");
    }

    let (_dashboard, port) = dashboard_as(&cluster, &tom, &["-n", "team"]).await;
    for path in [
        "/",
        "/api/v1/status",
        "/api/v1/queues/root/users",
        "/api/v1/application?name=sweep",
        "/api/v1/history/root",
    ] {
        let (status, body) = send(request("GET", port.address(), path), "").await;
        assert_eq!(status, 200, "{path}: {body}");
        told += &body.to_string();
    }
    assert_eq!(
        send(request("GET", port.address(), "/ws/v1/partition/default/applications/active"), "")
            .await
            .0,
        403
    );
    // The namespace that is checked and the one in the path are the asker's to choose.
    for path in [
        "applications?namespace=secret",
        "usage?namespace=secret",
        "explain?namespace=secret&name=secret-done",
        "../../api/v1/applications",
    ] {
        let question = json!({"apiVersion": "muster.dev/v1", "kind": "Question", "metadata": {"name": "q"}, "spec": {"namespace": "team", "path": path}});
        let answer = objects::dry_run(&tom.client(), &question).await.must()["answer"].take();
        let answer: muster::remote::Answer = serde_json::from_value(answer).must();
        assert!([403, 404].contains(&answer.status), "{answer:?}");
        told += &answer.body;
        assert_has(
            &objects::create(&tom.client(), &question).await.unwrap_err().to_string(),
            &["never stored"],
        );
    }

    assert_has(
        &cluster.event("team/sweep", "Queued").await,
        &["waiting for its turn: it needs 2 cpu"],
    );
    told += &cluster.kubectl(&["describe", "jobs,pods", "-n", "team"]).await;
    told += &cluster.kubectl(&["get", "events", "-n", "team"]).await;
    assert!(!told.replace("/var/run/secrets/", "").contains("secret"), "{told}");

    running.webhook.process.signal(rustix::process::Signal::KILL);
    running.webhook.process.ended().await.must();
    assert_has(
        &muster_as(&cluster, &tom, &["apps", "-n", "team"]).await.unwrap_err(),
        &["webhook", "cannot be asked"],
    );
    cluster.create_namespace("brief", &[]).await.must();
    cluster.kubectl(&["delete", "namespace", "brief"]).await;
    assert_eq!(cluster.tool(Tool::Kubectl, &tom, &["api-resources"]).await.must().1, "");
}
