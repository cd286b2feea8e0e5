//! Builds `core` and `alloc` for a target that rustup cannot download.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::cargo::guest_cargo;
use crate::base::command;
use crate::base::target::Target;

/// An empty package, for whose sake cargo builds the libraries.
const MANIFEST: &str = r#"
[package]
name = "seed"
edition = "2021"

[lib]
path = "lib.rs"

[profile.release]
debug = "limited"

[workspace]
"#;

/// rustup's own libraries are built with these flags, and a guest must profile the same with either.
const RUSTFLAGS: &str = "-Cforce-frame-pointers=yes -Cembed-bitcode=yes";

/// Puts conda-forge's copy of the standard library's source in `out/library`.
pub(super) fn fetch_source(release: &str, out: &Path, scratch: &Path) -> Result<()> {
    ensure!(
        command::exists("micromamba"),
        "rustup cannot add the target, and there is no micromamba to fetch rust-src {release} with"
    );
    eprintln!("qperf: fetching rust-src {release} from conda-forge");
    let sh = Shell::new()?;
    let prefix = scratch.join("prefix");
    command::run(cmd!(
        sh,
        "micromamba create --yes --no-deps --always-copy --prefix {prefix}
            --override-channels --channel conda-forge rust-src={release}"
    ))?;
    let library = prefix.join("lib/rustlib/src/rust/library");
    Ok(fs::rename(library, out.join("library"))?)
}

/// Builds the libraries from `source`, as [`fetch_source`] left it, into the folder `out`.
pub(super) fn build(source: &Path, target: Target, out: &Path, scratch: &Path) -> Result<()> {
    let triple = target.rust_triple();
    eprintln!("qperf: building core and alloc for {triple}");
    let sh = Shell::new()?;
    sh.change_dir(scratch);
    sh.write_file("Cargo.toml", MANIFEST)?;
    sh.write_file("lib.rs", "#![no_std]\n")?;
    command::run(
        guest_cargo(&sh)
            .args(["build", "--release", "-Zbuild-std=core,alloc"])
            .args(["--target", triple, "--target-dir", "target"])
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTFLAGS", RUSTFLAGS)
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", source.join("library")),
    )?;

    sh.create_dir(out)?;
    for file in sh.read_dir(format!("target/{triple}/release/deps"))? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".rlib") && !name.starts_with("libseed-") {
            sh.copy_file(&file, out)?;
        }
    }
    Ok(())
}
