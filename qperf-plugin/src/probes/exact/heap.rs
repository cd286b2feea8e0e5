//! The guest's live blocks, for `--memory`. Memory here follows those blocks, and not how many there were.
//!
//! The run is divided into *stretches* at each point where the counts are written. The heap keeps only how
//! each call path's blocks have changed in the running stretch, until its fullest moment and until now.

use std::collections::BTreeMap;
use std::mem;

use qperf_format::address::Code;
use qperf_format::recording::{Blocks, HeapChange, HeapChanges, PathId, SplitPoint};

use super::contexts::Space;
use crate::hash::QuickMap;

const CHANGES_PER_RECORD: usize = 100_000;

pub type Address = (Space, u64);

#[derive(Clone, Copy)]
pub struct Block {
    path: PathId,
    stretch: u32,
    bytes: u64,
}

#[derive(Default)]
struct Change {
    now: Blocks,
    /// What `now` was at the peak with this number. It has not changed since any later peak.
    at_peak: (u64, Blocks),
}

#[derive(Default)]
pub struct Heap {
    blocks: QuickMap<Address, Block>,
    stretch: u32,
    changes: QuickMap<(PathId, u32), Change>,
    /// The bytes that the heap has grown by in this stretch, the most that it had, and how often that rose.
    growth: i64,
    peak: i64,
    peaks: u64,
    allocations: u64,
    unreleased: BTreeMap<PathId, u64>,
    /// For each named allocator that has returned, whether it ever gave a block.
    pub has_served: QuickMap<Code, bool>,
}

impl Heap {
    pub fn allocate(&mut self, address: Address, path: PathId, bytes: u64) {
        let block = Block { path, stretch: self.stretch, bytes };
        if let Some(old) = self.blocks.insert(address, block) {
            *self.unreleased.entry(old.path).or_default() += 1;
            self.release(old);
        }
        self.allocations += 1;
        self.change(block, 1);
        if self.growth > self.peak {
            (self.peak, self.peaks) = (self.growth, self.peaks + 1);
        }
    }

    /// Frees a block's address. The block still counts until it is released or put back.
    pub fn take(&mut self, address: Address) -> Option<Block> {
        self.blocks.remove(&address)
    }

    pub fn put_back(&mut self, address: Address, block: Block) {
        self.blocks.insert(address, block);
    }

    pub fn release(&mut self, block: Block) {
        self.change(block, -1);
    }

    /// Ends the running stretch, and gives its records.
    pub fn split(&mut self, until: Option<SplitPoint>) -> Vec<HeapChanges> {
        let changes = self.changes.drain().map(|((path, stretch), Change { now, at_peak })| {
            let at_peak = if at_peak.0 == self.peaks { at_peak.1 } else { now };
            HeapChange { path, allocated_in: stretch.into(), at_peak, at_end: now }
        });
        let is_change = |it: &HeapChange| [it.at_peak, it.at_end] != [Blocks::default(); 2];
        let mut changes = Vec::from_iter(changes.filter(is_change));
        changes.sort_unstable_by_key(|it| (it.path, it.allocated_in));
        let stretch = self.stretch.into();
        let part = |changes: &[_]| HeapChanges {
            stretch,
            changes: changes.into(),
            has_more: true,
            ..HeapChanges::default()
        };
        let mut records = Vec::from_iter(changes.chunks(CHANGES_PER_RECORD).map(part));
        let (allocations, unreleased) =
            (mem::take(&mut self.allocations), mem::take(&mut self.unreleased));
        let last = records.pop().unwrap_or(part(&[]));
        records.push(HeapChanges {
            has_more: false,
            allocations,
            unreleased: unreleased.into_iter().collect(),
            has_barren_allocator: self.has_served.values().any(|it| !it),
            until,
            ..last
        });
        (self.stretch, self.growth, self.peak) = (self.stretch + 1, 0, 0);
        records
    }

    fn change(&mut self, Block { path, stretch, bytes }: Block, sign: i64) {
        let (change, bytes) =
            (self.changes.entry((path, stretch)).or_default(), sign * bytes as i64);
        if change.at_peak.0 != self.peaks {
            change.at_peak = (self.peaks, change.now);
        }
        change.now += Blocks { count: sign, bytes };
        self.growth = self.growth.saturating_add(bytes);
    }
}

/// A call of an allocator that has not returned yet.
#[derive(Clone)]
pub struct Request {
    /// The allocator's entry, if the user has named it.
    pub named: Option<Code>,
    pub path: PathId,
    pub space: Space,
    pub bytes: u64,
    /// The address and the length of the array that the call fills, if it does not return its block.
    pub array: Option<(u64, u64)>,
    /// The block that the call resizes.
    pub resized: Option<(Address, Block)>,
}
