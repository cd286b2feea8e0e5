//! Writes and reads `schedules.json`. A job with `--schedules N` runs under N different timings and
//! keeps only the first recording, so this file has the figures of every run, and how each run went.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::conditions::{Flaw, Outcome};
use super::figure::Series;
use super::measurement::{EventFigures, Measurement, PhaseFigures};
use super::scalars::{of_tables, tables};
use super::work::Work;
use crate::support::{Error, StoredFormat, printable};

pub const SCHEDULES_FILE: &str = "schedules.json";

const FORMAT: StoredFormat = StoredFormat {
    version: 2,
    max_bytes: 512 << 20,
    cure: "record again, or remove it to compare the first schedule alone",
};

#[derive(Serialize, Deserialize)]
struct Stored {
    schedules: u32,
    /// The flags that shaped the figures. Only the first schedule's recording is kept, so the other
    /// runs cannot be analyzed again under different flags.
    compared_with: Vec<String>,
    #[serde(default)]
    runs: Vec<Outcome>,
    /// In place of `runs`, version 1 has the reason why some run was truncated.
    #[serde(skip_serializing)]
    flaw: Option<String>,
    metrics: BTreeMap<String, Vec<u64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, Vec<u64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    memory: BTreeMap<String, Vec<u64>>,
    /// By event, then by phase.
    events: BTreeMap<String, BTreeMap<String, StoredPhase>>,
}

#[derive(Serialize, Deserialize)]
struct StoredPhase {
    totals: Vec<u64>,
    functions: BTreeMap<String, StoredFunction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Work>,
}

#[derive(Serialize, Deserialize)]
struct StoredFunction {
    own: Vec<u64>,
    #[serde(rename = "self")]
    self_cost: Vec<u64>,
    total: Vec<u64>,
}

impl Measurement {
    /// The text of the file. It is not indented, as a kernel has hundreds of thousands of figures.
    pub fn to_schedules(&self, compared_with: Vec<String>) -> String {
        let function = |(name, costs): (&String, &[Series; 3])| {
            let [own, self_cost, total] = costs.each_ref().map(|it| it.values().into());
            (name.clone(), StoredFunction { own, self_cost, total })
        };
        let phase = |(name, it): (&String, &PhaseFigures)| {
            let functions = it.functions.iter().map(function).collect();
            (
                name.clone(),
                StoredPhase { totals: it.total.values().into(), functions, work: it.work.clone() },
            )
        };
        let event = |it: &EventFigures| (it.name().into(), it.phases.iter().map(phase).collect());
        let [metrics, timed, memory] =
            tables(self.scalars.iter().map(|it| (it.0, it.1.values().into())));
        let stored = Stored {
            schedules: self.schedules(),
            compared_with,
            runs: self.runs.clone(),
            flaw: None,
            metrics,
            timed,
            memory,
            events: self.events.iter().map(event).collect(),
        };
        serde_json::to_string(&FORMAT.with_version(stored)).expect("plain data with text keys")
            + "\n"
    }

    /// Adds the other runs in the file to the first run's measurement. All must have been measured
    /// under the same `flags`.
    pub(super) fn with_schedules(self, path: &Path, flags: Vec<String>) -> Result<Self, Error> {
        let stored: Stored = FORMAT.read_json(path)?;
        let [theirs, ours] = [stored.compared_with.clone(), flags].map(|mut flags| {
            flags.sort();
            printable(&if flags.is_empty() { "no flags".into() } else { flags.join(" ") })
                .into_owned()
        });
        if theirs != ours {
            return Err(Error::Incomparable(format!(
                "the schedules in {} were measured with {theirs}, and the other run with {ours}; \
                 record both with the same flags",
                path.display()
            )));
        }
        let damage = "a figure lacks a name, or a value for a schedule";
        stored.add_to(self).ok_or_else(|| FORMAT.damaged(path, damage))
    }
}

impl Stored {
    fn add_to(mut self, mut first: Measurement) -> Option<Measurement> {
        let count = Some(self.schedules as usize).filter(|&count| count > 0)?;
        let whole = |values: Vec<u64>| (values.len() == count).then_some(Series::Runs(values));
        let function = |(name, it): (String, StoredFunction)| {
            let costs = [whole(it.own)?, whole(it.self_cost)?, whole(it.total)?];
            Some((printable(&name).into(), costs))
        };
        for event in &mut first.events {
            let mut phases = self.events.remove(event.name())?;
            event.method.as_mut()?.schedules = self.schedules;
            for (name, figures) in &mut event.phases {
                let StoredPhase { totals, functions, work } = phases.remove(name)?;
                figures.work = work;
                figures.total = whole(totals)?;
                figures.functions = functions.into_iter().map(function).collect::<Option<_>>()?;
            }
        }
        let series = |table: BTreeMap<_, _>| table.into_iter().map(|it| (it.0, Series::Runs(it.1)));
        first.scalars =
            of_tables([self.metrics, self.timed, self.memory].map(|it| series(it).collect()))?;
        first.runs[0].flaws.extend(self.flaw.map(Flaw::Truncated));
        first.runs.extend(self.runs.into_iter().skip(1));
        Some(first)
    }
}
