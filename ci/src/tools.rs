//! The entry point: ask for a tool, and get it or an error that says how to.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::cache::Cache;
use crate::missing::Missing;
use crate::packages::Need;
use crate::platform::Platform;
use crate::rust::Toolchain;
use crate::{Program, QemuRelease, Target, conda};

/// Whether missing system packages and Rust targets may be installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Install {
    /// The user passed `--install-deps`.
    Allowed,
    /// Anything missing is an error that says what to install.
    Forbidden,
}

/// Finds tools, and installs the missing ones if it may.
#[derive(Clone, Debug)]
pub struct Tools {
    pub(crate) install: Install,
    pub(crate) cache: Cache,
}

impl Tools {
    /// Does nothing until a tool is asked for.
    pub fn new(install: Install) -> Tools {
        let cache = Cache::from_env();
        Tools { install, cache }
    }

    /// Makes sure of QEMU and the Rust target for each of `targets`, and of `programs`, with one
    /// run of the package manager, or one error that lists all that is missing.
    pub fn prepare(&self, targets: &[Target], programs: &[Program]) -> Result<()> {
        let qemus = targets.iter().copied().map(Need::Qemu);
        let programs = programs.iter().copied().map(Need::Program);
        self.provide(&qemus.chain(programs).collect::<Vec<_>>(), targets)
    }

    /// The target's `qemu-system-*` on `PATH`, version 9.2 or newer.
    pub fn qemu(&self, target: Target) -> Result<PathBuf> {
        self.executable(Need::Qemu(target))
    }

    /// A script that becomes the target's QEMU from one particular release. The release is
    /// unpacked in the cache and installs nothing, so it is fetched under [`Install::Forbidden`] too.
    pub fn qemu_release(&self, release: QemuRelease, target: Target) -> Result<PathBuf> {
        release.fetch(&self.cache, target)
    }

    /// The path of `program`.
    pub fn program(&self, program: Program) -> Result<PathBuf> {
        self.executable(Need::Program(program))
    }

    /// What rustc and clippy need, besides `--target`, to build for `target`: nothing if the
    /// toolchain has it, or else `--sysroot DIR`.
    pub fn rust_flags(&self, target: Target) -> Result<Vec<String>> {
        let toolchain = Toolchain::current(&self.cache)?;
        if !toolchain.supports(target) {
            self.provide(&[], &[target])?;
        }
        toolchain.flags(target)
    }

    /// The `ld.lld` that comes with Rust. Unlike [`Program::Lld`], it is sure to link LoongArch.
    pub fn rust_lld(&self) -> Result<PathBuf> {
        Toolchain::current(&self.cache)?.lld()
    }

    fn executable(&self, need: Need) -> Result<PathBuf> {
        if let Some(path) = need.find() {
            return Ok(path);
        }
        self.provide(&[need], &[])?;
        need.find().with_context(|| format!("cannot find {}", need.describe()))
    }

    fn provide(&self, system: &[Need], rust_targets: &[Target]) -> Result<()> {
        let toolchain = Toolchain::current(&self.cache)?;
        let survey = || {
            let (system, targets) = (system.iter().copied(), rust_targets.iter().copied());
            Missing {
                system: system.filter(|need| need.find().is_none()).collect(),
                rust_targets: targets.filter(|&t| !toolchain.supports(t)).collect(),
            }
        };
        let missing = survey();
        if missing.is_empty() {
            return Ok(());
        }
        ensure!(self.install == Install::Allowed, missing.refusal());

        let _lock = self.cache.lock("install")?;
        // Whoever held the lock may have installed some of it.
        let missing = survey();
        install(&missing, &toolchain).with_context(|| {
            let by_hand = missing.instructions();
            format!("cannot install {missing}\n  to install by hand:{by_hand}")
        })?;
        let missing = survey();
        ensure!(
            missing.is_empty(),
            "the installation succeeded, but this machine still lacks {missing}"
        );
        Ok(())
    }
}

fn install(missing: &Missing, toolchain: &Toolchain) -> Result<()> {
    if missing.has_system_packages() {
        Platform::detect()
            .context("this system has none of apt, dnf, pacman and brew")?
            .install(&missing.system)?;
    }
    missing.conda_packages().try_for_each(conda::install)?;
    if !missing.rust_targets.is_empty() {
        toolchain.add(&missing.rust_targets)?;
    }
    Ok(())
}
