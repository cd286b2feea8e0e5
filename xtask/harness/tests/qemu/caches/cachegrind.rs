//! The same routines as a guest under the model, and as a program of the host under cachegrind.

use std::collections::BTreeMap;

use qperf_ci::guests::Build;
use qperf_ci::{Program, Target};

use super::figures;
use crate::support::{Sandbox, assert_near, tools};

const HOST: Target = if cfg!(target_arch = "aarch64") { Target::Aarch64 } else { Target::X86_64 };

/// For each function, its figures by the name of cachegrind's event.
fn parse(output: &str) -> BTreeMap<(&str, &str), u64> {
    let (mut events, mut function, mut sums) = (Vec::new(), "", BTreeMap::new());
    for line in output.lines() {
        if let Some(names) = line.strip_prefix("events:") {
            events = names.split_whitespace().collect();
        } else if let Some(name) = line.strip_prefix("fn=") {
            function = name;
        } else if line.starts_with(|first: char| first.is_ascii_digit()) {
            for (&event, count) in events.iter().zip(line.split_whitespace().skip(1)) {
                *sums.entry((function, event)).or_default() += count.parse::<u64>().unwrap();
            }
        }
    }
    sums
}

/// With `--nocapture`, this prints the table in `docs/caches.md`.
#[test]
fn data_misses_are_within_two_percent_of_cachegrinds() {
    let routines = |target| Build::new(target, "locality.c").flags(&["-DBY_COLUMNS"]);
    let sandbox = Sandbox::new();
    sandbox.build("program", &routines(HOST).flags(&["-DON_HOST"]).for_linux());
    let levels = ["--I1=32768,8,64", "--D1=16384,4,64", "--LL=131072,8,64"];
    let tool = ["--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=out"];
    let valgrind = tools().program(Program::Valgrind).unwrap();
    sandbox.run(&valgrind, &[&tool, &levels, &["./program"][..]].concat());
    let output = sandbox.read("out");
    let theirs = parse(&output);

    for target in [Target::X86_64, Target::Aarch64, Target::Riscv64] {
        sandbox.build("guest.elf", &routines(target));
        sandbox.profile(
            0,
            &["--event=l1d-miss", "--event=ll-miss", "--cache=l1d=16K:4:64,ll=128K:8:64"],
        );
        for (event, kinds) in [("l1d-miss", ["D1mr", "D1mw"]), ("ll-miss", ["DLmr", "DLmw"])] {
            let ours = figures(&sandbox, event, "workload", "own");
            for function in ["sum_matrix", "multiply", "count_hashes"] {
                let expected: u64 = kinds.iter().map(|&kind| theirs[&(function, kind)]).sum();
                let what = format!("{event} of {function} on {}", target.name());
                println!("{what}: {} against {expected}", ours.of(function));
                assert!(expected > 1000, "{what}");
                assert_near(
                    ours.of(function) as f64,
                    expected as f64,
                    0.02 * expected as f64,
                    &what,
                );
            }
        }
    }
}
