//! Each of the four ways gives each benchmark to the instruction.

use itertools::Itertools;
use qperf_ci::Target;

use super::{BY_FUNCTIONS, BY_LINES, rows, suite};
use crate::support::{Sandbox, quick_boot};

/// Each benchmark's name, runs, bytes, and the instructions of its function.
const SUITE: [(&str, u64, u64, u64); 3] =
    [("small", 3, 24, 1203), ("medium", 1, 100, 20_001), ("large", 1, 4096, 1_000_001)];

/// Each benchmark must have its own function and no other's. Gives the instructions that each run has
/// beside that function, which must be the same for all.
#[track_caller]
fn overhead(sandbox: &Sandbox, expected: &[(&str, u64, u64, u64)]) -> u64 {
    let rows = rows(sandbox);
    assert_eq!(rows.len(), expected.len(), "{rows:?}");
    let mut overheads = expected.iter().map(|&(name, runs, bytes, instructions)| {
        let (row, mut own) = (&rows[name], sandbox.hotspots(name, "own"));
        assert_eq!(own.values().sum::<u64>(), row.total);
        own.retain(|function, _| function.starts_with("bench_"));
        assert_eq!(own, [(format!("bench_{name}"), instructions)].into());
        assert_eq!(
            (row.runs, row.amount, row.per_unit),
            (runs, bytes, row.total as f64 / bytes as f64)
        );
        assert!(
            row.unit.starts_with("byte") && (row.total - instructions).is_multiple_of(runs),
            "{row:?}"
        );
        (row.total - instructions) / runs
    });
    overheads.all_equal_value().unwrap()
}

#[test]
fn a_function_is_measured_from_its_entry_to_its_return() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&suite(target, &[]));
        sandbox.profile(0, &[&BY_FUNCTIONS, quick_boot(target)].concat()).shows(&["201 to 601"]);
        let rows = rows(&sandbox);
        assert_eq!(rows.len(), 3);
        for (name, runs, _, instructions) in SUITE {
            let row = &rows[&format!("bench_{name}")];
            assert_eq!(
                (row.runs, row.total, row.amount, &*row.unit),
                (runs, instructions, runs, "run"),
                "{target:?}"
            );
        }
        assert_eq!(
            sandbox.json("run/report.json")["benchmarks"][0]["spread"],
            serde_json::json!([201, 401, 601])
        );
    }
}

#[test]
fn hooks_add_a_few_instructions_and_need_no_flag_for_their_totals() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&suite(target, &["-DHOOKS"]));
        sandbox.profile(0, &[&["--exact"], quick_boot(target)].concat());
        let added = overhead(&sandbox, &SUITE);
        assert!((4..40).contains(&added), "{target:?}: {added}");

        sandbox.profile(0, quick_boot(target));
        let totals = SUITE.map(|(name, ..)| rows(&sandbox)[name].total);
        assert_eq!(
            totals,
            SUITE.map(|(_, runs, _, instructions)| instructions + runs * added),
            "{target:?}"
        );
    }
}

#[test]
fn lines_bound_a_benchmark_at_the_bytes_that_match() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&suite(target, &["-DLINES"]));
        sandbox.profile(0, &[&BY_LINES, quick_boot(target)].concat());
        let added = overhead(&sandbox, &SUITE);
        assert!((20..100).contains(&added), "{target:?}: {added}");
        // The start line's newline is the first byte that a run finishes, and the stop's P is the last.
        assert_eq!(sandbox.hotspots("medium", "entries")["put_byte"], 4);
    }
}

#[test]
fn typed_commands_are_measured_one_after_another_in_one_boot() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64, Target::CortexM] {
        let sandbox = Sandbox::with(&suite(target, &["-DSHELL"]));
        let commands = "small = 'small'\nlarge = 'large job'\nmedium = 'm'";
        sandbox.write(
            "qperf.toml",
            format!(
                "[case.a]\nshell-prefix = 'sh> '\nper = 'bytes'\n[case.a.workloads]\n{commands}"
            ),
        );
        for timing in [&["--deterministic"][..], &[]] {
            sandbox.profile(
                0,
                &[&["--case=a", "--post-timeout", "0"], timing, quick_boot(target)].concat(),
            );
            let added = overhead(
                &sandbox,
                &[("small", 1, 64, 1201), ("medium", 1, 64, 20_001), ("large", 1, 64, 1_000_001)],
            );
            assert!(added < 1000, "{target:?}: {added}");
            assert!(
                sandbox.read("run/benchmarks.csv").lines().nth(2).unwrap().starts_with("large,")
            );
        }
    }
}

#[test]
fn without_a_start_pattern_each_benchmark_begins_where_the_last_ended() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DLINES", "-DBOOT=50000"]));
    sandbox.profile(0, &["--start-marker", "booted", "--bench-stop", "^(?<name>STOP)"]);
    let own = sandbox.hotspots("STOP", "own");
    assert_eq!(
        (rows(&sandbox)["STOP"].runs, own["bench_small"], own["bench_large"]),
        (5, 1203, 1_000_001)
    );
    assert!(own["guest_main"] < 1000, "{own:?}");

    sandbox.profile(0, &["--bench-stop", "^STOP"]);
    assert!(sandbox.hotspots("benchmark", "own")["guest_main"] > 100_000);
}

#[test]
fn a_recursion_is_one_run_and_only_the_workloads_benchmarks_count() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DEXTRA=odd_recursion(4)"]));
    sandbox.profile(0, &["--bench", "odd_recursion"]);
    assert_eq!(
        (
            rows(&sandbox)["odd_recursion"].runs,
            sandbox.hotspots("odd_recursion", "own")["bench_extra"]
        ),
        (1, 5 * 21)
    );

    sandbox.profile(
        0,
        &[&BY_FUNCTIONS[..], &["--start-at", "bench_medium", "--stop-at", "odd_recursion"]]
            .concat(),
    );
    assert_eq!(Vec::from_iter(rows(&sandbox).keys()), ["bench_large", "bench_medium"]);
}

#[test]
fn a_tail_call_right_after_a_return_is_another_run() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DEXTRA=odd_twice()"]));
    sandbox.profile(0, &["--bench", "bench_extra"]);
    let row = &rows(&sandbox)["bench_extra"];
    assert_eq!((row.runs, row.total), (2, 21 + 41));
}

#[test]
fn a_thousand_benchmarks_are_each_exact() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &["-DMANY=1000"]));
    sandbox.profile(0, &["--bench", "many_*"]).shows(&["950 more benchmarks"]);
    let rows = rows(&sandbox);
    assert!(rows.len() == 1000 && rows.values().all(|row| (row.runs, row.total) == (1, 21)));
    assert!(
        sandbox.contents("run").len() < 40 && sandbox.bytes("run/flamegraph.html").len() < 1 << 20
    );
    assert_eq!(
        sandbox.page_data("run/flamegraph.html")["events"][0]["benchmarks"]
            .as_array()
            .unwrap()
            .len(),
        1000
    );
}
