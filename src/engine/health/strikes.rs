//! Steps 1 and 2 for applications: where each has failed since it last succeeded there.

use std::sync::Arc;

use super::failure::Failure;
use super::history::Histories;
use super::pods::Stamp;
use super::recent::Recent;
use super::verdict::Weight;
use crate::config::ExclusionSettings;
use crate::engine::exclusion::{Exclusion, Scope};
use crate::engine::nodes::{NodeId, NodeSet};
use crate::model::{AppKey, Time};

struct Strike {
    node: NodeId,
    stamp: Stamp,
    failures: Vec<Arc<Failure>>,
    until: Time,
    excluded: bool,
}

/// The nodes that one application has failed on.
#[derive(Default)]
pub struct Struck {
    pub avoided: NodeSet,
    pub excluded: NodeSet,
}

#[derive(Default)]
pub struct Strikes(Recent<AppKey, Vec<Strike>>);

impl Strikes {
    /// Returns the exclusion that this failure brings about, if it does.
    pub fn add(
        &mut self,
        failure: &Arc<Failure>,
        histories: &Histories,
        now: Time,
        settings: &ExclusionSettings,
    ) -> Option<Exclusion> {
        let Failure { node, ref pod, .. } = **failure;
        let until = now + settings.application_duration;
        let strikes = self.0.renew(pod.app.clone());
        strikes.retain(|strike| now < strike.until && histories.counts(strike.node, strike.stamp));
        let at = strikes.iter().position(|strike| strike.node == node).unwrap_or_else(|| {
            let failures = Vec::with_capacity(1);
            strikes.reserve_exact(1);
            strikes.push(Strike { node, stamp: pod.stamp, failures, until, excluded: false });
            strikes.len() - 1
        });
        let strike = &mut strikes[at];
        if strike.excluded {
            return None;
        }
        strike.failures.push(failure.clone());
        strike.until = until;
        let count = strike.failures.len();
        let is_decisive = failure.weight == Weight::Decisive;
        strike.excluded = is_decisive || count >= settings.application_failures as usize;
        strike.excluded.then(|| {
            let evidence = strike.failures.iter().map(|failure| failure.evidence()).collect();
            let reason = match is_decisive {
                true => "one of its pods fails its work here".into(),
                false => format!("{count} of its pods in a row failed here"),
            };
            Exclusion::new(Scope::of(&pod.app), now, until, reason.into(), evidence)
        })
    }

    /// Takes back a failure that was not the node's.
    pub fn withdraw(&mut self, failure: &Arc<Failure>) {
        let Some(strikes) = self.0.get_mut(&failure.pod.app) else { return };
        strikes.retain_mut(|strike| {
            let at = strike.failures.iter().position(|other| Arc::ptr_eq(other, failure));
            let Some(at) = at else { return true };
            strike.failures.remove(at);
            strike.excluded = false;
            !strike.failures.is_empty()
        });
    }

    pub fn note_success(&mut self, app: &AppKey, node: NodeId) {
        let Some(strikes) = self.0.get_mut(app) else { return };
        strikes.retain(|strike| strike.node != node || strike.excluded);
        if strikes.is_empty() {
            self.0.remove(app);
        }
    }

    /// Step 1 for an application that has not failed there itself.
    pub fn avoid(&mut self, app: AppKey, node: NodeId, stamp: Stamp, until: Time) {
        let strikes = self.0.renew(app);
        if strikes.iter().all(|strike| strike.node != node) {
            strikes.push(Strike { node, stamp, failures: Vec::new(), until, excluded: false });
        }
    }

    /// Takes up an exclusion that another process made.
    pub fn restore(&mut self, app: AppKey, node: NodeId, stamp: Stamp, until: Time) {
        let strikes = self.0.renew(app);
        strikes.retain(|strike| strike.node != node);
        strikes.push(Strike { node, stamp, failures: Vec::new(), until, excluded: true });
    }

    pub fn of(&self, app: &AppKey, histories: &Histories, now: Time) -> Struck {
        let mut struck = Struck::default();
        for strike in self.0.get(app).into_iter().flatten() {
            if now < strike.until && histories.counts(strike.node, strike.stamp) {
                let set = if strike.excluded { &mut struck.excluded } else { &mut struck.avoided };
                set.insert(strike.node);
            }
        }
        struck
    }
}
