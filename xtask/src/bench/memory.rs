//! What `--memory` costs over an exact run, and whether its own memory grows with the allocations.

use anyhow::Result;
use qperf_ci::Target;

use super::counted::peaks;
use super::guest::Guest;
use super::on_linux::on_linux;
use super::rig::Rig;

const EXACT: &str = "--deterministic --exact";

pub fn run(rig: &Rig) -> Result<()> {
    println!("Over an exact run, in {} interleaved rounds. The target is 1.2×.\n", rig.plan.rounds);
    println!("| Linux | Flags | QEMU's CPU time | Whole command |\n|---|---|--:|--:|");
    on_linux(rig, Target::Aarch64, EXACT, ["", "--memory"])?;
    on_linux(rig, Target::X86_64, EXACT, ["", "--memory"])?;
    println!();
    peaks(rig, "Allocations", Guest::Allocating, "--memory")
}
