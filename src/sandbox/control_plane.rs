//! etcd and kube-apiserver, with kube-controller-manager and kube-scheduler on request.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::error::trying_to;
use super::process::Launch;
use super::scratch::Scratch;
use super::{Identity, Port, Process, Result, Tool, objects};

/// A socket in the private directory: over TCP, any local user could rewrite the cluster.
/// etcd insists on the form `host:port`, and takes it for the file's name.
const ETCD_SOCKET: &str = "localhost:2379";
const ETCD_DATA: &str = "etcd";

/// Nothing here watches nodes' heartbeats, so pretend nodes need send none.
const CONTROLLERS: [&str; 17] = [
    "clusterrole-aggregation",
    "cronjob",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "resourceclaim",
    "resourcequota",
    "serviceaccount",
    "statefulset",
];
const UNLIMITED_RATE: u32 = 100_000;
const TOKEN_LIFE_SECONDS: u32 = 365 * 24 * 3600;

#[derive(Clone, Default)]
pub struct Options {
    /// Run kube-controller-manager: Jobs, garbage collection, quotas, volume binding and so on.
    pub controllers: bool,
    /// More flags for kube-apiserver.
    pub api_server_args: Vec<String>,
    /// Start with a copy of these objects.
    pub snapshot: Option<Snapshot>,
}

/// The data of a control plane that has been stopped.
#[derive(Clone)]
pub struct Snapshot(Arc<Scratch>);

/// A running control plane. Dropping it ends its processes and removes its files.
pub struct ControlPlane {
    controllers: Option<Process>,
    api_server: Process,
    etcd: Process,
    admin: Identity,
    admin_token: String,
    /// The kubeconfig entry for this cluster.
    cluster: Value,
    certificate: PathBuf,
    key: PathBuf,
    _port: Port,
    scratch: Arc<Scratch>,
}

impl ControlPlane {
    pub async fn start(options: &Options) -> Result<Self> {
        let (etcd, api_server) = (Tool::Etcd.path().await?, Tool::ApiServer.path().await?);
        let scratch = Arc::new(Scratch::new()?);
        if let Some(Snapshot(source)) = &options.snapshot {
            let args = ["-R".into(), source.path().join(ETCD_DATA), ETCD_DATA.into()];
            launch(&scratch, "cp".into(), args).run(scratch.path()).await?;
        }
        let etcd = start_etcd(etcd, &scratch).await?;

        let port = Port::reserve()?;
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let certificate = scratch.write("tls.crt", &serving.cert.pem())?;
        let key = scratch.write("tls.key", &serving.signing_key.serialize_pem())?;
        let admin_token = secret()?;
        let tokens =
            scratch.write("tokens", &format!("{admin_token},admin,admin,system:masters"))?;
        let signer = KeyPair::generate()?;
        let signing_key = scratch.write("accounts.key", &signer.serialize_pem())?;
        let verifying_key = scratch.write("accounts.pub", &signer.public_key_pem())?;
        // These admission plugins leave work for controllers, and would block pods without them.
        let unattended = if options.controllers { "" } else { ",ServiceAccount" };
        let mut args = vec![
            format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            format!("--secure-port={}", port.address().port()),
            format!("--tls-cert-file={}", certificate.display()),
            format!("--tls-private-key-file={}", key.display()),
            format!("--token-auth-file={}", tokens.display()),
            "--authorization-mode=RBAC".into(),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            format!("--service-account-key-file={}", verifying_key.display()),
            format!("--service-account-signing-key-file={}", signing_key.display()),
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            "--endpoint-reconciler-type=none".into(),
            format!("--disable-admission-plugins=TaintNodesByCondition{unattended}"),
            // Streaming lists need progress notifications, which etcd 3.4.16 lacks.
            "--feature-gates=WatchList=false".into(),
        ];
        args.extend(options.api_server_args.iter().cloned());
        let api_server = Process::start(launch(&scratch, api_server, args))?;

        let cluster = json!({
            "server": format!("https://{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(serving.cert.pem()),
        });
        let admin = Identity::new(&scratch, &cluster, json!({"token": admin_token})).await?;
        let mut plane = Self {
            controllers: None,
            api_server,
            etcd,
            admin,
            admin_token,
            cluster,
            certificate,
            key,
            _port: port,
            scratch,
        };
        plane.api_server_ready().await?;
        if options.controllers {
            plane.controllers = Some(plane.start_controllers().await?);
        }
        Ok(plane)
    }

    pub fn admin(&self) -> &Identity {
        &self.admin
    }

    /// A client with every right.
    pub fn client(&self) -> Client {
        self.admin.client()
    }

    /// A person, who has no rights until a role is bound to the name or to one of the groups.
    pub async fn user(&self, name: &str, groups: &[&str]) -> Result<Identity> {
        let user = json!({"token": self.admin_token, "as": name, "as-groups": groups});
        Identity::new(&self.scratch, &self.cluster, user).await
    }

    /// An existing service account, by a token that the API server issues.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<Identity> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let request = json!({"spec": {"expirationSeconds": TOKEN_LIFE_SECONDS}});
        let issued: Value =
            accounts.create_subresource("token", name, &PostParams::default(), &request).await?;
        Identity::new(&self.scratch, &self.cluster, json!({"token": issued["status"]["token"]}))
            .await
    }

    /// Makes a namespace that takes pods at once, or sets the labels of an existing one.
    pub async fn create_namespace(&self, name: &str, labels: &[(&str, &str)]) -> Result<()> {
        let labels: Value = labels.iter().copied().collect();
        let metadata = json!({"name": name, "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        objects::apply(&self.client(), &namespace).await?;
        let metadata = json!({"name": "default", "namespace": name});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        objects::apply(&self.client(), &account).await.map(drop)
    }

    /// The API server's certificate and key files. They serve any server on 127.0.0.1.
    pub fn certificate(&self) -> (&Path, &Path) {
        (&self.certificate, &self.key)
    }

    /// Writes a file that goes when the control plane does.
    pub fn write_file(&self, name: &str, contents: &str) -> Result<PathBuf> {
        self.scratch.write(name, contents)
    }

    /// Starts a long-running program, with `KUBECONFIG` set for `identity`.
    pub fn spawn(
        &self,
        identity: &Identity,
        program: &Path,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Process> {
        Process::start(self.launch_as(identity, program, args))
    }

    /// Runs a program such as kubectl to its end, in the current directory, and returns its
    /// standard output and standard error.
    pub async fn run(
        &self,
        identity: &Identity,
        program: &Path,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(String, String)> {
        self.launch_as(identity, program, args).run(Path::new(".")).await
    }

    /// Starts kube-scheduler, for pods that name `default-scheduler`, with no client rate limit.
    pub async fn start_kube_scheduler(&self) -> Result<Process> {
        self.start_kube_scheduler_as("default-scheduler").await
    }

    /// Likewise, for pods that name `scheduler_name`.
    pub async fn start_kube_scheduler_as(&self, scheduler_name: &str) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": scheduler_name}],
            "clientConnection": {
                "kubeconfig": self.admin.kubeconfig(),
                "qps": UNLIMITED_RATE,
                "burst": UNLIMITED_RATE,
            },
        });
        let config = self.write_file("kube-scheduler.json", &config.to_string())?;
        let args = [format!("--config={}", config.display()), "--secure-port=0".into()];
        self.spawn(&self.admin, &Tool::KubeScheduler.path().await?, args)
    }

    /// The API server's process, to signal or to measure.
    pub fn api_server(&mut self) -> &mut Process {
        &mut self.api_server
    }

    /// Kills the API server, and waits for a new one at the same address with the same data.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.api_server.restart().await?;
        self.api_server_ready().await
    }

    /// An error if any part has died.
    pub fn check_running(&mut self) -> Result<()> {
        let parts = [&mut self.etcd, &mut self.api_server].into_iter();
        parts.chain(&mut self.controllers).try_for_each(Process::check_running)
    }

    /// Stops everything and keeps the data, from which any number of control planes can start.
    pub fn into_snapshot(self) -> Snapshot {
        Snapshot(self.scratch)
    }

    fn launch_as(
        &self,
        identity: &Identity,
        program: &Path,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Launch {
        let kubeconfig = Some(identity.kubeconfig().to_owned());
        Launch { kubeconfig, ..launch(&self.scratch, program.to_owned(), args) }
    }

    async fn api_server_ready(&mut self) -> Result<()> {
        let client = self.client();
        let ready = async || {
            let request = http::Request::get("/readyz").body(Vec::new());
            client.request_text(request.map_err(kube::Error::HttpError)?).await?;
            Api::<Namespace>::all(client.clone()).get("default").await.map(drop)
        };
        self.api_server.wait_until(ready).await
    }

    async fn start_controllers(&self) -> Result<Process> {
        let args = [
            format!("--kubeconfig={}", self.admin.kubeconfig().display()),
            format!("--controllers={}-controller", CONTROLLERS.join("-controller,")),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
            format!("--kube-api-qps={UNLIMITED_RATE}"),
            format!("--kube-api-burst={UNLIMITED_RATE}"),
            "--pvclaimbinder-sync-period=2s".into(),
            // By default it would make a directory under /usr/libexec.
            "--flex-volume-plugin-dir=volume-plugins".into(),
        ];
        let mut process = self.spawn(&self.admin, &Tool::ControllerManager.path().await?, args)?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), "default");
        process.wait_until(async || accounts.get("default").await.map(drop)).await?;
        Ok(process)
    }
}

fn launch(
    scratch: &Arc<Scratch>,
    program: PathBuf,
    args: impl IntoIterator<Item = impl Into<OsString>>,
) -> Launch {
    let args = args.into_iter().map(Into::into).collect();
    Launch { program, args, kubeconfig: None, scratch: scratch.clone() }
}

async fn start_etcd(program: PathBuf, scratch: &Arc<Scratch>) -> Result<Process> {
    let args = [
        format!("--data-dir={ETCD_DATA}"),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        "--listen-peer-urls=unix://localhost:2380".into(),
        format!("--quota-backend-bytes={}", 8_u64 << 30),
    ];
    let mut etcd = Process::start(launch(scratch, program, args))?;
    let socket = scratch.path().join(ETCD_SOCKET);
    etcd.wait_until(async || socket.metadata().map(drop)).await?;
    Ok(etcd)
}

fn secret() -> Result<String> {
    let mut bytes = [0; 24];
    let filled = File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut bytes));
    filled.map_err(trying_to("read /dev/urandom"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
