//! Asks: what waits for quota and nodes, and how it gets them.
//!
//! An ask that fails is parked in a *lane* with the others of its leaf that failed for the same
//! cause. An event that could cure that cause wakes only the head of each lane, and each success
//! wakes the next, so work follows change and not the size of the backlog. Those behind a stuck
//! head are *swept* at a pace that falls as the lane grows.

mod aside;
mod ask;
mod attempt;
mod drain;
mod holds;
mod lanes;
mod quota;
mod report;
mod room;
mod wait;

pub use ask::{Ask, Member, Want};
pub use holds::Holds;
pub use lanes::{Cause, Line, Trigger};
pub use room::candidate;
pub use wait::{NodeWait, QuotaWait, Wait};
