//! `settings.yaml`: what YuniKorn's format has no place for.

mod admission;
mod exclusion;
mod gangs;
mod placeholders;
#[cfg(test)]
mod tests;

pub use admission::AdmissionSettings;
pub use exclusion::ExclusionSettings;
pub use gangs::GangSettings;
pub use placeholders::PlaceholderSettings;

use std::time::Duration;

use super::problem::{Findings, Problem};
use super::yaml::Node;

pub(super) const SECTIONS: [&str; 4] = ["gangs", "placeholders", "exclusion", "admission"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub gangs: GangSettings,
    pub placeholders: PlaceholderSettings,
    pub exclusion: ExclusionSettings,
    pub admission: AdmissionSettings,
}

impl Settings {
    pub(super) fn read(top: &Node, findings: &mut Findings) -> Self {
        let [gangs, placeholders, exclusion, admission] = findings.fields(Some(top), SECTIONS);
        Self {
            gangs: GangSettings::read(gangs, findings),
            placeholders: PlaceholderSettings::read(placeholders, findings),
            exclusion: ExclusionSettings::read(exclusion, findings),
            admission: AdmissionSettings::read(admission, findings),
        }
    }
}

/// A duration for which zero would make the scheduler spin or give up at once.
fn positive_duration(node: &Node) -> Result<Duration, Problem> {
    let duration = node.duration()?;
    if duration < Duration::from_millis(1) {
        return Err(node.expected("a duration of at least 1ms"));
    }
    Ok(duration)
}
