//! The `muster` command line. Each command has a file with its `Args` and its `run`.

mod apps;
mod cleanup;
mod dashboard;
mod doctor;
mod duration;
mod ended;
mod exclusion;
mod explain;
mod input;
mod janitor;
mod nodes;
mod queues;
mod remote;
mod report;
#[cfg(feature = "sandbox")]
mod sandbox;
mod scheduler;
mod simulate;
mod table;
mod usage;
mod validate;
mod webhook;

use std::error::Error;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

pub use scheduler::scheduler_main;

/// How a command ends. An error becomes one line on standard error and exit status 1.
type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// A Kubernetes scheduler for batch work: whole gangs, in turn, on nodes that work.
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of log lines. `RUST_LOG` sets their level.
    #[arg(long, global = true, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Say why a pod or an application waits and what would let it start, or how it ended.
    Explain(explain::Args),
    /// Show the queue tree, or pause or resume a queue.
    Queues(queues::Args),
    /// Show the applications, live or ended, or move or promote one.
    #[command(alias = "applications")]
    Apps(apps::Args),
    /// Show resource-hours by queue, user, namespace or day.
    Usage(usage::Args),
    /// Show the nodes, or exclude or readmit one.
    Nodes(nodes::Args),
    /// Serve the dashboard on this machine.
    Dashboard(dashboard::Args),
    /// Check an install, and say what to change.
    Doctor(doctor::Args),
    /// Show what would start, wait or be preempted, or replay a job log. Needs no cluster.
    Simulate(simulate::Args),
    /// Schedule pods.
    Scheduler(scheduler::Args),
    /// Serve the admission webhook.
    Webhook(webhook::Args),
    /// Run a throwaway local cluster with Muster in it.
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    /// Check a queues.yaml, or a ConfigMap that holds one.
    Validate(validate::Args),
    /// Delete the blocks of ended Spark applications. Runs beside the block service.
    Janitor(janitor::Args),
    /// Remove placeholders and marks on nodes, once the scheduler has been uninstalled.
    Cleanup(cleanup::Args),
    /// Print a shell's completion script.
    Completion { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Where the cluster and Muster's own objects are.
#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The namespace that Muster is installed in.
    #[arg(long, default_value = "muster")]
    pub namespace: String,
    /// The ConfigMap that holds queues.yaml and settings.yaml.
    #[arg(long, default_value = "muster", value_name = "NAME")]
    pub config_map: String,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_format);
    exit_code(match cli.command {
        Command::Explain(args) => explain::run(args),
        Command::Queues(args) => queues::run(args),
        Command::Apps(args) => apps::run(args),
        Command::Usage(args) => usage::run(args),
        Command::Dashboard(args) => dashboard::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Completion { shell } => complete(shell),
        Command::Scheduler(args) => scheduler::run(args),
        Command::Webhook(args) => webhook::run(args),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(args) => sandbox::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Nodes(args) => nodes::run(args),
        Command::Janitor(args) => janitor::run(args),
        Command::Cleanup(args) => cleanup::run(args),
    })
}

fn complete(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    report::print(&String::from_utf8(script)?)?;
    Ok(())
}

fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,muster=info".into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().init(),
    }
}

/// Runs an asynchronous command, handing it a token that SIGINT, SIGTERM and SIGHUP cancel.
pub fn run_until_signalled<F>(command: impl FnOnce(CancellationToken) -> F) -> Outcome
where
    F: Future<Output = Outcome>,
{
    run_on(Runtime::new()?, command)
}

fn run_on<F>(runtime: Runtime, command: impl FnOnce(CancellationToken) -> F) -> Outcome
where
    F: Future<Output = Outcome>,
{
    runtime.block_on(async {
        let stop = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signals.recv().await;
                stop.cancel();
            });
        }
        command(stop).await
    })
}
