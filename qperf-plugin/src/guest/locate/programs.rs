//! Recognizes programs, libraries and kernel modules. They come and go at the same addresses, and
//! have much code in common. So every byte must match, in all of a section that is mapped.

use std::collections::HashMap;
use std::sync::Arc;

use qperf_format::address::{LinkedAddress, ModuleId, Placement, RunningAddress};
use qperf_format::anchors::{Anchor, AnchorIndex, Lead, anchors};
use qperf_format::arch::Arch;
use qperf_format::code_map::{CodeMap, Linkage};
use qperf_format::recording::Module;
use qperf_format::section::{LEAST_EVIDENCE, Section};

use super::modules::Modules;
use super::page::Page;
use super::translations::Translations;
use crate::guest::machine::Machine;
use crate::guest::memo::with_room;

const ANCHOR_SPACING: usize = 32;

/// Gives the files, beyond those that it gave before, that have code in a page with these bytes.
pub type FileSource = Box<dyn Fn(&[u8]) -> Vec<(Module, CodeMap)> + Send + Sync>;

/// A page has what a section of a module has, if its first byte is linked at `linked`.
#[derive(Clone, Copy)]
struct Match {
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
enum Verdict {
    /// All of it that could be read matched, when the translations' clock stood here.
    Whole { checked_at: u64 },
    /// The page at this address did not.
    Refuted(u64),
}

pub struct Programs {
    arch: &'static Arch,
    pub translations: Translations,
    source: Option<FileSource>,
    anchors: Vec<(u32, Vec<Anchor>)>,
    /// A module's sections that start a page. One may be so full of relocations that it has no anchor.
    openings: Vec<Lead>,
    /// It is made again when a file has been added.
    index: Option<AnchorIndex>,
    /// By the hash of a page's bytes.
    matches: HashMap<u64, Vec<Match>>,
    verdicts: HashMap<Mapping, Verdict>,
    callers: HashMap<Call, Placement>,
}

/// The address space, the placement of the code that was called, and the address of the call.
pub type Call = (u64, Placement, u64);

impl Programs {
    pub fn new(arch: &'static Arch, source: Option<FileSource>) -> Self {
        let (translations, anchors, matches, verdicts, callers) = Default::default();
        Self {
            arch,
            translations,
            source,
            anchors,
            openings: Vec::new(),
            index: None,
            matches,
            verdicts,
            callers,
        }
    }

    /// A process that exits loses its pages one by one, while its stack still leads to them.
    pub fn note_caller(&mut self, call: Call, caller: Placement) {
        with_room(&mut self.callers).insert(call, caller);
    }

    pub fn earlier_caller(&self, call: &Call) -> Option<Placement> {
        self.callers.get(call).copied()
    }

    pub fn add(&mut self, module: ModuleId, map: &CodeMap) {
        let all = map.sections.iter().flat_map(|section| anchors(section, ANCHOR_SPACING));
        self.anchors.push((module.0, all.collect()));
        let starts =
            map.sections.iter().map(|it| it.address).filter(|_| map.linkage == Linkage::Unlinked);
        let starts = starts.filter(|start| start.is_multiple_of(self.arch.page_size));
        self.openings.extend(starts.map(|linked| Lead { file: module.0, linked, anchor: linked }));
        self.index = None;
        self.matches.retain(|_, matches| !matches.is_empty());
    }

    /// Every placement that has the address and is borne out by the guest's memory, among those
    /// that the page suggests. The address need not be in the page.
    pub fn placements(
        &mut self,
        modules: &Modules,
        page: &Page,
        address: RunningAddress,
        may_remember: bool,
        machine: &impl Machine,
    ) -> Vec<Placement> {
        let found = self.matches(modules, page).iter().filter_map(|found| {
            let placement =
                Placement { module: found.module, offset: page.start.wrapping_sub(found.linked) };
            let section =
                modules.get(found.module).map.section_index_at(placement.linked(address).0);
            (section == Some(found.section)).then_some(placement)
        });
        let mut found = Vec::from_iter(found);
        // A file that is known to have a twin may have given way to it with no sign.
        let may_remember = may_remember && found.len() == 1;
        found.retain(|&it| {
            self.is_whole(&modules.get(it.module).map, it, address, may_remember, machine)
        });
        // An object's code is also in the programs that it was linked into.
        let is_linked = |it: &Placement| modules.get(it.module).map.linkage != Linkage::Unlinked;
        if found.iter().any(is_linked) {
            found.retain(is_linked);
        }
        found
    }

    /// Whether all that is mapped of the section at the address matches, and is enough to tell.
    pub fn is_whole(
        &mut self,
        map: &CodeMap,
        placement: Placement,
        address: RunningAddress,
        may_remember: bool,
        machine: &impl Machine,
    ) -> bool {
        let Some(index) = map.section_index_at(placement.linked(address).0) else { return false };
        let (arch, section) = (self.arch, &map.sections[index]);
        let running = |linked| placement.running(LinkedAddress(linked)).0;
        let pages = Page::start_of(arch, running(section.address))..running(section.end());
        // A kernel's modules are in every address space.
        let address_space =
            machine.address_space(arch).filter(|_| map.linkage != Linkage::Unlinked);
        let mapping =
            Mapping { address_space: address_space.unwrap_or(0), placement, section: index };
        let evidence_in = |start| {
            Page::read(arch, start, machine).map_or(Some(0), |it| it.evidence(section, placement))
        };
        match self.verdicts.get(&mapping) {
            Some(&Verdict::Whole { checked_at })
                if may_remember && !self.translations.have_changed(pages.clone(), checked_at) =>
            {
                return true;
            }
            Some(&Verdict::Refuted(page)) if evidence_in(page).is_none() => {
                return false;
            }
            _ => {}
        }
        // The check goes outwards and ends at the first wrong page, as that may be a device's.
        let (here, size) = (Page::start_of(arch, address.0), arch.page_size as usize);
        let below = (0..here.saturating_sub(pages.start) / arch.page_size)
            .map(|n| here - (n + 1) * arch.page_size);
        let mut evidence = 0;
        let wrong = (here..pages.end)
            .step_by(size)
            .chain(below)
            .find(|&start| evidence_in(start).inspect(|more| evidence += more).is_none());
        if wrong.is_none()
            && evidence < LEAST_EVIDENCE
            && !self.has_support(map, placement, here, machine)
        {
            return false;
        }
        let whole = Verdict::Whole { checked_at: self.translations.clock };
        with_room(&mut self.verdicts).insert(mapping, wrong.map_or(whole, Verdict::Refuted));
        wrong.is_none()
    }

    /// Whether the sections in a page are evidence enough together. Loaders keep them in order.
    fn has_support(
        &self,
        map: &CodeMap,
        placement: Placement,
        page: u64,
        machine: &impl Machine,
    ) -> bool {
        let Some(page) = Page::read(self.arch, page, machine) else { return false };
        let evidence: usize =
            map.sections.iter().filter_map(|it| page.evidence(it, placement)).sum();
        let all = |section: &Section| section.firm_bytes(0..section.bytes.len());
        evidence >= LEAST_EVIDENCE || evidence == map.sections.iter().map(all).sum()
    }

    fn matches(&mut self, modules: &Modules, page: &Page) -> &[Match] {
        let hash = page.hash();
        if !self.matches.contains_key(&hash) {
            for (module, map) in
                self.source.as_ref().map(|source| source(&page.bytes)).unwrap_or_default()
            {
                self.add(module.id, &map);
                modules.add(module, Arc::new(map));
            }
            let matches = self.search(modules, page);
            with_room(&mut self.matches).insert(hash, matches);
        }
        &self.matches[&hash]
    }

    fn search(&mut self, modules: &Modules, page: &Page) -> Vec<Match> {
        let index = self.index.get_or_insert_with(|| {
            AnchorIndex::new(&Vec::from_iter(self.anchors.iter().map(|(id, all)| (*id, &all[..]))))
        });
        let mut leads = index.leads(&page.bytes, 0..page.bytes.len());
        leads.extend(&self.openings);
        leads.sort_unstable();
        leads.dedup_by_key(|lead| (lead.file, lead.linked));
        let mut matches = Vec::new();
        for lead in leads {
            let (module, linked) = (ModuleId(lead.file), lead.linked);
            let near = |(_, section): &(_, &Section)| {
                let size = page.bytes.len() as u64;
                section.address < lead.anchor.saturating_add(size)
                    && lead.anchor < section.end().saturating_add(size)
            };
            let sections = modules.get(module).map.sections.iter().enumerate().filter(near);
            let found = sections.filter(|(_, section)| section.matches(linked, &page.bytes));
            matches.extend(found.map(|(section, _)| Match { module, linked, section }));
        }
        matches
    }
}
