//! A loopback proxy between a scheduler and the test's own API server, which misbehaves on request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::harness::*;

type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, BoxError>;
type Rule = Box<dyn FnMut(&str) -> Fault + Send>;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// Answers with this status, and passes nothing on.
    Refuse(u16),
    /// Passes the request on, and loses the reply.
    LoseReply,
    /// Passes the request on, and answers with this status whatever happened.
    Misreport(u16),
    DelayReply(Duration),
    /// Breaks the reply off after this long.
    Cut(Duration),
    /// Keeps the request back while the proxy is holding.
    HoldRequest,
    /// Keeps each part of the reply back while the proxy is holding.
    HoldReply,
}

struct Shared {
    upstream: kube::Client,
    rule: Mutex<Rule>,
    holding: watch::Sender<bool>,
}

pub struct Proxy {
    /// The flag that sends a scheduler through it, under its usual service account.
    pub flag: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `rule` is given each request as `METHOD /path?query`.
    pub async fn start(
        cluster: &Cluster,
        rule: impl FnMut(&str) -> Fault + Send + 'static,
    ) -> Self {
        let account = cluster.service_account("muster", "muster-scheduler").await.must();
        let mut config = account.config();
        config.default_retry = false;
        let listener = TcpListener::bind("127.0.0.1:0").await.must();
        let kubeconfig = std::fs::read_to_string(account.kubeconfig()).must().replace(
            config.cluster_url.authority().unwrap().as_str(),
            &listener.local_addr().must().to_string(),
        );
        let kubeconfig = cluster.write_file("proxy-kubeconfig", &kubeconfig).must();

        let (certificate, key) = cluster.certificate();
        #[allow(deprecated, reason = "ring is the provider that kube uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .must()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(certificate).must()],
                PrivateKeyDer::from_pem_file(key).must(),
            )
            .must();
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let shared = Arc::new(Shared {
            upstream: config.try_into().must(),
            rule: Mutex::new(Box::new(rule)),
            holding: watch::Sender::new(false),
        });
        let server = tokio::spawn(serve(listener, Arc::new(tls).into(), shared.clone()));
        let flag = format!("--kubeconfig={}", kubeconfig.display());
        Self { flag, shared, _server: AbortOnDropHandle::new(server) }
    }

    pub fn set_rule(&self, rule: impl FnMut(&str) -> Fault + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    pub fn hold(&self, holding: bool) {
        self.shared.holding.send_replace(holding);
    }

    /// Waits until this many requests or replies are being kept back.
    pub async fn holds(&self, count: usize) {
        eventually(&format!("the proxy to hold {count}"), async || {
            let held = self.shared.holding.receiver_count();
            ensure(held >= count, held)
        })
        .await;
    }
}

async fn serve(listener: TcpListener, tls: tokio_rustls::TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, shared) = (tls.clone(), shared.clone());
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            let socket = TokioIo::new(tls.accept(socket).await?);
            let service = service_fn(|request| shared.clone().answer(request));
            auto::Builder::new(TokioExecutor::new()).serve_connection(socket, service).await
        });
    }
}

impl Shared {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().unwrap().as_str();
        let fault = self.rule.lock().unwrap()(&format!("{} {target}", head.method));
        let onward = Request::builder()
            .method(head.method)
            .uri(target)
            .header("content-type", &head.headers["content-type"])
            .header("accept", &head.headers["accept"])
            .body(body.collect().await?.to_bytes().into())?;
        match fault {
            Fault::Refuse(code) => return status(code),
            Fault::HoldRequest => self.released().await,
            _ => {}
        }
        let (head, body) = self.upstream.send(onward).await?.into_parts();
        let mut parts = body.into_data_stream().map_err(BoxError::from).boxed();
        match fault {
            Fault::LoseReply => return Err("the reply was lost".into()),
            Fault::Misreport(code) => return status(code),
            Fault::DelayReply(delay) => sleep(delay).await,
            Fault::Cut(after) => {
                let cut = futures::stream::once(async { Err("the reply was cut".into()) });
                parts = parts.take_until(sleep(after)).chain(cut).boxed();
            }
            Fault::HoldReply => {
                let held = move |part| {
                    let shared = self.clone();
                    async move {
                        shared.released().await;
                        part
                    }
                };
                parts = parts.then(held).boxed();
            }
            _ => {}
        }
        let body = StreamBody::new(parts.map_ok(Frame::data)).boxed_unsync();
        Ok(Response::builder().status(head.status).body(body)?)
    }

    async fn released(&self) {
        drop(self.holding.subscribe().wait_for(|holding| !holding).await);
    }
}

fn status(code: u16) -> Result<Response<Body>, BoxError> {
    let status = json!({"kind": "Status", "code": code, "message": "a fault from the proxy"});
    let body = Full::from(status.to_string()).map_err(BoxError::from).boxed_unsync();
    let response = Response::builder().status(code);
    Ok(if code == 429 { response.header("retry-after", "1") } else { response }.body(body)?)
}
