//! Shells, logins and terminals that a typist must cope with.

use std::thread;
use std::time::Duration;

use super::Shell;
use crate::support::{Printed, wait_until};

/// `bench` with 20 words, which works 21 times.
fn long_command() -> String {
    format!("bench{}", " word".repeat(20))
}

fn runs_a_long_command(macros: &[&str]) {
    Shell::both_ways(macros, |shell| {
        shell.profile(0, &["--workload", &long_command()]);
        assert_eq!([shell.works("boot"), shell.works("workload")], [2, 21]);
    });
}

#[test]
fn a_plain_shell_gets_the_whole_command() {
    runs_a_long_command(&[]);
}

#[test]
fn a_shell_that_asks_for_the_cursor_gets_its_true_column() {
    runs_a_long_command(&["-DASKS_CURSOR"]);
}

#[test]
fn a_shell_with_a_small_ring_gets_no_more_keys_than_it_takes() {
    runs_a_long_command(&["-DSMALL_RING"]);
}

#[test]
fn a_shell_that_halts_between_ticks_gets_the_whole_command() {
    runs_a_long_command(&["-DHALTS"]);
}

#[test]
fn a_line_that_is_redrawn_at_each_key_and_at_enter_moves_no_phase_boundary() {
    runs_a_long_command(&["-DREDRAWS"]);
    Shell::both_ways(&["-DREDRAWS"], |shell| {
        let markers = ["--start-marker", "BEGIN", "--stop-marker", "END", "--fail-on", "FAIL"];
        shell.profile(0, &[&markers[..], &["--workload", "marked BEGIN END FAIL"]].concat());
        assert_eq!(shell.works("workload"), 4);
    });
}

#[test]
fn a_qemu_that_is_slow_to_read_its_keys_is_not_taken_for_a_silent_shell() {
    let shell = Shell::deterministic(&[]);
    let sandbox = &shell.sandbox;
    // Nothing reads qperf's keys until the file `go` exists, just as if QEMU got no CPU time. A signal
    // could not stop QEMU reliably between the prompt and the first key.
    let script = r#"mkfifo keys$$; exec 3<&0
        { until [ -e go ]; do sleep 0.1; done; exec cat <&3; } >keys$$ &
        exec qemu-system-riscv64 "$@" <keys$$"#;
    sandbox.write_script("qemu", script);
    let flags =
        "--qemu ./qemu --period 2000 --post-timeout 0 --start-marker BEGIN --stop-marker END";
    let typing = ["--shell-prefix", "sh> ", "--workload", "marked BEGIN END"];
    let qperf = sandbox.start_profile(&[&Vec::from_iter(flags.split(' ')), &typing[..]].concat());
    sandbox.await_bytes("run/console.log", 1);
    wait_until("the prompt", || sandbox.read("run/console.log").contains("sh> "));
    // This is longer than the typist waits for an echo, and then takes to type without one.
    thread::sleep(Duration::from_secs(3));
    assert!(sandbox.read("run/console.log").ends_with("sh> "), "the guest got a key too early");
    sandbox.write("go", "");
    Printed::expecting(0, qperf.wait_with_output().unwrap());
    assert_eq!(shell.works("workload"), 3);
}

#[test]
fn a_command_that_loses_a_key_is_not_entered() {
    for (loses, says) in
        [("-DLOSES='n'", r#"sent "ben", and"#), ("-DLOSES='b'", r#"echoed "ench""#)]
    {
        Shell::both_ways(&[loses], |shell| {
            shell.profile(4, &["--workload", "bench"]).says(&["garbled", says]);
            assert!(!shell.sandbox.read("run/console.log").contains("not found"));
        });
    }
}

#[test]
fn answers_and_setup_get_through_a_menu_and_a_login() {
    Shell::both_ways(&["-DLOGIN"], |shell| {
        let answers = ["Password: =s3=cret", "Token: =hidden", "login: =root", r"choice? =2\c"];
        let mut arguments = answers.map(|answer| ["--answer", answer]).concat();
        arguments.extend(["--setup", "bench 1 2", "--setup", "bench", "--workload", "bench 1"]);
        let printed = shell.profile(0, &arguments);
        assert_eq!([shell.works("boot"), shell.works("workload")], [6, 2]);
        printed.says(&[r#"its prompt "Token: " never appeared"#]);
        let all = [printed.stdout, printed.stderr, shell.sandbox.read("run/run.json")].concat();
        assert!(!all.contains("cret") && !all.contains("hidden"), "{all}");
    });
}

#[test]
fn setup_and_answers_need_no_workload() {
    Shell::both_ways(&[], |shell| {
        let markers = ["--start-marker", "BEGIN", "--stop-marker", "END"];
        shell.profile(
            0,
            &[&markers[..], &["--setup", "bench END", "--setup", "marked 1 2"]].concat(),
        );
        assert_eq!([shell.works("boot"), shell.works("workload")], [4, 3]);

        let answer = ["--answer", "sh> =hooked 1", "--post-timeout", "0", "--period", "2000"];
        shell.sandbox.profile(0, &[shell.timing, &answer].concat());
        assert_eq!([shell.works("boot"), shell.works("workload")], [2, 2]);
    });
}

#[test]
fn a_command_that_never_ran_is_status_4() {
    Shell::both_ways(&[], |shell| {
        for last in ["--workload", "--setup"] {
            shell.profile(4, &["--setup", "off", last, "bench"]).says(&[
                r#"the prompt did not come back after "off""#,
                r#""bench" was never entered"#,
                "powered off",
            ]);
        }
    });
    Shell::both_ways(&["-DSILENT"], |shell| {
        shell.profile(4, &["--workload", "off"]).says(&[r#"a response to "off" never appeared"#]);
    });
}

#[test]
fn a_longer_boot_does_not_move_enter_within_the_tick() {
    let ticks = ["-DPADDING=0", "-DPADDING=3111", "-DPADDING=7333"].map(|padding| {
        let shell = Shell::deterministic(&["-DHALTS", padding]);
        shell.profile(0, &["--workload", "phase"]);
        let console = shell.sandbox.read("run/console.log");
        console
            .lines()
            .find(|line| line.starts_with("until the tick"))
            .unwrap()
            .matches('.')
            .count()
    });
    assert!(ticks[0] > 10 && ticks.iter().all(|it| it.abs_diff(ticks[0]) <= 1), "{ticks:?}");
}

#[test]
fn a_deterministic_run_repeats_to_its_end_whether_the_guest_polls_halts_or_sleeps() {
    for (macros, command) in [(&[][..], "bench"), (&["-DHALTS"], "bench"), (&[], "sleep")] {
        let shell = Shell::deterministic(macros);
        let [first, second] = [(); 2].map(|()| {
            shell.profile(0, &["--workload", command, "--post-timeout", "0.05"]);
            assert_eq!(shell.sandbox.json("run/window.json")["end"]["reason"], "post_timeout");
            assert_eq!(shell.works("workload"), 1);
            let stacks = ["boot", "workload", "post"];
            stacks.map(|phase| shell.sandbox.read(&format!("run/stack.{phase}.folded")))
        });
        assert_eq!(first, second, "{macros:?} {command}");
    }
}
