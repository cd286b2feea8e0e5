//! The commands that look at runs already recorded.

mod annotate;
mod history;
mod listing;
mod phase;
mod report;
mod runs;
mod serve;

use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Analyze a run again, with other markers, focus or symbols
    Report(Box<report::Report>),
    /// Show a function's source and instructions with their cost, or which lines differ between two runs
    Annotate(Box<annotate::Annotate>),
    /// List the stored runs, or a case's figure at each commit
    Runs(runs::Runs),
    /// Remove the stored runs
    Clean(runs::Clean),
    /// Browse and compare the stored runs in a browser on this machine
    Serve(serve::Serve),
}

impl Action {
    pub fn run(self) -> Result<(), Error> {
        match self {
            Self::Report(report) => report.run(),
            Self::Annotate(annotate) => annotate.run(),
            Self::Runs(runs) => runs.run(),
            Self::Clean(clean) => clean.run(),
            Self::Serve(serve) => serve.run(),
        }
    }
}
