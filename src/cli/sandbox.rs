//! `muster sandbox`.

use std::time::Duration;

use super::Outcome;
use crate::sandbox::pretend::Kubelets;
use crate::sandbox::{ControlPlane, Muster, Options, Tool, build, demo, objects};

const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

#[derive(clap::Args)]
pub struct Args {
    /// Show gangs, queues and bad-node exclusion at work, check each step, and exit.
    #[arg(long)]
    demo: bool,
    /// How many pretend nodes to start with, each of 8 CPUs, 32Gi and 4 GPUs, in racks of two.
    #[arg(long, default_value_t = 4, conflicts_with = "demo")]
    #[arg(value_parser = clap::value_parser!(u16).range(..=10_000))]
    nodes: u16,
}

pub fn run(args: Args) -> Outcome {
    super::run_until_signalled(async |stop| match stop.run_until_cancelled(serve(&args)).await {
        Some(outcome) => outcome,
        None if args.demo => Err("the demo was interrupted".into()),
        None => Ok(()),
    })
}

async fn serve(args: &Args) -> Outcome {
    eprintln!("Starting Kubernetes and Muster on 127.0.0.1 ...");
    let mut plane =
        ControlPlane::start(&Options { controllers: true, ..Options::default() }).await?;
    let kubelets = Kubelets::start(plane.client());
    for (number, zone) in (1..=args.nodes).zip(ZONES.iter().cycle()) {
        let (name, zones) = (format!("node-{number}"), ZONES.len() as u16);
        let rack = format!("{zone}-{}", (number - 1) / (2 * zones) + 1);
        let node = build::node(&name).cpu("8").memory("32Gi").zone(zone).label(build::RACK, &rack);
        objects::create(&plane.client(), &node.into()).await?;
        let (model, memory) = if number % 2 == 0 { ("large", "80Gi") } else { ("small", "24Gi") };
        create_if_served(&plane, build::gpus(&name, 4, model, memory)).await?;
    }
    create_if_served(&plane, build::gpu_class()).await?;
    let queues = demo::first_queues();
    let config = [("queues.yaml", queues.as_str())];
    let config: &[_] = if args.demo { &config } else { &[] };
    let mut muster = Muster::start(&plane, &std::env::current_exe()?, config).await?;

    let client = plane.client();
    if args.demo {
        let shown = tokio::select! {
            shown = demo::show(client, &kubelets) => shown,
            died = first_death(&mut plane, &mut muster) => return Ok(died?),
        };
        // The log is about to go with the sandbox.
        let log = muster.scheduler.process.log_tail();
        return shown.map_err(|error| format!("{error}\nThe scheduler's log ends:\n{log}").into());
    }
    let _default_scheduler = plane.start_kube_scheduler().await?;
    greet(&plane, &muster, args.nodes).await?;
    Ok(first_death(&mut plane, &mut muster).await?)
}

/// Kubernetes before 1.34 has no devices.
async fn create_if_served(
    plane: &ControlPlane,
    object: serde_json::Value,
) -> crate::sandbox::Result<()> {
    match objects::post(&plane.client(), &object).await {
        Err(crate::sandbox::Error::Api(kube::Error::Api(status))) if status.code == 404 => Ok(()),
        outcome => outcome,
    }
}

async fn first_death(plane: &mut ControlPlane, muster: &mut Muster) -> crate::sandbox::Result<()> {
    loop {
        plane.check_running()?;
        muster.check_running()?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn greet(plane: &ControlPlane, muster: &Muster, nodes: u16) -> Outcome {
    let kubectl = Tool::Kubectl.path().await?;
    let (kubectl, kubeconfig) = (kubectl.display(), plane.admin().kubeconfig().display());
    let (dashboard, metrics) = (muster.scheduler.address(), muster.scheduler.metrics_address());
    let scheduler_log = muster.scheduler.process.log_path().display();
    let webhook_log = muster.webhook.process.log_path().display();
    println!(
        "The sandbox is up: a real control plane, Muster, and {nodes} pretend nodes that run no containers.

  Dashboard      http://{dashboard}/
  Metrics        http://{metrics}/metrics
  Scheduler log  {scheduler_log}
  Webhook log    {webhook_log}

In another terminal:

  export KUBECONFIG='{kubeconfig}'
  kubectl() {{ '{kubectl}' \"$@\"; }}

  kubectl run hello --image=busybox --annotations=muster.dev/schedule=true
  kubectl apply -f examples/spark.yaml     # from Muster's source tree
  kubectl get pods -o wide --watch
  kubectl edit configmap muster -n muster  # queues.yaml and settings.yaml

Ctrl-C stops it and removes everything."
    );
    Ok(())
}
