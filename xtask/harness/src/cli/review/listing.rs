//! What `runs` and `serve` say of each stored run.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use qperf_analyzer::internal::qemu_options::{self, vcpus};
use qperf_analyzer::internal::run::{Ending, Run};
use qperf_analyzer::internal::text::{grouped, printable, read_text};
use serde::Deserialize;

use crate::store::{StoredRun, is_in_use};

pub const HEADINGS: [&str; 9] =
    ["run", "age", "guest", "cost", "commit", "end", "vCPUs", "method", "command"];
const MAX_REPORT_BYTES: u64 = 16 << 20;
/// How many characters are shown of a typed command, and of QEMU's options.
const LONGEST_COMMAND: usize = 60;

/// The fields of `report.json` that a listing needs.
#[derive(Deserialize)]
struct ReportJson {
    arch: String,
    #[serde(flatten)]
    first: Event,
    #[serde(default)]
    other_events: Vec<Event>,
    unit: String,
    elfs: Vec<Elf>,
    phases: Vec<PhaseTotal>,
}

#[derive(Deserialize)]
struct Event {
    event: String,
    period: u64,
}

#[derive(Deserialize)]
struct Elf {
    name: String,
}

#[derive(Deserialize)]
struct PhaseTotal {
    name: String,
    total: u64,
    exact: bool,
}

/// A row for each run. A run that is damaged or still going gets "-" for what it lacks.
pub fn describe(runs: &[StoredRun]) -> Vec<[String; HEADINGS.len()]> {
    let opened = Vec::from_iter(runs.iter().map(|run| Run::open(&run.folder).ok()));
    let mut by_program = BTreeMap::<_, Vec<_>>::new();
    for run in opened.iter().flatten() {
        by_program.entry(run.command.first()).or_default().push(options(run));
    }
    let row = |(stored, run): (&StoredRun, &Option<Run>)| {
        let text = read_text(&stored.folder.join("report.json"), MAX_REPORT_BYTES).ok();
        let report = text.and_then(|text| serde_json::from_str::<ReportJson>(&text).ok());
        let (run, report) = (run.as_ref(), report.as_ref());
        let cells = [
            Some(stored.name.clone()),
            Some(age(SystemTime::now().duration_since(stored.recorded).unwrap_or_default())),
            report.map(guest),
            report.map(cost),
            run.and_then(|run| Some(run.commit.as_ref()?.to_string())),
            Some(run.map_or("unreadable".into(), end)),
            run.filter(|run| !run.command.is_empty()).map(|run| vcpus(&run.command).to_string()),
            run.zip(report).map(|(run, report)| method(run, report)),
            run.map(|run| command(run, &by_program[&run.command.first()])),
        ];
        let texts = cells.map(|cell| cell.filter(|it| !it.is_empty()).unwrap_or("-".into()));
        texts.map(|text| printable(&text).into_owned())
    };
    runs.iter().zip(&opened).map(row).collect()
}

fn guest(ReportJson { elfs, arch, .. }: &ReportJson) -> String {
    format!("{} ({arch})", elfs.first().map_or("no ELF", |elf| &elf.name))
}

fn cost(ReportJson { unit, phases, .. }: &ReportJson) -> String {
    if let Some(workload) = phases.iter().find(|it| it.name == "workload" && it.total > 0) {
        return format!("{} {unit} in the workload", grouped(workload.total));
    }
    let total = phases.iter().map(|phase| phase.total).fold(0, u64::saturating_add);
    format!("{} {unit}", grouped(total))
}

fn end(run: &Run) -> String {
    let is_running = run.end.reason == Ending::Unfinished && is_in_use(&run.folder);
    if is_running { "still running".into() } else { run.end.description.clone() }
}

/// How the run was sampled, as in "instructions/100,000, exact".
fn method(run: &Run, report: &ReportJson) -> String {
    let events = [&report.first].into_iter().chain(&report.other_events);
    let mut parts = Vec::from_iter(events.map(|it| match it.period {
        0 | 1 => it.event.clone(),
        period => format!("{}/{}", it.event, grouped(period)),
    }));
    parts.extend(report.phases.iter().any(|phase| phase.exact).then(|| "exact".into()));
    parts.extend(run.deterministic.then(|| "deterministic".into()));
    parts.join(", ")
}

/// QEMU's options with their values, except for the options that other columns show.
fn options(run: &Run) -> Vec<String> {
    let is_shown = |name| match name {
        "smp" | "kernel" => true,
        "icount" | "rtc" | "seed" => run.deterministic,
        _ => false,
    };
    let options = qemu_options::options(run.command.get(1..).unwrap_or_default());
    options.filter(|it| !is_shown(it.name)).map(|it| it.words.join(" ")).collect()
}

/// The command that was typed into the guest, and those of this run's QEMU options that some other run
/// lacks. `others` has the options of each run of the same QEMU program.
fn command(run: &Run, others: &[Vec<String>]) -> String {
    let typed = run.window.typing.iter().map(|typing| typing.command.clone());
    let own = options(run).into_iter().filter(|it| others.iter().any(|other| !other.contains(it)));
    let shortened = |text: String| match text.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    };
    let parts = [String::from_iter(typed), Vec::from_iter(own).join(" ")];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()).map(shortened)).join("  ")
}

fn age(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
