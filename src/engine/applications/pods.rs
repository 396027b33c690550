//! Every scheduler's pods, and the states that Muster's own go through.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::engine::estimates::Run;
use crate::engine::ids::{AppId, EntryId, PodId, SlotId, Table};
use crate::engine::machine::State;
use crate::engine::nodes::SeatId;
use crate::model::{AppKey, Membership, Pod, Role, Shape, Time, Uid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// Not Muster's, ended, gated, or seen by a standby.
    Outside,
    /// In its application, and between two other states.
    Joined,
    /// Waits for its gang to be admitted.
    WithGang,
    InLine(EntryId),
    /// Has its room. It waits for its gang's placeholders, for pre-bind, or for the placeholder
    /// that it comes `after` to go.
    Seated {
        after: Option<SlotId>,
    },
    Binding,
    Bound,
    /// Deleted on a dead node, so it may never go. It takes room, and is charged to nobody.
    Abandoned,
    Placeholder(SlotId),
}

impl State for PodState {
    fn leads_to(&self, next: &Self) -> bool {
        use PodState::*;
        matches!(
            (self, next),
            (Outside, Joined | Abandoned | Placeholder(_))
                | (Joined, WithGang | InLine(_) | Seated { .. } | Bound | Outside | Joined)
                | (Seated { .. }, Seated { .. } | Binding)
                | (Binding, Binding)
                | (WithGang | InLine(_) | Seated { .. } | Binding | Bound, Joined)
        )
    }
}

/// An end that the engine has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Preempted,
    /// The API server has just refused to let it be preempted.
    Spared,
    /// It should have gone long ago, so nothing waits for it any more.
    Overdue,
    /// It was failed before it had a node.
    Failed,
    /// Its application has passed its `max-runtime`.
    Expired,
}

#[derive(Debug)]
pub struct PodEntry {
    pub pod: Pod,
    state: PodState,
    pub seat: Option<SeatId>,
    /// Set while it is one of Muster's live pods.
    pub app: Option<AppId>,
    /// Its place among its gang's groups.
    pub group: Option<usize>,
    /// Set from when it first has a seat in its application.
    pub run: Option<Run>,
    /// How often it has been seated and has had to give the node up again.
    pub(super) setbacks: u8,
    /// Its gang has been short of it for the whole timeout, so no quota is kept for it any more.
    pub(super) has_lapsed: bool,
    pub ending: Option<Ending>,
    /// Its charge is counted as on its way out.
    pub is_leaving: bool,
    /// Work has been ended for it, and it has not run yet.
    pub has_preempted: bool,
    /// An autoscaler would evict it for room that Muster refuses, again and again.
    pub(super) is_pinned: bool,
}

impl PodEntry {
    pub fn state(&self) -> PodState {
        self.state
    }

    /// Returns the state that it leaves.
    #[track_caller]
    pub(super) fn go(&mut self, next: PodState) -> PodState {
        self.state.go(next)
    }

    /// For Muster's own pods only.
    pub fn membership(&self) -> &Membership {
        self.pod.membership.as_deref().expect("only Muster's pods join applications")
    }

    pub fn is_coordinator(&self) -> bool {
        self.membership().role == Some(Role::Coordinator)
    }

    pub(super) fn app_key(&self) -> AppKey {
        AppKey { namespace: self.pod.namespace().clone(), id: self.membership().app_id.clone() }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.state, PodState::WithGang | PodState::InLine(_))
    }

    pub(super) fn is_mid_swap(&self) -> bool {
        matches!(self.state, PodState::Seated { after: Some(_) })
    }

    /// Who was created first.
    pub fn age(&self) -> (Time, u64) {
        (self.pod.created, self.pod.version)
    }
}

#[derive(Debug, Default)]
pub struct Pods {
    table: Table<PodId, PodEntry>,
    by_uid: HashMap<Uid, PodId>,
    shapes: HashSet<Arc<Shape>>,
    /// The number of shapes at which the unused ones are dropped.
    purge_at: usize,
    /// The pod that was stored last.
    latest: Option<PodId>,
}

impl Index<PodId> for Pods {
    type Output = PodEntry;
    fn index(&self, pod: PodId) -> &PodEntry {
        &self.table[pod]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, pod: PodId) -> &mut PodEntry {
        &mut self.table[pod]
    }
}

impl Pods {
    pub fn find(&self, uid: &str) -> Option<PodId> {
        self.by_uid.get(uid).copied()
    }

    pub fn contains(&self, pod: PodId) -> bool {
        self.table.get(pod).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (PodId, &PodEntry)> {
        self.table.iter()
    }

    /// Stores a pod's new state and returns the old one. An unchanged occupant keeps its address.
    pub fn store(&mut self, mut pod: Pod) -> (PodId, Option<Pod>) {
        let known = self.find(pod.uid());
        // An application's pods mostly come together, and then one copy of what they say serves all.
        let latest = self.latest.replace(known.unwrap_or(self.table.next_id()));
        let [before, latest] = [known, latest].map(|id| Some(&self.table.get(id?)?.pod));
        let mut others = before.into_iter().chain(latest);
        if let Some(like) = others.find(|other| other.membership == pod.membership) {
            pod.membership.clone_from(&like.membership);
        }
        match before.map(|before| &before.occupant) {
            Some(same) if *same == pod.occupant => pod.occupant = same.clone(),
            _ => {
                let occupant = Arc::make_mut(&mut pod.occupant);
                let labels = latest.map(|latest| &latest.occupant.labels);
                if let Some(like) = labels.filter(|like| **like == occupant.labels) {
                    occupant.labels = like.clone();
                }
                self.intern(&mut occupant.shape);
            }
        }
        if let Some(id) = known {
            return (id, Some(std::mem::replace(&mut self.table[id].pod, pod)));
        }
        self.by_uid.insert(pod.uid().clone(), self.table.next_id());
        let entry = PodEntry {
            pod,
            state: PodState::Outside,
            seat: None,
            app: None,
            group: None,
            run: None,
            setbacks: 0,
            has_lapsed: false,
            ending: None,
            is_leaving: false,
            has_preempted: false,
            is_pinned: false,
        };
        (self.table.insert(entry), None)
    }

    pub fn remove(&mut self, id: PodId) -> Pod {
        let pod = self.table.remove(id).pod;
        self.by_uid.remove(pod.uid());
        pod
    }

    fn intern(&mut self, shape: &mut Arc<Shape>) {
        if let Some(known) = self.shapes.get(shape) {
            *shape = known.clone();
            return;
        }
        if self.shapes.len() >= self.purge_at {
            self.shapes.retain(|shape| Arc::strong_count(shape) > 1);
            self.purge_at = 2 * self.shapes.len() + 64;
        }
        self.shapes.insert(shape.clone());
    }
}
