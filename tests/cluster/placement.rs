//! Placement rules against the real kube-scheduler and the real volume binder.

mod differential;
#[path = "../engine/placement/disks.rs"]
mod disks;
mod gangs;
#[path = "../engine/placement/random.rs"]
mod random;
mod random_devices;
#[path = "../engine/placement/rig.rs"]
mod rig;
mod volumes;
