//! `muster doctor`: checks an install with the caller's own rights, and changes nothing.

mod admission;
mod autoscalers;
mod leader;
mod rights;

use std::path::PathBuf;

use kube::Client;

use super::Outcome;
use super::report::print;
use super::table::printable;
use crate::cluster::connect;
use crate::remote::{PATIENCE, root_cause};

#[derive(clap::Args)]
pub struct Args {
    /// The namespace to try pods in [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace that Muster is installed in.
    #[arg(long, env = "MUSTER_NAMESPACE", default_value = "muster", value_name = "NAME")]
    muster_namespace: String,
    /// The scheduler's --config-map, which is also the name of its Lease.
    #[arg(long, default_value = "muster", value_name = "NAME")]
    config_map: String,
    /// The name that the webhook gives pods.
    #[arg(long, default_value = "muster", value_name = "NAME")]
    scheduler_name: String,
}

/// The install, as the checks see it.
struct Install {
    client: Client,
    args: Args,
}

enum Finding {
    Sound(String),
    Fault { found: String, remedy: String },
}

/// An error means that the check could not be made.
type Checked = Result<Finding, kube::Error>;

fn fault(found: impl Into<String>, remedy: impl Into<String>) -> Checked {
    Ok(Finding::Fault { found: found.into(), remedy: remedy.into() })
}

impl Install {
    fn trial_namespace(&self) -> &str {
        self.args.namespace.as_deref().unwrap_or(self.client.default_namespace())
    }
}

pub fn run(args: Args) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let install = Install { client: connect(args.kubeconfig.as_deref()).await?, args };
        let version = tokio::time::timeout(PATIENCE, install.client.apiserver_version()).await;
        version
            .map_err(|_| "the cluster does not answer")?
            .map_err(|error| format!("cannot reach the cluster: {}", root_cause(&error)))?;
        let faults = [
            tell("leader", leader::check(&install)).await?,
            tell("rights", rights::check(&install)).await?,
            tell("webhook", admission::check_webhook(&install)).await?,
            tell("placeholder", admission::check_placeholder(&install)).await?,
            tell("autoscaler", autoscalers::check(&install)).await?,
        ];
        match faults.into_iter().filter(|is_fault| *is_fault).count() {
            0 => Ok(()),
            count => Err(format!("{count} of {} checks failed", faults.len()).into()),
        }
    })
}

/// Prints what a check finds. True if that is a fault.
async fn tell(name: &str, check: impl Future<Output = Checked>) -> std::io::Result<bool> {
    let (verdict, found, remedy) = match tokio::time::timeout(PATIENCE, check).await {
        Ok(Ok(Finding::Sound(found))) => ("ok", found, None),
        Ok(Ok(Finding::Fault { found, remedy })) => ("FAILED", found, Some(remedy)),
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
            ("skipped", status.message, None)
        }
        Ok(Err(error)) => ("FAILED", root_cause(&error), Some("Run this again.".into())),
        Err(_) => ("FAILED", "no answer".into(), Some("Check the API server's health.".into())),
    };
    print(&format!("{verdict:<8}{name:<13}{}\n", printable(&found)))?;
    if let Some(remedy) = &remedy {
        print(&format!("{:<21}{}\n", "", printable(remedy)))?;
    }
    Ok(remedy.is_some())
}
