//! `perf runs` and `perf clean`.

use std::time::{Duration, SystemTime};

use qperf_analyzer::internal::run::Run;
use qperf_analyzer::internal::text::{grouped, printable, read_text};
use serde::Deserialize;

use crate::cli::terminal::Terminal;
use crate::error::{Error, InputError};
use crate::store::{RunFolder, Store, StoredRun};

pub const HEADINGS: [&str; 5] = ["run", "age", "guest", "cost", "end"];
const MAX_REPORT_BYTES: u64 = 16 << 20;

/// What a listing takes from `report.json`.
#[derive(Deserialize)]
struct Listed {
    arch: String,
    unit: String,
    elfs: Vec<Named>,
    phases: Vec<PhaseTotal>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct PhaseTotal {
    name: String,
    total: u64,
}

/// A cell for each of `HEADINGS`. A run that is damaged or still going is listed with what it has.
pub fn describe(run: &StoredRun) -> [String; 5] {
    let text = read_text(&run.folder.join("report.json"), MAX_REPORT_BYTES).ok();
    let report = text.and_then(|text| serde_json::from_str::<Listed>(&text).ok());
    let guest = report.as_ref().map(|Listed { arch, elfs, .. }| {
        format!("{} ({arch})", elfs.first().map_or("no ELF", |elf| &elf.name))
    });
    let cost = report.as_ref().map(|Listed { unit, phases, .. }| {
        match phases.iter().find(|phase| phase.name == "workload" && phase.total > 0) {
            Some(workload) => format!("{} {unit} in the workload", grouped(workload.total)),
            None => {
                let costs = phases.iter().map(|phase| phase.total);
                format!("{} {unit}", grouped(costs.fold(0, u64::saturating_add)))
            }
        }
    });
    let end = Run::open(&run.folder).map_or("unreadable".into(), |run| run.end.description);
    let age = age(SystemTime::now().duration_since(run.recorded).unwrap_or_default());
    [Some(run.name.clone()), Some(age), guest, cost, Some(end)]
        .map(|cell| printable(cell.as_deref().unwrap_or("-")).into_owned())
}

fn age(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub fn list() {
    let (store, terminal) = (Store::default(), &mut Terminal::new(true));
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(store.runs().iter().map(describe));
    if rows.len() == 1 {
        return terminal.print(&format!("there are no runs in {}\n", store.root().display()));
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}  "));
        terminal.print(&format!("{}\n", cells.collect::<String>().trim_end()));
    }
}

#[derive(clap::Args)]
pub struct Clean {
    /// Keep this many of the newest runs
    #[arg(long, value_name = "N", default_value_t = 0)]
    keep_last: usize,
}

impl Clean {
    pub fn run(self) -> Result<(), Error> {
        let (store, terminal) = (Store::default(), &mut Terminal::new(true));
        let mut runs = store.runs();
        let has_checks =
            |runs: &[StoredRun]| runs.iter().any(|run| run.folder.starts_with(store.checks()));
        let had_checks = has_checks(&runs);
        runs.truncate(runs.len().saturating_sub(self.keep_last));
        if runs.is_empty() {
            terminal.print("there are no runs to remove\n");
        }
        for StoredRun { name, folder, .. } in runs {
            let name = printable(&name);
            let outcome = match RunFolder::lock(&folder) {
                Err(Error::Input(InputError::FolderInUse(_))) => {
                    format!("kept {name}, which another qperf is using")
                }
                locked => match locked?.discard().map(|()| folder.exists())? {
                    true => format!("removed {name}, except for files that qperf did not write"),
                    false => format!("removed {name}"),
                },
            };
            terminal.print(&format!("{outcome}\n"));
        }
        // The summaries go with the last of their runs, unless a check is writing new ones.
        let is_orphaned = had_checks && !has_checks(&store.runs()) && store.checks().exists();
        let summaries = is_orphaned.then(|| RunFolder::lock(&store.checks()).ok()).flatten();
        summaries.map_or(Ok(()), RunFolder::discard)
    }
}
