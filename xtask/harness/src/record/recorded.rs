//! A run that has ended: its reports, and whether it went as it should.

use std::fs;
use std::path::Path;

use qperf_analyzer::internal::reports::{
    SOURCES_FILE, is_optional_report, report_files, report_names,
};
use qperf_analyzer::internal::run::{Ending, GuestEnd, PromptReturn, Run, open_recording};
use qperf_analyzer::internal::text::printable;
use qperf_analyzer::{Options, Profile};
use qperf_format::recording::Record;

use crate::error::{Error, GuestError, InputError};
use crate::store::{QEMU_LOG, RunFolder};

pub struct Recorded {
    pub folder: RunFolder,
    pub run: Run,
    /// The last lines of the console, for an error message.
    pub last_lines: Vec<String>,
}

impl Recorded {
    /// Takes up a run that was recorded before.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { run: Run::open(path)?, folder: RunFolder::lock(path)?, last_lines: Vec::new() })
    }

    /// Analyzes a run that has just ended, stores its source text, and writes the reports of its first event.
    pub fn report(&mut self, options: &Options) -> Result<Profile, Error> {
        let profile = Profile::of_run(&self.run, &[], options)?;
        if let Some(lines) = profile.source_lines() {
            let run = self.run.folder.clone();
            let written = self.folder.write(SOURCES_FILE, lines.as_bytes());
            written.map_err(|error| Error::Reports { cause: error.into(), run })?;
        }
        self.write_reports(&profile).map(|()| profile)
    }

    /// Writes every report, in place of any that are there.
    pub fn write_reports(&mut self, profile: &Profile) -> Result<(), Error> {
        let names = report_names();
        self.folder.ensure_free(names.iter().filter(|name| !is_optional_report(name)))?;
        self.folder.remove(|name| names.iter().any(|report| report == name))?;
        report_files(profile, &self.run, |name, content| self.folder.write(name, content))
            .map_err(|error| Error::Reports { cause: error.into(), run: self.run.folder.clone() })
    }

    /// Fails if the guest did not do what the run needed, or if the disk became full.
    pub fn verdict(&self, profile: &Profile) -> Result<(), Error> {
        let (end, reports) = (&self.run.end, self.folder.path().to_owned());
        if end.reason == Ending::DiskFull {
            return Err(InputError::DiskFull { ending: end.description.clone(), reports }.into());
        }
        let has_failed =
            matches!(end.reason, Ending::QemuFailed | Ending::FailurePattern | Ending::Garbled);
        let (window, overflow) = (profile.window(), profile.overflow());
        let cause = match (window.outstanding(), &window.stopped_early, &window.spec.unentered) {
            _ if overflow.is_some() => overflow.unwrap_or_default(),
            _ if has_failed => end.description.clone(),
            (Some(missing), Some(stop), _) => {
                format!("{missing} had not appeared when the stop {stop} did")
            }
            (_, _, Some(unentered)) => format!("{unentered}; {}", end.description),
            (Some(missing), ..) => format!("{missing} never appeared; {}", end.description),
            (None, ..) if window.awaits_prompt() && self.has_timed_out_in_command() => format!(
                "the shell was not back after the typed command when {}; if the command is only slow, \
                 raise --timeout, or end it with --workload-timeout",
                end.description
            ),
            (None, ..) => match profile.gap().or(self.wrong_status()) {
                Some(cause) => cause,
                None => return Ok(()),
            },
        };
        let qemu_said = qemu_log_tail(&reports).filter(|_| end.reason == Ending::QemuFailed);
        let last_lines = self.last_lines.clone();
        Err(GuestError::Failed { cause, qemu_said, last_lines, reports }.into())
    }

    fn has_timed_out_in_command(&self) -> bool {
        let returned = self.run.window.typing.as_ref().map(|typing| typing.returned);
        self.run.end.reason == Ending::Timeout && returned == Some(PromptReturn::Unproven)
    }

    /// Says how the guest's end differs from what `--guest-status` asks for, if it does.
    fn wrong_status(&self) -> Option<String> {
        let (end, wanted) = (&self.run.end, self.run.request.as_ref()?.guest_status?);
        let is_users_doing = matches!(end.reason, Ending::Interrupted | Ending::Stopped);
        let is_status_unknown = end.reason == Ending::GuestExited && end.qemu_exit_status.is_none();
        let is_met = match end.of_guest() {
            GuestEnd::Running => end.has_command_with_status,
            other => other == GuestEnd::Status(wanted),
        };
        (!is_met && !is_users_doing && !is_status_unknown)
            .then(|| format!("the guest was to end with status {wanted}, but {}", end.description))
    }
}

/// The end of what QEMU wrote to its standard error.
pub(super) fn qemu_log_tail(folder: &Path) -> Option<String> {
    let log = fs::read(folder.join(QEMU_LOG)).ok()?;
    let log = String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]);
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).map(printable).collect();
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(8)..].join("\n    "))
}

/// Whether the guest ran at all. A QEMU that cannot start exits with a status that a guest can set too,
/// so the answer is taken from the recording.
pub fn guest_ran(recording: &Path, is_interrupted: bool) -> bool {
    let Ok(mut reader) = open_recording(recording) else { return false };
    // A run that starts paused may have more than one summary.
    let mut has_summary = false;
    while let Ok(Some(record)) = reader.next_record() {
        match record {
            Record::Module(_) => {}
            Record::Summary(summary) if summary.micros == 0 => has_summary = true,
            _ => return true,
        }
    }
    // A recording with no summary is of a QEMU that was killed, perhaps with the guest running. But Ctrl-C
    // kills QEMU only before it has signal handlers, which is before the guest starts.
    !has_summary && !is_interrupted
}
