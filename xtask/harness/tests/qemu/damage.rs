//! Each kind of file that qperf parses, with some of its bytes changed, is read or refused.
//! A panic is the failure.

use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use qperf_analyzer::internal::{Binary, Comparison, Run, Snapshot, code_map, report_files};
use qperf_analyzer::{ElfArgument, Options, Profile};
use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::Sandbox;

/// `is_read` gets each damaged copy of the file in its place. Some must still be readable.
fn with_damage(path: &Path, is_read: impl Fn() -> bool) {
    let whole = fs::read(path).unwrap();
    assert!(is_read(), "{} is not read as it is", path.display());
    // Padding is most of a small ELF, and damage to it shows nothing.
    let places: Vec<_> =
        (0..whole.len()).filter(|&at| whole[at.saturating_sub(8)..=at] != [0; 9]).collect();
    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), Just(b'9')];
    let outcome =
        TestRunner::default().run(&vec((any::<Index>(), byte, 1..9_usize), 1..5), |hits| {
            let mut damaged = whole.clone();
            for (place, byte, length) in hits {
                damaged.iter_mut().skip(*place.get(&places)).take(length).for_each(|it| *it = byte);
            }
            fs::write(path, damaged).unwrap();
            is_read();
            Ok(())
        });
    outcome.unwrap();
    fs::write(path, whole).unwrap();
}

fn is_reported(folder: &Path, more_elfs: &[ElfArgument]) -> bool {
    let Ok(run) = Run::open(folder) else { return false };
    let profile = Profile::of_run(&run, more_elfs, &Options::default());
    profile.is_ok_and(|profile| report_files(&profile, &run, |_, _| Ok::<_, ()>(())).is_ok())
}

#[test]
fn an_elf_of_each_architecture() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&Build::new(target, "calls.c").flags(&["-g", "-DLENGTH=20"]));
        sandbox.profile(0, &["--period", "100"]);
        let elf = [ElfArgument { path: sandbox.path("guest.elf"), address: None }];
        with_damage(&elf[0].path, || {
            let Ok(binaries) = Binary::open_all(&elf) else { return false };
            let _ = Profile::open(&sandbox.path("run/qperf.bin"), &elf, &Options::default());
            binaries.iter().all(|(binary, _)| !code_map(binary).rows.is_empty())
        });
    }
}

#[test]
fn the_files_of_a_run_folder() {
    let sandbox = Sandbox::scripted(b"\x1b[1mA\r\nQPERF_METRIC blk reads=7\n~!B\n");
    sandbox.profile(0, &["--start-marker", "A", "--stop-marker", "B", "--exact"]);
    for name in ["run/run.json", "run/console.log", "run/qperf.bin"] {
        with_damage(&sandbox.path(name), || is_reported(&sandbox.path("run"), &[]));
    }
}

#[test]
fn a_baseline_and_a_folded_file() {
    let sandbox = Sandbox::scripted(b"~{~}~");
    sandbox.write("qperf.toml", "[case.a]\nelf = 'guest.elf'");
    sandbox.exits(0, &["check", "--save-baseline"]);
    for name in ["qperf-baselines/a.toml", "target/qperf/check/a/stack.folded"] {
        let whole = Snapshot::open(&sandbox.path(name)).unwrap();
        with_damage(&sandbox.path(name), || {
            let damaged = Snapshot::open(&sandbox.path(name));
            damaged.is_ok_and(|damaged| Comparison::new(&damaged, &whole, true).is_ok())
        });
    }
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
