//! Absent members are planned as admission will make them, which a dry run shows.

use std::sync::Arc;
use std::time::Duration;

use super::gang::Preview;
use super::{Applications, Context};
use crate::engine::ids::{AppId, PodId};
use crate::engine::protocol::{Action, Placeholder};
use crate::model::{Occupant, Shape};

const ASK_AGAIN_AFTER: Duration = Duration::from_mins(1);

impl Applications {
    /// The gang keeps its place and may be admitted meanwhile, but makes and binds no pod.
    pub(super) fn preview_absent_members(
        &mut self,
        app: AppId,
        (founder, own): (PodId, usize),
        cx: &mut Context,
    ) {
        for index in (0..self.apps.gang(app).groups.len()).filter(|index| *index != own) {
            if self.ask_for_preview((app, index), Some(founder), cx) {
                self.apps.gang_mut(app).groups[index].preview = Preview::Awaited;
            }
        }
    }

    /// For a gang that lacks nodes. What made a dry run fail, such as a full ResourceQuota, may be over.
    pub(super) fn preview_again(&mut self, app: AppId, cx: &mut Context) {
        for index in 0..self.apps[app].gang.as_ref().map_or(0, |gang| gang.groups.len()) {
            let preview = &mut self.apps.gang_mut(app).groups[index].preview;
            if matches!(*preview, Preview::Failed { at } if cx.now().since(at) >= ASK_AGAIN_AFTER) {
                *preview = Preview::Failed { at: cx.now() };
                self.ask_for_preview((app, index), self.apps[app].founder, cx);
            }
        }
    }

    /// `admitted` is `None` if the dry run failed. The estimate then stands.
    pub fn previewed(
        &mut self,
        asked: &Placeholder,
        admitted: Option<Arc<Shape>>,
        cx: &mut Context,
    ) {
        let Some(app) = self.apps.find(&asked.app) else { return };
        let groups = self.apps[app].gang.iter_mut().flat_map(|gang| &mut gang.groups);
        let mut groups = groups.enumerate().filter(|(_, it)| it.preview != Preview::Settled);
        let Some((index, group)) = groups.find(|(_, it)| it.name == asked.task_group) else {
            return;
        };
        group.preview =
            if admitted.is_some() { Preview::Settled } else { Preview::Failed { at: cx.now() } };
        let is_estimate = !group.is_corrected && group.template.shape == asked.member.shape;
        // The pod that was tried has none of these.
        let Shape { topology, claims, devices, .. } = Shape::clone(&asked.member.shape);
        let admitted =
            admitted.map(|it| Arc::new(Shape { topology, claims, devices, ..Shape::clone(&it) }));
        let changed = admitted.filter(|shape| is_estimate && *shape != group.template.shape);
        let has_changed = changed.is_some();
        if let Some(shape) = changed {
            group.template = Occupant { shape, ..Occupant::clone(&group.template) }.into();
            self.correct_slots(app, index, cx);
        }
        match self.apps[app].gang_entry() {
            Some(entry) if has_changed => self.members_changed(entry, cx),
            Some(entry) => self.show_afresh(entry, cx.now(), cx),
            None => {}
        }
        self.apps[app].slots.clone().into_iter().for_each(|slot| self.sync_placeholder(slot, cx));
        self.open_if_reserved(app, cx);
    }

    fn ask_for_preview(
        &self,
        (app, index): (AppId, usize),
        owner: Option<PodId>,
        cx: &mut Context,
    ) -> bool {
        let group =
            Some(&self.apps.gang(app).groups[index]).filter(|it| it.min > 0 && !it.is_corrected);
        let asked = group
            .zip(owner)
            .map(|(it, owner)| self.placeholder_for((app, Some(index)), &it.template, owner, cx));
        asked.map(|it| cx.effects.act(Action::Preview(it.into()))).is_some()
    }
}
