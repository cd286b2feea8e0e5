//! The Rust compiler in use, and the targets that it has libraries for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{rustup, sysroot};
use crate::base::cache::Cache;
use crate::base::command;
use crate::base::side_by_side::side_by_side;
use crate::base::target::Target;

#[derive(Debug)]
pub(crate) struct Toolchain {
    cache: Cache,
    /// The version, such as `1.95.0`.
    release: String,
    /// The commit tells apart compilers of one release, whose libraries do not mix.
    commit: String,
    host: String,
    own_sysroot: PathBuf,
}

impl Toolchain {
    pub fn current(cache: Cache) -> Result<Toolchain> {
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

    /// Text that differs between any two compilers.
    pub fn identity(&self) -> String {
        format!("{}-{}", self.release, self.commit)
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
        // If the library's source is in the cache, rustup has failed here before. It takes long to
        // fail, so it is not asked again.
        if !self.cache.path(&self.source_entry()).exists() {
            let Err(failure) = rustup::add_targets(targets) else {
                return Ok(());
            };
            eprintln!("qperf: falling back on the library's source, because {failure:#}");
        }
        let source = self.cache.entry(&self.source_entry(), |out, scratch| {
            sysroot::fetch_source(&self.release, out, scratch)
        })?;
        // rustup may have added some of the targets before it failed.
        let lacking = targets.iter().copied().filter(|&target| !self.supports(target));
        let built = side_by_side(lacking, |target| {
            self.cache.entry(&self.sysroot_entry(target), |out, scratch| {
                sysroot::build(&source, target, &library_dir(out, target), scratch)
            })
        });
        built.into_iter().try_for_each(|entry| entry.map(drop))
    }

    fn source_entry(&self) -> String {
        format!("rust-src-{}", self.release)
    }

    fn sysroot_entry(&self, target: Target) -> String {
        format!("sysroot-{}-{}", self.identity(), target.name())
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
