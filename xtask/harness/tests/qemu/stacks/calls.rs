//! Stack walks through functions of every shape, from each compiler on each architecture.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use crate::support::{Folded, Sandbox, quick_boot, tested};

/// In the `calls` guests, each function's name is its caller's plus a word.
fn is_chain_from(root: &str, frames: &[String]) -> bool {
    let is_call =
        |pair: &[String]| pair[1].rsplit_once('_').is_some_and(|(caller, _)| caller == pair[0]);
    frames.first().is_none_or(|first| first == root) && frames.windows(2).all(is_call)
}

/// The stack without `spin`, which is inlined and so shows only where there is DWARF.
pub(super) fn known_frames(stack: &[String]) -> Vec<String> {
    stack.iter().filter(|frame| *frame != "spin").cloned().collect()
}

pub fn is_right(stack: &[String]) -> bool {
    let frames = known_frames(stack);
    match frames.split_at_checked(2) {
        Some((root, [hook])) if hook.contains("qperf") => root == ["_start", "guest_main"],
        Some((root, rest)) => root == ["_start", "guest_main"] && is_chain_from("run", rest),
        None => false,
    }
}

/// The share of right stacks in a run of a `calls` guest with a period of 53. Nearly all must be.
#[track_caller]
pub fn percent_right(folded: &Folded, is_right: impl Fn(&[String]) -> bool, what: &str) -> f64 {
    folded.assert_samples(20_000, 53, what);
    let percent = folded.percent(&is_right);
    let wrong: Vec<_> = folded.0.iter().filter(|(stack, _)| !is_right(stack)).collect();
    assert!(
        percent >= 99.9 && folded.0.len() >= 12,
        "{what}: {percent:.2}% are right; wrong: {wrong:?}"
    );
    percent
}

pub fn calls(target: Target, compiler: Compiler, has_frame_pointers: bool, has_cfi: bool) -> Build {
    let pick = |condition, yes, no| if condition { yes } else { no };
    match compiler {
        Compiler::Rustc => Build::new(target, "calls.rs").flags(&[
            pick(has_frame_pointers, "-Cforce-frame-pointers=yes", "-Cforce-frame-pointers=no"),
            pick(has_cfi, "-g", "-Cforce-unwind-tables=no"),
        ]),
        _ => Build::new(target, "calls.c").compiler(compiler).flags(&[
            "-DLENGTH=12000",
            pick(has_frame_pointers, "-fno-omit-frame-pointer", "-fomit-frame-pointer"),
            pick(has_cfi, "-g", "-fno-asynchronous-unwind-tables"),
        ]),
    }
}

/// Records a `calls` guest.
#[track_caller]
fn profile_calls(sandbox: &Sandbox, target: Target, flags: &[&str]) {
    sandbox.profile(0, &[&["--period", "53"], quick_boot(target), flags].concat());
}

/// The target's compilers, each with a flag if it is to use another instruction set.
fn compilers(target: Target) -> Vec<(Compiler, Option<&'static str>)> {
    let has_gcc =
        matches!(target, Target::Riscv64 | Target::Riscv32 | Target::CortexM | Target::Arm);
    let all =
        [Compiler::Clang, Compiler::Rustc].into_iter().chain(has_gcc.then_some(Compiler::Gcc));
    let has_thumb = |&compiler: &Compiler| target == Target::Arm && compiler != Compiler::Rustc;
    let in_thumb = all.clone().filter(has_thumb).map(|it| (it, Some("-mthumb")));
    all.map(|it| (it, None)).chain(in_thumb).collect()
}

/// With `--nocapture`, this prints the table in `docs/stacks.md`.
#[test]
fn accuracy() {
    let mut table = String::from(
        "| Guest | CFI and frame pointers | CFI only | Frame pointers only | Neither |\n",
    );
    table += "|---|--:|--:|--:|--:|\n";
    for target in Target::ALL {
        for (compiler, set) in compilers(target) {
            let how = format!("{compiler:?}{}", set.map_or(String::new(), |it| format!(" `{it}`")));
            table += &format!("| {}, {} |", target.name(), how.to_lowercase());
            for (has_cfi, has_frame_pointers) in
                [(true, true), (true, false), (false, true), (false, false)]
            {
                let sandbox = Sandbox::with(
                    &calls(target, compiler, has_frame_pointers, has_cfi).flags(set.as_slice()),
                );
                profile_calls(&sandbox, target, &[]);
                let what = format!(
                    "{} {how}, CFI {has_cfi}, frame pointers {has_frame_pointers}",
                    target.name()
                );
                let folded = sandbox.folded("run/stack.folded");
                table += &format!(" {:.2}% |", percent_right(&folded, is_right, &what));
            }
            table += "\n";
        }
    }
    println!("{table}");
}

#[test]
fn each_way_of_walking_gives_its_own_kind_of_stack() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&calls(target, Compiler::Clang, true, true));
        let walk = |how| {
            profile_calls(&sandbox, target, &["--callchain", how]);
            sandbox.folded("run/stack.folded")
        };
        percent_right(&walk("fp"), is_right, &format!("{} by frame pointers", target.name()));
        percent_right(&walk("cfi"), is_right, &format!("{} by CFI", target.name()));
        let (leaves, what) = (walk("leaf"), format!("{} by leaves", target.name()));
        leaves.assert_samples(20_000, 53, &what);
        leaves.assert_each_stack(|stack| known_frames(stack).len() == 1, &what);
        assert!(leaves.with("run_framed_leaf").total() > 0, "{what}: {leaves:?}");
    }
}

#[test]
fn a_32_bit_guest_is_walked_on_the_qemu_for_64_bits() {
    for (target, qemu) in [(Target::I386, "x86_64"), (Target::Arm, "aarch64")] {
        let sandbox = Sandbox::with(&calls(target, Compiler::Clang, false, false));
        profile_calls(&sandbox, target, &["--qemu", &format!("qemu-system-{qemu}")]);
        percent_right(&sandbox.folded("run/stack.folded"), is_right, target.name());
    }
}

#[test]
pub fn signed_return_addresses_are_stripped() {
    let guest = calls(Target::Aarch64, Compiler::Clang, true, true)
        .flags(&["-mbranch-protection=pac-ret+leaf", "-DSIGNED"]);
    let sandbox = Sandbox::with(&guest);
    sandbox.profile(0, &["--period", "53", "--qemu-arg", "-cpu max"]);
    percent_right(&sandbox.folded("run/stack.folded"), is_right, "with signatures");
}

pub(super) fn is_right_through_trap(target: Target, stack: &[String]) -> bool {
    let frames = known_frames(stack);
    let handler = frames.iter().position(|frame| frame == "trap_entry" || frame == "on_tick");
    let (interrupted, handler) = frames.split_at(handler.unwrap_or(frames.len()));
    let handler = handler.strip_prefix(&["trap_entry".to_owned()]).unwrap_or(handler);
    // LoongArch shows no trap registers, so the entry's first block cannot know.
    let is_admitted =
        target == Target::Loongarch64 && interrupted == ["[trap]"] && handler.is_empty();
    is_admitted || is_right(interrupted) && is_chain_from("on_tick", handler)
}

/// Under `-icount` the timer interrupts at any instruction, in prologues and epilogues too.
#[test]
pub fn a_timer_handler_is_on_top_of_what_it_interrupted() {
    for target in tested(Target::ALL) {
        for has_cfi in [true, false] {
            let sandbox = Sandbox::with(
                &calls(target, Compiler::Clang, false, has_cfi).flags(&["-DWITH_TIMER"]),
            );
            // Under qboot, the x86 guest gets no timer interrupts.
            sandbox.profile(0, &["--period", "53", "--deterministic"]);
            let folded = sandbox.folded("run/stack.folded");
            let what = format!("{} with CFI {has_cfi}", target.name());
            percent_right(&folded, |stack| is_right_through_trap(target, stack), &what);
            let handled = folded.with("on_tick_leaf");
            assert!(
                handled.total() * 10 > folded.total() && handled.0.len() >= 12,
                "{what}: {handled:?}"
            );
        }
    }
}

#[test]
fn stacks_that_end_badly_say_so_and_harm_nothing() {
    let sandbox =
        Sandbox::with(&Build::new(Target::Riscv64, "edges.c").flags(&["-fno-omit-frame-pointer"]));
    let printed = sandbox.profile(0, &["--period", "1000"]);
    assert!(printed.stdout.contains("the device is untouched"), "{}", printed.stdout);
    let folded = sandbox.folded("run/stack.folded");

    let (deepest, _) =
        folded.with("recurse").0.into_iter().max_by_key(|&(_, weight)| weight).unwrap();
    assert_eq!((deepest[0].as_str(), deepest.len()), ("[truncated]", 1 + 256));
    assert_eq!(sandbox.hotspots("run", "total")["recurse"], folded.with("recurse").total());
    printed.says(&["raise --max-depth"]);

    let into_device = "[unknown caller];with_frame_pointer;under_a_bad_frame";
    let into_itself = "[unknown caller];with_frame_pointer;with_frame_pointer;under_a_bad_frame";
    assert_eq!(folded.with("under_a_bad_frame").stacks(), [into_device, into_itself]);
    assert_eq!(
        folded.with("never_returns").stacks(),
        ["_start;guest_main;ends_in_a_call;never_returns"]
    );
}

#[test]
fn naked_functions_and_jumps_into_c_get_no_false_caller() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "naked.c").flags(&["-g"]));
    sandbox.profile(0, &["--period", "1", "--remove", "^(spin|trap_to)$"]);
    let folded = sandbox.folded("run/stack.folded");
    assert_eq!(
        folded.with("work").stacks(),
        [
            "kernel_main;calling_vector;skip_the_ecall;work",
            "kernel_main;last_handler;work",
            "kernel_main;with_a_hidden_frame;work"
        ]
    );
    for (stack, _) in folded.with("calling_vector").0 {
        assert_eq!(stack.iter().filter(|frame| *frame == "calling_vector").count(), 1);
    }
}
