//! Installs system packages with apt, dnf, pacman or brew.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::apt;
use super::packages::{Need, packages_for};
use super::platform::Platform;
use crate::base::command::{self, as_root};

/// Installs the packages for all of `needs` in one run of the package manager.
pub(crate) fn install(platform: Platform, needs: &[Need]) -> Result<()> {
    let sh = Shell::new()?;
    let packages = packages_for(needs, platform);
    eprintln!("qperf: installing {}", packages.join(" "));
    let installer = match platform {
        Platform::Debian12 | Platform::Debian13 | Platform::Ubuntu => {
            let oldest_qemu = needs.iter().filter_map(|need| need.oldest_qemu()).max();
            return apt::system::install(platform, &packages, oldest_qemu);
        }
        Platform::Fedora => as_root(&sh, "dnf")?.args(["install", "-y"]),
        Platform::Arch => as_root(&sh, "pacman")?.args(["-S", "--needed", "--noconfirm"]),
        Platform::Homebrew => cmd!(sh, "brew install"),
    };
    command::run(installer.args(packages))
}
