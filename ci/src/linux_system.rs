//! A root file system for the Linux example, with Debian's modules and C library, and programs that
//! are linked against that library.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::base::{cache, command};
use crate::guests::Build;
use crate::linux::{self, INIT_SCRIPT};
use crate::linux_disk;
use crate::tools::Tools;

/// The shell command that runs `examples/linux/system-workload.sh`.
pub const WORKLOAD: &str = "/system-workload.sh";
/// What the workload prints if all went well.
pub const SUCCESS: &str = "the worker has finished";

const WORKLOAD_SCRIPT: &str = include_str!("../../examples/linux/system-workload.sh");
const PROGRAM_SOURCE: &str = include_str!("../guests/dynamic.c");
const PACKAGES: [&str; 3] = ["libc6", "libc6-dbg", "libc6-dev"];
const DRIVERS: [&str; 5] = ["virtio_pci", "virtio_blk", "nls_ascii", "nls_cp437", "vfat"];
const PROGRAMS: [(&str, &str); 2] = [("worker", "-DAS_WORKER"), ("visitor", "-UAS_WORKER")];

#[derive(Clone, Debug)]
pub struct LinuxSystem {
    /// For `--symbols`: all of Debian's modules and C library, and the programs.
    pub folders: [PathBuf; 2],
    /// An initrd to use in place of [`linux::Linux::initrd`]. Its shell starts with no module loaded.
    pub initrd: PathBuf,
}

/// Writes a fresh disk to `image`, and gives the arguments that attach it to QEMU. The disk holds FAT,
/// which is a module in all of Debian's kernels.
pub fn attach_disk(image: &Path) -> Result<[String; 2]> {
    const SECTOR: usize = 512;
    // Clusters of 4 sectors, 4 reserved ones, one table of 64, 512 files, and 32,768 sectors in all.
    const PARAMETERS: [u8; 13] = [0, 2, 4, 4, 0, 1, 0, 2, 0, 0x80, 0xf8, 64, 0];
    let mut disk = vec![0; 32_768 * SECTOR];
    disk[11..24].copy_from_slice(&PARAMETERS);
    disk[4 * SECTOR..][..4].copy_from_slice(&[0xf8, 0xff, 0xff, 0xff]);
    fs::write(image, disk)?;
    Ok([format!("-drive {}", linux_disk::drive(image)), "-device virtio-blk-pci,drive=disk".into()])
}

/// Downloads the packages and builds the programs, unless an earlier call did.
pub fn fetch(tools: &Tools, target: Target) -> Result<LinuxSystem> {
    let linux = linux::fetch(tools, target)?;
    let key = ContentKey::default().value((&linux.package, PACKAGES));
    let root =
        tools.cache.entry(&format!("linux-root-{}-{key}", target.name()), |out, scratch| {
            linux::unpack_package(&linux, target, out, &scratch.join("kernel"))?;
            linux::unpack_packages(&PACKAGES, target, out, &scratch.join("library"))
        })?;
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", target.name()));
    let sources = (&root, INIT_SCRIPT, WORKLOAD_SCRIPT, PROGRAM_SOURCE);
    let key = tools.content_key(include_str!("linux_system.rs"))?.value(sources);
    let built = tools.cache.entry(&format!("guests/{key}"), |out, scratch| {
        let mut archive = linux::user_space(&linux, INIT_SCRIPT)?;
        ["lib", "mnt", "modules"].into_iter().for_each(|name| archive.directory(name));
        for (name, elf) in linux_disk::drivers(tools, &root, &DRIVERS)? {
            archive.executable(&format!("modules/{name}"), &elf);
        }
        archive.executable(WORKLOAD.trim_start_matches('/'), WORKLOAD_SCRIPT.as_bytes());
        let loader = loader(&libraries)?;
        for name in [&loader, "libc.so.6"] {
            archive.executable(&format!("lib/{name}"), &fs::read(libraries.join(name))?);
        }
        for (name, flag) in PROGRAMS {
            let (object, program) = (scratch.join("program.o"), out.join(name));
            let flags = [flag, "-g", "-fPIE", "-fasynchronous-unwind-tables"];
            Build::new(target, "dynamic.c").flags(&flags).unlinked().to(tools, &object)?;
            let (sh, lld) = (Shell::new()?, tools.rust_lld()?);
            sh.change_dir(&libraries);
            command::run(cmd!(
                sh,
                "{lld} -pie --eh-frame-hdr --dynamic-linker=/lib/{loader} Scrt1.o crti.o {object} libc.so.6 crtn.o -o {program}"
            ))?;
            archive.executable(&format!("bin/{name}"), &fs::read(program)?);
        }
        cache::write_atomically(&out.join("initrd.cpio"), &archive.finish())
    })?;
    Ok(LinuxSystem { initrd: built.join("initrd.cpio"), folders: [root, built] })
}

/// The file name of the dynamic loader.
fn loader(libraries: &Path) -> Result<String> {
    let mut names =
        fs::read_dir(libraries)?.flatten().filter_map(|it| it.file_name().into_string().ok());
    names.find(|name| name.starts_with("ld-linux")).context("the C library has no loader")
}
