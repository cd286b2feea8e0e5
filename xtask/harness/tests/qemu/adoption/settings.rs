//! `qperf.toml`, `init`, `doctor`, completions and the help.

use std::process::Command;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::words;
use crate::markers::work_per_phase;
use crate::support::{Printed, Sandbox, short_demo};

#[test]
fn init_writes_a_file_that_works_as_it_is_and_with_every_key_turned_on() {
    let sandbox = Sandbox::scripted(b"~{~~}");
    sandbox.exits(0, &["init", "guest.elf"]);
    sandbox.record(&[]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    sandbox.exits(1, &["init", "guest.elf"]).says(&["qperf.toml exists", "--force"]);

    sandbox.write("Makefile", "run:\n\ttrue\n");
    sandbox.exits(0, &["init", "guest.elf", "--force"]);
    let text = sandbox.read("qperf.toml");
    assert!(text.contains("#command = [\"make\", \"run\"]") && text.contains("hooks"), "{text}");
    let lines = text.lines().filter(|line| !line.starts_with("# ") && !line.contains("start-at"));
    sandbox.write("qperf.toml", lines.map(|line| line.replace('#', "") + "\n").collect::<String>());
    sandbox.exits(1, &["--case", "boot"]).says(&["`make run` ended"]);
}

#[test]
fn flags_override_a_case_which_overrides_the_top_level() {
    let sandbox = Sandbox::scripted(b"~A~~B~~~C");
    sandbox.write(
        "qperf.toml",
        r#"elf = "guest.elf"
           start-marker = "A"
           stop-marker = "C"
           group-by = "cpu"
           [case.short]
           build = "cp guest.elf built.elf"
           elf = "built.elf"
           stop-marker = "B""#,
    );
    let is_grouped = || sandbox.read("run/stack.folded").starts_with("cpu 0;");
    sandbox.record(&[]);
    assert!(work_per_phase(&sandbox) == [1, 5, 0] && is_grouped());
    sandbox.record(
        &words("--start-marker B --group-by none").iter().map(String::as_str).collect::<Vec<_>>(),
    );
    assert!(work_per_phase(&sandbox) == [3, 3, 0] && !is_grouped());
    sandbox.record(&["--case", "short"]);
    assert!(work_per_phase(&sandbox) == [1, 2, 3] && is_grouped());
    sandbox.exits(0, &["--case", "shrot"]).says(&["the cases are short"]);
    sandbox.exits(1, &["--elf", "other.elf"]).says(&["other.elf"]);

    sandbox.write("other.toml", "tiemout = 3");
    sandbox.exits(1, &["--config", "other.toml"]).says(&["did you mean \"timeout\""]);
    sandbox.write("other.toml", "command = ['make']");
    sandbox
        .exits(2, &["--config", "other.toml", "--image", "guest.elf"])
        .says(&["--image does not apply"]);
}

#[test]
fn a_cases_key_replaces_another_way_to_set_the_same_thing() {
    let sandbox = Sandbox::scripted(b"~A~~{~~~}");
    sandbox.write(
        "qperf.toml",
        r#"elf = "guest.elf"
           start-marker = "A"
           [case.late]
           start-at = "qperf_workload_start""#,
    );
    sandbox.exits(0, &["--case", "late"]);
    sandbox.exits(0, &["report", "late", "--out", "run"]);
    assert_eq!(work_per_phase(&sandbox), [3, 3, 0]);

    let typed = "shell-prefix = '$ '\nshell-init-cmd = 'ls'\n[case.typed]\nworkload = 'date'";
    sandbox.write("qperf.toml", format!("elf = 'guest.elf'\n{typed}"));
    sandbox.exits(4, &["--case", "typed"]).says(&["the prompt"]);
    assert_eq!(sandbox.json("target/qperf/typed/run.json")["window"]["typing"]["command"], "date");
}

/// The grade and the text of each of the doctor's findings about a subject.
fn finding(printed: &Printed, subject: &str) -> String {
    let mut lines = printed
        .stdout
        .lines()
        .skip_while(|line| line.get(6..).is_none_or(|it| !it.starts_with(subject)));
    let first = lines.next().unwrap_or_else(|| panic!("no {subject} in:\n{}", printed.stdout));
    lines.take_while(|line| line.starts_with(' ')).fold(first.into(), |text, line| text + line)
}

#[test]
fn the_doctor_names_the_flags_that_a_build_lacks() {
    let sandbox =
        Sandbox::with(&Build::new(Target::Riscv64, "calls.c").flags(&["-g", "-DLENGTH=1"]));
    let full = sandbox.exits(0, &["doctor", "guest.elf"]);
    for subject in ["QEMU", "plugin", "symbols", "DWARF", "CFI", "frame pointers"] {
        assert!(finding(&full, subject).starts_with("ok"), "{}", full.stdout);
    }
    sandbox.objcopy(&["--strip-debug", "-R", ".eh_frame", "guest.elf", "plain.elf"]);
    let plain = sandbox.exits(0, &["doctor", "plain.elf"]);
    assert!(finding(&plain, "DWARF").ends_with("compile with -g"));
    assert!(finding(&plain, "CFI").contains("for 0%"));
    sandbox.objcopy(&["--strip-all", "guest.elf", "bare.elf"]);
    assert!(finding(&sandbox.exits(0, &["doctor", "bare.elf"]), "symbols").contains("strip"));
    sandbox.objcopy(&["--strip-debug", &short_demo(Target::Riscv64), "rust.elf"]);
    assert!(finding(&sandbox.exits(0, &["doctor", "rust.elf"]), "DWARF").contains("debug = true"));

    let broken = sandbox.exits(1, &["doctor", "guest.elf", "--qemu", "no-such-qemu"]);
    assert!(
        finding(&broken, "QEMU").starts_with("FAIL")
            && broken.stdout.contains("install your system's QEMU")
    );
    assert!(finding(&sandbox.exits(0, &["doctor"]), "plugin").starts_with("ok"));
}

#[test]
fn the_doctor_sees_frame_pointers_on_every_architecture() {
    for target in Target::ALL {
        let shares = ["-fomit-frame-pointer", "-fno-omit-frame-pointer"].map(|flag| {
            let sandbox =
                Sandbox::with(&Build::new(target, "calls.c").flags(&[flag, "-DLENGTH=1"]));
            let text = finding(&sandbox.exits(0, &["doctor", "guest.elf"]), "frame pointers");
            text.split(['%', ' ']).find_map(|word| word.parse::<u32>().ok()).unwrap()
        });
        assert!(shares[0] < 20 && shares[1] > 30, "{}: {shares:?}", target.name());
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox.exits(0, &["completions", "bash"]).stdout;
    for (typed, wanted) in [("doc", "doctor\n"), ("--start-m", "--start-marker\n")] {
        let ask = format!(
            "{script}\nCOMP_WORDS=(cargo-qperf {typed}); COMP_CWORD=1\n\
             $(complete -p cargo-qperf | sed 's/.*-F //') {typed} cargo-qperf; echo ${{COMPREPLY[*]}}"
        );
        sandbox.write("ask", ask);
        let answer = Command::new("bash").arg(sandbox.path("ask")).output().unwrap();
        assert_eq!(Printed::expecting(0, answer).stdout, wanted);
    }
}

#[test]
fn the_help_fits_one_screen_and_the_rest_is_a_flag_away() {
    let sandbox = Sandbox::new();
    let help = sandbox.exits(0, &["qperf", "--help"]).stdout;
    assert!(help.lines().count() <= 50 && help.lines().all(|line| line.len() <= 100), "{help}");
    assert!(
        help.contains("Phases:")
            && help.contains("-- make qemu")
            && !help.contains("--no-truncate")
    );
    assert!(sandbox.exits(0, &["--help-all"]).stdout.contains("--no-truncate"));
    assert!(sandbox.exits(0, &["start", "--help"]).stdout.contains("--duration"));
}
