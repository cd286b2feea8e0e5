//! The time from qperf's start until the plugin is loaded and the guest can run.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use qperf_ci::linux;

use super::guest::Guest;
use super::rig::Rig;
use super::spread::shown;

pub fn run(rig: &Rig) -> Result<()> {
    println!("Start-up, until QEMU has loaded the plugin\n");
    println!("| Linux | New ELF | Same ELF again |\n|---|--:|--:|");
    for target in linux::TARGETS {
        let flags = rig.flags(Guest::Linux(target))?;
        let round = |_| {
            rig.sh.remove_path("target")?;
            Ok((seconds(rig, &flags, "first")?, seconds(rig, &flags, "second")?))
        };
        let (new, again) = (0..rig.plan.rounds).map(round).collect::<Result<_>>()?;
        println!("| {} | {} | {} |", target.name(), shown(new, 2, " s"), shown(again, 2, " s"));
    }
    Ok(())
}

/// The last thing that the plugin does as it loads is to create the recording.
fn seconds(rig: &Rig, flags: &[String], case: &str) -> Result<f64> {
    let recording = rig.folder().join(format!("target/qperf/{case}/qperf.bin"));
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
