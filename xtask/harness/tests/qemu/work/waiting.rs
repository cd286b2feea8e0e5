//! Which loops count as waiting, and where reports show that.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use super::{CASE, check, saved};
use crate::support::Sandbox;

const EXACTLY: [&str; 4] = ["--exact", "--deterministic", "--top", "99"];
/// The functions that only the waiting loops call.
const POLLED: [&str; 3] = ["now", "enter", "leave"];

/// The own cost and the waiting of each function in the workload.
fn functions(sandbox: &Sandbox) -> Vec<(String, u64, u64)> {
    let report = sandbox.json("run/report.json");
    let all = report["phases"][1]["hottest"].as_array().unwrap().iter();
    let figures = Vec::from_iter(all.map(|it| {
        let [own, waiting] = ["own", "waiting"].map(|key| it[key].as_u64().unwrap_or(0));
        (it["name"].as_str().unwrap().to_owned(), own, waiting)
    }));
    assert_eq!(report["phases"][1]["waiting"], figures.iter().map(|it| it.2).sum::<u64>());
    figures
}

#[test]
fn every_waiting_loop_is_found_and_no_working_loop_is_taken_for_one() {
    let clang = Target::ALL
        .into_iter()
        .flat_map(|it| ["-O2", "-Os", "-O0"].map(|level| (it, Compiler::Clang, level)));
    let gcc = [Target::Riscv64, Target::CortexM, Target::Arm].map(|it| (it, Compiler::Gcc, "-O2"));
    let mut faults = Vec::new();
    for (target, compiler, level) in clang.chain(gcc) {
        let sandbox =
            Sandbox::with(&Build::new(target, "loops.c").compiler(compiler).flags(&[level]));
        sandbox.profile(0, &EXACTLY);
        let functions = functions(&sandbox);
        assert_eq!(functions.iter().filter(|it| it.0.starts_with("wait_")).count(), 7);
        for (name, own, waiting) in functions {
            let waits = name.starts_with("wait_") || POLLED.contains(&&*name);
            // Unoptimized code merges the flag and the counter into one condition, which passes for work.
            let may_be_missed = level == "-O0" && name == "wait_with_timeout";
            if waits && !may_be_missed && waiting < own / 100 * 99 || !waits && waiting > 0 {
                faults.push(format!(
                    "{} {compiler:?} {level}: {name} waits for {waiting} of {own}",
                    target.name()
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_lock_waits_for_exactly_its_repeated_rounds_and_every_report_says_so() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "journal.c"));
    let printed = sandbox.profile(0, &[&EXACTLY[..], &["--smp", "3"]].concat());
    let (functions, entries) = (functions(&sandbox), sandbox.hotspots("workload", "entries"));
    let waiting =
        |name| functions.iter().find(|it| it.0 == name).map(|it| (it.1 - it.2, it.2)).unwrap();
    // The scheduler's calls wait with it, so the entries that did work are those of the operations.
    let (locks, (work, spun)) = (3 * 60 * (2 + 2 * 3), waiting("acquire"));
    assert!(entries["acquire"] > 2 * locks && spun > 10 * work, "{work} and {spun}");
    assert_eq!([work % locks, waiting("release").0 % locks, waiting("scheduler").0 / 50], [0; 3]);
    assert_eq!([waiting("transfer").1, waiting("checksum").1], [0; 2]);

    printed.shows(&["instructions of work and", "waiting  hottest"]);
    assert!(sandbox.read("run/report.md").contains("of waiting"));
    assert!(sandbox.page_data("run/flamegraph.html").to_string().contains("of waiting"));
}

#[test]
fn a_function_that_is_said_to_wait_hides_nothing_that_it_calls() {
    let sandbox = Sandbox::with(&Build::new(Target::Aarch64, "loops.c"));
    sandbox.profile(0, &[&EXACTLY[..], &["--waiting", "work_beneath"]].concat());
    let functions = functions(&sandbox);
    let of = |name| functions.iter().find(|it| it.0 == name).map(|it| (it.1, it.2)).unwrap();
    assert_eq!(of("work_beneath").0, of("work_beneath").1);
    assert!(of("work_in_register").0 > 40_000 && of("work_in_register").1 == 0);

    let refused = |status, flags: &[&str], text| sandbox.profile(status, flags).says(&[text]);
    refused(2, &["--waiting", "now"], "--exact");
    refused(1, &["--exact", "--waiting", "wait_for_flog"], "wait_for_flag");
}

#[test]
fn growth_in_waiting_is_shown_and_fails_only_a_limit_of_its_own() {
    let guest = |rounds| Build::new(Target::CortexM, "paced.c").flags(&["-DEXECUTOR", rounds]);
    let sandbox = saved(&guest("-DROUNDS=2000"), "");
    let (printed, workload) = check(&sandbox, 0, &guest("-DROUNDS=1500"));
    printed.shows(&["waiting"]);
    assert!(workload["waiting"]["change"].as_i64().unwrap() > 250_000, "{workload}");
    for (bound, status) in [("20%", 0), ("1%", 3)] {
        let limit = format!("[[case.a.limit]]\nfigure = 'waiting'\nrelative = '{bound}'");
        sandbox.write("qperf.toml", format!("{CASE}{limit}"));
        let printed = sandbox.exits(status, &["check"]);
        assert_eq!(printed.stderr.contains("waiting in workload is"), status == 3);
    }
}
