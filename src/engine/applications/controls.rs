//! The controls in force, and what they mean for an application.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Applications, Context, Scene};
use crate::engine::ids::AppId;
use crate::engine::line::Promotion;
use crate::engine::protocol::{Action, Notice, Subject};
use crate::model::{AppKey, Control, ControlKind, Controls, Text, Time};

#[derive(Debug, Default)]
pub struct InForce {
    stored: Controls,
    /// The latest move and the latest promotion of each application.
    moves: HashMap<AppKey, Control>,
    promotions: HashMap<AppKey, Control>,
    /// The latest pause or resumption of each queue.
    queues: HashMap<Text, Control>,
}

impl InForce {
    fn new(stored: Controls) -> Self {
        let mut all: Vec<_> = stored.by_key.values().cloned().collect();
        all.sort_by_key(|control| control.at);
        let mut in_force = Self { stored, ..Self::default() };
        for control in all {
            match control.kind.clone() {
                ControlKind::Pause | ControlKind::Resume => {
                    in_force.queues.insert(control.queue.clone(), control)
                }
                ControlKind::Move { application } => {
                    in_force.promotions.remove(&application);
                    in_force.moves.insert(application, control)
                }
                ControlKind::Promote { application, .. } => {
                    in_force.promotions.insert(application, control)
                }
            };
        }
        in_force
    }

    fn holds(&self, control: &Control) -> bool {
        Some(control)
            == match &control.kind {
                ControlKind::Pause => self.queues.get(&control.queue),
                ControlKind::Resume => None,
                ControlKind::Move { application } => self.moves.get(application),
                ControlKind::Promote { application, .. } => self.promotions.get(application),
            }
    }
}

impl Applications {
    /// True if they have changed, and the queues must then be built again.
    pub fn controls_changed(&mut self, stored: Controls, cx: &mut Context) -> bool {
        let old = std::mem::replace(&mut self.controls, InForce::new(stored)).stored.by_key;
        let Controls { config_map, by_key } = &self.controls.stored;
        let paused = self.controls.queues.values().filter(|it| it.kind == ControlKind::Pause);
        cx.quotas.set_paused(paused.map(|it| it.queue.clone()).collect::<BTreeSet<_>>());
        if !cx.effects.leading() {
            return false;
        }
        for (_, control) in by_key.iter().filter(|(key, _)| !old.contains_key(*key)) {
            let subjects = match control.application() {
                Some(key) => self.apps.find(key).map(|app| self.subjects(app)).unwrap_or_default(),
                None => vec![Subject::ConfigMap(config_map.clone())],
            };
            for subject in subjects {
                let (reason, message) = (control.reason(), control.to_string().into());
                cx.effects.act(Action::Notify(Notice { subject, warning: false, reason, message }));
            }
        }
        old != *by_key
    }

    /// The keys of the stored controls, each with whether it still has any effect.
    pub fn stored_controls(&self) -> impl Iterator<Item = (&Text, bool)> {
        self.controls.stored.by_key.iter().map(|(key, control)| {
            let is_live =
                |app| self.apps.find(app).is_some_and(|it| self.apps[it].age.0 <= control.at);
            (key, self.controls.holds(control) && control.application().is_none_or(is_live))
        })
    }

    /// Those of the application itself, and not of an earlier one with its id.
    pub fn controls_of(&self, id: AppId) -> impl Iterator<Item = &Control> {
        let app = &self.apps[id];
        let both = [&self.controls.moves, &self.controls.promotions].into_iter();
        both.filter_map(|it| it.get(&app.key)).filter(|control| app.age.0 <= control.at)
    }

    pub(super) fn moved_to(&self, id: AppId) -> Option<&Text> {
        let moved = self.controls_of(id).find(|it| matches!(it.kind, ControlKind::Move { .. }));
        moved.map(|control| &control.queue)
    }

    /// For an entry that has waited `since` then. Pods that come after a promotion wait their turn.
    pub(super) fn promotion(&self, id: AppId, since: Time, scene: Scene) -> Option<Promotion> {
        self.controls_of(id).find_map(|control| match control.kind {
            ControlKind::Promote { priority, submitted, .. }
                if since <= control.at && scene.quotas.queue_path(id) == Some(&control.queue) =>
            {
                Some(Promotion { priority, age: (submitted, 0) })
            }
            _ => None,
        })
    }

    /// Its first pod and its workload.
    fn subjects(&self, id: AppId) -> Vec<Subject> {
        let pod = self.apps[id].founder.map(|pod| Subject::Pod(self.pods[pod].pod.reference()));
        pod.into_iter().chain(self.workload_subject(id)).collect()
    }
}
