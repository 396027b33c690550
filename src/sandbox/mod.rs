//! A throwaway control plane on loopback, shared by the command, the tests and the benchmarks.

mod binaries;
mod control_plane;
mod error;
mod identity;
pub mod objects;
mod port;
mod process;
mod scratch;
mod service;
mod wait;

pub use binaries::Tool;
pub use control_plane::{ControlPlane, Options};
pub use error::{Error, Result};
pub use identity::Identity;
pub use port::Port;
pub use process::Process;
pub use service::{Service, http_get};
pub use wait::{PATIENCE, wait_for};
