//! Sizes the gang of a Spark application as Spark itself will size its pods, and counts its
//! tasks. No I/O.
//!
//! Spark's settings can hold credentials. Only the keys that bear on scheduling are kept, and no
//! error quotes a value.

mod client;
mod document;
mod operator;
mod pod;
mod settings;
mod submit;
mod tasks;

pub use client::client_gang;
pub use operator::operator_gang;
pub use submit::{Submitted, submitted_gang};
pub use tasks::{ExecutorSummary, FailedTask, TaskCounts};

use crate::model::MAX_GANG_MEMBERS;

/// The largest `spark.properties` or pod template that is read. No ConfigMap holds more.
pub const MAX_INPUT_BYTES: usize = 1 << 20;
const MAX_CUSTOM_RESOURCES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SparkError {
    #[error("{0} is larger than {limit} MiB", limit = MAX_INPUT_BYTES >> 20)]
    TooLarge(&'static str),
    #[error("{key:?} is not {expected}")]
    Setting { key: String, expected: &'static str },
    #[error("{0:?} is not set, and Spark needs it")]
    Missing(String),
    #[error("the settings name more than {MAX_CUSTOM_RESOURCES} kinds of resource")]
    TooManyResources,
    #[error("line {line} of the executor pod template is not valid YAML")]
    Yaml { line: u64 },
    #[error("{field:?} in {document} is not of the expected form")]
    Field { document: &'static str, field: String },
    #[error("it starts with {0} executors; a gang may have at most {MAX_GANG_MEMBERS} members")]
    TooManyExecutors(u32),
}

#[cfg(test)]
mod tests;
