//! `muster dashboard`: a port on this machine that leads to whichever replica leads.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::Outcome;
use super::remote::{Remote, RemoteArgs};
use crate::api::probes::listen;

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on, at 127.0.0.1. With 0, any that is free.
    #[arg(short, long, default_value_t = 9080)]
    port: u16,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    super::run_until_signalled(async |stop| {
        stop.run_until_cancelled(forward(&args)).await.unwrap_or(Ok(()))
    })
}

async fn forward(args: &Args) -> Outcome {
    let remote = Arc::new(Remote::new(&args.remote).await?);
    remote.get("status").await?;
    let listener = listen((Ipv4Addr::LOCALHOST, args.port).into()).await?;
    println!("The dashboard is at http://{}/ until Ctrl-C.", listener.local_addr()?);
    loop {
        let ((mut browser, _), remote) = (listener.accept().await?, remote.clone());
        tokio::spawn(async move {
            match remote.open().await {
                Ok(mut leader) => {
                    drop(tokio::io::copy_bidirectional(&mut browser, &mut leader).await)
                }
                Err(error) => eprintln!("warning: {error}"),
            }
        });
    }
}
