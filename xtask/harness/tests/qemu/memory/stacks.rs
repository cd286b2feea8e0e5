//! The depth of stacks, against what `depth.c` and `threads.c` read from their own stack pointers.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};
use serde_json::{Value, json};

use super::{guest, measure, rows, stack};
use crate::support::Sandbox;

/// The guest must have one stack, as deep as it says, whose frames add up and end in these functions.
#[track_caller]
fn assert_depth(target: Target, guest: &Build, ending: &str) -> Value {
    let sandbox = Sandbox::with(guest);
    measure(&sandbox, target, 0, "--deterministic");
    let (report, rows) = (sandbox.json("run/report.json"), rows(&sandbox, "run/stack-usage.csv"));
    let depth =
        report["metrics"]["depth"].as_u64().unwrap_or_else(|| panic!("{guest:?}: {rows:?}"));
    let is_right = rows.len() == 1
        && rows[0].starts_with(&format!("stack of _start,{depth},_start;guest_main;middle;"));
    assert!(is_right && rows[0].ends_with(ending), "{guest:?}: {depth} in {rows:?}");
    let frames = report["stacks"][0]["frames"].as_array().unwrap();
    assert_eq!(frames.iter().map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>(), depth);
    frames.last().unwrap().clone()
}

#[test]
fn a_frame_counts_to_the_byte_although_it_is_never_written() {
    for target in Target::ALL {
        let leaf = assert_depth(target, &guest(target, "depth.c", ""), "middle;leaf");
        assert!((1000..1040).contains(&leaf["bytes"].as_u64().unwrap()), "{target:?}: {leaf}");
    }
}

#[test]
fn a_nested_interrupt_counts_on_the_stack_that_it_interrupts() {
    for target in Target::ALL {
        let ending = if target == Target::CortexM {
            "on_tick;on_tick;leaf"
        } else {
            "on_tick;trap_entry;on_tick;leaf"
        };
        assert_depth(target, &guest(target, "depth.c", "-DNESTED"), ending);
    }
}

/// QEMU leaves a block at a device access, and runs the rest as another.
#[test]
fn a_frame_counts_although_a_device_access_cuts_its_block_short() {
    for (target, timer) in [(Target::CortexM, "0xe000e018"), (Target::Riscv64, "0x200bff8")] {
        assert_depth(
            target,
            &guest(target, "depth.c", &format!("-DDEVICE={timer}")),
            "reads_device",
        );
    }
}

#[test]
fn frames_whose_size_is_computed_count_too() {
    for target in Target::ALL {
        assert_depth(target, &guest(target, "depth.c", "-DALLOCA"), "allocates");
        assert_depth(target, &guest(target, "depth.c", "-DALIGNED"), "aligns");
        assert_depth(target, &guest(target, "depth.c", "-DFRAME=20000 -O0"), "leaf");
    }
    for target in [Target::Riscv64, Target::CortexM, Target::Arm] {
        assert_depth(
            target,
            &guest(target, "depth.c", "-DALLOCA").compiler(Compiler::Gcc),
            "allocates",
        );
        assert_depth(
            target,
            &guest(target, "depth.c", "-DFRAME=20000 -Os").compiler(Compiler::Gcc),
            "leaf",
        );
    }
}

#[test]
fn deep_recursion_has_all_its_bytes_and_its_innermost_frames() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, "depth.c", "-DLEVELS=20000"));
    measure(&sandbox, Target::Riscv64, 0, "");
    let (report, row) =
        (sandbox.json("run/report.json"), rows(&sandbox, "run/stack-usage.csv").remove(0));
    assert!(
        row.starts_with(&format!(
            "stack of _start,{},_start;[truncated];recurses;",
            report["metrics"]["depth"]
        )),
        "{row}"
    );
    assert!(row.ends_with("recurses;leaf"), "{row}");
}

#[test]
fn a_stack_between_two_symbols_has_a_margin_and_its_overflow_fails_the_guest() {
    let sandbox = Sandbox::with(&guest(Target::Riscv32, "depth.c", "-DROOM=2048"));
    measure(&sandbox, Target::Riscv32, 0, "").shows(&["margin", "stack of _start"]);
    let report = sandbox.json("run/report.json");
    let (own, depth) = (stack(&report, "_start"), report["metrics"]["depth"].as_i64().unwrap());
    assert_eq!([&own["size"], &own["margin"]], [2048, 2048 - depth]);

    sandbox.build("guest.elf", &guest(Target::Riscv32, "depth.c", &format!("-DROOM={depth}")));
    measure(&sandbox, Target::Riscv32, 0, "");
    sandbox
        .build("guest.elf", &guest(Target::Riscv32, "depth.c", &format!("-DROOM={}", depth - 4)));
    measure(&sandbox, Target::Riscv32, 4, "").says(&["overflowed by 4", "middle", "leaf"]);
}

#[test]
fn a_stack_of_unknown_size_has_overflowed_once_it_reaches_a_variable() {
    let sandbox = Sandbox::with(&guest(Target::CortexM, "depth.c", "-DFRAME=32000"));
    measure(&sandbox, Target::CortexM, 0, "");
    assert!(stack(&sandbox.json("run/report.json"), "_start")["margin"].is_null());
    sandbox.build("guest.elf", &guest(Target::CortexM, "depth.c", "-DFRAME=33000"));
    measure(&sandbox, Target::CortexM, 4, "").says(&["a stack of 32,7", "overflowed", "leaf"]);
}

#[test]
fn each_task_and_the_interrupt_stack_have_their_own_depth_and_their_own_leaks() {
    use Target::{Aarch64, Arm, CortexM, Riscv32, Riscv64, X86_64};
    for target in [Riscv64, Riscv32, Aarch64, X86_64, Arm, CortexM] {
        let sandbox = Sandbox::with(&guest(target, "threads.c", ""));
        measure(&sandbox, target, 0, "--deterministic");
        let report = sandbox.json("run/report.json");
        let metric = |name: &str| report["metrics"][name].as_u64().unwrap();
        for name in ["deep", "shallow"] {
            let (own, size) = (
                stack(&report, name),
                if [Riscv32, Arm, CortexM].contains(&target) { 2048 } else { 4096 },
            );
            assert_eq!([&own["bytes"], &own["size"]], [metric(name), size], "{target:?}: {own}");
        }
        // AArch64's port rounds its handler's stack down to a page, and x86's is entered by a call.
        let top = (metric("top") - 4096) & if target == Aarch64 { !4095 } else { !0 };
        let handler =
            stack(&report, if target == X86_64 { "of switch_entry" } else { "interrupt stack" });
        assert_eq!(handler["bytes"], top - metric("handler"), "{target:?}: {handler}");
        assert_eq!(
            report["stacks"].as_array().unwrap().len(),
            4,
            "{target:?}: {}",
            report["stacks"]
        );

        assert_eq!(
            rows(&sandbox, "run/leaks.csv"),
            ["run,run_deep,5,50", "run,run_shallow,10,30"],
            "{target:?}"
        );
        assert_eq!(
            report["heap"][0]["peak"],
            json!({"allocations": 14, "bytes": 500 + 40 + 27}),
            "{target:?}"
        );
    }
}

#[test]
fn a_known_kernels_task_overflows_the_stack_that_its_own_data_gives_it() {
    let sandbox = Sandbox::with(&guest(Target::CortexM, "threads.c", "-DWITH_BOUNDS=1024"));
    let printed = measure(&sandbox, Target::CortexM, 4, "");
    let report = sandbox.json("run/report.json");
    let [deep, shallow] = ["deep", "shallow"].map(|name| report["metrics"][name].as_i64().unwrap());
    printed.says(&[&format!("1,024 bytes overflowed by {}", deep - 1024), "deep, at run_deep"]);
    assert_eq!(stack(&report, "shallow")["margin"], 1024 - shallow);
}
