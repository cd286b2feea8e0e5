//! A benchmark is a phase in its own right, in every report.

use qperf_ci::Target;

use super::{BY_FUNCTIONS, BY_LINES, rows, suite};
use crate::support::Sandbox;
use crate::viewers::run_script;

#[test]
fn every_event_is_divided_among_the_benchmarks() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DLINES"]));
    let events = [
        "--event=instructions",
        "--event=mmio",
        "--event=call:send",
        "--event=cycles",
        "--ignore=bench_small",
    ];
    sandbox.profile(0, &[&BY_LINES[..], &events].concat());
    let report = sandbox.json("run/report.json");
    let small =
        |event: usize| report["other_events"][event]["benchmarks"][0]["total"].as_u64().unwrap();
    assert_eq!([small(0), small(1)], [3 * 4, 3]);
    let instructions = rows(&sandbox)["small"].total;
    assert!(instructions < 300 && (instructions..10_000).contains(&small(2)), "{instructions}");
}

#[test]
fn a_benchmark_has_its_stacks_a_focus_and_annotations() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DHOOKS"]));
    sandbox.profile(0, &["--exact"]);
    assert!(
        sandbox
            .read("run/stack.benchmarks.folded")
            .contains("\nmedium;_start;guest_main;run;send;bench_medium 20001\n")
    );
    assert!(sandbox.read("run/flamegraph.benchmarks.svg").contains("<title>medium ("));

    let flags = ["report", "run", "--phase", "small", "--focus", "^bench_", "--out", "small"];
    sandbox.exits(0, &flags).shows(&["per byte", "50.12"]);
    assert_eq!(sandbox.folded("small/stack.focus.folded").total(), 1203);
    sandbox
        .exits(0, &["report", "run", "--phase", "medium", "--format", "tree"])
        .shows(&["benchmark medium", "20,001"]);
    sandbox
        .exits(0, &["annotate", "run", "bench_medium", "--phase", "medium"])
        .shows(&["per byte: own 200.0", "10,000"]);
    sandbox
        .exits(1, &["annotate", "run", "send", "--phase", "mediun"])
        .says(&["near names: medium"]);
}

#[test]
fn a_workload_and_its_benchmarks_are_divided_by_calls_or_by_their_arguments() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &[]));
    let per_byte =
        ["--exact", "--start-marker", "booted", "--per", "call:send,weight=arg1,unit=byte"];
    sandbox.profile(0, &per_byte).shows(&["per byte, for an amount of 4,220", "237.0"]);
    let workload = &sandbox.json("run/report.json")["phases"][1];
    assert_eq!(workload["per_unit"], workload["total"].as_f64().unwrap() / 4220.0);
    sandbox.exits(0, &["report", "run"]).shows(&["for an amount of 4,220"]);

    sandbox.profile(0, &["--bench", "run", "--per", "call:bench_small"]);
    assert_eq!(
        (rows(&sandbox)["run"].runs, rows(&sandbox)["run"].amount, &*rows(&sandbox)["run"].unit),
        (5, 3, "call")
    );
}

#[test]
fn the_page_and_the_diffs_page_lead_with_the_table_and_keep_names_as_text() {
    const NAME: &str = "=<b>x</b>|`;\u{1b}[2J";
    let extra = format!(
        "-DEXTRA=run({}, bench_extra, 1000 + MORE, 10)",
        crate::support::literal(NAME.as_bytes())
    );
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DHOOKS", "-DMANY=200", &extra]));
    let printed = sandbox.profile(0, &["--exact", "--deterministic"]);
    std::fs::rename(sandbox.path("run"), sandbox.path("base")).unwrap();
    sandbox.build(
        "guest.elf",
        &suite(Target::Riscv64, &["-DHOOKS", "-DMANY=200", "-DMORE=100", &extra]),
    );
    sandbox.profile(0, &["--exact", "--deterministic"]);
    let diff = sandbox.exits(3, &["diff", "base", "run", "--fail-above", "5%"]);
    assert!(
        diff.stdout.lines().nth(1).unwrap().starts_with(r"=<b>x</b>|`;\u{1b}[2J"),
        "{}",
        diff.stdout
    );
    assert!(![printed.stdout, diff.stdout, diff.stderr].concat().contains('\u{1b}'));
    assert!(sandbox.read("run/benchmarks.csv").contains("\n'=<b>"));
    assert!(
        !sandbox
            .read("run/diff.md")
            .lines()
            .any(|line| line.starts_with('#') && line.contains("<b>"))
    );
    sandbox
        .exits(0, &["annotate", "base", "run", "bench_medium", "--phase", "medium"])
        .shows(&["20,001 to 20,201"]);
    run_script(&sandbox, "suite.js", &[]);
}

#[test]
fn a_benchmark_that_is_named_like_a_secret_is_still_found() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DLINES"]));
    sandbox.profile(
        0,
        &[
            "--answer",
            "password: =medium",
            "--bench-start",
            r"^START (?<name>\w+) ",
            "--bench-stop",
            "^STOP",
        ],
    );
    assert_eq!(rows(&sandbox).len(), 3);
    sandbox.profile(0, &[&BY_FUNCTIONS[..], &["--answer", "password: =medium"]].concat());
    assert!(!sandbox.read("run/console.log").contains("medium"));
}
