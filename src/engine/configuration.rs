//! The configuration and the namespaces, from which the queues are built.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::Engine;
use super::framework::Change;
use super::ids::AppId;
use super::queues::{Ledger, Tree};
use super::timers::Timer;
use crate::config::Config;
use crate::model::{Namespace, Quota, Text, Time};

#[derive(Debug, Default)]
pub struct Namespaces {
    objects: HashMap<Text, Namespace>,
    /// What each ResourceQuota of a namespace still allows.
    pub headroom: HashMap<Text, BTreeMap<Text, Quota>>,
    /// Those whose ResourceQuotas have changed since the last run.
    pub tightened: BTreeSet<Text>,
    /// The applications of a namespace that have a gang.
    pub gangs: HashMap<Text, BTreeSet<AppId>>,
}

impl Namespaces {
    pub fn get(&self, name: &str) -> Option<&Namespace> {
        self.objects.get(name)
    }
}

impl Engine {
    pub(super) fn configure(&mut self, config: Arc<Config>) {
        self.framework.observe(Change::Configured(&config), &mut self.effects);
        self.config = config;
        self.rebuild_queues();
    }

    pub(super) fn namespace_changed(&mut self, name: &Text, new: Option<Namespace>) {
        let old = self.namespaces.objects.remove(name);
        if old != new {
            self.surroundings_changed(Change::Namespace { name, new: new.as_ref() });
        }
        let Some(new) = new else { return };
        let for_queues = |namespace: &Namespace| {
            namespace.annotations.filtered(|key| key.starts_with("yunikorn.apache.org/"))
        };
        let affects_queues = old.as_ref().is_some_and(|old| for_queues(old) != for_queues(&new));
        self.namespaces.objects.insert(name.clone(), new);
        let in_namespace = |app: &AppId| self.apps[*app].key.namespace == *name;
        if affects_queues {
            self.reconfigure |= self.apps.table.ids().iter().any(in_namespace);
        } else if old.is_none() {
            // Kinds are not ordered against each other: its pods may have come first.
            let early: Vec<_> = self.apps.unplaced.iter().copied().filter(in_namespace).collect();
            for app in early {
                self.apps.unplaced.remove(&app);
                self.place(app, None);
                self.apps[app].asks.clone().into_iter().for_each(|ask| self.make_ready(ask));
            }
        }
    }

    /// Builds the queues and their books afresh from the applications, so no edit can lose usage.
    pub(super) fn rebuild_queues(&mut self) {
        self.reconfigure = false;
        let asks = self.line.asks.ids();
        // Holds on nodes name no queue, so they stay.
        for id in &asks {
            let ask = &mut self.line.asks[*id];
            (ask.had_turn, ask.not_before) = (ask.had_turn || ask.claim.is_some(), Time::default());
            self.give_up_quota(*id);
        }
        asks.iter().for_each(|ask| self.leave_line(*ask));
        asks.iter().for_each(|ask| self.unready(*ask));

        self.tree
            .queues
            .ids()
            .into_iter()
            .for_each(|queue| self.timers.cancel(Timer::OverMax(queue)));
        self.ledger = Ledger::default();
        let old_tree =
            std::mem::replace(&mut self.tree, Tree::new(&self.config.queues, &mut self.ledger));
        self.apps.unplaced.clear();
        let mut apps = self.apps.table.ids();
        apps.sort_by_key(|app| self.apps[*app].turn);
        for app in apps {
            let stays = self.apps[app].started.is_some() || !self.apps[app].used.is_zero();
            let queue = self.apps[app].queue().filter(|_| stays);
            self.place(app, queue.map(|queue| old_tree.queues[queue].spec.path.clone()));
            self.rerank(app);
        }
        self.watch_lowered_maxima();
        asks.into_iter().for_each(|ask| self.make_ready(ask));
    }
}
