//! `muster nodes`.

use super::report::ReportArgs;
use super::table::{bar, heading, or_dash, rounded, table};
use super::{Outcome, exclusion};
use crate::engine::health::ExclusionView;
use crate::engine::views::NodeRow;
use crate::model::Resource;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Subcommand)]
enum Change {
    Exclude(exclusion::ExcludeArgs),
    Readmit(exclusion::ReadmitArgs),
}

pub fn run(Args { change, report }: Args) -> Outcome {
    match change {
        Some(Change::Exclude(change)) => exclusion::exclude(change, report.remote.kubeconfig),
        Some(Change::Readmit(change)) => exclusion::readmit(change, report.remote.kubeconfig),
        None => report.show(|_| "nodes".into(), describe),
    }
}

fn describe(nodes: Vec<NodeRow>) -> String {
    if nodes.is_empty() {
        return "No nodes found.\n".into();
    }
    let names = ["NODE", "STATE", "ZONE", "USAGE", "CPU", "MEMORY", "PODS", "EXCLUDED"];
    table(std::iter::once(heading(&names)).chain(nodes.iter().map(row)))
}

fn row(node: &NodeRow) -> Vec<String> {
    let mut taken = node.used.resources();
    taken += &node.foreign.resources();
    let of_all = |resource: Resource| {
        let [taken, all] = [taken.get(&resource), node.allocatable.of(&resource)];
        format!("{}/{}", rounded(&resource, taken), rounded(&resource, all))
    };
    let exclusion = |ExclusionView { exclusion, on_trial, .. }: &ExclusionView| match on_trial {
        true => format!("on trial for {}", exclusion.scope),
        false => format!("for {} until {}: {}", exclusion.scope, exclusion.until, exclusion.reason),
    };
    let broadest =
        node.exclusions.iter().min_by_key(|it| it.exclusion.scope.kind() == "application");
    let excluded = broadest.map(exclusion).map(|first| match node.exclusions.len() - 1 {
        0 => first,
        more => format!("{first} (and {more} more)"),
    });
    vec![
        node.name.to_string(),
        node.state.to_string(),
        or_dash(node.zone.as_ref()),
        bar(taken.dominant_share(&node.allocatable.resources())),
        of_all(Resource::Cpu),
        of_all(Resource::Memory),
        of_all(Resource::Pods),
        or_dash(excluded),
    ]
}
