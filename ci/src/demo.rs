//! Builds the demo kernel in `examples/demo-kernel`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell};

use crate::rust::guest_cargo;
use crate::{Target, Tools, command, repo_root};

/// The targets that the demo kernel runs on. The first is its default.
pub const TARGETS: [Target; 4] =
    [Target::Riscv64, Target::Aarch64, Target::X86_64, Target::Loongarch64];

/// The package's name, and so its ELF's.
const NAME: &str = "demo-kernel";

/// The folder with the demo kernel's `Cargo.toml`.
pub fn source_dir() -> PathBuf {
    repo_root().join("examples").join(NAME)
}

/// Builds the demo kernel, and returns its ELF.
pub fn build(tools: &Tools, target: Target) -> Result<PathBuf> {
    build_from(tools, target, &source_dir(), &tools.cache.path(NAME))
}

/// Copies the demo kernel's source into the folder `to`, to be changed and given to [`build_from`].
pub fn copy_source(to: &Path) -> Result<()> {
    copy_tree(&Shell::new()?, &source_dir(), to)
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
    // Cargo locks the target folder itself.
    command::run(cargo(&sh, "build", tools, target, &target_dir)?)
        .with_context(|| format!("cannot build the demo kernel for {}", target.name()))?;
    Ok(target_dir.join(target.rust_triple()).join("release").join(NAME))
}

/// Checks the demo kernel's formatting, and runs clippy on it for each of [`TARGETS`].
pub fn lint(tools: &Tools) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(source_dir());
    command::run(guest_cargo(&sh).args(["fmt", "--check"]))?;
    for target in TARGETS {
        let clippy = cargo(&sh, "clippy", tools, target, &tools.cache.path(NAME))?;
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
    // Unlike RUSTFLAGS, this adds to the flags in the kernel's own cargo configuration.
    let rustflags = format!("target.{triple}.rustflags=[{}]", flags.join(","));
    // The manifest's relative path leads nowhere from a copy.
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

fn copy_tree(sh: &Shell, from: &Path, to: &Path) -> Result<()> {
    sh.create_dir(to)?;
    for path in sh.read_dir(from)? {
        let name = path.file_name().unwrap_or_default();
        if !path.is_dir() {
            sh.copy_file(&path, to)?;
        } else if name != "target" {
            copy_tree(sh, &path, &to.join(name))?;
        }
    }
    Ok(())
}
