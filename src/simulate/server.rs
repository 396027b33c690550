//! A model API server: it stores pods and nodes, and carries out the engine's actions on them.
//!
//! Every change is kept as the event that a watch would bring. When the engine hears of it, and
//! what kubelets and controllers do about it, is up to the caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use smol_str::format_smolstr;

use crate::engine::{Action, Event, Kind, NodePatch, Object, Placeholder, Refusal};
use crate::model::{
    Labels, Membership, Node, Occupant, Phase, Pod, PodRef, Shape, Text, Time, Uid, keys,
};

/// A pod, with whatever the caller keeps beside it.
pub trait StoredPod: From<Pod> {
    fn pod(&self) -> &Pod;
    fn pod_mut(&mut self) -> &mut Pod;
    fn has_finalizer(&self) -> bool {
        false
    }
}

impl StoredPod for Pod {
    fn pod(&self) -> &Pod {
        self
    }
    fn pod_mut(&mut self) -> &mut Pod {
        self
    }
}

/// What came of an action, for those who play the kubelets and controllers.
pub enum Outcome<P> {
    Bound(Uid),
    PlaceholderCreated {
        uid: Uid,
        owner: Uid,
    },
    PlaceholderDeleted(Uid, Deletion<P>),
    Preempted {
        pod: PodRef,
        message: Text,
        deletion: Deletion<P>,
    },
    Failed {
        pod: Uid,
        message: Text,
    },
    /// It was carried out, was refused or came too late, and nobody else has a part in it.
    Settled,
    /// It concerns neither a stored pod nor a node.
    Unhandled(Action),
}

/// How far a pod's deletion got.
pub enum Deletion<P> {
    NotFound,
    /// It is terminating, until its kubelet calls [`ApiServer::remove`].
    Stopping,
    /// It is terminating, until it is removed again without its finalizer.
    Finalizing,
    Gone(P),
}

/// Read `pods` and `nodes` freely. A change that bypasses the methods makes no event.
pub struct ApiServer<P = Pod> {
    pub pods: BTreeMap<Uid, P>,
    pub nodes: BTreeMap<Text, Node>,
    /// By namespace and name, since a placeholder's creation may be repeated.
    placeholders: HashSet<(Text, Text)>,
    events: Vec<Event>,
    /// The last resource version or uid that was given out.
    serial: u64,
}

impl<P> Default for ApiServer<P> {
    fn default() -> Self {
        let (pods, nodes, placeholders, events, serial) = Default::default();
        Self { pods, nodes, placeholders, events, serial }
    }
}

impl<P: StoredPod> ApiServer<P> {
    /// The changes and refusals since the last call, in order.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn new_uid(&mut self) -> Uid {
        self.serial += 1;
        format_smolstr!("{:08}", self.serial)
    }

    /// Stores an object as it is. Of kinds that no action changes, there is only the event.
    pub fn load(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => return self.store(pod.into()),
            Object::Node(ref node) => drop(self.nodes.insert(node.name.clone(), node.clone())),
            _ => {}
        }
        self.events.push(Event::Changed(object));
    }

    /// Stores a pod that has a uid. Kubernetes keeps its creation time in whole seconds.
    pub fn create(&mut self, now: Time, mut stored: P) {
        let pod = stored.pod_mut();
        (pod.created, pod.version) = (Time(now.0 - now.0.rem_euclid(1000)), self.serial + 1);
        self.store(stored);
    }

    /// Does nothing if the pod is gone.
    pub fn update(&mut self, uid: &Uid, change: impl FnOnce(&mut P)) {
        let Some(stored) = self.pods.get_mut(uid) else { return };
        change(stored);
        self.serial += 1;
        stored.pod_mut().version = self.serial;
        self.events.push(Event::Changed(Object::Pod(stored.pod().clone())));
    }

    /// Sets `DisruptionTarget` and deletes the pod, unless it is terminating already.
    pub fn disrupt(&mut self, uid: &Uid, reason: &str) -> Option<Deletion<P>> {
        self.pods.get(uid).filter(|stored| !stored.pod().occupant.terminating)?;
        self.update(uid, |stored| stored.pod_mut().status.disruption = Some(reason.into()));
        Some(self.delete(uid))
    }

    /// Deletes a pod with a grace period, which only one that runs on a node has.
    pub fn delete(&mut self, uid: &Uid) -> Deletion<P> {
        let pod = self.pods.get(uid).map(P::pod);
        if pod.is_some_and(|pod| pod.node.is_some() && !pod.status.has_ended()) {
            self.mark_terminating(uid);
            return Deletion::Stopping;
        }
        self.remove(uid)
    }

    /// Deletes a pod with no grace period.
    pub fn remove(&mut self, uid: &Uid) -> Deletion<P> {
        if self.pods.get(uid).is_some_and(P::has_finalizer) {
            self.mark_terminating(uid);
            return Deletion::Finalizing;
        }
        let Some(stored) = self.pods.remove(uid) else { return Deletion::NotFound };
        if stored.pod().is_placeholder() {
            self.placeholders.remove(&name_of(stored.pod()));
        }
        self.events.push(Event::Gone(Kind::Pod, uid.clone()));
        Deletion::Gone(stored)
    }

    pub fn remove_node(&mut self, name: &str) {
        self.nodes.remove(name);
        self.events.push(Event::Gone(Kind::Node, name.into()));
    }

    pub fn awaits_node(&self, pod: &PodRef) -> bool {
        self.pods.get(&pod.uid).is_some_and(|stored| stored.pod().awaits_node())
    }

    pub fn refuse(&mut self, action: Action, status: u16, message: &str) {
        self.events
            .push(Event::Refused(action.into(), Refusal { status, message: message.into() }));
    }

    pub fn carry_out(&mut self, now: Time, action: Action) -> Outcome<P> {
        match action {
            Action::Bind(binding) if self.awaits_node(&binding.pod) => {
                self.update(&binding.pod.uid, |stored| {
                    let pod = stored.pod_mut();
                    (pod.node, pod.status.unscheduled) = (Some(binding.node), None);
                    if let Some(membership) = pod.membership_mut() {
                        membership.record = Some(binding.record);
                    }
                });
                return Outcome::Bound(binding.pod.uid);
            }
            Action::Bind(_) => self.refuse(action, 409, "the pod does not await a node"),
            Action::CreatePlaceholder(it) => return self.create_placeholder(now, *it),
            Action::DeletePlaceholder(pod) => {
                let deletion = self.remove(&pod.uid);
                return Outcome::PlaceholderDeleted(pod.uid, deletion);
            }
            Action::Preempt { pod, message, .. } => {
                if let Some(deletion) = self.disrupt(&pod.uid, "PreemptionByScheduler") {
                    return Outcome::Preempted { pod, message, deletion };
                }
            }
            Action::Replace { pod, message } => {
                if let Some(deletion) = self.disrupt(&pod.uid, "FailedTasks") {
                    return Outcome::Preempted { pod, message, deletion };
                }
            }
            Action::Fail { pod, reason, message } if self.awaits_node(&pod) => {
                self.update(&pod.uid, |stored| {
                    let status = &mut stored.pod_mut().status;
                    (status.phase, status.reason) = (Phase::Failed, reason.into());
                });
                return Outcome::Failed { pod: pod.uid, message };
            }
            Action::SetUnscheduled(pod, condition) if self.awaits_node(&pod) => {
                self.update(&pod.uid, |it| {
                    it.pod_mut().status.unscheduled = Some(condition.into())
                });
            }
            Action::Fail { .. } | Action::SetUnscheduled(..) => {}
            // Nothing is added at admission here.
            Action::Preview(asked) => {
                let admitted = Some(asked.member.shape.clone());
                self.events.push(Event::Previewed(asked, admitted));
            }
            Action::PatchNode(patch) => self.patch_node(patch),
            Action::Storage(_)
            | Action::Devices(_)
            | Action::Infer(_)
            | Action::ReadWorkload(..)
            | Action::Notify(_)
            | Action::Archive(_)
            | Action::Expire(_)
            | Action::SuspendJob(_)
            | Action::ResumeJob(_) => {
                return Outcome::Unhandled(action);
            }
        }
        Outcome::Settled
    }

    fn store(&mut self, stored: P) {
        let pod = stored.pod().clone();
        self.serial = self.serial.max(pod.version);
        if pod.is_placeholder() {
            self.placeholders.insert(name_of(&pod));
        }
        self.pods.insert(pod.uid().clone(), stored);
        self.events.push(Event::Changed(Object::Pod(pod)));
    }

    fn mark_terminating(&mut self, uid: &Uid) {
        self.update(uid, |stored| Arc::make_mut(&mut stored.pod_mut().occupant).terminating = true);
    }

    fn create_placeholder(&mut self, now: Time, placeholder: Placeholder) -> Outcome<P> {
        let Placeholder { name, app, task_group, node, member, owner, .. } = placeholder;
        if self.placeholders.contains(&(app.namespace, name.clone())) {
            return Outcome::Settled;
        }
        let membership = Membership {
            app_id: app.id,
            task_group: Some(task_group),
            placeholder: true,
            record: Some(placeholder.record),
            scheduler_name: placeholder.scheduler_name,
            ..Membership::default()
        };
        let uid = self.new_uid();
        let mut occupant = Occupant { uid: uid.clone(), volumes: None, ..Occupant::clone(&member) };
        // The pod has no topology, and a bound one only requests the count of its devices.
        let Shape { topology, claims, devices, .. } = Shape::default();
        if member.shape.topology != topology || member.shape.devices != devices {
            let shape = Shape { topology, ..Shape::clone(&member.shape) };
            occupant.shape =
                if node.is_some() { Shape { claims, devices, ..shape } } else { shape }.into();
        }
        let membership = Some(membership.into());
        let pod = Pod { name, occupant: occupant.into(), node, membership, ..Pod::default() };
        self.create(now, pod.into());
        Outcome::PlaceholderCreated { uid, owner: owner.uid }
    }

    fn patch_node(&mut self, patch: NodePatch) {
        let Some(node) = self.nodes.get_mut(&patch.node) else { return };
        node.labels = patched(&node.labels, &patch.labels);
        node.annotations = patched(&node.annotations, &patch.annotations);
        let key = patch.add_taint.as_ref().map(|taint| &taint.key).or(patch.remove_taint.as_ref());
        if key.is_some_and(|key| key == keys::SWAP_TAINT) {
            node.has_swap_taint = patch.add_taint.is_some();
        } else {
            node.taints.retain(|taint| Some(&taint.key) != key);
            node.taints.extend(patch.add_taint);
        }
        self.events.push(Event::Changed(Object::Node(node.clone())));
    }
}

fn name_of(pod: &Pod) -> (Text, Text) {
    (pod.namespace().clone(), pod.name.clone())
}

/// Labels or annotations after a merge patch, in which `None` removes a key.
pub fn patched(old: &Labels, changes: &[(Text, Option<Text>)]) -> Labels {
    let kept = old.filtered(|key| changes.iter().all(|(changed, _)| changed != key));
    let set = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    set.chain(kept.iter()).map(|(key, value)| (key.clone(), value.clone())).collect()
}
