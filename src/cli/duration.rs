//! Durations in flags.

use std::time::Duration;

use humantime::parse_duration;

use crate::model::Time;

/// A parser for a duration from `least` to `most`.
pub fn between(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    let bound = |text| parse_duration(text).expect("a bound is a duration");
    let range = bound(least)..=bound(most);
    move |text| {
        let duration = parse_duration(text).map_err(|error| error.to_string())?;
        let allowed = range.contains(&duration).then_some(duration);
        allowed.ok_or_else(|| format!("it must be from {least} to {most}"))
    }
}

/// The time that was this long ago.
pub fn ago(text: &str) -> Result<Time, String> {
    between("1s", "3650d")(text).map(|length| Time::from(jiff::Timestamp::now()) - length)
}
