//! The figures of each case of `qperf.toml` at the commits that were measured. `runs --case` and `serve`
//! show them, and `check --base` uses them as a cache. One measurement is a *step*, which is stored as
//! a small JSON entry for listings, a whole baseline for comparisons, and its work if that is known.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qperf_analyzer::internal::compare::{BenchmarkCell, Comparison, Measurement, Origin, Work};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{StoredFormat, json, write_atomically};
use serde::{Deserialize, Serialize};

use super::files::children;
use crate::error::Error;
use crate::git::{CommitFacts, Repository};

const FORMAT: StoredFormat = StoredFormat { version: 1, max_bytes: 64 << 20, cure: "remove it" };
const WORK_EXTENSION: &str = "work";
/// Beyond this many steps of one case, the steps that were measured longest ago are removed.
const MAX_STEPS: usize = 100;

pub struct History {
    pub(super) root: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub commit: Commit,
    pub facts: CommitFacts,
    measured: SystemTime,
    /// The phase that `total` is for, which is the main phase of the first event.
    pub phase: String,
    pub unit: String,
    pub total: u64,
    /// By how much another measurement of the same cost could differ.
    pub error: u64,
    /// The part of `total` that did not wait, if that is known, and the total of the boot.
    pub work: Option<u64>,
    pub boot: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<BenchmarkCell>,
    /// The bytes of each figure of memory, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub memory: BTreeMap<String, u64>,
    /// The settings that shaped the figures. Steps that differ in them cannot be compared.
    pub measure: String,
    reuse: Option<Reuse>,
    /// The path of the step's baseline.
    #[serde(skip)]
    pub figures: PathBuf,
    /// The index of the step at the nearest ancestor commit, against which this step is shown.
    #[serde(skip)]
    pub ancestor: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Reuse {
    /// A hash of the booted files and of the settings. Another run with this key would
    /// give the same figures.
    key: u64,
}

impl History {
    /// Stores a measurement as a step, unless it has no commit. With a `key`, `cached` can find the step.
    pub fn add(
        &self,
        case: &str,
        measurement: &Measurement,
        repository: &Repository,
        key: Option<u64>,
    ) -> Result<(), Error> {
        let event = &measurement.events[0];
        let (Some(commit), Some(method), Some(baseline)) =
            (measurement.commit.clone(), &event.method, measurement.to_baseline(None))
        else {
            return Ok(());
        };
        let (folder, entry) = (self.root.join(case), self.entry(case, &commit, key.is_some()));
        let step = Step {
            facts: repository.facts(&commit.id)?,
            commit,
            measured: SystemTime::now(),
            phase: event.main_phase().into(),
            unit: method.unit.clone(),
            total: event.main().total.mean(),
            error: Comparison::new(measurement, measurement, false)?.main().total.error,
            work: event.main().work.as_ref().map(Work::mean),
            boot: event.phases.get("boot").map(|boot| boot.total.mean()),
            benchmarks: measurement.benchmark_cells(),
            memory: BTreeMap::from_iter(
                measurement
                    .memory_keys()
                    .map(|key| (measurement.name_of(key), measurement.scalars[key].mean())),
            ),
            measure: describe_settings(measurement),
            reuse: key.map(|key| Reuse { key }),
            ancestor: None,
            figures: entry.with_extension("toml"),
        };
        fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        // The old entry is removed first, so that its cache key is never paired with the new figures.
        step.remove();
        write_atomically(&step.figures, baseline)?;
        if let Some(work) = &event.main().work {
            let text = serde_json::to_string(&FORMAT.with_version(work)).expect("plain data");
            write_atomically(&entry.with_extension(WORK_EXTENSION), text)?;
        }
        write_atomically(&entry, json(&FORMAT.with_version(&step)))?;
        self.all_steps(case).iter().skip(MAX_STEPS).for_each(Step::remove);
        Ok(())
    }

    pub fn cached(&self, case: &str, commit: &Commit, key: u64) -> Option<Measurement> {
        let step = Step::read(&self.entry(case, commit, true))?;
        step.reuse.filter(|it| it.key == key)?;
        let origin = Origin::of_file("cached result", &step.figures);
        Some(Measurement { origin, ..Measurement::read(&step.figures).ok()? })
    }

    /// The latest measurement of each commit, the oldest commit first.
    pub fn steps(&self, case: &str) -> Vec<Step> {
        let mut steps = self.all_steps(case);
        steps.sort_by_key(|it| {
            (it.facts.time, it.facts.rank, it.commit.id.clone(), it.commit.dirty)
        });
        steps.dedup_by(|a, b| a.commit == b.commit);
        let Ok(repository) = Repository::find() else { return steps };
        for index in 0..steps.len() {
            // Edits that were never committed are no part of any later commit.
            let is_ancestor = |it: &Step| {
                !it.commit.dirty && repository.is_ancestor(&it.commit.id, &steps[index].commit.id)
            };
            steps[index].ancestor = steps[..index].iter().rposition(is_ancestor);
        }
        steps
    }

    pub fn cases(&self) -> Vec<String> {
        let folders = children_unless_link(&self.root).into_iter();
        let names = folders.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let mut names: Vec<_> = names.filter(|name| !self.all_steps(name).is_empty()).collect();
        names.sort();
        names
    }

    /// Removes every step, but no file that qperf did not write.
    pub fn remove(&self) {
        for case in self.cases() {
            self.all_steps(&case).iter().for_each(Step::remove);
            let _ = fs::remove_dir(self.root.join(case));
        }
        let _ = fs::remove_dir(&self.root);
    }

    /// Reads every step of the case, the latest measurement first.
    fn all_steps(&self, case: &str) -> Vec<Step> {
        let is_entry = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
        let entries = children_unless_link(&self.root.join(case)).into_iter().filter(is_entry);
        let mut steps: Vec<_> = entries.filter_map(|entry| Step::read(&entry)).collect();
        steps.sort_by_key(|step| std::cmp::Reverse(step.measured));
        steps
    }

    fn entry(&self, case: &str, commit: &Commit, is_reusable: bool) -> PathBuf {
        let kind = match (is_reusable, commit.dirty) {
            (true, _) => "-built",
            (_, true) => "-changed",
            _ => "",
        };
        self.root.join(case).join(format!("{}{kind}.json", commit.id))
    }
}

impl Step {
    /// A name that no other step of the case has.
    pub fn name(&self) -> String {
        self.figures.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// The work by function, which is quicker to read than the baseline that also has it.
    pub fn read_work(&self) -> Option<Work> {
        FORMAT.read_json(&self.figures.with_extension(WORK_EXTENSION)).ok()
    }

    fn read(entry: &Path) -> Option<Self> {
        Some(Self { figures: entry.with_extension("toml"), ..FORMAT.read_json(entry).ok()? })
    }

    fn remove(&self) {
        for extension in ["json", "toml", WORK_EXTENSION] {
            let _ = fs::remove_file(self.figures.with_extension(extension));
        }
    }
}

fn describe_settings(measurement: &Measurement) -> String {
    let method = measurement.method().map(|it| (&it.arch, &it.event, it.exact, &it.ignored));
    let conditions = measurement.conditions();
    let job = conditions.map(|it| (&it.start, &it.command, &it.setup, &it.filters, it.vcpus));
    serde_json::json!([method, job]).to_string()
}

/// A symbolic link counts as an empty folder, since it could point out of the store.
fn children_unless_link(folder: &Path) -> Vec<PathBuf> {
    if folder.is_symlink() { Vec::new() } else { children(folder).collect() }
}
