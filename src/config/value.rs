//! Reading a YAML node as the type that its key calls for.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::problem::{Findings, Problem, quoted, suggestion};
use super::yaml::{Node, Value};
use crate::model::{Text, parse_duration};

impl Node {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.line, message)
    }

    /// Says what this should have been.
    pub fn expected(&self, what: impl Display) -> Problem {
        let found = match &self.value {
            Value::Null => "nothing".into(),
            Value::Scalar { text, .. } => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        let subject = if self.key.is_empty() { "the file".into() } else { quoted(&self.key) };
        self.problem(format!("{subject} needs {what}, but has {found}"))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The entries of a map. Null has none.
    pub fn entries(&self) -> Result<&[Node], Problem> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.expected("a map of key: value pairs")),
        }
    }

    /// The value of a key, if this is a map that gives it one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|entry| entry.key == key && !entry.is_null())
    }

    fn unknown_key(&self, known: &[&str]) -> Problem {
        let fix = if self.key.contains(':') {
            "put a space after the colon".into()
        } else {
            suggestion(&self.key, known)
        };
        self.problem(format!("unknown key {}; {fix}", quoted(&self.key)))
    }

    /// The items of a list, without empty ones. A lone value is a list of one.
    pub fn items(&self) -> impl Iterator<Item = Node> {
        let items = match &self.value {
            Value::List(items) => &items[..],
            _ => std::slice::from_ref(self),
        };
        let given = items.iter().filter(|item| !item.is_null());
        given.map(|item| Node { key: self.key.clone(), ..item.clone() })
    }

    /// A scalar exactly as written: `007` and `true` are text too.
    pub fn raw_text(&self) -> Result<&Text, Problem> {
        match &self.value {
            Value::Scalar { text, .. } => Ok(text),
            _ => Err(self.expected("a single value")),
        }
    }

    pub fn text(&self) -> Result<&str, Problem> {
        Ok(self.raw_text()?.trim())
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Result<T, Problem>
    where
        T: FromStr + PartialOrd + Display,
    {
        let text = self.text()?;
        let number = text.strip_suffix(".0").unwrap_or(text).parse().ok();
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// A duration in the units that Go and Kubernetes use.
    pub fn duration(&self) -> Result<Duration, Problem> {
        let duration = parse_duration(self.text()?);
        duration.ok_or_else(|| self.expected("a duration in h, m, s or ms, such as 90s or 1h30m"))
    }

    /// One of some words, in any letter case.
    pub fn choice<T: Copy, const N: usize>(&self, options: [(&str, T); N]) -> Result<T, Problem> {
        let text = self.text()?;
        let chosen = options.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let fix = suggestion(text, &options.map(|(word, _)| word));
            self.problem(format!("{} cannot be {}; {fix}", quoted(&self.key), quoted(text)))
        })
    }
}

/// Reads a field that may be absent.
pub(super) fn read_or<'a, T>(
    field: Option<&'a Node>,
    default: T,
    read: impl FnOnce(&'a Node) -> Result<T, Problem>,
) -> Result<T, Problem> {
    field.map_or(Ok(default), read)
}

impl Findings {
    /// The values of these keys, in their order, in a map that may be absent. Any other key is
    /// noted as an error, and so is a value that is no map.
    pub fn fields<'a, const N: usize>(
        &mut self,
        map: Option<&'a Node>,
        keys: [&str; N],
    ) -> [Option<&'a Node>; N] {
        for entry in self.read_or(map, &[][..], Node::entries) {
            if !keys.contains(&entry.key.as_str()) && !self.is_full() {
                self.ok::<()>(Err(entry.unknown_key(&keys)));
            }
        }
        keys.map(|key| map?.get(key))
    }

    /// Reads a field that may be absent. One that is faulty is noted, and counts as absent.
    pub fn read_or<'a, T>(
        &mut self,
        field: Option<&'a Node>,
        default: T,
        read: impl FnOnce(&'a Node) -> Result<T, Problem>,
    ) -> T {
        field.and_then(|node| self.ok(read(node))).unwrap_or(default)
    }
}
