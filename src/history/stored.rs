//! History as it is stored: gzipped JSON, in parts that each fit a ConfigMap.

use std::fmt;
use std::io::{self, BufWriter};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::History;
use super::applications::{PAGES, ROWS_PER_PAGE, Row};
use super::usage::{MOST_ROWS, StoredDay, day_of, number_of};
use crate::config::read_text;
use crate::engine::Recorded;
use crate::model::{AppKey, Ended, Time};

/// A ConfigMap holds 1 MiB, its keys included.
const PART_BYTES: usize = (1 << 20) - 1024;
pub const JOURNAL_BYTES: usize = 384 << 10;
const MOST_JSON_BYTES: usize = 64 << 20;
const USAGE_PAGES: usize = 3;
/// More rows than take this much memory go from the journal to a page.
const MOST_UNFILED_BYTES: usize = 400_000;
/// How often the journal is written while pods run and none ends.
pub const QUIET_JOURNAL: Duration = Duration::from_mins(1);
/// Applications that ended this close to the end of the record may still have pods to go by.
const RECENT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    History(u8),
    Usage(u8),
}

impl Part {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..PAGES as u8).map(Self::History).chain((0..USAGE_PAGES as u8).map(Self::Usage))
    }

    fn of_day(day: Time) -> Self {
        Self::Usage((number_of(day) % USAGE_PAGES) as u8)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::History(page) => write!(f, "history-{page}"),
            Self::Usage(page) => write!(f, "usage-{page}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Gzip(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// Later releases must go on reading it: add fields, never change one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Journal {
    until: Option<Time>,
    parts: Vec<Part>,
    applications: Vec<Ended>,
    days: Vec<StoredDay>,
}

/// A line of JSON for each item.
pub fn gzip(items: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let write = || {
        let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
        for item in items {
            serde_json::to_writer(&mut out, &item)?;
            io::Write::write_all(&mut out, b"\n")?;
        }
        out.into_inner()?.finish()
    };
    write().expect("plain data goes into memory")
}

pub fn gunzip<T: serde::de::DeserializeOwned>(gzipped: &[u8]) -> Result<Vec<T>, Unreadable> {
    let text = read_text(GzDecoder::new(gzipped), MOST_JSON_BYTES)?;
    Ok(serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?)
}

impl History {
    /// Returns the parts that it says are stored.
    pub fn restore_journal(&mut self, gzipped: &[u8]) -> Result<Vec<Part>, Unreadable> {
        let Journal { until, parts, applications, days } =
            gunzip(gzipped)?.pop().unwrap_or_default();
        self.applications.restore(applications.into_iter(), None);
        days.into_iter().for_each(|day| self.days.restore(day, false));
        self.until = self.until.max(until);
        Ok(parts)
    }

    pub fn restore(&mut self, part: Part, gzipped: &[u8]) -> Result<(), Unreadable> {
        match part {
            Part::History(page) => {
                let apps: Vec<Ended> = gunzip(gzipped)?;
                self.applications.capacities[page as usize] = capacity(apps.len(), gzipped.len());
                self.applications.restore(apps.into_iter(), Some(page));
            }
            Part::Usage(_) => {
                for day in gunzip::<StoredDay>(gzipped)? {
                    self.until = self.until.max(Some(day.until));
                    self.days.restore(day, true);
                }
            }
        }
        self.stored.insert(part);
        Ok(())
    }

    /// What a new leader need not count again. `None` if nothing was stored.
    pub fn recorded(&self) -> Option<Recorded> {
        let until = self.until?;
        let recent = self.applications.rows(None).filter(|row| row.ended >= until - RECENT);
        let run = |Ended { namespace, id, started, .. }| Some((AppKey { namespace, id }, started?));
        Some(Recorded { until, ended: recent.map(Row::unpack).filter_map(run).collect() })
    }

    /// Drops what is too old, and returns the parts that are due a write.
    pub fn tidy(&mut self, now: Time) -> Vec<Part> {
        self.applications.expire(now);
        self.days.expire(now);
        let mut counts = [0; PAGES];
        let mut unfiled_bytes = 0;
        self.applications.rows(None).for_each(|row| match row.page {
            Some(page) => counts[page as usize] += 1,
            None => unfiled_bytes += row.bytes(),
        });
        let emptied =
            |part: &&Part| matches!(part, Part::History(page) if counts[*page as usize] == 0);
        self.unsaved.extend(self.stored.iter().filter(emptied));
        if unfiled_bytes > MOST_UNFILED_BYTES {
            self.file(counts);
        }
        let closed = self.days.0.range(..day_of(now)).filter(|(_, day)| !day.is_filed);
        self.unsaved.extend(closed.map(|(day, _)| Part::of_day(*day)));
        self.unsaved.iter().copied().collect()
    }

    /// What does not fit is left for another page, or is counted more coarsely.
    pub fn pack(&mut self, part: Part, now: Time) -> Vec<u8> {
        match part {
            Part::History(page) => self.pack_applications(page),
            Part::Usage(_) => {
                let is_in_part = |day: Time| day < day_of(now) && Part::of_day(day) == part;
                self.fit_days(is_in_part, PART_BYTES, gzip)
            }
        }
    }

    /// What [`Self::pack`] gave at this time has been stored.
    pub fn saved(&mut self, part: Part, packed_at: Time) {
        self.unsaved.remove(&part);
        let is_empty = matches!(part, Part::History(page) if !self.applications.rows(None).any(|it| it.page == Some(page)));
        match is_empty {
            true => self.stored.remove(&part),
            false => self.stored.insert(part),
        };
        let days = self.days.0.range_mut(..day_of(packed_at));
        days.filter(|it| Part::of_day(*it.0) == part).for_each(|(_, day)| day.is_filed = true);
        self.journal_due = Some(packed_at);
    }

    /// The parts that the store should have.
    pub fn stored_parts(&self) -> Vec<Part> {
        self.stored.iter().copied().collect()
    }

    /// The store has lost this part, or with `None` the journal, so it is written again.
    pub fn lost(&mut self, part: Option<Part>) {
        self.unsaved.extend(part);
        self.journal_due = Some(Time::default());
    }

    /// `None` if it is not due a write, unless `anyway`.
    pub fn pack_journal(&mut self, now: Time, anyway: bool) -> Option<Vec<u8>> {
        self.journal_due.filter(|due| *due <= now).or(anyway.then_some(now))?;
        self.journal_due = None;
        let is_unstored =
            |row: &&Row| row.page.is_none_or(|it| self.unsaved.contains(&Part::History(it)));
        let mut rows: Vec<_> = self.applications.rows(None).filter(is_unstored).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.key()));
        let mut room = MOST_UNFILED_BYTES + MOST_UNFILED_BYTES / 4;
        let fitting = rows.into_iter().map_while(|row| {
            room = room.checked_sub(row.bytes())?;
            Some(row.unpack())
        });
        let (mut applications, until, parts): (Vec<_>, _, _) =
            (fitting.collect(), self.until, self.stored_parts());
        let unfiled: Vec<_> =
            self.days.0.iter().filter(|it| !it.1.is_filed).map(|it| *it.0).collect();
        let mut is_again = false;
        Some(self.fit_days(
            |day| unfiled.contains(&day),
            JOURNAL_BYTES,
            |days| {
                if std::mem::replace(&mut is_again, true) {
                    applications.truncate(applications.len() / 2);
                }
                gzip([Journal {
                    until,
                    parts: parts.clone(),
                    applications: applications.clone(),
                    days,
                }])
            },
        ))
    }

    /// Gives every row a page: the fullest that takes them all, or else the emptiest.
    fn file(&mut self, mut counts: [usize; PAGES]) {
        let capacities = self.applications.capacities;
        let mut rows: Vec<_> =
            self.applications.rows_mut().filter(|it| it.page.is_none()).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.key()));
        while !rows.is_empty() {
            let rooms =
                (0..PAGES).map(|page| (capacities[page].saturating_sub(counts[page]), page));
            let tightest = rooms.clone().filter(|(room, _)| *room >= rows.len()).min();
            let Some((room @ 1.., page)) = tightest.or(rooms.max()) else { return };
            rows.drain(rows.len().saturating_sub(room)..)
                .for_each(|row| row.page = Some(page as u8));
            counts[page] += room;
            self.unsaved.insert(Part::History(page as u8));
        }
    }

    fn pack_applications(&mut self, page: u8) -> Vec<u8> {
        loop {
            let rows = self.applications.rows_mut().filter(|row| row.page == Some(page));
            let mut rows: Vec<_> = rows.collect();
            let gzipped = gzip(rows.iter().map(|row| row.unpack()));
            let capacity = capacity(rows.len(), gzipped.len());
            if gzipped.len() > PART_BYTES {
                rows.sort_by_key(|row| row.key());
                rows.iter_mut().skip(capacity).for_each(|row| row.page = None);
            }
            self.applications.capacities[page as usize] = capacity;
            if gzipped.len() <= PART_BYTES {
                self.applications.trim();
                return gzipped;
            }
        }
    }

    fn fit_days(
        &mut self,
        is_wanted: impl Fn(Time) -> bool,
        most_bytes: usize,
        mut pack: impl FnMut(Vec<StoredDay>) -> Vec<u8>,
    ) -> Vec<u8> {
        let mut most_rows = MOST_ROWS;
        loop {
            let mut days: Vec<_> = self.days.0.iter_mut().filter(|it| is_wanted(*it.0)).collect();
            let gzipped = pack(days.iter().map(|(start, day)| day.to_stored(**start)).collect());
            if gzipped.len() <= most_bytes || most_rows == 0 {
                return gzipped;
            }
            most_rows = most_rows * 2 / 3;
            days.iter_mut().for_each(|(_, day)| day.keep_at_most(most_rows));
        }
    }
}

/// How many rows like these a page takes, with a little to spare. A few rows tell nothing.
fn capacity(rows: usize, bytes: usize) -> usize {
    match bytes < PART_BYTES / 8 {
        true => ROWS_PER_PAGE,
        false => (rows * (PART_BYTES / 100 * 98) / bytes).min(ROWS_PER_PAGE),
    }
}
