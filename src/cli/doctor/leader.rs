//! Whether a scheduler holds the Lease and keeps renewing it.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::time::{Instant, sleep};

use super::{Checked, Finding, Install, fault};

const POLL: Duration = Duration::from_millis(250);
const LONGEST_WATCH: Duration = Duration::from_secs(15);

/// Clocks differ, so a renewal has to be seen.
pub async fn check(install: &Install) -> Checked {
    let (namespace, name) = (&install.args.muster_namespace, &install.args.config_map);
    let leases = Api::<Lease>::namespaced(install.client.clone(), namespace);
    let Some(first) = leases.get_opt(name).await?.and_then(|lease| lease.spec) else {
        return fault(
            format!("there is no Lease {namespace}/{name}"),
            remedy(install, "scheduler").await,
        );
    };
    let lasts =
        Duration::from_secs(first.lease_duration_seconds.unwrap_or(15).unsigned_abs().into());
    let (began, watched) = (Instant::now(), lasts.min(LONGEST_WATCH));
    while began.elapsed() < watched {
        sleep(POLL).await;
        let now = leases.get(name).await?.spec.unwrap_or_default();
        if let Some(holder) =
            now.holder_identity.filter(|it| !it.is_empty() && now.renew_time != first.renew_time)
        {
            let pod = holder.split('_').next().unwrap_or_default();
            return Ok(Finding::Sound(format!("{pod} leads, and renews its Lease")));
        }
    }
    let found = format!("nobody has renewed Lease {namespace}/{name} in {} s", watched.as_secs());
    fault(found, remedy(install, "scheduler").await)
}

/// What to do about a server that is not there.
pub async fn remedy(install: &Install, component: &str) -> String {
    let (namespace, name) = (&install.args.muster_namespace, format!("muster-{component}"));
    let deployments = Api::<Deployment>::namespaced(install.client.clone(), namespace);
    let status = match deployments.get_opt(&name).await {
        Ok(None) => {
            return format!(
                "There is no Deployment {namespace}/{name}. Install the chart, or pass --muster-namespace."
            );
        }
        Ok(Some(found)) => found.status.unwrap_or_default(),
        Err(_) => Default::default(),
    };
    let refusal = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure");
    match refusal.and_then(|it| it.message.as_ref()) {
        Some(message) => format!("Let its pods be created: {message}"),
        None if component == "webhook" && status.available_replicas > Some(0) => {
            "Its pods are ready, so the API server cannot reach them. Open the chart's webhook.port to the \
             control plane, or set webhook.hostNetwork=true."
                .into()
        }
        None => format!("See why it does not run: kubectl -n {namespace} logs deployment/{name}"),
    }
}
