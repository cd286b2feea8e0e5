//! Recognizes programs, libraries and loadable kernel modules in guest memory. These come and go at
//! the same addresses and have much code in common, so a whole section must match its file, except
//! for the bytes that a loader may patch.
//!
//! Candidates come from *anchors*, which are hashes of short runs of a file's code. A *module* is
//! any file of code, and a *placement* is a module with the offset at which it is loaded.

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
use crate::guest::eviction::evict_if_full;
use crate::guest::machine::Machine;

const ANCHOR_SPACING: usize = 32;

/// Gives the files that may have code in a page with these bytes, except those that it gave before.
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
    /// The page-aligned sections of loadable kernel modules. Each is compared with every page,
    /// because relocations may leave such a section with no run of bytes to use as an anchor.
    aligned_sections: Vec<AnchorHit>,
    /// The files that can run only where they were linked. Each is compared with the pages there,
    /// because an overlay may be too small to have an anchor.
    fixed: Vec<ModuleId>,
    /// The index of `anchors`, which is rebuilt after a file has been added.
    index: Option<AnchorIndex>,
    /// Caches `search` by the hash of a page's bytes.
    matches: HashMap<u64, Vec<PageMatch>>,
    checked: HashMap<Mapping, Checked>,
}

impl Programs {
    pub fn new(source: Option<FileSource>) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn add(&mut self, module: ModuleId, map: &CodeMap, page_size: u64) {
        let all = map.sections.iter().flat_map(|section| anchors(section, ANCHOR_SPACING));
        self.anchors.push((module.0, all.collect()));
        for linked in map.sections.iter().map(|section| section.address) {
            if map.linkage == Linkage::Unlinked && linked.is_multiple_of(page_size) {
                self.aligned_sections.push(AnchorHit { file: module.0, linked, anchor: linked });
            }
        }
        self.fixed.extend((map.linkage == Linkage::Fixed).then_some(module));
        self.index = None;
        self.matches.retain(|_, matches| !matches.is_empty());
    }

    /// The placements under which the looked-up address is in a section that matches guest memory.
    /// The candidates come from `page`, which may be a neighbour of that address's page.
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
        // With several candidates, one file may have replaced another with no new translation to
        // show it. A cached match could then be stale, so each is checked anew.
        let may_use_cache = may_use_cache && found.len() == 1;
        found.retain(|&it| self.section_matches(lookup, it, may_use_cache));
        // A small overlay may also match a part of another, though it runs only where it was linked.
        let is_fixed = |it: &Placement| modules.get(it.module).map.linkage == Linkage::Fixed;
        if found.iter().any(|it| is_fixed(it) && it.offset == 0) {
            found.retain(|it| !is_fixed(it) || it.offset == 0);
        }
        // An object file also matches a program that it was linked into, so programs are preferred.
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
        // A loadable kernel module is mapped in every address space, so all share one cache entry.
        let is_global = map.linkage == Linkage::Unlinked;
        let address_space = if is_global { 0 } else { lookup.address_space().unwrap_or(0) };
        let mapping = Mapping { address_space, placement, section: index };
        let matched_in =
            |start| lookup.read_page(start).map_or(Some(0), |it| it.evidence(section, placement));
        let is_current = |since| !self.translations.have_changed(pages.clone(), since);
        match self.checked.get(&mapping) {
            Some(&Checked::Matched(clock)) if may_use_cache && is_current(clock) => return true,
            Some(&Checked::Differed(page)) if matched_in(page).is_none() => return false,
            _ => {}
        }
        // Pages are checked outwards from the address. The check stops at the first mismatch, since
        // the pages beyond are not this section's and may be MMIO, where reads have side effects.
        let (here, size) = (Page::start_of(arch, lookup.address.0), arch.page_size);
        let below = (1..=here.saturating_sub(pages.start) / size).map(|pages| here - pages * size);
        let mut outwards = (here..pages.end).step_by(size as usize).chain(below);
        let mut matched = 0;
        let mismatch =
            outwards.find(|&it| matched_in(it).inspect(|more| matched += more).is_none());
        let is_identified =
            || lookup.read_page(here).is_some_and(|it| page_identifies_file(&it, map, placement));
        if mismatch.is_none() && matched < LEAST_EVIDENCE && !is_identified() {
            return false;
        }
        let result = mismatch.map_or(Checked::Matched(self.translations.clock), Checked::Differed);
        evict_if_full(&mut self.checked).insert(mapping, result);
        mismatch.is_none()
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
            evict_if_full(&mut self.matches).insert(hash, matches);
        }
        &self.matches[&hash]
    }

    fn search(&mut self, modules: &Modules, page: &Page) -> Vec<PageMatch> {
        let index = self.index.get_or_insert_with(|| AnchorIndex::new(&self.anchors));
        let mut hits = index.hits(&page.bytes, 0..page.bytes.len());
        hits.extend(&self.aligned_sections);
        hits.extend(self.fixed.iter().map(|it| AnchorHit {
            file: it.0,
            linked: page.start,
            anchor: page.start,
        }));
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

/// Whether enough of the page matches over all of the file's sections. One section may be too small
/// to identify a file, but loaders keep sections in order, so its neighbours count too.
fn page_identifies_file(page: &Page, map: &CodeMap, placement: Placement) -> bool {
    let matched: usize = map.sections.iter().filter_map(|it| page.evidence(it, placement)).sum();
    let all = |section: &Section| section.stable_bytes(0..section.bytes.len());
    matched >= LEAST_EVIDENCE || matched == map.sections.iter().map(all).sum()
}
