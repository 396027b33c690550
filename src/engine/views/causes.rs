//! A [`Wait`] in full: the facts behind it, and what would end it.

use super::{Explanation, View, Waiting, counted, listed};
use crate::engine::applications::{NodeWait, QuotaWait, Wait, Want};
use crate::engine::exclusion::{Evidence, ExclusionView};
use crate::engine::ids::EntryId;
use crate::engine::placement::Request;
use crate::engine::quota::Unplaced;
use crate::model::AppKey;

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
            Wait::NamespaceQuota { short_by } if short_by.is_zero() => {
                self.advise("Wait for the earlier applications of the namespace to start.");
            }
            Wait::NamespaceQuota { short_by } => {
                let namespace = &self.namespace;
                self.advise(format!("Raise the ResourceQuota of namespace {namespace} by {short_by}."));
                self.advise("Or wait for other pods of the namespace to end.");
            }
            Wait::Paused { queue } => self.advise(format!(
                "Have an administrator of the queue run `muster queues resume {queue}`, or remove muster.dev/paused from it."
            )),
            Wait::Inferring => self.advise("Wait a moment. An event says if they cannot be read."),
            Wait::Unsized { .. } => self.advise(
                "Create or mend that object, or let Muster read it. It is tried again every few seconds.",
            ),
            Wait::Preempting { .. } => {
                self.advise("Wait for them to stop. The room that they free is kept for it.");
            }
            Wait::Seated => self.advise(
                "Wait a moment. If this lasts, look at the events of the pod and of its claims.",
            ),
            _ => {}
        }
        self.wait = Some(wait);
    }
}

impl View<'_> {
    pub(super) fn explain_entry(
        &self,
        Waiting { entry: id, mut wait, has_victims }: Waiting,
        subject: &str,
        out: &mut Explanation,
    ) {
        let need = self.applications.need(id, self.scene());
        match &wait {
            Wait::Rejected { .. } => self.explain_rejection(id, &need.request, out),
            Wait::Quota(wait) => {
                let ahead = self.explain_place(id, out);
                self.explain_limits(id, &need, wait, &ahead, out);
            }
            Wait::Nodes(wait) => {
                self.explain_place(id, out);
                self.explain_nodes(&need.request, wait, out);
            }
            _ => {}
        }
        if matches!(wait, Wait::Quota(_) | Wait::Nodes(_)) {
            let is_too_large = matches!(&wait, Wait::Nodes(it) if self.is_too_large(it));
            if !is_too_large && self.explain_preemption(id, &need, has_victims, out) {
                out.note("Start", "as soon as the work that it preempts has stopped");
            } else {
                self.explain_expected_start(id, out);
            }
        }
        if let Wait::Quota(QuotaWait { behind: Some(other), .. })
        | Wait::Nodes(NodeWait { held_for: Some(other), .. }) = &mut wait
        {
            match self.sees(&other.namespace) {
                true => drop(out.mentions.insert(self.label_of(other), other.clone())),
                false => *other = AppKey::default(),
            }
        }
        out.waits(subject, wait);
    }

    fn explain_rejection(&self, id: EntryId, request: &Request, out: &mut Explanation) {
        let (app, members) = (self.applications[id].app, &request.members);
        let is_barred = |entry: &EntryId| matches!(self.applications[*entry].want, Want::Pod(pod) if self.applications.bars(app, pod, self.scene()).is_some());
        let is_barred = is_barred(&id)
            || (self.applications[id].want == Want::Gang
                && self.applications[app].entries.iter().any(is_barred));
        if is_barred {
            out.advise("Correct the pod, and create it again.");
        } else if let Err(Unplaced::Rejected(_)) = self.quotas[app].placed {
            out.advise(
                "Submit it again with a `queue` label that names a leaf which its user may use.",
            );
            out.advise("Or change the queues, ACLs or placement rules: it is looked at again on each edit.");
        } else if members.iter().any(|member| member.occupant.shape.unsupported.is_some()) {
            out.advise("Create it again without that field, or for another scheduler.");
        } else {
            self.explain_maxima(id, request, out);
        }
    }

    /// Whether no node could take the member even when empty.
    fn is_too_large(&self, wait: &NodeWait) -> bool {
        let nodes = self.placement.nodes();
        let mut sizes = nodes.all().iter().filter_map(|node| Some(&nodes.node(node)?.allocatable));
        wait.diagnosis.nodes > 0 && !sizes.any(|size| wait.requests.fits_in(size))
    }

    fn explain_nodes(&self, request: &Request, wait: &NodeWait, out: &mut Explanation) {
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
        let (nodes, is_too_large) = (self.placement.nodes(), self.is_too_large(wait));
        if is_too_large {
            out.note("Nodes", "none is large enough, even when empty");
        } else if let Some(shortage) = &diagnosis.short_by {
            out.note("Nodes", format!("the roomiest is short by {shortage}"));
        }
        let held_for = wait.held_for.as_ref().map(|app| self.label_of(app));
        if let Some(app) = &held_for {
            out.note("Nodes", format!("some room is reserved for {app}, which is ahead of it"));
        }
        let mut seats = nodes.all().iter().flat_map(|node| nodes.seats_on(node));
        if !wait.drains
            && !is_too_large
            && seats.any(|it| it.run.is_some() && it.expected_end(self.now).is_none())
        {
            out.note("Nodes", "services keep some of the room, and are not expected to end");
        }
        if wait.aside {
            out.note(
                "Nodes",
                "no useful node has come, so it has stepped aside: nothing is reserved for it",
            );
        }

        if wait.drains {
            out.advise(match (&held_for, wait.holds) {
                (Some(app), _) => format!("Wait for {app} to start, and for running work to end."),
                (None, true) => {
                    "Wait for running work to end. Room is reserved for it as it comes free.".into()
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
        let member = request.members.iter().find(|member| member.requests() == requests);
        let Some(advice) = member.map(|it| self.placement.advice(&request.candidate(it, self.now)))
        else {
            return;
        };
        advice.facts.into_iter().for_each(|(topic, line)| out.note(topic, line));
        for remedy in advice.remedies.iter().filter(|_| !is_too_large) {
            out.advise(format!("Or {remedy}."));
        }
        out.exclusions = self.visible_exclusions(advice.exclusions);
        for ExclusionView { node, exclusion, .. } in &out.exclusions.clone() {
            let latest = exclusion.evidence.iter().rev().take(SHOWN_EVIDENCE);
            let failures = latest.map(|Evidence { pod, cause, .. }| format!("{pod} ({cause})"));
            if !exclusion.evidence.is_empty() {
                let failures = listed(failures, exclusion.evidence.len());
                out.note("Excluded", format!("failed on {node}: {failures}"));
            }
        }
    }
}
