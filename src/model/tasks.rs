//! What a Spark driver tells of its executors' tasks.

use super::{AppKey, Text};

/// A task's stage, and its index there. Its attempts are all the same task.
pub type Task = (u32, u32);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExecutorTasks {
    /// As in its pod's `spark-exec-id`.
    pub id: Text,
    pub completed: u64,
    /// The latest that failed there for a cause that could be the node's.
    pub failed: Vec<Task>,
    /// The class of the last one's exception. The message may hold a tenant's data, and is not kept.
    pub cause: Text,
}

/// All that is known of one driver so far. The last comes once its pod has ended or gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskReport {
    pub app: AppKey,
    pub executors: Vec<ExecutorTasks>,
    /// Why the driver cannot be read now.
    pub blindness: Option<Text>,
    pub end: Option<DriverEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverEnd {
    Succeeded,
    Otherwise,
}
