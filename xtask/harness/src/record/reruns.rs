//! Runs a job again and gathers all its runs into one measurement. A rerun is either unchanged, or
//! under another *schedule*: a different fixed timing of a deterministic run.

use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{Measurement, SCHEDULES_FILE, VarianceSearch};

use super::recorded::Recorded;
use super::recorder::Recorder;
use crate::error::Error;
use crate::supervise::Observer;

/// The runs that follow a job's first. A rerun's files are kept only if it fails.
pub struct Reruns<'a> {
    pub recorder: &'a Recorder<'a>,
    pub first: &'a mut Recorded,
    /// The first run's profile, under the job's options.
    pub profile: &'a Profile,
    pub observer: &'a mut dyn Observer,
}

impl Reruns<'_> {
    /// Makes `count` runs in all, each under its own schedule, and stores their figures.
    pub fn schedules(mut self, count: u32) -> Result<Measurement, Error> {
        let runs = (1..count).map(|it| (it, format!("schedule-{it}")));
        let measurement = self.record_each(runs, |_, _, _| Ok(()))?;
        if measurement.runs.len() > 1 {
            let flags = self.recorder.job.options.comparison_flags();
            self.first.run.compared_with.clone_from(&flags);
            self.first.run.save()?;
            self.first.folder.write(SCHEDULES_FILE, measurement.to_schedules(flags).as_bytes())?;
        }
        Ok(measurement)
    }

    /// Records and measures each of `runs`, which is a schedule and a name for its folder. `inspect` gets
    /// each run before its files are removed, numbered from 2. After Ctrl-C, the runs that had ended count.
    pub fn record_each(
        &mut self,
        runs: impl Iterator<Item = (u32, String)>,
        mut inspect: impl FnMut(u32, &Recorded, &Profile) -> Result<(), Error>,
    ) -> Result<Measurement, Error> {
        let Self { recorder, first, profile, observer } = self;
        let (mut measurement, mut search) = (Measurement::of_run(profile, &first.run)?, None);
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
                search.get_or_insert_with(|| VarianceSearch::of(profile)).add(&next);
            }
            recorded.folder.discard()?;
        }
        Ok(Measurement { variance_sources: search.and_then(|it| it.sources()), ..measurement })
    }
}
