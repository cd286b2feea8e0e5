//! Code that is not where it was linked, and several vCPUs.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use crate::stacks::{calls, is_right, percent_right};
use crate::support::{Sandbox, assert_near, demo};

#[test]
fn a_kernel_linked_elsewhere_is_booted_as_a_raw_image_and_found_by_its_bytes() {
    for address in [0xffff_ffc0_1234_5000, 0x1000] {
        // A jump table would hold the addresses at which it was linked.
        let guest = calls(Target::Riscv64, Compiler::Clang, false, true)
            .flags(&["-fno-jump-tables"])
            .at(address);
        let sandbox = Sandbox::with(&guest);
        sandbox.profile(0, &["--period", "53", "--qemu-arg", "-bios none", "--start-at", "run"]);
        percent_right(
            &sandbox.folded("run/stack.folded"),
            is_right,
            &format!("linked at {address:#x}"),
        );
        let offset = format!("{:#x}", 0x8000_0000_u64.wrapping_sub(address));
        assert_eq!(
            sandbox.json("run/report.json")["elfs"][0]["offsets"],
            serde_json::json!([offset])
        );
    }
}

#[test]
fn firmware_that_moves_itself_and_the_kernel_it_starts_share_one_profile() {
    let sandbox = Sandbox::new();
    sandbox.build(
        "firmware.elf",
        &Build::new(Target::Riscv64, "mover.c").flags(&["-DKERNEL=0x80400000"]),
    );
    sandbox.build(
        "kernel.elf",
        &Build::new(Target::Riscv64, "console.c").flags(&["-DSCRIPT=\"~\""]).at(0x8040_0000),
    );
    let qemu =
        "-- qemu-system-riscv64 -M virt -nographic -nic none -bios firmware.elf -kernel kernel.elf";
    let record = |elfs: &str| {
        sandbox
            .record(&format!("--period 1000 {elfs} {qemu}").split_whitespace().collect::<Vec<_>>())
    };
    let check = |is_firmware_walked: bool| {
        let folded = sandbox.folded("run/stack.folded");
        for (function, count) in [("before_the_move", 1e6), ("after_the_move", 2e6), ("work", 2e6)]
        {
            let callers =
                if is_firmware_walked || function == "work" { "_start;guest_main;" } else { "" };
            let weight = folded.weight(|stack| stack.join(";") == format!("{callers}{function}"));
            let is_found = is_firmware_walked || function != "after_the_move";
            assert_near(weight as f64, if is_found { count } else { 0.0 }, 3000.0, function);
        }
    };
    record("--elf kernel.elf --elf firmware.elf");
    check(true);
    // With no --elf, those that the command boots are used.
    record("");
    check(true);

    // Symbols that come after the recording can go by addresses only.
    record("--elf kernel.elf").says(&["no ELF holds"]);
    sandbox.exits(0, &["report", "run", "--elf", "firmware.elf"]).says(&["addresses alone"]);
    check(false);
    sandbox.exits(0, &["report", "run", "--elf", "firmware.elf@0x81234000"]);
    assert_eq!(
        sandbox.hotspots("run", "own").keys().collect::<Vec<_>>(),
        ["[unknown firmware code]", "after_the_move", "work"]
    );
}

#[test]
fn the_demo_is_named_and_unwound_on_every_architecture_before_and_after_paging() {
    for target in qperf_ci::demo::TARGETS {
        let sandbox = Sandbox::new();
        // In host time, the number of ticks would follow the host's speed.
        let flags = ["--deterministic", "--period", "10000", "--focus", "handle_tick"];
        sandbox.record(&[&["--elf", &demo(target)], &flags[..]].concat());
        let is_rooted =
            |stack: &[String]| ["_start", "start64", "task_entry"].contains(&stack[0].as_str());
        for view in ["boot", "workload", "post", "focus"] {
            let mut folded = sandbox.folded(&format!("run/stack.{view}.folded"));
            folded.0.retain(|(stack, _)| !(stack.len() == 1 && stack[0].ends_with(" code]")));
            let least = if view == "focus" { 5 } else { 100 };
            folded.assert_samples(least, 10_000, &format!("{} {view}", target.name()));
            assert!(
                folded.percent(is_rooted) >= 99.9,
                "{} {view}: {:?}",
                target.name(),
                folded.0.first()
            );
        }
        let offsets = &sandbox.json("run/report.json")["elfs"][0]["offsets"];
        // The demo runs at one address before paging, and at another after.
        assert_eq!(offsets.as_array().unwrap().len(), 2, "{}: {offsets}", target.name());
    }
}

#[test]
fn x86_firmware_in_real_and_protected_mode_gets_no_kernel_name() {
    let sandbox = Sandbox::with(&Build::new(Target::X86_64, "repeat.S"));
    sandbox.profile(0, &["--period", "100", "--group-by", "mode"]);
    let boot = sandbox.folded("run/stack.boot.folded");
    boot.assert_samples(10_000, 100, "the boot");
    assert!(boot.percent(|stack| stack == ["legacy", "[unknown legacy code]"]) > 99.99, "{boot:?}");
    sandbox
        .folded("run/stack.folded")
        .assert_each_stack(|stack| stack[0] == "kernel", "the workload");
}

pub fn assert_harts_are_told_apart(more_flags: &[&str]) {
    let sandbox = Sandbox::with(
        &Build::new(Target::Riscv64, "harts.c").flags(&["-DHARTS=4", "-DLENGTH=5000000"]),
    );
    for threads in ["thread=multi", "thread=single"] {
        let accel = format!("-accel tcg,{threads}");
        sandbox.profile(
            0,
            &[
                &["--smp", "4", "--qemu-arg", &accel, "--group-by", "cpu", "--period", "10000"],
                more_flags,
            ]
            .concat(),
        );
        let folded = sandbox.folded("run/stack.folded").with("share");
        assert_near(folded.total() as f64, 1e8, 1e5, "all the work");
        for cpu in 0..4 {
            let share = folded.percent(|stack| stack[0] == format!("cpu {cpu}"));
            assert_near(
                share,
                10.0 * f64::from(cpu + 1),
                1.0,
                &format!("cpu {cpu} with {threads}"),
            );
        }
    }
}

#[test]
fn four_harts_get_their_own_work_in_both_threading_modes() {
    assert_harts_are_told_apart(&[]);
}

#[test]
fn exact_counts_hold_on_many_harts_in_both_threading_modes() {
    let sandbox = Sandbox::with(
        &Build::new(Target::Riscv64, "harts.c").flags(&["-DHARTS=20", "-DLENGTH=10000"]),
    );
    let count = |threads: &str| {
        sandbox.profile(
            0,
            &["--exact", "--smp", "20", "--qemu-arg", &format!("-accel tcg,thread={threads}")],
        );
        assert_eq!(sandbox.hotspots("run", "entries")["share"], 20);
        sandbox.hotspots("run", "own")["share"]
    };
    let (multi, single) = (count("multi"), count("single"));
    assert_eq!(multi, single);
    assert_near(
        multi as f64,
        2.0 * 10_000.0 * 210.0,
        20.0 * 10.0,
        "two instructions a round, and a few a call",
    );
}

#[test]
fn where_nothing_tells_vcpus_on_one_thread_apart_none_is_named() {
    let sandbox = Sandbox::with(&Build::new(Target::Aarch64, "counts.S"));
    let flags = ["--smp", "2", "--qemu-arg", "-accel tcg,thread=single", "--group-by", "cpu"];
    sandbox.profile(0, &flags).says(&["shared a host thread"]);
    let folded = sandbox.folded("run/stack.folded");
    folded.assert_samples(150, 100_000, "the workload");
    folded.assert_each_stack(|stack| stack[0] == "[unknown cpu]", "two vCPUs on one thread");
}

#[test]
fn the_most_harts_that_the_board_has_are_told_apart() {
    let guest = Build::new(Target::Riscv64, "harts.c").flags(&["-DHARTS=512", "-DLENGTH=1000"]);
    let sandbox = Sandbox::with(&guest);
    sandbox.profile(0, &["--smp", "512", "--group-by", "cpu", "--period", "1000"]);
    let folded = sandbox.folded("run/stack.folded").with("share");
    for cpu in 0..512 {
        let weight = folded.with(&format!("cpu {cpu}")).total();
        assert_near(weight as f64, f64::from(2000 * (cpu + 1)), 2000.0, &format!("cpu {cpu}"));
    }
}
