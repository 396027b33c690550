//! One budget for all reading of drivers, however many there are.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

/// 100 requests a second, and an answer of this size counts as one more.
const PER_REQUEST: Duration = Duration::from_millis(10);
const BYTES_PER_REQUEST: u32 = 64 << 10;
const AT_ONCE: usize = 64;

pub struct Pace {
    next: Mutex<Instant>,
    places: Semaphore,
}

impl Default for Pace {
    fn default() -> Self {
        Self { next: Mutex::new(Instant::now()), places: Semaphore::new(AT_ONCE) }
    }
}

impl Pace {
    /// Turns come in the order in which they were asked for.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        let place = self.places.acquire().await.ok();
        sleep_until(self.spend(PER_REQUEST)).await;
        place
    }

    pub fn charge(&self, bytes: usize) {
        self.spend(PER_REQUEST * (bytes as u32 / BYTES_PER_REQUEST));
    }

    fn spend(&self, span: Duration) -> Instant {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let begins = Instant::now().max(*next);
        *next = begins + span;
        begins
    }
}
