//! Watches a running guest until something ends the run.

mod lines;
mod typist;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use qperf_analyzer::internal::{Ending, RunEnd, WindowScanner, WindowSpec};
use regex::Regex;

use crate::error::Error;
use crate::flags::{RecordFlags, SessionFlags};
use crate::launcher::Launcher;
use crate::qemu::Process;
use crate::store::is_nearly_full;
use lines::Lines;
use typist::Typist;

const TICK: Duration = Duration::from_millis(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_POST_TIMEOUT: Duration = Duration::from_secs(3);
/// Time for a failing guest to print the rest of its message.
const LAST_WORDS: Duration = Duration::from_millis(500);
const PANICS: &str = r"(?i:kernel panic|panicked at)|^\W*(panic|PANIC)[:(]|ZEPHYR FATAL ERROR";

/// Whoever shows a run to the user.
pub trait Observer {
    fn console_line(&mut self, line: &str);
    fn progress(&mut self, activity: &str);
    fn note(&mut self, text: &str);
    fn is_interrupted(&self) -> bool;

    /// The console as it came.
    fn console_bytes(&mut self, _bytes: &[u8]) {}

    /// Offers a way to type into the guest.
    fn keyboard(&mut self, _keyboard: File) {}

    /// Called every few milliseconds while the guest runs.
    fn tick(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

pub struct Outcome {
    pub end: RunEnd,
    /// With the typed command's echo filled in.
    pub window: WindowSpec,
    pub last_lines: Vec<String>,
    pub is_workload_open: bool,
}

pub fn supervise(
    mut qemu: Process,
    scanner: WindowScanner,
    flags: &RecordFlags,
    folder: &Path,
    launcher: Option<&Launcher>,
    observer: &mut dyn Observer,
) -> Result<Outcome, Error> {
    let flags = &limits(flags);
    qemu.keyboard().into_iter().for_each(|keyboard| observer.keyboard(keyboard));
    let default_pattern = || Regex::new(PANICS).expect("a valid pattern");
    let mut watch = Watch {
        typist: Typist::new(scanner.window.spec.typing.as_ref()),
        fail_on: Some(flags.fail_on.clone().unwrap_or_else(default_pattern))
            .filter(|p| !p.as_str().is_empty()),
        lines: Lines::default(),
        began: Instant::now(),
        opened: None,
        closed: None,
        failure: None,
        scanner,
        flags,
        observer,
    };
    let lost = |error| Error::Qemu(format!("lost track of QEMU: {error}"));
    let (status, verdict) = loop {
        let status = qemu.wait(TICK).map_err(lost)?;
        watch.read_console(&mut qemu)?;
        watch.observer.tick()?;
        let abandoned = launcher.filter(|launcher| launcher.has_given_up());
        let abandoned = abandoned.map(|_| (Ending::Interrupted, "its launcher ended it".into()));
        let no_room =
            is_nearly_full(folder).then(|| (Ending::DiskFull, "the disk was full".into()));
        let verdict = no_room.or(watch.verdict()).or(abandoned);
        if status.is_some() || verdict.is_some() {
            break (status, verdict.filter(|_| status.is_none()));
        }
        let activity = watch.activity();
        watch.observer.progress(activity);
    };
    let seconds = watch.began.elapsed().as_secs_f64();
    qemu.stop().map_err(lost)?;
    while watch.read_console(&mut qemu)? {}
    watch.end_line();

    let (reason, what) = match (watch.failure.map(|(_, failure)| failure).or(verdict), status) {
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
        },
        window: watch.scanner.window.spec,
        is_workload_open: watch.opened.is_some() && watch.closed.is_none(),
        last_lines: watch.lines.into_recent(),
    })
}

/// A live guest runs until its user ends it, unless a flag says otherwise.
fn limits(flags: &RecordFlags) -> SessionFlags {
    let mut session = flags.session.clone();
    if flags.live.is_live() {
        session.timeout.get_or_insert(Duration::MAX);
        session.post_timeout.get_or_insert(Duration::MAX);
    }
    if flags.live.interactive {
        session.fail_on.get_or_insert_with(|| Regex::new("").expect("a valid pattern"));
    }
    session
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

struct Watch<'a> {
    scanner: WindowScanner,
    flags: &'a SessionFlags,
    observer: &'a mut dyn Observer,
    typist: Typist,
    fail_on: Option<Regex>,
    lines: Lines,
    began: Instant,
    opened: Option<Instant>,
    closed: Option<Instant>,
    failure: Option<(Instant, (Ending, String))>,
}

impl Watch<'_> {
    /// Whether there was anything new.
    fn read_console(&mut self, qemu: &mut Process) -> Result<bool, Error> {
        let bytes = self.scanner.step()?;
        self.observer.console_bytes(&bytes);
        let (text, lines) = self.lines.feed(&bytes);
        for line in &lines {
            self.observer.console_line(line);
            self.check_for_failure(line);
        }
        self.check_for_failure(&self.lines.partial());

        let (now, length) = (Instant::now(), self.scanner.scanned());
        let typing = self.scanner.window.spec.typing.as_mut();
        if let Some(keys) = typing.and_then(|typing| self.typist.step(&text, length, typing, now)) {
            qemu.type_text(&keys);
            if !self.typist.is_typing() {
                self.end_line();
            }
        }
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
        let pattern =
            self.fail_on.as_ref().filter(|_| self.failure.is_none() && !self.typist.is_typing());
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
        let SessionFlags { timeout, workload_timeout, post_timeout, .. } = self.flags;
        let (reason, what) = if self.observer.is_interrupted() {
            (Ending::Interrupted, "it was interrupted")
        } else if let Some((since, failure)) = &self.failure {
            return has_passed(Some(*since), LAST_WORDS).then(|| failure.clone());
        } else if has_passed(self.closed, post_timeout.unwrap_or(DEFAULT_POST_TIMEOUT)) {
            (Ending::PostTimeout, "--post-timeout ended it")
        } else if self.closed.is_none()
            && workload_timeout.is_some_and(|limit| has_passed(self.opened, limit))
        {
            (Ending::WorkloadTimeout, "--workload-timeout ended it")
        } else if has_passed(Some(self.began), timeout.unwrap_or(DEFAULT_TIMEOUT)) {
            (Ending::Timeout, "--timeout ended it")
        } else {
            return None;
        };
        Some((reason, what.into()))
    }

    fn activity(&self) -> &'static str {
        match (&self.typist, self.opened, self.closed) {
            (Typist::AwaitingPrompt(_), ..) => "waiting for the prompt",
            (_, _, Some(_)) => "post",
            (_, Some(_), _) => "workload",
            _ if self.scanner.window.is_used() => "boot",
            _ => "running",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panics_are_told_from_talk_of_panics() {
        let pattern = Regex::new(PANICS).unwrap();
        for line in [
            "[ 1.2] Kernel panic - not syncing: VFS",
            "panic: acquire",
            "[kernel] Panicked at a.rs:3",
        ] {
            assert!(pattern.is_match(line), "{line}");
        }
        for line in [
            "Kernel command line: console=ttyS0 panic=-1",
            "panic=-1",
            "pvpanic: loaded",
            "panic_on_oops=1",
        ] {
            assert!(!pattern.is_match(line), "{line}");
        }
    }
}
