//! Commands that are refused or fail, and output that is expected.

use super::Shell;

#[test]
fn a_command_that_the_shell_does_not_know_is_status_4() {
    for (dialect, says) in [
        ("BARE", "sh: not found"),
        ("SH", "sh: nosuch: not found"),
        ("XV6", "exec nosuch failed"),
        ("ZEPHYR", "nosuch: command not found"),
    ] {
        let shell = Shell::deterministic(&[&format!("-DDIALECT={dialect}")]);
        for typed in [&["--workload", "nosuch"][..], &["--setup", "nosuch", "--workload", "off"]] {
            shell.profile(4, typed).says(&[r#""nosuch" did not run"#, says]);
            assert_eq!(shell.sandbox.json("run/window.json")["end"]["reason"], "failure_pattern");
            assert!(!shell.sandbox.read("run/console.log").contains("off"));
        }
        shell.profile(0, &["--workload", "do ~key not found|not found|"]);
        assert_eq!(shell.works("workload"), 1);
    }
}

#[test]
fn a_status_other_than_0_fails_unless_it_is_asked_for() {
    for (dialect, status, wrapped) in [("SH", "3", "3"), ("ZEPHYR", "-3", "253")] {
        Shell::both_ways(&[&format!("-DDIALECT={dialect}")], |shell| {
            let says =
                [&format!("ended with status {status}"), &format!("--guest-status {wrapped},")[..]];
            shell.profile(4, &["--workload", "do ~!"]).says(&says);
            assert_eq!(shell.works("workload"), 1);
            shell.profile(4, &["--setup", "do ~!", "--workload", "bench"]).says(&says);
            shell.profile(0, &["--workload", "do ~!", "--guest-status", wrapped]);
            shell.profile(4, &["--workload", "do ~", "--guest-status", wrapped]);
        });
    }
}

#[test]
fn the_status_counts_where_markers_bound_the_workload() {
    Shell::both_ways(&["-DDIALECT=SH"], |shell| {
        let markers = ["--start-marker", "GO", "--stop-marker", "END"];
        for flag in ["--workload", "--setup"] {
            shell.profile(4, &[&markers[..], &[flag, "do GO~END~!"]].concat()).says(&["status 3"]);
            shell.profile(0, &[&markers[..], &[flag, "do GO~END~"]].concat());
        }
        // The marker shows that the workload has ended, so the command need not.
        shell.profile(0, &[&markers[..], &["--workload", "do GO~END^"]].concat());
    });
}

#[test]
fn a_failure_line_counts_in_a_setup_command_and_not_in_an_echo() {
    Shell::both_ways(&["-DDIALECT=XV6"], |shell| {
        shell
            .profile(4, &["--setup", "do ~Killed|", "--workload", "bench"])
            .says(&[r#"printed "Killed""#]);
        shell.profile(
            0,
            &["--setup", "bench Segmentation fault", "--workload", "bench Kernel panic"],
        );
    });
}

#[test]
fn an_own_pattern_holds_while_a_question_waits_and_not_for_the_reply() {
    Shell::both_ways(&["-DDIALECT=OWN_WORDS"], |shell| {
        shell.profile(0, &["--fail-on", "ERROR", "--workload", "do ~"]);
        shell.profile(4, &["--fail-on", "ERROR", "--workload", "do sh> ?E~RROR|"]).says(&["ERROR"]);
    });
}

#[test]
fn expect_is_matched_against_the_workloads_output_alone() {
    Shell::both_ways(&["-DDIALECT=SH", "-DREDRAWS"], |shell| {
        let typed = ["--setup", "do ready|", "--workload", "do ~3 passed|all done|"];
        shell.profile(0, &[&typed[..], &["--expect", r"^\d+ passed\nall done$"]].concat());
        shell
            .profile(4, &[&typed[..], &["--expect", "booted|ready|do ~|sh>|qperf"]].concat())
            .says(&["the workload's output had not matched --expect"]);
        assert_eq!(shell.works("workload"), 1);
    });
}
