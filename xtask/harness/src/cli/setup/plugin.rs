//! `plugin`: prepares a run folder for a QEMU that the user starts, and prints what to add to its command.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::text::invocation;
use qperf_format::settings::API_VARIABLE;

use crate::cli::live;
use crate::cli::project::enter_with_flags;
use crate::cli::show::ShowFlags;
use crate::cli::terminal::Terminal;
use crate::error::{Error, UsageError};
use crate::job::{GivenFlags, LiveFlags, PhaseFlags, SamplingFlags, Sources};
use crate::live::Controller;
use crate::record::Recorder;
use crate::store::{Destination, Store};
use crate::supervise::Observer;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Plugin {
    #[command(flatten)]
    flags: GivenFlags<PluginFlags>,
    /// Sample only between `start` and `stop`, which this command stays to serve
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    show: ShowFlags,
}

// These are the settings that apply when qperf does not start QEMU.
#[derive(clap::Args)]
struct PluginFlags {
    /// An ELF that the guest runs; repeat it for firmware
    #[arg(long, value_name = "PATH[@ADDR]", required = true)]
    elf: Vec<ElfArgument>,
    /// The QEMU that you will run [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
    #[command(flatten)]
    phases: PhaseFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
}

impl Plugin {
    pub fn run(mut self) -> Result<(), Error> {
        let mut given = self.flags.layer.over(&self.show.options.layer);
        if given.has("schedules") {
            return Err(UsageError::SchedulesByHand.into());
        } else if given.has("deterministic") {
            return Err(UsageError::DeterministicByHand.into());
        }
        enter_with_flags(&mut given, &mut self.destination.out)?;
        let live = LiveFlags { paused: self.paused, interactive: false };
        let job = Sources { given, live, ..Sources::default() }.into_job()?;
        let recorder = Recorder::prepare(&job)?;
        let (folder, controller) = if self.paused {
            let controller = Controller::new(&recorder, self.destination)?;
            (controller.session.clone(), Some(controller))
        } else {
            (Store::default().folder_for(&self.destination)?, None)
        };
        let mut by_hand = recorder.leave_to_user(&folder)?;

        let terminal = &mut Terminal::new(true);
        terminal.print(&format!(
            "export {API_VARIABLE}={}\nQPERF_PLUGIN={}\nQPERF_CONSOLE={}\n",
            by_hand.api,
            quoted(&by_hand.plugin_option),
            quoted(&by_hand.console.to_string_lossy()),
        ));
        terminal.message(
            "Set these in your shell, and add -plugin \"$QPERF_PLUGIN\" to QEMU's command.\n\
             For console markers, also send QEMU's output to \"$QPERF_CONSOLE\".",
        );
        let Some(mut controller) = controller else {
            let report = format!("{} report {}", invocation(), folder.display());
            terminal.message(&format!("When QEMU has ended, run `{report}`."));
            return Ok(());
        };
        live::announce(&controller, terminal, "Ctrl-C");
        while !terminal.is_interrupted() {
            by_hand.link.poll();
            controller.poll(&mut by_hand.link);
            thread::sleep(POLL_INTERVAL);
        }
        // qperf does not end the user's QEMU, so it must not leave that QEMU sampling.
        while controller.wind_down(&mut by_hand.link) {
            thread::sleep(POLL_INTERVAL);
        }
        live::conclude(controller, by_hand.recorded, &self.show, terminal)
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).expect("a path has no zero byte").into()
}
