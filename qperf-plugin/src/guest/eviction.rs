//! Bounds the plugin's caches of pages, address spaces and stacks, which would otherwise grow for
//! as long as the guest runs.

use std::collections::HashMap;

const MOST_ENTRIES: usize = 1 << 15;

/// Empties the cache if it is full. Call this before each insertion.
pub fn evict_if_full<K, V>(cache: &mut HashMap<K, V>) -> &mut HashMap<K, V> {
    if cache.len() >= MOST_ENTRIES {
        cache.clear();
    }
    cache
}
