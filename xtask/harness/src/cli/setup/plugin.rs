//! `plugin`: a run folder for a QEMU that the user starts.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::text::invocation;
use qperf_format::settings::API_VARIABLE;

use crate::cli::live;
use crate::cli::show::ShowFlags;
use crate::cli::terminal::Terminal;
use crate::error::{Error, UsageError};
use crate::job::{LiveFlags, PhaseFlags, RecordFlags, SamplingFlags, Sources};
use crate::live::Controller;
use crate::record::Recorder;
use crate::store::{Destination, Store};
use crate::supervise::Observer;

const TICK: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Plugin {
    /// An ELF that the guest runs; repeat it for firmware
    #[arg(long, value_name = "PATH[@ADDR]", required = true)]
    elf: Vec<ElfArgument>,
    /// The QEMU that you will run [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
    /// Sample only between `start` and `stop`, which this command stays to serve
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    cuts: PhaseFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    show: ShowFlags,
}

impl Plugin {
    pub fn run(self) -> Result<(), Error> {
        if self.sampling.schedules.is_some() {
            return Err(UsageError::SchedulesByHand.into());
        } else if self.sampling.deterministic {
            return Err(UsageError::DeterministicByHand.into());
        }
        let mut typed =
            RecordFlags { cuts: self.cuts, sampling: self.sampling, ..Default::default() };
        (typed.guest.elf, typed.guest.qemu) = (self.elf, self.qemu);
        let (live, typed_options) =
            (LiveFlags { paused: self.paused, interactive: false }, Some(&self.show.options));
        let job = Sources { typed, typed_options, live, ..Sources::default() }.into_job()?;
        let (recorder, store, options) =
            (Recorder::prepare(&job)?, Store::default(), job.options.clone());
        let controller = self
            .paused
            .then(|| Controller::new(&recorder, true, options, self.destination.clone()))
            .transpose()?;
        let folder = match &controller {
            Some(controller) => controller.session(),
            None => store.folder_for(&self.destination)?,
        };
        let by_hand = recorder.leave_to_user(&folder, &store)?;

        let terminal = &mut Terminal::new(true);
        terminal.print(&format!(
            "export {API_VARIABLE}={}\nQPERF_PLUGIN={}\nQPERF_CONSOLE={}\n",
            by_hand.api,
            quoted(&by_hand.plugin_option),
            quoted(&by_hand.console.to_string_lossy()),
        ));
        terminal.note(
            "Set these in your shell, and add -plugin \"$QPERF_PLUGIN\" to QEMU's command.\n\
             For console markers, also send QEMU's output to \"$QPERF_CONSOLE\".",
        );
        let Some(mut controller) = controller else {
            terminal.note(&format!(
                "When QEMU has ended, run `{} report {}`.",
                invocation(),
                folder.display()
            ));
            return Ok(());
        };
        live::announce(&controller, terminal, "Ctrl-C");
        while !terminal.is_interrupted() {
            controller.poll(&mut || ())?;
            thread::sleep(TICK);
        }
        // This QEMU is not ours to end, so it must not be left sampling.
        while controller.wind_down()? {
            thread::sleep(TICK);
        }
        live::conclude(controller, by_hand.recorded, &self.show, terminal)
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).expect("a path has no zero byte").into()
}
