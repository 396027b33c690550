//! Placement rules against the real kube-scheduler and the real volume binder.

mod differential;
#[path = "../engine/placement/random.rs"]
mod random;
#[path = "../engine/placement/rig.rs"]
mod rig;
