//! Builds and runs the cases of one side.

use std::cell::OnceCell;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, thread};

use qperf_analyzer::internal::compare::Measurement;
use qperf_analyzer::internal::run::{Commit, Run, find_event};
use xxhash_rust::xxh3::Xxh3;

use super::fitness::fitness;
use crate::error::{Error, InputError, QemuError};
use crate::git::Repository;
use crate::job::{Case, Job, Layer, Sources};
use crate::record::{Recorder, Reruns};
use crate::sides::{Workspace, audit_in_place};
use crate::store::{RunFolder, Stamp, Store, build_stamp};
use crate::supervise::Observer;

/// The runs that a side gets if its figures can vary and its case does not say how many.
pub const SCHEDULES: u32 = 5;

/// What the command line says of every case.
#[derive(Clone, Copy)]
pub struct Settings {
    pub schedules: Option<u32>,
    pub jobs: usize,
    /// Results and builds that were kept may be used again.
    pub uses_cache: bool,
}

pub struct Bench<'a> {
    pub settings: Settings,
    /// Without one, cases are built and run in the current folder.
    pub workspace: Option<&'a Workspace<'a>>,
    pub commit: Option<Commit>,
    /// The side is an earlier commit, whose results the history keeps for later checks.
    pub is_past: bool,
}

pub struct Task<'a> {
    pub case: &'a Case,
    /// The run folder.
    pub out: PathBuf,
    /// The number of runs, if neither the case nor the command line has one.
    pub runs: u32,
}

pub type Shown<'a> = &'a mut (dyn Observer + Sync);
type Measured = Result<Measurement, Error>;

impl Settings {
    pub fn leaves_runs_open(self, case: &Case) -> bool {
        self.schedules.or(case.flags.sampling.schedules).is_none()
    }
}

impl Bench<'_> {
    /// Gives an outcome for each task, and fails as a whole only on Ctrl-C.
    pub fn measure(&self, tasks: &[Task], observer: Shown) -> Result<Vec<Measured>, Error> {
        let mut early = match self.settings.jobs.min(tasks.len()) {
            0 | 1 => Vec::new(),
            threads => self.side_by_side(tasks, threads, observer),
        };
        let measure = |(index, task): (usize, &Task)| match early.get_mut(index).map(Option::take) {
            Some(Some(outcome)) => outcome,
            tried => {
                if tried.is_some() {
                    observer.note(&format!(
                        "case {} runs alone, as another rewrites its files or keeps its QEMU from starting",
                        task.case.name
                    ));
                }
                let job = self.job(task, false, observer)?;
                self.run(task, &self.prepare(task.case, &job)?, observer)
            }
        };
        let outcomes = tasks.iter().enumerate().map(measure).collect();
        if observer.is_interrupted() { Err(InputError::Interrupted.into()) } else { Ok(outcomes) }
    }

    /// Builds share a folder, so they go one after another. A task that must run alone has no outcome.
    fn side_by_side(
        &self,
        tasks: &[Task],
        threads: usize,
        observer: Shown,
    ) -> Vec<Option<Measured>> {
        let stamps =
            |it: &Recorder| Vec::from_iter(it.input_files().iter().map(|it| Stamp::of(it)));
        let jobs = Vec::from_iter(tasks.iter().map(|_| OnceCell::new()));
        // The launchers go on only after all runs, as their last steps may remove what others need.
        let (mut slots, mut last_build) = (Vec::new(), None);
        for (task, cell) in tasks.iter().zip(&jobs) {
            let job = self.job(task, last_build == Some(&task.case.build), observer);
            last_build = job.is_ok().then_some(&task.case.build);
            slots.push(
                match job.and_then(|job| self.prepare(task.case, cell.get_or_init(|| job))) {
                    Ok(recorder) => (task, Some((stamps(&recorder), recorder)), None),
                    Err(error) => (task, None, Some(Err(error))),
                },
            );
        }
        observer.progress(&format!("running {threads} cases at a time"));
        let (queue, observer) = (Mutex::new(slots.iter_mut()), &*observer);
        let next = || queue.lock().expect("taking a task cannot panic").next();
        let work = || {
            while let Some((task, prepared, outcome)) = next() {
                let Some((_, recorder)) = prepared.as_ref().filter(|it| stamps(&it.1) == it.0)
                else {
                    continue;
                };
                // Two QEMUs cannot have one port, or write one disk.
                *outcome = Some(self.run(task, recorder, &mut Quiet(observer)))
                    .filter(|it| !matches!(it, Err(Error::Qemu(QemuError::DidNotStart { .. }))));
            }
        };
        thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
        slots.into_iter().map(|(.., outcome)| outcome).collect()
    }

    /// Runs the case's build, unless `is_built`.
    fn job(&self, task: &Task, is_built: bool, observer: Shown) -> Result<Job, Error> {
        if observer.is_interrupted() {
            return Err(InputError::Interrupted.into());
        }
        let side =
            self.commit.iter().filter(|_| self.workspace.is_some()).map(|it| format!(" at {it}"));
        observer.note(&format!(
            "building and running case {}{}",
            task.case.name,
            String::from_iter(side)
        ));
        let (case, surroundings) =
            self.workspace.map(|it| it.adopt(task.case)).transpose()?.unzip();
        let case = case.as_ref().unwrap_or(task.case);
        let mut given = Layer::default();
        if let Some(count) = self.settings.schedules {
            given.set("schedules", [count.to_string()]);
        }
        let (file, commit) = (case.keys.clone(), self.commit.clone());
        let job = Sources { given, file, commit, surroundings, ..Sources::default() }.into_job()?;
        match (self.workspace, &case.build) {
            _ if is_built => {}
            (Some(workspace), Some(script)) => workspace
                .build(script, || observer.is_interrupted())
                .map_err(|it| workspace.explain(it))?,
            _ => case.run_build()?,
        }
        for event in task.case.limits.iter().filter_map(|limit| limit.event.as_ref()) {
            find_event(event, &job.sampling.event_names())?;
        }
        Ok(job)
    }

    fn prepare<'a>(&self, case: &Case, job: &'a Job) -> Result<Recorder<'a>, Error> {
        let Some(workspace) = self.workspace else {
            let recorder = Recorder::prepare(job)?;
            // A kernel that was built elsewhere may well be older than a fresh checkout.
            if case.build.is_some() || recorder.has_launcher() {
                audit_in_place(recorder.binaries().take(1))?;
            }
            return Ok(recorder);
        };
        let recorder = Recorder::prepare(job).map_err(|error| workspace.explain(error))?;
        workspace.audit(&recorder.input_files(), recorder.binaries())?;
        Ok(recorder)
    }

    fn run(&self, task: &Task, recorder: &Recorder, observer: &mut dyn Observer) -> Measured {
        let (job, name, history) = (recorder.job, &task.case.name, Store::default().history());
        let is_open = self.settings.leaves_runs_open(task.case);
        let runs = if is_open { task.runs } else { job.sampling.schedule_count() };
        let past = self.commit.as_ref().filter(|_| self.is_past);
        let key = past.and_then(|_| cache_key(task.case, recorder));
        let known = past.zip(key).and_then(|(commit, key)| history.reusable(name, commit, key));
        let suffices =
            |it: &Measurement| it.schedules() == runs || is_open && it.schedules() == SCHEDULES;
        if let Some(known) = known.filter(|it| self.settings.uses_cache && suffices(it)) {
            // A run of another commit must not pass for this one's.
            if Run::open(&task.out).is_ok_and(|run| run.commit != self.commit) {
                RunFolder::lock(&task.out)?.discard()?;
            }
            observer.note("its result is cached, as the same files would boot");
            return Ok(known);
        }
        let mut recorded = recorder.record(&task.out, &Store::default(), observer)?;
        recorded.run.compared_with = job.options.comparison_flags();
        recorded.run.save()?;
        let profile = recorded.report(&job.options)?;
        recorded.verdict(&profile)?;
        recorded.run.warnings.iter().for_each(|it| observer.note(&format!("note: {it}")));
        let first = &mut recorded;
        let measurement =
            Reruns { recorder, first, profile: &profile, observer }.schedules(runs)?;
        if past.is_some() && fitness(None, &measurement).is_empty() && !observer.is_interrupted() {
            let repeats = measurement.runs.iter().all(|run| run.flaws.is_empty());
            remember(name, &measurement, key.filter(|_| repeats), observer);
        }
        Ok(measurement)
    }
}

/// A digest of all that the figures follow from. A run that depends on more than that has none.
fn cache_key(case: &Case, recorder: &Recorder) -> Option<u64> {
    let mut hasher = Xxh3::new();
    (&case.keys, build_stamp(), recorder.closed_system()?).hash(&mut hasher);
    let add = |file: &Path| {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, fs::File::open(file)?), &mut hasher)
    };
    recorder
        .input_files()
        .iter()
        .map(PathBuf::as_path)
        .map(add)
        .collect::<Result<Vec<_>, _>>()
        .ok()?;
    Some(hasher.digest())
}

/// Adds to the case's history. No verdict depends on that, so a failure is only noted.
pub fn remember(
    case: &str,
    measurement: &Measurement,
    key: Option<u64>,
    observer: &mut dyn Observer,
) {
    let Some((repository, commit)) = Repository::find().ok().zip(measurement.commit.as_ref())
    else {
        return;
    };
    let facts = repository.facts(&commit.id).map_err(Error::from);
    if let Err(error) =
        facts.and_then(|it| Store::default().history().add(case, measurement, it, key))
    {
        observer.note(&format!("note: the run is missing from the history: {error}"));
    }
}

/// Shows nothing of a run that goes on beside others.
struct Quiet<'a>(&'a (dyn Observer + Sync));

impl Observer for Quiet<'_> {
    fn console_line(&mut self, _: &str) {}
    fn progress(&mut self, _: &str) {}
    fn note(&mut self, _: &str) {}

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }
}
