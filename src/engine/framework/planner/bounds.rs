//! Arithmetic that rules out a placement without trying it.

use foldhash::HashMap;

use super::kinds::Kind;
use crate::engine::framework::Framework;
use crate::engine::nodes::{NodeId, NodeSet};
use crate::model::{Resources, Text};

/// What some kinds of member need together.
struct Demand {
    total: Resources,
    /// A node with less than this is of no use to any of them.
    least: Resources,
    eligible: NodeSet,
}

impl Framework {
    /// False if the nodes lack the room, for one kind or for all together.
    pub(super) fn may_have_room(&mut self, kinds: &[&Kind], within: Option<&NodeSet>) -> bool {
        if !kinds.iter().all(|kind| self.has_room_for(kind, within)) {
            return false;
        }
        let Demand { total: mut lacking, least, mut eligible } = self.demand(kinds);
        within.inspect(|within| eligible.keep_only(within));
        self.nodes.with_room(&least, &eligible).any(|node| {
            lacking = lacking.beyond(&self.nodes[node].free);
            lacking.is_zero()
        })
    }

    /// The values of a label whose nodes have enough free in sum, the roomiest first. Each has a
    /// node on which one of the kinds could start.
    pub(super) fn roomy_domains(&mut self, key: &str, kinds: &[&Kind]) -> Vec<Text> {
        let mut openings = NodeSet::default();
        kinds.iter().for_each(|kind| openings.add_all(&self.allowed(&kind.sample)));
        if openings.is_empty() {
            return Vec::new();
        }
        let Demand { total, least, eligible } = self.demand(kinds);
        let value_of = |node: NodeId| self.nodes.node(node)?.labels.get(key);
        let mut domains: HashMap<&Text, (Resources, bool)> = HashMap::default();
        for node in self.nodes.with_room(&least, &eligible) {
            let Some(value) = value_of(node) else { continue };
            let (free, is_open) = domains.entry(value).or_default();
            *free += &self.nodes[node].free.beyond(&Resources::default());
            *is_open |= openings.contains(node);
        }
        let enough =
            domains.into_iter().filter(|(_, (free, is_open))| *is_open && total.fits_in(free));
        let mut ranked: Vec<_> = enough
            .map(|(value, (free, _))| (total.dominant_share(&free).to_bits(), value))
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, value)| value.clone()).collect()
    }

    fn has_room_for(&mut self, kind: &Kind, within: Option<&NodeSet>) -> bool {
        let mut eligible = self.eligible(&kind.sample);
        within.inspect(|within| eligible.keep_only(within));
        let (requests, mut lacking) = (&kind.shape().requests, kind.members.len());
        self.nodes.with_room(requests, &eligible).any(|node| {
            lacking = lacking.saturating_sub(requests.times_in(&self.nodes[node].free));
            lacking == 0
        })
    }

    fn demand(&mut self, kinds: &[&Kind]) -> Demand {
        let (mut total, mut eligible) = (Resources::default(), NodeSet::default());
        let mut least = kinds.first().map(|kind| kind.shape().requests.clone()).unwrap_or_default();
        for kind in kinds {
            let requests = &kind.shape().requests;
            total += &requests.times(kind.members.len());
            least -= &least.beyond(requests);
            eligible.add_all(&self.eligible(&kind.sample));
        }
        Demand { total, least, eligible }
    }
}
