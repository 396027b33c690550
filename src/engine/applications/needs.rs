//! What an entry needs, and why it could never have it.

use smallvec::{SmallVec, smallvec};

use super::wait::STEPPED_ASIDE;
use super::waiters::Want;
use super::{Applications, Scene, Wait};
use crate::engine::ids::{AppId, EntryId, PodId};
use crate::engine::line::{Need, Progress};
use crate::engine::placement::{Member, Request};
use crate::engine::quota::Unplaced;
use crate::model::{Role, WaitReason};

impl Applications {
    pub fn need(&self, id: EntryId, scene: Scene) -> Need {
        let waiter = &self.waiters[id];
        let (app, slot) = (&self.apps[waiter.app], waiter.slot.map(|slot| &self.slots[slot]));
        let mut request = Request {
            app: app.key.clone(),
            members: self.members(id),
            waiting_since: scene.line[id].since,
            slot: slot.and_then(|slot| slot.seat),
            coordinator: app.coordinator.and_then(|pod| self.pods[pod].seat),
            ..Request::default()
        };
        // A claim's template may have come or changed since the gang was formed.
        for member in request
            .members
            .iter_mut()
            .filter(|it| it.pod.is_none() && !it.occupant.shape.claims.is_empty())
        {
            scene.placement.complete_absent(&mut member.occupant);
        }
        self.tie(id, &mut request, scene);
        let total = request.total();
        let pod = if let Want::Pod(pod) = waiter.want { Some(pod) } else { None };
        let shown =
            request.pods().next().and_then(|it| self.pods[it].pod.status.unscheduled.as_deref());
        Need {
            demand: slot.map(|slot| total.beyond(&slot.charged)).unwrap_or(total),
            is_open: scene.quotas[waiter.app].is_open(),
            progress: pod.map_or(Progress::None, |pod| self.progress(waiter.app, pod)),
            length: self.length(waiter.app, pod, scene),
            unschedulable_since: shown
                .filter(|it| it.reason == WaitReason::Unschedulable)
                .map(|it| it.since),
            had_stepped_aside: shown.is_some_and(|it| it.message.ends_with(STEPPED_ASIDE)),
            scale_up: waiter.scale_up,
            request,
        }
    }

    /// A paused queue still lets started applications have what they need to make progress.
    pub fn pause_for(&self, id: EntryId, need: &Need, scene: Scene) -> Option<Wait> {
        let entry = &scene.line[id];
        let is_new = !entry.is_replacement && need.progress == Progress::None;
        Some(Wait::Paused {
            queue: scene.quotas.paused_by(entry.leaf.filter(|_| is_new)?)?.clone(),
        })
    }

    /// Why no amount of waiting would help under this configuration.
    pub fn objection(&self, id: EntryId, request: &Request, scene: Scene) -> Option<Wait> {
        let rejected = |cause: String| Some(Wait::Rejected { cause: cause.into() });
        let (app, want) = (self.waiters[id].app, self.waiters[id].want);
        if let Want::Pod(pod) = want
            && let Some(cause) = self.bars(app, pod, scene)
        {
            return rejected(cause);
        }
        match &scene.quotas[app].placed {
            Err(Unplaced::NamespaceUnseen) => return Some(Wait::NamespaceUnseen),
            Err(Unplaced::Rejected(cause)) => return rejected(cause.to_string()),
            Ok(_) => {}
        }
        if let Some(field) = request.members.iter().find_map(|it| it.occupant.shape.unsupported) {
            return rejected(format!(
                "Muster cannot evaluate {field}; use another scheduler for it"
            ));
        }
        if want == Want::Gang
            && let Some((pod, cause)) = self.barred_member(app, request, scene)
        {
            let name = &self.pods[pod].pod.name;
            return rejected(format!(
                "its gang would lack the pod {name}, which is rejected: {cause}"
            ));
        }
        let mut limited =
            scene.quotas.accounts_of(app).filter(|(_, it)| !it.max.is_empty()).peekable();
        limited.peek()?;
        let mut total = request.total();
        request.coordinator.iter().for_each(|seat| total += &scene.placement.nodes()[*seat].room);
        let (account, (resource, max)) =
            limited.find_map(|(_, it)| Some((it, it.max.exceeded_by(&total)?)))?;
        let need = total.get(resource);
        rejected(format!(
            "{} needs {} {resource}, which is {} more than the max of {} for {}",
            match (want, request.coordinator) {
                (Want::Gang, _) => "the gang",
                (_, Some(_)) => "with its driver, the pod",
                (_, None) => "the pod",
            },
            resource.show(need),
            resource.show(need - max),
            resource.show(max),
            account.name(),
        ))
    }

    /// For a gang, each group's `min` oldest pods, and absent members for what is missing.
    pub(super) fn members(&self, id: EntryId) -> SmallVec<[Member; 1]> {
        let app = self.waiters[id].app;
        let present = |pod: PodId| {
            let entry = &self.pods[pod];
            Member::new(entry.pod.occupant.clone(), Some(pod), entry.group)
        };
        let absent = |group: usize| {
            let occupant = self.apps.gang(app).groups[group].template.clone();
            Member::new(occupant, None, Some(group))
        };
        match self.waiters[id].want {
            Want::Pod(pod) => smallvec![present(pod)],
            Want::Slot(group) => smallvec![absent(group)],
            Want::Vacancy => {
                let gone = self.apps[app].vacancies.iter().map(|it| it.member(id).clone());
                gone.map(|occupant| Member::new(occupant, None, None)).collect()
            }
            Want::Gang => {
                let groups = self.apps.gang(app).groups.iter().enumerate();
                let members = groups.flat_map(|(index, group)| {
                    let waiting = group.waiting.iter().map(|(_, pod)| present(*pod));
                    waiting
                        .chain(std::iter::repeat_with(move || absent(index)))
                        .take(group.min as usize)
                });
                members.collect()
            }
        }
    }

    /// A pod of the gang's own user that would fill a place which is now planned as absent. That
    /// member would never come, so the gang would start in part.
    fn barred_member(&self, id: AppId, request: &Request, scene: Scene) -> Option<(PodId, String)> {
        let app = &self.apps[id];
        request.members.iter().find(|member| member.pod.is_none())?;
        app.entries.iter().find_map(|entry| match self.waiters[*entry].want {
            Want::Pod(pod) if self.pods[pod].membership().user == app.stated.user => {
                Some((pod, self.bars(id, pod, scene)?))
            }
            _ => None,
        })
    }

    fn progress(&self, app: AppId, pod: PodId) -> Progress {
        let (app, entry) = (&self.apps[app], &self.pods[pod]);
        let own = entry.membership();
        let is_worker = || {
            let running = || app.pods.iter().map(|it| &self.pods[*it]).find(|it| it.seat.is_some());
            own.role == Some(Role::Worker)
                || own.controller.is_none()
                || running().is_some_and(|it| it.membership().controller != own.controller)
        };
        if app.seated == 1 && is_worker() {
            Progress::FirstWorker
        } else if app.group(entry.group).is_some_and(|group| group.is_short()) {
            Progress::Member
        } else {
            Progress::None
        }
    }
}
