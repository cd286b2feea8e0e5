//! Baselines: a run's figures as TOML with one sorted line per function, so that git shows what moved.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::call_tree::{of_outline, to_outline};
use super::conditions::Conditions;
use super::lines::Line;
use super::origin::Origin;
use super::snapshot::{Costs, Deviations, EventFigures, Method, PhaseFigures, Snapshot, WHOLE};
use super::timed::is_in_phase;
use crate::run::Commit;
use crate::support::{Error, read_text};

const VERSION: u32 = 2;
const VERSION_KEY: &str = "qperf-baseline";
const MAX_BYTES: u64 = 16 << 20;
/// Functions below one part in this many of their phase are left out, which keeps the file small.
const FLOOR_RATIO: u64 = 5000;
/// The same for the frames of its stacks and for the functions that keep their lines: in the main
/// phase, and in the others.
const DETAIL_RATIOS: [u64; 2] = [1000, 200];
const HEADING: &str =
    "# Written by `qperf check --save-baseline`. Functions are [own, self, total].\n";

#[derive(Serialize, Deserialize)]
struct Version {
    #[serde(rename = "qperf-baseline")]
    version: u32,
}

/// `method` and `phase` are those of the first event.
#[derive(Serialize, Deserialize)]
struct Stored {
    commit: Option<Commit>,
    /// Version 1 has none.
    conditions: Option<Conditions>,
    method: Method,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metric_deviations: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    timed_deviations: BTreeMap<String, u64>,
    phase: BTreeMap<String, StoredPhase>,
    /// The other events, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    event: IndexMap<String, StoredEvent>,
}

#[derive(Serialize, Deserialize)]
struct StoredEvent {
    method: Method,
    phase: BTreeMap<String, StoredPhase>,
}

#[derive(Serialize, Deserialize)]
struct StoredPhase {
    total: u64,
    error: u64,
    floor: u64,
    /// The standard deviation of `total` between schedules, if it varies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deviation: Option<u64>,
    #[serde(default)]
    functions: BTreeMap<String, [u64; 3]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    deviations: BTreeMap<String, [u64; 3]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    stacks: BTreeMap<String, u64>,
    /// In place of `stacks`, their outline down to the frames that weigh `call_floor`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calls: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_floor: Option<u64>,
    /// Each line's offset, digest and cost.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lines: BTreeMap<String, Vec<(u32, u32, u64)>>,
}

/// Whether the text was written as a baseline, be it sound or not.
pub fn is_baseline(text: &str) -> bool {
    text.lines().any(|line| line.split('=').next().map(str::trim) == Some(VERSION_KEY))
}

impl Snapshot {
    /// `is_budgeted` gets an event, a phase and a function, and says whether to keep the function
    /// however small it is. A folded file gives `None`.
    pub fn to_baseline(&self, is_budgeted: impl Fn(&str, &str, &str) -> bool) -> Option<String> {
        self.encode(|event| StoredEvent::of(event, Some(&is_budgeted)))
    }

    /// Drops the timed figures outside the main phase, but for these.
    pub fn with_timed_only(&self, names: &[String]) -> Self {
        let (mut kept, main) = (self.clone(), self.events[0].main_phase());
        for figures in [&mut kept.timed, &mut kept.timed_deviations] {
            figures.retain(|name, _| is_in_phase(name, main) || names.contains(name));
        }
        kept
    }

    /// A baseline with every function, and with the stacks of each event's main phase.
    pub fn to_whole_baseline(&self) -> Option<String> {
        self.encode(|event| StoredEvent::of(event, None))
    }

    fn encode(&self, store: impl Fn(&EventFigures) -> Option<StoredEvent>) -> Option<String> {
        let mut events = self.events.iter().map(store);
        let StoredEvent { method, phase } = events.next()??;
        let others = events.map(|event| event.map(|it| (it.method.event.clone(), it)));
        let stored = Stored {
            commit: self.commit.clone(),
            conditions: self.conditions.clone(),
            method,
            metrics: self.metrics.clone(),
            metric_deviations: self.metric_deviations.clone(),
            timed: self.timed.clone(),
            timed_deviations: self.timed_deviations.clone(),
            phase,
            event: others.collect::<Option<_>>()?,
        };
        let version = if self.conditions.is_some() { VERSION } else { 1 };
        let (version, body) =
            (toml::to_string(&Version { version }).ok()?, toml::to_string(&stored).ok()?);
        Some(format!("{HEADING}{version}\n{body}"))
    }

    pub fn read_baseline(path: &Path) -> Result<Self, Error> {
        Self::parse_baseline(&read_text(path, MAX_BYTES)?, path)
    }

    pub(super) fn parse_baseline(text: &str, path: &Path) -> Result<Self, Error> {
        let damaged = |what: &str| {
            Error::stored(path, format!("it is no sound baseline ({what}); save it again"))
        };
        let malformed = |error: toml::de::Error| {
            let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count() + 1);
            damaged(&format!("line {line}: {}", error.message()))
        };
        let Version { version } = toml::from_str(text).map_err(malformed)?;
        if version > VERSION {
            return Err(Error::later_version(path, version, VERSION));
        }
        let Stored {
            commit,
            conditions,
            method,
            metrics,
            metric_deviations,
            timed,
            timed_deviations,
            phase,
            event,
        } = toml::from_str(text).map_err(malformed)?;
        let events = [StoredEvent { method, phase }].into_iter().chain(event.into_values());
        let events: Option<Vec<_>> = events.map(StoredEvent::load).collect();
        let events =
            events.ok_or_else(|| damaged("a line of its calls is not DEPTH WEIGHT NAME"))?;
        if events.iter().any(|event| !event.phases.contains_key(WHOLE)) {
            return Err(damaged("it lacks the whole run"));
        }
        if version > 1 && conditions.is_none() {
            return Err(damaged("it lacks its conditions"));
        }
        Ok(Self {
            metric_deviations,
            timed,
            timed_deviations,
            conditions,
            commit,
            origin: Origin::of_file("baseline", path),
            ..Self::new(events, metrics)
        })
    }
}

type IsBudgeted<'a> = &'a dyn Fn(&str, &str, &str) -> bool;

impl StoredEvent {
    /// Without `is_budgeted`, it is whole.
    fn of(event: &EventFigures, is_budgeted: Option<IsBudgeted>) -> Option<Self> {
        let store = |(name, figures): (&String, &PhaseFigures)| {
            let PhaseFigures { total, error, .. } = *figures;
            // The whole run's functions would only repeat its phases'.
            let is_redundant = name == WHOLE && event.phases.len() > 1;
            let floor = if is_redundant { total } else { round_down(total / FLOOR_RATIO) };
            let floor = is_budgeted.map_or(0, |_| floor);
            let kept = figures.functions.iter().filter(|(function, costs)| {
                !is_redundant && costs.total >= floor
                    || is_budgeted.is_none_or(|it| it(event.name(), name, function))
            });
            let line =
                |(name, it): (&String, &Costs)| (name.clone(), [it.own, it.self_cost, it.total]);
            let functions: BTreeMap<_, _> = kept.map(line).collect();
            let varying = figures.deviations.functions.iter();
            let deviations =
                varying.filter(|(it, _)| functions.contains_key(*it)).map(line).collect();
            let deviation = Some(figures.deviations.total).filter(|&deviation| deviation > 0);
            let is_main = name == event.main_phase();
            let is_whole = is_budgeted.is_none() && is_main;
            let least = round_down(total / DETAIL_RATIOS[usize::from(!is_main)]).max(1);
            let call_floor = Some(least).filter(|_| !is_whole && !is_redundant);
            let has_detail = |(function, lines): &(&String, &Vec<Line>)| {
                let cost = lines.iter().map(|line| line.cost).fold(0, u64::saturating_add);
                is_whole
                    || !is_redundant && cost >= least
                    || is_budgeted.is_some_and(|it| it(event.name(), name, function))
            };
            let lines = figures.lines.iter().filter(has_detail).map(|(function, lines)| {
                (function.clone(), lines.iter().map(|it| (it.offset, it.digest, it.cost)).collect())
            });
            let stored = StoredPhase {
                total,
                error,
                floor,
                deviation,
                functions,
                deviations,
                stacks: if is_whole { figures.stacks.clone() } else { BTreeMap::new() },
                calls: call_floor.map(|floor| to_outline(&figures.stacks, floor)),
                call_floor,
                lines: lines.collect(),
            };
            (name.clone(), stored)
        };
        Some(Self {
            method: event.method.clone()?,
            phase: event.phases.iter().map(store).collect(),
        })
    }

    fn load(self) -> Option<EventFigures> {
        let phases = self.phase.into_iter().map(|(name, phase)| Some((name, phase.load()?)));
        Some(EventFigures { method: Some(self.method), phases: phases.collect::<Option<_>>()? })
    }
}

impl StoredPhase {
    fn load(self) -> Option<PhaseFigures> {
        let costs = |(name, [own, self_cost, total]): (String, [u64; 3])| {
            (name, Costs { own, self_cost, total })
        };
        let line = |(offset, digest, cost)| Line { offset, digest, cost, ..Line::default() };
        let lines =
            self.lines.into_iter().map(|(name, it)| (name, it.into_iter().map(line).collect()));
        Some(PhaseFigures {
            total: self.total,
            error: self.error,
            floor: self.floor,
            functions: self.functions.into_iter().map(costs).collect(),
            deviations: Deviations {
                total: self.deviation.unwrap_or(0),
                functions: self.deviations.into_iter().map(costs).collect(),
            },
            stacks: self.calls.map_or(Some(self.stacks), |outline| of_outline(&outline))?,
            stack_floor: self.call_floor.unwrap_or(0),
            lines: lines.collect(),
        })
    }
}

/// Rounds down to one significant digit, so that the floor does not move with every change.
fn round_down(number: u64) -> u64 {
    number - number % 10_u64.pow(number.max(1).ilog10())
}
