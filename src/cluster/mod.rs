//! The only code that schedules through Kubernetes: watches, writes and the lease.
//!
//! ```text
//! watch -> feeds ------+                 +-> writes -> barrier -> API server
//! config_map ----------+-> engine_loop --+      |
//! lease, takeover -----+       ^----------------+ refusals
//! ```
//!
//! [`Scheduler`] ties them together, on the one thread of [`runtime`].

mod barrier;
mod cleanup;
mod clock;
mod config_map;
mod connect;
mod devices;
mod drivers;
mod engine_loop;
mod feeds;
mod handle;
mod inference;
mod lease;
mod metrics;
mod placeholder;
mod previews;
pub mod protobuf;
mod proxy;
mod runtime;
mod scale_ups;
mod scheduler;
mod storage;
mod store;
mod suspended_jobs;
mod takeover;
mod tasks;
mod transport;
mod watch;
mod writes;

pub use cleanup::{Cleaned, CleanupError, clean_up};
pub use connect::{ConnectError, client, connect, find};
pub use handle::{Configuration, EngineHandle, Role, Stopping, StoreState};
pub use lease::API_ADDR_ANNOTATION;
pub use placeholder::trial_pod;
pub use proxy::is_loopback;
pub use runtime::runtime;
pub use scheduler::{Options, Scheduler};
