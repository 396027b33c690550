//! Nodes and requests for the tests of this layer and those above it.

use std::sync::Arc;

use super::{Member, Placement, Request};
use crate::engine::estimates::{Length, Run};
use crate::engine::framework::Effects;
use crate::engine::nodes::{NodeId, SeatId, Sitter};
use crate::engine::plugins::built_in;
use crate::model::{AppKey, Node, Occupant, Resource, Resources, Shape, Time};

pub fn cpus(count: i128) -> Resources {
    [(Resource::Cpu, count * 1000)].into_iter().collect()
}

/// A node for each number of CPUs.
pub fn with_nodes(sizes: &[i128]) -> Placement {
    let mut placement = Placement::new(built_in());
    for (index, size) in sizes.iter().enumerate() {
        let allocatable = cpus(*size).iter().chain([(Resource::Pods, 110)]).collect();
        let node = Node { name: format!("n{index}").into(), allocatable, ..Node::default() };
        let id = placement.node_id(&node.name);
        placement.replace_node(id, Some(node), &mut Effects::default());
    }
    placement
}

pub fn occupant(size: i128) -> Occupant {
    Occupant {
        shape: Shape { requests: cpus(size), ..Shape::default() }.into(),
        ..Occupant::default()
    }
}

/// A member for each number of CPUs.
pub fn request(sizes: &[i128]) -> Request {
    let member = |size: &i128| Member::new(Arc::new(occupant(*size)), None, None);
    let (members, app) = (sizes.iter().map(member).collect(), AppKey::default());
    Request { app, members, ..Request::default() }
}

/// Starts work of this many CPUs, wherever it fits.
pub fn start(placement: &mut Placement, size: i128, length: Length) -> (SeatId, NodeId) {
    let seat = placement.take_room(&request(&[size])).expect("it fits")[0];
    placement.confirm(seat, Sitter::Tentative, Run { since: Time(0), length });
    (seat, placement.node_of(seat))
}
