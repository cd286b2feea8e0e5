//! Output that looks like the prompt, and the question that tells the two apart.

use super::Shell;

const SH: &str = "-DDIALECT=SH";
/// Shells that reply in each way, and that take keys in each way while a command runs.
const SHELLS: [&[&str]; 8] = [
    &[SH],
    &[SH, "-DTTY", "-DHALTS"],
    &[SH, "-DREDRAWS"],
    &[SH, "-DSILENT"],
    &["-DDIALECT=XV6", "-DTTY"],
    &["-DDIALECT=ZEPHYR"],
    &["-DDIALECT=OWN_WORDS"],
    &[],
];

impl Shell {
    /// The exact counts must hold this many calls of `work`, and the workload must end with the last
    /// byte of the shell's own prompt.
    #[track_caller]
    fn assert_whole(&self, calls: u64) {
        assert_eq!(self.sandbox.hotspots("workload", "entries")["work"], calls);
        let window = self.sandbox.json("run/window.json");
        let stop = window["stop"]["console_offset"].as_u64().unwrap();
        let console = self.sandbox.read("run/console.log");
        assert!(console[..stop as usize].ends_with("done\r\nme@sh> "), "{stop} in {console:?}");
        assert_eq!(self.sandbox.json("run/run.json")["window"]["typing"]["returned"]["at"], stop);
    }
}

#[test]
fn a_workload_that_prints_the_prompt_is_counted_as_if_it_had_printed_other_text() {
    let shell = Shell::deterministic(&[SH]);
    for only in [&[][..], &["--only", "workload"]] {
        let [alike, other] = ["sh> ", "sh: "].map(|text| {
            let command = format!("do ~{text}running 3 tests|~{text}{text}{text}~a {text}|*~done|");
            shell.profile(0, &[only, &["--exact", "--workload", &command]].concat());
            shell.assert_whole(4);
            shell.sandbox.hotspots("workload", "own")
        });
        assert_eq!(alike, other);
    }
}

#[test]
fn a_workload_that_computes_on_after_a_false_prompt_lasts_until_the_shell_is_back() {
    for macros in SHELLS {
        Shell::both_ways(macros, |shell| {
            shell.profile(0, &["--exact", "--workload", "do ~sh> ?~~done|"]);
            shell.assert_whole(3);
        });
    }
}

#[test]
fn the_workload_alone_is_whole_after_a_false_prompt_too() {
    Shell::both_ways(&[SH, "-DTTY"], |shell| {
        shell.profile(0, &["--exact", "--only", "workload", "--workload", "do ~sh> ?~~done|"]);
        shell.assert_whole(3);
    });
}

#[test]
fn a_question_that_the_workload_swallows_is_asked_again() {
    Shell::both_ways(&[SH], |shell| {
        shell.profile(4, &["--exact", "--workload", "do ~sh> ?%~done|!"]).says(&["status 3"]);
        shell.assert_whole(2);
    });
}

#[test]
fn a_log_line_after_the_prompt_does_not_hide_it() {
    let logs = [
        r#"-DLOG="[ 1.5] link up\r\n""#,
        r#"-DLOG="[ 1.5] sh> is in this line\r\n""#,
        r#"-DLOG="\033[7D\033[J<inf> link up\r\nme@sh> ""#,
    ];
    for log in logs {
        let shell = Shell::deterministic(&[SH, log]);
        shell.profile(0, &["--exact", "--workload", "do ~sh> ~done|"]);
        shell.assert_whole(2);
    }
}

#[test]
fn a_setup_command_that_prints_the_prompt_is_waited_for() {
    for macros in [&[SH][..], &[SH, "-DTTY"]] {
        Shell::both_ways(macros, |shell| {
            shell.profile(0, &["--exact", "--setup", "do sh> ?~~", "--workload", "do ~done|"]);
            shell.assert_whole(1);
            assert_eq!(shell.sandbox.hotspots("boot", "entries")["work"], 4);
        });
    }
}

#[test]
fn the_question_is_in_no_figure() {
    Shell::both_ways(&[SH], |shell| {
        for typed in [["--workload", "bench"], ["--workload", "hooked"]] {
            let flags =
                ["--exact", "--setup", "bench", "--post-timeout", "0.05", "--fail-on", "qperf"];
            shell.profile(0, &[&flags[..], &typed].concat());
            assert_eq!(shell.sandbox.read("run/console.log").matches("\nqperf 0").count(), 2);
            assert_eq!([shell.works("boot"), shell.works("workload")], [3, 1]);
            for phase in ["boot", "workload", "post"] {
                let entries = shell.sandbox.hotspots(phase, "entries");
                assert!(!entries.contains_key("echo"), "{phase}: {entries:?}");
                let stacks = shell.sandbox.folded(&format!("run/stack.{phase}.folded"));
                assert_eq!(stacks.with("echo").total(), 0);
            }
        }
    });
}

#[test]
fn a_run_with_a_false_prompt_repeats() {
    let shell = Shell::deterministic(&[SH, "-DTTY", "-DHALTS"]);
    let typed = ["--setup", "do sh> ?~", "--workload", "do ~sh> ?~done|", "--post-timeout", "0.05"];
    shell.profile(0, &[&typed[..], &["--exact", "--repeat", "3"]].concat());
    shell.assert_whole(2);
}

#[test]
fn a_false_prompt_before_a_power_off_or_a_hang_ends_nothing() {
    Shell::both_ways(&[SH], |shell| {
        shell.profile(0, &["--workload", "do ~sh> ~~."]);
        assert_eq!(shell.works("workload"), 3);
    });
    let shell = Shell::deterministic(&[SH]);
    shell
        .profile(4, &["--workload", "do ~sh> ^", "--timeout", "8"])
        .says(&["the shell was not back", "raise --timeout"]);
}
