//! Counts of the pods that a selector matches, by topology domain.
//!
//! Selectors and pods find each other through *anchors*: a label that all of a selector's pods must
//! have, with their namespace if there is just one. So the cost of a pod follows the selectors
//! that could match it, and the cost of a selector the pods that it could match.

mod census;
mod matcher;
mod seat_index;
mod tallies;

pub use census::{Census, Counting};
pub use matcher::{Matcher, NamespaceLabels};
pub use tallies::{Query, Tallies, Tally};
