//! Whether an entry may preempt at all, and whom.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Layers;
use super::victims::{Harm, Selection, Victim};
use crate::config::PreemptionPolicy;
use crate::engine::applications::Party;
use crate::engine::ids::{AppId, EntryId, QueueId};
use crate::engine::line::{Cause, Need};
use crate::engine::nodes::Nodes;
use crate::engine::quota::Scarce;
use crate::model::Time;

/// `explain` counts the protections of at most this many pods.
const MOST_EXPLAINED: usize = 10_000;

/// Why an entry may not preempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bar {
    /// Preemption is off, or none would cure its wait.
    NotApplicable,
    NoGuarantee,
    /// A fence keeps it inside the queue whose guarantee it is within.
    Fenced,
    /// One of its pods has `preemptionPolicy: Never`.
    Never,
    /// It has preempted before, and then failed to start.
    HasFailed,
    BeyondGuarantee,
}

/// What keeps a pod from being a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// It is in the entry's own queue, which does not preempt by priority.
    SameQueue,
    Priority,
    /// It is outside a preemption fence, or beyond a guarantee or a max that the entry would pass.
    Fence,
    Disabled,
    Guarantee,
    Budget,
    /// It has lately preempted the entry's own application.
    Truce,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rights {
    pub leaf: QueueId,
    priority: i32,
    /// The ancestors in whose other branches it may take what is above a guarantee.
    ancestors: SmallVec<[QueueId; 4]>,
    /// It may take lower priorities in its own leaf.
    pub is_within_leaf: bool,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub app: AppId,
    pub rights: Rights,
    /// When its preemption delay is over.
    pub due: Time,
    preemptors: Vec<Party>,
}

/// How many pods of lower priority run in the entry's own leaf.
pub fn lower_priorities_in_leaf(id: EntryId, layers: Layers) -> usize {
    let Layers { line, quotas, applications, .. } = layers;
    let entry = &line[id];
    let is_neighbour = |app: AppId| app != entry.app && quotas[app].queue() == entry.leaf;
    let apps = applications.apps().filter(|(app, _)| is_neighbour(*app));
    let pods = apps.flat_map(|(_, app)| &app.pods).map(|pod| &applications[*pod]);
    let pods = pods.take(MOST_EXPLAINED).filter(|pod| pod.seat.is_some());
    pods.filter(|pod| pod.membership().priority < entry.priority).count()
}

impl Scope {
    pub fn of(id: EntryId, need: &Need, layers: Layers) -> Result<Self, Bar> {
        let (entry, quotas) = (&layers.line[id], layers.quotas);
        let (tree, leaf) = (quotas.tree(), entry.leaf.ok_or(Bar::NotApplicable)?);
        let is_within_leaf = tree[leaf].spec.preempts_lower_priority;
        let is_guaranteed = tree.path(leaf).any(|queue| !tree[queue].guaranteed.is_zero());
        let is_curable = match layers.line.cause(id) {
            Some(Cause::Limit { account, scarce, .. }) => {
                *scarce != Scarce::Applications
                    && (is_within_leaf || quotas[*account].holder.is_none())
            }
            Some(Cause::Room(_) | Cause::Nodes(_) | Cause::Surroundings) => true,
            Some(Cause::ResourceQuota(_)) | None => false,
        };
        let pods = || need.request.pods().map(|pod| &layers.applications[pod]);
        if !quotas.config().queues.preemption || !is_curable || pods().next().is_none() {
            return Err(Bar::NotApplicable);
        } else if !is_guaranteed && !is_within_leaf {
            return Err(Bar::NoGuarantee);
        } else if pods().any(|pod| !pod.membership().may_preempt) {
            return Err(Bar::Never);
        } else if pods().any(|pod| pod.has_preempted) {
            return Err(Bar::HasFailed);
        }
        // Above a guarantee that the demand is within, and up to a fence, a full max or a
        // guarantee that it would pass.
        let (mut ancestors, mut is_entitled) = (SmallVec::new(), false);
        let mut bar = Bar::BeyondGuarantee;
        for id in tree.path(leaf) {
            ancestors.extend(is_entitled.then_some(id));
            let mut after = quotas[tree[id].account].settled();
            after += &need.demand;
            if tree[id].spec.max.exceeded_by(&after).is_some()
                || after.dominant_share(&tree[id].guaranteed) > 1.0
            {
                break;
            }
            is_entitled |= need.demand.dominant_share(&tree[id].guaranteed) > 0.0;
            if tree[id].spec.preemption == PreemptionPolicy::Fence {
                bar = Bar::Fenced;
                break;
            }
        }
        if ancestors.is_empty() && !is_within_leaf {
            return Err(bar);
        }
        let rights = Rights { leaf, priority: entry.priority, ancestors, is_within_leaf };
        let (due, own) = (
            entry.since + tree[leaf].spec.preemption_delay,
            layers.applications.party(entry.app, quotas),
        );
        let preemptors =
            layers.applications.protections().preemptors_of(&own, layers.now).cloned().collect();
        Ok(Self { app: entry.app, rights, due, preemptors })
    }

    /// Whether it may take from this leaf, whatever runs there.
    pub(super) fn reaches(&self, leaf: QueueId, layers: Layers) -> Result<QueueId, Protection> {
        let tree = layers.quotas.tree();
        let top = tree.common_ancestor(self.rights.leaf, leaf);
        match () {
            _ if leaf == self.rights.leaf && !self.rights.is_within_leaf => {
                Err(Protection::SameQueue)
            }
            _ if leaf != self.rights.leaf && !self.rights.ancestors.contains(&top) => {
                Err(Protection::Fence)
            }
            _ if tree[leaf].spec.preemption == PreemptionPolicy::Disabled => {
                Err(Protection::Disabled)
            }
            _ => Ok(top),
        }
    }

    /// Whether this victim may be taken as well as those already selected.
    pub(super) fn allows(&self, victim: &Victim, selection: &Selection) -> Result<(), Protection> {
        if victim.cost.class.harm == Harm::None {
            return Ok(());
        }
        let (layers, Rights { leaf: own_leaf, priority, .. }) = (selection.layers, &self.rights);
        let (tree, leaf) =
            (layers.quotas.tree(), layers.quotas[victim.app].queue().ok_or(Protection::Fence)?);
        let top = self.reaches(leaf, layers)?;
        let own = tree.priority_at(top, (*own_leaf, *priority));
        let theirs = tree.priority_at(top, (leaf, victim.cost.class.priority));
        if victim.app == self.app || theirs > own || (leaf == *own_leaf && theirs == own) {
            return Err(Protection::Priority);
        }
        let party = || layers.applications.party(victim.app, layers.quotas);
        if !self.preemptors.is_empty() && victim.ends_work() && self.preemptors.contains(&party()) {
            return Err(Protection::Truce);
        }
        selection.can_spare(victim, Some(top))
    }

    /// How many running pods each protection keeps from this entry, and how many none does.
    pub fn protections(
        &self,
        layers: Layers,
        nodes: &Nodes,
    ) -> BTreeMap<Option<Protection>, usize> {
        let (mut selection, mut counts) = (Selection::new(layers, layers.now), BTreeMap::new());
        let others = layers.applications.apps().filter(|(app, _)| *app != self.app);
        for sitter in
            others.flat_map(|(app, _)| layers.applications.sitters_of(app)).take(MOST_EXPLAINED)
        {
            if let Some(victim) = selection.victim_for(sitter, nodes) {
                *counts.entry(self.allows(&victim, &selection).err()).or_default() += 1;
            }
        }
        counts
    }
}
