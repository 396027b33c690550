//! Who asks Muster something, and what a queue's administrators have told it to do.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::wire::Metadata;
use super::{AppKey, PodRef, Text, Time, User};

/// Someone whose rights the webhook has checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asker {
    pub user: User,
    pub sight: Sight,
    /// They may edit Muster's ConfigMap.
    pub is_administrator: bool,
}

/// Where someone may list pods, and so be told names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sight {
    #[default]
    Nowhere,
    Namespace(Text),
    Everywhere,
}

impl Sight {
    pub fn covers(&self, namespace: &str) -> bool {
        match self {
            Self::Nowhere => false,
            Self::Namespace(own) => own == namespace,
            Self::Everywhere => true,
        }
    }
}

/// As it is typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum Command {
    Pause { queue: Text },
    Resume { queue: Text },
    Move { namespace: Text, name: Text, queue: Text },
    Promote { namespace: Text, name: Text },
}

/// A command that was allowed, as it is stored. Add fields, and never change one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub by: Text,
    pub at: Time,
    pub queue: Text,
    #[serde(flatten)]
    pub kind: ControlKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum ControlKind {
    Pause,
    Resume,
    Move {
        application: AppKey,
    },
    /// In line it counts as having this priority, and as submitted at this time.
    Promote {
        application: AppKey,
        priority: i32,
        submitted: Time,
    },
}

impl Control {
    pub fn application(&self) -> Option<&AppKey> {
        match &self.kind {
            ControlKind::Pause | ControlKind::Resume => None,
            ControlKind::Move { application } | ControlKind::Promote { application, .. } => {
                Some(application)
            }
        }
    }

    /// The reason of its event.
    pub fn reason(&self) -> &'static str {
        match self.kind {
            ControlKind::Pause => "QueuePaused",
            ControlKind::Resume => "QueueResumed",
            ControlKind::Move { .. } => "Moved",
            ControlKind::Promote { .. } => "Promoted",
        }
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { by, queue, .. } = self;
        match self.kind {
            ControlKind::Pause => write!(f, "queue {queue} was paused by {by}"),
            ControlKind::Resume => write!(f, "queue {queue} was resumed by {by}"),
            ControlKind::Move { .. } => write!(f, "it was moved to queue {queue} by {by}"),
            ControlKind::Promote { .. } => {
                write!(f, "it was put at the front of queue {queue} by {by}")
            }
        }
    }
}

/// The ConfigMap that holds them, each under a key of its own.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "StoredControls")]
pub struct Controls {
    pub config_map: PodRef,
    pub by_key: BTreeMap<Text, Control>,
}

impl Controls {
    pub fn name(config_map: &str) -> String {
        format!("{config_map}-controls")
    }
}

#[derive(Deserialize)]
struct StoredControls {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<Text, String>,
}

/// An entry that cannot be read, perhaps a later release's, does not undo the others.
impl From<StoredControls> for Controls {
    fn from(StoredControls { metadata, data }: StoredControls) -> Self {
        let Metadata { namespace, name, uid, .. } = metadata;
        let read = |(key, json): (Text, String)| Some((key, serde_json::from_str(&json).ok()?));
        let by_key = data.into_iter().filter_map(read).collect();
        Self { config_map: PodRef { namespace, name, uid }, by_key }
    }
}

/// The edit of that ConfigMap which carries out a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlEdit {
    pub add: Control,
    /// The keys of those that no longer have any effect.
    pub remove: Vec<Text>,
}
