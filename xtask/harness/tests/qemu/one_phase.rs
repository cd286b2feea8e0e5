//! Cuts at the instruction that sends a marker, and `--only`, which must lose nothing of its phase.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, quick_boot};

const BY_MARKERS: &[&str] = &["--start-marker", "GO", "--stop-marker", "END"];
const BY_FUNCTIONS: &[&str] = &["--start-at", "measured_work", "--stop-at", "late_work"];

fn guest(target: Target, macros: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(target, "phases.c").flags(macros))
}

/// The error of the workload's total, as a comparison has it.
fn error(sandbox: &Sandbox) -> u64 {
    sandbox.exits(0, &["diff", "run", "run", "--out", "diff"]);
    sandbox.json("diff/diff.json")["phases"][0]["error"].as_u64().unwrap()
}

pub fn assert_cut_at_senders(target: Target, flags: &[&str]) {
    let sandbox = guest(target, &[]);
    sandbox.profile(0, &[&["--exact"], BY_MARKERS, quick_boot(target), flags].concat());
    let [boot, workload, post] = ["boot", "workload", "post"].map(|it| sandbox.hotspots(it, "own"));
    // On every board, only a return follows the instruction that sends. Boot sends 14 bytes.
    let (length, what) = (workload["put_byte"] / 3, format!("{} {flags:?}", target.name()));
    assert!(matches!(length, 3 | 4), "{what}: {workload:?}");
    let found = [&boot, &workload, &post].map(|phase| phase["put_byte"]);
    assert_eq!(found, [14 * length - 1, 3 * length, 1], "{what}");
    assert_eq!(error(&sandbox), 0, "{what}");
}

#[test]
fn exact_counts_are_cut_at_the_instruction_that_sends_a_markers_last_byte() {
    for target in Target::ALL {
        assert_cut_at_senders(target, &[]);
        assert_cut_at_senders(target, &["--deterministic"]);
    }
}

/// Each phase alone must have the counts that it has in a whole run.
pub fn assert_alone_as_in_whole(sandbox: &Sandbox, flags: &[&str]) {
    let flags = [&["--exact", "--period", "500"], flags].concat();
    let counts = |phase| {
        let mut counts = sandbox.hotspots(phase, "own");
        // Firmware waits in host time, and a guest runs on for a moment after its power-off.
        counts.retain(|name, _| !name.starts_with("[unknown") && name != "power_off");
        (counts, sandbox.hotspots(phase, "entries"))
    };
    sandbox.profile(0, &flags);
    let phases = [("boot", "boot_work"), ("workload", "measured_work"), ("post", "late_work")];
    for ((phase, work), whole) in phases.into_iter().zip(phases.map(|(phase, _)| counts(phase))) {
        sandbox.profile(0, &[&flags, &["--only", phase][..]].concat()).shows(&["only the phase"]);
        assert_eq!(counts(phase), whole, "{phase} with {flags:?}");
        let report = sandbox.json("run/report.json");
        assert_eq!(report["phases"].as_array().unwrap().len(), 1);
        assert_eq!((&report["only"], &report["phases"][0]["name"]), (&phase.into(), &phase.into()));
        let sampled = sandbox.folded("run/stack.folded").with(work).total();
        assert!(sampled.abs_diff(whole.0[work]) < 1000, "{phase} with {flags:?}: {sampled}");
    }
}

#[test]
fn a_phase_alone_has_the_counts_that_it_has_in_a_whole_run() {
    for target in Target::ALL {
        assert_alone_as_in_whole(&guest(target, &[]), &[BY_MARKERS, quick_boot(target)].concat());
    }
    for target in [Target::Riscv64, Target::X86_64] {
        let quick = quick_boot(target);
        assert_alone_as_in_whole(&guest(target, &[]), &[BY_FUNCTIONS, quick].concat());
        assert_alone_as_in_whole(&guest(target, &["-DHOOKED"]), quick);
        assert_alone_as_in_whole(
            &guest(target, &[]),
            &[BY_MARKERS, quick, &["--deterministic"]].concat(),
        );
    }
}

#[test]
fn a_semihosted_marker_cuts_at_its_call() {
    let sandbox = guest(Target::Riscv64, &["-DSEMIHOSTED"]);
    assert_alone_as_in_whole(&sandbox, &[BY_MARKERS, &["--qemu-arg=-semihosting"]].concat());
    sandbox.profile(0, &[BY_MARKERS, &["--qemu-arg=-semihosting", "--exact"]].concat());
    assert_eq!(error(&sandbox), 0);
}

/// The sampling clock shows at a hook how many instructions were instrumented before it.
#[test]
fn nothing_is_counted_before_the_phase() {
    let sandbox = guest(Target::Riscv64, &["-DHOOKED"]);
    let clock = |flags: &[&str]| {
        sandbox.profile(0, flags);
        sandbox.json("run/window.json")["start"]["instructions"].as_u64().unwrap()
    };
    assert!(clock(&[]) > 600_000);
    assert_eq!(clock(&["--only", "workload"]), 0);
}

#[test]
fn a_phase_that_was_missed_in_whole_or_in_part_is_never_passed_off_as_recorded() {
    let sandbox = guest(Target::Riscv64, &[]);
    sandbox.profile(4, &["--only", "workload"]).says(&["--only workload recorded nothing"]);

    sandbox.profile(0, &[BY_MARKERS, &["--only", "workload"]].concat());
    let earlier = ["report", "run", "--start-marker", "not it", "--stop-marker", "END"];
    sandbox.exits(4, &earlier).says(&["missed a part of that phase"]);

    sandbox.profile(2, &["--only", "workload", "--paused"]).says(&["drop --only"]);
    sandbox.profile(2, &["--only", "run"]).says(&["boot, workload, post"]);
}

#[test]
fn the_gate_takes_a_phase_alone_but_not_against_a_whole_run() {
    let sandbox = guest(Target::Riscv64, &["-DHOOKED"]);
    sandbox.write("qperf.toml", "[case.a]\nelf = 'guest.elf'\nonly = 'workload'");
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.exits(0, &["check"]);
    sandbox.write("qperf.toml", "[case.a]\nelf = 'guest.elf'");
    sandbox.exits(1, &["check"]).says(&["--only changed from workload to none"]);
}

/// This UART sends from a timer, and the guest touches no device until its workload is over.
#[test]
fn a_marker_from_a_late_console_has_an_error_and_may_not_start_a_phase_alone() {
    let sandbox = guest(Target::Riscv64, &["-DLATE_UART"]);
    let flags = [
        BY_MARKERS,
        &[
            "--exact",
            "--qemu-arg=-M sifive_u",
            "--qemu-arg=-bios none",
            "--smp=2",
            "--post-timeout",
            "0",
        ],
    ]
    .concat();
    sandbox.profile(0, &[&flags[..], &["--deterministic"]].concat());
    let counted = sandbox.hotspots("workload", "own")["measured_work"];
    assert!(counted.abs_diff(2 * 20_000_000) < 1000, "{counted}");
    assert!(error(&sandbox) >= 2 * 1000);

    let alone = sandbox
        .command(&[&["--out=run", "--elf=guest.elf", "--only=workload"], &flags[..]].concat())
        .output()
        .unwrap();
    let counted = sandbox.hotspots("workload", "own").get("measured_work").copied().unwrap_or(0);
    // If the host happened to write the text in time, nothing was missed.
    assert!(alone.status.code() == Some(4) || counted > 20_000_000, "{alone:?}");
}
