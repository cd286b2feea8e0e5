//! Checks that a job, its ELFs and QEMU's command go together.

use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use itertools::Itertools;
use qperf_analyzer::ElfArgument;
use qperf_binary::Binary;
use qperf_format::arch::{Arch, X86_64};
use qperf_format::settings::Settings;

use crate::error::{Error, InputError, UsageError};
use crate::job::Job;
use crate::qemu::CommandLine;

/// Whether console text starts or stops the workload or a benchmark.
pub fn reads_console(job: &Job, settings: &Settings) -> bool {
    !settings.markers.is_empty() || job.window.bench_stop.is_some()
}

/// Refuses a job that needs a console which qperf cannot reach. A job needs the console to type into
/// it, or to watch it for a marker, which is text at which a phase starts or stops.
pub fn check_console(
    job: &Job,
    settings: &Settings,
    command: &CommandLine,
) -> Result<(), UsageError> {
    if command.writes_console_to_stdout() {
        Ok(())
    } else if job.live.interactive || !job.supervision.script.is_empty() {
        Err(UsageError::ConsoleTakesNoKeys)
    } else if reads_console(job, settings) && command.logging_console_to(Path::new("")).is_none() {
        Err(UsageError::ConsoleNotLogged)
    } else {
        Ok(())
    }
}

/// The ELF of each file that a user's command boots: the file itself, or for `kernel.bin`, the
/// `kernel.elf` or `kernel` beside it. A wrong guess is harmless, since the plugin uses a file only
/// where its bytes match the guest's.
pub fn booted_elf(command: &CommandLine) -> Vec<(Binary, Option<u64>)> {
    let elf_of = |file: PathBuf| {
        let candidates = [file.clone(), file.with_extension("elf"), file.with_extension("")];
        let binary = candidates.into_iter().find_map(open)?;
        let may_wrap = binary.is_x86_elf32() && command.arch() == Some(&X86_64);
        Some(may_wrap.then(|| unwrapped(&binary)).flatten().unwrap_or(binary))
    };
    let elfs = command.booted_files().into_iter().filter_map(elf_of);
    elfs.unique_by(|it| it.path().to_owned()).map(|binary| (binary, None)).collect()
}

fn open(path: PathBuf) -> Option<Binary> {
    Some(Binary::open_all(&[ElfArgument { path, address: None }]).ok()?.pop()?.0)
}

/// The 64-bit ELF from which a 32-bit one was made for a Multiboot loader, if it is in the same folder.
/// Of several, the shortest name is taken, as the others are a linker's trial runs.
fn unwrapped(wrapper: &Binary) -> Option<Binary> {
    let folder = fs::read_dir(path::absolute(wrapper.path()).ok()?.parent()?).ok()?;
    let files = folder.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    let is_elf64 = |path: &PathBuf| {
        let mut start = [0; 5];
        File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok()
            && start == *b"\x7fELF\x02"
    };
    let mut files =
        files.filter(is_elf64).sorted_by_key(|path| (path.as_os_str().len(), path.clone()));
    files.find_map(|path| open(path).filter(|it| it.is_wrapped_in(wrapper)))
}

/// The architecture of `--arch`, or else of the first ELF or of QEMU's name. All ELFs must have it.
pub fn architecture(
    job: &Job,
    binaries: &[Binary],
    command: Option<&CommandLine>,
) -> Result<&'static Arch, Error> {
    let implied = binaries.first().map(Binary::arch).or(command.and_then(CommandLine::arch));
    let arch = job.guest.arch.or(implied).ok_or(UsageError::NoArchitecture)?;
    let Some(other) = binaries.iter().find(|binary| binary.arch() != arch) else { return Ok(arch) };
    let (path, found) = (other.path().into(), other.arch().name);
    Err(InputError::OtherArchitecture { path, found, guest: arch.name }.into())
}
