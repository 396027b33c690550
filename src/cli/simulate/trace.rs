//! `muster simulate --trace`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{Format, chart};
use crate::cli::report::{json, print};
use crate::cli::table::{heading, printable, table};
use crate::cli::{Outcome, input};
use crate::config::Config;
use crate::engine::views::{counted, span};
use crate::model::Text;
use crate::simulate::trace::{
    Accuracy, Figures, MAX_CPUS, MAX_TRACE_BYTES, Report, Skipped, Submission, Trace, TraceError,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Replaying a job log")]
#[group(id = "replay", conflicts_with_all = ["cluster", "submit", "user", "groups", "scheduler_names", "horizon"])]
pub struct Args {
    /// A job log in the Standard Workload Format, or exported history, in place of --cluster; - reads standard input.
    #[arg(long, value_name = "LOG")]
    pub trace: Option<PathBuf>,
    /// The size of the machine [default: the log's MaxProcs, or the most that exported history had in use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CPUS)))]
    cpus: Option<u32>,
    /// Do not tell the scheduler the jobs' time limits.
    #[arg(long)]
    ignore_limits: bool,
    /// Ask `explain` when each waiting job will start, and say how often it was right.
    #[arg(long)]
    forecasts: bool,
    /// The queue that every job asks for [default: none, so the placement rules decide]
    #[arg(long, value_name = "NAME")]
    queue: Option<Text>,
    /// Also draw the waits by size, into this file.
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

/// One configuration's replay.
pub struct Series {
    /// The configuration's file.
    pub name: String,
    pub report: Report,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    new_queues: Option<&'a Report>,
}

pub fn run(
    log: &Path,
    args: &super::Args,
    config: Arc<Config>,
    edited: Option<Arc<Config>>,
) -> Outcome {
    let Args { cpus, ignore_limits, forecasts, queue, chart, .. } = &args.replay;
    let in_log = |error: TraceError| printable(&format!("{}: {error}", log.display()));
    let trace = Trace::read(&input::read(log, MAX_TRACE_BYTES)?, *cpus).map_err(in_log)?;
    let submission = Submission {
        namespace: args.namespace.clone(),
        queue: queue.clone(),
        states_limits: !ignore_limits,
        asks_for_forecasts: *forecasts,
    };
    let mut all = Vec::new();
    for (file, config) in [(&args.queues, Some(config)), (&args.new_queues, edited)] {
        let Some(config) = config else { continue };
        let name = file.as_ref().map_or("the default queues".into(), |it| it.display().to_string());
        let name = printable(&name);
        let bar = progress_bar(&name, trace.job_count());
        let report = trace.replay(config, &submission, |over| bar.set_position(over as u64));
        let report = report.map_err(|error| format!("{} (with {name})", in_log(error)))?;
        all.push(Series { name, report });
    }
    warn(&trace, &all);
    print(&match args.output {
        Format::Text => describe(&all),
        Format::Json => {
            json(&Answer { report: &all[0].report, new_queues: all.get(1).map(|it| &it.report) })
        }
    })?;
    if let Some(path) = chart {
        let title = printable(&format!("{}: {}", log.display(), scope(&all[0].report)));
        svg::save(path, &chart::draw(&title, &all))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

/// It shows only where standard error is a terminal.
fn progress_bar(name: &str, jobs: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} jobs, {eta} left");
    ProgressBar::new(jobs as u64)
        .with_style(style.expect("the template is well formed"))
        .with_message(format!("Replaying with {name}"))
        .with_finish(ProgressFinish::AndClear)
}

fn warn(trace: &Trace, all: &[Series]) {
    let largest = trace.largest_gang();
    if all[0].report.applications.iter().any(|run| run.cpus > largest) {
        eprintln!("warning: each job of more than {largest} CPUs is replayed as one pod");
    }
    for Series { name, report } in all {
        let Some(first) = report.unfinished().next() else { continue };
        eprintln!(
            "warning: with {name}, the figures leave out {} that never ran to the end, such as {}: {}",
            counted(report.unfinished().count(), "job"),
            first.id,
            printable(first.why.as_deref().unwrap_or_default()),
        );
    }
}

fn scope(report: &Report) -> String {
    format!(
        "{} on {}",
        counted(report.applications.len(), "job"),
        counted(report.cpus as usize, "CPU")
    )
}

fn describe(all: &[Series]) -> String {
    let mut text = format!("Replayed {}.", scope(&all[0].report));
    let Skipped { no_length, no_size, too_large } = all[0].report.skipped;
    let causes = [(no_length, "of no length"), (no_size, "of no size"), (too_large, "too large")];
    let skipped = causes.iter().filter(|(count, _)| *count > 0);
    let skipped: Vec<_> = skipped.map(|(count, cause)| format!("{count} {cause}")).collect();
    if !skipped.is_empty() {
        text += &format!(" Skipped: {}.", skipped.join(", "));
    }
    text.push('\n');
    for Series { name, report } in all {
        let columns =
            ["CPUS", "JOBS", "MEAN WAIT", "MEDIAN", "95%", "LONGEST", "SLOWDOWN", "UTILISATION"];
        let sizes = report.by_size.iter().map(|class| row(class.name(), &class.figures));
        let rows = [heading(&columns), row("all".into(), &report.overall)].into_iter().chain(sizes);
        text += &format!("\nWith {name}:\n{}", table(rows));
        if let Some(Accuracy { waited, within, median_range, median_wait }) = report.accuracy() {
            text += &format!(
                "Of {} that waited, {:.1}% started within the range that explain first gave. The median range was {}, and the median wait {}.\n",
                counted(waited, "job"),
                100.0 * within as f64 / waited as f64,
                span(median_range),
                span(median_wait),
            );
        }
        let preemptions: usize = report.applications.iter().map(|it| it.preemptions as usize).sum();
        if preemptions > 0 {
            text +=
                &format!("Jobs were preempted and began again {}.\n", counted(preemptions, "time"));
        }
    }
    if let [before, after] = all {
        let [was, is] = [before, after].map(|series| &series.report.overall);
        text += &format!(
            "\nThe new queues take the mean wait from {} to {}, and the longest from {} to {}.\n",
            span(was.mean_wait),
            span(is.mean_wait),
            span(was.longest_wait),
            span(is.longest_wait),
        );
    }
    text
}

fn row(size: String, figures: &Figures) -> Vec<String> {
    let waits = [figures.mean_wait, figures.median_wait, figures.p95_wait, figures.longest_wait];
    let ratios =
        [format!("{:.1}", figures.mean_slowdown), format!("{:.1}%", 100.0 * figures.utilisation)];
    [size, figures.jobs.to_string()].into_iter().chain(waits.map(span)).chain(ratios).collect()
}
