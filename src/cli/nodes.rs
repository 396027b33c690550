//! `muster nodes`.

use std::path::PathBuf;

use super::{Outcome, exclusion};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Change,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Change {
    Exclude(exclusion::ExcludeArgs),
    Readmit(exclusion::ReadmitArgs),
}

pub fn run(args: Args) -> Outcome {
    match args.change {
        Change::Exclude(change) => exclusion::exclude(change, args.kubeconfig),
        Change::Readmit(change) => exclusion::readmit(change, args.kubeconfig),
    }
}
