//! A disk that is full or read-only. Mounting one takes a user namespace, which some hosts forbid.

use std::process::Command;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::repeatable::images;
use crate::support::{Printed, Sandbox};

/// Runs a script with a 4 MiB file system at `disk`, and copies that to `after`. In the script,
/// `qperf STATUS ARGUMENTS` must exit with that status, and `fill KIB` leaves that much free.
fn on_a_small_disk(sandbox: &Sandbox, script: &str) -> Printed {
    let script = format!(
        r#"set -e
        qperf() {{ wanted=$1; shift; status=0; "$QPERF" "$@" || status=$?; [ $status = "$wanted" ]; }}
        fill() {{ cat /dev/zero >>disk/filler || truncate -s "-$1K" disk/filler; }}
        mkdir disk; mount -t tmpfs -o size=4m none disk
        {script}
        cp -r disk after"#
    );
    let mut shell = Command::new("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", &script]).current_dir(sandbox.path(""));
    shell.env("GIT_CEILING_DIRECTORIES", env!("CARGO_TARGET_TMPDIR"));
    shell.env("QPERF", env!("CARGO_BIN_EXE_cargo-qperf")).env_remove("GITHUB_STEP_SUMMARY");
    Printed::expecting(0, shell.output().unwrap())
}

#[test]
#[ignore = "mounts a file system"]
fn a_disk_that_fills_up_ends_the_run_and_loses_no_sample() {
    let sandbox = Sandbox::scripted(b"~{^");
    let printed = on_a_small_disk(
        &sandbox,
        "qperf 1 --elf guest.elf --out disk/run --period 100 --timeout 120",
    );
    assert!(
        printed.stderr.contains("free some space") && printed.stderr.contains("disk/run"),
        "{}",
        printed.stderr
    );
    sandbox
        .exits(1, &["report", "after/run"])
        .says(&["disk was full", "rest of the run is missing"]);
    assert_eq!(sandbox.json("after/run/resolve.stats.json")["dropped_samples"], 0);
    assert!(sandbox.folded("after/run/stack.workload.folded").with("hang").total() > 0);
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_or_read_only_disk_harms_no_earlier_run_or_baseline() {
    let sandbox = Sandbox::scripted(b"{~}");
    sandbox.write("qperf.toml", "baselines = 'disk/baselines'\n[case.a]\nelf = 'guest.elf'");
    let printed = on_a_small_disk(
        &sandbox,
        "qperf 0 --elf guest.elf --out disk/run; qperf 0 check --save-baseline; cp -r disk before
        for free in 500 0; do
            fill $free
            qperf 1 --elf guest.elf --out disk/run
            qperf 1 --elf guest.elf --out disk/new
        done
        qperf 1 check --save-baseline
        rm disk/filler; mount -o remount,ro disk
        qperf 1 --elf guest.elf --out disk/run
        qperf 1 report disk/run
        qperf 0 report disk/run --out elsewhere
        diff -r before disk",
    );
    assert_eq!(printed.stderr.matches("free some space").count(), 5, "{}", printed.stderr);
    assert_eq!(printed.stderr.matches("that you may write in").count(), 2, "{}", printed.stderr);
}

#[test]
#[ignore = "mounts a file system"]
fn a_temporary_folder_with_no_room_for_the_guests_writes_ends_the_run_at_once() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "virtio_disk.c"));
    sandbox.write("disk.img", images::raw());
    // The disk fills up as QEMU starts. There is room for the empty overlays, but not for the writes.
    sandbox.write_script(
        "filling-qemu",
        r#"case "$*" in *qperf-qmp*) cat /dev/zero >>disk/filler 2>&-; truncate -s -800K disk/filler; esac
        exec qemu-system-riscv64 "$@""#,
    );
    let printed = on_a_small_disk(
        &sandbox,
        r#"mount -o remount,size=256m disk; export TMPDIR=/proc/$$/cwd/disk
        record() {
            qperf $1 --elf guest.elf --out run --deterministic --timeout 120 --qemu $2 \
                --qemu-arg "-drive file=disk.img,if=none,format=raw,id=disk,werror=$3" \
                --qemu-arg "-device virtio-blk-device,drive=disk"
        }
        for action in enospc report ignore; do
            record 1 ./filling-qemu $action; rm disk/filler
        done
        record 0 qemu-system-riscv64 enospc"#,
    );
    assert_eq!(printed.stderr.matches("/disk is full").count(), 3, "{}", printed.stderr);
    printed.says(&["set TMPDIR"]);
    assert!(sandbox.read("run/console.log").contains("read back what was written"));
}
