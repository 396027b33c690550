//! Parking asks, and waking only those that an event could help.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::ask::{Ask, Ready};
use crate::engine::Engine;
use crate::engine::ids::{AccountId, AskId, LaneId, QueueId, Table};
use crate::engine::queues::{AskKey, Scarce};
use crate::engine::timers::Timer;
use crate::model::{Shape, Text, Time};

/// A lane is swept at most once in a millisecond for this many asks, which bounds the CPU that a
/// deep backlog can take.
const SWEPT_PER_MILLISECOND: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// In a `strict` lane nobody passes the head, so it is never swept.
    Quota { account: AccountId, scarce: Scarce, strict: bool },
    /// A Kubernetes ResourceQuota has no room for the absent members.
    NamespaceQuota(Text),
    /// It fits once batch work ends. Asks that can use the same nodes share a pool.
    Room { pool: u64 },
    /// It needs nodes that do not exist.
    Growth { pool: u64 },
    /// There is room, but other pods, volumes or exclusions keep it out.
    Surroundings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trigger {
    Account(AccountId),
    NamespaceQuota(Text),
    Room,
    Nodes,
    Surroundings,
}

impl Cause {
    fn trigger(&self) -> Trigger {
        match self {
            Self::Quota { account, .. } => Trigger::Account(*account),
            Self::NamespaceQuota(namespace) => Trigger::NamespaceQuota(namespace.clone()),
            Self::Room { .. } => Trigger::Room,
            Self::Growth { .. } => Trigger::Nodes,
            Self::Surroundings => Trigger::Surroundings,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LaneKey {
    queue: QueueId,
    urgent: bool,
    cause: Cause,
}

#[derive(Debug)]
pub struct Lane {
    key: LaneKey,
    /// Never empty.
    pub asks: BTreeSet<AskKey>,
    /// The one shape of all that have joined. If the head of such a lane fails, so would the rest.
    uniform: Option<Arc<Shape>>,
}

#[derive(Debug, Default)]
pub struct Line {
    pub asks: Table<AskId, Ask>,
    pub lanes: Table<LaneId, Lane>,
    by_key: HashMap<LaneKey, LaneId>,
    by_trigger: HashMap<Trigger, BTreeSet<LaneId>>,
    /// The ready asks that go before any queue: urgent ones, then those that hold room.
    first: BTreeSet<(bool, AskKey)>,
    ready: usize,
    stirred: BTreeSet<Trigger>,
    stirred_for_next_pass: BTreeSet<Trigger>,
    pub arrivals: u64,
    pub nodes_added: u64,
    /// Counts the changes to what the nodes could ever take.
    pub node_changes: u64,
    /// No pass starts before this, so that fruitless ones cannot take a whole core.
    pub resume_at: Time,
}

impl Line {
    /// Notes an event that could help the lanes that wait for it.
    pub fn stir(&mut self, trigger: Trigger) {
        if self.by_trigger.contains_key(&trigger) {
            self.stirred.insert(trigger);
        }
    }

    /// For what every placement causes: waking at once would retry those lanes once a pod.
    pub fn stir_after_this_pass(&mut self, trigger: Trigger) {
        if self.by_trigger.contains_key(&trigger) {
            self.stirred_for_next_pass.insert(trigger);
        }
    }

    pub fn begin_pass(&mut self) {
        self.stirred.append(&mut self.stirred_for_next_pass);
    }

    pub fn cause(&self, ask: AskId) -> Option<&Cause> {
        self.asks[ask].lane.map(|lane| &self.lanes[lane].key.cause)
    }

    pub fn is_head(&self, id: AskId) -> bool {
        let ask = &self.asks[id];
        ask.lane.is_some_and(|lane| self.lanes[lane].asks.first() == Some(&ask.key))
    }

    /// The first of a leaf's ordinary asks that wait for this cause.
    pub fn head(&self, queue: QueueId, cause: Cause) -> Option<&AskKey> {
        let lane = self.by_key.get(&LaneKey { queue, urgent: false, cause })?;
        self.lanes[*lane].asks.first()
    }

    /// The urgent asks that are parked, lane by lane.
    pub fn urgent_lanes(&self) -> impl Iterator<Item = impl DoubleEndedIterator<Item = AskId>> {
        let lanes = self.lanes.iter().filter(|(_, lane)| lane.key.urgent);
        lanes.map(|(_, lane)| lane.asks.iter().map(|key| key.ask))
    }

    pub fn has_lanes(&self, trigger: &Trigger) -> bool {
        self.by_trigger.contains_key(trigger)
    }
}

impl Engine {
    pub(crate) fn has_decisions(&self) -> bool {
        let line = &self.line;
        line.ready > 0 || !line.stirred.is_empty() || !line.stirred_for_next_pass.is_empty()
    }

    /// Room has been freed.
    pub(crate) fn stir_room(&mut self) {
        self.line.stir(Trigger::Room);
        self.line.stir(Trigger::Surroundings);
        self.wake_holders();
    }

    /// What the nodes could ever take has changed.
    pub(crate) fn stir_nodes(&mut self) {
        self.line.node_changes += 1;
        self.line.stir(Trigger::Nodes);
        self.stir_room();
    }

    pub(crate) fn make_ready(&mut self, id: AskId) {
        let ask = &self.line.asks[id];
        if ask.ready != Ready::No || ask.resting.is_some() {
            return;
        }
        if self.now() < ask.not_before {
            return self.timers.bring_forward(Timer::Retry(id), ask.not_before);
        }
        let goes_first =
            ask.urgent || ask.had_turn || ask.reclaim.is_some() || self.holds.is_holder(id);
        let ready = match self.apps[ask.app].queue().filter(|_| !goes_first) {
            Some(queue) => {
                self.tree.add_ready(queue, ask.key);
                Ready::InLeaf
            }
            None => {
                self.line.first.insert((!ask.urgent, ask.key));
                Ready::First
            }
        };
        self.line.asks[id].ready = ready;
        self.line.ready += 1;
    }

    pub(crate) fn unready(&mut self, id: AskId) {
        let ask = &mut self.line.asks[id];
        match (std::mem::replace(&mut ask.ready, Ready::No), self.apps[ask.app].queue()) {
            (Ready::No, _) => return,
            (Ready::InLeaf, Some(queue)) => self.tree.remove_ready(queue, &ask.key),
            _ => drop(self.line.first.remove(&(!ask.urgent, ask.key))),
        }
        self.line.ready -= 1;
    }

    /// Takes the ask that is to be attempted next.
    pub(super) fn next_ask(&mut self) -> Option<AskId> {
        while let Some(trigger) = self.line.stirred.pop_first() {
            let lanes = self.line.by_trigger.get(&trigger).cloned().unwrap_or_default();
            lanes.into_iter().for_each(|lane| self.wake(lane));
        }
        let first = self.line.first.first().map(|(_, key)| key.ask);
        let in_leaf = self.tree.next_ready(&self.ledger, self.framework.nodes().capacity());
        let id = match (first, in_leaf) {
            (Some(first), Some(in_leaf)) if self.outranks(in_leaf, first) => in_leaf,
            _ => first.or(in_leaf)?,
        };
        self.line.asks[id].had_turn = false;
        self.unready(id);
        Some(id)
    }

    /// `plain` is the ask's shape if nothing else about it bears on whether it fits.
    pub(super) fn park(&mut self, id: AskId, cause: Cause, plain: Option<&Arc<Shape>>) {
        if self.line.cause(id) == Some(&cause) {
            return;
        }
        self.leave_line(id);
        let line = &mut self.line;
        let ask = &mut line.asks[id];
        let Some(queue) = self.apps[ask.app].queue() else { return };
        let key = LaneKey { queue, urgent: ask.urgent, cause };
        let lane_id = *line.by_key.entry(key).or_insert_with_key(|key| {
            let lane = Lane { key: key.clone(), asks: BTreeSet::new(), uniform: plain.cloned() };
            let id = line.lanes.insert(lane);
            line.by_trigger.entry(key.cause.trigger()).or_default().insert(id);
            id
        });
        let lane = &mut line.lanes[lane_id];
        lane.asks.insert(ask.key);
        lane.uniform.take_if(|shape| Some(&*shape) != plain);
        ask.lane = Some(lane_id);
    }

    /// Takes an ask out of its lane. If it was the head, the next one gets its attempt.
    pub(crate) fn leave_line(&mut self, id: AskId) {
        let was_head = self.line.is_head(id);
        let line = &mut self.line;
        let Some(lane_id) = line.asks[id].lane.take() else { return };
        let lane = &mut line.lanes[lane_id];
        lane.asks.remove(&line.asks[id].key);
        if let Some(next) = lane.asks.first().map(|key| key.ask) {
            if was_head {
                self.make_ready(next);
            }
            return;
        }
        let key = line.lanes.remove(lane_id).key;
        line.by_key.remove(&key);
        let trigger = key.cause.trigger();
        if line
            .by_trigger
            .get_mut(&trigger)
            .is_some_and(|lanes| lanes.remove(&lane_id) && lanes.is_empty())
        {
            line.by_trigger.remove(&trigger);
        }
        self.timers.cancel(Timer::Sweep(lane_id));
    }

    pub(super) fn change_key(&mut self, id: AskId, key: AskKey) {
        let Ask { key: old, lane, ready, .. } = self.line.asks[id];
        if old == key {
            return;
        }
        self.unready(id);
        self.line.asks[id].key = key;
        if let Some(lane) = lane {
            self.line.lanes[lane].asks.remove(&old);
            self.line.lanes[lane].asks.insert(key);
        }
        if ready != Ready::No || self.line.is_head(id) {
            self.make_ready(id);
        }
    }

    pub(crate) fn sweep(&mut self, lane: LaneId) {
        let asks: Vec<_> = self.line.lanes[lane].asks.iter().map(|key| key.ask).collect();
        asks.into_iter().for_each(|ask| self.make_ready(ask));
    }

    fn wake(&mut self, id: LaneId) {
        let lane = &self.line.lanes[id];
        let Some(head) = lane.asks.first().map(|key| key.ask) else { return };
        let head_decides =
            lane.uniform.is_some() || matches!(lane.key.cause, Cause::Quota { strict: true, .. });
        match (lane.asks.len() / SWEPT_PER_MILLISECOND) as u64 {
            _ if head_decides => {}
            0 => self.sweep(id),
            pause => self.timers.set_unless_pending(
                Timer::Sweep(id),
                self.effects.now + Duration::from_millis(pause),
            ),
        }
        self.make_ready(head);
    }
}
