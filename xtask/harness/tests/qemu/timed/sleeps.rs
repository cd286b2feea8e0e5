//! Calls that block, and the event `off-cpu`, on `timed_tasks.c`.

use qperf_ci::{QemuRelease, Target};

use super::{TARGETS, Table, guest, profile, profile_with_ticks};
use crate::support::{Sandbox, assert_near, text, tools};

/// The instructions of each call of `transfer`, without its callees and the switch.
const OWN: u64 = 6001 + 4001;
const MEANWHILE: f64 = 300_001.0;

/// Gives the instructions of each call of `transfer`.
#[track_caller]
fn assert_only_own_instructions(sandbox: &Sandbox, what: &str) -> u64 {
    let calls = Table::read(sandbox, "run/calls.csv", "run");
    let [count, unfinished, min, max] =
        calls.get("transfer", ["calls", "unfinished", "min", "max"]);
    assert_eq!((count, unfinished, min), (20, 1, max), "{what}");
    assert!((OWN..OWN + 150).contains(&max), "{max} on {what}");
    max
}

fn time_blocked(sandbox: &Sandbox) -> f64 {
    let folded = sandbox.folded("run/stack.folded").with("block");
    folded.weight(|stack| stack.last().unwrap() != "[never resumed]") as f64
}

#[test]
fn a_call_that_resumes_on_another_vcpu_has_only_its_own_instructions() {
    for target in TARGETS {
        let own = [(1, ""), (2, ""), (3, "--deterministic")].map(|(vcpus, mode)| {
            let sandbox = guest(target, "timed_tasks.c", &format!("-DHARTS={vcpus}"));
            let printed = profile(
                &sandbox,
                target,
                &format!("--smp {vcpus} {mode} --trace transfer --trace exit_current"),
            );
            printed.shows(&["46 task switches"]);
            assert!(!printed.stderr.contains("--switch-at"), "{}", printed.stderr);
            let calls = Table::read(&sandbox, "run/calls.csv", "run");
            assert_eq!(calls.get("exit_current", ["calls", "unfinished"]), [0, 2]);
            assert!(mode.is_empty() || calls.get("transfer", ["elapsed_min"]) > [OWN + 300_000]);
            assert_only_own_instructions(&sandbox, &format!("{target:?} with {vcpus}"))
        });
        assert_eq!(own, [own[0]; 3], "{target:?}");
    }
}

#[test]
fn a_sleep_is_charged_to_the_stack_that_left_also_while_the_guest_is_halted() {
    assert_sleeps_across_halts(|_| String::new());
}

#[test]
#[ignore = "downloads QEMU"]
fn the_newest_and_the_oldest_qemu_show_their_clocks_too() {
    for release in [QemuRelease::V11_1, QemuRelease::V7_2] {
        let qemu = |target| text(&tools().qemu_release(release, target).unwrap());
        assert_sleeps_across_halts(|target| format!("--qemu={}", qemu(target)));
    }
}

fn assert_sleeps_across_halts(flag_for: impl Fn(Target) -> String) {
    for target in TARGETS {
        let sandbox = guest(target, "timed_tasks.c", "-DHARTS=1 -DWITH_HALTS");
        profile_with_ticks(
            &sandbox,
            &format!("--event off-cpu --trace on_tick {}", flag_for(target)),
        );
        let report = sandbox.json("run/report.json");
        let slept = report["metrics"]["slept"].as_f64().unwrap();
        assert!(slept > 9e6, "{slept}");
        assert_near(time_blocked(&sandbox), slept, slept / 100.0, target.name());

        let folded = sandbox.folded("run/stack.folded");
        folded.with("block").assert_each_stack(
            |it| it.join(";").starts_with("run_mover;transfer;block;hand_over;switch_stacks"),
            target.name(),
        );
        // The mover is asleep when the run ends, and the visitors have exited.
        assert!(folded.with("block").with("[never resumed]").total() as f64 > slept / 25.0);
        assert_eq!(folded.with("exit_current").total(), 0);
    }
}

#[test]
fn a_sleep_is_divided_among_the_phases() {
    let sandbox = guest(Target::Riscv64, "timed_tasks.c", "-DHARTS=1");
    profile(
        &sandbox,
        Target::Riscv64,
        "--deterministic --event off-cpu --start-at run_visitor --stop-marker QPERF",
    );
    let [boot, workload, post] = ["boot", "workload", "post"]
        .map(|it| sandbox.folded(&format!("run/stack.{it}.folded")).with("block").total());
    assert_near(boot as f64, 20.0 * MEANWHILE, 20.0 * MEANWHILE / 100.0, "boot");
    assert_near(workload as f64, MEANWHILE, MEANWHILE / 100.0, "the workload");
    assert!(post < 20_000, "{post}");
}

#[test]
fn tasks_are_told_apart_by_their_stacks_a_hook_the_kernels_data_or_a_flag() {
    let flags = "--deterministic --event off-cpu --group-by task --trace transfer";
    for (macros, more, task) in [
        ("-DHIDDEN -DWITH_HOOK", "", "task 1 mover"),
        ("-DWITH_HOOK", "", "task 1 mover"),
        ("-DWITH_LATE_HOOK", "", "task 1 mover"),
        ("-DHIDDEN -DAS_FREERTOS -g", "", " mover"),
        ("-DAS_XV6 -g", "", "task 7 mover"),
        ("-DHIDDEN", "--switch-at hand_over", "task 2"),
        ("-DHIDDEN", "", "task 2"),
    ] {
        let sandbox = guest(Target::Riscv64, "timed_tasks.c", &format!("-DHARTS=1 {macros}"));
        profile(&sandbox, Target::Riscv64, &format!("{flags} {more}"));
        assert_only_own_instructions(&sandbox, macros);
        assert_near(time_blocked(&sandbox), 20.0 * MEANWHILE, MEANWHILE / 5.0, macros);
        sandbox
            .folded("run/stack.folded")
            .with("block")
            .assert_each_stack(|it| it[0].ends_with(task), macros);
    }
}
