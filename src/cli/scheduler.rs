//! `muster scheduler`.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> super::Outcome {
    Err("this build has no scheduler command".into())
}
