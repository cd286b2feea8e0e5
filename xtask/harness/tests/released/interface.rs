//! Every released command, flag and key of `qperf.toml` is still there.

use std::collections::BTreeSet;
use std::fs;

use cargo_qperf::Perf;
use clap::{Arg, ArgAction, Args, Command};

use crate::{fixtures, new_transcript};

const EVERY_KEY: &str = include_str!("every-key.toml");

/// A line for each thing that a script can rely on in a command and those below it.
fn describe(path: &str, command: &Command, lines: &mut BTreeSet<String>) {
    lines.insert(path.into());
    for argument in command.get_arguments() {
        for spelling in spellings(argument) {
            lines.extend(uses(argument).iter().map(|usage| format!("{path} {spelling}{usage}")));
        }
    }
    for subcommand in command.get_subcommands() {
        for name in subcommand.get_all_aliases().chain([subcommand.get_name()]) {
            describe(&format!("{path} {name}"), subcommand, lines);
        }
    }
}

fn spellings(argument: &Arg) -> Vec<String> {
    let longs = argument.get_all_aliases().into_iter().flatten().chain(argument.get_long());
    let shorts = argument.get_all_short_aliases().into_iter().flatten().chain(argument.get_short());
    let position = argument.get_index().map(|index| match argument.is_last_set() {
        true => "(after --)".into(),
        false => format!("(argument {index})"),
    });
    let flags = longs.map(|long| format!("--{long}"));
    flags.chain(shorts.map(|short| format!("-{short}"))).chain(position).collect()
}

fn uses(argument: &Arg) -> Vec<String> {
    if !argument.get_action().takes_values() {
        return vec![String::new()];
    }
    let traits = [
        (true, " VALUE"),
        (argument.get_possible_values().is_empty(), " = ANY"),
        (matches!(argument.get_action(), ArgAction::Append), " can be repeated"),
        (argument.is_allow_hyphen_values_set(), " takes a value that starts with a hyphen"),
        (argument.is_positional() && !argument.is_required_set(), " can be left out"),
    ];
    let traits = traits.into_iter().filter(|&(has, _)| has).map(|(_, usage)| usage.into());
    let values = argument.get_possible_values();
    traits.chain(values.iter().map(|value| format!(" = {}", value.get_name()))).collect()
}

#[test]
fn every_released_command_and_flag_is_still_there() {
    let mut command = Perf::augment_args(Command::new("perf"));
    command.build();
    let mut lines = BTreeSet::new();
    describe("perf", &command, &mut lines);

    let released = fs::read_to_string(fixtures().join("expected/flags.txt")).unwrap();
    let takes_any = |(flag, _): (&str, &str)| lines.contains(&format!("{flag} = ANY"));
    let is_kept =
        |line: &str| lines.contains(line) || line.split_once(" = ").is_some_and(takes_any);
    let lost: Vec<_> = released.lines().filter(|line| !is_kept(line)).collect();
    assert!(released.contains("perf report --focus VALUE\n") && lost.is_empty(), "gone: {lost:#?}");
}

#[test]
fn the_program_answers_as_itself_and_as_cargos_subcommand() {
    let transcript = new_transcript("version");
    for arguments in ["--version", "-V", "qperf --version"] {
        assert!(transcript.run(0, arguments).starts_with("cargo-qperf "));
    }
}

#[test]
fn every_released_config_key_is_still_accepted() {
    let transcript = new_transcript("config");
    // The misspelled keys show that the command reads every part of the file.
    for (status, config) in [
        (0, EVERY_KEY.to_owned()),
        (1, EVERY_KEY.replace("\nbaselines =", "\nbase-lines =")),
        (1, EVERY_KEY.replace("\nweight =", "\nweigth =")),
        (1, EVERY_KEY.replace("\nabsolute =", "\nabsolut =")),
    ] {
        fs::write(transcript.path("qperf.toml"), config).unwrap();
        transcript.run(status, "report run-v1 --format raw");
    }
}
