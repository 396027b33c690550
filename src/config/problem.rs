//! Errors and warnings, and the wording that they share.

use std::fmt;

use super::Source;
use crate::model::Text;

const MAX_WARNINGS: usize = 100;
const LONGEST_QUOTE: usize = 80;

/// Why a configuration was refused. It displays on one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub file: String,
    pub line: usize,
    /// The path of the queue that the fault is in.
    pub queue: Option<Text>,
    /// What is wrong, and the likely fix.
    pub message: String,
    /// Faults elsewhere in the file, which are not displayed with it.
    pub others: Vec<ConfigError>,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)?;
        if let Some(queue) = &self.queue {
            write!(f, ", queue {queue}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// A fault or a doubt on some line of the text being read.
#[derive(Debug)]
pub(super) struct Problem {
    line: usize,
    queue: Option<Text>,
    pub message: String,
    others: Vec<Problem>,
}

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, queue: None, message: message.into(), others: Vec::new() }
    }

    /// The first of these, with the rest beside it.
    pub fn first_of(problems: Vec<Self>) -> Option<Self> {
        let mut all = problems.into_iter().flat_map(|mut it| {
            let others = std::mem::take(&mut it.others);
            std::iter::once(it).chain(others)
        });
        let first = all.next()?;
        Some(Self { others: all.take(MAX_WARNINGS).collect(), ..first })
    }

    /// Names the queue, unless one nearer to the fault is named already.
    pub fn in_queue(mut self, path: &Text) -> Self {
        self.queue.get_or_insert_with(|| path.clone());
        self
    }

    pub fn in_file(self, source: &Source) -> ConfigError {
        ConfigError {
            file: source.name.into(),
            line: source.lines_before + self.line,
            queue: self.queue,
            message: self.message,
            others: self.others.into_iter().map(|it| it.in_file(source)).collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct Warnings {
    /// The queue being read, which new warnings are about.
    pub queue: Option<Text>,
    kept: Vec<Problem>,
    left_out: usize,
}

impl Warnings {
    pub fn add(&mut self, warning: Problem) {
        if self.kept.len() < MAX_WARNINGS {
            self.kept.push(Problem { queue: self.queue.clone(), ..warning });
        } else {
            self.left_out += 1;
        }
    }

    pub fn into_lines(mut self, source: &Source) -> Vec<String> {
        self.kept.sort_by_key(|warning| warning.line);
        let kept = self.kept.into_iter().map(|warning| warning.in_file(source).to_string());
        let rest = format!("{}: {} more warnings", source.name, self.left_out);
        kept.chain((self.left_out > 0).then_some(rest)).collect()
    }
}

/// A user's text, made short and safe for a terminal.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The known word that `typed` is most likely a slip for.
pub(super) fn nearest<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    if typed.len() > LONGEST_QUOTE {
        return None;
    }
    let typed = typed.to_lowercase();
    let scored = known.iter().map(|word| {
        let distance = strsim::damerau_levenshtein(&typed, &word.to_lowercase());
        (distance, *word)
    });
    let close = scored.filter(|(distance, word)| {
        *distance <= 1 + word.len() / 6 || (word.len() > 2 && typed.starts_with(word))
    });
    close.min().map(|(_, word)| word)
}

/// What to write in place of `typed`: the nearest known word, or else all of them.
pub(super) fn suggestion(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known) {
        Some(word) => format!("did you mean {word}?"),
        None => format!("use one of {}", known.join(", ")),
    }
}
