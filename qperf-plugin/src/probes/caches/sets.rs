//! One set-associative cache or TLB, which evicts the line that was used least recently.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qperf_format::cache::Geometry;

const EMPTY: u64 = u64::MAX;

/// Threads may share a cache without a lock. A race can only disturb the LRU order of one set.
pub struct Sets {
    /// The sets one after another, each with its most recent tag first.
    tags: Box<[AtomicU64]>,
    ways: usize,
    set_mask: u64,
    line_shift: u32,
}

impl Sets {
    pub fn new(geometry: Geometry) -> Self {
        Self {
            tags: (0..geometry.entries()).map(|_| EMPTY.into()).collect(),
            ways: geometry.ways as usize,
            set_mask: geometry.entries() / geometry.ways - 1,
            line_shift: geometry.line.ilog2(),
        }
    }

    /// Loads the cache line with this address, and says whether it was missing. The same address
    /// with another `owner` is another cache line, which competes for the same set.
    #[inline(always)]
    pub fn misses(&self, address: u64, owner: u64) -> bool {
        let line = address >> self.line_shift;
        let (tag, first) = (line ^ owner, (line & self.set_mask) as usize * self.ways);
        self.tags[first].load(Relaxed) != tag && self.move_to_front(first, tag)
    }

    #[inline]
    fn move_to_front(&self, first: usize, tag: u64) -> bool {
        let mut displaced = tag;
        for way in &self.tags[first..first + self.ways] {
            let held = way.load(Relaxed);
            way.store(displaced, Relaxed);
            if held == tag {
                return false;
            }
            displaced = held;
        }
        true
    }

    pub fn clear(&self) {
        self.tags.iter().for_each(|tag| tag.store(EMPTY, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use qperf_format::cache::Level;

    use super::*;

    #[test]
    fn the_line_that_was_used_least_recently_goes() {
        let sets = Sets::new(Geometry { level: Level::Data, size: 256, ways: 2, line: 64 });
        // 0, 128 and 256 share a set, and 64 has the other to itself.
        let misses = [0, 63, 128, 64, 0, 256, 0, 128, 64].map(|address| sets.misses(address, 0));
        assert_eq!(misses, [true, false, true, true, false, true, false, true, false]);
        assert!(sets.misses(64, 1 << 40) && !sets.misses(64, 0));
    }
}
