//! A map whose clones are snapshots, so that a watch can publish it to readers that take no lock.
//!
//! A general persistent map spends two allocations on each entry, and a tenant's memory is one of
//! our targets. This one has a fixed depth, and a change copies one of 4,096 buckets.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::fast::RandomState;

const WIDTH: usize = 64;

/// A value that holds its own key.
pub(crate) trait Keyed {
    fn key(&self) -> &str;
}

impl<V> Keyed for (String, V) {
    fn key(&self) -> &str {
        &self.0
    }
}

type Level<T> = Arc<[Option<T>; WIDTH]>;
/// Each value with its key's hash.
type Bucket<T> = Arc<[(u64, Arc<T>)]>;

fn empty<T>() -> Level<T> {
    Arc::new([const { None }; WIDTH])
}

fn place(hash: u64) -> (usize, usize) {
    (hash as usize % WIDTH, hash as usize / WIDTH % WIDTH)
}

pub(crate) struct CowMap<T> {
    hasher: RandomState,
    root: Level<Level<Bucket<T>>>,
}

impl<T: Keyed> CowMap<T> {
    pub fn get(&self, key: &str) -> Option<&Arc<T>> {
        let hash = self.hasher.hash_one(key);
        let (branch, bucket) = place(hash);
        let mut entries = self.root[branch].as_ref()?[bucket].as_ref()?.iter();
        entries.find_map(|(known, value)| (*known == hash && value.key() == key).then_some(value))
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        let buckets = self
            .root
            .iter()
            .flatten()
            .flat_map(|branch| branch.iter().flatten());
        buckets.flat_map(|bucket| bucket.iter().map(|(_, value)| value))
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, value: Arc<T>) -> Option<Arc<T>> {
        self.set(value.key(), Some(value.clone()))
    }

    pub fn remove(&mut self, key: &str) {
        self.set(key, None);
    }

    fn set(&mut self, key: &str, new: Option<Arc<T>>) -> Option<Arc<T>> {
        let hash = self.hasher.hash_one(key);
        let (branch, bucket) = place(hash);
        let branch = Arc::make_mut(&mut self.root)[branch].get_or_insert_with(empty);
        let bucket = &mut Arc::make_mut(branch)[bucket];
        let entries = bucket.as_deref().unwrap_or_default();
        let at = entries
            .iter()
            .position(|(known, value)| *known == hash && value.key() == key);
        let old = at.map(|at| entries[at].1.clone());
        let (before, after) = at.map_or((entries, &[][..]), |at| {
            (&entries[..at], &entries[at + 1..])
        });
        let kept = before.iter().chain(after).cloned();
        *bucket = Some(kept.chain(new.map(|value| (hash, value))).collect());
        old
    }
}

impl<T> Default for CowMap<T> {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            root: empty(),
        }
    }
}

impl<T> Clone for CowMap<T> {
    fn clone(&self) -> Self {
        Self {
            hasher: self.hasher.clone(),
            root: self.root.clone(),
        }
    }
}

impl<T: Keyed> FromIterator<T> for CowMap<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut map = Self::default();
        for value in values {
            map.insert(Arc::new(value));
        }
        map
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_no_change_reaches_a_clone() {
        let (mut map, mut model) = (CowMap::default(), BTreeMap::new());
        let (mut random, mut snapshots) = (fastrand::Rng::with_seed(1), Vec::new());
        for step in 1..=30_000 {
            let key = random.u32(..10_000).to_string();
            if random.u8(..4) == 0 {
                map.remove(&key);
                model.remove(&key);
            } else {
                let old = map.insert(Arc::new((key.clone(), step)));
                assert_eq!(old.map(|old| old.1), model.insert(key.clone(), step));
            }
            assert_eq!(map.get(&key).map(|found| &found.1), model.get(&key));
            if step % 10_000 == 0 {
                snapshots.push((map.clone(), model.clone()));
            }
        }
        for (map, model) in snapshots {
            let mut held = Vec::from_iter(map.values().map(|entry| (**entry).clone()));
            held.sort();
            assert_eq!(held, Vec::from_iter(model));
        }
    }
}
