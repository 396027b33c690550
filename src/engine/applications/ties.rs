//! Which members of an application must stay close together, and where it has settled.

use super::waiters::Want;
use super::{Applications, Scene};
use crate::engine::ids::EntryId;
use crate::engine::placement::Request;
use crate::model::{Domain, Occupant, Text};

impl Applications {
    /// A coordinator's topology holds for its whole application. Any other pod's holds for those
    /// that state one too.
    pub(super) fn tie(&self, id: EntryId, request: &mut Request, scene: Scene) {
        let (waiter, nodes) = (&self.waiters[id], scene.placement.nodes());
        let app = &self.apps[waiter.app];
        let of_coordinator = app.coordinator.map(|it| &self.pods[it].pod.occupant.shape.topology);
        let for_all = of_coordinator.filter(|it| it.is_stated());
        let is_tied = |member: &Occupant| for_all.is_some() || member.shape.topology.is_stated();
        let own = request.members.iter().map(|it| &it.occupant.shape.topology);
        let (mut within, mut prefer_within) = (None, None);
        for stated in for_all.into_iter().chain(own) {
            within = within.or(stated.within.clone());
            prefer_within = prefer_within.or(stated.prefer_within.clone());
        }
        if within.is_none() && prefer_within.is_none() {
            return;
        }
        request.members.iter_mut().for_each(|it| it.is_tied = is_tied(&it.occupant));

        let domain = |key: Text| {
            let pods = app.pods.iter().take(if app.seated > 0 { usize::MAX } else { 0 });
            let slots = app.slots.iter().map(|it| &self.slots[*it]);
            let slots = slots.filter(|it| waiter.want != Want::Gang && !it.charged.is_zero());
            let seats =
                pods.filter_map(|it| self.pods[*it].seat).chain(slots.filter_map(|it| it.seat));
            let settled = seats.map(|seat| &nodes[seat]).find_map(|seat| {
                seat.occupant.as_ref().filter(|it| is_tied(it) && !it.terminating)?;
                nodes.node(seat.node)?.labels.get(&key).cloned()
            });
            Domain { key, values: settled.into_iter().collect() }
        };
        request.prefer_within = prefer_within.filter(|it| Some(it) != within.as_ref()).map(domain);
        request.within.extend(within.map(domain));
    }
}
