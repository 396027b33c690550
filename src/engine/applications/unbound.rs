//! Unbound placeholders, which show autoscalers the members that they cannot see for themselves.

use std::hash::BuildHasher;
use std::sync::Arc;

use smol_str::format_smolstr;

use super::gang::template_of;
use super::showing::{Form, Showing};
use super::slots::SlotState;
use super::waiters::Want;
use super::{Applications, Context, Scene, Timer};
use crate::engine::ids::{AppId, EntryId, SlotId};
use crate::engine::placement::{Member, Request};
use crate::model::{
    Domain, LabelSelector, Labels, Occupant, PodAffinityTerm, Quota, Resources, Text, Unscheduled,
    WaitReason, keys,
};

/// Budgets count placeholders of up to this many bytes. A larger one counts as several.
const BYTES_PER_WEIGHT: usize = 4096;
const MOST_FOR_AN_ENTRY: usize = 500;
const MOST_FOR_A_NAMESPACE: usize = 2000;
/// What absent members may have even where others have used up the namespace's budget.
const LEAST_FOR_ABSENT_MEMBERS: usize = 10;

/// How far a gang's topology or its own pod affinity lets its members be apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    /// A zone, or the like.
    Domain,
    Node,
}

/// What an entry's unbound placeholders may take.
pub struct Allowance {
    weight: usize,
    /// Of the namespace's ResourceQuotas: its share, and all that is free.
    quota: Option<[Quota; 2]>,
}

fn selecting(key: &str, value: Text) -> Option<LabelSelector> {
    let match_labels = [(key.into(), value)].into_iter().collect();
    Some(LabelSelector { match_labels, ..LabelSelector::default() })
}

fn selects_a_member(term: &PodAffinityTerm, request: &Request) -> bool {
    let mut kinds = request.alike().map(|alike| &alike[0].occupant.labels);
    term.label_selector.as_ref().is_some_and(|it| kinds.any(|labels| it.matches(labels)))
}

impl Applications {
    /// Once a gang runs, its own pods draw the others.
    pub(super) fn tie_of(&self, id: EntryId, request: &Request) -> Option<Tie> {
        let kinds = request.alike().filter(|_| self.waiters[id].want == Want::Gang);
        let terms = kinds.flat_map(|alike| &alike[0].occupant.shape.pod_affinity.required);
        let ties =
            terms.filter(|term| request.members.len() > 1 && selects_a_member(term, request));
        let keys = ties
            .map(|it| &it.topology_key)
            .chain(request.open_domain().filter(|_| request.members.len() > 1));
        keys.map(|key| if key == keys::HOSTNAME { Tie::Node } else { Tie::Domain }).max()
    }

    /// The label by which a tied gang's placeholders know each other.
    pub(super) fn tie_label(&self, id: EntryId) -> (Text, Text) {
        let app = &self.apps[self.waiters[id].app].key;
        let hash = foldhash::quality::FixedState::default().hash_one(app);
        (keys::TIED.into(), format_smolstr!("{hash:x}"))
    }

    pub(super) fn allowance(&self, id: EntryId, scene: Scene) -> Allowance {
        let (namespace, own) = (self.namespace_of(id), self.showing(id));
        let others =
            self.shown.get(namespace).map_or(0, |it| it.weight) - own.map_or(0, |it| it.weight);
        let least = match self.waiters[id].want {
            Want::Pod(_) => 0,
            _ => LEAST_FOR_ABSENT_MEMBERS,
        };
        let weight = MOST_FOR_A_NAMESPACE.saturating_sub(others).clamp(least, MOST_FOR_AN_ENTRY);
        let quota = scene.quotas.namespaces().headroom(namespace).map(|headroom| {
            let [stored, of_others] = self.unbound_requests(namespace, Some(id));
            [2, 1].map(|parts| {
                let left = |it, free| (free + stored.get(it)) / parts - of_others.get(it);
                headroom.iter().map(|(it, free)| (it.clone(), left(it, free).max(0))).collect()
            })
        });
        Allowance { weight, quota }
    }

    /// How many of these members, from the first, can be shown. One may go past its share of a
    /// ResourceQuota, or it could never get a node.
    pub(super) fn count_within(
        &self,
        id: EntryId,
        members: &[&Member],
        limit: &Allowance,
    ) -> usize {
        let (mut weight, mut total, mut count) = (0, Resources::default(), 0);
        for alike in members.chunk_by(|a, b| a.group == b.group) {
            let each = self.weight_of(id, alike[0].group, &alike[0].occupant);
            for member in alike {
                weight += each;
                total += member.requests();
                let quota = limit.quota.as_ref().map(|it| &it[usize::from(count == 0)]);
                if weight > limit.weight || quota.is_some_and(|it| it.exceeded_by(&total).is_some())
                {
                    return count;
                }
                count += 1;
            }
        }
        count
    }

    /// Unbound placeholders make way once they have more than half of what a ResourceQuota has free.
    pub(super) fn shrink_unbound_to_share(&mut self, namespace: &Text, cx: &mut Context) {
        let Some(shown) = self.shown.get(namespace) else { return };
        let [stored, _] = self.unbound_requests(namespace, None);
        let headroom = cx.quotas.namespaces().headroom(namespace);
        if headroom.is_some_and(|it| it.exceeded_by(&stored).is_some()) {
            for id in &shown.entries {
                let next_update = self.showing(*id).map(|it| it.next_update);
                cx.line.retry_by(*id, next_update.unwrap_or_default().max(cx.now()));
            }
        }
    }

    /// Makes the entry's unbound placeholders stand for as many of these members as it may show.
    pub(super) fn show_unbound(
        &mut self,
        id: EntryId,
        request: &Request,
        mut members: Vec<&Member>,
        cx: &mut Context,
    ) {
        members.truncate(self.count_within(id, &members, &self.allowance(id, cx.scene())));
        if self.showing_mut(id).refusals > 0 {
            members.truncate(1);
        }
        let mut wanted = Vec::with_capacity(members.len());
        for alike in
            members.chunk_by(|a, b| (a.group, &a.occupant.shape) == (b.group, &b.occupant.shape))
        {
            let stand_in =
                (alike[0].group.unwrap_or_default(), self.stand_in(id, request, alike[0]));
            wanted.extend(std::iter::repeat_n(stand_in, alike.len()));
        }
        self.set_unbound(id, wanted, cx);
    }

    /// `wanted` has each one's group, in order.
    pub(super) fn set_unbound(
        &mut self,
        id: EntryId,
        wanted: Vec<(usize, Arc<Occupant>)>,
        cx: &mut Context,
    ) {
        let app = self.waiters[id].app;
        let kinds = wanted.chunk_by(|a, b| a.0 == b.0);
        let weight = kinds.map(|it| it.len() * self.weight_of(id, Some(it[0].0), &it[0].1)).sum();
        let mut old = std::mem::take(&mut self.showing_mut(id).unbound).into_iter().peekable();
        for (group, stand_in) in wanted {
            let mut kept = None;
            while kept.is_none()
                && let Some(slot) = old.next_if(|slot| self.slots[*slot].group <= group)
            {
                if self.slots[slot].group == group
                    && self.slots[slot].member.shape == stand_in.shape
                {
                    kept = Some(slot);
                } else {
                    self.retire(slot, None, cx);
                }
            }
            let slot = kept.unwrap_or_else(|| {
                let slot = self.insert_slot((app, group), &stand_in, None, SlotState::Unbound, cx);
                self.sync_placeholder(slot, cx);
                slot
            });
            self.showing_mut(id).unbound.push(slot);
        }
        old.for_each(|slot| self.retire(slot, None, cx));
        let before = std::mem::replace(&mut self.showing_mut(id).weight, weight);
        if before != weight {
            self.change_shown(id, |shown| {
                shown.weight = shown.weight + weight - before;
                let _ =
                    if weight > 0 { shown.entries.insert(id) } else { shown.entries.remove(&id) };
            });
        }
    }

    /// A member of this group has come, and shows itself.
    pub(super) fn drop_one_unbound(&mut self, id: EntryId, group: usize, cx: &mut Context) {
        let showing = self.waiters[id].showing.as_mut().filter(|it| it.form == Form::Plain);
        if let Some(unbound) = showing.map(|it| &mut it.unbound)
            && let Some(at) = unbound.iter().rposition(|slot| self.slots[*slot].group == group)
        {
            let slot = unbound.remove(at);
            self.retire(slot, None, cx);
        }
    }

    /// Autoscalers act on the condition, which a new pod cannot be created with.
    pub(super) fn mark_unschedulable(&mut self, slot: SlotId, cx: &mut Context) {
        let Some(pod) = self.slots[slot].placeholder_pod() else { return };
        self.timers.cancel(Timer::Slot(slot));
        let condition = Unscheduled {
            reason: WaitReason::Unschedulable,
            message: "it stands for a pod that has its quota and lacks a node".into(),
            since: self.pods[pod].pod.created,
            is_hidden: false,
        };
        self.send_condition(pod, &condition, false, cx);
    }

    /// After a refusal, the rest are made once the API server has taken one and the stakes.
    pub(super) fn probe_accepted(&mut self, app: AppId, cx: &mut Context) {
        let is_accepted = |it: &Showing| {
            let mut slots = it.unbound.iter().chain(it.stakes.iter().map(|stake| &stake.slot));
            it.refusals > 0
                && !it.unbound.is_empty()
                && slots.all(|slot| self.slots[*slot].placeholder_pod().is_some())
        };
        let mut entries = self.apps[app].entries.iter().copied();
        if let Some(id) = entries.find(|id| self.showing(*id).is_some_and(is_accepted)) {
            self.showing_mut(id).refusals = 0;
            self.show_afresh(id, cx.now(), cx);
        }
    }

    /// The member, with the rules under which an autoscaler buys the right node for it.
    fn stand_in(&self, id: EntryId, request: &Request, member: &Member) -> Arc<Occupant> {
        let mut stand_in = Arc::unwrap_or_clone(template_of(&member.occupant));
        stand_in.labels = stand_in.labels.filtered(|key| !keys::SHOWING.contains(&key));
        if self.showing(id).is_some_and(|it| it.form == Form::Remainder) {
            Arc::make_mut(&mut stand_in.shape).pod_anti_affinity.required.push(PodAffinityTerm {
                label_selector: selecting(keys::STAKE, "true".into()),
                topology_key: keys::HOSTNAME.into(),
                ..PodAffinityTerm::default()
            });
        }
        if let Some(Domain { key, values }) = request.settled_domain().filter(|_| member.is_tied) {
            let selector = &mut Arc::make_mut(&mut stand_in.shape).node_rules.selector;
            let own = selector.iter().map(|(key, value)| (key.clone(), value.clone()));
            *selector = own.chain([(key.clone(), values[0].clone())]).collect();
        }
        if self.tie_of(id, request).is_some() {
            let (key, value) = self.tie_label(id);
            let terms = &mut Arc::make_mut(&mut stand_in.shape).pod_affinity.required;
            for term in terms.iter_mut().filter(|term| selects_a_member(term, request)) {
                term.label_selector = selecting(&key, value.clone());
            }
            terms.extend(request.open_domain().filter(|_| member.is_tied).map(|domain| {
                PodAffinityTerm {
                    label_selector: selecting(&key, value.clone()),
                    topology_key: domain.clone(),
                    ..PodAffinityTerm::default()
                }
            }));
            let own = stand_in.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
            stand_in.labels = own.chain([(key, value)]).collect();
        }
        stand_in.into()
    }

    fn weight_of(&self, id: EntryId, group: Option<usize>, member: &Occupant) -> usize {
        let annotations = self.apps[self.waiters[id].app].group(group).map(|it| &it.annotations);
        let entries = annotations.into_iter().chain([&member.labels]).flat_map(Labels::iter);
        let bytes: usize = entries.map(|(key, value)| key.len() + value.len()).sum();
        (bytes + member.shape.written_size()).div_ceil(BYTES_PER_WEIGHT)
    }

    /// What a namespace's unbound placeholders request: those that exist, and those of all entries
    /// but one, whether or not they exist yet.
    fn unbound_requests(&self, namespace: &Text, except: Option<EntryId>) -> [Resources; 2] {
        let [mut stored, mut of_others] = Default::default();
        for id in self.shown.get(namespace).into_iter().flat_map(|it| &it.entries) {
            let slots = self.showing(*id).into_iter().flat_map(|it| &it.unbound);
            for slot in slots.map(|slot| &self.slots[*slot]) {
                let counts = [slot.placeholder_pod().is_some(), Some(*id) != except];
                let totals: [&mut Resources; 2] = [&mut stored, &mut of_others];
                totals.into_iter().zip(counts).filter(|it| it.1).for_each(|it| *it.0 += &slot.size);
            }
        }
        [stored, of_others]
    }
}
