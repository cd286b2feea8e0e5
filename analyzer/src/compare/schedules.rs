//! `schedules.json`: a run's figures under each of its schedules.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::carriers::Carriers;
use super::snapshot::{Costs, Deviations, PhaseFigures, Snapshot};
use super::statistics::{deviation, mean};
use crate::support::{Error, printable, read_text};

pub const SCHEDULES_FILE: &str = "schedules.json";

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 512 << 20;

/// A figure under each schedule, in their order.
type Series = Vec<u64>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Schedules {
    version: u32,
    schedules: u32,
    /// The flags that shaped the figures. Only the first schedule's recording is kept, so the others
    /// cannot be read again under different ones.
    pub(super) compared_with: Vec<String>,
    /// Why one schedule's figures may be too low.
    flaw: Option<String>,
    pub suggested_ignore: Option<Carriers>,
    metrics: BTreeMap<String, Series>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, Series>,
    /// By event, then by phase.
    events: BTreeMap<String, BTreeMap<String, PhaseSeries>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct PhaseSeries {
    totals: Series,
    functions: BTreeMap<String, FunctionSeries>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct FunctionSeries {
    own: Series,
    #[serde(rename = "self")]
    self_cost: Series,
    total: Series,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl Schedules {
    pub fn new(compared_with: Vec<String>) -> Self {
        Self {
            version: VERSION,
            schedules: 0,
            compared_with,
            flaw: None,
            suggested_ignore: None,
            metrics: BTreeMap::new(),
            timed: BTreeMap::new(),
            events: BTreeMap::new(),
        }
    }

    pub fn count(&self) -> u32 {
        self.schedules
    }

    /// Adds the next schedule. What did not run under a schedule cost nothing there.
    pub fn add(&mut self, snapshot: &Snapshot) {
        let index = self.schedules as usize;
        let set = |series: &mut Series, value| {
            series.resize(index, 0);
            series.push(value);
        };
        for (all, figures) in
            [(&mut self.metrics, &snapshot.metrics), (&mut self.timed, &snapshot.timed)]
        {
            figures
                .iter()
                .for_each(|(name, &value)| set(all.entry(name.clone()).or_default(), value));
        }
        for event in &snapshot.events {
            let phases = self.events.entry(event.name().into()).or_default();
            for (name, figures) in &event.phases {
                let phase = phases.entry(name.clone()).or_default();
                set(&mut phase.totals, figures.total);
                for (name, costs) in &figures.functions {
                    let function = phase.functions.entry(name.clone()).or_default();
                    set(&mut function.own, costs.own);
                    set(&mut function.self_cost, costs.self_cost);
                    set(&mut function.total, costs.total);
                }
            }
        }
        self.all_series().for_each(|series| series.resize(index + 1, 0));
        let flaw = snapshot.flaw.as_ref().map(|flaw| format!("under schedule {index}, {flaw}"));
        self.flaw = self.flaw.take().or(flaw);
        self.schedules += 1;
    }

    /// On one line, as a large kernel has hundreds of thousands of figures.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data with text keys") + "\n"
    }

    /// Gives `None` for a run that had one schedule.
    pub fn open(folder: &Path) -> Result<Option<Self>, Error> {
        let path = &folder.join(SCHEDULES_FILE);
        if !path.exists() {
            return Ok(None);
        }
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
        let mut stored: Self = serde_json::from_str(text).map_err(malformed)?;
        let count = stored.schedules as usize;
        match count > 0 && stored.all_series().all(|series| series.len() == count) {
            true => Ok(Some(stored)),
            false => Err(damaged("a figure does not have one value for each schedule")),
        }
    }

    /// Replaces the figures of the first schedule's snapshot by their means, and adds their
    /// deviations. The stacks stay those of the first schedule.
    pub fn average(&self, mut first: Snapshot) -> Snapshot {
        for event in &mut first.events {
            let Some(phases) = self.events.get(event.name()) else { continue };
            event.method.iter_mut().for_each(|method| method.schedules = self.schedules);
            for (name, figures) in &mut event.phases {
                phases.get(name).into_iter().for_each(|series| series.average(figures));
            }
        }
        let [(metrics, metric_deviations), (timed, timed_deviations)] =
            [&self.metrics, &self.timed].map(|all| {
                let each = |of: fn(&[u64]) -> u64| {
                    all.iter().map(move |(name, series)| (name.clone(), of(series)))
                };
                (each(mean).collect(), each(deviation).filter(|&(_, it)| it > 0).collect())
            });
        let carriers = self.suggested_ignore.iter().flat_map(|it| it.functions.clone());
        Snapshot {
            metrics,
            metric_deviations,
            timed,
            timed_deviations,
            carriers: carriers.collect(),
            flaw: first.flaw.or(self.flaw.clone()),
            ..first
        }
    }

    fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        let phases = self.events.values_mut().flat_map(BTreeMap::values_mut);
        let of_phases = phases.flat_map(|PhaseSeries { totals, functions }| {
            let functions = functions.values_mut();
            functions.flat_map(|it| [&mut it.own, &mut it.self_cost, &mut it.total]).chain([totals])
        });
        of_phases.chain(self.metrics.values_mut()).chain(self.timed.values_mut())
    }
}

impl PhaseSeries {
    fn average(&self, figures: &mut PhaseFigures) {
        let functions = |of: fn(&[u64]) -> u64| {
            self.functions.iter().map(move |(name, FunctionSeries { own, self_cost, total })| {
                let costs = Costs { own: of(own), self_cost: of(self_cost), total: of(total) };
                (printable(name).into_owned(), costs)
            })
        };
        (figures.total, figures.functions) = (mean(&self.totals), functions(mean).collect());
        figures.deviations = Deviations {
            total: deviation(&self.totals),
            functions: functions(deviation).filter(|(_, it)| *it != Costs::default()).collect(),
        };
    }
}
