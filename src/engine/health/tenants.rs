//! What is known of a namespace across nodes: which it avoids (step 1), and whether it is failing
//! on all of them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::failure::Failure;
use super::recent::Recent;
use crate::engine::nodes::{NodeId, NodeSet};
use crate::model::{Text, Time};

/// Failures on this many nodes, with no good news between, may well have one cause.
const SEVERAL_NODES: usize = 3;

#[derive(Default)]
struct Tenant {
    avoided: NodeSet,
    avoided_until: VecDeque<(Time, NodeId)>,
    /// Where its pods have failed since any of them last did well.
    failing: NodeSet,
    failing_since: Time,
    /// The latest stretch in which that was most of the cluster.
    outage: Option<RangeInclusive<Time>>,
}

impl Tenant {
    fn stop_avoiding(&mut self, node: NodeId) {
        if self.avoided.contains(node) {
            self.avoided.remove(node);
            self.avoided_until.retain(|(_, other)| *other != node);
        }
    }
}

/// Only namespaces that have had a failure are in here.
#[derive(Default)]
pub struct Tenants(Recent<Text, Tenant>);

impl Tenants {
    pub fn note_failure(&mut self, failure: &Failure, cluster_size: usize) {
        let tenant = self.0.renew(failure.namespace().clone());
        if tenant.failing.is_empty() {
            tenant.failing_since = failure.at;
        }
        tenant.failing.insert(failure.node);
        if tenant.failing.len() >= SEVERAL_NODES.max(cluster_size / 2 + 1) {
            tenant.outage = Some(tenant.failing_since..=failure.at);
        }
    }

    pub fn note_good_news(&mut self, namespace: &Text) {
        if let Some(tenant) = self.0.get_mut(namespace) {
            tenant.failing.clear();
        }
    }

    pub fn is_failing_widely(&self, namespace: &Text) -> bool {
        self.0.get(namespace).is_some_and(|tenant| tenant.failing.len() >= SEVERAL_NODES)
    }

    pub fn was_in_outage(&self, failure: &Failure) -> bool {
        let outage = self.0.get(failure.namespace()).and_then(|tenant| tenant.outage.as_ref());
        outage.is_some_and(|outage| outage.contains(&failure.at))
    }

    pub fn avoid(&mut self, namespace: &Text, node: NodeId, until: Time) {
        let tenant = self.0.renew(namespace.clone());
        tenant.stop_avoiding(node);
        tenant.avoided.insert(node);
        tenant.avoided_until.push_back((until, node));
    }

    pub fn avoided(&mut self, namespace: &Text, now: Time) -> Option<&NodeSet> {
        let tenant = self.0.get_mut(namespace)?;
        while let Some((_, node)) = tenant.avoided_until.pop_front_if(|(until, _)| *until <= now) {
            tenant.avoided.remove(node);
        }
        (!tenant.avoided_until.is_empty()).then_some(&tenant.avoided)
    }

    pub fn forget(&mut self, node: NodeId) {
        self.0.values_mut().for_each(|tenant| tenant.stop_avoiding(node));
    }
}
