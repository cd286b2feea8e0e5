//! The event `trap`.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{TARGETS, Table, guest, profile, profile_with_ticks};
use crate::support::Sandbox;

/// The number of traps, by their cause and the two frames below the cause.
fn counts(sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (stack, weight) in sandbox.folded("run/stack.folded").0 {
        *counts.entry(stack[stack.len().saturating_sub(3)..].join(";")).or_default() += weight;
    }
    counts
}

#[test]
fn each_trap_is_counted_by_its_cause_on_the_stack_that_took_it() {
    for target in Target::ALL.into_iter().filter(|&it| it != Target::Loongarch64) {
        let sandbox = guest(target, "faults.c", "");
        profile_with_ticks(&sandbox, "--event trap").shows(&["0 task switches"]);
        let tick = match target {
            Target::Aarch64 | Target::Arm => "interrupt",
            Target::X86_64 | Target::I386 => "interrupt 32",
            _ => "timer interrupt",
        };
        // The guest for RISC-V runs as firmware.
        let call = if target == Target::Riscv64 { "firmware call" } else { "system call" };
        let caller = if target == Target::Arm { "[unknown caller]" } else { "guest_main" };
        let all = [
            ("await_ticks", tick, 40),
            ("call_kernel", call, 20),
            ("be_illegal", "illegal instruction", 10),
            ("fault", "page fault", 30),
        ];
        let expected = all.into_iter().take(if TARGETS.contains(&target) { 4 } else { 1 });
        let expected = expected
            .map(|(function, cause, count)| (format!("{caller};{function};[{cause}]"), count));
        assert_eq!(counts(&sandbox), BTreeMap::from_iter(expected), "{target:?}");
    }
}

#[test]
fn system_calls_stand_on_their_programs_under_other_page_tables() {
    for (target, address) in [
        (Target::Riscv64, 0x8100_0000),
        (Target::Riscv32, 0x8100_0000),
        (Target::Aarch64, 0x4100_0000),
    ] {
        let build = Build::new(target, "traps.c");
        let sandbox = Sandbox::with(&build);
        sandbox.build("user.elf", &build.flags(&["-DAS_PROGRAM"]).at(address));
        let mut flags = vec![
            "--elf=user.elf",
            "--qemu-arg=-device loader,file=user.elf",
            "--deterministic",
            "--event=trap",
            "--trace=serve_alpha",
            "--trace=serve_beta",
        ];
        flags.extend((target == Target::Aarch64).then_some("--qemu-arg=-cpu cortex-a76"));
        sandbox.profile(0, &flags);
        let (counts, calls) =
            (counts(&sandbox), Table::read(&sandbox, "run/calls.csv", "workload"));
        for task in ["alpha", "beta"] {
            let [served, unfinished] = calls.get(&format!("serve_{task}"), ["calls", "unfinished"]);
            let asked = counts[&format!("user_{task};user_asks;[system call]")];
            assert!(
                served > 100 && (0..2).contains(&(asked - served - unfinished)),
                "{asked} {served} on {target:?}"
            );
        }
        // The kernel ends after 600 traps from user mode, and each task may have one more under way.
        let from_user =
            sandbox.folded("run/stack.folded").weight(|it| it[it.len() - 2].starts_with("user_"));
        assert!((600..602).contains(&from_user), "{from_user} on {target:?}");
    }
    let sandbox = guest(Target::X86_64, "system_call.c", "");
    profile(&sandbox, Target::X86_64, "--event trap");
    assert_eq!(counts(&sandbox), [("guest_main;ask;[system call]".into(), 100)].into());
}
