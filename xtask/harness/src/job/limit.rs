//! A limit as it is written in `qperf.toml`. The gate judges it.

use qperf_analyzer::internal::compare::{
    CALL_FIGURES, Cost, LOCK_FIGURES, TimedFigure, WHOLE, WORKLOAD,
};
use qperf_format::arch::Cause;
use toml::Table;

use super::keys::{refuse_unknown, take};

const PHASES: [&str; 4] = ["boot", WORKLOAD, "post", WHOLE];

/// A limit is broken if any of its bounds is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limit {
    /// By default the run's first event.
    pub event: Option<String>,
    /// By default the workload, or the whole run where there is none.
    pub phase: Option<String>,
    pub function: Option<String>,
    pub cost: Cost,
    /// One of the guest's own figures, in place of all of the above.
    pub metric: Option<String>,
    /// A figure of traced calls, a lock, traps or switches, in place of an event and a function.
    pub timed: Option<TimedFigure>,
    /// The most growth, in percent of the baseline.
    pub relative: Option<f64>,
    /// The most growth, in the event's unit.
    pub absolute: Option<u64>,
    /// The most that the figure itself may be.
    pub max: Option<u64>,
    /// The least that it may be.
    pub min: Option<u64>,
    /// The most by which it may fall, in percent of the baseline.
    pub shrink: Option<f64>,
}

/// The `%` is required, so that 0.1 cannot be taken for a tenth.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("write a percentage with its sign, such as \"0.1%\"")
}

impl Limit {
    pub(super) fn parse(mut keys: Table) -> Result<Self, String> {
        refuse_unknown(
            &keys,
            &[
                "event", "phase", "function", "cost", "metric", "relative", "absolute", "max",
                "min", "shrink", "trace", "key", "lock", "trap", "figure",
            ],
        )?;
        let [relative, shrink] = ["relative", "shrink"].map(|key| {
            let percent = keys.remove(key).map(|it| percentage(it.as_str().unwrap_or_default()));
            percent.transpose().map_err(|cure| format!("{key}: {cure}"))
        });
        let cost = take(&mut keys, "cost")?;
        let limit = Self {
            event: take(&mut keys, "event")?,
            phase: take(&mut keys, "phase")?,
            function: take(&mut keys, "function")?,
            cost: cost.unwrap_or_default(),
            metric: take(&mut keys, "metric")?,
            timed: timed_figure(&mut keys)?,
            relative: relative?,
            absolute: take(&mut keys, "absolute")?,
            max: take(&mut keys, "max")?,
            min: take(&mut keys, "min")?,
            shrink: shrink?,
        };
        match &limit {
            Self { phase: Some(phase), .. } if !PHASES.contains(&phase.as_str()) => {
                Err(format!("there is no phase {phase:?}; the phases are {}", PHASES.join(", ")))
            }
            Self { relative: None, absolute: None, max: None, min: None, shrink: None, .. } => {
                Err("a limit needs relative, absolute or max, or else min or shrink".into())
            }
            Self { min: Some(min), max: Some(max), .. } if min > max => {
                Err("min is above max, so nothing could pass".into())
            }
            Self { metric: Some(_), phase, function, .. }
                if phase.is_some() || function.is_some() =>
            {
                Err("a metric is for the whole run, and takes no phase or function".into())
            }
            Self { metric: Some(_), event: Some(_), .. } => {
                Err("a metric is the guest's own figure, and takes no event".into())
            }
            Self { timed: Some(_), event, function, metric, .. } if [event, function, metric].iter().any(|it| it.is_some()) => {
                Err("a limit on a trace, a lock, a trap or a figure takes no event, function or metric".into())
            }
            Self { function: None, .. } if cost.is_some() => {
                Err("cost is for a limit on a function".into())
            }
            _ => Ok(limit),
        }
    }
}

fn timed_figure(keys: &mut Table) -> Result<Option<TimedFigure>, String> {
    const TASK_SWITCHES: &str = "task_switches";
    let [trace, lock, trap, figure] =
        ["trace", "lock", "trap", "figure"].map(|it| take::<String>(keys, it));
    let (figure, key) = (figure?, take(keys, "key")?);
    let one_of = |subject: &str, known: &[&str]| {
        let found = figure.clone().filter(|figure| known.contains(&figure.as_str()));
        found.ok_or_else(|| {
            format!("a limit on a {subject} needs one of these as its figure: {}", known.join(", "))
        })
    };
    Ok(Some(match (trace?, lock?, trap?) {
        (Some(function), None, None) => TimedFigure::of_calls(&function, key, one_of("trace", &CALL_FIGURES)?),
        _ if key.is_some() => return Err("key is for a limit on a trace".into()),
        (None, Some(lock), None) => TimedFigure::Lock { lock, figure: one_of("lock", &LOCK_FIGURES)? },
        (None, None, Some(cause)) if figure.is_none() => TimedFigure::Traps(Cause::named(&cause).ok_or_else(|| {
            let known = Cause::NAMED.map(|it| it.1).join(", ");
            format!("there is no trap {cause:?}; the causes are {known}, interrupt N and exception N")
        })?),
        (None, None, Some(_)) => return Err("a limit on a trap is on its count, and takes no figure".into()),
        (None, None, None) => match figure.as_deref() {
            None => return Ok(None),
            Some(TASK_SWITCHES) => TimedFigure::TaskSwitches,
            Some(_) => return Err(format!("without a trace or a lock, the only figure is {TASK_SWITCHES}")),
        },
        _ => return Err("give each of trace, lock and trap a limit of its own".into()),
    }))
}
