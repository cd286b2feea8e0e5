//! `--repeat` and `--schedules`: run a job again, as it is or shifted, and say how much the figures
//! moved.

use qperf_analyzer::Profile;
use qperf_analyzer::internal::compare::{Carriers, Parting, SCHEDULES_FILE, Schedules, Snapshot};
use qperf_analyzer::internal::text::json;
use serde::Serialize;

use super::spreads::{EventSpreads, Spreads};
use super::terminal::Terminal;
use crate::error::Error;
use crate::record::{Recorded, Recorder};
use crate::store::Store;
use crate::supervise::Observer;

const REPEAT_FILE: &str = "repeat.json";

/// The runs that follow a job's first. Only the first is kept, unless another fails.
pub struct Reruns<'a> {
    pub recorder: &'a Recorder<'a>,
    pub first: &'a mut Recorded,
    /// The first run's, under the job's options.
    pub profile: &'a Profile,
    pub terminal: &'a mut Terminal,
}

#[derive(Serialize)]
struct Repeats<'a> {
    version: u32,
    runs: usize,
    #[serde(flatten)]
    first: &'a EventSpreads,
    other_events: &'a [EventSpreads],
    #[serde(skip_serializing_if = "Option::is_none")]
    parting: Option<PartingRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suggested_ignore: Option<Carriers>,
}

/// The run that parts soonest from the first.
#[derive(Serialize)]
struct PartingRun {
    run: u32,
    #[serde(flatten)]
    place: Parting,
}

impl Reruns<'_> {
    /// Makes `count` runs in all, each as the first.
    pub fn repeat(mut self, count: u32) -> Result<(), Error> {
        let (first_run, first_profile) = (self.first.run.clone(), self.profile);
        let mut parting = None::<PartingRun>;
        let runs = (2..=count).map(|number| (0, format!("repeat-{number}")));
        let spreads = self.record_each(runs, |run, recorded, profile, _| {
            if let Some(place) =
                Parting::find([(&first_run, first_profile), (&recorded.run, profile)])?
                && parting.as_ref().is_none_or(|so_far| place.is_earlier_than(&so_far.place))
            {
                parting = Some(PartingRun { run, place });
            }
            Ok(())
        })?;

        let suggested_ignore = spreads.carriers();
        self.terminal.print(&spreads.describe("runs", suggested_ignore.as_ref()));
        if let Some(PartingRun { run, place }) = &parting {
            self.terminal.print(&format!("\n{}", place.describe([1, *run])));
        }
        let (runs, first, other_events) = (spreads.runs, &spreads.events[0], &spreads.events[1..]);
        let repeats = Repeats { version: 1, runs, first, other_events, parting, suggested_ignore };
        self.first.folder.write(REPEAT_FILE, json(&repeats).as_bytes())
    }

    /// Runs the job's other schedules, if it has any, and gives the means of all.
    pub fn schedules(mut self) -> Result<Snapshot, Error> {
        let job = self.recorder.job;
        let first = Snapshot::of_run(self.profile, &self.first.run);
        if job.sampling.schedules == 1 {
            return Ok(first);
        }
        let mut schedules = Schedules::new(job.options.comparison_flags());
        schedules.add(&first);
        let runs = (1..job.sampling.schedules).map(|it| (it, format!("schedule-{it}")));
        let spreads = self.record_each(runs, |_, _, _, snapshot| {
            schedules.add(snapshot);
            Ok(())
        })?;
        if schedules.count() == 1 {
            return Ok(first);
        }

        schedules.suggested_ignore = spreads.carriers();
        self.terminal.print(&spreads.describe("schedules", schedules.suggested_ignore.as_ref()));
        self.first.run.compared_with = job.options.comparison_flags();
        self.first.run.save()?;
        self.first.folder.write(SCHEDULES_FILE, schedules.to_json().as_bytes())?;
        Ok(schedules.average(first))
    }

    /// Each of `runs` is a schedule and a name for its folder. `take` gets the run's number, counting
    /// the first as 1, while its files are still there. Ctrl-C keeps the runs that had ended.
    fn record_each(
        &mut self,
        runs: impl Iterator<Item = (u32, String)>,
        mut take: impl FnMut(u32, &Recorded, &Profile, &Snapshot) -> Result<(), Error>,
    ) -> Result<Spreads, Error> {
        let Self { recorder, first, profile, terminal } = self;
        let options = &recorder.job.options;
        let mut spreads = Spreads::new(Snapshot::of_run(profile, &first.run), profile);
        terminal.hide_console();
        for (number, (schedule, name)) in (2..).zip(runs) {
            if terminal.is_interrupted() {
                break;
            }
            let folder = first.folder.path().join(name);
            let mut recorded =
                recorder.record_schedule(schedule, &folder, &Store::default(), *terminal)?;
            let profile = Profile::of_run(&recorded.run, &[], options)?;
            if !terminal.is_interrupted() {
                if let Err(failure) = recorded.verdict(&profile) {
                    return recorded.write_reports(&profile).and(Err(failure));
                }
                let snapshot = Snapshot::of_run(&profile, &recorded.run);
                take(number, &recorded, &profile, &snapshot)?;
                spreads.add(&snapshot, &profile);
            }
            recorded.folder.discard()?;
        }
        Ok(spreads)
    }
}
