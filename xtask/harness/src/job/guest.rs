//! The kernel that a program which embeds qperf supplies.

use std::path::PathBuf;

use super::layer::Layer;
use crate::error::BuildError;

/// Builds the embedding program's kernel, for the value of `--arch`.
pub type Supply<'a> = Box<dyn FnOnce(Option<&str>) -> Result<Guest, BuildError> + 'a>;

/// The kernel to profile when the flags name none, and how it is run. Flags override all of it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Guest(pub(super) Layer);

impl Guest {
    /// Boots this ELF on the architecture's usual board.
    pub fn new(elf: impl Into<PathBuf>) -> Self {
        let mut layer = Layer::default();
        layer.set("elf", [elf.into()]);
        Self(layer)
    }

    /// Boots this file in place of the ELF, as `--image` does.
    pub fn image(mut self, image: impl Into<PathBuf>) -> Self {
        self.0.set("image", [image.into()]);
        self
    }

    /// Starts the guest with this command, as if it came after `--`: QEMU's own, or a launcher.
    pub fn command(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.set("command", words.into_iter().map(Into::<String>::into));
        self
    }

    /// Adds to QEMU's arguments, as `--qemu-arg` does.
    pub fn qemu_args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.add("qemu-arg", arguments.into_iter().map(Into::<String>::into));
        self
    }

    /// The console texts that open and close the workload.
    pub fn markers(mut self, start: &str, stop: &str) -> Self {
        self.0.set("start-marker", [start]);
        self.0.set("stop-marker", [stop]);
        self
    }

    /// Waits for `prompt`, then types `command`.
    pub fn shell(mut self, prompt: &str, command: &str) -> Self {
        self.0.set("shell-prefix", [prompt]);
        self.0.set("shell-init-cmd", [command]);
        self
    }
}
