//! `perf report`: analyze a recording again.

use std::path::PathBuf;

use qperf_analyzer::internal::{Run, call_tree, dtrace_stacks, report_names};
use qperf_analyzer::{ElfArgument, Phase, Profile, Selection};

use super::ShowFlags;
use crate::cli::settings::{Typed, read_config};
use crate::cli::terminal::Terminal;
use crate::error::Error;
use crate::flags::CutFlags;
use crate::record::Recorded;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A call tree
    Tree,
    /// Each distinct stack, as DTrace prints it
    Raw,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Run,
    Boot,
    Workload,
    Post,
}

#[derive(clap::Args)]
pub struct Report {
    /// A run folder, a run's number or name, or `latest`
    #[arg(default_value = "latest")]
    run: PathBuf,
    /// More symbols, such as the firmware's
    #[arg(long, value_name = "PATH[@ADDR]")]
    elf: Vec<ElfArgument>,
    /// Write the reports here, and leave the run's own as they are
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the stacks, and write no file
    #[arg(long, value_enum, conflicts_with_all = ["out", "open"])]
    format: Option<Format>,
    /// Which stacks to print [default: the focus, or else the workload, or else the run]
    #[arg(long, value_enum, requires = "format", conflicts_with = "focus")]
    phase: Option<Part>,
    #[command(flatten)]
    cuts: CutFlags,
    #[command(flatten)]
    show: Typed<ShowFlags>,
}

impl Report {
    pub fn run(mut self) -> Result<(), Error> {
        if let Some(config) = read_config(None)? {
            self.show.flags.options = self.show.over(config.shared.flags.options)?;
        }
        let mut run = Run::open(&Store::default().find(&self.run)?)?;
        run.window.start = self.cuts.start().or(run.window.start);
        run.window.stop = self.cuts.stop().or(run.window.stop);
        if let Some(format) = self.format {
            return self.print(&run, format);
        }
        let mut folder = RunFolder::lock(self.out.as_ref().unwrap_or(&run.folder))?;
        if self.out.is_none() {
            folder.adopt_if_unlisted(&report_names());
        }
        let mut recorded = Recorded { folder, run, last_lines: Vec::new() };
        let terminal = &mut Terminal::new(true);
        terminal.progress("writing reports");
        let profile = recorded.report(&self.elf, &self.show.flags.options)?;
        self.show.flags.summarize(terminal, &recorded, &profile);
        recorded.verdict(&profile)
    }

    fn print(&self, run: &Run, format: Format) -> Result<(), Error> {
        let profile = Profile::of_run(run, &self.elf, &self.show.flags.options)?;
        let view = profile.view(match self.phase {
            Some(Part::Run) => Selection::Whole,
            Some(Part::Boot) => Selection::Phase(Phase::Boot),
            Some(Part::Workload) => Selection::Phase(Phase::Workload),
            Some(Part::Post) => Selection::Phase(Phase::Post),
            None if self.show.flags.options.focus.is_some() => Selection::Focus,
            None => profile.main_selection(),
        });
        let terminal = &mut Terminal::new(true);
        terminal.warn(profile.warnings());
        terminal.print(&match format {
            Format::Tree => call_tree(&view),
            Format::Raw => dtrace_stacks(&view),
        });
        Ok(())
    }
}
