//! Imposes exclusions, and ends them through a trial.

use super::failure::Failure;
use super::history::{Case, are_proven_together, failure_percent};
use super::pods::Witness;
use super::roster::{Entry, Standing};
use super::{Context, Health, cap};
use crate::engine::exclusion::{Exclusion, Scope};
use crate::engine::nodes::NodeId;
use crate::engine::protocol::{Action, Notice, Subject};
use crate::model::{Text, Time};

/// The most step 2 exclusions that are stored on one node. Earlier ones stay in force in memory.
const MOST_APPLICATIONS: usize = 16;

impl Health {
    pub(super) fn publish_for_application(
        &mut self,
        failure: &Failure,
        exclusion: Exclusion,
        cx: &mut Context,
    ) {
        if !cx.effects.leading() {
            return;
        }
        // On the pod, because tenants can seldom read the events of nodes.
        cx.effects.act(Action::Notify(Notice {
            subject: Subject::Pod(failure.pod.reference()),
            warning: true,
            reason: "NodeExcluded",
            message: format!("node {} is {exclusion}", failure.pod.node).into(),
        }));
        self.counters.exclusions[exclusion.scope.breadth()] += 1;
        self.roster.edit(failure.node, |entries| {
            entries.retain(|entry| entry.exclusion.scope != exclusion.scope);
            entries.push(Entry { exclusion, standing: Standing::Excluded });
            let listed =
                (0..entries.len()).filter(|at| entries[*at].exclusion.scope.is_application());
            if let Some(oldest) = listed.rev().nth(MOST_APPLICATIONS) {
                entries.remove(oldest);
            }
        });
    }

    /// Steps 3 and 4, after a failure in `namespace` has been vouched for.
    pub(super) fn judge(&mut self, node: NodeId, namespace: &Text, cx: &mut Context) {
        if !cx.effects.leading() {
            return;
        }
        let Some(exclusion) = self.deserved(node, namespace, cx.now()) else { return };
        if !self.find_place_under_cap(node, &exclusion, cx) {
            self.counters.over_cap += 1;
            return;
        }
        self.counters.exclusions[exclusion.scope.breadth()] += 1;
        self.counters.failed_trials += u64::from(exclusion.failed_trials > 0);
        let Exclusion { scope, until, reason, .. } = &exclusion;
        let message = format!("excluded for {} until {until}: {reason}", scope.unnamed());
        cx.notify(node, true, "NodeExcluded", message);
        cx.effects.evacuate(node);
        self.roster.edit(node, |entries| {
            entries.retain(|Entry { exclusion: held, standing }| {
                let replaced = held.scope == exclusion.scope
                    || (exclusion.scope == Scope::Everyone && !held.scope.is_application());
                *standing == Standing::Manual || !replaced
            });
            entries.push(Entry { exclusion, standing: Standing::Excluded });
        });
    }

    fn deserved(&self, node: NodeId, namespace: &Text, now: Time) -> Option<Exclusion> {
        let settings = &self.settings;
        let entries = self.roster.of(node);
        let in_force = || entries.iter().filter(|it| it.is_capped()).map(|it| &it.exclusion);
        if in_force().any(|held| held.scope == Scope::Everyone) {
            return None;
        }
        let cases = self.histories.cases(node, now, settings);
        let is_excluded = |name| in_force().any(|held| held.scope.covers(name));
        let is_proven = |case: &Case| {
            case.is_proven(settings) || self.roster.on_trial.contains(case.namespace, node)
        };
        let new_accusers = cases.iter().filter(|case| {
            !is_excluded(case.namespace) && (is_proven(case) || case.is_unanswered(settings))
        });
        let accusers = in_force().count() + new_accusers.count();

        let (scope, reason, evidence, percent) =
            if accusers >= settings.namespaces as usize || are_proven_together(&cases, settings) {
                let earlier = in_force().flat_map(|held| held.evidence.iter().cloned());
                let evidence = cases.iter().flat_map(Case::evidence).chain(earlier).collect();
                let reason = "pods of several namespaces fail here and do well elsewhere";
                (Scope::Everyone, reason, evidence, failure_percent(&cases))
            } else {
                let case = cases.iter().find(|case| case.namespace == namespace);
                let case = case.filter(|case| is_proven(case) && !is_excluded(namespace))?;
                let scope = Scope::Namespace { namespace: namespace.clone() };
                let reason = "its pods fail here and do well elsewhere";
                (scope, reason, case.evidence().collect(), failure_percent([case]))
            };

        // One namespace's record must not lengthen an exclusion for everyone.
        let trials = entries.iter().filter(|it| it.is_on_trial()).map(|it| &it.exclusion);
        let failed = trials.filter(|held| held.scope == scope || held.scope == Scope::Everyone);
        let failed_trials = failed.map(|held| held.failed_trials.saturating_add(1)).max();
        let reason = match failed_trials {
            Some(_) => format!("the node failed its trial, as {reason}").into(),
            None => reason.into(),
        };
        let failed_trials = failed_trials.unwrap_or(0);
        let factor = settings.failed_trial_factor.saturating_pow(failed_trials.into());
        let until = now + settings.duration.saturating_mul(factor).min(settings.max_duration);
        let exclusion = Exclusion::new(scope, now, until, reason, evidence);
        // A trial ends at its first failure, which is too few to rank the node by.
        let before = entries.iter().filter(|it| it.is_on_trial());
        let failure_percent = before.map(|it| it.exclusion.failure_percent).fold(percent, u8::max);
        Some(Exclusion { failed_trials, failure_percent, ..exclusion })
    }

    fn find_place_under_cap(&mut self, node: NodeId, new: &Exclusion, cx: &mut Context) -> bool {
        if self.roster.capped.contains(node)
            || self.roster.capped.len() < cap::limit(&self.roster, cx.nodes, &self.settings)
        {
            return true;
        }
        let Some(milder) = cap::to_displace(&self.roster, new) else { return false };
        self.lift(milder, "only so many nodes may be excluded, and others are worse", cx);
        true
    }

    /// The cap falls when nodes go and when the settings change.
    pub(super) fn enforce_cap(&mut self, cx: &mut Context) {
        while cx.effects.leading()
            && self.roster.capped.len() > cap::limit(&self.roster, cx.nodes, &self.settings)
            && let Some(node) = cap::mildest(&self.roster)
        {
            self.lift(node, "too large a share of the nodes was excluded", cx);
        }
    }

    fn lift(&mut self, node: NodeId, why: &str, cx: &mut Context) {
        self.roster.edit(node, |entries| entries.retain(|entry| !entry.is_capped()));
        self.announce_return(node, why.into(), cx);
    }

    pub(super) fn announce_return(&mut self, node: NodeId, why: String, cx: &mut Context) {
        self.counters.readmissions += 1;
        cx.notify(node, false, "NodeReadmitted", why);
        cx.effects.retry_waiting();
    }

    /// When an entry next changes by itself.
    pub(super) fn end_of(&self, entry: &Entry) -> Time {
        let until = entry.exclusion.until;
        if entry.is_on_trial() { until + self.settings.evidence_for } else { until }
    }

    pub(super) fn expire(&mut self, node: NodeId, cx: &mut Context) {
        while let Some(at) = self.roster.of(node).iter().position(|it| self.end_of(it) <= cx.now())
        {
            let entry = self.roster.edit(node, |entries| entries.remove(at));
            let scope = &entry.exclusion.scope;
            cx.effects.retry_waiting();
            if entry.is_capped() {
                self.histories.pardon(node, |namespace| scope.covers(namespace));
                let pods = self.settings.trial_pods;
                let message = format!(
                    "on trial for {}, with at most {pods} new pods at a time",
                    scope.unnamed()
                );
                cx.notify(node, false, "NodeOnTrial", message);
                let trial = Entry { standing: Standing::OnTrial { successes: 0 }, ..entry };
                self.roster.edit(node, |entries| entries.insert(at, trial));
            } else if entry.is_on_trial() {
                self.announce_return(
                    node,
                    format!("its trial for {} has run out", scope.unnamed()),
                    cx,
                );
            } else if entry.standing == Standing::Manual {
                self.announce_return(node, "its manual exclusion has run out".into(), cx);
            }
        }
    }

    pub(super) fn credit_trial(&mut self, node: NodeId, pod: &Witness, cx: &mut Context) {
        let namespace = &pod.app.namespace;
        if pod.placeholder || !self.roster.on_trial.contains(namespace, node) {
            return;
        }
        let needed = self.settings.trial_successes;
        let passed: Vec<_> = self.roster.edit(node, |entries| {
            trial_scores(entries, namespace).for_each(|successes| *successes += 1);
            let has_passed = |entry: &mut Entry| {
                matches!(entry.standing, Standing::OnTrial { successes } if successes >= needed)
            };
            entries.extract_if(.., has_passed).collect()
        });
        for Entry { exclusion, .. } in passed {
            self.announce_return(
                node,
                format!("it passed its trial for {}", exclusion.scope.unnamed()),
                cx,
            );
        }
        cx.effects.retry_waiting();
    }

    /// A failure may yet be vouched for, so the successes before it do not end the trial.
    pub(super) fn restart_trial(&mut self, node: NodeId, namespace: &Text) {
        if self.roster.on_trial.contains(namespace, node) {
            self.roster.edit(node, |entries| {
                trial_scores(entries, namespace).for_each(|successes| *successes = 0);
            });
        }
    }
}

fn trial_scores<'a>(
    entries: &'a mut [Entry],
    namespace: &Text,
) -> impl Iterator<Item = &'a mut u32> {
    entries.iter_mut().filter_map(|entry| match &mut entry.standing {
        Standing::OnTrial { successes } if entry.exclusion.scope.covers(namespace) => {
            Some(successes)
        }
        _ => None,
    })
}
