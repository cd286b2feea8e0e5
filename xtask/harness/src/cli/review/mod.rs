//! The commands that look at runs already recorded.

mod report;
mod runs;
mod serve;

use std::ffi::OsStr;

use qperf_analyzer::internal::terminal_summary;
use qperf_analyzer::{Options, Profile};

use super::terminal::Terminal;
use crate::error::Error;
use crate::record::Recorded;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Analyze a run again, with other markers, focus or symbols
    Report(Box<report::Report>),
    /// List the stored runs
    Runs,
    /// Remove the stored runs
    Clean(runs::Clean),
    /// Browse and compare the stored runs in a browser on this machine
    Serve(serve::Serve),
}

impl Action {
    pub fn run(self) -> Result<(), Error> {
        match self {
            Self::Report(report) => report.run(),
            Self::Runs => {
                runs::list();
                Ok(())
            }
            Self::Clean(clean) => clean.run(),
            Self::Serve(serve) => serve.run(),
        }
    }
}

/// How a run is shown, just after it was recorded or later.
#[derive(clap::Args)]
pub struct ShowFlags {
    #[command(flatten)]
    pub options: Options,
    /// Open the run's page in a browser
    #[arg(long)]
    open: bool,
}

impl ShowFlags {
    pub fn summarize(&self, terminal: &mut Terminal, recorded: &Recorded, profile: &Profile) {
        terminal.warn(profile.warnings());
        let page = recorded.folder.path().join("flamegraph.html");
        terminal.print(&format!("\n{}\n{}\n", terminal_summary(profile), page.display()));
        if self.open {
            open_in_browser(terminal, page.as_ref());
        }
    }
}

/// A machine without a browser is no reason to fail a run.
fn open_in_browser(terminal: &mut Terminal, target: &OsStr) {
    let opened = match std::env::var("BROWSER").ok().filter(|browser| !browser.is_empty()) {
        Some(browser) => open::with_detached(target, browser),
        None => open::that_detached(target),
    };
    if let Err(reason) = opened {
        let target = target.display();
        terminal.warn(&[format!(
            "cannot start a browser: {reason}; set BROWSER, or open {target} yourself"
        )]);
    }
}
