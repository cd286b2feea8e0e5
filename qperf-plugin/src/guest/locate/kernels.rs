//! Recognizes kernels. One may free parts of itself, map a page twice, or patch itself in ways that
//! its file does not tell. So each page stands alone, and may differ a little.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use qperf_format::address::{ModuleId, Placement, RunningAddress};
use qperf_format::anchors::{AnchorIndex, anchors};
use qperf_format::code_map::CodeMap;
use qperf_format::section::{Agreement, LEAST_EVIDENCE};

use super::page::Page;
use crate::guest::memo::with_room;
use crate::sync::lock;

const ANCHOR_SPACING: usize = 64;
/// How far at least, on each side of an address, anchors are looked for.
const NEARBY: usize = 512;
/// One byte in this many may differ without a known reason: in a page, and in the running function.
const PAGE_SLACK: usize = 8;
const FUNCTION_SLACK: usize = 4;
/// So may this many in any function, which is room for a patched call or two.
const PATCH_BYTES: usize = 8;
/// The evidence for code that has left its place in a page. Less may be a shared library function.
const SHIFTED_EVIDENCE: usize = 256;
const MOST_OFFSETS: usize = 64;
const CHECKED_PAGES: usize = 8191;

pub struct Kernel {
    pub id: ModuleId,
    map: Arc<CodeMap>,
    /// Where it was linked, where it is loaded, and where the user says that it runs.
    expected: Vec<u64>,
    is_stated: bool,
    found: Mutex<Vec<Found>>,
    index: OnceLock<AnchorIndex>,
    /// What `likely_starts` gave, by the page's hash and the part. Code in no file comes up again
    /// and again.
    searches: Mutex<HashMap<(u64, usize, Fit), Vec<u64>>>,
    /// How well each page agreed, by its hash and address, the offset and the section. Most pages
    /// have many blocks.
    agreements: Mutex<HashMap<[u64; 4], Agreement>>,
    /// A hash of the address and the offset of each page that has matched, at its number.
    checked: Box<[AtomicU64]>,
}

/// How well a page must agree with the file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fit {
    Rough,
    /// As a program's must. Other code is then ruled out by its first few bytes.
    Exact,
}

#[derive(Clone, Copy)]
struct Found {
    offset: u64,
    /// The only page that was seen at this offset, until there is a second.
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
            is_stated: fixed_offset.is_some(),
            found: Mutex::default(),
            index: OnceLock::new(),
            searches: Mutex::default(),
            agreements: Mutex::default(),
            checked: (0..CHECKED_PAGES).map(|_| 0.into()).collect(),
        }
    }

    /// The placements that it has been seen to run under, and that have this address.
    pub fn known(&self, address: RunningAddress) -> Vec<Placement> {
        self.holding(address, lock(&self.found).iter().rev().map(|found| found.offset))
    }

    pub fn has_run(&self) -> bool {
        !lock(&self.found).is_empty()
    }

    pub fn expected(&self, address: RunningAddress) -> Vec<Placement> {
        self.holding(address, self.expected.iter().copied())
    }

    /// Whether all of it is at this offset, and not just a page that is mapped a second time.
    pub fn is_at_home(&self, offset: u64) -> bool {
        self.expected.contains(&offset)
            || lock(&self.found).iter().any(|it| it.offset == offset && it.only_page.is_none())
    }

    /// The placements for which the page has enough evidence, whatever else it has.
    pub fn search(&self, page: &Page, address: RunningAddress, fit: Fit) -> Vec<Placement> {
        if self.is_stated {
            return Vec::new();
        }
        let window = (address.0 - page.start) as usize / NEARBY;
        let mut searches = lock(&self.searches);
        let starts = with_room(&mut searches)
            .entry((page.hash(), window, fit))
            .or_insert_with(|| self.likely_starts(page, window, fit));
        let mut found = self.holding(address, starts.iter().map(|&it| page.start.wrapping_sub(it)));
        found.retain(|&placement| {
            self.map.section_at(placement.linked(address).0).is_some_and(|section| {
                let least = match placement.offset.is_multiple_of(page.bytes.len() as u64) {
                    true => LEAST_EVIDENCE,
                    false => (section.bytes.len() / 2).clamp(LEAST_EVIDENCE, SHIFTED_EVIDENCE),
                };
                let start = page.start.wrapping_sub(placement.offset);
                section.comparable(start, &page.bytes) >= least
            })
        });
        found
    }

    /// Where the page's first byte may be linked, by the anchors in and around one part of it. A
    /// common prologue gives hundreds of leads, nearly all of which a glance rules out.
    fn likely_starts(&self, page: &Page, window: usize, fit: Fit) -> Vec<u64> {
        let index = self.index.get_or_init(|| {
            let all = self.map.sections.iter().flat_map(|it| anchors(it, ANCHOR_SPACING));
            AnchorIndex::new(&[(0, &Vec::from_iter(all))])
        });
        let positions = window.saturating_sub(1) * NEARBY..(window + 2) * NEARBY;
        let mut leads = index.leads(&page.bytes, positions.step_by(4));
        leads.dedup_by_key(|lead| lead.linked);
        leads.retain(|lead| {
            self.map.section_at(lead.anchor).is_some_and(|section| match fit {
                Fit::Exact => section.evidence(lead.linked, &page.bytes).is_some(),
                Fit::Rough => {
                    let rough = section.compare_roughly(lead.linked, &page.bytes);
                    2 * rough.differing <= rough.compared
                }
            })
        });
        leads.iter().map(|lead| lead.linked).collect()
    }

    /// How many bytes of the page differ, if it is the kernel's code that is at the address.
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
        let whole = *with_room(&mut lock(&self.agreements))
            .entry(key)
            .or_insert_with(|| compare(here, rest));
        let is_page_right = whole.compared > 0 && whole.differing * PAGE_SLACK <= whole.compared;
        // A function can share its page with variables.
        let stands_alone = || {
            own.differing == 0 && own.compared >= PATCH_BYTES && self.is_at_home(placement.offset)
        };
        (is_page_right || stands_alone()).then_some(whole.differing)
    }

    /// Notes that the page is the kernel's.
    pub fn accept(&self, offset: u64, page: u64) {
        self.slot(page).store(Self::seal(offset, page), Relaxed);
        let mut found = lock(&self.found);
        match found.iter_mut().find(|found| found.offset == offset) {
            Some(found) => found.only_page = found.only_page.filter(|&only| only == page),
            None => {
                if found.len() == MOST_OFFSETS {
                    found.remove(0);
                }
                found.push(Found { offset, only_page: Some(page) });
            }
        }
    }

    pub fn has_accepted(&self, offset: u64, page: u64) -> bool {
        self.slot(page).load(Relaxed) == Self::seal(offset, page)
    }

    fn slot(&self, page: u64) -> &AtomicU64 {
        &self.checked[(page % CHECKED_PAGES as u64) as usize]
    }

    /// It is never zero, as a page's address is even.
    fn seal(offset: u64, page: u64) -> u64 {
        (page ^ offset.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)) | 1
    }

    fn holding(
        &self,
        address: RunningAddress,
        offsets: impl Iterator<Item = u64>,
    ) -> Vec<Placement> {
        let placements = offsets.map(|offset| Placement { module: self.id, offset });
        placements.filter(|it| self.map.section_at(it.linked(address).0).is_some()).collect()
    }
}
