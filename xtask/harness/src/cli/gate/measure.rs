//! Builds and runs one case, in the user's folder or in another commit's.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::{Commit, find_event};
use rustix::process::Signal;
use wait_timeout::ChildExt;

use crate::cli::reruns::Reruns;
use crate::cli::terminal::Terminal;
use crate::error::{Error, GuestError, InputError};
use crate::job::{Case, Job, RecordFlags, Sources, Surroundings, build_command, build_outcome};
use crate::qemu::Watchdog;
use crate::record::Recorder;
use crate::store::{Stamp, Store};
use crate::supervise::Observer;

/// How soon Ctrl-C is noticed during a build, and how long the build then has to end.
const POLL: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(2);

pub struct Task<'a> {
    pub case: &'a Case,
    /// What the user sees it as.
    pub title: String,
    pub schedules: Option<u32>,
    pub commit: Option<Commit>,
    /// Those of another commit's work tree.
    pub surroundings: Option<&'a Surroundings>,
    /// The run folder.
    pub out: PathBuf,
}

pub struct Measured {
    pub snapshot: Snapshot,
    /// The guest's files as they were built, the kernel first.
    pub inputs: Vec<Stamp>,
}

impl Task<'_> {
    pub fn measure(&self, terminal: &mut Terminal) -> Result<Measured, Error> {
        let job = self.job(false, terminal)?;
        let recorder = Recorder::prepare(&job)?;
        self.run(&recorder, inputs(&recorder), terminal)
    }

    /// Runs the case's build, unless `is_built`.
    pub fn job(&self, is_built: bool, terminal: &Terminal) -> Result<Job, Error> {
        if terminal.is_interrupted() {
            return Err(InputError::Interrupted.into());
        }
        if let Some((script, place)) = self.case.build.as_ref().zip(self.surroundings)
            && !is_built
        {
            build_elsewhere(script, place, terminal)?;
        }
        let mut typed = RecordFlags::default();
        typed.sampling.schedules = self.schedules;
        let sources = Sources {
            typed,
            case: Some(self.case),
            is_built: is_built || self.surroundings.is_some(),
            commit: self.commit.clone(),
            surroundings: self.surroundings.cloned(),
            ..Sources::default()
        };
        let job = sources.into_job()?;
        for event in self.case.limits.iter().filter_map(|limit| limit.event.as_ref()) {
            find_event(event, &job.sampling.event_names())?;
        }
        Ok(job)
    }

    /// Fails unless every schedule ran whole.
    pub fn run(
        &self,
        recorder: &Recorder,
        inputs: Vec<Stamp>,
        terminal: &mut Terminal,
    ) -> Result<Measured, Error> {
        let job = recorder.job;
        let mut recorded = recorder.record(&self.out, &Store::default(), terminal)?;
        recorded.run.compared_with = job.options.comparison_flags();
        recorded.run.save()?;
        let profile = recorded.report(&job.options)?;
        let snapshot = recorded.verdict(&profile).and_then(|()| {
            Reruns { recorder, first: &mut recorded, profile: &profile, terminal }.schedules()
        });
        let snapshot = snapshot.and_then(|snapshot| match &snapshot {
            _ if terminal.is_interrupted() => Err(InputError::Interrupted.into()),
            Snapshot { flaw: Some(flaw), .. } => Err(GuestError::NotWhole(flaw.clone()).into()),
            _ => Ok(snapshot),
        });
        // The cautions come with the verdict.
        let mut warnings = profile.warnings().to_vec();
        warnings.retain(|warning| !snapshot.iter().any(|it| it.cautions.contains(warning)));
        terminal.warn(&warnings);
        Ok(Measured { snapshot: snapshot?, inputs })
    }
}

pub fn inputs(recorder: &Recorder) -> Vec<Stamp> {
    recorder.input_files().iter().filter_map(|file| Stamp::of(file)).collect()
}

/// The work tree goes when qperf does, so the build must never outlast qperf.
fn build_elsewhere(script: &str, place: &Surroundings, terminal: &Terminal) -> Result<(), Error> {
    let (watchdog, mut command) = (Watchdog::patient()?, build_command(script));
    place.apply(&mut command);
    let status = command.process_group(watchdog.group()).spawn().and_then(|mut build| {
        while build.wait_timeout(POLL)?.is_none() {
            if terminal.is_interrupted() {
                watchdog.signal_group(Signal::TERM);
                build.wait_timeout(GRACE)?;
                watchdog.signal_group(Signal::KILL);
            }
        }
        build.wait()
    });
    match terminal.is_interrupted() {
        true => Err(InputError::Interrupted.into()),
        false => build_outcome(script, status),
    }
}
