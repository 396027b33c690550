//! What a tenant is told: names from their own namespace, and only totals from any other.

use foldhash::HashSet;

use super::View;
use crate::engine::exclusion::{ExclusionView, Scope};
use crate::engine::ids::{AppId, QueueId};
use crate::engine::quota::Applicant;
use crate::engine::wording::listed;
use crate::model::{AppKey, Asker, Labels, Sight};

impl View<'_> {
    pub(super) fn sees(&self, namespace: &str) -> bool {
        self.asker.is_none_or(|asker| asker.sight.covers(namespace))
    }

    pub(super) fn sees_app(&self, app: AppId) -> bool {
        self.sees(&self.applications[app].key.namespace)
    }

    /// The asker, unless they may see everything.
    pub(super) fn tenant(&self) -> Option<&Asker> {
        self.asker.filter(|asker| asker.sight != Sight::Everywhere)
    }

    /// `namespace/name`, as people know it.
    pub(super) fn label(&self, app: AppId) -> String {
        let app = &self.applications[app];
        let name = if app.stated.name.is_empty() { &app.key.id } else { &app.stated.name };
        format!("{}/{name}", app.key.namespace)
    }

    pub(super) fn label_of(&self, key: &AppKey) -> String {
        match self.applications.find_app(key) {
            _ if !self.sees(&key.namespace) => "an application of another namespace".into(),
            Some(app) => self.label(app),
            None => key.to_string(),
        }
    }

    /// The names that may be told, of `total` applications.
    pub(super) fn named_of(&self, names: impl Iterator<Item = String>, total: usize) -> String {
        let mut names = names.peekable();
        match (names.peek(), total) {
            (None, 1) => "1 application of another namespace".into(),
            (None, _) => format!("{total} applications of other namespaces"),
            _ => listed(names, total),
        }
    }

    /// Queues are often named after namespaces. A tenant sees those that their work is in or would
    /// go to, those that they administer, and the queues above them. `None` for all.
    pub(super) fn visible_queues(&self) -> Option<HashSet<QueueId>> {
        let (Asker { user, sight, .. }, tree) = (self.tenant()?, self.quotas.tree());
        let apps = self.applications.apps().filter(|(id, _)| self.sees_app(*id));
        let mut own: HashSet<_> = apps.filter_map(|(id, _)| self.quotas[id].queue()).collect();
        own.extend(tree.find("root"));
        if let Sight::Namespace(namespace) = sight {
            let applicant = Applicant { namespace, user, queue: None, labels: &Labels::default() };
            own.extend(self.quotas.destination(&applicant).ok().and_then(|it| tree.find(&it.path)));
        }
        let administered = tree.iter().filter(|(_, it)| self.administers(&it.spec.path));
        own.extend(administered.map(|(id, _)| id));
        Some(own.into_iter().flat_map(|queue| tree.path(queue)).collect())
    }

    pub fn has_queue(&self, path: &str) -> bool {
        let queue = self.quotas.tree().find(path);
        queue.is_some_and(|queue| self.visible_queues().is_none_or(|all| all.contains(&queue)))
    }

    pub(super) fn administers(&self, queue: &str) -> bool {
        let queues = &self.quotas.config().queues;
        self.asker.is_some_and(|it| it.is_administrator || queues.is_admin(queue, &it.user))
    }

    /// Without other namespaces' exclusions, and without their pods among the evidence.
    pub(super) fn visible_exclusions(&self, mut all: Vec<ExclusionView>) -> Vec<ExclusionView> {
        all.retain_mut(|ExclusionView { exclusion, .. }| {
            exclusion.evidence.retain(|it| self.sees(it.pod.split('/').next().unwrap_or_default()));
            match &exclusion.scope {
                Scope::Everyone => true,
                Scope::Namespace { namespace } | Scope::Application { namespace, .. } => {
                    self.sees(namespace)
                }
            }
        });
        all
    }
}
