//! qperf without a subcommand: records a run, then writes every report.

use std::path::PathBuf;

use itertools::Itertools;
use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{BenchmarkTable, Measurement};
use qperf_analyzer::internal::run::Run;

use super::live;
use super::project::enter_with_flags;
use super::repeat::repeat;
use super::show::ShowFlags;
use super::spreads::describe;
use super::terminal::{Terminal, print, warn};
use crate::error::{Error, UsageError};
use crate::git::checked_out;
use crate::job::{
    Case, Config, GivenFlags, HostFlags, Job, LiveFlags, RecordFlags, Sources, Supply,
};
use crate::launcher::refuse_nesting;
use crate::live::Controller;
use crate::record::{Recorder, Reruns};
use crate::store::{Destination, RunFolder, Store};
use crate::supervise::Observer;

#[derive(clap::Args)]
pub struct RecordCommand {
    #[command(flatten)]
    pub flags: GivenFlags<RecordFlags>,
    #[command(flatten, next_help_heading = "Output")]
    pub destination: Destination,
    #[command(flatten)]
    show: ShowFlags,
    #[command(flatten, next_help_heading = "Running")]
    live: LiveFlags,
    /// Settings that these flags override [default: qperf.toml, here or further up]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    config: Option<PathBuf>,
    /// Run this many times, and report the spread
    #[arg(long, value_name = "N", hide_short_help = true, conflicts_with_all = ["interactive", "paused", "schedules"], value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
    /// Do not show the guest's console
    #[arg(short, long, hide_short_help = true, conflicts_with = "interactive")]
    quiet: bool,
    #[command(flatten)]
    host: HostFlags,
    #[arg(skip)]
    pub extras: Extras,
}

type FolderStep = fn(&mut RunFolder) -> Result<(), Error>;

/// Changes to the run folder that only the flags of tgoskits ask for.
#[derive(Default)]
pub struct Extras {
    /// Gives the run folder's place inside `--out`, from the name of the guest's architecture.
    pub subfolder: Option<fn(&str) -> PathBuf>,
    /// Rewrites the recording before it is analyzed. The text is the flag that asked, for messages.
    pub before_reports: Option<(&'static str, FolderStep)>,
    pub after_reports: Option<FolderStep>,
    /// A report whose path is printed after the page's.
    pub last_path: Option<&'static str>,
}

impl RecordCommand {
    pub fn run(mut self, supply: Option<Supply>) -> Result<(), Error> {
        refuse_nesting()?;
        if self.config.is_none() {
            enter_with_flags(&mut self.flags.layer, &mut self.destination.out)?;
        }
        let config = Config::find(self.config.as_deref())?;
        let cases = self.cases(&config);
        if cases.len() > 1 {
            return self.record_matrix(&cases);
        }
        let job = self.job(cases[0], supply)?;
        let recorder = Recorder::prepare(&job)?;
        if let (Some(out), Some(subfolder)) = (&mut self.destination.out, self.extras.subfolder) {
            out.push(subfolder(recorder.files.arch.name));
        }
        let terminal = &mut Terminal::new(self.quiet);
        match self.live.is_live() {
            true => self.record_live(recorder, terminal),
            false => self.record(recorder, &self.destination, terminal).map(drop),
        }
    }

    /// Records each case into a folder of its own, and ends with the table of them all.
    fn record_matrix(&self, cases: &[&Case]) -> Result<(), Error> {
        if let Some(flag) = self.single_run_flag() {
            let (family, names) = (
                cases[0].family.clone().unwrap_or_default(),
                cases.iter().map(|it| &it.name).join(", "),
            );
            return Err(UsageError::MatrixWith(family, flag, names).into());
        }
        let mut columns = Vec::new();
        for &case in cases {
            let name = &case.name;
            let terminal = &mut Terminal::new(self.quiet);
            terminal.print(&format!("\ncase {name}\n"));
            let out = self.destination.out.as_ref().map(|out| out.join(name));
            let (job, destination) =
                (self.job(case, None)?, Destination { out, case: Some(name.clone()) });
            let (run, profile) = self.record(Recorder::prepare(&job)?, &destination, terminal)?;
            let measurement = Measurement::of_run(&profile, &run)?;
            let cells = Some(measurement.benchmark_cells()).filter(|it| !it.is_empty());
            columns.push((name, cells.unwrap_or_else(|| measurement.main_cells())));
        }
        let table =
            BenchmarkTable::new(columns.iter().map(|(name, cells)| (name.as_str(), &cells[..])));
        print(&format!("\n{}\n", table.terminal(Some("each run's benchmarks.csv")).trim_end()));
        Ok(())
    }

    /// Builds the kernel, and makes the job that runs it.
    fn job(&self, case: &Case, supply: Option<Supply>) -> Result<Job, Error> {
        let mut sources = Sources {
            live: self.live,
            host: self.host.clone(),
            commit: checked_out(),
            ..Sources::new(self.flags.layer.over(&self.show.options.layer), case.keys.clone())
        };
        // Mistakes in the sampling flags are refused before the build, which may take long.
        if sources.sampling()?.schedule_count() > 1
            && let Some(flag) = self.single_run_flag()
        {
            return Err(UsageError::SchedulesWith(flag).into());
        }
        case.run_build()?;
        sources.ask_for_guest(supply)?;
        sources.into_job()
    }

    /// A flag that was given, and that needs the job to have only one run.
    fn single_run_flag(&self) -> Option<&'static str> {
        match self.live {
            LiveFlags { interactive: true, .. } => Some("--interactive"),
            LiveFlags { paused: true, .. } => Some("--paused"),
            _ => self.extras.before_reports.map(|(flag, _)| flag),
        }
    }

    /// The case or the matrix of cases that `--case` names, or else the top-level keys.
    fn cases<'a>(&self, config: &'a Config) -> Vec<&'a Case> {
        let Some(wanted) = &self.destination.case else { return vec![&config.shared] };
        Some(config.named(wanted)).filter(|it| !it.is_empty()).unwrap_or_else(|| {
            if !config.cases.is_empty() {
                let names = config.case_names().join(", ");
                warn(&[format!("{wanted:?} only names the run folder; the cases are {names}")]);
            }
            vec![&config.shared]
        })
    }

    fn record(
        &self,
        recorder: Recorder,
        destination: &Destination,
        terminal: &mut Terminal,
    ) -> Result<(Run, Profile), Error> {
        let folder = Store::default().folder_for(destination)?;
        let mut recorded = recorder.record(&folder, terminal)?;
        terminal.progress("writing reports");
        if let Some((_, step)) = self.extras.before_reports {
            step(&mut recorded.folder)?;
        }
        let profile = recorded.report(&recorder.job.options)?;
        if let Some(step) = self.extras.after_reports {
            step(&mut recorded.folder)?;
        }
        let verdict = recorded.verdict(&profile).and_then(|()| {
            terminal.hide_console();
            let (first, profile) = (&mut recorded, &profile);
            let reruns = Reruns { recorder: &recorder, first, observer: terminal };
            let spread = match (self.repeat, recorder.job.sampling.schedule_count()) {
                (Some(count), _) => repeat(reruns, profile, count)?,
                (None, 1) => return Ok(()),
                (None, count) => {
                    let alone = Measurement::of_run(profile, &reruns.first.run)?;
                    let measurement = reruns.schedules(alone, count)?;
                    if measurement.is_steady() {
                        terminal
                            .message("note: the schedules all agree, so --schedules 1 is enough");
                    }
                    describe(&measurement, "schedules")
                }
            };
            terminal.print(&spread);
            Ok(())
        });
        // A launcher may print as it ends, so the spinner is removed first.
        terminal.end_progress();
        terminal.warn(recorder.finish().as_slice());
        self.show.summarize(terminal, &recorded, &profile);
        if let Some(name) = self.extras.last_path {
            terminal.print(&format!("{}\n", recorded.folder.path().join(name).display()));
        }
        verdict.map(|()| (recorded.run, profile))
    }

    fn record_live(self, recorder: Recorder, terminal: &mut Terminal) -> Result<(), Error> {
        let mut controller = Controller::new(&recorder, self.destination)?;
        let session = live::record(&recorder, &mut controller, terminal)?;
        terminal.end_progress();
        terminal.warn(recorder.finish().as_slice());
        live::conclude(controller, session, &self.show, terminal)
    }
}
