//! Runs a checked job: sets up its folder, starts QEMU with the plugin, and stores what the run leaves.

use std::path::{self, Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use qperf_analyzer::internal::reports::{SOURCES_FILE, is_optional_report, report_names};
use qperf_analyzer::internal::run::{
    CONSOLE_FILE, Ending, KeptElf, RECORDING_FILE, RUN_FILE, Request, Run, WindowScanner,
    masked_setup,
};
use qperf_analyzer::internal::text::{json, printable};
use qperf_format::Wire;
use qperf_format::plan::{Channel, Deadline, Plan};
use qperf_format::settings::FIRST_API_WITH_MEMORY;

use super::masking::{MaskedObserver, mask_logs, mask_run};
use super::plan::in_folder;
use super::questions::{FileAdder, answer_questions, drop_unused_files};
use super::recorded::{Recorded, guest_ran, qemu_log_tail};
use super::recorder::Recorder;
use super::repeating::{for_schedule, has_sync_points};
use crate::error::{Error, InputError, QemuError, UsageError};
use crate::qemu::{
    ChildTime, CommandLine, HOST_PERF_FILE, HOST_TIME_FILE, Link, MemoryMap, PLUGIN, PLUGIN_FILE,
    PerfStat, Process, instruction_shift, option_value, slow_down,
};
use crate::store::{QEMU_LOG, RunFolder, is_nearly_full};
use crate::supervise::{Observer, Outcome, supervise};

const PLAN_FILE: &str = "qperf.plan";

/// A run folder that waits for a QEMU which the user starts.
pub struct ByHand {
    pub recorded: Recorded,
    pub plugin_option: String,
    /// The version of QEMU's plugin API.
    pub api: u32,
    pub console: PathBuf,
    /// The plugin connects to this only in a live run.
    pub link: Link,
}

impl Recorder<'_> {
    /// Runs the guest once. The run replaces any earlier one in the folder, unless the guest never starts.
    pub fn record(&self, path: &Path, observer: &mut dyn Observer) -> Result<Recorded, Error> {
        self.record_schedule(0, path, observer)
    }

    /// Like `record`, but shifts a deterministic guest's timing in the fixed way that `schedule` picks.
    /// Schedule 0 shifts nothing.
    pub fn record_schedule(
        &self,
        schedule: u32,
        path: &Path,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        self.record_command(self.command.clone(), schedule, path, observer)
    }

    /// Like `record`, but on a processor that is half as fast by the guest's clock.
    pub fn record_slower(
        &self,
        path: &Path,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        let mut command = self.command.clone();
        slow_down(&mut command);
        self.record_command(command, 1, path, observer)
    }

    /// A guest may print on a port that goes to a file while another port is on stdio. Both cannot be read
    /// at once, as some guests send each byte to both, so the first run shows which has the markers.
    fn record_command(
        &self,
        command: CommandLine,
        schedule: u32,
        path: &Path,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        let recorded = self.record_once(command.clone(), schedule, path, observer)?;
        let has_marker = |file: &Path| {
            let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
            self.plan.settings.markers.iter().any(|marker| text.contains(marker))
        };
        let is_misread = command.unread_serial_file().is_some_and(|file| has_marker(&file))
            && self.job.supervision.script.is_empty()
            && !has_marker(&path.join(CONSOLE_FILE));
        if !is_misread || observer.is_interrupted() || self.reads_serial_file.swap(true, Relaxed) {
            return Ok(recorded);
        }
        observer.message(
            "note: the markers went to the serial port's file; running again to read that",
        );
        drop(recorded);
        self.record_once(command, schedule, path, observer)
    }

    fn record_once(
        &self,
        mut command: CommandLine,
        schedule: u32,
        path: &Path,
        observer: &mut dyn Observer,
    ) -> Result<Recorded, Error> {
        let Self { job, installation, scratch, .. } = self;
        let observer = &mut MaskedObserver::new(&self.masker, observer);
        if schedule == 0 {
            self.notes.iter().for_each(|note| observer.message(&format!("note: {note}")));
        }
        observer.progress("reading symbols");
        let (Recorded { mut folder, mut run, .. }, mut plan) = self.set_up(path)?;
        if observer.is_interrupted() {
            return Err(InputError::InterruptedBeforeStart.into());
        }
        let (mut stdout, log) = (folder.create(CONSOLE_FILE)?, folder.create(QEMU_LOG)?);
        if (!command.writes_console_to_stdout() || self.reads_serial_file.load(Relaxed))
            && let Some(logging) = command.logging_console_to(&plan.console)
        {
            // QEMU writes the console's file itself, so its standard output joins its errors.
            command = logging;
            stdout = log.try_clone().map_err(Error::file("write in", path))?;
        }
        if let Some(time) = job.stop_after {
            let instruction_shift =
                instruction_shift(&command).ok_or(UsageError::StopAfterWithoutShift)?;
            plan.deadline = Some(Deadline { nanos: time.as_nanos() as u64, instruction_shift });
        }
        let (repeating, hazards) = for_schedule(job, schedule, &mut command).unzip();
        let memory = MemoryMap::attach(&mut command, scratch)?;
        plan.channels.push(Channel::Questions);
        plan.channels.extend(has_sync_points(job).then_some(Channel::SyncPoints));
        if plan.is_live || !job.supervision.script.is_empty() {
            plan.channels.push(Channel::Commands);
        }
        let (link, questions) = Link::listen(&mut plan, job.live.paused, scratch)?;
        let scanner =
            WindowScanner::new(job.window.clone(), Some(&plan.recording), Some(&plan.console))?;

        let (host, child_time) = (&job.host, ChildTime::now());
        let qemu =
            Process::start(&command, installation, &plan, link, repeating, scratch, [stdout, log])?;
        let attach = || PerfStat::attach(host, &qemu, &folder.claim(HOST_PERF_FILE)?);
        let perf_stat = host.host_perf.then(attach).transpose()?;
        let rules = &mut job.supervision.clone();
        // On one vCPU, Linux can reach its prompt without ever having been idle.
        rules.script.idles_by_halting = self.binaries().any(|it| it.is_linux_kernel());
        let adder = FileAdder { files: &self.files, folder: &mut folder, run: &mut run };
        let outcome = thread::scope(|scope| {
            scope.spawn(|| answer_questions(questions, memory, adder));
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
            let said = qemu_log_tail(path).unwrap_or(end.description);
            let command = printable(&run.command.join(" ")).into();
            return Err(QemuError::DidNotStart { said, command }.into());
        }
        if let Some(launcher) = &self.launcher {
            if launcher.has_given_up()
                && end.reason == Ending::Interrupted
                && !observer.is_interrupted()
            {
                run.warnings.push(format!("the run is cut short, as {}", end.description));
            }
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
            let cause = self.command.console_warning();
            run.warnings.extend(cause.map(|it| format!("the console is empty: {it}")));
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

    /// Prepares a run for a QEMU that the user starts. The plugin and its plan go into the run folder, so
    /// that they outlast this process.
    pub fn leave_to_user(&self, path: &Path) -> Result<ByHand, Error> {
        let guest = &self.job.guest;
        if !guest.symbols.is_empty() || guest.task_name.is_some() || guest.task_id.is_some() {
            return Err(UsageError::QuestionsByHand.into());
        }
        let (mut recorded, mut plan) = self.set_up(path)?;
        // Without a connection to QEMU's monitor, the harness can neither wake the vCPUs nor answer the
        // plugin's questions about memory.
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
        if self.installation.api < FIRST_API_WITH_MEMORY {
            run.warnings.push(
                "a QEMU before 9.2 that is started by hand gives no call stacks; let qperf start it".into(),
            );
        }
        (run.end.reason, run.end.description) =
            (Ending::GuestExited, "QEMU was run by hand".into());
        run.save()?;
        folder.commit()?;
        let [plugin, plan_file] =
            [PLUGIN_FILE, PLAN_FILE].map(|name| option_value(&plan.console.with_file_name(name)));
        let plugin_option = format!("file={plugin},plan={plan_file}");
        let api = self.installation.api;
        Ok(ByHand { recorded, plugin_option, api, console: plan.console, link })
    }

    /// Locks the folder, sets any earlier run aside, and writes the symbols and a first `run.json`.
    fn set_up(&self, path: &Path) -> Result<(Recorded, Plan), Error> {
        let mut folder = RunFolder::lock(path)?;
        folder.begin()?;
        let mut names = report_names();
        names.retain(|name| self.job.sampling.is_timed() || !is_optional_report(name));
        let others = [RUN_FILE, RECORDING_FILE, CONSOLE_FILE, QEMU_LOG, SOURCES_FILE];
        folder.ensure_free(names.into_iter().chain(others.map(String::from)))?;
        let (elfs, maps) = self.files.store_in(&mut folder)?;
        let in_use: Vec<_> = elfs.iter().flat_map(KeptElf::paths).chain(&maps).collect();
        folder.set_aside(|name| in_use.iter().all(|kept| *kept != Path::new(name)))?;
        if is_nearly_full(path) {
            let reason = std::io::ErrorKind::StorageFull.into();
            return Err(Error::file("record in", path)(reason));
        }

        let supervision = &self.job.supervision;
        let setup = supervision.script.setup.iter().map(|it| masked_setup(it)).collect();
        let guest_status = supervision.guest_status.map(i32::from);
        let mut run = Run {
            folder: path.into(),
            qemu_version: self.installation.version.clone(),
            command: self.masker.environment.masked_command(&self.command.words()),
            deterministic: self.job.sampling.deterministic,
            elfs,
            window: self.job.window.clone(),
            warnings: self.warnings.clone(),
            per: self.job.options.per.as_ref().map(ToString::to_string),
            request: Some(Request { setup, guest_status }),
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
