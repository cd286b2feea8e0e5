//! Guests without a shell that fail: by a line, by output that is missing, or by a fault.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::Sandbox;

pub const SEMIHOSTING_CALL: &str = r#"-DFAULT="bkpt 0xab""#;

pub fn faulting(macros: &[&str]) -> Build {
    Build::new(Target::CortexM, "hard_fault.c").flags(&["-g"]).flags(macros)
}

#[test]
fn a_failure_line_counts_even_as_the_last_bytes_before_a_power_off() {
    for line in ["PROJECT EXECUTION FAILED", "not ok 2 - parses", "test result: FAILED. 1 failed"] {
        let sandbox = Sandbox::scripted(format!("~{line}").as_bytes());
        sandbox.profile(4, &[]).says(&[line, "--fail-on"]);
        assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "failure_pattern");
        assert!(sandbox.folded("run/stack.folded").with("work").total() > 0);
        sandbox.profile(0, &["--fail-on", "another"]);
    }
    // The work keeps the line incomplete for a while.
    Sandbox::scripted(b"not ok 2 - parses~~~~~~~~ # TODO\n3 passed; 0 failed\n").profile(0, &[]);
}

#[test]
fn expect_is_matched_against_the_workload_or_else_the_whole_console() {
    let sandbox = Sandbox::scripted(b"early\n{~\x1b[32msum\x1b[m 42\r\n}late\n");
    sandbox.profile(0, &["--expect", "^sum 42$"]);
    sandbox.profile(4, &["--expect", "early|late"]).says(&["workload's output", "early|late"]);
    sandbox.exits(4, &["report", "run"]).says(&["--expect"]);

    let sandbox = Sandbox::scripted(b"early\n~late");
    sandbox.profile(0, &["--expect", r"early\nlate"]);
    sandbox.profile(4, &["--expect", "sum"]).says(&["the console had not matched"]);
}

#[test]
fn a_cortex_m_that_is_stuck_in_a_fault_handler_ends_with_the_cause() {
    let undefined = "was an undefined instruction";
    for (macros, says) in [
        (&["-DHANDLER=spins"][..], ["its HardFault handler", undefined]),
        (&["-DHANDLER=sleeps"], ["its HardFault handler", undefined]),
        (&["-DHANDLER=blinks"], ["its HardFault handler", undefined]),
        (&["-DHANDLER=returns"], ["its HardFault handler", undefined]),
        (&["-DUSAGE"], ["its UsageFault handler", undefined]),
        (&[r#"-DFAULT="movs r0, 1\n ldrd r0, r2, [r0]""#], ["HardFault", "an unaligned access"]),
    ] {
        let sandbox = Sandbox::with(&faulting(macros));
        for timing in [&[][..], &["--deterministic"]] {
            sandbox
                .profile(4, &[timing, &["--period", "50000", "--timeout", "120"]].concat())
                .says(&says);
            assert!(sandbox.folded("run/stack.folded").with("work").total() > 0);
        }
    }
}

#[test]
fn a_fault_handler_that_recovers_is_no_failure() {
    let sandbox = Sandbox::with(&faulting(&["-DHANDLER=recovers"]));
    sandbox.profile(0, &["--exact"]);
    let entries = sandbox.hotspots("run", "entries");
    assert_eq!([entries["skip_instruction"], entries["work"]], [3, 2]);
}

#[test]
fn semihosting_is_on_where_a_cortex_m_kernel_uses_it() {
    let sandbox = Sandbox::with(&faulting(&[SEMIHOSTING_CALL]));
    sandbox.profile(0, &[]).says(&["uses semihosting"]);
    assert_eq!(sandbox.read("run/console.log"), "through the host\n".repeat(3));
    sandbox
        .profile(4, &["--qemu-arg=-semihosting-config enable=off", "--timeout", "120"])
        .says(&["its HardFault handler", "while semihosting is off"]);

    let sandbox = Sandbox::with(&faulting(&[r#"-DFAULT="nop""#]));
    sandbox.profile(0, &[]);
    assert!(!sandbox.read("run/run.json").contains("semihosting"));
}
