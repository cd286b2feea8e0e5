//! Bounds what is remembered of pages, address spaces and stacks, which a long run has without end.

use std::collections::HashMap;

const MOST_REMEMBERED: usize = 1 << 15;

/// Drops all that is remembered if there is no room for more.
pub fn with_room<K, V>(memo: &mut HashMap<K, V>) -> &mut HashMap<K, V> {
    if memo.len() >= MOST_REMEMBERED {
        memo.clear();
    }
    memo
}
