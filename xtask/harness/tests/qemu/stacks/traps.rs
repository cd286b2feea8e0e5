//! Stacks through traps from which the unwind rules find no way back, and the stacks of new tasks.

use qperf_ci::guests::Build;
use qperf_ci::{QemuRelease, Target};

use super::calls::{is_right_through_trap, percent_right};
use crate::support::{Sandbox, quick_boot, text, tools};

const TARGETS: [Target; 3] = [Target::Riscv64, Target::Riscv32, Target::Aarch64];

/// Each function of `traps.c`, with the functions that it calls.
const CALLS: [(&str, &[&str]); 9] = [
    ("user_start", &["user_main"]),
    ("user_main", &["user_alpha", "user_beta"]),
    ("user_alpha", &["user_asks"]),
    ("user_beta", &["user_asks"]),
    ("on_user_trap", &["serve_alpha", "serve_beta", "preempt", "resume_user"]),
    ("kernel_vector", &["on_kernel_trap"]),
    ("on_kernel_trap", &["preempt"]),
    ("preempt", &["switch_context", "tick_alpha", "tick_beta"]),
    ("task_entry", &["resume_user"]),
];

fn is_possible(caller: &str, callee: &str) -> bool {
    match callee {
        "user_vector" | "leave_to_user" | "on_user_trap" => {
            caller.starts_with("user_") && caller != "user_vector"
        }
        "kernel_vector" => {
            ["on_user_trap", "serve_alpha", "serve_beta", "resume_user"].contains(&caller)
        }
        "vector_table" => {
            is_possible(caller, "user_vector") || is_possible(caller, "kernel_vector")
        }
        _ => CALLS.iter().any(|(name, callees)| *name == caller && callees.contains(&callee)),
    }
}

/// Whether every frame has a caller that is possible, even if outer frames are missing.
fn has_no_wrong_caller(stack: &[String]) -> bool {
    let frames = &stack[usize::from(stack[0].starts_with('['))..];
    let has = |name| frames.iter().any(|frame| frame.ends_with(name));
    let is_served = frames.iter().any(|frame| frame.starts_with("serve_"));
    frames.windows(2).all(|pair| is_possible(&pair[0], &pair[1]))
        && !(has("_alpha") && has("_beta"))
        && (!is_served || !has("user_main") || has("user_asks"))
}

fn is_whole(stack: &[String]) -> bool {
    ["user_start", "task_entry"].contains(&&*stack[0]) && has_no_wrong_caller(stack)
}

/// Records `traps.c`, built with `flags`, together with its program.
pub fn record_traps(target: Target, flags: &[&str], more: &[&str]) -> Sandbox {
    let (program, cpu): (_, &[_]) = match target {
        Target::Aarch64 => (0x4100_0000, &["--qemu-arg=-cpu cortex-a76"]),
        _ => (0x8100_0000, &[]),
    };
    let build = Build::new(target, "traps.c").flags(flags);
    let sandbox = Sandbox::with(&build);
    sandbox.build("user.elf", &build.flags(&["-DAS_PROGRAM"]).at(program));
    let loaded = ["--elf=user.elf", "--qemu-arg=-device loader,file=user.elf"];
    let inlined = "^(spin|qperf_.*|system_call|is_system_call|.*trap_(address|status|state)|allow_.*|a[ir]m_.*)$";
    let options = ["--deterministic", "--period=53", "--remove", inlined];
    sandbox.profile(0, &[&loaded, cpu, &options, more].concat());
    sandbox
}

#[test]
fn a_handler_stands_on_what_it_interrupted_however_it_returns() {
    TARGETS.into_iter().for_each(|target| assert_traps_are_crossed(target, &[]));
}

#[test]
#[ignore = "downloads QEMU"]
fn a_handler_stands_on_what_it_interrupted_on_the_newest_qemu() {
    for target in TARGETS {
        let qemu = tools().qemu_release(QemuRelease::V11_1, target).unwrap();
        assert_traps_are_crossed(target, &["--qemu", &text(&qemu)]);
    }
}

fn assert_traps_are_crossed(target: Target, qemu: &[&str]) {
    for flags in [
        ["-g", "-USHARED_TABLES"],
        ["-fno-asynchronous-unwind-tables", "-USHARED_TABLES"],
        ["-g", "-DSHARED_TABLES"],
    ] {
        let (folded, what) = (
            record_traps(target, &flags, qemu).folded("run/stack.folded"),
            format!("{target:?} {flags:?}"),
        );
        folded.assert_samples(20_000, 53, &what);
        folded.assert_each_stack(has_no_wrong_caller, &what);
        let (percent, truncated) = (folded.percent(is_whole), folded.without(is_whole));
        assert!(percent >= 99.9, "{what}: {percent:.2}% are whole, and not {truncated:?}");
        println!("{what}: {percent:.2}%");
        for nested in ["tick_alpha", "tick_beta"] {
            let share = folded.with("kernel_vector").with(nested).total() * 100 / folded.total();
            assert!(share >= 2, "{what}: {share}% are in {nested} under a nested trap");
        }
    }
}

#[test]
fn on_x86_a_handler_that_keeps_the_stack_pointer_in_a_variable_stands_on_what_it_interrupted() {
    for target in [Target::X86_64, Target::I386] {
        for tables in ["-g", "-fno-asynchronous-unwind-tables"] {
            let guest = Build::new(target, "roundabout.c").flags(&["-DLENGTH=12000", tables]);
            let sandbox = Sandbox::with(&guest);
            let options = ["--remove=^send$", "--replace=^(enter|leave)_handler$=trap_entry"];
            sandbox.profile(0, &[&["--period=53", "--deterministic"], &options[..]].concat());
            let (folded, what) =
                (sandbox.folded("run/stack.folded"), format!("{target:?} {tables}"));
            percent_right(&folded, |stack| is_right_through_trap(target, stack), &what);
            assert!(folded.with("on_tick_leaf").0.len() >= 12, "{what}: {folded:?}");
        }
    }
}

#[test]
fn a_handler_that_the_syscall_instruction_enters_stands_on_its_caller() {
    let sandbox = Sandbox::with(&Build::new(Target::X86_64, "system_call.c"));
    sandbox.profile(0, &[&["--period=53"], quick_boot(Target::X86_64)].concat());
    let served = sandbox.folded("run/stack.folded").with("serve");
    assert_eq!(served.stacks(), ["_start;guest_main;ask;enter_kernel;serve"]);
}

#[test]
fn a_new_task_is_not_joined_to_the_code_before_its_entry() {
    for target in Target::ALL {
        for planted in ["-URETURNS_TO_EXIT", "-DRETURNS_TO_EXIT"] {
            let sandbox = Sandbox::with(&Build::new(target, "first_frame.c").flags(&[planted]));
            sandbox.profile(0, &[&["--period=53", "--remove=qperf"], quick_boot(target)].concat());
            let (folded, what) = (sandbox.folded("run/stack.folded"), target.name());
            folded.assert_samples(20_000, 53, what);
            assert_eq!(folded.stacks(), ["task_entry", "task_entry;task_work"], "{what} {planted}");
        }
    }
}

#[test]
fn an_entry_point_has_no_caller_in_its_own_file() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "stale_entry.c").flags(&["-g"]));
    let symbols = sandbox.llvm("llvm-nm", &["guest.elf"]).stdout;
    let line = symbols.lines().find(|line| line.ends_with(" program_entry")).unwrap();
    sandbox.objcopy(&[&format!("--set-start=0x{}", &line[..16]), "guest.elf", "program.elf"]);
    let booted = ["--elf=program.elf", "--image=guest.elf", "--period=53", "--remove=^spin$"];
    sandbox.record(&booted);
    let stacks = sandbox.folded("run/stack.folded").with("program_work");
    assert_eq!(stacks.stacks(), ["program_entry;program_work"]);
}
