//! Each export, read by the program that it is for.

use std::collections::BTreeMap;

use qperf_ci::guests::Build;
use qperf_ci::{Program, Target, viewers};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{recorded, run_script};
use crate::support::{Folded, Sandbox, tools};

const COMPRESS: &str = "demo_kernel::algorithms::lz::compress";

fn pprof(sandbox: &Sandbox, flags: &[&str]) -> String {
    let (sh, go) = (Shell::new().unwrap(), tools().program(Program::Go).unwrap());
    let profile = sandbox.path("run/profile.pb.gz");
    cmd!(sh, "{go} tool pprof {flags...} {profile}").read().unwrap()
}

fn array(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn index(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn by_stack(Folded(stacks): Folded) -> BTreeMap<Vec<String>, u64> {
    stacks.into_iter().collect()
}

#[test]
fn speedscope_shows_each_phase_and_group_in_time_order() {
    let sandbox = recorded(&["--group-by", "mode"]);
    run_script(&sandbox, "speedscope.js", &[]);

    let file = sandbox.json("run/profile.speedscope.json");
    let (frames, profiles) = (array(&file["shared"]["frames"]), array(&file["profiles"]));
    let named = |name| profiles.iter().find(|profile| profile["name"] == name).unwrap();
    assert!(named("boot, firmware")["endValue"].as_u64() > Some(0));
    let frame = |end: &str| {
        frames.iter().position(|frame| frame["name"].as_str().unwrap().ends_with(end)).unwrap()
    };
    let source = &frames[frame(COMPRESS)];
    assert!(source["file"].as_str().unwrap().ends_with("lz.rs") && index(&source["line"]) > 0);
    let samples = array(&named("workload, kernel")["samples"]);
    let has = |end| {
        let frame = frame(end).into();
        move |stack: &Value| array(stack).contains(&frame)
    };
    let last_of_indexing = samples.iter().rposition(has("Index::build")).unwrap();
    assert!(last_of_indexing < samples.iter().position(has("answer_queries")).unwrap());
}

#[test]
fn pprof_reads_costs_inlined_lines_mappings_and_labels() {
    let sandbox = recorded(&[]);
    let top = pprof(&sandbox, &["-top", "-nodefraction=0", "-tagfocus=phase=workload"]);
    let row = top.lines().find(|line| line.ends_with(COMPRESS)).expect(&top);
    let columns: Vec<_> = row.split_whitespace().collect();
    let folded = sandbox.folded("run/stack.folded");
    let self_cost = folded.weight(|stack| stack.last().unwrap() == COMPRESS);
    let expected = [self_cost, folded.with(COMPRESS).total()].map(|cost| cost.to_string());
    assert_eq!([columns[0], columns[3]], expected);
    assert!(top.contains("lz::common_prefix (inline)"), "{top}");

    let raw = pprof(&sandbox, &["-raw"]);
    for part in
        ["cpu:[0]", "mode:[firmware]", "phase:[boot]", "/lz.rs:", " M=1 ", "[FN][FL][LN][IN]"]
    {
        assert!(raw.contains(part), "{part} is missing");
    }
    let mapping = raw.lines().find(|line| line.contains("[FN]")).unwrap();
    assert!(mapping.contains("demo-kernel"), "{mapping}");
}

#[test]
fn the_firefox_profiler_reads_the_costs_and_the_markers() {
    run_script(&recorded(&["--focus", "."]), "firefox.js", &[]);
}

#[test]
fn the_firefox_export_has_a_functions_hottest_line_whichever_file_was_sampled_first() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "two_files.c").flags(&["-g"]));
    sandbox.profile(0, &["--period", "1000"]);
    let thread = &sandbox.json("run/profile.firefox.json")["threads"][0];
    let (frames, functions) = (&thread["frameTable"], &thread["funcTable"]);
    let text = |column: &str, function: &Value| {
        thread["stringArray"][index(&functions[column][index(function)])].as_str().unwrap()
    };
    let places = array(&frames["func"]).iter().zip(array(&frames["line"]));
    let places =
        places.filter(|(function, line)| text("name", function) == "work" && line.is_u64());
    let places =
        Vec::from_iter(places.map(|(it, line)| format!("{}:{line}", text("fileName", it))));
    assert!(matches!(&places[..], [place] if place.ends_with("hottest.c:20")), "{places:?}");
}

#[test]
fn inferno_collapses_the_raw_stacks_into_the_folded_file() {
    let sandbox = recorded(&["--symbol-style=short", "--replace=.*::digest$=operator+"]);
    let flags = ["report", "run", "--symbol-style=short", "--replace=.*::digest$=operator+"];
    let raw = sandbox.exits(0, &[&flags[..], &["--format", "raw"]].concat()).stdout;
    let collapsed = by_stack(Folded::parse(&viewers::collapse_dtrace(&raw).unwrap()));
    let expected = by_stack(sandbox.folded("run/stack.folded"));
    assert!(expected.len() > 50 && expected.keys().flatten().any(|name| name == "operator+"));
    assert_eq!(collapsed.iter().find(|(stack, _)| !expected.contains_key(*stack)), None);
    assert!(collapsed == expected);
}

#[test]
fn the_call_tree_adds_up_writes_no_file_and_survives_a_closed_pipe() {
    let sandbox = recorded(&[]);
    let before = sandbox.read("run/stack.folded");
    let flags = ["report", "run", "--format=tree", "--min-percent=0", "--remove=^core::"];
    let tree = sandbox.exits(0, &flags).stdout;
    let weight = |name: &str| -> u64 {
        let rows = tree.lines().filter(|row| row.ends_with(&format!(" {name}")));
        let figures = rows.map(|row| row.split_whitespace().nth(2).unwrap().replace(',', ""));
        figures.map(|figure| figure.parse::<u64>().unwrap()).sum()
    };
    let folded = Folded::parse(&before);
    folded.with(COMPRESS).assert_samples(100, 100_000, COMPRESS);
    assert_eq!(weight("workload"), folded.total());
    assert_eq!(weight(COMPRESS), folded.with(COMPRESS).total());
    assert_eq!(sandbox.read("run/stack.folded"), before);

    let mut child = sandbox.command(&["report", "run", "--format=raw"]).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait_with_output().unwrap().status.success());
}
