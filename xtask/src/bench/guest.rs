//! The guests that are measured.

use std::path::Path;

use anyhow::Result;
use qperf_ci::guests::Build;
use qperf_ci::{Target, Tools, demo, linux};

const LINUX_INIT: &str = "#!/bin/sh\n/bin/busybox --install -s /bin\nmount -t proc proc /proc\n\
                          mount -t devtmpfs dev /dev\necho START; /workload.sh; echo STOP; poweroff -f\n";

#[derive(Clone, Copy)]
pub enum Guest {
    Demo,
    /// Tiny functions, and so the shortest blocks.
    Calls,
    Harts(u32),
    /// It rewrites its code until it is stopped.
    Rewriter,
    Linux(Target),
}

impl Guest {
    pub fn target(self) -> Target {
        if let Self::Linux(target) = self { target } else { Target::Riscv64 }
    }

    /// The flags that boot it, from files that are put into `folder`.
    pub fn flags(self, tools: &Tools, folder: &Path) -> Result<Vec<String>> {
        let flag = |name: &str, path: &Path| format!("--{name}{}", path.display());
        let small = |source, macros: &[&str]| -> Result<String> {
            let elf = folder.join("guest.elf");
            Build::new(self.target(), source).flags(&["-g"]).flags(macros).to(tools, &elf)?;
            Ok(flag("elf=", &elf))
        };
        Ok(match self {
            Self::Demo => vec![flag("elf=", &demo::build(tools, self.target())?)],
            Self::Calls => vec![small("calls.c", &["-DLENGTH=3000000"])?],
            Self::Harts(count) => vec![
                small("harts.c", &["-DLENGTH=500000000", &format!("-DHARTS={count}")])?,
                format!("--smp={count}"),
            ],
            Self::Rewriter => vec![small("rewriter.c", &["-DLENGTH=-1UL"])?],
            Self::Linux(target) => {
                let (linux, initrd) = (linux::fetch(tools, target)?, folder.join("initrd"));
                linux::initrd_with(&linux, LINUX_INIT, &initrd)?;
                vec![
                    flag("elf=", &linux.vmlinux),
                    flag("image=", &linux.image),
                    flag("qemu-arg=-initrd ", &initrd),
                    format!("--qemu-arg=-append console={}", linux.console),
                ]
            }
        })
    }
}
