//! Commits to a guest whose waiting and whose work both follow the schedule.

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::json;

use super::{check, percent, saved};
use crate::support::assert_near;

const TARGETS: [Target; 2] = [Target::Riscv64, Target::Aarch64];
const SOURCE: &str = include_str!("../../../../../ci/guests/journal.c");

fn journal(target: Target, macros: &str) -> Build {
    Build::new(target, "journal.c").flags(&["-g"]).flags(&Vec::from_iter(macros.split_whitespace()))
}

#[test]
fn harmless_commits_pass_although_they_move_the_total_far_past_the_limit() {
    for target in TARGETS {
        let (sandbox, mut largest) = (saved(&journal(target, ""), "smp = 3"), 0.0_f64);
        for macros in [
            "-DBOOT=777",
            "-DBOOT=31000 -DDEAD_CODE=12",
            "-Dcommit=flush -DBOOT=5",
            "-DINLINED_COMMIT",
        ] {
            let (printed, workload) = check(&sandbox, 0, &journal(target, macros));
            printed.shows(&["The same work in workload costs", "could hide up to"]);
            assert!(!printed.stderr.contains("ignore") && percent(&workload["work"]).abs() < 0.1);
            largest = largest.max(percent(&workload).abs());
        }
        assert!(largest > 0.5, "the total moved by only {largest}%");
    }
}

#[test]
fn a_slowdown_fails_and_its_cause_comes_first_with_its_line() {
    let second_write = SOURCE.lines().position(|it| it.contains("The second write")).unwrap() + 1;
    for target in TARGETS {
        let sandbox = saved(&journal(target, ""), "smp = 3");
        for (macros, function, callee) in [
            ("-DPLACE=10 -DLOOP=20", "checksum", None),
            ("-DPLACE=3 -DLOOP=100", "read_block", None),
            ("-DPLACE=7", "log_write", Some("scan")),
            ("-DPLACE=5", "commit", Some("scan")),
            ("-DBLOCK_ROUNDS=420", "transfer", None),
            ("-DCACHED_BLOCKS=12", "read_block", Some("transfer")),
            ("-DWRITES_TWICE", "commit", Some("write_block")),
        ] {
            let (printed, workload) =
                check(&sandbox, 3, &journal(target, &format!("-DBOOT=777 {macros}")));
            let reason = &workload["reasons"][0];
            assert_eq!(
                json!([reason["function"], reason["callee"]]),
                json!([function, callee]),
                "{macros}"
            );
            printed.says(&["the same work in workload costs", &format!("because {function} ")]);
            if macros == "-DWRITES_TWICE" {
                printed
                    .says(&[&format!("at journal.c:{second_write}, with most of that in spin;")]);
            } else if macros.contains("LOOP=20") {
                // Each of the 540 entries makes 20 rounds of two or three instructions.
                assert_near(
                    workload["work"]["change"].as_f64().unwrap(),
                    540.0 * 52.0,
                    540.0 * 13.0,
                    macros,
                );
            }
        }
    }
}

#[test]
fn the_summary_gives_a_reason_whose_function_also_waits() {
    let sandbox = saved(&journal(Target::Riscv64, ""), "smp = 3");
    check(&sandbox, 3, &journal(Target::Riscv64, "-DSLOW_LOCK"));
    let summary = sandbox.read("target/qperf/check/summary.md");
    assert!(
        summary.contains("Call path:") && !summary.contains("No function changed"),
        "{summary}"
    );
}

#[test]
fn changed_code_whose_cost_is_lost_in_the_spread_cannot_be_judged() {
    let sandbox = saved(&journal(Target::Riscv64, ""), "smp = 3\n");
    let (_, workload) = check(&sandbox, 3, &journal(Target::Riscv64, "-DWRITES_TWICE"));
    let [change, error] = ["change", "error"].map(|key| workload["work"][key].as_u64().unwrap());
    assert!(error > 0);
    let config = sandbox.read("qperf.toml");
    sandbox.write(
        "qperf.toml",
        format!("{config}schedules = 10\n[[case.a.limit]]\nabsolute = {}", change + error / 2),
    );
    sandbox.exits(1, &["check"]).says(&["finer than the measurement", "schedules"]);
    let printed = sandbox.command(&["check", "--schedules", "auto"]).output().unwrap();
    assert!(String::from_utf8_lossy(&printed.stderr).contains("measured in 20 runs"));
}

#[test]
fn a_change_of_layout_alone_is_called_that_and_takes_one_run() {
    for target in [Target::Riscv64, Target::X86_64, Target::CortexM] {
        let guest = |bytes| Build::new(target, "seeded.c").flags(&["-g", bytes]);
        let sandbox = saved(&guest("-DDEAD_CODE=16"), "");
        let (printed, _) = check(&sandbox, 3, &guest("-DDEAD_CODE=64"));
        printed.says(&["No code that ran has changed, but the layout has"]);
        assert!(!printed.stdout.contains("schedules"), "{}", printed.stdout);
    }
}

#[test]
fn a_baseline_without_work_is_judged_by_its_totals_and_says_so() {
    let guest =
        |rounds| Build::new(Target::Riscv64, "paced.c").flags(&["-g", "-DEXECUTOR", rounds]);
    let (sandbox, path) = (saved(&guest("-DROUNDS=1000"), ""), "qperf-baselines/a.toml");
    let mut baseline: toml::Table = toml::from_str(&sandbox.read(path)).unwrap();
    for (_, phase) in baseline["phase"].as_table_mut().unwrap() {
        phase.as_table_mut().unwrap().remove("work").unwrap();
    }
    sandbox.write(path, toml::to_string(&baseline).unwrap());
    check(&sandbox, 0, &guest("-DROUNDS=1000"));
    check(&sandbox, 1, &guest("-DROUNDS=1810"))
        .0
        .says(&["while others grew", "whole totals are judged"]);
}
