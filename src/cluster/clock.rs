//! The engine's time.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::model::Time;

/// The wall clock at the start plus the monotonic time since, so it never goes backwards.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    wall: Time,
    start: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { wall: Timestamp::now().into(), start: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.wall + self.start.elapsed()
    }

    /// `None` for a time too far off to wait for.
    pub fn instant(&self, time: Time) -> Option<Instant> {
        self.start.checked_add(time.since(self.wall))
    }
}
