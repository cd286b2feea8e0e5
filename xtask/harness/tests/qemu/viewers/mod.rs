//! The page and the exports, each in its real reader.

mod exports;
mod page;
mod runs;
mod transforms;

use qperf_ci::{Target, viewers};
use xshell::Shell;

use crate::support::{Sandbox, demo, tools};

/// A sandbox with the demo recorded into `run`.
fn recorded(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    record_demo(&sandbox, &[&["--out", "run"], flags].concat());
    sandbox
}

fn record_demo(sandbox: &Sandbox, flags: &[&str]) {
    sandbox.exits(0, &[&["--elf", &demo(Target::Riscv64), "--timeout", "120"], flags].concat());
}

/// Analyzes `run` again, into another folder.
fn report_into(sandbox: &Sandbox, folder: &str, flags: &[&str]) {
    sandbox.exits(0, &[&["report", "run", "--out", folder], flags].concat());
}

/// Runs a script from `analyzer/page/tests` in the sandbox. It must succeed.
#[track_caller]
fn run_script(sandbox: &Sandbox, script: &str, arguments: &[&str]) {
    let sh = Shell::new().unwrap();
    sh.change_dir(sandbox.path(""));
    let command = viewers::script(&sh, &tools(), script).unwrap();
    let output = command.args(arguments).ignore_status().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
