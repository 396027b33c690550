//! The cheapest victims that make room and quota for a whole entry, if any do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cache::{Cache, Prices};
use super::victims::{Cost, Harm, Selection, Victim};
use super::{Layers, Scope};
use crate::engine::applications::VICTIMS_GO_WITHIN;
use crate::engine::ids::{AccountId, AppId};
use crate::engine::line::{Eviction, Need};
use crate::engine::nodes::{NodeId, NodeSet, Nodes, SeatId, Sitter};
use crate::engine::placement::{Assuming, Departures, Placement, Ranking, Trial};
use crate::model::{Resource, Resources};

/// Sparing needless victims plans the entry once for each. Past this many steps it is left out.
const MAX_SPARING_STEPS: usize = 250_000;

pub struct Plan {
    pub victims: Vec<Victim>,
    pub eviction: Eviction,
}

pub struct Search<'a> {
    pub scope: &'a Scope,
    pub need: &'a Need,
    pub selection: Selection<'a>,
    prices: Prices,
    /// Some queue in reach has something to give.
    has_borrower: bool,
    /// Of the domains that have been compared.
    least_cost: Option<Cost>,
}

/// Changes nothing but the cache.
pub fn search(
    scope: &Scope,
    need: &Need,
    layers: Layers,
    placement: &mut Placement,
    cache: &mut Cache,
) -> Option<Plan> {
    let mut limits =
        layers.quotas.accounts_of(scope.app).map(|(_, it)| (it.applications, it.max_applications));
    if !need.is_open && limits.any(|(open, max)| max.is_some_and(|max| open >= max)) {
        return None;
    }
    let as_of = cache.refresh(layers.now);
    let has_borrower = scope.rights.is_within_leaf
        || cache.borrowers(layers).any(|it| scope.reaches(it, layers).is_ok());
    let key = (scope.rights.clone(), need.request.members[0].occupant.shape.clone());
    // A gang's members change the prices for each other, so only a lone pod's are kept.
    let is_lone = need.request.members.len() == 1 && need.request.within.is_empty();
    let known = cache.take_prices(&key).filter(|_| is_lone);
    let mut trial = placement.trial();
    layers.line.held_seats().for_each(|seat| trial.lift(seat));
    let mut search = Search {
        scope,
        need,
        selection: Selection::new(layers, as_of),
        prices: Prices::default(),
        has_borrower,
        least_cost: None,
    };

    let mut is_enough = known.is_some_and(|prices| search.greedily(prices, &mut trial));
    is_enough = is_enough || search.greedily(Prices::default(), &mut trial);
    is_enough |= has_borrower && search.improve(is_enough, &mut trial);
    let Some(nodes) = is_enough.then(|| trial.plan(&need.request, Assuming::Now).ok()).flatten()
    else {
        cache.note_fruitless(search.selection.looks, layers.now);
        return None;
    };
    if is_lone {
        cache.keep_prices(key, search.prices);
    }
    Some(plan_for(search.selection.taken, &nodes, need, &mut trial))
}

fn plan_for(victims: Vec<Victim>, nodes: &[NodeId], need: &Need, trial: &mut Trial) -> Plan {
    let mut room = BTreeMap::<NodeId, Resources>::new();
    need.request
        .members
        .iter()
        .zip(nodes)
        .for_each(|(it, node)| *room.entry(*node).or_default() += it.requests());
    // What a whole application frees beyond the entry's need is there for others to count on.
    let mut awaited = Vec::new();
    for victim in &victims {
        for (at, (sitter, seat)) in victim.seats.iter().enumerate() {
            trial.lower(*seat);
            let node = trial.nodes()[*seat].node;
            let is_spare = victim.is_whole()
                && room.get(&node).is_none_or(|it| it.fits_in(&trial.nodes()[node].free));
            let is_last_hope =
                at + 1 == victim.seats.len() && awaited.iter().all(|(_, needs)| !needs);
            if !is_spare {
                trial.lift(*seat);
            }
            awaited.push((*sitter, !is_spare || is_last_hope));
        }
    }
    let ends_work = victims.iter().any(Victim::ends_work);
    Plan {
        victims,
        eviction: Eviction { victims: awaited, room, ends_work, patience: VICTIMS_GO_WITHIN },
    }
}

impl Search<'_> {
    pub fn lawful_victim(&mut self, sitter: Sitter, nodes: &Nodes) -> Option<Victim> {
        let victim = self.selection.victim_for(sitter, nodes)?;
        self.scope.allows(&victim, &self.selection).is_ok().then_some(victim)
    }

    pub fn take(&mut self, victim: Victim, trial: &mut Trial) {
        victim.seat_ids().for_each(|seat| trial.lift(seat));
        self.selection.take(victim);
    }

    pub fn put_back(&mut self, at: usize, trial: &mut Trial) -> Victim {
        let victim = self.selection.put_back(at);
        victim.seat_ids().for_each(|seat| trial.lower(seat));
        victim
    }

    /// Puts back all but the first `kept` victims.
    pub fn truncate(&mut self, kept: usize, trial: &mut Trial) {
        (kept..self.selection.taken.len()).rev().for_each(|at| drop(self.put_back(at, trial)));
    }

    pub fn is_enough(&self, trial: &mut Trial) -> bool {
        self.lacking_quota().is_none() && trial.plan(&self.need.request, Assuming::Now).is_ok()
    }

    /// The pods and slots of other applications, in no order.
    pub fn all_sitters(&self) -> impl Iterator<Item = Sitter> + use<'_> {
        let (layers, scope) = (self.selection.layers, self.scope);
        let is_reached = move |app: AppId| {
            layers.quotas[app].queue().is_some_and(|leaf| scope.reaches(leaf, layers).is_ok())
        };
        let apps = layers
            .applications
            .apps()
            .filter(move |(app, _)| *app != scope.app && is_reached(*app));
        apps.flat_map(move |(app, _)| layers.applications.sitters_of(app))
    }

    /// Clears the cheapest node for each member, and then quota. Takes nothing if that fails.
    fn greedily(&mut self, prices: Prices, trial: &mut Trial) -> bool {
        (self.prices, self.least_cost) = (prices, None);
        let request = &self.need.request;
        let has_room = trial.plan(request, Assuming::Now).is_ok()
            || (self.has_borrower && trial.plan(request, Assuming::Leaving(self)).is_ok());
        let is_enough = has_room && self.clear_quota(trial);
        if !is_enough {
            self.truncate(0, trial);
        } else if (2..=MAX_SPARING_STEPS / request.members.len())
            .contains(&self.selection.taken.len())
        {
            self.spare_the_needless(trial);
        }
        is_enough
    }

    /// The lowest limit that the demand would pass.
    fn lacking_quota(&self) -> Option<(AccountId, Resource)> {
        let demand = &self.need.demand;
        self.selection.layers.quotas.accounts_of(self.scope.app).find_map(|(id, account)| {
            let mut bounds = account.max.iter().filter(|(resource, _)| demand.get(resource) > 0);
            let (resource, _) = bounds
                .find(|(it, max)| self.selection.usage(id).get(it) + demand.get(it) > *max)?;
            Some((id, resource.clone()))
        })
    }

    /// Small victims can use up what a queue has above its guarantee and still not be enough. So
    /// if the cheapest fail, the largest are tried.
    fn clear_quota(&mut self, trial: &mut Trial) -> bool {
        let Some((_, resource)) = self.lacking_quota() else { return true };
        if !self.has_borrower {
            return false;
        }
        let for_room = self.selection.taken.len();
        let mut cheapest = self
            .prices
            .sitters
            .take()
            .unwrap_or_else(|| self.sitters_by(|it| it.cost, trial.nodes()));
        let is_enough = self.take_for_quota(&mut cheapest, trial);
        self.prices.sitters = Some(cheapest);
        is_enough || {
            self.truncate(for_room, trial);
            let by_size = |it: &Victim| (it.cost.class, Reverse(it.size.get(&resource)), it.cost);
            let mut largest = self.sitters_by(by_size, trial.nodes());
            self.take_for_quota(&mut largest, trial)
        }
    }

    /// The least last.
    fn sitters_by<K: Ord>(&mut self, key: impl Fn(&Victim) -> K, nodes: &Nodes) -> Vec<Sitter> {
        let sitters: Vec<_> = self.all_sitters().collect();
        let keyed = sitters
            .into_iter()
            .filter_map(|it| Some(Reverse((key(&self.lawful_victim(it, nodes)?), it))));
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|Reverse((_, sitter))| sitter).collect()
    }

    fn take_for_quota(&mut self, sitters: &mut Vec<Sitter>, trial: &mut Trial) -> bool {
        let quotas = self.selection.layers.quotas;
        while let Some((account, resource)) = self.lacking_quota() {
            let helps = |it: &Victim| {
                it.cost.class.harm != Harm::None
                    && it.size.get(&resource) > 0
                    && quotas[it.app].accounts.contains(&account)
            };
            let mut sitters = std::iter::from_fn(|| sitters.pop());
            let Some(victim) =
                sitters.find_map(|it| self.lawful_victim(it, trial.nodes()).filter(helps))
            else {
                return false;
            };
            self.take(victim, trial);
        }
        true
    }

    /// Puts back each victim, the costliest first, without which the entry still fits.
    fn spare_the_needless(&mut self, trial: &mut Trial) {
        self.selection.taken.sort_by_key(|victim| victim.cost);
        for at in (0..self.selection.taken.len()).rev() {
            let (app, later) = (self.selection.taken[at].app, &self.selection.taken[at + 1..]);
            // A pod cannot stay behind when the rest of its application goes.
            if later.iter().all(|other| other.app != app || !other.is_whole()) {
                let victim = self.put_back(at, trial);
                if !self.is_enough(trial) {
                    self.take(victim, trial);
                }
            }
        }
    }

    /// The cheapest victims whose going leaves room for `requests` on a node, the largest first.
    /// Where it has the room already, that is the cheapest one, since a plugin must be refusing.
    fn victims_on(
        &mut self,
        node: NodeId,
        requests: &Resources,
        nodes: &Nodes,
    ) -> Option<(Cost, Vec<Victim>)> {
        let victims =
            nodes.seats_on(node).filter_map(|seat| self.lawful_victim(seat.sitter, nodes));
        let mut victims: Vec<_> = victims.collect();
        victims.sort_by_key(|victim| (victim.cost, victim.seats[0].0));
        victims.dedup_by(|a, b| a.seats[0] == b.seats[0]);
        let frees = |victim: &Victim| {
            let mut room = Resources::default();
            victim
                .seat_ids()
                .filter(|seat| nodes[*seat].node == node)
                .for_each(|seat| room += &nodes[seat].room);
            room
        };
        let mut free = nodes[node].free.clone();
        let alone = victims.iter().find(|victim| {
            let mut room = frees(victim);
            room += &free;
            requests.fits_in(&room)
        });
        let alone = alone.map(|victim| (victim.cost, vec![victim.clone()]));
        let enough = victims.iter().position(|victim| {
            free += &frees(victim);
            requests.fits_in(&free)
        })?;
        victims.truncate(enough + 1);
        for at in (0..enough).rev() {
            free -= &frees(&victims[at]);
            if requests.fits_in(&free) {
                victims.remove(at);
            } else {
                free += &frees(&victims[at]);
            }
        }
        victims.sort_by_key(|victim| Reverse(victim.size.dominant_share(requests).to_bits()));
        let together =
            (victims.iter().fold(Cost::NOTHING, |cost, victim| cost.plus(victim.cost)), victims);
        Some(alone.filter(|(cost, _)| *cost <= together.0).unwrap_or(together))
    }
}

impl Departures for Search<'_> {
    fn begin(&mut self, nodes: &Nodes, possible: &NodeSet, requests: &Resources, _: usize) {
        let request = &self.need.request;
        if self.prices.nodes.is_none() || request.members.len() > 1 || !request.within.is_empty() {
            let large_enough =
                possible.iter().filter(|node| requests.fits_in(&nodes[*node].free_of_batch));
            let costs = large_enough
                .filter_map(|node| Some((self.victims_on(node, requests, nodes)?.0, node)));
            self.prices.nodes = Some(costs.collect::<Ranking<_>>());
        }
    }

    fn best_node(
        &mut self,
        nodes: &Nodes,
        among: &NodeSet,
        requests: &Resources,
    ) -> Option<NodeId> {
        let mut ranking = self.prices.nodes.take()?;
        let cost = |node| {
            among.contains(node).then(|| self.victims_on(node, requests, nodes))?.map(|it| it.0)
        };
        let best = ranking.cheapest(cost);
        self.prices.nodes = Some(ranking);
        best
    }

    fn next(&mut self, nodes: &Nodes, node: NodeId, requests: &Resources) -> Option<Vec<SeatId>> {
        let victim = self.victims_on(node, requests, nodes)?.1.into_iter().next()?;
        let seats = victim.seat_ids().collect();
        self.selection.take(victim);
        Some(seats)
    }

    fn retract(&mut self) {
        self.selection.put_back(self.selection.taken.len() - 1);
    }

    fn count(&self) -> usize {
        self.selection.taken.len()
    }

    fn is_cheapest_yet(&mut self, _: bool) -> bool {
        let cost = self.selection.cost();
        let is_least = self.least_cost.is_none_or(|it| cost < it);
        self.least_cost = self.least_cost.filter(|_| !is_least).or(Some(cost));
        is_least
    }
}
