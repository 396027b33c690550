//! `muster queues`.

use std::collections::HashMap;

use super::Outcome;
use super::report::ReportArgs;
use super::table::{bar, brief, brief_with, heading, table};
use crate::engine::views::{Overview, QueueRow};
use crate::model::{Command, Quota, Text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Start nothing new in a queue or below it. What waits keeps its place.
    Pause { queue: Text },
    /// Undo `pause`.
    Resume { queue: Text },
}

pub fn run(Args { change, report }: Args) -> Outcome {
    match change {
        Some(Change::Pause { queue }) => {
            report.command(|_| Command::Pause { queue: queue.clone() })
        }
        Some(Change::Resume { queue }) => {
            report.command(|_| Command::Resume { queue: queue.clone() })
        }
        None => report.show(|_| "queues".into(), |overview| describe(&overview)),
    }
}

fn describe(Overview { queues, capacity, .. }: &Overview) -> String {
    let last_child: HashMap<_, _> = queues.iter().map(|it| (it.parent(), &it.path)).collect();
    let cluster: Quota = capacity.iter().map(|(resource, all)| (resource.clone(), all)).collect();
    // For each queue so far: what its children's branches start with, and the most it can have.
    let mut above = HashMap::<&str, (String, Quota)>::new();
    let mut rows = vec![heading(&[
        "QUEUE",
        "USAGE",
        "USED",
        "GUARANTEED",
        "MAX",
        "PENDING",
        "RUNNING",
        "WAITING",
    ])];
    for queue in queues {
        let parent = queue.parent().and_then(|parent| above.get(parent));
        let (branch, stem) = match parent {
            None => Default::default(),
            Some((stem, _)) if last_child[&queue.parent()] == &queue.path => {
                (format!("{stem}└─ "), format!("{stem}   "))
            }
            Some((stem, _)) => (format!("{stem}├─ "), format!("{stem}│  ")),
        };
        let bounds = parent.map_or(&cluster, |(_, ceiling)| ceiling).iter().chain(queue.max.iter());
        let ceiling: Quota = bounds.map(|(resource, most)| (resource.clone(), most)).collect();
        rows.push(row(queue, &branch, &ceiling));
        above.insert(&queue.path, (stem, ceiling));
    }
    table(rows)
}

fn row(queue: &QueueRow, branch: &str, ceiling: &Quota) -> Vec<String> {
    let ceiling = ceiling.iter().map(|(resource, most)| (resource.clone(), most)).collect();
    let running = queue.activity.count(|state| !state.is_waiting());
    let state = match (queue.paused, queue.draining) {
        (true, _) => " (paused)",
        (_, true) => " (draining)",
        _ => "",
    };
    vec![
        format!("{branch}{}{state}", queue.name()),
        bar(queue.used.resources().dominant_share(&ceiling)),
        brief_with(&queue.used, |resource| queue.max.get(resource).is_some()),
        brief(&queue.guaranteed, true),
        brief(&queue.max, true),
        brief(&queue.activity.pending, false),
        queue.max_applications.map_or(running.to_string(), |most| format!("{running}/{most}")),
        queue.activity.waiting_applications.to_string(),
    ]
}
