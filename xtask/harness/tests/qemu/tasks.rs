//! Tasks by name, in guests that have no hook to tell them.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use crate::support::{Folded, Sandbox, assert_near};

fn tasks(target: Target, flags: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(target, "tasks.c").flags(&["-g"]).flags(flags))
}

/// The weight under `function`, by task.
fn by_task(sandbox: &Sandbox, function: &str, flags: &[&str]) -> BTreeMap<String, u64> {
    sandbox.profile(0, &[&["--group-by", "task", "--period", "1000"], flags].concat());
    sums(sandbox.folded("run/stack.folded").with(function))
}

fn sums(folded: Folded) -> BTreeMap<String, u64> {
    let mut weights = BTreeMap::new();
    for (stack, weight) in folded.0 {
        *weights.entry(stack[0].clone()).or_default() += weight;
    }
    weights
}

/// There must be just these tasks, each by the end of its label, and with its share of the work.
#[track_caller]
fn assert_shares(weights: &BTreeMap<String, u64>, expected: &[(&str, u32)]) {
    let (total, shares): (u64, u32) =
        (weights.values().sum(), expected.iter().map(|it| it.1).sum());
    assert!(weights.len() == expected.len() && total > 1_000_000, "{weights:?}");
    for (label, share) in expected {
        let weight = weights.iter().find(|(task, _)| task.ends_with(label)).map_or(0, |it| *it.1);
        let what = format!("{label} in {weights:?}");
        assert_near(
            weight as f64 / total as f64,
            f64::from(*share) / f64::from(shares),
            0.003,
            &what,
        );
    }
}

#[test]
fn known_kernels_need_no_flags() {
    let unnumbered = [(" one", 1), (" two", 2), (r" thr:\nee", 3), ("[no task]", 1)];
    for target in Target::ALL {
        assert_shares(&by_task(&tasks(target, &["-DAS_FREERTOS"]), "work", &[]), &unnumbered);
    }
    assert_shares(&by_task(&tasks(Target::CortexM, &["-DAS_ZEPHYR"]), "work", &[]), &unnumbered);
    assert_shares(&by_task(&tasks(Target::Arm, &["-DAS_FREERTOS_SMP"]), "work", &[]), &unnumbered);
    for target in [Target::Riscv64, Target::Aarch64, Target::Arm, Target::CortexM] {
        assert_shares(&by_task(&tasks(target, &["-DAS_LK"]), "work", &[]), &unnumbered);
    }
    let secure = ["--qemu-arg=-M secure=on", "--stop-at=power_off", "--post-timeout", "0"];
    assert_shares(&by_task(&tasks(Target::Arm, &["-DAS_LK"]), "work", &secure), &unnumbered);
    let arceos = Sandbox::with(&Build::new(Target::Riscv64, "arceos.rs").flags(&["-g"]));
    assert_shares(
        &by_task(&arceos, "arceos::work", &[]),
        &[("task 7 init", 1), ("task 8 shell", 2)],
    );

    let xv6 = tasks(Target::Riscv64, &["-DAS_XV6"]);
    let numbered =
        [("task 11 one", 1), ("task 12 two", 2), (r"task 13 thr:\nee", 3), ("[no task]", 1)];
    assert_shares(&by_task(&xv6, "work", &[]), &numbered);
    for (target, kernel) in [(Target::Riscv32, "-DAS_NUTTX"), (Target::Loongarch64, "-DAS_LINUX")] {
        assert_shares(&by_task(&tasks(target, &[kernel]), "work", &[]), &numbered);
    }
    assert_eq!(
        Vec::from_iter(by_task(&xv6, "work", &["--task", "two", "--task", "11"]).keys()),
        ["task 11 one", "task 12 two"]
    );
}

#[test]
fn fields_are_found_in_every_version_of_dwarf() {
    let expected = [("11 one", 1), ("12 two", 2), (r"13 thr:\nee", 3), ("[no task]", 1)];
    for compiler in [Compiler::Gcc, Compiler::Clang] {
        for version in ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5"] {
            let guest = Build::new(Target::Riscv64, "tasks.c").compiler(compiler);
            let sandbox = Sandbox::with(&guest.flags(&["-DAS_XV6", version]));
            assert_shares(&by_task(&sandbox, "work", &[]), &expected);
        }
    }
}

#[test]
fn expressions_reach_the_tasks_of_any_kernel() {
    let flags = [
        "--task-id",
        "running[1][$cpu + 2]->pid & ~8",
        "--task-name",
        "((struct task *)*(&running[0][0] + 5))->title",
    ];
    for target in [Target::Riscv32, Target::X86_64] {
        let expected =
            [("task 3 First", 1), ("task 4 Second", 2), ("task 5 Third", 3), ("[no task]", 1)];
        assert_shares(&by_task(&tasks(target, &[]), "work", &flags), &expected);
    }
    let rust = Sandbox::with(&Build::new(Target::Aarch64, "tasks.rs").flags(&["-g"]));
    let flags =
        ["--task-id", "CURRENT->id", "--task-name", "scheduler::CURRENT.0.value.Some.0->name"];
    assert_shares(
        &by_task(&rust, "tasks::work", &flags),
        &[("task 7 init", 1), ("task 8 shell", 2), ("[no task]", 1)],
    );
}

#[test]
fn a_pointer_to_a_device_is_not_followed() {
    let sandbox = tasks(Target::Riscv64, &["-DWITH_DEVICE_POINTER"]);
    let weights = by_task(&sandbox, "work", &["--task-id", "*(int *)running[1][2]"]);
    assert_near(weights["[unknown task]"] as f64, 4e5, 3e3, "the work while it points there");
    assert_eq!(sandbox.read("run/console.log"), "untouched\ncan tell\n");
}

#[test]
fn a_wrong_expression_is_refused_before_anything_runs() {
    let sandbox = tasks(Target::Riscv64, &[]);
    for (flag, text, said) in [
        (
            "--task-name",
            "running[1][2]->label",
            "`task` has no field `label`; it has is_urgent, pid, title, name, pcTaskName, comm",
        ),
        ("--task-name", "running[1][2]->pid", "needs an array of characters"),
        ("--task-id", "running[1][2].pid", "or `->` for a pointer"),
        ("--task-id", "running[1][2]->is_urgent", "a bit field"),
        ("--task-id", "current->pid", "no variable `current`"),
        ("--task-id", "(struct thread *)$tp", "no type `thread`"),
        ("--task-id", "$rax", "there are $cpu, $zero"),
        ("--task-id", "running[1]", "array"),
        ("--task-id", "running[1", "expected `]`"),
        ("--switch-at", "power_off", "has no return instruction"),
    ] {
        sandbox.profile(1, &[flag, text]).says(&[flag, said]);
        assert!(!sandbox.path("run").exists());
    }
    let bare = Sandbox::with(&Build::new(Target::Riscv64, "tasks.c"));
    bare.profile(1, &["--task-id", "running[1][2]"]).says(&["build it with -g"]);
}

#[test]
fn a_switch_alone_tells_tasks_apart_as_they_move_between_vcpus() {
    let guest = Build::new(Target::Riscv64, "scheduler.c").flags(&["-DHARTS=2", "-DLENGTH=20000"]);
    // In host time, a hart may look for work before its first switch has named it.
    let flags = ["--switch-at", "switch_to", "--smp", "2", "--deterministic"];
    let sandbox = Sandbox::with(&guest);
    by_task(&sandbox, "release", &flags);
    let releases = sandbox.folded("run/stack.folded").with("release");
    let [weights, schedulers] = ["run_task", "scheduler"].map(|it| sums(releases.with(it)));
    assert_eq!((weights.len(), schedulers.len()), (4, 2), "{weights:?} {schedulers:?}");
    for (task, weight) in weights {
        assert_near(weight as f64, 2e6, 5e4, &task);
        assert!(!schedulers.contains_key(&task));
    }
}
