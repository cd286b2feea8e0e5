//! `--schedules`, on harts whose work is fixed and whose waiting is not.

use std::collections::BTreeSet;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::Value;

use crate::support::Sandbox;

const CASE: &str = "[case.harts]\nelf = 'guest.elf'\nsmp = 3\nperiod = 10000\npost-timeout = 60\n";
const DIFF: &str = "target/qperf/check/harts/diff.json";
/// Lengthens each of the 300 calls to `update` by 50 instructions, which is 0.5% of all work.
const SLOWDOWN: &str = "-DSLOWDOWN=25";
const PLANTED: u64 = 15_000;

fn guest(flags: &[&str]) -> Build {
    Build::new(Target::Riscv64, "contention.c").flags(flags)
}

fn numbers(list: &Value) -> Vec<u64> {
    list.as_array().unwrap().iter().map(|number| number.as_u64().unwrap()).collect()
}

#[test]
fn schedules_move_the_waiting_alone_and_their_means_are_compared() {
    let sandbox = Sandbox::with(&guest(&[]));
    let flags = ["--smp", "3", "--exact", "--period", "10000", "--schedules", "5"];
    let printed = sandbox.profile(0, &flags).stdout;
    assert!(printed.contains("5 schedules") && !printed.contains("--ignore"), "{printed}");
    assert!(!sandbox.path("run/schedule-1").exists());

    let stored = sandbox.json("run/schedules.json");
    let workload = &stored["events"]["instructions"]["workload"];
    let outcomes = |list| BTreeSet::from_iter(numbers(list)).len();
    assert_eq!(outcomes(&workload["totals"]), 5);
    assert_eq!(outcomes(&workload["functions"]["compute"]["own"]), 1);
    let first: u64 = sandbox.hotspots("workload", "own").values().sum();
    assert_eq!(numbers(&workload["totals"])[0], first);

    sandbox.build("slow.elf", &guest(&["-DPADDING=777", SLOWDOWN]));
    let slow = ["--elf", "slow.elf", "--out", "slow", "--post-timeout", "60"];
    sandbox.exits(0, &[&slow[..], &flags].concat());
    let printed = sandbox.exits(0, &["diff", "run", "slow"]).stdout;
    assert!(printed.contains("means over 5 schedules"), "{printed}");
    let phase = &sandbox.json("slow/diff.json")["phases"][0];
    assert_eq!(phase["base"], (numbers(&workload["totals"]).iter().sum::<u64>() + 2) / 5);
    let cause = &phase["functions"][0];
    assert_eq!((&cause["name"], &cause["own"]["change"]), (&"update".into(), &PLANTED.into()));

    // A later run in the same folder must not inherit the schedules.
    sandbox.profile(0, &["--smp", "3", "--deterministic", "--exact"]);
    assert!(!sandbox.path("run/schedules.json").exists());
}

#[test]
fn schedules_tell_a_longer_boot_from_a_slowdown_though_the_boot_moves_the_total_more() {
    let sandbox = Sandbox::new();
    let check = |padding: u32, flags: &[&str]| {
        sandbox.build("guest.elf", &guest(&[&format!("-DPADDING={padding}")]));
        let output = sandbox.command(&[&["check"], flags].concat()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    sandbox.write("qperf.toml", CASE);
    assert_eq!(check(0, &["--save-baseline", "--schedules", "1"]).0, 0);
    check(31_000, &["--schedules", "1"]);
    let change = sandbox.json(DIFF)["phases"][0]["percent"].as_f64().unwrap();
    assert!(change.abs() > 0.1, "the padding moved the workload by only {change}%");

    // Several vCPUs get more schedules without being asked.
    assert_eq!([check(0, &["--save-baseline"]).0, check(0, &[]).0, check(31_000, &[]).0], [0; 3]);
    assert!(sandbox.read("target/qperf/check/summary.md").contains("means over 10 schedules"));
    assert!(sandbox.json(DIFF)["metrics"]["ticks"]["error"].as_u64().unwrap() > 0);

    sandbox.build("guest.elf", &guest(&[SLOWDOWN]));
    sandbox.exits(3, &["check"]).says(&["+15,000", "because update got slower"]);
    assert_eq!(sandbox.json(DIFF)["phases"][0]["functions"][0]["name"], "update");
}

#[test]
fn with_the_waiting_ignored_a_longer_boot_passes_and_a_small_slowdown_fails_by_name() {
    let sandbox = Sandbox::with(&guest(&[]));
    let case = format!("{CASE}schedules = 6\n");
    sandbox.write("qperf.toml", format!("{case}ignore = ['acquire', 'await']\n"));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.build("guest.elf", &guest(&["-DPADDING=31000"]));
    sandbox.exits(0, &["check"]);
    sandbox.build("guest.elf", &guest(&["-DPADDING=5000", SLOWDOWN]));
    sandbox.exits(3, &["check"]).says(&["the limit is +0.1%"]);
    let checked = sandbox.read(DIFF);
    let cause = &sandbox.json(DIFF)["phases"][0]["functions"][0];
    assert_eq!((&cause["name"], &cause["own"]["change"]), (&"update".into(), &PLANTED.into()));

    let (baseline, run) = ("qperf-baselines/harts.toml", "target/qperf/check/harts");
    sandbox.exits(3, &["diff", baseline, run, "--fail-above", "0.1%", "--out", run]);
    assert_eq!(sandbox.read(DIFF), checked);

    sandbox.profile(0, &["--smp", "3", "--deterministic", "--exact", "--ignore", "await"]);
    for other in [baseline, run] {
        let refusal = "different ignored functions, await and acquire + await";
        sandbox.exits(1, &["diff", "run", other]).says(&[refusal]);
    }
}

#[test]
fn a_guest_that_no_schedule_moves_is_said_to_be_unshifted() {
    let sandbox = Sandbox::scripted(b"~{~}");
    sandbox.profile(0, &["--exact", "--schedules", "2"]).says(&["schedules all agree"]);
    assert_eq!(sandbox.json("run/run.json")["deterministic"], true);
}

#[test]
fn silly_counts_and_conflicts_are_refused_before_anything_runs() {
    let sandbox = Sandbox::with(&guest(&[]));
    for (flags, reason) in [
        ("--schedules 0", "1..=100"),
        ("--schedules 101", "1..=100"),
        ("--schedules 2 --repeat 2", "cannot be used with"),
        ("--schedules 2 --paused", "does not go with --paused"),
        ("--schedules 2 --kernel-filter", "does not go with --kernel-filter"),
        ("--schedules 2 --event wall", "--repeat in place of"),
    ] {
        sandbox.profile(2, &Vec::from_iter(flags.split(' '))).says(&[reason]);
    }
    sandbox.exits(2, &["plugin", "--elf", "guest.elf", "--schedules", "2"]).says(&["after --"]);
    sandbox.write("qperf.toml", format!("{CASE}schedules = 0\n"));
    sandbox.exits(1, &["check"]).says(&["[case.harts]", "schedules", "1..=100"]);
    assert!(!sandbox.path("run").exists());
}
