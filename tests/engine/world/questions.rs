//! Questions about pods. A prefix picks the pods whose names start with it, placeholders aside.

use muster::model::{Phase, Text, WaitReason};

use super::{Stored, World};

impl World {
    pub fn pod(&self, name: &str) -> &Stored {
        &self.pods[&self.uid(name)]
    }

    pub fn named(&self, prefix: &str) -> impl Iterator<Item = &Stored> {
        self.pods.values().filter(move |stored| {
            stored.pod.name.starts_with(prefix) && !stored.pod.is_placeholder()
        })
    }

    pub fn node_of(&self, name: &str) -> Option<&str> {
        self.pod(name).pod.node.as_deref()
    }

    /// How many have a node and have not ended.
    pub fn running(&self, prefix: &str) -> usize {
        self.named(prefix).filter(|stored| stored.takes_room()).count()
    }

    pub fn in_phase(&self, prefix: &str, phase: Phase) -> usize {
        self.named(prefix).filter(|stored| stored.pod.status.phase == phase).count()
    }

    /// How many have this `PodScheduled=False` reason.
    pub fn waiting(&self, prefix: &str, reason: WaitReason) -> usize {
        let conditions =
            self.named(prefix).filter_map(|stored| stored.pod.status.unscheduled.as_ref());
        conditions.filter(|condition| condition.reason == reason).count()
    }

    /// The message of a pod that must be waiting for this reason.
    #[track_caller]
    pub fn waits(&self, name: &str, reason: WaitReason) -> &str {
        let pod = &self.pod(name).pod;
        let condition =
            pod.status.unscheduled.as_ref().filter(|condition| condition.reason == reason);
        &condition
            .unwrap_or_else(|| panic!("{name} is on {:?} with {:?}", pod.node, pod.status))
            .message
    }

    /// The placeholders that have a node.
    pub fn placeholders(&self) -> Vec<&Stored> {
        self.pods
            .values()
            .filter(|stored| stored.pod.is_placeholder() && stored.pod.node.is_some())
            .filter(|stored| !stored.pod.is_stake())
            .collect()
    }

    /// The nodes that have a stake, in order.
    pub fn staked(&self) -> Vec<&str> {
        let stakes = self.pods.values().filter(|stored| stored.pod.is_stake());
        let mut nodes: Vec<_> = stakes.filter_map(|stored| stored.pod.node.as_deref()).collect();
        nodes.sort_unstable();
        nodes
    }

    /// How many pods and placeholders an autoscaler would count.
    pub fn shown(&self) -> usize {
        let conditions = self.pods.values().filter_map(|it| it.pod.status.unscheduled.as_ref());
        conditions.filter(|it| it.stated_reason() == "Unschedulable").count()
    }

    /// The placeholders that have none, and are there for autoscalers.
    pub fn beacons(&self) -> Vec<&Stored> {
        self.pods
            .values()
            .filter(|stored| stored.pod.is_placeholder() && stored.pod.node.is_none())
            .collect()
    }

    /// The messages of the events with this reason.
    pub fn events(&self, reason: &str) -> Vec<&Text> {
        self.notices
            .iter()
            .filter(|notice| notice.reason == reason)
            .map(|notice| &notice.message)
            .collect()
    }

    /// On failure, says what each waiting pod was told.
    #[track_caller]
    pub fn assert_running(&self, prefix: &str, count: usize) {
        let told = |stored: &Stored| {
            Some(format!(
                "{}: {}",
                stored.pod.name,
                stored.pod.status.unscheduled.as_ref()?.message
            ))
        };
        let waiting: Vec<_> = self.named("").filter_map(told).collect();
        assert_eq!(self.running(prefix), count, "pods of {prefix} that run, with {waiting:#?}");
    }

    /// Every pod has ended, no placeholder or swap taint is left, and the engine holds nothing.
    #[track_caller]
    pub fn assert_at_rest(&self) {
        let live = self.pods.values().filter(|stored| !stored.pod.status.has_ended());
        let live: Vec<_> = live
            .map(|stored| (&stored.pod.name, &stored.pod.node, &stored.pod.status.unscheduled))
            .collect();
        assert!(live.is_empty(), "pods are left: {live:?}");
        assert!(self.nodes.values().all(|node| !node.has_swap_taint), "a swap taint is left");
        self.engine.audit().unwrap();
        assert!(self.engine.is_at_rest(), "the engine still holds something");
    }
}
