//! `muster simulate`.

mod chart;
mod trace;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::duration::between;
use super::report::{json, print};
use super::table::{heading, or_dash, printable, table};
use super::{Outcome, explain, input};
use crate::config::{Config, MAX_FILE_BYTES};
use crate::engine::views::{counted, span};
use crate::model::{Text, User};
use crate::simulate::{Difference, Fate, Forecast, MAX_DUMP_BYTES, Prediction, Scenario};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The output of `kubectl get nodes,pods -A -o yaml`, or its JSON; - reads standard input.
    /// Repeat it for more.
    #[arg(short, long, value_name = "FILE", required_unless_present = "trace")]
    cluster: Vec<PathBuf>,
    /// A queues.yaml, or a ConfigMap that holds one [default: an unlimited queue for each namespace]
    #[arg(short, long, value_name = "FILE")]
    queues: Option<PathBuf>,
    /// Jobs or pods to submit to Muster, in order. Repeat it for more.
    #[arg(short = 'f', long, value_name = "FILE")]
    submit: Vec<PathBuf>,
    /// A second queues.yaml. Shows what would differ under it.
    #[arg(long, value_name = "FILE")]
    new_queues: Option<PathBuf>,
    /// The namespace of what is submitted with none.
    #[arg(short, long, default_value = "default")]
    namespace: Text,
    /// Who submits.
    #[arg(long, default_value = "nobody", value_name = "NAME")]
    user: Text,
    /// A group of that user's. Repeat it for more.
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<Text>,
    /// A `schedulerName` that is Muster's. Repeat it for more.
    #[arg(long = "scheduler-name", default_value = "muster", value_name = "NAME")]
    scheduler_names: Vec<Text>,
    /// How far ahead to look. No pod ends by itself meanwhile.
    #[arg(long = "for", default_value = "1m", value_name = "DURATION", value_parser = between("0s", "24h"))]
    horizon: Duration,
    /// The form of the answer.
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    replay: trace::Args,
}

pub fn run(args: Args) -> Outcome {
    let config = args.queues.as_deref().map(read_config).transpose()?.unwrap_or_default();
    let edited = args.new_queues.as_deref().map(read_config).transpose()?;
    if let Some(log) = &args.replay.trace {
        return trace::run(log, &args, config, edited);
    }
    let scenario = read_scenario(&args).map_err(|error| printable(&error.to_string()))?;
    let forecast = scenario.run(config, args.horizon);
    let edited = edited.map(|config| scenario.run(config, args.horizon));
    forecast.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    print(&match (args.output, &edited) {
        (Format::Json, None) => json(&forecast),
        (Format::Json, Some(edited)) => json(&json!({"differences": forecast.differences(edited)})),
        (Format::Text, None) => describe(&forecast, args.horizon),
        (Format::Text, Some(edited)) => compare(&forecast.differences(edited), args.horizon),
    })?;
    Ok(())
}

fn read_config(path: &Path) -> Result<Arc<Config>, Box<dyn Error + Send + Sync>> {
    let name = path.display().to_string();
    let text = input::read(path, MAX_FILE_BYTES)?;
    let found = match Config::find_in(&name, &text) {
        Err(_) if is_blank_config_map(&text) => return Ok(Arc::default()),
        found => found?,
    };
    let [found] = <[_; 1]>::try_from(found)
        .map_err(|all| format!("{name} holds {} configurations; give it one", all.len()))?;
    found.config.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(found.config.into())
}

/// As a new install has it.
fn is_blank_config_map(text: &str) -> bool {
    serde_saphyr::from_str::<serde_json::Value>(text).is_ok_and(|object| {
        let is_empty = |field: &&str| [json!(null), json!({})].contains(&object[*field]);
        object["kind"] == "ConfigMap" && ["data", "binaryData"].iter().all(is_empty)
    })
}

fn read_scenario(args: &Args) -> Result<Scenario, Box<dyn Error + Send + Sync>> {
    let mut scenario = Scenario::new(args.scheduler_names.clone());
    let in_file = |path: &Path, error| format!("{}: {error}", path.display());
    for path in &args.cluster {
        let text = input::read(path, MAX_DUMP_BYTES)?;
        scenario.add_dump(&text).map_err(|error| in_file(path, error))?;
    }
    scenario.check_cluster()?;
    let user = User { name: args.user.clone(), groups: args.groups.clone() };
    for path in &args.submit {
        let text = input::read(path, MAX_DUMP_BYTES)?;
        scenario.submit(&text, &args.namespace, &user).map_err(|error| in_file(path, error))?;
    }
    Ok(scenario)
}

fn describe(forecast: &Forecast, horizon: Duration) -> String {
    let (untouched, shown): (Vec<_>, Vec<_>) =
        forecast.applications.iter().partition(|it| it.fate == Fate::Runs);
    let (nodes, horizon) = (counted(forecast.nodes, "node"), span(horizon));
    let mut text = format!("On {nodes}, within {horizon}, if no pod ends by itself:\n\n");
    let row = |it: &&Prediction| {
        vec![
            format!("{}/{}", it.namespace, it.id),
            or_dash(it.queue.as_ref()),
            it.fate.to_string(),
            it.why.clone(),
        ]
    };
    let names = heading(&["APPLICATION", "QUEUE", "OUTCOME", "WHY"]);
    text += &match shown.is_empty() {
        true => "Nothing starts, waits or is preempted.\n".into(),
        false => table(std::iter::once(names).chain(shown.iter().map(row))),
    };
    if !untouched.is_empty() {
        text += &format!("\nRunning on as before: {}.\n", counted(untouched.len(), "application"));
    }
    for explanation in shown.iter().filter_map(|it| it.explanation.as_ref()) {
        text += &format!("\n{}", explain::describe(explanation));
    }
    text
}

fn compare(differences: &[Difference], horizon: Duration) -> String {
    let horizon = span(horizon);
    if differences.is_empty() {
        return format!("Within {horizon}, the new queues would change nothing.\n");
    }
    let outcome = |it: &Prediction| match &it.queue {
        Some(queue) => format!("{} in {queue}", it.fate),
        None => it.fate.to_string(),
    };
    let row = |Difference { before, after }: &Difference| {
        vec![
            format!("{}/{}", after.namespace, after.id),
            outcome(before),
            outcome(after),
            after.why.clone(),
        ]
    };
    let names = heading(&["APPLICATION", "NOW", "WITH THE EDIT", "WHY"]);
    let count = counted(differences.len(), "application");
    let rows = table(std::iter::once(names).chain(differences.iter().map(row)));
    format!("Within {horizon}, the new queues would change things for {count}:\n\n{rows}")
}
