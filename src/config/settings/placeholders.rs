//! The `placeholders` section.

use super::{Findings, Node, Problem};
use crate::model::{LabelSelector, Labels};

#[derive(Clone, Debug, PartialEq)]
pub struct PlaceholderSettings {
    /// An image that sleeps until it is stopped.
    pub image: String,
    /// The nodes that no other scheduler uses are those that match any of these.
    pub dedicated_nodes: Vec<LabelSelector>,
}

impl Default for PlaceholderSettings {
    fn default() -> Self {
        Self { image: "registry.k8s.io/pause:3.10.1".into(), dedicated_nodes: Vec::new() }
    }
}

impl PlaceholderSettings {
    pub fn is_dedicated(&self, node: &Labels) -> bool {
        self.dedicated_nodes.iter().any(|selector| selector.matches(node))
    }

    pub(super) fn read(section: Option<&Node>, findings: &mut Findings) -> Self {
        let [image, dedicated] = findings.fields(section, ["image", "dedicatedNodes"]);
        let dedicated = dedicated.into_iter().flat_map(Node::items);
        Self {
            image: findings.read_or(image, Self::default().image, image_name),
            dedicated_nodes: dedicated.filter_map(|it| findings.ok(node_selector(&it))).collect(),
        }
    }
}

/// As a pod's `nodeSelector`, or `all`. An empty map is refused, since it could mean all or none.
fn node_selector(node: &Node) -> Result<LabelSelector, Problem> {
    if node.text().is_ok_and(|text| text.eq_ignore_ascii_case("all")) {
        return Ok(LabelSelector::default());
    }
    let entries = node.entries().ok().filter(|entries| !entries.is_empty());
    let entries =
        entries.ok_or_else(|| node.expected("node labels such as {pool: batch}, or all"))?;
    let label = |entry: &Node| Ok((entry.key.clone(), entry.text()?.into()));
    let match_labels = entries.iter().map(label).collect::<Result<_, Problem>>()?;
    Ok(LabelSelector { match_labels, ..LabelSelector::default() })
}

fn image_name(node: &Node) -> Result<String, Problem> {
    let name = node.text()?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if !(1..=512).contains(&name.len()) || !name.chars().all(allowed) || name.contains("//") {
        let example = PlaceholderSettings::default().image;
        return Err(node.expected(format!("an image name such as {example}")));
    }
    Ok(name.into())
}
