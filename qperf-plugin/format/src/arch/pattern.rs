//! Recognizes an instruction without decoding it.

/// A test on up to four instruction bytes, read as a little-endian number.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub mask: u32,
    pub value: u32,
}

pub(super) const fn bits(mask: u32, value: u32) -> Pattern {
    Pattern { mask, value }
}

impl Pattern {
    pub fn matches(self, bytes: &[u8]) -> bool {
        let word = bytes.iter().take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        word & self.mask == self.value
    }
}

pub fn is_one_of(patterns: &[Pattern], bytes: &[u8]) -> bool {
    patterns.iter().any(|it| it.matches(bytes))
}
