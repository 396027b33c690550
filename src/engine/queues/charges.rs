//! Keeps the accounts in step with what each application uses.

use std::time::Duration;

use crate::config::Order;
use crate::engine::Engine;
use crate::engine::apps::App;
use crate::engine::ids::AppId;
use crate::engine::timers::Timer;
use crate::engine::waiting::{Cause, Trigger};
use crate::model::Resources;

impl Engine {
    pub(super) fn open_accounts(&mut self, id: AppId) {
        let app = &mut self.apps.table[id];
        app.accounts.clear();
        let Some(leaf) = app.queue() else {
            self.apps.unplaced.insert(id);
            return;
        };
        self.tree.queues[leaf].apps += 1;
        for queue in self.tree.path(leaf) {
            let queue = &self.tree.queues[queue];
            app.accounts.push(queue.account);
            for limit in queue.spec.limits_for(&app.user) {
                app.accounts.push(self.ledger.join_limit(queue.account, limit));
            }
        }
        for account in &app.accounts {
            self.ledger[*account].used += &app.used;
            self.ledger[*account].outgoing += &app.outgoing;
            self.ledger[*account].applications += u64::from(app.is_open());
        }
    }

    pub(crate) fn charge(&mut self, id: AppId, amount: &Resources) {
        let app = &mut self.apps[id];
        app.used += amount;
        app.accounts.iter().for_each(|account| self.ledger[*account].used += amount);
        if let Some(queue) = app.queue() {
            self.tree.touch(queue);
        }
    }

    pub(crate) fn discharge(&mut self, id: AppId, amount: &Resources) {
        if amount.is_zero() {
            return;
        }
        let app = &mut self.apps[id];
        app.used -= amount;
        for account in &app.accounts {
            self.ledger[*account].used -= amount;
            self.line.stir(Trigger::Account(*account));
        }
        let Some(queue) = app.queue() else { return };
        self.tree.touch(queue);
        if self.tree.queues[queue].spec.order == Order::Fair && !app.asks.is_empty() {
            let pause = Duration::from_millis(app.asks.len() as u64 / 100);
            self.timers.set_unless_pending(Timer::Rerank(id), self.effects.now + pause);
        }
    }

    pub(crate) fn adjust_outgoing(&mut self, id: AppId, adjust: impl Fn(&mut Resources)) {
        adjust(&mut self.apps[id].outgoing);
        self.apps[id]
            .accounts
            .iter()
            .for_each(|account| adjust(&mut self.ledger[*account].outgoing));
    }

    /// Makes a change that may open or close the application, and keeps the counts in step.
    pub(crate) fn update_app(&mut self, id: AppId, change: impl FnOnce(&mut App)) {
        let app = &mut self.apps[id];
        let (was_open, had_started) = (app.is_open(), app.started.is_some());
        change(app);
        // Its other pods no longer need a place among the applications, nor wait their turn.
        if app.asks.len() > 1
            && ((app.is_open() && !was_open) || (app.started.is_some() && !had_started))
        {
            for ask in app.asks.clone() {
                if matches!(self.line.cause(ask), Some(Cause::Quota { .. })) {
                    self.make_ready(ask);
                }
            }
        }
        let app = &self.apps[id];
        if app.is_open() == was_open {
            return;
        }
        for account in &app.accounts {
            if was_open {
                self.ledger[*account].applications -= 1;
                self.line.stir(Trigger::Account(*account));
            } else {
                self.ledger[*account].applications += 1;
            }
        }
    }
}
