//! `--ignore`: waiting is left out, and exact totals stay exact.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::Value;

use crate::support::{Printed, Sandbox, assert_near};

const WAITS: [&str; 5] =
    ["wait_with_calls", "wait_inlined", "wait_recursively", "wait_and_jump", "wait_for_last_tick"];
const PERIOD: u64 = 101;
const EXACTLY: [&str; 4] = ["--deterministic", "--exact", "--period", "101"];
/// These follow from the source of `waits.c`.
const TICKS: u64 = 60;
const CALLS_FROM_WORK: u64 = 3 * 2;
const TAIL_CALLS_FROM_WAITS: u64 = 3;

fn waits(target: Target, flags: &[&str]) -> Build {
    Build::new(target, "waits.c").flags(&["-g"]).flags(flags)
}

fn ignoring<'a>(functions: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    functions.iter().flat_map(|&name| ["--ignore", name]).chain(more.iter().copied()).collect()
}

fn workload(sandbox: &Sandbox) -> Value {
    sandbox.json("run/report.json")["phases"][1].clone()
}

fn figure(phase: &Value, name: &str) -> u64 {
    phase[name].as_u64().unwrap()
}

fn report(sandbox: &Sandbox, functions: &[&str]) -> Printed {
    sandbox.exits(0, &[&["report", "run"], &ignoring(functions, &[])[..]].concat())
}

/// What each function but the waits costs where the waits call nothing, counted without `--ignore`.
fn counts_without_waits(target: Target) -> BTreeMap<String, u64> {
    let sandbox = Sandbox::with(&waits(target, &["-DLENGTH=0"]));
    sandbox.profile(0, &EXACTLY);
    let mut counts = sandbox.hotspots("workload", "own");
    let inlined = sandbox.hotspots("workload", "self")["wait_inlined"];
    *counts.get_mut("holds_a_wait").unwrap() -= inlined;
    // Each of three turns reaches `shared` by a tail call from a wait, which runs `leaf` too.
    let jumped_to = sandbox
        .folded("run/stack.folded")
        .with("wait_and_jump")
        .without(|it| it.contains(&"on_tick".into()));
    for function in ["shared", "leaf"] {
        *counts.get_mut(function).unwrap() -=
            jumped_to.weight(|it| it.iter().rfind(|it| *it != "spin").unwrap() == function);
    }
    counts.retain(|name, _| !WAITS.contains(&name.as_str()));
    counts
}

#[test]
fn what_is_left_is_exact_however_long_the_waits_are() {
    for target in Target::ALL {
        let (expected, what) = (counts_without_waits(target), target.name());
        let sandbox = Sandbox::with(&waits(target, &["-DLENGTH=300"]));
        sandbox.profile(0, &ignoring(&WAITS, &EXACTLY));
        assert_eq!(sandbox.hotspots("workload", "own"), expected, "{what}");
        let entries = sandbox.hotspots("workload", "entries");
        let found = ["on_tick", "shared", "holds_a_wait"].map(|name| entries[name]);
        assert_eq!(found, [TICKS, TICKS + CALLS_FROM_WORK, 3], "{what}");
        let kept = workload(&sandbox);
        assert_eq!(figure(&kept, "total"), expected.values().sum::<u64>(), "{what}");
        assert_eq!(kept["exact"], true, "{what}");

        let folded = sandbox.folded("run/stack.workload.folded");
        folded.assert_samples(100, PERIOD, what);
        folded.assert_each_stack(|stack| !stack.iter().any(|it| WAITS.contains(&&**it)), what);
        assert_eq!(
            folded.with("leaf").weight(|it| !it
                .iter()
                .skip_while(|it| *it != "leaf")
                .any(|it| it == "trap_entry" || it == "on_tick")),
            expected["leaf"],
            "{what}"
        );
        let handled = folded.with("on_tick");
        assert!(handled.percent(|stack| stack[0] == "[trap]") > 90.0, "{what}: {handled:?}");

        report(&sandbox, &[]);
        let whole = workload(&sandbox);
        assert_eq!((&whole["exact"], figure(&whole, "ignored")), (&true.into(), 0), "{what}");
        let sum = figure(&kept, "total") + figure(&kept, "ignored");
        assert_eq!(figure(&whole, "total"), sum, "{what}");
    }
}

#[test]
fn a_stored_run_stays_exact_whatever_it_is_reported_without() {
    let sandbox = Sandbox::with(&waits(Target::Riscv64, &["-DLENGTH=300"]));
    sandbox.profile(0, &ignoring(&["wait_recursively"], &EXACTLY));
    report(&sandbox, &[]);
    let whole = figure(&workload(&sandbox), "total");
    let spun = sandbox.hotspots("workload", "own")["wait_for_last_tick"];
    let all = sandbox.folded("run/stack.workload.folded");

    let printed = report(&sandbox, &["wait_for_last_tick"]);
    let phase = workload(&sandbox);
    assert_eq!([figure(&phase, "total"), figure(&phase, "ignored")], [whole - spun, spun]);
    assert_eq!(phase["exact"], true);
    assert!(printed.stdout.contains("ignored in and beneath wait_for_last_tick: "));
    assert!(sandbox.read("run/report.md").contains("beneath `wait_for_last_tick`: "));

    report(&sandbox, &["wait_for_last_tick", "wait_recursively"]);
    assert_eq!(workload(&sandbox)["exact"], true);

    report(&sandbox, &["wait_inlined"]);
    let phase = workload(&sandbox);
    let inlined = all.with("wait_inlined");
    let beneath = inlined.total() - inlined.with("trap_entry").total();
    assert!(beneath > 100 * PERIOD && phase["exact"] == true);
    assert_eq!([figure(&phase, "total"), figure(&phase, "ignored")], [whole - beneath, beneath]);
}

#[test]
fn every_event_leaves_the_waits_out() {
    let sandbox = Sandbox::with(&waits(Target::Riscv64, &["-DLENGTH=20"]));
    let events = ["--deterministic", "--event", "instructions", "--event", "call:shared"];
    sandbox.profile(0, &ignoring(&WAITS, &events));
    let calls = &sandbox.json("run/report.json")["other_events"][0]["phases"][1];
    // In each of 3 turns, `wait_with_calls` runs twice with 3 calls a round, the inlined wait twice,
    // and the recursion is 5 deep.
    let figures = [figure(calls, "total"), figure(calls, "ignored")];
    assert_eq!(
        figures,
        [TICKS + CALLS_FROM_WORK + TAIL_CALLS_FROM_WAITS, 3 * 20 * (2 * 3 + 2 + 5)]
    );
}

#[test]
fn an_unknown_name_is_refused_before_qemu_starts() {
    let sandbox = Sandbox::with(&waits(Target::Riscv64, &["-DLENGTH=20"]));
    let printed = sandbox.profile(1, &["--ignore", "wait_inlind"]);
    printed.says(&["no ELF has a function \"wait_inlind\"", "near names: wait_inlined"]);
    assert!(!sandbox.path("run").exists());
}

#[test]
fn tasks_are_not_beneath_the_scheduler_that_switches_to_them() {
    const TURNS: u64 = 4 * 50;
    let guest = |harts: &str| {
        Sandbox::with(&Build::new(Target::Riscv64, "scheduler.c").flags(&["-DLENGTH=2000", harts]))
    };
    let ignored = ["acquire", "scheduler"];
    let figures = |sandbox: &Sandbox| {
        let [own, entries] = ["own", "entries"].map(|column| sandbox.hotspots("run", column));
        assert_eq!([entries["release"], entries["note"]], [TURNS; 2]);
        [own["release"], own["note"]]
    };
    let alone = guest("-DHARTS=1");
    alone.profile(0, &ignoring(&ignored, &["--exact"]));

    let three = guest("-DHARTS=3");
    for threads in [&["--deterministic"][..], &[]] {
        three.profile(0, &ignoring(&ignored, &[&["--exact", "--smp", "3"], threads].concat()));
        assert_eq!(figures(&three), figures(&alone), "{threads:?}");
    }
}

#[test]
fn a_rust_function_is_named_by_the_end_of_its_path_even_if_it_is_only_inlined() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "names.rs").flags(&["-g"]));
    sandbox.profile(0, &["--exact"]);
    let own = sandbox.hotspots("run", "own");
    report(&sandbox, &["inlined", "Queue::drain"]);
    let left = sandbox.hotspots("run", "own");
    let ignored = figure(&sandbox.json("run/report.json")["phases"][0], "ignored");
    // Each of the two spins for 200,000 rounds of two instructions.
    assert_near(ignored as f64, 800_000.0, 50.0, "ignored");
    assert!(left["names::größe"] < 10 && !left.contains_key("names::Queue::drain"), "{left:?}");
    assert_eq!(left.values().sum::<u64>() + ignored, own.values().sum::<u64>());
}

#[test]
fn debug_information_of_a_discarded_function_ignores_nothing() {
    let flags = ["-DLENGTH=20", "-ffunction-sections", "-DUNUSED_WAIT"];
    let sandboxes = [&flags[..], &flags[..2]].map(|it| Sandbox::with(&waits(Target::CortexM, it)));
    let [with, without] = sandboxes.map(|sandbox| {
        sandbox.profile(0, &ignoring(&WAITS, &EXACTLY));
        ["boot", "workload"].map(|phase| sandbox.hotspots(phase, "own"))
    });
    assert!(without[0].contains_key("_start"));
    assert_eq!(with, without);
}
