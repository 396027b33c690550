//! What nodes are wanted for.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::engine::framework::{Candidate, Shortfall};
use crate::engine::ids::PodId;
use crate::engine::nodes::{Nodes, SeatId};
use crate::model::{AppKey, Domain, Occupant, Resources, Text, Time};

/// One of the things that a request needs a node for.
#[derive(Clone, Debug)]
pub struct Member {
    pub occupant: Arc<Occupant>,
    /// `None` for a member that is yet to come.
    pub pod: Option<PodId>,
    /// Its place among its gang's task groups.
    pub group: Option<usize>,
    /// Whether its request's domains hold for it.
    pub is_tied: bool,
}

impl Member {
    pub fn new(occupant: Arc<Occupant>, pod: Option<PodId>, group: Option<usize>) -> Self {
        Self { occupant, pod, group, is_tied: false }
    }

    pub fn requests(&self) -> &Resources {
        &self.occupant.shape.requests
    }
}

/// A lone pod or a whole gang. It is placed whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub app: AppKey,
    /// Those that are alike are next to each other.
    pub members: SmallVec<[Member; 1]>,
    pub waiting_since: Time,
    /// A slot of its own, whose room it may use.
    pub slot: Option<SeatId>,
    /// Its own coordinator, which will not end before it has run.
    pub coordinator: Option<SeatId>,
    /// The tied members must be in each of these. The planner chooses the value of one that is open.
    pub within: Vec<Domain>,
    pub prefer_within: Option<Domain>,
}

impl Request {
    pub fn candidate<'a>(&'a self, member: &'a Member, now: Time) -> Candidate<'a> {
        let (waiting_since, domains) =
            (self.waiting_since, if member.is_tied { &self.within[..] } else { &[] });
        Candidate { occupant: &member.occupant, app: &self.app, domains, waiting_since, now }
    }

    /// The label of which the tied members must share a value that is yet to be chosen.
    pub fn open_domain(&self) -> Option<&Text> {
        self.within.iter().find(|it| it.is_open()).map(|it| &it.key)
    }

    /// The domain in which its application has begun, and must stay.
    pub fn settled_domain(&self) -> Option<&Domain> {
        self.within.iter().find(|it| !it.is_open())
    }

    /// The same, in the domain where a failed plan got furthest.
    pub fn as_planned(&self, shortfall: &Shortfall, nodes: &Nodes) -> Cow<'_, Self> {
        let first = shortfall.placed.iter().find(|(member, _)| self.members[*member].is_tied);
        match self.open_domain().and_then(|key| Some((key, nodes.node(first?.1)?.labels.get(key)?)))
        {
            Some((key, value)) => Cow::Owned(self.narrowed(key, vec![value.clone()])),
            None => Cow::Borrowed(self),
        }
    }

    /// The same, with the tied members kept to these values of a label as well.
    pub(super) fn narrowed(&self, key: &Text, values: Vec<Text>) -> Self {
        let mut within = self.within.clone();
        within.retain(|it| it.key != *key);
        within.push(Domain { key: key.clone(), values });
        Self { within, prefer_within: None, slot: None, ..self.clone() }
    }

    /// The stretches of members that have one shape.
    pub fn alike(&self) -> impl Iterator<Item = &[Member]> {
        self.members.chunk_by(|a, b| a.occupant.shape == b.occupant.shape)
    }

    pub fn total(&self) -> Resources {
        let mut total = Resources::default();
        self.members.iter().for_each(|member| total += member.requests());
        total
    }

    pub fn pods(&self) -> impl Iterator<Item = PodId> + '_ {
        self.members.iter().filter_map(|member| member.pod)
    }
}

/// Stands for a set of nodes. Members with the same node rules and kinds of device have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool(u64);

impl Pool {
    pub fn of(member: &Member) -> Self {
        let extended: SmallVec<[_; 2]> =
            member.requests().extended().map(|(name, _)| name).collect();
        let rules = &member.occupant.shape.node_rules;
        let rules = (&rules.selector, &rules.affinity.required, &rules.tolerations);
        Self(foldhash::fast::FixedState::default().hash_one((rules, extended)))
    }
}
