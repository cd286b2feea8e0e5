//! Finds out whose code is running at an address, by comparing its bytes with each module's.
//! An address alone proves nothing: kernels move, and firmware and programs share addresses.

use std::sync::{OnceLock, PoisonError, RwLock};

use qperf_format::address::{Location, ModuleId, Placement, RunningAddress};
use qperf_format::arch::Arch;
use qperf_format::code_map::CodeMap;

use super::machine::Machine;

const PAGE: usize = 4096;
const ANCHOR_BYTES: usize = 16;
const ANCHOR_SPACING: usize = 32;
/// How far on each side of an address its neighbourhood reaches.
const NEARBY: usize = 128;
/// Kernels patch and relocate their code, so a match need not be perfect. Unrelated code of the
/// same architecture agrees in about a fifth of its bytes.
const MATCHING_PERCENT: usize = 60;
const HEAVILY_PATCHED_PERCENT: usize = 40;
/// Fewer matching bytes than this are no evidence of a new placement.
const LEAST_EVIDENCE: usize = 48;
const MAX_PLACEMENTS: usize = 256;

struct Module {
    map: CodeMap,
    fixed_offset: Option<u64>,
    /// Anchors are evenly spaced linked addresses, each at the hash of the bytes there. A collision
    /// loses one of many.
    anchors: OnceLock<Vec<u64>>,
}

#[derive(Clone, Copy)]
struct Candidate {
    placement: Placement,
    seen: bool,
}

pub struct Locator {
    arch: &'static Arch,
    modules: Vec<Module>,
    candidates: RwLock<Vec<Candidate>>,
    on_first_sight: Box<dyn Fn(Placement) + Send + Sync>,
}

impl Locator {
    /// Each module is a code map with its stated offset, if any. Its id is its index.
    pub fn new(
        arch: &'static Arch,
        modules: impl IntoIterator<Item = (CodeMap, Option<u64>)>,
        on_first_sight: impl Fn(Placement) + Send + Sync + 'static,
    ) -> Self {
        let modules: Vec<_> = modules
            .into_iter()
            .map(|(map, fixed_offset)| Module { map, fixed_offset, anchors: OnceLock::new() })
            .collect();
        let mut candidates = Vec::<Candidate>::new();
        for (index, module) in modules.iter().enumerate() {
            let loaded = module.map.sections.iter().map(|s| s.load_address.wrapping_sub(s.address));
            for offset in module.fixed_offset.into_iter().chain([0]).chain(loaded) {
                let placement = Placement { module: ModuleId(index as u32), offset };
                if candidates.iter().all(|candidate| candidate.placement != placement) {
                    candidates.push(Candidate { placement, seen: false });
                }
            }
        }
        Self {
            arch,
            modules,
            candidates: candidates.into(),
            on_first_sight: Box::new(on_first_sight),
        }
    }

    pub fn map(&self, module: ModuleId) -> &CodeMap {
        &self.modules[module.0 as usize].map
    }

    /// Whether the test holds for a placement at which the module is expected or was found.
    pub fn any_placement(&self, module: ModuleId, test: impl Fn(Placement) -> bool) -> bool {
        let candidates = self.candidates.read().unwrap_or_else(PoisonError::into_inner);
        let placements = candidates.iter().map(|candidate| candidate.placement);
        placements.filter(|placement| placement.module == module).any(test)
    }

    /// What the code at `address` is, given that the vCPU is about to run it.
    pub fn location(&self, address: RunningAddress, machine: &impl Machine) -> Location {
        let page = OnceLock::new();
        let page = || page.get_or_init(|| self.read_page(address, machine)).as_ref();
        let found = self.expected(address, page).or_else(|| self.search(address, page()?));
        found.map_or(Location::Unknown(address), |placement| placement.location(address))
    }

    /// The placement that holds an address found on the stack of code in `callee`. That address
    /// may be junk, so memory is read only where some module is expected.
    pub fn caller(
        &self,
        address: RunningAddress,
        callee: Placement,
        machine: &impl Machine,
    ) -> Option<Placement> {
        if self.holds(callee, address) {
            return Some(callee);
        }
        let page = OnceLock::new();
        self.expected(address, || page.get_or_init(|| self.read_page(address, machine)).as_ref())
    }

    fn holds(&self, placement: Placement, address: RunningAddress) -> bool {
        self.map(placement.module).section_at(placement.linked(address).0).is_some()
    }

    fn read_page(&self, address: RunningAddress, machine: &impl Machine) -> Option<Page> {
        let size = self.arch.page_size;
        let mut page = Page { start: address.0 & !(size - 1), bytes: vec![0; size as usize] };
        machine.read(page.start, &mut page.bytes).then_some(page)
    }

    fn expected<'a>(
        &self,
        address: RunningAddress,
        page: impl Fn() -> Option<&'a Page>,
    ) -> Option<Placement> {
        let found = {
            let candidates = self.candidates.read().unwrap_or_else(PoisonError::into_inner);
            let mut holders = candidates.iter().filter(|c| self.holds(c.placement, address));
            let matches = |candidate: &&Candidate| {
                let agreement =
                    page().map(|page| self.compare(candidate.placement, page, address, NEARBY));
                agreement.is_some_and(|agreement| agreement.reaches(MATCHING_PERCENT))
            };
            let is_stated = |Candidate { placement, .. }: &&Candidate| {
                self.modules[placement.module.0 as usize].fixed_offset == Some(placement.offset)
            };
            holders.clone().find(matches).or_else(|| holders.find(is_stated)).copied()?
        };
        if !found.seen {
            self.note(found.placement);
        }
        Some(found.placement)
    }

    /// Looks for the code around `address` anywhere in any module.
    fn search(&self, address: RunningAddress, page: &Page) -> Option<Placement> {
        let here = (address.0 - page.start) as usize & !3;
        let last = (here + 2 * NEARBY).min(page.bytes.len() - ANCHOR_BYTES);
        let movable = self.modules.iter().enumerate().filter(|(_, m)| m.fixed_offset.is_none());
        for (index, module) in movable {
            let anchors = module.anchors.get_or_init(|| index_anchors(&module.map));
            for position in (here.saturating_sub(2 * NEARBY)..=last).step_by(4) {
                let linked = anchors[anchor_hash(&page.bytes[position..]) % anchors.len()];
                let offset = (page.start + position as u64).wrapping_sub(linked);
                let placement = Placement { module: ModuleId(index as u32), offset };
                let is_anchor = module
                    .map
                    .code_before(linked + ANCHOR_BYTES as u64)
                    .ends_with(&page.bytes[position..position + ANCHOR_BYTES]);
                if is_anchor && self.is_convincing(placement, page, address) {
                    self.note(placement);
                    return Some(placement);
                }
            }
        }
        None
    }

    fn is_convincing(&self, placement: Placement, page: &Page, address: RunningAddress) -> bool {
        let whole = self.compare(placement, page, address, PAGE);
        whole.equal >= LEAST_EVIDENCE
            && whole.reaches(MATCHING_PERCENT)
            && self.compare(placement, page, address, NEARBY).reaches(HEAVILY_PATCHED_PERCENT)
    }

    /// Compares the bytes within `reach` of `address` that both the page and the module have.
    fn compare(
        &self,
        placement: Placement,
        page: &Page,
        address: RunningAddress,
        reach: usize,
    ) -> Agreement {
        let linked = placement.linked(address).0;
        let Some(section) = self.map(placement.module).section_at(linked) else {
            return Agreement::default();
        };
        let (in_page, in_section) =
            ((address.0 - page.start) as usize, (linked - section.address) as usize);
        let before = reach.min(in_page).min(in_section);
        let running = &page.bytes[in_page - before..page.bytes.len().min(in_page + reach)];
        // Narrow sums let the loop use vectors.
        let (mut compared, mut equal) = (0_u16, 0_u16);
        // Zeros are padding or fields that a loader fills in, and agree with any empty memory.
        for (&expected, &actual) in section.bytes[in_section - before..].iter().zip(running) {
            compared += u16::from(expected != 0);
            equal += u16::from((expected != 0) & (expected == actual));
        }
        Agreement { compared: compared.into(), equal: equal.into() }
    }

    fn note(&self, placement: Placement) {
        let mut candidates = self.candidates.write().unwrap_or_else(PoisonError::into_inner);
        let known = candidates.iter().position(|candidate| candidate.placement == placement);
        match known {
            Some(index) if candidates[index].seen => return,
            Some(index) => candidates[index].seen = true,
            None if candidates.len() >= MAX_PLACEMENTS => return,
            None => candidates.push(Candidate { placement, seen: true }),
        }
        (self.on_first_sight)(placement);
    }
}

struct Page {
    start: u64,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Agreement {
    compared: usize,
    equal: usize,
}

impl Agreement {
    fn reaches(self, percent: usize) -> bool {
        self.equal > 0 && self.equal * 100 >= self.compared * percent
    }
}

fn anchor_hash(bytes: &[u8]) -> usize {
    let words = u128::from_le_bytes(*bytes.first_chunk().expect("a whole anchor"));
    let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(words as u64).rotate_left(32) ^ (words >> 64) as u64) >> 32) as usize
}

fn index_anchors(map: &CodeMap) -> Vec<u64> {
    let bytes: usize = map.sections.iter().map(|section| section.bytes.len()).sum();
    let mut anchors = vec![0; (bytes / ANCHOR_SPACING).max(4096).next_power_of_two()];
    let slots = anchors.len();
    for section in &map.sections {
        let unaligned = (section.address.wrapping_neg() % 4) as usize;
        let windows = section.bytes.windows(ANCHOR_BYTES).enumerate();
        for (position, window) in windows.skip(unaligned).step_by(ANCHOR_SPACING) {
            anchors[anchor_hash(window) % slots] = section.address + position as u64;
        }
    }
    anchors
}

#[cfg(test)]
mod tests {
    use qperf_format::address::{Code, LinkedAddress};
    use qperf_format::arch::RISCV64;
    use qperf_format::code_map::Section;

    use super::*;
    use crate::guest::machine::fake::FakeMachine;

    const LINKED: u64 = 0xffff_ffff_8020_0000;

    fn code(seed: u64) -> Vec<u8> {
        let mut state = seed;
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8
        };
        (0..3 * PAGE).map(|_| next()).collect()
    }

    fn locate(fixed_offset: Option<u64>, at: u64, running: &[u8]) -> Location {
        let section = Section { address: LINKED, load_address: 0x8020_0000, bytes: code(1) };
        let map = CodeMap { sections: vec![section], ..CodeMap::default() };
        let mut machine = FakeMachine::default();
        machine.write(at, running);
        Locator::new(&RISCV64, [(map, fixed_offset)], |_| {})
            .location(RunningAddress(at + 0x1234), &machine)
    }

    const FOUND: Location =
        Location::Known(Code { module: ModuleId(0), address: LinkedAddress(LINKED + 0x1234) });

    #[test]
    fn code_is_found_where_linked_where_loaded_and_where_moved() {
        for at in [LINKED, 0x8020_0000, 0x4321_0000, LINKED + 0x1000, 0x7000_0124] {
            assert_eq!(locate(None, at, &code(1)), FOUND, "at {at:#x}");
        }
    }

    #[test]
    fn patched_code_is_still_found() {
        let mut patched = code(1);
        patched.chunks_mut(50).for_each(|function| function[..5].fill(0x90));
        assert_eq!(locate(None, 0x4321_0000, &patched), FOUND);
    }

    #[test]
    fn other_code_at_the_same_address_is_not_the_module() {
        for at in [LINKED, 0x8020_0000] {
            assert_eq!(locate(None, at, &code(2)), Location::new(None, at + 0x1234));
        }
    }

    #[test]
    fn a_stated_address_needs_no_evidence() {
        assert_eq!(locate(Some(0x5000_u64.wrapping_sub(LINKED)), 0x5000, &code(2)), FOUND);
    }
}
