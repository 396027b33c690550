//! The manifests in examples/workloads, with the pods that their operators make.

mod made;

use super::gangs::{groups, pods_of};
use super::operators::{define_kind, grant};
use super::submitter::as_pod;
use super::*;

const OPERATOR: &str = "system:serviceaccount:operators:controller";
const QUEUES: &str = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: default}, {name: research}]}]}]";

fn example(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("examples/workloads/{name}.yaml")).must();
    let in_default = |object| merged(object, json!({"metadata": {"namespace": "default"}}));
    objects::from_yaml(&text).must().into_iter().map(in_default).collect()
}

/// A cluster in which Muster ran before any operator was installed.
struct Site {
    muster: Muster,
    cluster: Cluster,
    alice: Identity,
    operator: Identity,
}

impl Site {
    async fn start() -> Self {
        let cluster = Cluster::with_controllers().await.with_kubelets().await;
        let muster = cluster.start_muster(QUEUES).await;
        is_in_force(&cluster).await;
        let rights = ["*/status", "*/finalizers"].map(String::from);
        grant(&cluster, "operator", json!({"kind": "User", "name": OPERATOR}), "*", &rights).await;
        let alice = cluster.tenant("alice", &[], "default").await;
        let operator = cluster.tenant(OPERATOR, &[], "default").await;
        Self { muster, cluster, alice, operator }
    }

    /// Defines the kind of an example's first object, and has Alice create that.
    async fn submit(&self, name: &str, change: Value) -> Value {
        let object = merged(example(name).remove(0), change);
        define_kind(
            &self.cluster,
            object["apiVersion"].as_str().unwrap(),
            object["kind"].as_str().unwrap(),
        )
        .await;
        create(&self.alice, object).await.must()
    }

    async fn make(&self, objects: Vec<Value>) {
        for object in objects {
            create(&self.operator, object).await.must();
        }
    }

    async fn pods(&self, name: &str) -> Vec<Value> {
        let mut all = get(&self.cluster, "/api/v1/pods").await["items"].take();
        let is_own = |pod: &&Value| pod["metadata"]["name"].as_str().unwrap().starts_with(name);
        all.take().as_array().unwrap().iter().filter(is_own).cloned().collect()
    }

    async fn count_becomes(&self, name: &str, what: &str, count: usize, holds: fn(&Value) -> bool) {
        eventually(&format!("{count} pods of {name} {what}"), async || {
            let pods = self.pods(name).await;
            ensure(pods.iter().filter(|pod| holds(pod)).count() == count, Value::from(pods))
        })
        .await;
    }

    /// The gang waits whole on nodes with one CPU too few, and then starts whole, as Alice's.
    async fn runs_whole(&self, name: &str, (first, later): made::Made, [early, all]: [usize; 2]) {
        let is_bound = |pod: &Value| !pod["spec"]["nodeName"].is_null();
        self.cluster.create(node(&format!("{name}-most")).cpu(&(all - 1).to_string())).await;
        self.make(first).await;
        self.count_becomes(name, "to wait", early, |it| {
            it["status"]["conditions"][0]["reason"] == "Unschedulable"
        })
        .await;
        assert!(!self.pods(name).await.iter().any(is_bound));
        self.cluster.create(node(&format!("{name}-last")).cpu("1")).await;
        self.count_becomes(name, "to be bound", early, is_bound).await;
        self.count_becomes("ph-", "to hold room", all - early, is_bound).await;
        self.make(later).await;
        self.count_becomes(name, "to be bound", all, is_bound).await;
        self.cluster.none_left("muster.dev/placeholder=true").await;
        let pods = self.pods(name).await;
        for pod in &pods {
            assert_eq!(
                (user(pod).unwrap(), note(pod, keys::APP_ID)),
                ("alice".into(), note(&pods[0], keys::APP_ID))
            );
        }
        answer(&self.muster.scheduler, &format!("explain?name={name}"), |it| {
            it["state"] == "Running"
        })
        .await;
    }
}

#[tokio::test]
async fn training_jobs_start_whole_and_hold_room_for_late_members() {
    let site = Site::start().await;
    let job = site.submit("pytorch-job", json!({})).await;
    site.runs_whole("train", made::of_pytorch_job(&job), [3, 3]).await;
    let job = site.submit("mpi-job", json!({})).await;
    site.runs_whole("pi", made::of_mpi_job(&job), [2, 3]).await;
    let set = site.submit("job-set", json!({})).await;
    site.runs_whole("solve", made::of_job_set(&set), [2, 3]).await;
    let job = site.submit("train-job", json!({})).await;
    let set = create(&site.operator, made::train_jobs_job_set(&job)).await.must();
    site.runs_whole("finetune", made::of_job_set(&set), [2, 3]).await;
    answer(&site.muster.scheduler, "explain?name=trainjob/finetune", |it| it["state"] == "Running")
        .await;
}

#[tokio::test]
async fn ray_and_leader_worker_sets_start_whole_and_a_deleted_head_keeps_its_room() {
    let site = Site::start().await;
    let set = site.submit("leader-worker-set", json!({})).await;
    site.runs_whole("serve", made::of_leader_worker_set(&set), [1, 3]).await;
    let ray = site.submit("ray-cluster", json!({})).await;
    site.runs_whole("notebooks", made::of_ray_cluster(&ray), [3, 3]).await;

    site.cluster.create(pod("rival").label("is", "rival")).await;
    site.cluster.delete("notebooks-head-0").await;
    site.cluster.none_left("ray.io/group=headgroup").await;
    site.cluster.stay_unbound("is=rival").await;
    site.make(made::of_ray_cluster(&ray).0[..1].to_vec()).await;
    site.cluster.bound("notebooks-head-0").await;
    site.cluster.delete("rival").await;

    let job = site.submit("ray-job", json!({})).await;
    let ray = create(&site.operator, made::ray_jobs_cluster(&job)).await.must();
    site.runs_whole(
        "tune",
        (made::of_ray_cluster(&ray).0, vec![made::ray_jobs_submitter(&job)]),
        [3, 4],
    )
    .await;
}

#[tokio::test]
async fn pod_groups_are_gangs_and_one_that_is_missing_is_waited_for() {
    let site = Site::start().await;
    site.cluster.create(node("n").cpu("2")).await;
    create(&site.alice, example("pod-group").remove(1)).await.must();
    let first = pods_of(&site.cluster, "job-name=sweep", 3).await.remove(0);
    let said = site.cluster.waits(first["metadata"]["name"].as_str().unwrap(), "Queued").await;
    assert_says(&said, r#"the PodGroup "sweep" does not exist"#);
    site.submit("pod-group", json!({})).await;
    site.cluster.waits(first["metadata"]["name"].as_str().unwrap(), "Unschedulable").await;
    site.cluster.stay_unbound("job-name=sweep").await;
    site.cluster.create(node("m").cpu("3")).await;
    site.cluster.count_reaches("job-name=sweep", 3, Phase::Running).await;

    site.submit("volcano-pod-group", json!({})).await;
    create(&site.alice, example("volcano-pod-group").remove(1)).await.must();
    answer(&site.muster.scheduler, "explain?name=search", |it| {
        it["state"] == "Unschedulable" && it["queue"] == "root.research"
    })
    .await;
    site.cluster.stay_unbound("job-name=search").await;
}

#[tokio::test]
async fn a_job_and_a_workflow_keep_their_room_between_steps() {
    let site = Site::start().await;
    let (cluster, scheduler) = (&site.cluster, &site.muster.scheduler);
    cluster.create(node("n").cpu("1")).await;
    let steps = merged(job(asking("steps").run_for("1s"), 1), json!({"spec": {"completions": 3}}));
    create(&site.alice, steps).await.must();
    site.count_becomes("steps", "to be bound", 1, |pod| !pod["spec"]["nodeName"].is_null()).await;
    let workflow = site.submit("workflow", json!({})).await;
    site.make(vec![made::step_of(&workflow, "extract")]).await;
    cluster.bound("report-extract-0").await;
    assert_eq!(cluster.count_reaches("job-name=steps", 3, Phase::Succeeded).await.len(), 3);

    cluster.create(pod("rival").label("is", "rival")).await;
    cluster.finish("report-extract-0", 0).await;
    answer(scheduler, "explain?name=workflow/report", |it| it["state"] == "Idle").await;
    cluster.stay_unbound("is=rival").await;
    site.make(vec![made::step_of(&workflow, "load")]).await;
    cluster.bound("report-load-0").await;
    let path = "/apis/argoproj.io/v1alpha1/namespaces/default/workflows/report/status";
    send(&site.operator, "PATCH", path, &json!({"status": {"phase": "Succeeded"}})).await.must();
    cluster.finish("report-load-0", 0).await;
    cluster.bound("rival").await;
}

#[tokio::test]
async fn revisions_of_a_deployment_and_tasks_of_an_airflow_run_are_one_application() {
    let site = Site::start().await;
    let id = |pod: &Value| note(pod, keys::APP_ID).unwrap().to_owned();
    create(&site.alice, workload("Deployment", asking("web"))).await.must();
    let first = pods_of(&site.cluster, "app=web", 1).await.remove(0);
    site.cluster.kubectl(&["rollout", "restart", "deployment/web"]).await;
    assert!(pods_of(&site.cluster, "app=web", 2).await.iter().all(|pod| id(pod) == id(&first)));

    let set = &first["metadata"]["ownerReferences"][0];
    let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": set});
    let claiming = owned_by(asking("guest"), &set)
        .annotation(keys::WORKLOAD, note(&first, keys::WORKLOAD).unwrap());
    let guest = create(&site.alice, claiming).await.must();
    assert!(id(&guest).ends_with(".alice") && note(&guest, keys::WORKLOAD).is_none());

    for (name, run) in [("a", "monday"), ("b", "monday"), ("c", "tuesday")] {
        let task = asking(name).label("dag_id", "sales").label("run_id", run);
        assert_eq!(id(&create(&site.alice, task).await.must()), format!("sales-{run}"));
    }
}

#[tokio::test]
async fn an_operators_object_is_suspended_at_its_max_runtime_and_scaling_keeps_its_author() {
    let site = Site::start().await;
    site.cluster.create(node("n").cpu("8")).await;
    let ray = site
        .submit("ray-cluster", json!({"metadata": {"annotations": {keys::MAX_RUNTIME: "3s"}}}))
        .await;
    let path = "/apis/ray.io/v1/namespaces/default/rayclusters/notebooks";
    let autoscaler =
        site.cluster.tenant("system:serviceaccount:default:head", &[], "default").await;
    let with = |change| json!({"spec": {"workerGroupSpecs": [merged(ray["spec"]["workerGroupSpecs"][0].clone(), change)]}});
    let author = |object: Value| user(&json!({"metadata": object["metadata"]})).unwrap();
    assert_eq!(
        author(send(&autoscaler, "PATCH", path, &with(json!({"replicas": 1}))).await.must()),
        "alice"
    );
    site.make(made::of_ray_cluster(&ray).0).await;
    eventually("the suspension", async || {
        let stored = get(&site.cluster, path).await;
        ensure(stored["spec"]["suspend"] == true, &stored)
    })
    .await;
    assert_eq!(author(get(&site.cluster, path).await), "alice");
    let scheduler = site.cluster.service_account("muster", "muster-scheduler").await.must();
    let other_image = with(json!({"template": {"spec": {"hostPID": true}}}));
    assert_refused(send(&scheduler, "PATCH", path, &other_image).await, "may only suspend");
    assert!(author(send(&autoscaler, "PATCH", path, &other_image).await.must()).ends_with(":head"));
}

#[tokio::test]
async fn a_gang_that_cannot_be_worked_out_is_refused_and_other_peoples_work_is_left_alone() {
    let mut site = Site::start().await;
    let job = site.submit("pytorch-job", json!({})).await;
    let path = "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs/train";
    let odd = json!({"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": "many"}}}});
    send(&site.alice, "PATCH", path, &odd).await.must();
    let master = made::of_pytorch_job(&job).0.remove(0);
    assert_refused(
        create(&site.operator, master.clone()).await,
        r#"gang of PyTorchJob "train": its owner's field replicas"#,
    );

    let set = site
        .submit(
            "job-set",
            json!({"metadata": {"annotations": null, "labels": {"queue": "emails"}}}),
        )
        .await;
    let (first, later) = made::of_job_set(&set);
    assert_eq!(user(&create(&site.operator, first[0].clone()).await.must()), None);

    kill(&mut site.muster.webhook).await;
    let named = json!({"spec": {"schedulerName": "muster"}});
    assert_refused(create(&site.operator, merged(master, named.clone())).await, "operated.pods");
    let named = merged(later[0].clone(), json!({"spec": {"template": named}}));
    assert_refused(create(&site.operator, named).await, "operated.workloads");
    create(&site.operator, later[0].clone()).await.must();
}

#[tokio::test]
async fn executors_follow_a_client_mode_driver_through_any_allocator_and_past_muster() {
    let site = Site::start().await;
    let cluster = &site.cluster;
    cluster.create(node("n").cpu("4").memory("16Gi")).await;
    let script = "spark-submit --master k8s://api --num-executors 3 -c spark.kubernetes.driver.pod.name=etl a.jar";
    let mut driver = Value::from(asking("etl").spec(json!({"serviceAccountName": "default"})));
    driver["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    let driver = create(&site.alice, driver).await.must();
    assert_eq!(groups(&driver)[1], json!(["spark-executor", 3, {"cpu": "1", "memory": "1408Mi"}]));
    cluster.bound("etl").await;
    cluster.tenant("system:serviceaccount:default:default", &[], "default").await;
    let token = as_pod(cluster, &driver).await;
    for kind in ["StatefulSet", "Deployment"] {
        objects::create(&token, &made::executors_of(&driver, kind)).await.must();
        let selector = format!("app={},spark-role", kind.to_lowercase());
        cluster.count_reaches(&selector, 1, Phase::Running).await;
        assert_eq!(user(&pods_of(cluster, &selector, 1).await[0]).unwrap(), "alice");
    }
    site.count_becomes("ph-", "to be left", 1, |_| true).await;
    cluster.delete("etl").await;
    cluster.none_left("muster.dev/placeholder=true").await;

    cluster.create(node("m").cpu("4").memory("16Gi")).await;
    let two =
        json!([{"name": "spark-executor", "minMember": 2, "minResource": {"cpu": 1}}]).to_string();
    let of_spark = |pod: PodBuilder, role| {
        pod.label(keys::SPARK_APP_ID, "spark-1").label(keys::SPARK_ROLE, role)
    };
    cluster.create(of_spark(pod("pi"), "driver").annotation(keys::TASK_GROUPS, &two)).await;
    cluster.bound("pi").await;
    cluster.create(of_spark(plain("stray"), "executor")).await;
    assert_says(&cluster.event("stray", "ScheduledElsewhere").await, "charges it");
    site.count_becomes("ph-", "to be left", 1, |_| true).await;
}

#[tokio::test]
async fn apaches_operator_is_warned_of_and_its_driver_is_the_authors() {
    let site = Site::start().await;
    let application = site.submit("apache-spark", json!({})).await;
    let named =
        |name: &str| merged(example("apache-spark").remove(0), json!({"metadata": {"name": name}}));
    assert_eq!(warnings(&site.cluster, named("patient")).await, "");
    let hasty = merged(named("hasty"), json!({"spec": {"applicationTolerations": null}}));
    assert_says(&warnings(&site.cluster, hasty).await, "waits in its queue for 300 s");

    let mut driver =
        Value::from(owned_by(plain("pi-0-driver").label(keys::SPARK_ROLE, "driver"), &application));
    driver["metadata"]["ownerReferences"][0]["controller"] = Value::Null;
    let driver = create(&site.operator, driver).await.must();
    assert_eq!(
        (user(&driver).unwrap(), &driver["spec"]["schedulerName"]),
        ("alice".into(), &json!("muster"))
    );
    assert_says(&site.cluster.event("pi", "FailedScheduling").await, "the cluster has no nodes");
    assert_says(
        &site.cluster.kubectl(&["describe", "sparkapplication/pi"]).await,
        "the cluster has no nodes",
    );
}

#[tokio::test]
async fn an_edit_reaches_what_the_operator_made_under_the_editors_name() {
    let site = Site::start().await;
    let bob = site.cluster.tenant("bob", &[], "default").await;
    let set = site
        .submit("leader-worker-set", json!({"metadata": {"labels": {"queue": "research"}}}))
        .await;
    let leaders = create(&site.operator, made::of_leader_worker_set(&set).0.remove(0)).await.must();
    assert_eq!(
        (user(&leaders).unwrap(), note(&leaders, keys::QUEUE)),
        ("alice".into(), Some("research"))
    );
    let changed = json!({"spec": {"hostname": "other"}});
    let path = "/apis/leaderworkerset.x-k8s.io/v1/namespaces/default/leaderworkersets/serve";
    send(
        &bob,
        "PATCH",
        path,
        &json!({"spec": {"leaderWorkerTemplate": {"workerTemplate": changed}}}),
    )
    .await
    .must();
    let path = "/apis/apps/v1/namespaces/default/statefulsets/serve";
    assert_eq!(
        user(
            &send(&site.operator, "PATCH", path, &json!({"spec": {"template": changed}}))
                .await
                .must()
        )
        .unwrap(),
        "bob"
    );

    define_kind(&site.cluster, "jobset.x-k8s.io/v1alpha2", "JobSet").await;
    let job = site.submit("train-job", json!({})).await;
    create(&site.operator, made::train_jobs_job_set(&job)).await.must();
    let changed = json!({"spec": {"network": {"subdomain": "other"}}});
    send(
        &bob,
        "PATCH",
        "/apis/trainer.kubeflow.org/v1alpha1/namespaces/default/trainjobs/finetune",
        &changed,
    )
    .await
    .must();
    let path = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets/finetune";
    let set = send(&site.operator, "PATCH", path, &changed).await.must();
    assert_eq!(user(&json!({"metadata": set["metadata"]})).unwrap(), "bob");
}
