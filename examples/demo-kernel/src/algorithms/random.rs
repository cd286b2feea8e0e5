//! Repeatable pseudo-random numbers (xorshift).

pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub fn next(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (((self.next() >> 32) * limit as u64) >> 32) as usize
    }

    /// Prefers early items, as a language prefers its common words.
    pub fn choose_skewed<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        let limit = (items.len() >> self.below(8)).max(1);
        &items[self.below(limit)]
    }
}
