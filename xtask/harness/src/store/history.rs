//! Each case's figures at the commits that were measured. A step is a small note to list, and a whole
//! baseline to compare.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qperf_analyzer::internal::compare::{Comparison, Measurement, Origin};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{json, read_text, write_atomically};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::git::{CommitFacts, Repository};

const VERSION: u32 = 1;
const MAX_NOTE_BYTES: u64 = 1 << 20;
/// For each case. Those that were measured longest ago go first.
const MAX_STEPS: usize = 100;

pub struct History {
    root: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    version: u32,
    pub commit: Commit,
    pub facts: CommitFacts,
    measured: SystemTime,
    /// The first event's main phase.
    pub phase: String,
    pub unit: String,
    pub total: u64,
    /// By how much another measurement of the same cost could differ.
    pub error: u64,
    /// Steps that differ in this were not measured alike.
    pub measure: String,
    reuse: Option<Reuse>,
    /// The path of its baseline.
    #[serde(skip)]
    pub figures: PathBuf,
    /// Where in the list of steps its nearest ancestor is, against which it is shown.
    #[serde(skip)]
    pub ancestor: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Reuse {
    /// A digest of all that booted, and of how it was measured. A run with the same would give this step.
    key: u64,
}

impl History {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// A measurement without a commit has no place in it.
    pub fn add(
        &self,
        case: &str,
        measurement: &Measurement,
        facts: CommitFacts,
        key: Option<u64>,
    ) -> Result<(), Error> {
        let event = &measurement.events[0];
        let (Some(commit), Some(method), Some(baseline)) =
            (measurement.commit.clone(), &event.method, measurement.to_baseline(None))
        else {
            return Ok(());
        };
        let (folder, note) = (self.root.join(case), self.note(case, &commit, key.is_some()));
        let step = Step {
            version: VERSION,
            commit,
            facts,
            measured: SystemTime::now(),
            phase: event.main_phase().into(),
            unit: method.unit.clone(),
            total: event.main().total.mean(),
            error: Comparison::new(measurement, measurement, false)?.main().total.error,
            measure: measure(measurement),
            reuse: key.map(|key| Reuse { key }),
            ancestor: None,
            figures: note.with_extension("toml"),
        };
        fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        // An older note must never vouch for the new figures.
        step.remove();
        write_atomically(&step.figures, baseline)?;
        write_atomically(&note, json(&step))?;
        self.all_steps(case).iter().skip(MAX_STEPS).for_each(Step::remove);
        Ok(())
    }

    pub fn reusable(&self, case: &str, commit: &Commit, key: u64) -> Option<Measurement> {
        let step = Step::read(&self.note(case, commit, true))?;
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
        let names = entries(&self.root).filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let mut names: Vec<_> = names.filter(|name| !self.all_steps(name).is_empty()).collect();
        names.sort();
        names
    }

    /// Leaves any file that qperf did not write.
    pub fn remove(&self) {
        for case in self.cases() {
            self.all_steps(&case).iter().for_each(Step::remove);
            let _ = fs::remove_dir(self.root.join(case));
        }
        let _ = fs::remove_dir(&self.root);
    }

    /// The latest measurement first.
    fn all_steps(&self, case: &str) -> Vec<Step> {
        let is_note = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
        let notes = entries(&self.root.join(case)).filter(is_note);
        let mut steps: Vec<_> = notes.filter_map(|note| Step::read(&note)).collect();
        steps.sort_by_key(|step| std::cmp::Reverse(step.measured));
        steps
    }

    fn note(&self, case: &str, commit: &Commit, is_reusable: bool) -> PathBuf {
        let kind = match (is_reusable, commit.dirty) {
            (true, _) => "-built",
            (_, true) => "-changed",
            _ => "",
        };
        self.root.join(case).join(format!("{}{kind}.json", commit.id))
    }
}

impl Step {
    /// It tells the steps of a case apart.
    pub fn name(&self) -> String {
        self.figures.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    fn read(note: &Path) -> Option<Self> {
        let step: Self = serde_json::from_str(&read_text(note, MAX_NOTE_BYTES).ok()?).ok()?;
        (step.version <= VERSION).then(|| Self { figures: note.with_extension("toml"), ..step })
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

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // A link could lead out of the store.
    let entries = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink());
    entries.into_iter().flatten().flatten().map(|entry| entry.path())
}
