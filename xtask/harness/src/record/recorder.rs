//! Checks a job's inputs, and works out QEMU's command and the plugin's plan. `running.rs` runs the result.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use qperf_binary::Binary;
use qperf_format::plan::Plan;

use super::files::Files;
use super::inputs::{check_console, reads_console};
use super::plan::plan_job;
use super::repeating::prepare_to_repeat;
use crate::error::Error;
use crate::job::Job;
use crate::job::secrets::{Environment, Masker};
use crate::launcher::{Launcher, is_launcher};
use crate::qemu::{CommandLine, Installation, PerfStat, Scratch, instruction_shift};

/// A job with all its inputs checked. Nothing is written until it is recorded.
pub struct Recorder<'a> {
    pub job: &'a Job,
    pub files: Files,
    pub(super) plan: Plan,
    pub command: CommandLine,
    pub(super) installation: Installation,
    pub(super) scratch: Arc<Scratch>,
    pub(super) launcher: Option<Launcher>,
    pub masker: Arc<Masker>,
    pub(super) warnings: Vec<String>,
    /// Messages for the user before the guest starts. Unlike warnings, they are not stored.
    pub(super) notes: Vec<String>,
    /// Whether a run has shown that the console is a serial port's file, and not the device on stdio.
    pub(super) reads_serial_file: AtomicBool,
}

impl<'a> Recorder<'a> {
    /// Checks the job. A launcher such as `make` is run up to where it starts QEMU, because the ELFs
    /// may not be built before that.
    pub fn prepare(job: &'a Job) -> Result<Self, Error> {
        if job.host.host_perf {
            PerfStat::check(&job.host)?;
        }
        let surroundings = job.surroundings.as_ref();
        let (launcher, own_command) = match CommandLine::of_words(&job.guest.command) {
            Some(command) if is_launcher(&command.program) => {
                Some(Launcher::start(&job.guest.command, surroundings)?).unzip()
            }
            command => (None, command.map(|it| it.within(surroundings))),
        };
        let own_command = own_command.map(|it| it.with_program_of(&job.guest)).transpose()?;
        let own_command = own_command.map(|command| command.completed(&job.guest));
        let files = Files::open(job, own_command.as_ref())?;
        let mut plan = plan_job(job, &files)?;

        let scratch = Arc::new(Scratch::new()?);
        let mut command = match own_command {
            Some(command) => command,
            None => {
                let kernel = files.named().next().map(|(_, kernel)| kernel);
                CommandLine::build(&job.guest, files.arch, kernel, &scratch, job.live.interactive)?
                    .within(surroundings)
            }
        };
        let mut notes = command.make_fit()?;
        if !job.live.interactive {
            command.end_at_shutdown();
        }
        let needs_console =
            reads_console(job, &plan.settings) || !job.supervision.script.is_empty();
        notes.extend(command.console_warning().filter(|_| needs_console));
        if job.live.interactive {
            command.keep_escape_key();
        }
        check_console(job, &plan.settings, &command)?;
        let mut warnings = Vec::from_iter(files.warning());
        if job.sampling.deterministic {
            warnings.extend(prepare_to_repeat(job, &mut command)?);
            if let Some(timing) = &mut plan.settings.timing {
                timing.instruction_shift = instruction_shift(&command);
            }
        }
        let installation = Installation::probe(&command.program, &scratch)?;
        installation.adapt(&mut plan, &command)?;
        let environment = Environment::new(command.surroundings.as_ref());
        let masker = Arc::new(Masker::new(job, &command.words(), environment));
        Ok(Self {
            job,
            files,
            plan,
            command,
            installation,
            scratch,
            launcher,
            masker,
            warnings,
            notes,
            reads_serial_file: false.into(),
        })
    }

    pub fn guest_name(&self) -> String {
        let kernel = self.binaries().next().map(|kernel| kernel.path().display().to_string());
        kernel.unwrap_or(self.command.program.clone())
    }

    /// The kernel's files, and then the others that QEMU's command names.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let elfs = self.binaries().map(|binary| binary.path().to_owned());
        let files = elfs.chain(self.command.booted_files()).chain(self.command.named_files());
        files.filter(|file| file.is_file() && !file.starts_with(self.scratch.path())).collect()
    }

    /// The files of code that were named or are booted.
    pub fn binaries(&self) -> impl Iterator<Item = &Binary> {
        self.files.named().map(|(_, binary)| binary)
    }

    /// QEMU's command and version, for a cache key. Returns `None` unless those and the input files decide
    /// the result: the run must be deterministic, and without semihosting, which can read any host file.
    pub fn closed_system(&self) -> Option<String> {
        let command = self.command.words().join("\0");
        let command = command.replace(&*self.scratch.path().to_string_lossy(), "");
        let has_semihosting = self.command.has_any(&["semihosting", "semihosting-config"]);
        let is_closed = self.job.sampling.deterministic && !has_semihosting;
        is_closed.then(|| command + &self.installation.version)
    }

    pub fn has_launcher(&self) -> bool {
        self.launcher.is_some()
    }

    /// Lets a launcher run to its end, and returns a warning if it had to be killed.
    pub fn finish(self) -> Option<String> {
        self.launcher?.finish()
    }
}
