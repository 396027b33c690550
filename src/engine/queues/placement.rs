//! Which queue an application is in, and who may join it there.

use crate::config::Submission;
use crate::engine::Engine;
use crate::engine::apps::{Placed, Unplaced};
use crate::engine::ids::{AppId, PodId};
use crate::model::{GangRequest, Text, User};

impl Engine {
    /// Finds the application a queue, and enters it in the books with all that it uses.
    pub(crate) fn place(&mut self, id: AppId, stays_in: Option<Text>) {
        self.apps[id].placed = self.choose_queue(id, stays_in);
        self.open_accounts(id);
    }

    /// An application that has started stays in its queue, whatever the rules have become.
    fn choose_queue(&mut self, id: AppId, stays_in: Option<Text>) -> Result<Placed, Unplaced> {
        let app = &self.apps[id];
        let namespace = self.namespaces.get(&app.key.namespace);
        let by_rules = namespace.ok_or(Unplaced::NamespaceUnseen).and_then(|namespace| {
            let queue = app.requested_queue.as_deref();
            let submission = Submission { namespace, user: &app.user, queue, labels: &app.labels };
            let placement = self.config.queues.place(&submission, &|path| self.tree.dynamic(path));
            placement.map_err(Unplaced::from)
        });
        let stays_in = stays_in.filter(|path| path == "root" || path.starts_with("root."));
        let (path, rule, draining) = match (by_rules, stays_in) {
            (Ok(placement), None) => (placement.path, placement.rule, false),
            (Ok(placement), Some(path)) if placement.path == path => (path, placement.rule, false),
            (_, Some(path)) => (path, Text::new_static("the queue that it started in"), true),
            (Err(unplaced), None) => return Err(unplaced),
        };
        let mut open = |namespace| {
            self.tree.open(&path, namespace, draining, &self.config.queues, &mut self.ledger)
        };
        let queue = match open(namespace) {
            // A bad annotation must not drop running pods from the books.
            Err(_) if app.started.is_some() => open(None),
            opened => opened,
        };
        Ok(Placed { queue: queue.map_err(Unplaced::from)?, rule })
    }

    /// Why a pod may not run as part of this application. Anyone can state any application id, so
    /// a pod of another user or queue must get into the application's queue by its own right.
    pub(crate) fn bars(&self, id: AppId, pod: PodId) -> Option<String> {
        let (app, entry) = (&self.apps[id], &self.pods[pod]);
        let own = entry.membership();
        if let GangRequest::Malformed(error) = &own.gang {
            return Some(error.to_string());
        }
        let made_by_member = || {
            let parent = own
                .controller
                .as_ref()
                .filter(|owner| owner.kind == "Pod")
                .and_then(|owner| self.pods.find(&owner.uid));
            own.user == User::default()
                && parent.is_some_and(|parent| self.pods[parent].app == Some(id))
        };
        let same_user = own.user.name == app.user.name || made_by_member();
        let queue = own.queue.as_ref().or(app.requested_queue.as_ref());
        if same_user && queue == app.requested_queue.as_ref() {
            return None;
        }
        let path = &self.tree.queues[app.queue()?].spec.path;
        let submission = Submission {
            namespace: self.namespaces.get(&app.key.namespace)?,
            user: if same_user { &app.user } else { &own.user },
            queue: queue.map(Text::as_str),
            labels: &app.labels,
        };
        match self.config.queues.place(&submission, &|path| self.tree.dynamic(path)) {
            Ok(placement) if placement.path == *path => None,
            Ok(placement) => Some(format!(
                "its application is in queue {path}, but this pod's user and queue lead to {}; give it another application id",
                placement.path
            )),
            Err(rejection) => Some(rejection.to_string()),
        }
    }
}
