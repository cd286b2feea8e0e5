//! Comparisons of figures that are means over schedules.

use std::path::Path;

use super::tests::{sampled, with};
use super::*;

const WAITS: [u64; 5] = [90_000, 140_000, 100_000, 60_000, 110_000];

/// An exact run with a schedule for each of `waits`, which is the cost of `wait` and the guest's
/// count of retries.
fn scheduled(work: u64, waits: &[u64]) -> Snapshot {
    let run = |wait: &u64| {
        let mut run =
            with(sampled(&format!("main;work {work}\nmain;wait {wait}")), |it| it.exact = true);
        run.events[0].phases.values_mut().for_each(|phase| phase.error = 0);
        run.metrics = [("retries".into(), *wait), ("files".into(), 3)].into();
        run
    };
    let mut schedules = Schedules::new(Vec::new());
    waits.iter().for_each(|wait| schedules.add(&run(wait)));
    schedules.average(run(&waits[0]))
}

fn compare(base: &Snapshot, new: &Snapshot) -> Comparison {
    Comparison::new(base, new, false).unwrap()
}

fn causes(comparison: &Comparison) -> Vec<&str> {
    comparison.main().causes(9).0.iter().map(|function| function.name.as_str()).collect()
}

#[test]
fn each_figure_is_a_mean_with_an_error_of_its_own() {
    let comparison =
        compare(&scheduled(1000, &WAITS), &scheduled(1000, &WAITS.map(|wait| wait + 20_000)));
    // The deviation is 29,155, and 3.355 · 29,155 · √(2/5) is 61,864.
    let total = comparison.main().total;
    assert_eq!((total.base, total.new, total.error), (101_000, 121_000, 61_864));
    assert_eq!(comparison.metrics["retries"].error, 61_864);
    let work = comparison.main().function("work", Cost::Own).unwrap();
    assert_eq!([work.error, comparison.metrics["files"].error], [0, 0]);
    assert_eq!(causes(&comparison), [""; 0]);

    let [markdown, json, ..] = diff_files(&comparison, &[]);
    let heading = "+20,000 (+19.80%), within the error of 61,864\n\nFigures are means over 5 sch";
    assert!(markdown.contains(heading), "{markdown}");
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["schedules"]["new"], &json["phases"][0]["schedule_error"]], [5, 61_864]);
}

#[test]
fn a_sure_change_comes_before_a_larger_one_that_schedules_may_have_made() {
    let base = scheduled(1_000_000, &WAITS);
    let against = |change: i64| {
        compare(&base, &scheduled(1_005_000, &WAITS.map(|it| it.saturating_add_signed(change))))
    };
    assert_eq!(causes(&against(50_000)), ["work"]);
    assert_eq!(against(-50_000).main().functions[0].name, "work");
    // The error of `wait` is 92,953.
    assert_eq!(causes(&against(95_000)), ["work", "wait"]);
    assert_eq!(causes(&against(200_000)), ["wait", "work"]);
}

#[test]
fn growth_is_hidden_only_by_a_total_that_is_within_its_error() {
    let base = scheduled(1_000_000, &WAITS.map(|wait| wait + 500_000));
    let hidden = |work, more: u64| {
        compare(&base, &scheduled(work, &WAITS.map(|wait| wait + more))).main().hidden_growth()
    };
    assert_eq!([hidden(1_005_000, 470_000), hidden(1_005_000, 530_000)], [5000; 2]);
    assert_eq!([hidden(1_000_000, 550_000), hidden(995_000, 550_000)], [0; 2]);
    // Work that surely saves more waiting than it costs is a speed-up.
    assert_eq!(hidden(1_005_000, 420_000), 0);
}

#[test]
fn a_side_with_one_schedule_borrows_the_others_spread() {
    let comparison = compare(&scheduled(1000, &WAITS), &scheduled(1000, &[200_000]));
    assert!(!comparison.main().total.is_significant());
    assert!(comparison.schedules_note().unwrap().contains("The new run has one"));
}

#[test]
fn schedules_that_all_agree_get_a_warning() {
    let (same, shifted) = (scheduled(1000, &[7; 3]), scheduled(1000, &WAITS));
    assert!(compare(&same, &same).warnings[0].contains("nothing was shifted"));
    assert_eq!(compare(&shifted, &shifted).warnings, [""; 0]);
}

#[test]
fn a_baseline_keeps_the_deviations_and_says_nothing_of_a_single_schedule() {
    let run = scheduled(1000, &WAITS);
    let text = run.to_baseline(|_, _, _| false).unwrap();
    let mut baseline = Snapshot::parse_baseline(&text, "b".as_ref()).unwrap();
    baseline.events[0].phases.values_mut().for_each(|phase| {
        (phase.floor, phase.stack_floor, phase.stacks) =
            (0, 0, run.events[0].main().stacks.clone());
    });
    assert_eq!(Snapshot { origin: run.origin.clone(), ..baseline }, run);
    let plain = scheduled(1000, &[7]).to_baseline(|_, _, _| false).unwrap();
    assert!(!plain.contains("schedules") && !plain.contains("deviation"), "{plain}");
}

#[test]
fn what_a_schedule_lacks_cost_nothing_there_and_its_flaw_is_kept() {
    let mut schedules = Schedules::new(Vec::new());
    schedules.add(&sampled("early 30"));
    schedules.add(&Snapshot { flaw: Some("it was cut".into()), ..sampled("late 60") });
    schedules.add(&sampled("other 3"));
    let means = schedules.average(sampled("early 30"));
    let functions = &means.events[0].main().functions;
    assert_eq!(["early", "late", "other"].map(|name| functions[name].own), [10, 20, 1]);
    assert_eq!(means.flaw.unwrap(), "under schedule 1, it was cut");
}

#[test]
fn a_stored_file_of_version_1_opens_and_a_damaged_or_later_one_is_refused() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/schedules-v1");
    let [run, _] = Snapshot::open_pair(&fixture, &fixture).unwrap();
    let [baseline, _] =
        Snapshot::open_pair(&fixture.with_file_name("baseline-v1-schedules.toml"), &fixture)
            .unwrap();
    let comparison = compare(&baseline, &run);
    let total = comparison.main().total;
    assert_eq!((comparison.schedules, total.delta()), ([3, 3], 0));
    assert!(total.schedule_error > 0 && run.carriers.contains(&"acquire".into()));

    let text = std::fs::read_to_string(fixture.join(SCHEDULES_FILE)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (old, new, cure) in [
        ("\"version\":1", "\"version\":2", "update qperf"),
        ("\"schedules\":3", "\"schedules\":4", "record again"),
        ("\"events\"", "\"evens\"", "record again"),
    ] {
        std::fs::write(folder.path().join(SCHEDULES_FILE), text.replace(old, new)).unwrap();
        let error = Schedules::open(folder.path()).unwrap_err().to_string();
        assert!(error.contains(SCHEDULES_FILE) && error.contains(cure), "{error}");
    }
}
