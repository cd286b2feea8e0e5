//! `perf diff`: compare two runs, baselines or folded files.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::{Snapshot, grouped};

use super::terminal::Terminal;
use crate::error::Error;
use crate::gate::{Judged, Limit, percentage};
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
    /// Exit with 3 if the workload, or else the whole run, grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Compare shares, by scaling the base to the new total
    #[arg(long, conflicts_with = "fail_above")]
    normalize: bool,
}

impl Diff {
    pub fn run(self) -> Result<(), Error> {
        let store = Store::default();
        let (base, new) = (store.find(&self.base)?, store.find(&self.new)?);
        let limits = Vec::from_iter(self.fail_above.map(Limit::on_main_total));
        let judged =
            Judged::new(&Snapshot::open(&base)?, &Snapshot::open(&new)?, self.normalize, &limits)?;

        let out = self.out.unwrap_or_else(|| if new.is_dir() { new } else { store.named("diff") });
        judged.write(&mut RunFolder::lock(&out)?)?;
        show(&mut Terminal::new(true), &judged, &out);
        match judged.breaches() {
            breaches if breaches.is_empty() => Ok(()),
            breaches => Err(Error::Regression(breaches.join("\n  "))),
        }
    }
}

pub fn show(terminal: &mut Terminal, judged: &Judged, folder: &Path) {
    let comparison = &judged.comparison;
    terminal.warn(&comparison.warnings);
    let mut text = format!("{:<9}{:>16}{:>16}  change\n", "phase", "base", "new");
    for phase in &comparison.phases {
        let (name, base, new) = (&phase.name, grouped(phase.total.base), grouped(phase.total.new));
        text += &format!("{name:<9}{base:>16}{new:>16}  {}\n", phase.total.describe_with_doubt());
    }
    for (index, function) in comparison.main().causes(CAUSES_SHOWN).0.into_iter().enumerate() {
        text += &format!(
            "{}{:>26}  {}\n",
            if index == 0 { "\n" } else { "" },
            function.own.describe(),
            function.name
        );
    }
    terminal.print(&format!("{text}\n{}\n", folder.join("diff.md").display()));
}
