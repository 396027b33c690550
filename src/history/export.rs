//! History as JSON Lines and CSV, and reading either back.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{Ended, Outcome, Text, Time, printable};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadLine {
    pub line: usize,
    pub problem: String,
}

/// One line, without its end.
pub fn json_line(item: &impl Serialize) -> String {
    printable(&serde_json::to_string(item).expect("it is plain data"))
}

/// With an apostrophe before whatever a spreadsheet would take for a formula, a number or a date.
pub fn cell(text: &str) -> String {
    let lower = text.to_lowercase();
    let word = lower.split(|it: char| !it.is_alphabetic()).next().unwrap_or_default();
    let rest = &lower[word.len()..];
    let is_date = MONTHS.iter().any(|month| word.starts_with(month) && word.len() <= 9)
        && !rest.is_empty()
        && !rest.contains(char::is_alphabetic);
    let is_text =
        text.is_empty() || !(word.is_empty() || is_date || lower == "true" || lower == "false");
    format!("{}{}", if is_text { "" } else { "'" }, printable(text))
}

/// A row of the CSV. Reading one needs only the fields that have no default.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    id: String,
    #[serde(skip_deserializing)]
    name: String,
    #[serde(skip_deserializing)]
    kind: String,
    #[serde(default)]
    job: String,
    user: String,
    queue: String,
    #[serde(skip_deserializing)]
    outcome: Outcome,
    #[serde(skip_deserializing)]
    cause: String,
    submitted: Time,
    started: Option<Time>,
    ended: Time,
    #[serde(skip_deserializing)]
    wait_seconds: u64,
    #[serde(skip_deserializing)]
    waited_for: String,
    #[serde(skip_deserializing)]
    pods: u32,
    #[serde(skip_deserializing)]
    preempted_pods: u32,
    #[serde(skip_deserializing)]
    node_count: u32,
    #[serde(skip_deserializing)]
    nodes: String,
    cpu_seconds: f64,
    #[serde(skip_deserializing)]
    memory_byte_seconds: f64,
    #[serde(skip_deserializing)]
    other_resource_seconds: String,
}

impl From<&Ended> for Row {
    fn from(app: &Ended) -> Self {
        let used = |resource| app.resource_seconds.get(resource).copied().unwrap_or_default();
        let waits = app.wait_seconds.iter().map(|(what, it)| format!("{what:?}={it}"));
        let others =
            app.resource_seconds.iter().filter(|it| !["cpu", "memory"].contains(&it.0.as_str()));
        let others = others.map(|(resource, it)| format!("{resource}={it}"));
        Self {
            namespace: cell(&app.namespace),
            id: cell(&app.id),
            name: cell(&app.name),
            kind: cell(&app.kind),
            job: cell(&app.job),
            user: cell(&app.user),
            queue: cell(&app.queue),
            outcome: app.outcome,
            cause: cell(&app.cause),
            submitted: app.submitted,
            started: app.started,
            ended: app.ended,
            wait_seconds: app.waited().as_secs(),
            waited_for: waits.collect::<Vec<_>>().join(" "),
            pods: app.pods,
            preempted_pods: app.preempted_pods,
            node_count: app.node_count,
            nodes: cell(&app.nodes.join(" ")),
            cpu_seconds: used("cpu"),
            memory_byte_seconds: used("memory"),
            other_resource_seconds: cell(&others.collect::<Vec<_>>().join(" ")),
        }
    }
}

impl From<Row> for Ended {
    fn from(row: Row) -> Self {
        let text = |cell: String| Text::from(cell.strip_prefix('\'').unwrap_or(&cell));
        Self {
            namespace: text(row.namespace),
            id: text(row.id),
            job: text(row.job),
            user: text(row.user),
            queue: text(row.queue),
            submitted: row.submitted,
            started: row.started,
            ended: row.ended,
            resource_seconds: [("cpu".into(), row.cpu_seconds)].into(),
            ..Self::default()
        }
    }
}

/// The first row of structs gives the heading.
pub fn csv_of(rows: impl IntoIterator<Item = impl Serialize>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().for_each(|row| writer.serialize(row).expect("rows are flat and alike"));
    String::from_utf8(writer.into_inner().expect("it goes into memory")).expect("cells are text")
}

pub fn csv(apps: &[Ended]) -> String {
    match apps {
        [] => csv(&[Ended::default()]).split_inclusive('\n').take(1).collect(),
        _ => csv_of(apps.iter().map(Row::from)),
    }
}

/// `None` if the text is no export. It takes the answer of `-o json` too.
pub fn read(text: &str) -> Option<Result<Vec<Ended>, BadLine>> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty())?;
    match first {
        _ if first.starts_with('{') => Some(read_json(text)),
        _ if first.contains("submitted") && !first.starts_with(';') => Some(read_csv(text)),
        _ => None,
    }
}

fn read_json(text: &str) -> Result<Vec<Ended>, BadLine> {
    #[derive(Deserialize)]
    struct Page<'a> {
        #[serde(borrow)]
        applications: Option<Vec<&'a RawValue>>,
    }
    let at = |raw: &RawValue, problem: String| {
        let before = &text[..raw.get().as_ptr().addr() - text.as_ptr().addr()];
        BadLine { line: before.matches('\n').count() + 1, problem }
    };
    let cause = |error: serde_json::Error| {
        error.to_string().rsplit_once(" at line ").map_or(error.to_string(), |it| it.0.into())
    };
    let mut apps = Vec::new();
    for item in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let item = item.map_err(|error| BadLine { line: error.line(), problem: cause(error) })?;
        let page: Page = serde_json::from_str(item.get()).map_err(|it| at(item, cause(it)))?;
        for raw in page.applications.unwrap_or(vec![item]) {
            let app: Ended = serde_json::from_str(raw.get()).map_err(|it| at(raw, cause(it)))?;
            if app.submitted == Time::default() || app.ended == Time::default() {
                let problem = "an ended application has \"submitted\" and \"ended\"; export them with `muster apps --ended`";
                return Err(at(raw, problem.into()));
            }
            apps.push(app);
        }
    }
    Ok(apps)
}

fn read_csv(text: &str) -> Result<Vec<Ended>, BadLine> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let bad = |error: csv::Error| BadLine {
        line: error.position().map_or(1, |it| it.line() as usize),
        problem: match error.kind() {
            csv::ErrorKind::Deserialize { err, .. } => {
                format!("{err}; cells are between commas, and times are as in 2027-01-31T08:00:00Z")
            }
            _ => error.to_string(),
        },
    };
    reader.deserialize::<Row>().map(|row| row.map(Ended::from).map_err(bad)).collect()
}
