//! How a run is shown, just after it was recorded or later.

use std::ffi::OsStr;

use qperf_analyzer::internal::reports::terminal_summary;
use qperf_analyzer::{Options, Profile};

use super::terminal::Terminal;
use crate::job::Typed;
use crate::record::Recorded;

#[derive(clap::Args)]
pub struct ShowFlags {
    #[command(flatten)]
    pub options: Typed<Options>,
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

/// Only warns if it fails, as a machine without a browser is no reason to fail a run.
pub fn open_in_browser(terminal: &mut Terminal, target: &OsStr) {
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
