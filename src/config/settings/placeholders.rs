//! The `placeholders` section.

use super::{Node, Problem, read_or};

#[derive(Clone, Debug, PartialEq)]
pub struct PlaceholderSettings {
    /// An image that sleeps until it is stopped.
    pub image: String,
}

impl Default for PlaceholderSettings {
    fn default() -> Self {
        Self { image: "registry.k8s.io/pause:3.10.1".into() }
    }
}

impl PlaceholderSettings {
    pub(super) fn read(section: &Node) -> Result<Self, Problem> {
        let [image] = section.fields(["image"])?;
        Ok(Self { image: read_or(image, Self::default().image, image_name)? })
    }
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
