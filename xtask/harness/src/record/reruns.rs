//! Runs a job again and gathers all its runs into one measurement. A rerun is either unchanged, or
//! under another *schedule*: a different fixed timing of a deterministic run.

use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{Measurement, SCHEDULES_FILE};

use super::recorded::Recorded;
use super::recorder::Recorder;
use crate::error::Error;
use crate::store::RunFolder;
use crate::supervise::Observer;

/// The runs that follow a job's first. A rerun's files are kept only if it fails.
pub struct Reruns<'a> {
    pub recorder: &'a Recorder<'a>,
    pub first: &'a mut Recorded,
    pub observer: &'a mut dyn Observer,
}

impl Reruns<'_> {
    /// Adds runs to `measurement` until it has `count`, each under its own schedule, and stores their figures.
    pub fn schedules(
        mut self,
        mut measurement: Measurement,
        count: u32,
    ) -> Result<Measurement, Error> {
        let runs = (measurement.schedules()..count).map(|it| (it, format!("schedule-{it}")));
        self.record_each(&mut measurement, runs, |_, _, _| Ok(()))?;
        if measurement.runs.len() > 1 {
            if measurement.may_be_paced() && !self.observer.is_interrupted() {
                self.find_paced_loops(&mut measurement)?;
            }
            let flags = self.recorder.job.options.comparison_flags();
            self.first.run.compared_with.clone_from(&flags);
            self.first.run.save()?;
            self.first.folder.write(SCHEDULES_FILE, measurement.to_schedules(flags).as_bytes())?;
        }
        Ok(measurement)
    }

    /// Runs the job on a slower processor, where a loop that the clock paces makes fewer rounds. A guest
    /// may fail there although it is sound, and then nothing is learnt.
    fn find_paced_loops(&mut self, measurement: &mut Measurement) -> Result<(), Error> {
        let folder = self.first.folder.path().join("slower");
        let Ok(recorded) = self.recorder.record_slower(&folder, self.observer) else {
            return RunFolder::lock(&folder)?.discard();
        };
        let profile = Profile::of_run(&recorded.run, &[], &self.recorder.job.options)?;
        if recorded.verdict(&profile).is_ok() {
            measurement.find_paced(&Measurement::of_run(&profile, &recorded.run)?);
        }
        recorded.folder.discard()
    }

    /// Records each of `runs`, which is a schedule and a name for its folder, and adds it to `measurement`.
    /// `inspect` gets each run before its files are removed, numbered from 2. After Ctrl-C, the runs that
    /// had ended count.
    pub fn record_each(
        &mut self,
        measurement: &mut Measurement,
        runs: impl Iterator<Item = (u32, String)>,
        mut inspect: impl FnMut(u32, &Recorded, &Profile) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { recorder, first, observer, .. } = self;
        for (number, (schedule, name)) in (2..).zip(runs) {
            if observer.is_interrupted() {
                break;
            }
            let folder = first.folder.path().join(name);
            let mut recorded = recorder.record_schedule(schedule, &folder, *observer)?;
            let next = Profile::of_run(&recorded.run, &[], &recorder.job.options)?;
            if !observer.is_interrupted() {
                if let Err(failure) = recorded.verdict(&next) {
                    return recorded.write_reports(&next).and(Err(failure));
                }
                inspect(number, &recorded, &next)?;
                measurement.add(Measurement::of_run(&next, &recorded.run)?);
            }
            recorded.folder.discard()?;
        }
        Ok(())
    }
}
