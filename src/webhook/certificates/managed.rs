//! The certificate that the replicas make for themselves and share through a Secret.
//!
//! A renewal goes in three steps: one replica stores a new certificate, the new CA joins the old
//! one in the bundle, and each replica switches once the API servers have had time to load that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use time::OffsetDateTime;

use super::issue::Issued;
use super::{CertificateError, Serving};
use crate::webhook::context::versions;

const SECRET: &str = "muster-webhook-certs";
const FIELDS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
/// The time that API servers get to load a bundle, while the earlier certificate still serves.
const SETTLE: Duration = Duration::from_secs(30);
/// The same, when there is nothing else to serve.
const SETTLE_IN_HASTE: Duration = Duration::from_millis(500);

pub struct Managed {
    secrets: Api<Secret>,
    default_name: String,
    lifetime: Duration,
    serving: Arc<Serving>,
    /// The CA of the certificate in service.
    in_service: Option<String>,
    /// The CA of the next one, and when this replica first saw it published.
    next: Option<(String, Instant)>,
}

pub struct Plan {
    issued: Issued,
    /// What the webhook configurations should trust.
    pub bundle: String,
}

impl Managed {
    pub fn new(client: Client, namespace: &str, lifetime: Duration, serving: Arc<Serving>) -> Self {
        Self {
            secrets: Api::namespaced(client, namespace),
            default_name: format!("muster-webhook.{namespace}.svc"),
            lifetime,
            serving,
            in_service: None,
            next: None,
        }
    }

    pub fn changes(&self) -> BoxStream<'static, ()> {
        versions(self.secrets.clone(), SECRET).map(drop).boxed()
    }

    pub fn is_serving(&self) -> bool {
        self.in_service.is_some()
    }

    /// Reads the stored certificate, or replaces it if it is due or does not fit `names`.
    pub async fn plan(
        &self,
        mut names: BTreeSet<String>,
        published: Vec<String>,
    ) -> Result<Plan, CertificateError> {
        names.insert(self.default_name.clone());
        let secret = self.secret().await?;
        let data = secret.data.unwrap_or_default();
        let text =
            |field| data.get(field).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned());
        let stored = Issued::read(FIELDS.map(|field| text(field).unwrap_or_default()), &names);
        let now = OffsetDateTime::now_utc();
        let issued = match stored.filter(|stored| now.unix_timestamp() < stored.renew_at()) {
            Some(stored) => stored,
            None => {
                let issued = Issued::new(&names, now, self.lifetime)?;
                let values = [&issued.ca, &issued.certificate, &issued.key];
                let fields: serde_json::Value =
                    FIELDS.into_iter().zip(values.map(String::as_str)).collect();
                let version = secret.metadata.resource_version;
                let patch = json!({"metadata": {"resourceVersion": version}, "stringData": fields});
                self.secrets.patch(SECRET, &PatchParams::default(), &Patch::Merge(patch)).await?;
                tracing::info!(?names, "made a new certificate");
                issued
            }
        };
        Ok(Plan { bundle: issued.bundle(&published, now.unix_timestamp()), issued })
    }

    /// An apply, unlike a POST, can be granted for one name, and harms nothing if it comes second.
    async fn secret(&self) -> kube::Result<Secret> {
        if let Some(secret) = self.secrets.get_opt(SECRET).await? {
            return Ok(secret);
        }
        let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}});
        self.secrets
            .patch(SECRET, &PatchParams::apply("muster-webhook"), &Patch::Apply(empty))
            .await
    }

    /// Switches to the plan's certificate if it is time, and says how soon to look again.
    pub fn published(
        &mut self,
        Plan { issued, bundle }: Plan,
    ) -> Result<Duration, CertificateError> {
        let left = issued.renew_at() - OffsetDateTime::now_utc().unix_timestamp();
        let until_renewal = Duration::from_secs(left.try_into().unwrap_or_default());
        if self.in_service.as_ref() == Some(&issued.ca) {
            return Ok(until_renewal);
        }
        let still_trusted = self.in_service.as_ref().is_some_and(|ca| bundle.contains(ca.trim()));
        let settle = if still_trusted { SETTLE.min(self.lifetime / 8) } else { SETTLE_IN_HASTE };
        self.next.take_if(|(ca, _)| *ca != issued.ca);
        let (_, since) = self.next.get_or_insert_with(|| (issued.ca.clone(), Instant::now()));
        if let Some(wait) = settle.checked_sub(since.elapsed()) {
            return Ok(wait);
        }
        self.serving.replace(&issued.certificate, &issued.key)?;
        self.in_service = Some(issued.ca);
        Ok(until_renewal)
    }
}
