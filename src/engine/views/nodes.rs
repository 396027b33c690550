//! The nodes, and what takes room on them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Amounts;
use super::View;
use crate::engine::exclusion::{ExclusionView, Scope};
use crate::engine::ids::AppId;
use crate::engine::nodes::{NodeId, Seat, Sitter};
use crate::model::{Labels, Node, Resources, Taint, Text, Uid};

const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    Ready,
    NotReady,
    Cordoned,
    /// Marked for interruption or removal.
    Leaving,
    /// For a namespace or for everyone.
    Excluded,
    OnTrial,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    pub name: Text,
    pub state: NodeState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
    pub allocatable: Amounts,
    /// By Muster's pods and slots.
    pub used: Amounts,
    /// By other schedulers' pods.
    pub foreign: Amounts,
    /// Some of its room is kept for an application that waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclusions: Vec<ExclusionView>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeDetail {
    #[serde(flatten)]
    pub row: NodeRow,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub seats: Vec<SeatRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SeatKind {
    Pod,
    Slot,
    Held,
    Foreign,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SeatRow {
    pub kind: SeatKind,
    pub namespace: Option<Text>,
    /// The pod, or the slot's placeholder.
    pub pod: Option<Text>,
    pub uid: Option<Uid>,
    /// For room that is held, the one that it is held for.
    pub application: Option<Text>,
    pub application_name: Option<Text>,
    pub requests: Amounts,
}

impl View<'_> {
    pub fn node_rows(&self) -> Vec<NodeRow> {
        let nodes = self.placement.nodes();
        nodes.all().iter().filter_map(|id| Some(self.node_row(id, nodes.node(id)?))).collect()
    }

    pub fn node_detail(&self, id: NodeId) -> Option<NodeDetail> {
        let nodes = self.placement.nodes();
        let node = nodes.node(id)?;
        let has_held = nodes.seats_on(id).any(|seat| seat.sitter == Sitter::Tentative);
        let holders = has_held.then(|| self.line.holders()).into_iter().flatten();
        let held =
            holders.map(|(seat, app)| (&nodes[seat], Some(app))).filter(|it| it.0.node == id);
        let taken = nodes.seats_on(id).filter(|seat| seat.sitter != Sitter::Tentative);
        let seats = taken.map(|seat| (seat, None)).chain(held);
        let mut seats: Vec<_> = seats.map(|(seat, holder)| self.seat_row(seat, holder)).collect();
        seats.sort_by(|a, b| (a.kind, &a.namespace, &a.pod).cmp(&(b.kind, &b.namespace, &b.pod)));
        let row = self.node_row(id, node);
        Some(NodeDetail { row, labels: node.labels.clone(), taints: node.taints.clone(), seats })
    }

    fn node_row(&self, id: NodeId, node: &Node) -> NodeRow {
        let nodes = self.placement.nodes();
        let (mut used, mut foreign, mut held) = (Resources::default(), Resources::default(), false);
        for seat in nodes.seats_on(id) {
            match seat.sitter {
                Sitter::Pod(_) | Sitter::Slot(_) => used += &seat.room,
                Sitter::Foreign => foreign += &seat.room,
                Sitter::Tentative => held = true,
            }
        }
        let exclusions = self.visible_exclusions(self.placement.exclusions(id));
        NodeRow {
            name: node.name.clone(),
            state: state_of(node, &exclusions),
            zone: node.labels.get(ZONE).cloned(),
            allocatable: (&node.allocatable).into(),
            used: (&used).into(),
            foreign: (&foreign).into(),
            held,
            exclusions,
        }
    }

    fn seat_row(&self, seat: &Seat, holder: Option<AppId>) -> SeatRow {
        let (kind, pod, app) = match seat.sitter {
            Sitter::Pod(pod) => (SeatKind::Pod, Some(pod), self.applications[pod].app),
            Sitter::Slot(slot) => {
                let slot = &self.applications[slot];
                (SeatKind::Slot, slot.placeholder.as_ref().and_then(|it| it.pod), Some(slot.app))
            }
            Sitter::Foreign => {
                let pod = seat.occupant.as_ref().and_then(|it| self.applications.find_pod(&it.uid));
                (SeatKind::Foreign, pod, None)
            }
            Sitter::Tentative => (SeatKind::Held, None, holder),
        };
        let pod = pod.map(|pod| &self.applications[pod].pod).filter(|it| self.sees(it.namespace()));
        let app = app.filter(|app| self.sees_app(*app)).map(|app| &self.applications[app]);
        SeatRow {
            kind,
            namespace: app
                .map(|app| &app.key.namespace)
                .or(pod.map(|pod| pod.namespace()))
                .cloned(),
            pod: pod.map(|pod| pod.name.clone()),
            uid: pod.map(|pod| pod.uid().clone()),
            application: app.map(|app| app.key.id.clone()),
            application_name: app.map(|app| app.stated.name.clone()),
            requests: (&seat.room).into(),
        }
    }
}

fn state_of(node: &Node, exclusions: &[ExclusionView]) -> NodeState {
    let mut broad =
        exclusions.iter().filter(|it| !matches!(it.exclusion.scope, Scope::Application { .. }));
    if node.is_dead() {
        NodeState::NotReady
    } else if node.leaving {
        NodeState::Leaving
    } else if broad.clone().any(|it| !it.on_trial) {
        NodeState::Excluded
    } else if node.cordoned {
        NodeState::Cordoned
    } else if broad.next().is_some() {
        NodeState::OnTrial
    } else {
        NodeState::Ready
    }
}
