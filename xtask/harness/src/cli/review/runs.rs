//! `runs` lists the stored runs or a case's history, and `clean` removes them.

use qperf_analyzer::internal::text::{printable, text_columns};

use super::history;
use super::listing::{HEADINGS, describe};
use crate::cli::project::enter_project;
use crate::cli::terminal::{Terminal, print};
use crate::error::{Error, InputError};
use crate::git::Repository;
use crate::job::case_name;
use crate::store::{BuildFolder, RunFolder, Store, StoredRun};

#[derive(clap::Args)]
pub struct Runs {
    /// Show this case's figure at each commit that `check` or `bisect` has measured
    #[arg(long, value_name = "NAME", value_parser = case_name)]
    case: Option<String>,
}

impl Runs {
    pub fn run(self) -> Result<(), Error> {
        enter_project([])?;
        let store = Store::default();
        let Some(case) = self.case else {
            let rows = describe(&store.runs());
            match rows.is_empty() {
                true => print(&format!("there are no runs in {}\n", store.root().display())),
                false => print(&table(HEADINGS, rows)),
            }
            return Ok(());
        };
        let steps = store.history().steps(&case);
        if steps.is_empty() {
            return Err(InputError::NoHistory(case).into());
        }
        let plotted = history::rows(&steps).into_iter().zip(history::bars(&steps));
        let rows = plotted
            .map(|([commit, cost, change, subject], bar)| [commit, cost, change, bar, subject]);
        let [commit, cost, change, subject] = history::HEADINGS;
        print(&history::benchmarks(&steps).terminal(None));
        print(&table([commit, cost, change, "least to most", subject], rows.collect()));
        let memory = history::memory(&steps);
        let figures = memory[0].len() - 1;
        print(&text_columns(memory, figures));
        Ok(())
    }
}

/// Pads the cells so that the columns line up.
fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    mut rows: Vec<[String; COLUMNS]>,
) -> String {
    rows.insert(0, headings.map(String::from));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..COLUMNS).filter_map(width).collect();
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

#[derive(clap::Args)]
pub struct Clean {
    /// Keep this many of the newest runs, the cases' histories and the builds of `check`
    #[arg(long, value_name = "N", default_value_t = 0)]
    keep_last: usize,
}

impl Clean {
    pub fn run(self) -> Result<(), Error> {
        enter_project([])?;
        let (store, terminal) = (Store::default(), &mut Terminal::new(true));
        let mut runs = store.runs();
        let has_checks =
            |runs: &[StoredRun]| runs.iter().any(|run| run.folder.starts_with(store.checks()));
        let had_checks = has_checks(&runs);
        runs.truncate(runs.len().saturating_sub(self.keep_last));
        if runs.is_empty() {
            terminal.print("there are no runs to remove\n");
        }
        if self.keep_last == 0 {
            store.history().remove();
            Repository::find().iter().for_each(|it| BuildFolder::remove_all(&it.root));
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
        // The summaries of `check` are removed with the last of its runs, unless a check has the lock.
        let is_orphaned = had_checks && !has_checks(&store.runs()) && store.checks().exists();
        let summaries = is_orphaned.then(|| RunFolder::lock(&store.checks()).ok()).flatten();
        summaries.map_or(Ok(()), RunFolder::discard)
    }
}
