//! Other code at the same address, and other programs in the same run.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{assert_whole_stacks, stacks_of};
use crate::repeatable::assert_repeats;
use crate::support::{Sandbox, quick_boot};

const COUNTED: [&str; 4] = ["--deterministic", "--exact", "--period", "53"];

/// The instructions of so many calls of a worker.
fn worker(calls: u64, rounds: u64) -> u64 {
    calls * (2 * rounds + 1)
}

fn entry_of(sandbox: &Sandbox, elf: &str) -> u32 {
    u32::from_le_bytes(*sandbox.bytes(elf)[24..].first_chunk().unwrap())
}

#[test]
fn each_overlay_has_its_own_names_and_counts() {
    for target in [Target::CortexM, Target::Riscv32, Target::Aarch64, Target::X86_64] {
        let sandbox = Sandbox::with(&Build::new(target, "overlays.c").script("overlays.ld"));
        sandbox.profile(0, &[&COUNTED, quick_boot(target)].concat());
        let entries = sandbox.hotspots("run", "entries");
        for (function, calls, more) in [("decode", 10, 2), ("render", 30, 0)] {
            let stack = format!("_start;guest_main;run;{function}");
            let total = worker(calls, 5000) + calls * more;
            assert_eq!(stacks_of(&sandbox, function), [(stack, total)], "{}", target.name());
            assert_eq!(entries[function], calls, "{}", target.name());
        }
    }
}

#[test]
fn an_application_has_a_root_of_its_own_however_its_loader_starts_it() {
    for (target, address, instructions) in
        [(Target::CortexM, 0x8000, ["bx", "blx"]), (Target::Riscv64, 0x8040_0000, ["jr", "jalr"])]
    {
        for how in instructions {
            let (sandbox, source) =
                (Sandbox::new(), Build::new(target, "boot_loader.c").flags(&["-g"]));
            sandbox.build("app.elf", &source.clone().at(address).entry("application"));
            let slot = format!("-DSLOT={}UL", entry_of(&sandbox, "app.elf"));
            sandbox.build("guest.elf", &source.flags(&[&slot, &format!("-DHOW=\"{how}\"")]));
            sandbox.objcopy(&["-Obinary", "-j.text", "app.elf", "app.bin"]);
            let loader = format!("--qemu-arg=-device loader,file=app.bin,addr={address}");
            sandbox.profile(0, &[&COUNTED[..], &["--elf", "app.elf", &loader]].concat());
            let found = sandbox.folded("run/stack.folded").0.into_iter();
            let found = found.filter(|(stack, _)| stack.last().unwrap().starts_with("checksum"));
            assert_eq!(
                Vec::from_iter(found.map(|(stack, weight)| (stack.join(";"), weight))),
                [
                    ("_start;guest_main;verify;checksum".into(), worker(1, 100_000)),
                    ("application;transmit;checksum [app.elf]".into(), worker(1, 300_000)),
                ],
                "{how}"
            );
            assert_whole_stacks(&sandbox, how);
        }
    }
}

#[track_caller]
fn assert_both_worlds_are_counted(sandbox: &Sandbox, inner: &[&str]) {
    let (entries, own) = (sandbox.hotspots("run", "entries"), sandbox.hotspots("run", "own"));
    for (function, rounds) in [("compute", 3000), ("protect", 1000)] {
        assert_eq!((entries[function], own[function]), (50, worker(50, rounds)), "{function}");
    }
    assert_eq!((entries["request"], entries["serve"]), (50, 50));
    let folded = sandbox.folded("run/stack.folded");
    folded.with("compute").assert_each_stack(|it| it == [inner, &["compute"]].concat(), "inner");
    let outer = ["request", "gate", "serve", "protect"];
    folded.with("protect").assert_each_stack(|it| it == [inner, &outer].concat(), "outer");
    assert_whole_stacks(sandbox, "two worlds");
}

#[test]
fn two_privilege_levels_may_have_other_code_at_one_address() {
    let source = Build::new(Target::Riscv64, "worlds.c");
    let sandbox = Sandbox::with(&source);
    sandbox.build("inner.elf", &source.flags(&["-DINNER"]));
    sandbox.objcopy(&["-Obinary", "inner.elf", "inner.bin"]);
    let inner = ["--elf", "inner.elf", "--qemu-arg=-device loader,file=inner.bin,addr=0x80400000"];
    sandbox.profile(0, &[&COUNTED[..], &inner].concat());
    assert_both_worlds_are_counted(&sandbox, &["_start [inner.elf]", "guest_main [inner.elf]"]);
}

#[test]
fn calls_between_the_security_states_are_followed() {
    let (sandbox, source) = (Sandbox::new(), Build::new(Target::CortexM, "worlds.c"));
    let source = source.flags(&["-mcpu=cortex-m33", "-mfloat-abi=soft"]);
    sandbox.build("inner.elf", &source.clone().flags(&["-DINNER"]).at(0x20_0000).entry("enter"));
    let entry = format!("-DENTRY={}", entry_of(&sandbox, "inner.elf"));
    sandbox.build("guest.elf", &source.flags(&[&entry]).at(0x1000_0000));
    sandbox.objcopy(&["-Obinary", "-j.text", "inner.elf", "inner.bin"]);
    let command = "--elf inner.elf -- qemu-system-arm -M mps2-an505 -nic none -nographic -no-reboot \
                   -kernel guest.elf -device loader,file=inner.bin,addr=0x10200000";
    sandbox.profile(0, &[&COUNTED[..], &Vec::from_iter(command.split_whitespace())].concat());
    assert_both_worlds_are_counted(&sandbox, &["enter", "guest_main [inner.elf]"]);
}

#[test]
fn a_guest_that_resets_during_boot_repeats() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "reboots.c"));
    let command = "-- qemu-system-riscv64 -M virt -bios none -nographic -kernel guest.elf";
    assert_repeats(&sandbox, 2, &Vec::from_iter(command.split(' ')));
    assert_eq!(sandbox.read("run/console.log").matches("booting").count(), 2);
    assert_eq!(sandbox.json("run/report.json")["warnings"], serde_json::json!([]));
    for (phase, rounds) in [("boot", 100_000), ("workload", 200_000)] {
        assert_eq!(sandbox.hotspots(phase, "own")["work"], worker(1, rounds), "{phase}");
    }
    let stack = "_start;guest_main;work".into();
    assert_eq!(stacks_of(&sandbox, "work"), [(stack, worker(1, 200_000))]);
}
