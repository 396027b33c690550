//! What each namespace, queue and user has used, by day in UTC.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::History;
use crate::model::{Payer, ResourceSeconds, Text, Time, Used};

const DAY: Duration = Duration::from_hours(24);
const KEPT_FOR: Duration = Duration::from_hours(366 * 24);
/// In one day. Beyond it, the smallest are counted together.
pub const MOST_ROWS: usize = 2000;
const OTHERS: Text = Text::new_static("(others)");

type Rows = BTreeMap<Payer, ResourceSeconds>;

/// As it is stored. Of two versions of a day, the one that was counted for longer holds.
#[derive(Serialize, Deserialize)]
pub struct StoredDay {
    day: Time,
    pub until: Time,
    rows: Vec<(Payer, ResourceSeconds)>,
}

#[derive(Default)]
pub struct Day {
    until: Time,
    /// A stored page has it as it is.
    pub is_filed: bool,
    packed: Vec<u8>,
}

impl Day {
    fn rows(&self) -> Rows {
        postcard::from_bytes(&self.packed).unwrap_or_default()
    }

    fn set_rows(&mut self, rows: &Rows) {
        self.packed = postcard::to_allocvec(rows).expect("it is plain data");
        self.packed.shrink_to_fit();
    }

    pub fn to_stored(&self, day: Time) -> StoredDay {
        let rounded = |(payer, mut used): (Payer, ResourceSeconds)| {
            round(&mut used, 9);
            (payer, used)
        };
        StoredDay { day, until: self.until, rows: self.rows().into_iter().map(rounded).collect() }
    }

    pub fn keep_at_most(&mut self, most: usize) {
        self.set_rows(&coarsened(self.rows(), most));
    }
}

/// By the time at which each begins.
#[derive(Default)]
pub struct Days(pub BTreeMap<Time, Day>);

pub fn day_of(time: Time) -> Time {
    Time(time.0 - time.0.rem_euclid(DAY.as_millis() as i64))
}

pub fn number_of(day: Time) -> usize {
    (day.0 / DAY.as_millis() as i64) as usize
}

impl Days {
    /// A stretch that has midnight in it is shared out by time.
    pub fn add(&mut self, Used { from, until, amounts, .. }: &Used) {
        let from = (*from).max(*until - KEPT_FOR).min(*until - Duration::from_millis(1));
        let days = std::iter::successors(Some(day_of(from)), |day| Some(*day + DAY));
        for start in days.take_while(|day| day < until && !amounts.is_empty()) {
            let within = (start + DAY).min(*until).since(start.max(from));
            let day = self.0.entry(start).or_default();
            let mut rows = day.rows();
            for (payer, used) in amounts {
                let share = within.div_duration_f64(until.since(from));
                add_to(rows.entry(payer.clone()).or_default(), used, share);
            }
            day.set_rows(&coarsened(rows, MOST_ROWS));
            (day.until, day.is_filed) = (day.until.max(*until), false);
        }
    }

    pub fn restore(&mut self, stored: StoredDay, is_filed: bool) {
        let day = self.0.entry(day_of(stored.day)).or_default();
        if (stored.until, is_filed) > (day.until, day.is_filed) {
            day.set_rows(&stored.rows.into_iter().collect());
            (day.until, day.is_filed) = (stored.until, is_filed);
        }
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|day, _| now.since(*day) <= KEPT_FOR);
    }
}

/// Further digits would say nothing, and would not compress.
pub fn round(used: &mut ResourceSeconds, digits: usize) {
    used.values_mut().for_each(|it| *it = format!("{it:.*e}", digits - 1).parse().unwrap_or(*it));
}

fn add_to(sum: &mut ResourceSeconds, used: &ResourceSeconds, share: f64) {
    used.iter().for_each(|(resource, it)| *sum.entry(resource.clone()).or_default() += it * share);
}

/// The smallest rows lose their user, then their namespace, then their queue. Totals stay right.
fn coarsened(mut rows: Rows, most: usize) -> Rows {
    let fields: [fn(&mut Payer) -> &mut Text; 3] =
        [|it| &mut it.user, |it| &mut it.namespace, |it| &mut it.queue];
    for field in fields {
        if rows.len() <= most {
            break;
        }
        let mut total = ResourceSeconds::new();
        rows.values().for_each(|used| add_to(&mut total, used, 1.0));
        let share = |used: &ResourceSeconds| {
            used.iter().map(|(resource, it)| it / total[resource]).fold(0.0, f64::max).to_bits()
        };
        let mut by_size: Vec<_> = std::mem::take(&mut rows).into_iter().collect();
        by_size.sort_by_cached_key(|(_, used)| std::cmp::Reverse(share(used)));
        for (rank, (mut payer, used)) in by_size.into_iter().enumerate() {
            if rank >= most / 2 {
                *field(&mut payer) = OTHERS;
            }
            add_to(rows.entry(payer).or_default(), &used, 1.0);
        }
    }
    rows
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum UsageBy {
    #[default]
    Queue,
    User,
    Namespace,
    Day,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsageReport {
    /// The start of the first day that is counted.
    pub since: Time,
    pub until: Time,
    pub by: UsageBy,
    pub usage: Vec<UsageRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    pub name: Text,
    /// In cores, bytes or units, times hours.
    pub resource_hours: BTreeMap<Text, f64>,
}

impl History {
    /// Of whole days, from the one that `since` is in.
    pub fn usage(
        &self,
        by: UsageBy,
        since: Time,
        namespace: Option<&str>,
        now: Time,
    ) -> UsageReport {
        let since = day_of(since.max(now - KEPT_FOR));
        let mut sums = BTreeMap::<Text, ResourceSeconds>::new();
        for (start, day) in self.days.0.range(since..) {
            let date: Text = start.to_string().split('T').next().unwrap_or_default().into();
            let rows = day.rows().into_iter();
            for (payer, used) in rows.filter(|it| namespace.is_none_or(|own| it.0.namespace == own))
            {
                let name = match by {
                    UsageBy::Queue => payer.queue,
                    UsageBy::User => payer.user,
                    UsageBy::Namespace => payer.namespace,
                    UsageBy::Day => date.clone(),
                };
                add_to(sums.entry(name).or_default(), &used, 1.0 / 3600.0);
            }
        }
        let rows = sums.into_iter().map(|(name, resource_hours)| UsageRow { name, resource_hours });
        UsageReport { since, until: now, by, usage: rows.collect() }
    }
}
