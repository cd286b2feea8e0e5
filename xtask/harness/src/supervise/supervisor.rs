//! The loop that follows the console and the clock, and says why a run ended.

use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::{Ending, RunEnd, WindowScanner, WindowSpec};

use super::driver::Driver;
use super::lines::Lines;
use super::observer::Observer;
use super::stage_file::StageFile;
use super::typist::Typist;
use crate::error::{Error, QemuError};
use crate::job::Supervision;
use crate::launcher::Launcher;
use crate::qemu::Process;
use crate::store::is_nearly_full;

/// Time for a failing guest to print the rest of its message.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Outcome {
    pub end: RunEnd,
    /// The job's window, with the typed command's echo filled in.
    pub window: WindowSpec,
    pub last_lines: Vec<String>,
    /// Doubts about what was typed.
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
    let workload = scanner.window.spec.typing.as_ref().map(|typing| typing.command.as_str());
    let mut supervisor = Supervisor {
        typist: Typist::new(&rules.script, workload, driver.pace(schedule)),
        stage_file: workload.map(|_| StageFile::create(folder)).transpose()?,
        unread: Vec::new(),
        entered: None,
        lines: Lines::default(),
        began: Instant::now(),
        opened: None,
        closed: None,
        failure: None,
        driver,
        scanner,
        rules,
        observer,
    };
    let (status, verdict) = loop {
        let status = qemu.wait(supervisor.driver.tick()).map_err(QemuError::Lost)?;
        supervisor.follow(&mut qemu)?;
        supervisor.observer.tick(&mut || qemu.nudge())?;
        let abandoned = launcher.filter(|launcher| launcher.has_given_up());
        let abandoned = abandoned.map(|_| (Ending::Interrupted, "its launcher ended it".into()));
        let no_room =
            is_nearly_full(folder).then(|| (Ending::DiskFull, "the disk was full".into()));
        let verdict = no_room.or(supervisor.verdict()).or(abandoned);
        if status.is_some() || verdict.is_some() {
            break (status, verdict.filter(|_| status.is_none()));
        }
        let activity = supervisor.activity();
        supervisor.observer.progress(activity);
    };
    let seconds = supervisor.began.elapsed().as_secs_f64();
    qemu.stop().map_err(QemuError::Lost)?;
    while supervisor.read_console()? {}
    supervisor.end_line();
    let warnings =
        supervisor.typist.finish(&supervisor.unread, &mut supervisor.scanner.window.spec);

    let (reason, what) = match (supervisor.failure.map(|(_, failure)| failure).or(verdict), status)
    {
        (Some(verdict), _) => verdict,
        (None, status) => exit(
            status.expect("only an exit ends the loop without a verdict"),
            qemu.shutdown_reason(),
        ),
    };
    let description = format!("{what} after {seconds:.1} s");
    Ok(Outcome {
        end: RunEnd {
            reason,
            description,
            seconds,
            qemu_exit_status: status.and_then(|status| status.code()),
            is_reset: qemu.shutdown_reason() == Some("guest-reset"),
            has_rebooted: qemu.has_rebooted(),
        },
        window: supervisor.scanner.window.spec,
        last_lines: supervisor.lines.into_recent(),
        warnings,
    })
}

/// Guests set QEMU's exit status on purpose, so only a signal counts as a failure.
fn exit(status: ExitStatus, shutdown_reason: Option<&str>) -> (Ending, String) {
    match (status.signal(), status.code(), shutdown_reason) {
        (Some(signal), ..) => (Ending::QemuFailed, format!("QEMU was killed by signal {signal}")),
        (_, _, Some("host-signal")) => (Ending::Interrupted, "QEMU was told to end".into()),
        (_, _, Some("guest-panic")) => {
            (Ending::FailurePattern, "the guest reported a panic".into())
        }
        (_, _, Some("guest-reset")) => (Ending::GuestExited, "the guest reset itself".into()),
        (_, Some(code @ 1..), _) => {
            (Ending::GuestExited, format!("QEMU exited with status {code}"))
        }
        _ => (Ending::GuestExited, "the guest powered off".into()),
    }
}

struct Supervisor<'a> {
    scanner: WindowScanner,
    rules: &'a Supervision,
    observer: &'a mut dyn Observer,
    typist: Typist,
    driver: Driver,
    stage_file: Option<StageFile>,
    /// Console bytes that wait for the typist's next turn.
    unread: Vec<u8>,
    /// The command that was just entered, while the console's line may be a repaint of it.
    entered: Option<String>,
    lines: Lines,
    began: Instant,
    opened: Option<Instant>,
    closed: Option<Instant>,
    failure: Option<(Instant, (Ending, String))>,
}

impl Supervisor<'_> {
    /// Takes in new console text, and gives the typist its turn if it may have one.
    fn follow(&mut self, qemu: &mut Process) -> Result<(), Error> {
        let look = self.driver.look(qemu);
        // A held guest writes nothing, and the typist must see all that it wrote before the hold.
        while self.read_console()? && look.is_some() && qemu.is_held_by_guest() {}
        let Some(look) = look else { return Ok(()) };

        self.typist.read(&mem::take(&mut self.unread), look.now);
        let was_typing = self.typist.typing().map(String::from);
        let window = &mut self.scanner.window;
        let due = self.typist.decide(look.now, look.is_halted, &mut window.spec);
        let post = window.stop.as_ref().map(|_| self.rules.post_timeout);
        if let Some((file, typing)) = self.stage_file.as_mut().zip(window.spec.typing.as_ref()) {
            file.update(typing)?;
        }
        if was_typing.is_some() && self.typist.typing().is_none() {
            self.end_line();
            self.entered = was_typing;
        }
        if let Some(what) = self.typist.garbled() {
            self.failure.get_or_insert((Instant::now(), (Ending::Garbled, what.into())));
        }
        self.driver.resume(qemu, &mut self.typist, look, due, post);
        Ok(())
    }

    /// Takes in new console text, and says whether there was any.
    fn read_console(&mut self) -> Result<bool, Error> {
        let bytes = self.scanner.step()?;
        self.observer.console_bytes(&bytes);
        for line in self.lines.feed(&bytes) {
            self.observer.console_line(&line);
            self.check_for_failure(&line);
            self.entered = None;
        }
        self.check_for_failure(&self.lines.partial());
        if !self.rules.script.is_empty() && !self.driver.has_closed_recording() {
            self.unread.extend(&bytes);
        }

        let now = Instant::now();
        let window = &self.scanner.window;
        self.opened = window.has_workload().then(|| self.opened.unwrap_or(now));
        self.closed = window.stop.as_ref().map(|_| self.closed.unwrap_or(now));
        if let Some(stop) = &window.stopped_early {
            self.failure.get_or_insert((
                now,
                (Ending::StoppedBeforeStart, format!("the stop {stop} came first")),
            ));
        }
        Ok(!bytes.is_empty())
    }

    fn end_line(&mut self) {
        let line = self.lines.end_line();
        if !line.is_empty() {
            self.observer.console_line(&line);
        }
    }

    fn check_for_failure(&mut self, line: &str) {
        let pattern = self
            .rules
            .fail_on
            .as_ref()
            .filter(|_| self.failure.is_none() && self.typist.typing().is_none())
            .filter(|pattern| !self.entered.as_ref().is_some_and(|it| pattern.is_match(it)));
        if let Some(found) =
            pattern.and_then(|pattern| pattern.find(line)).filter(|found| !found.is_empty())
        {
            let what = format!("the guest printed {:?}", found.as_str());
            self.failure = Some((Instant::now(), (Ending::FailurePattern, what)));
        }
    }

    /// Why the run should end now, if it should.
    fn verdict(&self) -> Option<(Ending, String)> {
        let has_passed =
            |since: Option<Instant>, limit| since.is_some_and(|since| since.elapsed() >= limit);
        let &Supervision { timeout, workload_timeout, post_timeout, .. } = self.rules;
        let (reason, what) = if self.observer.is_interrupted() {
            (Ending::Interrupted, "it was interrupted")
        } else if let Some((since, failure)) = &self.failure {
            return has_passed(Some(*since), LAST_WORDS).then(|| failure.clone());
        } else if has_passed(self.closed, post_timeout) && self.driver.may_end() {
            (Ending::PostTimeout, "--post-timeout ended it")
        } else if self.closed.is_none() && has_passed(self.opened, workload_timeout) {
            (Ending::WorkloadTimeout, "--workload-timeout ended it")
        } else if has_passed(Some(self.began), timeout) {
            (Ending::Timeout, "--timeout ended it")
        } else {
            return None;
        };
        Some((reason, what.into()))
    }

    fn activity(&self) -> &'static str {
        match (self.typist.awaits_prompt(), self.opened, self.closed) {
            (true, ..) => "waiting for the prompt",
            (_, _, Some(_)) => "post",
            (_, Some(_), _) => "workload",
            _ if self.scanner.window.is_used() => "boot",
            _ => "running",
        }
    }
}
