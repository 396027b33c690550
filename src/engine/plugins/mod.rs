//! The built-in placement rules.

mod interruption;
mod node_affinity;
mod node_order;
mod resource_fit;
mod taints;

use super::framework::Plugin;

/// The plugins that Muster runs, in the order in which they filter.
pub fn built_in() -> Vec<Box<dyn Plugin>> {
    let mut plugins: Vec<Box<dyn Plugin>> = vec![
        Box::new(node_affinity::NodeAffinity),
        Box::<taints::Taints>::default(),
        Box::<taints::Cordon>::default(),
        Box::<interruption::Interruption>::default(),
        Box::<resource_fit::ResourceFit>::default(),
        Box::<node_order::NodeOrder>::default(),
    ];
    plugins.extend(super::block_service::plugins());
    // Last, because it gives way when the other filters leave nothing but excluded nodes.
    plugins.extend(super::health::plugins());
    plugins
}
