//! Installs packages with the machine's own apt.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::mirror::Sources;
use super::output::field;
use crate::base::command::{self, as_root};
use crate::base::version::Version;
use crate::install::platform::Platform;

/// Debian 12 itself has only QEMU 7.2.
const BACKPORTS: &str = "bookworm-backports";
const BACKPORTS_LIST: &str = "/etc/apt/sources.list.d/qperf-backports.list";

pub(crate) fn install(
    platform: Platform,
    packages: &[&str],
    oldest_qemu: Option<Version>,
) -> Result<()> {
    let sh = Shell::new()?;
    update(&sh)?;
    let mut install = apt_get(&sh)?.args(["install", "--yes", "--no-install-recommends"]);
    if oldest_qemu.is_some() && platform == Platform::Debian12 {
        enable_backports(&sh)?;
        install = install.args(["--target-release", BACKPORTS]);
    } else if let Some(oldest) = oldest_qemu
        && let Some(offered) = offered_qemu(&sh)?
    {
        ensure!(
            offered >= oldest,
            "this release offers QEMU {offered}; put a build of {oldest} or newer on PATH"
        );
    }
    command::run(install.args(packages))
}

fn apt_get(sh: &Shell) -> Result<Cmd<'_>> {
    // The variable is set through `env`, because sudo drops the caller's variables.
    Ok(as_root(sh, "env")?
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"])
        .args(["-o", "DPkg::Lock::Timeout=300"]))
}

/// Updates the indexes, and only warns if that fails, as one broken third-party source is enough
/// to fail it. If a source that qperf needs is broken, the installation reports it.
fn update(sh: &Shell) -> Result<()> {
    if let Err(error) = command::run(apt_get(sh)?.arg("update")) {
        eprintln!("qperf: carrying on, although {error:#}");
    }
    Ok(())
}

/// The version of QEMU that apt would install.
fn offered_qemu(sh: &Shell) -> Result<Option<Version>> {
    let policy = command::read(cmd!(sh, "apt-cache policy qemu-system-common").env("LC_ALL", "C"))?;
    Ok(field(&policy, "Candidate").and_then(Version::find_in))
}

fn enable_backports(sh: &Shell) -> Result<()> {
    let sources = Sources::read()?;
    if sources.has_suite(BACKPORTS) {
        return Ok(());
    }
    eprintln!("qperf: adding {BACKPORTS} in {BACKPORTS_LIST}, for a newer QEMU");
    let line = format!("deb {} {BACKPORTS} main\n", sources.debian_mirror()?);
    command::run(as_root(sh, "tee")?.arg(BACKPORTS_LIST).stdin(line))?;
    update(sh)
}
