//! `muster usage`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Outcome;
use super::duration::ago;
use super::remote::with_query;
use super::report::{Format, ReportArgs, decode, json};
use super::table::table;
use crate::engine::views::hours;
use crate::history::{UsageBy, UsageReport, UsageRow, export};
use crate::model::{Text, Time};

#[derive(clap::Args)]
pub struct Args {
    /// How far back, such as 24h or 30d. It is counted in whole days, in UTC.
    #[arg(long, default_value = "7d", value_name = "DURATION", value_parser = ago)]
    since: Time,
    /// What each row is.
    #[arg(long, value_enum, default_value_t)]
    by: UsageBy,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Query<'a> {
    since: Time,
    by: UsageBy,
    namespace: Option<&'a Text>,
}

pub fn run(Args { since, by, report }: Args) -> Outcome {
    let path = with_query("usage", Query { since, by, namespace: report.namespace.as_ref() });
    report.follow(async |remote| {
        let found: UsageReport = decode(&remote.get(&path).await?)?;
        Ok(match report.output {
            Format::Json => json(&found),
            Format::Jsonl => found.usage.iter().map(|it| export::json_line(it) + "\n").collect(),
            Format::Csv => export::csv_of(rows(&found, export::cell)),
            Format::Text if found.usage.is_empty() => format!("No usage since {}.\n", found.since),
            Format::Text => {
                let mut rows = rows(&found, str::to_owned);
                rows[0].iter_mut().for_each(|name| *name = name.to_uppercase());
                format!("{}\nSince {}.\n", table(rows), found.since)
            }
        })
    })
}

/// With a heading.
fn rows(found: &UsageReport, name: fn(&str) -> String) -> Vec<Vec<String>> {
    let resources: BTreeSet<_> =
        found.usage.iter().flat_map(|row| row.resource_hours.keys()).collect();
    let units = resources.iter().map(|resource| name(&hours(resource, 0.0).1));
    let heading = std::iter::once(format!("{:?}", found.by).to_lowercase()).chain(units).collect();
    let row = |row: &UsageRow| {
        let amount = |it: &&Text| hours(it, row.resource_hours.get(*it).unwrap_or(&0.0) * 3600.0).0;
        std::iter::once(name(&row.name)).chain(resources.iter().map(amount)).collect()
    };
    std::iter::once(heading).chain(found.usage.iter().map(row)).collect()
}
