//! Writes a seated pod's claims, holds it back until they are safe, and frees those left behind.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::{Value, json};
use smol_str::format_smolstr;

use super::Devices;
use super::ledger::Account;
use super::users::names;
use crate::engine::framework::Effects;
use crate::engine::nodes::{NodeSet, Nodes, SeatId};
use crate::engine::protocol::{Action, Notice, Refusal, Subject};
use crate::model::devices::{Claim, ContainerRequest, DeviceWrite, PROTECTION};
use crate::model::storage::Key;
use crate::model::{Node, Pod, Text, Time, Uid};

/// How long a pod keeps its node while its claims are not ready.
const PATIENCE: Duration = Duration::from_mins(2);
/// How long a claim may stay reserved for a pod that has ended or lost its node.
const REVIEW_AFTER: Duration = Duration::from_secs(10);
/// For the watch to show what a write conflicted with.
const CONFLICT_PAUSE: Duration = Duration::from_millis(200);
const CONFLICT: u16 = 409;

#[derive(Default)]
pub struct Waits {
    by_pod: HashMap<Uid, Wait>,
    /// The pods that wait for the claims of pods that have ended to be freed.
    for_devices: BTreeSet<Uid>,
    timers: BTreeSet<(Time, Timer)>,
    /// The claims that have a [`Timer::Review`].
    watched: BTreeSet<Key>,
}

struct Wait {
    until: Time,
    failure: Option<Text>,
    has_asked_for_claim: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Recheck(Uid),
    Review(Key),
}

impl Waits {
    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// The pod is looked at once the whole batch of events has been seen.
    pub fn wake(&mut self, pod: &Uid, at: Time) {
        if self.by_pod.contains_key(pod) {
            self.timers.insert((at, Timer::Recheck(pod.clone())));
        }
    }

    pub fn devices_freed(&mut self, now: Time) {
        std::mem::take(&mut self.for_devices).iter().for_each(|pod| self.wake(pod, now));
    }

    pub fn end(&mut self, pod: &Uid) {
        if let Some(wait) = self.by_pod.remove(pod) {
            self.timers.remove(&(wait.until, Timer::Recheck(pod.clone())));
            self.for_devices.remove(pod);
        }
    }

    pub fn watch(&mut self, claim: &Key, now: Time) {
        if self.watched.insert(claim.clone()) {
            self.timers.insert((now + REVIEW_AFTER, Timer::Review(claim.clone())));
        }
    }

    /// Starts or continues a wait. An error says why it is over.
    fn wait(&mut self, pod: &Uid, now: Time) -> Result<&mut Wait, Text> {
        let wait = self.by_pod.entry(pod.clone()).or_insert_with(|| {
            self.timers.insert((now + PATIENCE, Timer::Recheck(pod.clone())));
            Wait { until: now + PATIENCE, failure: None, has_asked_for_claim: false }
        });
        if now >= wait.until {
            let patience = humantime::format_duration(PATIENCE);
            return Err(format_smolstr!("its resource claims were not ready within {patience}"));
        }
        wait.failure.take().map_or(Ok(wait), Err)
    }
}

impl Devices {
    /// Sends what writes the pod's claims need, and says whether it may be bound.
    pub(super) fn prepare(
        &mut self,
        pod: &Pod,
        seat: SeatId,
        nodes: &Nodes,
        effects: &mut Effects,
    ) -> Result<bool, Text> {
        let (id, uid) = (nodes[seat].node, pod.uid());
        let Some(node) = nodes.node(id) else { return Ok(true) };
        let needs = self.needs(&pod.occupant, Some(node))?;
        needs.iter().try_for_each(|need| self.check(need, &pod.occupant))?;
        let lacks_extended = needs.iter().any(|it| it.account.is_none() && it.name.is_empty());
        let keys: Option<Vec<_>> =
            needs.iter().map(|it| Some(it.account?.claim.key.clone())).collect();
        drop(needs);
        if keys.as_ref().is_some_and(Vec::is_empty) {
            return Ok(true);
        }
        let wait = self.waits.wait(uid, effects.now())?;
        let Some(keys) = keys else {
            if lacks_extended && !std::mem::replace(&mut wait.has_asked_for_claim, true) {
                effects.act(Action::Devices(self.claim_for(pod, node).into()));
            }
            return Ok(false);
        };

        // Claims may have been made, and devices freed or taken, since it was seated.
        self.let_go(seat);
        keys.iter().for_each(|key| self.drop_if_contested(key));
        self.holdings.remove(&seat);
        let mut here = NodeSet::from_iter([id]);
        let has_devices = self.hold(seat, &pod.occupant, node);
        self.keep_reaching(&pod.occupant, nodes, &mut here)?;
        if !has_devices || here.is_empty() {
            return Err(format_smolstr!("node {} no longer has its devices", node.name));
        }
        let mut is_ready = true;
        for key in &keys {
            is_ready &= self.reserve_claim(key, pod, effects)?;
        }
        Ok(is_ready)
    }

    /// Takes a claim one step towards being allocated and reserved, and says whether it is there.
    ///
    /// The watch is in order, so once it shows Muster's write it has shown every earlier one. A
    /// device that another scheduler gave away first is thus known before the pod is bound.
    fn reserve_claim(&mut self, key: &Key, pod: &Pod, effects: &mut Effects) -> Result<bool, Text> {
        let Some(account @ Account { claim, sent: None, .. }) = self.ledger.get(key) else {
            return Ok(false);
        };
        if let Some(device) = self.ledger.given_twice(claim) {
            let why = format_smolstr!("device {device} was also given to another claim");
            self.release(key, std::slice::from_ref(pod.uid()), effects);
            return Err(why);
        } else if claim.is_reserved_for(pod.uid()) {
            return Ok(true);
        }
        if account.decided_devices().any(|it| self.ledger.allocations_of(it) > 0) {
            self.waits.for_devices.insert(pod.uid().clone());
            return Ok(false);
        }
        let mut consumers = claim.reserved_for.clone();
        consumers.push(json!({"resource": "pods", "name": pod.name, "uid": pod.uid()}));
        let mut status = json!({"reservedFor": consumers});
        let mut finalizers = None;
        if let Some(allocation) = &account.decided {
            status["allocation"] = json!(allocation);
            let lacks_it = !claim.finalizers.iter().any(|it| it == PROTECTION);
            finalizers = lacks_it.then(|| [&claim.finalizers[..], &[PROTECTION.into()]].concat());
        }
        effects.act(patch(claim, finalizers, status));
        self.ledger.edit(key, |it| it.sent = Some((pod.uid().clone(), true)));
        self.waits.watch(key, effects.now());
        Ok(false)
    }

    /// Takes pods off a claim, and the allocation too if no other pod has it.
    fn release(&mut self, key: &Key, pods: &[Uid], effects: &mut Effects) {
        let Some(Account { claim, sent: None, .. }) = self.ledger.get(key) else { return };
        let Some(first) = pods.iter().find(|it| claim.is_reserved_for(it) && effects.leading())
        else {
            return;
        };
        let stays = |it: &&Value| pods.iter().all(|pod| it["uid"] != pod.as_str());
        let status = match &claim.reserved_for.iter().filter(stays).collect::<Vec<_>>()[..] {
            [] => json!({"reservedFor": null, "allocation": null, "devices": null}),
            others => json!({"reservedFor": others}),
        };
        effects.act(patch(claim, None, status));
        self.ledger.edit(key, |it| it.sent = Some((first.clone(), false)));
        self.waits.watch(key, effects.now());
    }

    /// The controller manager frees an ended pod's claims. Should it not, others would wait for ever.
    pub(super) fn pod_ended(&mut self, pod: &Pod, now: Time) {
        if pod.membership.is_some() {
            let claims = names(pod).filter(|(key, _)| self.ledger.get(key).is_some());
            claims.for_each(|(key, _)| self.waits.watch(&key, now));
        }
    }

    /// Frees a claim of the pods that have ended, or that have neither a node nor a seat.
    fn review(&mut self, key: &Key, effects: &mut Effects) {
        // After a gap in the watch, a write may never be seen. It cannot land twice.
        self.ledger
            .edit(key, |it| drop(it.sent.take_if(|(pod, _)| !self.waits.by_pod.contains_key(pod))));
        let Some(account) = self.ledger.get(key) else { return };
        let unbound: Vec<_> = self.unbound_consumers(&account.claim).cloned().collect();
        if !unbound.is_empty() || account.sent.is_some() {
            self.waits.watch(key, effects.now());
        }
        let unseated = unbound.into_iter().filter(|pod| !account.seated.contains(pod));
        let ended = account.left.iter().filter(|pod| self.users.get(pod).is_none());
        self.release(key, &unseated.chain(ended.cloned()).collect::<Vec<_>>(), effects);
    }

    fn drop_if_contested(&mut self, key: &Key) {
        let unsent = self.ledger.get(key).filter(|it| it.sent.is_none());
        if unsent
            .into_iter()
            .flat_map(Account::decided_devices)
            .any(|it| self.ledger.keepers_of(it) > 1)
        {
            self.ledger.edit(key, |it| it.decided = None);
        }
    }

    /// Muster's pods that a claim is reserved for, and that have no node yet.
    pub(super) fn unbound_consumers<'a>(
        &'a self,
        claim: &'a Claim,
    ) -> impl Iterator<Item = &'a Uid> {
        let pods = claim.consumers().filter_map(|uid| self.users.get(uid));
        pods.filter(|it| it.membership.is_some() && it.node.is_none()).map(Pod::uid)
    }

    pub(super) fn pass_deadlines(&mut self, effects: &mut Effects) {
        while self.waits.next_deadline().is_some_and(|time| time <= effects.now())
            && let Some((_, timer)) = self.waits.timers.pop_first()
        {
            match timer {
                Timer::Recheck(pod) => effects.recheck(pod),
                Timer::Review(key) => {
                    self.waits.watched.remove(&key);
                    self.review(&key, effects);
                }
            }
        }
    }

    pub(super) fn refused(
        &mut self,
        write: &DeviceWrite,
        refusal: &Refusal,
        effects: &mut Effects,
    ) {
        let (mut sent, mut others) = (None, Vec::new());
        match write {
            DeviceWrite::ClaimFor { pod, .. } => sent = Some(pod.uid.clone()),
            DeviceWrite::Status { claim, .. } => {
                self.ledger.edit(claim, |it| sent = it.sent.take().map(|(pod, _)| pod));
                others.extend(self.users.of(claim).cloned());
                effects.retry_waiting();
            }
        }
        if let Some(wait) = sent.as_ref().and_then(|pod| self.waits.by_pod.get_mut(pod))
            && refusal.status != CONFLICT
        {
            wait.failure = Some(format_smolstr!(
                "a write of its resource claim was refused: {}",
                refusal.message
            ));
        }
        sent.iter()
            .chain(&others)
            .for_each(|pod| self.waits.wake(pod, effects.now() + CONFLICT_PAUSE));
    }

    /// Tells Muster's bound pods that a claim has just been given a device of theirs, or the reverse.
    pub(super) fn report_conflict(&self, new: &Claim, effects: &mut Effects) {
        let Some(device) = self.ledger.given_twice(new) else { return };
        let has_it =
            |it: &&Claim| it.allocation.iter().flat_map(|it| it.taken()).any(|it| it.id == *device);
        let claims = self.ledger.iter().map(|it| &*it.claim).filter(has_it);
        for pod in claims.flat_map(Claim::consumers).filter_map(|uid| self.users.get(uid)) {
            // One that is seated and no longer waits has had its Binding sent.
            if pod.membership.is_some() && !self.waits.by_pod.contains_key(pod.uid()) {
                effects.act(Action::Notify(Notice {
                    subject: Subject::Pod(pod.reference()),
                    warning: true,
                    reason: "DeviceConflict",
                    message: format_smolstr!("its device {device} has also been given to another claim; keep each node's devices to one scheduler"),
                }));
            }
        }
    }

    /// A container has a request of its own, but an init container borrows what it can of theirs.
    fn claim_for(&self, pod: &Pod, node: &Node) -> DeviceWrite {
        let (mut made, mut requests, mut mappings) = (Vec::new(), Vec::new(), Vec::new());
        for ContainerRequest { container, resource, count, ends_first } in
            pod.devices.iter().flat_map(|it| &it.extended)
        {
            let Some(class) = self.inventory.class_serving(resource, node) else { continue };
            let (mut lacking, mut used) = (*count, Vec::new());
            for (at, (_, size)) in
                made.iter().enumerate().filter(|(_, (it, _))| *ends_first && *it == resource)
            {
                used.extend((lacking > 0).then_some(at));
                lacking -= size;
            }
            if lacking > 0 {
                let exactly = json!({"deviceClassName": class.name, "count": lacking});
                requests
                    .push(json!({"name": format!("request-{}", made.len()), "exactly": exactly}));
                used.push(made.len());
                made.push((resource, lacking));
            }
            mappings.extend(used.into_iter().map(|at| {
            json!({"containerName": container, "resourceName": resource, "requestName": requests[at]["name"]})
        }));
        }
        // With a fixed name, a second try after a crash makes no second claim.
        let name = format!("extended-resources-{}", pod.uid());
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid(), "controller": true});
        let metadata = json!({
            "name": name,
            "namespace": pod.namespace(),
            "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
            "ownerReferences": [owner],
        });
        DeviceWrite::ClaimFor {
            pod: pod.reference(),
            claim: json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": {"devices": {"requests": requests}}}),
            pod_status: json!({"extendedResourceClaimStatus": {"resourceClaimName": name, "requestMappings": mappings}}),
        }
    }
}

fn patch(claim: &Claim, finalizers: Option<Vec<Text>>, status: Value) -> Action {
    let (claim, version) = (claim.key.clone(), claim.version.clone());
    Action::Devices(DeviceWrite::Status { claim, version, finalizers, status }.into())
}
