//! Single requests to the API server, as bytes, with no retries of their own.
//!
//! kube's stock client would not do. The barrier has to sit on the socket, beneath its connector.
//! Each write has a time limit that ends with the lease, and its caller decides whether it may be
//! sent again. Binds go in protobuf, which kube's typed calls do not speak.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::Connect;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tower::{BoxError, ServiceExt};

use super::barrier::{Barred, Barrier};
use super::connect::client_over;
use super::protobuf;
use super::proxy::sockets;
use crate::model::{PodRef, Text};

const AGENT: &str = concat!("muster/", env!("CARGO_PKG_VERSION"));
pub(super) const JSON: &str = "application/json";
/// A silent connection is pinged after this long, and is dead after as long again.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// A request that can be sent again.
#[derive(Clone)]
pub(super) struct Call {
    method: Method,
    path: String,
    content_type: &'static str,
    body: Bytes,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, content_type: JSON, body: Bytes::new() }
    }

    pub fn post(path: String, object: &impl Serialize) -> Self {
        Self::with_body(Method::POST, path, JSON, object)
    }

    pub fn post_protobuf(path: String, body: Vec<u8>) -> Self {
        Self { method: Method::POST, path, content_type: protobuf::MEDIA_TYPE, body: body.into() }
    }

    pub fn put(path: String, object: &impl Serialize) -> Self {
        Self::with_body(Method::PUT, path, JSON, object)
    }

    pub fn delete(path: String, options: &impl Serialize) -> Self {
        Self::with_body(Method::DELETE, path, JSON, options)
    }

    pub fn merge_patch(path: String, patch: &impl Serialize) -> Self {
        Self::with_body(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    pub fn strategic_patch(path: String, patch: &impl Serialize) -> Self {
        Self::with_body(Method::PATCH, path, "application/strategic-merge-patch+json", patch)
    }

    /// Creates the object or takes it over.
    pub fn apply(path: String, object: &impl Serialize) -> Self {
        let path = path + "?fieldManager=muster&force=true";
        Self::with_body(Method::PATCH, path, "application/apply-patch+yaml", object)
    }

    fn with_body(
        method: Method,
        path: String,
        content_type: &'static str,
        body: &impl Serialize,
    ) -> Self {
        let body = serde_json::to_vec(body).expect("request bodies are plain data").into();
        Self { method, path, content_type, body }
    }
}

/// The collection of a core kind, such as `pods`, in one namespace.
pub(super) fn core_path(namespace: &str, plural: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{plural}")
}

/// `subresource` is empty or starts with a slash.
pub(super) fn pod_path(pod: &PodRef, subresource: &str) -> String {
    format!("/api/v1/namespaces/{}/pods/{}{subresource}", pod.namespace, pod.name)
}

/// Kubernetes' account of a failure.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    pub reason: Text,
    pub message: Text,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Status {
    /// The body of a failed reply, in either encoding.
    fn decode(body: &[u8]) -> Option<Self> {
        let Some(protobuf::Status { message, reason }) = protobuf::decode(body) else {
            return serde_json::from_slice(body).ok();
        };
        Some(Self { message: message.into(), reason: reason.into(), ..Self::default() })
    }

    /// Whether it comes from authorisation, as opposed to a quota or an admission policy.
    pub fn is_denial(&self) -> bool {
        self.code == 403 && self.message.contains("\" cannot ")
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{} (status {})", .0.message, .0.code)]
    Status(Status),
    #[error("no usable reply from the API server: {0}")]
    NoReply(String),
}

impl Failure {
    pub fn no_reply(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        let outermost: &dyn Error = &*error;
        let causes = std::iter::successors(Some(outermost), |&cause| cause.source());
        Self::NoReply(causes.last().unwrap_or(outermost).to_string())
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            Self::NoReply(_) => None,
        }
    }

    /// The status, if the same request would only be refused again. A 401 is a token between
    /// rotations.
    pub fn refusal(&self) -> Option<&Status> {
        let is_final = |code| (400..500).contains(&code) && ![401, 408, 429].contains(&code);
        match self {
            Self::Status(status) if is_final(status.code) => Some(status),
            _ => None,
        }
    }
}

/// Connections to the API server. Clones share them.
#[derive(Clone)]
pub(super) struct Transport(Client);

impl Transport {
    /// One HTTP/2 connection, where the server offers that. It costs the API server the same for
    /// each request as a pool does, and this process less. It carries 100 requests at a time.
    pub fn multiplexed(config: &Config, barrier: Option<&Barrier>) -> Result<Self, kube::Error> {
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(config.rustls_client_config()?)
            .https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let barrier = barrier.cloned();
        let sockets = sockets(config)?
            .map_response(move |socket| Barred { socket, barrier: barrier.clone() });
        Self::over(config, tls.enable_all_versions().wrap_connector(sockets))
    }

    /// HTTP/1.1, on which a request that times out takes its connection with it. So the very next
    /// one can reach another API server.
    pub fn pooled(config: &Config) -> Result<Self, kube::Error> {
        Self::over(config, config.rustls_https_connector_with_connector(sockets(config)?)?)
    }

    fn over(
        config: &Config,
        connector: impl Connect + Clone + Send + Sync + 'static,
    ) -> Result<Self, kube::Error> {
        let pool = Pool::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(KEEPALIVE)
            .http2_keep_alive_timeout(KEEPALIVE)
            .http2_keep_alive_while_idle(true)
            .build::<_, Body>(connector);
        Ok(Self(client_over(config, pool, None)?))
    }

    /// The whole body of a successful reply, as JSON.
    pub async fn fetch(&self, call: &Call, limit: Duration) -> Result<Bytes, Failure> {
        self.exchange(call, JSON, limit).await
    }

    /// For a write whose reply nobody reads. That comes as protobuf, the cheapest to make.
    pub async fn perform(&self, call: &Call, limit: Duration) -> Result<(), Failure> {
        self.exchange(call, protobuf::OR_JSON, limit).await.map(drop)
    }

    pub async fn decode<T: DeserializeOwned>(
        &self,
        call: &Call,
        limit: Duration,
    ) -> Result<T, Failure> {
        serde_json::from_slice(&self.fetch(call, limit).await?).map_err(Failure::no_reply)
    }

    /// The body of a successful reply, as it arrives.
    pub async fn stream(&self, call: &Call, accept: &str) -> Result<Body, Failure> {
        self.send(call, accept, call.path.clone()).await
    }

    /// The API server is told of the time limit too, so that it does not carry out a request that
    /// was given up on.
    pub async fn exchange(
        &self,
        call: &Call,
        accept: &str,
        limit: Duration,
    ) -> Result<Bytes, Failure> {
        let joint = if call.path.contains('?') { '&' } else { '?' };
        let uri = format!("{}{joint}timeout={}ms", call.path, limit.as_millis());
        let whole = async { collect(self.send(call, accept, uri).await?).await };
        within(limit + Duration::from_secs(1), whole).await
    }

    async fn send(&self, call: &Call, accept: &str, uri: String) -> Result<Body, Failure> {
        let request = Request::builder()
            .method(&call.method)
            .uri(uri)
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.clone().into())
            .map_err(|error| {
                let message = format!("{:?} is no valid path: {error}", call.path).into();
                Failure::Status(Status { code: 400, message, ..Status::default() })
            })?;
        let (head, body) = self.0.send(request).await.map_err(Failure::no_reply)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        // A load balancer's error page is no Status.
        let status = Status::decode(&collect(body).await?).unwrap_or_else(|| Status {
            message: head.status.to_string().into(),
            ..Status::default()
        });
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|text| text.parse().ok()).map(Duration::from_secs);
        Err(Failure::Status(Status { code: head.status.as_u16(), retry_after, ..status }))
    }
}

async fn collect(body: Body) -> Result<Bytes, Failure> {
    body.collect_bytes().await.map_err(Failure::no_reply)
}

pub(super) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, request).await.map_err(Failure::no_reply)?
}

/// Pauses that double, with jitter.
#[derive(Default)]
pub(super) struct Backoff {
    pub failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_secs(5);
    const LONGEST_ASKED: Duration = Duration::from_secs(60);

    pub fn after(&mut self, failure: &Failure) -> Duration {
        let doubled = (Self::FIRST * (1 << self.failures.min(10))).min(Self::LONGEST);
        self.failures += 1;
        let asked = match failure {
            Failure::Status(status) => status.retry_after.unwrap_or_default(),
            Failure::NoReply(_) => Duration::ZERO,
        };
        asked.min(Self::LONGEST_ASKED) + doubled.mul_f32(0.5 + fastrand::f32() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_at_least_what_the_server_asks_and_stops_growing() {
        let asked = Duration::from_secs(2);
        let busy = Status { code: 429, retry_after: Some(asked), ..Status::default() };
        let mut backoff = Backoff::default();
        for _ in 0..100 {
            let pause = backoff.after(&Failure::Status(busy.clone()));
            assert!(pause > asked && pause <= asked + Backoff::LONGEST, "{pause:?}");
        }
    }
}
