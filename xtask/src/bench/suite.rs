//! What a run costs that is divided into 1,000 benchmarks, over the same run as one benchmark.

use std::time::Instant;

use anyhow::Result;
use qperf_ci::quietly;

use super::guest::Guest;
use super::rig::Rig;
use super::spread::{quartiles, ratios, shown};

pub fn run(rig: &Rig) -> Result<()> {
    println!(
        "1,000 benchmarks over one that spans them all, in {} interleaved rounds\n",
        rig.plan.rounds
    );
    println!(
        "| Instructions in each | With one | With 1,000 | Run folder | Page |\n|--:|--:|--:|--:|--:|"
    );
    for rounds in [5_000, 50_000, 500_000] {
        let flags = rig.flags(Guest::Suite(rounds))?;
        let sides = ["run_many", "many_*"].map(|pattern| {
            let flags = &flags;
            move || {
                let began = Instant::now();
                quietly(rig.record(&rig.this, flags).args(["--bench", pattern]))?;
                Ok(began.elapsed().as_secs_f64())
            }
        });
        let [one, many] = rig.interleave([&sides[0], &sides[1]])?;
        sides[1]()?;
        let folder = rig.folder().join(rig.this.run);
        let sizes = rig.sh.read_dir(&folder)?.into_iter().map(|file| Ok(file.metadata()?.len()));
        let sizes = [sizes.sum::<Result<u64>>()?, folder.join("flamegraph.html").metadata()?.len()];
        let [all, page] = sizes.map(|bytes| bytes as f64 / 1e6);
        let (ratio, [_, seconds, _]) = (shown(ratios(&many, &one), 2, "×"), quartiles(one));
        println!("| {} | {seconds:.2} s | {ratio} | {all:.1} MB | {page:.1} MB |", 2 * rounds);
    }
    Ok(())
}
