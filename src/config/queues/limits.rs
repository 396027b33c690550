//! What one user, or one group's members together, may use of a queue.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use super::Context;
use super::acl::slip_in_name;
use super::quota::first_above;
use super::spec::QueueSpec;
use crate::config::problem::{Problem, quoted};
use crate::config::yaml::Node;
use crate::model::{Quota, Text, User};

const WILDCARD: &str = "*";

/// A bound on the usage of `holder` in one queue and everything below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub holder: Holder,
    pub max: Quota,
    pub max_applications: Option<u64>,
}

/// Whose usage a limit counts. `Group("*")` is everyone outside the queue's named groups, together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Holder {
    User(Text),
    Group(Text),
}

impl Holder {
    pub fn includes(&self, user: &User) -> bool {
        match self {
            Self::User(name) => *name == user.name,
            Self::Group(name) => name == "*" || user.groups.contains(name),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "user {}", name.escape_debug()),
            Self::Group(name) => write!(f, "group {}", name.escape_debug()),
        }
    }
}

#[derive(Debug, PartialEq)]
struct Allowance {
    max: Quota,
    max_applications: Option<u64>,
}

impl Allowance {
    fn is_above(&self, max: &Quota, max_applications: Option<u64>) -> bool {
        first_above(&self.max, max).is_some()
            || self.max_applications.zip(max_applications).is_some_and(|(own, other)| own > other)
    }
}

/// The limits of one queue.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Limits {
    /// Each with its position in the file, which decides between a user's groups.
    by_holder: HashMap<Holder, (usize, Arc<Allowance>)>,
}

impl Limits {
    pub fn binding(&self, user: &User) -> Vec<Limit> {
        if self.by_holder.is_empty() {
            return Vec::new();
        }
        let groups = user.groups.iter().filter(|group| *group != WILDCARD);
        let named = groups.filter_map(|group| {
            Some((self.by_holder.get(&Holder::Group(group.clone()))?.0, group))
        });
        let group = named.min().map_or(WILDCARD.into(), |(_, group)| group.clone());
        let limits = [Holder::User(user.name.clone()), Holder::Group(group)].map(|holder| {
            let Allowance { max, max_applications } = self.allowance(&holder)?;
            Some(Limit { holder, max: max.clone(), max_applications: *max_applications })
        });
        limits.into_iter().flatten().collect()
    }

    fn allowance(&self, holder: &Holder) -> Option<&Allowance> {
        let wildcard = match holder {
            Holder::User(_) => Holder::User(WILDCARD.into()),
            Holder::Group(_) => Holder::Group(WILDCARD.into()),
        };
        let (_, allowance) =
            self.by_holder.get(holder).or_else(|| self.by_holder.get(&wildcard))?;
        Some(allowance)
    }

    pub fn read(list: Option<&Node>, context: &mut Context) -> Result<Self, Problem> {
        let mut limits = Self::default();
        let Some(list) = list else { return Ok(limits) };
        let errors = context.findings.error_count();
        list.items().for_each(|entry| context.part(|it| limits.add(&entry, it)));
        let groups: Vec<_> =
            limits.by_holder.keys().filter(|holder| matches!(holder, Holder::Group(_))).collect();
        if groups == [&Holder::Group(WILDCARD.into())] && context.findings.error_count() == errors {
            return Err(list.problem(
                "a limit for the group \"*\" alone is shared by everyone; \
                 add one for a named group, or set the queue's own max",
            ));
        }
        context.restricts_groups |= !groups.is_empty();
        Ok(limits)
    }

    fn add(&mut self, entry: &Node, context: &mut Context) -> Result<(), Problem> {
        let errors = context.findings.error_count();
        let [description, users, groups, max, max_applications] = context
            .findings
            .fields(Some(entry), ["limit", "users", "groups", "maxresources", "maxapplications"]);
        if let Some(description) = description.filter(|description| description.text().is_err()) {
            return Err(description.expected("a description, with the other keys level with it"));
        }
        let allowance = Arc::new(Allowance {
            max: context.quota(max)?,
            max_applications: context.max_applications(max_applications)?,
        });
        let is_empty =
            allowance.max_applications.is_none() && allowance.max.iter().all(|(_, max)| max == 0);
        if is_empty && context.findings.error_count() == errors {
            return Err(entry.problem("a limit needs maxapplications or maxresources above zero"));
        }
        let first = self.by_holder.len();
        for (names, holder) in [(users, Holder::User as fn(_) -> _), (groups, Holder::Group)] {
            for item in names.into_iter().flat_map(Node::items) {
                let name = item.text()?;
                if let Some(slip) = slip_in_name(name).filter(|_| name != WILDCARD) {
                    return Err(item.problem(slip));
                }
                let next = (self.by_holder.len(), allowance.clone());
                if self.by_holder.entry(holder(name.into())).or_insert(next).0 < first {
                    let name = quoted(name);
                    return Err(item.problem(format!("{name} has two limits here; merge them")));
                }
            }
        }
        if self.by_holder.len() == first && context.findings.error_count() == errors {
            return Err(entry.problem("a limit needs users or groups; [\"*\"] is every user"));
        }
        Ok(())
    }

    /// A warning about the first of these limits that a tighter bound in `queue` makes idle.
    pub fn overruled_by(&self, queue: &QueueSpec) -> Option<String> {
        let overruled = self.by_holder.iter().filter(|(holder, (_, own))| {
            let theirs = queue.limits.allowance(holder);
            own.is_above(&queue.max, queue.max_applications)
                || theirs.is_some_and(|theirs| own.is_above(&theirs.max, theirs.max_applications))
        });
        let (holder, _) = overruled.min_by_key(|(_, (position, _))| *position)?;
        let path = &queue.path;
        Some(format!("the limit of {holder} is above what {path} allows it; the lower one binds"))
    }
}
