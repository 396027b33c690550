//! All scheduling state and decisions, with no I/O, clock or locks.

pub mod block_service;
pub mod framework;
pub mod health;
pub mod ids;
pub mod nodes;
pub mod plugins;
mod protocol;

pub use protocol::*;
