//! The queue tree, the order in which it is served, and its books.

mod charges;
mod ledger;
mod order;
mod placement;
mod tree;

pub use ledger::{Claim, Ledger, Scarce};
pub use order::AskKey;
pub use tree::Tree;
