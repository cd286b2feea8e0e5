//! Checks a job's inputs, starts QEMU with the plugin, and stores what the run leaves.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::thread;

use qperf_analyzer::internal::reports::{SOURCES_FILE, is_timed_report, report_names};
use qperf_analyzer::internal::run::{
    CONSOLE_FILE, Ending, KeptElf, RECORDING_FILE, RUN_FILE, Request, Run, WindowScanner,
    masked_setup,
};
use qperf_analyzer::internal::text::{json, printable};
use qperf_binary::Binary;
use qperf_format::Wire;
use qperf_format::arch::Arch;
use qperf_format::plan::{Channel, Plan};

use super::files::Files;
use super::inputs::check_console;
use super::masking::{MaskedObserver, mask_logs, mask_run};
use super::plan::{in_folder, plan_job};
use super::questions::{FileKeeper, answer_questions, drop_unused_files};
use super::recorded::{Recorded, guest_ran, last_words};
use super::repeating::{for_schedule, has_sync_points, prepare_to_repeat};
use crate::error::{Error, InputError, QemuError, UsageError};
use crate::job::Job;
use crate::job::secrets::{Environment, Masker};
use crate::launcher::{Launcher, is_launcher};
use crate::qemu::{
    ChildTime, CommandLine, HOST_PERF_FILE, HOST_TIME_FILE, Installation, Link, MemoryMap, PLUGIN,
    PLUGIN_FILE, PerfStat, Process, Scratch, instruction_shift, option_value,
};
use crate::store::{QEMU_LOG, RunFolder, Store, is_nearly_full};
use crate::supervise::{Observer, Outcome, supervise};

const PLAN_FILE: &str = "qperf.plan";

/// A job with all its inputs checked. Nothing is written until it is recorded.
pub struct Recorder<'a> {
    pub job: &'a Job,
    files: Files,
    plan: Plan,
    command: CommandLine,
    installation: Installation,
    scratch: Arc<Scratch>,
    launcher: Option<Launcher>,
    pub masker: Arc<Masker>,
    warnings: Vec<String>,
    /// Messages for the user before the guest starts. Unlike a warning, none puts a figure in doubt.
    notes: Vec<String>,
}

/// A run folder that waits for a QEMU which the user starts.
pub struct ByHand {
    pub recorded: Recorded,
    pub plugin_option: String,
    pub api: u32,
    pub console: PathBuf,
    /// The plugin connects to this only in a live run.
    pub link: Link,
}

impl<'a> Recorder<'a> {
    /// Checks the job. A launcher such as `make` is run up to where it starts QEMU, because the ELFs
    /// may not be built before that.
    pub fn prepare(job: &'a Job) -> Result<Self, Error> {
        if job.host.host_perf {
            PerfStat::check(&job.host)?;
        }
        let (launcher, own_command) = match CommandLine::of_words(&job.guest.command) {
            Some(command) if is_launcher(&command.program) => {
                Some(Launcher::start(&job.guest.command, job.surroundings.as_ref())?).unzip()
            }
            command => (None, command.map(|it| it.within(job.surroundings.as_ref()))),
        };
        let own_command = own_command.map(|command| command.completed(&job.guest));
        let files = Files::open(job, own_command.as_ref())?;
        let mut plan = plan_job(job, &files)?;

        let scratch = Arc::new(Scratch::new()?);
        let mut command = own_command.map_or_else(
            || {
                CommandLine::build(
                    &job.guest,
                    files.arch,
                    files.named().next().map(|(_, kernel)| kernel),
                    &scratch,
                    job.live.interactive,
                )
                .map(|it| it.within(job.surroundings.as_ref()))
            },
            Ok,
        )?;
        let mut notes = command.make_fit()?;
        if !job.live.interactive {
            command.end_at_shutdown();
        }
        let needs_console = !plan.settings.markers.is_empty() || !job.supervision.script.is_empty();
        notes.extend(command.console_warning().filter(|_| needs_console));
        if job.live.interactive {
            command.keep_escape_key();
        }
        check_console(job, &plan.settings, &command)?;
        let mut warnings = Vec::from_iter(files.warning());
        if job.sampling.deterministic {
            warnings.extend(prepare_to_repeat(job, &mut command)?);
            plan.settings
                .timing
                .iter_mut()
                .for_each(|it| it.instruction_shift = instruction_shift(&command));
        }
        let installation = Installation::probe(&command.program, &scratch)?;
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
        })
    }

    pub fn arch(&self) -> &'static Arch {
        self.plan.settings.arch
    }

    pub fn guest_name(&self) -> String {
        let kernel =
            self.files.named().next().map(|(_, kernel)| kernel.path().display().to_string());
        kernel.unwrap_or(self.command.program.clone())
    }

    /// The kernel's files, and then the others that QEMU's command names.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let elfs = self.files.named().map(|(_, binary)| binary.path().to_owned());
        let files = elfs.chain(self.command.booted_files()).chain(self.command.named_files());
        files.filter(|file| file.is_file() && !file.starts_with(self.scratch.path())).collect()
    }

    /// The files of code that were named or are booted.
    pub fn binaries(&self) -> impl Iterator<Item = &Binary> {
        self.files.named().map(|(_, binary)| binary)
    }

    /// A text that names QEMU's version and command, if the run's result follows from those and the
    /// input files alone. That is not so with semihosting, through which a guest can read any file.
    pub fn closed_system(&self) -> Option<String> {
        let command = self.command.words().join("\0");
        let command = command.replace(&*self.scratch.path().to_string_lossy(), "");
        let is_open = self.command.has_any(&["semihosting", "semihosting-config"]);
        (self.job.sampling.deterministic && !is_open).then(|| command + &self.installation.version)
    }

    pub fn has_launcher(&self) -> bool {
        self.launcher.is_some()
    }

    pub fn has_escape_key(&self) -> bool {
        self.command.has_escape_key()
    }

    /// Lets a launcher run to its end, and gives a warning if it had to be cut off.
    pub fn finish(self) -> Option<String> {
        self.launcher?.finish()
    }

    /// Runs the guest once. The run replaces any earlier one in the folder, unless the guest never starts.
    pub fn record(
        &self,
        path: &Path,
        store: &Store,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        self.record_schedule(0, path, store, observer)
    }

    /// Each schedule of a deterministic job shifts the guest's timing in its own fixed way. Schedule
    /// 0 is the job as it is.
    pub fn record_schedule(
        &self,
        schedule: u32,
        path: &Path,
        store: &Store,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        let observer = &mut MaskedObserver::new(&self.masker, observer);
        self.notes
            .iter()
            .filter(|_| schedule == 0)
            .for_each(|it| observer.message(&format!("note: {it}")));
        observer.progress("reading symbols");
        let (Recorded { mut folder, mut run, .. }, mut plan) = self.set_up(path, store)?;
        if observer.is_interrupted() {
            return Err(InputError::InterruptedBeforeStart.into());
        }
        let (console, log) = (folder.create(CONSOLE_FILE)?, folder.create(QEMU_LOG)?);
        let logging = (!self.command.writes_console_to_stdout())
            .then(|| self.command.logging_console_to(&plan.console))
            .flatten();
        let stdout = match logging {
            Some(_) => log.try_clone().map_err(Error::file("write in", path))?,
            None => console,
        };
        let mut command = logging.unwrap_or_else(|| self.command.clone());
        let (repeating, hazards) = for_schedule(self.job, schedule, &mut command).unzip();
        let memory = MemoryMap::attach(&mut command, &self.scratch)?;
        plan.channels.push(Channel::Questions);
        plan.channels.extend(has_sync_points(self.job).then_some(Channel::SyncPoints));
        if plan.is_live || !self.job.supervision.script.is_empty() {
            plan.channels.push(Channel::Commands);
        }
        let (link, questions) = Link::listen(&mut plan, self.job.live.paused, &self.scratch)?;
        let scanner = WindowScanner::new(
            self.job.window.clone(),
            Some(&plan.recording),
            Some(&plan.console),
        )?;

        let (host, child_time) = (&self.job.host, ChildTime::now());
        let qemu = Process::start(
            &command,
            &self.installation,
            &plan,
            link,
            repeating,
            &self.scratch,
            [stdout, log],
        )?;
        let attach = || PerfStat::attach(host, &qemu, &folder.claim(HOST_PERF_FILE)?);
        let perf_stat = host.host_perf.then(attach).transpose()?;
        let rules = &self.job.supervision;
        let keeper = FileKeeper { files: &self.files, store, folder: &mut folder, run: &mut run };
        let outcome = thread::scope(|scope| {
            scope.spawn(|| answer_questions(questions, memory, keeper));
            supervise(qemu, scanner, rules, schedule, path, self.launcher.as_ref(), observer)
        });
        mask_logs(&self.masker, path, outcome.as_ref().map_or(&run.window, |it| &it.window))?;
        let has_run = guest_ran(&plan.recording, observer.is_interrupted());
        if has_run {
            folder.commit()?;
            drop_unused_files(&mut folder, &mut run)?;
        }
        let Outcome { end, window, last_lines, warnings } = outcome?;
        run.warnings.extend(warnings);
        run.warnings.extend(hazards.into_iter().flat_map(|it| it.warnings(end.reason)));
        let host_time = child_time.elapsed(end.seconds);
        drop(perf_stat);

        if !has_run && observer.is_interrupted() {
            return Err(InputError::InterruptedBeforeStart.into());
        } else if !has_run {
            let said = last_words(path).unwrap_or(end.description);
            let command = printable(&run.command.join(" ")).into();
            return Err(QemuError::DidNotStart { said, command }.into());
        }
        if let Some(launcher) = &self.launcher {
            if observer.is_interrupted() {
                launcher.interrupt();
            }
            let has_failed = end.reason == Ending::QemuFailed;
            launcher.set_result(end.qemu_exit_status.unwrap_or(has_failed.into()), &plan.console);
        }
        if host.host_time {
            folder.write(HOST_TIME_FILE, json(&host_time).as_bytes())?;
            observer.message(&format!(
                "QEMU took {:.2} s, with {:.2} s of user and {:.2} s of system time",
                host_time.wall_seconds, host_time.user_seconds, host_time.system_seconds
            ));
        }
        if plan.console.metadata().is_ok_and(|console| console.len() == 0) {
            run.warnings.extend(
                self.command.console_warning().map(|it| format!("the console is empty: {it}")),
            );
        }
        if end.reason == Ending::DiskFull {
            run.warnings.push(format!("{}, so the rest of the run is missing", end.description));
        }
        (run.end, run.window) = (end, window);
        mask_run(&self.masker, &mut run);
        run.save()?;
        let last_lines =
            self.masker.excerpt(&last_lines.join("\n")).lines().map(String::from).collect();
        Ok(Recorded { folder, run, last_lines })
    }

    /// Puts all that the plugin needs into the run folder, where it outlasts this process.
    pub fn leave_to_user(&self, path: &Path, store: &Store) -> Result<ByHand, Error> {
        let guest = &self.job.guest;
        if !guest.symbols.is_empty() || guest.task_name.is_some() || guest.task_id.is_some() {
            return Err(UsageError::QuestionsByHand.into());
        }
        let (mut recorded, mut plan) = self.set_up(path, store)?;
        // The harness has no monitor of this QEMU, so it can neither nudge it nor answer questions.
        plan.wakes_vcpus = false;
        plan.channels.extend(plan.is_live.then_some(Channel::Commands));
        let (link, _) = Link::listen(&mut plan, self.job.live.paused, &self.scratch)?;
        if plan.tasks.reading.is_some() {
            plan.tasks = Default::default();
        }
        let Recorded { folder, run, .. } = &mut recorded;
        folder.create(CONSOLE_FILE)?;
        folder.write(PLUGIN_FILE, PLUGIN)?;
        folder.write(PLAN_FILE, &plan.to_bytes())?;
        run.command.clear();
        (run.end.reason, run.end.description) =
            (Ending::GuestExited, "QEMU was run by hand".into());
        run.save()?;
        folder.commit()?;
        let [plugin, plan_file] =
            [PLUGIN_FILE, PLAN_FILE].map(|name| option_value(&plan.console.with_file_name(name)));
        let plugin_option = format!("file={plugin},plan={plan_file}");
        Ok(ByHand {
            recorded,
            plugin_option,
            api: self.installation.api,
            console: plan.console,
            link,
        })
    }

    fn set_up(&self, path: &Path, store: &Store) -> Result<(Recorded, Plan), Error> {
        let mut folder = RunFolder::lock(path)?;
        folder.begin()?;
        let mut names = report_names();
        names.retain(|name| self.job.sampling.is_timed() || !is_timed_report(name));
        names.extend(
            [RUN_FILE, RECORDING_FILE, CONSOLE_FILE, QEMU_LOG, SOURCES_FILE].map(String::from),
        );
        folder.ensure_free(&names)?;
        let (elfs, maps) = self.files.keep(&mut folder, store)?;
        let in_use: Vec<_> = elfs.iter().flat_map(KeptElf::paths).chain(&maps).collect();
        folder.set_aside(|name| in_use.iter().all(|kept| *kept != Path::new(name)))?;
        if is_nearly_full(path) {
            let reason = std::io::ErrorKind::StorageFull.into();
            return Err(Error::file("record in", path)(reason));
        }

        let mut run = Run {
            folder: path.into(),
            qemu_version: self.installation.version.clone(),
            command: self.masker.environment.masked_command(&self.command.words()),
            deterministic: self.job.sampling.deterministic,
            elfs,
            window: self.job.window.clone(),
            warnings: self.warnings.clone(),
            request: Some(Request {
                setup: self
                    .job
                    .supervision
                    .script
                    .setup
                    .iter()
                    .map(|it| masked_setup(it))
                    .collect(),
                guest_status: self.job.supervision.guest_status.map(i32::from),
            }),
            commit: self.job.commit.clone(),
            ..Run::default()
        };
        run.end.description = "qperf did not see it end".into();
        run.record_time();
        mask_run(&self.masker, &mut run);
        folder.claim(RUN_FILE)?;
        run.save()?;

        let absolute = path::absolute(path).map_err(Error::file("find", path))?;
        let plan = in_folder(self.plan.clone(), &absolute, &maps);
        folder.claim(RECORDING_FILE)?;
        Ok((Recorded { folder, run, last_lines: Vec::new() }, plan))
    }
}
