//! Sorts a gang's members into kinds, within which any member can stand for another.

use foldhash::HashSet;

use super::can_be_helped;
use crate::engine::framework::Candidate;
use crate::model::keys::HOSTNAME;
use crate::model::{LabelSelector, Occupant, PodAffinityTerm, Shape, Text};

/// Up to this size, members that differ at all are of different kinds. Above it, only the labels
/// that the gang's own rules select tell them apart, or each pod of an indexed Job would be a kind.
const TINY_GANG: usize = 8;
/// Selectors beyond these do not tell members apart, which can only cost a placement its discovery.
pub const MOST_SELECTORS: usize = 32;
/// More kinds than this are not compared pair by pair, but assumed to bear on each other.
const MOST_KINDS: usize = 32;

pub struct Kind<'a> {
    pub members: Vec<usize>,
    pub sample: Candidate<'a>,
    /// Placing another kind can open up a node for this one.
    pub is_helped: bool,
    /// Its place in the order can matter, to itself or to another kind.
    pub is_entangled: bool,
}

fn terms_of(terms: &[PodAffinityTerm]) -> impl Iterator<Item = &LabelSelector> {
    terms.iter().filter_map(|term| term.label_selector.as_ref())
}

/// The selectors of the rules that other pods can help to meet.
fn helpful_selectors(shape: &Shape) -> impl Iterator<Item = &LabelSelector> {
    let spread = shape.spread.iter().filter(|rule| rule.is_hard());
    terms_of(&shape.pod_affinity.required)
        .chain(spread.filter_map(|rule| rule.label_selector.as_ref()))
}

/// The kinds, in the order in which `order` has their members.
pub fn of<'a>(members: &[Candidate<'a>], order: &[usize]) -> Vec<Kind<'a>> {
    let shapes = members.chunk_by(|a, b| a.occupant.shape == b.occupant.shape);
    let (mut selectors, mut seen) = (Vec::new(), HashSet::default());
    for shape in shapes.map(|run| &run[0].occupant.shape) {
        let all = helpful_selectors(shape).chain(terms_of(&shape.pod_anti_affinity.required));
        selectors.extend(all.filter(|selector| seen.insert(*selector)));
    }
    selectors.truncate(MOST_SELECTORS);
    let alike = |a: &Occupant, b: &Occupant| {
        let told_apart = |rule: &&LabelSelector| rule.matches(&a.labels) != rule.matches(&b.labels);
        a.shape == b.shape
            && if members.len() <= TINY_GANG {
                a.labels == b.labels && a.volumes == b.volumes
            } else {
                !selectors.iter().any(told_apart)
            }
    };
    let runs: Vec<_> =
        order.chunk_by(|a, b| alike(members[*a].occupant, members[*b].occupant)).collect();

    let sample = |at: usize| members[runs[at][0]];
    let helps = |helper: usize, helped: usize| {
        let labels = &sample(helper).occupant.labels;
        helper != helped
            && helpful_selectors(&sample(helped).occupant.shape).any(|it| it.matches(labels))
    };
    let needy: Vec<_> =
        (0..runs.len()).filter(|at| can_be_helped(&sample(*at).occupant.shape)).collect();
    let are_many = runs.len() > MOST_KINDS;
    let kind = |at: usize| {
        let is_needy = needy.binary_search(&at).is_ok();
        let is_helped = is_needy && (are_many || (0..runs.len()).any(|other| helps(other, at)));
        Kind {
            members: runs[at].to_vec(),
            sample: sample(at),
            is_helped,
            is_entangled: is_helped || are_many || needy.iter().any(|other| helps(at, *other)),
        }
    };
    (0..runs.len()).map(kind).collect()
}

impl Kind<'_> {
    pub fn shape(&self) -> &Shape {
        &self.sample.occupant.shape
    }

    /// The topology keys of its hard rules: affinity, anti-affinity and spread.
    pub fn keys(&self) -> [Vec<&Text>; 3] {
        let shape = self.shape();
        let [attracting, repelling] = [&shape.pod_affinity, &shape.pod_anti_affinity]
            .map(|rules| rules.required.iter().map(|term| &term.topology_key).collect());
        let spread = shape.spread.iter().filter(|rule| rule.is_hard());
        [attracting, repelling, spread.map(|rule| &rule.topology_key).collect()]
    }

    /// Whether, by itself, it fits as many members in any order of nodes as in the best.
    pub fn is_simple(&self) -> bool {
        let [attracting, repelling, spread] = self.keys();
        let beyond_hosts = repelling.iter().filter(|key| **key != HOSTNAME).count();
        self.sample.occupant.volumes.is_none()
            && self.shape().claims.is_empty()
            && attracting.is_empty()
            && beyond_hosts + spread.len() <= 1
    }
}
