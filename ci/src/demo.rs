//! Builds the demo kernel in `examples/demo-kernel`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell};

use crate::base::checkout::{repo_root, source_files};
use crate::base::command;
use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::install::rust::guest_cargo;
use crate::tools::Tools;

/// The targets that the demo kernel runs on. The first is its default.
pub const TARGETS: [Target; 4] =
    [Target::Riscv64, Target::Aarch64, Target::X86_64, Target::Loongarch64];

/// The package's name, and so its ELF's.
const NAME: &str = "demo-kernel";

/// The folder with the demo kernel's `Cargo.toml`.
pub fn source_dir() -> PathBuf {
    repo_root().join("examples").join(NAME)
}

/// A change to the demo kernel's source, for tests of what qperf makes of it.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Edit<'a> {
    /// The file, relative to [`source_dir`].
    pub file: &'a str,
    /// The text to replace, which must occur once.
    pub old: &'a str,
    /// The text to put in its place.
    pub new: &'a str,
}

impl Edit<'_> {
    /// Makes the change in the copy of the source that is in `copy`.
    fn apply(&self, copy: &Path) -> Result<()> {
        let (sh, Self { file, old, new }) = (Shell::new()?, self);
        let text = sh.read_file(copy.join(file))?;
        ensure!(text.matches(old).count() == 1, "{file} does not have {old:?} exactly once");
        Ok(sh.write_file(copy.join(file), text.replace(old, new))?)
    }
}

/// Builds the demo kernel unless the cache has a build of this source, and returns its ELF.
pub fn build(tools: &Tools, target: Target) -> Result<PathBuf> {
    cached(tools, key(tools)?.value(target), |scratch| {
        build_from(tools, target, &source_dir(), scratch)
    })
}

/// Like [`build`], but from a copy of the source with `edits` made in it.
pub fn build_edited(tools: &Tools, target: Target, edits: &[Edit<'_>]) -> Result<PathBuf> {
    cached(tools, key(tools)?.value((target, edits)), |scratch| {
        let copy = scratch.join(NAME);
        copy_source(&copy)?;
        edits.iter().try_for_each(|edit| edit.apply(&copy))?;
        build_from(tools, target, &copy, &scratch.join("target"))
    })
}

fn key(tools: &Tools) -> Result<ContentKey> {
    tools.content_key(include_str!("demo.rs"))?.sources(&source_dir())
}

/// The cached ELF under `key`. If there is none yet, `build` makes the ELF in a scratch folder.
fn cached(
    tools: &Tools,
    key: ContentKey,
    build: impl FnOnce(&Path) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let entry = tools.cache.entry(&format!("guests/{key}"), |out, scratch| {
        Ok(Shell::new()?.copy_file(build(scratch)?, out)?)
    })?;
    Ok(entry.join(NAME))
}

/// Copies the demo kernel's source into the folder `to`, to be changed and given to [`build_from`].
pub fn copy_source(to: &Path) -> Result<()> {
    let (sh, from) = (Shell::new()?, source_dir());
    for file in source_files(&from)? {
        sh.write_file(to.join(file.strip_prefix(&from)?), sh.read_binary_file(&file)?)?;
    }
    Ok(())
}

/// Builds a copy of the demo kernel's source, which may be anywhere, and returns its ELF.
pub fn build_from(
    tools: &Tools,
    target: Target,
    source_dir: &Path,
    target_dir: &Path,
) -> Result<PathBuf> {
    ensure!(
        TARGETS.contains(&target),
        "the demo kernel does not run on {}; it does on {}",
        target.name(),
        TARGETS.map(Target::name).join(", ")
    );
    let target_dir = std::path::absolute(target_dir)?;
    let sh = Shell::new()?;
    sh.change_dir(source_dir);
    command::run(cargo(&sh, "build", tools, target, &target_dir)?)
        .with_context(|| format!("cannot build the demo kernel for {}", target.name()))?;
    Ok(target_dir.join(target.rust_triple()).join("release").join(NAME))
}

/// Checks the demo kernel's formatting, and runs clippy on it for each of [`TARGETS`], unless this
/// very source has passed before.
pub fn lint(tools: &Tools) -> Result<()> {
    tools.cache.check_once(&format!("{NAME}-{}", key(tools)?), || run_linters(tools))
}

fn run_linters(tools: &Tools) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(source_dir());
    command::run(guest_cargo(&sh).args(["fmt", "--check"]))?;
    let target_dir = sh.create_temp_dir()?;
    for target in TARGETS {
        let clippy = cargo(&sh, "clippy", tools, target, target_dir.path())?;
        command::run(clippy.args(["--", "-D", "warnings"]))?;
    }
    Ok(())
}

fn cargo<'a>(
    sh: &'a Shell,
    subcommand: &str,
    tools: &Tools,
    target: Target,
    target_dir: &Path,
) -> Result<Cmd<'a>> {
    let triple = target.rust_triple();
    let flags: Vec<_> = tools.rust_flags(target)?.iter().map(|it| toml_string(it)).collect();
    // Unlike RUSTFLAGS, this setting adds to the flags in the kernel's own cargo configuration.
    let rustflags = format!("target.{triple}.rustflags=[{}]", flags.join(","));
    // The manifest names the hooks by a relative path, which leads nowhere from a copy of it.
    let hooks = toml_string(&repo_root().join("guest-hooks").to_string_lossy());
    let hooks = format!("patch.crates-io.qperf-guest-hooks.path={hooks}");
    Ok(guest_cargo(sh)
        .args([subcommand, "--release", "--locked", "--target", triple])
        .args(["--config", &rustflags, "--config", &hooks])
        .arg("--target-dir")
        .arg(target_dir))
}

fn toml_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
