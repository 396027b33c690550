//! Muster in a sandbox: the shipped manifest, with child processes in place of its Deployments.

use std::net::SocketAddr;
use std::path::Path;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{ControlPlane, Error, Port, Result, Service, build, objects};
use crate::model::keys;

const MANIFEST: &str = include_str!("../../manifests/muster.yaml");
/// The name of the namespace, of the ConfigMap and of the scheduler.
const MUSTER: &str = "muster";

/// Muster's two servers, each under its own service account.
pub struct Muster {
    pub scheduler: Service,
    pub webhook: Service,
}

impl Muster {
    /// Installs Muster with these ConfigMap entries, and waits until pods pass through it.
    pub async fn start(
        plane: &ControlPlane,
        binary: &Path,
        config: &[(&str, &str)],
    ) -> Result<Self> {
        let port = Port::reserve()?;
        Self::install(plane, Some(port.address()), config).await?;
        let account = plane.service_account(MUSTER, "muster-webhook").await?;
        let mut webhook = Service::webhook_on(port, plane, binary, &account, &[])?;
        let mut scheduler = Self::spawn_scheduler(plane, binary, &[]).await?;
        webhook.ready().await?;
        webhook.process.wait_until(async || webhook_is_called(plane.client()).await).await?;
        scheduler.ready().await?;
        Ok(Self { scheduler, webhook })
    }

    /// Applies the manifest but for its Deployments. The API server will call the webhook at
    /// `webhook`, or not at all.
    pub async fn install(
        plane: &ControlPlane,
        webhook: Option<SocketAddr>,
        config: &[(&str, &str)],
    ) -> Result<()> {
        let client = plane.client();
        for mut object in objects::from_yaml(MANIFEST)? {
            if let Some(hooks) = object.get_mut("webhooks").and_then(Value::as_array_mut) {
                let Some(address) = webhook else { continue };
                for hook in hooks {
                    let path = hook["clientConfig"]["service"]["path"].as_str().unwrap_or_default();
                    hook["clientConfig"] = json!({"url": format!("https://{address}{path}")});
                }
            }
            if object["kind"] != "Deployment" {
                objects::apply(&client, &object).await?;
            }
        }
        let metadata = json!({"name": MUSTER, "namespace": MUSTER});
        let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        objects::apply(&client, &empty).await?;
        Self::configure(&client, config).await
    }

    /// Starts a scheduler under the installed service account, and does not wait for it.
    pub async fn spawn_scheduler(
        plane: &ControlPlane,
        binary: &Path,
        args: &[&str],
    ) -> Result<Service> {
        let account = plane.service_account(MUSTER, "muster-scheduler").await?;
        Service::scheduler(plane, binary, &account, args)
    }

    /// Sets entries of the ConfigMap, such as `queues.yaml`, and leaves the others.
    pub async fn configure(client: &Client, entries: &[(&str, &str)]) -> Result<()> {
        let data: Value = entries.iter().copied().collect();
        let maps = Api::<ConfigMap>::namespaced(client.clone(), MUSTER);
        maps.patch(MUSTER, &PatchParams::default(), &Patch::Merge(json!({"data": data}))).await?;
        Ok(())
    }

    /// An error if either server has died.
    pub fn check_running(&mut self) -> Result<()> {
        self.scheduler.process.check_running()?;
        self.webhook.process.check_running()
    }
}

/// The API server learns of a webhook and its CA a moment after they are stored.
async fn webhook_is_called(client: Client) -> Result<()> {
    let probe =
        build::pod("probe").scheduler("default-scheduler").annotation(keys::SCHEDULE, "true");
    if objects::dry_run(&client, &probe.into()).await?["spec"]["schedulerName"] != MUSTER {
        return Err(Error::Unexpected("a pod that asked for Muster was not given to it".into()));
    }
    Ok(())
}
