//! Recognizes programs, libraries and kernel modules in guest memory. These come and go at the same
//! addresses and have much code in common, so every stable byte of a mapped section must match.

use std::collections::HashMap;
use std::sync::Arc;

use qperf_format::address::{LinkedAddress, ModuleId, Placement};
use qperf_format::anchors::{Anchor, AnchorHit, AnchorIndex, anchors};
use qperf_format::code_map::{CodeMap, Linkage};
use qperf_format::recording::Module;
use qperf_format::section::{LEAST_EVIDENCE, Section};

use super::lookup::Lookup;
use super::modules::Modules;
use super::page::Page;
use super::translations::Translations;
use crate::guest::machine::Machine;
use crate::guest::memo::with_room;

const ANCHOR_SPACING: usize = 32;

/// Returns the files that have code in a page with these bytes, except those it returned before.
pub type FileSource = Box<dyn Fn(&[u8]) -> Vec<(Module, CodeMap)> + Send + Sync>;

/// A page matches a section of a module, if the page's first byte is linked at `linked`.
#[derive(Clone, Copy)]
struct PageMatch {
    module: ModuleId,
    linked: u64,
    section: usize,
}

/// One section, at one offset in one address space.
#[derive(PartialEq, Eq, Hash)]
struct Mapping {
    address_space: u64,
    placement: Placement,
    section: usize,
}

#[derive(Clone, Copy)]
enum Checked {
    /// Every readable page of the mapping matched at this value of [`Translations::clock`].
    Matched(u64),
    /// The page at this address did not match.
    Differed(u64),
}

#[derive(Default)]
pub struct Programs {
    pub translations: Translations,
    source: Option<FileSource>,
    anchors: Vec<(u32, Vec<Anchor>)>,
    /// Kernel modules' page-aligned sections. All are tried, as relocations may leave no anchor.
    aligned_sections: Vec<AnchorHit>,
    /// The index of `anchors`, which is rebuilt after a file has been added.
    index: Option<AnchorIndex>,
    /// Caches `search` by the hash of a page's bytes.
    matches: HashMap<u64, Vec<PageMatch>>,
    checked: HashMap<Mapping, Checked>,
    callers: HashMap<Call, Placement>,
}

/// The address space, the placement of the code that was called, and the address of the call.
pub type Call = (u64, Placement, u64);

impl Programs {
    pub fn new(source: Option<FileSource>) -> Self {
        Self { source, ..Self::default() }
    }

    /// Remembers a caller, as a process that exits loses its pages while its stack leads to them.
    pub fn remember_caller(&mut self, call: Call, caller: Placement) {
        with_room(&mut self.callers).insert(call, caller);
    }

    pub fn earlier_caller(&self, call: &Call) -> Option<Placement> {
        self.callers.get(call).copied()
    }

    pub fn add(&mut self, module: ModuleId, map: &CodeMap, page_size: u64) {
        let all = map.sections.iter().flat_map(|section| anchors(section, ANCHOR_SPACING));
        self.anchors.push((module.0, all.collect()));
        for linked in map.sections.iter().map(|section| section.address) {
            if map.linkage == Linkage::Unlinked && linked.is_multiple_of(page_size) {
                self.aligned_sections.push(AnchorHit { file: module.0, linked, anchor: linked });
            }
        }
        self.index = None;
        self.matches.retain(|_, matches| !matches.is_empty());
    }

    /// The placements that `page` suggests and guest memory confirms. The address that is looked up
    /// need not be in that page.
    pub fn placements(
        &mut self,
        lookup: &Lookup<impl Machine>,
        page: &Page,
        may_use_cache: bool,
    ) -> Vec<Placement> {
        let modules = lookup.modules;
        let mut found = Vec::new();
        for &PageMatch { module, linked, section } in self.matches(modules, page) {
            let placement = Placement { module, offset: page.start.wrapping_sub(linked) };
            found.extend((lookup.section(placement) == Some(section)).then_some(placement));
        }
        // If several files match, one may have replaced another unnoticed, so each is checked anew.
        let may_use_cache = may_use_cache && found.len() == 1;
        found.retain(|&it| self.section_matches(lookup, it, may_use_cache));
        // An object's code is also in the programs that it was linked into.
        let is_linked = |it: &Placement| modules.get(it.module).map.linkage != Linkage::Unlinked;
        if found.iter().any(is_linked) {
            found.retain(is_linked);
        }
        found
    }

    /// Whether all mapped pages of the section at the address match, in enough bytes to be sure.
    pub fn section_matches(
        &mut self,
        lookup: &Lookup<impl Machine>,
        placement: Placement,
        may_use_cache: bool,
    ) -> bool {
        let Some(index) = lookup.section(placement) else { return false };
        let (arch, map) = (lookup.arch, &lookup.modules.get(placement.module).map);
        let section = &map.sections[index];
        let running = |linked| placement.running(LinkedAddress(linked)).0;
        let pages = Page::start_of(arch, running(section.address))..running(section.end());
        // A kernel's modules are in every address space.
        let is_global = map.linkage == Linkage::Unlinked;
        let address_space = if is_global { 0 } else { lookup.address_space().unwrap_or(0) };
        let mapping = Mapping { address_space, placement, section: index };
        let evidence_in =
            |start| lookup.read_page(start).map_or(Some(0), |it| it.evidence(section, placement));
        let is_current = |since| !self.translations.have_changed(pages.clone(), since);
        match self.checked.get(&mapping) {
            Some(&Checked::Matched(clock)) if may_use_cache && is_current(clock) => return true,
            Some(&Checked::Differed(page)) if evidence_in(page).is_none() => return false,
            _ => {}
        }
        // The check moves away from the address and stops at a mismatch, which may be a device.
        let (here, size) = (Page::start_of(arch, lookup.address.0), arch.page_size);
        let below = (1..=here.saturating_sub(pages.start) / size).map(|pages| here - pages * size);
        let mut outwards = (here..pages.end).step_by(size as usize).chain(below);
        let mut evidence = 0;
        let wrong = outwards.find(|&it| evidence_in(it).inspect(|more| evidence += more).is_none());
        let is_supported =
            || lookup.read_page(here).is_some_and(|it| supports(&it, map, placement));
        if wrong.is_none() && evidence < LEAST_EVIDENCE && !is_supported() {
            return false;
        }
        let result = wrong.map_or(Checked::Matched(self.translations.clock), Checked::Differed);
        with_room(&mut self.checked).insert(mapping, result);
        wrong.is_none()
    }

    fn matches(&mut self, modules: &Modules, page: &Page) -> &[PageMatch] {
        let hash = page.hash();
        if !self.matches.contains_key(&hash) {
            let new_files = self.source.as_ref().map(|source| source(&page.bytes));
            for (module, map) in new_files.unwrap_or_default() {
                self.add(module.id, &map, page.bytes.len() as u64);
                modules.add(module, Arc::new(map));
            }
            let matches = self.search(modules, page);
            with_room(&mut self.matches).insert(hash, matches);
        }
        &self.matches[&hash]
    }

    fn search(&mut self, modules: &Modules, page: &Page) -> Vec<PageMatch> {
        let index = self.index.get_or_insert_with(|| AnchorIndex::new(&self.anchors));
        let mut hits = index.hits(&page.bytes, 0..page.bytes.len());
        hits.extend(&self.aligned_sections);
        hits.sort_unstable();
        hits.dedup_by_key(|hit| (hit.file, hit.linked));
        let mut matches = Vec::new();
        for hit in hits {
            let (module, linked) = (ModuleId(hit.file), hit.linked);
            let near = |(_, section): &(_, &Section)| {
                let size = page.bytes.len() as u64;
                section.address < hit.anchor.saturating_add(size)
                    && hit.anchor < section.end().saturating_add(size)
            };
            let sections = modules.get(module).map.sections.iter().enumerate().filter(near);
            let found = sections.filter(|(_, section)| section.matches(linked, &page.bytes));
            matches.extend(found.map(|(section, _)| PageMatch { module, linked, section }));
        }
        matches
    }
}

/// Whether a page's small sections are enough evidence together, as loaders keep their order.
fn supports(page: &Page, map: &CodeMap, placement: Placement) -> bool {
    let evidence: usize = map.sections.iter().filter_map(|it| page.evidence(it, placement)).sum();
    let all = |section: &Section| section.stable_bytes(0..section.bytes.len());
    evidence >= LEAST_EVIDENCE || evidence == map.sections.iter().map(all).sum()
}
