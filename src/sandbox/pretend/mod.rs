//! Stand-ins for kubelets, Spark drivers and an autoscaler. No container is ever run.

mod autoscaler;
mod kubelet;
mod life;
pub mod script;
mod spark;
mod writer;

pub use autoscaler::{Autoscaler, NodeGroup};
pub use kubelet::{Kubelets, remove_node};
