//! `muster explain`.

use super::Outcome;
use super::remote::with_query;
use super::report::ReportArgs;
use super::table::printable;
use crate::engine::views::Explanation;

#[derive(clap::Args)]
pub struct Args {
    /// A pod's or an application's name, or app/ID, or KIND/NAME such as job/sweep.
    name: String,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(Args { name, report }: Args) -> Outcome {
    let path = |namespace: &str| with_query("explain", [("namespace", namespace), ("name", &name)]);
    report.show(path, |explanation| describe(&explanation))
}

pub fn describe(explanation: &Explanation) -> String {
    let mut lines = vec![explanation.summary.clone()];
    lines.extend((!explanation.facts.is_empty()).then(String::new));
    for fact in &explanation.facts {
        let topics = std::iter::once(fact.topic.as_str()).chain(std::iter::repeat(""));
        lines.extend(topics.zip(&fact.lines).map(|(topic, line)| format!("  {topic:13}{line}")));
    }
    if !explanation.remedies.is_empty() {
        lines.extend([String::new(), "What would let it start:".into()]);
        lines.extend(explanation.remedies.iter().map(|remedy| format!("  {remedy}")));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
