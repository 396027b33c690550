//! The two files of the ConfigMap: `queues.yaml` and `settings.yaml`.
//!
//! A file is read into a tree whose nodes know their lines, then checked and turned into its final
//! types in one pass, so that every message can point at its cause.

mod files;
mod manifest;
mod problem;
mod queues;
mod settings;
mod value;
mod yaml;

pub use files::{Files, Loaded, read_text};
pub use manifest::Found;
pub use problem::ConfigError;
pub use queues::{
    DEFAULT_QUEUES, Holder, Limit, NodePolicy, NodeSort, Order, Passing, Placement,
    PreemptionPolicy, QueueSpec, Queues, Rejection, Submission, full_queue_path, is_within_queue,
};
pub use settings::{
    AdmissionSettings, ExclusionSettings, GangSettings, PlaceholderSettings, Settings,
};
pub use yaml::MAX_FILE_BYTES;

use problem::{Findings, Problem};
use yaml::Node;

/// The ConfigMap key of the queues.
pub const QUEUES_KEY: &str = "queues.yaml";
/// The ConfigMap key of the settings.
pub const SETTINGS_KEY: &str = "settings.yaml";
const KEYS: [&str; 2] = [QUEUES_KEY, SETTINGS_KEY];

/// The ConfigMap that holds a copy of the last good configuration.
pub(crate) fn last_good_name(config_map: &str) -> String {
    format!("{config_map}-last-good")
}

/// A checked configuration. The default gives each namespace an unlimited queue.
#[derive(Debug, Default)]
pub struct Config {
    pub queues: Queues,
    pub settings: Settings,
    /// What was accepted but may not do what its author meant, one line each.
    pub warnings: Vec<String>,
}

/// A file's text, and how messages refer to it.
struct Source<'a> {
    name: &'a str,
    text: &'a str,
    /// How far into the file called `name` the text starts.
    lines_before: usize,
}

impl Config {
    /// Reads the ConfigMap's two keys. One that is absent or empty takes its defaults.
    pub fn parse(queues: Option<&str>, settings: Option<&str>) -> Result<Config, ConfigError> {
        let source = |name, text| Source { name, text, lines_before: 0 };
        Self::from_sources(
            queues.map(|text| source(QUEUES_KEY, text)),
            settings.map(|text| source(SETTINGS_KEY, text)),
        )
    }

    fn from_sources(queues: Option<Source>, settings: Option<Source>) -> Result<Self, ConfigError> {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        let queues = load(queues, Queues::read, &mut errors, &mut warnings);
        let settings = load(
            settings,
            |top, findings| Ok(Settings::read(top, findings)),
            &mut errors,
            &mut warnings,
        );
        let mut errors = errors.into_iter();
        match errors.next() {
            Some(first) => Err(ConfigError { others: errors.collect(), ..first }),
            None => Ok(Self { queues, settings, warnings }),
        }
    }
}

/// The value means nothing if an error was added.
fn load<T: Default>(
    source: Option<Source>,
    read: fn(&Node, &mut Findings) -> Result<T, Problem>,
    all_errors: &mut Vec<ConfigError>,
    all_warnings: &mut Vec<String>,
) -> T {
    let Some(source) = source else { return T::default() };
    let mut findings = Findings::default();
    let value = yaml::document(source.text).and_then(|top| read(&top, &mut findings));
    let value = findings.ok(value);
    let (errors, warnings) = findings.in_file(&source);
    all_errors.extend(errors);
    all_warnings.extend(warnings);
    value.unwrap_or_default()
}
