//! Two pods cannot listen on the same port of a node.

use std::sync::Arc;

use super::node_counts::NodeCounts;
use crate::engine::framework::{Basis, Candidate, Plugin};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::model::{HostPort, Occupant, Text};

const EVERY_ADDRESS: Text = Text::new_static("0.0.0.0");

/// A protocol, a port and an address. With no address, it stands for a use on any.
type Socket = (Text, i32, Option<Text>);

#[derive(Default)]
pub struct HostPorts {
    taken: NodeCounts<Socket>,
}

fn socket(port: &HostPort, address: Option<Text>) -> Socket {
    let protocol = if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() };
    (protocol, port.port, address)
}

fn address(port: &HostPort) -> Text {
    if port.address.is_empty() { EVERY_ADDRESS } else { port.address.clone() }
}

fn sockets(occupant: &Occupant) -> impl Iterator<Item = Socket> {
    let ports = occupant.shape.host_ports.iter();
    ports.flat_map(|port| [socket(port, None), socket(port, Some(address(port)))])
}

impl Plugin for HostPorts {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let ports = pod.occupant.shape.host_ports.iter().map(|port| port.port.to_string());
        format!("already had one of its host ports in use ({})", super::some_of(ports)).into()
    }

    fn filter(&mut self, pod: &Candidate, _: &Nodes, allowed: &mut NodeSet) -> Result<(), Text> {
        for port in &pod.occupant.shape.host_ports {
            let only = Some(address(port)).filter(|address| *address != EVERY_ADDRESS);
            self.taken.refuse(&socket(port, only), allowed);
            self.taken.refuse(&socket(port, Some(EVERY_ADDRESS)), allowed);
        }
        Ok(())
    }

    fn reserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        sockets(occupant).for_each(|socket| self.taken.add(socket, node));
    }

    fn unreserve(&mut self, _: SeatId, occupant: &Arc<Occupant>, node: NodeId, _: &Nodes) {
        sockets(occupant).for_each(|socket| self.taken.remove(socket, node));
    }
}
