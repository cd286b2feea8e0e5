//! Files in each released format must open, whole, for good: never record the fixtures again.
//!
//! They are of `ci/guests/events.c` on riscv64, with `--exact --period 50`. It makes 1,100 calls
//! to `allocate`, for 20,708,800 bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use qperf_analyzer::internal::compare::{Comparison, Key, Measurement};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};
use qperf_analyzer::{GroupBy, Options, Phase, Profile, Selection};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[test]
fn a_version_1_run_opens_with_its_stacks_tasks_and_counts() {
    let mut options = Options::default();
    options.group_by = GroupBy::Task;
    let profile = Profile::open_run(&fixture("run-v1"), &options).unwrap();
    let workload = profile.view(Selection::Phase(Phase::Workload));
    assert_eq!(
        (workload.is_exact(), workload.total(), workload.sample_count()),
        (true, 28_677, 580)
    );
    let allocate = &workload.functions()[0];
    assert_eq!((allocate.name.as_str(), allocate.entries), ("allocate", Some(1100)));
    assert!(workload.folded().contains("task 8 large;_start;guest_main;chatter;put_byte 1100\n"));
}

#[test]
fn a_version_1_baseline_opens_and_equals_its_run() {
    let [baseline, run] =
        Measurement::open_pair(&fixture("baseline-v1.toml"), &fixture("run-v1")).unwrap();
    let comparison = Comparison::new(&baseline, &run, false).unwrap();
    assert_eq!((comparison.first().phases.len(), comparison.main().total.base), (4, 28_677));
    assert!(
        comparison
            .first()
            .phases
            .iter()
            .all(|phase| phase.total.delta() == 0 && phase.causes(1).is_empty())
    );
    assert_eq!(
        ["allocated", "blk.reads"].map(|it| comparison.scalars[&Key::Metric(it.into())].base),
        [20_708_800, 7]
    );
}

#[test]
fn a_version_2_run_opens_with_each_of_its_events_and_equals_its_baseline() {
    let first = Profile::open_run(&fixture("events-v2"), &Options::default()).unwrap();
    let workload = |event| {
        let profile = first.of_event(event).unwrap();
        let view = profile.view(Selection::Phase(Phase::Workload));
        (event, view.total(), view.sample_count(), view.is_exact())
    };
    let expected = [
        ("instructions", 28_677, 580, true),
        ("mmio", 300, 300, true),
        ("call:allocate by arg1", 20_708_800, 1100, true),
    ];
    assert_eq!(Vec::from_iter(first.event_names().into_iter().map(workload)), expected);
    let version_1 = Profile::open_run(&fixture("run-v1"), &Options::default()).unwrap();
    assert_eq!(first.view(Selection::Whole).folded(), version_1.view(Selection::Whole).folded());

    let pair = Measurement::open_pair(&fixture("baseline-v1-events.toml"), &fixture("events-v2"));
    let [baseline, run] = pair.unwrap();
    let events = Comparison::new(&baseline, &run, false).unwrap().events;
    let totals = events.iter().map(|event| (event.main().total.base, event.main().total.new));
    assert_eq!(Vec::from_iter(totals), expected.map(|(_, total, ..)| (total, total)));
}

#[test]
fn a_version_2_run_opens_with_and_without_the_functions_that_it_ignored() {
    let workload = |ignore: &str| {
        let mut options = Options::default();
        options.ignore = ignore.split_whitespace().map(String::from).collect();
        let profile = Profile::open_run(&fixture("ignored-v2"), &options).unwrap();
        let view = profile.view(Selection::Phase(Phase::Workload));
        assert!(view.is_exact());
        let shared = view.functions().into_iter().find(|function| function.name == "shared");
        (view.total() + view.ignored(), shared.unwrap().entries)
    };
    let waits = "wait_with_calls wait_inlined wait_recursively wait_and_jump wait_for_last_tick";
    let (whole, calls) = workload("");
    // The timer calls `shared` 60 times, the work 9 times and the waits 780 times.
    assert_eq!((calls, workload(waits)), (Some(60 + 9 + 780), (whole, Some(60 + 9))));
}

#[test]
fn a_version_2_baseline_opens_with_its_conditions_and_a_step_with_its_stacks() {
    let pair = Measurement::open_pair(&fixture("baseline-v2.toml"), &fixture("step-v1.toml"));
    let [baseline, step] = pair.unwrap();
    let conditions = baseline.conditions().unwrap();
    let expected = (&Some(Trigger::Hook), 1, GuestEnd::Status(0));
    assert_eq!((&conditions.stop, conditions.vcpus, conditions.end), expected);
    assert!(baseline.commit.is_some() && baseline.commit == step.commit);
    let total = Comparison::new(&baseline, &step, false).unwrap().main().total;
    assert_eq!((total.base, total.new), (2_000_027, 2_000_027));
    assert_eq!(
        step.events[0].phases["workload"].stacks.folded()["_start;guest_main;reply;spin"],
        1_600_000
    );
}

#[test]
fn a_version_2_run_opens_with_its_spans_and_equals_its_baseline() {
    let [baseline, run] =
        Measurement::open_pair(&fixture("baseline-v2-timed.toml"), &fixture("timed-v2")).unwrap();
    let [stored, figures] = [&baseline, &run].map(|side| {
        let keys = side.headline_keys().chain(side.scalars.keys().cloned());
        // The baseline is older than sizes.
        let keys = keys.filter(|key| key.memory().is_none());
        BTreeMap::from_iter(keys.map(|key| (key.name(""), side.figure(&key).unwrap().value)))
    });
    assert_eq!(stored, figures);
    let names = [
        "work(3000) max",
        "transfer calls",
        "transfer unfinished",
        "task switches",
        "timer interrupt traps",
        "lock block acquisitions",
    ];
    assert_eq!(names.map(|it| figures[&format!("{it} in run")]), [6001, 20, 1, 46, 550, 20]);
    let slept = run.events[0].phases["run"].stacks.folded()["run_mover;transfer;block;hand_over;switch_stacks"];
    assert!(slept.abs_diff(figures["metric slept"]) < slept / 100, "{slept}");
}

#[test]
fn a_version_2_run_of_one_phase_opens_with_its_misses_and_equals_its_baseline() {
    let [baseline, mut run] =
        Measurement::open_pair(&fixture("baseline-v2-caches.toml"), &fixture("caches-v2")).unwrap();
    // The baseline is older than this optional key.
    assert_eq!(run.runs[0].conditions.as_mut().unwrap().printed.take(), Some(0));
    assert_eq!(baseline.runs, run.runs);
    for (stored, measured) in baseline.events.iter().zip(&run.events) {
        assert_eq!(stored.method, measured.method);
        assert_eq!(
            stored.phases["workload"].total.mean(),
            measured.phases["workload"].total.mean()
        );
    }
    let misses = run.event(Some("l1d-miss")).unwrap();
    assert_eq!(Vec::from_iter(misses.phases.keys()), ["run", "workload"]);
    assert_eq!(misses.phases["workload"].functions["fits_nowhere_loop"][0].mean(), 10 * 256);
}

#[test]
fn a_later_version_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.json"), r#"{"version": 3}"#).unwrap();
    fs::write(folder.path().join("baseline"), "qperf-baseline = 3").unwrap();
    for path in [folder.path().into(), folder.path().join("baseline")] {
        let error = Measurement::open_pair(&path, &path).unwrap_err().to_string();
        assert!(error.contains("version 3") && error.contains("update qperf"), "{error}");
    }
}

/// Runs `qperf-analyzer resolve` beside `guest.elf` and `qperf.bin`.
struct Resolver(tempfile::TempDir);

impl Resolver {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let elf = fs::read_dir(fixture("run-v1/symbols")).unwrap().next().unwrap().unwrap().path();
        fs::copy(elf, folder.path().join("guest.elf")).unwrap();
        fs::copy(fixture("run-v1/qperf.bin"), folder.path().join("qperf.bin")).unwrap();
        Self(folder)
    }

    #[track_caller]
    fn run(&self, status: i32, arguments: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qperf-analyzer"));
        command.current_dir(&self.0).arg("resolve").args(arguments.split(' '));
        let Output { status: exit, stdout, stderr } = command.output().unwrap();
        let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(exit.code(), Some(status), "{printed}");
        printed
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn weight(&self, folded: &str) -> u64 {
        self.read(folded)
            .lines()
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap())
            .sum()
    }
}

#[test]
fn resolve_writes_each_output_that_is_asked_for() {
    let resolver = Resolver::new();
    let printed = resolver.run(
        0,
        "-e guest.elf qperf.bin all --stats stats --depth-summary depth --flamegraph svg --top 1",
    );
    assert!(printed.contains("  allocate\n") && !printed.contains("  chatter\n"), "{printed}");
    assert_eq!(resolver.weight("all"), 596 * 50);
    assert!(
        resolver.read("stats").contains("\"samples\": 596,")
            && resolver.read("svg").contains("<title>allocate (")
    );
    let depths = resolver.read("depth");
    let samples = depths
        .strip_prefix("depth,samples\n")
        .unwrap()
        .lines()
        .map(|row| row.split_once(',').unwrap().1);
    assert_eq!(samples.map(|count| count.parse::<u64>().unwrap()).sum::<u64>(), 596);

    resolver.run(0, "-e guest.elf qperf.bin focus --focus chatter");
    assert_eq!(
        resolver.read("focus"),
        "_start;guest_main;chatter 1350\n_start;guest_main;chatter;put_byte 1100\n"
    );
}

#[test]
fn a_time_divides_the_samples_between_before_and_after() {
    let resolver = Resolver::new();
    let before_each = (1..15).map(|millis| {
        let seconds = f64::from(millis) / 1e3;
        resolver.run(0, &format!("-e guest.elf qperf.bin before --stop-sec {seconds}"));
        resolver.run(0, &format!("-e guest.elf qperf.bin after --start-sec {seconds}"));
        assert_eq!(resolver.weight("before") + resolver.weight("after"), 596 * 50);
        resolver.weight("before")
    });
    let weights: Vec<_> = before_each.collect();
    assert!(
        weights.is_sorted() && weights.iter().any(|weight| (1..596 * 50).contains(weight)),
        "{weights:?}"
    );
}

#[test]
fn resolve_refuses_a_rebuilt_elf_another_file_and_an_output_that_is_an_input() {
    let resolver = Resolver::new();
    let path = |name| resolver.0.path().join(name);
    assert!(resolver.run(1, "-e guest.elf qperf.bin ./qperf.bin").contains("is an input"));
    assert_eq!(
        fs::read(path("qperf.bin")).unwrap(),
        fs::read(fixture("run-v1/qperf.bin")).unwrap()
    );

    fs::write(path("empty"), "").unwrap();
    for other in ["empty", "guest.elf"] {
        assert!(
            resolver.run(1, &format!("-e guest.elf {other} out")).contains("not a qperf recording")
        );
    }
    let mut elf = fs::read(path("guest.elf")).unwrap();
    // The code starts on the file's second page.
    elf[0x1000] ^= 1;
    fs::write(path("rebuilt.elf"), elf).unwrap();
    assert!(resolver.run(1, "-e rebuilt.elf qperf.bin out").contains("other code"));
    assert!(!path("out").exists());
}

#[test]
fn a_version_2_baseline_opens_with_its_calls_and_lines() {
    let baseline = Measurement::read(&fixture("baseline-v2-lines.toml")).unwrap();
    let workload = &baseline.events[0].phases["workload"];
    assert_eq!(workload.stacks.folded()["_start;guest_main;reply;spin"], 6_000_000);
    let lines = &workload.lines["checksum"];
    let rounds = lines.iter().filter(|line| line.digest != 0).map(|line| line.cost / 2000);
    assert_eq!(Vec::from_iter(rounds.filter(|&thousands| thousands > 0)), [400, 100, 50]);
}

#[test]
fn a_version_3_run_opens_with_its_counted_stacks_and_its_baseline_with_their_calls() {
    let pair = Measurement::open_pair(&fixture("baseline-v2-counted.toml"), &fixture("counted-v3"));
    for side in pair.unwrap() {
        let workload = &side.events[0].phases["workload"];
        let stack = "_start;guest_main;cases;plain_cases;jumps;lands;leaf";
        assert_eq!(workload.stacks.folded()[stack], 20_000 * 23);
        let caller = &workload.callers["plain_cases"];
        assert_eq!((caller.entries, caller.callees["middle"][0].calls), (20_000, 40_000));
    }
}

#[test]
fn a_version_3_run_and_its_baseline_open_with_their_memory() {
    let pair = Measurement::open_pair(&fixture("baseline-v2-memory.toml"), &fixture("memory-v3"));
    for side in pair.unwrap() {
        let figures = side.memory_keys().map(|key| (key.name(""), side.figure(key).unwrap().value));
        let figures = BTreeMap::from_iter(figures);
        let names = ["heap peak in workload", "leaks in workload", "stack of _start"];
        assert_eq!(names.map(|name| figures[name]), [1360, 72, 96]);
    }
}
