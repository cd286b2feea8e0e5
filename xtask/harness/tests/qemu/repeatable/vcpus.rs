//! Three vCPUs that contend for a spin lock, with no timer to end their turns.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::reruns::{Qemu, assert_guest_repeats};
use crate::support::{Sandbox, assert_near};

fn assert_contention_repeats(qemu: Qemu, target: Target) {
    let guest = Build::new(target, "contenders.c").flags(&["-DHARTS=3", "-DLENGTH=2500"]);
    let sandbox = Sandbox::with(&guest);
    let flags = ["--smp", "3", "--group-by", "cpu", "--post-timeout", "60"];
    assert_guest_repeats(&sandbox, qemu, target, &flags);

    assert!(sandbox.read("run/console.log").contains("no turn was lost"));
    assert_eq!(sandbox.hotspots("workload", "entries")["share"], 600);
    let folded = sandbox.folded("run/stack.workload.folded");
    assert!(folded.with("acquire").total() > 100_000, "no vCPU had to wait for the lock");
    let shares = folded.with("share");
    shares.assert_samples(2500, 997, "the work under the lock");
    for cpu in 0..3 {
        let percent = shares.percent(|stack| stack[0] == format!("cpu {cpu}"));
        let what = format!("cpu {cpu} of {}", target.name());
        assert_near(percent, f64::from(cpu + 1) * 100.0 / 6.0, 1.5, &what);
    }
}

#[test]
fn contending_vcpus_repeat_and_are_told_apart_on_riscv64() {
    assert_contention_repeats(Qemu::OnPath, Target::Riscv64);
}

#[test]
fn contending_vcpus_repeat_and_are_told_apart_on_aarch64() {
    assert_contention_repeats(Qemu::OnPath, Target::Aarch64);
}

#[test]
fn contending_vcpus_repeat_and_are_told_apart_on_x86_64() {
    assert_contention_repeats(Qemu::OnPath, Target::X86_64);
}

#[test]
fn contending_vcpus_repeat_and_are_told_apart_on_loongarch64() {
    assert_contention_repeats(Qemu::OnPath, Target::Loongarch64);
}

#[test]
#[ignore = "downloads QEMU"]
fn contending_vcpus_repeat_and_are_told_apart_on_the_newest_qemu() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64, Target::Loongarch64] {
        assert_contention_repeats(Qemu::Newest, target);
    }
}

/// Before QEMU 11.0 the RCU thread has no name, and qperf knows it by its place.
#[test]
#[ignore = "downloads QEMU"]
fn the_rcu_thread_is_the_first_that_qemu_starts() {
    let (sandbox, qemu) = (Sandbox::scripted(b"up^"), Qemu::Newest.program(Target::Riscv64));
    let mut qperf = sandbox.start_profile(&["--qemu", &qemu, "--qemu-arg=-pidfile pid"]);
    sandbox.await_bytes("run/console.log", 2);
    let threads = fs::read_dir(format!("/proc/{}/task", sandbox.read("pid").trim())).unwrap();
    let name = fs::read_to_string(threads.flatten().nth(1).unwrap().path().join("comm"));
    qperf.kill().and_then(|()| qperf.wait()).unwrap();
    assert_eq!(name.unwrap(), "call_rcu\n");
}
