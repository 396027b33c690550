//! Which queue an application is in, who may join it there, and its share of a fair leaf.

use std::sync::Arc;
use std::time::Duration;

use super::waiters::Want;
use super::{Applications, Context, Scene, Timer};
use crate::config::{Config, Order};
use crate::engine::ids::{AppId, PodId};
use crate::engine::quota::{Applicant, Choice, Unplaced};
use crate::model::{GangRequest, Text, User};

/// An application's entries are filed again at most once in a millisecond for this many.
const REFILED_PER_MILLISECOND: usize = 100;

impl Applications {
    /// Builds the queues afresh. An application that has started stays in its queue.
    pub fn rebuild_queues(&mut self, config: Arc<Config>, cx: &mut Context) {
        cx.line.leave_queues(cx.quotas, cx.placement);
        let mut apps = self.apps.ids();
        apps.sort_by_key(|app| self.apps[*app].age);
        let stays_in = |app: AppId| {
            let stays = self.apps[app].started().is_some() || !cx.quotas[app].used.is_zero();
            cx.quotas.queue_path(app).filter(|_| stays).cloned()
        };
        let apps: Vec<_> = apps.into_iter().map(|app| (app, stays_in(app))).collect();
        cx.quotas.reset(config);
        for (app, stays_in) in apps {
            self.place(app, stays_in, cx);
        }
        cx.quotas.watch_maxima();
        cx.line.return_to_queues();
    }

    /// Kinds are not ordered against each other, so a namespace's pods may have come first.
    pub fn namespace_seen(&mut self, name: &str, cx: &mut Context) {
        let unplaced = self.apps.unplaced.iter().copied();
        for app in unplaced.filter(|app| self.apps[*app].key.namespace == name).collect::<Vec<_>>()
        {
            self.place(app, None, cx);
            self.warn_if_queue_not_given(app, cx);
            self.apps[app].entries.iter().for_each(|entry| cx.line.make_due(*entry));
        }
    }

    /// Why a pod may not run as part of this application. Anyone can state any application id, so
    /// a pod of another user or queue must get into the application's queue by its own right.
    pub fn bars(&self, id: AppId, pod: PodId, scene: Scene) -> Option<String> {
        let (app, own) = (&self.apps[id], self.pods[pod].membership());
        if let GangRequest::Malformed(error) = &own.gang {
            return Some(error.to_string());
        }
        let is_made_by_member = || {
            let maker = own.controller.as_ref().filter(|owner| owner.kind == "Pod");
            let maker = maker.and_then(|owner| self.pods.find(&owner.uid));
            own.user == User::default() && maker.is_some_and(|it| self.pods[it].app == Some(id))
        };
        let first = app.applicant();
        let is_same_user = own.user.name == first.user.name || is_made_by_member();
        let queue = own.queue.as_deref().or(first.queue);
        if is_same_user && queue == first.queue {
            return None;
        }
        let path = scene.quotas.queue_path(id)?;
        let user = if is_same_user { first.user } else { &own.user };
        match scene.quotas.destination(&Applicant { user, queue, ..first }) {
            Ok(placement) if placement.path != *path => Some(format!(
                "its application is in queue {path}, but this pod's user and queue lead to {}; give it another application id",
                placement.path
            )),
            Ok(_) | Err(Unplaced::NamespaceUnseen) => None,
            Err(Unplaced::Rejected(cause)) => Some(cause.into()),
        }
    }

    /// The queue that an application asked for, if the placement rules gave it another.
    pub fn queue_not_given(&self, id: AppId, scene: Scene) -> Option<String> {
        let (asked, given) = (self.apps[id].stated.queue.as_ref()?, scene.quotas.queue_path(id)?);
        // A rule may put a parent before the name.
        let parents =
            given.len().checked_sub(asked.len()).and_then(|at| given.split_at_checked(at));
        let is_given = parents.is_some_and(|(parents, name)| {
            name.eq_ignore_ascii_case(asked) && (parents.is_empty() || parents.ends_with('.'))
        });
        (!is_given && self.moved_to(id).is_none()).then(|| {
            format!(
                "it asked for queue {asked:?}, but the placement rules and ACLs put it in {given}"
            )
        })
    }

    pub(super) fn warn_if_queue_not_given(&self, id: AppId, cx: &mut Context) {
        let message = self.queue_not_given(id, cx.scene());
        if let Some(message) = message.filter(|_| self.apps[id].started().is_none()) {
            self.notify_app(id, "QueueNotGiven", message, cx);
        }
    }

    /// Files every entry again whose place depends on past use.
    pub fn refile_all(&mut self, cx: &mut Context) {
        for app in self.apps.ids() {
            if self.is_in_fair_leaf(app, cx.scene()) {
                self.refile(app, cx);
            }
        }
    }

    /// Finds the application a queue, and enters it in the books with all that it uses.
    pub(super) fn place(&mut self, id: AppId, stays_in: Option<Text>, cx: &mut Context) {
        let app = &self.apps[id];
        let moved_to = self.moved_to(id).filter(|path| cx.quotas.takes(path, &app.applicant()));
        let choice = match (stays_in, moved_to) {
            (Some(path), moved_to) if moved_to != Some(&path) => Choice::Started(path),
            (_, Some(path)) => Choice::Moved(path.clone()),
            (_, None) => Choice::ByRules,
        };
        cx.quotas.open(id, &app.applicant(), choice, app.stated.is_service);
        let is_idle = app.is_between_pods() && app.slots.is_empty();
        cx.quotas.set_started(id, app.started().is_some() && !is_idle);
        let pods = app.pods.iter().filter_map(|pod| self.charge_of(*pod, cx.placement));
        for charge in pods.chain(app.slots.iter().map(|slot| self.slots[*slot].charge())) {
            cx.quotas.recharge(id, None, Some(charge));
        }
        match cx.quotas[id].placed {
            Err(Unplaced::NamespaceUnseen) => self.apps.unplaced.insert(id),
            _ => self.apps.unplaced.remove(&id),
        };
        self.refile(id, cx);
    }

    /// Files an application's entries again, after its share or its queue has changed.
    pub(super) fn refile(&mut self, app: AppId, cx: &mut Context) {
        let mut entries: Vec<_> = self.apps[app].entries.iter().copied().collect();
        entries.sort_by_key(|entry| cx.line[*entry].key.arrival);
        for (earlier, entry) in entries.into_iter().enumerate() {
            let share = self.share(app, self.waiters[entry].want, earlier, cx.scene());
            let promotion = self.promotion(app, cx.line[entry].since, cx.scene());
            cx.line.refile(entry, share, promotion, cx.quotas);
        }
    }

    /// The application uses less than it did.
    pub(super) fn refile_later(&mut self, app: AppId, cx: &Context) {
        if self.is_in_fair_leaf(app, cx.scene()) {
            let pause = self.apps[app].entries.len() / REFILED_PER_MILLISECOND;
            let due = cx.now() + Duration::from_millis(pause as u64);
            self.timers.set_unless_pending(Timer::Refile(app), due);
        }
    }

    /// In a fair leaf, an entry ranks by the share that its application has once the `earlier`
    /// entries are served. So serving one leaves the keys of the others right.
    pub(super) fn share(&self, app: AppId, want: Want, earlier: usize, scene: Scene) -> f64 {
        let books = &scene.quotas[app];
        if books.queue().is_none_or(|leaf| scene.quotas.tree()[leaf].spec.order != Order::Fair) {
            return 0.0;
        }
        let mut used = books.used.clone();
        if let Want::Pod(pod) = want {
            used += &self.pods[pod].pod.occupant.shape.requests.times(earlier);
        }
        let capacity = scene.placement.nodes().capacity();
        used.dominant_share(capacity) + scene.quotas.past_share_of_user(app, capacity)
    }

    /// With entries to file.
    fn is_in_fair_leaf(&self, app: AppId, scene: Scene) -> bool {
        let leaf = scene.quotas[app].queue().filter(|_| !self.apps[app].entries.is_empty());
        leaf.is_some_and(|leaf| scene.quotas.tree()[leaf].spec.order == Order::Fair)
    }
}
