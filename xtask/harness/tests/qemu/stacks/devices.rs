//! The plugin must not read a device, even where the guest's stack pointer or a hook's name points
//! at one. QEMU's trace of device reads shows whether it does.

use qperf_ci::guests::Build;
use qperf_ci::{QemuRelease, Target};

use crate::support::{Sandbox, quick_boot, text, tools};

fn assert_only_the_guest_reads(target: Target, more: &[&str]) {
    let device = match target {
        Target::Riscv64 | Target::Riscv32 | Target::Loongarch64 => "name 'serial'",
        Target::X86_64 | Target::I386 => "name 'ioapic'",
        Target::Aarch64 | Target::Arm | Target::CortexM => "name 'pl011'",
    };
    let guest = Build::new(target, "device_stack.c").flags(&["-g", "-fomit-frame-pointer"]);
    let sandbox = Sandbox::with(&guest);
    let trace = ["--qemu-arg=-d trace:memory_region_ops_read", "--qemu-arg=-D reads.log"];
    let flags = ["--period", "50", "--timeout", "120"];
    sandbox.profile(0, &[&flags[..], &trace, quick_boot(target), more].concat());

    let name = target.name();
    assert_eq!(sandbox.read("run/console.log"), "done\n", "{name}");
    assert_eq!(sandbox.read("reads.log").matches(device).count(), 1, "{name}");
    let folded = sandbox.folded("run/stack.folded");
    folded.with("[unknown caller]").with("with_stack").assert_samples(100, 50, name);
    folded.with("guest_main").with("in_memory").with("with_stack").assert_samples(700, 50, name);
}

#[test]
fn no_read_of_the_plugins_reaches_a_device_with_or_without_an_mmu() {
    Target::ALL.into_iter().for_each(|target| assert_only_the_guest_reads(target, &[]));
}

#[test]
fn no_read_reaches_a_device_where_the_monitor_must_find_the_vcpu() {
    assert_only_the_guest_reads(Target::Arm, &["--deterministic", "--smp=2"]);
}

#[test]
#[ignore = "downloads QEMU"]
fn no_read_reaches_a_device_on_the_newest_qemu() {
    for target in Target::ALL {
        let qemu = text(&tools().qemu_release(QemuRelease::V11_1, target).unwrap());
        assert_only_the_guest_reads(target, &["--qemu", &qemu]);
    }
}
