//! `rtos.c` switches tasks as it returns from a trap, in assembly that is written as real ports are.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{assert_whole_stacks, stacks_of};
use crate::support::{Printed, Sandbox, assert_near, quick_boot, tested};
use crate::timed::{Table, reported};

const TARGETS: [Target; 6] = [
    Target::Riscv64,
    Target::Riscv32,
    Target::Aarch64,
    Target::X86_64,
    Target::CortexM,
    Target::Arm,
];
const ROUNDS: u64 = 20;
/// The instructions of `work` in each call of `transfer`, and in each turn of the worker.
const OWN: u64 = 6001 + 4001;
const MEANWHILE: u64 = 100_001;
const IDLE: u64 = 20_001;
/// No port takes more instructions than this to leave a task and come back to it.
const SWITCHES: u64 = 350;

fn rtos(target: Target, macros: &str) -> Sandbox {
    let macros = Vec::from_iter(macros.split_whitespace());
    Sandbox::with(&Build::new(target, "rtos.c").flags(&macros))
}

#[track_caller]
fn profile(sandbox: &Sandbox, target: Target, flags: &str) -> Printed {
    let flags = Vec::from_iter(flags.split_whitespace());
    sandbox.profile(0, &[&["--deterministic"], quick_boot(target), &flags].concat())
}

#[track_caller]
fn assert_tasks_have_their_own_stacks(sandbox: &Sandbox, what: &str) {
    assert_eq!(
        stacks_of(sandbox, "work"),
        [
            ("run_caller;transfer;work".into(), ROUNDS * OWN),
            ("run_worker;work".into(), ROUNDS * MEANWHILE)
        ],
        "{what}"
    );
    let folded = sandbox.folded("run/stack.folded");
    folded.with("pick").assert_each_stack(|stack| stack.contains(&"yield_to".into()), what);
    for label in ["on_handler_stack", "restored"] {
        assert_eq!(folded.with(label).total(), 0, "{label} on {what}");
    }
}

#[test]
fn stacks_are_whole_in_every_instruction_of_a_switch() {
    for target in TARGETS {
        let sandbox = rtos(target, "");
        profile(&sandbox, target, "--exact --period 7");
        assert_tasks_have_their_own_stacks(&sandbox, target.name());
        // These two ports have no trap frame that leads a walk back from the handlers' stack.
        if !matches!(target, Target::X86_64 | Target::Arm) {
            assert_whole_stacks(&sandbox, target.name());
        }
    }
}

#[test]
fn a_kernel_at_el2_is_a_kernel_as_at_el1() {
    let sandbox = rtos(Target::Aarch64, "-DAT_EL2");
    let command = "-- qemu-system-aarch64 -M virt,virtualization=on -cpu max -nic none -nographic -kernel guest.elf";
    profile(&sandbox, Target::Aarch64, &format!("--exact --period 7 {command}"));
    assert_tasks_have_their_own_stacks(&sandbox, "EL2");
    assert_whole_stacks(&sandbox, "EL2");
    sandbox.exits(0, &["report", "run", "--group-by", "mode"]);
    sandbox
        .folded("run/stack.folded")
        .with("work")
        .assert_each_stack(|it| it[0] == "kernel", "EL2");
}

#[test]
fn a_call_and_a_lock_have_their_own_tasks_instructions_with_no_flag() {
    for target in TARGETS {
        let on_own_stack = target.is_x86().then_some(("-DWITHOUT_HANDLER_STACK", MEANWHILE));
        let builds = [("", MEANWHILE), ("-DNAMED -g", MEANWHILE + IDLE)];
        for (macros, others) in builds.into_iter().chain(on_own_stack) {
            let (sandbox, what) = (rtos(target, macros), format!("{} {macros}", target.name()));
            profile(&sandbox, target, "--trace transfer --lock acquire,release");
            let calls = Table::read(&sandbox, "run/calls.csv", "run");
            let [count, max, elapsed] = calls.get("transfer", ["calls", "max", "elapsed_max"]);
            assert!(count == ROUNDS && (OWN..OWN + SWITCHES).contains(&max), "{max} on {what}");
            assert_near(elapsed as f64, (OWN + others) as f64, 600.0, &what);

            let locks = Table::read(&sandbox, "run/locks.csv", "run");
            let [name] = locks.names()[..] else { panic!("{:?} on {what}", locks.names()) };
            let [hold, own] = locks.get(name, ["hold_max", "hold_own_max"]);
            assert_near(hold as f64, (OWN + others) as f64, 600.0, &what);
            assert!((OWN..OWN + SWITCHES).contains(&own), "{own} on {what}");
            let lock = reported(&sandbox, "locks", ("taken_by", "transfer"));
            let holder = lock["longest_holds"][0]["task"].as_str().unwrap();
            assert!(!macros.contains("NAMED") || holder.ends_with(" caller"), "{holder} on {what}");
        }
    }
}

#[test]
pub fn each_instruction_belongs_to_the_task_that_the_kernel_names() {
    for target in tested(TARGETS) {
        let sandbox = rtos(target, "-DNAMED -g");
        profile(&sandbox, target, "--exact --group-by task");
        let folded = sandbox.folded("run/stack.folded");
        for (function, task, total) in
            [("transfer", " caller", ROUNDS * OWN), ("run_worker", " worker", ROUNDS * MEANWHILE)]
        {
            let work = folded.with(function).with("work");
            work.assert_each_stack(|stack| stack[0].ends_with(task), target.name());
            assert_eq!(work.total(), total, "{}", target.name());
        }
        folded.with("idle").assert_each_stack(|stack| stack[0] == "[no task]", target.name());
    }
}

#[test]
fn a_stack_that_was_abandoned_after_boot_is_no_sleeping_task() {
    let sandbox = rtos(Target::Riscv64, "");
    profile(&sandbox, Target::Riscv64, "--event off-cpu");
    let sleeps = sandbox.folded("run/stack.folded");
    sleeps.assert_each_stack(|stack| stack[0].starts_with("run_"), "sleeps");
    let (slept, worked) = (sleeps.with("transfer").total() as f64, (ROUNDS * MEANWHILE) as f64);
    assert_near(slept, worked, worked / 100.0, "the caller's sleeps");
}

#[test]
fn figures_are_refused_if_a_flag_hides_the_switches() {
    let sandbox = rtos(Target::Riscv64, "");
    let printed = profile(&sandbox, Target::Riscv64, "--trace yield_to --switch-at release");
    printed.says(&["tasks switched where qperf could not see it", "leave out --switch-at"]);
    assert!(!printed.stdout.contains("task switches"), "{}", printed.stdout);
    let call = reported(&sandbox, "calls", ("function", "yield_to"));
    assert!(call["total"].is_null() && call["elapsed_total"].is_u64(), "{call}");
}

#[test]
fn doctor_proposes_flags_that_name_the_tasks_of_an_unknown_kernel() {
    let sandbox =
        Sandbox::with(&Build::new(Target::Riscv64, "tasks.c").flags(&["-g", "-DAS_OTHER"]));
    let flags =
        "--task-id 'harts[$cpu].current_task->pid' --task-name 'harts[$cpu].current_task->name'";
    sandbox.exits(0, &["doctor", "guest.elf"]).shows(&["not a known kernel", flags]);
    sandbox.build("guest.elf", &Build::new(Target::Riscv64, "rtos.c").flags(&["-g", "-DNAMED"]));
    sandbox.exits(0, &["doctor", "guest.elf"]).shows(&["read as in ThreadX"]);
}
