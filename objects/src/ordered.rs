//! A map that remembers the order of insertion.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};

/// Look-up, and removal near either end, take logarithmic time. (`indexmap` rehashes or renumbers
/// every later entry on removal, so emptying one from the front is quadratic.)
///
/// Like all that may outlive `MPI_Finalize`, it has no hash table, which valgrind takes for a leak.
#[derive(Clone)]
pub(crate) struct OrderedMap<K, V> {
    values: BTreeMap<K, (u64, V)>,
    /// Sorted by the serial number, which `values` holds too.
    order: VecDeque<(u64, K)>,
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self {
            values: BTreeMap::default(),
            order: VecDeque::new(),
        }
    }
}

impl<K: Clone + Ord, V> OrderedMap<K, V> {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.values.get_mut(key).map(|(_, value)| value)
    }

    pub fn key_at(&self, position: usize) -> Option<&K> {
        self.order.get(position).map(|(_, key)| key)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.order.iter().map(|(_, key)| (key, &self.values[key].1))
    }

    /// A key that is present keeps its position, and its old value is returned.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(&key) {
            return Some(std::mem::replace(old, value));
        }
        let serial = self.order.back().map_or(0, |(last, _)| last + 1);
        self.order.push_back((serial, key.clone()));
        self.values.insert(key, (serial, value));
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (serial, value) = self.values.remove(key)?;
        let position = self.order.partition_point(|(other, _)| *other < serial);
        self.order.remove(position);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::OrderedMap;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_like_a_list_of_pairs(steps in prop::collection::vec((0..12u8, any::<Option<u8>>()), 0..80)) {
            let mut map = OrderedMap::default();
            let mut list: Vec<(u8, u8)> = Vec::new();
            for (key, value) in steps {
                let found = list.iter().position(|pair| pair.0 == key);
                let old = found.map(|at| list[at].1);
                match (value, found) {
                    (Some(value), Some(at)) => list[at].1 = value,
                    (Some(value), None) => list.push((key, value)),
                    (None, _) => list.retain(|pair| pair.0 != key),
                }
                let returned = match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
                prop_assert_eq!(returned, old);
                prop_assert!(map.iter().map(|(&key, &value)| (key, value)).eq(list.clone()));
            }
        }
    }
}
