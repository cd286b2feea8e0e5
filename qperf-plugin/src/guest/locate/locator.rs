//! Asks the kernels and the programs in turn, and reads no more of the guest than is safe.

use std::cell::LazyCell;
use std::sync::{Arc, Mutex};

use qperf_format::address::{Code, Location, ModuleId, Placement, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::code_map::{CodeMap, Linkage};
use qperf_format::recording::{Chunk, Module, Role};

use super::kernels::{Fit, Kernel};
use super::modules::Modules;
use super::page::Page;
use super::programs::{FileSource, Programs};
use crate::guest::machine::Machine;
use crate::sync::lock;

/// A program's code may reach this far into a page without an anchor there.
const SHORT_TAIL: u64 = 128;
/// How many pages on each side of one that is not mapped yet are tried in its place.
const NEIGHBOURS: i64 = 32;

/// How a walk has come to an address on the stack.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// The frame above it, and the placement of that.
    pub from: (RunningAddress, Placement),
    pub is_interrupted: bool,
}

pub struct Locator {
    arch: &'static Arch,
    modules: Modules,
    kernels: Vec<Kernel>,
    /// Where the user says that modules run.
    stated: Vec<Placement>,
    programs: Mutex<Programs>,
    has_programs: bool,
}

impl Locator {
    /// `record` gets the records that declare modules and say where they ran.
    pub fn new(
        arch: &'static Arch,
        files: impl IntoIterator<Item = (Module, CodeMap)>,
        source: Option<FileSource>,
        record: impl Fn(Chunk) + Send + Sync + 'static,
    ) -> Self {
        let mut has_programs = source.is_some();
        let (modules, mut programs) = (Modules::new(record), Programs::new(arch, source));
        let (mut kernels, mut stated) = (Vec::new(), Vec::new());
        for (module, map) in files {
            let (id, map) = (module.id, Arc::new(map));
            stated.extend(module.fixed_offset.map(|offset| Placement { module: id, offset }));
            if module.role == Role::Kernel {
                kernels.push(Kernel::new(id, map.clone(), module.fixed_offset));
            } else if module.fixed_offset.is_none() {
                programs.add(id, &map);
                has_programs = true;
            }
            modules.add(module, map);
        }
        Self { arch, modules, kernels, stated, programs: programs.into(), has_programs }
    }

    pub fn map(&self, module: ModuleId) -> &CodeMap {
        &self.modules.get(module).map
    }

    /// Whether the code at a location is `code`, or is the same as that.
    pub fn is(&self, location: Location, code: Code) -> bool {
        let Location::Known(here) = location else { return false };
        let Role::Shared(members) = &self.modules.get(here.module).module.role else {
            return here == code;
        };
        members
            .iter()
            .any(|it| it.location(RunningAddress(here.address.0)) == Location::Known(code))
    }

    /// Whether it is plain, without a look at the guest, that `code` is not within `length` bytes
    /// after `start`. That is so in a page which a kernel has at an offset that does not fit.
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

    /// Whether a kernel's variables have moved as far as this code of it.
    pub fn is_at_home(&self, placement: Placement) -> bool {
        self.kernel(placement.module).is_none_or(|kernel| kernel.is_at_home(placement.offset))
    }

    /// Called for each block that QEMU translates, with its first and its last instruction.
    pub fn note_translation(&self, first: u64, last: u64) {
        if self.has_programs {
            let translations = &mut lock(&self.programs).translations;
            let [page, last_page] = [first, last].map(|address| Page::start_of(self.arch, address));
            translations.note(page, first);
            if last_page != page {
                translations.note(last_page, last);
            }
        }
    }

    /// What the code at `address` is, given that the vCPU is about to run it.
    pub fn location(&self, address: RunningAddress, machine: &impl Machine) -> Location {
        let by_bytes = Page::read(self.arch, address.0, machine).and_then(|page| {
            (self.in_kernel(&page, address, |kernel| kernel.known(address)))
                .or_else(|| self.in_program(&page, address, machine))
                .or_else(|| self.in_kernel_elsewhere(&page, address, machine))
        });
        let found = by_bytes.or_else(|| self.as_stated(address));
        found.map_or(Location::Unknown(address), |placement| placement.location(address))
    }

    /// The placement that holds an address found on the stack. That address may be junk, so memory
    /// is read only where code is expected.
    pub fn caller(
        &self,
        address: RunningAddress,
        Arrival { from: (from, callee), is_interrupted }: Arrival,
        machine: &impl Machine,
    ) -> Option<Placement> {
        if self.goes_on(callee, from, address, is_interrupted) {
            return Some(callee);
        }
        let (start, linkage) =
            (Page::start_of(self.arch, address.0), self.map(callee.module).linkage);
        let kernel_placements = |kernel: &Kernel| {
            let own = Some(callee).filter(|it| it.module == kernel.id && self.holds(*it, address));
            own.into_iter().chain(kernel.known(address)).chain(kernel.expected(address)).collect()
        };
        if linkage == Linkage::Unlinked && !is_interrupted {
            let mut known = self
                .kernels
                .iter()
                .flat_map(|it| it.known(address).into_iter().map(move |at| (it, at)));
            if let Some((_, placement)) =
                known.find(|(kernel, it)| kernel.has_accepted(it.offset, start))
            {
                return Some(placement);
            }
        }
        let page = LazyCell::new(|| Page::read(self.arch, address.0, machine));
        let in_kernel = || {
            let is_expected = self.kernels.iter().any(|it| !Vec::is_empty(&kernel_placements(it)));
            self.in_kernel(is_expected.then(|| page.as_ref())??, address, kernel_placements)
        };
        let in_program = || {
            let is_from_task = || is_interrupted && machine.address_space(self.arch).is_some();
            // QEMU translates a library once, wherever each process has it.
            let is_safe = linkage == Linkage::Movable && self.kernel(callee.module).is_none()
                || lock(&self.programs).translations.has(start)
                || is_from_task();
            let is_call = !is_interrupted && linkage == Linkage::Movable;
            let space = is_call.then(|| machine.address_space(self.arch)).flatten();
            let call = space.map(|space| (space, callee, address.0));
            match (is_safe.then(|| page.as_ref())?, call) {
                (Some(page), _) => {
                    let found = self.in_program(page, address, machine)?;
                    if let Some(call) = call {
                        lock(&self.programs).note_caller(call, found);
                    }
                    Some(found)
                }
                (None, Some(call)) if self.modules.is_randomized(callee.module) => {
                    lock(&self.programs).earlier_caller(&call)
                }
                (None, _) => is_from_task().then(|| self.in_unmapped_page(address, machine))?,
            }
        };
        // A kernel's link address can be a program's too, and a program's match is the stricter.
        let found = match self.has_programs {
            true if is_interrupted && !self.holds(callee, address) => {
                in_program().or_else(in_kernel)
            }
            true => in_kernel().or_else(in_program),
            false => in_kernel(),
        };
        found.or_else(|| self.as_stated(address))
    }

    /// Whether the placement of the code at `from` is known to hold at `address` too.
    fn goes_on(
        &self,
        callee: Placement,
        from: RunningAddress,
        address: RunningAddress,
        is_interrupted: bool,
    ) -> bool {
        let loaded = self.modules.get(callee.module);
        let section = |address| loaded.map.section_index_at(callee.linked(address).0);
        let page = Page::start_of(self.arch, address.0);
        let is_same_page = page == Page::start_of(self.arch, from.0);
        match (section(address), self.kernel(callee.module), &loaded.module.role) {
            (None, ..) => false,
            // A trap may come from a program at an address where the kernel once was.
            (_, Some(kernel), _) => {
                is_same_page || !is_interrupted && kernel.has_accepted(callee.offset, page)
            }
            (here, _, Role::Shared(_)) => here == section(from) && is_same_page,
            (here, ..) => here == section(from),
        }
    }

    fn kernel(&self, module: ModuleId) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.id == module)
    }

    fn holds(&self, placement: Placement, address: RunningAddress) -> bool {
        self.map(placement.module).section_at(placement.linked(address).0).is_some()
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
            self.modules.note(placement);
        }
        Some(placement)
    }

    fn in_kernel_elsewhere(
        &self,
        page: &Page,
        address: RunningAddress,
        machine: &impl Machine,
    ) -> Option<Placement> {
        let fit = if machine.mode(self.arch) == Mode::User { Fit::Exact } else { Fit::Rough };
        let candidates =
            |it: &Kernel| [it.expected(address), it.search(page, address, fit)].concat();
        if fit == Fit::Rough {
            return self.in_kernel(page, address, candidates);
        }
        // What was taken for a kernel may be a program, and must then match as one does.
        let placement = self.kernels.iter().flat_map(candidates).find(|&it| {
            lock(&self.programs).is_whole(self.map(it.module), it, address, false, machine)
        });
        placement.inspect(|&placement| self.modules.note(placement))
    }

    fn in_program(
        &self,
        page: &Page,
        address: RunningAddress,
        machine: &impl Machine,
    ) -> Option<Placement> {
        let by_page_before = || {
            let is_tail = address.0 - page.start < SHORT_TAIL;
            let start = page.start.checked_sub(self.arch.page_size).filter(|_| is_tail)?;
            let is_safe = machine.address_space(self.arch).is_some()
                || lock(&self.programs).translations.has(start);
            let before = is_safe.then(|| Page::read(self.arch, start, machine))??;
            self.as_suggested_by(&before, address, false, machine)
        };
        self.has_programs
            .then(|| self.as_suggested_by(page, address, true, machine).or_else(by_page_before))?
    }

    /// A program takes a fault at the first instruction that it runs in each page.
    fn in_unmapped_page(
        &self,
        address: RunningAddress,
        machine: &impl Machine,
    ) -> Option<Placement> {
        let mut sides = [-1, 1].into_iter().filter_map(|direction| {
            let distances =
                (1..=NEIGHBOURS).map(|pages| pages * direction * self.arch.page_size as i64);
            distances
                .filter_map(|it| address.0.checked_add_signed(it))
                .find_map(|it| Page::read(self.arch, it, machine))
        });
        sides.find_map(|page| self.as_suggested_by(&page, address, true, machine))
    }

    fn as_suggested_by(
        &self,
        page: &Page,
        address: RunningAddress,
        may_remember: bool,
        machine: &impl Machine,
    ) -> Option<Placement> {
        let found =
            lock(&self.programs).placements(&self.modules, page, address, may_remember, machine);
        self.modules.common_to(&found)
    }

    fn as_stated(&self, address: RunningAddress) -> Option<Placement> {
        let placement = self.stated.iter().copied().find(|&it| self.holds(it, address));
        placement.inspect(|&placement| self.modules.note(placement))
    }
}
