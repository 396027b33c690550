//! The commands, the REST API, the metrics, the dashboard and `simulate`, against a live scheduler.

mod browser;
mod commands;
mod controls;
mod dashboard;
mod expected_start;
mod history;
mod replay;
mod rest;
mod rough_edges;
mod scale;
mod scene;
mod simulate;
mod tenants;

use std::net::SocketAddr;

use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use muster::sandbox::{Identity, Port, Process, http_get};
use serde_json::Value;

use crate::harness::*;

/// Runs `muster` with nothing but this user's kubeconfig. An error holds its standard error.
async fn muster_as(cluster: &Cluster, user: &Identity, args: &[&str]) -> Result<String, String> {
    let outcome = cluster.run(user, muster_binary(), args).await;
    outcome.map(|(out, _)| out).map_err(|error| error.to_string())
}

/// Waits until the command succeeds and its output has each phrase, and returns that.
async fn until_shown(
    cluster: &Cluster,
    user: &Identity,
    args: &[&str],
    phrases: &[&str],
) -> String {
    eventually(&format!("{args:?} to show {phrases:?}"), async || {
        let shown = muster_as(cluster, user, args).await?;
        let squeezed = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure(phrases.iter().all(|it| squeezed.contains(it)), &shown).map(|()| shown)
    })
    .await
}

/// Runs `muster dashboard`, and waits until it serves.
async fn dashboard_as(cluster: &Cluster, user: &Identity, args: &[&str]) -> (Process, Port) {
    let port = Port::reserve().must();
    let number = port.address().port().to_string();
    let mut process = cluster
        .spawn(user, muster_binary(), [&["dashboard", "--port", &number], args].concat())
        .must();
    process
        .wait_until(async || http_get(port.address(), "/api/v1/queues").await.map(drop))
        .await
        .must();
    (process, port)
}

pub async fn muster(cluster: &Cluster, args: &[&str]) -> String {
    muster_as(cluster, cluster.admin(), args).await.must()
}

fn request(method: &str, server: SocketAddr, path: &str) -> http::request::Builder {
    http::Request::builder().method(method).uri(format!("http://{server}{path}"))
}

/// The status, and the body as JSON or else as a string.
async fn send(request: http::request::Builder, body: &str) -> (u16, Value) {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) =
        client.request(request.body(body.to_owned()).must()).await.must().into_parts();
    let text = String::from_utf8(body.collect().await.must().to_bytes().into()).must();
    (head.status.as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(squeezed.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
