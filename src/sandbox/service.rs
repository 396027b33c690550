//! `muster scheduler` and `muster webhook` as child processes.

use std::net::SocketAddr;
use std::path::Path;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use super::{ControlPlane, Error, Identity, Port, Process, Result};

/// One of Muster's two servers. Its addresses last across restarts of its process.
pub struct Service {
    pub process: Process,
    port: Port,
    metrics: Port,
}

impl Service {
    /// Starts `binary scheduler` with `args` added, and does not wait for it.
    pub fn scheduler(
        plane: &ControlPlane,
        binary: &Path,
        identity: &Identity,
        args: &[&str],
    ) -> Result<Self> {
        Self::start(Port::reserve()?, plane, binary, identity, ["scheduler", "--api-addr"], args)
    }

    /// Starts `binary webhook` with `args` added, and does not wait for it.
    pub fn webhook(
        plane: &ControlPlane,
        binary: &Path,
        identity: &Identity,
        args: &[&str],
    ) -> Result<Self> {
        Self::webhook_on(Port::reserve()?, plane, binary, identity, args)
    }

    /// Likewise, on a port that the API server may already have been told of.
    pub fn webhook_on(
        port: Port,
        plane: &ControlPlane,
        binary: &Path,
        identity: &Identity,
        args: &[&str],
    ) -> Result<Self> {
        Self::start(port, plane, binary, identity, ["webhook", "--listen"], args)
    }

    fn start(
        port: Port,
        plane: &ControlPlane,
        binary: &Path,
        identity: &Identity,
        [command, address_flag]: [&str; 2],
        more: &[&str],
    ) -> Result<Self> {
        let metrics = Port::reserve()?;
        let own = [format!("{address_flag}={port}"), format!("--metrics-addr={metrics}")];
        let args = [&[command, &own[0], &own[1]], more].concat();
        Ok(Self { process: plane.spawn(identity, binary, args)?, port, metrics })
    }

    /// Where the scheduler serves its API, or the webhook its reviews.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where `/metrics`, `/healthz` and `/readyz` are.
    pub fn metrics_address(&self) -> SocketAddr {
        self.metrics.address()
    }

    /// Waits until `/readyz` passes.
    pub async fn ready(&mut self) -> Result<()> {
        let address = self.metrics_address();
        self.process.wait_until(async || http_get(address, "/readyz").await.map(drop)).await
    }

    /// Kills the process if it still runs, starts another and waits until that is ready.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.restart().await?;
        self.ready().await
    }
}

/// The body of a plain HTTP reply. Any status but success is an error that includes the body.
pub async fn http_get(address: SocketAddr, path: &str) -> Result<String> {
    let url = format!("http://{address}{path}");
    let failed = |cause: &dyn std::fmt::Display| Error::Unexpected(format!("GET {url}: {cause}"));
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let uri = url.parse().map_err(|error| failed(&error))?;
    let (head, body) = client.get(uri).await.map_err(|error| failed(&error))?.into_parts();
    let body = body.collect().await.map_err(|error| failed(&error))?.to_bytes();
    let text = String::from_utf8_lossy(&body).into_owned();
    if head.status.is_success() {
        Ok(text)
    } else {
        Err(failed(&format!("{}: {text}", head.status)))
    }
}
