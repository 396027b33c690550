//! `/metrics`, `/healthz` and `/readyz`, for the scheduler and the webhook alike.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::proto::MetricFamily;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

/// What `/readyz` answers. It starts as not ready, and clones share one value.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }

    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct ListenError {
    address: SocketAddr,
    cause: io::Error,
}

pub async fn listen(address: SocketAddr) -> Result<TcpListener, ListenError> {
    TcpListener::bind(address).await.map_err(|cause| ListenError { address, cause })
}

/// Serves `routes` over plain HTTP, in the background, until the process ends. Returns the
/// address, with the port that was chosen for 0.
pub async fn spawn_server(address: SocketAddr, routes: Router) -> Result<SocketAddr, ListenError> {
    let listener = listen(address).await?;
    let bound = listener.local_addr().map_err(|cause| ListenError { address, cause })?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(bound)
}

/// Serves the three paths in the background.
pub async fn serve(
    address: SocketAddr,
    registry: Registry,
    readiness: Readiness,
) -> Result<(), ListenError> {
    let routes = router(move || std::future::ready(registry.gather()), readiness);
    spawn_server(address, routes).await.map(drop)
}

/// The three paths. `gather` is called for each scrape.
pub fn router<F>(
    gather: impl Fn() -> F + Clone + Send + Sync + 'static,
    readiness: Readiness,
) -> Router
where
    F: Future<Output = Vec<MetricFamily>> + Send,
{
    let metrics = async move || match TextEncoder::new().encode_to_string(&gather().await) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let ready = async move || match readiness.get() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
}
