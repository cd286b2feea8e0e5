//! Identifies a page of guest code by its anchors: short runs of bytes that no loader changes.
//! Finding a file's anchor in a page suggests which file the page is from, and which part.

use crate::section::Section;

pub const ANCHOR_BYTES: usize = 12;
/// An anchor should have this many distinct bytes, since a more uniform run may occur in any code.
const DISTINCT_BYTES: usize = 8;
/// A hash bucket with more anchors than this is ignored, as a common anchor identifies nothing.
const LARGEST_BUCKET: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    pub key: u32,
    /// The linked address of the anchor's first byte.
    pub address: u64,
}

/// The hash of the first [`ANCHOR_BYTES`] of `bytes`, if there are that many.
#[inline]
pub fn key(bytes: &[u8]) -> Option<u32> {
    let bytes: &[u8; ANCHOR_BYTES] = bytes.first_chunk()?;
    let head = u64::from_le_bytes(*bytes.first_chunk()?);
    let tail = u64::from_le_bytes(*bytes.last_chunk()?);
    let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Some((mix(mix(head).rotate_left(32) ^ tail) >> 32) as u32)
}

/// Picks at most one anchor in every `spacing` bytes, at an address that is a multiple of four.
pub fn anchors(section: &Section, spacing: usize) -> impl Iterator<Item = Anchor> {
    let variety = |index: usize| {
        let run = section.bytes.get(index..index + ANCHOR_BYTES)?;
        let is_stable = section.stable_bytes(index..index + ANCHOR_BYTES) == ANCHOR_BYTES;
        is_stable.then(|| (0..ANCHOR_BYTES).filter(|&at| !run[..at].contains(&run[at])).count())
    };
    let unaligned = (section.address.wrapping_neg() % 4) as usize;
    (unaligned..section.bytes.len()).step_by(spacing).filter_map(move |start| {
        let first_with = |least| {
            (start..start + spacing).step_by(4).find(|&index| variety(index) >= Some(least))
        };
        let index = first_with(DISTINCT_BYTES).or_else(|| first_with(3))?;
        Some(Anchor { key: key(&section.bytes[index..])?, address: section.address + index as u64 })
    })
}

/// A hash table of the anchors of any number of files.
pub struct AnchorIndex {
    /// Each anchor with the number of its file, grouped by hash bucket.
    anchors: Vec<(Anchor, u32)>,
    /// The index at which each bucket starts in `anchors`, and then the end of the last bucket.
    starts: Vec<u32>,
}

/// An anchor that was found in a page. `file` has the same bytes at the address `anchor`, so the
/// page may be the part of that file which starts at the address `linked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AnchorHit {
    pub file: u32,
    pub linked: u64,
    pub anchor: u64,
}

impl AnchorIndex {
    pub fn new(files: &[(u32, Vec<Anchor>)]) -> Self {
        let all = || files.iter().flat_map(|(file, anchors)| anchors.iter().map(|&it| (it, *file)));
        let count = files.iter().map(|(_, anchors)| anchors.len()).sum();
        let buckets = usize::next_power_of_two(count);
        let mut starts = vec![0; buckets + 1];
        all().for_each(|(anchor, _)| starts[anchor.key as usize % buckets] += 1);
        (1..=buckets).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let mut anchors = vec![Default::default(); count];
        for entry in all() {
            let start = &mut starts[entry.0.key as usize % buckets];
            *start -= 1;
            anchors[*start as usize] = entry;
        }
        Self { anchors, starts }
    }

    /// Looks up the bytes at these positions of a page, and returns the hits in sorted order.
    pub fn hits(&self, page: &[u8], positions: impl Iterator<Item = usize>) -> Vec<AnchorHit> {
        let mut hits = Vec::new();
        for (position, key) in positions.filter_map(|at| Some((at, key(page.get(at..)?)?))) {
            let bucket = key as usize & (self.starts.len() - 2);
            let entries =
                &self.anchors[self.starts[bucket] as usize..self.starts[bucket + 1] as usize];
            if entries.len() > LARGEST_BUCKET {
                continue;
            }
            for &(anchor, file) in entries.iter().filter(|it| it.0.key == key) {
                let linked = anchor.address.wrapping_sub(position as u64);
                hits.push(AnchorHit { file, linked, anchor: anchor.address });
            }
        }
        hits.sort_unstable();
        hits
    }
}
