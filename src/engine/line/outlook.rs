//! Whether the start of an entry that lacks nodes can come. Only then is anything kept for it.

use std::time::Duration;

use super::entry::Need;
use super::{Line, Timer};
use crate::engine::ids::EntryId;
use crate::engine::machine::State;
use crate::engine::placement::{Fit, Obstacle, Placement};
use crate::engine::quota::Quotas;
use crate::model::Time;

/// How long an autoscaler has to show that it is adding nodes.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// Rules that kept an entry off the drained nodes may depend on what ran there at the time.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
/// Kubernetes keeps whole seconds.
const SAME_MOMENT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prospect {
    /// Today's nodes will do once finite work ends. It keeps its quota, and may hold them.
    #[default]
    CanStart,
    /// It needs more nodes. It keeps its quota, so that autoscalers see it, and holds no room.
    Asking { until: Time },
    /// Nodes are on their way. It keeps its quota, and may hold what is free and what arrives.
    Answered { until: Time },
    /// None came. It holds nothing, and anyone may take its quota.
    SteppedAside,
}

impl State for Prospect {
    fn leads_to(&self, next: &Self) -> bool {
        match (self, next) {
            (Self::CanStart | Self::Asking { .. }, Self::Asking { .. }) => true,
            (_, Self::Asking { .. }) => false,
            (_, Self::CanStart | Self::Answered { .. } | Self::SteppedAside) => true,
        }
    }
}

#[derive(Debug, Default)]
pub struct Outlook {
    prospect: Prospect,
    /// With the nodes' generation and the time at which it was worked out.
    fit: Option<(Fit, u64, Time)>,
    /// The most members that there has been room for. Nodes that come and go are no progress.
    most_placeable: Option<usize>,
    /// When the autoscaler's word that is believed runs out. It counts once between nodes.
    promised_until: Option<Time>,
}

impl Outlook {
    pub fn prospect(&self) -> Prospect {
        self.prospect
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        self.fit.and_then(|(fit, ..)| fit.obstacle)
    }

    /// Whether an autoscaler is buying nodes for it, which nobody else should take meanwhile.
    pub fn expects_nodes(&self, now: Time) -> bool {
        matches!(self.prospect, Prospect::Answered { .. })
            || self.promised_until.is_some_and(|until| now < until)
    }

    pub fn forget_fit(&mut self) {
        self.fit = None;
    }

    /// A plan has shown that it would not fit the drained nodes after all.
    pub fn doubt(&mut self, now: Time) {
        if let Some((fit, _, at)) = &mut self.fit {
            (fit.obstacle, *at) = (Some(Obstacle::Rules), now);
        }
    }

    /// For an entry that lacks what an earlier one of its leaf has asked for in vain.
    pub fn give_up_asking(&mut self) {
        if matches!(self.prospect, Prospect::Asking { .. }) {
            self.prospect.go(Prospect::SteppedAside);
        }
    }

    /// `patience` is the longest wait between nodes.
    fn update(&mut self, fit: Fit, need: &Need, now: Time, patience: Duration) {
        let is_first = self.most_placeable.is_none();
        let asked_at = need.unschedulable_since.filter(|_| is_first).unwrap_or(now);
        // A new leader has seen no node come, but the nodes say when they did.
        let node_came = match self.most_placeable {
            Some(most) => (fit.placeable > most).then_some(now),
            None => Some(fit.newest_node).filter(|created| *created > asked_at + SAME_MOMENT),
        };
        self.most_placeable = self.most_placeable.max(Some(fit.placeable));
        let is_promised = self.promised_until.is_some() && node_came.is_none();
        let promise = need.scale_up.filter(|_| !is_promised).map(|at| at + patience);
        if !is_promised {
            self.promised_until = promise;
        }
        let answer = node_came.map(|at| at + patience).max(promise).filter(|until| now < *until);
        let next = match (self.prospect, answer) {
            _ if fit.obstacle.is_none() => Prospect::CanStart,
            (_, Some(until)) => Prospect::Answered { until },
            (_, None) if is_first && need.had_stepped_aside => Prospect::SteppedAside,
            (Prospect::CanStart, None) => {
                Prospect::Asking { until: asked_at + patience.min(ANSWER_WITHIN) }
            }
            (same, None) => same,
        };
        self.prospect.go(match next {
            Prospect::Asking { until } | Prospect::Answered { until } if until <= now => {
                Prospect::SteppedAside
            }
            next => next,
        });
    }
}

impl Line {
    /// The entry has given its nodes back, so those that come from now on are progress again.
    pub fn ask_again(&mut self, id: EntryId) {
        if let Some(outlook) = &mut self.entries[id].outlook {
            let placeable = outlook.fit.map(|(fit, ..)| fit.placeable);
            (outlook.most_placeable, outlook.promised_until) = (placeable.or(Some(0)), None);
        }
    }

    pub(super) fn update_outlook(
        &mut self,
        id: EntryId,
        need: &Need,
        quotas: &Quotas,
        placement: &mut Placement,
    ) {
        let (now, generation) = (self.now, placement.generation());
        let outlook = self.entries[id].outlook.get_or_insert_default();
        outlook.fit.take_if(|(fit, of, at)| {
            *of != generation
                || (fit.obstacle == Some(Obstacle::Rules) && now.since(*at) >= REFUSAL_LASTS)
        });
        let fit = || (placement.fit_once_drained(&need.request), generation, now);
        let (fit, ..) = *outlook.fit.get_or_insert_with(fit);
        outlook.update(fit, need, now, quotas.config().settings.gangs.step_aside_after);
        match outlook.prospect {
            Prospect::Asking { until } | Prospect::Answered { until } => {
                self.set_timer(Timer::StepAside, id, until);
            }
            Prospect::CanStart | Prospect::SteppedAside => self.timers.cancel(Timer::StepAside(id)),
        }
    }
}
