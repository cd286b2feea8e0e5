//! `report`: analyzes a stored run again, perhaps with other markers, focus or symbols.

use std::path::PathBuf;

use qperf_analyzer::internal::reports::{call_tree, dtrace_stacks, report_names};
use qperf_analyzer::internal::run::{CONSOLE_FILE, Run, Trigger, WindowScanner, WindowSpec};
use qperf_analyzer::{ElfArgument, Options, Profile, Selection};

use crate::cli::project::enter_for_runs;
use crate::cli::show::{ShowFlags, names_benchmark, select};
use crate::cli::terminal::Terminal;
use crate::error::{Error, UsageError};
use crate::job::{Config, PhaseFlags, Sources};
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
    /// A benchmark to report alone, or with --format, the phase to print [default: the focus, or else the workload, or else the run]
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
    #[command(flatten)]
    phases: PhaseFlags,
    #[command(flatten)]
    show: ShowFlags,
}

impl Report {
    pub fn run(mut self) -> Result<(), Error> {
        let is_of_benchmark = self.phase.as_deref().is_some_and(names_benchmark);
        if self.phase.is_some()
            && !is_of_benchmark
            && (self.format.is_none() || self.show.options.layer.has("focus"))
        {
            return Err(UsageError::PhaseOfReport.into());
        }
        let paths = self.elf.iter_mut().map(|elf| &mut elf.path).chain(&mut self.out);
        enter_for_runs(vec![&mut self.run], paths)?;
        let (given, file) = (self.show.options.layer.clone(), Config::find(None)?.shared.keys);
        let options = Sources::new(given, file).settings()?.options;
        let mut run = Run::open(&Store::default().find(&self.run)?)?;
        self.override_boundaries(&mut run)?;
        if let Some(format) = self.format {
            return self.print(&run, &options, format);
        }
        if is_of_benchmark {
            self.out.get_or_insert(Store::default().named("benchmark"));
        }
        let mut folder = RunFolder::lock(self.out.as_ref().unwrap_or(&run.folder))?;
        if self.out.is_none() {
            folder.adopt_if_unlisted(&report_names());
        }
        let mut recorded = Recorded { folder, run, last_lines: Vec::new() };
        let terminal = &mut Terminal::new(true);
        terminal.progress("writing reports");
        let (profile, _) = self.profile(&recorded.run, &options)?;
        recorded.write_reports(&profile)?;
        self.show.summarize(terminal, &recorded, &profile);
        recorded.verdict(&profile)
    }

    /// Replaces the workload's recorded start and stop with any that the flags give.
    fn override_boundaries(&self, run: &mut Run) -> Result<(), Error> {
        let (start, stop) = (self.phases.start(), self.phases.stop());
        let recorded = run.window.clone();
        run.window.stop_count.take_if(|_| self.phases.stop_marker.is_some());
        run.window.start = start.clone().or(recorded.start.clone());
        run.window.stop = stop.clone().or(recorded.stop);
        let stops_at_function = matches!(run.window.stop, Some(Trigger::Function(_)));
        if stops_at_function && run.window.start != recorded.start {
            run.warnings.push(
                "the stop function was watched only from the recorded start, so a call of it may \
                 be missed; record again with this start"
                    .into(),
            );
        }
        let console = run.folder.join(CONSOLE_FILE);
        if self.phases.stop_marker.is_none() || recorded.typing.is_none() || !console.is_file() {
            return Ok(());
        }
        // In a run with a typed command, the stop marker is normally sought only after that command. If
        // the new marker appears only during boot, it stops the workload there.
        let stops = |start: &Option<Trigger>, stops_in_boot| {
            let spec = WindowSpec { start: start.clone(), stops_in_boot, ..run.window.clone() };
            WindowScanner::scan(spec, &[], Some(&console)).map(|window| window.stop.is_some())
        };
        if !stops(&None, false)? && stops(&None, true)? {
            let keeps_start = start.is_some() || stops(&run.window.start, true)?;
            if !keeps_start {
                run.window.start = None;
            }
            run.window.stops_in_boot = true;
        }
        Ok(())
    }

    fn profile(&self, run: &Run, options: &Options) -> Result<(Profile, Option<Selection>), Error> {
        let mut profile = Profile::of_run(run, &self.elf, options)?;
        if let Some(event) = &self.event {
            profile = profile.of_event(event)?;
        }
        select(profile, self.phase.as_deref())
    }

    fn print(&self, run: &Run, options: &Options, format: Format) -> Result<(), Error> {
        let (profile, phase) = self.profile(run, options)?;
        let view = profile.view(match phase {
            Some(phase) => phase,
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
