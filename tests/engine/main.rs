//! The engine in virtual time, against a model of the API server.

mod autoscalers;
mod controls;
mod devices;
mod exclusion;
mod explain;
mod faults;
mod gangs;
mod history;
mod limits;
mod parsers;
mod placement;
mod policies;
mod preemption;
mod queues;
mod recovery;
mod rejections;
mod spark;
mod topology;
mod waiting;
mod workloads;
pub mod world;
