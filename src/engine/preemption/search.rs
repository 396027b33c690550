//! The cheapest victims that make room and quota for a whole ask, if any do.

use super::victims::{Cost, Harm, Trial, Victim};
use crate::config::PreemptionPolicy;
use crate::engine::Engine;
use crate::engine::ids::{AskId, QueueId};
use crate::engine::nodes::{NodeId, NodeSet, SeatId, Sitter};
use crate::engine::waiting::{Member, candidate};
use crate::model::{Resource, Resources};

/// How many nodes that could be cleared for a member are compared.
const NODES_COMPARED: usize = 32;
/// How many of those are compared again the next time.
const NODES_SHORTLISTED: usize = 24;
/// Sparing needless victims plans the ask once for each. Past this many steps it is left out.
const MAX_SPARING_STEPS: usize = 250_000;

pub struct Plan {
    pub victims: Vec<Victim>,
    /// Where each member would go.
    pub nodes: Vec<NodeId>,
}

/// Carries over from one comparison of nodes to the next, so that none goes over spent nodes again
/// and none forgets cheap victims that have been seen.
#[derive(Debug, Default)]
pub struct Shortlist {
    cheapest: Vec<NodeId>,
    /// Where the walk through the other nodes goes on.
    resume_at: Option<NodeId>,
}

struct Search<'a> {
    ask: AskId,
    leaf: QueueId,
    demand: &'a Resources,
    scope: Vec<QueueId>,
    trial: Trial,
    shortlist: Shortlist,
}

impl Engine {
    /// Changes nothing.
    pub(super) fn search_for_victims(
        &mut self,
        id: AskId,
        members: &[Member],
        demand: &Resources,
        scope: Vec<QueueId>,
    ) -> Option<Plan> {
        let leaf = self.queue_of(id)?;
        let mut search = Search {
            ask: id,
            leaf,
            demand,
            scope,
            trial: Trial::default(),
            shortlist: std::mem::take(&mut self.protections.shortlist),
        };
        self.lift_holds();
        let is_enough = self.clear_room(&mut search, members) && self.clear_quota(&mut search);
        if is_enough && search.trial.taken.len() * members.len() <= MAX_SPARING_STEPS {
            self.spare_the_needless(&mut search, members);
        }
        let nodes = is_enough.then(|| self.nodes_for(id, members)).flatten();
        self.protections.shortlist = search.shortlist;
        let victims = self.end_trial(search.trial);
        Some(Plan { victims, nodes: nodes? })
    }

    fn nodes_for(&mut self, id: AskId, members: &[Member]) -> Option<Vec<NodeId>> {
        let seats = self.plan(id, members).ok()?;
        Some(seats.into_iter().map(|seat| self.framework.vacate(seat).node).collect())
    }

    fn clear_room(&mut self, search: &mut Search, members: &[Member]) -> bool {
        if self.nodes_for(search.ask, members).is_some() {
            return true;
        }
        let mut runs: Vec<_> = Member::runs(members).collect();
        let capacity = self.framework.nodes().capacity();
        runs.sort_by_key(|alike| {
            std::cmp::Reverse(alike[0].occupant.shape.requests.dominant_share(capacity).to_bits())
        });
        let mut seats = Vec::new();
        let is_enough = runs.into_iter().all(|alike| {
            let mut untried = None;
            alike.iter().all(|member| {
                let seat = self.clear_room_for(search, member, &mut untried);
                seats.extend(seat);
                seat.is_some()
            })
        });
        self.framework.vacate_all(seats);
        is_enough
    }

    /// Takes victims until the member fits somewhere, and seats it there.
    fn clear_room_for(
        &mut self,
        search: &mut Search,
        member: &Member,
        untried: &mut Option<NodeSet>,
    ) -> Option<SeatId> {
        let mut clearing: Option<NodeId> = None;
        loop {
            let ask = &self.line.asks[search.ask];
            let pod = candidate(member, ask, &self.apps[ask.app], self.effects.now);
            if let Some(node) = self.framework.find(&pod) {
                return Some(self.framework.seat(node, &member.occupant, Sitter::Tentative));
            }
            // The neighbours that rule a node out may be victims themselves.
            let untried = untried.get_or_insert_with(|| {
                match member.occupant.shape.depends_on_neighbours() {
                    true => self.framework.equipped(&pod),
                    false => self.framework.allowed(&pod),
                }
            });
            let requests = &member.occupant.shape.requests;
            let node = match clearing {
                Some(node) => node,
                None => self.cheapest_node(search, requests, untried)?,
            };
            clearing = Some(node);
            if let Some(victim) = self.victims_on(node, search).into_iter().next() {
                self.take(victim, &mut search.trial);
            } else {
                untried.remove(node);
                clearing = None;
            }
        }
    }

    /// Drops from `untried` the nodes that it finds cannot be cleared.
    fn cheapest_node(
        &self,
        search: &mut Search,
        requests: &Resources,
        untried: &mut NodeSet,
    ) -> Option<NodeId> {
        let mut options = Vec::new();
        let (all, seen) = (untried.clone(), std::mem::take(&mut search.shortlist.cheapest));
        let others = all.iter_from(search.shortlist.resume_at).filter(|node| !seen.contains(node));
        for node in seen.iter().copied().filter(|node| all.contains(*node)).chain(others) {
            match self.cost_of_clearing(node, requests, search) {
                Some(cost) => options.push((cost, node)),
                None => untried.remove(node),
            }
            if options.len() == NODES_COMPARED {
                search.shortlist.resume_at = Some(node);
                break;
            }
        }
        options.sort_unstable();
        let cheapest = options.into_iter().take(NODES_SHORTLISTED).map(|(_, node)| node);
        search.shortlist.cheapest = cheapest.collect();
        search.shortlist.cheapest.first().copied()
    }

    fn cost_of_clearing(
        &self,
        node: NodeId,
        requests: &Resources,
        search: &mut Search,
    ) -> Option<Cost> {
        let nodes = self.framework.nodes();
        if !requests.fits_in(&nodes[node].free_of_batch) {
            return None;
        }
        let (mut free, mut pods) = (nodes[node].free.clone(), 0);
        for victim in self.victims_on(node, search) {
            let seats = victim.sitters.iter().filter_map(|sitter| self.seat_of(*sitter));
            seats
                .filter(|seat| nodes[*seat].node == node)
                .for_each(|seat| free += &nodes[seat].room);
            pods += victim.cost.pods;
            if requests.fits_in(&free) {
                return Some(Cost { pods, ..victim.cost });
            }
        }
        None
    }

    /// Cheapest first.
    fn victims_on(&self, node: NodeId, search: &mut Search) -> Vec<Victim> {
        let sitters = self.framework.nodes().seats_on(node).map(|seat| seat.sitter);
        let mut victims: Vec<_> =
            sitters.filter_map(|sitter| self.lawful_victim(sitter, search)).collect();
        victims.sort_by_key(|victim| (victim.cost, victim.app));
        victims.dedup_by(|a, b| a.sitters == b.sitters);
        victims
    }

    fn lawful_victim(&self, sitter: Sitter, search: &mut Search) -> Option<Victim> {
        let victim = self.victim_for(sitter, &mut search.trial)?;
        if victim.cost.harm == Harm::None {
            return Some(victim);
        }
        let leaf = self.apps[victim.app].queue()?;
        let top = self.tree.common_ancestor(search.leaf, leaf);
        let asker = (search.leaf, self.line.asks[search.ask].key.priority);
        let is_lawful = search.scope.contains(&top)
            && self.tree.queues[leaf].spec.preemption != PreemptionPolicy::Disabled
            && self.tree.priority_at(top, (leaf, victim.cost.priority))
                <= self.tree.priority_at(top, asker)
            && self.can_spare(&victim, Some(top), &search.trial);
        is_lawful.then_some(victim)
    }

    fn clear_quota(&mut self, search: &mut Search) -> bool {
        let mut sitters: Option<Vec<Sitter>> = None;
        while let Some((queue, resource)) = self.lacking_quota(search) {
            let Some(queue) = queue else { return false };
            let sitters = sitters.get_or_insert_with(|| {
                let leaf = Some(search.leaf);
                let apps = self.apps.table.iter().filter(|(_, app)| app.queue() != leaf);
                let all = apps.flat_map(|(app, _)| self.sitters_of(app));
                let mut priced: Vec<_> = all
                    .filter_map(|sitter| Some((self.lawful_victim(sitter, search)?.cost, sitter)))
                    .collect();
                priced.sort_by_key(|(cost, _)| std::cmp::Reverse(*cost));
                priced.into_iter().map(|(_, sitter)| sitter).collect()
            });
            let helps = |victim: &Victim| {
                let mut path =
                    self.apps[victim.app].queue().into_iter().flat_map(|leaf| self.tree.path(leaf));
                victim.cost.harm != Harm::None
                    && victim.size.get(&resource) > 0
                    && path.any(|above| above == queue)
            };
            let mut cheapest_first = std::iter::from_fn(|| sitters.pop());
            let Some(victim) =
                cheapest_first.find_map(|sitter| self.lawful_victim(sitter, search).filter(helps))
            else {
                return false;
            };
            self.take(victim, &mut search.trial);
        }
        true
    }

    /// The lowest limit that the demand would pass. No victim helps with a user's own, which has no queue here.
    fn lacking_quota(&self, search: &Search) -> Option<(Option<QueueId>, Resource)> {
        let app = &self.apps[self.line.asks[search.ask].app];
        app.accounts.iter().find_map(|id| {
            let account = &self.ledger[*id];
            let queue =
                self.tree.path(search.leaf).find(|queue| self.tree.queues[*queue].account == *id);
            let mut after = account.settled();
            after += search.demand;
            queue
                .and_then(|queue| search.trial.removed.get(&queue))
                .into_iter()
                .for_each(|removed| after -= removed);
            let mut bounds =
                account.max.iter().filter(|(resource, _)| search.demand.get(resource) > 0);
            bounds
                .find(|(resource, max)| after.get(resource) > *max)
                .map(|(resource, _)| (queue, resource.clone()))
        })
    }

    /// Puts back each victim, the costliest first, without which the ask still fits.
    fn spare_the_needless(&mut self, search: &mut Search, members: &[Member]) {
        search.trial.taken.sort_by_key(|(victim, _)| victim.cost);
        for at in (0..search.trial.taken.len()).rev() {
            let victim = self.spare_victim(at, &mut search.trial);
            if self.lacking_quota(search).is_some() || self.nodes_for(search.ask, members).is_none()
            {
                self.take_again(victim, &mut search.trial);
            }
        }
    }
}
