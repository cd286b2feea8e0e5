//! Builds and runs the cases of one side, which is the base or the change, and gives their figures.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, thread};

use itertools::Itertools;
use qperf_analyzer::internal::compare::Measurement;
use qperf_analyzer::internal::run::{Commit, Run, find_event};
use xxhash_rust::xxh3::Xxh3;

use super::fitness::fitness;
use crate::error::{Error, InputError, QemuError};
use crate::git::Repository;
use crate::job::{AUTO_SCHEDULES, Case, Job, Layer, Sources};
use crate::record::{Recorded, Recorder, Reruns};
use crate::sides::{Workspace, refuse_stale_kernel};
use crate::store::{RunFolder, Stamp, Store, build_stamp};
use crate::supervise::Observer;

/// If figures can vary and the user has named no number of runs, a side gets each of these numbers in
/// turn, until the verdict is sure.
pub const SCHEDULES: [u32; 3] = [5, 10, 20];

/// The flags that apply to every case.
#[derive(Clone, Copy)]
pub struct Settings {
    /// How many times each case runs, each time under another fixed timing, or *schedule*.
    pub schedules: Option<u32>,
    /// How many guests may run at a time.
    pub jobs: usize,
    /// Cached results and earlier builds may be reused.
    pub uses_cache: bool,
}

pub struct Runner<'a> {
    pub settings: Settings,
    /// The private folder in which commits are built. Without one, the current folder is used.
    pub workspace: Option<&'a Workspace<'a>>,
    pub commit: Option<Commit>,
    /// The side is an earlier commit, for which a result that the history has cached will do.
    pub is_past: bool,
}

pub struct Task<'a> {
    pub case: &'a Case,
    /// The run folder.
    pub out: PathBuf,
    /// The number of runs, if neither the case nor the command line has a number.
    pub runs: u32,
    /// What was measured of the same build before, to which the runs that it lacks are added.
    pub earlier: Option<&'a Measurement>,
}

/// Shows what the gate is doing, and notices Ctrl-C.
pub type Progress<'a> = &'a mut (dyn Observer + Sync);
type Measured = Result<Measurement, Error>;

impl Settings {
    /// The number of runs that the user has asked for.
    pub fn schedules_of(self, case: &Case) -> Option<u32> {
        self.schedules.or(case.flags.sampling.schedules).filter(|&count| count != AUTO_SCHEDULES)
    }
}

impl<'w> Runner<'w> {
    /// A runner for the earlier commit `id`, which must be in the workspace.
    pub fn of_past(settings: Settings, workspace: &'w Workspace, id: &str) -> Self {
        let commit = Some(Commit { id: id.into(), dirty: false });
        Self { settings, workspace: Some(workspace), commit, is_past: true }
    }

    /// Gives each task's outcome under its case's name, and fails as a whole only on Ctrl-C.
    pub fn measure_all(
        &self,
        tasks: &[Task],
        progress: Progress,
    ) -> Result<BTreeMap<String, Measured>, Error> {
        let threads = self.settings.jobs.min(tasks.len());
        let mut outcomes = BTreeMap::new();
        if threads > 1 {
            outcomes = self.measure_side_by_side(tasks, threads, progress);
        }
        for task in tasks {
            outcomes.entry(task.case.name.clone()).or_insert_with_key(|name| {
                if threads > 1 {
                    let reason = "another case rewrites its files or keeps its QEMU from starting";
                    progress.message(&format!("case {name} runs alone, as {reason}"));
                }
                self.measure(task, progress)
            });
        }
        check_interrupt(progress)?;
        Ok(outcomes)
    }

    pub fn measure(&self, task: &Task, progress: Progress) -> Measured {
        let job = self.build(task.case, false, progress)?;
        self.run(task, &self.prepare(task.case, &job)?, progress)
    }

    /// Builds the cases one after another, as they share a folder, and then runs them in parallel.
    /// A task that must run alone gets no outcome.
    fn measure_side_by_side(
        &self,
        tasks: &[Task],
        threads: usize,
        progress: Progress,
    ) -> BTreeMap<String, Measured> {
        let stamps = |it: &Recorder| it.input_files().iter().map(|it| Stamp::of(it)).collect_vec();
        let jobs = Vec::from_iter(tasks.iter().map(|_| OnceCell::new()));
        // Dropping a recorder lets its launcher, such as `make`, go on and perhaps remove files that
        // another case needs. So `prepared` keeps every recorder until all runs have ended.
        let (mut prepared, mut outcomes, mut last_build) = (Vec::new(), BTreeMap::new(), None);
        for (task @ Task { case, .. }, cell) in tasks.iter().zip(&jobs) {
            let job = self.build(case, last_build == Some(&case.build), progress);
            last_build = job.is_ok().then_some(&case.build);
            match job.and_then(|job| self.prepare(case, cell.get_or_init(|| job))) {
                Ok(recorder) => prepared.push((task, stamps(&recorder), recorder)),
                Err(error) => _ = outcomes.insert(case.name.clone(), Err(error)),
            }
        }
        progress.progress(&format!("running {threads} cases at a time"));
        let (queue, progress) = (Mutex::new(prepared.iter_mut()), &*progress);
        let next = || queue.lock().expect("taking a task cannot panic").next();
        let work = || {
            let untouched =
                std::iter::from_fn(next).filter(|(_, built, recorder)| stamps(recorder) == *built);
            Vec::from_iter(untouched.map(|(task, _, recorder)| {
                (task.case.name.clone(), self.run(task, recorder, &mut Quiet(progress)))
            }))
        };
        thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            let results = workers.into_iter().map(|it| it.join().expect("a run does not panic"));
            // QEMU does not start if another QEMU has its port or writes its disk.
            let collided =
                |it: &Measured| matches!(it, Err(Error::Qemu(QemuError::DidNotStart { .. })));
            outcomes.extend(results.flatten().filter(|(_, outcome)| !collided(outcome)));
        });
        outcomes
    }

    /// Runs the case's `build` command, unless `is_built`, and gives the job that boots the result.
    fn build(&self, case: &Case, is_built: bool, progress: Progress) -> Result<Job, Error> {
        check_interrupt(progress)?;
        let commit = self.workspace.and(self.commit.as_ref());
        let place = commit.map(|commit| format!(" at {commit}")).unwrap_or_default();
        progress.message(&format!("building and running case {}{place}", case.name));
        let mut given = Layer::default();
        if let Some(count) = self.settings.schedules {
            given.set(
                "schedules",
                [if count == AUTO_SCHEDULES { "auto".into() } else { count.to_string() }],
            );
        }
        let file = match self.workspace {
            Some(workspace) => workspace.build(case, is_built, || progress.is_interrupted())?.keys,
            None => case.keys.clone(),
        };
        let surroundings = self.workspace.map(|it| it.surroundings.clone());
        let commit = self.commit.clone();
        let job = Sources { given, file, commit, surroundings, ..Sources::default() }.into_job()?;
        if self.workspace.is_none() && !is_built {
            case.run_build()?;
        }
        for event in case.limits.iter().filter_map(|limit| limit.key.event()) {
            find_event(event, &job.sampling.event_names())?;
        }
        Ok(job)
    }

    /// Finds what QEMU will boot, and checks that this side's build made it.
    fn prepare<'a>(&self, case: &Case, job: &'a Job) -> Result<Recorder<'a>, Error> {
        let Some(workspace) = self.workspace else {
            let recorder = Recorder::prepare(job)?;
            // A prebuilt kernel is not checked, as a fresh checkout makes every header newer.
            if case.build.is_some() || recorder.has_launcher() {
                recorder.binaries().next().map_or(Ok(()), refuse_stale_kernel)?;
            }
            return Ok(recorder);
        };
        let recorder = Recorder::prepare(job).map_err(|error| workspace.explain(error))?;
        workspace.audit(&recorder.input_files(), recorder.binaries())?;
        Ok(recorder)
    }

    fn run(&self, task: &Task, recorder: &Recorder, observer: &mut dyn Observer) -> Measured {
        let (job, name, store) = (recorder.job, &task.case.name, Store::default());
        let is_stated = self.settings.schedules_of(task.case).is_some();
        let runs = if is_stated { job.sampling.schedule_count() } else { task.runs };
        // A change that is committed is often the base of the next check.
        let is_commit =
            self.workspace.is_some() && self.commit.as_ref().is_some_and(|it| !it.dirty);
        let key = if is_commit { cache_key(task.case, recorder) } else { None };
        if self.settings.uses_cache
            && self.is_past
            && let Some((commit, key)) = self.commit.as_ref().zip(key)
            && let Some(cached) = store.history().cached(name, commit, key)
            && (cached.schedules() == runs || !is_stated && cached.schedules() > runs)
        {
            // A run folder that another commit left must not pass for this commit's.
            if Run::open(&task.out).is_ok_and(|run| run.commit != self.commit) {
                RunFolder::lock(&task.out)?.discard()?;
            }
            observer.message("its result is cached, as the same files would boot");
            return Ok(cached);
        }
        // A cached result has only a summary of its runs, to which no run can be added.
        let (first, earlier) = &mut match task.earlier.filter(|it| it.origin.folder.is_some()) {
            Some(earlier) => (Recorded::open(&task.out)?, earlier.clone()),
            None => record_first(recorder, &task.out, observer)?,
        };
        let measurement =
            Reruns { recorder, first, observer }.schedules(std::mem::take(earlier), runs)?;
        if is_commit && fitness(None, &measurement).is_empty() && !observer.is_interrupted() {
            let is_flawless = measurement.flaws().next().is_none();
            add_to_history(name, &measurement, if is_flawless { key } else { None }, observer);
        }
        Ok(measurement)
    }
}

/// Makes a side's first run, which is the one that keeps its recording and gets reports.
fn record_first(
    recorder: &Recorder,
    out: &Path,
    observer: &mut dyn Observer,
) -> Result<(Recorded, Measurement), Error> {
    let (mut first, options) = (recorder.record(out, observer)?, &recorder.job.options);
    first.run.compared_with = options.comparison_flags();
    first.run.save()?;
    let profile = first.report(options)?;
    first.verdict(&profile)?;
    first.run.warnings.iter().for_each(|it| observer.message(&format!("note: {it}")));
    let measurement = Measurement::of_run(&profile, &first.run)?;
    Ok((first, measurement))
}

/// The number of runs that follows `runs`, if there is one.
pub fn more_runs(runs: u32) -> Option<u32> {
    SCHEDULES.into_iter().find(|&more| more > runs)
}

/// Fails if the user has pressed Ctrl-C.
pub fn check_interrupt(progress: Progress) -> Result<(), InputError> {
    if progress.is_interrupted() { Err(InputError::Interrupted) } else { Ok(()) }
}

/// A digest of the case, qperf, QEMU's command and every file that QEMU opens. A run whose figures
/// depend on more than those has no key.
fn cache_key(case: &Case, recorder: &Recorder) -> Option<u64> {
    let mut hasher = Xxh3::new();
    (&case.keys, build_stamp(), recorder.closed_system()?).hash(&mut hasher);
    for path in recorder.input_files() {
        let mut file = io::BufReader::with_capacity(1 << 20, fs::File::open(path).ok()?);
        io::copy(&mut file, &mut hasher).ok()?;
    }
    Some(hasher.digest())
}

/// Adds a run to the case's history. No verdict depends on that, so a failure is only a note.
pub fn add_to_history(
    case: &str,
    run: &Measurement,
    key: Option<u64>,
    observer: &mut dyn Observer,
) {
    if let Ok(repository) = Repository::find()
        && let Err(error) = Store::default().history().add(case, run, &repository, key)
    {
        observer.message(&format!("note: the run is missing from the history: {error}"));
    }
}

/// Shows nothing of a run that goes on beside others, but still notices Ctrl-C.
struct Quiet<'a>(&'a (dyn Observer + Sync));

impl Observer for Quiet<'_> {
    fn console_line(&mut self, _: &str) {}
    fn progress(&mut self, _: &str) {}
    fn message(&mut self, _: &str) {}

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }
}
