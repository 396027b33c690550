//! When an entry is expected to start, in terms of the one resource that it is shortest of.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Explanation, View, span};
use crate::engine::estimates::{Length, Run, forecast};
use crate::engine::ids::{AppId, EntryId};
use crate::engine::line::{Cause, Prospect};
use crate::engine::nodes::NodeSet;
use crate::engine::quota::Scarce;
use crate::model::{Amount, AppKey, Resources, Time};

/// A page has forecasts for this many applications, from this many passes over what runs.
const MOST_FORECASTS: usize = 100;
const MOST_SUPPLIES: usize = 8;
const SHOWN_AWAITED: usize = 3;

/// A range within which most such waits end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExpectedStart {
    pub earliest: Time,
    pub likely: Time,
    pub latest: Time,
    /// The evidence, in a few words.
    pub rests_on: String,
    /// The running applications that have to end first, as `namespace/id`: the first few.
    pub waits_for: Vec<String>,
    /// The same, as `namespace/name`.
    #[serde(default)]
    pub waits_for_names: Vec<String>,
    /// How many of those there are.
    pub awaited: usize,
}

/// What is free, what runs and what waits, of one thing under one limit or on one set of nodes.
struct Supply {
    free: Amount,
    /// The soonest to end first, with the application of each.
    running: Vec<(Run, Amount)>,
    apps: Vec<AppId>,
    waiting: Vec<(EntryId, Amount)>,
}

pub struct Forecasts<'a> {
    view: View<'a>,
    left: usize,
    supplies: HashMap<(Cause, Scarce), Supply>,
}

impl<'a> Forecasts<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, left: MOST_FORECASTS, supplies: HashMap::default() }
    }

    pub fn none(view: View<'a>) -> Self {
        Self { left: 0, ..Self::new(view) }
    }

    pub fn of(&mut self, id: EntryId) -> Option<ExpectedStart> {
        self.left = self.left.checked_sub(1)?;
        let (view, entry) = (self.view, &self.view.line[id]);
        let demand = view.applications.need(id, view.scene()).demand;
        let cause = view.line.cause(id).filter(|_| entry.prospect() == Prospect::CanStart)?;
        let scarce = match cause {
            Cause::Limit { scarce, can_start: true, .. } => scarce.clone(),
            Cause::Room(_) | Cause::Surroundings => {
                let capacity = view.placement.nodes().capacity();
                let share = |(resource, amount): &(_, Amount)| {
                    (*amount as f64 / capacity.get(resource).max(1) as f64).to_bits()
                };
                Scarce::Resource(demand.iter().max_by_key(share)?.0)
            }
            _ => return None,
        };
        let key = (cause.clone(), scarce.clone());
        if self.supplies.len() >= MOST_SUPPLIES && !self.supplies.contains_key(&key) {
            return None;
        }
        let supply = self.supplies.entry(key).or_insert_with(|| view.supply(id, cause, &scarce));
        let is_ahead = |other: EntryId| match &view.line[other] {
            other if other.leaf == entry.leaf => other.key < entry.key,
            other => other.key.seniority() < entry.key.seniority(),
        };
        let ahead = supply.waiting.iter().filter(|(other, _)| is_ahead(*other));
        let ahead: Vec<(Length, Amount)> =
            ahead.map(|(it, amount)| (view.line[*it].length, *amount)).collect();
        let needs = scarce.in_demand(&demand, true);
        let found =
            forecast(view.now, supply.free, &supply.running, &ahead, (entry.length, needs))?;

        let mut lacking =
            (needs + ahead.iter().map(|(_, amount)| amount).sum::<Amount>() - supply.free).max(1);
        let awaited = supply.running.iter().zip(&supply.apps).take_while(|((run, amount), _)| {
            lacking -= amount;
            lacking + amount > 0 && run.expected_end(view.now).is_some()
        });
        let mut seen = foldhash::HashSet::default();
        let awaited: Vec<_> =
            awaited.map(|(_, app)| *app).filter(|app| seen.insert(*app)).collect();
        let shown = awaited.iter().copied().filter(|it| view.sees_app(*it)).take(SHOWN_AWAITED);
        Some(ExpectedStart {
            earliest: found.earliest,
            likely: found.likely,
            latest: found.latest,
            rests_on: found.rests_on(),
            waits_for: shown.clone().map(|it| view.applications[it].key.to_string()).collect(),
            waits_for_names: shown.map(|it| view.label(it)).collect(),
            awaited: awaited.len(),
        })
    }
}

impl View<'_> {
    pub(super) fn explain_expected_start(&self, id: EntryId, out: &mut Explanation) {
        const TOPIC: &str = "Start";
        let Some(start) = Forecasts::new(*self).of(id) else {
            let is_beyond_limit =
                matches!(self.line.cause(id), Some(Cause::Limit { can_start: false, .. }));
            let why = match is_beyond_limit || self.line[id].prospect() != Prospect::CanStart {
                true => "it would not fit even if all the work that can end had ended",
                false => "nothing that it waits for has a limit or earlier runs to go by",
            };
            return out.note(TOPIC, format!("unknown: {why}"));
        };
        let [earliest, likely, latest] =
            [start.earliest, start.likely, start.latest].map(|it| span(it.since(self.now)));
        out.note(TOPIC, format!("expected in {earliest} to {latest}, most likely in {likely}"));
        out.note(TOPIC, start.rests_on.clone());
        if start.awaited > 0 {
            out.note(
                TOPIC,
                format!(
                    "waits for the end of {}",
                    self.named_of(start.waits_for_names.iter().cloned(), start.awaited)
                ),
            );
        }
        for (name, key) in start.waits_for_names.iter().zip(&start.waits_for) {
            let (namespace, id) = key.split_once('/').unwrap_or_default();
            out.mentions
                .insert(name.clone(), AppKey { namespace: namespace.into(), id: id.into() });
        }
        out.expected_start = Some(start);
    }

    fn supply(&self, id: EntryId, cause: &Cause, scarce: &Scarce) -> Supply {
        let (nodes, amount) =
            (self.placement.nodes(), |it: &Resources| scarce.in_demand(it, false));
        let account = if let Cause::Limit { account, .. } = cause { Some(*account) } else { None };
        let reach: &NodeSet =
            self.line.reach_of(id).filter(|_| account.is_none()).unwrap_or(nodes.all());
        let (mut running, mut waiting) = (Vec::new(), Vec::new());
        let is_under =
            |app: AppId| account.is_none_or(|account| self.quotas[app].accounts.contains(&account));
        for (id, app) in self.applications.apps().filter(|(app, _)| is_under(*app)) {
            let seats =
                self.applications.sitters_of(id).filter_map(|it| self.applications.seat_of(it));
            let seats = seats.map(|seat| &nodes[seat]).filter(|seat| reach.contains(seat.node));
            let mut own: Vec<_> =
                seats.filter_map(|seat| Some((seat.run?, amount(&seat.room), id))).collect();
            own.dedup_by(|next, kept| {
                next.0 == kept.0 && {
                    kept.1 += next.1;
                    true
                }
            });
            if *scarce == Scarce::Applications {
                own = own
                    .into_iter()
                    .max_by_key(|it| it.0.expected_end(self.now))
                    .map(|it| (it.0, 1, id))
                    .into_iter()
                    .collect();
            }
            running.extend(own.into_iter().filter(|(_, amount, _)| *amount > 0));
            for entry in app.entries.iter().filter(|entry| self.line.cause(**entry) == Some(cause))
            {
                waiting.push((
                    *entry,
                    scarce.in_demand(&self.applications.need(*entry, self.scene()).demand, true),
                ));
            }
        }
        running
            .sort_by_cached_key(|(run, ..)| run.expected_end(self.now).unwrap_or(Time(i64::MAX)));
        waiting.sort_by_key(|(entry, _)| self.line[*entry].key);
        let free = match account {
            Some(account) => self.quotas[account]
                .limits()
                .find(|it| it.0 == *scarce)
                .map_or(0, |(_, max, taken)| max - taken),
            None => {
                let held = self
                    .line
                    .held_seats()
                    .map(|seat| &nodes[seat])
                    .filter(|it| reach.contains(it.node));
                reach
                    .iter()
                    .map(|node| amount(&nodes[node].free))
                    .chain(held.map(|it| amount(&it.room)))
                    .sum()
            }
        };
        let (running, apps) =
            running.into_iter().map(|(run, amount, app)| ((run, amount), app)).unzip();
        Supply { free: free.max(0), running, apps, waiting }
    }
}
