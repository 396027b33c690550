//! Views, in the JSON of YuniKorn's partitions, queues, applications and nodes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{CLUSTER, PARTITION};
use crate::config::{NodePolicy, Queues};
use crate::engine::views::{
    Amounts, AppDetail, AppState, NodeDetail, NodeState, Overview, PodRow, QueueRow, SeatKind,
    SeatRow,
};
use crate::model::{Amount, Ended, Outcome, Resource, Resources, Time};

pub fn nanoseconds(time: Time) -> i64 {
    time.0.saturating_mul(1_000_000)
}

pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("views are plain data")
}

/// An array. Each item is encoded as it is made: as trees, a large cluster's would take gigabytes.
pub fn encoded(items: impl Iterator<Item = Value>) -> Box<RawValue> {
    raw(&items.map(|item| raw(&item)).collect::<Vec<_>>())
}

fn name(resource: &Resource) -> &str {
    if *resource == Resource::Cpu { "vcore" } else { resource.name() }
}

/// `vcore` is in millicores, as in YuniKorn.
pub fn amounts(amounts: &Amounts) -> Value {
    let narrow = |amount: Amount| amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    amounts.iter().map(|(resource, amount)| (name(resource), narrow(amount))).collect()
}

fn percentages(used: &Amounts, whole: &Amounts) -> Value {
    let known = whole.iter().filter(|(_, all)| *all > 0);
    amounts(
        &known.map(|(resource, all)| (resource.clone(), used.of(resource) * 100 / all)).collect(),
    )
}

/// YuniKorn leaves out a field that is null or empty.
pub fn trimmed(mut object: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!({}), json!([])].contains(value);
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !is_empty(it)));
    object
}

pub fn state(state: AppState) -> &'static str {
    match state {
        AppState::Queued | AppState::Unschedulable | AppState::Starting => "Accepted",
        AppState::Rejected => "Rejected",
        AppState::Running => "Running",
        AppState::Idle | AppState::Ending => "Completing",
    }
}

pub fn partition(overview: &Overview, queues: &Queues, started: Time) -> Value {
    let used = overview.queues.first().map(|root| root.used.clone()).unwrap_or_default();
    let mut applications = BTreeMap::from([("total", overview.activity.count(|_| true))]);
    for (kind, count) in overview.activity.applications.iter().filter(|(_, count)| **count > 0) {
        *applications.entry(state(*kind)).or_default() += count;
    }
    let weights =
        queues.node_sort.weights.iter().map(|(resource, weight)| (name(resource), *weight));
    json!({
        "clusterId": CLUSTER,
        "name": PARTITION,
        "capacity": trimmed(json!({
            "capacity": amounts(&overview.capacity),
            "usedCapacity": amounts(&used),
            "utilization": percentages(&used, &overview.capacity),
        })),
        "nodeSortingPolicy": {
            "type": if queues.node_sort.policy == NodePolicy::Fair { "fair" } else { "binpacking" },
            "resourceWeights": weights.collect::<Value>(),
        },
        "preemptionEnabled": queues.preemption,
        "quotaPreemptionEnabled": queues.quota_preemption,
        "totalNodes": overview.nodes,
        "applications": applications,
        "totalContainers": overview.activity.placed_pods,
        "state": "Active",
        "lastStateTransitionTime": nanoseconds(started),
    })
}

pub fn queue(overview: &Overview, path: &str, with_children: bool) -> Option<Value> {
    let mut tree = Tree { overview, children: BTreeMap::new(), with_children };
    for queue in &overview.queues {
        tree.children.entry(queue.parent()).or_default().push(queue);
    }
    let is_above = |queue: &&QueueRow| format!("{path}.").starts_with(&format!("{}.", queue.path));
    let line: Vec<_> = overview.queues.iter().filter(is_above).collect();
    let (queue, above) = line.split_last().filter(|(queue, _)| queue.path == path)?;
    let room = above.iter().fold(Amounts::default(), |room, queue| tree.headroom(queue, &room));
    let mut top = tree.queue(queue, &room);
    top["partition"] = PARTITION.into();
    Some(top)
}

struct Tree<'a> {
    overview: &'a Overview,
    children: BTreeMap<Option<&'a str>, Vec<&'a QueueRow>>,
    with_children: bool,
}

impl<'a> Tree<'a> {
    /// The root's is the cluster.
    fn max(&self, queue: &'a QueueRow) -> &'a Amounts {
        if queue.parent().is_none() { &self.overview.capacity } else { &queue.max }
    }

    fn headroom(&self, queue: &'a QueueRow, above: &Amounts) -> Amounts {
        let own =
            self.max(queue).iter().map(|(resource, max)| (resource, max - queue.used.of(resource)));
        own.chain(above.iter()).map(|(resource, room)| (resource.clone(), room)).collect()
    }

    fn queue(&self, queue: &'a QueueRow, room_above: &Amounts) -> Value {
        let room = self.headroom(queue, room_above);
        let children = self.children.get(&Some(&queue.path)).into_iter().flatten();
        let shown = children.clone().filter(|_| self.with_children);
        trimmed(json!({
            "queuename": queue.path,
            "status": if queue.draining { "Draining" } else { "Active" },
            "partition": "",
            "pendingResource": amounts(&queue.activity.pending),
            "maxResource": amounts(self.max(queue)),
            "guaranteedResource": amounts(&queue.guaranteed),
            "allocatedResource": amounts(&queue.used),
            "preemptingResource": amounts(&queue.leaving),
            "headroom": amounts(&room),
            "isLeaf": queue.leaf,
            "isManaged": queue.declared,
            "properties": queue.properties,
            "parent": queue.parent(),
            "children": shown.map(|child| self.queue(child, &room)).collect::<Value>(),
            "childNames": children.map(|child| child.path.as_str()).collect::<Value>(),
            "absUsedCapacity": percentages(&queue.used, self.max(queue)),
            "maxRunningApps": queue.max_applications,
            "runningApps": queue.activity.count(|state| !state.is_waiting()),
            "sortingPolicy": if queue.order == "fair" { "fair" } else { "fifo" },
            "prioritySorting": queue.sort_by_priority,
            "preemptionEnabled": queue.preemption != "disabled",
            "isPreemptionFence": queue.preemption == "fence",
            "preemptionDelay": format!("{}s", queue.preemption_delay_seconds),
            "isPriorityFence": queue.priority_fence,
            "priorityOffset": queue.priority_offset,
        }))
    }
}

fn tags(namespace: &str, pod: &str) -> Value {
    json!({"kubernetes.io/meta/namespace": namespace, "kubernetes.io/meta/podName": pod})
}

pub fn application(AppDetail { row, task_groups, pods, .. }: &AppDetail) -> Value {
    let first = pods.iter().filter(|it| !it.placeholder).min_by_key(|it| it.created);
    let pod = |pod: &PodRow| {
        trimmed(json!({
            "allocationKey": pod.uid,
            "originator": first.is_some_and(|it| it.uid == pod.uid),
            "allocationTags": tags(&row.namespace, &pod.name),
            "requestTime": nanoseconds(pod.created),
            "resource": amounts(&pod.requests),
            "priority": pod.priority.to_string(),
            "nodeId": pod.node,
            "applicationId": row.id,
            "placeholder": pod.placeholder,
            "taskGroupName": pod.task_group,
            "preempted": pod.state == "Preempted",
        }))
    };
    let pods =
        |placed| pods.iter().filter(|it| it.node.is_some() == placed).map(pod).collect::<Value>();
    let groups = task_groups
        .iter()
        .filter(|group| group.min_member > 0 && !group.name.is_empty())
        .map(|group| {
            json!({
                "taskGroupName": group.name,
                "count": group.min_member,
                "minResource": amounts(&group.requests),
                "replaced": group.placed.min(group.min_member),
            })
        });
    let log = [("Accepted", Some(row.submitted)), ("Running", row.started)];
    trimmed(json!({
        "applicationID": row.id,
        "usedResource": amounts(&row.used),
        "pendingResource": amounts(&row.pending),
        "partition": PARTITION,
        "queueName": row.queue.as_deref().unwrap_or_default(),
        "submissionTime": nanoseconds(row.submitted),
        "requests": pods(false),
        "allocations": pods(true),
        "applicationState": state(row.state),
        "user": row.user,
        "groups": row.groups,
        "rejectedMessage": row.message.as_ref().filter(|_| row.state == AppState::Rejected),
        "stateLog": state_log(log),
        "placeholderData": groups.collect::<Value>(),
        "startTime": row.started.map(|Time(milliseconds)| milliseconds),
        "muster": {"namespace": row.namespace, "state": row.state, "message": row.message},
    }))
}

pub fn ended(app: &Ended) -> Value {
    let state = if matches!(app.outcome, Outcome::Failed | Outcome::TimedOut) {
        "Failed"
    } else {
        "Completed"
    };
    let log =
        [("Accepted", Some(app.submitted)), ("Running", app.started), (state, Some(app.ended))];
    trimmed(json!({
        "applicationID": app.id,
        "partition": PARTITION,
        "queueName": app.queue,
        "submissionTime": nanoseconds(app.submitted),
        "finishedTime": nanoseconds(app.ended),
        "applicationState": state,
        "user": app.user,
        "stateLog": state_log(log),
        "startTime": app.started.map(|Time(milliseconds)| milliseconds),
        "muster": {"namespace": app.namespace, "state": "Ended", "outcome": app.outcome, "message": app.cause},
    }))
}

fn state_log<const N: usize>(states: [(&str, Option<Time>); N]) -> Value {
    let entry = |(state, at): (&str, Option<Time>)| {
        Some(json!({"time": nanoseconds(at?), "applicationState": state}))
    };
    states.into_iter().filter_map(entry).collect()
}

pub fn node(NodeDetail { row, labels, seats, .. }: &NodeDetail) -> Value {
    let seat = |seat: &SeatRow| {
        trimmed(json!({
            "allocationKey": seat.uid.as_deref().unwrap_or_default(),
            "allocationTags": seat.namespace.as_ref().zip(seat.pod.as_ref()).map(|(a, b)| tags(a, b)),
            "resource": amounts(&seat.requests),
            "nodeId": row.name,
            "applicationId": seat.application,
            "placeholder": (seat.kind == SeatKind::Slot).then_some(true),
        }))
    };
    let seats = |kinds: &[SeatKind]| {
        seats.iter().filter(|it| kinds.contains(&it.kind)).map(seat).collect::<Value>()
    };
    let mut taken: Resources = row.used.resources();
    taken += &row.foreign.resources();
    let available = row.allocatable.iter().map(|(it, all)| (it.clone(), all - taken.get(it)));
    trimmed(json!({
        "nodeID": row.name,
        "hostName": row.name,
        "attributes": labels,
        "capacity": amounts(&row.allocatable),
        "allocated": amounts(&row.used),
        "occupied": amounts(&row.foreign),
        "available": amounts(&available.collect()),
        "utilized": percentages(&row.used, &row.allocatable),
        "allocations": seats(&[SeatKind::Pod, SeatKind::Slot]),
        "foreignAllocations": seats(&[SeatKind::Foreign]),
        "schedulable": matches!(row.state, NodeState::Ready | NodeState::OnTrial),
        "isReserved": row.held,
        "muster": {"state": row.state, "exclusions": row.exclusions},
    }))
}
