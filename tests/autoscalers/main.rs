//! Muster with real autoscalers, on their kwok providers. `tests/autoscalers/run` starts these.

#[path = "../cluster"]
pub mod cluster {
    pub mod harness;
}
mod cloud;
mod cluster_autoscaler;
mod karpenter;
