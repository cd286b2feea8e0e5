//! The files whose code a guest may run: those that are named, and those under `--symbols`.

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
use crate::store::{RunFolder, Store, catalog_file, is_run_folder, keep_symbols};

/// The files that the plugin is given from the start. A module's id is its index in `modules`, and also
/// the index of its binary.
pub struct Files {
    pub arch: &'static Arch,
    pub binaries: Vec<Binary>,
    pub modules: Vec<Module>,
    /// The files under `--symbols`, for which the plugin asks when it meets their code.
    pub catalog: Catalog,
    /// The files of the catalog that are already among the binaries.
    pub taken: BTreeSet<FileNumber>,
}

impl Files {
    pub fn open(job: &Job, command: Option<&CommandLine>) -> Result<Self, Error> {
        let mut scan = Scan::default();
        for root in &job.guest.symbols {
            scan.add(root, catalog_file(root).as_deref(), is_run_folder)?;
        }
        let (binaries, offsets): (Vec<_>, Vec<_>) = named(job, command, &scan)?.into_iter().unzip();
        let arch = architecture(job, &binaries, command)?;
        let catalog = Catalog::new(scan, arch, &binaries);
        let booted = command.map(CommandLine::booted_files).unwrap_or_default();
        let (modules, taken) = Default::default();
        let mut files = Self { arch, binaries: Vec::new(), modules, catalog, taken };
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
        // Only a user program calls into Linux's vDSOs, so a run without programs needs none.
        if files.binaries.len() > 1 || !files.catalog.is_empty() {
            let kernel = files.binaries.iter().find(|binary| binary.is_linux_kernel());
            for vdso in kernel.map(Binary::vdsos).unwrap_or_default() {
                files.add(vdso.name(), vdso, Role::Found, None);
            }
        }
        files.take_those_with(wanted_functions(job))?;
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

    /// Stores each file in the run's folder. Gives the stored files, and the names of their code maps.
    pub fn keep(
        &self,
        folder: &mut RunFolder,
        store: &Store,
    ) -> Result<(Vec<KeptElf>, Vec<PathBuf>), Error> {
        let kept = self.modules.iter().zip(&self.binaries).map(|(module, binary)| {
            let (elf, map) = keep_symbols(binary, folder, store)?;
            Ok((
                KeptElf { found_as: (module.role == Role::Found).then_some(module.id.0), ..elf },
                map,
            ))
        });
        kept.collect()
    }

    /// One sentence about all the files under `--symbols` that cannot be used.
    pub fn warning(&self) -> Option<String> {
        let (unusable, (path, flaw)) = (&self.catalog.unusable, self.catalog.unusable.first()?);
        let rest =
            Vec::from_iter(unusable[1..].iter().take(3).map(|(it, _)| it.display().to_string()));
        let others = match unusable.len() - 1 {
            0 => String::new(),
            count => format!(
                " (and {count} more that are damaged or foreign, such as {})",
                rest.join(", ")
            ),
        };
        Some(printable(&format!("--symbols skipped {}{others}: {flaw}", path.display())).into())
    }

    fn add(&mut self, name: String, binary: Binary, role: Role, fixed_offset: Option<u64>) {
        let id = ModuleId(self.modules.len() as u32);
        self.modules.push(Module { id, name, identity: binary.identity(), fixed_offset, role });
        self.binaries.push(binary);
    }

    /// Adds the catalog's files that define a wanted function which no named file has. The plugin must
    /// know from the start which addresses to watch, so these cannot wait until their code runs.
    fn take_those_with<'a>(
        &mut self,
        wanted: impl Iterator<Item = &'a String>,
    ) -> Result<(), Error> {
        let functions = self.functions();
        let missing =
            wanted.filter(|name| !self.catalog.is_empty() && functions.entries(name).is_err());
        let numbers = missing.map(|name| split_off_file(name)).flat_map(|(function, file)| {
            let catalog = &self.catalog;
            catalog
                .with_function(function)
                .filter(move |&it| file.is_none_or(|file| catalog.name(it) == file))
        });
        self.taken = numbers.collect();
        for number in self.taken.clone() {
            self.add(
                self.catalog.name(number).into(),
                self.catalog.open(number)?,
                Role::Found,
                None,
            );
        }
        Ok(())
    }
}

/// The files that `--elf` names. Without that flag they are the files that QEMU boots, or else the
/// Linux kernel that was found under `--symbols`.
fn named(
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
        Some(path) => {
            Ok(Binary::open_all(&[ElfArgument { path: PathBuf::from(path), address: None }])?)
        }
        None => Ok(opened),
    }
}

/// Every function that the job names in a flag.
fn wanted_functions(job: &Job) -> impl Iterator<Item = &String> {
    let edges =
        job.window.start.iter().chain(&job.window.stop).filter_map(|trigger| match trigger {
            Trigger::Function(name) => Some(name),
            _ => None,
        });
    let called = job.sampling.events.iter().filter_map(|event| Some(&event.call.as_ref()?.0));
    let traced = job.sampling.traces.iter().map(|trace| &trace.function);
    let locking = job.sampling.locks.iter().flat_map(|lock| &lock.functions);
    edges
        .chain(called)
        .chain(traced)
        .chain(locking)
        .chain(&job.options.ignore)
        .chain(&job.guest.switch_at)
}
