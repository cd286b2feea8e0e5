//! Sampling that is started and stopped from outside, and the guest's console on a terminal.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use nix::pty::openpty;
use nix::sys::termios::{LocalFlags, tcgetattr};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{QEMU, words};
use crate::support::{Printed, Sandbox, assert_near, interrupt, wait_until};

/// Instructions in one `work` of the guest's shell.
const WORK: f64 = 2e6;

/// A user with a control folder of their own, so that tests do not see each other's guests.
struct User {
    sandbox: Sandbox,
    runtime: TempDir,
}

impl User {
    fn new(script: &[u8]) -> Self {
        Self { sandbox: Sandbox::scripted(script), runtime: TempDir::new_in("/tmp").unwrap() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(&words(line));
        command.env("XDG_RUNTIME_DIR", self.runtime.path());
        command
    }

    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> Printed {
        Printed::expecting(status, self.command(line).output().unwrap())
    }

    fn await_console(&self, qperf: &Child, text: &str) {
        let log = self.sandbox.path(&format!("target/qperf/live-{}/console.log", qperf.id()));
        wait_until(text, || fs::read_to_string(&log).is_ok_and(|log| log.contains(text)));
    }

    fn work_in(&self, run: &str) -> f64 {
        self.sandbox.folded(&format!("target/qperf/{run}/stack.folded")).with("work").total() as f64
            / WORK
    }
}

#[test]
fn a_run_has_only_the_traced_calls_between_its_start_and_its_stop() {
    let user = User::new(b"~~~$");
    let mut qperf =
        user.command("--elf guest.elf --interactive --paused --timeout 120 --trace work");
    let mut qperf = qperf.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut keyboard = qperf.stdin.take().unwrap();
    user.await_console(&qperf, "sh>");
    for (run, times) in [("0001", 2), ("0002", 3)] {
        user.exits(0, "start");
        write!(keyboard, "{}echo {run}\r", "work; ".repeat(times)).unwrap();
        user.await_console(&qperf, &format!("\n{run}\r\nsh>"));
        user.exits(0, "stop");
        write!(keyboard, "work; echo after{run}\r").unwrap();
        user.await_console(&qperf, &format!("\nafter{run}\r\nsh>"));
        let calls = user.sandbox.read(&format!("target/qperf/{run}/calls.csv"));
        assert!(calls.contains(&format!("\nrun,work,,{times},")), "{calls}");
    }
    interrupt(qperf);
}

#[test]
fn each_start_and_stop_makes_a_run_of_only_what_ran_in_between() {
    let user = User::new(b"~~~$");
    let mut qperf =
        user.command("--elf guest.elf --interactive --paused --timeout 120 --period 20000");
    let mut qperf = qperf.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut keyboard = qperf.stdin.take().unwrap();
    let mut work = |times: usize, name: &str| {
        write!(keyboard, "{}echo {name}\r", "work; ".repeat(times)).unwrap();
        user.await_console(&qperf, &format!("\n{name}\r\nsh>"));
    };
    user.await_console(&qperf, "sh>");
    user.exits(1, "stop").says(&["sampling is off"]);
    assert!(user.exits(0, "status").stdout.contains("paused  0 run(s)  guest.elf"));

    user.exits(0, "start");
    user.exits(1, "start").says(&["already on"]);
    assert!(user.exits(0, "status").stdout.contains("sampling for"));
    work(2, "one");
    let stopped = user.exits(0, "stop");
    assert!(
        stopped.stdout.ends_with("\ntarget/qperf/0001/flamegraph.html\n"),
        "{}",
        stopped.stdout
    );
    assert!(!stopped.stderr.contains("no end"), "{}", stopped.stderr);
    work(3, "unseen");
    user.exits(0, "start");
    work(5, "two");
    user.exits(0, "stop");
    user.exits(0, "start");
    work(1, "three");
    keyboard.write_all(b"off\r").unwrap();

    let printed = Printed::expecting(0, qperf.wait_with_output().unwrap());
    assert!(printed.stdout.contains("sh> \x1b[6n"), "the console is passed on as it is");
    for (run, times) in [("0001", 2.0), ("0002", 5.0), ("0003", 1.0)] {
        assert_near(user.work_in(run), times, 0.1, run);
    }
    assert_eq!(fs::read_dir(user.sandbox.path("target/qperf")).unwrap().count(), 3);
    user.exits(0, "report 1");
    assert_near(user.work_in("0001"), 2.0, 0.1, "the first run, reported again");
    user.exits(0, "diff 1 2");
    assert!(user.sandbox.read("target/qperf/0002/diff.md").contains("`work`"));
    user.exits(1, "status").says(&["no guest can be controlled"]);
}

#[test]
fn several_guests_are_told_apart_and_only_their_owner_reaches_them() {
    let user = User::new(b"up^");
    let [chosen, other] =
        [0, 1].map(|_| user.command("--elf guest.elf --paused --timeout 120").spawn().unwrap());
    [&chosen, &other].into_iter().for_each(|qperf| user.await_console(qperf, "up"));
    assert_eq!(user.exits(0, "status").stdout.lines().count(), 2);
    user.exits(2, "start").says(&["several guests", &format!("--pid {}", other.id())]);
    user.exits(1, "start --pid 1").says(&["process 1 is not a qperf"]);
    user.exits(0, &format!("start --duration 1 --pid {}", chosen.id()));
    assert!(user.sandbox.folded("target/qperf/0001/stack.folded").with("hang").total() > 0);

    let folder = fs::read_dir(user.runtime.path()).unwrap().next().unwrap().unwrap().path();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&folder), mode(&folder.join(chosen.id().to_string()))], [0o700, 0o600]);
    assert!(interrupt(chosen).stdout.contains("0001/flamegraph.html"));
    interrupt(other).says(&["nothing was recorded"]);

    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    user.exits(1, "status").says(&["open to other users"]);
    user.exits(2, "--elf guest.elf --paused --exact").says(&["--exact"]);
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let user = User::new(b"$");
    let (built, own) = ("--elf guest.elf", &*format!("-- sh -c '{QEMU} -nographic'"));
    for (guest, way_out) in [
        (built, Ok("off\r")),
        (built, Ok("\x01x")),
        (own, Ok("\x01x")),
        (built, Err(Signal::TERM)),
        (own, Err(Signal::KILL)),
    ] {
        let terminal = openpty(None, None).unwrap();
        let mode = || tcgetattr(&terminal.slave).unwrap();
        let before = mode();
        let mut qperf = user.command(&format!("--interactive --out run --timeout 60 {guest}"));
        let mut qperf = qperf.stdin(terminal.slave.try_clone().unwrap()).spawn().unwrap();
        user.await_console(&qperf, "sh>");
        assert!(
            !mode()
                .local_flags
                .intersects(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG)
        );
        let mut keyboard = File::from(terminal.master);
        match way_out {
            Ok(keys) => keyboard.write_all(keys.as_bytes()).unwrap(),
            Err(signal) => kill_process(Pid::from_child(&qperf), signal).unwrap(),
        }
        assert_eq!(qperf.wait().unwrap().success(), way_out != Err(Signal::KILL));
        assert!(!user.sandbox.read("run/run.json").contains("--timeout"));
        wait_until("the old mode", || mode() == before);
    }
}

/// QEMU moves its inline counters when a seventeenth vCPU starts.
#[test]
fn twenty_vcpus_can_be_started_and_stopped() {
    let user = User::new(b"up^");
    let qperf = user.command("--elf guest.elf --paused --smp 20 --timeout 120").spawn().unwrap();
    user.await_console(&qperf, "p");
    user.exits(0, "start --duration 1");
    interrupt(qperf);
    assert!(user.sandbox.folded("target/qperf/0001/stack.folded").total() > 0);
}

#[test]
fn a_qemu_started_by_hand_is_profiled_with_the_printed_argument() {
    let user = User::new(b"~BEGIN~~END~~~");
    let printed =
        user.exits(0, "plugin --elf guest.elf --start-marker BEGIN --stop-marker END --out 'a, b'");
    let script = format!(
        "{}timeout 60 {QEMU} -serial stdio -plugin \"$QPERF_PLUGIN\" >\"$QPERF_CONSOLE\"",
        printed.stdout
    );
    Printed::expecting(
        0,
        Command::new("sh")
            .args(["-c", &script])
            .current_dir(user.sandbox.path(""))
            .output()
            .unwrap(),
    );
    user.exits(0, "report 'a, b' --out run");
    assert_eq!(crate::markers::work_per_phase(&user.sandbox), [1, 2, 3]);
}

#[test]
fn a_qemu_started_by_hand_can_be_controlled_too() {
    let user = User::new(b"up^");
    let settings = File::create(user.sandbox.path("settings")).unwrap();
    let qperf = user.command("plugin --elf guest.elf --paused").stdout(settings).spawn().unwrap();
    wait_until("the settings", || user.sandbox.read("settings").contains("QPERF_CONSOLE"));
    let script = format!(
        ". ./settings; exec timeout 60 {QEMU} -serial stdio -plugin \"$QPERF_PLUGIN\" >\"$QPERF_CONSOLE\" </dev/null 2>qemu.log"
    );
    let mut qemu = Command::new("sh")
        .args(["-c", &script])
        .current_dir(user.sandbox.path(""))
        .spawn()
        .unwrap();
    user.await_console(&qperf, "up");
    user.exits(0, "start --duration 1");
    interrupt(qperf);
    kill_process(Pid::from_child(&qemu), Signal::TERM).unwrap();
    qemu.wait().unwrap();
    assert!(user.sandbox.folded("target/qperf/0001/stack.folded").with("hang").total() > 0);
}
