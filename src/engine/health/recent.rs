//! A map that forgets, so that evidence takes bounded memory however much work has run.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

const GENERATION: usize = 7000;

/// Keeps at least the [`GENERATION`] keys that were last written, and at most twice as many.
pub struct Recent<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { young: HashMap::default(), old: HashMap::default() }
    }
}

impl<K: Hash + Eq, V: Default> Recent<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.young.get_mut(key).or_else(|| self.old.get_mut(key))
    }

    /// The value of a key, made if need be, and now the last to be forgotten.
    pub fn renew(&mut self, key: K) -> &mut V {
        if self.young.len() >= GENERATION {
            std::mem::swap(&mut self.young, &mut self.old);
            let kept = self.young.remove_entry(&key);
            self.young.clear();
            self.young.extend(kept);
        }
        self.young.entry(key).or_insert_with_key(|key| self.old.remove(key).unwrap_or_default())
    }

    pub fn remove(&mut self, key: &K) {
        self.young.remove(key);
        self.old.remove(key);
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.young.values_mut().chain(self.old.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlives_any_number_of_others() {
        let mut recent = Recent::<usize, usize>::default();
        for key in 1..5 * GENERATION {
            *recent.renew(key) = key;
            *recent.renew(0) += 1;
        }
        assert_eq!(recent.get(&0), Some(&(5 * GENERATION - 1)));
        assert_eq!(recent.get(&1), None);
        assert!(recent.values_mut().count() <= 2 * GENERATION);
    }
}
