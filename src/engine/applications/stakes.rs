//! Stakes: placeholders of no size, on nodes whose room an autoscaler must not count on.
//!
//! Unbound placeholders repel them. That is the one mark which both autoscalers honour, which binds
//! no other pod, and which is not copied to a node group's template.

use std::sync::Arc;
use std::time::Duration;

use super::showing::Lack;
use super::slots::{Slot, SlotState};
use super::{Applications, Context};
use crate::engine::ids::{EntryId, SlotId};
use crate::engine::nodes::{NodeId, NodeSet, Seat, Sitter};
use crate::model::{Occupant, Shape, keys};

/// How soon an entry looks again at stakes that are put off, or that have gone.
const SOON: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Muster refuses the node.
    Refused,
    /// Members of the gang are to go there, so autoscalers are asked to keep the node.
    Held,
    /// They would, but the gang has stepped aside.
    Planned,
}

#[derive(Clone, Copy, Debug)]
pub struct Stake {
    pub(super) slot: SlotId,
    node: NodeId,
    purpose: Purpose,
}

impl Applications {
    /// Stakes the misleading nodes and those of the best plan. A node that the plan has left keeps
    /// its stake, since the members that remain do not fit there either.
    pub(super) fn set_stakes(&mut self, id: EntryId, lack: Lack, cx: &mut Context) {
        let Lack { request, shortfall, misleading } = lack;
        let is_tied = self.tie_of(id, request).is_some();
        let purpose =
            if cx.line[id].has_stepped_aside() { Purpose::Planned } else { Purpose::Held };
        let planned: NodeSet = shortfall.placed.iter().map(|(_, node)| *node).collect();
        let is_outdated = |it: &Stake| {
            it.purpose != Purpose::Refused
                && (it.purpose != purpose || (is_tied && !planned.contains(it.node)))
        };
        self.pull_stakes(id, is_outdated, cx);
        // A placeholder on its way out would be bought a node once its own was staked.
        let mut slots = self.apps[self.waiters[id].app].slots.iter().map(|it| &self.slots[*it]);
        let is_leaving = |it: &Slot| it.is_leaving() && it.seat.is_none() && !self.is_stuck(it);
        if slots.any(is_leaving) {
            return self.show_afresh(id, cx.now() + SOON, cx);
        }
        let showing = self.showing_mut(id);
        showing.has_misleading_room |= !misleading.is_empty();
        // If a node brings the gang no nearer, staking it would only buy another like it.
        let is_nearer = std::mem::replace(&mut showing.staked_for, shortfall.placed.len())
            < shortfall.placed.len();
        let own: NodeSet = showing.stakes.iter().map(|it| it.node).collect();
        let planned = planned.iter().filter(|_| is_nearer).map(|node| (node, purpose));
        cx.line.lift_holds(cx.placement);
        for (node, purpose) in misleading.iter().map(|it| (*it, Purpose::Refused)).chain(planned) {
            let draws_others = is_tied && purpose != Purpose::Refused;
            let shown = self.shown.get(self.namespace_of(id));
            let is_staked = shown.is_some_and(|it| it.staked.contains_key(&node));
            if !own.contains(node) && (draws_others || !is_staked) {
                let member = &request.members[shortfall.stuck].occupant;
                self.stake(id, (node, purpose), self.stake_for(id, member, draws_others), cx);
            }
        }
    }

    pub(super) fn pull_stakes(
        &mut self,
        id: EntryId,
        goes: impl Fn(&Stake) -> bool,
        cx: &mut Context,
    ) {
        let showing = self.showing_mut(id);
        let pulled: Vec<_> = showing.stakes.extract_if(.., |it| goes(it)).collect();
        if pulled.is_empty() {
            return;
        }
        showing.staked_for = 0;
        for Stake { slot, node, .. } in pulled {
            self.change_shown(id, |shown| {
                let left = shown.staked.remove(&node).map(|count| (node, count - 1));
                shown.staked.extend(left.filter(|(_, count)| *count > 0));
            });
            self.retire(slot, None, cx);
        }
        // Others may have relied on them. What the first stakes again serves them all.
        let others = self.shown.get(self.namespace_of(id)).into_iter().flat_map(|it| &it.entries);
        if let Some(other) = others.copied().find(|other| *other != id) {
            self.showing_mut(other).staked_for = 0;
            self.show_afresh(other, cx.now() + SOON, cx);
        }
    }

    /// Its placeholder has ended or gone. The next update sets another if the node still needs one.
    pub(super) fn stake_lost(&mut self, slot: SlotId, cx: &mut Context) {
        if let Some(id) = self.entry_shown_by(slot) {
            self.pull_stakes(id, |it| it.slot == slot, cx);
            let next_update = self.showing_mut(id).next_update;
            self.show_afresh(id, next_update.max(cx.now()), cx);
        }
    }

    fn is_stuck(&self, slot: &Slot) -> bool {
        slot.placeholder_pod().is_some_and(|pod| self.pods[pod].pod.occupant.terminating)
            || slot.placeholder.as_ref().is_some_and(|it| it.refused_deletes > 0)
    }

    fn stake_for(&self, id: EntryId, member: &Occupant, draws_others: bool) -> Arc<Occupant> {
        let (requests, selector, affinity, spread) = Default::default();
        let tolerations = member.shape.node_rules.tolerations.clone();
        let shape = Shape::new(requests, selector, tolerations, affinity, spread).into();
        let tie = draws_others.then(|| self.tie_label(id));
        let labels = tie.into_iter().chain([(keys::STAKE.into(), "true".into())]).collect();
        Occupant { namespace: member.namespace.clone(), labels, shape, ..Occupant::default() }
            .into()
    }

    fn stake(
        &mut self,
        id: EntryId,
        (node, purpose): (NodeId, Purpose),
        pod: Arc<Occupant>,
        cx: &mut Context,
    ) {
        if !pod.shape.requests.fits_in(&cx.placement.nodes()[node].free) {
            return;
        }
        let seat = cx.placement.occupy(Seat::of(node, &pod, Sitter::Tentative));
        let state = SlotState::Stake { keeps_node: purpose == Purpose::Held };
        let slot = self.insert_slot((self.waiters[id].app, 0), &pod, Some(seat), state, cx);
        self.showing_mut(id).stakes.push(Stake { slot, node, purpose });
        self.change_shown(id, |shown| *shown.staked.entry(node).or_default() += 1);
        self.sync_placeholder(slot, cx);
    }
}
