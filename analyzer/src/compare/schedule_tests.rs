//! Comparisons of figures that are means over schedules.

use std::path::Path;

use super::tests::{sampled, with};
use super::*;

const WAITS: [u64; 5] = [90_000, 140_000, 100_000, 60_000, 110_000];

/// An exact run with a schedule for each of `waits`, which is the cost of `wait` and the guest's
/// count of retries.
fn scheduled(work: u64, waits: &[u64]) -> Measurement {
    let run = |wait: &u64| {
        let mut run =
            with(sampled(&format!("main;work {work}\nmain;wait {wait}")), |it| it.exact = true);
        run.events[0].phases.values_mut().for_each(|phase| phase.error = 0);
        run.scalars = [(metric("retries"), (*wait).into()), (metric("files"), 3.into())].into();
        run
    };
    gathered(waits.iter().map(run))
}

fn gathered(mut runs: impl Iterator<Item = Measurement>) -> Measurement {
    let mut all = runs.next().unwrap();
    runs.for_each(|run| all.add(run));
    all
}

fn metric(name: &str) -> Key {
    Key::Metric(name.into())
}

fn compare(base: &Measurement, new: &Measurement) -> Comparison {
    Comparison::new(base, new, false).unwrap()
}

fn causes(comparison: &Comparison) -> Vec<&str> {
    comparison.main().causes(9).iter().map(|function| function.name.as_str()).collect()
}

#[test]
fn each_figure_is_a_mean_with_an_error_of_its_own() {
    let comparison =
        compare(&scheduled(1000, &WAITS), &scheduled(1000, &WAITS.map(|wait| wait + 20_000)));
    // The deviation is 29,155, and 3.355 · 29,155 · √(2/5) is 61,864.
    let total = comparison.main().total;
    assert_eq!((total.base, total.new, total.error), (101_000, 121_000, 61_864));
    assert_eq!(comparison.scalars[&metric("retries")].error, 61_864);
    let work = comparison.main().functions.iter().find(|it| it.name == "work").unwrap().own;
    assert_eq!([work.error, comparison.scalars[&metric("files")].error], [0, 0]);
    assert_eq!(causes(&comparison), [""; 0]);

    let [markdown, json, ..] = diff_files(&comparison);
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
fn a_side_with_one_schedule_borrows_the_others_spread() {
    let comparison = compare(&scheduled(1000, &WAITS), &scheduled(1000, &[200_000]));
    assert!(!comparison.main().total.is_significant());
    assert!(comparison.schedules_note().unwrap().contains("The new run has one"));
}

#[test]
fn schedules_that_all_agree_are_steady() {
    assert!(scheduled(1000, &[7; 3]).is_steady() && !scheduled(1000, &WAITS).is_steady());
}

#[test]
fn a_baseline_keeps_the_deviations_and_says_nothing_of_a_single_schedule() {
    let run = scheduled(1000, &WAITS);
    let text = run.to_baseline(Some(&[])).unwrap();
    let baseline = Measurement::parse_baseline(&text, "b".as_ref()).unwrap();
    let keys = run.headline_keys().chain(run.parts(&run.events[0].main_key()));
    for key in keys {
        let [stored, measured] = [&baseline, &run].map(|side| side.figure(&key).unwrap());
        assert_eq!(Change::between(stored, stored), Change::between(measured, measured), "{key:?}");
    }
    let plain = scheduled(1000, &[7]).to_baseline(Some(&[])).unwrap();
    assert!(!plain.contains("schedules") && !plain.contains("deviation"), "{plain}");
}

#[test]
fn a_function_or_a_count_that_a_schedule_lacks_is_zero_there_and_a_percentile_is_left_out() {
    let keys = ["calls", "p99"].map(|figure| Key::Timed {
        figure: TimedFigure::of_calls("read", Some(3), figure.into()),
        phase: "run".into(),
    });
    let mut runs = ["early 30", "late 60", "other 3"].map(sampled);
    runs[1].scalars = keys.clone().map(|key| (key, 900.into())).into();
    runs[1].runs[0].flaws.push(Flaw::Restarted);
    let all = gathered(runs.into_iter());

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, all.to_schedules(Vec::new())).unwrap();
    for all in [sampled("early 30").with_schedules(file.path(), Vec::new()).unwrap(), all] {
        let functions = &all.events[0].main().functions;
        assert_eq!(["early", "late", "other"].map(|name| functions[name][0].mean()), [10, 20, 1]);
        assert_eq!(keys.each_ref().map(|key| all.figure(key).unwrap().value), [300, 900]);
        assert_eq!(Vec::from_iter(all.runs.iter().map(|run| run.flaws.len())), [0, 1, 0]);
    }
}

#[test]
fn each_version_of_the_file_opens_and_a_damaged_or_later_one_is_refused() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/schedules-v1");
    let [baseline, run] =
        Measurement::open_pair(&fixture.with_file_name("baseline-v1-schedules.toml"), &fixture)
            .unwrap();
    let comparison = compare(&baseline, &run);
    let total = comparison.main().total;
    assert_eq!((comparison.schedules, total.delta()), ([3, 3], 0));
    assert!(total.schedule_error > 0);

    let open = |path: &Path| run.clone().with_schedules(path, Vec::new());
    let second = open(&fixture.with_file_name("schedules-v2.json")).unwrap();
    assert_eq!((second.runs.len(), second.events[0].main().total.values().len()), (3, 3));

    let text = std::fs::read_to_string(fixture.join(SCHEDULES_FILE)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (old, new, cure) in [
        ("\"version\":1", "\"version\":3", "update qperf"),
        ("\"schedules\":3", "\"schedules\":4", "record again"),
        ("\"events\"", "\"evens\"", "record again"),
    ] {
        std::fs::write(folder.path().join(SCHEDULES_FILE), text.replace(old, new)).unwrap();
        let error = open(&folder.path().join(SCHEDULES_FILE)).unwrap_err().to_string();
        assert!(error.contains(SCHEDULES_FILE) && error.contains(cure), "{error}");
    }
}
