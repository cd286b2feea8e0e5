//! Follows a running guest: reads its console, lets the typist type, enforces the time limits, and says
//! why the run ended. The *window* is the part of the run between the workload's start and its stop.

use std::fs::File;
use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::{
    CONSOLE_FILE, Ending, RunEnd, WindowScanner, WindowSpec, too_many_runs,
};
use qperf_format::checkpoint::CheckpointAction;
use qperf_format::link::Command;

use super::cause::Cause;
use super::driver::Driver;
use super::failures::FailureLines;
use super::lines::Lines;
use super::observer::Observer;
use super::post::Post;
use super::typist::{Notice, Permission, Typist};
use crate::error::{Error, QemuError};
use crate::job::{FailOn, Supervision};
use crate::launcher::Launcher;
use crate::qemu::Process;
use crate::store::is_nearly_full;

/// Time for a failing guest to print the rest of its message.
const FAILURE_GRACE: Duration = Duration::from_millis(500);
/// Extra time past `--timeout` for a shell whose prompt seems to be back to confirm that with a reply.
const TIME_TO_REPLY: Duration = Duration::from_secs(10);

pub struct Outcome {
    pub end: RunEnd,
    /// Where the workload starts and stops, with the typed command's echo filled in.
    pub window: WindowSpec,
    pub last_lines: Vec<String>,
    /// The typist's warnings, such as for an unused `--answer`.
    pub warnings: Vec<String>,
}

/// Follows the run to its end.
pub fn supervise(
    mut qemu: Process,
    scanner: WindowScanner,
    rules: &Supervision,
    schedule: u32,
    folder: &Path,
    launcher: Option<&Launcher>,
    observer: &mut dyn Observer,
) -> Result<Outcome, Error> {
    qemu.keyboard().into_iter().for_each(|keyboard| observer.keyboard(keyboard));
    let driver = Driver::of(&qemu);
    let WindowSpec { typing, workloads, .. } = &scanner.window.spec;
    let later = workloads.iter().skip(1).map(|it| it.command.as_str());
    let commands = Vec::from_iter(typing.iter().map(|it| it.command.as_str()).chain(later));
    let mut supervisor = Supervisor {
        typist: Typist::new(&rules.script, &commands, driver.pace(schedule)),
        plugin_window: scanner.window.spec.for_plugin(),
        post: Post::default(),
        unread: Vec::new(),
        entered: None,
        lines: Lines::default(),
        began: Instant::now(),
        opened: None,
        failure: None,
        line_start: 0,
        failure_lines: FailureLines::new(&rules.fail_on),
        deferred: None,
        has_command_with_status: false,
        reply_end: None,
        driver,
        scanner,
        rules,
        observer,
    };
    if rules.post_timeout == Duration::MAX {
        supervisor.typist.final_permission = Permission::Never;
    }
    let (status, verdict) = loop {
        let status = qemu.wait(supervisor.driver.tick()).map_err(QemuError::Lost)?;
        qemu.check_disks()?;
        supervisor.follow(&mut qemu)?;
        supervisor.observer.tick(&mut qemu.link);
        let abandoned = launcher.filter(|launcher| launcher.has_given_up());
        let abandoned = abandoned.map(|_| Cause::new(Ending::Interrupted, "its launcher ended it"));
        let no_room =
            is_nearly_full(folder).then(|| Cause::new(Ending::DiskFull, "the disk was full"));
        let verdict = no_room.or(supervisor.verdict()).or(abandoned);
        if status.is_some() || verdict.is_some() {
            break (status, verdict.filter(|_| status.is_none()));
        }
        let activity = supervisor.activity();
        supervisor.observer.progress(activity);
    };
    let seconds = supervisor.began.elapsed().as_secs_f64();
    qemu.stop().map_err(QemuError::Lost)?;
    qemu.check_disks()?;
    let ending = verdict.unwrap_or_else(|| {
        let status = status.expect("only an exit ends the loop without a verdict");
        Cause::of_exit(status, qemu.monitor.shutdown_reason.as_deref())
    });
    let warnings = supervisor.finish(ending.reason, &folder.join(CONSOLE_FILE))?;

    let cause = supervisor.failure.map_or(ending, |(_, failure)| failure);
    Ok(Outcome {
        end: RunEnd {
            reason: cause.reason,
            description: cause.describe(seconds),
            seconds,
            qemu_exit_status: status.and_then(|status| status.code()),
            is_reset: qemu.monitor.shutdown_reason.as_deref() == Some("guest-reset"),
            has_rebooted: qemu.monitor.has_rebooted,
            has_command_with_status: supervisor.has_command_with_status,
        },
        window: supervisor.scanner.window.spec,
        last_lines: supervisor.lines.recent.into(),
        warnings,
    })
}

struct Supervisor<'a> {
    scanner: WindowScanner,
    rules: &'a Supervision,
    observer: &'a mut dyn Observer,
    typist: Typist,
    driver: Driver,
    post: Post,
    /// What the plugin was last told of the window and of the echo of typed commands.
    plugin_window: WindowSpec,
    /// Console bytes that the typist has not been given yet.
    unread: Vec<u8>,
    /// The command that was just entered, while the console's line may be a repaint of it.
    entered: Option<String>,
    lines: Lines,
    /// The console's length where its present line began.
    line_start: u64,
    failure_lines: FailureLines<'a>,
    /// A match of `--fail-on`, with the console offset of its end, that may only be the shell's reply to
    /// the typist's `echo qperf $?`. It is ignored if it turns out to follow the real prompt.
    deferred: Option<(u64, Cause)>,
    began: Instant,
    /// When the workload was seen to start.
    opened: Option<Instant>,
    failure: Option<(Instant, Cause)>,
    /// Whether a typed command ended with the status that `--guest-status` asks for.
    has_command_with_status: bool,
    /// In a deterministic run, the console's length at the poll that saw the shell's last reply.
    reply_end: Option<u64>,
}

impl Supervisor<'_> {
    /// Takes in new console text, and lets the typist act if it may do so now.
    fn follow(&mut self, qemu: &mut Process) -> Result<(), Error> {
        let poll = self.driver.poll(qemu);
        // A stopped guest writes nothing, and the typist must see all that the guest wrote before.
        while self.read_console()? && poll.is_some() && qemu.has_sync_points {}
        let Some(poll) = poll else { return Ok(()) };

        self.typist.read(&mem::take(&mut self.unread), poll.now);
        self.typist.expect_halts(poll.idles_by_halting);
        let was_typing = self.typist.typing().map(String::from);
        let spec = &mut self.scanner.window.spec;
        // No command is typed into a guest that has failed.
        let decide = || self.typist.decide(poll.now, poll.is_halt, spec);
        let mut due = self.failure.is_none().then(decide).flatten();
        // The plugin must know which text is echo before the keys are pressed.
        let (plugin_window, mut commands) = (spec.for_plugin(), Vec::new());
        if plugin_window != self.plugin_window {
            commands.push(Command::UpdateWindow(plugin_window.clone()));
            self.plugin_window = plugin_window;
        }
        if was_typing.is_some() && self.typist.typing().is_none() {
            self.end_line();
            self.entered = was_typing;
        }
        if let Some(what) = self.typist.garbled() {
            self.fail(Cause::new(Ending::Garbled, what));
        }
        let mut actions = self.handle_notices();
        // At the time limit, the shell is asked at once whether it is back.
        let is_late = self.began.elapsed() >= self.rules.timeout;
        let length = if is_late { Duration::ZERO } else { self.rules.post_timeout };
        let (typist, driver) = (&mut self.typist, &mut self.driver);
        actions.extend(self.post.follow(&self.scanner.window, typist, driver, poll.now, length));
        if !actions.is_empty() {
            due = Some(poll.now);
        }
        commands.extend(actions.into_iter().map(Command::Checkpoint));
        for command in commands {
            let limit = self.rules.timeout.saturating_add(TIME_TO_REPLY);
            let gives_up = || self.observer.is_interrupted() || self.began.elapsed() >= limit;
            qemu.link.command(&command, gives_up);
            self.driver.skip_wait();
        }
        if self.post.is_finished && self.typist.proven_end().is_some() && qemu.has_sync_points {
            self.reply_end.get_or_insert(self.scanner.window.scanned());
        }
        self.driver.resume(qemu, &mut self.typist, poll.now, due, self.post.is_finished);
        Ok(())
    }

    /// Judges what the shell has said of the commands, and gives the typist's checkpoint steps.
    fn handle_notices(&mut self) -> Vec<CheckpointAction> {
        let mut actions = Vec::new();
        if let Some(prompt_end) = self.typist.proven_end() {
            let deferred = self.deferred.take().filter(|&(end, _)| end <= prompt_end);
            deferred.into_iter().for_each(|(_, cause)| self.fail(cause));
            let window = &self.scanner.window;
            let has_stopped = window.awaits_prompt() && self.typist.prompt_end().is_some();
            if has_stopped && !window.has_workload() {
                self.fail(Cause::new(Ending::StoppedBeforeStart, "the prompt came back first"));
            }
        }
        for notice in self.typist.take_notices() {
            match notice {
                // An open workload may be running in the background, so its samples must not be discarded.
                Notice::Checkpoint(CheckpointAction::Discard)
                    if self.scanner.window.has_workload() => {}
                Notice::Checkpoint(action) => actions.push(action),
                Notice::Refused { command, line } => self.fail(Cause::of_refusal(&command, &line)),
                Notice::Ended { command, status } => self.judge_status(&command, status),
            }
        }
        actions
    }

    fn judge_status(&mut self, command: &str, status: i32) {
        // Zephyr's commands give negative numbers, which wrap as an exit status does.
        let wrapped = status as u8;
        if self.rules.guest_status == Some(wrapped) && (status == 0) == (wrapped == 0) {
            self.has_command_with_status = true;
        } else if status != 0 {
            self.fail(Cause::of_status(command, status, wrapped));
        }
    }

    /// Takes in new console text, and says whether there was any.
    fn read_console(&mut self) -> Result<bool, Error> {
        let mut length = self.scanner.window.scanned();
        let bytes = self.scanner.step()?;
        self.observer.console_bytes(&bytes);
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            length += part.len() as u64;
            for line in self.lines.feed(part) {
                self.observer.console_line(&line);
                self.check_for_failure(&line, true);
                (self.entered, self.line_start) = (None, length);
            }
        }
        if !bytes.is_empty() {
            self.check_for_failure(&self.lines.partial(), false);
        }
        if !self.rules.script.is_empty() && !self.driver.has_closed_recording() {
            self.unread.extend(&bytes);
        }

        let window = &self.scanner.window;
        self.opened = window.has_workload().then(|| self.opened.unwrap_or(Instant::now()));
        let early = window.stopped_early.as_ref().map(|stop| {
            Cause::new(Ending::StoppedBeforeStart, format!("the stop {stop} came first"))
        });
        let stuck = window.stuck_in.as_deref().map(Cause::of_fault);
        let flood =
            window.has_too_many_runs().then(|| Cause::new(Ending::FailurePattern, too_many_runs()));
        early.or(stuck).or(flood).into_iter().for_each(|cause| self.fail(cause));
        Ok(!bytes.is_empty())
    }

    fn end_line(&mut self) {
        let line = self.lines.end_line();
        if !line.is_empty() {
            self.observer.console_line(&line);
        }
        self.line_start = self.scanner.window.scanned();
    }

    fn check_for_failure(&mut self, line: &str, is_whole: bool) {
        let echoed = self.typist.typing().or(self.entered.as_deref()).or(self.typist.asking());
        let Some(found) = self.failure_lines.find(line, is_whole, echoed) else { return };
        let is_by_default = matches!(self.rules.fail_on, FailOn::KnownLines);
        let cause = Cause::of_line(found.quote, is_by_default);
        if !is_by_default && self.typist.asking().is_some() {
            self.deferred.get_or_insert((self.line_start + found.end as u64, cause));
        } else {
            self.fail(cause);
        }
    }

    /// Records a failure. Only the first is reported.
    fn fail(&mut self, cause: Cause) {
        self.failure.get_or_insert((Instant::now(), cause));
    }

    /// Checks the rest of the console for failures, once QEMU has ended. Returns the typist's warnings.
    fn finish(&mut self, reason: Ending, console: &Path) -> Result<Vec<String>, Error> {
        while self.read_console()? {}
        self.check_for_failure(&self.lines.partial(), true);
        self.end_line();
        let had_time = matches!(
            reason,
            Ending::GuestExited | Ending::Timeout | Ending::WorkloadTimeout | Ending::PostTimeout
        );
        let trusts_text = self.failure.is_some() || !had_time;
        let warnings = self.typist.finish(&self.unread, &mut self.scanner.window.spec, trusts_text);
        self.handle_notices();
        self.deferred.take().into_iter().for_each(|(_, cause)| self.fail(cause));

        let checks_output = had_time || reason == Ending::Interrupted;
        if checks_output && let Some(pattern) = &self.rules.expect {
            let window = self.scanner.scan_again()?;
            // If the start or the stop never came, that is the better error, so `--expect` is skipped.
            if window.outstanding().is_none()
                && !pattern.is_match(&window.output(console).map_err(Error::file("read", console))?)
            {
                self.fail(Cause::of_missing_output(pattern.as_str(), window.is_used()));
            }
        }
        // What the shell printed after its last reply depends on host timing, so cut it off the log.
        let is_sound = reason == Ending::PostTimeout && self.failure.is_none();
        if let Some(length) = self.reply_end.filter(|_| is_sound) {
            let log = File::options().write(true).open(console);
            log.and_then(|log| log.set_len(length)).map_err(Error::file("write", console))?;
        }
        Ok(warnings)
    }

    /// Says why the run should end now, if it should.
    fn verdict(&self) -> Option<Cause> {
        let has_passed =
            |since: Option<Instant>, limit| since.is_some_and(|since| since.elapsed() >= limit);
        let &Supervision { timeout, workload_timeout, post_timeout, .. } = self.rules;
        let (window, stopped) = (&self.scanner.window, self.post.began());
        // A prompt that appeared within a time limit gets extra time for the shell to confirm it.
        let is_unconfirmed = stopped.is_some() && self.typist.may_yet_prove();
        let came_in_time = (stopped.zip(self.opened))
            .is_some_and(|(stopped, opened)| stopped.duration_since(opened) < workload_timeout);
        let has_stopped = window.stop.is_some()
            || came_in_time && (is_unconfirmed || self.typist.proven_end().is_some());
        let grace = if is_unconfirmed { TIME_TO_REPLY } else { Duration::ZERO };
        let (reason, what) = if self.observer.is_interrupted() {
            (Ending::Interrupted, "it was interrupted")
        } else if let Some((since, failure)) = &self.failure {
            return has_passed(Some(*since), FAILURE_GRACE).then(|| failure.clone());
        } else if has_passed(stopped, post_timeout) && self.post.is_finished {
            (Ending::PostTimeout, "--post-timeout ended it")
        } else if !has_stopped && has_passed(self.opened, workload_timeout) {
            (Ending::WorkloadTimeout, "--workload-timeout ended it")
        } else if has_passed(Some(self.began), timeout.saturating_add(grace)) {
            (Ending::Timeout, "--timeout ended it")
        } else {
            return None;
        };
        Some(Cause::new(reason, what))
    }

    fn activity(&self) -> &'static str {
        match (self.typist.awaits_prompt(), self.opened, self.post.began()) {
            (true, ..) => "waiting for the prompt",
            (_, _, Some(_)) if self.typist.asking().is_none() => "post",
            (_, Some(_), _) => "workload",
            _ if self.scanner.window.is_used() => "boot",
            _ => "running",
        }
    }
}
