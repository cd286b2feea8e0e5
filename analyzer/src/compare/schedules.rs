//! `schedules.json`: how each run of a measurement went, and its figures.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::carriers::Carriers;
use super::conditions::{Flaw, Outcome};
use super::figure::Series;
use super::measurement::{EventFigures, Measurement, PhaseFigures};
use super::scalars::{Scalars, tables};
use crate::support::{Error, printable, read_text};

pub const SCHEDULES_FILE: &str = "schedules.json";

const VERSION: u32 = 2;
const MAX_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    schedules: u32,
    /// The flags that shaped the figures. Only the first schedule's recording is kept, so the others
    /// cannot be read again under different ones.
    compared_with: Vec<String>,
    #[serde(default)]
    runs: Vec<Outcome>,
    /// In place of `runs`, version 1 has why one run was not whole.
    #[serde(skip_serializing)]
    flaw: Option<String>,
    suggested_ignore: Option<Carriers>,
    metrics: BTreeMap<String, Vec<u64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, Vec<u64>>,
    /// By event, then by phase.
    events: BTreeMap<String, BTreeMap<String, StoredPhase>>,
}

#[derive(Serialize, Deserialize)]
struct StoredPhase {
    totals: Vec<u64>,
    functions: BTreeMap<String, StoredFunction>,
}

#[derive(Serialize, Deserialize)]
struct StoredFunction {
    own: Vec<u64>,
    #[serde(rename = "self")]
    self_cost: Vec<u64>,
    total: Vec<u64>,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl Measurement {
    /// The file is one line, as a large kernel has hundreds of thousands of figures.
    pub fn to_schedules(&self, compared_with: Vec<String>) -> String {
        let function = |(name, costs): (&String, &[Series; 3])| {
            let [own, self_cost, total] = costs.each_ref().map(|it| it.values().into());
            (name.clone(), StoredFunction { own, self_cost, total })
        };
        let phase = |(name, it): (&String, &PhaseFigures)| {
            let functions = it.functions.iter().map(function).collect();
            (name.clone(), StoredPhase { totals: it.total.values().into(), functions })
        };
        let event = |it: &EventFigures| (it.name().into(), it.phases.iter().map(phase).collect());
        let [metrics, timed] = tables(self.scalars.0.iter().map(|it| (it.0, it.1.values().into())));
        let stored = Stored {
            version: VERSION,
            schedules: self.schedules(),
            compared_with,
            runs: self.runs.clone(),
            flaw: None,
            suggested_ignore: self.carriers.clone(),
            metrics,
            timed,
            events: self.events.iter().map(event).collect(),
        };
        serde_json::to_string(&stored).expect("plain data with text keys") + "\n"
    }

    /// Gives the first run's measurement the other runs of this file. They must have been measured
    /// under the same `flags`.
    pub(super) fn with_schedules(self, path: &Path, flags: Vec<String>) -> Result<Self, Error> {
        let text = &read_text(path, MAX_BYTES)?;
        let damaged = |what: &str| {
            let cure = "record again, or remove it to compare the first schedule alone";
            Error::stored(path, format!("it is damaged ({}); {cure}", printable(what)))
        };
        let malformed = |error: serde_json::Error| damaged(&error.to_string());
        let Version { version } = serde_json::from_str(text).map_err(malformed)?;
        if version > VERSION {
            return Err(Error::later_version(path, version, VERSION));
        }
        let stored: Stored = serde_json::from_str(text).map_err(malformed)?;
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
        stored.onto(self).ok_or_else(|| damaged("a figure lacks a name, or a value for a schedule"))
    }
}

impl Stored {
    fn onto(mut self, mut first: Measurement) -> Option<Measurement> {
        let count = Some(self.schedules as usize).filter(|&count| count > 0)?;
        let whole = |values: Vec<u64>| (values.len() == count).then_some(Series::Runs(values));
        let function = |(name, it): (String, StoredFunction)| {
            Some((
                printable(&name).into(),
                [whole(it.own)?, whole(it.self_cost)?, whole(it.total)?],
            ))
        };
        for event in &mut first.events {
            let mut phases = self.events.remove(event.name())?;
            event.method.as_mut()?.schedules = self.schedules;
            for (name, figures) in &mut event.phases {
                let StoredPhase { totals, functions } = phases.remove(name)?;
                figures.total = whole(totals)?;
                figures.functions = functions.into_iter().map(function).collect::<Option<_>>()?;
            }
        }
        let series = |table: BTreeMap<_, _>| table.into_iter().map(|it| (it.0, Series::Runs(it.1)));
        first.scalars =
            Scalars::of_tables([self.metrics, self.timed].map(|it| series(it).collect()))?;
        first.runs[0].flaws.extend(self.flaw.map(Flaw::CutShort));
        first.runs.extend(self.runs.into_iter().skip(1));
        Some(Measurement { carriers: self.suggested_ignore, ..first })
    }
}
