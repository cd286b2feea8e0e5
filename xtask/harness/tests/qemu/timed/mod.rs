//! `--trace`, `--lock`, the events `off-cpu` and `trap`, and the timeline.

mod calls;
mod limits;
mod linux;
mod locks;
mod perfetto;
mod perfetto_schema;
mod sleeps;
mod traps;

use std::collections::BTreeMap;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::Value;

use crate::support::{Printed, Sandbox, quick_boot};

/// The targets on which the guests with tasks, locks and faults run.
const TARGETS: [Target; 3] = [Target::Riscv64, Target::Aarch64, Target::X86_64];

fn guest(target: Target, source: &str, macros: &str) -> Sandbox {
    Sandbox::with(&Build::new(target, source).flags(&Vec::from_iter(macros.split_whitespace())))
}

#[track_caller]
fn profile(sandbox: &Sandbox, target: Target, flags: &str) -> Printed {
    sandbox.profile(0, &[quick_boot(target), &Vec::from_iter(flags.split_whitespace())].concat())
}

/// On x86, only the default firmware lets the timer's interrupts through.
#[track_caller]
fn profile_with_ticks(sandbox: &Sandbox, flags: &str) -> Printed {
    sandbox.profile(
        0,
        &Vec::from_iter(["--deterministic"].into_iter().chain(flags.split_whitespace())),
    )
}

/// The rows of one phase of `calls.csv` or `locks.csv`, by their function or lock. A key follows its function.
pub struct Table(BTreeMap<String, BTreeMap<String, String>>);

impl Table {
    pub fn read(sandbox: &Sandbox, path: &str, phase: &str) -> Self {
        let rows = csv::Reader::from_path(sandbox.path(path)).unwrap().into_deserialize();
        let rows =
            rows.map(Result::unwrap).filter(|row: &BTreeMap<String, String>| row["phase"] == phase);
        let name = |row: &BTreeMap<String, String>| match row.get("lock") {
            Some(lock) => lock.clone(),
            None => format!("{} {}", row["function"], row["key"]).trim_end().into(),
        };
        Self(rows.map(|row| (name(&row), row)).collect())
    }

    #[track_caller]
    pub fn get<const N: usize>(&self, name: &str, columns: [&str; N]) -> [u64; N] {
        let row = self.0.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.0.keys()));
        columns.map(|column| row[column].parse().unwrap())
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }
}

/// The entry of `report.json`'s list of calls or locks, in the workload or the only phase, with this value in a field.
pub fn reported(sandbox: &Sandbox, list: &str, (field, value): (&str, &str)) -> Value {
    let report = sandbox.json("run/report.json");
    let mut entries = report["timed"][list].as_array().unwrap().iter();
    entries
        .find(|it| {
            ["workload", "run"].iter().any(|phase| it["phase"] == *phase) && it[field] == value
        })
        .unwrap()
        .clone()
}

fn stack_of(call: &Value) -> String {
    Vec::from_iter(call["stack"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()))
        .join(";")
}
