//! Whether a command is allowed, and the control that it comes to.

use std::time::Duration;

use super::explain::Subject;
use super::{Target, Unknown, View};
use crate::config::full_queue_path;
use crate::engine::ids::AppId;
use crate::model::{Command, Control, ControlEdit, ControlKind, Text};

/// They share one ConfigMap.
const MOST_CONTROLS: usize = 1000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("you are not in the adminacl of queue {0}, nor may you edit Muster's ConfigMap")]
    NotAdmin(Text),
    #[error("no application of that name waits in a queue that you administer")]
    OutOfSight,
    #[error(transparent)]
    Unknown(#[from] Unknown),
    #[error("there is no queue {0}")]
    NoQueue(Text),
    #[error("there is no leaf queue {0} that could take it")]
    NoLeaf(Text),
    #[error("queue {0} is paused by muster.dev/paused in queues.yaml; remove that there")]
    PausedInFile(Text),
    #[error("the pause is that of queue {0}, above it")]
    PausedAbove(Text),
    #[error("{0} has started, and stays in its queue")]
    HasStarted(String),
    #[error("{0} is not waiting in a queue")]
    NotWaiting(String),
    #[error("{MOST_CONTROLS} controls are in force already")]
    TooMany,
}

impl View<'_> {
    pub fn plan_command(&self, command: &Command) -> Result<ControlEdit, Denial> {
        let (queue, kind) = match command {
            Command::Pause { queue } => (self.administered(queue)?, ControlKind::Pause),
            Command::Resume { queue } => (self.administered(queue)?, ControlKind::Resume),
            Command::Move { namespace, name, queue } => {
                let app = self.administered_app(namespace, name)?;
                self.plan_move(app, self.administered(queue)?)?
            }
            Command::Promote { namespace, name } => {
                self.plan_promotion(self.administered_app(namespace, name)?)?
            }
        };
        let id = self.quotas.tree().find(&queue);
        let spec = id.map(|it| &self.quotas.tree()[it].spec);
        let above = id.and_then(|it| self.quotas.paused_by(it)).filter(|it| **it != queue);
        let (kept, spent): (Vec<_>, Vec<_>) =
            self.applications.stored_controls().partition(|it| it.1);
        match kind {
            ControlKind::Pause if spec.is_none() => return Err(Denial::NoQueue(queue)),
            ControlKind::Resume
                if let Some(above) = above
                    && !self.quotas.is_paused_by_control(&queue) =>
            {
                return Err(Denial::PausedAbove(above.clone()));
            }
            ControlKind::Resume if spec.is_some_and(|it| it.paused) => {
                return Err(Denial::PausedInFile(queue));
            }
            // A dynamic queue stays paused while it does not exist.
            ControlKind::Resume if spec.is_none() && !self.quotas.is_paused_by_control(&queue) => {
                return Err(Denial::NoQueue(queue));
            }
            ControlKind::Resume => {}
            _ if kept.len() >= MOST_CONTROLS => return Err(Denial::TooMany),
            _ => {}
        }
        let by = self.asker.map(|it| it.user.name.clone()).unwrap_or_default();
        let remove = spent.into_iter().map(|(key, _)| key.clone()).collect();
        Ok(ControlEdit { add: Control { by, at: self.now, queue, kind }, remove })
    }

    fn administered(&self, queue: &str) -> Result<Text, Denial> {
        let path = full_queue_path(queue);
        if self.administers(&path) { Ok(path) } else { Err(Denial::NotAdmin(path)) }
    }

    /// Someone who cannot see the namespace learns nothing of it that is not in their own queues.
    fn administered_app(&self, namespace: &str, name: &str) -> Result<AppId, Denial> {
        let found = self.find(namespace, &name.parse::<Target>()?).map_err(Denial::from);
        let app = found.and_then(|subject| match subject {
            Subject::Application(app) => Ok(app),
            Subject::Pod(pod) => {
                self.applications[pod].app.ok_or_else(|| Denial::NotWaiting(name.into()))
            }
        });
        let checked = app.and_then(|app| match self.quotas.queue_path(app) {
            Some(queue) => self.administered(queue).map(|_| app),
            None if self.sees(namespace) => Ok(app),
            None => self.administered("root").map(|_| app),
        });
        checked.map_err(|denial| if self.sees(namespace) { denial } else { Denial::OutOfSight })
    }

    fn plan_move(&self, id: AppId, queue: Text) -> Result<(Text, ControlKind), Denial> {
        let app = &self.applications[id];
        if app.started().is_some() || !self.quotas[id].used.is_zero() {
            return Err(Denial::HasStarted(self.label(id)));
        }
        if !self.quotas.takes(&queue, &app.applicant()) {
            return Err(Denial::NoLeaf(queue));
        }
        Ok((queue, ControlKind::Move { application: app.key.clone() }))
    }

    fn plan_promotion(&self, id: AppId) -> Result<(Text, ControlKind), Denial> {
        let app = &self.applications[id];
        let leaf = self.quotas[id].queue().filter(|_| self.first_entry(app).is_some());
        let leaf = leaf.ok_or_else(|| Denial::NotWaiting(self.label(id)))?;
        let keys =
            || self.line.entries().filter(|(_, it)| it.leaf == Some(leaf)).map(|it| it.1.key);
        let kind = ControlKind::Promote {
            application: app.key.clone(),
            priority: keys().map(|key| key.priority).max().unwrap_or_default(),
            submitted: keys().map(|key| key.age.0).min().unwrap_or(self.now)
                - Duration::from_millis(1),
        };
        Ok((self.quotas.tree()[leaf].spec.path.clone(), kind))
    }
}
