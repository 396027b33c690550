//! The declared queues, and the checks that a child stays within its ancestors.

use std::sync::Arc;

use foldhash::HashMap;

use super::acl::Acl;
use super::limits::Limits;
use super::properties::Properties;
use super::quota::{Bounds, first_above};
use super::spec::QueueSpec;
use super::{Context, path};
use crate::config::problem::{Problem, quoted};
use crate::config::value::read_or;
use crate::config::yaml::{Node, Value};
use crate::model::{Resource, Resources, Text, User};

const MAX_QUEUES: usize = 50_000;
const KEYS: [&str; 10] = [
    "name",
    "parent",
    "queues",
    "resources",
    "maxapplications",
    "properties",
    "submitacl",
    "adminacl",
    "limits",
    "childtemplate",
];

#[derive(Debug, Default)]
pub(super) struct Tree {
    /// In the order of the file, so the root is first.
    queues: Vec<Declared>,
    positions: HashMap<Text, usize>,
}

#[derive(Debug)]
pub(super) struct Declared {
    pub spec: Arc<QueueSpec>,
    pub properties: Properties,
    /// Its own, or else its nearest ancestor's.
    pub template: Option<Arc<Template>>,
    acl: Acl,
    admins: Acl,
    parent: Option<usize>,
}

/// What a parent gives the dynamic leaves below it.
#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    pub bounds: Bounds,
    pub properties: Properties,
}

impl Tree {
    pub fn iter(&self) -> impl Iterator<Item = &Declared> {
        self.queues.iter()
    }

    pub fn get(&self, path: &str) -> Option<&Declared> {
        self.positions.get(path).map(|at| &self.queues[*at])
    }

    /// The queue at `path`, or else its nearest declared ancestor.
    pub fn nearest(&self, path: &str) -> &Declared {
        path::lineage(path).find_map(|path| self.get(path)).unwrap_or(&self.queues[0])
    }

    /// Whether an ACL at or above `path` admits the user.
    pub fn admits(&self, path: &str, user: &User) -> bool {
        self.lineage(self.nearest(path))
            .any(|queue| queue.acl.admits(user) || queue.admins.admits(user))
    }

    pub fn is_admin(&self, path: &str, user: &User) -> bool {
        self.lineage(self.nearest(path)).any(|queue| queue.admins.admits(user))
    }

    /// The queue, then its ancestors.
    fn lineage<'a>(&'a self, queue: &'a Declared) -> impl Iterator<Item = &'a Declared> {
        std::iter::successors(Some(queue), |queue| Some(&self.queues[queue.parent?]))
    }

    pub fn read(
        queues: &Node,
        partition_limits: Option<&Node>,
        context: &mut Context,
    ) -> Result<Self, Problem> {
        let root = match &queues.items().collect::<Vec<_>>()[..] {
            [only] if name(only).is_ok_and(|name| name == path::ROOT) => only.clone(),
            _ => Node { value: Value::Map([queues.clone()].into()), ..queues.clone() },
        };
        let mut tree = Self::default();
        tree.add(&root, path::ROOT.into(), None, partition_limits, context)?;
        context.findings.queue = None;
        if root.get("name").is_none() && tree.get("root.root").is_some() {
            let warning = "root is not alone at the top, so it became root.root; indent the others under its queues";
            context.findings.warn(queues.problem(warning));
        }
        if tree.iter().all(|queue| queue.acl.admits_nobody() && queue.admins.admits_nobody()) {
            context.findings.warn(queues.problem(
                "no ACL admits anyone, so every pod is rejected; submitacl: '*' on root admits all",
            ));
        }
        Ok(tree)
    }

    /// Adds a queue and all below it. Returns what they are guaranteed together.
    fn add(
        &mut self,
        node: &Node,
        path: Text,
        parent: Option<usize>,
        partition_limits: Option<&Node>,
        context: &mut Context,
    ) -> Result<Resources, Problem> {
        context.findings.queue = Some(path.clone());
        let queue = self.read_one(node, &path, parent, partition_limits, context)?;
        context.findings.ok(self.check_within_ancestors(&queue, node));
        if let Some(limits) = node.get("limits").or(partition_limits)
            && let Some(warning) =
                self.lineage(&queue).find_map(|above| queue.spec.limits.overruled_by(&above.spec))
        {
            context.findings.warn(limits.problem(warning));
        }
        let position = self.queues.len();
        self.positions.insert(path.clone(), position);
        self.queues.push(queue);

        let (mut guaranteed, errors) = (Resources::default(), context.findings.error_count());
        for child in node.get("queues").into_iter().flat_map(Node::items) {
            guaranteed += &context.part(|context| {
                child.entries()?;
                if child.get("name").is_none() {
                    context.findings.fields(Some(&child), KEYS);
                }
                self.add(&child, self.path_of_child(&child, &path)?, Some(position), None, context)
            });
            context.findings.queue = Some(path.clone());
            let is_hopeless = self.queues.len() >= MAX_QUEUES || context.findings.is_full();
            if is_hopeless && context.findings.error_count() > errors {
                break;
            }
        }
        let queue = &self.queues[position];
        // A child that is above a bound by itself has been reported.
        if context.findings.error_count() == errors {
            context.findings.ok(self.check_children_fit(queue, &guaranteed, node));
        }
        let own = queue.spec.guaranteed.iter().map(|(resource, own)| (resource.clone(), own));
        let own: Resources = own.collect();
        Ok(if own.is_zero() { guaranteed } else { own })
    }

    fn path_of_child(&self, child: &Node, parent: &str) -> Result<Text, Problem> {
        let path = Text::from(format!("{parent}.{}", name(child)?));
        if self.positions.contains_key(&path) {
            let problem =
                "the name is used twice (letter case does not count); rename or merge one";
            return Err(child.problem(problem).in_queue(&path));
        }
        if path::depth(&path) > path::MAX_DEPTH {
            return Err(child.problem(format!("queues are nested over {} deep", path::MAX_DEPTH)));
        }
        if self.queues.len() >= MAX_QUEUES {
            return Err(child.problem(format!("there are over {MAX_QUEUES} queues")));
        }
        Ok(path)
    }

    fn read_one(
        &self,
        node: &Node,
        path: &Text,
        parent: Option<usize>,
        partition_limits: Option<&Node>,
        context: &mut Context,
    ) -> Result<Declared, Problem> {
        let [
            _,
            is_parent,
            children,
            resources,
            max_apps,
            properties,
            submit,
            admin,
            limits,
            template,
        ] = context.findings.fields(Some(node), KEYS);
        let above = parent.map(|at| &self.queues[at]);
        let has_children = children.is_some_and(|children| children.items().next().is_some());
        let leaf = !(context.findings.read_or(is_parent, false, Node::flag)
            || has_children
            || above.is_none());

        let mut bounds = Bounds::read(resources, max_apps, context);
        if let Some(resources) = resources
            && above.is_none()
            && !(bounds.max.is_empty() && bounds.guaranteed.is_empty())
        {
            let fault = resources.problem("root is the whole cluster; set resources on a child");
            bounds = context.part(|_| Err(fault));
        }
        let none = Properties::default();
        let inherited = above.map_or(&none, |above| &above.properties);
        let properties = context
            .part(|it| Properties::read(properties, inherited, it.findings))
            .under(inherited);

        let mut acl = Acl::default();
        let mut admins = Acl::default();
        for (acl, list) in [(&mut acl, submit), (&mut admins, admin)] {
            context.part(|it| read_or(list, (), |list| acl.add(list, it.findings)));
        }
        let own_template = context
            .part(|it| read_or(template, None, |node| Template::read(node, &properties, it)));
        if let Some(template) = template.filter(|_| leaf && own_template.is_some()) {
            let warning = "a leaf's childtemplate has no effect; add parent: true";
            context.findings.warn(template.problem(warning));
        }
        let template = own_template.map(Arc::new).or_else(|| above?.template.clone());

        let limits = context.part(|it| one_set_of_limits(limits, partition_limits, it));
        let spec = Arc::new(QueueSpec::in_file(path.clone(), leaf, bounds, &properties, limits));
        Ok(Declared { spec, properties, template, acl, admins, parent })
    }

    fn check_within_ancestors(&self, queue: &Declared, node: &Node) -> Result<(), Problem> {
        let spec = &queue.spec;
        for (key, quota) in [("max", &spec.max), ("guaranteed", &spec.guaranteed)] {
            for above in self.lineage(queue).map(|above| &above.spec) {
                let Some((resource, own, bound)) = first_above(quota, &above.max) else { continue };
                let (own, bound) = (resource.show(own), resource.show(bound));
                return Err(written_at(node, key, resource).problem(format!(
                    "{key} {resource} is {own}, above the max of {bound} in {}; lower it or raise that",
                    above.path
                )));
            }
        }
        for above in self.lineage(queue).map(|above| &above.spec) {
            if let Some((own, bound)) = spec.max_applications.zip(above.max_applications)
                && own > bound
            {
                return Err(node.get("maxapplications").unwrap_or(node).problem(format!(
                    "maxapplications is {own}, above the {bound} of {}; lower it or raise that",
                    above.path
                )));
            }
        }
        Ok(())
    }

    fn check_children_fit(
        &self,
        queue: &Declared,
        guaranteed: &Resources,
        node: &Node,
    ) -> Result<(), Problem> {
        let maxes = self.lineage(queue).map(|above| ("max", &above.spec.max, &above.spec.path));
        let own = ("guarantee", &queue.spec.guaranteed, &queue.spec.path);
        for (what, quota, path) in std::iter::once(own).chain(maxes) {
            if let Some((resource, bound)) = quota.exceeded_by(guaranteed) {
                let (sum, bound) = (resource.show(guaranteed.get(resource)), resource.show(bound));
                return Err(node.get("resources").unwrap_or(node).problem(format!(
                    "its children are guaranteed {sum} {resource} in all, above the {what} of \
                     {bound} in {path}; lower theirs or raise that"
                )));
            }
        }
        Ok(())
    }
}

impl Template {
    /// `None` if it sets nothing.
    fn read(
        node: &Node,
        parent: &Properties,
        context: &mut Context,
    ) -> Result<Option<Self>, Problem> {
        let [resources, max_applications, properties] =
            context.findings.fields(Some(node), ["resources", "maxapplications", "properties"]);
        let bounds = Bounds::read(resources, max_applications, context);
        let properties = Properties::read(properties, parent, context.findings)?;
        let empty = bounds == Bounds::default() && properties.written.is_empty();
        Ok((!empty).then_some(Self { bounds, properties }))
    }
}

/// The queue's name, in lower case.
fn name(queue: &Node) -> Result<String, Problem> {
    let Some(node) = queue.get("name") else {
        return Err(queue.problem("a queue below it has no name; add one, or remove a stray -"));
    };
    let name = node.text()?;
    if path::is_name(name) {
        return Ok(name.to_ascii_lowercase());
    }
    let fix = if name.contains('.') {
        "give only the last part of its path, and write a dot in a user's name as _dot_".into()
    } else {
        format!("use {}", path::NAME_RULE)
    };
    Err(node.problem(format!("{} cannot be a queue's name; {fix}", quoted(name))))
}

/// The partition's limits are another way to write the root's.
fn one_set_of_limits(
    own: Option<&Node>,
    partition: Option<&Node>,
    context: &mut Context,
) -> Result<Limits, Problem> {
    let (limits, of_partition) = (Limits::read(own, context)?, Limits::read(partition, context)?);
    match partition {
        _ if limits == Limits::default() => Ok(of_partition),
        Some(node) if of_partition != Limits::default() && of_partition != limits => {
            Err(node.problem("the partition's limits differ from root's; keep only one of the two"))
        }
        _ => Ok(limits),
    }
}

/// Where a queue gives an amount under `resources`, or as near to it as can be found.
fn written_at<'a>(queue: &'a Node, key: &str, resource: &Resource) -> &'a Node {
    let list = queue.get("resources").and_then(|resources| resources.get(key)).unwrap_or(queue);
    let name = if *resource == Resource::Cpu { "vcore" } else { resource.name() };
    list.get(name).or(list.get(resource.name())).unwrap_or(list)
}
