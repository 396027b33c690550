//! A [`Wait`] in full: the facts behind it, and what would end it.

use super::amounts::listed;
use super::{Explanation, counted, span};
use crate::engine::apps::Unplaced;
use crate::engine::health::{Evidence, ExclusionView, Health, Scope};
use crate::engine::ids::AskId;
use crate::engine::timers::Timer;
use crate::engine::waiting::{Member, Want};
use crate::engine::{Engine, NodeWait, Wait};
use crate::model::AppKey;

const SHOWN_EXCLUSIONS: usize = 5;
const SHOWN_EVIDENCE: usize = 3;

impl Explanation {
    pub(super) fn waits(&mut self, subject: &str, wait: Wait) {
        self.summary = match &wait {
            Wait::Nodes(NodeWait { members: 1, requests, diagnosis, .. }) => {
                let cause = diagnosis.blocked.as_ref().map(ToString::to_string);
                let cause = cause.unwrap_or_else(|| format!("none can take {requests} now"));
                format!("{subject} is waiting for a node: {cause}.")
            }
            Wait::Nodes(NodeWait { members, placed, .. }) => format!(
                "{subject} is waiting for nodes: its gang starts whole, and {placed} of its {members} members would fit now."
            ),
            Wait::NamespaceQuota { .. } => format!("{subject} is waiting: {wait}."),
            _ if wait.to_string().starts_with("waiting") => format!("{subject} is {wait}."),
            _ => format!("{subject} {wait}."),
        };
        match &wait {
            Wait::NamespaceQuota { short_by } => {
                let namespace = &self.namespace;
                self.advise(format!("Raise the ResourceQuota of namespace {namespace} by {short_by}."));
                self.advise("Or wait for other pods of the namespace to end.");
            }
            Wait::Inferring => self.advise(
                "Wait a moment. If the gang cannot be sized, its pods are scheduled singly.",
            ),
            Wait::Preempting { .. } => {
                self.advise("Wait for them to stop. The room that they free is kept for it.");
            }
            Wait::Seated => self.advise(
                "Wait a moment. If this lasts, look at the events of the pod and of its volume claims.",
            ),
            _ => {}
        }
        self.wait = Some(wait);
    }
}

impl Engine {
    pub(super) fn explain_ask(&mut self, id: AskId, subject: &str, out: &mut Explanation) {
        let wait = self.wait_of(id);
        let members = self.members(id);
        match &wait {
            Wait::Rejected { .. } => self.explain_rejection(id, &members, out),
            Wait::Quota(wait) => {
                let ahead = self.explain_place(id, out);
                self.explain_limits(id, &members, wait, &ahead, out);
                self.explain_preemption(id, out);
            }
            Wait::Nodes(wait) => {
                self.explain_place(id, out);
                self.explain_nodes(id, wait, out);
                self.explain_preemption(id, out);
            }
            _ => {}
        }
        out.waits(subject, wait);
    }

    fn explain_rejection(&self, id: AskId, members: &[Member], out: &mut Explanation) {
        let ask = &self.line.asks[id];
        let is_barred = matches!(ask.want, Want::Pod(pod) if self.bars(ask.app, pod).is_some());
        if is_barred {
            out.advise("Correct the pod, and create it again.");
        } else if let Err(Unplaced::Rejected(_)) = self.apps[ask.app].placed {
            out.advise(
                "Submit it again with a `queue` label that names a leaf which its user may use.",
            );
            out.advise("Or change the queues, ACLs or placement rules: it is looked at again on each edit.");
        } else if members.iter().any(|member| member.occupant.shape.unsupported.is_some()) {
            out.advise("Create it again without that field, or for another scheduler.");
        } else {
            self.explain_maxima(id, members, out);
        }
    }

    fn explain_nodes(&self, id: AskId, wait: &NodeWait, out: &mut Explanation) {
        let NodeWait { members, placed, requests, diagnosis, .. } = wait;
        if let Some(cause) = &diagnosis.blocked {
            out.note("Nodes", format!("none can help: {cause}"));
            return out.advise("Put that right: it is tried again at once.");
        }
        let what = match (members, placed) {
            (1, _) => format!("for {requests}"),
            (_, 0) => format!("for a member of {requests}"),
            _ => format!("with {placed} placed, for the next member of {requests}"),
        };
        match diagnosis.nodes {
            0 => out.note("Nodes", "the cluster has none"),
            nodes => out.note("Nodes", format!("{what}, of {}:", counted(nodes, "node"))),
        }
        for refused in &diagnosis.refused {
            out.note("Nodes", format!("{} {}", refused.count, refused.reason));
        }
        let nodes = self.framework.nodes();
        let mut sizes = nodes.all().iter().filter_map(|node| Some(&nodes.node(node)?.allocatable));
        let is_too_large = diagnosis.nodes > 0 && !sizes.any(|size| requests.fits_in(size));
        if is_too_large {
            out.note("Nodes", "none is large enough, even when empty");
        } else if let Some(shortage) = &diagnosis.short_by {
            out.note("Nodes", format!("the roomiest is short by {shortage}"));
        }
        if let Some(app) = &wait.held_for {
            out.note("Nodes", format!("some room is held for {app}, which is ahead of it"));
        }
        if wait.aside {
            out.note("Nodes", "no useful node has come, so it has stepped aside and holds nothing");
        }

        if wait.drains {
            out.advise(match (&wait.held_for, wait.holds) {
                (Some(app), _) => format!("Wait for {app} to start, and for running work to end."),
                (None, true) => {
                    "Wait for running work to end. Nodes are held for it as they drain.".into()
                }
                (None, false) => "Wait for running work to end.".into(),
            });
        }
        let add = if wait.drains { "Or add" } else { "Add" };
        let missing = counted(members.saturating_sub(*placed), "pod");
        out.advise(format!("{add} nodes with room for {missing} of {requests}."));
        // Lack of room is one of the refusals whenever there is a shortage to report.
        if !is_too_large && diagnosis.refused.len() > usize::from(diagnosis.short_by.is_some()) {
            out.advise("Or change the pod or the nodes, so that the rules above refuse fewer.");
        } else if !wait.drains && diagnosis.nodes > 0 {
            out.advise("Or submit it again with smaller requests.");
        }
        self.explain_exclusions(&self.apps[self.line.asks[id].app].key, out);
        if let Some(ExclusionView { node, .. }) = out.exclusions.first().filter(|_| !is_too_large) {
            out.advise(format!("Or, if the node is sound, run `muster nodes readmit {node}`."));
        }
    }

    fn explain_exclusions(&self, app: &AppKey, out: &mut Explanation) {
        let Some(health) = self.plugin::<Health>() else { return };
        let mut binding = health.exclusions(self.framework.nodes());
        binding.retain(|view| match &view.exclusion.scope {
            Scope::Everyone => true,
            Scope::Namespace { namespace } => *namespace == app.namespace,
            Scope::Application { namespace, application } => {
                *namespace == app.namespace && *application == app.id
            }
        });
        let total = binding.len();
        binding.truncate(SHOWN_EXCLUSIONS);
        for ExclusionView { node, exclusion, on_trial, .. } in &binding {
            let standing = match on_trial {
                true => "on trial".into(),
                false => format!("{} left", span(exclusion.until.since(self.now()))),
            };
            let (scope, reason) = (&exclusion.scope, &exclusion.reason);
            out.note("Excluded", format!("{node}, for {scope} ({standing}): {reason}"));
            let latest = exclusion.evidence.iter().rev().take(SHOWN_EVIDENCE);
            let failures = latest.map(|Evidence { pod, cause, .. }| format!("{pod} ({cause})"));
            if !exclusion.evidence.is_empty() {
                let failures = listed(failures, exclusion.evidence.len());
                out.note("Excluded", format!("failed there: {failures}"));
            }
        }
        if total > binding.len() {
            out.note("Excluded", format!("and {} more; see `muster nodes`", total - binding.len()));
        }
        out.exclusions = binding;
    }

    fn explain_preemption(&self, id: AskId, out: &mut Explanation) {
        let Some(queue) = self.queue_of(id).filter(|_| self.timers.is_pending(Timer::Preempt(id)))
        else {
            return;
        };
        let due = self.line.asks[id].since + self.tree.queues[queue].spec.preemption_delay;
        out.note(
            "Preemption",
            if self.now() < due {
                let wait = span(due.since(self.now()));
                format!("in {wait} it may preempt, if that keeps its queue within its guarantee")
            } else {
                "it is within its queue's guarantee, but too little can be preempted to fit it"
                    .into()
            },
        );
    }
}
