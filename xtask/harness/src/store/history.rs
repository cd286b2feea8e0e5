//! Each case's figures at the commits that were measured, for `runs --case` and `serve`, and as the
//! cache of `check --base`. One measurement is a *step*, which is stored as two files: a small JSON
//! entry for listings, and a whole baseline for comparisons.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qperf_analyzer::internal::compare::{Comparison, Measurement, Origin};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{StoredFormat, json, write_atomically};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::error::Error;
use crate::git::{CommitFacts, Repository};

const FORMAT: StoredFormat = StoredFormat { version: 1, max_bytes: 1 << 20, cure: "remove it" };
/// Beyond this many steps of one case, the steps that were measured longest ago are removed.
const MAX_STEPS: usize = 100;

pub struct History {
    root: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub commit: Commit,
    pub facts: CommitFacts,
    measured: SystemTime,
    /// The first event's main phase.
    pub phase: String,
    pub unit: String,
    pub total: u64,
    /// By how much another measurement of the same cost could differ.
    pub error: u64,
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
    /// A digest of all that booted and of how it was measured. Another run with this key would
    /// give the same figures.
    key: u64,
}

impl History {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Ignores a measurement that has no commit. A step with a `key` also serves as a cached result.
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
            measure: measure(measurement),
            reuse: key.map(|key| Reuse { key }),
            ancestor: None,
            figures: entry.with_extension("toml"),
        };
        fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        // The old entry goes first, so that its cache key never stands beside the new figures.
        step.remove();
        write_atomically(&step.figures, baseline)?;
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
            let leads_here = |it: &Step| {
                !it.commit.dirty && repository.is_ancestor(&it.commit.id, &steps[index].commit.id)
            };
            steps[index].ancestor = steps[..index].iter().rposition(leads_here);
        }
        steps
    }

    pub fn cases(&self) -> Vec<String> {
        let names =
            children(&self.root).filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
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

    /// Gives the latest measurement first.
    fn all_steps(&self, case: &str) -> Vec<Step> {
        let is_entry = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
        let entries = children(&self.root.join(case)).filter(is_entry);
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

    fn read(entry: &Path) -> Option<Self> {
        Some(Self { figures: entry.with_extension("toml"), ..FORMAT.read_json(entry).ok()? })
    }

    fn remove(&self) {
        for extension in ["json", "toml"] {
            let _ = fs::remove_file(self.figures.with_extension(extension));
        }
    }
}

fn measure(measurement: &Measurement) -> String {
    let method = measurement.method().map(|it| (&it.arch, &it.event, it.exact, &it.ignored));
    let conditions = measurement.conditions();
    let job = conditions.map(|it| (&it.start, &it.command, &it.setup, &it.filters, it.vcpus));
    serde_json::json!([method, job]).to_string()
}

/// Follows no link to a folder, since a link could lead out of the store.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = WalkDir::new(folder).follow_root_links(false).min_depth(1).max_depth(1);
    walk.into_iter().flatten().map(DirEntry::into_path)
}
