//! Parses a `[[limit]]` table of `qperf.toml`: which figure the limit is on, and how far that figure
//! may change. `qperf check` fails a change that breaks a limit.

use std::fmt;
use std::ops::RangeInclusive;

use qperf_analyzer::internal::compare::{
    CALL_FIGURES, Key, LOCK_FIGURES, MemoryFigure, PHASES, TimedFigure, benchmark_phase,
};
use qperf_analyzer::internal::text::grouped;
use qperf_format::arch::Cause;
use toml::Table;

use super::keys::{refuse_unknown, take};

const KEYS: [&str; 18] = [
    "event",
    "phase",
    "benchmark",
    "function",
    "cost",
    "metric",
    "relative",
    "absolute",
    "max",
    "min",
    "shrink",
    "trace",
    "key",
    "lock",
    "trap",
    "figure",
    "task",
    "elf",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// An empty event stands for the run's first event, and an empty phase for its main phase. The
    /// name of a benchmark or of a task is a glob.
    pub key: Key,
    pub bounds: Bounds,
}

/// A limit is broken if any of its bounds is. Where a cost has an amount, the bounds are for one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    /// The most by which the figure may grow, in percent of the base's figure.
    pub relative: Option<f64>,
    /// The most by which the figure may grow, in its own unit.
    pub absolute: Option<f64>,
    /// The most by which the figure may fall, in percent of the base's figure.
    pub shrink: Option<f64>,
    pub max: Option<f64>,
    pub min: Option<f64>,
}

/// Parses a percentage. The `%` is required, so that 0.1 cannot be taken for a tenth.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%').map(|number| number.trim().parse::<f64>()) {
        Some(Ok(number)) if number.is_finite() && number >= 0.0 => Ok(number),
        _ => Err("write a percentage with its sign, such as \"0.1%\""),
    }
}

impl Limit {
    pub fn of_growth(key: Key, percent: f64) -> Self {
        Self { key, bounds: Bounds { relative: Some(percent), ..Bounds::default() } }
    }

    pub(super) fn parse(mut keys: Table) -> Result<Self, String> {
        refuse_unknown(&keys, &KEYS)?;
        Ok(Self { bounds: Bounds::parse(&mut keys)?, key: figure_key(&mut keys)? })
    }
}

impl Bounds {
    fn parse(keys: &mut Table) -> Result<Self, String> {
        let [relative, shrink] = ["relative", "shrink"].map(|key| {
            let percent = keys.remove(key).map(|it| percentage(it.as_str().unwrap_or_default()));
            percent.transpose().map_err(|cure| format!("{key}: {cure}"))
        });
        let (absolute, max, min) =
            (take(keys, "absolute")?, take(keys, "max")?, take(keys, "min")?);
        let bounds = Self { relative: relative?, absolute, shrink: shrink?, max, min };
        if bounds == Self::default() {
            Err("a limit needs relative, absolute or max, or else min or shrink".into())
        } else if [absolute, max, min].iter().flatten().any(|it: &f64| !it.is_finite() || *it < 0.0)
        {
            Err("absolute, max and min must be numbers that are not negative".into())
        } else if min.zip(max).is_some_and(|(min, max)| min > max) {
            Err("min is above max, so nothing could pass".into())
        } else {
            Ok(bounds)
        }
    }

    /// Whether some bound is on the figure's change, and not on its value.
    pub fn is_on_change(&self) -> bool {
        self.relative.or(self.shrink).is_some() || self.absolute.is_some()
    }

    /// Whether every bound is a percentage, and so suits a figure of any size.
    pub fn is_relative(&self) -> bool {
        self.absolute.or(self.max).or(self.min).is_none()
    }

    /// The bounds for this many units.
    pub fn times(self, amount: u64) -> Self {
        let [absolute, max, min] =
            [self.absolute, self.max, self.min].map(|it| it.map(|it| it * amount as f64));
        Self { absolute, max, min, ..self }
    }

    /// The values that `min` and `max` allow.
    pub fn range(&self) -> RangeInclusive<u64> {
        self.min.map_or(0, |it| it.round() as u64)
            ..=self.max.map_or(u64::MAX, |it| it.round() as u64)
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grouped = |it: f64| if it.fract() == 0.0 { grouped(it as u64) } else { it.to_string() };
        let bounds = [
            self.relative.map(|percent| format!("+{percent}%")),
            self.absolute.map(|amount| format!("+{}", grouped(amount))),
            self.max.map(|max| format!("at most {}", grouped(max))),
            self.shrink.map(|percent| format!("-{percent}%")),
            self.min.map(|min| format!("at least {}", grouped(min))),
        ];
        f.write_str(&Vec::from_iter(bounds.into_iter().flatten()).join(" and "))
    }
}

/// Parses which figure is limited. Each kind removes its own keys, so any that is left is a mistake.
fn figure_key(keys: &mut Table) -> Result<Key, String> {
    let key = if let Some(name) = take(keys, "metric")? {
        Key::Metric(name)
    } else if keys.get("figure").is_some_and(|figure| figure.as_str() == Some("waiting")) {
        keys.remove("figure");
        Key::Waiting { phase: phase(keys)? }
    } else if let Some(key) = memory_key(keys)? {
        key
    } else if let Some(figure) = timed_figure(keys)? {
        if keys.contains_key("benchmark") {
            return Err("calls, locks and traps are timed by phase, and not by benchmark".into());
        }
        Key::Timed { figure, phase: phase(keys)? }
    } else {
        let (event, phase) = (take(keys, "event")?.unwrap_or_default(), phase(keys)?);
        match take(keys, "function")? {
            Some(name) => {
                Key::Function { event, phase, name, cost: take(keys, "cost")?.unwrap_or_default() }
            }
            None => Key::Total { event, phase },
        }
    };
    Err(match keys.keys().next().map(String::as_str) {
        None => return Ok(key),
        Some("cost") => "cost is for a limit on a function".into(),
        Some("key") => "key is for a limit on a trace".into(),
        Some("event" | "function") => {
            "a limit on a metric, a timed figure, memory or waiting takes no event or function"
                .into()
        }
        Some(other) => format!("{other} does not go with the limit's other keys"),
    })
}

fn phase(keys: &mut Table) -> Result<String, String> {
    if let Some(name) = take::<String>(keys, "benchmark")? {
        return Ok(benchmark_phase(&name));
    }
    match take::<String>(keys, "phase")? {
        Some(phase) if !PHASES.contains(&phase.as_str()) => Err(format!(
            "there is no phase {phase:?}; the phases are {}, and the key `benchmark` names a benchmark",
            PHASES.join(", ")
        )),
        phase => Ok(phase.unwrap_or_default()),
    }
}

fn memory_key(keys: &mut Table) -> Result<Option<Key>, String> {
    let word = keys.get("figure").and_then(|figure| figure.as_str());
    let Some((figure, ..)) = MemoryFigure::ALL.into_iter().find(|it| Some(it.1) == word) else {
        return Ok(None);
    };
    keys.remove("figure");
    let subject = match figure {
        MemoryFigure::Heap | MemoryFigure::Leaks => phase(keys)?,
        MemoryFigure::Stack | MemoryFigure::Margin => take(keys, "task")?.unwrap_or("*".into()),
        MemoryFigure::Flash | MemoryFigure::Ram => take(keys, "elf")?.unwrap_or_default(),
    };
    Ok(Some(Key::Memory { figure, subject }))
}

fn timed_figure(keys: &mut Table) -> Result<Option<TimedFigure>, String> {
    let figure = |keys: &mut Table, subject: &str, known: &[&str]| {
        let figure = take::<String>(keys, "figure")?;
        let wrong = figure.as_ref().map(|it| format!(", and not {it:?}")).unwrap_or_default();
        let all = known.join(", ");
        figure
            .filter(|it| known.contains(&it.as_str()))
            .ok_or(format!("a limit {subject} needs one of these as its figure: {all}{wrong}"))
    };
    Ok(Some(if let Some(function) = take::<String>(keys, "trace")? {
        let figure = figure(keys, "on a trace", &CALL_FIGURES)?;
        TimedFigure::of_calls(&function, take(keys, "key")?, figure)
    } else if let Some(lock) = take(keys, "lock")? {
        TimedFigure::Lock { lock, figure: figure(keys, "on a lock", &LOCK_FIGURES)? }
    } else if let Some(cause) = take::<String>(keys, "trap")? {
        let known = Cause::NAMED.map(|it| it.1).join(", ");
        TimedFigure::Traps(Cause::named(&cause).ok_or(format!(
            "there is no trap {cause:?}; the causes are {known}, interrupt N and exception N"
        ))?)
    } else if keys.contains_key("figure") {
        let known =
            ["task_switches", "waiting"].into_iter().chain(MemoryFigure::ALL.map(|it| it.1));
        figure(keys, "without a trace or a lock", &Vec::from_iter(known))?;
        TimedFigure::TaskSwitches
    } else {
        return Ok(None);
    }))
}
