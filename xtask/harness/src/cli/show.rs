//! The flags that say how a run is shown, and the summary that is printed after recording or by `report`.

use std::ffi::OsStr;

use qperf_analyzer::internal::reports::{PAGE_FILE, terminal_summary};
use qperf_analyzer::{Options, Phase, Profile, Selection};

use super::terminal::Terminal;
use crate::error::Error;
use crate::job::GivenFlags;
use crate::record::Recorded;

/// The values of `--phase` that name no benchmark.
const SELECTIONS: [Selection; 4] = [
    Selection::Whole,
    Selection::Phase(Phase::Boot),
    Selection::Phase(Phase::Workload),
    Selection::Phase(Phase::Post),
];

/// The profile that `--phase` asks for, and the phase in it. A benchmark has a profile of its own.
pub fn select(
    profile: Profile,
    phase: Option<&str>,
) -> Result<(Profile, Option<Selection>), Error> {
    Ok(match phase.map(|name| (name, SELECTIONS.into_iter().find(|it| it.name() == name))) {
        Some((name, None)) => (profile.of_benchmark(name)?, None),
        found => (profile, found.and_then(|it| it.1)),
    })
}

pub fn names_benchmark(phase: &str) -> bool {
    SELECTIONS.iter().all(|it| it.name() != phase)
}

#[derive(clap::Args)]
pub struct ShowFlags {
    #[command(flatten)]
    pub options: GivenFlags<Options>,
    /// Open the run's page in a browser
    #[arg(long)]
    open: bool,
}

impl ShowFlags {
    pub fn summarize(&self, terminal: &mut Terminal, recorded: &Recorded, profile: &Profile) {
        terminal.warn(profile.warnings());
        let page = recorded.folder.path().join(PAGE_FILE);
        terminal.print(&format!("\n{}\n{}\n", terminal_summary(profile), page.display()));
        if self.open {
            open_in_browser(terminal, page.as_ref());
        }
    }
}

/// Opens a file or URL in the user's browser. A failure is only a warning, since the run itself is fine.
pub fn open_in_browser(terminal: &mut Terminal, target: &OsStr) {
    let opened = match std::env::var("BROWSER").ok().filter(|browser| !browser.is_empty()) {
        Some(browser) => open::with_detached(target, browser),
        None => open::that_detached(target),
    };
    if let Err(reason) = opened {
        let cure = format!("set BROWSER, or open {} yourself", target.display());
        terminal.warn(&[format!("cannot start a browser: {reason}; {cure}")]);
    }
}
