//! Tables that hold each distinct item once, and give it an index.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub type Table<T> = IndexSet<T, FxBuildHasher>;

/// The item's index. It is copied only if it is new.
pub fn intern<T>(table: &mut Table<T::Owned>, item: &T) -> u32
where
    T: ToOwned<Owned: Eq + Hash> + Eq + Hash + ?Sized,
{
    table.get_index_of(item).unwrap_or_else(|| table.insert_full(item.to_owned()).0) as u32
}
