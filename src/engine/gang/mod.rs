//! Gangs: admitted whole, with a slot for each member that is yet to come.

mod admission;
mod beacons;
mod fence;
mod formation;
mod growth;
mod namespace_quota;
mod placeholders;
mod slots;
mod swap;
mod timeouts;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use fence::Fences;
pub use slots::{Heir, Role, Slots};
pub use timeouts::GangTimer;

use super::Engine;
use super::ids::{AppId, AskId, PodId, SlotId};
use crate::model::{Labels, Occupant, Text, Time, TimeoutPolicy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Its size is being read from Spark's settings or from its owner.
    Inferring,
    Waiting(AskId),
    /// Admitted. No member is bound until every slot has its member or its placeholder.
    Reserving,
    Running,
}

#[derive(Debug)]
pub struct Gang {
    pub phase: Phase,
    /// A pod that names no group of the gang gets one with a `min` of 0.
    pub groups: Vec<Group>,
    pub policy: TimeoutPolicy,
    pub priority: i32,
    /// A controller is creating its members, so placeholders are put off for a moment.
    pub gathering: bool,
    /// Its slots have no placeholders, because the namespace would not take them.
    pub bare: bool,
    /// The slots that keep it in `Reserving`.
    pub unshown: BTreeSet<SlotId>,
    pub lacks_nodes_since: Option<Time>,
}

#[derive(Debug)]
pub struct Group {
    pub name: Text,
    pub min: u32,
    /// What an absent member is taken to be.
    pub template: Arc<Occupant>,
    /// The template is from a real member, and no longer an estimate.
    pub corrected: bool,
    pub annotations: Labels,
    /// Its pods that wait for the gang, oldest first.
    pub waiting: BTreeSet<(Time, PodId)>,
    pub seated: u32,
    pub unused: BTreeSet<SlotId>,
    /// The asks for slots that are lost, or of the wrong size.
    pub wanted: BTreeSet<AskId>,
    /// Members whose slots a restart has lost. They go first when they come.
    pub owed: u32,
}

impl Engine {
    pub(super) fn gang(&self, app: AppId) -> &Gang {
        self.apps[app].gang.as_deref().expect("the application has a gang")
    }

    pub(super) fn gang_mut(&mut self, app: AppId) -> &mut Gang {
        self.apps[app].gang.as_deref_mut().expect("the application has a gang")
    }
}
