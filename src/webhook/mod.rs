//! The admission webhook: it sends pods to Muster, records who submitted them, and refuses what
//! the scheduler could not use.
//!
//! The chart's `matchConditions` decide which requests come here, and its admission policies keep
//! tenants from editing what is written here.

mod application;
mod author;
mod certificates;
mod config_map;
mod context;
mod edit;
mod inheritance;
mod lookups;
mod metrics;
mod operators;
mod pod;
mod questions;
mod registration;
mod review;
mod selection;
mod server;
mod slips;
mod submitter;
mod task_groups;
mod template;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio_util::sync::CancellationToken;

use crate::model::Text;
use crate::serving::probes::{self, Readiness};
use crate::serving::{ListenError, listen};
pub use certificates::CertificateError;
use certificates::{Files, Managed, Serving};
use context::Context;
use metrics::Metrics;

pub struct Options {
    pub cluster_url: http::Uri,
    pub namespace: String,
    pub config_map: String,
    /// Never empty. Pods are given the first.
    pub scheduler_names: Vec<Text>,
    pub listen: SocketAddr,
    pub metrics_addr: SocketAddr,
    pub certificate: CertificateSource,
    /// How long to go on serving once asked to stop.
    pub shutdown_delay: Duration,
}

pub enum CertificateSource {
    Files { certificate: PathBuf, key: PathBuf },
    SelfManaged { lifetime: Duration },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// Serves reviews until `stop` is cancelled.
pub async fn run(client: Client, options: Options, stop: CancellationToken) -> Result<(), Error> {
    let metrics = Metrics::new()?;
    let serving = Arc::new(Serving::new(metrics.certificate_expiry.clone()));
    let managed = match &options.certificate {
        CertificateSource::Files { certificate, key } => {
            tokio::spawn(Files::load(certificate, key, serving.clone()).await?.follow());
            None
        }
        CertificateSource::SelfManaged { lifetime } => {
            Some(Managed::new(client.clone(), &options.namespace, *lifetime, serving.clone()))
        }
    };
    let readiness = Readiness::default();
    let listener = listen(options.listen).await?;
    probes::serve(options.metrics_addr, metrics.registry.clone(), readiness.clone()).await?;

    let start = async {
        let (context, ()) = tokio::join!(
            Context::start(&client, &options),
            registration::start(client.clone(), managed)
        );
        context
    };
    let Some(context) = stop.run_until_cancelled(start).await else { return Ok(()) };
    readiness.set(true);
    tracing::info!(address = %options.listen, "serving admission reviews");

    let routes = server::routes(context, metrics, stop.clone());
    let leave = async {
        stop.cancelled().await;
        readiness.set(false);
        tokio::time::sleep(options.shutdown_delay).await;
    };
    server::serve(listener, serving.acceptor()?, routes, leave).await;
    Ok(())
}
