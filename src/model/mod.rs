//! Compact types, parsed once from Kubernetes objects.

mod quantity;
mod resources;

pub use quantity::{Quantity, QuantityError};
pub use resources::{Amount, Quota, Resource, Resources};

/// A string that is cheap to clone.
pub type Text = smol_str::SmolStr;
