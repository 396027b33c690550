//! Dynamic resource allocation: a pod goes where its claims can have devices.
//!
//! Devices are also counted as resources of pods and nodes, so that queues, holds and preemption
//! treat them like any other. The count only says where there may be enough; the allocator decides.

mod allocator;
mod binding;
mod inventory;
mod ledger;
mod needs;
mod selectors;
mod shortage;
mod users;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::node_affinity::keep_selected;
use crate::engine::framework::{
    Advice, Basis, Candidate, Change, Effects, Plugin, PreBind, Preferences,
};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId};
use crate::engine::protocol::Action;
use crate::model::devices::{Allocation, Claim, ClaimSpec, DeviceId, DeviceKind, DeviceObject};
use crate::model::storage::Key;
use crate::model::{Node, Occupant, Pod, Shape, Text, Time, Uid};
use allocator::{Allocator, Found};
use binding::Waits;
use inventory::Inventory;
use ledger::Ledger;
use needs::{Needs, starts_with_others};
use users::Users;

/// For each step down a list of alternatives.
const COMPROMISE_WEIGHT: i64 = -10;
/// The search for a node with every first choice stops once this many have been found.
const ENOUGH_FIRST_CHOICES: usize = 32;

#[derive(Default)]
pub struct Devices {
    inventory: Inventory,
    templates: HashMap<Key, Arc<ClaimSpec>>,
    ledger: Ledger,
    users: Users,
    /// An entry outlasts its seat, whose id is used again.
    holdings: HashMap<SeatId, Holding>,
    waits: Waits,
}

#[derive(Default)]
struct Holding {
    pod: Uid,
    claims: Vec<Key>,
    /// For the claims that are yet to be made.
    own: Vec<Allocation>,
    /// What it was given last, so that a seat that a trial lifts gets the same again.
    favourites: Vec<DeviceId>,
}

impl Devices {
    /// What `read` makes of the devices that the open claims would get on a node, if they would.
    fn allocate<T>(
        &self,
        needs: &Needs,
        node: &Node,
        favourites: &[DeviceId],
        read: fn(&Found) -> T,
    ) -> Option<T> {
        let open: Vec<_> = needs.iter().filter(|it| it.is_open()).map(|it| &*it.spec).collect();
        let allocator =
            Allocator { inventory: &self.inventory, ledger: &self.ledger, node, favourites };
        allocator.find(&open).ok()?.as_ref().map(read)
    }

    /// Joins a seat to its claims, and decides those that are open. False if they cannot be met.
    fn hold(&mut self, seat: SeatId, member: &Occupant, node: &Node) -> bool {
        let favourites = self.holdings.remove(&seat).unwrap_or_default().favourites;
        let Ok(needs) = self.needs(member, Some(node)) else { return false };
        let is_bound = self.users.get(&member.uid).is_some_and(|pod| pod.node.is_some());
        let found = match is_bound {
            true => Some(Vec::new()),
            false => self.allocate(&needs, node, &favourites, |it| it.allocations().collect()),
        };
        let claims: Vec<_> = needs
            .into_iter()
            .map(|it| (it.is_open(), it.account.map(|it| it.claim.key.clone())))
            .collect();
        let mut holding = Holding { pod: member.uid.clone(), ..Holding::default() };
        let (is_met, mut found) = (found.is_some(), found.into_iter().flatten());
        for (is_open, key) in claims {
            let allocation: Option<Allocation> = is_open.then(|| found.next()).flatten();
            holding
                .favourites
                .extend(allocation.iter().flat_map(|it| it.taken()).map(|it| it.id.clone()));
            if let Some(key) = key {
                self.ledger.edit(&key, |it| {
                    it.seated.push(member.uid.clone());
                    it.decided = it.decided.take().or(allocation.map(Arc::new));
                });
                holding.claims.push(key);
            } else if let Some(allocation) = allocation {
                self.ledger.keep(&allocation, 1);
                holding.own.push(allocation);
            }
        }
        self.holdings.insert(seat, holding);
        is_met
    }

    fn let_go(&mut self, seat: SeatId) {
        let Some(Holding { pod, claims, own, .. }) = self.holdings.get_mut(&seat) else { return };
        own.drain(..).for_each(|allocation| self.ledger.keep(&allocation, -1));
        for key in claims.drain(..) {
            self.ledger.edit(&key, |it| {
                if let Some(at) = it.seated.iter().position(|other| other == pod) {
                    it.seated.swap_remove(at);
                }
                it.left.extend((!it.left.contains(pod)).then(|| pod.clone()));
            });
        }
    }

    /// An allocated claim confines its pods.
    fn keep_reaching(
        &self,
        member: &Occupant,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        for need in &self.needs(member, None)? {
            self.check(need, member)?;
            if let Some(selector) =
                need.account.and_then(|it| it.allocation()?.node_selector.as_ref())
            {
                keep_selected(selector, nodes, allowed);
            }
        }
        Ok(())
    }

    fn claim_changed(
        &mut self,
        key: &Key,
        new: Option<&Arc<Claim>>,
        nodes: &Nodes,
        effects: &mut Effects,
    ) {
        let (now, before) = (effects.now(), self.ledger.set(key, new));
        let [was_allocated, is_allocated] =
            [before.as_ref().map(|(it, _)| it), new].map(|it| it.map(|it| it.allocation.is_some()));
        for uid in self.users.of(key) {
            self.waits.wake(uid, now);
            if was_allocated != is_allocated {
                effects.complete_pod(uid.clone());
            }
        }
        if was_allocated == Some(true) && is_allocated != Some(true) {
            self.waits.devices_freed(now);
        }
        if before.is_some_and(|(_, kept)| kept)
            && self.ledger.get(key).is_none_or(|it| it.allocation().is_none())
        {
            effects.retry_waiting();
        }
        let Some(new) = new else { return };
        if self.unbound_consumers(new).next().is_some() {
            self.waits.watch(key, now);
        }
        if is_allocated == Some(true) && was_allocated != is_allocated {
            self.report_conflict(new, effects);
        }
        if was_allocated.is_none() {
            let users: Vec<_> = self.users.of(key).cloned().collect();
            users.iter().for_each(|uid| self.join_claims(uid, nodes));
            if users.iter().filter_map(|uid| self.users.get(uid)).any(starts_with_others) {
                effects.retry_waiting();
            }
        }
    }

    /// A bound pod may be seen before its claims are.
    fn join_claims(&mut self, uid: &Uid, nodes: &Nodes) {
        let Some(id) = self.users.get(uid).and_then(|pod| nodes.named(pod.node.as_ref()?)) else {
            return;
        };
        let seat = nodes.occupants(id).find(|(_, it)| it.uid == *uid);
        if let Some(((seat, member), node)) = seat.zip(nodes.node(id)) {
            self.let_go(seat);
            self.hold(seat, member, node);
        }
    }

    /// `new` is `None` for an object that is gone.
    fn object_changed(
        &mut self,
        kind: DeviceKind,
        name: &Text,
        new: Option<&DeviceObject>,
        nodes: &Nodes,
        effects: &mut Effects,
    ) {
        let key = Key::parse(name);
        macro_rules! new {
            ($kind:ident) => {
                if let Some(DeviceObject::$kind(it)) = new { Some(it) } else { None }
            };
        }
        let mut changed = Default::default();
        match kind {
            DeviceKind::Claim => return self.claim_changed(&key, new!(Claim), nodes, effects),
            DeviceKind::Slice => changed = self.inventory.set_slice(name, new!(Slice)),
            DeviceKind::TaintRule => self.inventory.set_rule(name, new!(TaintRule)),
            DeviceKind::Class => {
                self.inventory.set_class(name, new!(Class));
                changed.insert(None);
                self.users.all().for_each(|uid| effects.complete_pod(uid.clone()));
            }
            DeviceKind::Template => {
                self.templates.remove(&key);
                self.templates.extend(new!(Template).map(|it| (key.clone(), it.spec.clone())));
                self.users.of(&key).for_each(|uid| effects.complete_pod(uid.clone()));
            }
        }
        match changed.first() {
            Some(None) => {
                nodes.all().iter().for_each(|id| effects.complete_node(nodes[id].name.clone()))
            }
            _ => changed.into_iter().flatten().for_each(|name| effects.complete_node(name)),
        }
        effects.retry_waiting();
    }
}

impl Plugin for Devices {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn departures_matter(&self, pod: &Candidate) -> bool {
        self.concerns(&pod.occupant.shape)
    }

    fn refusal(&self, pod: &Candidate, nodes: &Nodes) -> Text {
        match self.shortages(pod, nodes).first() {
            Some(line) => format!("had too few devices ({line})").into(),
            None => Text::new_static("could not reach the devices that its claims have"),
        }
    }

    fn advise(&self, pod: &Candidate, nodes: &Nodes, advice: &mut Advice) {
        if self.concerns(&pod.occupant.shape) {
            self.shortages(pod, nodes).into_iter().for_each(|line| advice.note("Devices", line));
        }
    }

    fn complete_node(&self, node: &mut Node) {
        node.devices.iter().for_each(|it| node.allocatable -= &it.counts);
        node.devices = self
            .inventory
            .has_classes()
            .then(|| self.inventory.count_at(node))
            .flatten()
            .map(Box::new);
        node.devices.iter().for_each(|it| node.allocatable += &it.counts);
    }

    fn complete_shape(&self, member: &Occupant, pod: Option<&Pod>) -> Option<Shape> {
        if pod.is_some_and(|it| it.devices.is_none()) {
            return None;
        }
        let shape = &member.shape;
        let counted =
            (self.concerns(shape) || shape.devices.is_some()).then(|| self.count(member, pod))?;
        let counted = (counted != Default::default()).then(|| Box::new(counted));
        (counted != shape.devices).then(|| shape.counting(counted))
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        match self.concerns(&pod.occupant.shape) {
            true => self.keep_reaching(pod.occupant, nodes, allowed),
            false => Ok(()),
        }
    }

    fn admits(&self, pod: &Candidate, node: NodeId, nodes: &Nodes) -> bool {
        !self.concerns(&pod.occupant.shape)
            || nodes.node(node).is_some_and(|node| {
                self.needs(pod.occupant, Some(node)).is_ok_and(|needs| {
                    needs.is_empty() || self.allocate(&needs, node, &[], |_| ()).is_some()
                })
            })
    }

    fn score(&mut self, pod: &Candidate, nodes: &Nodes, allowed: &NodeSet, into: &mut Preferences) {
        let shape = &pod.occupant.shape;
        let Some(Ok(needs)) = (!shape.claims.is_empty()).then(|| self.needs(pod.occupant, None))
        else {
            return;
        };
        let mut open = needs.iter().filter(|it| it.is_open()).flat_map(|it| &it.spec.requests);
        if open.all(|it| it.first_available.len() < 2) {
            return;
        }
        let (mut by_compromises, mut unseen) = (BTreeMap::<usize, NodeSet>::new(), allowed.clone());
        for id in nodes.with_room(&shape.requests, allowed) {
            unseen.remove(id);
            let found = nodes
                .node(id)
                .and_then(|node| self.allocate(&needs, node, &[], |it| it.compromises()));
            found.into_iter().for_each(|count| by_compromises.entry(count).or_default().insert(id));
            if found == Some(0) && by_compromises[&0].len() >= ENOUGH_FIRST_CHOICES {
                into.add(COMPROMISE_WEIGHT, unseen);
                break;
            }
        }
        by_compromises
            .into_iter()
            .for_each(|(count, it)| into.add(COMPROMISE_WEIGHT * count as i64, it));
    }

    fn reserve(&mut self, seat: SeatId, occupant: &Arc<Occupant>, node: NodeId, nodes: &Nodes) {
        if let Some(node) = self.concerns(&occupant.shape).then(|| nodes.node(node)).flatten() {
            // If its claims cannot be met here, `pre_bind` says so.
            self.hold(seat, occupant, node);
        }
    }

    fn unreserve(&mut self, seat: SeatId, _: &Arc<Occupant>, _: NodeId, _: &Nodes) {
        self.let_go(seat);
    }

    fn pre_bind(
        &mut self,
        pod: &Pod,
        seat: SeatId,
        nodes: &Nodes,
        effects: &mut Effects,
    ) -> PreBind {
        if !self.concerns(&pod.occupant.shape) {
            return PreBind::Ready;
        }
        let verdict = match self.prepare(pod, seat, nodes, effects) {
            Ok(false) => return PreBind::Waiting,
            Ok(true) => PreBind::Ready,
            Err(reason) => PreBind::Failed(reason),
        };
        self.waits.end(pod.uid());
        verdict
    }

    fn observe(&mut self, change: Change, nodes: &Nodes, effects: &mut Effects) {
        match change {
            Change::Deadline => self.pass_deadlines(effects),
            Change::Devices(object) => {
                let (kind, name) = object.identity();
                self.object_changed(kind, &name, Some(object), nodes, effects);
            }
            Change::DevicesGone(kind, name) => {
                self.object_changed(kind, name, None, nodes, effects)
            }
            Change::Pod { old, new } => {
                let Some(pod) = new.or(old).filter(|it| it.devices.is_some()) else { return };
                let live = new.filter(|it| !it.status.has_ended());
                if live.is_none() {
                    self.pod_ended(pod, effects.now());
                }
                self.users.set(pod.uid(), live, effects);
                if !new.is_some_and(Pod::awaits_node) {
                    self.waits.end(pod.uid());
                } else if old.is_some_and(|old| old.devices != pod.devices) {
                    self.waits.wake(pod.uid(), effects.now());
                    if starts_with_others(pod) {
                        effects.retry_waiting();
                    }
                }
            }
            Change::Lead => {
                let left = self
                    .ledger
                    .iter()
                    .filter(|it| self.unbound_consumers(&it.claim).next().is_some());
                let left: Vec<_> = left.map(|it| it.claim.key.clone()).collect();
                left.iter().for_each(|claim| self.waits.watch(claim, effects.now()));
            }
            Change::Refused(Action::Devices(write), refusal) => {
                self.refused(write, refusal, effects)
            }
            _ => {}
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        self.waits.next_deadline()
    }
}
