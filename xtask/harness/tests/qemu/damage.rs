//! Each kind of file that qperf parses, with some of its bytes changed. qperf must refuse it by
//! name, or read it and give figures that the damage explains. It must never panic.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use qperf_analyzer::{ElfArgument, Options, Profile, Selection};
use qperf_binary::{Binary, code_map};
use qperf_ci::Target;
use qperf_ci::guests::Build;
use qperf_format::Wire;

use crate::support::{Printed, Sandbox};

/// What qperf did with a damaged file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Read,
    /// It refused the file, or reported the damage.
    Noticed,
}

/// Puts damaged copies of a file in its place, and calls `attempt` on each. Each of the `expected`
/// outcomes must occur, so that the damage is neither too slight nor too grave to test anything.
#[track_caller]
fn with_damage(path: &Path, expected: &[Outcome], attempt: impl Fn() -> Outcome) {
    let whole = fs::read(path).unwrap();
    assert_eq!(attempt(), Outcome::Read, "{} as it is", path.display());
    // Padding is most of a small ELF, and damage to it shows nothing.
    let places: Vec<_> =
        (0..whole.len()).filter(|&at| whole[at.saturating_sub(8)..=at] != [0; 9]).collect();
    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), Just(b'9')];
    let has_occurred = [Cell::new(false), Cell::new(false)];
    let search =
        TestRunner::default().run(&vec((any::<Index>(), byte, 1..9_usize), 1..5), |hits| {
            let mut damaged = whole.clone();
            for (place, byte, length) in hits {
                damaged.iter_mut().skip(*place.get(&places)).take(length).for_each(|it| *it = byte);
            }
            prop_assume!(damaged != whole);
            fs::write(path, damaged).unwrap();
            has_occurred[attempt() as usize].set(true);
            Ok(())
        });
    search.unwrap();
    for &outcome in expected {
        assert!(has_occurred[outcome as usize].get(), "{} was never {outcome:?}", path.display());
    }
    fs::write(path, whole).unwrap();
}

const BOTH: &[Outcome] = &[Outcome::Read, Outcome::Noticed];

/// Runs qperf, and gives its exit status with what it printed.
fn status_of(sandbox: &Sandbox, arguments: &[&str]) -> (i32, Printed) {
    let output = sandbox.command(arguments).output().unwrap();
    let status = output.status.code().unwrap_or_else(|| panic!("qperf was killed: {output:?}"));
    (status, Printed::expecting(status, output))
}

#[test]
fn a_damaged_elf_is_refused_by_name_or_keeps_every_sample() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&Build::new(target, "calls.c").flags(&["-g", "-DLENGTH=20"]));
        // x86's firmware would otherwise be nearly all of the recording.
        sandbox.profile(0, &["--period", if target.is_x86() { "997" } else { "100" }]);
        let elf = [ElfArgument { path: sandbox.path("guest.elf"), address: None }];
        let weight = || {
            let profile = Profile::open(&sandbox.path("run/qperf.bin"), &elf, &Options::default());
            profile.map(|profile| profile.view(Selection::Whole).total())
        };
        let recorded = weight().unwrap();
        assert!(recorded >= 1000, "{}: {recorded}", target.name());
        with_damage(&elf[0].path, BOTH, || {
            // A recording starts by mapping the code, which must survive whatever opens as an ELF.
            for (binary, _) in Binary::open_all(&elf).into_iter().flatten() {
                assert!(!code_map(&binary).to_bytes().is_empty());
            }
            match weight() {
                Ok(weight) => {
                    assert_eq!(weight, recorded);
                    Outcome::Read
                }
                Err(error) => {
                    assert!(error.to_string().contains("guest.elf"), "{error}");
                    Outcome::Noticed
                }
            }
        });
    }
}

/// A sandbox with a run that has markers, a hook's mark, a guest figure and exact counts, and the
/// number of its samples.
fn varied_run() -> (Sandbox, u64) {
    let sandbox = Sandbox::scripted(b"\x1b[1mA\r\nQPERF_METRIC blk reads=7\n~!B\n");
    sandbox.profile(0, &["--start-marker", "A", "--stop-marker", "B", "--exact"]);
    let samples = reported_samples(&sandbox, "run");
    assert!(samples >= 19, "{samples} samples");
    (sandbox, samples)
}

fn reported_samples(sandbox: &Sandbox, folder: &str) -> u64 {
    let report = sandbox.json(&format!("{folder}/report.json"));
    let phases = report["phases"].as_array().unwrap();
    phases.iter().map(|phase| phase["samples"].as_u64().unwrap()).sum()
}

const REPORT: [&str; 4] = ["report", "run", "--out", "out"];

/// Every chunk of a recording has a checksum.
#[test]
fn damage_to_a_recording_is_always_noticed_and_adds_no_sample() {
    let (sandbox, samples) = varied_run();
    let whole = fs::read(sandbox.path("run/qperf.bin")).unwrap();
    with_damage(&sandbox.path("run/qperf.bin"), &[Outcome::Noticed], || {
        let (status, printed) = status_of(&sandbox, &REPORT);
        if fs::read(sandbox.path("run/qperf.bin")).unwrap() == whole {
            assert_eq!((status, reported_samples(&sandbox, "out")), (0, samples));
            return Outcome::Read;
        }
        match status {
            1 => printed.says(&["qperf.bin"]),
            0 => {
                printed.says(&["the recording is damaged"]);
                assert!(reported_samples(&sandbox, "out") <= samples);
            }
            _ => panic!("status {status}: {}", printed.stderr),
        }
        Outcome::Noticed
    });
}

#[test]
fn damage_to_the_rest_of_a_run_folder_is_refused_or_loses_no_sample() {
    let (sandbox, samples) = varied_run();
    for name in ["run/run.json", "run/console.log"] {
        with_damage(&sandbox.path(name), BOTH, || {
            let (status, printed) = status_of(&sandbox, &REPORT);
            match status {
                0 => {}
                // Any bytes are a console log. The error names run.json, or an ELF that it names.
                1 if name == "run/run.json" => printed.says(&[" run/"]),
                4 => printed.says(&["marker", "appeared"]),
                _ => panic!("status {status}: {}", printed.stderr),
            }
            if status != 1 {
                assert_eq!(reported_samples(&sandbox, "out"), samples);
            }
            if status == 0 { Outcome::Read } else { Outcome::Noticed }
        });
    }
}

/// Compares damaged copies of the file `name` with the whole one. `stated_total` finds the total of
/// a phase in the file's text, without qperf's code.
fn compare_damaged(name: &str, stated_total: impl Fn(&str, &str) -> u64) {
    let sandbox = Sandbox::scripted(b"~{~}~");
    sandbox.write("qperf.toml", "baselines = '.'\n[case.a]\nelf = 'guest.elf'");
    sandbox.exits(0, &["check", "--save-baseline", "--out", "runs"]);
    sandbox.write("whole", sandbox.read(name));
    with_damage(&sandbox.path(name), BOTH, || {
        let (status, printed) = status_of(&sandbox, &["diff", name, "whole", "--out", "out"]);
        if status != 0 {
            let has_cause = [name, "cannot be compared"].map(|it| printed.stderr.contains(it));
            assert!(status == 1 && has_cause.contains(&true), "{status}: {}", printed.stderr);
            return Outcome::Noticed;
        }
        let compared = &sandbox.json("out/diff.json")["phases"][0];
        let phase = compared["name"].as_str().unwrap();
        let stated = [name, "whole"].map(|file| stated_total(&sandbox.read(file), phase));
        assert_eq!([&compared["base"], &compared["new"]], stated);
        assert!(stated[1] > 1_000_000);
        Outcome::Read
    });
}

#[test]
fn a_damaged_baseline_is_refused_or_compared_as_it_reads() {
    compare_damaged("a.toml", |text, phase| {
        let baseline: toml::Table = text.parse().unwrap();
        baseline["phase"][phase]["total"].as_integer().unwrap().try_into().unwrap()
    });
}

#[test]
fn a_damaged_folded_file_is_refused_or_compared_as_it_reads() {
    compare_damaged("runs/a/stack.folded", |text, _| {
        let stacks = text.split(['\n', '\r']).filter(|line| !line.starts_with("# "));
        let weights = stacks.filter_map(|line| line.split_whitespace().last());
        weights.map(|weight| weight.parse::<u64>().unwrap()).sum()
    });
}

#[test]
fn a_segment_that_wraps_around_the_address_space() {
    const ENTRY: usize = 24;
    const FIRST_LOAD_ADDRESS: usize = 64 + 24;
    let sandbox = Sandbox::scripted(b"~");
    let mut elf = fs::read(sandbox.path("guest.elf")).unwrap();
    elf[ENTRY..][..8].fill(0);
    elf[FIRST_LOAD_ADDRESS..][..8].copy_from_slice(&(-8_i64).to_le_bytes());
    sandbox.write("guest.elf", elf);
    let opened =
        Binary::open_all(&[ElfArgument { path: sandbox.path("guest.elf"), address: None }]);
    assert_eq!(opened.unwrap()[0].0.entry(), 0x8000_0008);
}
