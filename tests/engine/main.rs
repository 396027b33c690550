//! The engine in virtual time, against a model of the API server.

mod exclusion;
mod explain;
mod placement;
mod spark;
