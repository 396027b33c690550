//! Unbound placeholders, which show autoscalers the members that they cannot see for themselves.

use super::formation::template_of;
use super::{Heir, Role};
use crate::engine::Engine;
use crate::engine::ids::{AskId, SlotId};
use crate::engine::timers::Timer;
use crate::engine::waiting::Member;
use crate::model::{Unscheduled, WaitReason};

impl Engine {
    /// Makes the ask's beacons stand for exactly these members.
    pub(crate) fn show_beacons(&mut self, id: AskId, members: &[Member]) {
        let ask = &self.line.asks[id];
        let app = ask.app;
        let unschedulable = ask
            .told
            .as_ref()
            .is_some_and(|told| told.condition.reason == WaitReason::Unschedulable);
        let gathering = self.apps[app].gang.as_ref().is_some_and(|gang| gang.gathering);
        let members = if unschedulable && !gathering { members } else { &[] };

        // Both are in the order of the groups, so one pass pairs them.
        let mut old = std::mem::take(&mut self.line.asks[id].beacons).into_iter().peekable();
        let mut beacons = Vec::with_capacity(members.len());
        for member in members {
            let group = member.group.unwrap_or_default();
            let mut kept = None;
            while kept.is_none()
                && let Some(beacon) = old.next_if(|beacon| self.slots[*beacon].group <= group)
            {
                let slot = &self.slots[beacon];
                if slot.group == group && slot.member.shape == member.occupant.shape {
                    kept = Some(beacon);
                } else {
                    self.retire(beacon, Heir::Nobody);
                }
            }
            beacons.push(kept.unwrap_or_else(|| {
                let beacon = self.insert_slot(
                    app,
                    group,
                    &template_of(&member.occupant),
                    None,
                    Role::Beacon,
                );
                self.sync_placeholder(beacon);
                beacon
            }));
        }
        old.for_each(|beacon| self.retire(beacon, Heir::Nobody));
        self.line.asks[id].beacons = beacons;
    }

    /// A member of this group has come, and shows itself.
    pub(super) fn drop_one_beacon(&mut self, id: AskId, group: usize) {
        let beacons = &mut self.line.asks[id].beacons;
        if let Some(at) = beacons.iter().rposition(|beacon| self.slots[*beacon].group == group) {
            let beacon = beacons.remove(at);
            self.retire(beacon, Heir::Nobody);
        }
    }

    /// Autoscalers act on the condition, which a new pod cannot be created with.
    pub(super) fn mark_beacon(&mut self, beacon: SlotId) {
        let Some(pod) = self.slots[beacon].placeholder.as_ref().and_then(|shown| shown.pod) else {
            return;
        };
        self.timers.cancel(Timer::Slot(beacon));
        let message = "it stands for a pod that has its quota and lacks a node".into();
        let since = self.pods[pod].pod.created;
        let condition = Unscheduled { reason: WaitReason::Unschedulable, message, since };
        self.send_condition(pod, &condition, false);
    }
}
