//! The top of the file: choosing the partition, and the settings that apply to all of it.

use super::tree::Tree;
use super::{Context, Queues, rules};
use crate::config::problem::{Problem, quoted};
use crate::config::value::read_or;
use crate::config::yaml::{Node, Value};
use crate::model::Resource;

const LARGEST_WEIGHT: f64 = 1e12;

/// Which of the nodes that fit a pod is preferred.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSort {
    pub policy: NodePolicy,
    /// False if the policy is only the default.
    pub is_stated: bool,
    /// How much each resource counts towards a node's utilisation. Never empty; all above zero.
    pub weights: Vec<(Resource, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePolicy {
    /// The least used.
    Fair,
    /// The most used.
    BinPacking,
}

impl Default for NodeSort {
    fn default() -> Self {
        let weights = vec![(Resource::Cpu, 1.0), (Resource::Memory, 1.0)];
        Self { policy: NodePolicy::Fair, is_stated: false, weights }
    }
}

pub(super) fn read(top: &Node, context: &mut Context) -> Result<Queues, Problem> {
    let partition = choose(top, context)?;
    partition.entries()?;
    let [_, queues, rules, limits, preemption, node_sort, resolver] = context.findings.fields(
        Some(&partition),
        [
            "name",
            "queues",
            "placementrules",
            "limits",
            "preemption",
            "nodesortpolicy",
            "usergroupresolver",
        ],
    );
    let queues = queues.ok_or_else(|| {
        partition.problem("the partition has no queues; add queues: [{name: root, submitacl: '*'}]")
    })?;
    let tree = Tree::read(queues, limits, context)?;
    let rules = rules::read(rules, &tree, context);
    let [enabled, quota] =
        context.findings.fields(preemption, ["enabled", "quotapreemptionenabled"]);
    context.part(|it| read_or(resolver, (), |node| check_resolver(node, it)));
    Ok(Queues {
        node_sort: context
            .part(|it| read_or(node_sort, NodeSort::default(), |node| read_node_sort(node, it))),
        preemption: context.findings.read_or(enabled, true, Node::flag),
        quota_preemption: context.findings.read_or(quota, false, Node::flag),
        tree,
        rules,
    })
}

/// The partition called `default`, or the only one. Kubernetes has no use for others.
fn choose(top: &Node, context: &mut Context) -> Result<Node, Problem> {
    top.entries()?;
    let [partitions, _] = context.findings.fields(Some(top), ["partitions", "checksum"]);
    let partitions: Vec<_> = partitions.into_iter().flat_map(Node::items).collect();
    let mut chosen = None;
    for partition in &partitions {
        let name = read_or(partition.get("name"), "", Node::text)?;
        if partitions.len() > 1 && !name.is_empty() && !name.eq_ignore_ascii_case("default") {
            let warning = format!("partition {} is ignored; only default is used", quoted(name));
            context.findings.warn(partition.problem(warning));
        } else if chosen.replace(partition).is_some() {
            return Err(partition.problem("a second default partition; merge the two"));
        }
    }
    chosen.cloned().ok_or_else(|| {
        top.problem("no partition is called default; add one under partitions, with its queues")
    })
}

fn check_resolver(resolver: &Node, context: &mut Context) -> Result<(), Problem> {
    let [kind] = context.findings.fields(Some(resolver), ["type"]);
    let kind = read_or(kind, "", Node::text)?;
    if kind.is_empty() {
        return Ok(());
    }
    let unused =
        format!("usergroupresolver {} is not used: groups come from Kubernetes", quoted(kind));
    if context.restricts_groups {
        return Err(resolver.problem(format!(
            "{unused}, so this file's group limits or deny filters could miss users; \
             name Kubernetes groups in them and remove usergroupresolver"
        )));
    }
    context.findings.warn(resolver.problem(unused));
    Ok(())
}

fn read_node_sort(node: &Node, context: &mut Context) -> Result<NodeSort, Problem> {
    let [policy, weights] = match node.value {
        Value::Scalar { .. } => [Some(node), None],
        _ => context.findings.fields(Some(node), ["type", "resourceweights"]),
    };
    let mut sort = NodeSort::default();
    if let Some(policy) = policy
        && !policy.text()?.is_empty()
    {
        sort.is_stated = true;
        sort.policy =
            policy.choice([("fair", NodePolicy::Fair), ("binpacking", NodePolicy::BinPacking)])?;
    }
    let mut given = Vec::new();
    for (resource, entry) in read_or(weights, Vec::new(), |node| context.by_resource(node))? {
        let weight = entry.text()?.parse().ok().filter(|w| (0.0..=LARGEST_WEIGHT).contains(w));
        given.push((resource, weight.ok_or_else(|| entry.expected("a weight from 0 to 1e12"))?));
    }
    given.retain(|(_, weight)| *weight > 0.0);
    if !given.is_empty() {
        sort.weights = given;
    }
    Ok(sort)
}
