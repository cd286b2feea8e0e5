//! Stack walks in code that is built for size, where compilers move shared code into helpers.

use qperf_ci::Target::{self, Aarch64, Arm, CortexM, I386, Loongarch64, Riscv32, Riscv64, X86_64};
use qperf_ci::guests::Build;
use qperf_ci::guests::Compiler::{self, Clang, Gcc, Rustc};

use super::calls::{is_right, is_right_through_trap, known_frames, percent_right};
use crate::support::{Sandbox, quick_boot};

const OUTLINED: &str = "<OUTLINED_FUNCTION_";
const SAVED: &str = "<__riscv_save_";
const CLANG_OUTLINER: &str = "-Oz -mllvm -enable-machine-outliner";
const RUST_OUTLINER: &str = "-Copt-level=z -Cllvm-args=-enable-machine-outliner";
const ZCMP: &str = "-Copt-level=s -Ctarget-feature=+zcmp,+zcb";

/// A way to build for size: target, compiler, flags, and text that the disassembly must hold to
/// show that the flags had their effect.
type Way = (Target, Compiler, &'static str, &'static str);

const WAYS: [Way; 30] = [
    (Riscv64, Clang, CLANG_OUTLINER, OUTLINED),
    (Riscv64, Clang, "-Os -msave-restore", SAVED),
    (Riscv64, Gcc, "-Os -msave-restore", SAVED),
    (Riscv64, Rustc, RUST_OUTLINER, OUTLINED),
    (Riscv32, Clang, CLANG_OUTLINER, OUTLINED),
    (Riscv32, Clang, "-Oz -msave-restore", SAVED),
    (Riscv32, Gcc, "-Oz -msave-restore", SAVED),
    (Riscv32, Rustc, "-Copt-level=s -Ctarget-feature=+save-restore", SAVED),
    (Riscv32, Rustc, ZCMP, "<unknown>"),
    (Aarch64, Clang, "-Os", ""),
    (Aarch64, Clang, "-Oz", OUTLINED),
    (Aarch64, Clang, "-Oz -mllvm -homogeneous-prolog-epilog", "<OUTLINED_FUNCTION_PROLOG"),
    (Aarch64, Rustc, "-Copt-level=z", OUTLINED),
    (X86_64, Clang, CLANG_OUTLINER, OUTLINED),
    (X86_64, Rustc, RUST_OUTLINER, OUTLINED),
    (I386, Clang, "-Oz", ""),
    // Only CFI tells how much a function pops when it is called through a pointer.
    (I386, Clang, "-Os -mrtd -fpie -DDIRECT_CALLS", "retl\t$"),
    (I386, Rustc, "-Copt-level=z", ""),
    (Loongarch64, Clang, "-Oz", ""),
    (Loongarch64, Rustc, "-Copt-level=z", ""),
    (CortexM, Clang, "-Os", ""),
    (CortexM, Clang, "-Oz", OUTLINED),
    (CortexM, Gcc, "-Os", ""),
    (CortexM, Gcc, "-Os -mcpu=cortex-m0", "<__gnu_thumb1_case_"),
    (CortexM, Rustc, "-Copt-level=z", OUTLINED),
    (Arm, Clang, CLANG_OUTLINER, OUTLINED),
    (Arm, Clang, "-Oz -mthumb -mllvm -enable-machine-outliner", OUTLINED),
    (Arm, Gcc, "-Os", ""),
    (Arm, Gcc, "-Os -mthumb", ""),
    (Arm, Rustc, RUST_OUTLINER, OUTLINED),
];

fn build((target, compiler, flags, _): Way, has_cfi: bool) -> Build {
    let (source, more): (_, &[_]) = match (compiler, has_cfi) {
        (Rustc, true) => ("small_code.rs", &["-g"]),
        (Rustc, false) => ("small_code.rs", &["-Cforce-unwind-tables=no"]),
        (_, true) => ("small_code.c", &["-DLENGTH=9000", "-g"]),
        (_, false) => ("small_code.c", &["-DLENGTH=9000", "-fno-asynchronous-unwind-tables"]),
    };
    let build = Build::new(target, source).compiler(compiler).flags(more);
    let build = build.flags(&Vec::from_iter(flags.split(' ')));
    if flags.contains("save-restore") { build.with_libgcc() } else { build }
}

fn record(sandbox: &Sandbox, (_, _, flags, _): Way, more: &[&str]) {
    let cpu = (flags == ZCMP).then_some("--qemu-arg=-cpu rv32,d=off,zfa=off,zcb=on,zcmp=on");
    sandbox.profile(0, &[&["--period=53", "--remove=::"], cpu.as_slice(), more].concat());
}

/// With `--nocapture`, this prints the table in `docs/stacks.md`.
#[test]
fn accuracy() {
    let mut table = String::from("| Guest | Options | CFI | No CFI |\n|---|---|--:|--:|\n");
    for way @ (target, compiler, flags, sign) in WAYS {
        let name = format!("{}, {compiler:?}", target.name()).to_lowercase();
        table += &format!("| {name} | `{}` |", flags.replace(" -DDIRECT_CALLS", ""));
        for has_cfi in [true, false] {
            let (sandbox, what) =
                (Sandbox::with(&build(way, has_cfi)), format!("{way:?} {has_cfi}"));
            let code = sandbox.llvm("llvm-objdump", &["-d", "guest.elf"]).stdout;
            // rustc outlines none of this RISC-V code if it has debug information.
            let is_exempt = has_cfi && (target, compiler) == (Riscv64, Rustc);
            assert!(code.contains(sign) || is_exempt, "{what} has no {sign}");
            record(&sandbox, way, quick_boot(target));
            let folded = sandbox.folded("run/stack.folded");
            let is_honest = |stack: &[String]| is_right(stack) || stack[0].starts_with('[');
            folded.assert_each_stack(is_honest, &what);
            table += &format!(" {:.2}% |", percent_right(&folded, is_right, &what));
        }
        table += "\n";
    }
    println!("{table}");
}

#[test]
fn a_timer_that_interrupts_a_helper_stands_on_the_function_that_it_serves() {
    for way in [WAYS[0], WAYS[2], WAYS[10], WAYS[13]] {
        let sandbox = Sandbox::with(&build(way, false).flags(&["-DWITH_TIMER", "-DDIRECT_CALLS"]));
        record(&sandbox, way, &["--deterministic"]);
        let (folded, what) = (sandbox.folded("run/stack.folded"), format!("{way:?}"));
        // A trap's rules recover few registers, and around a helper the caller may be in another.
        let is_admitted = |stack: &[String]| stack[0] == "[unknown caller]";
        assert!(folded.percent(is_admitted) < 1.5, "{what}: {folded:?}");
        percent_right(&folded, |it| is_right_through_trap(way.0, it) || is_admitted(it), &what);
        assert!(folded.with("on_tick_leaf").0.len() >= 10, "{what}: {folded:?}");
    }
}

/// With a period of 1 every instruction is sampled, and gets its function from a walk.
#[test]
fn exact_counts_charge_a_helper_as_samples_do() {
    for way in [WAYS[2], WAYS[4], WAYS[10], WAYS[21]] {
        let sandbox = Sandbox::with(&build(way, true).flags(&["-ULENGTH", "-DLENGTH=40"]));
        sandbox.profile(0, &["--period=1", "--exact"]);
        let (folded, exact) =
            (sandbox.folded("run/stack.folded"), sandbox.hotspots("workload", "own"));
        folded.assert_each_stack(is_right, &format!("{way:?}"));
        for (function, &count) in exact.iter().filter(|(name, _)| !name.contains("qperf")) {
            let sampled = folded.weight(|stack| known_frames(stack).last() == Some(function));
            assert_eq!(count, sampled, "{function} with {way:?}");
        }
        assert!(exact.len() >= 14, "{way:?}: {exact:?}");
    }
}
