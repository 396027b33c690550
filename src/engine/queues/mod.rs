//! The queue tree, the order in which it is served, and its books.

mod ledger;
mod order;
mod tree;

pub use ledger::{Claim, Ledger, Scarce};
pub use order::AskKey;
pub use tree::Tree;
