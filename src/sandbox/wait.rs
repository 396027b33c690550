//! Waiting for a condition.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Error, Result};

/// Long enough for a badly overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Repeats `check` until it passes. Its last complaint explains a timeout.
pub async fn wait_for<T, E: Display>(
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    let mut last = "no answer".to_owned();
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(complaint)) => last = complaint.to_string(),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
    Err(Error::Timeout { what: what.into(), last })
}
