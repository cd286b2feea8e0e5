//! Anchors are short runs of code that no loader changes. Finding one in a page suggests which
//! file the page is from, and which part of it.

use crate::section::Section;

pub const ANCHOR_BYTES: usize = 12;
/// A run with fewer different bytes is likely to be in all code.
const TELLING_VARIETY: usize = 8;
/// An anchor that so many places have tells nothing.
const MOST_PLACES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    pub key: u32,
    /// As linked.
    pub address: u64,
}

/// The key of the anchor with which `bytes` start, if they are long enough.
#[inline]
pub fn key(bytes: &[u8]) -> Option<u32> {
    let bytes: &[u8; ANCHOR_BYTES] = bytes.first_chunk()?;
    let head = u64::from_le_bytes(*bytes.first_chunk()?);
    let tail = u64::from_le_bytes(*bytes.last_chunk()?);
    let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Some((mix(mix(head).rotate_left(32) ^ tail) >> 32) as u32)
}

/// An anchor for every `spacing` bytes that have one, each at an address that is a multiple of four.
pub fn anchors(section: &Section, spacing: usize) -> impl Iterator<Item = Anchor> {
    let variety = |index: usize| {
        let run = section.bytes.get(index..index + ANCHOR_BYTES)?;
        let is_firm = section.firm_bytes(index..index + ANCHOR_BYTES) == ANCHOR_BYTES;
        is_firm.then(|| (0..ANCHOR_BYTES).filter(|&at| !run[..at].contains(&run[at])).count())
    };
    let unaligned = (section.address.wrapping_neg() % 4) as usize;
    (unaligned..section.bytes.len()).step_by(spacing).filter_map(move |start| {
        let first_with = |least| {
            (start..start + spacing).step_by(4).find(|&index| variety(index) >= Some(least))
        };
        let index = first_with(TELLING_VARIETY).or_else(|| first_with(3))?;
        Some(Anchor { key: key(&section.bytes[index..])?, address: section.address + index as u64 })
    })
}

/// The anchors of any number of files, by key.
pub struct AnchorIndex {
    /// Each with the number of its file, in the order of their slots.
    anchors: Vec<(Anchor, u32)>,
    /// Where each slot's anchors start, and where the last one's end.
    starts: Vec<u32>,
}

/// A page may be from `file`, where it starts at `linked`, for it has the anchor at `anchor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    pub file: u32,
    pub linked: u64,
    pub anchor: u64,
}

impl AnchorIndex {
    pub fn new(files: &[(u32, &[Anchor])]) -> Self {
        let all =
            || files.iter().flat_map(|&(file, anchors)| anchors.iter().map(move |&it| (it, file)));
        let count = files.iter().map(|(_, anchors)| anchors.len()).sum();
        let slots = usize::next_power_of_two(count);
        let mut starts = vec![0; slots + 1];
        all().for_each(|(anchor, _)| starts[anchor.key as usize % slots] += 1);
        (1..=slots).for_each(|slot| starts[slot] += starts[slot - 1]);
        let mut anchors = vec![Default::default(); count];
        for entry in all() {
            let start = &mut starts[entry.0.key as usize % slots];
            *start -= 1;
            anchors[*start as usize] = entry;
        }
        Self { anchors, starts }
    }

    /// The leads that the anchors at these positions in a page give, sorted.
    pub fn leads(&self, page: &[u8], positions: impl Iterator<Item = usize>) -> Vec<Lead> {
        let mut leads = Vec::new();
        for (position, key) in positions.filter_map(|at| Some((at, key(page.get(at..)?)?))) {
            let slot = key as usize & (self.starts.len() - 2);
            let places = &self.anchors[self.starts[slot] as usize..self.starts[slot + 1] as usize];
            let found = places.iter().filter(|it| it.0.key == key && places.len() <= MOST_PLACES);
            leads.extend(found.map(|&(Anchor { address, .. }, file)| Lead {
                file,
                linked: address.wrapping_sub(position as u64),
                anchor: address,
            }));
        }
        leads.sort_unstable();
        leads
    }
}
