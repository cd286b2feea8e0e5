//! Finds the module (file of code) at a guest address and its placement (load offset), trying
//! kernels and programs in turn. Reading MMIO has side effects, so memory is read only where code
//! is expected.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use qperf_format::address::{Code, Location, ModuleId, Placement, ReturnAddress, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::code_map::{CodeMap, Linkage};
use qperf_format::recording::{Chunk, Module, Role};

use super::kernels::{Fit, Kernel};
use super::lookup::Lookup;
use super::modules::Modules;
use super::page::Page;
use super::programs::{FileSource, Programs};
use crate::guest::eviction::evict_if_full;
use crate::guest::machine::Machine;
use crate::sync::lock;

/// A program's code that ends within this many bytes of a page's start may be too short to be
/// recognized, so the previous page is tried too.
const SHORT_TAIL: u64 = 128;
/// For a page that is not mapped yet, this many pages on each side are tried in its place.
const NEIGHBOURS: i64 = 32;

/// How the unwinder came to an address on the stack.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// The address and the placement of the frame that was just unwound.
    pub from: (RunningAddress, Placement),
    pub is_interrupted: bool,
    /// Whether the address is translated otherwise than that frame's, and so may hold other code.
    pub is_in_other_space: bool,
}

pub struct Locator {
    arch: &'static Arch,
    modules: Modules,
    kernels: Vec<Kernel>,
    /// The placements that the user stated, as in `--elf PATH@ADDRESS`.
    stated: Vec<Placement>,
    programs: Mutex<Programs>,
    has_programs: bool,
    /// Caches callers in programs by address space, callee and address of the call. An exiting
    /// process loses its pages while its stack still points into them, so they cannot be compared.
    callers: Mutex<HashMap<(u64, Placement, u64), Placement>>,
}

impl Locator {
    /// Makes a locator for these files. `record` writes a chunk to the recording.
    pub fn new(
        arch: &'static Arch,
        files: impl IntoIterator<Item = (Module, CodeMap)>,
        source: Option<FileSource>,
        record: impl Fn(Chunk) + Send + Sync + 'static,
    ) -> Self {
        let mut has_programs = source.is_some();
        let (modules, mut programs) = (Modules::new(record), Programs::new(source));
        let (mut kernels, mut stated) = (Vec::new(), Vec::new());
        for (module, map) in files {
            let (id, map) = (module.id, Arc::new(map));
            stated.extend(module.fixed_offset.map(|offset| Placement { module: id, offset }));
            if module.role == Role::Kernel {
                kernels.push(Kernel::new(id, map.clone(), module.fixed_offset));
            } else if module.fixed_offset.is_none() {
                programs.add(id, &map, arch.page_size);
                has_programs = true;
            }
            modules.add(module, map);
        }
        let (programs, callers) = (Mutex::new(programs), Mutex::default());
        Self { arch, modules, kernels, stated, programs, has_programs, callers }
    }

    pub fn map(&self, module: ModuleId) -> &CodeMap {
        &self.modules.get(module).map
    }

    /// Whether a location is `code`, or is code that several files share, of which `code` is one.
    pub fn is(&self, location: Location, code: Code) -> bool {
        let Location::Known(here) = location else { return false };
        let Role::Shared(members) = &self.modules.get(here.module).module.role else {
            return here == code;
        };
        members
            .iter()
            .any(|it| it.location(RunningAddress(here.address.0)) == Location::Known(code))
    }

    /// Whether `code` is certainly not within `length` bytes after `start`, because the page is
    /// known to be a kernel's at an offset that puts `code` elsewhere. This reads no guest memory.
    pub fn cannot_be_near(&self, start: RunningAddress, length: u64, code: Code) -> bool {
        let page = Page::start_of(self.arch, start.0);
        self.kernel(code.module).is_some_and(|kernel| {
            let known = kernel.known(start);
            let is_near =
                |it: &Placement| it.running(code.address).0.wrapping_sub(start.0) <= length;
            known.iter().any(|it| kernel.has_accepted(it.offset, page))
                && !known.iter().any(is_near)
        })
    }

    /// Whether the module is a kernel that has been seen to run, but not at this address.
    pub fn is_kernel_elsewhere(&self, module: ModuleId, address: RunningAddress) -> bool {
        self.kernel(module).is_some_and(|it| it.has_run() && it.known(address).is_empty())
    }

    /// Whether the whole module is at this placement, so that the offset applies to its variables.
    pub fn is_whole_at(&self, placement: Placement) -> bool {
        self.kernel(placement.module).is_none_or(|kernel| kernel.is_whole_at(placement.offset))
    }

    /// Called for each block that QEMU translates, with its first and its last instruction.
    pub fn record_translation(&self, first: u64, last: u64) {
        let translations = &mut lock(&self.programs).translations;
        let [page, last_page] = [first, last].map(|address| Page::start_of(self.arch, address));
        translations.record(page, first);
        if last_page != page {
            translations.record(last_page, last);
        }
    }

    /// Whether code has run in the page of this address, which therefore is no device's.
    pub fn has_run_near(&self, address: u64) -> bool {
        lock(&self.programs).translations.has(Page::start_of(self.arch, address))
    }

    /// What the code at `address` is, given that the vCPU is about to run it.
    pub fn location(&self, address: RunningAddress, machine: &impl Machine) -> Location {
        let lookup = &Lookup { address, arch: self.arch, modules: &self.modules, machine };
        let by_bytes = lookup.read_page(address.0).and_then(|page| {
            (self.in_kernel(&page, address, |kernel| kernel.known(address)))
                .or_else(|| self.in_program(lookup, &page))
                .or_else(|| self.in_kernel_elsewhere(lookup, &page))
        });
        let found = by_bytes.or_else(|| self.as_stated(lookup));
        found.map_or(Location::Unknown(address), |placement| placement.location(address))
    }

    /// The placement of an address that was found on the stack, and so may be junk.
    pub fn caller(
        &self,
        address: RunningAddress,
        arrival: Arrival,
        machine: &impl Machine,
    ) -> Option<Placement> {
        let Arrival { from: (from, callee), is_interrupted, is_in_other_space } = arrival;
        let lookup = &Lookup { address, arch: self.arch, modules: &self.modules, machine };
        let (loaded, section) = (self.modules.get(callee.module), lookup.section(callee));
        let start = Page::start_of(self.arch, address.0);
        let is_same_page = start == Page::start_of(self.arch, from.0);
        let is_same_section = || section == loaded.map.section_index_at(callee.linked(from).0);
        let is_placed_as_callee = match (self.kernel(callee.module), &loaded.module.role) {
            _ if section.is_none() || is_in_other_space => false,
            // An earlier match of the page does not count after a trap, since a program may now run
            // at an address where the kernel once was.
            (Some(kernel), _) => {
                is_same_page || !is_interrupted && kernel.has_accepted(callee.offset, start)
            }
            (None, Role::Shared(_)) => is_same_section() && is_same_page,
            (None, _) => is_same_section(),
        };
        if is_placed_as_callee {
            return Some(callee);
        }
        let linkage = loaded.map.linkage;
        if linkage == Linkage::Unlinked
            && !is_interrupted
            && let Some(placement) = self.in_running_kernel(address)
        {
            return Some(placement);
        }
        let kernel_placements = |kernel: &Kernel| {
            let own = (callee.module == kernel.id && section.is_some()).then_some(callee);
            own.into_iter().chain(kernel.known(address)).chain(kernel.expected(address)).collect()
        };
        let page = LazyCell::new(|| lookup.read_page(address.0));
        let in_kernel = || {
            let is_expected = self.kernels.iter().any(|it| !Vec::is_empty(&kernel_placements(it)));
            self.in_kernel(is_expected.then(|| page.as_ref())??, address, kernel_placements)
        };
        let in_program = || {
            let is_from_task = || is_interrupted && lookup.address_space().is_some();
            // A library's caller is read even in a page without translated code, because QEMU
            // translates shared code only once, at the address that the first process had.
            let may_read_page = linkage == Linkage::Movable && self.kernel(callee.module).is_none()
                || lock(&self.programs).translations.has(start)
                || is_from_task();
            let is_call = !is_interrupted && linkage == Linkage::Movable;
            let space = is_call.then(|| lookup.address_space()).flatten();
            let call = space.map(|space| (space, callee, address.0));
            match (may_read_page.then(|| page.as_ref())?, call) {
                (Some(page), _) => {
                    let found = self.in_program(lookup, page)?;
                    if let Some(call) = call {
                        evict_if_full(&mut lock(&self.callers)).insert(call, found);
                    }
                    Some(found)
                }
                (None, Some(call)) if self.modules.is_randomized(callee.module) => {
                    lock(&self.callers).get(&call).copied()
                }
                (None, _) => is_from_task().then(|| self.in_unmapped_page(lookup))?,
            }
        };
        // A program may be linked at the same address as a kernel. After a trap from outside the
        // callee's file, programs are tried first, because their comparison is the stricter.
        let found = if !self.has_programs {
            in_kernel()
        } else if is_interrupted && section.is_none() {
            in_program().or_else(in_kernel)
        } else {
            in_kernel().or_else(in_program)
        };
        found.or_else(|| self.as_stated(lookup))
    }

    /// The kernel whose code has been seen in the page of this address. This reads no guest memory.
    pub fn in_running_kernel(&self, address: RunningAddress) -> Option<Placement> {
        let page = Page::start_of(self.arch, address.0);
        self.kernels.iter().find_map(|kernel| {
            kernel.known(address).into_iter().find(|it| kernel.has_accepted(it.offset, page))
        })
    }

    /// The kernel that holds the call before a return address, and that kernel's code up to there.
    pub fn kernel_call(&self, returns_to: ReturnAddress) -> Option<(Placement, &[u8])> {
        let placement = self.in_running_kernel(returns_to.call())?;
        let linked = placement.linked(RunningAddress(returns_to.0));
        Some((placement, self.map(placement.module).code_before(linked.0)))
    }

    /// Some module at its linked addresses, if there is any.
    pub fn any_placement(&self) -> Option<Placement> {
        self.modules.first().map(|module| Placement { module, offset: 0 })
    }

    fn kernel(&self, module: ModuleId) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.id == module)
    }

    /// The best match among the placements that `candidates` gives for each kernel.
    fn in_kernel(
        &self,
        page: &Page,
        address: RunningAddress,
        candidates: impl Fn(&Kernel) -> Vec<Placement>,
    ) -> Option<Placement> {
        let matches = self.kernels.iter().flat_map(|kernel| {
            let judge = move |it| Some((kernel.differences(it, page, address)?, kernel, it));
            candidates(kernel).into_iter().filter_map(judge)
        });
        let (_, kernel, placement) = matches.min_by_key(|&(differences, ..)| differences)?;
        if !kernel.has_accepted(placement.offset, page.start) {
            kernel.accept(placement.offset, page.start);
            self.modules.record_placement(placement);
        }
        Some(placement)
    }

    /// Tries offsets at which no kernel has run yet.
    fn in_kernel_elsewhere(&self, lookup: &Lookup<impl Machine>, page: &Page) -> Option<Placement> {
        let &Lookup { address, machine, .. } = lookup;
        let fit = if machine.mode(self.arch) == Mode::User { Fit::Exact } else { Fit::Rough };
        let candidates =
            |it: &Kernel| [it.expected(address), it.search(page, address, fit)].concat();
        if fit == Fit::Rough {
            return self.in_kernel(page, address, candidates);
        }
        // A file given as a kernel may be a program, so in user mode it must match exactly.
        let is_exact = |&it: &Placement| lock(&self.programs).section_matches(lookup, it, false);
        let placement = self.kernels.iter().flat_map(candidates).find(is_exact);
        placement.inspect(|&placement| self.modules.record_placement(placement))
    }

    fn in_program(&self, lookup: &Lookup<impl Machine>, page: &Page) -> Option<Placement> {
        if !self.has_programs {
            return None;
        }
        let found = lock(&self.programs).placements(lookup, page, true);
        self.modules.common_to(&found).or_else(|| {
            let before = page.start.checked_sub(self.arch.page_size)?;
            let may_read = lookup.address.0 - page.start < SHORT_TAIL
                && (lookup.address_space().is_some()
                    || lock(&self.programs).translations.has(before));
            let before = may_read.then(|| lookup.read_page(before))??;
            let found = lock(&self.programs).placements(lookup, &before, false);
            self.modules.common_to(&found)
        })
    }

    /// Locates an address in an unmapped page by the nearest mapped pages. Under demand paging, a
    /// program traps on its first instruction in each page, before that page is mapped.
    fn in_unmapped_page(&self, lookup: &Lookup<impl Machine>) -> Option<Placement> {
        [-1, 1].into_iter().find_map(|direction| {
            let step = direction * self.arch.page_size as i64;
            let read =
                |pages: i64| lookup.read_page(lookup.address.0.checked_add_signed(pages * step)?);
            let page = (1..=NEIGHBOURS).find_map(read)?;
            let found = lock(&self.programs).placements(lookup, &page, true);
            self.modules.common_to(&found)
        })
    }

    fn as_stated(&self, lookup: &Lookup<impl Machine>) -> Option<Placement> {
        let placement = self.stated.iter().copied().find(|&it| lookup.section(it).is_some());
        placement.inspect(|&placement| self.modules.record_placement(placement))
    }
}
