//! The Linux example: Debian 13's kernel and its symbols, with BusyBox as the whole user space.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::base::{cache, cpio};
use crate::install::apt::private::PrivateApt;
use crate::tools::Tools;

/// What the guest's shell prints when it is ready for a command.
pub const PROMPT: &str = "qperf# ";
/// The shell command that runs `examples/linux/workload.sh`.
pub const WORKLOAD: &str = "/workload.sh";
/// The targets that [`fetch`] has a kernel for.
pub const TARGETS: [Target; 3] = [Target::Aarch64, Target::X86_64, Target::Riscv64];

pub(crate) const INIT_SCRIPT: &str = include_str!("../../examples/linux/init");
const WORKLOAD_SCRIPT: &str = include_str!("../../examples/linux/workload.sh");
const SUITE: &str = "trixie";

/// The files of a Linux guest.
#[derive(Clone, Debug)]
pub struct Linux {
    /// The kernel, for QEMU's `-kernel`.
    pub image: PathBuf,
    /// The same kernel as an ELF with debug information.
    pub vmlinux: PathBuf,
    /// A statically linked BusyBox, without symbols.
    pub busybox: PathBuf,
    /// The archive for QEMU's `-initrd`. It boots to a shell that prints [`PROMPT`].
    pub initrd: PathBuf,
    /// The serial port, for `console=` on the kernel's command line.
    pub console: &'static str,
    /// The name of the Debian package that holds the kernel and its modules.
    pub(crate) package: String,
}

struct Flavour {
    debian_arch: &'static str,
    name: &'static str,
    console: &'static str,
}

impl Flavour {
    fn of(target: Target) -> Option<Flavour> {
        let (debian_arch, name, console) = match target {
            Target::Aarch64 => ("arm64", "cloud-arm64", "ttyAMA0"),
            Target::X86_64 => ("amd64", "cloud-amd64", "ttyS0"),
            Target::Riscv64 => ("riscv64", "riscv64", "ttyS0"),
            _ => return None,
        };
        Some(Flavour { debian_arch, name, console })
    }

    fn apt(&self, scratch: &Path) -> Result<PrivateApt> {
        PrivateApt::new(scratch, &[SUITE], self.debian_arch)
    }

    fn download(&self, out: &Path, scratch: &Path) -> Result<()> {
        let apt = self.apt(scratch)?;
        let kernel = apt.first_dependency(&format!("linux-image-{}", self.name))?;
        let symbols = format!("{kernel}-dbg");
        for (package, pattern, name) in [
            ("busybox-static", "*/bin/busybox", "busybox"),
            (&kernel, "./boot/vmlinu[xz]-*", "image"),
            (&symbols, "./usr/lib/debug/boot/vmlinux-*", "vmlinux"),
        ] {
            apt.download(package)?.extract_file(pattern, &out.join(name))?;
        }
        Ok(fs::write(out.join("package"), kernel + "\n")?)
    }
}

/// Downloads Debian's current kernel for `target`, unless an earlier call did. This installs
/// nothing, so it needs no permission to.
pub fn fetch(tools: &Tools, target: Target) -> Result<Linux> {
    let arch = target.name();
    let flavour = Flavour::of(target).with_context(|| {
        let known = TARGETS.map(Target::name).join(", ");
        format!("there is no Linux example for {arch}; there is for {known}")
    })?;
    let dir = tools
        .cache
        .entry(&format!("linux-{arch}"), |out, scratch| flavour.download(out, scratch))
        .with_context(|| format!("cannot fetch Linux for {arch}"))?;

    // The initrd is named after its scripts, so that editing one takes effect.
    let scripts = ContentKey::default().value((INIT_SCRIPT, WORKLOAD_SCRIPT));
    let linux = Linux {
        image: dir.join("image"),
        vmlinux: dir.join("vmlinux"),
        busybox: dir.join("busybox"),
        initrd: dir.join(format!("initrd-{scripts}.cpio")),
        console: flavour.console,
        package: fs::read_to_string(dir.join("package"))?.trim().to_owned(),
    };
    if !linux.initrd.exists() {
        initrd_with(&linux, INIT_SCRIPT, &linux.initrd)?;
    }
    Ok(linux)
}

/// Writes an initrd like [`Linux::initrd`] to `out`, with `init_script` as its `/init`. The same
/// script always gives the same bytes.
///
/// The script starts with `/bin/sh`, `/bin/busybox`, `/dev/console` and [`WORKLOAD`] in place, and
/// nothing mounted.
pub fn initrd_with(linux: &Linux, init_script: &str, out: &Path) -> Result<()> {
    cache::write_atomically(out, &user_space(linux, init_script)?.finish())
}

/// Unpacks Debian's packages for `target` into `root`.
pub(crate) fn unpack_packages(
    names: &[&str],
    target: Target,
    root: &Path,
    scratch: &Path,
) -> Result<()> {
    let apt = Flavour::of(target).context("there is no such Linux example")?.apt(scratch)?;
    names.iter().try_for_each(|name| apt.download(name)?.unpack(root))
}

/// Unpacks the whole package of `linux`, which is the kernel for `target`, into `root`.
pub(crate) fn unpack_package(
    linux: &Linux,
    target: Target,
    root: &Path,
    scratch: &Path,
) -> Result<()> {
    let apt = Flavour::of(target).context("there is no such Linux example")?.apt(scratch)?;
    let package = apt.download(&linux.package).with_context(|| {
        let folder = linux.image.parent().unwrap_or(&linux.image).display();
        format!(
            "cannot download {}\n  if Debian has replaced it, remove {folder} to get the new kernel",
            linux.package
        )
    })?;
    package.unpack(root)
}

/// The files that every initrd has.
pub(crate) fn user_space(linux: &Linux, init_script: &str) -> Result<cpio::Archive> {
    let busybox = fs::read(&linux.busybox)
        .with_context(|| format!("cannot read {}", linux.busybox.display()))?;
    let mut archive = cpio::Archive::default();
    for name in ["bin", "dev", "proc", "sys", "tmp"] {
        archive.directory(name);
    }
    archive.character_device("dev/console", 5, 1);
    archive.executable("bin/busybox", &busybox);
    archive.symlink("bin/sh", "busybox");
    archive.executable("init", init_script.as_bytes());
    archive.executable(WORKLOAD.trim_start_matches('/'), WORKLOAD_SCRIPT.as_bytes());
    Ok(archive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_init_script_sets_the_prompt_that_callers_wait_for() {
        assert!(INIT_SCRIPT.contains(&format!("PS1='{PROMPT}'")));
    }

    #[test]
    fn exactly_the_listed_targets_have_a_kernel() {
        for target in Target::ALL {
            assert_eq!(Flavour::of(target).is_some(), TARGETS.contains(&target));
        }
    }
}
