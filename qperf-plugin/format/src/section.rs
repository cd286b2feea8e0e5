//! A stretch of a file's code, and how far some running bytes agree with it.

use std::ops::Range;

use crate::bytes::{Decoder, Encoder, Malformed};

/// Fewer matching bytes than this are no evidence, unless the file has no more.
pub const LEAST_EVIDENCE: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// Where it was linked.
    pub address: u64,
    /// Where a loader puts it, which differs in a higher-half kernel.
    pub load_address: u64,
    pub bytes: Vec<u8>,
    /// A bit for each byte, set where a loader or a kernel may change it. Missing bits are clear.
    pub loose: Vec<u8>,
}

/// Counts of bytes that are not loose.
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

    /// Leaves those of the addresses that it has out of all comparisons.
    pub fn loosen(&mut self, addresses: Range<u64>) {
        self.loose.resize(self.bytes.len().div_ceil(8), 0);
        for address in addresses.start.max(self.address)..addresses.end.min(self.end()) {
            let index = (address - self.address) as usize;
            self.loose[index / 8] |= 1 << (index % 8);
        }
    }

    pub fn is_loose(&self, index: usize) -> bool {
        self.loose.get(index / 8).is_some_and(|bits| bits >> (index % 8) & 1 != 0)
    }

    /// Compares what it has of the `running` bytes, the first of which would be linked at `start`.
    /// An address in the code may differ by `moved_by`, as it does once a kernel has relocated it.
    pub fn compare(&self, start: u64, running: &[u8], moved_by: u64) -> Agreement {
        let Some((first, running)) = self.overlap(start, running) else {
            return Agreement::default();
        };
        let expected = &self.bytes[first..first + running.len()];
        let (mut index, mut differing) = (0, 0);
        while let Some(equal) = first_difference(&expected[index..], &running[index..]) {
            index += equal;
            index = match self.is_loose(first + index) {
                true => index + 1,
                false => {
                    end_of_moved_address(expected, running, index, moved_by).unwrap_or_else(|| {
                        differing += 1;
                        index + 1
                    })
                }
            };
        }
        Agreement { compared: self.firm_bytes(first..first + running.len()), differing }
    }

    /// Whether it has some of the running bytes, and none of those differs.
    pub fn matches(&self, start: u64, running: &[u8]) -> bool {
        self.overlap(start, running).is_some_and(|(_, running)| !running.is_empty())
            && self.evidence(start, running).is_some()
    }

    /// How many of the running bytes match, or `None` if one differs. Most code is not this, so it
    /// stops at the first that does.
    pub fn evidence(&self, start: u64, running: &[u8]) -> Option<usize> {
        let Some((first, running)) = self.overlap(start, running) else { return Some(0) };
        let (expected, mut index) = (&self.bytes[first..first + running.len()], 0);
        if expected != running {
            while let Some(equal) = first_difference(&expected[index..], &running[index..]) {
                let differing = first + index + equal;
                self.is_loose(differing).then_some(())?;
                index = (self.next_firm(differing) - first).min(running.len());
            }
        }
        Some(self.firm_bytes(first..first + running.len()))
    }

    /// Like `compare`, but many times faster on other code. A moved address counts as differing,
    /// and each loose byte excuses one that differs anywhere.
    pub fn compare_roughly(&self, start: u64, running: &[u8]) -> Agreement {
        let Some((first, running)) = self.overlap(start, running) else {
            return Agreement::default();
        };
        // Sums of single bytes are what the compiler turns into vector code.
        let chunks = running.chunks(128).zip(self.bytes[first..].chunks(128));
        let equal = chunks
            .map(|(is, was)| is.iter().zip(was).map(|(is, was)| u8::from(is == was)).sum::<u8>());
        let compared = self.firm_bytes(first..first + running.len());
        Agreement { compared, differing: compared.saturating_sub(equal.map(usize::from).sum()) }
    }

    /// How many of the running bytes a comparison would look at.
    pub fn comparable(&self, start: u64, running: &[u8]) -> usize {
        self.overlap(start, running)
            .map_or(0, |(first, it)| self.firm_bytes(first..first + it.len()))
    }

    /// How many of the bytes with these indexes are not loose.
    pub fn firm_bytes(&self, indexes: Range<usize>) -> usize {
        let whole = indexes.start.next_multiple_of(8).min(indexes.end);
        let rest = (indexes.end / 8 * 8).max(whole);
        let edges = (indexes.start..whole).chain(rest..indexes.end).filter(|&it| self.is_loose(it));
        let middle = self.loose.get(whole / 8..rest / 8).unwrap_or_default();
        let (words, bytes) = middle.as_chunks::<8>();
        let words = words.iter().map(|&word| u64::from_ne_bytes(word));
        let middle: u32 = words.chain(bytes.iter().map(|&it| it.into())).map(u64::count_ones).sum();
        indexes.len() - edges.count() - middle as usize
    }

    /// The first index from this one on that is not loose.
    fn next_firm(&self, mut index: usize) -> usize {
        while self.is_loose(index) {
            index += (self.loose[index / 8] >> (index % 8)).trailing_ones() as usize;
        }
        index
    }

    /// The index of the first of the running bytes that it has, and all that it has.
    fn overlap<'a>(&self, start: u64, running: &'a [u8]) -> Option<(usize, &'a [u8])> {
        // Code at address zero can run in the middle of a page, so `start` may have wrapped.
        let (first, running) = match start.wrapping_sub(self.address).cast_signed() {
            ahead @ 0.. => (usize::try_from(ahead).ok()?, running),
            behind => (0, running.get(usize::try_from(behind.unsigned_abs()).ok()?..)?),
        };
        let length = self.bytes.len().checked_sub(first)?.min(running.len());
        Some((first, &running[..length]))
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.unsigned(self.address);
        out.unsigned(self.load_address);
        out.bytes(&self.bytes);
        out.bytes(&self.loose);
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            address: input.unsigned()?,
            load_address: input.unsigned()?,
            bytes: input.bytes()?.to_vec(),
            loose: input.bytes()?.to_vec(),
        })
    }
}

fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    let words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    let equal = 8 * words.take_while(|(one, other)| one == other).count();
    (equal..one.len()).find(|&index| one[index] != other[index])
}

/// Where the field ends that holds the byte at `index`, if it is an address that was moved. Only
/// its low half is looked at, and an x86 kernel also moves some the other way.
fn end_of_moved_address(expected: &[u8], running: &[u8], index: usize, by: u64) -> Option<usize> {
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes[at..].first_chunk()?));
    let starts = (index.saturating_sub(3)..=index).filter(|_| by as u32 != 0);
    starts.map(|start| start + 4).find(|&end| {
        let words = word(running, end - 4).zip(word(expected, end - 4));
        words.is_some_and(|(is, was)| {
            [is.wrapping_sub(was), was.wrapping_sub(is)].contains(&(by as u32))
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_firm_byte_that_both_have_is_compared(
            bytes in vec(0..2_u8, 0..160),
            running in vec(0..2_u8, 0..160),
            loose in (0..60_u64, 0..130_u64),
            start in -70..70_i64,
        ) {
            let mut section = Section { bytes: bytes.clone(), ..Section::default() };
            let loose = loose.0..loose.0 + loose.1;
            section.loosen(loose.clone());
            let pairs = running.iter().zip(start..).filter_map(|(&is, address)| {
                let was = bytes.get(usize::try_from(address).ok()?)?;
                (!loose.contains(&(address as u64))).then_some(is != *was)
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
