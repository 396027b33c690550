//! The `exclusion` section: the thresholds of the ladder that a failing node climbs.

use std::time::Duration;

use super::{Findings, Node, Problem, positive_duration};

/// The longest history kept for one namespace on one node.
const LARGEST_WINDOW: u32 = 64;
const LARGEST_COUNT: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct ExclusionSettings {
    pub enabled: bool,
    /// Step 1: failures in a row on a node after which a namespace's pods prefer other nodes.
    pub avoid_after_failures: u32,
    /// Step 1: how long they do so.
    pub avoid_for: Duration,
    /// Step 2: failures of one application on a node, with no success between, that exclude it.
    pub application_failures: u32,
    /// Step 2: how long the node is excluded for that application.
    pub application_duration: Duration,
    /// Step 3: how long a like pod must run elsewhere to vouch for a failure.
    pub vouch_after: Duration,
    /// How long a failure stays evidence, and the longest that a trial lasts.
    pub evidence_for: Duration,
    /// Step 3: how many of a namespace's latest outcomes on a node are looked at. At most 64.
    pub window: u32,
    /// Step 3: how many of those must be vouched failures. At most `window`.
    pub failures: u32,
    /// Step 3: from how many applications. At most `failures`.
    pub applications: u32,
    /// Step 4: from how many namespaces, to exclude the node for everyone. At least 2.
    pub namespaces: u32,
    /// Steps 3 and 4: how long a first exclusion lasts.
    pub duration: Duration,
    /// How many pods at a time a node on trial is given.
    pub trial_pods: u32,
    /// How many must do well for the trial to end.
    pub trial_successes: u32,
    /// Each failed trial multiplies the length of the exclusion by this.
    pub failed_trial_factor: u32,
    /// The longest that failed trials make it. At least `duration`.
    pub max_duration: Duration,
    /// Steps 3 and 4 exclude at most this share of nodes: at least one, never the last.
    pub max_percent: u32,
    /// How long a pod that can go nowhere else waits before it gets an excluded node.
    pub escape_after: Duration,
    /// How long an executor's failure waits to see whether its driver died too.
    pub driver_wait: Duration,
    /// How long a bound pod may take to start before that counts as a failure.
    pub start_timeout: Duration,
    /// Whether a node excluded for everyone is also tainted, for other schedulers to see.
    pub taint: bool,
    /// Whether Spark drivers are asked for their executors' tasks.
    pub read_tasks: bool,
    /// Step 2: different tasks that fail on one executor and on none of its peers.
    pub failed_tasks: u32,
}

impl Default for ExclusionSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            avoid_after_failures: 2,
            avoid_for: Duration::from_mins(1),
            application_failures: 2,
            application_duration: Duration::from_hours(1),
            vouch_after: Duration::from_mins(1),
            evidence_for: Duration::from_hours(1),
            window: 8,
            failures: 4,
            applications: 2,
            namespaces: 2,
            duration: Duration::from_hours(1),
            trial_pods: 2,
            trial_successes: 3,
            failed_trial_factor: 2,
            max_duration: Duration::from_hours(24),
            max_percent: 10,
            escape_after: Duration::from_mins(2),
            driver_wait: Duration::from_secs(30),
            start_timeout: Duration::from_mins(10),
            taint: false,
            read_tasks: true,
            failed_tasks: 2,
        }
    }
}

/// A key, and how to store its value.
type Field = (&'static str, fn(&mut ExclusionSettings, &Node) -> Result<(), Problem>);

const FIELDS: [Field; 23] = [
    ("enabled", |s, node| node.flag().map(|v| s.enabled = v)),
    ("avoidAfterFailures", |s, node| count(node).map(|v| s.avoid_after_failures = v)),
    ("avoidFor", |s, node| node.duration().map(|v| s.avoid_for = v)),
    ("applicationFailures", |s, node| count(node).map(|v| s.application_failures = v)),
    ("applicationDuration", |s, node| positive_duration(node).map(|v| s.application_duration = v)),
    ("vouchAfter", |s, node| positive_duration(node).map(|v| s.vouch_after = v)),
    ("evidenceFor", |s, node| positive_duration(node).map(|v| s.evidence_for = v)),
    ("window", |s, node| node.integer(1..=LARGEST_WINDOW).map(|v| s.window = v)),
    ("failures", |s, node| node.integer(1..=LARGEST_WINDOW).map(|v| s.failures = v)),
    ("applications", |s, node| node.integer(1..=LARGEST_WINDOW).map(|v| s.applications = v)),
    ("namespaces", |s, node| node.integer(2..=LARGEST_WINDOW).map(|v| s.namespaces = v)),
    ("duration", |s, node| positive_duration(node).map(|v| s.duration = v)),
    ("trialPods", |s, node| count(node).map(|v| s.trial_pods = v)),
    ("trialSuccesses", |s, node| count(node).map(|v| s.trial_successes = v)),
    ("failedTrialFactor", |s, node| count(node).map(|v| s.failed_trial_factor = v)),
    ("maxDuration", |s, node| positive_duration(node).map(|v| s.max_duration = v)),
    ("maxPercent", |s, node| node.integer(1..=100).map(|v| s.max_percent = v)),
    ("escapeAfter", |s, node| node.duration().map(|v| s.escape_after = v)),
    ("driverWait", |s, node| node.duration().map(|v| s.driver_wait = v)),
    ("startTimeout", |s, node| positive_duration(node).map(|v| s.start_timeout = v)),
    ("taint", |s, node| node.flag().map(|v| s.taint = v)),
    ("readTasks", |s, node| node.flag().map(|v| s.read_tasks = v)),
    ("failedTasks", |s, node| node.integer(2..=32).map(|v| s.failed_tasks = v)),
];

fn count(node: &Node) -> Result<u32, Problem> {
    node.integer(1..=LARGEST_COUNT)
}

impl ExclusionSettings {
    pub(super) fn read(section: Option<&Node>, findings: &mut Findings) -> Self {
        let (mut settings, errors) = (Self::default(), findings.error_count());
        let Some(section) = section else { return settings };
        let given = findings.fields(Some(section), FIELDS.map(|(key, _)| key));
        for ((_, store), node) in FIELDS.iter().zip(given) {
            findings.read_or(node, (), |node| store(&mut settings, node));
        }
        if section.get("maxDuration").is_none() {
            settings.max_duration = settings.max_duration.max(settings.duration);
        }
        let Self { window, failures, applications, duration, max_duration, .. } = settings;
        // A faulty value has been left at its default, which says nothing of the order.
        if findings.error_count() == errors {
            findings.ok(in_order(section, ("failures", failures), ("window", window)));
            findings.ok(in_order(section, ("applications", applications), ("failures", failures)));
            findings.ok(in_order(section, ("duration", duration), ("maxDuration", max_duration)));
        }
        settings
    }
}

fn in_order<T: PartialOrd + std::fmt::Debug>(
    section: &Node,
    (low_key, low): (&str, T),
    (high_key, high): (&str, T),
) -> Result<(), Problem> {
    if low <= high {
        return Ok(());
    }
    let at = section.get(low_key).or(section.get(high_key)).unwrap_or(section);
    Err(at.problem(format!(
        "{low_key} ({low:?}) is above {high_key} ({high:?}); lower the one or raise the other"
    )))
}
