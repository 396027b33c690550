//! Schedulers side by side on real control planes: `cargo bench --bench cluster -- --help`.

mod contender;
mod meters;
mod report;
mod trial;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use muster::sandbox::Result;

use contender::{Builtin, Contender, Peer};
use trial::Trials;
use workload::{Shape, Size};

/// Gives each scheduler the same workload on a fresh control plane, and prints medians.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench cluster --")]
struct Args {
    /// The workloads to run, separated by commas.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "plain")]
    shape: Vec<Shape>,
    #[command(flatten)]
    size: Size,
    /// How many times to run each scheduler.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Which of the built-in contenders to run. With no value, none.
    #[arg(long, value_enum, value_delimiter = ',', num_args = 0..)]
    #[arg(default_value = "ceiling,muster,kube-scheduler")]
    schedulers: Vec<Builtin>,
    #[command(flatten)]
    peer: Peer,
    /// Install Muster's admission policies for every contender, not only for Muster.
    #[arg(long)]
    policies_for_all: bool,
    /// Give up on a run after this long with no pod bound or ended.
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    stall: Duration,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    if !args.bench {
        return ExitCode::SUCCESS;
    }
    for &shape in &args.shape {
        if let Err(error) = compare(shape, &args).await {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

async fn compare(shape: Shape, args: &Args) -> Result<()> {
    let builtins =
        args.schedulers.iter().filter(|it| **it != Builtin::Ceiling || shape.has_ceiling());
    let contenders: Vec<_> =
        builtins.map(|it| Contender::Builtin(*it)).chain(args.peer.contender()).collect();
    let mut trials = Trials::new(shape, args.size, args.stall);
    let mut results = vec![Vec::new(); contenders.len()];
    // Taking turns spreads any drift in the machine's speed over all contenders.
    for run in 1..=args.runs {
        for (contender, results) in contenders.iter().zip(&mut results) {
            let figures = trials.run(contender, args.policies_for_all).await?;
            eprintln!("{shape}, run {run}, {}: {}", contender.name(), report::line(&figures));
            results.push(figures);
        }
    }
    let build = if cfg!(debug_assertions) { ", unoptimised build" } else { "" };
    println!("\n{shape}: {}; medians of {} runs{build}\n", trials.describe(), args.runs);
    println!("{}", report::table(contenders.iter().map(Contender::name).zip(results)));
    Ok(())
}
