//! Turns a job's flags into QEMU's command: a whole command for a kernel, or additions to the user's.

use std::path::{Path, PathBuf};

use qperf_binary::{Binary, Flaw};
use qperf_format::arch::Arch;
use qperf_format::code_map::Linkage;

use super::{CommandLine, Scratch};
use crate::error::{Error, InputError, UsageError};
use crate::job::GuestFlags;

/// No board has RAM up here, so an ELF that is loaded this high cannot be booted as it is.
const PHYSICAL_LIMIT: u64 = 1 << 48;
/// Without `arg`, the guest would be handed the kernel's path, and its work would depend on the path.
pub const SEMIHOSTING: &str = "enable=on,target=native,arg=kernel";

impl CommandLine {
    /// Adds `--qemu-arg`, `--smp` and a console to a user's command.
    pub fn completed(mut self, flags: &GuestFlags) -> Self {
        self.arguments.extend(extra_arguments(flags));
        if let Some(count) = flags.smp {
            self.remove(|option| option.name == "smp");
            self.add(&["-smp", &count.to_string()]);
        }
        self.connect_console("stdio");
        self
    }

    /// Replaces the command's QEMU with that of `--qemu`. The command may run in another folder.
    pub fn with_program_of(self, flags: &GuestFlags) -> Result<Self, Error> {
        let Some(program) = &flags.qemu else { return Ok(self) };
        Ok(Self { program: text(program)?, ..self.clone() }.within(self.surroundings.as_ref()))
    }

    pub fn program_for(flags: &GuestFlags, arch: &Arch) -> Result<String, Error> {
        flags.qemu.as_deref().map_or(Ok(format!("qemu-system-{}", arch.qemu_target)), text)
    }

    /// The command that boots a kernel on the architecture's usual board. A `--qemu-arg` overrides
    /// the default for the same option.
    pub fn build(
        flags: &GuestFlags,
        arch: &Arch,
        kernel: Option<&Binary>,
        scratch: &Scratch,
        is_interactive: bool,
    ) -> Result<Self, Error> {
        let extra = Self { arguments: extra_arguments(flags), ..Self::default() };
        let mut command = Self { program: Self::program_for(flags, arch)?, ..Self::default() };
        let is_usual_board =
            extra.settings("machine").all(|it| it.get("type").is_none_or(|it| it == arch.board[1]));
        if is_usual_board {
            command.add(arch.board);
        }
        command.add(&["-no-reboot"]);
        if !extra.has_any(&["display", "nographic"]) {
            command.add(&["-display", "none"]);
        }
        if !extra.has_any(&["nic", "net", "netdev"]) {
            command.add(&["-nic", "none"]);
        }
        if let Some(count) = flags.smp {
            command.add(&["-smp", &count.to_string()]);
        }
        if kernel.is_some_and(needs_semihosting)
            && !extra.has_any(&["semihosting", "semihosting-config"])
        {
            command.add(&["-semihosting-config", SEMIHOSTING]);
        }
        let load_address = kernel.map(Binary::load_address);
        if arch.firmware_in_ram && load_address == arch.ram_base && !extra.has_any(&["bios"]) {
            command.add(&["-bios", "none"]);
        }
        let ram_base = if is_usual_board { arch.ram_base } else { None };
        let image = match &flags.image {
            Some(image) => {
                image.metadata().map_err(Error::file("read", image))?;
                image.clone()
            }
            None => boot_image(kernel.ok_or(UsageError::NoKernel)?, ram_base, scratch)?,
        };
        command.add(&["-kernel", &text(&image)?]);
        command.arguments.extend(extra.arguments);
        command.connect_console(if is_interactive { "mon:stdio" } else { "stdio" });
        Ok(command)
    }
}

/// The file for `-kernel`. An ELF that is linked outside the board's RAM is booted as a raw image.
fn boot_image(kernel: &Binary, ram_base: Option<u64>, scratch: &Scratch) -> Result<PathBuf, Error> {
    let path = kernel.path().into();
    let is_in_ram = ram_base.is_none_or(|it| (it..PHYSICAL_LIMIT).contains(&kernel.load_address()));
    if kernel.linkage() == Linkage::Unlinked {
        Err(qperf_binary::Error::Unusable { path, flaw: Flaw::Unlinked }.into())
    } else if kernel.is_converted() || is_in_ram && kernel.is_plain() {
        Ok(path)
    } else if is_in_ram {
        scratch.write("kernel.elf", kernel.contents()?.0)
    } else {
        scratch.write("kernel.bin", &kernel.raw_image()?)
    }
}

/// Whether the kernel is for a Cortex-M and has `bkpt 0xab`, which faults unless semihosting is on.
/// Kernels and firmware of other processors only probe for semihosting, and run without it. They do
/// not get semihosting, as it opens the host's files to the guest.
fn needs_semihosting(kernel: &Binary) -> bool {
    let has_call = |code: &[u8]| {
        let halves = code.as_chunks().0.iter().map(|&half| u16::from_le_bytes(half));
        // The second half of a wide branch can have the same bits.
        let mut pairs = [0].into_iter().chain(halves.clone()).zip(halves);
        pairs.any(|(before, half)| half == 0xbeab && before & 0xf800 != 0xf000)
    };
    kernel.arch().stacks_exceptions && kernel.sections().iter().any(|it| has_call(&it.bytes))
}

/// Splits `--qemu-arg` into words. One flag can give an option and its value, as in `--qemu-arg='-m 2G'`.
fn extra_arguments(flags: &GuestFlags) -> Vec<String> {
    let count = |argument: &str| if argument.starts_with('-') { 2 } else { 1 };
    flags.qemu_arg.iter().flat_map(|it| it.splitn(count(it), ' ')).map(String::from).collect()
}

fn text(path: &Path) -> Result<String, Error> {
    Ok(path.to_str().ok_or_else(|| InputError::PathNotUtf8(path.into()))?.into())
}
