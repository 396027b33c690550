//! Started gangs that compete to grow. None could if all kept their slots, so the oldest takes
//! those of the youngest.

use std::time::Duration;

use super::Heir;
use crate::engine::Engine;
use crate::engine::ids::{AskId, SlotId};
use crate::engine::waiting::{Cause, Member, Wait, Want, candidate};

/// How long an ask waits for a slot that it has taken to go.
const MAKE_WAY_WITHIN: Duration = Duration::from_secs(10);

impl Engine {
    /// For an ask that has just failed. True if it has taken a slot, and now waits for it to go.
    pub(crate) fn take_from_younger_gang(&mut self, id: AskId, members: &[Member]) -> bool {
        let ask = &self.line.asks[id];
        if !ask.urgent || ask.want == Want::Gang {
            return false;
        }
        let has_slot = ask.credit.is_some();
        let in_the_way = self.line.is_head(id).then(|| self.youngest_in_the_way(id, &members[0]));
        if let Some((other, slot)) = in_the_way.flatten() {
            self.line.asks[other].credit = None;
            self.revoke(other);
            self.rest(id, MAKE_WAY_WITHIN, Wait::Growing);
            self.await_slot(id, slot);
            self.retire(slot, Heir::Ask(id));
            return true;
        }
        // Its own slot may be what an older one has been waiting for.
        let heads = self.line.urgent_lanes().filter_map(|mut lane| lane.next());
        let age = |ask: &AskId| self.line.asks[*ask].key.age();
        let older: Vec<_> = heads.filter(|head| has_slot && age(head) < age(&id)).collect();
        older.into_iter().for_each(|head| self.make_ready(head));
        false
    }

    fn youngest_in_the_way(&mut self, id: AskId, member: &Member) -> Option<(AskId, SlotId)> {
        let ask = &self.line.asks[id];
        let allowed =
            self.framework.allowed(&candidate(member, ask, &self.apps[ask.app], self.effects.now));
        let slot_in_the_way = |other: AskId| {
            let younger =
                Some(&self.line.asks[other]).filter(|other| other.key.age() > ask.key.age())?;
            let slot = younger.credit?;
            let is_in_the_way = match self.line.cause(id)? {
                Cause::Quota { account, .. } => self.apps[younger.app].accounts.contains(account),
                Cause::Room { .. } => allowed.contains(self.node_of_slot(slot)?),
                _ => false,
            };
            is_in_the_way.then_some((other, slot))
        };
        let last_of_each =
            self.line.urgent_lanes().filter_map(|lane| lane.rev().find_map(slot_in_the_way));
        last_of_each.max_by_key(|(other, _)| self.line.asks[*other].key.age())
    }
}
