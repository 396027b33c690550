//! Finding the running scheduler, and asking it something.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, Config, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::table::printable;
use crate::cluster::{API_ADDR_ANNOTATION, ConnectError, find, is_loopback};

pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the scheduler")]
pub struct RemoteArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The scheduler's API, such as http://127.0.0.1:9080. The cluster is then not asked.
    #[arg(long, env = "MUSTER_SERVER", value_name = "URL", value_parser = server)]
    server: Option<Uri>,
    /// The namespace that Muster is installed in.
    #[arg(long, env = "MUSTER_NAMESPACE", default_value = "muster", value_name = "NAME")]
    muster_namespace: String,
    /// The scheduler's --config-map, which is also the name of its Lease.
    #[arg(long, default_value = "muster", value_name = "NAME")]
    config_map: String,
}

fn server(text: &str) -> Result<Uri, &'static str> {
    let url = text.trim().parse().ok().filter(|url: &Uri| url.host().is_some());
    let url = url.filter(|url| url.scheme_str().is_none_or(|scheme| scheme == "http"));
    url.ok_or("it must be an http:// address, such as http://127.0.0.1:9080")
}

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("cannot reach the cluster at {0}: {1}")]
    Cluster(Uri, String),
    #[error("the cluster does not let you reach the scheduler: {}", printable(.0))]
    Forbidden(String),
    #[error(
        "there is no Lease {0}; is Muster running, and in that namespace? See --muster-namespace"
    )]
    NoLease(String),
    #[error("no scheduler is running: Lease {0} names no pod that exists")]
    NoLeader(String),
    #[error("cannot forward a port to pod {0}: {1}")]
    Forward(String, String),
    #[error("cannot reach the scheduler at {0}: {1}")]
    Unreachable(String, io::Error),
    #[error("the scheduler broke off its answer: {0}")]
    Broken(#[from] hyper::Error),
    #[error("the scheduler did not answer within {} seconds", PATIENCE.as_secs())]
    Silent,
    #[error("{}", printable(.0))]
    Refused(String),
    #[error("the server does not answer as this version of Muster does: {}", printable(.0))]
    Stranger(String),
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Remote {
    Server(Uri),
    Cluster { client: Client, url: Uri, namespace: String, lease: String },
}

impl Remote {
    pub async fn new(args: &RemoteArgs) -> Result<Self, RemoteError> {
        if let Some(url) = &args.server {
            return Ok(Self::Server(url.clone()));
        }
        let config: Config = find(args.kubeconfig.as_deref()).await?;
        Ok(Self::Cluster {
            url: config.cluster_url.clone(),
            client: config.try_into().map_err(ConnectError::Client)?,
            namespace: args.muster_namespace.clone(),
            lease: args.config_map.clone(),
        })
    }

    /// That of the kubeconfig's context, as for kubectl.
    pub fn default_namespace(&self) -> &str {
        match self {
            Self::Server(_) => "default",
            Self::Cluster { client, .. } => client.default_namespace(),
        }
    }

    /// The body of a successful reply.
    pub async fn get(&self, path: &str) -> Result<Bytes, RemoteError> {
        let exchange = async {
            let stream = TokioIo::new(self.open().await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            tokio::spawn(connection);
            let (host, base) = match self {
                Self::Server(url) => (url.host().unwrap_or_default(), url.path()),
                Self::Cluster { .. } => ("localhost", ""),
            };
            let request = Request::get(format!("{}/api/v1/{path}", base.trim_end_matches('/')));
            let request = request.header(header::HOST, host).body(Empty::<Bytes>::new());
            let request = request.map_err(|error| RemoteError::Refused(error.to_string()))?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            if head.status.is_success() {
                return Ok(body);
            }
            let failure: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            Err(match failure["message"].as_str() {
                Some(message) => RemoteError::Refused(message.into()),
                None => RemoteError::Stranger(head.status.to_string()),
            })
        };
        tokio::time::timeout(PATIENCE, exchange).await.unwrap_or(Err(RemoteError::Silent))
    }

    /// A connection to the API of whichever replica leads now.
    pub async fn open(&self) -> Result<Box<dyn Stream>, RemoteError> {
        let (client, url, namespace, name) = match self {
            Self::Cluster { client, url, namespace, lease } => (client, url, namespace, lease),
            Self::Server(url) => {
                let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(80));
                return dial(format!("{host}:{port}")).await;
            }
        };
        let failed = |error| match error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
                RemoteError::Forbidden(status.message)
            }
            other => RemoteError::Cluster(url.clone(), root_cause(&other)),
        };
        let title = format!("{namespace}/{name}");
        let lease = Api::<Lease>::namespaced(client.clone(), namespace).get_opt(name).await;
        let lease = lease.map_err(failed)?.ok_or_else(|| RemoteError::NoLease(title.clone()))?;
        let (pod, address) = leader(&lease).ok_or_else(|| RemoteError::NoLeader(title.clone()))?;
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        if pods.get_metadata_opt(pod).await.map_err(failed)?.is_none() {
            return dial(
                local_address(url, address).ok_or(RemoteError::NoLeader(title))?.to_string(),
            )
            .await;
        }
        let forward = |cause| RemoteError::Forward(format!("{namespace}/{pod}"), cause);
        let forwarder = pods.portforward(pod, &[address.port()]).await;
        let mut forwarder = forwarder.map_err(|error| forward(root_cause(&error)))?;
        let stream = forwarder.take_stream(address.port());
        Ok(Box::new(stream.ok_or_else(|| forward("it gave no stream".into()))?))
    }
}

async fn dial(address: String) -> Result<Box<dyn Stream>, RemoteError> {
    match TcpStream::connect(&address).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) => Err(RemoteError::Unreachable(address, cause)),
    }
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    printable(&causes.last().unwrap_or(error).to_string())
}

/// The leader's pod, and the address that it listens on there.
fn leader(lease: &Lease) -> Option<(&str, SocketAddr)> {
    let (pod, _) = lease.spec.as_ref()?.holder_identity.as_ref()?.split_once('_')?;
    let is_name = pod.starts_with(|first: char| first.is_ascii_alphanumeric())
        && pod.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    is_name.then_some((pod, lease.annotations().get(API_ADDR_ANNOTATION)?.parse().ok()?))
}

/// Where a scheduler that is no pod listens, as in the sandbox. Only a cluster on this machine is
/// believed, and only about this machine, so a Lease cannot send the caller anywhere else.
fn local_address(cluster: &Uri, stated: SocketAddr) -> Option<SocketAddr> {
    let ip = if stated.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { stated.ip() };
    (is_loopback(cluster) && ip.is_loopback()).then_some((ip, stated.port()).into())
}

/// A path with a query. Parameters with no value are left out.
pub fn with_query(path: &str, parameters: &[(&str, Option<&str>)]) -> String {
    let stated = parameters.iter().filter_map(|(name, value)| {
        let escaped: String = (*value)?.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Some(format!("{name}={escaped}"))
    });
    format!("{path}?{}", stated.collect::<Vec<_>>().join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_can_only_point_from_this_machine_to_this_machine() {
        let believed = |cluster: &str, stated: &str| {
            local_address(&cluster.parse().unwrap(), stated.parse().unwrap())
                .map(|it| it.to_string())
        };
        assert_eq!(believed("https://127.0.0.1:1", "127.0.0.1:2").unwrap(), "127.0.0.1:2");
        assert_eq!(believed("https://[::1]:1", "0.0.0.0:2").unwrap(), "127.0.0.1:2");
        assert_eq!(believed("https://127.0.0.1:1", "192.0.2.1:2"), None);
        assert_eq!(believed("https://cluster.example", "127.0.0.1:2"), None);
    }
}
