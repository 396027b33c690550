//! Reading `placementrules`.

use super::filter::Filter;
use super::tree::Tree;
use super::{Context, path};
use crate::config::problem::Problem;
use crate::config::value::read_or;
use crate::config::yaml::Node;
use crate::model::Text;

/// The most rules in a file, parent rules included.
const MAX_RULES: usize = 2000;

#[derive(Debug)]
pub(super) struct Rule {
    pub source: Source,
    pub create: bool,
    pub filter: Filter,
    pub parent: Option<Box<Rule>>,
    /// How messages refer to it.
    pub phrase: Text,
}

/// Where a rule gets a queue's name from.
#[derive(Debug)]
pub(super) enum Source {
    Provided,
    User,
    /// A path in lower case, from the root or from the parent rule's queue.
    Fixed(Text),
    Namespace,
    /// The namespace's `parentqueue` annotation.
    ParentQueue,
    /// A label of the pod, by its key in lower case.
    Label(Text),
}

#[derive(Clone, Copy)]
enum Kind {
    Provided,
    User,
    Fixed,
    Tag,
}

pub(super) fn read(list: Option<&Node>, tree: &Tree, context: &mut Context) -> Vec<Rule> {
    // A faulty tree may lack queues that its author meant it to have.
    let tree = Some(tree).filter(|_| context.findings.error_count() == 0);
    let mut reader = Reader { tree, context, count: 0 };
    let mut rules = Vec::new();
    for (index, node) in list.into_iter().flat_map(Node::items).enumerate() {
        let rule = reader.rule(&node, true);
        let Some(mut rule) = reader.context.findings.ok(rule) else {
            if reader.count > MAX_RULES {
                break;
            }
            continue;
        };
        rule.phrase = format!("placement rule {} ({})", index + 1, rule.phrase).into();
        rules.push(rule);
    }
    if rules.is_empty() {
        rules.push(Rule {
            source: Source::Provided,
            create: false,
            filter: Filter::default(),
            parent: None,
            phrase: "the default rule (provided)".into(),
        });
    }
    rules
}

struct Reader<'a, 'w> {
    tree: Option<&'a Tree>,
    context: &'a mut Context<'w>,
    count: usize,
}

impl Reader<'_, '_> {
    /// A rule whose queue must be a leaf, or else a parent rule.
    fn rule(&mut self, node: &Node, for_leaf: bool) -> Result<Rule, Problem> {
        self.count += 1;
        if self.count > MAX_RULES {
            return Err(node.problem(format!("there are over {MAX_RULES} placement rules")));
        }
        node.entries()?;
        let errors = self.context.findings.error_count();
        let [name, value, create, filter, parent] = self
            .context
            .findings
            .fields(Some(node), ["name", "value", "create", "filter", "parent"]);
        let name =
            name.ok_or_else(|| node.problem("a rule needs a name: provided, user, fixed or tag"))?;
        let (source, phrase) = source(name, value)?;
        let rule = Rule {
            source,
            create: read_or(create, false, Node::flag)?,
            filter: read_or(filter, Filter::default(), |node| Filter::read(node, self.context))?,
            parent: read_or(parent, None, |node| Ok(Some(Box::new(self.rule(node, false)?))))?,
            phrase: phrase.into(),
        };
        if let (Source::Fixed(queue), Some(parent)) = (&rule.source, parent)
            && starts_at_root(queue)
        {
            let fix = "remove the parent rule, or root. from the value";
            return Err(
                parent.problem(format!("{queue} is a full path and takes no parent; {fix}"))
            );
        }
        // A misspelt key may have been `create`.
        if let Some(path) = rule.fixed_path()
            && self.context.findings.error_count() == errors
        {
            self.check_reachable(&path, rule.create, for_leaf, value.unwrap_or(node))?;
        }
        Ok(rule)
    }

    /// A fixed rule that can never match would quietly send its applications elsewhere.
    fn check_reachable(
        &mut self,
        path: &str,
        create: bool,
        for_leaf: bool,
        at: &Node,
    ) -> Result<(), Problem> {
        let Some(tree) = self.tree else { return Ok(()) };
        let nearest = &tree.nearest(path).spec;
        let declared = nearest.path == path;
        let fault = if declared && for_leaf && !nearest.leaf {
            "is a parent queue; name a leaf".into()
        } else if nearest.leaf && !(declared && for_leaf) {
            format!("cannot work while {} is a leaf; give that queue parent: true", nearest.path)
        } else if !declared && !create {
            "is not declared; add it to the queues, or give the rule create: true".into()
        } else {
            return Ok(());
        };
        let problem = at.problem(format!("the fixed rule's queue {path} {fault}"));
        // YuniKorn loads a parent rule whose queue only another rule can create.
        if !for_leaf && !nearest.leaf {
            self.context.findings.warn(problem);
            return Ok(());
        }
        Err(problem)
    }
}

impl Rule {
    /// The queue that it names, if that is the same for every application.
    fn fixed_path(&self) -> Option<String> {
        let Source::Fixed(queue) = &self.source else { return None };
        Some(match &self.parent {
            _ if starts_at_root(queue) => queue.to_string(),
            Some(parent) => format!("{}.{queue}", parent.fixed_path()?),
            None => format!("{}.{queue}", path::ROOT),
        })
    }
}

pub(super) fn starts_at_root(fixed: &str) -> bool {
    fixed == path::ROOT || path::is_qualified(fixed)
}

fn source(name: &Node, value: Option<&Node>) -> Result<(Source, String), Problem> {
    let kind = name.choice([
        ("provided", Kind::Provided),
        ("user", Kind::User),
        ("fixed", Kind::Fixed),
        ("tag", Kind::Tag),
    ])?;
    let text = read_or(value, "", Node::text)?.to_ascii_lowercase();
    let at = value.unwrap_or(name);
    Ok(match kind {
        Kind::Provided => (Source::Provided, "provided".into()),
        Kind::User => (Source::User, "user".into()),
        Kind::Fixed if !path::is_path(&text) => {
            let rule = path::NAME_RULE;
            let problem =
                format!("a fixed rule needs a value such as root.batch; names are {rule}");
            return Err(at.problem(problem));
        }
        Kind::Fixed => (Source::Fixed(text.as_str().into()), format!("fixed {text}")),
        Kind::Tag if text.is_empty() || text.len() > 317 => {
            return Err(at.problem("a tag rule needs a value such as namespace"));
        }
        Kind::Tag => {
            let source = match text.as_str() {
                "namespace" => Source::Namespace,
                "namespace.parentqueue" => Source::ParentQueue,
                label => Source::Label(label.into()),
            };
            (source, format!("tag {}", text.escape_debug()))
        }
    })
}
