//! A guest that runs on after it has asked to power off, until QEMU gets round to stopping it.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::reruns::{Qemu, assert_guest_repeats, assert_spun};
use crate::support::Sandbox;

fn assert_end_repeats(qemu: Qemu, target: Target) {
    let sandbox = Sandbox::with(&Build::new(target, "lingerer.c").flags(&["-DLENGTH=200000"]));
    assert_guest_repeats(&sandbox, qemu, target, &["--post-timeout", "60"]);
    assert_spun(&sandbox, "post", "work", 1, 200_000);
    assert_eq!(sandbox.hotspots("post", "entries")["linger"], 1);
}

#[test]
fn the_end_repeats_when_a_store_asks_to_power_off() {
    assert_end_repeats(Qemu::OnPath, Target::Riscv64);
}

#[test]
fn the_end_repeats_when_an_io_port_asks_to_power_off() {
    assert_end_repeats(Qemu::OnPath, Target::X86_64);
}

#[test]
#[ignore = "downloads QEMU"]
fn the_end_repeats_on_the_newest_qemu() {
    for target in [Target::Riscv64, Target::X86_64, Target::Loongarch64] {
        assert_end_repeats(Qemu::Newest, target);
    }
}
