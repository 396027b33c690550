//! Ended applications and usage: what is kept, in what bounds, and in what form. No I/O.
//!
//! It is stored in parts that are written seldom, and a *journal* of what is in no part yet. Both
//! hold values and never increments, so what is read twice counts once.

mod applications;
pub mod export;
mod search;
mod stored;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

pub use search::{EndedFilter, EndedPage, MOST_LISTED};
pub use stored::{JOURNAL_BYTES, Part, Unreadable, gunzip, gzip};
pub use usage::{UsageBy, UsageReport, UsageRow};

use crate::model::{Ended, Time, Used};
use applications::Applications;
use usage::Days;

#[derive(Default)]
pub struct History {
    applications: Applications,
    days: Days,
    /// Usage has been counted up to here.
    until: Option<Time>,
    /// The parts that exist in the store, and those that are due a write.
    stored: BTreeSet<Part>,
    unsaved: BTreeSet<Part>,
    /// When the journal is next due a write.
    journal_due: Option<Time>,
}

impl History {
    pub fn add(&mut self, ended: &Ended) {
        self.applications.add(ended);
        self.journal_due = Some(Time::default());
    }

    pub fn add_usage(&mut self, used: &Used) {
        self.until = self.until.max(Some(used.until));
        self.days.add(used);
        // What pods that still exist have used can be counted again from their own times.
        let due = match used.has_departures {
            true => Some(used.until),
            false => (!used.amounts.is_empty()).then(|| used.until + stored::QUIET_JOURNAL),
        };
        self.journal_due = self.journal_due.into_iter().chain(due).min();
    }
}

/// A history that several threads share. Adding to it never waits for a search.
#[derive(Default)]
pub struct Archive {
    arrivals: Mutex<(Vec<Ended>, Vec<Used>)>,
    history: Mutex<History>,
}

impl Archive {
    pub fn add(&self, ended: Ended) {
        lock(&self.arrivals).0.push(ended);
    }

    pub fn add_usage(&self, used: Used) {
        lock(&self.arrivals).1.push(used);
    }

    /// It may block, so it is not for the thread that schedules.
    pub fn open(&self) -> MutexGuard<'_, History> {
        let mut history = lock(&self.history);
        let (ended, used) = std::mem::take(&mut *lock(&self.arrivals));
        ended.iter().for_each(|it| history.add(it));
        used.iter().for_each(|it| history.add_usage(it));
        history
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
