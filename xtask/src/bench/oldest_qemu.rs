//! What a run costs on the oldest QEMU, over the same run on the QEMU of this machine.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use qperf_ci::{QemuRelease, Target, quietly};

use super::guest::Guest;
use super::race::race;
use super::rig::{Qperf, Rig, TIME_LIMIT};
use super::spread::{ratios, shown};

const GUESTS: [(&str, Guest); 3] = [
    ("Demo kernel", Guest::Demo),
    ("Linux aarch64", Guest::Linux(Target::Aarch64)),
    ("Linux x86_64", Guest::Linux(Target::X86_64)),
];

pub fn run(rig: &Rig) -> Result<()> {
    println!("The whole command's CPU time on QEMU 7.2, over that on the QEMU on PATH\n");
    println!(
        "| Guest | Plain QEMU | A default run | `--deterministic --exact` |\n|---|--:|--:|--:|"
    );
    let other = Qperf { program: rig.this.program.clone(), run: "oldest" };
    for (name, guest) in GUESTS {
        let (flags, oldest) =
            (rig.flags(guest)?, rig.tools.qemu_release(QemuRelease::V7_2, guest.target())?);
        let sides = |more: &[&str]| -> Vec<Command> {
            let on_oldest = rig.record(&other, &flags).args(more).arg("--qemu").arg(&oldest);
            vec![on_oldest.into(), rig.record(&rig.this, &flags).args(more).into()]
        };
        // The first run fills the caches, and shows QEMU's command.
        quietly(rig.record(&rig.this, &flags))?;
        let words: Vec<String> =
            serde_json::from_value(rig.report(rig.this.run)?["command"].clone())?;
        let plain = || {
            let limited = |qemu: &Path| {
                rig.sh.cmd("timeout").arg(TIME_LIMIT).arg(qemu).args(&words[1..]).into()
            };
            vec![limited(&oldest), limited(words[0].as_ref())]
        };
        let cell = |commands: &dyn Fn() -> Vec<Command>| -> Result<String> {
            let round = |_| race(commands(), false).map(|seconds| (seconds[0], seconds[1]));
            let (old, new): (Vec<_>, Vec<_>) =
                (0..rig.plan.rounds).map(round).collect::<Result<_>>()?;
            Ok(shown(ratios(&old, &new), 2, "×"))
        };
        let (sampled, exact) = (|| sides(&[]), || sides(&["--deterministic", "--exact"]));
        println!("| {name} | {} | {} | {} |", cell(&plain)?, cell(&sampled)?, cell(&exact)?);
    }
    Ok(())
}
