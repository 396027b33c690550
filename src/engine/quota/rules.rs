//! Which queue an application goes to.

use super::Quotas;
use crate::config::{Placement, Rejection, Submission};
use crate::engine::ids::QueueId;
use crate::model::{Labels, Text, User};

/// What placement rules read.
#[derive(Clone, Copy, Debug)]
pub struct Applicant<'a> {
    pub namespace: &'a str,
    pub user: &'a User,
    /// The queue that it asks for.
    pub queue: Option<&'a str>,
    pub labels: &'a Labels,
}

/// What decides an application's queue.
#[derive(Clone, Debug)]
pub enum Choice {
    ByRules,
    /// It stays where it started, whatever the rules have become.
    Started(Text),
    Moved(Text),
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub queue: QueueId,
    /// How it got there.
    pub rule: Text,
}

#[derive(Clone, Debug)]
pub enum Unplaced {
    /// The namespace may set a quota, so nothing is placed before it has been seen.
    NamespaceUnseen,
    Rejected(Text),
}

impl From<Rejection> for Unplaced {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection.to_string().into())
    }
}

impl Quotas {
    /// Where the rules lead, without going there.
    pub fn destination(&self, applicant: &Applicant) -> Result<Placement, Unplaced> {
        let Applicant { user, queue, labels, .. } = *applicant;
        let namespace =
            self.namespaces.get(applicant.namespace).ok_or(Unplaced::NamespaceUnseen)?;
        let submission = Submission { namespace, user, queue, labels };
        Ok(self.config.queues.place(&submission, &|path| self.tree.dynamic(path))?)
    }

    /// Whether an application can be moved there: to a declared leaf, or one that it could ask for.
    pub fn takes(&self, path: &str, applicant: &Applicant) -> bool {
        let known = self.tree.find(path).map(|queue| &self.tree[queue].spec);
        known.is_some_and(|spec| spec.declared && spec.leaf)
            || (self.destination(&Applicant { queue: Some(path), ..*applicant }))
                .is_ok_and(|placement| placement.path == path)
    }

    pub(super) fn enter_queue(
        &mut self,
        applicant: &Applicant,
        choice: Choice,
    ) -> Result<Placed, Unplaced> {
        let is_path = |path: &str| path == "root" || path.starts_with("root.");
        let has_started = matches!(&choice, Choice::Started(path) if is_path(path));
        let (path, rule, draining) = match (self.destination(applicant), choice) {
            (_, Choice::Moved(path)) => (path, Text::new_static("a move"), false),
            (Ok(placement), Choice::Started(path)) if placement.path == path => {
                (path, placement.rule, false)
            }
            (_, Choice::Started(path)) if has_started => {
                (path, Text::new_static("the queue that it started in"), true)
            }
            (placement, _) => placement.map(|it| (it.path, it.rule, false))?,
        };
        let mut open = |namespace| {
            self.tree.open(&path, namespace, draining, &self.config.queues, &mut self.ledger)
        };
        let queue = match open(self.namespaces.get(applicant.namespace)) {
            // A bad annotation must not drop running pods from the books.
            Err(_) if has_started => open(None),
            opened => opened,
        };
        Ok(Placed { queue: queue?, rule })
    }
}
