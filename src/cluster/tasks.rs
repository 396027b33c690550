//! Background tasks that end together.

use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Clone)]
pub(super) struct Tasks(CancellationToken);

impl Tasks {
    /// Dropping the guard ends every task.
    pub fn new() -> (Self, DropGuard) {
        let end = CancellationToken::new();
        (Self(end.clone()), end.drop_guard())
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Unboxed, each wrapper would keep room for a copy of the task, and thousands may wait.
        tokio::spawn(self.0.clone().run_until_cancelled_owned(Box::pin(task)));
    }
}
