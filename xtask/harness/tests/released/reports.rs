//! `report` and `diff` give the released figures for the released recordings.

use std::fs;

use crate::transcript::{Transcript, files_under};
use crate::{decode, new_transcript};

/// Runs a command that writes into a new folder, and adds what it prints, its files' names, and the
/// content of the files that `is_pinned` picks.
#[track_caller]
fn add_command(
    transcript: &mut Transcript,
    status: i32,
    arguments: &str,
    is_pinned: impl Fn(&str) -> bool,
) {
    let printed = transcript.run(status, &format!("{arguments} --out out"));
    transcript.add(format!("{arguments}: standard output"), without_sizes(&printed));
    let out = transcript.path("out");
    for name in files_under(&out).iter().filter(|name| is_pinned(name)) {
        let content = decode::comparable(name, &fs::read(out.join(name)).unwrap());
        let content = if name.ends_with(".md") { without_sizes(&content) } else { content };
        // An export has been decoded into text, so its title must not end as a JSON file's does.
        let suffix = if name.starts_with("profile.") { ", decoded" } else { "" };
        transcript.add(format!("{arguments}: {name}{suffix}"), content);
    }
    fs::remove_dir_all(out).unwrap();
}

/// Leaves out the paragraphs on flash and RAM, which no release had. The tests of memory check those.
fn without_sizes(text: &str) -> String {
    let signs = [
        "## Memory",
        "bytes in",
        "| Bytes |",
        "- `flash`",
        "- `RAM`",
        "bytes of flash",
        "bytes of RAM",
    ];
    let is_old = |it: &&str| {
        !signs.iter().any(|sign| it.trim_start().lines().next().unwrap_or("").contains(sign))
    };
    let kept = Vec::from_iter(text.split("\n\n").filter(is_old)).join("\n\n");
    if text.ends_with('\n') && !kept.ends_with('\n') { kept + "\n" } else { kept }
}

fn stacks_and_functions(name: &str) -> bool {
    name.ends_with(".folded") || name == "hotspots.csv"
}

/// These files cover all of a run, while the others repeat their figures for each phase.
fn whole_run(name: &str) -> bool {
    stacks_and_functions(name)
        || ["report.", "profile.", "window."].iter().any(|stem| name.starts_with(stem))
}

fn verify_reports(run: &str, flags: &str, is_pinned: fn(&str) -> bool) {
    let mut transcript = new_transcript(&format!("report-{run}"));
    add_command(&mut transcript, 0, format!("report {run} {flags}").trim_end(), is_pinned);
    transcript.verify();
}

fn verify_options(name: &str, commands: &[&str]) {
    let mut transcript = new_transcript(name);
    for command in commands {
        add_command(&mut transcript, 0, &format!("report {command}"), stacks_and_functions);
    }
    transcript.verify();
}

#[test]
fn a_sampled_run() {
    verify_reports("sampled-v1", "--focus run_table --category leaves=_leaf$", |_| true);
}

#[test]
fn an_exact_run() {
    verify_reports("run-v1", "", |_| true);
}

#[test]
fn a_run_of_device_accesses() {
    verify_reports("mmio-v1", "", |_| true);
}

#[test]
fn a_run_of_weighted_calls() {
    verify_reports("call-v1", "--group-by task", |_| true);
}

#[test]
fn a_run_with_a_typed_command() {
    verify_reports("typed-v1", "", whole_run);
}

#[test]
fn an_exact_run_with_markers() {
    verify_reports("markers-v1", "", whole_run);
}

#[test]
fn a_run_of_host_time() {
    verify_reports("wall-v1", "", whole_run);
}

#[test]
fn a_run_of_several_vcpus_without_phases() {
    verify_reports("harts-v1", "", |_| true);
}

#[test]
fn a_run_of_two_elfs_of_which_one_moves() {
    verify_reports("moved-v1", "", whole_run);
}

#[test]
fn a_recording_that_was_truncated() {
    let mut transcript = new_transcript("report-cut-short");
    let recording = fs::read(transcript.path("wall-v1/qperf.bin")).unwrap();
    fs::write(transcript.path("wall-v1/qperf.bin"), &recording[..recording.len() / 2]).unwrap();
    add_command(&mut transcript, 0, "report wall-v1", |name| {
        stacks_and_functions(name) || name == "report.json" || name == "resolve.stats.json"
    });
    transcript.verify();
}

#[test]
fn options_that_group_or_select_samples() {
    verify_options(
        "options-selecting",
        &[
            "run-v1 --focus chatter",
            "run-v1 --group-by task",
            "run-v1 --task large",
            "run-v1 --task 7 --group-by task",
            "mmio-v1 --group-by mode",
            "call-v1 --task 8 --focus growing",
            "harts-v1 --group-by cpu",
            "harts-v1 --group-by task",
            "harts-v1 --cpu 0 --cpu 2 --group-by cpu",
            "wall-v1 --start-sec 0.4",
            "wall-v1 --stop-sec 0.9 --focus [idle",
            "run-v1 --start-sec 0.004 --stop-sec 0.01",
        ],
    );
}

#[test]
fn options_that_change_frames() {
    verify_options(
        "options-transforming",
        &[
            "sampled-v1 --keep ^run_l --keep tick",
            "sampled-v1 --remove _leaf$ --remove ^spin$ --top 3",
            "sampled-v1 --replace ^(run|on)_.*=$1",
            "sampled-v1 --replace ^(run|on)_.*=$1 --collapse-recursion --focus ^on$",
            "run-v1 --remove allocate",
            "run-v1 --keep guest_main|chatter",
            "run-v1 --replace small_objects|growing_buffers=callers",
            "names-v1",
            "names-v1 --symbol-style short --focus Queue",
            "names-v1 --symbol-style module",
            "names-v1 --no-demangle",
        ],
    );
}

#[test]
fn other_phase_boundaries() {
    verify_options(
        "options-cutting",
        &[
            "typed-v1 --start-marker TWO --stop-marker THREE",
            "typed-v1 --start-marker booted",
            "markers-v1 --start-marker MIDDLE",
            "run-v1 --stop-marker ..........",
            "slower-v1",
            "slower-v1 --start-marker .....",
            "mmio-v1 --start-marker .......... --stop-marker kicks",
        ],
    );
}

#[test]
fn categories() {
    let mut transcript = new_transcript("options-categories");
    for command in [
        "report run-v1 --category memory=alloc|buffers --category console=put_byte|chatter",
        "report names-v1 --category plain=^placeholder --category rust=:: --symbol-style short",
    ] {
        add_command(&mut transcript, 0, command, |name| name == "hotspot_categories.csv");
    }
    transcript.verify();
}

#[test]
fn analysis_keys_of_the_config_under_flags() {
    let mut transcript = new_transcript("options-from-config");
    let config = "focus = 'chatter'\ngroup-by = 'task'\nremove = ['^_start$']\ntop = 2\n";
    fs::write(transcript.path("qperf.toml"), config).unwrap();
    for command in ["report run-v1", "report run-v1 --group-by none --remove put_byte"] {
        add_command(&mut transcript, 0, command, stacks_and_functions);
    }
    transcript.verify();
}

#[test]
fn printed_formats() {
    let mut transcript = new_transcript("report-printed");
    for command in [
        "report sampled-v1 --format tree --min-percent 3",
        "report sampled-v1 --format raw --focus run_early",
        "report run-v1 --format tree --phase run --group-by task",
        "report typed-v1 --format raw --phase boot",
        "report call-v1 --format tree",
        "report names-v1 --format raw",
    ] {
        let printed = transcript.run(0, command);
        transcript.add(format!("{command}: standard output"), printed);
    }
    transcript.verify();
}

#[test]
fn comparisons() {
    let mut transcript = new_transcript("diff");
    for run in ["run-v1", "slower-v1"] {
        transcript.run(0, &format!("report {run}"));
    }
    for (status, command) in [
        (0, "diff baseline-v1.toml run-v1 --fail-above 0%"),
        (3, "diff run-v1 slower-v1 --fail-above 0.1%"),
        (0, "diff typed-v1 moved-v1"),
    ] {
        add_command(&mut transcript, status, command, |_| true);
    }
    for command in [
        "diff baseline-v1.toml slower-v1",
        "diff slower-v1 run-v1 --normalize",
        "diff run-v1/stack.folded slower-v1/stack.folded",
        "diff call-v1 call-v1",
    ] {
        add_command(&mut transcript, 0, command, |name| name == "diff.md");
    }
    transcript.verify();
}

#[test]
fn refusals_keep_their_exit_statuses() {
    let transcript = new_transcript("refusals");
    for (status, command) in [
        (1, "report no-such-run"),
        (1, "diff run-v1 call-v1"),
        (1, "diff run-v1 typed-v1"),
        (1, "diff sampled-v1 typed-v1"),
        (2, "report run-v1 --no-such-flag"),
        (2, "diff run-v1 run-v1 --fail-above 1"),
        (4, "report typed-v1 --stop-marker NEVER"),
    ] {
        transcript.run(status, command);
    }
}
