//! `cargo xtask perf`: qperf's whole command line, which profiles an example if no kernel is named. A
//! kernel's own repository can embed qperf in the same way.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cargo_qperf::{Guest, Perf};
use qperf_ci::linux::{self, Linux};
use qperf_ci::{Target, Tools, demo, linux_disk};

use crate::setup::Setup;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Example {
    /// The small Rust kernel in examples/demo-kernel
    #[default]
    Demo,
    /// Debian's Linux with a BusyBox shell, downloaded on first use
    Linux,
    /// The same Linux, at work on an ext4 virtio disk
    LinuxDisk,
}

#[derive(clap::Args)]
pub struct PerfTask {
    #[command(flatten)]
    perf: Perf,
    /// The example to profile [default: demo]
    #[arg(long, value_enum, help_heading = "This repository", conflicts_with_all = ["elf", "image", "command"])]
    example: Option<Example>,
    #[command(flatten)]
    setup: Setup,
}

impl PerfTask {
    pub fn run(self) -> ExitCode {
        self.perf.run_with(|arch| {
            Ok(guest(self.example.unwrap_or_default(), arch, &self.setup.tools())?)
        })
    }
}

fn guest(example: Example, arch: Option<&str>, tools: &Tools) -> Result<Guest> {
    let targets: &[Target] = match example {
        Example::Demo => &demo::TARGETS,
        Example::Linux | Example::LinuxDisk => &linux::TARGETS,
    };
    let names: Vec<_> = targets.iter().map(|target| target.name()).collect();
    let target = *(targets.iter().find(|target| arch.is_none_or(|name| name == target.name())))
        .with_context(|| {
            format!("this example runs on {}; choose one with --arch", names.join(", "))
        })?;
    match example {
        Example::Demo => {
            tools.prepare(&[target], &[])?;
            Ok(Guest::new(demo::build(tools, target)?))
        }
        Example::Linux => {
            tools.qemu(target)?;
            let linux = linux::fetch(tools, target)?;
            Ok(linux_guest(&linux, &linux.initrd, linux::WORKLOAD))
        }
        Example::LinuxDisk => {
            tools.qemu(target)?;
            let (linux, disk) = (linux::fetch(tools, target)?, linux_disk::fetch(tools, target)?);
            let drive = format!("{},snapshot=on", linux_disk::drive(&disk.image));
            Ok(linux_guest(&linux, &disk.initrd, linux_disk::WORKLOAD).qemu_args([
                "-drive",
                &drive,
                "-device",
                disk.device,
            ]))
        }
    }
}

/// A Linux guest that gets `workload` typed at its shell.
fn linux_guest(linux: &Linux, initrd: &Path, workload: &str) -> Guest {
    let (initrd, console) =
        (initrd.display().to_string(), format!("console={} panic=-1", linux.console));
    Guest::new(&linux.vmlinux)
        .image(&linux.image)
        .qemu_args(["-initrd", &initrd, "-append", &console])
        .shell(linux::PROMPT, &format!("echo START; {workload}; echo STOP; poweroff -f"))
        .markers("START", "STOP")
}
