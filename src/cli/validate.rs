//! `muster validate`.

use std::path::PathBuf;

use crate::config::{Config, ConfigError, Found, MAX_FILE_BYTES, Order, Passing, QueueSpec};
use crate::engine::views::span;

/// The most queues that are drawn.
const SHOWN_QUEUES: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// A queues.yaml, a settings.yaml, or a manifest with a ConfigMap that holds them; - reads
    /// standard input.
    file: PathBuf,
}

pub fn run(args: Args) -> super::Outcome {
    let name = args.file.display().to_string();
    let text = super::input::read(&args.file, MAX_FILE_BYTES)?;
    let mut report = String::new();
    let all_lines = |error: ConfigError| {
        let others = error.others.iter().map(|it| format!("\nerror: {it}"));
        error.to_string() + &others.collect::<String>()
    };
    for found in Config::find_in(&name, &text).map_err(all_lines)? {
        for warning in &found.config.warnings {
            eprintln!("warning: {warning}");
        }
        report += &describe(&found);
    }
    super::report::print(&report)?;
    Ok(())
}

fn describe(found: &Found) -> String {
    let mut lines = Vec::new();
    let mut verdict = match &found.config_map {
        Some(name) => format!("ConfigMap {name} is valid: "),
        None => "valid: ".into(),
    };
    if found.has_queues {
        let count = found.config.queues.declared().count();
        lines.extend(found.config.queues.declared().take(SHOWN_QUEUES).map(|queue| row(queue)));
        if count > SHOWN_QUEUES {
            lines.push(format!("... and {} more", count - SHOWN_QUEUES));
        }
        verdict += &format!("{count} {}", if count == 1 { "queue" } else { "queues" });
    } else {
        verdict += "settings only";
    }
    lines.push(verdict);
    lines.join("\n") + "\n"
}

fn row(queue: &QueueSpec) -> String {
    let indent = "  ".repeat(queue.path.matches('.').count());
    let name = queue.path.rsplit('.').next().unwrap_or_default();
    let facts = [
        (!queue.guaranteed.is_empty()).then(|| format!("guaranteed {}", queue.guaranteed)),
        (!queue.max.is_empty()).then(|| format!("max {}", queue.max)),
        queue.max_applications.map(|count| format!("maxapplications {count}")),
        (queue.leaf && queue.order == Order::Fair).then(|| "fair".into()),
        (queue.leaf && queue.passing == Passing::BestEffort).then(|| "best-effort fifo".into()),
        (queue.leaf && queue.passing == Passing::Strict).then(|| "strict fifo".into()),
        queue.max_runtime.filter(|_| queue.leaf).map(|it| format!("max-runtime {}", span(it))),
        (queue.usage_half_life.filter(|_| !queue.leaf || queue.order == Order::Fair))
            .map(|it| format!("usage-half-life {}", span(it))),
        (queue.leaf && queue.preempts_lower_priority).then(|| "preempts lower priority".into()),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    let row = format!("{:<24}  {}", format!("{indent}{name}"), facts.join("; "));
    row.trim_end().into()
}
