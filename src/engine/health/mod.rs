//! Finds the nodes that keep failing pods, and keeps pods off them.
//!
//! ```text
//! pods, verdict --> drivers --> strikes, tenants --> vouching --> history --> sentences, cap
//!  one outcome      hold it      steps 1 and 2                   steps 3, 4        |
//!                                      |                                           v
//!                                      +----------> placement <------------- roster <--> store
//! ```
//!
//! `ladder` leads an outcome along the top row. `tasks` makes outcomes of what Spark drivers tell,
//! and `runs` lets a job's other runs vouch. docs/exclusion.md has the rules.

mod cap;
mod drivers;
mod failure;
mod history;
mod ladder;
mod placement;
mod pods;
mod recent;
mod roster;
mod runs;
mod sentences;
mod store;
mod strikes;
mod tasks;
mod tenants;
mod verdict;
mod view;
mod vouching;

use std::collections::BTreeSet;

pub use super::exclusion::{
    Counters, EXCLUSIONS, Evidence, Exclusion, ExclusionView, MANUAL_EXCLUSION, READMIT, Scope,
    Stored, TAINT,
};

use super::framework::{Advice, Basis, Candidate, Change, Effects, Plugin, Preferences};
use super::nodes::{NodeId, NodeSet, Nodes};
use super::protocol::{Action, Notice, Subject};
use crate::config::ExclusionSettings;
use crate::model::{AppKey, Text, Time};

pub(super) fn plugins() -> Vec<Box<dyn Plugin>> {
    vec![Box::<Health>::default()]
}

#[derive(Default)]
pub struct Health {
    settings: ExclusionSettings,
    pods: pods::Pods,
    drivers: drivers::Drivers,
    executors: tasks::Executors,
    runs: runs::Runs,
    strikes: strikes::Strikes,
    tenants: tenants::Tenants,
    vouching: vouching::Vouching,
    histories: history::Histories,
    roster: roster::Roster,
    store: store::Store,
    /// When pods that were refused a node will have waited long enough to get it.
    escapes: BTreeSet<Time>,
    /// The gangs whose absent members have waited for that long.
    escaped_until: recent::Recent<AppKey, Time>,
    /// The node that last proved large enough for a pod, and so is tried first for the next.
    large_node: Option<NodeId>,
    counters: Counters,
}

struct Context<'a> {
    nodes: &'a Nodes,
    effects: &'a mut Effects,
}

impl Context<'_> {
    fn now(&self) -> Time {
        self.effects.now()
    }

    fn notify(&mut self, node: NodeId, warning: bool, reason: &'static str, message: String) {
        let Some(node) = self.nodes.node(node) else { return };
        let subject = Subject::Node { name: node.name.clone(), uid: node.uid.clone() };
        let notice = Notice { subject, warning, reason, message: message.into() };
        self.effects.act(Action::Notify(notice));
    }
}

impl Health {
    fn configure(&mut self, settings: &ExclusionSettings, cx: &mut Context) {
        if self.settings == *settings {
            return;
        }
        self.settings = settings.clone();
        if !settings.enabled {
            self.strikes = strikes::Strikes::default();
            self.tenants = tenants::Tenants::default();
            cx.nodes.all().iter().for_each(|node| self.histories.pardon(node, |_| true));
        }
        self.roster.stale.extend(cx.nodes.all().iter());
        cx.effects.retry_waiting();
    }

    fn pass_deadlines(&mut self, cx: &mut Context) {
        self.pass_pod_deadlines(cx);
        self.roster.stale.extend(self.store.due_by(cx.now()));
        while self.escapes.first().is_some_and(|due| *due <= cx.now()) {
            self.escapes.pop_first();
            cx.effects.retry_waiting();
        }
    }
}

impl Plugin for Health {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        self.explain(pod)
    }

    fn advise(&self, pod: &Candidate, nodes: &Nodes, advice: &mut Advice) {
        self.advise_on(pod, nodes, advice);
    }

    fn exclusions(&self, node: NodeId, nodes: &Nodes) -> Vec<ExclusionView> {
        self.exclusions_of(node, nodes)
    }

    fn is_hidden_from_autoscalers(&self) -> bool {
        true
    }

    /// An application that fails everywhere would otherwise buy one node after another.
    fn is_worth_a_node(&self, pod: &Candidate, refused: NodeId) -> bool {
        self.roster.excluded.contains(&pod.app.namespace, refused)
    }

    fn departures_matter(&self, _: &Candidate) -> bool {
        false
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        self.remove_excluded(pod, nodes, allowed);
        Ok(())
    }

    fn admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        self.trial_admits(pod, node, nodes)
    }

    fn score(&mut self, pod: &Candidate, _: &Nodes, _: &NodeSet, into: &mut Preferences) {
        self.add_preferences(pod, into);
    }

    fn observe(&mut self, change: Change, nodes: &Nodes, effects: &mut Effects) {
        let cx = &mut Context { nodes, effects };
        match change {
            Change::Pod { old, new } => self.see_pod(old, new, cx),
            Change::Node { id, old, new } => self.see_node(id, old, new, cx),
            Change::Configured(config) => self.configure(&config.settings.exclusion, cx),
            Change::Tasks(report) => self.hear_tasks(report, cx),
            Change::AppEnded(app) if !self.executors.is_followed(app) => self.conclude_run(app, cx),
            Change::Lead => self.roster.stale.extend(nodes.all().iter()),
            Change::Deadline => self.pass_deadlines(cx),
            _ => {}
        }
        self.settle(cx);
    }

    fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.pods.next_deadline(),
            self.drivers.next_deadline(),
            self.store.next_deadline(),
            self.escapes.first().copied(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
