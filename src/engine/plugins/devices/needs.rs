//! The claims that a pod needs, whether or not they exist yet, and what they count for.

use std::sync::Arc;

use smallvec::SmallVec;
use smol_str::format_smolstr;

use super::Devices;
use super::ledger::Account;
use crate::model::devices::{Ask, ClaimSpec, Counted, DeviceRequest, MOST_CONSUMERS, PodClaim};
use crate::model::storage::Key;
use crate::model::{Amount, Node, Occupant, Pod, Resource, Resources, Role, Shape, Text};

/// In one claim. Each is evaluated for every device.
const MOST_SELECTORS: usize = 64;

pub struct Need<'a> {
    /// What the pod calls it. Empty for the claim behind its extended resources.
    pub name: Text,
    pub spec: Arc<ClaimSpec>,
    /// `None` for a claim that is yet to be made.
    pub account: Option<&'a Account>,
}

pub type Needs<'a> = SmallVec<[Need<'a>; 2]>;

impl Need<'_> {
    pub fn is_open(&self) -> bool {
        self.account.is_none_or(|it| it.allocation().is_none())
    }
}

impl Devices {
    /// A quick test, which errs towards yes.
    pub(super) fn concerns(&self, shape: &Shape) -> bool {
        !shape.claims.is_empty()
            || (self.inventory.has_classes() && shape.requests.extended().next().is_some())
    }

    /// Which extended resources need a claim depends on the node. An error says why none will do.
    pub(super) fn needs(&self, member: &Occupant, node: Option<&Node>) -> Result<Needs<'_>, Text> {
        let (pod, mut needs) = (self.users.get(&member.uid), Needs::new());
        for stated in &member.shape.claims {
            let Some(need) = self.need(stated, member, pod)? else { continue };
            let is_same =
                |it: &Need| it.account.zip(need.account).is_some_and(|(a, b)| std::ptr::eq(a, b));
            if !needs.iter().any(is_same) {
                needs.push(need);
            }
        }
        let made = pod.and_then(|it| it.devices.as_ref()?.extended_claim.as_ref());
        if let Some(account) = made.and_then(|it| self.ledger.get(&Key::new(&member.namespace, it)))
        {
            needs.push(existing(Text::default(), account, Some(member))?);
        } else if let Some(spec) = node.and_then(|node| self.extended_spec(&member.shape, node)) {
            needs.push(Need { name: Text::default(), spec: spec.into(), account: None });
        }
        Ok(needs)
    }

    /// Refuses what no node could give, or what Muster cannot evaluate.
    pub(super) fn check(&self, need: &Need, member: &Occupant) -> Result<(), Text> {
        let problem = |what: &str| Err(format_smolstr!("its resource claim {} {what}", need.name));
        if need.account.is_some_and(|it| it.claim.is_deleting) {
            return problem("is being deleted");
        }
        if let Some(Account { claim, seated, .. }) = need.account {
            let is_new = member.uid.is_empty()
                || !(claim.is_reserved_for(&member.uid) || seated.contains(&member.uid));
            if is_new && claim.reserved_for.len().max(seated.len()) >= MOST_CONSUMERS {
                return problem("has as many pods as it can have");
            }
            // The pod's owner could have made that claim first.
            let is_plain = need
                .spec
                .requests
                .iter()
                .all(|it| it.exactly.as_ref().is_some_and(|it| it.wanted().is_some()));
            if need.name.is_empty()
                && !(is_plain && self.amounts(need).fits_in(&member.shape.requests))
            {
                return Err(
                    "the claim for its extended resources asks for more than the pod does".into()
                );
            }
        } else if !need.name.is_empty()
            && self.users.get(&member.uid).is_some_and(starts_with_others)
        {
            // A ResourceQuota may let only some of a gang's claims be made.
            return problem("has not been made yet");
        }
        let asks = need.spec.requests.iter().flat_map(DeviceRequest::asks);
        if need.is_open() && asks.map(|it| it.selectors.len()).sum::<usize>() > MOST_SELECTORS {
            return problem(&format!("has more than {MOST_SELECTORS} selectors"));
        }
        for request in need.spec.requests.iter().filter(|_| need.is_open()) {
            for ask in request.asks() {
                self.inventory.class(&ask.class)?;
                if ask.capacity.is_some() {
                    return problem("asks for consumable capacity, which Muster does not allocate");
                } else if !["", "ExactCount", "All"].contains(&ask.allocation_mode.as_str()) {
                    return problem("has an allocationMode that Muster does not know");
                }
            }
        }
        Ok(())
    }

    /// What queues and nodes count for a member's devices. `pod` is `None` for an absent one.
    pub(super) fn count(&self, member: &Occupant, pod: Option<&Pod>) -> Counted {
        let (mut counted, mut shared) = (Counted::default(), Vec::new());
        for stated in &member.shape.claims {
            let Ok(Some(need)) = self.need(stated, member, pod) else { continue };
            let amounts = self.amounts(&need);
            match need.account.map(|it| &it.claim.key).filter(|_| stated.claim.is_some()) {
                None => counted.own += &amounts,
                Some(key)
                    if !shared.contains(&key)
                        && pod.is_some_and(|it| self.users.pays_for(it, key)) =>
                {
                    counted.shared += &amounts;
                    shared.push(key);
                }
                Some(_) => {}
            }
        }
        for (name, count) in member.shape.written_requests().extended() {
            if let Some(class) = self.inventory.class_named_by(name) {
                counted.own -= &one(Resource::Extended(name.clone()), count);
                counted.own += &one(self.inventory.resource_of(&class.name), count);
            }
        }
        counted
    }

    /// `None` if the controller manager has said that no claim is needed.
    fn need(
        &self,
        stated: &PodClaim,
        member: &Occupant,
        pod: Option<&Pod>,
    ) -> Result<Option<Need<'_>>, Text> {
        let (name, key) = (stated.name.clone(), |name| Key::new(&member.namespace, name));
        let Some(template) = &stated.template else {
            let claim = stated.claim.as_ref().unwrap_or(&stated.name);
            let missing = || format_smolstr!("its resource claim {claim} does not exist yet");
            return existing(name, self.ledger.get(&key(claim)).ok_or_else(missing)?, None)
                .map(Some);
        };
        let mut generated = pod.iter().flat_map(|it| &it.devices).flat_map(|it| &it.generated);
        let account = match generated.find(|it| it.name == name) {
            Some(PodClaim { claim: None, .. }) => return Ok(None),
            made => made.and_then(|it| self.ledger.get(&key(it.claim.as_ref()?))),
        };
        if let Some(account) = account {
            return existing(name, account, Some(member)).map(Some);
        }
        let missing =
            || format_smolstr!("its resource claim template {template} does not exist yet");
        let spec = self.templates.get(&key(template)).ok_or_else(missing)?.clone();
        Ok(Some(Need { name, spec, account: None }))
    }

    fn extended_spec(&self, shape: &Shape, node: &Node) -> Option<ClaimSpec> {
        let written = shape.written_requests();
        let requests = written.extended().filter_map(|(name, count)| {
            let class = self.inventory.class_serving(name, node)?.name.clone();
            let ask = Ask {
                class,
                count: Some(count.try_into().unwrap_or(usize::MAX)),
                ..Ask::default()
            };
            Some(DeviceRequest {
                name: name.clone(),
                exactly: Some(ask),
                ..DeviceRequest::default()
            })
        });
        Some(ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() })
            .filter(|it| !it.requests.is_empty())
    }

    /// An allocated claim counts what it has. Until then, `All` and alternatives count the least that they
    /// could come to.
    fn amounts(&self, need: &Need) -> Resources {
        let allocation = need.account.and_then(|it| it.claim.allocation.as_ref());
        let mut total = Resources::default();
        for request in &need.spec.requests {
            let amounts = request.asks().map(|ask| {
                let given = allocation
                    .map(|it| it.taken().filter(|it| it.request == request.name_of(ask)).count());
                let count =
                    given.unwrap_or(if ask.admin_access { 0 } else { ask.wanted().unwrap_or(1) });
                one(self.inventory.resource_of(&ask.class), count as Amount)
            });
            let combined = amounts.reduce(|mut so_far, next| {
                match allocation {
                    Some(_) => so_far += &next,
                    None => so_far -= &so_far.beyond(&next),
                }
                so_far
            });
            total += &combined.unwrap_or_default();
        }
        total
    }
}

/// Whether it is a gang's member, and not one that comes only after the gang has started.
pub fn starts_with_others(pod: &Pod) -> bool {
    pod.membership
        .as_ref()
        .is_some_and(|it| it.task_group.is_some() && it.role != Some(Role::Worker))
}

fn one(resource: Resource, count: Amount) -> Resources {
    [(resource, count)].into_iter().collect()
}

/// `owner` is the pod that the claim must have been made for.
fn existing<'a>(
    name: Text,
    account: &'a Account,
    owner: Option<&Occupant>,
) -> Result<Need<'a>, Text> {
    let claim = &account.claim;
    let problem = |what: &str| Err(format_smolstr!("its resource claim {} {what}", claim.key.name));
    match owner {
        Some(pod) if claim.controller.as_ref() != Some(&pod.uid) => {
            problem("was not made for this pod")
        }
        _ => Ok(Need { name, spec: claim.spec.clone(), account: Some(account) }),
    }
}
