//! Firmware whose workload is as long as the clock makes it, so that its total never moves.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{check, percent, saved};
use crate::support::{Sandbox, assert_near};

const TARGETS: [Target; 3] = [Target::CortexM, Target::Aarch64, Target::Riscv32];

fn paced(target: Target, macros: &str) -> Build {
    Build::new(target, "paced.c").flags(&["-g"]).flags(&Vec::from_iter(macros.split(' ')))
}

#[test]
fn tasks_that_do_more_work_fail_although_their_executor_spins_for_the_rest_of_the_time() {
    for target in TARGETS {
        let sandbox = saved(&paced(target, "-DEXECUTOR -DROUNDS=1000"), "");
        check(&sandbox, 0, &paced(target, "-DEXECUTOR -DROUNDS=1000 -DBOOT=3333"));
        let (_, workload) = check(&sandbox, 3, &paced(target, "-DEXECUTOR -DROUNDS=1810"));
        assert!(percent(&workload).abs() < 0.1);
        // The task grows by 81%, and the timer's handler is work too.
        assert_near(percent(&workload["work"]), 79.0, 2.0, target.name());
        assert_eq!(workload["reasons"][0]["function"], "encode");
    }
}

#[test]
fn a_loop_that_runs_until_a_deadline_is_judged_by_what_a_round_costs() {
    for (target, form) in TARGETS.into_iter().zip(["-DPLAIN", "-DINLINED", "-DPLAIN"]) {
        let guest = |macros| paced(target, &format!("{form} {macros}"));
        let sandbox = saved(&guest("-DROUNDS=1500"), "");
        check(&sandbox, 0, &guest("-DROUNDS=1500 -DBOOT=5000"));
        // A packet has 2,000 rounds in all.
        for (macros, status, change) in [
            ("-DROUNDS=1510", 3, 0.5),
            ("-DROUNDS=1510 -DBOOT=5000", 3, 0.5),
            ("-DROUNDS=840", 0, -33.0),
        ] {
            let (printed, workload) = check(&sandbox, status, &guest(macros));
            assert!(
                [printed.stdout, printed.stderr].concat().contains("whose length the clock sets")
            );
            assert_near(percent(&workload["work"]), change, 0.05 + change.abs() / 50.0, macros);
        }
    }
}

#[test]
fn diff_refuses_a_loop_that_may_be_paced_until_a_run_has_tested_that() {
    let sandbox = Sandbox::new();
    for (status, runs) in [(1, "1"), (3, "2")] {
        for (name, rounds) in [("old", "-DROUNDS=1500"), ("new", "-DROUNDS=1600")] {
            sandbox.build("guest.elf", &paced(Target::CortexM, rounds));
            let flags = ["--exact", "--deterministic", "--schedules", runs, "--post-timeout", "60"];
            sandbox.exits(0, &[&["--elf", "guest.elf", "--out", name], &flags[..]].concat());
        }
        let printed = sandbox.exits(status, &["diff", "old", "new", "--fail-above", "1%"]);
        printed.says(&[if status == 1 { "--schedules 2" } else { "because encode got slower" }]);
    }
}

#[test]
fn a_rare_job_that_the_window_catches_by_chance_neither_fails_nor_hides_a_change() {
    for target in [Target::Aarch64, Target::Riscv32] {
        let guest = |macros| paced(target, &format!("-DEXECUTOR -DAUDITS {macros}"));
        // The window has four audits if it starts early, and five if it starts after 60 ticks.
        let sandbox = saved(&guest("-DBOOT_TICKS=1"), "");
        check(&sandbox, 0, &guest("-DBOOT_TICKS=5"));
        check(&sandbox, 1, &guest("-DBOOT_TICKS=60")).0.says(&["one call of audit decides"]);
        check(&sandbox, 3, &guest("-DBOOT_TICKS=60 -DROUNDS=1010"));
        let sandbox = saved(&guest("-DBOOT_TICKS=60"), "");
        check(&sandbox, 1, &guest("-DBOOT_TICKS=1 -DROUNDS=1010"));
    }
}
