//! `--memory` and the sizes of files, on guests that measure their own stacks and whose heap follows from
//! their source.

mod heap;
mod limits;
mod linux;
mod stacks;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::Value;

use crate::support::{Printed, Sandbox, quick_boot};

fn guest(target: Target, source: &str, macros: &str) -> Build {
    Build::new(target, source).flags(&["-g"]).flags(&Vec::from_iter(macros.split_whitespace()))
}

#[track_caller]
fn measure(sandbox: &Sandbox, target: Target, status: i32, flags: &str) -> Printed {
    let flags = Vec::from_iter(flags.split_whitespace());
    // The small firmware of x86 lets no timer's interrupt through.
    let firmware = if flags.contains(&"--deterministic") { &[] } else { quick_boot(target) };
    sandbox.profile(status, &[&["--memory", "--timeout", "20"], firmware, &flags].concat())
}

/// The lines of a CSV file after its header.
fn rows(sandbox: &Sandbox, name: &str) -> Vec<String> {
    sandbox.read(name).lines().skip(1).map(String::from).collect()
}

/// The stack in `report.json` whose label ends in this text.
#[track_caller]
fn stack(report: &Value, label: &str) -> Value {
    let mut stacks = report["stacks"].as_array().unwrap().iter();
    let found = stacks.find(|it| it["task"].as_str().unwrap().ends_with(label));
    found.unwrap_or_else(|| panic!("no {label} in {}", report["stacks"])).clone()
}
