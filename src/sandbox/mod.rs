//! A throwaway control plane on loopback, shared by the command, the tests and the benchmarks.

mod binaries;
pub mod build;
mod changes;
mod control_plane;
pub mod demo;
mod error;
mod identity;
mod install;
mod journal;
pub mod objects;
mod port;
pub mod pretend;
mod process;
mod scratch;
mod seen;
mod service;
mod wait;

pub use binaries::Tool;
pub use control_plane::{ControlPlane, Options, Snapshot};
pub use error::{Error, Result};
pub use identity::Identity;
pub use install::Muster;
pub use journal::{Entry, Journal, Step};
pub use port::Port;
pub use process::Process;
pub use seen::SeenPod;
pub use service::{Service, http_get};
pub use wait::{PATIENCE, wait_for};

pub use crate::model::Phase;
