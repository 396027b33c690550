//! Quota preemption: bringing a queue down to a max that has been lowered below its usage.

use super::victims::{Harm, Trial};
use crate::engine::Engine;
use crate::engine::ids::QueueId;
use crate::engine::timers::Timer;
use crate::model::Text;

impl Engine {
    /// Starts the delay of each queue that is above its max. A further edit does not restart it.
    pub(crate) fn watch_lowered_maxima(&mut self) {
        let before = std::mem::take(&mut self.protections.over_max_since);
        for (id, queue) in self.tree.queues.iter().filter(|_| self.config.queues.quota_preemption) {
            let is_over = queue.spec.max.exceeded_by(&self.ledger[queue.account].used).is_some();
            if let Some(delay) = queue.spec.quota_preemption_delay.filter(|_| is_over) {
                let since = before.get(&queue.spec.path).copied().unwrap_or(self.effects.now);
                self.protections.over_max_since.insert(queue.spec.path.clone(), since);
                self.timers.set(Timer::OverMax(id), since + delay);
            }
        }
    }

    pub(crate) fn preempt_down_to_max(&mut self, id: QueueId) {
        let queue = &self.tree.queues[id];
        let (spec, account, parent) = (queue.spec.clone(), queue.account, queue.parent);
        self.protections.over_max_since.remove(&spec.path);
        let mut trial = Trial::default();
        let apps = self.apps.table.iter().filter(|(_, app)| app.accounts.contains(&account));
        let sitters = apps.flat_map(|(app, _)| self.sitters_of(app));
        let mut priced: Vec<_> = sitters
            .filter_map(|sitter| Some((self.victim_for(sitter, &mut trial)?.cost, sitter)))
            .collect();
        priced.sort_by_key(|(cost, _)| *cost);
        for (_, sitter) in priced {
            let mut usage = self.ledger[account].settled();
            trial.removed.get(&id).into_iter().for_each(|removed| usage -= removed);
            let Some(victim) = self.victim_for(sitter, &mut trial) else { continue };
            let mut exceeded = spec.max.iter().filter(|(resource, max)| usage.get(resource) > *max);
            let helps = exceeded.any(|(resource, _)| victim.size.get(resource) > 0);
            if helps && victim.cost.harm != Harm::None && self.can_spare(&victim, parent, &trial) {
                self.take(victim, &mut trial);
            }
        }
        let message: Text =
            format!("preempted because queue {} is above its max of {}", spec.path, spec.max)
                .into();
        self.end_trial(trial).iter().for_each(|victim| self.evict(victim, None, &message));
    }
}
