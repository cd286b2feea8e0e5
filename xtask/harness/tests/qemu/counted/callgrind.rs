//! The same routines as a guest under `--exact`, and as a program of the host under Callgrind.

use std::collections::BTreeMap;

use qperf_ci::guests::Build;
use qperf_ci::{Program, Target};

use super::call_graph;
use crate::support::{Sandbox, assert_near, quick_boot, tools};

const HOST: Target = if cfg!(target_arch = "aarch64") { Target::Aarch64 } else { Target::X86_64 };

/// The calls and the inclusive cost of each caller and callee in a file of Callgrind's format.
fn parse(text: &str) -> BTreeMap<(String, String), (u64, u64)> {
    let (mut names, mut edges) = (BTreeMap::new(), BTreeMap::<_, (u64, u64)>::new());
    let (mut caller, mut callee, mut lines) = ("", "", text.lines());
    while let Some(line) = lines.next() {
        match line.split_once('=') {
            Some((key @ ("fn" | "cfn"), value)) => {
                let (id, name) = value.split_once(' ').unwrap_or((value, ""));
                *(if key == "fn" { &mut caller } else { &mut callee }) =
                    *names.entry(id).or_insert(name);
            }
            Some(("calls", value)) => {
                let number =
                    |text: &str, at| text.split(' ').nth(at).unwrap().parse::<u64>().unwrap();
                let edge = edges.entry((caller.into(), callee.into())).or_default();
                *edge = (edge.0 + number(value, 0), edge.1 + number(lines.next().unwrap(), 1));
            }
            _ => {}
        }
    }
    edges
}

#[test]
fn calls_and_inclusive_costs_are_within_one_percent_of_callgrinds() {
    let routines = Build::new(HOST, "routines.c").flags(&["-g"]);
    let sandbox = Sandbox::with(&routines);
    sandbox.build("program", &routines.flags(&["-DON_HOST"]).for_linux());
    let valgrind = tools().program(Program::Valgrind).unwrap();
    sandbox.run(
        &valgrind,
        &["--tool=callgrind", "--separate-recs=1", "--callgrind-out-file=out", "./program"],
    );
    sandbox.profile(0, &[&["--exact"], quick_boot(HOST)].concat());

    let (theirs, ours) = (parse(&sandbox.read("out")), call_graph(&sandbox, "run"));
    let exported = parse(&sandbox.read("run/callgrind.out"));
    assert!(theirs.len() >= 13, "{theirs:?}");
    for (edge @ (caller, callee), &(calls, cost)) in &theirs {
        println!("{caller} to {callee}: {:?} against {:?}", ours[edge], (calls, cost));
        assert_eq!([ours[edge].0, exported[edge].0], [calls; 2], "{edge:?}");
        // Callgrind counts a recursive call's instructions again at each level.
        for found in [ours[edge].1, exported[edge].1].into_iter().filter(|_| caller != callee) {
            assert_near(found as f64, cost as f64, 0.01 * cost as f64, &format!("{edge:?}"));
        }
    }
}
