//! New recordings of the fixtures' guests have the released files, JSON fields and counts.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::new_transcript;
use crate::transcript::{Transcript, files_under};

/// The JSON files whose fields only a new run can show. The tests of `report` and `diff` pin the
/// others, with their values.
const JSON_REPORTS: [&str; 7] = [
    "results.json",
    "report.json",
    "window.json",
    "repeat.json",
    "host-time.json",
    "bencher.json",
    "benchmark.json",
];

/// A transcript whose folder has a fixture's kernel as `guest.elf`.
fn with_guest(name: &str, run: &str) -> Transcript {
    let transcript = new_transcript(name);
    let symbols = transcript.path(&format!("{run}/symbols"));
    fs::copy(symbols.join(&files_under(&symbols)[0]), transcript.path("guest.elf")).unwrap();
    transcript
}

fn add_file(transcript: &mut Transcript, name: &str) {
    let content = fs::read_to_string(transcript.path(name)).unwrap();
    transcript.add(name.into(), content);
}

/// Adds the names of a folder's files, and the fields of those that are JSON reports.
fn add_names_and_fields(transcript: &mut Transcript, folder: &str) {
    // The code maps are a cache, which no user reads.
    let mut names = files_under(&transcript.path(folder));
    names.retain(|name| !name.ends_with(".map"));
    transcript.add(format!("{folder}: files.list"), names.join("\n") + "\n");
    for name in names.iter().filter(|name| JSON_REPORTS.contains(&name.as_str())) {
        let bytes = fs::read(transcript.path(&format!("{folder}/{name}"))).unwrap();
        let mut fields = BTreeSet::new();
        collect_fields("", &serde_json::from_slice(&bytes).unwrap(), &mut fields);
        transcript.add(format!("{folder}/{name}: fields.list"), fields.into_iter().collect());
    }
}

/// A line for each field that has a value, with its path and its type.
fn collect_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(object) => {
            for (key, value) in object {
                collect_fields(&format!("{path}.{key}"), value, fields);
            }
            return;
        }
        Value::Array(items) => {
            items.iter().for_each(|item| collect_fields(&format!("{path}[]"), item, fields));
            return;
        }
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "text",
    };
    fields.insert(format!("{path}: {kind}\n"));
}

#[test]
fn a_run_has_the_released_files_and_fields() {
    let mut transcript = with_guest("record", "run-v1");
    // Counted stacks would leave nothing to warn of, and the list of warnings is one of the fields.
    let flags = "--deterministic --exact --callchain leaf --period 50 --focus chatter --repeat 2 --host-time";
    transcript.run(0, &format!("--elf guest.elf --timeout 60 {flags}"));
    add_names_and_fields(&mut transcript, "target/qperf/0001");
    add_file(&mut transcript, "target/qperf/0001/console.log");
    transcript.verify();
}

#[test]
fn a_run_for_a_qemu_started_by_hand_has_the_released_files_and_variables() {
    let mut transcript = with_guest("record-by-hand", "run-v1");
    let printed = transcript.run(0, "plugin --elf guest.elf --out run");
    let variables = printed.lines().filter_map(|line| line.split_once('='));
    let variables = variables.map(|(name, _)| format!("{name}\n")).collect();
    transcript.add("variables.list".into(), variables);
    add_names_and_fields(&mut transcript, "run");
    transcript.verify();
}

#[test]
fn device_accesses_and_calls_are_counted_as_released() {
    for (run, flags) in
        [("mmio-v1", "--event mmio"), ("call-v1", "--event call:allocate --weight arg1")]
    {
        let transcript = with_guest(run, run);
        transcript.run(0, &format!("--elf guest.elf --timeout 60 --out new {flags}"));
        let [released, now] = [run, "new"]
            .map(|run| transcript.run(0, &format!("report {run} --format raw --group-by task")));
        assert!(released.contains("task 8 large"), "{released}");
        assert_eq!(now, released);
    }
}

#[test]
fn check_holds_a_guest_to_its_released_baseline_and_writes_the_released_files() {
    let mut transcript = with_guest("check", "run-v1");
    let config = "baselines = '.'\n\
                  [case.baseline-v1]\nelf = 'guest.elf'\nperiod = 50\ntimeout = 60\n\
                  [[case.baseline-v1.limit]]\nabsolute = 0\n\
                  [[case.baseline-v1.limit]]\nfunction = 'allocate'\nrelative = '0%'\n\
                  [[case.baseline-v1.limit]]\nmetric = 'blk.reads'\nmax = 7\n";
    fs::write(transcript.path("qperf.toml"), config).unwrap();
    transcript.run(0, "check --case baseline-v1");
    add_names_and_fields(&mut transcript, "target/qperf/check");
    add_file(&mut transcript, "target/qperf/check/junit.xml");

    // The other phases depend on QEMU's own start-up code, and on when it stops the guest.
    let bencher = fs::read(transcript.path("target/qperf/check/bencher.json")).unwrap();
    let bencher: Value = serde_json::from_slice(&bencher).unwrap();
    assert_eq!(bencher["baseline-v1/workload"]["instructions"]["value"], 28_677);
    transcript.verify();
}

#[test]
fn all_that_a_check_of_1cd307a_stored_opens_and_judges_and_its_files_are_still_written() {
    let mut transcript = with_guest("check-1cd307a", "run-v1");
    fs::rename(transcript.path("check-1cd307a/qperf.toml"), transcript.path("qperf.toml")).unwrap();
    fs::create_dir_all(transcript.path("target/qperf/_history")).unwrap();
    let history = transcript.path("target/qperf/_history/stored");
    fs::rename(transcript.path("check-1cd307a/history"), history).unwrap();
    for (command, figure) in [
        ("runs --case stored", "28,677 instructions"),
        (
            "diff check-1cd307a/hooks.toml check-1cd307a/hooks --fail-above 0% --out diff",
            "no change",
        ),
        ("check --merge check-1cd307a --out merged", "case hooks: passed"),
        ("check --baselines check-1cd307a", "28,677  no change"),
    ] {
        let printed = transcript.run(0, command);
        assert!(printed.contains(figure), "{command}: {printed}");
    }
    transcript.run(3, "diff check-1cd307a/hooks.toml slower-v1 --fail-above 0.1%");
    add_names_and_fields(&mut transcript, "target/qperf/check");
    transcript.verify();
}
