//! An ext4 virtio disk for the Linux example, and an initrd that mounts it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::base::{cache, command, kernel_modules};
use crate::install::packages::Program;
use crate::linux::{self, INIT_SCRIPT, Linux};
use crate::tools::Tools;

/// The shell command that runs `examples/linux/disk-workload.sh`.
pub const WORKLOAD: &str = "/disk-workload.sh";
/// What the workload prints if it read back what it wrote.
pub const SUCCESS: &str = "the files were read back";

const MOUNT_SCRIPT: &str = include_str!("../../examples/linux/mount-disk.sh");
const WORKLOAD_SCRIPT: &str = include_str!("../../examples/linux/disk-workload.sh");
/// ext4 asks for its checksum driver by name as it mounts, so its dependencies omit that driver.
const DRIVERS: [&str; 5] = ["virtio_pci", "virtio_mmio", "virtio_blk", "crc32c_generic", "ext4"];

/// The flags of mke2fs. The tables are written in full, or Linux would do that in the background.
const FORMAT: [&str; 10] = [
    "-t",
    "ext4",
    "-b",
    "4096",
    "-m",
    "0",
    "-U",
    "71706572-6600-4000-8000-000000000001",
    "-E",
    "hash_seed=71706572-6600-4000-8000-000000000002,lazy_itable_init=0,lazy_journal_init=0",
];
const SIZE: &str = "64M";
/// The last day of 2019, which is before the date at which a deterministic guest starts.
const FORMATTED_AT: &str = "1577750400";

/// What a [`Linux`] guest needs in order to work on a disk.
#[derive(Clone, Debug)]
pub struct LinuxDisk {
    /// An empty ext4 file system, as a raw image. All callers share it, so none may write to it.
    pub image: PathBuf,
    /// An initrd to use in place of [`Linux::initrd`]. Its shell starts with the disk mounted at `/mnt`.
    pub initrd: PathBuf,
    /// The value of QEMU's `-device` that attaches a [`drive`].
    pub device: &'static str,
}

/// The value of QEMU's `-drive` for [`LinuxDisk::image`] or a copy of it.
pub fn drive(image: &Path) -> String {
    format!("file={},if=none,format=raw,id=disk", image.display().to_string().replace(',', ",,"))
}

/// Downloads the modules of [`linux::fetch`]'s kernel and makes the disk, unless an earlier call did.
pub fn fetch(tools: &Tools, target: Target) -> Result<LinuxDisk> {
    let linux = linux::fetch(tools, target)?;
    let key = ContentKey::default().value((&linux.package, DRIVERS));
    let folder = tools
        .cache
        .entry(&format!("linux-modules-{}-{key}", target.name()), |out, scratch| {
            download_modules(tools, &linux, target, out, scratch)
        })
        .with_context(|| format!("cannot fetch Linux's modules for {}", target.name()))?;

    let key = ContentKey::default().value((&linux.initrd, MOUNT_SCRIPT, WORKLOAD_SCRIPT));
    let initrd = folder.join(format!("initrd-{key}.cpio"));
    if !initrd.exists() {
        write_initrd(&linux, &folder.join("modules"), &initrd)?;
    }
    let device = match target {
        Target::Riscv64 => "virtio-blk-device,drive=disk",
        _ => "virtio-blk-pci,drive=disk",
    };
    Ok(LinuxDisk { image: image(tools)?, initrd, device })
}

/// Fills `out/modules`.
fn download_modules(
    tools: &Tools,
    linux: &Linux,
    target: Target,
    out: &Path,
    scratch: &Path,
) -> Result<()> {
    let root = scratch.join("root");
    linux::unpack_package(linux, target, &root, scratch)?;
    for (name, elf) in drivers(tools, &root, &DRIVERS)? {
        Shell::new()?.write_file(out.join("modules").join(name), elf)?;
    }
    Ok(())
}

/// The modules for these drivers in an unpacked package, under names that sort in the order in
/// which they must be loaded.
pub(crate) fn drivers(
    tools: &Tools,
    root: &Path,
    wanted: &[&str],
) -> Result<Vec<(String, Vec<u8>)>> {
    let (sh, xz) = (Shell::new()?, tools.program(Program::Xz)?);
    let versions = sh.read_dir(root.join("usr/lib/modules"))?;
    let folder = versions.first().context("the package has no modules")?;
    let decompress = |path: &Path| {
        let path = path.with_extension("ko.xz");
        let output = Command::new(&xz).args(["--decompress", "--stdout"]).arg(&path).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    };
    let modules =
        kernel_modules::in_load_order(folder, wanted, &decompress)?.into_iter().enumerate();
    Ok(modules.map(|(place, it)| (format!("{place:02}-{}.ko", it.name), it.elf)).collect())
}

fn write_initrd(linux: &Linux, modules: &Path, out: &Path) -> Result<()> {
    let mut archive = linux::user_space(linux, INIT_SCRIPT)?;
    archive.executable("mount-disk.sh", MOUNT_SCRIPT.as_bytes());
    archive.executable(WORKLOAD.trim_start_matches('/'), WORKLOAD_SCRIPT.as_bytes());
    archive.directory("mnt");
    archive.directory("modules");
    for module in Shell::new()?.read_dir(modules)? {
        let name = module.file_name().unwrap_or_default().to_string_lossy();
        archive.executable(&format!("modules/{name}"), &fs::read(&module)?);
    }
    cache::write_atomically(out, &archive.finish())
}

fn image(tools: &Tools) -> Result<PathBuf> {
    let mke2fs = tools.program(Program::Mke2fs)?;
    let key = ContentKey::default().value((FORMAT, SIZE, FORMATTED_AT)).program(&mke2fs)?;
    let folder = tools
        .cache
        .entry(&format!("ext4-{key}"), |out, _| format_image(&mke2fs, &out.join("disk.img")))?;
    Ok(folder.join("disk.img"))
}

/// One release of mke2fs always writes the same bytes here.
fn format_image(mke2fs: &Path, image: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let mke2fs = cmd!(sh, "{mke2fs} -q {FORMAT...} {image} {SIZE}");
    command::run(mke2fs.env("E2FSPROGS_FAKE_TIME", FORMATTED_AT))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::Install;

    #[test]
    fn the_image_has_the_same_bytes_every_time() {
        let folder = tempfile::tempdir().unwrap();
        let mke2fs = Tools::new(Install::Forbidden).program(Program::Mke2fs).unwrap();
        let [first, second] = ["first", "second"].map(|name| {
            format_image(&mke2fs, &folder.path().join(name)).unwrap();
            fs::read(folder.path().join(name)).unwrap()
        });
        assert!(first == second);
        // Two runs within a second would agree on the real time too, so the superblock's time is checked.
        let written_at = u32::from_le_bytes(first[1024 + 0x30..][..4].try_into().unwrap());
        assert_eq!(written_at.to_string(), FORMATTED_AT);
    }

    #[test]
    fn the_workload_prints_the_line_that_callers_look_for() {
        assert!(WORKLOAD_SCRIPT.contains(&format!("echo '{SUCCESS}'")));
    }
}
