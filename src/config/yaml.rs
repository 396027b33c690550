//! YAML as a tree of uninterpreted text with line numbers. Aliases and `<<` merges are resolved.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError};

use super::problem::{Problem, quoted};
use crate::model::Text;

/// The largest file that is read. A ConfigMap holds a quarter of this.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// The largest size with every alias written out.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// What a node adds to that size beside its text.
const NODE_BYTES: usize = 4;
const MAX_NESTING: usize = 100;

/// A value, with the key that it stands under. Items of a list have the list's key.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub key: Text,
    /// The line of the key, or where there is none, of the value.
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Scalar {
        text: Text,
        /// Written after `|`, so that its lines are lines of the file.
        literal_from_line: Option<usize>,
    },
    List(Rc<[Node]>),
    Map(Rc<[Node]>),
}

/// The one document in `text`, which is null if there is none.
pub(super) fn document(text: &str) -> Result<Node, Problem> {
    let mut all = documents(text)?.into_iter();
    let first = all.next().unwrap_or(Node { key: Text::default(), line: 1, value: Value::Null });
    match all.next() {
        Some(second) => Err(second.problem("a second YAML document starts here; keep only one")),
        None => Ok(first),
    }
}

/// The documents in `text` that are not empty.
pub(super) fn documents(text: &str) -> Result<Vec<Node>, Problem> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Problem::new(1, format!("the file is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_problem(text, &error))?;
        builder.take(event, span.start.line())?;
    }
    Ok(builder.documents)
}

fn syntax_problem(text: &str, error: &ScanError) -> Problem {
    let line = error.marker().line();
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    // What a web page leaves in pasted text. The parser only stumbles some lines after it.
    let no_break_space = text
        .lines()
        .take(line)
        .position(|earlier| earlier.split('#').next().is_some_and(|code| code.contains('\u{a0}')));
    let fix = if written.split([' ', '[', ']', ',', '}']).any(|word| word == "*") {
        "put the * in quotes".into()
    } else if written.contains('\t') {
        "indent with spaces, not tabs".into()
    } else if written.starts_with("```") {
        "remove the Markdown fence".into()
    } else if let Some(index) = no_break_space {
        format!("replace the no-break space on line {} with a plain one", index + 1)
    } else {
        "check the indentation, colons and quotes on this line and the one before".into()
    };
    let cause = error.info().replace(char::is_control, "?");
    Problem::new(line, format!("not valid YAML ({cause}); {fix}"))
}

/// A finished value, and what each alias to it adds to the document.
#[derive(Clone)]
struct Measured {
    value: Value,
    bytes: usize,
    height: usize,
}

/// A list or map whose end has not been read yet. A map's children are keys and values in turn.
struct Open {
    line: usize,
    anchor: usize,
    bytes_before: usize,
    height: usize,
    children: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    bytes: usize,
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<(), Problem> {
        match event {
            Event::Scalar(text, style, anchor, _) => {
                let bytes = NODE_BYTES + text.len();
                self.grow(bytes, 0, line)?;
                self.finish(
                    Measured { value: scalar(&text, style, line), bytes, height: 0 },
                    anchor,
                    line,
                );
            }
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor).cloned();
                let target = target
                    .ok_or_else(|| Problem::new(line, "this alias is inside its own anchor"))?;
                self.grow(target.bytes, target.height, line)?;
                self.finish(target, 0, line);
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let bytes_before = self.bytes;
                self.grow(NODE_BYTES, 1, line)?;
                self.open.push(Open {
                    line,
                    anchor,
                    bytes_before,
                    height: 1,
                    children: Vec::new(),
                });
            }
            Event::SequenceEnd => self.close(|items| Ok(Value::List(items.into())))?,
            Event::MappingEnd => self.close(map)?,
            _ => {}
        }
        Ok(())
    }

    fn grow(&mut self, bytes: usize, height: usize, line: usize) -> Result<(), Problem> {
        self.bytes += bytes;
        if self.bytes > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            return Err(Problem::new(line, format!("aliases expand the file past {limit} MiB")));
        }
        if self.open.len() + height > MAX_NESTING {
            return Err(Problem::new(line, format!("YAML is nested over {MAX_NESTING} deep")));
        }
        Ok(())
    }

    fn close(&mut self, build: fn(Vec<Node>) -> Result<Value, Problem>) -> Result<(), Problem> {
        let open = self.open.pop().expect("the parser pairs each end with a start");
        let (bytes, height) = (self.bytes - open.bytes_before, open.height);
        self.finish(
            Measured { value: build(open.children)?, bytes, height },
            open.anchor,
            open.line,
        );
        Ok(())
    }

    fn finish(&mut self, measured: Measured, anchor: usize, line: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        let node = Node { key: Text::default(), line, value: measured.value };
        match self.open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(measured.height + 1);
                parent.children.push(node);
            }
            None if matches!(node.value, Value::Null) => {}
            None => self.documents.push(node),
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, line: usize) -> Value {
    if style == ScalarStyle::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        return Value::Null;
    }
    // The parser starts a block at its first line of text, after any blank ones.
    let blank_lines = text.bytes().take_while(|byte| *byte == b'\n').count();
    let literal_from_line =
        (style == ScalarStyle::Literal).then(|| line.saturating_sub(blank_lines));
    Value::Scalar { text: text.into(), literal_from_line }
}

fn map(keys_and_values: Vec<Node>) -> Result<Value, Problem> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut keys = HashSet::default();
    for [key, value] in keys_and_values.as_chunks().0 {
        let Value::Scalar { text, .. } = &key.value else {
            return Err(key.problem("a key must be text; write key: value"));
        };
        let entry = Node { key: text.clone(), line: key.line, value: value.value.clone() };
        if text == "<<" {
            for source in entry.items() {
                merged.extend_from_slice(source.entries()?);
            }
        } else if keys.insert(text.clone()) {
            entries.push(entry);
        } else {
            let fix = "remove one, or if it starts a new list item, put a - before it";
            return Err(key.problem(format!("the key {} is given twice; {fix}", quoted(text))));
        }
    }
    entries.extend(merged.into_iter().filter(|entry| keys.insert(entry.key.clone())));
    Ok(Value::Map(entries.into()))
}
