//! A bounded cache of API reads, so that the pods of one owner share one read.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

const CAPACITY: usize = 10_000;

pub struct Memo<K, V> {
    lifetime: Duration,
    entries: Mutex<HashMap<K, Entry<V>>>,
}

struct Entry<V> {
    expires: Instant,
    value: Arc<OnceCell<V>>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, entries: Mutex::default() }
    }

    /// The value remembered for `key`, or else the result of `read`. Errors are not remembered.
    pub async fn get<E>(&self, key: K, read: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        self.cell(key).get_or_try_init(|| read).await.cloned()
    }

    fn cell(&self, key: K) -> Arc<OnceCell<V>> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if let Some(entry) = entries.get(&key).filter(|entry| now < entry.expires) {
            return entry.value.clone();
        }
        if entries.len().is_power_of_two() {
            entries.retain(|_, entry| now < entry.expires);
        }
        // Starting afresh costs one more read for each owner that is still making pods.
        if entries.len() >= CAPACITY {
            entries.clear();
        }
        let value = Arc::<OnceCell<V>>::default();
        entries.insert(key, Entry { expires: now + self.lifetime, value: value.clone() });
        value
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_value_is_kept_for_its_lifetime_and_an_error_not_at_all() {
        let memo = Memo::new(LONG);
        assert_eq!(memo.get("a", ready(Err("down"))).await, Err("down"));
        assert_eq!(memo.get("a", ready(Ok::<_, ()>(1))).await, Ok(1));
        assert_eq!(memo.get("a", ready(Ok::<_, ()>(2))).await, Ok(1));
        let brief = Memo::new(Duration::ZERO);
        assert_eq!(brief.get("a", ready(Ok::<_, ()>(1))).await, Ok(1));
        assert_eq!(brief.get("a", ready(Ok::<_, ()>(2))).await, Ok(2));
    }

    #[test]
    fn its_size_is_bounded() {
        let memo = Memo::<usize, ()>::new(LONG);
        (0..3 * CAPACITY).for_each(|key| drop(memo.cell(key)));
        assert!(memo.entries.lock().unwrap().len() <= CAPACITY);
    }
}
