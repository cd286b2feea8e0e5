//! Workloads of a program that never ends, and workloads that come again.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::rows;
use crate::support::{Sandbox, assert_near, quick_boot};

fn forever(target: Target, macros: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(target, "forever.c").flags(&["-g"]).flags(macros))
}

/// Records with the default `--post-timeout`, and gives the workload's total.
fn workload(sandbox: &Sandbox, target: Target, flags: &str) -> u64 {
    let flags = format!("--out run --elf guest.elf --timeout 120 --exact {flags}");
    sandbox.exits(0, &[&Vec::from_iter(flags.split(' ')), quick_boot(target)].concat());
    sandbox.json("run/report.json")["phases"][1]["total"].as_u64().unwrap()
}

#[test]
fn a_count_of_entries_ends_the_workload() {
    for target in [Target::Riscv64, Target::X86_64, Target::CortexM] {
        let sandbox = forever(target, &[]);
        for (start, steps) in
            [("--start-at begin", 99), ("--start-marker BEGIN", 99), ("--start-at step", 100)]
        {
            workload(&sandbox, target, &format!("{start} --stop-at step --stop-count 100"));
            assert_eq!(
                sandbox.hotspots("workload", "entries")["step"],
                steps,
                "{target:?} {start}"
            );
        }
    }
}

#[test]
fn the_guests_time_ends_the_workload_at_the_same_instruction_each_time() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64] {
        let sandbox = forever(target, &[]);
        // An instruction takes one nanosecond, and the stop falls before a whole block.
        for (flags, nanos) in [
            ("--start-marker BEGIN --stop-after 1.5ms", 1.5e6),
            ("--start-at begin --stop-after 3us", 3e3),
            ("--stop-after 50ms", 50e6),
        ] {
            let total = workload(&sandbox, target, flags);
            assert_near(total as f64, nanos, 20.0, flags);
            assert_eq!(workload(&sandbox, target, flags), total);
        }
    }
}

#[test]
fn time_that_a_guest_sleeps_through_counts() {
    let sandbox = forever(Target::Riscv64, &["-DSLEEPS"]);
    let total = workload(&sandbox, Target::Riscv64, "--start-at begin --stop-after 2ms");
    assert_near(
        sandbox.hotspots("workload", "entries")["step"] as f64,
        100.0,
        3.0,
        "ticks of 20 µs",
    );
    assert!(total < 300_000, "{total}");
}

#[test]
fn a_run_that_the_stop_cuts_off_does_not_count() {
    let sandbox = forever(Target::Riscv64, &[]);
    workload(&sandbox, Target::Riscv64, "--start-at begin --stop-after 21us --bench step");
    assert_eq!((rows(&sandbox)["step"].runs, rows(&sandbox)["step"].per_unit), (10, 2001.0));
}

#[test]
fn a_start_and_a_stop_that_come_again_are_runs_of_one_benchmark() {
    let sandbox = forever(Target::Riscv64, &["-DREPEATS=20"]);
    for flags in ["--period 1000", "--period 1000 --start-marker GO --stop-marker END"] {
        assert_near(workload(&sandbox, Target::Riscv64, flags) as f64, 2001.0, 60.0, "the first");
        assert_eq!(
            (
                rows(&sandbox)["workload"].runs,
                sandbox.hotspots("benchmark workload", "own")["step"]
            ),
            (20, 20 * 21_001)
        );
    }
}

#[test]
fn repeats_outlast_the_post_timeout_and_a_guest_that_repeats_for_ever_still_ends() {
    // The post phase has 1,000,000 instructions, and each repeat 800,000.
    let flags = "--deterministic --post-timeout 0.01";
    let sandbox = forever(Target::Riscv64, &["-DREPEATS=6", "-DROUNDS=400000"]);
    workload(&sandbox, Target::Riscv64, flags);
    assert_eq!(rows(&sandbox)["workload"].runs, 6);

    let sandbox = forever(Target::Riscv64, &["-DREPEATS=-2UL", "-DROUNDS=400000"]);
    workload(&sandbox, Target::Riscv64, flags);
    assert_eq!(sandbox.json("run/run.json")["end"]["reason"], "post_timeout");
    assert_near(rows(&sandbox)["workload"].per_unit, 800_001.0, 20.0, "each whole repeat");
}

#[test]
fn a_round_that_the_time_cuts_off_decides_no_verdict() {
    let build = |step| Build::new(Target::Riscv64, "forever.c").flags(&["-g", step]);
    // The first step is 0.3% slower, which in 100 rounds changes neither the total nor the calls.
    for (settings, verdicts) in [
        ("stop-after = '201us'", [1, 1]),
        ("stop-after = '201us'\nper = 'call:step'", [1, 1]),
        ("stop-after = '12ms'\nper = 'call:step'", [3, 0]),
        ("stop-after = '201us'\nbench = ['step']", [3, 0]),
    ] {
        let sandbox = forever(Target::Riscv64, &[]);
        sandbox.write(
            "qperf.toml",
            format!("[case.s]\nelf = 'guest.elf'\nstart-at = 'begin'\n{settings}\n"),
        );
        sandbox.exits(0, &["check", "--save-baseline"]);
        sandbox.exits(0, &["check"]);
        for (step, status) in ["-DSTEP=1003", "-DSTEP=999"].into_iter().zip(verdicts) {
            sandbox.build("guest.elf", &build(step));
            sandbox.exits(status, &["check"]);
        }
    }
}
