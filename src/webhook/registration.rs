//! Keeps Muster's two webhook configurations current: the CA bundle, and the entries that stand
//! in for YuniKorn. Every replica does this, and every write is conditional on what was read.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::certificates::{CertificateError, Managed};
use super::context::versions;

/// The name of both configurations. Webhooks run in the order of these names.
const CONFIGURATION: &str = "zz-muster";
pub const YUNIKORN_CONFIGURATION: &str = "yunikorn-admission-controller-mutations";
/// An entry called `yunikorn.X` has the rules of entry `X`, or none while YuniKorn is installed.
const STAND_IN: &str = "yunikorn.";

const RETRY: Duration = Duration::from_secs(1);
const ROUND_TIMEOUT: Duration = Duration::from_secs(30);
/// In case a watch misses a change.
const RESYNC: Duration = Duration::from_secs(300);

/// Returns once the API server can call this replica, and carries on in the background.
pub async fn start(client: Client, certificate: Option<Managed>) {
    let api = |kind| Api::all_with(client.clone(), &kind);
    let registration = Registration {
        mutating: api(ApiResource::erase::<MutatingWebhookConfiguration>(&())),
        validating: api(ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
        certificate,
    };
    let (ready, is_ready) = oneshot::channel();
    tokio::spawn(registration.maintain(ready));
    is_ready.await.expect("the registration is maintained for good");
}

struct Registration {
    mutating: Api<DynamicObject>,
    validating: Api<DynamicObject>,
    certificate: Option<Managed>,
}

impl Registration {
    async fn maintain(mut self, ready: oneshot::Sender<()>) {
        let watched = [
            (&self.mutating, CONFIGURATION),
            (&self.validating, CONFIGURATION),
            (&self.mutating, YUNIKORN_CONFIGURATION),
        ];
        let changes = watched.map(|(api, name)| versions(api.clone(), name).map(drop).boxed());
        let changes = changes.into_iter().chain(self.certificate.as_ref().map(Managed::changes));
        let mut changes = futures::stream::select_all(changes).ready_chunks(64);
        let mut ready = Some(ready);
        loop {
            let pause = match timeout(ROUND_TIMEOUT, self.round()).await {
                Ok(Ok(pause)) => {
                    if self.certificate.as_ref().is_none_or(Managed::is_serving) {
                        ready.take().map(|ready| ready.send(()));
                    }
                    pause
                }
                // Another replica wrote first.
                Ok(Err(CertificateError::Api(kube::Error::Api(status)))) if status.code == 409 => {
                    RETRY
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot update the webhook's registration");
                    RETRY
                }
                Err(_) => {
                    tracing::warn!("timed out updating the webhook's registration");
                    RETRY
                }
            };
            timeout(pause.min(RESYNC), changes.next()).await.ok();
        }
    }

    /// Brings everything up to date, and says how soon to look again.
    async fn round(&mut self) -> Result<Duration, CertificateError> {
        let yunikorn = self.mutating.get_opt(YUNIKORN_CONFIGURATION).await?.is_some();
        let mut configurations = Vec::new();
        for api in [&self.mutating, &self.validating] {
            configurations.extend(api.get_opt(CONFIGURATION).await?.map(|stored| (api, stored)));
        }
        // The Secret is read after the configurations, so a bundle that is written is never older
        // than the one that it replaces.
        let clients = configurations.iter().flat_map(|(_, stored)| entries(stored));
        let clients = clients.map(|entry| &entry["clientConfig"]);
        let plan = match &self.certificate {
            Some(certificate) => {
                let names: BTreeSet<_> = clients.clone().filter_map(host).collect();
                Some(certificate.plan(names, clients.map(bundle).collect()).await?)
            }
            None => None,
        };

        for (api, stored) in &configurations {
            let wanted =
                updated(entries(stored), yunikorn, plan.as_ref().map(|plan| &*plan.bundle));
            if wanted != entries(stored) {
                let version = &stored.metadata.resource_version;
                let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": wanted});
                api.patch(CONFIGURATION, &PatchParams::default(), &Patch::Merge(patch)).await?;
            }
        }
        match self.certificate.as_mut().zip(plan) {
            Some((certificate, plan)) => certificate.published(plan),
            None => Ok(RESYNC),
        }
    }
}

fn entries(configuration: &DynamicObject) -> &[Value] {
    configuration.data["webhooks"].as_array().map_or(&[], Vec::as_slice)
}

/// The name that the API server expects in the certificate.
fn host(client_config: &Value) -> Option<String> {
    if let Some(url) = client_config["url"].as_str() {
        return Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).into());
    }
    let service = &client_config["service"];
    Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
}

fn bundle(client_config: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(client_config["caBundle"].as_str().unwrap_or_default());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

fn updated(entries: &[Value], yunikorn_installed: bool, bundle: Option<&str>) -> Vec<Value> {
    let update = |entry: &Value| {
        let mut entry = entry.clone();
        if let Some(bundle) = bundle {
            entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        let model = entry["name"].as_str().and_then(|name| name.strip_prefix(STAND_IN));
        let model = model.and_then(|name| entries.iter().find(|other| other["name"] == name));
        if let (Some(model), Some(fields)) = (model, entry.as_object_mut()) {
            fields.remove("rules");
            let rules = model.get("rules").filter(|_| !yunikorn_installed);
            fields.extend(rules.map(|rules| ("rules".into(), rules.clone())));
        }
        entry
    };
    entries.iter().map(update).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_certificate_is_for_the_host_that_the_api_server_calls() {
        let service = json!({"service": {"name": "hook", "namespace": "ops"}});
        assert_eq!(host(&service).unwrap(), "hook.ops.svc");
        assert_eq!(host(&json!({"url": "https://127.0.0.1:9443/mutate"})).unwrap(), "127.0.0.1");
        assert_eq!(host(&json!({"url": "https://[::1]/mutate"})).unwrap(), "::1");
    }
}
