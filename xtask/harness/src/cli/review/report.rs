//! `perf report`: analyze a recording again.

use std::path::PathBuf;

use qperf_analyzer::internal::reports::{call_tree, dtrace_stacks, report_names};
use qperf_analyzer::internal::run::Run;
use qperf_analyzer::{ElfArgument, Options, Phase, Profile, Selection};

use crate::cli::show::ShowFlags;
use crate::cli::terminal::Terminal;
use crate::error::Error;
use crate::job::{Config, CutFlags, Sources};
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
enum PhaseFlag {
    #[value(name = "run")]
    Whole,
    Boot,
    Workload,
    Post,
}

#[derive(clap::Args)]
pub struct Report {
    /// A run folder, a run's number or name, or `latest`
    #[arg(default_value = "latest")]
    run: PathBuf,
    /// The event to show [default: the run's first]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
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
    phase: Option<PhaseFlag>,
    #[command(flatten)]
    cuts: CutFlags,
    #[command(flatten)]
    show: ShowFlags,
}

impl Report {
    pub fn run(self) -> Result<(), Error> {
        let config = Config::find(None)?;
        let (typed_options, case) =
            (Some(&self.show.options), config.as_ref().map(|it| &it.shared));
        let options = Sources { typed_options, case, ..Sources::default() }.options()?;
        let mut run = Run::open(&Store::default().find(&self.run)?)?;
        run.window.start = self.cuts.start().or(run.window.start);
        run.window.stop = self.cuts.stop().or(run.window.stop);
        if let Some(format) = self.format {
            return self.print(&run, &options, format);
        }
        let mut folder = RunFolder::lock(self.out.as_ref().unwrap_or(&run.folder))?;
        if self.out.is_none() {
            folder.adopt_if_unlisted(&report_names());
        }
        let mut recorded = Recorded { folder, run, last_lines: Vec::new() };
        let terminal = &mut Terminal::new(true);
        terminal.progress("writing reports");
        let profile = self.profile(&recorded.run, &options)?;
        recorded.write_reports(&profile)?;
        self.show.summarize(terminal, &recorded, &profile);
        recorded.verdict(&profile)
    }

    fn profile(&self, run: &Run, options: &Options) -> Result<Profile, Error> {
        let first = Profile::of_run(run, &self.elf, options)?;
        Ok(match &self.event {
            Some(name) => first.of_event(name)?,
            None => first,
        })
    }

    fn print(&self, run: &Run, options: &Options, format: Format) -> Result<(), Error> {
        let profile = self.profile(run, options)?;
        let view = profile.view(match self.phase {
            Some(PhaseFlag::Whole) => Selection::Whole,
            Some(PhaseFlag::Boot) => Selection::Phase(Phase::Boot),
            Some(PhaseFlag::Workload) => Selection::Phase(Phase::Workload),
            Some(PhaseFlag::Post) => Selection::Phase(Phase::Post),
            None if options.focus.is_some() => Selection::Focus,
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
