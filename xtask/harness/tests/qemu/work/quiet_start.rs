//! The workload's Enter waits until every vCPU is quiet.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::check;
use crate::support::{Printed, Sandbox};

fn record(target: Target, macros: &str, flags: &[&str]) -> (Sandbox, Printed) {
    let sandbox = Sandbox::with(&Build::new(target, "late_boot.c").flags(&[macros]));
    let typed = [
        "--deterministic",
        "--smp=2",
        "--shell-prefix=sh> ",
        "--workload=go",
        "--post-timeout",
        "0.1",
    ];
    let printed = sandbox.profile(0, &[&typed, flags].concat());
    (sandbox, printed)
}

#[test]
fn a_self_test_that_outlasts_the_prompt_stays_in_the_boot() {
    for (target, macros) in [(Target::Riscv64, "-DALL_BUSY=0"), (Target::Aarch64, "-DALL_BUSY=1")] {
        let (sandbox, printed) = record(target, macros, &["--exact"]);
        assert!(!printed.stderr.contains("still busy"));
        let [boot, workload] = ["boot", "workload"].map(|phase| sandbox.hotspots(phase, "own"));
        assert!(boot["self_test"] >= 200_000_000 && workload["work"] >= 1_000_000);
        assert!(!workload.contains_key("self_test"), "{workload:?}");
    }
}

#[test]
fn a_guest_that_never_gets_quiet_is_said_to_have_other_work() {
    let (sandbox, printed) = record(Target::Riscv64, "-DSELF_TEST=100000000000", &[]);
    printed.says(&["still busy"]);
    assert!(sandbox.hotspots("workload", "own")["self_test"] > 0);
}

#[test]
fn a_guest_that_never_halts_is_judged_only_if_its_boot_has_ended() {
    let target = Target::Aarch64;
    let guest = |rounds| Build::new(target, "late_boot.c").flags(&["-DPOLLS=1", rounds]);
    let sandbox = Sandbox::with(&guest("-DSELF_TEST=1000"));
    let case = "[case.a]\nelf = 'guest.elf'\nsmp = 2\npost-timeout = 0.1\n";
    sandbox.write("qperf.toml", format!("{case}shell-prefix = 'sh> '\nworkload = 'go'"));
    sandbox.exits(0, &["check", "--save-baseline"]);
    check(&sandbox, 0, &guest("-DSELF_TEST=2000"));
    sandbox.build("guest.elf", &guest("-DSELF_TEST=100000000"));
    sandbox.exits(1, &["check"]).says(&["still at work in \"self_test\""]);
    let (_, printed) = record(target, "-DPOLLS=1", &["--exact"]);
    printed.says(&["the workload includes self_test"]);
}

#[test]
fn a_loop_that_only_idled_before_the_command_is_no_leftover_work() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "event_loop.c"));
    let case = "[case.a]\nelf = 'guest.elf'\npost-timeout = 0.1\nshell-prefix = 'sh> '\n";
    for commands in ["workload = 'go'", "workloads = { one = 'go', two = 'go' }"] {
        sandbox.write("qperf.toml", format!("{case}{commands}"));
        sandbox.exits(0, &["check", "--save-baseline"]);
    }
}
