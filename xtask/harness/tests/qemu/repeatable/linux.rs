//! Debian's Linux, with a command typed at its shell that works on an ext4 virtio disk.

use std::fs;

use qperf_ci::{Target, linux, linux_disk};

use super::reruns::assert_repeats;
use crate::support::{Sandbox, text, tools};

fn assert_linux_repeats(target: Target, vcpus: usize) {
    let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), target).unwrap());
    let disk = linux_disk::fetch(&tools(), target).unwrap();
    let image = fs::read(&disk.image).unwrap();
    sandbox.write("disk.img", &image);
    let flags = [
        ["--elf", &text(&linux.vmlinux)],
        ["--image", &text(&linux.image)],
        ["--smp", &vcpus.to_string()],
        ["--qemu-arg", &format!("-initrd {}", text(&disk.initrd))],
        ["--qemu-arg", &format!("-append console={} panic=-1", linux.console)],
        ["--qemu-arg", &format!("-drive {}", linux_disk::drive("disk.img".as_ref()))],
        ["--qemu-arg", &format!("-device {}", disk.device)],
        ["--shell-prefix", linux::PROMPT],
        ["--workload", linux_disk::WORKLOAD],
        ["--group-by", "cpu"],
        ["--timeout", "900"],
        ["--post-timeout", "0.01"],
    ];
    assert_repeats(&sandbox, 3, flags.as_flattened());

    assert!(sandbox.read("run/console.log").contains(linux_disk::SUCCESS));
    assert!(fs::read(sandbox.path("disk.img")).unwrap() == image, "the image was written to");
    let entries = sandbox.hotspots("workload", "entries");
    // Each of three rounds makes and removes 204 files.
    assert_eq!([entries["ext4_create"], entries["ext4_unlink"]], [612, 612]);
    assert!(entries["submit_bio"] > 600, "the files did not come from the disk");
    let folded = sandbox.folded("run/stack.workload.folded");
    for cpu in 0..vcpus {
        folded.with(&format!("cpu {cpu}")).assert_samples(100, 100_000, "a vCPU");
    }
}

#[test]
#[ignore = "downloads Linux"]
fn linux_repeats_on_a_disk_with_one_vcpu() {
    assert_linux_repeats(Target::Aarch64, 1);
}

#[test]
#[ignore = "downloads Linux"]
fn linux_repeats_on_a_disk_with_two_vcpus() {
    assert_linux_repeats(Target::Aarch64, 2);
}
