//! One attempt at an ask: quota, then a node for every member, then all of it or nothing.

use std::time::Duration;

use super::ask::total_requests;
use super::quota::Shortage;
use super::{Cause, Member, Wait, Want};
use crate::engine::Engine;
use crate::engine::apps::Unplaced;
use crate::engine::framework::Shortfall;
use crate::engine::gang::Heir;
use crate::engine::ids::AskId;
use crate::engine::nodes::{SeatId, Sitter};
use crate::engine::pods::Stage;
use crate::model::Resources;

/// Members tried in one call, so that events and questions never wait long.
const MEMBERS_PER_RUN: usize = 1000;
/// Each millisecond between passes pays for this many members that were tried again in vain.
const WASTE_PER_MILLISECOND: usize = 100;
/// An ask that has failed is left alone for a millisecond for this many of its members.
const MEMBERS_PER_MILLISECOND: usize = 50;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

enum Lack {
    Quota(Shortage),
    Nodes(Shortfall),
}

impl Engine {
    pub(crate) fn decide(&mut self) {
        if self.now() < self.line.resume_at {
            return;
        }
        self.line.begin_pass();
        let (mut tried, mut wasted) = (0, 0);
        while let Some(ask) = self.next_ask() {
            let was_parked = self.line.asks[ask].lane.is_some();
            let members = self.members(ask);
            let served = self.attempt(ask, &members);
            // One large ask must not use up every run.
            tried += members.len().clamp(1, MEMBERS_PER_RUN / 10);
            wasted += if was_parked && !served { members.len() } else { 0 };
            if tried >= MEMBERS_PER_RUN && self.has_decisions() {
                return;
            }
        }
        let pause = Duration::from_millis((wasted / WASTE_PER_MILLISECOND) as u64);
        self.line.resume_at = self.now() + pause.min(LONGEST_PAUSE);
    }

    fn attempt(&mut self, id: AskId, members: &[Member]) -> bool {
        self.line.asks[id].rejected = self.objection(id, members).map(Box::new);
        if self.line.asks[id].rejected.is_some() {
            self.give_up_standing(id);
            self.leave_line(id);
            if let Some(slot) = self.line.asks[id].credit.take() {
                self.retire(slot, Heir::Nobody);
            }
            self.close_if_stalled(self.line.asks[id].app);
            self.wait_on(id, &[]);
            return false;
        }
        if self.namespace_shortage(id, members).is_some() {
            let namespace = self.apps[self.line.asks[id].app].key.namespace.clone();
            self.give_up_standing(id);
            self.park(id, Cause::NamespaceQuota(namespace), None);
            self.wait_on(id, &[]);
            return false;
        }
        self.return_if_nodes_would_do(id, members);
        let demand = self.demand(id, members);
        let quota = self.secure_quota(id, &demand).map_err(Lack::Quota);
        let outcome = quota.and_then(|()| self.find_room(id, members).map_err(Lack::Nodes));
        let failure = match outcome {
            Ok(seats) => {
                self.commit(id, members, seats);
                return true;
            }
            Err(failure) => failure,
        };
        let ask = &self.line.asks[id];
        if ask.urgent && ask.want != Want::Gang && self.undo_if_reserving(ask.app) {
            return false;
        }
        self.end_reclaim(id);
        match failure {
            Lack::Quota(shortage) => self.wait_for_quota(id, members, &demand, shortage),
            Lack::Nodes(shortfall) => self.wait_for_nodes(id, members, &demand, &shortfall),
        }
        self.line.asks[id].not_before =
            self.now() + Duration::from_millis((members.len() / MEMBERS_PER_MILLISECOND) as u64);
        if !self.take_from_younger_gang(id, members) {
            self.consider_preemption(id, members, &demand);
        }
        false
    }

    /// Says why an ask waits, and shows autoscalers the members that they could not see otherwise.
    pub(super) fn wait_on(&mut self, id: AskId, unseen: &[Member]) {
        self.report(id);
        self.show_beacons(id, unseen);
    }

    /// Why no amount of waiting would help under this configuration.
    fn objection(&self, id: AskId, members: &[Member]) -> Option<Wait> {
        let rejected = |cause: String| Some(Wait::Rejected { cause: cause.into() });
        let ask = &self.line.asks[id];
        let app = &self.apps[ask.app];
        if let Want::Pod(pod) = ask.want
            && let Some(cause) = self.bars(ask.app, pod)
        {
            return rejected(cause);
        }
        match &app.placed {
            Err(Unplaced::NamespaceUnseen) => return Some(Wait::NamespaceUnseen),
            Err(Unplaced::Rejected(cause)) => return rejected(cause.to_string()),
            Ok(_) => {}
        }
        if let Some(field) = members.iter().find_map(|member| member.occupant.shape.unsupported) {
            return rejected(format!(
                "Muster cannot evaluate {field}; use another scheduler for it"
            ));
        }
        let accounts = app.accounts.iter().map(|account| &self.ledger[*account]);
        let (driver, mut total): (_, Option<Resources>) = (self.seat_of_driver(id), None);
        for account in accounts.filter(|account| !account.max.is_empty()) {
            let total = total.get_or_insert_with(|| {
                let mut total = total_requests(members);
                driver.iter().for_each(|(_, room)| total += room);
                total
            });
            if let Some((resource, max)) = account.max.exceeded_by(total) {
                let need = total.get(resource);
                return rejected(format!(
                    "{} needs {} {resource}, which is {} more than the max of {} for {}",
                    match (ask.want, &driver) {
                        (Want::Gang, _) => "the gang",
                        (_, Some(_)) => "with its driver, the pod",
                        (_, None) => "the pod",
                    },
                    resource.show(need),
                    resource.show(need - max),
                    resource.show(max),
                    account.name(),
                ));
            }
        }
        None
    }

    /// Turns the seats of a plan into seated pods and slots.
    fn commit(&mut self, id: AskId, members: &[Member], seats: Vec<SeatId>) {
        let ask = &self.line.asks[id];
        let (app, want, was_told) = (ask.app, ask.want, ask.told.is_some());
        self.start(app);
        let credit = self.remove_ask(id);
        if want == Want::Gang {
            self.begin_reserving(app, members);
        }
        for (member, seat) in members.iter().zip(seats) {
            let heir = if let Some(pod) = member.pod {
                self.stop_waiting_with_gang(pod);
                self.framework.confirm(seat, Sitter::Pod(pod));
                self.take_seat(pod, seat);
                self.pods[pod].stage = Stage::Seated { after: None };
                Heir::Pod(pod)
            } else {
                let group = member.group.expect("an absent member is of a group");
                Heir::Slot(self.new_slot(app, group, &member.occupant, Some(seat)))
            };
            if let Some(slot) = credit {
                self.hand_over(slot, heir, seat);
            }
            match heir {
                Heir::Pod(pod) => self.advance(pod),
                Heir::Slot(slot) => self.sync_placeholder(slot),
                Heir::Nobody | Heir::Ask(_) => {}
            }
        }
        if want == Want::Gang {
            self.ask_for_the_rest(app);
        }
        self.open_if_reserved(app);
        // Autoscalers must stop seeing a pod that now has its room.
        for pod in members.iter().filter_map(|member| member.pod).filter(|_| was_told) {
            if matches!(self.pods[pod].stage, Stage::Seated { .. }) {
                self.tell_pod(pod, &Wait::Seated);
            }
        }
    }
}
