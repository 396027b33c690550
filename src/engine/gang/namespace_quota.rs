//! Kubernetes' ResourceQuota, which counts a placeholder and the pod that replaces it both.

use super::{Phase, Role};
use crate::engine::Engine;
use crate::engine::ids::{AppId, AskId};
use crate::engine::waiting::{Member, Trigger, Want};
use crate::model::{Quota, Resources, Text};

/// What a namespace's gangs will still ask of its ResourceQuotas.
#[derive(Default)]
struct Outlook {
    headroom: Quota,
    /// What the members that have slots will take when they come.
    to_come: Resources,
    /// What placeholders take now.
    placeholders: Resources,
}

impl Outlook {
    fn shortage(&self, need: &Resources) -> Resources {
        let short = self.headroom.iter().filter(|(resource, _)| need.get(resource) > 0);
        short
            .map(|(resource, left)| (resource.clone(), (need.get(resource) - left).max(0)))
            .collect()
    }
}

fn absent_requests(members: &[Member]) -> Resources {
    let mut total = Resources::default();
    for member in members.iter().filter(|member| member.pod.is_none()) {
        total += &member.occupant.shape.requests;
    }
    total
}

impl Engine {
    pub(crate) fn resource_quota_changed(
        &mut self,
        namespace: &Text,
        name: &Text,
        headroom: Option<Quota>,
    ) {
        let quotas = self.namespaces.headroom.entry(namespace.clone()).or_default();
        match headroom.filter(|headroom| !headroom.is_empty()) {
            Some(headroom) => drop(quotas.insert(name.clone(), headroom)),
            None => drop(quotas.remove(name)),
        }
        if quotas.is_empty() {
            self.namespaces.headroom.remove(namespace);
        }
        self.line.stir(Trigger::NamespaceQuota(namespace.clone()));
        self.namespaces.tightened.insert(namespace.clone());
    }

    /// Removes the placeholders of a namespace that has no room for the members beside them.
    pub(crate) fn make_way_in_tight_namespaces(&mut self) {
        while let Some(namespace) = self.namespaces.tightened.pop_first() {
            if self
                .outlook(&namespace)
                .is_some_and(|outlook| !outlook.shortage(&outlook.to_come).is_zero())
            {
                let cause = "the namespace's ResourceQuota has no room for both them and the pods";
                let gangs = self.namespaces.gangs.get(&namespace).cloned().unwrap_or_default();
                gangs.into_iter().for_each(|app| self.do_without_placeholders(app, cause));
            }
        }
    }

    /// By how much the ResourceQuotas would refuse a gang's absent members, even with every
    /// placeholder out of the way.
    pub(crate) fn namespace_shortage(&self, id: AskId, members: &[Member]) -> Option<Resources> {
        let ask = &self.line.asks[id];
        if ask.want != Want::Gang {
            return None;
        }
        let outlook = self.outlook(&self.apps[ask.app].key.namespace)?;
        let mut need = absent_requests(members);
        if need.is_zero() {
            return None;
        }
        need += &outlook.to_come;
        Some(outlook.shortage(&need.beyond(&outlook.placeholders))).filter(|short| !short.is_zero())
    }

    pub(super) fn lacks_headroom_for_placeholders(&self, app: AppId, members: &[Member]) -> bool {
        self.outlook(&self.apps[app].key.namespace).is_some_and(|outlook| {
            let mut need = absent_requests(members).times(2);
            let has_absent_members = !need.is_zero();
            need += &outlook.to_come;
            has_absent_members && !outlook.shortage(&need).is_zero()
        })
    }

    /// The gang keeps its slots, and holds them in memory alone.
    pub(super) fn do_without_placeholders(&mut self, app: AppId, cause: &str) {
        let has_slots = !self.apps[app].slots.is_empty();
        let Some(gang) = self.apps[app].gang.as_mut().filter(|gang| !gang.bare && has_slots) else {
            return;
        };
        if !matches!(gang.phase, Phase::Reserving | Phase::Running) {
            return;
        }
        gang.bare = true;
        gang.unshown.clear();
        if let Some(pod) = self.apps[app].pods.first() {
            self.notify(
                *pod,
                "NoPlaceholders",
                format!("its gang's slots are held without placeholders: {cause}"),
            );
        }
        self.apps[app].slots.clone().into_iter().for_each(|slot| self.sync_placeholder(slot));
        self.open_if_reserved(app);
    }

    fn outlook(&self, namespace: &Text) -> Option<Outlook> {
        let quotas = self.namespaces.headroom.get(namespace)?.values();
        let headroom =
            quotas.flat_map(Quota::iter).map(|(resource, left)| (resource.clone(), left)).collect();
        let mut outlook = Outlook { headroom, ..Outlook::default() };
        let apps = self.namespaces.gangs.get(namespace).into_iter().flatten();
        for slot in apps.flat_map(|app| &self.apps[*app].slots).map(|slot| &self.slots[*slot]) {
            let is_for_absent = match slot.role {
                Role::Unused => true,
                Role::Credit(ask) => matches!(self.line.asks[ask].want, Want::Absent(_)),
                Role::Beacon | Role::Leaving(_) => false,
            };
            if is_for_absent {
                outlook.to_come += &slot.member.shape.requests;
            }
            if slot
                .placeholder
                .as_ref()
                .is_some_and(|shown| shown.pod.is_some() || slot.role == Role::Beacon)
            {
                outlook.placeholders += &slot.size;
            }
        }
        Some(outlook)
    }
}
