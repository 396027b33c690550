//! `muster queues`.

use std::collections::HashMap;

use super::Outcome;
use super::report::ReportArgs;
use super::table::{bar, brief, heading, table};
use crate::engine::views::{AppState, Overview, QueueRow};
use crate::model::Quota;

pub fn run(report: ReportArgs) -> Outcome {
    report.show(|_| "queues".into(), |overview| describe(&overview))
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
    vec![
        format!("{branch}{}{}", queue.name(), if queue.draining { " (draining)" } else { "" }),
        bar(queue.used.resources().dominant_share(&ceiling)),
        brief(&queue.used, false),
        brief(&queue.guaranteed, true),
        brief(&queue.max, true),
        brief(&queue.activity.pending, false),
        queue.max_applications.map_or(running.to_string(), |most| format!("{running}/{most}")),
        queue.activity.count(AppState::is_waiting).to_string(),
    ]
}
