//! A host that holds up QEMU alone, and the states that must not be mistaken for that.

use std::fs;
use std::process::Child;
use std::thread;
use std::time::Duration;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use rustix::process::{Signal, kill_process};

use super::reruns::{COMPARED, assert_spun};
use crate::support::{Printed, Sandbox, interrupt};

const STALL: Duration = Duration::from_millis(1200);
const MAY_NOT_REPEAT: &str = "the run may not repeat: ";

fn shell(waiting: &[&str]) -> Sandbox {
    let guest = Build::new(Target::Riscv64, "ticking_shell.c").flags(&["-DLENGTH=200000"]);
    Sandbox::with(&guest.flags(waiting))
}

fn start_typing(sandbox: &Sandbox, folder: &str, command: &str, more: &[&str]) -> Child {
    let fixed =
        "--elf guest.elf --deterministic --exact --period 997 --timeout 120 --post-timeout 0.01";
    let flags = ["--out", folder, "--shell-prefix", "sh> ", "--workload", command];
    sandbox
        .command(&[&Vec::from_iter(fixed.split(' ')), &flags[..], more].concat())
        .spawn()
        .unwrap()
}

/// Stalls QEMU three times while a long command is typed.
fn assert_stalls_change_nothing(waiting: &[&str], keys: usize) {
    let (sandbox, command) = (shell(waiting), format!("{}www", "x".repeat(keys)));
    let steady = start_typing(&sandbox, "run", &command, &[]);
    let mut stalled =
        start_typing(&sandbox, "stalled", &command, &["--qemu-arg=-pidfile qemu.pid"]);
    for echoed in [keys / 8, keys / 3, keys / 2] {
        let has_echoed = || {
            sandbox.path("stalled/console.log").metadata().is_ok_and(|it| it.len() > echoed as u64)
        };
        while !has_echoed() && stalled.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        // QEMU removes the file as it ends, which it has if the host held up this test instead.
        let Ok(id) = fs::read_to_string(sandbox.path("qemu.pid")) else { break };
        let qemu = rustix::process::Pid::from_raw(id.trim().parse().unwrap()).unwrap();
        if kill_process(qemu, Signal::STOP).is_ok() {
            thread::sleep(STALL);
            let _ = kill_process(qemu, Signal::CONT);
        }
    }
    for qperf in [steady, stalled] {
        let printed = Printed::expecting(0, qperf.wait_with_output().unwrap());
        assert!(!printed.stderr.contains(MAY_NOT_REPEAT), "{}", printed.stderr);
    }
    for file in COMPARED {
        let [steady, stalled] = ["run", "stalled"].map(|it| sandbox.read(&format!("{it}/{file}")));
        assert_eq!(steady, stalled, "{file}");
    }
    assert_spun(&sandbox, "workload", "work", 3, 200_000);
}

#[test]
fn stalls_of_qemu_change_no_count_of_a_guest_that_halts() {
    assert_stalls_change_nothing(&["-DBY_INTERRUPT"], 600);
}

#[test]
fn stalls_of_qemu_change_no_count_of_a_guest_without_a_timer() {
    assert_stalls_change_nothing(&["-DBY_INTERRUPT", "-DTICKLESS"], 60);
}

#[test]
fn a_guest_that_ignores_a_running_timer_is_typed_to_with_a_warning() {
    let sandbox = shell(&["-DBY_INTERRUPT", "-DTICKLESS"]);
    let timer = [
        "--qemu-arg=-netdev hubport,id=hub,hubid=0",
        "--qemu-arg=-object filter-buffer,id=timer,netdev=hub,interval=1000",
    ];
    let output = start_typing(&sandbox, "run", "w", &timer).wait_with_output().unwrap();
    Printed::expecting(0, output).says(&[&format!("{MAY_NOT_REPEAT}a timer that does not wake")]);
    assert_spun(&sandbox, "workload", "work", 1, 200_000);
}

/// To reset the machine, QEMU's main loop waits for the vCPU that is held.
#[test]
fn a_guest_that_resets_is_let_go_each_time() {
    let sandbox = Sandbox::scripted(b"~A%");
    let qemu = "qemu-system-riscv64 -M virt -bios none -nic none -nographic -kernel guest.elf";
    let flags = ["--deterministic", "--"].into_iter().chain(qemu.split(' '));
    let qperf = sandbox.start_profile(&Vec::from_iter(flags));
    sandbox.await_bytes("run/console.log", 40);
    let printed = interrupt(qperf);
    assert!(!printed.stderr.contains(MAY_NOT_REPEAT), "{}", printed.stderr);
}
