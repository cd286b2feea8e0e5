//! A typed command, at a shell that never powers off.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::reruns::{Qemu, assert_guest_repeats, assert_spun};
use crate::support::Sandbox;

const POLLED: &[&str] = &[];
const BY_INTERRUPT: &[&str] = &["-DBY_INTERRUPT"];
const WITHOUT_A_TIMER: &[&str] = &["-DBY_INTERRUPT", "-DTICKLESS"];

fn assert_typing_repeats(qemu: Qemu, waiting: &[&str]) -> Sandbox {
    let guest = Build::new(Target::Riscv64, "ticking_shell.c").flags(&["-DLENGTH=200000"]);
    let sandbox = Sandbox::with(&guest.flags(waiting));
    let flags = ["--shell-prefix", "sh> ", "--workload", "w w w", "--post-timeout", "0.01"];
    assert_guest_repeats(&sandbox, qemu, Target::Riscv64, &flags);
    assert!(sandbox.read("run/console.log").starts_with("sh> w w w\r\nhistory "));
    assert_spun(&sandbox, "workload", "work", 3, 200_000);
    sandbox
}

/// The board's timer ticks about once in 20,000 instructions.
fn assert_ticked(sandbox: &Sandbox) {
    let ticks = sandbox.hotspots("workload", "entries")["on_tick"];
    assert!((55..=70).contains(&ticks), "there were {ticks} ticks");
}

#[test]
fn polled_keys_repeat_and_so_does_the_polling_after_the_command() {
    let sandbox = assert_typing_repeats(Qemu::OnPath, POLLED);
    assert_ticked(&sandbox);
    assert!(sandbox.folded("run/stack.post.folded").with("await_count").total() > 0);
}

#[test]
fn keys_that_interrupt_a_sleeping_guest_repeat() {
    assert_ticked(&assert_typing_repeats(Qemu::OnPath, BY_INTERRUPT));
}

#[test]
fn keys_repeat_when_nothing_else_wakes_the_guest() {
    assert_typing_repeats(Qemu::OnPath, WITHOUT_A_TIMER);
}

#[test]
fn every_schedule_enters_its_command_when_nothing_else_wakes_the_guest() {
    let guest = Build::new(Target::Riscv64, "ticking_shell.c").flags(&["-DLENGTH=200000"]);
    let sandbox = Sandbox::with(&guest.flags(WITHOUT_A_TIMER));
    let typing = ["--shell-prefix", "sh> ", "--workload", "w w w", "--post-timeout", "0.01"];
    sandbox.profile(0, &[&typing[..], &["--exact", "--schedules", "3"]].concat());
    assert_spun(&sandbox, "workload", "work", 3, 200_000);
    assert!(sandbox.path("run/schedules.json").exists());
}

#[test]
#[ignore = "downloads QEMU"]
fn keys_repeat_on_the_newest_qemu() {
    for waiting in [POLLED, BY_INTERRUPT, WITHOUT_A_TIMER] {
        assert_typing_repeats(Qemu::Newest, waiting);
    }
}
