//! Whether an entry may preempt, and if not, what protects those in its way.

use super::{Explanation, View, counted, span};
use crate::config::PreemptionPolicy;
use crate::engine::ids::EntryId;
use crate::engine::line::Need;
use crate::engine::preemption::{Bar, Layers, Protection, Scope, lower_priorities_in_leaf};

const TOPIC: &str = "Preemption";

impl View<'_> {
    /// True if it is going to preempt.
    pub(super) fn explain_preemption(
        &self,
        id: EntryId,
        need: &Need,
        has_victims: bool,
        out: &mut Explanation,
    ) -> bool {
        let Self { now, quotas, line, applications, .. } = *self;
        let layers = Layers { now, quotas, line, applications };
        let scope = Scope::of(id, need, layers);
        let Ok(scope) = scope.map_err(|bar| explain_bar(bar, id, layers, out)) else {
            return false;
        };
        let mut counts = scope.protections(layers, self.placement.nodes());
        let unprotected = counts.remove(&None).is_some();
        match (unprotected, has_victims) {
            (true, true) => {
                let wait = span(scope.due.since(now));
                out.note(
                    TOPIC,
                    format!("in {wait} it may preempt, which would make room for all of it"),
                );
                return true;
            }
            (true, false) => out.note(TOPIC, "too little can be preempted to fit it"),
            (false, _) => out.note(TOPIC, "nothing that runs can be preempted for it"),
        }
        let tree = quotas.tree();
        let is_fenced = (tree.path(scope.rights.leaf))
            .any(|it| tree[it].spec.preemption == PreemptionPolicy::Fence);
        for (protection, count) in counts.into_iter().filter_map(|(it, count)| Some((it?, count))) {
            let (what, remedy) = wording(protection, is_fenced);
            out.note(TOPIC, format!("protected: {} {what}", counted(count, "pod")));
            out.advise(format!("Or {remedy}."));
        }
        false
    }
}

fn explain_bar(bar: Bar, id: EntryId, layers: Layers, out: &mut Explanation) {
    match bar {
        Bar::NotApplicable => return,
        Bar::Never => return out.note(TOPIC, "none: it has preemptionPolicy: Never"),
        Bar::HasFailed => {
            let until = "until the pod or the configuration is changed";
            let why = "it has preempted once, and failed to start";
            return out.note(TOPIC, format!("no more {until}: {why}"));
        }
        Bar::NoGuarantee => {}
        Bar::BeyondGuarantee => {
            out.note(TOPIC, "none: it would take its queue beyond its guarantee")
        }
        Bar::Fenced => {
            out.note(TOPIC, "none: it may take nothing outside its preemption fence");
            out.advise("Or remove preemption.policy: fence from its queues.");
        }
    }
    let count = lower_priorities_in_leaf(id, layers);
    if count > 0 {
        let pods = counted(count, "pod");
        out.note(TOPIC, format!("protected: {pods} of lower priority in its own queue"));
        out.advise("Or set muster.dev/preempt-lower-priority on its queue.");
    }
}

/// What protects some pods, and the setting that would change it.
fn wording(protection: Protection, is_fenced: bool) -> (&'static str, &'static str) {
    match protection {
        Protection::SameQueue => (
            "in its own queue",
            "set muster.dev/preempt-lower-priority on its queue, and give it a higher PriorityClass",
        ),
        Protection::Priority => (
            "whose priority is not lower",
            "give it a higher PriorityClass, or its queue a higher priority.offset",
        ),
        Protection::Fence if !is_fenced => (
            "in other queues, since it would go beyond its own guarantee",
            "raise the guarantee of its queues",
        ),
        Protection::Fence => (
            "outside its preemption fence or its guarantee",
            "raise the guarantee of its queues, or remove preemption.policy: fence from them",
        ),
        Protection::Disabled => (
            "in queues that are never preempted",
            "remove preemption.policy: disabled from those queues",
        ),
        Protection::Guarantee => {
            ("within their queues' guarantees", "lower those queues' guarantees")
        }
        Protection::Truce => {
            ("of work that has just preempted it", "wait until 30 minutes after that")
        }
        Protection::Budget => ("by PodDisruptionBudgets", "loosen those PodDisruptionBudgets"),
    }
}
