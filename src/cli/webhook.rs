//! `muster webhook`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::duration::between;
use super::{ClusterArgs, Outcome, run_until_signalled};
use crate::cluster;
use crate::model::Text;
use crate::webhook::{self, CertificateSource, Options};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// A name that the scheduler answers to. Repeat it for more; pods are given the first.
    #[arg(long = "scheduler-name", default_value = "muster", value_name = "NAME")]
    scheduler_names: Vec<Text>,
    /// Where to serve /mutate and /validate.
    #[arg(long, default_value = "0.0.0.0:9443", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz.
    #[arg(long, default_value = "0.0.0.0:9090", value_name = "ADDRESS")]
    metrics_addr: SocketAddr,
    /// A PEM certificate to serve, read again when it changes [default: manage one in a Secret]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How long a self-managed certificate lasts. It is renewed halfway through.
    #[arg(long, default_value = "365d", value_name = "TIME", value_parser = between("10s", "3650d"), conflicts_with = "tls_cert")]
    certificate_lifetime: Duration,
    /// How long to go on serving after SIGTERM, while traffic moves to other replicas.
    #[arg(long, default_value = "0s", value_name = "TIME", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
}

pub fn run(args: Args) -> Outcome {
    let certificate = match args.tls_cert.zip(args.tls_key) {
        Some((certificate, key)) => CertificateSource::Files { certificate, key },
        None => CertificateSource::SelfManaged { lifetime: args.certificate_lifetime },
    };
    let options = |cluster_url| Options {
        cluster_url,
        namespace: args.cluster.namespace,
        config_map: args.cluster.config_map,
        scheduler_names: args.scheduler_names,
        listen: args.listen,
        metrics_addr: args.metrics_addr,
        certificate,
        shutdown_delay: args.shutdown_delay,
    };
    run_until_signalled(async |stop| {
        let config = cluster::find(args.cluster.kubeconfig.as_deref()).await?;
        let options = options(config.cluster_url.clone());
        let client = cluster::client(&config).map_err(cluster::ConnectError::Client)?;
        Ok(webhook::run(client, options, stop).await?)
    })
}
