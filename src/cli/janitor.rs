//! `muster janitor`. Spark's shuffle service is never told that an application has ended, so on
//! Kubernetes nothing else deletes its files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::fs;

use super::Outcome;
use crate::model::keys::{SPARK_APP_ID, SPARK_ROLE};

/// Keeps a request's URL short.
const APPS_PER_REQUEST: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// Holds a directory NAMESPACE/APP-ID for each Spark application.
    directory: PathBuf,
    /// The kubeconfig to use [default: $KUBECONFIG, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long to rest between rounds.
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    interval: Duration,
}

pub fn run(args: Args) -> Outcome {
    super::run_until_signalled(async |stop| {
        let client = crate::cluster::connect(args.kubeconfig.as_deref()).await?;
        stop.run_until_cancelled(keep_sweeping(&client, &args)).await.unwrap_or(Ok(()))
    })
}

async fn keep_sweeping(client: &Client, args: &Args) -> Outcome {
    let root = &args.directory;
    loop {
        let unreadable = |error| format!("cannot read {}: {error}", root.display());
        for namespace in subdirectories(root).await.map_err(unreadable)? {
            let pods = Api::namespaced(client.clone(), &namespace);
            if let Err(error) = sweep(&pods, &root.join(&namespace)).await {
                tracing::warn!(namespace, %error, "keeping this namespace's blocks for now");
            }
        }
        tokio::time::sleep(args.interval).await;
    }
}

async fn sweep(pods: &Api<Pod>, directory: &Path) -> Outcome {
    for apps in subdirectories(directory).await?.chunks(APPS_PER_REQUEST) {
        let mut ended = BTreeSet::from_iter(apps.iter().map(String::as_str));
        // Drivers first, which spares listing the executors of every running application.
        for role in ["driver", "executor"] {
            if ended.is_empty() {
                break;
            }
            let ids = Vec::from_iter(ended.iter().copied()).join(",");
            let live = ListParams::default()
                .labels(&format!("{SPARK_ROLE}={role},{SPARK_APP_ID} in ({ids})"))
                .fields("status.phase!=Succeeded,status.phase!=Failed");
            for pod in pods.list_metadata(&live).await? {
                pod.labels().get(SPARK_APP_ID).map(|id| ended.remove(id.as_str()));
            }
        }
        for path in ended.into_iter().map(|app| directory.join(app)) {
            match fs::remove_dir_all(&path).await {
                Ok(()) => tracing::info!(?path, "deleted an ended application's blocks"),
                Err(error) => tracing::warn!(?path, %error, "cannot delete blocks"),
            }
        }
    }
    Ok(())
}

/// Executors write here, so links are not followed and only a label's value passes as a name.
async fn subdirectories(directory: &Path) -> io::Result<Vec<String>> {
    let is_label_value = |name: &String| {
        name.len() <= 63
            && name.trim_matches(['-', '_', '.']) == name
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let (mut entries, mut names) = (fs::read_dir(directory).await?, Vec::new());
    while let Some(entry) = entries.next_entry().await? {
        if entry.file_type().await?.is_dir() {
            names.extend(entry.file_name().into_string().ok().filter(is_label_value));
        }
    }
    Ok(names)
}
