//! Who is served next: siblings by priority and then by share, a leaf's asks by their keys.

use std::cmp::{Ordering, Reverse};

use super::{Ledger, Tree};
use crate::engine::apps::Turn;
use crate::engine::ids::{AskId, QueueId};
use crate::model::Resources;

/// An ask's place within its leaf. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskKey {
    /// Zero where the queue does not sort by priority.
    pub sorted_priority: Reverse<i32>,
    /// In a fair leaf, the bits of the share that its application would have by its turn.
    pub share: u64,
    pub turn: Turn,
    /// Pods that exist go before members that are yet to come.
    pub absent: bool,
    pub arrival: u64,
    pub priority: i32,
    pub ask: AskId,
}

impl AskKey {
    /// Who came first, whatever the queue.
    pub fn age(&self) -> impl Ord + use<> {
        (self.turn, self.absent, self.arrival)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    sorted_priority: Reverse<i64>,
    share: u64,
    priority: Reverse<i64>,
    turn: Turn,
}

impl Tree {
    pub fn add_ready(&mut self, queue: QueueId, key: AskKey) {
        self.queues[queue].ready.insert(key);
        self.touch(queue);
    }

    pub fn remove_ready(&mut self, queue: QueueId, key: &AskKey) {
        self.queues[queue].ready.remove(key);
        self.touch(queue);
    }

    /// Notes that a queue's usage or its first ask has changed.
    pub fn touch(&mut self, queue: QueueId) {
        if !std::mem::replace(&mut self.queues[queue].touched, true) {
            self.touched.push(queue);
        }
    }

    pub fn next_ready(&mut self, ledger: &Ledger, capacity: &Resources) -> Option<AskId> {
        while let Some(queue) = self.touched.pop() {
            if self.queues.get(queue).is_some() {
                self.queues[queue].touched = false;
                self.refile(queue, ledger, capacity);
            }
        }
        let mut queue = &self.queues[self.root?];
        loop {
            if let Some(key) = queue.ready.first() {
                return Some(key.ask);
            }
            queue = &self.queues[queue.active.first()?.1];
        }
    }

    /// Below 1 within its guarantee. A queue with none counts as having just reached it.
    pub fn share(&self, queue: QueueId, ledger: &Ledger, capacity: &Resources) -> f64 {
        let queue = &self.queues[queue];
        let used = &ledger[queue.account].used;
        if queue.guaranteed.is_zero() {
            1.0 + used.dominant_share(capacity)
        } else {
            used.dominant_share(&queue.guaranteed)
        }
    }

    /// Compares two priorities as the nearest queue above both sees them.
    pub fn compare_priority(&self, a: (QueueId, i32), b: (QueueId, i32)) -> Ordering {
        let common = self.common_ancestor(a.0, b.0);
        if !self.queues[common].spec.sort_by_priority {
            return Ordering::Equal;
        }
        self.priority_at(common, a).cmp(&self.priority_at(common, b))
    }

    /// A priority in a leaf, after the offsets and fences below `ancestor`.
    pub fn priority_at(&self, ancestor: QueueId, (leaf, priority): (QueueId, i32)) -> i64 {
        let below = self.path(leaf).take_while(|queue| *queue != ancestor);
        below.fold(priority.into(), |priority, queue| self.seen_from_above(queue, priority))
    }

    pub fn common_ancestor(&self, a: QueueId, b: QueueId) -> QueueId {
        self.path(a).find(|above_a| self.path(b).any(|above_b| above_b == *above_a)).unwrap_or(a)
    }

    fn seen_from_above(&self, queue: QueueId, priority: i64) -> i64 {
        let spec = &self.queues[queue].spec;
        i64::from(spec.priority_offset) + if spec.priority_fence { 0 } else { priority }
    }

    fn refile(&mut self, mut id: QueueId, ledger: &Ledger, capacity: &Resources) {
        while let Some(parent) = self.queues[id].parent {
            let queue = &self.queues[id];
            let own = queue.ready.first().map(|key| (key.priority.into(), key.turn));
            let first =
                own.or_else(|| queue.active.first().map(|(key, _)| (key.priority.0, key.turn)));
            let key = first.map(|(priority, turn)| {
                let priority = self.seen_from_above(id, priority);
                let sorted = if self.queues[parent].spec.sort_by_priority { priority } else { 0 };
                let share = self.share(id, ledger, capacity).to_bits();
                QueueKey {
                    sorted_priority: Reverse(sorted),
                    share,
                    priority: Reverse(priority),
                    turn,
                }
            });
            let old = std::mem::replace(&mut self.queues[id].filed, key);
            let siblings = &mut self.queues[parent].active;
            siblings.extend(key.map(|key| (key, id)));
            if let Some(old) = old.filter(|old| Some(*old) != key) {
                siblings.remove(&(old, id));
            }
            id = parent;
        }
    }
}
