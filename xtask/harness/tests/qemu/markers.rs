//! Markers, prompts and the ways in which a run ends.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, assert_near, interrupt};

/// The instructions in one `~` of a script.
pub const WORK: f64 = 2e6;
const MARKERS: [&str; 4] = ["--start-marker", "START", "--stop-marker", "STOP"];

/// How many times `work` ran in boot, workload and post.
#[track_caller]
pub fn work_per_phase(sandbox: &Sandbox) -> [u64; 3] {
    ["boot", "workload", "post"].map(|phase| {
        let times =
            sandbox.folded(&format!("run/stack.{phase}.folded")).with("work").total() as f64 / WORK;
        assert_near(times, times.round(), 0.2, phase);
        times.round() as u64
    })
}

#[test]
fn coloured_markers_with_crlf_are_found_even_just_before_power_off() {
    let sandbox = Sandbox::scripted(b"~\x1b[1;32mSTA\x1b[33mRT\x1b[0m\r\n~~STOP");
    sandbox.profile(0, &MARKERS);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    let window = sandbox.json("run/window.json");
    assert_eq!([&window["start"]["console_offset"], &window["stop"]["console_offset"]], [17, 27]);
    assert_eq!(window["end"]["reason"], "guest_exited");
}

#[test]
fn the_wrapped_echo_of_a_typed_command_triggers_nothing() {
    let sandbox = Sandbox::scripted(b"$");
    let command = "work; echo START; work; work; echo STOP; work; echo panic; off";
    sandbox.profile(
        0,
        &[&MARKERS[..], &["--shell-prefix", "sh> ", "--workload", command, "--fail-on", "echo"]]
            .concat(),
    );
    assert_eq!(work_per_phase(&sandbox), [1, 2, 1]);
    assert_eq!(
        sandbox.read("run/console.log").matches("START").count(),
        2,
        "the echo and the marker"
    );
}

#[test]
fn a_command_without_markers_is_the_workload_and_the_guest_runs_on_after_it() {
    let sandbox = Sandbox::scripted(b"~$");
    let printed = sandbox.profile(
        0,
        &[
            "--shell-prefix",
            "sh> ",
            "--workload",
            "work; work",
            "--post-timeout",
            "1",
            "--period",
            "2000",
        ],
    );
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    assert!(sandbox.folded("run/stack.post.folded").with("get_byte").total() > 0);
    assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "post_timeout");
    assert!(!printed.stdout.contains('\x1b'), "the guest's escape sequences stay off the terminal");
}

#[test]
fn hooks_cut_and_mark_at_the_exact_instruction() {
    let sandbox = Sandbox::scripted(b"~{~!~}~");
    sandbox.profile(0, &[]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 1]);
    let window = sandbox.json("run/window.json");
    let mark = &window["marks"][0];
    assert_eq!([&mark["name"], &mark["phase"]], [&json!("=half <way>"), &json!("workload")]);
    let since_start =
        mark["instructions"].as_f64().unwrap() - window["start"]["instructions"].as_f64().unwrap();
    assert_near(since_start, WORK, 50.0, "from the start to the mark");
}

#[test]
fn a_marker_that_never_comes_is_status_4_with_the_last_lines_and_reports() {
    let sandbox = Sandbox::scripted(b"~ST4RT\n");
    sandbox.profile(4, &MARKERS).says(&[
        "start marker \"START\" never appeared",
        "powered off",
        "ST4RT",
        "did run: run",
    ]);
    assert_eq!(work_per_phase(&sandbox), [1, 0, 0]);

    Sandbox::scripted(b"STOP\nSTART\n^")
        .profile(4, &MARKERS)
        .says(&["start marker \"START\" had not appeared", "STOP"]);
    let prompt = ["--shell-prefix", "# ", "--workload", "ls"];
    Sandbox::scripted(b"sh> ").profile(4, &prompt).says(&["prompt \"# \" never appeared", "sh>"]);
    Sandbox::scripted(b"$")
        .profile(4, &[&prompt[..], &["--timeout", "1"]].concat())
        .says(&["prompt \"# \" never appeared", "--timeout"]);
}

#[test]
fn a_timeout_is_a_failure_only_while_a_marker_is_outstanding() {
    let sandbox = Sandbox::scripted(b"START\n^");
    sandbox
        .profile(4, &[&MARKERS[..], &["--workload-timeout", "1"]].concat())
        .says(&["stop marker", "--workload-timeout"]);
    assert!(sandbox.folded("run/stack.workload.folded").with("hang").total() > 0);
    sandbox.profile(0, &["--timeout", "1"]);
    assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "timeout");
}

#[test]
fn a_panic_fails_the_run_and_talk_of_one_does_not() {
    let sandbox = Sandbox::scripted(b"Kernel command line: panic=-1\n");
    assert!(sandbox.profile(0, &[]).stdout.contains("panic=-1"));
    assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "guest_exited");
    let sandbox = Sandbox::scripted(b"~Kernel panic - not syncing: oh^");
    sandbox.profile(4, &[]).says(&["\"Kernel panic\"", "not syncing: oh"]);
    assert!(sandbox.folded("run/stack.folded").with("work").total() > 0);
    Sandbox::scripted(b"FAILED 3\n")
        .profile(4, &["--fail-on", r"FAILED \d"])
        .says(&["\"FAILED 3\""]);
}

#[test]
fn a_flood_that_is_not_text_is_logged_as_it_came_and_shown_in_pieces() {
    let sandbox = Sandbox::scripted(b"\xff\x1b[1mSTART\r*");
    let qperf = sandbox.start_profile(&["--start-marker", "START"]);
    sandbox.await_bytes("run/console.log", 10_000);
    let printed = interrupt(qperf);
    let log = fs::read(sandbox.path("run/console.log")).unwrap();
    let flood = log.strip_prefix(b"\xff\x1b[1mSTART\r").unwrap();
    assert!(flood.len() > 8192 && flood.iter().all(|&byte| byte == 0xfe));
    let widths = printed.stdout.lines().map(|line| line.chars().count());
    assert_eq!(widths.max(), Some(4096));
}

#[test]
fn a_run_is_cut_again_after_its_kernel_was_rebuilt() {
    let sandbox = Sandbox::scripted(b"~A~~B~~~C");
    sandbox.profile(0, &["--start-marker", "A", "--stop-marker", "B", "--focus", "work"]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
    assert!(sandbox.path("run/stack.focus.folded").exists());

    sandbox.write("guest.elf", fs::read(Sandbox::scripted(b"other").path("guest.elf")).unwrap());
    sandbox.patch("guest.elf", &0x8082_u16.to_le_bytes(), &[1]);
    sandbox.exits(0, &["report", "run", "--start-marker", "B", "--stop-marker", "C"]);
    assert_eq!(work_per_phase(&sandbox), [3, 3, 0]);
    assert!(!sandbox.path("run/stack.focus.folded").exists());
    sandbox.exits(1, &["report", "run", "--elf", "guest.elf"]).says(&["other code", "rebuilt"]);
    sandbox
        .exits(1, &["report", "run", "--start-at", "work"])
        .says(&["did not watch", "--start-at"]);
}

#[test]
fn a_thin_focus_or_phase_says_what_would_help() {
    let sandbox = Sandbox::scripted(b"{~}");
    sandbox.profile(0, &["--focus", "wrok"]).says(&[
        "near names: work",
        "workload has 20",
        "--period 1000 ",
    ]);
    sandbox
        .profile(1, &["--start-at", "wrok"])
        .says(&["no ELF has a function", "near names: work"]);
}
