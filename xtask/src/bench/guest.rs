//! Builds or fetches the guests on which the benchmarks measure qperf.

use std::fs;
use std::path::Path;

use anyhow::Result;
use qperf_ci::guests::Build;
use qperf_ci::{Target, Tools, demo, linux, linux_disk, linux_system};

const LINUX_INIT: &str = "#!/bin/sh\n/bin/busybox --install -s /bin\nmount -t proc proc /proc\n\
                          mount -t devtmpfs dev /dev\necho START; /workload.sh; echo STOP; poweroff -f\n";

#[derive(Clone, Copy)]
pub enum Guest {
    Demo,
    /// This guest calls tiny functions, so QEMU's translation blocks are very short.
    Calls,
    Harts(u32),
    /// This guest takes random call paths, so nearly every sample has a different stack.
    Maze,
    /// A guest whose boot is a tight loop, and whose workload is next to nothing.
    LongBoot,
    /// A guest that calls the function `serve` this many times.
    Serving(u64),
    /// A guest that allocates and releases a block this many times.
    Allocating(u64),
    /// A guest with 1,000 functions `many_N`, each of which runs this many rounds of two instructions.
    Suite(u64),
    /// This guest does little but system calls. The plugin has to save its trap frames to unwind them.
    Traps,
    /// A guest that rewrites its code until it is stopped.
    Rewriter,
    Linux(Target),
    /// Linux, which mounts a virtio disk and waits at its shell.
    LinuxWithDisk(Target),
    /// Linux at its shell, with modules and programs at hand and a disk that is not mounted.
    LinuxSystem(Target),
}

impl Guest {
    pub fn target(self) -> Target {
        match self {
            Self::Linux(target) | Self::LinuxWithDisk(target) | Self::LinuxSystem(target) => target,
            _ => Target::Riscv64,
        }
    }

    /// The flags that boot the guest, from files that are put into `folder`.
    pub fn flags(self, tools: &Tools, folder: &Path) -> Result<Vec<String>> {
        let flag = |name: &str, path: &Path| format!("--{name}{}", path.display());
        let small = |source, macros: &[&str]| -> Result<String> {
            let elf = folder.join("guest.elf");
            Build::new(self.target(), source).flags(&["-g"]).flags(macros).to(tools, &elf)?;
            Ok(flag("elf=", &elf))
        };
        let booting = |linux: &linux::Linux, initrd: &Path| {
            vec![
                flag("elf=", &linux.vmlinux),
                flag("image=", &linux.image),
                flag("qemu-arg=-initrd ", initrd),
                format!("--qemu-arg=-append console={}", linux.console),
            ]
        };
        Ok(match self {
            Self::Demo => vec![flag("elf=", &demo::build(tools, self.target())?)],
            Self::Calls => vec![small("calls.c", &["-DLENGTH=3000000"])?],
            Self::Maze => vec![small("maze.c", &["-DLENGTH=1000000"])?],
            Self::Serving(calls) => vec![small("timed_calls.c", &[&format!("-DCALLS={calls}")])?],
            Self::Allocating(rounds) => vec![small("heap.c", &[&format!("-DROUNDS={rounds}")])?],
            Self::Suite(rounds) => {
                vec![small("suite.c", &["-DMANY=1000", &format!("-DMANY_ROUNDS={rounds}")])?]
            }
            Self::Harts(count) => vec![
                small("harts.c", &["-DLENGTH=2000000000", &format!("-DHARTS={count}")])?,
                format!("--smp={count}"),
            ],
            Self::LongBoot => vec![small("phases.c", &["-DHOOKED", "-DBOOT_ROUNDS=2000000000"])?],
            Self::Traps => {
                let (calls, program) = ("-DONLY_CALLS=200000", folder.join("program.elf"));
                let build = Build::new(self.target(), "traps.c").flags(&[calls, "-DAS_PROGRAM"]);
                build.at(0x8100_0000).to(tools, &program)?;
                let loaded = flag("qemu-arg=-device loader,file=", &program);
                vec![small("traps.c", &[calls])?, flag("elf=", &program), loaded]
            }
            Self::Rewriter => vec![small("rewriter.c", &["-DLENGTH=-1UL"])?],
            Self::Linux(target) => {
                let (linux, initrd) = (linux::fetch(tools, target)?, folder.join("initrd"));
                linux::initrd_with(&linux, LINUX_INIT, &initrd)?;
                booting(&linux, &initrd)
            }
            Self::LinuxWithDisk(target) => {
                let (disk, image) = (linux_disk::fetch(tools, target)?, folder.join("disk.img"));
                fs::copy(&disk.image, &image)?;
                let mut flags = booting(&linux::fetch(tools, target)?, &disk.initrd);
                flags.push(format!("--qemu-arg=-drive {}", linux_disk::drive(&image)));
                flags.push(format!("--qemu-arg=-device {}", disk.device));
                flags
            }
            Self::LinuxSystem(target) => {
                let initrd = linux_system::fetch(tools, target)?.initrd;
                let mut flags = booting(&linux::fetch(tools, target)?, &initrd);
                let disk = linux_system::attach_disk(&folder.join("disk.img"))?;
                flags.extend(disk.map(|arguments| format!("--qemu-arg={arguments}")));
                flags
            }
        })
    }
}
