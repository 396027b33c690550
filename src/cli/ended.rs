//! `muster apps --ended`.

use super::Outcome;
use super::remote::with_query;
use super::report::{Format, ReportArgs, decode, json};
use super::table::{heading, or_dash, table};
use crate::engine::views::{hours, span};
use crate::history::{EndedFilter, EndedPage, MOST_LISTED, export};
use crate::model::Ended;
use crate::remote::{Remote, RemoteError};

const ROWS_IN_A_TABLE: usize = 200;

pub fn show(mut filter: EndedFilter, report: &ReportArgs) -> Outcome {
    filter.state = Some("Ended".into());
    filter.limit = filter.limit.or((report.output == Format::Text).then_some(ROWS_IN_A_TABLE));
    report.follow(async |remote| {
        let page = fetch(remote, filter.clone()).await?;
        Ok(match report.output {
            Format::Text => describe(&page),
            Format::Json => json(&page),
            Format::Jsonl => {
                page.applications.iter().map(|it| export::json_line(it) + "\n").collect()
            }
            Format::Csv => export::csv(&page.applications),
        })
    })
}

/// Later pages leave out what has ended since the first, which would shift them.
async fn fetch(remote: &Remote, mut filter: EndedFilter) -> Result<EndedPage, RemoteError> {
    let most = filter.limit.unwrap_or(usize::MAX);
    let mut all: EndedPage = decode(&remote.get(&with_query("applications", &filter)).await?)?;
    filter.until = all.applications.first().map(|latest| latest.ended);
    while all.applications.len() < most.min(all.total) {
        filter.offset = all.applications.len();
        filter.limit = Some(MOST_LISTED.min(most - filter.offset));
        let page: EndedPage = decode(&remote.get(&with_query("applications", &filter)).await?)?;
        if page.applications.is_empty() {
            break;
        }
        all.applications.extend(page.applications);
    }
    Ok(all)
}

fn describe(EndedPage { now, total, applications }: &EndedPage) -> String {
    if applications.is_empty() {
        return "No ended applications found.\n".into();
    }
    let names = [
        "NAMESPACE",
        "NAME",
        "QUEUE",
        "USER",
        "OUTCOME",
        "ENDED",
        "WAITED",
        "RAN",
        "PODS",
        "CPU-HOURS",
        "CAUSE",
    ];
    let row = |app: &Ended| {
        vec![
            app.namespace.to_string(),
            app.name.to_string(),
            or_dash(Some(&app.queue).filter(|it| !it.is_empty())),
            app.user.to_string(),
            app.outcome.to_string(),
            format!("{} ago", span(now.since(app.ended))),
            span(app.waited()),
            or_dash(app.started.map(|started| span(app.ended.since(started)))),
            app.pods.to_string(),
            or_dash(app.resource_seconds.get("cpu").map(|it| hours("cpu", *it).0)),
            app.cause.to_string(),
        ]
    };
    let rest = match total.saturating_sub(applications.len()) {
        0 => String::new(),
        more => format!("And {more} earlier; see --limit, --since and --search.\n"),
    };
    table(std::iter::once(heading(&names)).chain(applications.iter().map(row))) + &rest
}
