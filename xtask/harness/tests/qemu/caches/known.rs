//! Checks the model's misses against those that follow from the caches' geometry.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use super::{MISSES, figures, with_all_events};
use crate::stacks::{calls, is_right};
use crate::support::{Sandbox, assert_near, quick_boot};

const GEOMETRY: &str = "--cache=l1i=1K:2:64,l1d=1K:2:64,ll=8K:4:64,tlb=8:8:1K";

/// The routines of `geometry.c`, with their misses in the first level, the last and the TLB.
const EVERYWHERE: [(&str, [u64; 3]); 7] = [
    ("fits_first_level", [8, 8, 1]),
    ("fits_last_level", [10 * 64, 64, 4]),
    ("fits_nowhere", [10 * 256, 10 * 256, 10 * 16]),
    ("fills_a_set", [2, 2, 1]),
    ("overfills_a_set", [100 * 3, 3, 2]),
    ("stores", [4, 4, 1]),
    ("loads_what_was_stored", [0, 0, 0]),
];
const ON_X86_64: [(&str, [u64; 3]); 2] =
    [("loads_through_an_alias", [0, 0, 1]), ("straddles", [4 * 2, 4 * 2, 1])];

fn geometry(target: Target) -> Sandbox {
    Sandbox::with(&Build::new(target, "geometry.c").flags(&["-g", "-fno-unroll-loops"]))
}

pub fn assert_known_misses(target: Target, flags: &[&str]) {
    let sandbox = geometry(target);
    sandbox.profile(0, &with_all_events(&[&[GEOMETRY], quick_boot(target), flags].concat()));
    let [fetches, first, last, tlb] = MISSES.map(|it| figures(&sandbox, it, "workload", "self"));
    let more = if target == Target::X86_64 { &ON_X86_64[..] } else { &[] };
    for &(name, expected) in EVERYWHERE.iter().chain(more) {
        // A routine's code is new to every level, and one of its lines may start at the access.
        let found = [first.of(name), last.of(name) - fetches.of(name), tlb.of(name)];
        assert_eq!(found, expected, "{name} on {}", target.name());
    }
    // Its 2 KB and its loop's few instructions take 33 lines, and its return may take another.
    let misses = [&fetches, &last].map(|level| level.of("long_code"));
    let rest = first.of("long_code");
    assert!(matches!(misses[0], 330..=331), "{misses:?} on {}", target.name());
    assert!((33..=34 + rest).contains(&misses[1]), "{misses:?} on {}", target.name());
}

#[test]
fn each_level_has_the_misses_that_follow_from_its_geometry() {
    Target::ALL.into_iter().for_each(|target| assert_known_misses(target, &[]));
    assert_known_misses(Target::Aarch64, &["--only", "workload"]);
}

#[test]
fn cycles_are_their_formula_and_their_samples_agree_with_their_counts() {
    let sandbox = geometry(Target::X86_64);
    let flags = [GEOMETRY, "--exact", "--event", "instructions", "--period", "97"];
    let weights = "--cycle-weight=instructions=2,l1i-miss=3,l1d-miss=5,ll-miss=70,tlb-miss=11";
    sandbox.profile(
        0,
        &with_all_events(&[&flags, &[weights][..], quick_boot(Target::X86_64)].concat()),
    );
    let own = |event| figures(&sandbox, event, "workload", "own");
    let terms = [own("instructions")].into_iter().chain(MISSES.map(own)).zip([2, 3, 5, 70, 11]);
    let (terms, cycles) = (Vec::from_iter(terms), own("cycles"));
    let sampled = sandbox.folded("run/stack.folded");
    sampled.assert_samples(3000, 97, "cycles");
    assert!(cycles.0.len() > 10, "{cycles:?}");
    for (function, &count) in &cycles.0 {
        let sum: u64 = terms.iter().map(|(term, weight)| term.of(function) * weight).sum();
        assert_eq!(count, sum, "{function}");
    }
    for function in ["fits_nowhere_loop", "fits_last_level_loop", "long_code"] {
        assert_near(
            sampled.with(function).total() as f64,
            cycles.of(function) as f64,
            2.0 * 97.0,
            function,
        );
    }
}

#[test]
fn each_vcpu_has_a_first_level_and_a_tlb_of_its_own_and_all_share_the_last() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64] {
        let sandbox = Sandbox::with(&Build::new(target, "neighbours.c").flags(&["-g"]));
        for timing in ["--quiet", "--deterministic"] {
            sandbox.profile(
                0,
                &with_all_events(&[&["--smp", "2", timing], quick_boot(target)].concat()),
            );
            let [fetches, first, last, tlb] = MISSES.map(|it| figures(&sandbox, it, "run", "self"));
            for (name, expected) in [
                ("first_reads", [64, 64, 1]),
                ("second_reads", [64, 0, 1]),
                ("second_floods", [1024, 1024, 16]),
                ("first_reads_again", [0, 0, 0]),
            ] {
                let found = [first.of(name), last.of(name) - fetches.of(name), tlb.of(name)];
                assert_eq!(found, expected, "{name} on {} with {timing}", target.name());
            }
        }
    }
}

/// With levels of one line, the loads and stores of every prologue and epilogue miss.
#[test]
fn a_miss_has_the_stack_of_its_instruction() {
    for target in Target::ALL {
        for has_cfi in [true, false] {
            let sandbox = Sandbox::with(&calls(target, Compiler::Clang, true, has_cfi));
            let events = ["--event=l1d-miss,period=7", "--event=l1i-miss,period=29"];
            let flags = ["--cache=l1i=16:1:16,l1d=16:1:16", "--only=workload"];
            sandbox.profile(0, &[&events, &flags, quick_boot(target)].concat());
            for (event, period) in [("l1d-miss", 7), ("l1i-miss", 29)] {
                sandbox.exits(0, &["report", "run", "--event", event]);
                let what = format!("{event} on {}, CFI {has_cfi}", target.name());
                let folded = sandbox.folded("run/stack.folded");
                folded.assert_samples(3000, period, &what);
                folded.assert_each_stack(is_right, &what);
            }
        }
    }
}

#[test]
fn what_is_beneath_an_ignored_function_is_left_out_of_exact_misses() {
    let sandbox = geometry(Target::Riscv64);
    let workload = |ignore: &[&str]| {
        sandbox.profile(0, &[&[GEOMETRY, "--event", "l1d-miss"], ignore].concat());
        let workload = sandbox.json("run/report.json")["phases"][1].clone();
        assert_eq!(workload["exact"], true);
        ["total", "ignored"].map(|field| workload[field].as_u64().unwrap())
    };
    let [whole, _] = workload(&[]);
    assert_eq!(workload(&["--ignore", "fits_nowhere_loop"]), [whole - 2560, 2560]);
    // Four of the five evictions are beneath it, and each has 256 lines.
    assert_eq!(workload(&["--ignore", "empty_the_caches"])[1], 4 * 256);
}
