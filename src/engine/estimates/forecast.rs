//! When work that waits is expected to start, going by the one resource that is scarce.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::length::{ASSUMED, Basis, Length, MOMENT, Run};
use crate::model::{Amount, Time};

/// The latest start is this many times as far off as the likely one, and `LEEWAY` more.
const SPREAD: u32 = 2;
const LEEWAY: Duration = Duration::from_mins(30);
/// The earliest start comes if predicted work runs for its typical time divided by this.
const HASTE: u32 = 4;

/// About three waits in four end between `earliest` and `latest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub earliest: Time,
    pub likely: Time,
    pub latest: Time,
    /// Whether any of the awaited runs is judged by earlier runs, by a limit, and by its age.
    by_runs: bool,
    by_limit: bool,
    by_age: bool,
}

impl Forecast {
    /// A sentence that names no work, so that any tenant may read it.
    pub fn rests_on(&self) -> String {
        let grounds = [
            (self.by_runs, "earlier runs"),
            (self.by_limit, "time limits"),
            (self.by_age, "time run so far"),
        ];
        let grounds = grounds.into_iter().filter(|(is_used, _)| *is_used);
        let grounds: Vec<_> = grounds.map(|(_, by)| by).collect();
        format!("This rests on when running work should end, going by {}.", grounds.join(" and "))
    }
}

/// `ahead` is in the order of the line, and each amount is of the scarce resource. `None` if the
/// work would not fit after all finite work has ended, or if nothing is known of what it awaits.
pub fn forecast(
    now: Time,
    free: Amount,
    running: &[(Run, Amount)],
    ahead: &[(Length, Amount)],
    (length, need): (Length, Amount),
) -> Option<Forecast> {
    let ends = running.iter().filter_map(|(run, size)| Some((likely_end(*run, now)?, *size, *run)));
    let ends: Vec<_> = ends.collect();
    let mut room = Room::new(now, free, ends.iter().map(|(end, size, _)| (*end, *size)));
    // Work that is larger or longer is mostly passed.
    let before = |(other, size): &&(Length, Amount)| {
        *size <= need && other.passing_key() <= length.passing_key()
    };
    for (other, size) in ahead.iter().filter(before) {
        room.start(*other, *size)?;
    }
    // It waits now, so what is free is scattered or is kept for others, and something has to end.
    let first_end = ends.iter().map(|(end, ..)| *end).min()?;
    let likely = room.start(length, need)?.max(first_end);

    let awaited = || ends.iter().filter(|(end, ..)| *end <= likely).map(|(.., run)| run);
    if likely > now && awaited().all(|run| now < run.has_basis_from()) {
        return None;
    }
    let rests_on = |bases: &[Basis]| awaited().any(|run| bases.contains(&run.length.basis()));
    let soonest = ends.iter().map(|(_, size, run)| (soonest_end(*run, now), *size));
    Some(Forecast {
        earliest: Room::new(now, free, soonest).start(length, need)?.min(likely),
        likely,
        latest: now + likely.since(now).saturating_mul(SPREAD) + LEEWAY,
        by_runs: rests_on(&[Basis::SameJob, Basis::SameSize, Basis::Usual]),
        by_limit: rests_on(&[Basis::Limit]),
        by_age: rests_on(&[Basis::Unknown]),
    })
}

/// After its typical time or as long again, but no later than expected.
fn likely_end(run: Run, now: Time) -> Option<Time> {
    let typical = run.since + run.length.typical().unwrap_or_default();
    let as_long_again = now + now.since(run.since).max(MOMENT);
    Some(typical.max(as_long_again).min(run.expected_end(now)?))
}

fn soonest_end(run: Run, now: Time) -> Time {
    let is_predicted = matches!(run.length.basis(), Basis::SameJob | Basis::SameSize);
    let typical = run.length.typical().filter(|_| is_predicted).unwrap_or_default();
    (run.since + typical / HASTE).max(now)
}

/// The scarce resource, as time goes on.
struct Room {
    now: Time,
    free: Amount,
    ends: BinaryHeap<Reverse<(Time, Amount)>>,
}

impl Room {
    fn new(now: Time, free: Amount, ends: impl Iterator<Item = (Time, Amount)>) -> Self {
        Self { now, free, ends: ends.map(Reverse).collect() }
    }

    /// Starts work as soon as it fits, and says when that is.
    fn start(&mut self, length: Length, size: Amount) -> Option<Time> {
        while self.free < size {
            let Reverse((end, freed)) = self.ends.pop()?;
            (self.now, self.free) = (end, self.free + freed);
        }
        self.free -= size;
        if length != Length::SERVICE {
            self.ends.push(Reverse((self.now + length.typical().unwrap_or(ASSUMED), size)));
        }
        Some(self.now)
    }
}
