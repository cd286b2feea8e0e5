//! Checks sampled shares and exact counts against those that follow from the source of `counts.S`.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, assert_near};

const fn work(rounds: u64, length: u64) -> u64 {
    2 + rounds * length + 1
}

const EVERYWHERE: (&str, u64) = ("everywhere", work(100_000, 10));
const BOOT: [(&str, u64); 3] =
    [("boot_long", work(600_000, 10)), ("boot_short", work(1_000_000, 2)), EVERYWHERE];
const WORKLOAD: [(&str, u64); 6] = [
    ("hot", work(200_000, 30)),
    ("warm", work(400_000, 5)),
    ("cold", 2 * work(100_000, 7)),
    ("first_half", 2 + 60_000 * 50),
    ("second_half", 60_000 * 50 + 1),
    EVERYWHERE,
];
const POST: [(&str, u64); 2] = [("post_only", work(500_000, 8)), EVERYWHERE];
const PHASES: [(&str, &[(&str, u64)]); 3] =
    [("boot", &BOOT), ("workload", &WORKLOAD), ("post", &POST)];

const BY_MARKERS: &[&str] = &["--start-marker", "GO", "--stop-marker", "END"];
const BY_FUNCTIONS: &[&str] = &["--start-at", "hot", "--stop-at", "post_only"];

fn guest(target: Target) -> Sandbox {
    Sandbox::with(&Build::new(target, "counts.S"))
}

fn sum(functions: &[(&str, u64)]) -> u64 {
    functions.iter().map(|(_, count)| count).sum()
}

/// The run in `run` must be of `counts.S`, with a period of 251.
pub fn assert_shares(sandbox: &Sandbox, what: &str) {
    for (phase, functions) in PHASES {
        let mut folded = sandbox.folded(&format!("run/stack.{phase}.folded"));
        // The board's own firmware and power-off are not part of the known answer.
        folded.0.retain(|(stack, _)| {
            stack.last().is_some_and(|leaf| !leaf.starts_with("[unknown") && leaf != "power_off")
        });
        folded.assert_samples(sum(functions) / 251 * 9 / 10, 251, &format!("{what}: {phase}"));
        for &(function, count) in functions {
            let truth = 100.0 * count as f64 / sum(functions) as f64;
            assert_near(
                folded.self_percent(function),
                truth,
                0.5,
                &format!("{what}: {function} in {phase}"),
            );
        }
        let strangers =
            PHASES.iter().flat_map(|(_, all)| *all).filter(|other| !functions.contains(other));
        for (function, _) in strangers {
            assert_eq!(folded.with(function).total(), 0, "{what}: {function} shows in {phase}");
        }
    }
}

#[test]
fn each_function_is_within_half_a_point_in_each_phase_whatever_marks_the_boundaries() {
    for target in Target::ALL {
        let sandbox = guest(target);
        let check =
            |boundaries| assert_shares(&sandbox, &format!("{} by {boundaries}", target.name()));
        sandbox.profile(0, &["--period", "251"]);
        check("hooks");
        sandbox.exits(0, &[&["report", "run"], BY_MARKERS].concat());
        check("markers");
        sandbox.profile(0, &[&["--period", "251"], BY_FUNCTIONS].concat());
        check("functions");
    }
}

#[test]
fn a_loop_as_long_as_the_period_is_split_in_half() {
    let sandbox = guest(Target::Riscv64);
    sandbox.profile(0, &["--period", "100"]);
    let own = sandbox.hotspots("workload", "own");
    assert_near((own["first_half"] + own["second_half"]) as f64, 6e6, 1000.0, "the whole loop");
    assert_near(
        100.0 * own["first_half"] as f64 / (own["first_half"] + own["second_half"]) as f64,
        50.0,
        0.5,
        "share",
    );
}

#[test]
fn exact_counts_equal_those_of_the_source() {
    for target in Target::ALL {
        let sandbox = guest(target);
        sandbox.profile(0, &["--exact", "--deterministic"]);
        let put_byte = match target {
            Target::Riscv64 | Target::Riscv32 | Target::Aarch64 => 3,
            Target::X86_64 | Target::I386 | Target::Loongarch64 | Target::CortexM | Target::Arm => {
                4
            }
        };
        // The workload opens before the start hook's first instruction, and closes before the
        // stop's.
        let hook = if target == Target::CortexM { 3 } else { 2 };
        let per_byte = if target == Target::I386 { 5 } else { 3 };
        let glue = [
            ("guest_main", 6 + 3 * per_byte + 1),
            ("put_byte", 3 * put_byte),
            ("qperf_workload_start", hook),
        ];
        let expected: BTreeMap<_, _> =
            WORKLOAD.iter().chain(&glue).map(|&(name, count)| (name.to_owned(), count)).collect();
        assert_eq!(sandbox.hotspots("workload", "own"), expected, "{}", target.name());
        assert_eq!(
            sandbox.json("run/report.json")["phases"][1]["total"],
            sum(&WORKLOAD) + sum(&glue)
        );

        let entries = sandbox.hotspots("workload", "entries");
        assert_eq!(
            ["hot", "cold", "put_byte", "second_half"].map(|name| entries[name]),
            [1, 2, 3, 60_000]
        );
        for (phase, functions) in PHASES {
            let own = sandbox.hotspots(phase, "own");
            functions
                .iter()
                .for_each(|&(name, count)| assert_eq!(own[name], count, "{name} in {phase}"));
        }
    }
}

#[test]
fn exact_counts_serve_only_the_markers_that_they_were_recorded_with() {
    let sandbox = guest(Target::Riscv64);
    sandbox.profile(0, &[&["--exact"], BY_MARKERS].concat());
    let workload = &sandbox.json("run/report.json")["phases"][1];
    assert_eq!(workload["exact"], true);
    assert_near(workload["total"].as_f64().unwrap(), sum(&WORKLOAD) as f64, 50.0, "the workload");

    // The plugin wrote no counts at these markers, so phases that end there have only samples.
    sandbox
        .exits(0, &["report", "run", "--start-marker", "G", "--stop-marker", "EN"])
        .says(&["exact counts are not used"]);
    assert_eq!(sandbox.json("run/report.json")["phases"][1]["exact"], false);
}

#[test]
fn a_function_that_is_fallen_into_starts_the_phase_at_its_first_instruction() {
    let sandbox = guest(Target::Aarch64);
    sandbox.profile(0, &["--exact", "--start-at", "second_half", "--stop-at", "second_half"]);
    let one_round = [("first_half".into(), 50), ("second_half".into(), 50)].into();
    assert_eq!(sandbox.hotspots("workload", "own"), one_round);
}

#[test]
fn a_repeated_string_instruction_weighs_its_rounds() {
    let expected = [
        ("fill_long", 4 * (3 + 1_000_000)),
        ("copy_short", 2 + 2000 * (5 + 1000)),
        ("compare", 4 + 700_000),
        ("read_port", 4 + 300_000),
        ("plain", 2 + 2_000_000),
    ];
    for (timer, mode) in [
        ("-UWITH_TIMER", "--exact"),
        ("-DWITH_TIMER", "--quiet"),
        ("-DWITH_TIMER", "--deterministic"),
    ] {
        let sandbox = Sandbox::with(&Build::new(Target::X86_64, "repeat.S").flags(&[timer]));
        sandbox.profile(0, &["--period", "251", mode]);
        let folded = sandbox.folded("run/stack.folded");
        for (function, count) in expected {
            let sampled = folded.weight(|stack| stack == ["_start", "guest_main", function]);
            assert_near(
                sampled as f64,
                count as f64,
                0.005 * sum(&expected) as f64,
                &format!("{mode} {function}"),
            );
            assert!(mode != "--exact" || sandbox.hotspots("workload", "own")[function] == count);
        }
    }
}

#[test]
fn the_rounds_of_a_loop_at_the_first_instruction_are_not_entries() {
    const FUNCTIONS: [&str; 3] = ["tests_last", "tests_first", "tests_twice"];
    for target in Target::ALL {
        let sandbox = Sandbox::with(&Build::new(target, "rounds.S"));
        sandbox.profile(0, &["--exact"]);
        let entries = sandbox.hotspots("workload", "entries");
        assert_eq!(FUNCTIONS.map(|name| entries[name]), [3; 3], "{}", target.name());

        sandbox.build("guest.elf", &Build::new(target, "rounds.S").flags(&["-DWITH_TIMER"]));
        for function in FUNCTIONS {
            sandbox.profile(0, &["--deterministic", "--event", &format!("call:{function}")]);
            let folded = sandbox.folded("run/stack.folded");
            let by_main = folded.weight(|stack| stack[1..] == ["guest_main", function]);
            assert_eq!(by_main, 3, "{function} on {}", target.name());
            assert_eq!(folded.total() > by_main, function == "tests_last", "{}", target.name());
        }
    }
}
