//! `muster apps`.

use super::Outcome;
use super::duration::ago;
use super::remote::with_query;
use super::report::ReportArgs;
use super::table::{brief, heading, or_dash, table};
use crate::engine::views::{AppFilter, AppPage, AppRow, AppState, ExpectedStart, listed, span};
use crate::history::EndedFilter;
use crate::model::{Command, Text, Time};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    /// Every namespace's, which is the default. It is here for kubectl's users.
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only those in or below this queue, such as root.etl.
    #[arg(short, long)]
    queue: Option<Text>,
    /// Only those in this state: Unschedulable, Queued, Rejected, Starting, Running, Idle or Ending.
    #[arg(long, value_parser = state)]
    state: Option<AppState>,
    /// Only those with this in their name, id, first pod, user, namespace or queue.
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Those that have ended, the latest first.
    #[arg(long, conflicts_with = "state")]
    ended: bool,
    /// Only those that ended within this long, such as 24h or 7d.
    #[arg(long, requires = "ended", value_name = "DURATION", value_parser = ago)]
    since: Option<Time>,
    /// At most this many [default: all, but 200 in a table of ended ones]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Put an application that has not started in another queue. It keeps its age.
    Move {
        /// As for `explain`.
        name: Text,
        #[arg(short, long)]
        queue: Text,
    },
    /// Put an application that waits at the front of its queue.
    Promote {
        /// As for `explain`.
        name: Text,
    },
}

fn state(text: &str) -> Result<AppState, String> {
    let known = AppState::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text));
    known.ok_or_else(|| format!("it must be one of {:?}; --ended lists the rest", AppState::ALL))
}

pub fn run(
    Args { change, queue, state, search, ended, since, limit, report, .. }: Args,
) -> Outcome {
    let namespace = report.namespace.clone();
    match change {
        Some(Change::Move { name, queue }) => report.command(|namespace| Command::Move {
            namespace,
            name: name.clone(),
            queue: queue.clone(),
        }),
        Some(Change::Promote { name }) => {
            report.command(|namespace| Command::Promote { namespace, name: name.clone() })
        }
        None if ended => super::ended::show(
            EndedFilter { namespace, queue, search, since, limit, ..Default::default() },
            &report,
        ),
        None => {
            let filter = AppFilter { namespace, queue, state, search, limit, ..Default::default() };
            report.show(|_| with_query("applications", &filter), describe)
        }
    }
}

fn describe(AppPage { now, applications, .. }: AppPage) -> String {
    if applications.is_empty() {
        return "No applications found.\n".into();
    }
    let names = [
        "NAMESPACE",
        "NAME",
        "APPLICATION",
        "QUEUE",
        "STATE",
        "PODS",
        "GANG",
        "USED",
        "PENDING",
        "AGE",
        "START",
        "WAITS FOR",
    ];
    let row = |app: AppRow| {
        let gang = app.gang.map(|gang| match gang.reserved {
            0 => format!("{}/{}", gang.placed, gang.min_member),
            reserved => format!("{}+{reserved}/{}", gang.placed, gang.min_member),
        });
        let start = app.expected_start.as_ref();
        vec![
            app.namespace.into(),
            app.name.into(),
            app.id.into(),
            or_dash(app.queue),
            app.state.to_string(),
            format!("{}/{}", app.placed_pods, app.placed_pods + app.waiting_pods),
            or_dash(gang),
            brief(&app.used, false),
            brief(&app.pending, false),
            span(now.since(app.submitted)),
            or_dash(start.map(|start| range(start, now))),
            or_dash(start.filter(|start| start.awaited > 0).map(first_awaited)),
        ]
    };
    table(std::iter::once(heading(&names)).chain(applications.into_iter().map(row)))
}

/// `in 40m (10m to 1h50m)`.
fn range(start: &ExpectedStart, now: Time) -> String {
    let [earliest, likely, latest] =
        [start.earliest, start.likely, start.latest].map(|it| span(it.since(now)));
    format!("in {likely} ({earliest} to {latest})")
}

fn first_awaited(start: &ExpectedStart) -> String {
    match start.waits_for_names.first() {
        Some(first) => listed([first.clone()].into_iter(), start.awaited),
        None => format!("{} in other namespaces", start.awaited),
    }
}
