//! What the REST API, the dashboard, the metrics and `explain` are told.

use super::roster::{Entry, Standing};
use super::{Counters, ExclusionView, Health, Scope};
use crate::engine::framework::{Advice, Candidate};
use crate::engine::nodes::{NodeId, Nodes};
use crate::engine::wording::span;
use crate::model::{AppKey, Text};

const SHOWN_EXCLUSIONS: usize = 5;

impl Health {
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Why nothing is heard of an application's tasks, if its driver is followed and cannot be read.
    pub fn blindness(&self, app: &AppKey) -> Option<&Text> {
        self.executors.blindness(app)
    }

    pub(super) fn exclusions_of(&self, node: NodeId, nodes: &Nodes) -> Vec<ExclusionView> {
        let view = |entry: &Entry| ExclusionView {
            node: nodes[node].name.clone(),
            exclusion: entry.exclusion.clone(),
            manual: entry.standing == Standing::Manual,
            on_trial: entry.is_on_trial(),
        };
        self.roster.of(node).iter().map(view).collect()
    }

    /// The exclusions that bind a pod.
    pub(super) fn advise_on(&self, pod: &Candidate, nodes: &Nodes, advice: &mut Advice) {
        let all = self.roster.nodes().flat_map(|node| self.exclusions_of(node, nodes));
        let binds = |view: &ExclusionView| match &view.exclusion.scope {
            Scope::Everyone => true,
            Scope::Namespace { namespace } => *namespace == pod.app.namespace,
            Scope::Application { namespace, application } => {
                *namespace == pod.app.namespace && *application == pod.app.id
            }
        };
        let mut binding: Vec<_> = all.filter(binds).collect();
        binding.sort_by(|a, b| a.node.cmp(&b.node));
        let unlisted = binding.len().saturating_sub(SHOWN_EXCLUSIONS);
        binding.truncate(SHOWN_EXCLUSIONS);
        for ExclusionView { node, exclusion, on_trial, .. } in &binding {
            let standing = match on_trial {
                true => "on trial".into(),
                false => format!("{} left", span(exclusion.until.since(pod.now))),
            };
            let (scope, reason) = (&exclusion.scope, &exclusion.reason);
            advice.note("Excluded", format!("{node}, for {scope} ({standing}): {reason}"));
        }
        if unlisted > 0 {
            advice.note("Excluded", format!("and {unlisted} more; see `muster nodes`"));
        }
        if let Some(ExclusionView { node, .. }) = binding.first() {
            advice.remedy(format!("if the node is sound, run `muster nodes readmit {node}`"));
        }
        advice.exclusions.append(&mut binding);
    }
}
