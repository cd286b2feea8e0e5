//! Ordered hash tables. Interning stores each distinct item once, and identifies it by its index.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

pub type Table<T> = IndexSet<T, FxBuildHasher>;
pub type Map<K, V> = IndexMap<K, V, FxBuildHasher>;

/// Adds the item unless the table has it already, and returns its index.
pub fn insert<T: Eq + Hash>(table: &mut Table<T>, item: T) -> u32 {
    table.insert_full(item).0 as u32
}

/// Like [`insert`], but copies the item only if it is new.
pub fn intern<T>(table: &mut Table<T::Owned>, item: &T) -> u32
where
    T: ToOwned<Owned: Eq + Hash> + Eq + Hash + ?Sized,
{
    table.get_index_of(item).unwrap_or_else(|| table.insert_full(item.to_owned()).0) as u32
}

/// Adds up the weights of each key. The largest sum comes first, and equal sums are in key order.
pub fn heaviest_first<Key: Hash + Ord>(
    weights: impl Iterator<Item = (Key, u64)>,
) -> Vec<(Key, u64)> {
    let sums = weights.into_grouping_map().sum().into_iter();
    sums.sorted_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0))).collect()
}
