//! `muster dashboard`: the page on this machine, with each of its questions passed to the leader.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode};

use super::Outcome;
use super::remote::RemoteArgs;
use crate::api::{Failure, with_dashboard};
use crate::model::Text;
use crate::remote::{Remote, RemoteError};
use crate::serving::listen;

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on, at 127.0.0.1. With 0, any that is free.
    #[arg(short, long, default_value_t = 9080)]
    port: u16,
    /// Yours, if you may not see them all [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<Text>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    super::run_until_signalled(async |stop| {
        stop.run_until_cancelled(serve(&args)).await.unwrap_or(Ok(()))
    })
}

async fn serve(args: &Args) -> Outcome {
    let remote = args.remote.connect(args.namespace.as_ref()).await?;
    remote.get("status").await?;
    let listener = listen((Ipv4Addr::LOCALHOST, args.port).into()).await?;
    println!("The dashboard is at http://{}/ until Ctrl-C.", listener.address());
    let routes = Router::new().fallback(relay).with_state(Arc::new(remote));
    listener.serve(with_dashboard(routes, Vec::new()), std::future::pending()).await;
    Ok(())
}

async fn relay(
    State(remote): State<Arc<Remote>>,
    head: Parts,
    body: Bytes,
) -> Result<Response<Body>, Failure> {
    match remote.send(Request::from_parts(head, body)).await {
        Ok(reply) => Ok(reply.map(Body::from)),
        Err(error @ RemoteError::Forbidden(_)) => Err(Failure::new(StatusCode::FORBIDDEN, error)),
        Err(error) => Err(Failure::unavailable(error)),
    }
}
