//! Chooses the zone, rack or other domain in which a request's tied members go.

use foldhash::HashMap;

use super::{Assuming, Departures, Request, Trial};
use crate::engine::framework::Shortfall;
use crate::engine::nodes::{NodeId, NodeState, SeatId};
use crate::model::{Domain, Resources, Text};

/// Past the least number of domains, more are tried only while the members so far are within this.
const MOST_MEMBERS_TRIED: usize = 8000;
const LEAST_DOMAINS_TRIED: usize = 4;

/// A value of a label, and how many times over its nodes have room for the tied members.
type Surveyed = (Text, f64);

impl Request {
    fn domains_to_try(&self) -> usize {
        LEAST_DOMAINS_TRIED.max(MOST_MEMBERS_TRIED / self.members.len().max(1))
    }
}

impl Trial<'_> {
    /// Takes the tightest preferred domain that fits, or else as few of them as it can.
    pub(super) fn seat_in_domain(&mut self, request: &Request) -> Result<Vec<SeatId>, Shortfall> {
        let Some(key) = request.open_domain() else {
            return self.seat_preferred(request).map_or_else(|| self.seat_spilling(request), Ok);
        };
        let surveyed = self.survey(request, key, |node| &node.free);
        let choices = by_fit(&surveyed, request).take(request.domains_to_try());
        let choices = choices.map(|value| Request {
            prefer_within: request.prefer_within.clone(),
            ..request.narrowed(key, vec![value.clone()])
        });
        let found = choices.clone().find_map(|it| self.seat_preferred(&it));
        if let Some(seats) =
            found.or_else(|| choices.into_iter().find_map(|it| self.seat_spilling(&it).ok()))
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
        let drained: HashMap<_, _> =
            self.survey(request, key, |node| &node.free_of_batch).into_iter().collect();
        let mut values = self.survey(request, key, |node| &node.free);
        values.retain(|(value, _)| drained.get(value).is_some_and(|room| *room >= 1.0));
        let favourite =
            departures.favourite().and_then(|it| self.nodes().node(it)?.labels.get(key).cloned());
        values.sort_by_key(|(value, _)| Some(value) != favourite.as_ref());
        let (mut best, mut left) = (None, request.domains_to_try());
        for (value, _) in values {
            let is_favourite = Some(&value) == favourite.as_ref();
            let (narrowed, before) = (request.narrowed(key, vec![value]), departures.count());
            if self.nested().plan(&narrowed, Assuming::Leaving(departures)).is_ok() {
                left -= 1;
                best = departures.is_cheapest_yet(is_favourite).then_some(narrowed).or(best);
            }
            (before..departures.count()).for_each(|_| departures.retract());
            if left == 0 {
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
        let mut choices = by_fit(&surveyed, request).take(request.domains_to_try());
        choices
            .find_map(|value| self.seat_anywhere(&request.narrowed(key, vec![value.clone()])).ok())
    }

    /// In the roomiest preferred domains that are enough together, or failing that in any.
    fn seat_spilling(&mut self, request: &Request) -> Result<Vec<SeatId>, Shortfall> {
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
fn by_fit<'a>(
    surveyed: &'a [Surveyed],
    request: &Request,
) -> impl Iterator<Item = &'a Text> + Clone + use<'a> {
    let mut roomy: Vec<_> = surveyed.iter().take_while(|(_, room)| *room >= 1.0).collect();
    if request.members.len() > 1 {
        roomy.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Where more are roomy than can be tried, the roomiest is the surest.
        if let Some(rest) =
            roomy.get_mut(request.domains_to_try() - 1..).filter(|it| !it.is_empty())
        {
            rest.rotate_right(1);
        }
    }
    roomy.into_iter().map(|(value, _)| value)
}
