//! `PodScheduled=False` conditions that are yet to be written: at most one for each waiting pod.
//!
//! Each patch names the version of the pod that was seen unbound, so it cannot land on a bound one.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde_json::json;

use super::pods::status_patch;
use crate::cluster::transport::Call;
use crate::model::{Pod, PodRef, Uid, Unscheduled};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Idle,
    Queued,
    InFlight,
    /// In flight, and not to be repeated.
    Withdrawn,
    /// The pod has changed, and the watch has yet to show how.
    Outdated,
}

struct Waiting {
    version: u64,
    stage: Stage,
    wanted: Option<Box<(PodRef, Unscheduled)>>,
}

pub(super) struct Patch {
    pub pod: PodRef,
    pub condition: Unscheduled,
    version: u64,
}

impl Patch {
    pub fn call(&self) -> Call {
        let condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": self.condition.stated_reason(),
            "message": self.condition.message,
            "lastTransitionTime": self.condition.since.to_string(),
        });
        status_patch(&self.pod, Some(self.version), json!({"conditions": [condition]}))
    }
}

#[derive(Default)]
pub(super) struct Conditions {
    waiting: HashMap<Uid, Waiting>,
    queue: VecDeque<Uid>,
}

impl Conditions {
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn observe(&mut self, pod: &Pod) {
        if pod.node.is_some() || pod.membership.is_none() {
            return self.forget(pod.uid());
        }
        let fresh = Waiting { version: 0, stage: Stage::Idle, wanted: None };
        let waiting = self.waiting.entry(pod.uid().clone()).or_insert(fresh);
        waiting.version = pod.version;
        if waiting.stage == Stage::Outdated {
            waiting.stage = Stage::Idle;
            self.enqueue(pod.uid());
        }
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.waiting.remove(uid);
        if self.queue.len() > 2 * self.waiting.len() {
            self.queue.retain(|uid| self.waiting.contains_key(uid));
        }
    }

    pub fn set(&mut self, pod: PodRef, condition: Unscheduled) {
        let uid = pod.uid.clone();
        if let Some(waiting) = self.waiting.get_mut(&uid) {
            waiting.wanted = Some(Box::new((pod, condition)));
            self.enqueue(&uid);
        }
    }

    pub fn cancel(&mut self, uid: &Uid) {
        if let Some(waiting) = self.waiting.get_mut(uid) {
            waiting.wanted = None;
            if waiting.stage == Stage::InFlight {
                waiting.stage = Stage::Withdrawn;
            }
        }
    }

    pub fn next(&mut self) -> Option<Patch> {
        while let Some(uid) = self.queue.pop_front() {
            let Some(waiting) = self.waiting.get_mut(&uid) else { continue };
            waiting.stage = Stage::Idle;
            if let Some((pod, condition)) = waiting.wanted.take().map(|wanted| *wanted) {
                waiting.stage = Stage::InFlight;
                return Some(Patch { pod, condition, version: waiting.version });
            }
        }
        None
    }

    /// After a `conflict` the patch is tried again on the pod's next version.
    pub fn finish(&mut self, patch: &Patch, conflict: bool) {
        let Some(waiting) = self.waiting.get_mut(&patch.pod.uid) else { return };
        if conflict && waiting.stage == Stage::InFlight && waiting.wanted.is_none() {
            waiting.wanted = Some(Box::new((patch.pod.clone(), patch.condition.clone())));
        }
        let outdated = conflict && waiting.version == patch.version;
        waiting.stage = if outdated { Stage::Outdated } else { Stage::Idle };
        self.enqueue(&patch.pod.uid);
    }

    fn enqueue(&mut self, uid: &Uid) {
        let is_due = |it: &&mut Waiting| it.stage == Stage::Idle && it.wanted.is_some();
        if let Some(waiting) = self.waiting.get_mut(uid).filter(is_due) {
            waiting.stage = Stage::Queued;
            self.queue.push_back(uid.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Time, WaitReason};

    fn pod(version: u64) -> Pod {
        Pod { version, membership: Some(Default::default()), ..Pod::default() }
    }

    fn set(conditions: &mut Conditions, message: &str) {
        let condition = Unscheduled {
            reason: WaitReason::Queued,
            message: message.into(),
            since: Time(0),
            is_hidden: false,
        };
        conditions.set(pod(0).reference(), condition);
    }

    fn with_one_in_flight() -> (Conditions, Patch) {
        let mut conditions = Conditions::default();
        conditions.observe(&pod(1));
        set(&mut conditions, "replaced");
        set(&mut conditions, "first");
        let patch = conditions.next().unwrap();
        assert_eq!((patch.condition.message.as_str(), patch.version), ("first", 1));
        (conditions, patch)
    }

    #[test]
    fn a_pod_has_one_patch_in_flight_and_the_latest_follows() {
        let (mut conditions, first) = with_one_in_flight();
        set(&mut conditions, "second");
        assert!(conditions.next().is_none());
        conditions.observe(&pod(2));
        conditions.finish(&first, true);
        let second = conditions.next().unwrap();
        assert_eq!((second.condition.message.as_str(), second.version), ("second", 2));
    }

    #[test]
    fn after_a_conflict_the_next_version_decides() {
        for node in [None, Some("node".into())] {
            let (mut conditions, first) = with_one_in_flight();
            conditions.finish(&first, true);
            assert!(conditions.next().is_none());
            conditions.observe(&Pod { node: node.clone(), ..pod(2) });
            assert_eq!(conditions.next().map(|patch| patch.version), node.is_none().then_some(2));
        }
    }

    #[test]
    fn a_bind_cancels_even_the_repeat_of_a_patch_in_flight() {
        let (mut conditions, first) = with_one_in_flight();
        conditions.cancel(&first.pod.uid);
        conditions.observe(&pod(2));
        conditions.finish(&first, true);
        assert!(conditions.next().is_none());
    }

    #[test]
    fn pods_that_are_gone_leave_nothing_behind() {
        let mut conditions = Conditions::default();
        conditions.observe(&pod(1));
        set(&mut conditions, "never sent");
        conditions.forget(pod(1).uid());
        assert_eq!((conditions.queued(), conditions.waiting.len()), (0, 0));
    }
}
