//! The gate passes, saves and calls good only a workload that is shown to have run to its end.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::project::{Project, SHARED_KEYS};
use crate::failures::{SEMIHOSTING_CALL, faulting};
use crate::support::{literal, scripted};

const TYPED: &str = "shell-prefix = '# '\nworkload = 'do'\npost-timeout = 0";

/// A shell with the prompt `# `, whose command `do` follows the script.
fn shell(script: &str) -> Build {
    let script = format!("-DSCRIPT={}", literal(script.as_bytes()));
    Build::new(Target::Riscv64, "shell.c").flags(&[
        "-g",
        "-DDIALECT=SH",
        r##"-DPROMPT="# ""##,
        &script,
    ])
}

impl Project {
    /// Its latest commit has this guest and these keys, and is saved as the baseline.
    fn of_guest(guest: &Build, keys: &str) -> Self {
        let project = Self::new();
        project.write("qperf.toml", &format!("{SHARED_KEYS}[case.a]\n{keys}\n"));
        project.set_guest(guest);
        project.exits(0, "check --save-baseline");
        project.commit("sound");
        project
    }

    fn set_guest(&self, guest: &Build) {
        self.sandbox.build("repo/source.elf", guest);
    }

    /// With this guest, no form of `check` may pass, and the baseline must stay as it is.
    #[track_caller]
    fn assert_fails(&self, guest: &Build, says: &str) {
        let baselines = self.sandbox.contents("repo/qperf-baselines");
        self.set_guest(guest);
        for arguments in ["check", "check --base HEAD", "check --save-baseline"] {
            let printed = self.exits(4, arguments);
            let all = printed.stdout + &printed.stderr;
            assert!(all.contains(says), "{arguments}: {says:?} is not in:\n{all}");
        }
        assert!(self.sandbox.contents("repo/qperf-baselines") == baselines);
    }
}

#[test]
fn a_doubling_after_output_that_looks_like_the_prompt_is_a_regression() {
    let project = Project::of_guest(&shell("# running 3 tests|~# # # ~"), TYPED);
    project.exits(0, "check");
    project.set_guest(&shell("# running 3 tests|~~# # # ~~"));
    project.exits(3, "check");
    project.exits(3, "check --base HEAD");
}

#[test]
fn a_command_that_hangs_after_its_stop_marker_has_failed() {
    let project = Project::of_guest(&shell("~~END|"), &format!("{TYPED}\nstop-marker = 'END'"));
    project.set_guest(&shell("~~END|~"));
    project.exits(0, "check");
    project.set_guest(&shell("~~END|^"));
    for arguments in ["check", "check --base HEAD"] {
        project.exits(4, arguments).says(&["prompt did not come back"]);
    }
}

#[test]
fn a_command_that_is_not_found_is_never_passed_saved_or_called_good() {
    let project = Project::of_guest(&shell("~~"), TYPED);
    let without_command = shell("~~").flags(&["-DLACKS_DO"]);
    project.assert_fails(&without_command, r#"the command "do" did not run"#);
    project.commit("lose the command");

    // The slowdown may have come with the commit that cannot be measured.
    project.set_guest(&shell("~~~"));
    project.commit("slow");
    project.exits(1, "bisect HEAD~2 HEAD").says(&["lose the command", "slow"]);
}

#[test]
fn a_command_that_neither_side_finds_fails() {
    let project = Project::of_guest(&shell("~~"), TYPED);
    project.set_guest(&shell("~~").flags(&["-DLACKS_DO"]));
    project.commit("lose the command");
    project.exits(4, "check --base HEAD");
}

#[test]
fn a_workload_that_gives_up_part_way_fails() {
    let keys = format!("{TYPED}\nexpect = '^5 done$'");
    let project = Project::of_guest(&shell("~~~~~key not found|5 done|"), &keys);
    project.exits(0, "check --base HEAD");
    project.assert_fails(&shell("~~~Segmentation fault|"), r#"printed "Segmentation fault""#);
    project.assert_fails(&shell("~~~~~5 done|!"), "ended with status 3");
    project.assert_fails(&shell("~~~~~4 done|"), "had not matched --expect");
}

#[test]
fn the_failure_lines_of_kernels_and_test_runners_fail() {
    let guest = |line: &str| scripted(format!("{{~}}{line}\n").as_bytes());
    let project = Project::of_guest(&guest("0 failed"), "post-timeout = 60");
    project.exits(0, "check");
    for line in ["PROJECT EXECUTION FAILED", "ASSERTION FAIL", "Assertion failed", "not ok 1"] {
        project.assert_fails(&guest(line), line);
    }
}

#[test]
fn a_cortex_m_in_hard_fault_fails_and_one_that_uses_semihosting_passes() {
    let keys = "timeout = 120\nstop-at = 'power_off'";
    let project = Project::of_guest(&faulting(&[SEMIHOSTING_CALL]), keys);
    project.exits(0, "check --base HEAD");
    project.assert_fails(&faulting(&[]), "stuck in its HardFault handler");
}

#[test]
fn a_guest_that_hangs_until_the_time_limit_is_never_passed_or_saved() {
    // Without phases, in a workload that hooks cut, and in a typed one.
    for (sound, hanging, keys) in [
        (scripted(b"~"), scripted(b"~^"), ""),
        (scripted(b"{~}"), scripted(b"{~^}"), "post-timeout = 60"),
        (shell("~"), shell("~^"), TYPED),
    ] {
        let project = Project::of_guest(&sound, keys);
        project.set_guest(&hanging);
        project.write("qperf.toml", &format!("{SHARED_KEYS}[case.a]\ntimeout = 2\n{keys}\n"));
        project.exits(4, "check");
        project.exits(4, "check --save-baseline");
    }
}
