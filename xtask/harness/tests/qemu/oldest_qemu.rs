//! The known answers on QEMU 7.2, whose plugin API shows neither registers nor memory.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use qperf_ci::guests::{Build, Compiler};
use qperf_ci::{QemuRelease, Target, repo_root};

use crate::stacks::{self, calls, is_right, percent_right};
use crate::support::{SHORT_SLICES, Sandbox, quick_boot, tested, text, tools, use_oldest_qemu};
use crate::{counted, kernels, linux, one_phase, placement, work};

fn qemu(target: Target) -> String {
    text(&tools().qemu_release(QemuRelease::V7_2, target).unwrap())
}

#[test]
#[ignore = "downloads QEMU"]
fn sampled_stacks_are_right_on_every_architecture_and_through_interrupts() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&calls(target, Compiler::Clang, false, true));
        sandbox.profile(
            0,
            &[&["--period", "53", "--qemu", &qemu(target)], quick_boot(target)].concat(),
        );
        percent_right(&sandbox.folded("run/stack.folded"), is_right, target.name());
        assert!(sandbox.json("run/run.json")["warnings"].as_array().unwrap().is_empty());
    }
    use_oldest_qemu();
    stacks::a_timer_handler_is_on_top_of_what_it_interrupted();
    stacks::signed_return_addresses_are_stripped();
}

#[test]
#[ignore = "downloads QEMU"]
fn counted_stacks_are_right_to_the_instruction_also_in_a_module_and_on_two_vcpus() {
    use_oldest_qemu();
    counted::every_stack_is_right_to_the_instruction_and_repeats();
    counted::a_modules_stacks_are_right_to_the_instruction();
    counted::each_vcpu_has_its_own_stacks_whether_or_not_they_share_a_thread();
}

#[test]
#[ignore = "downloads QEMU"]
fn tasks_traced_calls_and_phases_have_their_own_instructions() {
    use_oldest_qemu();
    kernels::each_instruction_belongs_to_the_task_that_the_kernel_names();
    counted::a_traced_call_has_none_of_the_work_of_the_task_that_it_switches_to();
    placement::assert_harts_are_told_apart(&[]);
    tested(Target::ALL).for_each(|target| one_phase::assert_cut_at_senders(target, &[]));
}

#[test]
#[ignore = "downloads QEMU"]
fn the_gate_passes_a_harmless_commit_and_names_a_slowdown_also_on_three_vcpus() {
    use_oldest_qemu();
    for target in tested(Target::ALL) {
        let guest = |macros: &[&str]| Build::new(target, "request.c").flags(&["-g"]).flags(macros);
        let sandbox = work::saved(&guest(&[]), "");
        work::check(&sandbox, 0, &guest(&[])).0.shows(&["no change"]);
        work::check(&sandbox, 3, &guest(&["-DMORE=3000"])).0.shows(&["checksum"]);
    }
    let journal =
        |macros: &[&str]| Build::new(Target::Riscv64, "journal.c").flags(&["-g"]).flags(macros);
    let sandbox = work::saved(&journal(&[]), "smp = 3");
    work::check(&sandbox, 0, &journal(&["-DBOOT=777"]));
    let (_, workload) = work::check(&sandbox, 3, &journal(&["-DBOOT=777", "-DWRITES_TWICE"]));
    assert_eq!(workload["reasons"][0]["function"], "commit");
    let manual = fs::read_to_string(repo_root().join("docs/repeatable.md")).unwrap();
    assert!(manual.contains(SHORT_SLICES));
}

#[test]
#[ignore = "downloads QEMU and Linux"]
fn linuxs_kernel_samples_reach_an_entry_point() {
    use_oldest_qemu();
    linux::kernel_samples_are_named_and_reach_an_entry_point();
}

/// A copy of QEMU, whose table of fields lacks a name or gives one to another field, stands for a vendor's build.
#[test]
#[ignore = "downloads QEMU"]
fn registers_come_from_the_monitor_if_qemus_tables_are_missing_or_wrong() {
    let sandbox = Sandbox::with(&calls(Target::Riscv64, Compiler::Clang, false, true));
    let script = fs::read_to_string(qemu(Target::Riscv64)).unwrap();
    let root = Path::new(&qemu(Target::Riscv64)).with_file_name("root");
    let program = "usr/bin/qemu-system-riscv64";
    symlink(&root, sandbox.path("root")).unwrap();
    sandbox.write_script(
        "qemu-system-riscv64",
        &script.replace(program, "../patched").replace("$root/../", "$PWD/"),
    );
    let patch = |edits: &[(&str, &str)]| {
        sandbox.write("patched", fs::read(root.join(program)).unwrap());
        for (old, new) in edits {
            sandbox.patch(
                "patched",
                format!("env.{old}\0").as_bytes(),
                format!("env.{new}").as_bytes(),
            );
        }
    };
    let flags = ["--qemu", "./qemu-system-riscv64", "--period", "1999"];
    let edits = [("gpr", "xpr"), ("misa_mxl", "gpr")];
    for (edits, reason) in [(&edits[..1], "does not describe"), (&edits, "another value of")] {
        patch(edits);
        sandbox
            .profile(0, &flags)
            .says(&["only this QEMU's monitor can read its registers", reason]);
        let folded = sandbox.folded("run/stack.folded").with("guest_main");
        folded.assert_samples(500, 1999, reason);
        folded.assert_each_stack(is_right, reason);
        sandbox.profile(1, &[&flags[..], &["--trace", "run"]].concat()).says(&["need QEMU 9.0"]);
    }
    // These two sets of registers are both zero at first, so the mistake shows only at a sample.
    patch(&[("gpr", "xpr"), ("fpr", "gpr")]);
    sandbox.profile(4, &flags).says(&["registers were misread", "install QEMU 9.0"]);
}

/// No such release is at hand, so 7.2 passes for one. With `-icount` it ends blocks as they do.
#[test]
#[ignore = "downloads QEMU"]
fn rounds_and_devices_are_counted_alike_where_x86_accesses_may_not_be_watched() {
    let sandbox = Sandbox::with(&Build::new(Target::X86_64, "repeat.S"));
    let real = qemu(Target::X86_64);
    let claim = r#"[ "$1" = --version ] && echo QEMU emulator version 8.2.2 && exit"#;
    sandbox.write_script("qemu", &format!("{claim}\nexec '{real}' \"$@\""));
    let counts = |qemu: &str| {
        let record = |flags: &[&str]| {
            let common = ["--qemu", qemu, "--deterministic"];
            sandbox.profile(0, &[&common, flags, quick_boot(Target::X86_64)].concat())
        };
        record(&["--exact"]);
        let own = sandbox.hotspots("workload", "own");
        record(&["--event=mmio", "--period=97"]);
        (own, sandbox.read("run/stack.folded"))
    };
    let (own, accesses) = counts("./qemu");
    assert!(
        own["read_port"] == 4 + 300_000 && accesses.contains("read_port;[port"),
        "{own:?} {accesses}"
    );
    assert_eq!((own, accesses), counts(&real));
    sandbox.profile(1, &["--qemu=./qemu", "--event=cycles"]).says(&["can hang", "QEMU 9.2"]);
}
