//! The time from qperf's start until the plugin is loaded and the guest can run.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use qperf_ci::{Target, linux, linux_system};
use walkdir::WalkDir;

use super::guest::Guest;
use super::names::symbols_flags;
use super::rig::{CACHE, Rig};
use super::spread::shown;

pub fn run(rig: &Rig) -> Result<()> {
    println!("Start-up, until QEMU has loaded the plugin\n");
    println!("| Linux | New ELF | Same ELF again |\n|---|--:|--:|");
    for target in linux::TARGETS {
        let flags = rig.flags(Guest::Linux(target))?;
        let round = |_| {
            rig.sh.remove_path("target")?;
            rig.sh.remove_path(CACHE)?;
            Ok((seconds(rig, &flags, "first")?, seconds(rig, &flags, "second")?))
        };
        let (new, again) = (0..rig.plan.rounds).map(round).collect::<Result<_>>()?;
        println!("| {} | {} | {} |", target.name(), shown(new, 2, " s"), shown(again, 2, " s"));
    }
    println!();
    with_a_tree(rig)
}

/// Debian's kernel for RISC-V has the most modules.
fn with_a_tree(rig: &Rig) -> Result<()> {
    let (target, plain) = (Target::Riscv64, rig.flags(Guest::Linux(Target::Riscv64))?);
    let folders = linux_system::fetch(&rig.tools, target)?.folders;
    let searching = [plain.clone(), symbols_flags(&folders)].concat();
    rig.sh.remove_path(CACHE)?;
    seconds(rig, &plain, "plain")?;
    let first = seconds(rig, &searching, "searching")?;
    let [without, again] = rig.interleave([&|| seconds(rig, &plain, "plain"), &|| {
        seconds(rig, &searching, "searching")
    }])?;
    let delays = again.iter().zip(&without).map(|(again, without)| again - without).collect();
    println!(
        "| Files under --symbols | First start | Later starts | Of that, for the files |\n|--:|--:|--:|--:|"
    );
    let files: usize = folders.iter().map(|folder| files_in(folder)).sum();
    println!("| {files} | {first:.1} s | {} | {} |", shown(again, 2, " s"), shown(delays, 2, " s"));
    Ok(())
}

fn files_in(folder: &Path) -> usize {
    WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()).count()
}

/// The last thing that the plugin does as it loads is to create the recording.
fn seconds(rig: &Rig, flags: &[String], case: &str) -> Result<f64> {
    let recording = rig.folder().join(format!("target/qperf/{case}/qperf.bin"));
    rig.sh.remove_path(&recording)?;
    let mut command =
        Command::from(rig.command(&rig.this).args(["--case", case, "--timeout=1"]).args(flags));
    let began = Instant::now();
    let mut qperf = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while !recording.exists() && qperf.try_wait()?.is_none() {
        thread::sleep(Duration::from_millis(2));
    }
    let seconds = began.elapsed().as_secs_f64();
    ensure!(qperf.wait()?.success(), "{command:?} failed");
    Ok(seconds)
}
