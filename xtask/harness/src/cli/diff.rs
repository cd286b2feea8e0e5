//! `diff`: compare two runs, baselines or folded files.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::{EventChange, Snapshot};
use qperf_analyzer::internal::text::{grouped, printable};

use super::project::enter_for_runs;
use super::terminal::Terminal;
use crate::error::Error;
use crate::gate::{Judged, on_each_total};
use crate::job::percentage;
use crate::store::{RunFolder, Store};

const CAUSES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Diff {
    /// A run (a folder, a number, a name or `latest`), a baseline or a folded file
    base: PathBuf,
    /// The same, to compare with it
    new: PathBuf,
    /// Where to write the diff [default: the new run's folder, or target/qperf/diff]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare only this event [default: all that both have]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Exit with 3 if the workload, or else the whole run, grew by more than this in any event
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Compare shares, by scaling the base to the new total
    #[arg(long, conflicts_with = "fail_above")]
    normalize: bool,
}

impl Diff {
    pub fn run(mut self) -> Result<(), Error> {
        enter_for_runs(vec![&mut self.base, &mut self.new], &mut self.out)?;
        let store = Store::default();
        let (base, new) = (store.find(&self.base)?, store.find(&self.new)?);
        let [mut before, mut after] = Snapshot::open_pair(&base, &new)?;
        if let Some(event) = &self.event {
            (before, after) = (before.only(event)?, after.only(event)?);
        }
        let limits = self.fail_above.map(|percent| on_each_total(&after, percent));
        let mut judged = Judged::new(&before, &after, self.normalize, &limits.unwrap_or_default())?;

        let out = self.out.unwrap_or_else(|| if new.is_dir() { new } else { store.named("diff") });
        judged.write(&mut RunFolder::lock(&out)?)?;
        show(&mut Terminal::new(true), &judged, &out);
        match judged.breaches() {
            breaches if breaches.is_empty() => Ok(()),
            breaches => Err(Error::Regression(breaches)),
        }
    }
}

pub fn show(terminal: &mut Terminal, judged: &Judged, folder: &Path) {
    let comparison = &judged.comparison;
    terminal.warn(&comparison.warnings);
    if let Some(note) = comparison.schedules_note() {
        terminal.print(&format!("{note}\n"));
    }
    for event in &comparison.events {
        if comparison.events.len() > 1 {
            terminal.print(&format!("event {}\n", printable(&event.name)));
        }
        terminal.print(&table(event));
    }
    let timed = comparison.moved_timed().into_iter().take(CAUSES_SHOWN);
    let timed = String::from_iter(
        timed.map(|(name, it)| format!("{:>26}  {}\n", it.describe(), printable(name))),
    );
    if !timed.is_empty() {
        terminal.print(&(timed + "\n"));
    }
    terminal.print(&format!("{}\n", folder.join("diff.md").display()));
}

/// The phases' totals, then the largest causes.
fn table(event: &EventChange) -> String {
    let mut text = format!("{:<9}{:>16}{:>16}  change\n", "phase", "base", "new");
    for phase in &event.phases {
        let (name, base, new) = (&phase.name, grouped(phase.total.base), grouped(phase.total.new));
        text += &format!("{name:<9}{base:>16}{new:>16}  {}\n", phase.total.describe_with_doubt());
    }
    let (causes, _) = event.main().causes(CAUSES_SHOWN);
    text += if causes.is_empty() { "" } else { "\n" };
    for function in causes {
        text += &format!("{:>26}  {}\n", function.own.describe(), function.name);
    }
    text + "\n"
}
