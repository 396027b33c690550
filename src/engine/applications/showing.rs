//! What autoscalers are shown of an entry that lacks nodes: each missing member once, and nothing else.
//!
//! This file chooses the form and its timing. [`super::unbound`] and [`super::stakes`] make the pods.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::stakes::Stake;
use super::unbound::Tie;
use super::{Applications, Context};
use crate::engine::framework::Shortfall;
use crate::engine::ids::{EntryId, SlotId};
use crate::engine::line::Cause;
use crate::engine::nodes::NodeId;
use crate::engine::placement::{Member, Request};
use crate::model::{Text, Time, WaitReason};

/// Nodes come one by one, and following each would cost writes and race the autoscaler.
const UPDATE_AFTER: Duration = Duration::from_secs(15);
/// An entry of this many members is costly to hide and to show again.
const LARGE: usize = 20;
/// A large one that has stepped aside stays shown for this long after it loses its quota, and once
/// hidden stays so for the second span.
const LINGER: Duration = Duration::from_mins(1);
const STAY_HIDDEN: Duration = Duration::from_mins(5);
/// The first and the longest pause. An autoscaler takes up to ten minutes to remove an idle node.
const REST: (Duration, Duration) = (Duration::from_mins(15), Duration::from_hours(2));
const AFTER_REFUSAL: (Duration, Duration) = (Duration::from_mins(1), Duration::from_mins(30));
/// Kubernetes keeps whole seconds.
const SAME_MOMENT: Duration = Duration::from_secs(1);

/// How an attempt fell short of nodes.
#[derive(Clone, Copy)]
pub struct Lack<'a> {
    pub request: &'a Request,
    pub shortfall: &'a Shortfall,
    /// The nodes with room that is refused for a cause which autoscalers cannot see.
    pub misleading: &'a [NodeId],
}

impl Lack<'_> {
    /// Whether its own pods would lead an autoscaler to count on, or to buy, the wrong nodes.
    fn is_misleading(&self) -> bool {
        !self.misleading.is_empty() || self.request.settled_domain().is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Pods show themselves as `Unschedulable`, and unbound placeholders show the absent members.
    #[default]
    Plain,
    /// Unbound placeholders show all members, so that they can attract each other.
    Whole,
    /// Unbound placeholders show the members that found no room, and avoid the staked nodes.
    Remainder,
    /// Nothing is shown, so that nodes which did not start the gang are given back.
    Resting { until: Time },
}

#[derive(Debug, Default)]
pub struct Showing {
    pub(super) form: Form,
    /// In the order of their groups.
    pub(super) unbound: Vec<SlotId>,
    /// What those count for in the namespace's budget.
    pub(super) weight: usize,
    pub(super) stakes: Vec<Stake>,
    /// How many members had room when the stakes were last set.
    pub(super) staked_for: usize,
    /// Misleading room has been staked, so an autoscaler would also move its pods there.
    pub(super) has_misleading_room: bool,
    pub(super) next_update: Time,
    /// These are as of the last update.
    size: usize,
    was_close: bool,
    was_aside: bool,
    asking_since: Time,
    quota_lost_at: Option<Time>,
    hidden_until: Time,
    rests: u32,
    /// How many times in a row its placeholders were refused. While there are any, only one is made.
    pub(super) refusals: u32,
    refused_until: Time,
}

/// What is shown in one namespace.
#[derive(Debug, Default)]
pub struct Shown {
    /// Those that have unbound placeholders.
    pub(super) entries: BTreeSet<EntryId>,
    pub(super) weight: usize,
    /// How many stakes each node has.
    pub(super) staked: HashMap<NodeId, u32>,
}

/// A pause that doubles with each round.
fn pause((first, longest): (Duration, Duration), rounds: &mut u32) -> Duration {
    *rounds += 1;
    first.saturating_mul(2_u32.saturating_pow(*rounds - 1)).min(longest)
}

impl Applications {
    pub(super) fn showing(&self, id: EntryId) -> Option<&Showing> {
        self.waiters[id].showing.as_deref()
    }

    pub(super) fn showing_mut(&mut self, id: EntryId) -> &mut Showing {
        self.waiters[id].showing.get_or_insert_default()
    }

    pub(super) fn namespace_of(&self, id: EntryId) -> &Text {
        &self.apps[self.waiters[id].app].key.namespace
    }

    pub(super) fn change_shown(&mut self, id: EntryId, change: impl FnOnce(&mut Shown)) {
        let namespace = self.namespace_of(id).clone();
        let shown = self.shown.entry(namespace.clone()).or_default();
        change(shown);
        if shown.entries.is_empty() && shown.staked.is_empty() {
            self.shown.remove(&namespace);
        }
    }

    /// Tells the entry's pods that it lacks nodes, and autoscalers what it lacks.
    pub(super) fn show_lack(&mut self, id: EntryId, lack: Lack, cx: &mut Context) {
        let is_lone_pod = matches!(&*lack.request.members, [only] if only.pod.is_some());
        if is_lone_pod && !lack.is_misleading() {
            self.hide(id, cx);
            return self.report(id, cx);
        }
        let (now, is_aside) = (cx.now(), cx.line[id].has_stepped_aside());
        let showing = self.showing_mut(id);
        showing.quota_lost_at = None;
        if is_aside && now < showing.hidden_until {
            return cx.line.retry_by(id, showing.hidden_until);
        }
        let is_due = now >= showing.next_update || is_aside != showing.was_aside;
        let is_settled = showing.form == Form::Plain && !lack.shortfall.is_close;
        if !is_due && (!is_settled || lack.is_misleading() || is_aside) {
            cx.line.retry_by(id, showing.next_update);
        }
        if is_due {
            let form = self.choose_form(id, lack, cx);
            self.set_form(id, form);
        }
        self.report(id, cx);
        if !self.reported(id).is_some_and(|it| it.reason == WaitReason::Unschedulable) {
            self.hide(id, cx);
        } else if is_due && !self.is_forming(id) {
            self.update_showing(id, lack, cx);
        }
    }

    /// Tells the pods of an entry that waits for something else than nodes.
    pub(super) fn show_nothing(&mut self, id: EntryId, cx: &mut Context) {
        let has_lost_quota = cx.line[id].has_stepped_aside()
            && matches!(cx.line.cause(id), Some(Cause::Limit { .. }));
        let showing = self.waiters[id].showing.as_mut();
        if let Some(showing) = showing.filter(|it| has_lost_quota && it.size >= LARGE) {
            let until = *showing.quota_lost_at.get_or_insert(cx.now()) + LINGER;
            if cx.now() < until {
                return cx.line.retry_by(id, until);
            }
            showing.hidden_until = cx.now() + STAY_HIDDEN;
        }
        self.hide(id, cx);
        self.report(id, cx);
    }

    /// Takes away all that is shown of the entry. A rest goes on.
    pub(super) fn hide(&mut self, id: EntryId, cx: &mut Context) {
        let Some(showing) = &mut self.waiters[id].showing else { return };
        (showing.next_update, showing.size, showing.was_close) = Default::default();
        if !matches!(showing.form, Form::Resting { .. }) {
            self.set_form(id, Form::Plain);
        }
        self.set_unbound(id, Vec::new(), cx);
        self.pull_stakes(id, |_| true, cx);
    }

    /// What is shown of the entry no longer agrees with it.
    pub(super) fn show_afresh(&mut self, id: EntryId, at: Time, cx: &mut Context) {
        if let Some(showing) = &mut self.waiters[id].showing {
            showing.next_update = showing.next_update.min(at);
            cx.line.retry_by(id, at);
        }
    }

    /// Until the next try the entry's pods show themselves, and its absent members go unseen.
    pub(super) fn showing_refused(&mut self, id: EntryId, cause: &str, cx: &mut Context) {
        let showing = self.showing_mut(id);
        showing.refused_until = cx.now() + pause(AFTER_REFUSAL, &mut showing.refusals);
        if showing.refusals == 1 {
            let message = format!(
                "autoscalers cannot be shown all that it lacks, because a placeholder was refused: {cause}"
            );
            self.notify_app(self.waiters[id].app, "PlaceholderRefused", message, cx);
        }
        self.hide(id, cx);
        self.show_afresh(id, cx.now(), cx);
    }

    /// The entry that this unbound placeholder or stake shows.
    pub(super) fn entry_shown_by(&self, slot: SlotId) -> Option<EntryId> {
        let has_it = |it: &Showing| {
            it.unbound.contains(&slot) || it.stakes.iter().any(|stake| stake.slot == slot)
        };
        let mut entries = self.apps[self.slots[slot].app].entries.iter().copied();
        entries.find(|entry| self.showing(*entry).is_some_and(has_it))
    }

    /// Whether its members are still being created, or their shapes are still being found out.
    fn is_forming(&self, id: EntryId) -> bool {
        self.apps[self.waiters[id].app].gang.as_ref().is_some_and(|gang| gang.is_forming())
    }

    fn set_form(&mut self, id: EntryId, form: Form) {
        let was_plain = std::mem::replace(&mut self.showing_mut(id).form, form) == Form::Plain;
        if was_plain != (form == Form::Plain) {
            self.report_afresh(id);
        }
    }

    fn choose_form(&mut self, id: EntryId, lack: Lack, cx: &mut Context) -> Form {
        if let Some(until) = self.rests_until(id, lack, cx) {
            return Form::Resting { until };
        }
        let Some(showing) = self.showing(id).filter(|it| cx.now() >= it.refused_until) else {
            return Form::Plain;
        };
        let (members, allowance) = (&lack.request.members, self.allowance(id, cx.scene()));
        let can_show =
            |members: &[&Member]| self.count_within(id, members, &allowance) == members.len();
        let absent: Vec<_> = members.iter().filter(|it| it.pod.is_none()).collect();
        let needs_remainder = || {
            lack.is_misleading()
                || showing.form == Form::Remainder
                || (showing.was_close && lack.shortfall.is_close)
                || !(self.is_forming(id) || can_show(&absent))
        };
        match self.tie_of(id, lack.request) {
            _ if !can_show(&[&members[lack.shortfall.stuck]]) => Form::Plain,
            Some(Tie::Node) => Form::Whole,
            // The domain that it has begun in may be one that cannot grow.
            Some(Tie::Domain) if cx.line[id].has_stepped_aside() => Form::Whole,
            Some(Tie::Domain) => Form::Remainder,
            None if needs_remainder() => Form::Remainder,
            None => Form::Plain,
        }
    }

    /// A gang rests once nodes have come for it and then no more, and it has stepped aside.
    fn rests_until(&mut self, id: EntryId, lack: Lack, cx: &mut Context) -> Option<Time> {
        let (now, is_aside) = (cx.now(), cx.line[id].has_stepped_aside());
        let waits_since = self.reported(id).map_or(now, |told| told.since);
        let waiter = &mut self.waiters[id];
        let showing = waiter.showing.get_or_insert_default();
        if let Form::Resting { until } = showing.form {
            if is_aside && now < until {
                return Some(until);
            }
            (showing.asking_since, waiter.scale_up) = (now, None);
            cx.line.ask_again(id);
        }
        let used = lack.shortfall.placed.iter().filter(|_| is_aside);
        let created = used.filter_map(|(_, node)| Some(cx.placement.nodes().node(*node)?.created));
        let newest = created.max().filter(|at| *at > waits_since + SAME_MOMENT)?;
        let gives_up_at = newest.max(showing.asking_since) + cx.settings().step_aside_after;
        if now < gives_up_at {
            cx.line.retry_by(id, gives_up_at);
            return None;
        }
        let length = pause(REST, &mut showing.rests);
        let message = format!(
            "nodes came for only {} of its {} members, so autoscalers may take them back; it asks again in {}",
            lack.shortfall.placed.len(),
            lack.request.members.len(),
            humantime::format_duration(length),
        );
        self.notify_app(self.waiters[id].app, "NodesGivenBack", message, cx);
        Some(now + length)
    }

    fn update_showing(&mut self, id: EntryId, lack: Lack, cx: &mut Context) {
        let (now, Lack { request, shortfall, .. }) = (cx.now(), lack);
        self.preview_again(self.waiters[id].app, cx);
        let showing = self.showing_mut(id);
        (showing.next_update, showing.size) = (now + UPDATE_AFTER, request.members.len());
        (showing.was_close, showing.was_aside) =
            (shortfall.is_close, cx.line[id].has_stepped_aside());
        let (form, refused_until) = (showing.form, showing.refused_until);
        let mut is_shown: Vec<_> = match form {
            Form::Resting { until } => {
                cx.line.retry_by(id, until);
                Vec::new()
            }
            _ if now < refused_until => {
                cx.line.retry_by(id, refused_until);
                Vec::new()
            }
            Form::Plain => request.members.iter().map(|it| it.pod.is_none()).collect(),
            Form::Whole | Form::Remainder => vec![true; request.members.len()],
        };
        if form == Form::Remainder {
            shortfall.placed.iter().for_each(|(member, _)| is_shown[*member] = false);
            // The first node settles the domain, and its stake then draws the others there.
            if shortfall.placed.is_empty() && self.tie_of(id, request).is_some() {
                is_shown.iter_mut().enumerate().for_each(|(at, it)| *it = at == shortfall.stuck);
            }
        } else if form == Form::Plain && shortfall.is_close {
            cx.line.retry_by(id, now + UPDATE_AFTER);
        }
        let members = request.members.iter().zip(is_shown).filter(|(_, is_shown)| *is_shown);
        self.show_unbound(id, request, members.map(|(member, _)| member).collect(), cx);
        match form {
            Form::Remainder => self.set_stakes(id, lack, cx),
            _ => self.pull_stakes(id, |_| true, cx),
        }
    }
}
