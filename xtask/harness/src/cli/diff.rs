//! `diff`: compares two runs, baselines or folded files.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::Measurement;

use super::gate::{case_result, compare, show_comparison, write_diff};
use super::project::enter_for_runs;
use super::terminal::Terminal;
use crate::error::Error;
use crate::gate::{Assessment, RESULTS_FILE, Terms, conclude};
use crate::job::percentage;
use crate::store::{RunFolder, Store};

#[derive(clap::Args)]
pub struct Diff {
    /// A run (a folder, a number, a name or `latest`), a baseline or a folded file
    base: PathBuf,
    /// The same, to compare with it
    new: PathBuf,
    /// Where to write the diff [default: the new run's folder unless `check` made it, or target/qperf/diff]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare only this event [default: all that both have]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Exit with 3 if a benchmark, the workload or else the whole run grew by more than this in any event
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
        let [mut before, mut after] = Measurement::open_pair(&base, &new)?;
        if let Some(event) = &self.event {
            (before, after) = (before.only(event)?, after.only(event)?);
        }
        let mut comparison = compare(&before, &after, self.normalize)?;
        let mut verdict = Ok(());
        if let Some(percent) = self.fail_above {
            let mut assessment = Assessment::new(Some(&before), &after, Terms::Growth(percent));
            verdict = conclude(&[case_result(&mut assessment, None)]);
            comparison.benchmarks = assessment.benchmark_cells(&after, false);
            let judged = assessment.comparison.expect("`compare` accepted the same two sides");
            (comparison.limits, comparison.verdict) = (judged.limits, judged.verdict);
        }

        // The diff that `check` wrote into a run folder belongs to its verdict, and must stay.
        let is_free = new.is_dir() && !new.join("..").join(RESULTS_FILE).exists();
        let out = self.out.unwrap_or_else(|| if is_free { new } else { store.named("diff") });
        write_diff(&mut comparison, after.origin.folder.as_deref(), &mut RunFolder::lock(&out)?)?;
        let terminal = &mut Terminal::new(true);
        terminal.warn(&comparison.warnings);
        terminal.print(&comparison.benchmark_table().terminal(Some("diff.html")));
        show_comparison(terminal, &comparison, &out);
        verdict
    }
}
