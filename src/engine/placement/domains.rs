//! Chooses the zone, rack or other domain in which a request's tied members go.

use foldhash::HashMap;

use super::{Assuming, Departures, Request, Trial};
use crate::engine::framework::Shortfall;
use crate::engine::nodes::{NodeId, NodeState, SeatId};
use crate::model::{Domain, Resources, Text};

/// Bounds the domains that one plan tries: each costs the members that it seats, and this much more.
const BUDGET: usize = 20_000;
const COST_OF_A_TRY: usize = 20;
/// How many domains in which enough could leave are compared, if the budget allows.
const MOST_COMPARED: usize = 32;

type Plan = Result<Vec<SeatId>, Shortfall>;
/// A value of a label, and how many times over its nodes have room for the tied members.
type Surveyed = (Text, f64);

impl Trial<'_> {
    /// Takes the tightest preferred domain that fits, or else as few of them as it can.
    pub(super) fn seat_in_domain(&mut self, request: &Request) -> Plan {
        let Some(key) = request.open_domain() else {
            return self.seat_preferred(request).map_or_else(|| self.seat_spilling(request), Ok);
        };
        let surveyed = self.survey(request, key, |node| &node.free);
        let choices = by_fit(&surveyed, request);
        let inside = |value: &Text| Request {
            prefer_within: request.prefer_within.clone(),
            ..request.narrowed(key, vec![value.clone()])
        };
        let mut found = None;
        if request.prefer_within.is_some() {
            let mut tried = choices.iter().take(MOST_COMPARED);
            found = tried.find_map(|value| self.seat_preferred(&inside(value)));
        }
        if let Some(seats) =
            found.or_else(|| self.first_fit(&choices, |trial, it| trial.seat_spilling(&inside(it))))
        {
            return Ok(seats);
        }
        // The roomiest shows what is missing.
        let roomiest = surveyed.first().map(|(value, _)| value.clone());
        self.seat_anywhere(&request.narrowed(key, roomiest.into_iter().collect()))
    }

    /// The domain in which enough leaves at the least cost. Nothing has left when it returns.
    pub(super) fn cheapest_domain(
        &mut self,
        request: &Request,
        key: &Text,
        departures: &mut dyn Departures,
    ) -> Option<Request> {
        // A lone pod is in one domain wherever it goes.
        if request.members.len() == 1 {
            return Some(request.clone());
        }
        let drained: HashMap<_, _> =
            self.survey(request, key, |node| &node.free_of_batch).into_iter().collect();
        let mut values = self.survey(request, key, |node| &node.free);
        values.retain(|(value, _)| drained.get(value).is_some_and(|room| *room >= 1.0));
        let favourite =
            departures.favourite().and_then(|it| self.nodes().node(it)?.labels.get(key).cloned());
        values.sort_by_key(|(value, _)| Some(value) != favourite.as_ref());
        let (mut best, mut compared, mut spent) = (None, 0, 0);
        for (value, _) in values {
            let is_favourite = Some(&value) == favourite.as_ref();
            let (narrowed, before) = (request.narrowed(key, vec![value]), departures.count());
            if self.nested().plan(&narrowed, Assuming::Leaving(departures)).is_ok() {
                (compared, spent) = (compared + 1, spent + request.members.len());
                best = departures.is_cheapest_yet(is_favourite).then_some(narrowed).or(best);
            }
            spent += COST_OF_A_TRY + departures.count() - before;
            (before..departures.count()).for_each(|_| departures.retract());
            if compared == MOST_COMPARED || spent > BUDGET {
                break;
            }
        }
        best
    }

    /// In one preferred domain.
    fn seat_preferred(&mut self, request: &Request) -> Option<Vec<SeatId>> {
        let Domain { key, values } = request.prefer_within.as_ref()?;
        if !values.is_empty() {
            return self.seat_anywhere(&request.narrowed(key, values.clone())).ok();
        }
        let surveyed = self.survey(request, key, |node| &node.free);
        self.first_fit(&by_fit(&surveyed, request), |trial, value| {
            trial.seat_anywhere(&request.narrowed(key, vec![value.clone()]))
        })
    }

    fn first_fit(
        &mut self,
        choices: &[&Text],
        plan: impl Fn(&mut Self, &Text) -> Plan,
    ) -> Option<Vec<SeatId>> {
        let mut left = BUDGET;
        for value in choices {
            match plan(self, value) {
                Ok(seats) => return Some(seats),
                Err(shortfall) => {
                    left = left.checked_sub(COST_OF_A_TRY + shortfall.placed.len())?
                }
            }
        }
        None
    }

    /// In the roomiest preferred domains that are enough together, or failing that in any.
    fn seat_spilling(&mut self, request: &Request) -> Plan {
        if let Some(Domain { key, .. }) = request.prefer_within.as_ref().filter(|it| it.is_open()) {
            let (surveyed, mut room) = (self.survey(request, key, |node| &node.free), 0.0);
            let last = surveyed.iter().position(|(_, own)| {
                room += own;
                room >= 1.0 - 1e-9
            });
            let values =
                last.map(|last| surveyed[..=last].iter().map(|(value, _)| value.clone()).collect());
            if let Some(Ok(seats)) = values.map(|it| self.seat_anywhere(&request.narrowed(key, it)))
            {
                return Ok(seats);
            }
        }
        self.seat_anywhere(request)
    }

    /// The roomiest first. The kind of member that has least room counts.
    fn survey(
        &mut self,
        request: &Request,
        key: &Text,
        room: fn(&NodeState) -> &Resources,
    ) -> Vec<Surveyed> {
        let kinds: Vec<_> = request.alike().filter(|alike| alike[0].is_tied).collect();
        let mut counts = HashMap::<Text, Vec<usize>>::default();
        for (kind, alike) in kinds.iter().enumerate() {
            let (possible, nodes) = (self.possible(request, &alike[0]), self.nodes());
            let value_of = |node: NodeId| Some((node, nodes.node(node)?.labels.get(key)?));
            for (node, value) in possible.iter().filter_map(value_of) {
                let count =
                    &mut counts.entry(value.clone()).or_insert_with(|| vec![0; kinds.len()])[kind];
                *count = count.saturating_add(alike[0].requests().times_in(room(&nodes[node])));
            }
        }
        let surveyed = counts.into_iter().map(|(value, counts)| {
            let shares =
                counts.iter().zip(&kinds).map(|(count, alike)| *count as f64 / alike.len() as f64);
            (value, shares.fold(f64::INFINITY, f64::min))
        });
        let mut surveyed: Vec<_> = surveyed.collect();
        surveyed.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        surveyed
    }
}

/// The domains that may have room, the tightest first. For a lone pod it is the roomiest first,
/// since the rest of its application is yet to come.
fn by_fit<'a>(surveyed: &'a [Surveyed], request: &Request) -> Vec<&'a Text> {
    let mut roomy: Vec<_> = surveyed.iter().take_while(|(_, room)| *room >= 1.0).collect();
    if request.members.len() > 1 {
        roomy.sort_by(|a, b| a.1.total_cmp(&b.1));
    }
    roomy.into_iter().map(|(value, _)| value).collect()
}
