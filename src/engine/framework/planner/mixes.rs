//! Packing a few kinds of member tightly, as autoscalers do: a mix of kinds for one node after another.

use foldhash::HashSet;

use super::in_members_order;
use super::kinds::Kind;
use crate::engine::framework::{Candidate, Framework};
use crate::engine::nodes::{NodeId, NodeSet, SeatId, Sitter};
use crate::model::{Resource, Resources};

const MOST_KINDS: usize = 6;
const MOST_NODES: usize = 512;
/// How many mixes may be weighed, for one node and in all.
const MOST_MIXES: (usize, usize) = (2_000, 20_000);

/// How many there are of each kind.
type Mix = [usize; MOST_KINDS];

struct Bin {
    node: NodeId,
    free: Resources,
    /// How many of each kind it takes, by itself.
    takes: Mix,
    /// The same of it and all later ones together.
    rest: (Resources, Mix),
}

struct Packing<'a> {
    sizes: Vec<&'a Resources>,
    /// What one of each kind takes of the scarce resources.
    worth: Vec<f64>,
    bins: &'a [Bin],
    chosen: Vec<Mix>,
    dead_ends: HashSet<(usize, Mix)>,
    mixes_left: usize,
}

impl Framework {
    /// Only room is weighed. The filters have the last word on each seat.
    pub(super) fn pack_in_mixes(
        &mut self,
        members: &[Candidate],
        kinds: &[Kind],
    ) -> Option<Vec<SeatId>> {
        if !(2..=MOST_KINDS).contains(&kinds.len()) {
            return None;
        }
        let bins = self.bins_for(kinds)?;
        let sizes: Vec<_> = kinds.iter().map(|kind| &kind.shape().requests).collect();
        let wanted = std::array::from_fn(|at| kinds.get(at).map_or(0, |kind| kind.members.len()));
        let (demand, supply) = (total(&sizes, &wanted), &bins.first()?.rest.0);
        let worth = |size: &&Resources| {
            let scarcity = |it: &Resource| demand.get(it) as f64 / (supply.get(it) as f64).powi(2);
            size.iter().map(|(it, amount)| amount as f64 * scarcity(&it)).sum()
        };
        let worth = sizes.iter().map(worth).collect();
        let (chosen, dead_ends) = Default::default();
        let mut packing =
            Packing { sizes, worth, bins: &bins, chosen, dead_ends, mixes_left: MOST_MIXES.1 };
        packing.fill(wanted).then_some(())?;

        let mut seated = Vec::with_capacity(members.len());
        for (at, kind) in kinds.iter().enumerate() {
            let mixes = bins.iter().zip(&packing.chosen);
            let nodes = mixes.flat_map(|(bin, mix)| std::iter::repeat_n(bin.node, mix[at]));
            for (member, node) in kind.members.iter().zip(nodes) {
                if !self.fits(&members[*member], node) {
                    self.vacate_all(in_members_order(seated));
                    return None;
                }
                seated
                    .push((*member, self.seat(node, members[*member].occupant, Sitter::Tentative)));
            }
        }
        Some(in_members_order(seated))
    }

    /// The smallest first, since those have the fewest mixes to choose from.
    fn bins_for(&mut self, kinds: &[Kind]) -> Option<Vec<Bin>> {
        let allowed: Vec<_> = kinds.iter().map(|kind| self.allowed(&kind.sample)).collect();
        let mut useful = NodeSet::default();
        for (kind, allowed) in kinds.iter().zip(&allowed) {
            let roomy = self.nodes.with_room(&kind.shape().requests, allowed);
            roomy.take(MOST_NODES + 1).for_each(|node| useful.insert(node));
        }
        let bin = |node: NodeId| {
            let free = self.nodes[node].free.beyond(&Resources::default());
            let takes = std::array::from_fn(|at| {
                let kind = kinds.get(at).filter(|_| allowed[at].contains(node));
                kind.map_or(0, |it| it.shape().requests.times_in(&free).min(it.members.len()))
            });
            Bin { node, takes, free, rest: Default::default() }
        };
        let mut bins: Vec<_> =
            Some(useful).filter(|it| it.len() <= MOST_NODES)?.iter().map(bin).collect();
        bins.sort_by_key(|bin| bin.takes.iter().sum::<usize>());
        let mut rest = <(Resources, Mix)>::default();
        for bin in bins.iter_mut().rev() {
            rest.0 += &bin.free;
            rest.1 = std::array::from_fn(|at| rest.1[at] + bin.takes[at]);
            bin.rest = rest.clone();
        }
        Some(bins)
    }
}

fn total(sizes: &[&Resources], mix: &Mix) -> Resources {
    let mut total = Resources::default();
    sizes.iter().zip(mix).for_each(|(size, count)| total += &size.times(*count));
    total
}

impl Packing<'_> {
    /// Chooses a mix for each further bin, until none of `left` is left.
    fn fill(&mut self, left: Mix) -> bool {
        if left == Mix::default() {
            return true;
        }
        let at = self.chosen.len();
        let Some(bin) = self.bins.get(at) else { return false };
        let may_fit = left.iter().zip(&bin.rest.1).all(|(left, takes)| left <= takes)
            && total(&self.sizes, &left).fits_in(&bin.rest.0);
        if !may_fit || !self.dead_ends.insert((at, left)) {
            return false;
        }
        let most = std::array::from_fn(|kind| left[kind].min(bin.takes[kind]));
        let mut mixes = Vec::new();
        self.list_mixes(0, Mix::default(), &most, bin.free.clone(), &mut mixes);
        self.mixes_left = self.mixes_left.saturating_sub(mixes.len());
        let worth =
            |mix: &Mix| self.worth.iter().zip(mix).map(|(it, n)| it * *n as f64).sum::<f64>();
        mixes.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        mixes.into_iter().any(|mix| {
            self.chosen.push(mix);
            let is_done = self.fill(std::array::from_fn(|kind| left[kind] - mix[kind]));
            self.chosen.truncate(if is_done { usize::MAX } else { at });
            is_done
        })
    }

    /// Every count of each kind but the last, which takes all that it can.
    fn list_mixes(
        &self,
        kind: usize,
        mut mix: Mix,
        most: &Mix,
        free: Resources,
        into: &mut Vec<Mix>,
    ) {
        let Some(size) = self.sizes.get(kind) else { return into.push(mix) };
        let fitting = size.times_in(&free).min(most[kind]);
        let fewest = if kind + 1 == self.sizes.len() { fitting } else { 0 };
        for count in (fewest..=fitting).rev() {
            if into.len() >= self.mixes_left.min(MOST_MIXES.0) {
                return;
            }
            mix[kind] = count;
            self.list_mixes(kind + 1, mix, most, free.beyond(&size.times(count)), into);
        }
    }
}
