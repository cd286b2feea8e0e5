//! Recognizes a kernel's code in guest memory. A kernel may free parts of itself, map a page twice,
//! or patch itself in ways that its file does not tell. So each page is judged alone, and may
//! differ a little.
//!
//! An *offset* is a running address minus the linked address, and a *placement* is a kernel with an
//! offset. New offsets are found by *anchors*, which are hashes of short runs of the file's code.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use qperf_format::address::{ModuleId, Placement, RunningAddress};
use qperf_format::anchors::{AnchorIndex, anchors};
use qperf_format::code_map::CodeMap;
use qperf_format::section::{Agreement, LEAST_EVIDENCE};

use super::page::Page;
use crate::guest::eviction::evict_if_full;
use crate::hash::GOLDEN_RATIO;
use crate::sync::lock;

const ANCHOR_SPACING: usize = 64;
/// Anchors are looked up in a window of this many bytes around an address, and in both neighbours.
const WINDOW_BYTES: usize = 512;
/// One byte in this many may differ unexplained: in a page, and in the running function.
const PAGE_SLACK: usize = 8;
const FUNCTION_SLACK: usize = 4;
/// This many bytes may differ in any function, which is room for a patched call or two.
const PATCH_BYTES: usize = 8;
/// How many bytes must be comparable at an offset that is not page-aligned. A shorter match may be
/// a library function that another file has too.
const LEAST_UNALIGNED_BYTES: usize = 256;
const MOST_OFFSETS: usize = 64;
const ACCEPTED_SLOTS: usize = 8191;

pub struct Kernel {
    pub id: ModuleId,
    map: Arc<CodeMap>,
    /// The offsets to try first: zero, those of the load addresses, and any that the user stated.
    expected: Vec<u64>,
    has_stated_offset: bool,
    found: Mutex<Vec<SeenOffset>>,
    index: OnceLock<AnchorIndex>,
    /// Caches `likely_starts` by page hash and window, as unknown code is looked up repeatedly.
    searches: Mutex<HashMap<(u64, usize, Fit), Vec<u64>>>,
    /// Caches comparisons by page hash, address, offset and section, as a page has many blocks.
    agreements: Mutex<HashMap<[u64; 4], Agreement>>,
    /// A lock-free cache of the pages that have matched: each slot holds a page's `tag`.
    accepted: Box<[AtomicU64]>,
}

/// How well a page must agree with the file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fit {
    Rough,
    /// Every byte that no loader patches must match. That rules out other code within a few bytes.
    Exact,
}

#[derive(Clone, Copy)]
struct SeenOffset {
    offset: u64,
    /// The one page that has matched at this offset, or `None` once several have.
    only_page: Option<u64>,
}

impl Kernel {
    pub fn new(id: ModuleId, map: Arc<CodeMap>, fixed_offset: Option<u64>) -> Self {
        let loaded = map.sections.iter().map(|it| it.load_address.wrapping_sub(it.address));
        let mut expected: Vec<_> = fixed_offset.into_iter().chain([0]).chain(loaded).collect();
        expected.sort_unstable();
        expected.dedup();
        Self {
            id,
            map,
            expected,
            has_stated_offset: fixed_offset.is_some(),
            found: Mutex::default(),
            index: OnceLock::new(),
            searches: Mutex::default(),
            agreements: Mutex::default(),
            accepted: (0..ACCEPTED_SLOTS).map(|_| 0.into()).collect(),
        }
    }

    /// The placements under which the kernel has run and has code at this address, newest first.
    pub fn known(&self, address: RunningAddress) -> Vec<Placement> {
        self.placements(address, lock(&self.found).iter().rev().map(|found| found.offset))
    }

    pub fn has_run(&self) -> bool {
        !lock(&self.found).is_empty()
    }

    pub fn expected(&self, address: RunningAddress) -> Vec<Placement> {
        self.placements(address, self.expected.iter().copied())
    }

    /// Whether the whole kernel is at this offset, and not just a second mapping of one page.
    pub fn is_whole_at(&self, offset: u64) -> bool {
        self.expected.contains(&offset)
            || lock(&self.found).iter().any(|it| it.offset == offset && it.only_page.is_none())
    }

    /// Finds placements by the page's anchors. The caller still has to compare the bytes.
    pub fn search(&self, page: &Page, address: RunningAddress, fit: Fit) -> Vec<Placement> {
        if self.has_stated_offset {
            return Vec::new();
        }
        let window = (address.0 - page.start) as usize / WINDOW_BYTES;
        let mut searches = lock(&self.searches);
        let starts = evict_if_full(&mut searches)
            .entry((page.hash(), window, fit))
            .or_insert_with(|| self.likely_starts(page, window, fit));
        let mut found =
            self.placements(address, starts.iter().map(|&it| page.start.wrapping_sub(it)));
        found.retain(|&placement| {
            self.map.section_at(placement.linked(address).0).is_some_and(|section| {
                let least = match placement.offset.is_multiple_of(page.bytes.len() as u64) {
                    true => LEAST_EVIDENCE,
                    false => (section.bytes.len() / 2).clamp(LEAST_EVIDENCE, LEAST_UNALIGNED_BYTES),
                };
                let start = page.start.wrapping_sub(placement.offset);
                section.comparable(start, &page.bytes) >= least
            })
        });
        found
    }

    /// The addresses at which the page may be linked, judging by the anchors around one window. A
    /// common prologue gives hundreds of hits, nearly all of which a quick comparison rules out.
    fn likely_starts(&self, page: &Page, window: usize, fit: Fit) -> Vec<u64> {
        let index = self.index.get_or_init(|| {
            let all = self.map.sections.iter().flat_map(|it| anchors(it, ANCHOR_SPACING));
            AnchorIndex::new(&[(0, all.collect())])
        });
        let positions = window.saturating_sub(1) * WINDOW_BYTES..(window + 2) * WINDOW_BYTES;
        let mut hits = index.hits(&page.bytes, positions.step_by(4));
        hits.dedup_by_key(|hit| hit.linked);
        hits.retain(|hit| {
            self.map.section_at(hit.anchor).is_some_and(|section| match fit {
                Fit::Exact => section.evidence(hit.linked, &page.bytes).is_some(),
                Fit::Rough => {
                    let rough = section.compare_roughly(hit.linked, &page.bytes);
                    2 * rough.differing <= rough.compared
                }
            })
        });
        hits.iter().map(|hit| hit.linked).collect()
    }

    /// How many bytes of the page differ, or `None` if the code at `address` is not the kernel's.
    pub fn differences(
        &self,
        placement: Placement,
        page: &Page,
        address: RunningAddress,
    ) -> Option<usize> {
        let linked = placement.linked(address).0;
        let (section, function) = (self.map.section_at(linked)?, self.map.function_at(linked));
        let here = address.0 - page.start;
        let compare = |before: u64, after: u64| {
            let bytes = &page.bytes[(here - before) as usize..(here + after) as usize];
            section.compare(linked.wrapping_sub(before), bytes, placement.offset)
        };
        let rest = page.bytes.len() as u64 - here;
        let own = compare(here.min(linked - function.start), rest.min(function.end - linked));
        if own.differing > PATCH_BYTES.max(own.compared / FUNCTION_SLACK) {
            return None;
        }
        let key = [page.hash(), page.start, placement.offset, section.address];
        let whole = *evict_if_full(&mut lock(&self.agreements))
            .entry(key)
            .or_insert_with(|| compare(here, rest));
        let is_page_right = whole.compared > 0 && whole.differing * PAGE_SLACK <= whole.compared;
        // A function that matches exactly is enough, since the page may differ only in variables.
        let is_function_right = || {
            own.differing == 0 && own.compared >= PATCH_BYTES && self.is_whole_at(placement.offset)
        };
        (is_page_right || is_function_right()).then_some(whole.differing)
    }

    /// Records that the page is the kernel's at this offset.
    pub fn accept(&self, offset: u64, page: u64) {
        self.slot(page).store(Self::tag(offset, page), Relaxed);
        let mut found = lock(&self.found);
        if let Some(seen) = found.iter_mut().find(|seen| seen.offset == offset) {
            seen.only_page.take_if(|only| *only != page);
            return;
        }
        if found.len() == MOST_OFFSETS {
            found.remove(0);
        }
        found.push(SeenOffset { offset, only_page: Some(page) });
    }

    pub fn has_accepted(&self, offset: u64, page: u64) -> bool {
        self.slot(page).load(Relaxed) == Self::tag(offset, page)
    }

    fn slot(&self, page: u64) -> &AtomicU64 {
        &self.accepted[(page % ACCEPTED_SLOTS as u64) as usize]
    }

    /// A hash of an offset and a page's address. It is never zero, which marks an empty slot.
    fn tag(offset: u64, page: u64) -> u64 {
        (page ^ offset.wrapping_mul(GOLDEN_RATIO).rotate_left(29)) | 1
    }

    /// The placements with these offsets under which the kernel has code at `address`.
    fn placements(
        &self,
        address: RunningAddress,
        offsets: impl Iterator<Item = u64>,
    ) -> Vec<Placement> {
        let placements = offsets.map(|offset| Placement { module: self.id, offset });
        placements.filter(|it| self.map.section_at(it.linked(address).0).is_some()).collect()
    }
}
