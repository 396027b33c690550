//! Requests times the time for which they had a seat.

use foldhash::HashMap;

use crate::model::{Payer, Resources, Time, Used, resource_seconds};

#[derive(Debug, Default)]
pub struct Gauge {
    current: Resources,
    /// Amounts times milliseconds, up to `since`.
    total: Resources,
    since: Time,
}

impl Gauge {
    pub fn start(&mut self, requests: &Resources, now: Time) {
        self.advance(now);
        self.current += requests;
    }

    pub fn stop(&mut self, requests: &Resources, now: Time) {
        self.advance(now);
        self.current -= requests;
    }

    /// For use that is over.
    pub fn add(&mut self, requests: &Resources, from: Time, until: Time) {
        self.total += &requests.times(until.since(from).as_millis() as usize);
    }

    pub fn take(&mut self, now: Time) -> Resources {
        self.advance(now);
        std::mem::take(&mut self.total)
    }

    fn advance(&mut self, now: Time) {
        if now > self.since && !self.current.is_zero() {
            self.total += &self.current.times(now.since(self.since).as_millis() as usize);
        }
        self.since = self.since.max(now);
    }
}

/// What has been used since it was last read.
#[derive(Debug, Default)]
pub struct Meter {
    gauges: HashMap<Payer, Gauge>,
    /// `None` until this process leads.
    from: Option<Time>,
    has_departures: bool,
}

impl Meter {
    /// What is read next covers this time too.
    pub fn cover(&mut self, from: Time) {
        self.from = Some(self.from.map_or(from, |known| known.min(from)));
    }

    pub fn of(&mut self, payer: &Payer) -> &mut Gauge {
        self.gauges.entry(payer.clone()).or_default()
    }

    pub fn stop(&mut self, payer: &Payer, requests: &Resources, now: Time) {
        self.of(payer).stop(requests, now);
        self.has_departures = true;
    }

    pub fn read(&mut self, now: Time) -> Option<Used> {
        let from = self.from?;
        let mut amounts = Vec::new();
        self.gauges.retain(|payer, gauge| {
            let used = gauge.take(now);
            amounts.extend((!used.is_zero()).then(|| (payer.clone(), resource_seconds(&used))));
            !gauge.current.is_zero()
        });
        self.from = Some(now);
        let has_departures = std::mem::take(&mut self.has_departures);
        Some(Used { from, until: now, amounts, has_departures })
    }
}
