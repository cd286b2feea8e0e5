//! The program `qperf-analyzer` keeps the flags of its release, and gives the same figures.

mod transcript;

use std::fs;
use std::path::Path;

use regex::Regex;
use transcript::{Transcript, files_under, flame_graph_frames};

fn transcript(name: &str) -> Transcript {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    Transcript::new(env!("CARGO_BIN_EXE_qperf-analyzer"), &fixtures, name)
}

/// The arguments that name a fixture's ELFs and its recording.
fn inputs(transcript: &Transcript, run: &str) -> String {
    let elfs = files_under(&transcript.path(&format!("{run}/symbols")));
    let elfs: String = elfs.iter().map(|elf| format!("-e {run}/symbols/{elf} ")).collect();
    format!("{elfs}{run}/qperf.bin")
}

/// Runs a command, and adds what it prints and the files that it must write.
fn add_command(transcript: &mut Transcript, title: &str, arguments: &str, files: &[&str]) {
    let printed = transcript.run(0, arguments);
    transcript.add(format!("{title}: standard output"), printed);
    for file in files {
        let text = fs::read_to_string(transcript.path(file)).unwrap();
        fs::remove_file(transcript.path(file)).unwrap();
        let text = if file.ends_with(".svg") { flame_graph_frames(&text) } else { text };
        transcript.add(format!("{title}: {file}"), text);
    }
}

#[test]
fn resolve_gives_the_released_figures() {
    let mut transcript = transcript("analyzer-resolve");
    for run in ["run-v1", "sampled-v1", "mmio-v1", "call-v1", "moved-v1"] {
        let outputs = "out.folded --stats out.json --depth-summary out.csv --flamegraph out.svg";
        let arguments = format!("resolve {} {outputs}", inputs(&transcript, run));
        let files = ["out.folded", "out.json", "out.csv", "out.svg"];
        add_command(&mut transcript, run, &arguments, &files);
    }
    for (run, flags) in [
        ("sampled-v1", "--focus run_table --top 2"),
        ("run-v1", "--group-by task --task 8"),
        ("harts-v1", "--group-by cpu"),
        ("names-v1", "--symbol-style short"),
        ("wall-v1", "--start-sec 0.4 --stop-sec 0.9"),
    ] {
        // `resolve` is the default command.
        let arguments = format!("{} out.folded {flags}", inputs(&transcript, run));
        add_command(&mut transcript, &format!("{run} {flags}"), &arguments, &["out.folded"]);
    }
    transcript.verify();
}

#[test]
fn diff_gives_the_released_figures() {
    let mut transcript = transcript("analyzer-diff");
    for run in ["run-v1", "slower-v1"] {
        transcript.run(0, &format!("resolve {} {run}.folded", inputs(&transcript, run)));
    }
    let diff = "diff --baseline run-v1.folded --compare slower-v1.folded --flamegraph out.svg";
    for arguments in [diff, &format!("{diff} --normalize --top 2")] {
        add_command(&mut transcript, arguments, arguments, &["out.svg"]);
    }
    transcript.verify();
}

#[test]
fn every_released_flag_is_still_there() {
    let mut transcript = transcript("analyzer-flags");
    // A line of help that starts an entry: the flag's spellings, and whether it takes a value.
    let entry = Regex::new(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?").unwrap();
    for command in ["--help", "resolve --help", "diff --help"] {
        let mut flags = String::new();
        for found in entry.captures_iter(&transcript.run(0, command)) {
            let value = if found.get(3).is_some() { " VALUE" } else { "" };
            for spelling in [found.get(1), found.get(2)].into_iter().flatten() {
                flags += &format!("{}{value}\n", spelling.as_str());
            }
        }
        transcript.add(format!("{command}: flags.list"), flags);
    }
    transcript.verify();
}
