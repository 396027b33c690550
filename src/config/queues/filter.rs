//! Which users a placement rule applies to.

use foldhash::HashSet;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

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
/// Of all the file's expressions together.
const MAX_TOTAL_COMPILED_BYTES: usize = 128 << 20;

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
        let [kind, users, groups] =
            context.findings.fields(Some(node), ["type", "users", "groups"]);
        let kind = kind.filter(|kind| !kind.text().is_ok_and(str::is_empty));
        let filter = Self {
            deny: read_or(kind, false, |kind| kind.choice([("allow", false), ("deny", true)]))?,
            users: read_or(users, None, |list| Names::read(list, context))?,
            groups: read_or(groups, None, |list| Names::read(list, context))?,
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

    fn read(list: &Node, context: &mut Context) -> Result<Option<Self>, Problem> {
        match &list.items().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [only] if only.text()?.contains(PATTERN_MARKS) => {
                Ok(Some(Self::Pattern(pattern(only, context)?)))
            }
            items => {
                for item in items.iter().filter(|it| it.text().is_ok_and(|name| name.contains('!')))
                {
                    context.findings.warn(item.problem(
                        "a ! is taken as part of the name; to leave names out, use type: deny",
                    ));
                }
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

fn pattern(node: &Node, context: &mut Context) -> Result<Regex, Problem> {
    let text = node.text()?;
    if text.len() > MAX_PATTERN_BYTES {
        return Err(
            node.expected(format!("a regular expression of up to {MAX_PATTERN_BYTES} bytes"))
        );
    }
    // Classes such as \w are ASCII, as they are in Go.
    let syntax = syntax::Config::new().unicode(false).utf8(false);
    let limits = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES)).utf8_empty(false);
    let pattern =
        Regex::builder().syntax(syntax).configure(limits).build(text).map_err(|error| {
            let error = error.syntax_error().map_or_else(
                || {
                    format!(
                        "compiled, it is over the size limit of {} KiB",
                        MAX_COMPILED_BYTES >> 10
                    )
                },
                ToString::to_string,
            );
            let cause = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
            node.expected(format!("a name, or a regular expression such as .* or ^dev- ({cause})"))
        })?;
    context.pattern_bytes += pattern.memory_usage();
    if context.pattern_bytes > MAX_TOTAL_COMPILED_BYTES {
        return Err(node.problem(format!(
            "the regular expressions so far are over {} MiB when compiled; use smaller counts in {{}}",
            MAX_TOTAL_COMPILED_BYTES >> 20
        )));
    }
    Ok(pattern)
}
