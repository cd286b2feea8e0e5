//! `--lock` on `timed_locks.c`.

use qperf_ci::Target;

use super::{TARGETS, Table, guest, profile, reported, stack_of};
use crate::support::assert_near;

const FLAGS: &str = "--smp 3 --lock acquire,release --lock mask,unmask";

#[test]
fn three_vcpus_give_exact_acquisitions_and_their_own_hold_times() {
    for target in TARGETS {
        // Without DWARF, its instructions show that `mask` takes no lock.
        for (macros, mode) in [("-DHARTS=3 -g", ""), ("-DHARTS=3", "--deterministic")] {
            let (sandbox, what) =
                (guest(target, "timed_locks.c", macros), format!("{target:?} {mode}"));
            let printed = profile(&sandbox, target, &format!("{FLAGS} {mode}"));
            assert!(!printed.stderr.contains("release"), "{}", printed.stderr);
            let locks = Table::read(&sandbox, "run/locks.csv", "workload");
            assert_eq!(locks.names(), ["big_lock", "mask", "small_locks+0x20"], "{what}");
            for (name, count, total, most) in [
                ("big_lock", 600, 600.0 * 10_001.0, 10_001.0),
                ("mask", 1200, 600.0 * 10_001.0, 10_001.0),
                ("small_locks+0x20", 601, 600.0 * 2001.0 + 60_001.0, 60_001.0),
            ] {
                let [acquisitions, hold, longest] =
                    locks.get(name, ["acquisitions", "hold_total", "hold_max"]);
                assert_eq!(acquisitions, count, "{name} on {what}");
                assert_near(
                    hold as f64,
                    total,
                    total / 100.0,
                    &format!("holds of {name} on {what}"),
                );
                assert_near(
                    longest as f64,
                    most,
                    most / 100.0,
                    &format!("the longest hold of {name} on {what}"),
                );
            }
            assert_eq!(locks.get("mask", ["wait_total", "wait_max"]), [2400, 2], "{what}");
            // A time slice is longer than a hold time, so one slice ends while the lock is held, and the next vCPU spins.
            let [waited] = locks.get("big_lock", ["wait_max"]);
            assert!(mode.is_empty() || waited > 30_000, "{waited} on {what}");

            let small = reported(&sandbox, "locks", ("lock", "small_locks+0x20"));
            assert!(
                stack_of(&small["longest_holds"][0]).ends_with("guest_main;hog;release"),
                "{small}"
            );
            assert_eq!(small["longest_holds"][0]["cpu"], 2, "{what}");
            assert!(stack_of(&small["longest_waits"][0]).ends_with(";acquire"), "{small}");
        }
    }
}

#[test]
fn a_pair_that_does_not_match_is_warned_of() {
    let sandbox = guest(Target::Riscv64, "timed_locks.c", "-DHARTS=1");
    profile(&sandbox, Target::Riscv64, "--lock acquire,work")
        .says(&["401 of 401 acquisitions had no release", "acquire:none"]);
    assert!(
        sandbox
            .read("run/locks.csv")
            .starts_with("phase,lock,acquisitions,wait_total,wait_max,hold_total,hold_max,")
    );
    profile(&sandbox, Target::Riscv64, "--lock acquire:none,release");
    assert_eq!(
        Table::read(&sandbox, "run/locks.csv", "workload").get("acquire", ["acquisitions"]),
        [401]
    );
}

#[test]
fn vcpus_that_cannot_be_told_apart_give_no_figures() {
    let sandbox = guest(Target::Aarch64, "timed_locks.c", "-DHARTS=1");
    let flags = ["--smp=2", "--lock=acquire,release", "--qemu-arg=-accel tcg,thread=single"];
    sandbox.profile(0, &flags).says(&["could not be told apart"]);
    assert!(Table::read(&sandbox, "run/locks.csv", "workload").names().is_empty());
}
