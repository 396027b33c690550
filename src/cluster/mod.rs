//! The only code that schedules through Kubernetes: watches, writes and the lease.

mod connect;

pub use connect::{ConnectError, connect};
