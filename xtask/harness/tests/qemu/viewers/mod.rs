//! The page and the exports, each in its real reader.

mod annotate;
mod exports;
mod page;
mod review;
mod runs;
mod transforms;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use qperf_ci::{Target, viewers};
use xshell::Shell;

use crate::support::{Sandbox, demo, text, tools, unhurried};

/// The files of a run, by their paths in a sandbox.
type RunFiles = Vec<(String, Vec<u8>)>;

/// A sandbox with the demo recorded into `run`. Tests that give the same flags share one boot, and
/// each gets its own copy of the files.
fn recorded(flags: &[&str]) -> Sandbox {
    static RUNS: Mutex<BTreeMap<String, Arc<OnceLock<RunFiles>>>> = Mutex::new(BTreeMap::new());
    let run = RUNS.lock().unwrap().entry(format!("{flags:?}")).or_default().clone();
    let files = run.get_or_init(|| {
        let sandbox = Sandbox::new();
        record_demo(&sandbox, &[&["--out", "run"], flags].concat());
        let name = |path: PathBuf| text(path.strip_prefix(sandbox.path("")).unwrap());
        sandbox.contents("run").into_iter().map(|(path, bytes)| (name(path), bytes)).collect()
    });
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, bytes)| sandbox.write(name, bytes));
    sandbox
}

/// The run is deterministic, or the host's load would decide how often the demo's timer ticks, and
/// with that its stacks, their shares and the order of its tasks.
fn record_demo(sandbox: &Sandbox, flags: &[&str]) {
    let fixed = ["--elf", &demo(Target::Riscv64), "--deterministic", "--timeout", "120"];
    sandbox.exits(0, &unhurried(&[&fixed, flags].concat()));
}

/// Analyzes `run` again, into another folder.
fn report_into(sandbox: &Sandbox, folder: &str, flags: &[&str]) {
    sandbox.exits(0, &[&["report", "run", "--out", folder], flags].concat());
}

/// Runs a script from `analyzer/page/tests` in the sandbox. It must succeed.
#[track_caller]
pub fn run_script(sandbox: &Sandbox, script: &str, arguments: &[&str]) {
    let sh = Shell::new().unwrap();
    sh.change_dir(sandbox.path(""));
    let command = viewers::script(&sh, &tools(), script).unwrap();
    let output = command.args(arguments).ignore_status().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
