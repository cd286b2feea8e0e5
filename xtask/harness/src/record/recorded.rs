//! A run that has ended: its reports, and whether it went as it should.

use std::fs;
use std::path::Path;

use qperf_analyzer::internal::{Ending, Run, printable, report_files, report_names};
use qperf_analyzer::{ElfArgument, Options, Profile};

use crate::error::Error;
use crate::store::{QEMU_LOG, RunFolder};

pub struct Recorded {
    pub folder: RunFolder,
    pub run: Run,
    pub last_lines: Vec<String>,
}

impl Recorded {
    /// Writes every report, in place of any that are there.
    pub fn report(
        &mut self,
        more_elfs: &[ElfArgument],
        options: &Options,
    ) -> Result<Profile, Error> {
        let profile = Profile::of_run(&self.run, more_elfs, options)?;
        let names = report_names();
        self.folder.ensure_free(&names)?;
        self.folder.remove(|name| names.iter().any(|report| report == name))?;
        match report_files(&profile, &self.run, |name, content| self.folder.write(name, content)) {
            Ok(()) => Ok(profile),
            Err(error) => Err(Error::Reports { cause: error.into(), run: self.run.folder.clone() }),
        }
    }

    /// Fails if the guest did, or the disk.
    pub fn verdict(&self, profile: &Profile) -> Result<(), Error> {
        let end = &self.run.end;
        if end.reason == Ending::DiskFull {
            return Err(Error::Input(format!(
                "{}; free some space, or choose another disk with --out\n  reports for what did run: {}",
                end.description,
                self.folder.path().display()
            )));
        }
        let has_failed = matches!(end.reason, Ending::QemuFailed | Ending::FailurePattern);
        let mut message = match profile.window().outstanding() {
            _ if has_failed => end.description.clone(),
            Some(missing) => match &profile.window().stopped_early {
                Some(stop) => format!("{missing} had not appeared when the stop {stop} did"),
                None => format!("{missing} never appeared; {}", end.description),
            },
            None => return Ok(()),
        };
        if let Some(said) =
            last_words(self.folder.path()).filter(|_| end.reason == Ending::QemuFailed)
        {
            message += &format!("\n  QEMU said: {said}");
        }
        for (index, line) in self.last_lines.iter().enumerate() {
            let shown: String = line.chars().take(200).collect();
            message += &format!(
                "{}\n    {}",
                if index == 0 { "\n  last console lines:" } else { "" },
                printable(&shown)
            );
        }
        Err(Error::Guest(format!(
            "{message}\n  reports for what did run: {}",
            self.folder.path().display()
        )))
    }
}

/// The end of what QEMU wrote to its standard error.
pub(super) fn last_words(folder: &Path) -> Option<String> {
    let log = fs::read(folder.join(QEMU_LOG)).ok()?;
    let log = String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]);
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).map(printable).collect();
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(8)..].join("\n    "))
}
