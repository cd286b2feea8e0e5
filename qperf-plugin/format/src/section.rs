//! A section of a file's code, and its comparison with the bytes that run in the guest.
//!
//! Relocation or run-time patching may change the patchable bytes, so only the other, stable bytes
//! are compared. In each comparison, `start` is the linked address of the first `running` byte.

use std::ops::Range;

use crate::wire::{Decoder, Encoder, Malformed, Wire};

/// How many stable bytes must match to identify a file, unless the whole file has fewer.
pub const LEAST_EVIDENCE: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// The linked address.
    pub address: u64,
    /// The address at which a loader puts the section, which differs in a higher-half kernel.
    pub load_address: u64,
    pub bytes: Vec<u8>,
    /// A bit for each byte, set if the byte is patchable. Missing bits are clear.
    pub patchable: Vec<u8>,
}

/// The result of a comparison, in stable bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Agreement {
    pub compared: usize,
    pub differing: usize,
}

impl Section {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes.len() as u64)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.end()
    }

    /// Marks the bytes at these addresses as patchable. Addresses outside the section are ignored.
    pub fn mark_patchable(&mut self, addresses: Range<u64>) {
        self.patchable.resize(self.bytes.len().div_ceil(8), 0);
        for address in addresses.start.max(self.address)..addresses.end.min(self.end()) {
            let index = (address - self.address) as usize;
            self.patchable[index / 8] |= 1 << (index % 8);
        }
    }

    pub fn is_patchable(&self, index: usize) -> bool {
        self.patchable.get(index / 8).is_some_and(|bits| bits >> (index % 8) & 1 != 0)
    }

    /// Counts the stable bytes that differ. An address embedded in the code may differ by
    /// `moved_by`, as it does once a kernel has relocated itself.
    pub fn compare(&self, start: u64, running: &[u8], moved_by: u64) -> Agreement {
        let (first, running) = self.overlap(start, running);
        let expected = &self.bytes[first..first + running.len()];
        let (mut index, mut differing) = (0, 0);
        while let Some(equal) = first_difference(&expected[index..], &running[index..]) {
            index += equal;
            if self.is_patchable(first + index) {
                index += 1;
            } else if let Some(end) = end_of_moved_address(expected, running, index, moved_by) {
                index = end;
            } else {
                differing += 1;
                index += 1;
            }
        }
        Agreement { compared: self.stable_bytes(first..first + running.len()), differing }
    }

    /// Whether the section overlaps the running bytes, and no stable byte differs.
    pub fn matches(&self, start: u64, running: &[u8]) -> bool {
        !self.overlap(start, running).1.is_empty() && self.evidence(start, running).is_some()
    }

    /// How many stable bytes match, or `None` as soon as one differs, which is the common case.
    pub fn evidence(&self, start: u64, running: &[u8]) -> Option<usize> {
        let (first, running) = self.overlap(start, running);
        let (expected, mut index) = (&self.bytes[first..first + running.len()], 0);
        if expected != running {
            while let Some(equal) = first_difference(&expected[index..], &running[index..]) {
                let differing = first + index + equal;
                if !self.is_patchable(differing) {
                    return None;
                }
                index = (self.next_stable(differing) - first).min(running.len());
            }
        }
        Some(self.stable_bytes(first..first + running.len()))
    }

    /// Like `compare`, but many times faster on unrelated code. A relocated address counts as
    /// differing, and each patchable byte that matches cancels one differing byte.
    pub fn compare_roughly(&self, start: u64, running: &[u8]) -> Agreement {
        let (first, running) = self.overlap(start, running);
        // Sums of single bytes are what the compiler turns into vector code.
        let chunks = running.chunks(128).zip(self.bytes[first..].chunks(128));
        let equal = chunks
            .map(|(is, was)| is.iter().zip(was).map(|(is, was)| u8::from(is == was)).sum::<u8>());
        let compared = self.stable_bytes(first..first + running.len());
        Agreement { compared, differing: compared.saturating_sub(equal.map(usize::from).sum()) }
    }

    /// How many of the running bytes a comparison would look at.
    pub fn comparable(&self, start: u64, running: &[u8]) -> usize {
        let (first, running) = self.overlap(start, running);
        self.stable_bytes(first..first + running.len())
    }

    /// How many of the bytes with these indexes are stable.
    pub fn stable_bytes(&self, indexes: Range<usize>) -> usize {
        let whole = indexes.start.next_multiple_of(8).min(indexes.end);
        let rest = (indexes.end / 8 * 8).max(whole);
        let edges =
            (indexes.start..whole).chain(rest..indexes.end).filter(|&it| self.is_patchable(it));
        let middle = self.patchable.get(whole / 8..rest / 8).unwrap_or_default();
        let (words, bytes) = middle.as_chunks::<8>();
        let words = words.iter().map(|&word| u64::from_ne_bytes(word));
        let middle: u32 = words.chain(bytes.iter().map(|&it| it.into())).map(u64::count_ones).sum();
        indexes.len() - edges.count() - middle as usize
    }

    /// The index of the first stable byte from `index` on.
    fn next_stable(&self, mut index: usize) -> usize {
        while self.is_patchable(index) {
            index += (self.patchable[index / 8] >> (index % 8)).trailing_ones() as usize;
        }
        index
    }

    /// The index in the section at which the overlap starts, and the running bytes that overlap.
    fn overlap<'a>(&self, start: u64, running: &'a [u8]) -> (usize, &'a [u8]) {
        // Code at address zero can run in the middle of a page, so `start` may have wrapped.
        let (first, running) = match start.wrapping_sub(self.address).cast_signed() {
            ahead @ 0.. => (self.bytes.len().min(ahead as usize), running),
            behind => (0, running.get(behind.unsigned_abs() as usize..).unwrap_or_default()),
        };
        (first, &running[..running.len().min(self.bytes.len() - first)])
    }
}

impl Wire for Section {
    fn put(&self, out: &mut Encoder) {
        out.unsigned(self.address);
        out.unsigned(self.load_address);
        out.bytes(&self.bytes);
        out.bytes(&self.patchable);
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            address: input.unsigned()?,
            load_address: input.unsigned()?,
            bytes: input.bytes()?.to_vec(),
            patchable: input.bytes()?.to_vec(),
        })
    }
}

fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    let words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    let equal = 8 * words.take_while(|(one, other)| one == other).count();
    (equal..one.len()).find(|&index| one[index] != other[index])
}

/// If the byte at `index` is part of an address that was relocated `by` so much, gives the index
/// past that address's low 32 bits. An x86 kernel also subtracts its offset from some addresses.
fn end_of_moved_address(expected: &[u8], running: &[u8], index: usize, by: u64) -> Option<usize> {
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes[at..].first_chunk()?));
    let by = by as u32;
    if by == 0 {
        return None;
    }
    let start = (index.saturating_sub(3)..=index).find(|&start| {
        let words = word(running, start).zip(word(expected, start));
        words.is_some_and(|(is, was)| is.wrapping_sub(was) == by || was.wrapping_sub(is) == by)
    })?;
    Some(start + 4)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_stable_byte_that_both_have_is_compared(
            bytes in vec(0..2_u8, 0..160),
            running in vec(0..2_u8, 0..160),
            patchable in (0..60_u64, 0..130_u64),
            start in -70..70_i64,
        ) {
            let mut section = Section { bytes: bytes.clone(), ..Section::default() };
            let patchable = patchable.0..patchable.0 + patchable.1;
            section.mark_patchable(patchable.clone());
            let pairs = running.iter().zip(start..).filter_map(|(&is, address)| {
                let was = bytes.get(usize::try_from(address).ok()?)?;
                (!patchable.contains(&(address as u64))).then_some(is != *was)
            });
            let expected =
                Agreement { compared: pairs.clone().count(), differing: pairs.filter(|&it| it).count() };
            prop_assert_eq!(section.compare(start as u64, &running, 0), expected);
            prop_assert_eq!(section.comparable(start as u64, &running), expected.compared);
            let rough = section.compare_roughly(start as u64, &running);
            prop_assert!(rough.compared == expected.compared && rough.differing <= expected.differing);
            let evidence = (expected.differing == 0).then_some(expected.compared);
            prop_assert_eq!(section.evidence(start as u64, &running), evidence);
            let is_match = section.matches(start as u64, &running);
            prop_assert!(expected.compared == 0 || is_match == (expected.differing == 0));
        }
    }

    #[test]
    fn an_address_may_have_moved_with_the_code() {
        let code =
            |address: u32| [&[0x48, 0xc7, 0xc7][..], &address.to_le_bytes(), &[0xc3]].concat();
        let section = Section { bytes: code(0x81f0_1234), ..Section::default() };
        let differing = |address| section.compare(0, &code(address), 0x0220_0000).differing;
        assert_eq!([0x8410_1234, 0x7fd0_1234, 0x8410_1235].map(differing), [0, 0, 3]);
    }
}
