//! Checks that the flags, the ELFs and QEMU's command go together.

use std::path::{Path, PathBuf};

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::Binary;
use qperf_format::arch::Arch;
use qperf_format::settings::Settings;

use crate::error::Error;
use crate::flags::RecordFlags;
use crate::qemu::{CommandLine, PerfStat};

pub fn refuse_conflicts(flags: &RecordFlags) -> Result<(), Error> {
    let guest = &flags.guest;
    // The parser sees to this, unless one comes from qperf.toml and the other does not.
    if !guest.command.is_empty()
        && (guest.image.is_some() || guest.smp.is_some() || guest.qemu.is_some())
    {
        return Err(Error::Usage(
            "--image, --smp and --qemu do not apply to a command of your own; put them in that command".into(),
        ));
    }
    if flags.live.is_live() && flags.sampling.exact {
        return Err(Error::Usage(
            "--exact counts from the guest's start to its end, so it cannot be started and stopped; \
             drop it, or cut the run with markers"
                .into(),
        ));
    }
    if flags.host.host_perf { PerfStat::check(&flags.host) } else { Ok(()) }
}

pub fn check_console(
    flags: &RecordFlags,
    settings: &Settings,
    command: &CommandLine,
) -> Result<(), Error> {
    let need = if command.writes_console_to_stdout() {
        return Ok(());
    } else if flags.live.interactive || flags.session.shell_init_cmd.is_some() {
        "qperf types into QEMU's standard input, and the console is elsewhere"
    } else if !settings.markers.is_empty() && command.logging_console_to(Path::new("")).is_none() {
        "markers are read from the guest's console, and qperf cannot log this one"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{need}; use -nographic or -serial stdio")))
}

/// The ELF of each file that a user's command boots: the file itself, or for `kernel.bin`, the
/// `kernel.elf` or `kernel` beside it. The plugin compares code, so a wrong guess names nothing.
pub fn booted_elf(command: &CommandLine) -> Vec<(Binary, Option<u64>)> {
    let open = |path| Binary::open_all(&[ElfArgument { path, address: None }]).ok();
    let elf_of = |file: PathBuf| {
        [file.clone(), file.with_extension("elf"), file.with_extension("")]
            .into_iter()
            .find_map(open)
    };
    command.booted_files().into_iter().filter_map(elf_of).flatten().collect()
}

pub fn architecture(
    flags: &RecordFlags,
    binaries: &[Binary],
    command: Option<&CommandLine>,
) -> Result<&'static Arch, Error> {
    let arch = flags
        .guest
        .arch
        .or(binaries.first().map(Binary::arch))
        .or(command.and_then(CommandLine::arch));
    let arch = arch.ok_or_else(|| {
        Error::Usage("name the kernel's ELF with --elf, or its architecture with --arch".into())
    })?;
    match binaries.iter().find(|binary| binary.arch() != arch) {
        None => Ok(arch),
        Some(other) => Err(Error::Input(format!(
            "{} is for {}, but the guest is {}; name ELFs of one architecture",
            other.path().display(),
            other.arch().name,
            arch.name
        ))),
    }
}
