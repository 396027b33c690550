//! Which users a placement rule applies to.

use foldhash::HashSet;
use regex::bytes::{Regex, RegexBuilder};

use super::Context;
use super::acl::slip_in_name;
use crate::config::problem::{Problem, quoted};
use crate::config::value::read_or;
use crate::config::yaml::Node;
use crate::model::{Text, User};

/// A list's only entry is a regular expression if it has one of these.
const PATTERN_MARKS: [char; 11] = ['^', '$', '*', '+', '?', '(', ')', '[', '{', '}', '|'];
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub(super) struct Filter {
    deny: bool,
    users: Option<Names>,
    groups: Option<Names>,
}

#[derive(Debug)]
enum Names {
    Listed(HashSet<Text>),
    /// Matches anywhere in a name, unless it is anchored.
    Pattern(Regex),
}

impl Filter {
    pub fn passes(&self, user: &User) -> bool {
        let has = |names: &Option<Names>, name| names.as_ref().is_some_and(|names| names.has(name));
        let matched = (self.users.is_none() && self.groups.is_none())
            || has(&self.users, &user.name)
            || user.groups.iter().any(|group| has(&self.groups, group));
        matched != self.deny
    }

    pub fn read(node: &Node, context: &mut Context) -> Result<Self, Problem> {
        let [kind, users, groups] = node.fields(["type", "users", "groups"])?;
        let kind = kind.filter(|kind| !kind.text().is_ok_and(str::is_empty));
        let filter = Self {
            deny: read_or(kind, false, |kind| kind.choice([("allow", false), ("deny", true)]))?,
            users: read_or(users, None, Names::read)?,
            groups: read_or(groups, None, Names::read)?,
        };
        context.restricts_groups |= filter.deny && filter.groups.is_some();
        Ok(filter)
    }
}

impl Names {
    fn has(&self, name: &Text) -> bool {
        match self {
            Self::Listed(names) => names.contains(name),
            Self::Pattern(pattern) => pattern.is_match(name.as_bytes()),
        }
    }

    fn read(list: &Node) -> Result<Option<Self>, Problem> {
        match &list.items().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [only] if only.text()?.contains(PATTERN_MARKS) => {
                Ok(Some(Self::Pattern(pattern(only)?)))
            }
            items => {
                Ok(Some(Self::Listed(items.iter().map(listed_name).collect::<Result<_, _>>()?)))
            }
        }
    }
}

fn listed_name(item: &Node) -> Result<Text, Problem> {
    let name = item.text()?;
    if name.contains(['^', '*', '[', '(']) {
        return Err(item.problem(format!(
            "the regular expression {} must be alone in its list; join the entries with |",
            quoted(name)
        )));
    }
    slip_in_name(name).map_or(Ok(name.into()), |slip| Err(item.problem(slip)))
}

fn pattern(node: &Node) -> Result<Regex, Problem> {
    let text = node.text()?;
    if text.len() > MAX_PATTERN_BYTES {
        return Err(
            node.expected(format!("a regular expression of up to {MAX_PATTERN_BYTES} bytes"))
        );
    }
    // Classes such as \w are ASCII, as they are in Go.
    let built = RegexBuilder::new(text).unicode(false).size_limit(MAX_COMPILED_BYTES).build();
    built.map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        node.expected(format!("a name, or a regular expression such as .* or ^dev- ({cause})"))
    })
}
