//! `perf` with no subcommand: record, then write every report.

use std::path::PathBuf;

use qperf_analyzer::internal::run::RECORDING_FILE;

use super::live;
use super::project::{enter_project, project_above};
use super::repeat::repeat;
use super::show::ShowFlags;
use super::spreads::describe;
use super::terminal::{Terminal, note, warn};
use super::tgoskits::TgoskitsFlags;
use crate::error::{Error, UsageError};
use crate::git::checked_out;
use crate::job::{
    CONFIG_FILE, Case, Config, HostFlags, Job, LiveFlags, RecordFlags, Sources, Supply,
};
use crate::launcher::refuse_nesting;
use crate::live::Controller;
use crate::record::{Recorder, Reruns};
use crate::store::excerpt::drop_foreign_samples;
use crate::store::{Destination, Store};
use crate::supervise::Observer;

#[derive(clap::Args)]
pub struct RecordCommand {
    #[command(flatten)]
    flags: RecordFlags,
    #[command(flatten, next_help_heading = "Output")]
    destination: Destination,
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
    #[command(flatten, next_help_heading = "From tgoskits")]
    tgoskits: TgoskitsFlags,
}

impl RecordCommand {
    pub fn run(mut self, supply: Option<Supply>) -> Result<(), Error> {
        refuse_nesting()?;
        self.find_project()?;
        let job = self.job(supply)?;
        let recorder = Recorder::prepare(&job)?;
        let mut destination = self.destination.clone();
        destination.out = destination.out.or(self.tgoskits.run_folder(recorder.arch().name));
        let terminal = &mut Terminal::new(self.quiet);
        match self.live.is_live() {
            true => self.record_live(recorder, destination, terminal),
            false => self.record(recorder, &destination, terminal),
        }
    }

    /// A config further up is used if it names the guest, and the flags do not.
    fn find_project(&mut self) -> Result<(), Error> {
        let Some(folder) = project_above().filter(|_| self.config.is_none()) else { return Ok(()) };
        let (path, guest) = (folder.join(CONFIG_FILE), &mut self.flags.guest);
        if guest.names_a_guest() {
            note(&format!(
                "{} is not used, as the flags name a guest; run this in its folder to use both",
                path.display()
            ));
            return Ok(());
        }
        let config = Config::read(&path, &toml::Table::new())?;
        let case = self.destination.case.as_ref().and_then(|name| config.case(name));
        if case.is_none() && !config.shared.flags.guest.names_a_guest() {
            return Ok(());
        }
        // A bare name is looked up in PATH.
        let qemu = guest.qemu.iter_mut().filter(|qemu| qemu.components().count() > 1);
        let outputs = self.destination.out.iter_mut().chain(&mut self.tgoskits.output_dir);
        enter_project(guest.symbols.iter_mut().chain(qemu).chain(outputs))
    }

    fn job(&self, supply: Option<Supply>) -> Result<Job, Error> {
        let config = Config::find(self.config.as_deref())?;
        let mut typed = self.flags.clone();
        self.tgoskits.apply_to_recording(&mut typed);
        let case = config.as_ref().map(|config| self.case(config));
        let schedules =
            typed.sampling.schedules.or(case.and_then(|it| it.flags.sampling.schedules));
        if let Some(flag) = self.single_run_flag().filter(|_| schedules > Some(1)) {
            return Err(UsageError::SchedulesWith(flag).into());
        }
        let sources = Sources {
            typed,
            typed_options: Some(&self.show.options),
            live: self.live,
            host: self.host.clone(),
            case,
            supply: supply.map(|supply| supply as Supply),
            commit: checked_out(),
            ..Sources::default()
        };
        let mut job = sources.into_job()?;
        self.tgoskits.apply_to_reports(&mut job.options);
        Ok(job)
    }

    /// A flag that was typed and that needs the job to have one run.
    fn single_run_flag(&self) -> Option<&'static str> {
        let flags = [
            (self.live.interactive, "--interactive"),
            (self.live.paused, "--paused"),
            (self.tgoskits.kernel_filter, "--kernel-filter"),
        ];
        flags.into_iter().find_map(|(is_typed, flag)| is_typed.then_some(flag))
    }

    /// The case that `--case` names, or else the top-level keys.
    fn case<'a>(&self, config: &'a Config) -> &'a Case {
        let Some(wanted) = &self.destination.case else { return &config.shared };
        config.case(wanted).unwrap_or_else(|| {
            if !config.cases.is_empty() {
                let names = config.case_names().join(", ");
                warn(&[format!("{wanted:?} only names the run folder; the cases are {names}")]);
            }
            &config.shared
        })
    }

    fn record(
        &self,
        recorder: Recorder,
        destination: &Destination,
        terminal: &mut Terminal,
    ) -> Result<(), Error> {
        let (store, show) = (Store::default(), &self.show);
        let mut recorded = recorder.record(&store.folder_for(destination)?, &store, terminal)?;
        terminal.progress("writing reports");
        if self.tgoskits.kernel_filter {
            drop_foreign_samples(&recorded.folder.path().join(RECORDING_FILE))?;
        }
        let profile = recorded.report(&recorder.job.options)?;
        self.tgoskits.link_its_layout(&mut recorded.folder)?;
        let verdict = recorded.verdict(&profile).and_then(|()| {
            terminal.hide_console();
            let (first, profile) = (&mut recorded, &profile);
            let reruns = Reruns { recorder: &recorder, first, profile, observer: terminal };
            let text = match (self.repeat, recorder.job.sampling.schedules) {
                (Some(count), _) => repeat(reruns, count)?,
                (None, 1) => return Ok(()),
                (None, count) => {
                    let measurement = reruns.schedules(count)?;
                    if measurement.is_steady() {
                        terminal.note(
                            "note: nothing was shifted, so one schedule is enough for this guest",
                        );
                    }
                    describe(&measurement, "schedules")
                }
            };
            terminal.print(&text);
            Ok(())
        });
        terminal.end_progress();
        terminal.warn(recorder.finish().as_slice());
        show.summarize(terminal, &recorded, &profile);
        if let Some(name) = self.tgoskits.wanted_file() {
            terminal.print(&format!("{}\n", recorded.folder.path().join(name).display()));
        }
        verdict
    }

    fn record_live(
        &self,
        recorder: Recorder,
        destination: Destination,
        terminal: &mut Terminal,
    ) -> Result<(), Error> {
        let options = recorder.job.options.clone();
        let mut controller = Controller::new(&recorder, self.live.paused, options, destination)?;
        let session = live::record(&recorder, &mut controller, terminal)?;
        terminal.end_progress();
        terminal.warn(recorder.finish().as_slice());
        live::conclude(controller, session, &self.show, terminal)
    }
}
