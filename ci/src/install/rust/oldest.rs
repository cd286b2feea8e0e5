//! The oldest Rust that qperf supports, with libraries for the hosts on which no test runs.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::base::cache::Cache;
use crate::base::command;

/// The hosts for which qperf is only type-checked.
pub const OTHER_HOSTS: [&str; 2] = ["aarch64-unknown-linux-gnu", "x86_64-apple-darwin"];

/// Fetches the toolchain from conda-forge, and gives the folder of its programs.
pub(crate) fn fetch(cache: &Cache) -> Result<PathBuf> {
    let release = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");
    let entry = cache.entry(&format!("rust-{release}"), |out, scratch| {
        ensure!(
            command::exists("micromamba"),
            "there is no micromamba to fetch Rust {release} with"
        );
        eprintln!("qperf: fetching Rust {release} from conda-forge");
        let (sh, prefix) = (Shell::new()?, scratch.join("prefix"));
        let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let libraries = OTHER_HOSTS.into_iter().chain([&*host]);
        let libraries = libraries.map(|target| format!("rust-std-{target}={release}"));
        command::run(cmd!(
            sh,
            "micromamba create --yes --no-deps --always-copy --prefix {prefix}
                --override-channels --channel conda-forge rust={release} {libraries...}"
        ))?;
        ["bin", "lib"]
            .into_iter()
            .try_for_each(|it| Ok(std::fs::rename(prefix.join(it), out.join(it))?))
    })?;
    Ok(entry.join("bin"))
}
