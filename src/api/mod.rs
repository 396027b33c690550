//! REST, metrics and the dashboard.

pub mod probes;
