//! The live pods that may have devices, and which of them counts a claim that several share.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::engine::framework::Effects;
use crate::model::storage::Key;
use crate::model::{Pod, Text, Uid};

#[derive(Default)]
pub struct Users {
    pods: HashMap<Uid, Pod>,
    /// By the names of their claims and their templates.
    by_name: BTreeSet<(Key, Uid)>,
    payers: HashMap<(Key, Party), Uid>,
}

/// Those among whom one pod counts a shared claim.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Party {
    /// Once there are any, no pod that waits counts it.
    BoundPods,
    WaitingGang(Text),
}

fn party_of(pod: &Pod) -> Option<Party> {
    let gang = || pod.membership.as_ref().filter(|it| it.task_group.is_some() && pod.awaits_node());
    let waiting = || gang().map(|it| Party::WaitingGang(it.app_id.clone()));
    pod.node.as_ref().map(|_| Party::BoundPods).or_else(waiting)
}

fn shared_claims(pod: &Pod) -> impl Iterator<Item = Key> {
    let names = pod.occupant.shape.claims.iter().filter_map(|it| it.claim.as_ref());
    names.map(|name| Key::new(pod.namespace(), name))
}

/// Of its claims and their templates.
pub fn names(pod: &Pod) -> impl Iterator<Item = (Key, Uid)> {
    let stated =
        pod.occupant.shape.claims.iter().chain(pod.devices.iter().flat_map(|it| &it.generated));
    let names = stated.flat_map(|it| it.claim.iter().chain(&it.template));
    let names = names.chain(pod.devices.iter().flat_map(|it| &it.extended_claim));
    names.map(|name| (Key::new(pod.namespace(), name), pod.uid().clone()))
}

impl Users {
    pub fn get(&self, uid: &str) -> Option<&Pod> {
        self.pods.get(uid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Uid> {
        self.pods.keys()
    }

    /// The pods that name this claim or template.
    pub fn of(&self, key: &Key) -> impl Iterator<Item = &Uid> {
        let from = self.by_name.range((key.clone(), Uid::default())..);
        from.take_while(move |(other, _)| other == key).map(|(_, pod)| pod)
    }

    pub fn pays_for(&self, pod: &Pod, claim: &Key) -> bool {
        let mut parties = [Some(Party::BoundPods), party_of(pod)].into_iter().flatten();
        parties
            .all(|party| self.payers.get(&(claim.clone(), party)).is_none_or(|it| it == pod.uid()))
    }

    /// `new` is `None` for a pod that has ended.
    pub fn set(&mut self, uid: &Uid, new: Option<&Pod>, effects: &mut Effects) {
        let mut changed = Vec::new();
        if let Some(old) = self.pods.remove(uid) {
            for name in names(&old) {
                self.by_name.remove(&name);
            }
            let left = party_of(&old).filter(|it| new.and_then(party_of).as_ref() != Some(it));
            for payer in shared_claims(&old).zip(left.iter().cloned().cycle()) {
                if self.payers.get(&payer) == Some(uid) {
                    self.payers.remove(&payer);
                    changed.push(payer.0);
                }
            }
        }
        if let Some(new) = new {
            self.by_name.extend(names(new));
            for payer in shared_claims(new).zip(party_of(new).iter().cloned().cycle()) {
                self.payers.entry(payer).or_insert_with_key(|(claim, party)| {
                    changed.extend((*party == Party::BoundPods).then(|| claim.clone()));
                    uid.clone()
                });
            }
            self.pods.insert(uid.clone(), new.clone());
        }
        changed
            .iter()
            .flat_map(|claim| self.of(claim))
            .for_each(|it| effects.complete_pod(it.clone()));
    }
}
