//! Bare-metal Rust targets: from rustup, or else built from the library's source.

mod rustup;
mod sysroot;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::cache::Cache;
use crate::{Target, command};

/// The Rust compiler in use.
pub(crate) struct Toolchain<'a> {
    cache: &'a Cache,
    /// Such as `1.95.0`.
    release: String,
    /// Tells apart compilers of one release, whose libraries do not mix.
    commit: String,
    host: String,
    own_sysroot: PathBuf,
}

impl<'a> Toolchain<'a> {
    pub fn current(cache: &'a Cache) -> Result<Toolchain<'a>> {
        let sh = Shell::new()?;
        let about = command::read(cmd!(sh, "rustc -vV"))?;
        let field = |name: &str| {
            let value = about.lines().find_map(|line| line.strip_prefix(name));
            value.with_context(|| format!("`rustc -vV` printed no {name:?}"))
        };
        Ok(Toolchain {
            cache,
            release: field("release: ")?.to_owned(),
            commit: field("commit-hash: ")?.chars().take(9).collect(),
            host: field("host: ")?.to_owned(),
            own_sysroot: command::read(cmd!(sh, "rustc --print sysroot"))?.into(),
        })
    }

    pub fn supports(&self, target: Target) -> bool {
        has_core(&self.own_sysroot, target) || has_core(&self.built_sysroot(target), target)
    }

    /// The compiler flags for a target that is [supported](Self::supports).
    pub fn flags(&self, target: Target) -> Result<Vec<String>> {
        if has_core(&self.own_sysroot, target) {
            return Ok(Vec::new());
        }
        let sysroot = self.built_sysroot(target);
        let sysroot = sysroot.to_str().context("the cache's path is not UTF-8")?;
        Ok(vec!["--sysroot".into(), sysroot.into()])
    }

    pub fn lld(&self) -> Result<PathBuf> {
        let lld = format!("lib/rustlib/{}/bin/gcc-ld/ld.lld", self.host);
        let lld = self.own_sysroot.join(lld);
        ensure!(lld.exists(), "this Rust toolchain has no {}", lld.display());
        Ok(lld)
    }

    pub fn add(&self, targets: &[Target]) -> Result<()> {
        // The source is fetched only after rustup has failed, which is not worth waiting for twice.
        if !self.cache.path(&self.source_entry()).exists() {
            let Err(failure) = rustup::add_targets(targets) else {
                return Ok(());
            };
            eprintln!("qperf: falling back on the library's source, because {failure:#}");
        }
        let source = self.cache.entry(&self.source_entry(), |out, scratch| {
            sysroot::fetch_source(&self.release, out, scratch)
        })?;
        // rustup may have added some before it failed.
        for &target in targets.iter().filter(|&&target| !self.supports(target)) {
            self.cache.entry(&self.sysroot_entry(target), |out, scratch| {
                sysroot::build(&source, target, &library_dir(out, target), scratch)
            })?;
        }
        Ok(())
    }

    fn source_entry(&self) -> String {
        format!("rust-src-{}", self.release)
    }

    fn sysroot_entry(&self, target: Target) -> String {
        format!("sysroot-{}-{}-{}", self.release, self.commit, target.name())
    }

    fn built_sysroot(&self, target: Target) -> PathBuf {
        self.cache.path(&self.sysroot_entry(target))
    }
}

fn library_dir(sysroot: &Path, target: Target) -> PathBuf {
    sysroot.join(format!("lib/rustlib/{}/lib", target.rust_triple()))
}

fn has_core(sysroot: &Path, target: Target) -> bool {
    fs::read_dir(library_dir(sysroot, target)).is_ok_and(|files| {
        let mut names = files.flatten().map(|file| file.file_name());
        names.any(|name| name.to_string_lossy().starts_with("libcore-"))
    })
}

/// Cargo, without the settings that the caller's environment meant for host builds.
pub(crate) fn guest_cargo(sh: &Shell) -> Cmd<'_> {
    let host_settings = std::env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        name.ends_with("RUSTFLAGS") || name.starts_with("CARGO_PROFILE_")
    });
    host_settings.fold(cmd!(sh, "cargo"), Cmd::env_remove)
}
