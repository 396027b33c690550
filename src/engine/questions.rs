//! The questions that the API, the commands and `simulate` ask. None changes a decision.

use super::health::{Counters, Health};
use super::views::{
    AppDetail, AppFilter, AppPage, Denial, Explanation, NodeDetail, NodeRow, Overview, QueueUsers,
    Target, Unknown, View, Waiting,
};
use super::{Engine, layers, parts, preemption};
use crate::model::{Asker, Command, ControlEdit, Time};
use std::sync::Arc;

impl Engine {
    /// Within `question`, views hold only what the asker may see. With none, they hold everything.
    pub fn asked_by<T>(
        &mut self,
        asker: Option<Arc<Asker>>,
        question: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.asker = asker;
        let answer = question(self);
        self.asker = None;
        answer
    }

    /// What to store so that the asker's command is carried out.
    pub fn plan_command(&self, now: Time, command: &Command) -> Result<ControlEdit, Denial> {
        self.view(now).plan_command(command)
    }

    /// The applications and users that take most of a queue.
    pub fn queue_users(&self, now: Time, path: &str) -> Option<QueueUsers> {
        self.view(now).queue_users(path)
    }

    /// The queue tree, with the totals of the cluster.
    pub fn overview(&self, now: Time) -> Overview {
        self.view(now).overview()
    }

    /// Whether this queue exists now.
    pub fn has_queue(&self, path: &str) -> bool {
        self.view(self.effects.now()).has_queue(path)
    }

    /// One page of the applications that match.
    pub fn applications(&self, now: Time, filter: &AppFilter) -> AppPage {
        self.view(now).applications(filter)
    }

    /// The applications that match, each with at most `most_pods` pods, those that wait first.
    pub fn application_details(&self, filter: &AppFilter, most_pods: usize) -> Vec<AppDetail> {
        self.view(self.effects.now()).application_details(filter, most_pods)
    }

    /// In no order: the caller sorts them, on its own time.
    pub fn node_rows(&self) -> Vec<NodeRow> {
        self.view(self.effects.now()).node_rows()
    }

    /// A node with all that takes room on it.
    pub fn node_detail(&self, name: &str) -> Option<NodeDetail> {
        self.view(self.effects.now()).node_detail(self.placement.nodes().named(name)?)
    }

    /// In no order.
    pub fn node_details(&self) -> Vec<NodeDetail> {
        let view = self.view(self.effects.now());
        self.placement.nodes().all().iter().filter_map(|node| view.node_detail(node)).collect()
    }

    /// What node exclusion has counted since this process started.
    pub fn health_counters(&self) -> Counters {
        self.plugin().map(Health::counters).unwrap_or_default()
    }

    /// The cause of a wait is worked out afresh in a trial, which is why this needs `&mut`.
    pub fn explain(
        &mut self,
        now: Time,
        namespace: &str,
        target: &Target,
    ) -> Result<Explanation, Unknown> {
        let subject = self.view(now).find(namespace, target)?;
        let wait = self.view(now).entry_of(subject).map(|entry| {
            let wait =
                self.applications.wait_of(entry, &self.line, &self.quotas, &mut self.placement);
            let need = self.applications.need(entry, parts!(self).scene());
            let has_victims =
                preemption::has_victims(entry, &need, layers!(self), &mut self.placement);
            Waiting { entry, wait, has_victims }
        });
        Ok(self.view(now).explain(subject, wait))
    }

    fn view(&self, now: Time) -> View<'_> {
        let Self { placement, quotas, line, applications, asker, .. } = self;
        View {
            now: now.max(self.effects.now()),
            placement,
            quotas,
            line,
            applications,
            asker: asker.as_deref(),
        }
    }
}
