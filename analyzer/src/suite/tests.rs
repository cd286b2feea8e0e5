use std::sync::Arc;

use proptest::prelude::*;
use qperf_format::recording::SplitPoint;

use super::Suite;
use crate::line_patterns::{line_patterns, line_regex};
use crate::window::{Window, WindowSpec};

/// Each run's name, amount and console text, or the problem. Every edge must be a split point.
fn runs(start: Option<&str>, stop: &str, console: &str) -> Result<Vec<String>, String> {
    let (bench_start, bench_stop) = (start.map(String::from), Some(stop.into()));
    let spec = WindowSpec { bench_start, bench_stop, ..WindowSpec::default() };
    let lines = line_patterns(&spec).unwrap().map(Arc::new);
    let (mut window, mut splits) =
        (Window::new(spec).with_lines(lines), vec![SplitPoint::Console(0)]);
    window.add_text(console.as_bytes(), |at| splits.push(SplitPoint::Console(at)));
    window.finish();
    let suite = Suite::find(&window, &[], None);
    let runs = suite.runs.iter().map(|run| {
        assert!(splits.contains(&run.start.0) && splits.contains(&run.stop.0));
        let units = suite.benchmarks[run.benchmark].units.as_ref();
        let units = units.map(|it| format!(" {} {}", it.amount, it.unit)).unwrap_or_default();
        format!(
            "{}{units}: {}",
            suite.name(run.benchmark),
            String::from_utf8_lossy(&console.as_bytes()[run.start.1 as usize..run.stop.1 as usize])
        )
    });
    let runs = runs.collect();
    suite.problem.map_or(Ok(runs), Err)
}

/// The patterns are those of the manual.
#[test]
fn the_lines_of_well_known_test_runners_bound_their_tests() {
    let ztest = "START - test_a\r\n PASS - test_a in 0.001 seconds\r\n===\r\nSTART - test_b\r\n SKIP - test_b\r\n - PASS - [s.test_a]\r\n";
    assert_eq!(
        runs(Some(r"^START - (?<name>\S+)"), "^ (PASS|SKIP)", ztest).unwrap(),
        ["test_a:  PASS", "test_b:  SKIP"]
    );

    let unity = "t.c:9:test_a:PASS\nsaid\nt.c:12:test_b:IGNORE\n\n2 Tests\n";
    assert_eq!(
        runs(None, r":(?<name>\w+):(PASS|IGNORE)", unity).unwrap(),
        ["test_a: t.c:9:test_a:PASS", "test_b: said\nt.c:12:test_b:IGNORE"]
    );

    let ktap =
        "[ 1.0]     ok 1 a\n[ 1.1]         ok 1 c\n[ 1.2]     ok 2 b # SKIP\n[ 1.3] ok 1 suite\n";
    assert_eq!(
        runs(None, r"^(\[.*\] )?    ok \d+ (?<name>\S+)", ktap).unwrap(),
        ["a: [ 1.0]     ok 1 a", "b: [ 1.1]         ok 1 c\n[ 1.2]     ok 2 b"]
    );

    let rust = "running 2 tests\ntest a::look ... \x1b[32mok\x1b[m\ntest größe ... said\nok\ntest result: ok\n";
    assert_eq!(
        runs(Some(r"^test (?<name>\S+) \.\.\. "), "(ok|ignored)$", rust).unwrap(),
        ["a::look: \x1b[32mok\x1b[m\n", "größe: said\nok\n"]
    );
}

#[test]
fn a_name_that_holds_the_stop_does_not_stop_its_benchmark() {
    assert_eq!(
        runs(Some(r"GO (?<name>\w+)"), "END", "GO xEND\nwork\nEND\n").unwrap(),
        ["xEND: work\nEND"]
    );
    assert_eq!(
        runs(Some(r"test (?<name>\w+): "), r"\bok\b", "test ok: work ok\n").unwrap(),
        ["ok: work ok\n"]
    );
}

#[test]
fn the_amounts_of_runs_add_up_and_padding_after_the_work_is_no_start() {
    let (start, stop) = (Some(r"(?<name>\S+) +: +"), r"(?<amount>[\d,]+) (?<unit>bytes)");
    let found = runs(start, stop, "SHA-256 :    1,024 bytes\nSHA-256 : 24 bytes\n").unwrap();
    assert_eq!(found, ["SHA-256 1048 bytes:    1,024 bytes", "SHA-256 1048 bytes: 24 bytes"]);
}

#[test]
fn edges_that_cannot_be_paired_are_refused() {
    let problem = |console| {
        runs(Some(r"GO (?<name>\w+)"), r"END ?(?<name>[a-z])? ?(?<amount>\S*)$", console)
            .unwrap_err()
    };
    for (console, expected) in [
        ("nothing\nEND\n", "no console line matched --bench-start"),
        ("GO a\n", "\"a\" started and never stopped"),
        ("GO a\nGO b\nEND\n", "\"a\" had not stopped when the benchmark \"b\" started"),
        ("GO a\nEND b\n", "stopped by the line of \"b\""),
        ("GO a\nEND a 1.5\n", "no whole number"),
        ("GO a\nEND a 5\nGO a\nEND\n", "an amount in one unit"),
    ] {
        assert!(problem(console).contains(expected), "{}", problem(console));
    }
    assert!(line_regex("(?<nme>x)").unwrap_err().contains("the groups are"));
    assert!(line_regex("x*").unwrap_err().contains("every line"));
}

proptest! {
    #[test]
    fn the_table_stops_on_the_lines_that_the_regex_matches(
        pattern in prop::sample::select(&["^ab", "ab$", r"\bab\b", "a.b", "(é|b)+a"][..]),
        lines in prop::collection::vec("[abé ]{0,6}\n", 0..8),
    ) {
        let expected = lines.iter().filter(|line| line_regex(pattern).unwrap().is_match(line.as_bytes())).count();
        prop_assert_eq!(runs(None, pattern, &lines.concat()).map_or(0, |it| it.len()), expected);
    }
}
