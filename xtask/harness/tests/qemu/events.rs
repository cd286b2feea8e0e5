//! Host time, device accesses, calls, tasks and the guest's own figures.

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::json;

use crate::support::{Sandbox, assert_near, demo};

const SMALL_BYTES: u64 = 1000 * 24;
const LARGE_BYTES: u64 = 4096 * 5050;

fn build(target: Target, reads: u32) -> Build {
    Build::new(target, "events.c").flags(&["-g", &format!("-DREADS=\"{reads}\"")])
}

/// The workload's stacks below `guest_main`, with their weights.
fn workload(sandbox: &Sandbox) -> Vec<(String, u64)> {
    let folded = sandbox.folded("run/stack.folded");
    let stacks = folded.stacks().into_iter().map(|stack| stack.replace("_start;guest_main;", ""));
    stacks.zip(folded.0.iter().map(|&(_, weight)| weight)).collect()
}

fn by_caller(small: u64, large: u64) -> Vec<(String, u64)> {
    vec![("growing_buffers;allocate".into(), large), ("small_objects;allocate".into(), small)]
}

#[test]
fn calls_and_their_bytes_are_exact() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&build(target, 1));
        sandbox.profile(0, &["--event", "call:allocate"]);
        assert_eq!(workload(&sandbox), by_caller(1000, 100), "{}", target.name());
        sandbox.profile(0, &["--event", "call:allocate", "--weight", "arg1"]);
        assert_eq!(workload(&sandbox), by_caller(SMALL_BYTES, LARGE_BYTES), "{}", target.name());
        let report = sandbox.json("run/report.json");
        assert_eq!(report["phases"][1]["total"], SMALL_BYTES + LARGE_BYTES);
        assert_eq!(
            report["metrics"],
            json!({ "allocated": SMALL_BYTES + LARGE_BYTES, "blk.reads": 1, "blk.kicks": 2 })
        );
    }
}

#[test]
fn a_period_samples_calls_and_accesses() {
    let sandbox = Sandbox::with(&build(Target::Riscv64, 1));
    sandbox.profile(0, &["--event", "call:allocate", "--period", "10"]);
    assert_eq!(workload(&sandbox), by_caller(1000, 100));
    assert_eq!(sandbox.json("run/resolve.stats.json")["samples"], 110);
    sandbox.profile(0, &["--event", "mmio", "--period", "30"]);
    let stats = sandbox.json("run/resolve.stats.json");
    assert_eq!(
        [&stats["samples"], &stats["weight"], &stats["unit"]],
        [&json!(10), &json!(300), &json!("accesses")]
    );
}

#[test]
fn device_accesses_are_exact_and_on_the_stack_that_made_them() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&build(target, 1));
        sandbox.profile(0, &["--event", "mmio"]);
        let expected: &[(&str, u64)] = match target {
            Target::Riscv64 | Target::Riscv32 => &[("chatter;put_byte;[device 0x10000000]", 300)],
            Target::Aarch64 | Target::CortexM | Target::Arm => {
                &[("chatter;put_byte;[device pl011]", 300)]
            }
            Target::Loongarch64 => &[("chatter;put_byte;[device 0x1fe00000]", 300)],
            Target::X86_64 | Target::I386 => &[
                ("chatter;put_byte;[port 0x3f8]", 300),
                ("read_devices;[device 0xfed00000]", 20),
                ("read_devices;[port 0x3fd]", 50),
            ],
        };
        assert_eq!(
            workload(&sandbox),
            expected.iter().map(|&(stack, count)| (stack.to_owned(), count)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_guest_that_sleeps_half_of_the_time_is_half_idle_where_it_went_to_sleep() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "sleeper.c"));
    sandbox.profile(0, &["--freq", "2000"]);
    let folded = sandbox.folded("run/stack.folded");
    // The guest sleeps for at least 0.8 s, and works as long.
    folded.assert_samples(3000, 500_000, "the workload");
    assert_eq!(folded.with("[idle]").stacks(), ["_start;guest_main;sleep_until;[idle]"]);

    assert_near(folded.self_percent("[idle]"), 50.0, 10.0, "idle");
    assert_near(
        folded.percent(|stack| stack.contains(&"work_until".into()) || stack == ["[stalled]"]),
        50.0,
        10.0,
        "busy",
    );
    let window = sandbox.json("run/window.json");
    let seconds =
        window["stop"]["seconds"].as_f64().unwrap() - window["start"]["seconds"].as_f64().unwrap();
    assert_near(
        folded.total() as f64 / 1e9 / seconds,
        1.0,
        0.1,
        "the sampled time over the time that passed",
    );
    assert!(
        sandbox.json("run/report.json")["qemu"]["peak_memory_bytes"].as_u64().unwrap() > 1 << 20
    );
}

#[test]
fn tasks_are_grouped_and_filtered() {
    let sandbox = Sandbox::with(&build(Target::CortexM, 1));
    sandbox.profile(0, &["--event", "call:allocate", "--group-by", "task"]);
    let expected = [
        ("task 7 small: 1;small_objects;allocate".to_owned(), 1000),
        ("task 8 large;growing_buffers;allocate".to_owned(), 100),
    ];
    assert_eq!(workload(&sandbox), expected);
    for (filter, total) in
        [(["--task", "7"], 1000), (["--task", "large"], 100), (["--cpu", "0"], 1100)]
    {
        sandbox.exits(0, &[&["report", "run"], &filter[..]].concat());
        assert_eq!(sandbox.folded("run/stack.folded").total(), total);
    }
    sandbox.exits(0, &["report", "run", "--cpu", "1"]).says(&["no sample has that task or vCPU"]);
}

#[test]
fn the_demos_two_tasks_are_told_apart() {
    let sandbox = Sandbox::new();
    sandbox.record(&["--elf", &demo(Target::Riscv64), "--deterministic", "--group-by", "task"]);
    let folded = sandbox.folded("run/stack.folded");
    folded.assert_samples(1000, 100_000, "the workload");
    for (task, body) in [("task 1 search", "search_task"), ("task 2 archive", "archive_task")] {
        let running = folded.with(&format!("demo_kernel::workload::{body}"));
        // The scheduler names the next task a few instructions before it leaves the last one's stack.
        assert!(
            running.total() * 4 > folded.total()
                && running.percent(|stack| stack[0] == task) > 99.5,
            "{task}"
        );
    }
}

#[test]
fn flags_that_do_not_fit_the_event_are_refused() {
    let sandbox = Sandbox::with(&build(Target::CortexM, 1));
    sandbox.profile(1, &["--event", "call:only_inlined"]).says(&[
        "only_inlined",
        "inlined",
        "noinline",
    ]);
    sandbox.profile(2, &["--event", "branches"]).says(&["instructions, wall, mmio, call:FN"]);
    sandbox.profile(2, &["--event", "call:allocate", "--weight", "arg4"]).says(&["arg0 to arg3"]);
    for flags in [
        &["--weight", "arg0"][..],
        &["--event", "mmio", "--freq", "9"],
        &["--event", "wall", "--exact"],
    ] {
        sandbox
            .profile(2, flags)
            .says(&[flags.iter().rfind(|word| word.starts_with("--")).unwrap()]);
    }
    let listed = sandbox.exits(0, &["events"]).stdout;
    assert!(
        ["instructions", "wall", "mmio", "call:FN"].iter().all(|event| listed.contains(event)),
        "{listed}"
    );
}

#[test]
fn events_and_guest_figures_are_compared_and_gated() {
    let sandbox = Sandbox::with(&build(Target::Riscv64, 100));
    let limits = "[[case.io.limit]]\nabsolute = 0\n[[case.io.limit]]\nmetric = 'blk.reads'\nrelative = '5%'\n";
    sandbox.write("qperf.toml", format!("[case.io]\nelf = 'guest.elf'\nevent = 'mmio'\n{limits}"));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.build("guest.elf", &build(Target::Riscv64, 105));
    sandbox.exits(0, &["check"]);
    sandbox.build("guest.elf", &build(Target::Riscv64, 106));
    sandbox.exits(3, &["check"]).says(&["metric blk.reads is 106"]);
    let diff = sandbox.json("target/qperf/check/io/diff.json");
    assert_eq!(
        [&diff["unit"], &diff["metrics"]["blk.reads"]["change"]],
        [&json!("accesses"), &json!(6)]
    );
    assert!(sandbox.read("target/qperf/check/io/diff.md").contains("| `blk.reads` | 100 | 106 |"));

    sandbox.profile(0, &["--event", "call:allocate"]);
    sandbox.exits(1, &["diff", "target/qperf/check/io", "run"]).says(&["different events"]);
    sandbox.write("qperf.toml", sandbox.read("qperf.toml").replace("blk.reads", "blk.raeds"));
    sandbox.exits(1, &["check"]).says(&["no metric", "blk.reads"]);
}
