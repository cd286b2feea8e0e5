//! `perf` with no subcommand: record, then write every report.

use std::path::PathBuf;

use qperf_analyzer::internal::RECORDING_FILE;

use super::live;
use super::repeat::repeat;
use super::review::ShowFlags;
use super::settings::{Typed, build, read_config};
use super::terminal::{Terminal, warn};
use super::tgoskits::TgoskitsFlags;
use crate::error::Error;
use crate::excerpt::drop_foreign_samples;
use crate::flags::RecordFlags;
use crate::guest::{BuildError, Guest};
use crate::launcher::refuse_nesting;
use crate::live::{Controller, LiveFlags};
use crate::qemu::HostFlags;
use crate::record::Recorder;
use crate::store::{Destination, Store};
use crate::supervise::Observer;

#[derive(clap::Args)]
pub struct Record {
    #[command(flatten)]
    flags: RecordFlags,
    #[command(flatten, next_help_heading = "Output")]
    destination: Destination,
    #[command(flatten)]
    show: Typed<ShowFlags>,
    #[command(flatten, next_help_heading = "Running")]
    live: LiveFlags,
    /// Settings that these flags override [default: qperf.toml, if it is there]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    config: Option<PathBuf>,
    /// Run this many times, and report the spread
    #[arg(long, value_name = "N", hide_short_help = true, conflicts_with_all = ["interactive", "paused"], value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
    /// Do not show the guest's console
    #[arg(short, long, hide_short_help = true, conflicts_with = "interactive")]
    quiet: bool,
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten, next_help_heading = "From tgoskits")]
    tgoskits: TgoskitsFlags,
}

impl Record {
    pub fn run(
        mut self,
        supply: impl FnOnce(Option<&str>) -> Result<Option<Guest>, BuildError>,
    ) -> Result<(), Error> {
        refuse_nesting()?;
        self.tgoskits.apply_to_recording(&mut self.flags);
        self.take_in_config()?;
        self.tgoskits.apply_to_reports(&mut self.show.flags.options);
        if !self.flags.names_a_guest() {
            let guest = supply(self.flags.guest.arch.map(|arch| arch.name));
            if let Some(Guest(defaults)) = guest.map_err(|it| Error::Input(format!("{it:#}")))? {
                self.flags = self.flags.or(defaults);
            }
        }
        if self.live.is_live() && (self.host.host_time || self.host.host_perf) {
            return Err(Error::Usage(
                "--host-time and --host-perf cover a whole run; drop --interactive and --paused"
                    .into(),
            ));
        }
        (self.flags.live, self.flags.host) = (self.live, self.host.clone());

        let recorder = Recorder::prepare(&self.flags)?;
        let mut destination = self.destination.clone();
        destination.out = destination.out.or(self.tgoskits.run_folder(recorder.arch().name));
        let terminal = &mut Terminal::new(self.quiet);
        match self.live.is_live() {
            true => self.record_live(recorder, destination, terminal),
            false => self.record(recorder, &destination, terminal),
        }
    }

    fn take_in_config(&mut self) -> Result<(), Error> {
        let Some(mut config) = read_config(self.config.as_deref())? else { return Ok(()) };
        let names: Vec<_> = config.cases.iter().map(|case| case.name.clone()).collect();
        let wanted = self.destination.case.as_ref();
        let case = match names.iter().position(|name| Some(name) == wanted) {
            Some(index) => config.cases.swap_remove(index),
            None => {
                if let Some(wanted) = wanted.filter(|_| !names.is_empty()) {
                    let names = names.join(", ");
                    warn(&[format!("{wanted:?} only names the run folder; the cases are {names}")]);
                }
                config.shared
            }
        };
        self.flags = self.flags.clone().or(case.flags.record);
        self.show.flags.options = self.show.over(case.flags.options)?;
        case.build.as_deref().map_or(Ok(()), build)
    }

    fn record(
        &self,
        recorder: Recorder,
        destination: &Destination,
        terminal: &mut Terminal,
    ) -> Result<(), Error> {
        let (store, show) = (Store::default(), &self.show.flags);
        let mut recorded = recorder.record(&store.folder_for(destination)?, &store, terminal)?;
        terminal.progress("writing reports");
        if self.tgoskits.kernel_filter {
            drop_foreign_samples(&recorded.folder.path().join(RECORDING_FILE))?;
        }
        let profile = recorded.report(&[], &show.options)?;
        let verdict = recorded.verdict(&profile).and_then(|()| match self.repeat {
            Some(count) => repeat(&recorder, &mut recorded, count, terminal),
            None => Ok(()),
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
        let options = self.show.flags.options.clone();
        let mut controller =
            Controller::new(recorder.guest_name(), self.live.paused, options, destination)?;
        let session = live::record(&recorder, &mut controller, terminal)?;
        terminal.end_progress();
        terminal.warn(recorder.finish().as_slice());
        live::conclude(controller, session, &self.show.flags, terminal)
    }
}
