//! The built-in placement rules.

mod device_packing;
mod devices;
mod domains;
mod host_ports;
mod interruption;
mod kubelet;
mod neighbours;
mod node_affinity;
mod node_counts;
mod node_order;
mod pod_affinity;
mod resource_fit;
mod spread;
mod taints;
mod topology;
mod volumes;

use super::framework::Plugin;

/// The plugins that Muster runs, in the order in which they filter.
pub fn built_in() -> Vec<Box<dyn Plugin>> {
    let mut plugins: Vec<Box<dyn Plugin>> = vec![
        Box::<node_affinity::NodeAffinity>::default(),
        Box::<taints::Taints>::default(),
        Box::<taints::Cordon>::default(),
        Box::<interruption::Interruption>::default(),
        Box::<kubelet::Kubelet>::default(),
        Box::<topology::Topology>::default(),
        Box::<host_ports::HostPorts>::default(),
        Box::<pod_affinity::PodAffinity>::default(),
        Box::<spread::TopologySpread>::default(),
        // Before the room, so that it is the one to say why devices are too few.
        Box::<devices::Devices>::default(),
        Box::<resource_fit::ResourceFit>::default(),
        Box::<volumes::VolumeBinding>::default(),
        Box::<volumes::VolumeConflicts>::default(),
        Box::<volumes::AttachLimits>::default(),
        Box::<device_packing::DevicePacking>::default(),
        Box::<node_order::NodeOrder>::default(),
    ];
    plugins.extend(super::block_service::plugins());
    // Last, because it gives way when the other filters leave nothing but excluded nodes.
    plugins.extend(super::health::plugins());
    plugins
}

/// A few of these names in a fixed order, for a message.
fn some_of(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 3;
    let names: Vec<_> = names.collect();
    let mut names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    names.sort_unstable();
    names.dedup();
    if names.len() > MOST {
        names.splice(MOST.., ["..."]);
    }
    names.join(", ")
}
