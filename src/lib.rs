//! Muster is a secondary Kubernetes scheduler and admission webhook for batch work.
//!
//! ```text
//!              watches              Event             Action             bounded writes
//! API server ----------> cluster -----------> engine ---------> cluster ---------------> API server
//!     |                                         |
//!     +--> webhook                 api, cli <-- views
//! ```
//!
//! [`engine`] holds every scheduling decision and does no I/O. [`model`] and [`config`] turn
//! Kubernetes objects and the ConfigMap into its compact types.

pub mod api;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod engine;
pub mod history;
mod memo;
pub mod model;
mod narrow;
mod owners;
pub mod remote;
#[cfg(feature = "sandbox")]
pub mod sandbox;
mod serving;
pub mod simulate;
pub mod spark;
pub mod webhook;
pub mod workloads;
