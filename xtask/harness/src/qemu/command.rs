//! QEMU's command line: built for a kernel, or the user's own.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use qperf_binary::{Binary, Flaw};
use qperf_format::arch::Arch;
use qperf_format::code_map::Linkage;

use super::scratch::Scratch;
use crate::error::{Error, InputError, UsageError};
use crate::job::{GuestFlags, Surroundings};

/// No board has RAM up here, so an ELF that is loaded this high cannot be booted as it is.
const PHYSICAL_LIMIT: u64 = 1 << 48;
/// This ends a chain of images that leads back to itself.
const LONGEST_BACKING_CHAIN: usize = 32;

/// Without `arg`, the guest would be handed the kernel's path, and its work would depend on that.
const SEMIHOSTING: &str = "enable=on,target=native,arg=kernel";

#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
    /// Where a launcher would have run it, or the work tree of another commit.
    pub surroundings: Option<Surroundings>,
}

impl CommandLine {
    pub fn of_words(words: &[String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        Some(Self { program: program.clone(), arguments: arguments.into(), surroundings: None })
    }

    /// A user's command, with `--qemu-arg`, `--smp` and a console.
    pub fn completed(mut self, flags: &GuestFlags) -> Self {
        self.arguments.extend(extra_arguments(flags));
        if let Some(count) = flags.smp {
            self.remove("smp", |_| true);
            self.add(&["-smp", &count.to_string()]);
        }
        self.connect_console("stdio");
        self
    }

    /// To be run elsewhere, but with the same QEMU.
    pub fn within(mut self, surroundings: Option<&Surroundings>) -> Self {
        if surroundings.is_some() && self.program.contains('/') {
            let absolute = std::path::absolute(&self.program);
            self.program = absolute.map_or(self.program, |path| path.display().to_string());
        }
        Self { surroundings: surroundings.cloned(), ..self }
    }

    pub fn program_for(flags: &GuestFlags, arch: &Arch) -> Result<String, Error> {
        flags.qemu.as_deref().map_or(Ok(format!("qemu-system-{}", arch.qemu_target)), text)
    }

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
            extra.machine_options().all(|option| option.contains('=') || option == arch.board[1]);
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
        let is_loadable = |kernel: &Binary| {
            !is_usual_board
                || arch
                    .ram_base
                    .is_none_or(|base| (base..PHYSICAL_LIMIT).contains(&kernel.load_address()))
        };
        let image = match (&flags.image, kernel) {
            (Some(image), _) => {
                image.metadata().map(|_| image.clone()).map_err(Error::file("read", image))?
            }
            (None, Some(kernel)) if kernel.linkage() == Linkage::Unlinked => {
                let path = kernel.path().into();
                return Err(qperf_binary::Error::Unusable { path, flaw: Flaw::Unlinked }.into());
            }
            (None, Some(kernel)) if kernel.is_converted() => kernel.path().into(),
            (None, Some(kernel)) if is_loadable(kernel) => match kernel.is_plain() {
                true => kernel.path().into(),
                false => scratch.write("kernel.elf", kernel.contents()?.0)?,
            },
            (None, Some(kernel)) => scratch.write("kernel.bin", &kernel.raw_image()?)?,
            (None, None) => return Err(UsageError::NoKernel.into()),
        };
        command.add(&["-kernel", &text(&image)?]);
        command.arguments.extend(extra.arguments);
        command.connect_console(if is_interactive { "mon:stdio" } else { "stdio" });
        Ok(command)
    }

    pub fn add(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
    }

    /// Takes out each use of an option whose value passes the test.
    pub(super) fn remove(&mut self, option: &str, test: impl Fn(&str) -> bool) {
        while let Some(index) = self.value_index(option, &test) {
            self.arguments.drain(index - 1..=index);
        }
    }

    /// Whether qperf has turned semihosting on.
    pub fn has_own_semihosting(&self) -> bool {
        self.values("semihosting-config").any(|config| config.starts_with(SEMIHOSTING))
    }

    pub fn words(&self) -> Vec<String> {
        [std::slice::from_ref(&self.program), &self.arguments].concat()
    }

    /// The architecture that the program's name stands for.
    pub fn arch(&self) -> Option<&'static Arch> {
        Arch::of_qemu_target(self.program.rsplit_once("qemu-system-")?.1)
    }

    pub fn has_any(&self, options: &[&str]) -> bool {
        self.arguments
            .iter()
            .filter_map(|argument| option_name(argument))
            .any(|name| options.contains(&name))
    }

    /// The value of each use of an option.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        let uses =
            self.arguments.windows(2).filter(move |pair| option_name(&pair[0]) == Some(option));
        uses.map(|pair| pair[1].as_str())
    }

    /// The comma-separated parts of every use of an option.
    pub fn parts<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.values(option).flat_map(|value| value.split(','))
    }

    /// The files that it loads into the guest.
    pub fn booted_files(&self) -> Vec<PathBuf> {
        let loaders = self.values("device").filter(|device| device.starts_with("loader,"));
        let loaded = loaders.filter_map(|it| it.split(',').find_map(|it| it.strip_prefix("file=")));
        let files = self.values("kernel").chain(loaded).chain(self.values("bios"));
        files.map(|file| self.folder().join(file)).collect()
    }

    /// Every file that its arguments or its `-readconfig` files name, such as disks, and the backing
    /// files of those.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let arguments = self.with_config_files().arguments;
        let words = arguments.iter().flat_map(|it| it.split([',', '=', '"']).chain([it.as_str()]));
        let files = words.map(|word| self.folder().join(word)).filter(|path| path.is_file());
        let chain = |file| std::iter::successors(Some(file), |it: &PathBuf| backing_file(it));
        files.flat_map(|file| chain(file).take(LONGEST_BACKING_CHAIN)).collect()
    }

    /// Where its relative paths start.
    pub(super) fn folder(&self) -> &Path {
        self.surroundings.as_ref().map_or(Path::new(""), |it| &it.folder)
    }

    /// Where among the arguments the first such value of an option is.
    pub(super) fn value_index(&self, option: &str, test: impl Fn(&str) -> bool) -> Option<usize> {
        let is_wanted = |pair: &[String]| option_name(&pair[0]) == Some(option) && test(&pair[1]);
        self.arguments.windows(2).position(is_wanted).map(|index| index + 1)
    }

    pub(super) fn machine_options(&self) -> impl Iterator<Item = &str> {
        self.parts("M")
            .chain(self.parts("machine"))
            .map(|option| option.trim_start_matches("type="))
    }
}

/// A qcow2 header has the offset of its backing file's name at byte 8, and its length at byte 16.
fn backing_file(image: &Path) -> Option<PathBuf> {
    let (file, mut header) = (File::open(image).ok()?, [0; 20]);
    file.read_exact_at(&mut header, 0).ok().filter(|()| header.starts_with(b"QFI\xfb"))?;
    let mut name = vec![0; u16::from_be_bytes([header[18], header[19]]).into()];
    file.read_exact_at(&mut name, u64::from_be_bytes(header[8..16].try_into().ok()?)).ok()?;
    Some(image.parent()?.join(str::from_utf8(&name).ok()?)).filter(|path| path.is_file())
}

/// QEMU takes one dash or two.
pub(super) fn option_name(argument: &str) -> Option<&str> {
    argument.strip_prefix('-').map(|name| name.trim_start_matches('-'))
}

/// Whether it is a Cortex-M's kernel that has `bkpt 0xab`, which faults unless semihosting is on.
/// Kernels and firmware of other processors only probe for semihosting, and run without it. They are
/// not given it, as it opens the host's files to the guest.
fn needs_semihosting(kernel: &Binary) -> bool {
    let has_call = |code: &[u8]| {
        let halves = code.as_chunks().0.iter().map(|&half| u16::from_le_bytes(half));
        // The second half of a wide branch can have the same bits.
        let mut pairs = [0].into_iter().chain(halves.clone()).zip(halves);
        pairs.any(|(before, half)| half == 0xbeab && before & 0xf800 != 0xf000)
    };
    kernel.arch().stacks_exceptions && kernel.sections().iter().any(|it| has_call(&it.bytes))
}

fn extra_arguments(flags: &GuestFlags) -> Vec<String> {
    let parts = flags
        .qemu_arg
        .iter()
        .flat_map(|argument| argument.splitn(if argument.starts_with('-') { 2 } else { 1 }, ' '));
    parts.map(str::to_owned).collect()
}

fn text(path: &Path) -> Result<String, Error> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| InputError::PathNotUtf8(path.into()).into())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn command(line: &str) -> CommandLine {
        let words: Vec<_> =
            format!("qemu-system-x86_64 {line}").split_whitespace().map(str::to_owned).collect();
        CommandLine::of_words(&words).unwrap().completed(&GuestFlags::default())
    }

    #[test]
    fn smp_replaces_the_commands_own() {
        let flags = GuestFlags { smp: Some(3), ..GuestFlags::default() };
        let line = command("-smp sockets=2,cores=2 -nographic --smp 1").completed(&flags);
        assert_eq!(line.arguments, ["-nographic", "-smp", "3"]);
    }

    #[test]
    fn a_console_is_added_only_where_there_is_none() {
        assert_eq!(command("-m 1G").arguments, ["-m", "1G", "-serial", "stdio"]);
        for line in ["-nographic", "-serial mon:stdio", "-chardev stdio,id=c", "-serial null"] {
            assert_eq!(command(line).arguments.join(" "), line);
        }
    }
}
