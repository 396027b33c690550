//! The rules that a pod's volumes set.

mod attach_limits;
mod binding;
mod catalog;
mod conflicts;
mod decisions;
mod shelf;
mod supply;
mod waits;

pub use attach_limits::AttachLimits;
pub use binding::VolumeBinding;
pub use conflicts::VolumeConflicts;

use crate::model::Occupant;
use crate::model::storage::Key;

fn claims_of(pod: &Occupant) -> impl Iterator<Item = Key> {
    let names = pod.volumes.iter().flat_map(|volumes| &volumes.claims);
    names.map(|name| Key::new(&pod.namespace, name))
}

fn is_ephemeral(claim: &Key, pod: &Occupant) -> bool {
    pod.volumes.as_ref().is_some_and(|volumes| volumes.ephemeral.contains(&claim.name))
}
