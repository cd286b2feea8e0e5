//! QEMU's process and the run folder, when things go wrong.

use std::process::Child;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::markers::work_per_phase;
use crate::support::{Printed, Sandbox, has_ended, interrupt, text, wait_until};

/// qperf on a guest that hangs in its workload, once samples of that are on disk, and QEMU's id.
fn hanging() -> (Sandbox, Child, Pid) {
    let sandbox = Sandbox::scripted(b"~{^");
    let qperf = sandbox.start_profile(&["--qemu-arg", "-pidfile pid"]);
    // The header and the 20 samples of the boot take far fewer bytes.
    sandbox.await_bytes("run/qperf.bin", 4000);
    let qemu = sandbox.await_pid("pid");
    (sandbox, qperf, qemu)
}

fn assert_hang_was_profiled(sandbox: &Sandbox) {
    assert!(sandbox.folded("run/stack.workload.folded").with("hang").total() > 0);
}

#[test]
fn ctrl_c_ends_qemu_and_still_yields_reports() {
    let (sandbox, qperf, qemu) = hanging();
    let printed = interrupt(qperf);
    assert!(has_ended(qemu) && !printed.stderr.contains("no end"), "{}", printed.stderr);
    assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "interrupted");
    assert_hang_was_profiled(&sandbox);
}

#[test]
fn qemu_does_not_outlive_a_killed_qperf_and_the_run_can_be_reported() {
    let (sandbox, mut qperf, qemu) = hanging();
    qperf.kill().unwrap();
    qperf.wait().unwrap();
    wait_until("QEMU's end", || has_ended(qemu));
    sandbox.exits(0, &["report", "run"]).says(&["last samples are missing"]);
    assert_hang_was_profiled(&sandbox);
}

#[test]
fn a_qperf_that_is_killed_while_it_checks_qemu_leaves_nothing() {
    let (sandbox, temporary) = (Sandbox::scripted(b""), tempfile::TempDir::new().unwrap());
    sandbox.write_script("slow", "echo $$ >pid; exec sleep 90");
    let mut qperf = sandbox.command(&["--elf", "guest.elf", "--qemu", "./slow"]);
    let mut qperf = qperf.env("TMPDIR", temporary.path()).spawn().unwrap();
    let checked = sandbox.await_pid("pid");
    let left = || fs::read_dir(temporary.path()).unwrap().count();
    assert_eq!(left(), 1);
    qperf.kill().unwrap();
    qperf.wait().unwrap();
    wait_until("the clean-up", || has_ended(checked) && left() == 0);
}

#[test]
fn a_killed_qemu_is_status_4_with_what_was_sampled() {
    let (sandbox, qperf, qemu) = hanging();
    kill_process(qemu, Signal::KILL).unwrap();
    Printed::expecting(4, qperf.wait_with_output().unwrap())
        .says(&["killed by signal 9", "last samples are missing"]);
    assert_hang_was_profiled(&sandbox);
}

#[test]
fn a_qemu_that_was_stopped_still_writes_its_last_samples() {
    let (_sandbox, qperf, qemu) = hanging();
    kill_process(qemu, Signal::STOP).unwrap();
    let printed = interrupt(qperf);
    assert!(has_ended(qemu) && !printed.stderr.contains("no end"), "{}", printed.stderr);
}

#[test]
fn a_qemu_that_does_not_answer_is_ended_all_the_same() {
    // Behind this script, no signal but the last reaches QEMU.
    let sandbox = Sandbox::scripted(b"~{^");
    sandbox.write_script("qemu-system-riscv64", "trap '' TERM\nqemu-system-riscv64 \"$@\"\nexit");
    let flags = ["--qemu", "./qemu-system-riscv64", "--qemu-arg", "-pidfile pid"];
    let qperf = sandbox.start_profile(&flags);
    sandbox.await_bytes("run/qperf.bin", 4000);
    let qemu = sandbox.await_pid("pid");
    kill_process(qemu, Signal::STOP).unwrap();
    kill_process(Pid::from_child(&qperf), Signal::TERM).unwrap();
    Printed::expecting(0, qperf.wait_with_output().unwrap()).says(&["last samples are missing"]);
    wait_until("QEMU's end", || has_ended(qemu));
}

#[test]
fn a_folder_in_use_is_refused_and_numbered_runs_do_not_collide() {
    let (sandbox, qperf, _) = hanging();
    sandbox.profile(1, &[]).says(&["another qperf is using run"]);
    interrupt(qperf);
    sandbox.write("short.elf", fs::read(Sandbox::scripted(b"~").path("guest.elf")).unwrap());
    let both = [0, 1].map(|_| sandbox.command(&["--elf", "short.elf"]).spawn().unwrap());
    for run in both {
        Printed::expecting(0, run.wait_with_output().unwrap());
    }
    for (run, folder) in [("1", "0001"), ("0002", "0002"), ("latest", "target/qperf/000")] {
        let printed = sandbox.exits(0, &["report", run]).stdout;
        assert!(printed.lines().last().unwrap().contains(folder), "{run}: {printed}");
    }
    for folder in ["0001", "0002"] {
        let folded = sandbox.folded(&format!("target/qperf/{folder}/stack.folded"));
        assert!(folded.with("work").total() > 0, "{folder}");
    }
    sandbox.exits(1, &["report", "3"]).says(&["there is no run 3"]);
}

#[test]
fn a_reused_folder_loses_its_stale_files_and_keeps_the_users() {
    let sandbox = Sandbox::scripted(b"A~B");
    sandbox.profile(0, &["--start-marker", "A", "--focus", "work"]);
    sandbox.exits(0, &["diff", "run", "run"]);
    sandbox.write("run/notes.txt", "mine");
    sandbox.write("run/stack.mine.folded", "mine 1");
    let stale = ["run/stack.focus.folded", "run/flamegraph.workload.svg", "run/diff.md"];
    assert_eq!(stale.map(|name| sandbox.path(name).exists()), [true; 3]);
    sandbox.profile(0, &[]);
    assert_eq!(stale.map(|name| sandbox.path(name).exists()), [false; 3]);
    assert_eq!(
        [sandbox.read("run/notes.txt"), sandbox.read("run/stack.mine.folded")],
        ["mine", "mine 1"]
    );

    sandbox.write("docs/report.md", "mine");
    sandbox
        .exits(1, &["--elf", "guest.elf", "--out", "docs"])
        .says(&["did not write docs/report.md"]);
    assert_eq!(sandbox.read("docs/report.md"), "mine");
    sandbox
        .exits(1, &["--elf", "guest.elf", "--out", "guest.elf/run"])
        .says(&["cannot create guest.elf/run"]);
}

#[test]
fn paths_with_commas_spaces_and_great_length_work() {
    let sandbox = Sandbox::scripted(b"~{~~}");
    let long = format!("a, b,,c/{}", "long ".repeat(30));
    sandbox.write(&format!("{long}/k,1 .elf"), fs::read(sandbox.path("guest.elf")).unwrap());
    let short = tempfile::Builder::new().prefix("a,b c").tempdir_in("/tmp").unwrap();
    for temporary in [sandbox.path(&long), short.path().into()] {
        let mut qperf = sandbox.command(&[
            "--elf",
            &format!("{long}/k,1 .elf"),
            "--out",
            &format!("{long}/run"),
        ]);
        Printed::expecting(0, qperf.env("TMPDIR", temporary).output().unwrap());
        sandbox.exits(0, &["report", &format!("{long}/run"), "--out", "run"]);
        assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    }
    assert_eq!(fs::read_dir(short.path()).unwrap().count(), 0, "nothing is left behind");
}

#[test]
fn a_qemu_that_cannot_be_used_gets_one_message_with_the_cure() {
    let sandbox = Sandbox::scripted(b"~");
    sandbox.profile(0, &[]);
    let earlier = sandbox.contents("run");
    let refuses = |arguments: &[&str], parts: &[&str]| {
        let printed = sandbox.profile(1, arguments);
        printed.says(parts);
        assert_eq!(printed.stderr.matches("error:").count(), 1, "{}", printed.stderr);
        assert!(sandbox.contents("run") == earlier, "the earlier run was touched");
    };
    let mock = |name: &str, version: &str| {
        let answer = format!("echo 'QEMU emulator version {version}'");
        let script = format!(
            "if [ \"$1\" = --version ]; then {answer}; else echo 'qemu: -plugin: invalid option' >&2; exit 1; fi"
        );
        sandbox.write_script(name, &script);
        text(&sandbox.path(name))
    };
    refuses(&["--qemu", "no-such-qemu"], &["was not found", "install your system's QEMU"]);
    refuses(
        &["--qemu", &mock("old", "6.2.0")],
        &["QEMU 6.2.0", "at least 7.2", "install your system's QEMU"],
    );
    refuses(&["--qemu", &mock("bare", "10.0.0")], &["without plugin support", "--enable-plugins"]);
    refuses(&["--qemu-arg=-enable-kvm"], &["kvm", "remove -enable-kvm"]);

    refuses(
        &["--qemu-arg", "-device no-such-device"],
        &["did not start the guest", "no-such-device"],
    );
    refuses(
        &["--qemu", "qemu-system-aarch64", "--qemu-arg", "-M none"],
        &["did not start", "needs qemu-system-riscv64"],
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::scripted(b"~");
    sandbox.write("image.bin", "raw");
    sandbox.write("empty", "");
    sandbox.write("cut.elf", &fs::read(sandbox.path("guest.elf")).unwrap()[..200]);
    for (elf, cause) in [
        ("missing", "cannot read"),
        ("image.bin", "not an ELF"),
        ("empty", "not an ELF"),
        ("cut.elf", "damaged"),
        (".", "not a file"),
    ] {
        sandbox.exits(1, &["--elf", elf]).says(&[elf, cause]);
    }
    sandbox.profile(1, &["--arch", "aarch64"]).says(&["is for riscv64"]);
    sandbox.exits(2, &[""; 0]).says(&["--elf"]);
    for (flag, named) in [
        ("--period=0", "--period"),
        ("--timeout=-1", "--timeout"),
        ("--start-marker=", "--start-marker"),
        ("--workload=ls", "--shell-prefix"),
        ("--fail-on=(", "--fail-on"),
    ] {
        sandbox.profile(2, &[flag]).says(&[named]);
    }
    assert!(!sandbox.path("target").exists() && !sandbox.path("run").exists());
}

#[test]
fn a_truncated_or_damaged_recording_keeps_what_is_readable_and_any_other_file_is_refused() {
    let sandbox = Sandbox::scripted(b"~~~~~~~~");
    sandbox.profile(0, &["--period", "100"]);
    let (whole, total) = (
        fs::read(sandbox.path("run/qperf.bin")).unwrap(),
        sandbox.folded("run/stack.folded").total(),
    );
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 0xff;
    for damaged in [&whole[..whole.len() / 2], &flipped] {
        sandbox.write("run/qperf.bin", damaged);
        sandbox.exits(0, &["report", "run"]).says(&["recording is damaged"]);
        assert!((total / 3..total).contains(&sandbox.folded("run/stack.folded").total()));
    }
    for other in [&b""[..], b"main;work 100\n"] {
        sandbox.write("run/qperf.bin", other);
        sandbox.exits(1, &["report", "run"]).says(&["not a qperf recording"]);
    }
}

#[test]
fn ctrl_c_at_any_stage_leaves_the_earlier_run_or_a_whole_new_one() {
    let sandbox = Sandbox::scripted(b"~~~~~~~~{~~~~~~~~}~~~~~~~~");
    let arguments =
        ["--elf", "guest.elf", "--out", "run", "--period", "500", "--post-timeout", "60"];
    let mut delay = Duration::ZERO;
    sandbox.profile(0, &[]);
    // The signal comes later in each round, until qperf has finished before it.
    loop {
        let earlier = sandbox.contents("run");
        let mut qperf =
            sandbox.command(&arguments).args(["--qemu-arg", "-pidfile pid"]).spawn().unwrap();
        thread::sleep(delay);
        let is_too_late = qperf.try_wait().unwrap().is_some();
        if !is_too_late {
            kill_process(Pid::from_child(&qperf), Signal::INT).unwrap();
        }
        let output = qperf.wait_with_output().unwrap();
        // QEMU removes this file, unless it is ended before it has got going.
        let left =
            fs::read_to_string(sandbox.path("pid")).ok().and_then(|id| id.trim().parse().ok());
        assert!(left.and_then(Pid::from_raw).is_none_or(has_ended), "after {delay:?}: {output:?}");
        let _ = fs::remove_file(sandbox.path("pid"));
        if output.status.success() {
            assert_ne!(sandbox.json("run/window.json")["end"]["reason"], "unfinished");
            assert_eq!(sandbox.json("run/resolve.stats.json")["dropped_samples"], 0);
        } else {
            assert!(sandbox.contents("run") == earlier, "after {delay:?}: {output:?}");
        }
        if is_too_late {
            break assert_eq!(work_per_phase(&sandbox), [8, 8, 8]);
        }
        delay += delay / 4 + Duration::from_millis(2);
    }
}
