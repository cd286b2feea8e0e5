//! A virtio disk that is read, written and read back, with eight requests in each kick.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::images;
use super::reruns::{Qemu, assert_guest_repeats, assert_repeats};
use crate::support::Sandbox;

const POLLED: &[&str] = &[];
const BY_INTERRUPT: &[&str] = &["-DBY_INTERRUPT"];

const LEGACY_MMIO: &[&str] = &["-device virtio-blk-device,drive=disk"];
const MMIO: &[&str] = &[LEGACY_MMIO[0], "-global virtio-mmio.force-legacy=false"];
const MMIO_AND_VCPUS: &[&str] = &[MMIO[0], MMIO[1], "-smp 3"];
const LEGACY_PCI: &[&str] = &["-device virtio-blk-pci,drive=disk,disable-modern=on"];
const PCI: &[&str] = &["-device virtio-blk-pci,drive=disk,disable-legacy=on"];

/// An image, and the argument that gives it to QEMU from the file `disk.img`.
#[derive(Clone, Copy)]
struct Drive {
    image: fn() -> Vec<u8>,
    argument: &'static str,
}

const RAW: Drive =
    Drive { image: images::raw, argument: "-drive file=disk.img,if=none,format=raw,id=disk" };
const QCOW2: Drive =
    Drive { image: images::qcow2, argument: "-drive file=disk.img,if=none,format=qcow2,id=disk" };
/// QEMU locks such a file for writing, which would keep runs from sharing it.
const BLOCKDEV: Drive = Drive {
    image: images::raw,
    argument: "-blockdev driver=raw,node-name=disk,file.driver=file,file.filename=disk.img,file.locking=off",
};

fn with_disk(target: Target, macros: &[&str], drive: Drive) -> Sandbox {
    let sandbox = Sandbox::with(&Build::new(target, "virtio_disk.c").flags(macros));
    sandbox.write("disk.img", (drive.image)());
    sandbox
}

fn assert_disk_repeats(
    qemu: Qemu,
    target: Target,
    waiting: &[&str],
    device: &[&str],
    drive: Drive,
) {
    let sandbox = with_disk(target, waiting, drive);
    let arguments = [&[drive.argument], device].concat();
    let mut flags = Vec::from_iter(arguments.iter().flat_map(|argument| ["--qemu-arg", argument]));
    flags.extend(["--post-timeout", "60"]);
    assert_guest_repeats(&sandbox, qemu, target, &flags);
    assert_right_answers(&sandbox, drive);
}

/// Every run printed what the first did, so each of them found the original data.
fn assert_right_answers(sandbox: &Sandbox, drive: Drive) {
    let console = sandbox.read("run/console.log");
    assert!(console.contains("read the original data\r\nread back what was written"), "{console}");
    let orders = console.lines().find_map(|line| line.strip_prefix("order ")).unwrap();
    let sorted = |order: &str| {
        let mut requests = order.as_bytes().to_vec();
        requests.sort_unstable();
        requests
    };
    assert_eq!(Vec::from_iter(orders.split_whitespace().map(sorted)), [b"01234567"; 12]);
    let entries = sandbox.hotspots("workload", "entries");
    assert_eq!([entries["kick"], entries["transfer"], entries["check_and_invert"]], [12, 12, 8]);
    let is_unchanged = fs::read(sandbox.path("disk.img")).unwrap() == (drive.image)();
    assert!(is_unchanged, "the guest's writes reached the image");
}

#[test]
fn a_polled_disk_repeats_over_mmio() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, POLLED, LEGACY_MMIO, RAW);
}

#[test]
fn a_disk_that_interrupts_repeats_over_mmio() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, BY_INTERRUPT, MMIO, RAW);
}

#[test]
fn a_polled_disk_repeats_over_pci() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, POLLED, PCI, RAW);
}

#[test]
fn a_disk_that_interrupts_repeats_over_pci() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, BY_INTERRUPT, LEGACY_PCI, RAW);
}

#[test]
fn a_disk_that_is_kicked_through_an_io_port_repeats() {
    assert_disk_repeats(Qemu::OnPath, Target::X86_64, POLLED, LEGACY_PCI, RAW);
}

#[test]
fn a_polled_disk_repeats_beside_other_vcpus() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, POLLED, MMIO_AND_VCPUS, RAW);
}

#[test]
fn io_threads_that_cannot_be_fixed_get_a_warning() {
    let (sandbox, flags) = (Sandbox::scripted(b"^"), ["--deterministic", "--smp=2", "--timeout=2"]);
    assert!(!sandbox.profile(0, &flags).stderr.contains("I/O threads"));
    let own_loop = ["--qemu-arg=-object main-loop,id=mine"];
    sandbox.profile(0, &[&flags[..], &own_loop].concat()).says(&["I/O threads"]);
}

#[test]
fn a_write_that_fails_on_the_host_fails_the_run() {
    let sandbox = with_disk(Target::Riscv64, POLLED, RAW);
    let drive = format!("--qemu-arg={},readonly=on", RAW.argument);
    let flags = ["--deterministic", "--timeout", "120", &drive, "--qemu-arg", LEGACY_MMIO[0]];
    sandbox.profile(1, &flags).says(&["a request to the guest's disk failed", "read-only"]);
}

#[test]
fn a_qcow2_disk_repeats() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, POLLED, MMIO, QCOW2);
}

#[test]
fn a_disk_given_as_a_blockdev_repeats() {
    assert_disk_repeats(Qemu::OnPath, Target::Riscv64, POLLED, MMIO, BLOCKDEV);
}

#[test]
fn a_command_typed_on_a_disk_repeats_through_a_makefile() {
    let sandbox = with_disk(Target::Riscv64, &["-DTYPED", "-DBY_INTERRUPT"], RAW);
    let qemu = "qemu-system-riscv64 -M virt -bios none -nographic -nic none -kernel guest.elf";
    sandbox.write("Makefile", format!("qemu:\n\t{qemu} {} {}\n", RAW.argument, MMIO.join(" ")));
    let flags = ["--period", "997", "--timeout", "120", "--post-timeout", "60"];
    let typed = ["--shell-prefix", "sh> ", "--workload", "go", "--", "make", "qemu"];
    assert_repeats(&sandbox, 10, &[&flags[..], &typed].concat());
    assert_right_answers(&sandbox, RAW);
}

#[test]
#[ignore = "downloads QEMU"]
fn disks_repeat_on_the_newest_qemu() {
    for (waiting, device, drive) in [
        (POLLED, LEGACY_MMIO, RAW),
        (POLLED, MMIO_AND_VCPUS, RAW),
        (POLLED, PCI, BLOCKDEV),
        (BY_INTERRUPT, MMIO, QCOW2),
        (BY_INTERRUPT, PCI, RAW),
    ] {
        assert_disk_repeats(Qemu::Newest, Target::Riscv64, waiting, device, drive);
    }
}

#[test]
fn devices_and_disks_are_taken_in_every_spelling() {
    let sandbox = Sandbox::with(&Build::new(Target::X86_64, "counts.S"));
    sandbox.write("disk.img", images::raw());
    sandbox.write("folder/file", "");
    let in_json = r#"-device {"driver":"virtio-blk-pci","drive":"disk","iothread":"io"}"#;
    let inputs =
        ["keyboard", "mouse", "tablet", "iommu"].map(|it| format!("-device virtio-{it}-pci"));
    let folder = "-drive if=virtio,driver=vvfat,dir=folder,rw=on";
    for options in [
        &[RAW.argument, "-object iothread,id=io", in_json][..],
        &[RAW.argument, "-device ide-hd,id=ide,drive=disk", folder],
        &[RAW.argument, PCI[0], &inputs[0], &inputs[1], &inputs[2], &inputs[3]],
    ] {
        let options = options.iter().chain(&["-bios qboot.rom"]).flat_map(|it| ["--qemu-arg", it]);
        let flags = ["--deterministic", "--timeout=120"].into_iter().chain(options);
        let printed = sandbox.profile(0, &Vec::from_iter(flags));
        assert!(!printed.stderr.contains("may not repeat"), "{}", printed.stderr);
    }
}
