//! A block that is left early counts once in samples and in traced calls, as it does in exact counts.

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, assert_near, quick_boot};

const PERIOD: u64 = 101;

/// Records the guest, and returns the function's counted total once its traced total is the same.
fn traced_total(sandbox: &Sandbox, function: &str, flags: &[&str]) -> u64 {
    sandbox.profile(0, &[&["--exact", "--period=101", "--trace", function], flags].concat());
    let rows = csv::Reader::from_path(sandbox.path("run/calls.csv")).unwrap().into_deserialize();
    let rows: Vec<BTreeMap<String, String>> = rows.map(Result::unwrap).collect();
    let called = rows.iter().rfind(|row| row["calls"] != "0").unwrap();
    let counted = sandbox.hotspots(&called["phase"], "total")[function];
    assert_eq!(called["total"], counted.to_string(), "{function} with {flags:?}");
    counted
}

#[test]
fn a_function_that_polls_a_device_weighs_what_it_ran() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&Build::new(target, "polls.c"));
        for clock in ["--deterministic", "--quiet"] {
            let counted =
                traced_total(&sandbox, "poll_device", &[&[clock], quick_boot(target)].concat());
            let sampled =
                sandbox.json("run/report.json")["phases"][1]["samples"].as_u64().unwrap() * PERIOD;
            assert!(counted > 20_000 * 23, "{counted} on {}", target.name());
            assert_near(sampled as f64, counted as f64, 3.0 * PERIOD as f64, target.name());
        }
    }
}

#[test]
fn a_call_that_faults_in_the_middle_of_a_block_weighs_what_it_ran() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64] {
        let sandbox = Sandbox::with(&Build::new(target, "faults.c"));
        assert!(traced_total(&sandbox, "fault", &["--deterministic"]) > 30 * 5);
    }
}
