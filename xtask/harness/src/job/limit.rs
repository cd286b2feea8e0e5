//! A limit as it is written in `qperf.toml`. The gate judges it.

use qperf_analyzer::internal::compare::{Cost, WHOLE, WORKLOAD};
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
                "min", "shrink",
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
            Self { function: None, .. } if cost.is_some() => {
                Err("cost is for a limit on a function".into())
            }
            _ => Ok(limit),
        }
    }
}
