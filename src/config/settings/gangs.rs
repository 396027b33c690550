//! The `gangs` section.

use std::time::Duration;

use super::{Findings, Node, positive_duration};
use crate::config::problem::quoted;

/// The least time between two tries of something that the scheduler repeats.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct GangSettings {
    /// For gangs that set no `placeholderTimeoutInSeconds`.
    pub timeout: Duration,
    /// How long to wait for a controller's next member before making placeholders.
    pub gather_for: Duration,
    /// How long a lost member's quota is held for its replacement.
    pub replacement_hold: Duration,
    /// How long a gang keeps its hold while no useful new node arrives.
    pub step_aside_after: Duration,
    /// How long to wait for what an inferred gang is sized from.
    pub inference_timeout: Duration,
}

impl Default for GangSettings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(900),
            gather_for: Duration::from_secs(2),
            replacement_hold: Duration::from_secs(30),
            step_aside_after: Duration::from_mins(5),
            inference_timeout: Duration::from_secs(30),
        }
    }
}

impl GangSettings {
    pub(super) fn read(section: Option<&Node>, findings: &mut Findings) -> Self {
        let [timeout, gather, hold, step_aside, inference] = findings.fields(
            section,
            ["timeout", "gatherFor", "replacementHold", "stepAsideAfter", "inferenceTimeout"],
        );
        let default = Self::default();
        Self {
            timeout: findings.read_or(timeout, default.timeout, positive_duration),
            gather_for: findings.read_or(gather, default.gather_for, Node::duration),
            replacement_hold: findings.read_or(hold, default.replacement_hold, Node::duration),
            step_aside_after: period(step_aside, findings).unwrap_or(default.step_aside_after),
            inference_timeout: period(inference, findings).unwrap_or(default.inference_timeout),
        }
    }
}

/// A time after which the scheduler tries again. A short one is raised, since stored files have them.
fn period(node: Option<&Node>, findings: &mut Findings) -> Option<Duration> {
    let node = node?;
    let expected = |_| node.expected("a duration of at least 1s, such as 90s or 1h30m");
    let period = findings.ok(positive_duration(node).map_err(expected))?;
    if period < SHORTEST_PERIOD {
        findings.warn(node.problem(format!("{} is read as its least, 1s", quoted(&node.key))));
    }
    Some(period.max(SHORTEST_PERIOD))
}
