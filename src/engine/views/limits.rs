//! An entry's place in line, and the limits between it and the root.

use std::cmp::Reverse;

use super::amounts::keep_least;
use super::{Explanation, Place, View, counted};
use crate::config::{Order, Passing};
use crate::engine::applications::QuotaWait;
use crate::engine::ids::{AccountId, AppId, EntryId};
use crate::engine::line::Need;
use crate::engine::placement::Request;
use crate::engine::quota::Scarce;
use crate::model::{Amount, Resources};

const SHOWN_APPLICATIONS: usize = 3;

impl View<'_> {
    /// Returns the applications of its leaf that are served before it.
    pub(super) fn explain_place(&self, id: EntryId, out: &mut Explanation) -> Vec<AppId> {
        let entry = &self.line[id];
        let Some(leaf) = entry.leaf else { return Vec::new() };
        let (mut ahead, mut of) = (Vec::new(), 1);
        for (other, app) in self.applications.apps() {
            if other == entry.app || self.quotas[other].queue() != Some(leaf) {
                continue;
            }
            let entries = app.entries.iter().map(|entry| &self.line[*entry]);
            let live = entries.filter(|entry| !entry.is_rejected() && !entry.has_stepped_aside());
            let Some(first) = live.map(|entry| (!entry.is_replacement, entry.key)).min() else {
                continue;
            };
            of += 1;
            ahead.extend((first < (!entry.is_replacement, entry.key)).then_some((first, other)));
        }
        let all: Vec<_> = ahead.iter().map(|(_, app)| *app).collect();
        ahead.retain(|(_, app)| self.sees_app(*app));
        keep_least(&mut ahead, SHOWN_APPLICATIONS);
        let names: Vec<_> = ahead.iter().map(|(_, app)| self.mention(*app, out)).collect();
        let ahead = ahead.iter().map(|(_, app)| self.applications[*app].key.to_string()).collect();
        let place = Place { position: all.len() + 1, of, ahead };

        let spec = &self.quotas.tree()[leaf].spec;
        let order = if spec.order == Order::Fifo { "oldest first" } else { "smallest share first" };
        let passing = match spec.passing {
            Passing::Backfill => ", but short work may pass",
            Passing::Strict => "",
            Passing::BestEffort => ", but one that fits may pass",
        };
        let by_priority = if spec.sort_by_priority { "by priority, then " } else { "" };
        match of {
            1 => out.note("Line", "no other application waits in its queue"),
            _ => out.note(
                "Line",
                format!("number {} of {of} ({by_priority}{order}{passing})", place.position),
            ),
        }
        if !all.is_empty() {
            out.note("Line", format!("behind {}", self.named_of(names.into_iter(), all.len())));
        }
        out.place = Some(place);
        all
    }

    /// Every limit that is short is named, so that raising one does not just reveal the next.
    pub(super) fn explain_limits(
        &self,
        id: EntryId,
        need: &Need,
        wait: &QuotaWait,
        ahead: &[AppId],
        out: &mut Explanation,
    ) {
        let (app, demand) = (&self.quotas[self.line[id].app], &need.demand);
        let (mut raises, mut binding) = (Vec::new(), None);
        for account_id in &app.accounts {
            let account = &self.quotas[*account_id];
            if !account.is_limited() {
                continue;
            }
            let (earlier, opening) = self.demand_ahead(ahead, *account_id);
            for (scarce, max, taken) in account.limits() {
                let need = scarce.in_demand(demand, !app.is_open());
                let is_the_cause = scarce == wait.scarce && account.name() == wait.limit;
                let first = match &scarce {
                    Scarce::Applications => opening,
                    Scarce::Resource(resource) => earlier.get(resource),
                };
                let first = first.max(if is_the_cause { wait.claimed } else { 0 });
                let short = taken + first + need - max;
                if need == 0 || (short <= 0 && !is_the_cause) {
                    continue;
                }
                let show = |amount| scarce.show(amount);
                let mut line = format!(
                    "{}: {} taken of {}; it needs {}",
                    account.name(),
                    show(taken),
                    show(max),
                    show(need)
                );
                // One shortfall: the one that its pods show.
                let own = if is_the_cause { wait.short_by() } else { taken + need - max };
                if own > 0 {
                    line += &format!("; short by {}", show(own));
                }
                if first > 0 {
                    line += &format!("; those ahead need {}", show(first));
                }
                if short > 0 {
                    raises.push(self.raise(*account_id, &scarce, max + short));
                }
                out.note("Limit", line);
                binding = binding.or(is_the_cause.then_some(*account_id));
            }
        }
        if let Some(account) = binding {
            self.explain_takers(account, &wait.scarce, out);
        }
        let can_wait =
            binding.is_none_or(|it| self.quotas[it].could_free(&wait.scarce, wait.need, self.now));
        let short_by = wait.scarce.show(wait.short_by());
        out.advise(match &wait.behind {
            _ if !can_wait => format!(
                "Stop or shrink services in {}: they keep what it needs, and do not end.",
                wait.limit
            ),
            Some(first) => match self.sees(&first.namespace) {
                true => format!("Wait for {} to start, or delete it.", self.label_of(first)),
                false => format!("Wait for {} to start.", self.label_of(first)),
            },
            None => format!("Wait for {short_by} to be freed in {}.", wait.limit),
        });
        if !raises.is_empty() {
            out.advise(format!("Or raise {}.", raises.join(", and ")));
            self.explain_where_to_edit(id, out);
        }
    }

    /// For an entry that is larger than a max.
    pub(super) fn explain_maxima(&self, id: EntryId, request: &Request, out: &mut Explanation) {
        let total = request.total();
        let mut raises = Vec::new();
        for account in &self.quotas[self.line[id].app].accounts {
            for (resource, max) in self.quotas[*account].max.iter() {
                let (need, scarce) = (total.get(resource), Scarce::Resource(resource.clone()));
                if need > max {
                    let (name, max) = (self.quotas[*account].name(), scarce.show(max));
                    out.note(
                        "Limit",
                        format!("{name}: at most {max}; it needs {}", scarce.show(need)),
                    );
                    raises.push(self.raise(*account, &scarce, need));
                }
            }
        }
        if !raises.is_empty() {
            out.advise(format!("Raise {}.", raises.join(", and ")));
            out.advise("Or submit it again, smaller or to another queue.");
            self.explain_where_to_edit(id, out);
        }
    }

    fn explain_where_to_edit(&self, id: EntryId, out: &mut Explanation) {
        let is_declared = self.line[id].leaf.is_some_and(|it| self.quotas.tree()[it].spec.declared);
        out.advise(match is_declared {
            true => "Limits are in queues.yaml, in Muster's ConfigMap. An edit takes effect at once.",
            false => "Its queue is dynamic: it takes its max from the namespace's annotations, or from a childtemplate in queues.yaml.",
        });
    }

    fn raise(&self, account: AccountId, scarce: &Scarce, to: Amount) -> String {
        let account = &self.quotas[account];
        let (name, amount) = (account.name(), scarce.show(to));
        match (scarce, &account.holder) {
            (Scarce::Applications, _) => format!("maxapplications of {name} to {to}"),
            (Scarce::Resource(_), Some(_)) => format!("maxresources of {name} to {amount}"),
            (Scarce::Resource(_), None) => format!("the max of {name} to {amount}"),
        }
    }

    /// The quota that those ahead still need under one limit, and how many would open.
    fn demand_ahead(&self, ahead: &[AppId], account: AccountId) -> (Resources, Amount) {
        let (mut demand, mut opening) = (Resources::default(), 0);
        for (app, books) in ahead.iter().map(|app| (&self.applications[*app], &self.quotas[*app])) {
            if books.accounts.contains(&account) {
                demand += &self.pending_of(app).resources;
                app.entries
                    .iter()
                    .filter_map(|it| self.line[*it].set_aside())
                    .for_each(|it| demand -= it);
                opening += Amount::from(!books.is_open());
            }
        }
        (demand, opening)
    }

    fn explain_takers(&self, account: AccountId, scarce: &Scarce, out: &mut Explanation) {
        let under =
            self.applications.apps().filter(|(id, _)| self.quotas[*id].accounts.contains(&account));
        let taken = under.map(|(id, app)| {
            let set_aside = app.entries.iter().filter_map(|entry| self.line[*entry].set_aside());
            let set_aside: Amount = set_aside.map(|amount| scarce.in_demand(amount, false)).sum();
            let books = &self.quotas[id];
            (Reverse(scarce.in_demand(&books.used, books.is_open()) + set_aside), app.age, id)
        });
        let mut takers: Vec<_> = taken.filter(|(Reverse(amount), ..)| *amount > 0).collect();
        let total = takers.len();
        takers.retain(|(.., app)| self.sees_app(*app));
        keep_least(&mut takers, SHOWN_APPLICATIONS);
        let largest = takers.iter().map(|(Reverse(amount), _, id)| {
            let (app, name) = (&self.applications[*id], self.mention(*id, out));
            match (scarce, app.started()) {
                (_, None) => format!("{name} (waiting for nodes)"),
                (Scarce::Applications, _) => format!("{name} ({})", counted(app.pods.len(), "pod")),
                (Scarce::Resource(_), _) => format!("{name} ({})", scarce.show(*amount)),
            }
        });
        let largest = self.named_of(largest, total);
        if total > 0 {
            out.note("Taken by", largest);
        }
    }
}
