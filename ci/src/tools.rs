//! The entry point: ask for a tool, and get it or an error that says how to install it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};

use crate::base::cache::Cache;
use crate::base::checkout::repo_root;
use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::base::version::Version;
use crate::install::missing::Missing;
use crate::install::packages::{Need, OLDEST_QEMU, OLDEST_QEMU_FOR_TESTS, Program};
use crate::install::platform::Platform;
use crate::install::qemu_release::QemuRelease;
use crate::install::rust::{Toolchain, oldest};
use crate::install::{conda, package_manager};

/// Whether missing system packages and Rust targets may be installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Install {
    /// The user passed `--install-deps`.
    Allowed,
    /// Anything missing is an error that says what to install.
    Forbidden,
}

/// Finds tools, and installs the missing ones if it may.
///
/// Looking for a tool runs it to learn its version, so each answer is kept, and clones share it.
#[derive(Clone, Debug)]
pub struct Tools {
    pub(crate) install: Install,
    pub(crate) cache: Cache,
    found: Arc<Mutex<HashMap<Need, PathBuf>>>,
    toolchain: Arc<OnceLock<Toolchain>>,
}

impl Tools {
    /// Does nothing until a tool is asked for.
    pub fn new(install: Install) -> Tools {
        let cache = Cache::from_env();
        Tools { install, cache, found: Arc::default(), toolchain: Arc::default() }
    }

    /// Makes sure of QEMU and the Rust target for each of `targets`, and of `programs`, with one
    /// run of the package manager, or one error that lists all that is missing.
    pub fn prepare(&self, targets: &[Target], programs: &[Program]) -> Result<()> {
        self.prepare_with(OLDEST_QEMU, targets, programs)
    }

    /// Makes sure of all that the tests need.
    pub fn prepare_for_tests(&self) -> Result<()> {
        self.prepare_with(OLDEST_QEMU_FOR_TESTS, &Target::ALL, &Program::ALL)
    }

    fn prepare_with(&self, qemu: Version, targets: &[Target], programs: &[Program]) -> Result<()> {
        let qemus = targets.iter().map(|&target| Need::Qemu(target, qemu));
        let programs = programs.iter().copied().map(Need::Program);
        self.provide(&qemus.chain(programs).collect::<Vec<_>>(), targets)
    }

    /// The target's `qemu-system-*` on `PATH`, version 7.2 or newer.
    pub fn qemu(&self, target: Target) -> Result<PathBuf> {
        self.executable(Need::Qemu(target, OLDEST_QEMU))
    }

    /// A script that runs the target's QEMU from one particular release. The release is only
    /// unpacked in the cache, so it is fetched under [`Install::Forbidden`] too.
    pub fn qemu_release(&self, release: QemuRelease, target: Target) -> Result<PathBuf> {
        release.fetch(&self.cache, target)
    }

    /// The folder of `cargo`, `rustc` and `clippy-driver` of the oldest Rust that qperf supports. That
    /// is only unpacked in the cache too.
    pub fn oldest_rust(&self) -> Result<PathBuf> {
        oldest::fetch(&self.cache)
    }

    /// The path of `program`.
    pub fn program(&self, program: Program) -> Result<PathBuf> {
        self.executable(Need::Program(program))
    }

    /// What rustc and clippy need, besides `--target`, to build for `target`: nothing if the
    /// toolchain has it, or else `--sysroot DIR`.
    pub fn rust_flags(&self, target: Target) -> Result<Vec<String>> {
        let toolchain = self.toolchain()?;
        if !toolchain.supports(target) {
            self.provide(&[], &[target])?;
        }
        toolchain.flags(target)
    }

    /// The `ld.lld` that comes with Rust. Unlike [`Program::Lld`], it is sure to link LoongArch.
    pub fn rust_lld(&self) -> Result<PathBuf> {
        self.toolchain()?.lld()
    }

    /// The start of the key of every cached guest build and lint. It covers the Rust compiler, the
    /// guest hooks, and `recipe`, which is the source of the module that runs the commands.
    pub(crate) fn content_key(&self, recipe: &str) -> Result<ContentKey> {
        let key = ContentKey::default().value((self.toolchain()?.identity(), recipe));
        ["guest-hooks", "Cargo.toml", "rustfmt.toml"]
            .into_iter()
            .try_fold(key, |key, path| key.sources(&repo_root().join(path)))
    }

    fn toolchain(&self) -> Result<&Toolchain> {
        if let Some(toolchain) = self.toolchain.get() {
            return Ok(toolchain);
        }
        let toolchain = Toolchain::current(self.cache.clone())?;
        Ok(self.toolchain.get_or_init(|| toolchain))
    }

    fn find(&self, need: Need) -> Option<PathBuf> {
        let mut found = self.found.lock().expect("looking for a tool does not panic");
        let path = found.get(&need).cloned().or_else(|| need.find())?;
        found.insert(need, path.clone());
        Some(path)
    }

    fn executable(&self, need: Need) -> Result<PathBuf> {
        if let Some(path) = self.find(need) {
            return Ok(path);
        }
        self.provide(&[need], &[])?;
        self.find(need).with_context(|| format!("cannot find {}", need.describe()))
    }

    fn provide(&self, system: &[Need], rust_targets: &[Target]) -> Result<()> {
        let toolchain = self.toolchain()?;
        let survey = || {
            let (system, targets) = (system.iter().copied(), rust_targets.iter().copied());
            Missing {
                system: system.filter(|need| self.find(*need).is_none()).collect(),
                rust_targets: targets.filter(|&t| !toolchain.supports(t)).collect(),
            }
        };
        let missing = survey();
        if missing.is_empty() {
            return Ok(());
        }
        ensure!(self.install == Install::Allowed, missing.refusal());

        let _lock = self.cache.lock("install")?;
        // Whoever held the lock may have installed some of what was missing.
        let missing = survey();
        install(&missing, toolchain).with_context(|| {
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
        let platform =
            Platform::detect().context("this system has none of apt, dnf, pacman and brew")?;
        package_manager::install(platform, &missing.system)?;
    }
    missing.conda_packages().try_for_each(conda::install)?;
    if !missing.rust_targets.is_empty() {
        toolchain.add(&missing.rust_targets)?;
    }
    Ok(())
}
