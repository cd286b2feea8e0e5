//! Rows that give what some flags add to a run of Linux.

use std::time::Instant;

use anyhow::Result;
use qperf_ci::{Target, quietly};

use super::guest::Guest;
use super::qemu_time::{USUAL_FILE, cpu_seconds, timed};
use super::rig::Rig;
use super::spread::{ratios, shown};

/// Compares runs of Linux that have the `shared` flags and one each of `own`. The first is the reference.
pub fn on_linux<const SIDES: usize>(
    rig: &Rig,
    target: Target,
    shared: &str,
    own: [&str; SIDES],
) -> Result<()> {
    let mut common = rig.flags(Guest::Linux(target))?;
    common.extend(["--qemu".into(), timed(&rig.tools.qemu(target)?, rig.folder())?]);
    let sides = own.map(|own| {
        let more = shared.split_whitespace().chain(own.split_whitespace());
        let flags = Vec::from_iter(common.iter().cloned().chain(more.map(String::from)));
        move || {
            let began = Instant::now();
            quietly(rig.record(&rig.this, &flags))?;
            Ok((cpu_seconds(&rig.sh, USUAL_FILE)?, began.elapsed().as_secs_f64()))
        }
    });
    // The first run fills the caches.
    sides[0]()?;
    let times = rig.interleave(sides.each_ref().map(|side| side as &dyn Fn() -> Result<_>))?;
    let times: [(Vec<_>, Vec<_>); SIDES] = times.map(|rounds| rounds.into_iter().unzip());
    for (flags, (cpu, wall)) in own.iter().zip(&times).skip(1) {
        let [cpu, wall] =
            [ratios(cpu, &times[0].0), ratios(wall, &times[0].1)].map(|it| shown(it, 2, "×"));
        let linux = format!("{} {shared}", target.name());
        println!("| {} | `{flags}` | {cpu} | {wall} |", linux.trim_end());
    }
    Ok(())
}
