//! What every test needs to start and question a cluster. Helpers panic rather than return errors,
//! except where a test may want to see a refusal.

mod answers;
mod jobs;
mod pods;

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

pub use answers::*;
pub use muster::sandbox::build::*;
use muster::sandbox::pretend::Kubelets;
use muster::sandbox::{
    ControlPlane, Identity, Journal, Muster, Options, Service, Tool, objects, wait_for,
};
pub use muster::sandbox::{Phase, SeenPod, Step};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub fn muster_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_muster"))
}

/// Like `unwrap`, but prints the error as its user would see it.
pub trait Must<T> {
    fn must(self) -> T;
}

impl<T, E: Display> Must<T> for Result<T, E> {
    #[track_caller]
    fn must(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}

/// Repeats `check` until it passes, and returns its value.
pub async fn eventually<T, E: Display>(what: &str, check: impl AsyncFnMut() -> Result<T, E>) -> T {
    wait_for(what, check).await.must()
}

/// Repeats `check` for two seconds, and it must pass every time.
pub async fn consistently<E: Display>(what: &str, mut check: impl AsyncFnMut() -> Result<(), E>) {
    let end = Instant::now() + Duration::from_secs(2);
    while Instant::now() < end {
        sleep(Duration::from_millis(200)).await;
        check().await.map_err(|complaint| format!("expected {what}: {complaint}")).must();
    }
}

/// A condition as a check: `ensure(bound == 3, format!("{bound} are bound"))`.
pub fn ensure(holds: bool, otherwise: impl Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_string()) }
}

/// The time this many minutes from now, as Kubernetes writes it.
pub fn minutes_from_now(minutes: i64) -> String {
    format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes))
}

/// A control plane of this test's own.
pub struct Cluster {
    onlookers: Option<(Kubelets, Journal)>,
    plane: ControlPlane,
}

impl Cluster {
    /// etcd and the API server alone.
    pub async fn start() -> Self {
        Self::with(&Options::default()).await
    }

    /// With kube-controller-manager too.
    pub async fn with_controllers() -> Self {
        Self::with(&Options { controllers: true, ..Options::default() }).await
    }

    pub async fn with(options: &Options) -> Self {
        Self { onlookers: None, plane: ControlPlane::start(options).await.must() }
    }

    /// Starts pretend kubelets and the journal. Without them, bound pods stay Pending.
    pub async fn with_kubelets(mut self) -> Self {
        self.onlookers =
            Some((Kubelets::start(self.client()), Journal::start(self.client()).await));
        self
    }

    /// The pods that a kubelet turned away for lack of room. A sound scheduler causes none.
    pub fn refusals(&self) -> Vec<String> {
        self.onlookers.as_ref().expect("a cluster with kubelets").0.refusals()
    }

    /// What has happened to pods, in order. It can lag a moment behind the API server.
    pub fn journal(&self) -> &Journal {
        &self.onlookers.as_ref().expect("a cluster with kubelets").1
    }

    /// Creates the objects as admin, in order.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = impl Into<Value>>) {
        for object in objects {
            self.create(object).await;
        }
    }

    /// Creates `count` nodes like `template`, named after it with `-0`, `-1` and so on.
    pub async fn add_nodes(&self, template: NodeBuilder, count: usize) {
        let named = |index| template.renamed(&format!("{}-{index}", template.name()));
        self.create_all((0..count).map(named)).await;
    }

    pub async fn submit(&self, application: SparkBuilder) {
        application.submit(&self.client()).await.must();
    }

    /// Creates an object as admin, and returns it as stored.
    pub async fn create(&self, object: impl Into<Value>) -> Value {
        objects::create(&self.client(), &object.into()).await.must()
    }

    /// Creates or updates an object as admin, and returns it as stored.
    pub async fn apply(&self, object: impl Into<Value>) -> Value {
        objects::apply(&self.client(), &object.into()).await.must()
    }

    pub async fn apply_yaml(&self, yaml: &str) {
        for object in objects::from_yaml(yaml).must() {
            self.apply(object).await;
        }
    }

    /// Has the API server refuse new pods of which this CEL does not hold. It takes a moment.
    pub async fn refuse_pods(&self, name: &str, unless: &str, message: &str) {
        let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [pods]},
            "validations": [{"expression": unless, "message": message}],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (kind, spec) in
            [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
        {
            let version = "admissionregistration.k8s.io/v1";
            self.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})).await;
        }
    }

    /// A user with the rights of the `edit` role in `namespace`, which is created if need be.
    pub async fn tenant(&self, name: &str, groups: &[&str], namespace: &str) -> Identity {
        let client = self.client();
        let namespaces = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(client);
        if namespaces.get_opt(namespace).await.must().is_none() {
            self.create_namespace(namespace, &[]).await.must();
        }
        let tenant = self.user(name, groups).await.must();
        let rbac = "rbac.authorization.k8s.io";
        // `edit` itself is empty until a controller fills it from these two.
        for (role, verb) in
            [("system:aggregate-to-view", "list"), ("system:aggregate-to-edit", "create")]
        {
            self.apply(json!({
                "apiVersion": format!("{rbac}/v1"),
                "kind": "RoleBinding",
                "metadata": {"name": format!("{name}:{role}"), "namespace": namespace},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
                "subjects": [{"apiGroup": rbac, "kind": "User", "name": name}],
            }))
            .await;
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectAccessReview",
                "metadata": {},
                "spec": {"resourceAttributes": {"namespace": namespace, "verb": verb, "resource": "pods"}},
            });
            eventually("the tenant's rights", async || {
                let status = &objects::create(&tenant.client(), &review).await.must()["status"];
                ensure(status["allowed"] == true, status)
            })
            .await;
        }
        tenant
    }

    /// Runs kubectl as admin, from the repository's root, and returns its standard output.
    pub async fn kubectl(&self, args: &[&str]) -> String {
        self.tool(Tool::Kubectl, self.admin(), args).await.must().0
    }

    /// Runs kubectl or helm, and returns its standard output and standard error.
    pub async fn tool(
        &self,
        tool: Tool,
        identity: &Identity,
        args: &[&str],
    ) -> muster::sandbox::Result<(String, String)> {
        self.run(identity, &tool.path().await?, args).await
    }

    /// Installs Muster with this `queues.yaml`, or none for `""`, and starts both its servers.
    pub async fn start_muster(&self, queues: &str) -> Muster {
        self.start_muster_with(&[("queues.yaml", queues)][..usize::from(!queues.is_empty())]).await
    }

    /// Likewise, with any entries in the ConfigMap.
    pub async fn start_muster_with(&self, config: &[(&str, &str)]) -> Muster {
        Muster::start(self, muster_binary(), config).await.must()
    }

    /// Sets `queues.yaml` or `settings.yaml`. A running scheduler takes a moment to notice.
    pub async fn configure(&self, key: &str, text: &str) {
        Muster::configure(&self.client(), &[(key, text)]).await.must();
    }

    /// Starts a scheduler and waits until it is ready.
    pub async fn start_scheduler(&self, identity: &Identity, args: &[&str]) -> Service {
        let mut scheduler = Service::scheduler(self, muster_binary(), identity, args).must();
        scheduler.ready().await.must();
        scheduler
    }

    /// Starts a webhook and waits until it is ready.
    pub async fn start_webhook(&self, identity: &Identity, args: &[&str]) -> Service {
        let mut webhook = Service::webhook(self, muster_binary(), identity, args).must();
        webhook.ready().await.must();
        webhook
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        &mut self.plane
    }
}
