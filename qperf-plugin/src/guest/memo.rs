//! Bounds the plugin's caches of pages, address spaces and stacks, which would otherwise grow for
//! as long as the guest runs.

use std::collections::HashMap;

const MOST_REMEMBERED: usize = 1 << 15;

/// Empties the cache if it is full. Call this before each insertion.
pub fn with_room<K, V>(memo: &mut HashMap<K, V>) -> &mut HashMap<K, V> {
    if memo.len() >= MOST_REMEMBERED {
        memo.clear();
    }
    memo
}
