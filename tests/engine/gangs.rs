//! Applications whose pods start together.

mod admission;
mod placeholders;
mod sizing;
mod timeouts;
