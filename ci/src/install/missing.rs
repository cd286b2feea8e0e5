//! What a machine lacks, and how to tell its user.

use std::fmt;

use super::packages::{Need, OLDEST_QEMU, packages_for};
use super::platform::Platform;
use crate::base::target::Target;

#[derive(Debug)]
pub(crate) struct Missing {
    pub system: Vec<Need>,
    pub rust_targets: Vec<Target>,
}

impl Missing {
    pub fn is_empty(&self) -> bool {
        self.system.is_empty() && self.rust_targets.is_empty()
    }

    pub fn has_system_packages(&self) -> bool {
        self.system.iter().any(|need| need.conda_package().is_none())
    }

    pub fn conda_packages(&self) -> impl Iterator<Item = &'static str> {
        self.system.iter().filter_map(|need| need.conda_package())
    }

    /// The error for a run that may install nothing.
    pub fn refusal(&self) -> String {
        format!(
            "this machine lacks {self}\n  \
             run again with --install-deps, or install by hand:{}",
            self.instructions()
        )
    }

    /// One indented line for each platform, and for conda and rustup.
    pub fn instructions(&self) -> String {
        let mut rows = Vec::new();
        if self.has_system_packages() {
            rows.extend(Platform::ALL.map(|it| (it.label(), self.install_command(it))));
        }
        let from_conda = |name| ("conda", format!("micromamba install -c conda-forge {name}"));
        rows.extend(self.conda_packages().map(from_conda));
        if !self.rust_targets.is_empty() {
            let triples: Vec<_> = self.rust_targets.iter().map(|t| t.rust_triple()).collect();
            rows.push(("Rust", format!("rustup target add {}", triples.join(" "))));
        }
        rows.iter().map(|(label, command)| format!("\n    {label:<10} {command}")).collect()
    }

    fn install_command(&self, platform: Platform) -> String {
        let qemu = self.system.iter().filter_map(|need| need.oldest_qemu()).max();
        let (installer, note) = match platform {
            Platform::Debian12 if qemu.is_some() => {
                ("apt-get install -t bookworm-backports", "  # with backports enabled")
            }
            Platform::Ubuntu if qemu > Some(OLDEST_QEMU) => {
                ("apt-get install", "  # 25.04 or newer")
            }
            Platform::Debian12 | Platform::Debian13 | Platform::Ubuntu => ("apt-get install", ""),
            Platform::Fedora => ("dnf install", ""),
            Platform::Arch => ("pacman -S", ""),
            Platform::Homebrew => ("brew install", ""),
        };
        let packages = packages_for(&self.system, platform).join(" ");
        format!("{installer} {packages}{note}")
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = self.system.iter().map(|need| need.describe());
        let targets = self.rust_targets.iter();
        let rust = targets.map(|target| format!("the Rust target {}", target.rust_triple()));
        f.write_str(&system.chain(rust).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::packages::{OLDEST_QEMU_FOR_TESTS, Program};

    #[test]
    fn the_refusal_names_the_flag_and_each_platforms_packages_once() {
        let missing = Missing {
            system: vec![
                Need::Qemu(Target::Aarch64, OLDEST_QEMU_FOR_TESTS),
                Need::Qemu(Target::CortexM, OLDEST_QEMU_FOR_TESTS),
                Need::Program(Program::Clang),
            ],
            rust_targets: vec![Target::Aarch64],
        };
        let expected = "\
this machine lacks qemu-system-aarch64 9.2 or newer, qemu-system-arm 9.2 or newer, \
clang 16.0 or newer, the Rust target aarch64-unknown-none
  run again with --install-deps, or install by hand:
    Debian 12  apt-get install -t bookworm-backports clang-16 qemu-system-arm  # with backports enabled
    Debian 13  apt-get install clang qemu-system-arm
    Ubuntu     apt-get install clang qemu-system-arm  # 25.04 or newer
    Fedora     dnf install clang qemu-system-aarch64 qemu-system-arm
    Arch       pacman -S clang qemu-system-aarch64 qemu-system-arm
    Homebrew   brew install llvm qemu
    Rust       rustup target add aarch64-unknown-none";
        assert_eq!(missing.refusal(), expected);
    }

    #[test]
    fn a_missing_rust_target_alone_names_no_packages() {
        let missing = Missing { system: Vec::new(), rust_targets: vec![Target::CortexM] };
        assert_eq!(missing.instructions(), "\n    Rust       rustup target add thumbv7m-none-eabi");
    }
}
