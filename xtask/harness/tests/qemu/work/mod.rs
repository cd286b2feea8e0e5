//! Waiting is told from work, and the gate judges the same work on both sides with no setting for it.

mod paced;
mod quiet_start;
mod steadiness;
mod waiting;

use qperf_ci::guests::Build;
use serde_json::Value;

use crate::support::{Printed, Sandbox};

const CASE: &str = "[case.a]\nelf = 'guest.elf'\npost-timeout = 60\n";

/// A project with the case `a`, which has these further keys, and its baseline.
pub fn saved(guest: &Build, keys: &str) -> Sandbox {
    let sandbox = Sandbox::with(guest);
    sandbox.write("qperf.toml", format!("{CASE}{keys}"));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox
}

/// What the check printed, and the workload's part of its diff.
#[track_caller]
pub fn check(sandbox: &Sandbox, status: i32, guest: &Build) -> (Printed, Value) {
    sandbox.build("guest.elf", guest);
    let printed = sandbox.exits(status, &["check"]);
    (printed, sandbox.json("target/qperf/check/a/diff.json")["phases"][0].take())
}

fn percent(figure: &Value) -> f64 {
    figure["percent"].as_f64().unwrap()
}
