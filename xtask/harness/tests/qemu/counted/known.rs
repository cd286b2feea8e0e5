//! Checks every counted stack against those that follow from the source of `stacks.S`.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use super::call_graph;
use crate::files::load_address;
use crate::stacks::{calls, is_right, record_traps};
use crate::support::{Folded, Sandbox, quick_boot, tested};

const ROUNDS: u64 = 20_000;
const LEAF: u64 = 23;

/// The instructions of each stack in one round.
const PLAIN_CASES: [(&str, u64); 12] = [
    ("plain_cases", 12),
    ("plain_cases;leaf", LEAF),
    ("plain_cases;middle", 2 * 6),
    ("plain_cases;middle;leaf", 2 * LEAF),
    ("plain_cases;jumps", 6),
    ("plain_cases;jumps;leaf", LEAF),
    ("plain_cases;jumps;lands", 3),
    ("plain_cases;jumps;lands;leaf", LEAF),
    ("plain_cases;recurse", 10),
    ("plain_cases;recurse;recurse", 10),
    ("plain_cases;recurse;recurse;recurse", 9),
    ("plain_cases;recurse;recurse;recurse;leaf", LEAF),
];
const OTHER_CASES: [(&str, u64); 14] = [
    ("cases", 9),
    ("cases;catches_jump", 11),
    ("cases;catches_jump;leaf", LEAF),
    ("cases;catches_jump;passes_jump", 3),
    ("cases;catches_jump;passes_jump;throws_jump", 7),
    ("cases;catches_return", 11),
    ("cases;catches_return;leaf", LEAF),
    ("cases;catches_return;passes_return", 3),
    ("cases;catches_return;passes_return;throws_return", 8),
    ("cases;swap_stacks", 13),
    ("task_entry", 2),
    ("task_entry;task_turn", 7),
    ("task_entry;task_turn;leaf", LEAF),
    ("task_entry;task_turn;swap_stacks", 13),
];
const SYSTEM_CALLS: [(&str, u64); 3] =
    [("asks", 10 * 6), ("asks;system_entry", 10 * 9), ("asks;system_entry;leaf", 10 * LEAF)];

type Stacks = BTreeMap<String, u64>;

fn over_all_rounds(cases: &[(&str, u64)], caller: &str) -> Stacks {
    cases.iter().map(|(stack, count)| (format!("{caller}{stack}"), ROUNDS * count)).collect()
}

fn rounds() -> Stacks {
    over_all_rounds(&PLAIN_CASES, "cases;")
        .into_iter()
        .chain(over_all_rounds(&OTHER_CASES, ""))
        .collect()
}

fn workload() -> Stacks {
    rounds().into_iter().chain(SYSTEM_CALLS.map(|(stack, count)| (stack.into(), count))).collect()
}

fn is_handler(frame: &str) -> bool {
    ["trap_entry", "on_tick"].contains(&frame)
}

/// The stacks beneath `main`, and those of the task, apart from the timer's and the board's.
fn found(folded: &Folded, main: &str) -> Stacks {
    let is_board = |frame: &str| frame == "start_timer" || frame.starts_with("qperf_");
    let stacks =
        folded.0.iter().filter(|(stack, _)| !stack.iter().any(|it| is_handler(it) || is_board(it)));
    let beneath = |(stack, weight): &(Vec<String>, u64)| {
        let start = stack.iter().position(|frame| frame == main).map_or(0, |depth| depth + 1);
        (start < stack.len()).then(|| (stack[start..].join(";"), *weight))
    };
    stacks.filter_map(beneath).collect()
}

/// Each tick must stand on a stack that ran, and must cost what its source says.
fn assert_ticks(folded: &Folded, what: &str) {
    let (handled, known) = (folded.with("on_tick"), workload());
    let ticks = handled.weight(|stack| stack.last().unwrap() == "on_tick") / 6;
    assert!(ticks > 100 && handled.0.len() > 20, "{what}: {handled:?}");
    assert_eq!(handled.total(), ticks * (6 + LEAF), "{what}");
    let is_right = |stack: &[String]| {
        let interrupted =
            stack[..stack.iter().position(|frame| is_handler(frame)).unwrap()].to_vec();
        found(&Folded(vec![(interrupted, 1)]), "guest_main").keys().all(|it| known.contains_key(it))
    };
    handled.assert_each_stack(is_right, what);
}

#[test]
pub fn every_stack_is_right_to_the_instruction_and_repeats() {
    for target in tested(Target::ALL) {
        let (sandbox, what) = (Sandbox::with(&Build::new(target, "stacks.S")), target.name());
        sandbox.profile(0, &["--exact", "--deterministic", "--period=997", "--focus=^recurse$"]);
        let folded = sandbox.folded("run/stack.workload.folded");
        assert_eq!(found(&folded, "guest_main"), workload(), "{what}");
        assert_ticks(&folded, what);
        let stats = sandbox.json("run/resolve.stats.json");
        let sampled = stats["samples"].as_u64().unwrap() * 997;
        assert!(sampled.abs_diff(folded.total()) < 2 * 997, "{what}: {stats}");
        assert!(stats["agreement"]["percent"].as_f64().unwrap() > 98.0, "{what}: {stats}");
        assert_eq!(sandbox.json("run/report.json")["phases"][1]["total"], folded.total(), "{what}");
        assert_eq!(sandbox.folded("run/stack.focus.folded"), folded.with("recurse"), "{what}");
        for (function, total) in sandbox.hotspots("workload", "total") {
            assert_eq!(total, folded.with(&function).total(), "{function} on {what}");
        }

        let graph = call_graph(&sandbox, "workload");
        let calls = |caller: &str, callee: &str| graph[&(caller.into(), callee.into())].0;
        let counted =
            [calls("plain_cases", "middle"), calls("recurse", "recurse"), calls("lands", "leaf")];
        assert_eq!(counted, [2 * ROUNDS, 2 * ROUNDS, ROUNDS], "{what}");
        assert_eq!(calls("asks", "system_entry"), 10, "{what}");

        if target == Target::Aarch64 {
            let files = ["stack.boot.folded", "stack.folded", "call-graph.csv", "callgrind.out"];
            let contents = || files.map(|name| sandbox.bytes(&format!("run/{name}")));
            let first = contents();
            sandbox
                .profile(0, &["--exact", "--deterministic", "--period=997", "--focus=^recurse$"]);
            assert!(contents() == first, "two deterministic runs differ");
        }
    }
}

#[test]
pub fn each_vcpu_has_its_own_stacks_whether_or_not_they_share_a_thread() {
    for target in tested(Target::ALL).filter(|&target| target != Target::CortexM) {
        let sandbox = Sandbox::with(&Build::new(target, "stacks.S").flags(&["-DTWO_CPUS"]));
        for threads in ["--deterministic", "--qemu-arg=-accel tcg,thread=multi"] {
            let what = format!("{} {threads}", target.name());
            sandbox.profile(0, &["--exact", "--smp=2", "--group-by=cpu", threads]);
            let folded = sandbox.folded("run/stack.workload.folded");
            let of_cpu = |name| {
                let stacks =
                    folded.with(name).0.into_iter().map(|(stack, it)| (stack[1..].to_vec(), it));
                found(&Folded(stacks.collect()), "guest_main")
            };
            assert_eq!(of_cpu("cpu 0"), workload(), "{what}");
            let mut second = of_cpu("cpu 1");
            // The second vCPU may still be starting when the workload does.
            second.retain(|stack, _| stack.contains(';') || stack == "plain_cases");
            assert_eq!(second, over_all_rounds(&PLAIN_CASES, ""), "{what}");
        }
    }
}

#[test]
pub fn a_modules_stacks_are_right_to_the_instruction() {
    for target in tested(Target::ALL) {
        let sandbox = Sandbox::new();
        sandbox
            .build("cases.ko", &Build::new(target, "stacks.S").flags(&["-DAS_MODULE"]).unlinked());
        let image = sandbox.load("cases.ko", "loaded", "module_main", load_address(target), &[]);
        sandbox.loader(target, &[image], &[]);
        sandbox.profile(
            0,
            &[&["--elf=cases.ko", "--exact", "--focus=^cases$"], quick_boot(target)].concat(),
        );
        let mut expected = rounds();
        expected.retain(|stack, _| stack.starts_with("cases"));
        assert_eq!(
            found(&sandbox.folded("run/stack.focus.folded"), "module_main"),
            expected,
            "{}",
            target.name()
        );
    }
}

#[test]
fn one_phase_and_a_stored_runs_transforms_stay_exact() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "stacks.S"));
    sandbox.profile(0, &["--exact", "--deterministic", "--only=workload", "--trace=middle"]);
    let stacks = || found(&sandbox.folded("run/stack.folded"), "guest_main");
    assert_eq!(stacks(), workload());
    let traced = sandbox.read("run/calls.csv");
    assert!(traced.contains(&format!("workload,middle,,{},", 2 * ROUNDS)), "{traced}");

    sandbox.exits(0, &["report", "run", "--ignore=jumps"]);
    let mut expected = workload();
    expected.retain(|stack, _| !stack.contains("jumps"));
    assert_eq!(stacks(), expected);

    sandbox.exits(0, &["report", "run", "--remove=^(leaf|lands)$", "--collapse-recursion"]);
    let found = stacks();
    let weights = ["jumps", "recurse"].map(|name| found[&format!("cases;plain_cases;{name}")]);
    assert_eq!(weights, [ROUNDS * (6 + 3 + 2 * LEAF), ROUNDS * (10 + 10 + 9 + LEAF)]);
}

/// Each turn of `traps.c` makes a system call from a program, and the timer switches tasks anywhere.
#[test]
fn programs_keep_their_stacks_through_system_calls_and_preemption() {
    for target in [Target::Riscv64, Target::Riscv32, Target::Aarch64] {
        let sandbox = record_traps(target, &["-g"], &["--exact"]);
        let (folded, graph) =
            (sandbox.folded("run/stack.folded"), call_graph(&sandbox, "workload"));
        for (task, rounds) in [("alpha", 500), ("beta", 800)] {
            let (served, asker) = (format!("serve_{task}"), format!("user_{task}"));
            let own = folded.without(|stack| *stack.last().unwrap() != served);
            let callers = ["user_start", "user_main", &asker, "user_asks"];
            own.assert_each_stack(|stack| stack[..4] == callers, target.name());
            // A call loads its count, runs a loop of two instructions, and returns.
            let (calls, _) = graph[&("on_user_trap".into(), served)];
            assert!(calls > 50 && own.total() == calls * (2 * rounds + 2), "{calls}: {own:?}");
        }
    }
}

/// Nothing names the function that switches, so only the counted stacks can show the switches.
#[test]
pub fn a_traced_call_has_none_of_the_work_of_the_task_that_it_switches_to() {
    for target in tested(Target::ALL) {
        let sandbox = Sandbox::with(&Build::new(target, "stacks.S").flags(&["-DROUNDS=500"]));
        sandbox.profile(0, &["--exact", "--deterministic", "--trace=cases"]);
        let cases = rounds().into_iter().filter(|(stack, _)| stack.starts_with("cases"));
        let one_call = cases.map(|(_, count)| count / ROUNDS).sum::<u64>();
        // Only a few calls have a tick on top, so the shortest call and the median have none.
        let traced = &sandbox.json("run/report.json")["timed"]["calls"];
        let row = traced.as_array().unwrap().iter().find(|row| row["phase"] == "workload").unwrap();
        assert_eq!(
            [&row["calls"], &row["min"], &row["median"]],
            [500, one_call, one_call],
            "{target:?}"
        );
        assert_eq!(
            sandbox.json("run/report.json")["phases"][1]["task_switches"],
            2 * 500,
            "{target:?}"
        );
    }
}

/// These have `alloca`, frames of every size and a jump through a table, and none switches tasks.
#[test]
fn compiled_functions_of_every_shape_keep_their_callers() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&calls(target, Compiler::Clang, false, true));
        sandbox.profile(0, &[&["--exact", "--trace=run"], quick_boot(target)].concat());
        let folded = sandbox.folded("run/stack.folded").with("run");
        folded.assert_each_stack(is_right, target.name());
        let (calls, _) =
            call_graph(&sandbox, "workload")[&("run_dynamic".into(), "run_dynamic_leaf".into())];
        let switches = &sandbox.json("run/report.json")["phases"][1]["task_switches"];
        assert_eq!((calls, switches), (12_000, &0.into()), "{target:?}");
    }
}

#[test]
fn a_call_through_a_retpoline_is_a_call_of_its_target() {
    for target in [Target::X86_64, Target::I386] {
        let sandbox =
            Sandbox::with(&calls(target, Compiler::Clang, false, true).flags(&["-mretpoline"]));
        assert!(sandbox.llvm("llvm-nm", &["guest.elf"]).stdout.contains("__llvm_retpoline_"));
        sandbox.profile(0, &[&["--exact"], quick_boot(target)].concat());
        sandbox.folded("run/stack.folded").with("run").assert_each_stack(is_right, target.name());
        let (calls, _) =
            call_graph(&sandbox, "workload")[&("run_pointer".into(), "run_pointer_leaf".into())];
        assert_eq!(calls, 2 * 12_000, "{target:?}");
    }
}

#[test]
fn a_call_on_a_borrowed_stack_returns_to_its_own_callers() {
    for target in [Target::Aarch64, Target::Riscv64] {
        let sandbox = Sandbox::with(&Build::new(target, "borrowed_stack.c").flags(&["-g"]));
        sandbox.profile(0, &["--exact", "--deterministic"]);
        let folded = sandbox.folded("run/stack.folded");
        for (caller, rounds) in [("first", 100), ("second", 300)] {
            let own =
                folded.with(caller).weight(|it| it.ends_with(&["borrows".into(), "worker".into()]));
            assert_eq!(own, 50 * (2 * rounds + 1), "{target:?}: {:?}", folded.stacks());
        }
    }
}
