//! Opens the files whose code a guest may run: those that `--elf` names or QEMU boots, and those under
//! `--symbols`. To the plugin, each such file is a *module*.

use std::collections::BTreeSet;
use std::path::PathBuf;

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::run::{Functions, KeptElf, Trigger, split_off_file};
use qperf_analyzer::internal::text::printable;
use qperf_binary::{Binary, Catalog, FileNumber, Scan};
use qperf_format::address::ModuleId;
use qperf_format::arch::Arch;
use qperf_format::plan::MAX_MODULES;
use qperf_format::recording::{Module, Role};

use super::inputs::{architecture, booted_elf};
use crate::error::{Error, UsageError};
use crate::job::Job;
use crate::qemu::CommandLine;
use crate::store::{RunFolder, catalog_file, is_run_folder, store_symbols};

/// The files that the plugin is given from the start. A module's id is its index in `modules`, and also
/// the index of its binary.
pub struct Files {
    pub arch: &'static Arch,
    pub binaries: Vec<Binary>,
    pub modules: Vec<Module>,
    /// The files under `--symbols`, which are opened only when the plugin sees their code run.
    pub catalog: Catalog,
    /// The catalog's files that are in `binaries` too, because a flag names a function of theirs.
    pub preloaded: BTreeSet<FileNumber>,
}

impl Files {
    pub fn open(job: &Job, command: Option<&CommandLine>) -> Result<Self, Error> {
        let mut scan = Scan::default();
        for root in &job.guest.symbols {
            scan.add(root, catalog_file(root).as_deref(), is_run_folder)?;
        }
        let named = open_named(job, command, &scan)?;
        let (binaries, offsets): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let arch = architecture(job, &binaries, command)?;
        let catalog = Catalog::new(scan, arch, &binaries);
        let booted = command.map(CommandLine::booted_files).unwrap_or_default();
        let (modules, preloaded) = Default::default();
        let mut files = Self { arch, binaries: Vec::new(), modules, catalog, preloaded };
        for (mut binary, offset) in binaries.into_iter().zip(offsets) {
            files.catalog.add_debug_file(&mut binary);
            let is_booted = files.binaries.is_empty()
                || job.guest.elf.is_empty()
                || booted.iter().any(|path| path == binary.path())
                || binary.is_linux_kernel();
            let role =
                if is_booted && !binary.needs_loader() { Role::Kernel } else { Role::Program };
            files.add(binary.name(), binary, role, offset);
        }
        let has_programs = files.binaries.len() > 1 || !files.catalog.is_empty();
        let overlays =
            files.binaries.iter().map(Binary::overlays).collect::<Result<Vec<_>, _>>()?;
        for overlay in overlays.into_iter().flatten() {
            files.add(overlay.name(), overlay, Role::Found, None);
        }
        // Only a user program calls into Linux's vDSOs, so a run without programs needs none.
        if has_programs {
            let kernel = files.binaries.iter().find(|binary| binary.is_linux_kernel());
            for vdso in kernel.map(Binary::vdsos).unwrap_or_default() {
                files.add(vdso.name(), vdso, Role::Found, None);
            }
        }
        files.preload_files_defining(wanted_functions(job))?;
        if files.binaries.len() > MAX_MODULES {
            return Err(UsageError::TooManyElfs.into());
        }
        Ok(files)
    }

    pub fn functions(&self) -> Functions<'_> {
        Functions::of(self.modules.iter().map(|module| module.name.as_str()).zip(&self.binaries))
    }

    /// The files that the user named or that QEMU boots, as opposed to those that qperf found.
    pub fn named(&self) -> impl Iterator<Item = (&Module, &Binary)> {
        self.modules.iter().zip(&self.binaries).filter(|(module, _)| module.role != Role::Found)
    }

    /// Copies each file into the run folder, and writes its code map, which has its bytes and unwind
    /// rules in the form that the plugin reads. Returns the copies and the paths of the code maps.
    pub fn store_in(&self, folder: &mut RunFolder) -> Result<(Vec<KeptElf>, Vec<PathBuf>), Error> {
        let files = self.modules.iter().zip(&self.binaries);
        files.map(|(module, binary)| store_symbols(module, binary, folder)).collect()
    }

    /// One warning about all the files under `--symbols` that cannot be used.
    pub fn warning(&self) -> Option<String> {
        let ((path, flaw), others) = self.catalog.unusable.split_first()?;
        let mut text = format!("--symbols skipped {}", path.display());
        if !others.is_empty() {
            let examples = others.iter().take(3).map(|(path, _)| path.to_string_lossy());
            let examples = Vec::from_iter(examples).join(", ");
            text += &format!(" (and {} more unusable files, such as {examples})", others.len());
        }
        Some(printable(&format!("{text}: {flaw}")).into())
    }

    fn add(&mut self, name: String, binary: Binary, role: Role, fixed_offset: Option<u64>) {
        let id = ModuleId(self.modules.len() as u32);
        self.modules.push(Module { id, name, identity: binary.identity(), fixed_offset, role });
        self.binaries.push(binary);
    }

    /// Adds the catalog's files that define a wanted function which no named file has. The plugin must
    /// know from the start which addresses to watch, so these cannot wait until their code runs.
    fn preload_files_defining(&mut self, wanted: Vec<&String>) -> Result<(), Error> {
        let (functions, catalog) = (self.functions(), &self.catalog);
        let mut numbers = BTreeSet::new();
        for name in wanted {
            if !catalog.is_empty() && functions.entries(name).is_err() {
                let (function, file) = split_off_file(name);
                let is_in_file =
                    |&it: &FileNumber| file.is_none_or(|file| catalog.name(it) == file);
                numbers.extend(catalog.with_function(function).filter(is_in_file));
            }
        }
        for &number in &numbers {
            let binary = self.catalog.open(number)?;
            self.add(self.catalog.name(number).into(), binary, Role::Found, None);
        }
        self.preloaded = numbers;
        Ok(())
    }
}

/// Opens the files that `--elf` names, each with its load offset if one was given. Without that flag,
/// opens the files that QEMU boots, or else the Linux kernel that was found under `--symbols`.
fn open_named(
    job: &Job,
    command: Option<&CommandLine>,
    scan: &Scan,
) -> Result<Vec<(Binary, Option<u64>)>, Error> {
    let image = job.guest.image.clone().or_else(|| command?.booted_files().into_iter().next());
    let opened = match (&job.guest.elf[..], command) {
        ([], Some(command)) => booted_elf(command),
        (elfs, _) => Binary::open_all_for(elfs, image.as_deref())?,
    };
    match scan.linux_kernel().filter(|_| opened.is_empty()) {
        Some(path) => Ok(Binary::open_all(&[ElfArgument { path: path.into(), address: None }])?),
        None => Ok(opened),
    }
}

/// Every function that the job names in a flag.
fn wanted_functions(job: &Job) -> Vec<&String> {
    let triggers = job.window.start.iter().chain(&job.window.stop);
    let boundaries = triggers.filter_map(|trigger| match trigger {
        Trigger::Function(name) => Some(name),
        _ => None,
    });
    let called = job.sampling.events.iter().filter_map(|event| Some(&event.call.as_ref()?.0));
    let traced = job.sampling.traces.iter().map(|trace| &trace.function);
    let locking = job.sampling.locks.iter().flat_map(|lock| &lock.functions);
    let measured = called.chain(traced).chain(locking);
    let shaped = job.options.ignore.iter().chain(&job.options.waiting);
    boundaries
        .chain(measured)
        .chain(shaped)
        .chain(&job.guest.switch_at)
        .chain(&job.window.bench)
        .collect()
}
