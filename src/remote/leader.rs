//! Connections to the API of whichever replica leads.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;

use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::client::UpgradeConnectionError;
use kube::{Api, Client, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::{RemoteError, root_cause};
use crate::cluster::{API_ADDR_ANNOTATION, is_loopback};

const MOST_IDLE: usize = 8;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Connection = SendRequest<Full<Bytes>>;

/// Where to find it.
pub enum Address {
    Server(Uri),
    Cluster { client: Client, url: Uri, namespace: String, lease: String },
}

pub struct Leader {
    pub address: Address,
    idle: Mutex<Vec<Connection>>,
}

impl Leader {
    pub fn new(address: Address) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// A connection that is kept may lead to a replica that leads no more, and is then made afresh.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, RemoteError> {
        let (host, base) = match &self.address {
            Address::Server(url) => (url.host().unwrap_or_default(), url.path()),
            Address::Cluster { .. } => ("localhost", ""),
        };
        let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
        *request.uri_mut() =
            format!("{}{path}", base.trim_end_matches('/')).parse().map_err(http::Error::from)?;
        request.headers_mut().insert(header::HOST, host.parse().map_err(http::Error::from)?);
        let kept = self.idle().pop();
        if let Some(connection) = kept
            && let Ok(reply) = self.exchange(connection, request.clone()).await
            && reply.status() != StatusCode::SERVICE_UNAVAILABLE
        {
            return Ok(reply);
        }
        self.idle().clear();
        let (connection, driver) = handshake(TokioIo::new(self.open().await?)).await?;
        tokio::spawn(driver);
        self.exchange(connection, request).await
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, RemoteError> {
        connection.ready().await?;
        let (head, body) = connection.send_request(request.map(Full::new)).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut idle = self.idle();
        if idle.len() < MOST_IDLE && head.status != StatusCode::SERVICE_UNAVAILABLE {
            idle.push(connection);
        }
        Ok(Response::from_parts(head, body))
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().expect("nothing panics while it is held")
    }

    async fn open(&self) -> Result<Box<dyn Stream>, RemoteError> {
        let (client, url, namespace, name) = match &self.address {
            Address::Cluster { client, url, namespace, lease } => (client, url, namespace, lease),
            Address::Server(url) => {
                let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(80));
                return dial(format!("{host}:{port}")).await;
            }
        };
        let failed = |error| RemoteError::of_cluster(url, error);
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
        let mut forwarder = forwarder.map_err(|error| match error {
            kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(
                StatusCode::FORBIDDEN,
            )) => RemoteError::Forbidden(format!(
                "you may not forward a port to pod {namespace}/{pod}"
            )),
            other => forward(root_cause(&other)),
        })?;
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
