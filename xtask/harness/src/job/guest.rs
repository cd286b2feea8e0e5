//! The kernel that a program which embeds qperf supplies.

use std::path::PathBuf;

use qperf_analyzer::ElfArgument;

use super::flags::RecordFlags;
use crate::error::BuildError;

/// Builds the embedding program's kernel, for the value of `--arch`.
pub type Supply<'a> = Box<dyn FnOnce(Option<&str>) -> Result<Guest, BuildError> + 'a>;

/// The kernel to profile when the flags name none, and how it is run. Flags override all of it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Guest(pub(super) RecordFlags);

impl Guest {
    /// Boots this ELF on the architecture's usual board.
    pub fn new(elf: impl Into<PathBuf>) -> Self {
        let mut flags = RecordFlags::default();
        flags.guest.elf.push(ElfArgument { path: elf.into(), address: None });
        Self(flags)
    }

    /// Boots this file in place of the ELF, as `--image` does.
    pub fn image(mut self, image: impl Into<PathBuf>) -> Self {
        self.0.guest.image = Some(image.into());
        self
    }

    /// Starts the guest with this command, as if it came after `--`: QEMU's own, or a launcher.
    pub fn command(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.guest.command = words.into_iter().map(Into::into).collect();
        self
    }

    /// Adds to QEMU's arguments, as `--qemu-arg` does.
    pub fn qemu_args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.guest.qemu_arg.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The console texts that open and close the workload.
    pub fn markers(mut self, start: &str, stop: &str) -> Self {
        (self.0.cuts.start_marker, self.0.cuts.stop_marker) =
            (Some(start.into()), Some(stop.into()));
        self
    }

    /// Waits for `prompt`, then types `command`.
    pub fn shell(mut self, prompt: &str, command: &str) -> Self {
        let session = &mut self.0.session;
        (session.shell_prefix, session.shell_init_cmd) =
            (Some(prompt.into()), Some(command.into()));
        self
    }
}
